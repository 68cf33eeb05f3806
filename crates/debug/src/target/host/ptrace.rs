//! Wrappers for `ptrace` and `waitpid`. Those of `nix` cannot represent real-time signals.

use std::ffi::{c_int, c_uint};
use std::io;

use nix::errno::Errno;

use crate::target::{Exit, Signal, Tid};

/// The wait status of a traced thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Ended(Exit),
    /// The thread has stopped before the delivery of this signal.
    Signal(Signal),
    /// The thread has stopped at this `PTRACE_EVENT_*`.
    Event(c_int),
}

/// The next status change of `thread`, or of any traced thread if that is `None`. Returns `None` if there is no change
/// and `block` is false.
pub(super) fn wait(thread: Option<Tid>, block: bool) -> nix::Result<Option<(Tid, Status)>> {
    let flags = libc::__WALL | libc::__WNOTHREAD | if block { 0 } else { libc::WNOHANG };
    let mut status = 0;
    let thread = loop {
        // SAFETY: `status` is a valid `c_int` to write to.
        match Errno::result(unsafe { libc::waitpid(thread.map_or(-1, Tid::as_raw), &mut status, flags) }) {
            Ok(0) => return Ok(None),
            Err(Errno::EINTR) => {}
            result => break Tid::from_raw(result?),
        }
    };
    let status = match status >> 16 {
        _ if libc::WIFEXITED(status) => Status::Ended(Exit::Code(libc::WEXITSTATUS(status))),
        _ if libc::WIFSIGNALED(status) => Status::Ended(Exit::Signal(Signal(libc::WTERMSIG(status)))),
        0 => Status::Signal(Signal(libc::WSTOPSIG(status))),
        event => Status::Event(event),
    };
    Ok(Some((thread, status)))
}

pub(super) fn resume(thread: Tid, signal: Option<Signal>) -> nix::Result<()> {
    restart(libc::PTRACE_CONT, thread, signal)
}

pub(super) fn detach(thread: Tid, signal: Option<Signal>) -> nix::Result<()> {
    restart(libc::PTRACE_DETACH, thread, signal)
}

fn restart(request: c_uint, thread: Tid, signal: Option<Signal>) -> nix::Result<()> {
    let signal = signal.map_or(0, |signal| signal.0 as usize);
    // SAFETY: these requests take no pointer.
    Errno::result(unsafe { libc::ptrace(request as _, thread.as_raw(), 0usize, signal) }).map(drop)
}

/// A signal's bit in Linux's signal sets.
pub(super) fn signal_bit(signal: Signal) -> u64 {
    1 << (signal.0 - 1)
}

/// Sets the signal mask of a stopped thread, and returns the previous mask.
pub(super) fn swap_signal_mask(thread: Tid, mut mask: u64) -> nix::Result<u64> {
    let mut before = 0;
    for (request, set) in [(libc::PTRACE_GETSIGMASK, &mut before), (libc::PTRACE_SETSIGMASK, &mut mask)] {
        // SAFETY: `set` points to a `u64`, and that is the size passed.
        Errno::result(unsafe { libc::ptrace(request, thread.as_raw(), size_of::<u64>(), std::ptr::from_mut(set)) })?;
    }
    Ok(before)
}

/// Ignores the error for a thread that no longer exists. A thread can be killed at any time, and a later wait reports
/// that.
pub(super) fn ignore_esrch(result: nix::Result<()>) -> io::Result<()> {
    result.or_else(|errno| if errno == Errno::ESRCH { Ok(()) } else { Err(errno.into()) })
}

pub(super) use machine::{BREAKPOINT, PC_AFTER_BREAKPOINT, pc, set_pc};

#[cfg(target_arch = "x86_64")]
mod machine {
    use nix::sys::ptrace::{getregs, setregs};

    use super::Tid;

    /// `int3`
    pub(crate) const BREAKPOINT: &[u8] = &[0xcc];
    pub(crate) const PC_AFTER_BREAKPOINT: u64 = 1;

    pub(crate) fn pc(thread: Tid) -> nix::Result<u64> {
        Ok(getregs(thread)?.rip)
    }

    pub(crate) fn set_pc(thread: Tid, rip: u64) -> nix::Result<()> {
        setregs(thread, libc::user_regs_struct { rip, ..getregs(thread)? })
    }
}

/// Stubs for other hosts, because ROCm supports only x86-64.
#[cfg(not(target_arch = "x86_64"))]
mod machine {
    use super::{Errno, Tid};

    pub(crate) const BREAKPOINT: &[u8] = &[];
    pub(crate) const PC_AFTER_BREAKPOINT: u64 = 0;

    pub(crate) fn pc(_: Tid) -> nix::Result<u64> {
        Err(Errno::ENOSYS)
    }

    pub(crate) fn set_pc(_: Tid, _: u64) -> nix::Result<()> {
        Err(Errno::ENOSYS)
    }
}
