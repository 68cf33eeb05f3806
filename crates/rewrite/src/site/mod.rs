//! [`Site`]: one instruction as a tool sees it, and the code and calls that the tool inserts around it.

mod call;
mod context;
mod pending_loads;
mod value;

use std::borrow::Cow;

use wavetap_analysis::{Function, Instruction, Live, Modes};
use wavetap_isa::{Flow, Inst, Reg};

use crate::code::{Code, KernelState};
use crate::error::{Error, Result};
use crate::kernel::{ImplicitArguments, Slot};

pub(crate) use call::{Call, half};
pub(crate) use context::{FunctionContext, RewriteContext};
pub(crate) use pending_loads::PendingLoads;
pub(crate) use value::NAMED_VALUES;
pub use value::{Destination, Value};

/// Where inserted code runs, as seen from an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// Once when the function is entered, and not when a loop comes back to its first instruction.
    Entry,
    /// Just before the instruction.
    Before,
    /// Just after it; for a call, when that has returned. A branch, a return and `s_endpgm` change no register, so
    /// their code runs just before them.
    After,
}

/// An instruction in the copy that one kernel gets of a function.
pub struct Site<'a> {
    context: &'a FunctionContext<'a>,
    /// The instruction as the copy has it.
    pub(crate) inst: Inst,
    /// The source registers that it overwrites and that a probe after it is to get. They are saved in the frame.
    saved_sources: Vec<Reg>,
    /// The implicit arguments that the probes called here read.
    pub(crate) implicit_arguments: ImplicitArguments,
    /// The bytes of LDS that those probes need the kernel to gain.
    pub(crate) lds: u32,
    pub(crate) is_changed: bool,
    index: usize,
    block: usize,
    pending_loads: &'a PendingLoads,
    /// The inserted code, for each value of [`When`].
    codes: [Vec<Code<'a>>; 3],
}

impl<'a> Site<'a> {
    pub(crate) fn new(
        context: &'a FunctionContext<'a>,
        index: usize,
        block: usize,
        pending_loads: &'a PendingLoads,
    ) -> Result<Self> {
        Ok(Self {
            context,
            inst: context.kernel.rename(context.function.instructions()[index].inst)?,
            saved_sources: Vec::new(),
            implicit_arguments: ImplicitArguments::default(),
            lds: 0,
            is_changed: false,
            index,
            block,
            pending_loads,
            codes: Default::default(),
        })
    }

    /// The kernel's index in [`Rewriter::kernels`](crate::Rewriter::kernels).
    pub fn kernel(&self) -> usize {
        self.context.kernel_index
    }

    /// The kernel itself, or a function that it calls.
    pub fn function(&self) -> &'a Function {
        self.context.function
    }

    /// The index in [`Function::instructions`].
    pub fn index(&self) -> usize {
        self.index
    }

    /// The instruction, with its address in the original.
    pub fn instruction(&self) -> &'a Instruction {
        &self.function().instructions()[self.index]
    }

    /// The index in [`Function::blocks`].
    pub fn block(&self) -> usize {
        self.block
    }

    /// Whether the instruction is the first of its block.
    pub fn starts_block(&self) -> bool {
        self.function().blocks()[self.block].instructions.start == self.index
    }

    /// Whether the function starts here.
    pub fn is_entry(&self) -> bool {
        self.function().entry() == Some(self.block) && self.starts_block()
    }

    /// The registers that would have to be saved if inserted code overwrote them.
    pub fn live(&self, when: When) -> Live {
        let done =
            self.index - self.function().blocks()[self.block].instructions.start + usize::from(self.follows(when));
        self.context.kernel.rename_live(self.context.live(self.block, done), self.context.rewrite.kept)
    }

    /// Inserts what `emit` writes. It runs even if no lane is active.
    pub fn insert(&mut self, when: When, emit: impl FnOnce(&mut Code<'_>) -> Result<()>) -> Result<()> {
        let mut code = self.code(when);
        emit(&mut code).map_err(|error| error.within(self.instruction()))?;
        self.add(when, code)
    }

    fn add(&mut self, when: When, code: Code<'a>) -> Result<()> {
        if when == When::Entry && !self.is_entry() {
            return Err(Error::Invalid(format!("{} is not the entry of a function", self.instruction())));
        }
        if !code.items.is_empty() {
            // Most sites get one piece of code. `push` would make room for four, which is slow for a type this large.
            self.codes[when as usize].reserve_exact(1);
            self.codes[when as usize].push(code);
            self.is_changed = true;
        }
        Ok(())
    }

    /// An empty piece of code for this site.
    pub(crate) fn code(&self, when: When) -> Code<'a> {
        let (FunctionContext { kernel, cache, .. }, effect) = (self.context, self.function().effect(self.index));
        let operands = kernel.rename_set(effect.reads | effect.writes);
        Code::new(kernel, cache, self.inst, operands, self.live(when), self.pending_loads(when).registers())
    }

    /// Whether code for `when` is placed after the instruction. If control may not get there, it is placed before.
    fn follows(&self, when: When) -> bool {
        let flow = self.inst.flow();
        when == When::After && flow.falls_through() && flow != Flow::Branch
    }

    /// Completes the inserted code once the tool is done with the site.
    pub(crate) fn finish(&mut self) -> Result<()> {
        if !self.codes[When::After as usize].is_empty() && !self.follows(When::After) {
            let after = self.take(When::After);
            self.codes[When::Before as usize].extend(after);
        }
        if self.saved_sources.is_empty() { Ok(()) } else { self.save_sources() }
    }

    pub(crate) fn take(&mut self, when: When) -> Vec<Code<'a>> {
        std::mem::take(&mut self.codes[when as usize])
    }

    /// The loads of the kernel that may be pending where the code for `when` runs.
    pub(crate) fn pending_loads(&self, when: When) -> Cow<'a, PendingLoads> {
        let (function, kernel) = (self.function(), self.context.kernel);
        let mut pending_loads = if when == When::Entry {
            Cow::Owned(PendingLoads::at_entry(function))
        } else {
            Cow::Borrowed(self.pending_loads)
        };
        if self.follows(when) {
            pending_loads.to_mut().step(function.effect(self.index));
        }
        if kernel.renames_agprs() {
            Cow::Owned(pending_loads.map(|registers| kernel.rename_set(registers)))
        } else {
            pending_loads
        }
    }

    /// The slot of the first of the saved sources.
    fn first_saved_source(&self) -> Slot {
        self.context.kernel.frame.implicit_arguments.end()
    }

    pub(crate) fn kernel_state(&self, when: When) -> KernelState {
        let before = self.context.modes.get(self.index).copied().filter(|_| when != When::Entry);
        let modes = before.map_or(Modes::default(), |it| if self.follows(when) { it.after(&self.inst) } else { it });
        KernelState {
            live: self.live(when),
            pending_loads: self.pending_loads(when).registers(),
            modes,
            first_slot: Slot(self.first_saved_source().0 + self.saved_sources.len() as u32),
        }
    }
}
