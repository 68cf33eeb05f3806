//! [`Code`]: builds the instructions that are inserted at one place, and saves the registers that they overwrite.

mod address;
mod cache;
mod hidden_arguments;
mod moves;
mod preserve;
mod prologue;
mod spill;

use std::sync::Arc;

use wavetap_analysis::{Effect, Live};
use wavetap_isa::{Builder, Generation, HardwareRegister, Inst, Isa, Modifier, Op, Operand, Reg, RegSet, Regs, Role};

use crate::data::Data;
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::registers::{find_run, nth, set};

pub(crate) use cache::{CachedInst, HashMap, InstCache, InstTemplate};
pub(crate) use preserve::KernelState;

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

/// How an instruction differs from the cached one that stands for it. No patch changes its effects or hazards.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Patch {
    Nothing,
    /// Its literal has this value.
    Literal(u32),
    /// Its literal is known only once the code has an address.
    LaterLiteral(Fixup),
    /// It has another offset, and this is the whole instruction.
    Offset(Inst),
}

/// An element of [`Code`].
#[derive(Debug)]
pub(crate) enum Item {
    Inst(Arc<CachedInst>, Patch),
    Branch(Arc<CachedInst>, Label),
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
    pub(crate) cache: &'a InstCache,
    /// The kernel's instruction before or after which the code is inserted.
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
    /// The part of `changed` that a callee may also overwrite in inactive lanes. Those lanes must be restored.
    pub(crate) merged: RegSet,
    /// Whether lanes that EXEC disables may be written.
    pub(crate) whole_wave: bool,
    pub(crate) writes_mode: bool,
    pub(crate) sets_scheduling_mode: bool,
    /// Whether this is the call of a probe, which is skipped when no lane is active.
    pub(crate) is_call: bool,
    /// The number of the first scratch slot above those that the code accesses.
    pub(crate) slots: u32,
    /// What the code has written so far. A later read of these is no input.
    defined: RegSet,
    /// What cannot be handed out as a temporary register.
    taken: RegSet,
    /// What is handed out only if nothing else is left: the live registers, which would have to be saved, and the
    /// destinations of pending loads, which would need a wait.
    costly: [RegSet; 2],
    labels: u32,
}

