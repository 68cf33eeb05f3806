//! The debugger's error type.

/// Why a command failed. The session goes on after any of these.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The command is malformed, or cannot be used in the program's current state. The text is GDB's where GDB has the
    /// same error.
    #[error("{0}")]
    Command(String),
    /// Memory cannot be read or written. The string is the address as the user would type it.
    #[error("Cannot access memory at address {0}")]
    Memory(String),
    /// A call to the operating system, amd-dbgapi or the emulator failed.
    #[error("{0}")]
    Target(String),
    /// The command's output cannot be written.
    #[error("cannot write the output")]
    Output(#[source] std::io::Error),
    /// A code object is damaged.
    #[error(transparent)]
    Object(#[from] wavetap_object::Error),
    /// The kernel cannot be launched with the given grid and arguments.
    #[error(transparent)]
    Launch(#[from] wavetap_launch::Error),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Makes an [`Error::Command`] from the arguments of `format!`.
macro_rules! command_error {
    ($($text:tt)*) => { $crate::Error::Command(format!($($text)*)) };
}
pub(crate) use command_error;
