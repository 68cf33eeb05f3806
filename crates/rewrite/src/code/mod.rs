//! Code that goes between a kernel's instructions.

mod address;
mod known;
mod moves;
mod preserve;
mod spill;

use std::sync::Arc;

use wavetap_isa::{Builder, Generation, Inst, Isa, Modifier, Op, Operand, Reg, RegSet, Regs, Role};

use crate::analysis::{Effect, Live};
use crate::kernel::Kernel;
use crate::registers::{find_run, nth, set};
use crate::{Data, Error, Result};

pub(crate) use known::{Cache, HashMap, Known, Recipe};
pub(crate) use preserve::Surroundings;

/// A place in one piece of [`Code`] that a branch can lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

/// What the literal of an instruction must hold once the code has an address.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fixup {
    /// The low half of the distance from the last `s_getpc_b64` to this address.
    Low(u64),
    /// The high half of that distance.
    High(u64),
    /// The address of the copy of the kernel's function with this index.
    CopyOf(usize),
}

/// How an instruction differs from the known one that stands for it. Neither changes its effects.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Patch {
    Nothing,
    Literal(u32),
    LaterLiteral(Fixup),
    /// It is this one, which has another offset.
    Offset(Inst),
}

#[derive(Debug)]
pub(crate) enum Item {
    Inst(Arc<Known>, Patch),
    Branch(Arc<Known>, Label),
    Bind(Label),
    /// Sets the stack pointer for a probe, above whatever is saved around it.
    Stack {
        bytes: u32,
        scale: u32,
    },
}

/// Instructions to insert at one place.
///
/// They may overwrite any register, EXEC, SCC and MODE included: what the kernel still needs is saved before them and
/// restored after them. Waits for loads and wait states are added where they are missing.
pub struct Code<'a> {
    pub(crate) kernel: &'a Kernel,
    pub(crate) cache: &'a Cache,
    /// The instruction that the code stands beside.
    pub(crate) inst: Inst,
    pub(crate) items: Vec<Item>,
    /// The kernel's registers that the code reads.
    pub(crate) inputs: RegSet,
    /// All that the code and its callee read or write.
    pub(crate) touched: RegSet,
    /// What the code and its callee overwrite.
    pub(crate) clobbered: RegSet,
    /// What is overwritten on purpose.
    pub(crate) changed: RegSet,
    /// The part of `changed` whose inactive lanes a callee may damage.
    pub(crate) merged: RegSet,
    /// Whether lanes that EXEC disables may be written.
    pub(crate) whole_wave: bool,
    pub(crate) writes_mode: bool,
    pub(crate) sets_scheduling_mode: bool,
    /// Whether this is the call of a probe, which is skipped when no lane is active.
    pub(crate) is_call: bool,
    /// The number of the first scratch slot above those that the code accesses.
    pub(crate) slots: u32,
    defined: RegSet,
    /// What cannot be handed out as scratch.
    taken: RegSet,
    /// What is best not handed out: first what is live, then what a load may be about to fill.
    costly: [RegSet; 2],
    labels: u32,
}

impl<'a> Code<'a> {
    /// `operands` are the registers that `inst` reads or writes.
    pub(crate) fn new(
        kernel: &'a Kernel,
        cache: &'a Cache,
        inst: Inst,
        operands: RegSet,
        live: Live,
        loading: RegSet,
    ) -> Self {
        Self {
            kernel,
            cache,
            inst,
            items: Vec::with_capacity(16),
            inputs: RegSet::EMPTY,
            touched: RegSet::EMPTY,
            clobbered: RegSet::EMPTY,
            changed: RegSet::EMPTY,
            merged: RegSet::EMPTY,
            whole_wave: false,
            writes_mode: false,
            sets_scheduling_mode: false,
            is_call: false,
            slots: 0,
            defined: RegSet::EMPTY,
            taken: operands | kernel.reserved,
            costly: [live.all(), loading],
            labels: 0,
        }
    }

