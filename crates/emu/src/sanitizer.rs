//! Keeps ThreadSanitizer from reporting races in the emulator, when that runs inside a sanitized program.
//!
//! The sanitizer sees this code's calls of `memcpy` and `malloc`, but not the atomics and futexes that order them, nor
//! the stores with which ROCr hands over a packet. It cannot see a real GPU's accesses either.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

/// Takes a file and a line, which are not used.
type Annotation = unsafe extern "C" fn(*const c_char, c_int);

/// What begins and what ends a stretch in which the sanitizer ignores a thread's reads and writes.
static ANNOTATIONS: OnceLock<[Annotation; 2]> = OnceLock::new();

/// Says whether the process has ThreadSanitizer. Until this is called, [`unseen_by_sanitizer`] hides nothing.
pub fn find_thread_sanitizer() -> bool {
    // SAFETY: the name is a C string, and the sanitizer's functions of these names have that signature.
    let find = |name: &CStr| unsafe {
        std::mem::transmute::<*mut c_void, Option<Annotation>>(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()))
    };
    let names = [c"__tsan_init", c"AnnotateIgnoreWritesBegin", c"AnnotateIgnoreWritesEnd"];
    let [Some(_), Some(begin), Some(end)] = names.map(find) else { return false };
    ANNOTATIONS.get_or_init(|| [begin, end]);
    true
}

/// Does `work` while ThreadSanitizer ignores what this thread reads and writes.
pub fn unseen_by_sanitizer<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the file is a C string, and each beginning gets its end.
    let annotate = |annotation: Annotation| unsafe { annotation(c"".as_ptr(), 0) };
    let Some(&[begin, end]) = ANNOTATIONS.get() else { return work() };
    annotate(begin);
    let result = work();
    annotate(end);
    result
}
