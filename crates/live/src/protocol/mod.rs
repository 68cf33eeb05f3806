//! What passes between the command and the program's processes: files in a temporary directory.
//!
//! The command writes the [`Instrumentation`] there before the program starts. Each process that starts the ROCm
//! runtime then adds a [`Journal`]. Both sides are one executable, and the directory ends with the run, so these
//! formats need no version.

mod directory;
mod instrumentation;
mod journal;
mod streams;

use wavetap_output::FileId;

pub(crate) use self::directory::{DIRECTORY_VARIABLE, SharedDirectory};
pub(crate) use self::instrumentation::{Buffer, Instrumentation, Setting};
pub(crate) use self::journal::{Event, Journal};

/// The file, pipe or terminal that this process's standard error leads to.
pub(crate) fn standard_error() -> Option<FileId> {
    FileId::of("/proc/thread-self/fd/2".as_ref())
}
