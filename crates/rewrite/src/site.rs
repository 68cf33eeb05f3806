//! One instruction of a copy, and what is inserted around it.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};

use wavetap_isa::{Flow, Inst, Reg};

use crate::analysis::{Function, Instruction, Live, Modes, Solution};
use crate::code::{Cache, Code, Surroundings};
use crate::copy::{Context, Loading};
use crate::kernel::{Implicits, Kernel, Slot};
use crate::{Error, Result};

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

/// What the sites of one function's copy share.
pub(crate) struct Scope<'a> {
    pub context: &'a Context<'a>,
    pub kernel: &'a Kernel,
    /// For each probe, once the kernel is found to have all that it needs, the LDS that the kernel must gain.
    pub accepted: Vec<OnceCell<u32>>,
    cache: &'a Cache,
    kernel_index: usize,
    function: &'a Function,
    solution: OnceCell<Solution>,
    /// The block that was last asked about, with what is live from that point of it to its end.
    expanded: RefCell<(Option<usize>, Vec<Live>)>,
    modes: Vec<Modes>,
}

impl<'a> Scope<'a> {
    pub fn new(context: &'a Context<'a>, cache: &'a Cache, kernel_index: usize, function: &'a Function) -> Self {
        let (kernel, accepted) = (&context.kernels[kernel_index], vec![OnceCell::new(); context.callees.len()]);
        let ((solution, expanded), modes) = (Default::default(), Modes::of(function));
        Self { context, kernel, accepted, cache, kernel_index, function, solution, expanded, modes }
    }

    /// What is live in the original after so many instructions of a block.
    fn live(&self, block: usize, instructions: usize) -> Live {
        let program = self.context.program;
        let solution = self.solution.get_or_init(|| program.solve(self.function.id()));
        if instructions == 0 {
            return solution.at_start(block);
        }
        let points = self.function.blocks()[block].instructions.len() + 1 - instructions;
        let (known, live) = &mut *self.expanded.borrow_mut();
        if known.replace(block) != Some(block) || live.len() < points {
            live.clear();
            solution.expand(program, block, instructions, live);
        }
        live[live.len() - points]
    }
}

/// An instruction in the copy that one kernel gets of a function.
pub struct Site<'a> {
    pub(crate) scope: &'a Scope<'a>,
    /// The instruction as the copy has it.
    pub(crate) inst: Inst,
    /// The registers that it overwrites and whose old values are wanted after it. They wait in the frame.
    pub(crate) carried: Vec<Reg>,
    pub(crate) implicits: Implicits,
    pub(crate) lds: u32,
    pub(crate) is_changed: bool,
    index: usize,
    block: usize,
    loading: &'a Loading,
    codes: [Vec<Code<'a>>; 3],
}

impl<'a> Site<'a> {
    pub(crate) fn new(scope: &'a Scope<'a>, index: usize, block: usize, loading: &'a Loading) -> Result<Self> {
        Ok(Self {
            scope,
            inst: scope.kernel.fold(scope.function.instructions()[index].inst)?,
            carried: Vec::new(),
            implicits: Implicits::default(),
            lds: 0,
            is_changed: false,
            index,
            block,
            loading,
            codes: Default::default(),
        })
    }

    /// The kernel's index in [`Rewriter::kernels`](crate::Rewriter::kernels).
    pub fn kernel(&self) -> usize {
        self.scope.kernel_index
    }

    /// The kernel itself, or a function that it calls.
    pub fn function(&self) -> &'a Function {
        self.scope.function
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
        self.scope.kernel.fold_live(self.scope.live(self.block, done), self.scope.context.kept)
    }

    /// Inserts what `emit` writes. It runs even if no lane is active.
    pub fn insert(&mut self, when: When, emit: impl FnOnce(&mut Code<'_>) -> Result<()>) -> Result<()> {
        let mut code = self.code(when);
        emit(&mut code).map_err(|error| error.within(self.instruction()))?;
        self.add(when, code)
    }

    pub(crate) fn add(&mut self, when: When, code: Code<'a>) -> Result<()> {
        if when == When::Entry && !self.is_entry() {
            return Err(Error::Invalid(format!("{} is not the entry of a function", self.instruction())));
        }
        if !code.items.is_empty() {
            // Most sites get one piece, and room for the usual four is slow to allocate.
            self.codes[when as usize].reserve_exact(1);
            self.codes[when as usize].push(code);
            self.is_changed = true;
        }
        Ok(())
    }

    pub(crate) fn code(&self, when: When) -> Code<'a> {
        let (Scope { kernel, cache, .. }, effect) = (self.scope, self.function().effect(self.index));
        let operands = kernel.fold_set(effect.reads | effect.writes);
        Code::new(kernel, cache, self.inst, operands, self.live(when), self.loading(when).registers())
    }

    /// Whether code for `when` really comes after the instruction.
    pub(crate) fn follows(&self, when: When) -> bool {
        when == When::After && !matches!(self.inst.flow(), Flow::Jump | Flow::Branch | Flow::IndirectJump | Flow::End)
    }

    /// Completes the inserted code once the tool is done with the site.
    pub(crate) fn finish(&mut self) -> Result<()> {
        if !self.codes[When::After as usize].is_empty() && !self.follows(When::After) {
            let after = self.take(When::After);
            self.codes[When::Before as usize].extend(after);
        }
        if self.carried.is_empty() { Ok(()) } else { self.carry() }
    }

    pub(crate) fn take(&mut self, when: When) -> Vec<Code<'a>> {
        std::mem::take(&mut self.codes[when as usize])
    }

    pub(crate) fn loading(&self, when: When) -> Cow<'a, Loading> {
        let (function, kernel) = (self.function(), self.scope.kernel);
        let mut loading =
            if when == When::Entry { Cow::Owned(Loading::at_entry(function)) } else { Cow::Borrowed(self.loading) };
        if self.follows(when) {
            loading.to_mut().step(function.effect(self.index));
        }
        if kernel.folds() { Cow::Owned(loading.map(|registers| kernel.fold_set(registers))) } else { loading }
    }

    /// The slot of the first carried register.
    pub(crate) fn first_carried(&self) -> Slot {
        self.scope.kernel.frame.implicits.end()
    }

    pub(crate) fn surroundings(&self, when: When) -> Surroundings {
        let before = self.scope.modes.get(self.index).copied().filter(|_| when != When::Entry);
        let modes = before.map_or(Modes::default(), |it| if self.follows(when) { it.after(&self.inst) } else { it });
        Surroundings {
            live: self.live(when),
            loading: self.loading(when).registers(),
            modes,
            first_slot: Slot(self.first_carried().0 + self.carried.len() as u32),
        }
    }
}