impl<'a> Code<'a> {
    /// `operands` are the registers that `inst` reads or writes.
    pub(crate) fn new(
        kernel: &'a Kernel,
        cache: &'a InstCache,
        inst: Inst,
        operands: RegSet,
        live: Live,
        pending_loads: RegSet,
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
            costly: [live.all(), pending_loads],
            labels: 0,
        }
    }

    /// The instruction set to build instructions for.
    pub fn isa(&self) -> Isa {
        self.kernel.isa()
    }

    /// Hands out `count` aligned SGPRs. They hold nothing that is known, and are none of the instruction's operands.
    pub fn sgprs(&mut self, count: u8) -> Result<Regs> {
        self.allocate(self.kernel.usable.scalars(), count, "SGPRs")
    }

    /// Like [`Code::sgprs`], for VGPRs.
    pub fn vgprs(&mut self, count: u8) -> Result<Regs> {
        self.allocate(self.kernel.usable.vectors(), count, "VGPRs")
    }

    fn allocate(&mut self, file: RegSet, count: u8, kind: &str) -> Result<Regs> {
        let (free, [live, pending_loads]) = (file - self.taken, self.costly);
        let choices = [free - live - pending_loads, free - live, free - (live - self.clobbered), free];
        let exhausted =
            || Error::Invalid(format!("the inserted code needs more than the kernel's {} {kind}", file.len()));
        let regs = choices.into_iter().find_map(|choice| find_run(choice, count)).ok_or_else(exhausted)?;
        self.taken.insert(regs);
        Ok(regs)
    }

    /// Keeps `regs` from being handed out, so that the code can read the kernel's values there.
    pub fn reading(&mut self, regs: impl Into<Regs>) {
        self.taken |= self.kernel.rename_set(set(regs));
    }

    /// Lets what the code writes to `regs` stay for the kernel to see.
    pub fn change(&mut self, regs: impl Into<Regs>) {
        let regs = self.kernel.rename_set(set(regs));
        self.changed |= regs;
        self.taken |= regs;
    }

    /// Appends an instruction. Branches go through [`Code::branch`].
    pub fn push(&mut self, inst: Inst) -> Result<()> {
        self.append(self.cache.get(self.kernel.rename(inst)?)?, Patch::Nothing);
        Ok(())
    }

    /// Encodes an instruction and appends it.
    pub fn build(&mut self, builder: Builder) -> Result<()> {
        // Tools use the same memory instruction with very many offsets, so the cache holds one entry for all of them.
        let Some(offset) = builder.modifier_value(Modifier::Offset).filter(|&offset| offset != 0) else {
            self.append(self.renamed(self.cache.build(&builder)?)?, Patch::Nothing);
            return Ok(());
        };
        let builder = builder.modifier(Modifier::Offset, ANY_OFFSET);
        if let Ok(cached) = self.cache.build(&builder).and_then(|cached| self.renamed(cached))
            && let Some(inst) = cached.inst().with_offset(offset)
        {
            self.append(cached, Patch::Offset(inst));
            return Ok(());
        }
        self.push(builder.modifier(Modifier::Offset, offset).finish()?)
    }

    /// Appends an operation that has a result and up to three sources.
    pub fn op(&mut self, op: Op, dst: impl Into<Operand>, sources: &[Operand]) -> Result<()> {
        self.emit(InstTemplate::new(op, sources).with(Role::Dst, dst))
    }

    /// Appends an operation that has only sources, such as a scalar comparison.
    pub fn test(&mut self, op: Op, sources: &[Operand]) -> Result<()> {
        self.emit(InstTemplate::new(op, sources))
    }

    pub(crate) fn emit(&mut self, mut template: InstTemplate) -> Result<()> {
        let patch = template.take_literal(PLACEHOLDER).map_or(Patch::Nothing, Patch::Literal);
        self.emit_with(template, patch)
    }

    fn emit_with(&mut self, template: InstTemplate, patch: Patch) -> Result<()> {
        self.append(self.renamed(self.cache.encode(self.isa(), template)?)?, patch);
        Ok(())
    }

    fn renamed(&self, cached: Arc<CachedInst>) -> Result<Arc<CachedInst>> {
        if self.kernel.renames_agprs() { self.cache.get(self.kernel.rename(*cached.inst())?) } else { Ok(cached) }
    }

    fn append(&mut self, cached: Arc<CachedInst>, patch: Patch) {
        self.record_effects(&cached);
        self.items.push(Item::Inst(cached, patch));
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
        let cached = self.cache.encode(self.isa(), InstTemplate::new(op, &[]).with(Role::Imm, Operand::Imm(0)))?;
        self.record_effects(&cached);
        self.items.push(Item::Branch(cached, label));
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
        self.op_with_fixup(Op::SAddU32, low, Fixup::Low(address))?;
        self.op_with_fixup(Op::SAddcU32, high, Fixup::High(address))
    }

    /// Appends `op reg, reg, LITERAL`, or for a selection `op reg, LITERAL, reg`.
    pub(crate) fn op_with_fixup(&mut self, op: Op, reg: Reg, fixup: Fixup) -> Result<()> {
        let mut sources = [reg.into(), Operand::Literal(PLACEHOLDER)];
        if op == Op::SCselectB32 {
            sources.reverse();
        }
        self.emit_with(InstTemplate::new(op, &sources).with(Role::Dst, reg), Patch::LaterLiteral(fixup))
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

    /// Records that a callee has given `registers` their values.
    pub(crate) fn define(&mut self, registers: RegSet) {
        self.defined |= registers;
    }

    /// Adds the effects of an instruction to those of the code.
    fn record_effects(&mut self, cached: &CachedInst) {
        let Effect { reads, writes, .. } = cached.effect;
        self.inputs |= reads - self.defined;
        self.defined |= writes;
        self.touched |= reads | writes;
        self.clobbered |= writes;
        self.whole_wave |= cached.effect.writes_inactive_lanes();
        self.writes_mode |= cached.effect.writes_mode;
        self.sets_scheduling_mode |= cached.sets_scheduling_mode;
    }
}

/// An offset that every memory access can have.
const ANY_OFFSET: i32 = 4;

/// A literal that no inline constant can stand for.
pub(crate) const PLACEHOLDER: u32 = 0x7fff_0000;

/// The hardware registers that hold the wave's scratch address from gfx10 on.
const SCRATCH_BASE: [Operand; 2] = [
    HardwareRegister::SCRATCH_BASE_LO.field(0, 32).operand(),
    HardwareRegister::SCRATCH_BASE_HI.field(0, 32).operand(),
];
