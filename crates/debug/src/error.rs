//! Why a command failed.

/// Why a command failed. The session goes on after any of these.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The command is wrong, or does not fit the program's state. The text is GDB's where GDB has one.
    #[error("{0}")]
    Command(String),
    /// Memory at this address, as the user would write it, cannot be read or written.
    #[error("Cannot access memory at address {0}")]
    Memory(String),
    /// The program, the driver or amd-dbgapi refused.
    #[error("{0}")]
    Target(String),
    /// What a command prints cannot be written.
    #[error("cannot write the output")]
    Output(#[source] std::io::Error),
    /// A code object is damaged.
    #[error(transparent)]
    Object(#[from] wavetap_object::Error),
    /// The kernel cannot be launched as it was asked to.
    #[error(transparent)]
    Launch(#[from] wavetap_launch::Error),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Makes an [`Error::Command`] from the arguments of `format!`.
macro_rules! command_error {
    ($($text:tt)*) => { $crate::Error::Command(format!($($text)*)) };
}
pub(crate) use command_error;
