//! What a running program reports.

use std::ffi::c_int;
use std::fmt;

use super::{Tid, WatchId, WaveId};

/// One of Linux's signals. A wave's exceptions go by these names too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signal(pub(crate) c_int);

impl Signal {
    pub(crate) const ABRT: Self = Self(libc::SIGABRT);
    pub(crate) const BUS: Self = Self(libc::SIGBUS);
    pub(crate) const FPE: Self = Self(libc::SIGFPE);
    pub(crate) const ILL: Self = Self(libc::SIGILL);
    pub(crate) const INT: Self = Self(libc::SIGINT);
    pub(crate) const SEGV: Self = Self(libc::SIGSEGV);
    pub(crate) const TRAP: Self = Self(libc::SIGTRAP);
    /// Those that stand for a wave's exceptions, in the order of amd-dbgapi's bits.
    pub(crate) const WAVE_EXCEPTIONS: [Self; 6] = [Self::ABRT, Self::TRAP, Self::FPE, Self::ILL, Self::SEGV, Self::BUS];

    /// Reads `SIGSEGV` or `11`.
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
            // The C library has other words for this one than GDB.
            Self::FPE => "Arithmetic exception".into(),
            // SAFETY: the result is a C string that stays valid until this thread's next call.
            Self(number) => unsafe { std::ffi::CStr::from_ptr(libc::strsignal(number)) }.to_string_lossy(),
        };
        write!(f, "{}, {meaning}", self.name())
    }
}

/// Why a wave stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// It has done its one instruction.
    Stepped,
    /// Its PC is that of a breakpoint, whose instruction has not run.
    Breakpoint,
    /// Its PC is past the access.
    Watchpoint(Vec<WatchId>),
    /// An exception or a trap, with what the target knows of its cause.
    Signal { signal: Signal, cause: Option<String>, lane: Option<u32> },
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Code(i32),
    Signal(Signal),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Stopped(WaveId, Stop),
    /// A wave ended in a step. Waves that end as they run are not reported.
    Ended(WaveId),
    /// A host thread is stopped, and gets the signal only if it is resumed with it.
    HostSignal(Tid, Signal),
    /// Code was loaded or unloaded. None of the new code runs before the next wait.
    ObjectsChanged,
    /// Something that the user should read. The program goes on.
    Notice(String),
    Exited(Exit),
}
