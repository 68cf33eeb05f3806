//! The events that a running inferior reports.

use std::ffi::c_int;
use std::fmt;

use super::{Tid, WatchId, WaveId};

/// A Linux signal. As in GDB, a wave's exceptions are reported as signals too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signal(pub(crate) c_int);

impl Signal {
    pub(crate) const ABRT: Self = Self(libc::SIGABRT);
    pub(crate) const BUS: Self = Self(libc::SIGBUS);
    pub(super) const FPE: Self = Self(libc::SIGFPE);
    pub(crate) const ILL: Self = Self(libc::SIGILL);
    pub(crate) const INT: Self = Self(libc::SIGINT);
    pub(crate) const SEGV: Self = Self(libc::SIGSEGV);
    pub(crate) const TRAP: Self = Self(libc::SIGTRAP);
    /// The signals that stand for a wave's exceptions, in the order of the bits of `amd_dbgapi_exceptions_t`.
    pub(crate) const WAVE_EXCEPTIONS: [Self; 6] = [Self::ABRT, Self::TRAP, Self::FPE, Self::ILL, Self::SEGV, Self::BUS];

    /// Parses a name such as `SIGSEGV`, or a number.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let number = text.parse().ok().filter(|number| (1..=libc::SIGRTMAX()).contains(number));
        number.or_else(|| text.parse::<nix::sys::signal::Signal>().ok().map(|signal| signal as c_int)).map(Self)
    }

    /// `SIGSEGV`, or `SIG34` for one with no name.
    pub(crate) fn name(self) -> String {
        nix::sys::signal::Signal::try_from(self.0).map_or_else(|_| format!("SIG{}", self.0), |it| it.as_str().into())
    }
}

impl fmt::Display for Signal {
    /// Writes `SIGSEGV, Segmentation fault`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match *self {
            // GDB's wording for this signal differs from the C library's.
            Self::FPE => "Arithmetic exception".into(),
            // SAFETY: the result is a C string that stays valid until this thread's next call.
            Self(number) => unsafe { std::ffi::CStr::from_ptr(libc::strsignal(number)) }.to_string_lossy(),
        };
        write!(f, "{}, {meaning}", self.name())
    }
}

/// Why a wave stopped, as the target sees it. The session decides whether the user hears of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The wave has completed a single step.
    Stepped,
    /// The wave's PC is at a breakpoint. The instruction there has not run yet.
    Breakpoint,
    /// The wave has triggered these watchpoints. Its PC is past the access.
    Watchpoint(Vec<WatchId>),
    /// The wave has raised an exception or a trap. `cause` and `lane` are set if the target knows them.
    Signal { signal: Signal, cause: Option<String>, lane: Option<u32> },
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Code(i32),
    Signal(Signal),
}

/// Something that has happened in the inferior.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Stopped(WaveId, Stop),
    /// A wave ended while it was single-stepped. A wave that ends while it runs freely is not reported.
    Ended(WaveId),
    /// A host thread has stopped with a signal. The signal is delivered only if the thread is resumed with it.
    HostSignal(Tid, Signal),
    /// Code objects were loaded or unloaded. No new code runs before the next wait, so breakpoints can be inserted.
    ObjectsChanged,
    /// A message for the user. The inferior keeps running.
    Notice(String),
    Exited(Exit),
}
