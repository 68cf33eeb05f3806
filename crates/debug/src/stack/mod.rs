//! Backtraces through real calls and inlined ones.

mod physical_frame;

use std::rc::Rc;

pub(crate) use physical_frame::{PhysicalFrame, Storage};

use crate::source::{Entry, Line, Program};
use crate::target::{State, Wave};

/// No wave has the scratch for more, so only a damaged stack gets here.
const MAX_CALLS: usize = 8192;

pub(crate) struct Backtrace {
    /// The innermost comes first. There is at least one.
    pub(crate) frames: Vec<Frame>,
    /// Why it does not reach the kernel.
    pub(crate) unwind_error: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Frame {
    /// In a caller, the return address.
    pub(crate) pc: u64,
    pub(crate) function: Option<String>,
    /// In a caller, the line of the call.
    pub(crate) line: Option<Line>,
    pub(crate) is_inlined: bool,
    /// The real calls between the kernel and it.
    pub(crate) call_depth: usize,
    /// The function's entry and those of the blocks in it that hold the PC, outermost first.
    pub(crate) blocks: Vec<Entry>,
    /// The real call that it is part of.
    pub(crate) physical: Rc<PhysicalFrame>,
}

/// The innermost `limit` frames of a stopped wave, and always the first. `site` is the instruction that the wave counts
/// as being at: its PC, or the trap before that.
pub(crate) fn backtrace(program: &Program, state: &dyn State, wave: &Wave, lookup_pc: u64, limit: usize) -> Backtrace {
    let mut physical_frames = vec![Rc::new(PhysicalFrame::innermost(program, state, wave, lookup_pc))];
    let unwind_error = loop {
        match physical_frames[physical_frames.len() - 1].caller(program, state) {
            Ok(Some(_)) if physical_frames.len() == MAX_CALLS => {
                break Some("the calls do not end (corrupt stack?)".into());
            }
            Ok(Some(caller)) => physical_frames.push(Rc::new(caller)),
            Ok(None) => break None,
            Err(reason) => break Some(reason),
        }
    };
    let frames = physical_frames.iter().zip((0..physical_frames.len()).rev()).flat_map(|(physical, call_depth)| {
        program.source_locations(physical.lookup_pc).into_iter().map(move |place| Frame {
            pc: physical.pc,
            function: place.function,
            line: place.line,
            is_inlined: !place.inlined.is_empty(),
            call_depth,
            blocks: place.blocks,
            physical: Rc::clone(physical),
        })
    });
    Backtrace { frames: frames.take(limit.max(1)).collect(), unwind_error }
}
