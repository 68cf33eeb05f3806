//! Gives the hooks also to programs that ask HIP's own handle for its functions, as Python's `ctypes` and JAX do.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

use super::{allocating, captures, transfers};
use crate::hooks::{Dlsym, real_dlsym};
use crate::inside::is_checked;

/// What `dlsym` finds depends on who calls it, so this jumps there and leaves the return address as it is.
// SAFETY: the code keeps both arguments, and aligns the stack for its call.
#[unsafe(naked)]
#[unsafe(export_name = "wavetap_hook_dlsym")]
unsafe extern "C" fn hook(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    std::arch::naked_asm!(
        "push rdi", "push rsi", "push rsi",
        "call {choose}",
        "pop rsi", "pop rsi", "pop rdi",
        "jmp rax",
        choose = sym choose,
    )
}

unsafe extern "C" fn choose(handle: *mut c_void, name: *const c_char) -> Dlsym {
    // SAFETY: `dlsym` takes a C string. A sanitizer's `strlen` is not ready this early, so only one byte is read.
    let may_be_hips = handle != libc::RTLD_NEXT && handle != libc::RTLD_DEFAULT && unsafe { *name } == b'h' as c_char;
    if may_be_hips { find_hook } else { real_dlsym() }
}

unsafe extern "C" fn find_hook(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the arguments of `dlsym`.
    let (found, wanted) = unsafe { (real_dlsym()(handle, name), CStr::from_ptr(name)) };
    let mut hooked = [allocating::real::ALL, captures::real::ALL, transfers::real::ALL].into_iter().flatten();
    // If another library stands in for the function too, it may be the one that asks, and would then call itself.
    if !found.is_null() && hooked.any(|it| it.name == wanted && is_checked() && it.address() == found) {
        // SAFETY: the name is a C string.
        let hook = unsafe { real_dlsym()(libc::RTLD_DEFAULT, name) };
        if library_of(hook) == library_of(find_hook as *const c_void) {
            return hook;
        }
    }
    // The look-ups in between may have left an error for `dlerror`.
    // SAFETY: as above.
    unsafe { real_dlsym()(handle, name) }
}

fn library_of(function: *const c_void) -> Option<*mut c_void> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: a successful call fills in `info`.
    unsafe { (libc::dladdr(function, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase) }
}
