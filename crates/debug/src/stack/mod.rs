//! Builds backtraces, with a frame for each real call and each inlined call.

mod physical_frame;

use std::rc::Rc;

pub(crate) use physical_frame::PhysicalFrame;

use crate::source::{Entry, Line, Program};
use crate::target::{State, Wave};

/// No wave has enough scratch for a deeper stack, so only a corrupt stack reaches this limit.
const MAX_CALLS: usize = 8192;

pub(crate) struct Backtrace {
    /// The frames, innermost first. There is at least one.
    pub(crate) frames: Vec<Frame>,
    /// Why unwinding stopped before it reached the kernel's frame, if it did.
    pub(crate) unwind_error: Option<String>,
}

/// One frame of a backtrace: a real call or an inlined one.
#[derive(Clone)]
pub(crate) struct Frame {
    /// The wave's PC in the innermost frame, and the return address in a caller.
    pub(crate) pc: u64,
    pub(crate) function: Option<String>,
    /// The current source line. In a caller, that is the line of the call.
    pub(crate) line: Option<Line>,
    pub(crate) is_inlined: bool,
    /// The number of real calls between the kernel and this frame. Inlined calls do not count.
    pub(crate) call_depth: usize,
    /// The DWARF entries of the function and of its lexical blocks that contain the PC, outermost first.
    pub(crate) blocks: Vec<Entry>,
    /// The physical frame, which an inlined frame shares with the function that it is inlined into.
    pub(crate) physical: Rc<PhysicalFrame>,
}

/// The innermost `limit` frames of a stopped wave, and at least one. `lookup_pc` is the instruction at which the wave
/// is shown: its PC, or the trap before the PC if it has aborted.
pub(crate) fn backtrace(program: &Program, state: &dyn State, wave: &Wave, lookup_pc: u64, limit: usize) -> Backtrace {
    let mut physical_frames = vec![Rc::new(PhysicalFrame::innermost(program, state, wave, lookup_pc))];
    let unwind_error = loop {
        match physical_frames[physical_frames.len() - 1].caller(program, state) {
            Ok(Some(_)) if physical_frames.len() == MAX_CALLS => {
                break Some("too many frames (corrupt stack?)".into());
            }
            Ok(Some(caller)) => physical_frames.push(Rc::new(caller)),
            Ok(None) => break None,
            Err(reason) => break Some(reason),
        }
    };
    let frames = physical_frames.iter().zip((0..physical_frames.len()).rev()).flat_map(|(physical, call_depth)| {
        program.source_locations(physical.lookup_pc).into_iter().map(move |source| Frame {
            pc: physical.pc,
            function: source.function,
            line: source.line,
            is_inlined: !source.inlined.is_empty(),
            call_depth,
            blocks: source.blocks,
            physical: Rc::clone(physical),
        })
    });
    Backtrace { frames: frames.take(limit.max(1)).collect(), unwind_error }
}
