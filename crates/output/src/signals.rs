//! Defers the signals that would end the process while it has a temporary file to remove, and suppresses `SIGPIPE`.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

/// The signals that users and job schedulers send to end a command, except those that this process ignores. An ignored
/// signal, as under `nohup`, must stay ignored, also in a program that the command starts.
pub fn ending_signals() -> impl Iterator<Item = Signal> {
    let all = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];
    all.into_iter().filter(|&signal| !is_ignored(signal))
}

/// The signal that has arrived while it was held, or 0.
static PENDING: AtomicI32 = AtomicI32::new(0);

/// Defers the [`ending_signals`] while it exists. Dropping it restores their handlers, and raises a signal that has
/// arrived meanwhile.
///
/// A signal mask would not do, because any thread of the process can receive the signal. Handlers belong to the whole
/// process too, so only one thread at a time may hold signals, and never one inside the user's program.
#[must_use]
pub struct HeldSignals(Vec<(Signal, SigAction)>);

impl HeldSignals {
    /// Starts to hold signals back.
    pub fn start() -> Self {
        extern "C" fn record_signal(signal: c_int) {
            PENDING.store(signal, Ordering::SeqCst);
        }
        let recording = SigAction::new(SigHandler::Handler(record_signal), SaFlags::SA_RESTART, SigSet::empty());
        // SAFETY: the handler only stores to an atomic variable.
        let replace = |signal| Some((signal, unsafe { sigaction(signal, &recording) }.ok()?));
        Self(ending_signals().filter_map(replace).collect())
    }

    /// Raises the deferred signal now, if there is one. This is for code that has since installed handlers of its own.
    pub fn deliver_pending() {
        if let Ok(signal) = Signal::try_from(PENDING.swap(0, Ordering::SeqCst)) {
            _ = raise(signal);
        }
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        for (signal, action) in &self.0 {
            // SAFETY: this is the action that the signal had before.
            _ = unsafe { sigaction(*signal, action) };
        }
        Self::deliver_pending();
    }
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as c_int, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Runs `write` so that a closed pipe only gives an error. In a C program, `SIGPIPE` would end the process.
pub(crate) fn without_sigpipe<T>(write: impl FnOnce() -> crate::Result<T>) -> crate::Result<T> {
    let sigpipe = SigSet::from(Signal::SIGPIPE);
    let before = sigpipe.thread_swap_mask(nix::sys::signal::SigmaskHow::SIG_BLOCK);
    let written = write();
    if matches!(&written, Err(crate::Error::Write { cause, .. }) if cause.kind() == std::io::ErrorKind::BrokenPipe) {
        // The write has raised `SIGPIPE` for this thread. Consume it, or it would be delivered when the mask is
        // restored.
        // SAFETY: the set is initialised, the details may be null, and all zeros are a valid time to wait.
        unsafe { libc::sigtimedwait(sigpipe.as_ref(), std::ptr::null_mut(), &std::mem::zeroed()) };
    }
    _ = before.and_then(|mask| mask.thread_set_mask());
    written
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    #[test]
    fn a_held_signal_reaches_the_old_handler_afterwards() {
        static HAS_ARRIVED: AtomicBool = AtomicBool::new(false);
        extern "C" fn arrive(_: c_int) {
            HAS_ARRIVED.store(true, Ordering::SeqCst);
        }
        let action = SigAction::new(SigHandler::Handler(arrive), SaFlags::empty(), SigSet::empty());
        // SAFETY: the handler only stores to an atomic variable.
        unsafe { sigaction(Signal::SIGHUP, &action) }.unwrap();
        let held = HeldSignals::start();
        raise(Signal::SIGHUP).unwrap();
        assert!(!HAS_ARRIVED.load(Ordering::SeqCst));
        drop(held);
        assert!(HAS_ARRIVED.load(Ordering::SeqCst));
    }
}
