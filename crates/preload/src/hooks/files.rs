//! Hooks on libc's file functions, which redirect the driver's devices and its files under `/sys`.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulong, c_void};
use std::os::unix::ffi::OsStringExt;

use super::{device, hooks, or_errno};
use crate::{debugger, inside};

type Path = *const c_char;
type Pointer = *mut c_void;

hooks! {
    fn open(path: Path, flags: c_int, mode: c_uint) -> c_int { open_with(path, |path| open(path, flags, mode)) }
    fn open64(path: Path, flags: c_int, mode: c_uint) -> c_int { open_with(path, |path| open64(path, flags, mode)) }
    fn __open_2(path: Path, flags: c_int) -> c_int { open_with(path, |path| __open_2(path, flags)) }
    fn __open64_2(path: Path, flags: c_int) -> c_int { open_with(path, |path| __open64_2(path, flags)) }
    fn openat(at: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int {
        open_with(path, |path| openat(at, path, flags, mode))
    }
    fn openat64(at: c_int, path: Path, flags: c_int, mode: c_uint) -> c_int {
        open_with(path, |path| openat64(at, path, flags, mode))
    }
    fn fopen(path: Path, mode: Path) -> Pointer { redirect(path, |path| fopen(path, mode)) }
    fn fopen64(path: Path, mode: Path) -> Pointer { redirect(path, |path| fopen64(path, mode)) }
    fn opendir(path: Path) -> Pointer { redirect(path, opendir) }
    fn access(path: Path, mode: c_int) -> c_int { redirect(path, |path| access(path, mode)) }
    fn stat(path: Path, status: Pointer) -> c_int { redirect(path, |path| stat(path, status)) }
    fn stat64(path: Path, status: Pointer) -> c_int { redirect(path, |path| stat64(path, status)) }

    fn ioctl(file: c_int, code: c_ulong, argument: Pointer) -> c_int {
        // Requests that every file takes, such as `FIOCLEX`, have other type bytes than KFD's and DRM's.
        match matches!((code >> 8) as u8, b'K' | b'd').then(|| device::ioctl(file, code as u32, argument)).flatten() {
            Some(result) => or_errno(result),
            None => ioctl(file, code, argument),
        }
    }
}

enum Virtual {
    Kfd,
    RenderNode,
    File(CString),
}

fn classify(path: Path) -> Option<Virtual> {
    // SAFETY: libc's functions take a C string. Some let the kernel refuse a null pointer.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_str().ok()?;
    if let Some(minor) = path.strip_prefix("/dev/dri/renderD") {
        return inside::is_render_minor(minor.parse().ok()?).then_some(Virtual::RenderNode);
    }
    if path == "/dev/kfd" {
        return (inside::is_active() || debugger::is_active()).then_some(Virtual::Kfd);
    }
    let below = |root: &str| path.strip_prefix(root).filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let (directory, rest) = match below("/sys/module/amdgpu") {
        Some(rest) => ("module", rest),
        None => ("kfd", below("/sys/devices/virtual/kfd/kfd").or_else(|| below("/sys/class/kfd/kfd"))?),
    };
    let file = inside::system_files()?.join(format!("{directory}{rest}"));
    CString::new(file.into_os_string().into_vec()).ok().map(Virtual::File)
}

/// Calls `real` with the file that stands for `path`. For calls that only inspect a device, `/dev/null` does.
fn redirect<T>(path: Path, real: impl FnOnce(Path) -> T) -> T {
    match classify(path) {
        Some(Virtual::Kfd | Virtual::RenderNode) => real(c"/dev/null".as_ptr()),
        Some(Virtual::File(file)) => real(file.as_ptr()),
        None => real(path),
    }
}

fn open_with(path: Path, real: impl FnOnce(Path) -> c_int) -> c_int {
    match classify(path) {
        Some(Virtual::Kfd) => device::open_kfd(),
        Some(Virtual::RenderNode) => device::open_render_node(),
        Some(Virtual::File(file)) => real(file.as_ptr()),
        None => real(path),
    }
}
