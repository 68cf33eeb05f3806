//! The reasons for a stop that the session reports to its front ends.

use super::BreakpointId;
use crate::target::{Exit, Signal, Tid, Wave};
use crate::value::Value;

/// Why the inferior has stopped. The thread that caused the stop has the focus.
#[derive(Clone)]
pub(crate) enum StopReason {
    Breakpoint {
        id: BreakpointId,
        is_temporary: bool,
        /// Which of the breakpoint's addresses was hit, counted from 1, if it has several.
        location_number: Option<usize>,
    },
    Watchpoint {
        id: BreakpointId,
        /// The watchpoint's name in messages, as in `Hardware watchpoint 2: x`.
        title: String,
        /// The previous value. `None` if the access did not change it.
        old: Option<Value>,
        new: Value,
    },
    /// A watchpoint was deleted, because the frame or the wave that it watched has ended.
    OutOfScope(BreakpointId),
    Signal {
        signal: Signal,
        /// Sentences that explain the signal to the user.
        notes: Vec<String>,
    },
    /// A step has completed.
    StepFinished {
        is_new_frame: bool,
    },
    /// `finish` has completed. This is the return value, if there is one.
    Returned(Option<Value>),
    /// The wave ended before its step completed. The inferior is still alive.
    WaveEnded(Wave),
    Exited(Option<Tid>, Exit),
}
