//! Why the program has stopped.

use super::BreakpointId;
use crate::target::{Exit, Signal, Tid, Wave};
use crate::value::Value;

/// The thread that it concerns has the focus.
#[derive(Clone)]
pub(crate) enum StopReason {
    Breakpoint {
        id: BreakpointId,
        is_temporary: bool,
        /// Which of its several addresses, from 1.
        location_number: Option<usize>,
    },
    Watchpoint {
        id: BreakpointId,
        /// As [`Breakpoint::title`](super::Breakpoint::title) gives it.
        title: String,
        /// `None` if the value has not changed.
        old: Option<Value>,
        new: Value,
    },
    /// What a watchpoint watched is gone, and the watchpoint with it.
    OutOfScope(BreakpointId),
    Signal {
        signal: Signal,
        /// Sentences on what happened.
        notes: Vec<String>,
    },
    /// A step has ended.
    StepFinished {
        is_new_frame: bool,
    },
    /// The function that was to be finished has returned.
    Returned(Option<Value>),
    /// The wave ended before it got where it was to go. The rest of the program is still there.
    WaveEnded(Wave),
    Exited(Option<Tid>, Exit),
}
