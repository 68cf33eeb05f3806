//! Finds out where the bytes of Python's objects are, and whether they can be written.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use pyo3::ffi::{Py_ssize_t, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

unsafe extern "C" {
    /// The stable ABI of Python 3.10 has no `Py_buffer`, but every version has this function.
    fn PyObject_AsReadBuffer(object: *mut PyObject, start: *mut *const c_void, size: *mut Py_ssize_t) -> c_int;
}

/// The addresses of a view's bytes, which stay valid until the view is released. Fails unless they are contiguous.
pub(crate) fn addresses_of(view: &Bound<'_, PyMemoryView>) -> PyResult<Range<u64>> {
    let (mut start, mut size) = (std::ptr::null(), 0);
    // SAFETY: the thread is attached, the object is alive, and the other two pointers are to local variables.
    if unsafe { PyObject_AsReadBuffer(view.as_ptr(), &raw mut start, &raw mut size) } != 0 {
        return Err(PyErr::fetch(view.py()));
    }
    let start = start.expose_provenance() as u64;
    Ok(start..start + size as u64)
}

/// Whether the page with this address can be written. PyTorch does not know that of memory which it has not allocated,
/// such as a file that NumPy has mapped for reading, and a store to that would end the process.
pub(crate) fn is_writable(address: u64) -> bool {
    let (word, mut unused) = (address & !3, 0u32);
    let (operation, add_zero) = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, libc::FUTEX_OP_ADD << 28);
    // SAFETY: the kernel adds zero to the word atomically and wakes nobody, or fails if it cannot write there.
    let result = unsafe { libc::syscall(libc::SYS_futex, &raw mut unused, operation, 0, 0, word, add_zero) };
    result >= 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}
