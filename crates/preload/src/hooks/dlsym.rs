//! Gives the hooks also to programs that ask a library's own handle for its functions. Python's `ctypes` and JAX do
//! that with HIP, and amd-smi does with libdrm.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

use super::{Dlsym, drm, hip, real_dlsym};
use crate::inside::{is_active, is_checked};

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
    let may_be_hooked = handle != libc::RTLD_NEXT
        && handle != libc::RTLD_DEFAULT
        && matches!(unsafe { *name } as u8, b'h' | b'a' | b'd');
    if may_be_hooked { find_hook } else { real_dlsym() }
}

unsafe extern "C" fn find_hook(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the arguments of `dlsym`.
    let (found, wanted) = unsafe { (real_dlsym()(handle, name), CStr::from_ptr(name)) };
    let hooked = hip::hooked_functions().find(|it| it.name == wanted && is_checked());
    let hooked = hooked.or_else(|| drm::hooked_functions().find(|it| it.name == wanted && is_active()));
    // If another library stands in for the function too, it may be the one that asks, and would then call itself.
    if !found.is_null() && hooked.is_some_and(|it| it.address() == found) {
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