    /// The instruction set to build instructions for.
    pub fn isa(&self) -> Isa {
        self.kernel.isa()
    }

    /// Hands out `count` aligned SGPRs. They hold nothing that is known, and are none of the instruction's operands.
    pub fn sgprs(&mut self, count: u8) -> Result<Regs> {
        self.scratch(self.kernel.room.scalars(), count, "SGPRs")
    }

    /// Like [`Code::sgprs`], for VGPRs.
    pub fn vgprs(&mut self, count: u8) -> Result<Regs> {
        self.scratch(self.kernel.room.vectors(), count, "VGPRs")
    }

    fn scratch(&mut self, file: RegSet, count: u8, kind: &str) -> Result<Regs> {
        let (free, [live, loading]) = (file - self.taken, self.costly);
        let choices = [free - live - loading, free - live, free - (live - self.clobbered), free];
        let exhausted =
            || Error::Invalid(format!("the inserted code needs more than the kernel's {} {kind}", file.len()));
        let regs = choices.into_iter().find_map(|choice| find_run(choice, count)).ok_or_else(exhausted)?;
        self.taken.insert(regs);
        Ok(regs)
    }

    /// Keeps `regs` from being handed out, so that the code can read the kernel's values there.
    pub fn reading(&mut self, regs: impl Into<Regs>) {
        self.taken |= self.kernel.fold_set(set(regs));
    }

    /// Lets what the code writes to `regs` stay for the kernel to see.
    pub fn change(&mut self, regs: impl Into<Regs>) {
        let regs = self.kernel.fold_set(set(regs));
        self.changed |= regs;
        self.taken |= regs;
    }

    /// Appends an instruction. Branches go through [`Code::branch`].
    pub fn push(&mut self, inst: Inst) -> Result<()> {
        self.append(self.cache.get(self.kernel.fold(inst)?)?, Patch::Nothing);
        Ok(())
    }

    /// Encodes an instruction and appends it.
    pub fn build(&mut self, builder: Builder) -> Result<()> {
        // Tools access memory at countless offsets with instructions that are otherwise alike.
        let Some(offset) = builder.modifier_value(Modifier::Offset).filter(|&offset| offset != 0) else {
            self.append(self.folded(self.cache.build(&builder)?)?, Patch::Nothing);
            return Ok(());
        };
        let builder = builder.modifier(Modifier::Offset, ANY_OFFSET);
        if let Ok(known) = self.cache.build(&builder).and_then(|known| self.folded(known))
            && let Some(inst) = known.inst().with_offset(offset)
        {
            self.append(known, Patch::Offset(inst));
            return Ok(());
        }
        self.push(builder.modifier(Modifier::Offset, offset).finish()?)
    }

    /// Appends an operation that has a result and up to three sources.
    pub fn op(&mut self, op: Op, dst: impl Into<Operand>, sources: &[Operand]) -> Result<()> {
        self.emit(Recipe::new(op, sources).with(Role::Dst, dst))
    }

    /// Appends an operation that has only sources, such as a scalar comparison.
    pub fn test(&mut self, op: Op, sources: &[Operand]) -> Result<()> {
        self.emit(Recipe::new(op, sources))
    }

    pub(crate) fn emit(&mut self, mut recipe: Recipe) -> Result<()> {
        let patch = recipe.take_literal(PLACEHOLDER).map_or(Patch::Nothing, Patch::Literal);
        self.emit_with(recipe, patch)
    }

    fn emit_with(&mut self, recipe: Recipe, patch: Patch) -> Result<()> {
        self.append(self.folded(self.cache.cook(self.isa(), recipe)?)?, patch);
        Ok(())
    }

    fn folded(&self, known: Arc<Known>) -> Result<Arc<Known>> {
        if self.kernel.folds() { self.cache.get(self.kernel.fold(*known.inst())?) } else { Ok(known) }
    }

