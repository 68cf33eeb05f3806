//! Hooks on libc's functions that take a path. They redirect the driver's devices and its files under `/sys`.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use super::{device, hooks, or_errno};
use crate::debugger;
use crate::inside::paths::{self, Device, Virtual};

pub(super) type Path = *const c_char;
pub(super) type Pointer = *mut c_void;

hooks! {
    fn open(path: Path, flags: c_int, mode: c_uint) -> c_int { open_with(path, flags, |path| open(path, flags, mode)) }
    fn open64(path: Path, flags: c_int, mode: c_uint) -> c_int {
        open_with(path, flags, |path| open64(path, flags, mode))
    }
    fn __open_2(path: Path, flags: c_int) -> c_int { open_with(path, flags, |path| __open_2(path, flags)) }
    fn __open64_2(path: Path, flags: c_int) -> c_int { open_with(path, flags, |path| __open64_2(path, flags)) }
    fn openat(at: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int {
        open_with(path, flags, |path| openat(at, path, flags, mode))
    }
    fn openat64(at: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int {
        open_with(path, flags, |path| openat64(at, path, flags, mode))
    }
    fn __openat_2(at: c_int, path: Path, flags: c_int) -> c_int {
        open_with(path, flags, |path| __openat_2(at, path, flags))
    }
    fn __openat64_2(at: c_int, path: Path, flags: c_int) -> c_int {
        open_with(path, flags, |path| __openat64_2(at, path, flags))
    }
    fn fopen(path: Path, mode: Path) -> Pointer { open_stream(path, mode, |path| fopen(path, mode)) }
    fn fopen64(path: Path, mode: Path) -> Pointer { open_stream(path, mode, |path| fopen64(path, mode)) }

    fn access(path: Path, mode: c_int) -> c_int { redirect(path, |path| access(path, mode)) }
    fn eaccess(path: Path, mode: c_int) -> c_int { redirect(path, |path| eaccess(path, mode)) }
    fn euidaccess(path: Path, mode: c_int) -> c_int { redirect(path, |path| euidaccess(path, mode)) }
    fn faccessat(at: c_int, path: Path, mode: c_int, flags: c_int) -> c_int {
        redirect(path, |path| faccessat(at, path, mode, flags))
    }

    fn chdir(path: Path) -> c_int { redirect(path, chdir) }
    fn opendir(path: Path) -> Pointer { redirect(path, opendir) }
    fn scandir(path: Path, list: Pointer, filter: Pointer, order: Pointer) -> c_int {
        redirect(path, |path| scandir(path, list, filter, order))
    }
    fn scandir64(path: Path, list: Pointer, filter: Pointer, order: Pointer) -> c_int {
        redirect(path, |path| scandir64(path, list, filter, order))
    }
    fn glob(pattern: Path, flags: c_int, on_error: Pointer, result: *mut Glob) -> c_int {
        glob(pattern, with_hooked_functions(pattern, flags, result), on_error, result)
    }
    fn glob64(pattern: Path, flags: c_int, on_error: Pointer, result: *mut Glob) -> c_int {
        glob64(pattern, with_hooked_functions(pattern, flags, result), on_error, result)
    }

    fn readlink(path: Path, to: Pointer, size: usize) -> isize { redirect(path, |path| readlink(path, to, size)) }
    fn readlinkat(at: c_int, path: Path, to: Pointer, size: usize) -> isize {
        redirect(path, |path| readlinkat(at, path, to, size))
    }
    fn __readlink_chk(path: Path, to: Pointer, size: usize, room: usize) -> isize {
        redirect(path, |path| __readlink_chk(path, to, size, room))
    }
    fn realpath(path: Path, to: *mut c_char) -> *mut c_char { resolve(path, |path| realpath(path, to)) }
    fn __realpath_chk(path: Path, to: *mut c_char, room: usize) -> *mut c_char {
        resolve(path, |path| __realpath_chk(path, to, room))
    }
    fn canonicalize_file_name(path: Path) -> *mut c_char { resolve(path, canonicalize_file_name) }

    fn statfs(path: Path, to: Pointer) -> c_int { redirect(path, |path| statfs(path, to)) }
    fn statfs64(path: Path, to: Pointer) -> c_int { redirect(path, |path| statfs64(path, to)) }
    fn statvfs(path: Path, to: Pointer) -> c_int { redirect(path, |path| statvfs(path, to)) }
    fn statvfs64(path: Path, to: Pointer) -> c_int { redirect(path, |path| statvfs64(path, to)) }

    fn getxattr(path: Path, name: Path, to: Pointer, size: usize) -> isize {
        redirect(path, |path| getxattr(path, name, to, size))
    }
    fn lgetxattr(path: Path, name: Path, to: Pointer, size: usize) -> isize {
        redirect(path, |path| lgetxattr(path, name, to, size))
    }
    fn listxattr(path: Path, to: Pointer, size: usize) -> isize { redirect(path, |path| listxattr(path, to, size)) }
    fn llistxattr(path: Path, to: Pointer, size: usize) -> isize { redirect(path, |path| llistxattr(path, to, size)) }
}

/// Stands for a device in the calls that only inspect it.
pub(super) const ANY_DEVICE: &CStr = c"/dev/null";

fn text<'a>(path: Path) -> Option<&'a str> {
    // SAFETY: libc's functions take a C string. Some let the kernel refuse a null pointer.
    (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_str().ok()
}

pub(super) fn classify(path: Path) -> Option<Virtual> {
    let path = text(path)?;
    // A debugger of another process needs only this one device.
    let for_debugger = || (path == "/dev/kfd" && debugger::is_active()).then_some(Virtual::Device(Device::Kfd));
    paths::classify(path).or_else(for_debugger)
}

/// Calls `real` with the file that stands for `path`.
fn redirect<T>(path: Path, real: impl FnOnce(Path) -> T) -> T {
    real(stand_in(path, &classify(path)))
}

/// The file that stands for `path`, which has been classified as `class`. The result lasts as long as both do.
fn stand_in(path: Path, class: &Option<Virtual>) -> Path {
    match class {
        Some(Virtual::Device(_)) => ANY_DEVICE.as_ptr(),
        Some(Virtual::File(file) | Virtual::Host(file)) => file.as_ptr(),
        None => path,
    }
}

fn open_with(path: Path, flags: c_int, real: impl FnOnce(Path) -> c_int) -> c_int {
    let writes = flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != libc::O_RDONLY;
    match classify(path) {
        Some(Virtual::Device(device)) => device::open(device),
        class if may_open(path, &class, writes) => real(stand_in(path, &class)),
        _ => -1,
    }
}

fn open_stream(path: Path, mode: Path, real: impl FnOnce(Path) -> Pointer) -> Pointer {
    let (class, writes) = (classify(path), text(mode).is_some_and(|mode| mode.contains(['w', 'a', '+'])));
    if may_open(path, &class, writes) { real(stand_in(path, &class)) } else { ptr::null_mut() }
}

/// The virtual GPU has no settings, so none of its files can be written. `false` comes with `errno`.
fn may_open(path: Path, class: &Option<Virtual>, writes: bool) -> bool {
    let Some(Virtual::File(file)) = class else { return true };
    text(path).inspect(|path| paths::report_if_missing(path, file));
    !writes || or_errno(Err(libc::EACCES)) == 0
}

/// Calls a function that follows all links, and takes the place of the driver's tree out of its result.
fn resolve(path: Path, real: impl FnOnce(Path) -> *mut c_char) -> *mut c_char {
    let file = match classify(path) {
        Some(Virtual::File(file) | Virtual::Host(file)) => Some(file),
        Some(Virtual::Device(_)) => text(path).and_then(paths::in_tree),
        None => None,
    };
    let Some(file) = file else { return real(path) };
    let result = real(file.as_ptr());
    if let Some(rest) = text(result).and_then(paths::outside_tree) {
        // SAFETY: `rest` is the end of the string at `result`, and its NUL moves with it.
        unsafe { ptr::copy(rest.as_ptr().cast(), result, rest.len() + 1) };
    }
    result
}

/// `glob_t`.
#[repr(C)]
struct Glob {
    _results: [usize; 4],
    /// `closedir`, `readdir`, `opendir`, `lstat` and `stat`.
    functions: [*const (); 5],
}

/// `glob` calls libc's own functions, unless it is given others. Returns the flags to call it with.
fn with_hooked_functions(pattern: Path, flags: c_int, result: *mut Glob) -> c_int {
    let may_be_virtual = text(pattern).is_some_and(|it| it.starts_with("/sys/") || it.starts_with("/dev/"));
    if !may_be_virtual || flags & libc::GLOB_ALTDIRFUNC != 0 || result.is_null() {
        return flags;
    }
    // In this library, the last three names lead to the hooks.
    let functions = [libc::closedir as _, libc::readdir as _, libc::opendir as _, libc::lstat as _, libc::stat as _];
    // SAFETY: the caller passes room for a `glob_t`.
    unsafe { (&raw mut (*result).functions).write(functions) };
    flags | libc::GLOB_ALTDIRFUNC
}
