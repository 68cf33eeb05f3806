//! The ways to end a process that run no exit handlers. Python's worker processes end so.

use std::ffi::c_int;

use crate::tools;

#[unsafe(export_name = "wavetap_hook__exit")]
extern "C" fn exit(status: c_int) -> ! {
    tools::conclude(status);
    leave(status)
}

#[unsafe(export_name = "wavetap_hook__Exit")]
extern "C" fn exit_of_c99(status: c_int) -> ! {
    exit(status)
}

/// The bare system call. To look up libc's function would not be safe in a signal handler, or after `vfork`.
pub(crate) fn leave(status: c_int) -> ! {
    loop {
        // SAFETY: the call has no conditions.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}
