//! The queues' part in debugging: the state that a debugger has set up, and the waves as it sees them.
//!
//! The driver has no request for reading a register. A debugger suspends a queue, reads and edits the waves in the
//! queue's context save area, and resumes the queue. A wave that traps halts itself and raises an exception on its
//! queue, and the driver wakes the debugger through a pipe. [`crate::debug_ioctl`] serves the debugger's requests.
//!
//! | Module | Job |
//! |---|---|
//! | [`state`] | What those requests and the queues share: exceptions, settings, and which queues are suspended |
//! | [`saved_waves`] | Keeps the waves of a kernel in a [`save_area`] |
//! | [`context`] | One wave there, with the bits that ROCr's trap handler would have set |
//! | [`format`](mod@format) | How the chips differ in all this |

mod context;
mod format;
mod save_area;
mod saved_waves;
mod state;

pub(crate) use format::Format;
pub(crate) use save_area::SaveArea;
pub(crate) use saved_waves::SavedWaves;
pub(crate) use state::{
    Attachment, CaughtException, DebugSettings, DebugState, Debugger, DeviceState, PRECISE_MEMORY, QueueState, Waves,
};

/// The number of address watch registers that each GPU has.
pub(crate) const WATCHPOINTS: usize = 4;
