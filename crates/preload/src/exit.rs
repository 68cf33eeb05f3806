//! Ends the process without its exit handlers.

use std::ffi::c_int;

/// Makes the bare system call. libc's `_exit` is hooked, and looking up the real one would not be safe in a signal
/// handler or after `vfork`.
pub(crate) fn exit_immediately(status: c_int) -> ! {
    loop {
        // SAFETY: the call takes no pointer, and does not return.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}
