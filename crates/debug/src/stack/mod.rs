//! Backtraces through real calls and inlined ones.

mod activation;

use std::rc::Rc;

pub(crate) use activation::{Activation, Storage};

use crate::source::{Entry, Line, Program};
use crate::target::{State, Wave};

/// No wave has the scratch for more, so only a damaged stack gets here.
const MAX_CALLS: usize = 8192;

pub(crate) struct Backtrace {
    /// The innermost comes first. There is at least one.
    pub(crate) frames: Vec<Frame>,
    /// Why it does not reach the kernel.
    pub(crate) stopped: Option<String>,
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
    pub(crate) calls: usize,
    /// The function's entry and those of the blocks in it that hold the PC, outermost first.
    pub(crate) blocks: Vec<Entry>,
    /// The real call that it is part of.
    pub(crate) activation: Rc<Activation>,
}

/// The innermost `limit` frames of a stopped wave, and always the first. `site` is the instruction that the wave counts
/// as being at: its PC, or the trap before that.
pub(crate) fn backtrace(program: &Program, state: &dyn State, wave: &Wave, site: u64, limit: usize) -> Backtrace {
    let mut activations = vec![Rc::new(Activation::innermost(program, state, wave, site))];
    let stopped = loop {
        match activations[activations.len() - 1].caller(program, state) {
            Ok(Some(_)) if activations.len() == MAX_CALLS => {
                break Some("the calls do not end (corrupt stack?)".into());
            }
            Ok(Some(caller)) => activations.push(Rc::new(caller)),
            Ok(None) => break None,
            Err(reason) => break Some(reason),
        }
    };
    let frames = activations.iter().zip((0..activations.len()).rev()).flat_map(|(activation, calls)| {
        program.places(activation.site).into_iter().map(move |place| Frame {
            pc: activation.pc,
            function: place.function,
            line: place.line,
            is_inlined: !place.inlined.is_empty(),
            calls,
            blocks: place.blocks,
            activation: Rc::clone(activation),
        })
    });
    Backtrace { frames: frames.take(limit.max(1)).collect(), stopped }
}