    fn append(&mut self, known: Arc<Known>, patch: Patch) {
        self.note(&known);
        self.items.push(Item::Inst(known, patch));
    }

    /// Makes a label, to be placed by [`Code::bind`].
    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    /// Places `label` before the next instruction.
    pub fn bind(&mut self, label: Label) {
        self.items.push(Item::Bind(label));
    }

    /// Appends `s_branch` or one of the `s_cbranch` operations.
    pub fn branch(&mut self, op: Op, label: Label) -> Result<()> {
        let known = self.cache.cook(self.isa(), Recipe::new(op, &[]).with(Role::Imm, Operand::Imm(0)))?;
        self.note(&known);
        self.items.push(Item::Branch(known, label));
        Ok(())
    }

    /// Computes the address of the byte at `offset` in `data` into a new pair of SGPRs. It overwrites SCC.
    pub fn address_of(&mut self, data: Data, offset: u64) -> Result<Regs> {
        let pair = self.sgprs(2)?;
        self.image_address(pair, data.address() + offset)?;
        Ok(pair)
    }

    /// Computes where `address` of the code object is once it is loaded.
    pub(crate) fn image_address(&mut self, pair: Regs, address: u64) -> Result<()> {
        let (low, high) = (nth(pair, 0), nth(pair, 1));
        self.op(Op::SGetpcB64, pair, &[])?;
        if self.isa().chip().generation() >= Generation::Gfx12 {
            self.op(Op::SSextI32I16, high, &[high.into()])?;
        }
        self.fixed(Op::SAddU32, low, Fixup::Low(address))?;
        self.fixed(Op::SAddcU32, high, Fixup::High(address))
    }

    /// Appends `op reg, reg, LITERAL`, or for a selection `op reg, LITERAL, reg`.
    pub(crate) fn fixed(&mut self, op: Op, reg: Reg, fixup: Fixup) -> Result<()> {
        let mut sources = [reg.into(), Operand::Literal(PLACEHOLDER)];
        if op == Op::SCselectB32 {
            sources.reverse();
        }
        self.emit_with(Recipe::new(op, &sources).with(Role::Dst, reg), Patch::LaterLiteral(fixup))
    }

    /// Emits `body` so that SCC is afterwards what it was before, at no cost in registers.
    pub(crate) fn keeping_scc(&mut self, body: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        let (clear, done) = (self.label(), self.label());
        self.branch(Op::SCbranchScc0, clear)?;
        body(self)?;
        self.test(Op::SCmpEqU32, &[Operand::Int(0); 2])?;
        self.branch(Op::SBranch, done)?;
        self.bind(clear);
        body(self)?;
        self.test(Op::SCmpLgU32, &[Operand::Int(0); 2])?;
        self.bind(done);
        Ok(())
    }

    /// Tells that a callee has given `registers` their values.
    pub(crate) fn define(&mut self, registers: RegSet) {
        self.defined |= registers;
    }

    fn note(&mut self, known: &Known) {
        let Effect { reads, writes, .. } = known.effect;
        self.inputs |= reads - self.defined;
        self.defined |= writes;
        self.touched |= reads | writes;
        self.clobbered |= writes;
        self.whole_wave |= known.effect.writes_inactive_lanes();
        self.writes_mode |= known.effect.writes_mode;
        self.sets_scheduling_mode |= known.effect.traits.sets_scheduling_mode;
    }
}

/// An offset that every memory access can have.
const ANY_OFFSET: i32 = 4;

/// A literal that no inline constant can stand for.
pub(crate) const PLACEHOLDER: u32 = 0x7fff_0000;

/// The immediate with which `s_getreg` and `s_setreg` name `width` bits of a hardware register from bit `first` on.
pub(crate) const fn hardware_register(number: u32, first: u32, width: u32) -> Operand {
    Operand::Imm(number | first << 6 | (width - 1) << 11)
}

/// The number of the hardware register MODE.
pub(crate) const MODE: u32 = 1;
