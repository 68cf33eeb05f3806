//! The debug interface: what amd-dbgapi asks of the driver.
//!
//! There is no request for a register. A debugger suspends a queue, reads and edits the waves in its save area, and
//! resumes it. A wave that traps halts itself and raises an exception on its queue, of which a pipe tells.
//!
//! | Module | Job |
//! |---|---|
//! | [`link`] | Carries requests from the debugger's process to the program's |
//! | [`operations`] | Serves them |
//! | [`state`] | What requests and queues share: exceptions, settings, and who waits for whom |
//! | [`saved`] | Keeps the waves of a kernel in a [`save_area`] |
//! | [`context`] | One wave there, with the marks of ROCr's trap handler |
//! | [`format`](mod@format) | How the chips differ in all this |

mod context;
mod format;
mod link;
mod operations;
mod save_area;
mod saved;
mod state;

pub(crate) use format::Format;
pub use link::DebuggerSide;
pub(crate) use link::{greet, listen};
pub(crate) use saved::SavedWaves;
pub(crate) use state::{Caught, Debugger, Settings};

/// Each GPU's address watch registers.
pub(crate) const WATCHPOINTS: usize = 4;

/// `llvm.trap`, which `abort` and `assert` end in.
pub const ABORT_TRAP: u8 = 2;
