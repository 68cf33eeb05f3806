//! Lets Ctrl-C stop a kernel in good order, so that `launch` can say where its waves were and save its report.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use wavetap_emu::Host;
use wavetap_output::ending_signals;

/// A host that pauses its kernel once a signal has come.
#[derive(Clone, Default)]
pub(crate) struct Interrupt {
    /// The number of the signal that has come, or 0.
    signal: Arc<AtomicUsize>,
}

impl Interrupt {
    /// After a signal, or once `timeout` has passed, no output waits for a stalled reader any longer.
    pub fn new(timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let interrupt = Self::default();
        let watched = interrupt.clone();
        wavetap_output::stop_waiting_when(move || {
            watched.should_pause() || deadline.is_some_and(|deadline| Instant::now() >= deadline)
        });
        interrupt
    }

    /// During `work`, catches the signals that would end the command. A second one does not end it either, since
    /// `timeout` sends its signal twice.
    pub fn catching_signals<T>(&self, work: impl FnOnce() -> T) -> Result<T> {
        // Once this is set, the signals end the process as usual.
        let is_fatal = Arc::new(AtomicBool::new(false));
        for signal in ending_signals() {
            signal_hook::flag::register_conditional_default(signal as _, is_fatal.clone())?;
            signal_hook::flag::register_usize(signal as _, self.signal.clone(), signal as usize)?;
        }
        let result = work();
        is_fatal.store(true, Ordering::Relaxed);
        Ok(result)
    }

    /// The number of the signal that has come.
    pub fn signal(&self) -> Option<u8> {
        Some(self.signal.load(Ordering::Relaxed) as u8).filter(|&signal| signal != 0)
    }
}

impl Host for Interrupt {
    fn should_pause(&self) -> bool {
        self.signal().is_some()
    }
}
