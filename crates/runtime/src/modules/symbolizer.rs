//! Turns addresses of loaded code into functions and source lines.

use std::collections::HashMap;

use wavetap_findings::{CodeLocation, Locator, Original, StackFrame};
use wavetap_isa::{Inst, Isa, WaveSize};

use super::{Module, Modules};

/// Looks up addresses, and reads the tables of each module only once. Damaged tables only make a location say less.
pub(crate) struct Symbolizer<'a> {
    modules: &'a Modules,
    /// By the module's base.
    locators: HashMap<u64, Locator<'a>>,
    /// By the address in memory. Deep recursion asks for the same few many times.
    frames: HashMap<u64, Vec<StackFrame>>,
}

impl<'a> Symbolizer<'a> {
    pub(crate) fn new(modules: &'a Modules) -> Self {
        Self { modules, locators: HashMap::new(), frames: HashMap::new() }
    }

    /// The location of the instruction at `pc`, which the calls at `callers` led to. It names no kernel.
    pub(crate) fn locate(&mut self, pc: u64, instruction: Option<Inst>, callers: &[u64]) -> CodeLocation {
        let mut location = CodeLocation::default();
        location.address = Some(pc);
        location.instruction = instruction.map(|instruction| instruction.to_string());
        if let Some(Module { base, code }) = self.modules.containing(pc) {
            location.uri = Some(code.uri().to_owned());
            location.address = Some(pc - base);
            location.original = Original::at(code.object(), pc - base);
        }
        location.set_frames([pc].iter().chain(callers).flat_map(|&address| self.frames_at(address)).collect());
        location
    }

    /// The instruction at `pc`, as a wave of this size reads it.
    pub(crate) fn instruction_at(&self, pc: u64, size: WaveSize) -> Option<Inst> {
        let Module { base, code } = self.modules.containing(pc)?;
        Isa::new(code.object().chip(), size).ok()?.decode(code.object().bytes_at(pc - base)?).ok()
    }

    /// The function that holds `pc`, after the functions that were inlined there.
    fn frames_at(&mut self, pc: u64) -> Vec<StackFrame> {
        let look_up = || match self.modules.containing(pc) {
            Some(Module { base, code }) => {
                self.locators.entry(base).or_insert_with(|| Locator::new(code.object())).frames(pc - base)
            }
            None => vec![StackFrame { address: pc, ..StackFrame::default() }],
        };
        self.frames.entry(pc).or_insert_with(look_up).clone()
    }
}
