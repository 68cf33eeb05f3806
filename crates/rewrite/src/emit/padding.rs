//! Emits inserted code together with the waits and wait states that it needs: after the kernel's preceding
//! instruction, within itself, and before the kernel's next instruction. This module adds the waits for loads.
//! `isa`'s [`Padder`] supplies the padding for all other hazards.
//!
//! The kernel's instructions need no new padding among themselves. Inserted code only increases the distance between
//! them, and its memory operations only make the kernel's waits stricter.

use wavetap_isa::hazard::{Facts, Padder, waits_for_all};
use wavetap_isa::{Flow, Inst, Isa, Op, RegSet, Waits};

use super::assembler::{Assembler, UnresolvedLiteral, set_branch_target};
use crate::code::{CachedInst, Code, HashMap, Item, Patch};
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::site::PendingLoads;

/// What may have run just before a piece of inserted code.
pub(super) enum Preceding<'a> {
    /// Nothing with which it could have a hazard.
    Nothing,
    /// Any instruction of the kernel, with these loads still pending.
    Kernel(&'a PendingLoads),
}

/// Pads all the code that is inserted into one kernel.
pub(super) struct HazardPadder {
    isa: Isa,
    padder: Padder,
    /// The pending loads of the inserted code itself.
    pending_loads: PendingLoads,
    /// The union of their destinations, which is checked for every instruction.
    being_loaded: RegSet,
    /// On gfx12, once the vector ALU has read an SGPR pair, later writes to the pair need a wait. The kernel has such
    /// waits only for its own reads, so it matters whether inserted code reads any of these registers.
    kernel_registers: RegSet,
    /// The instructions for each wait that has been needed, so that it is encoded only once.
    waits: HashMap<Waits, Vec<Facts>>,
}

impl HazardPadder {
    pub fn new(kernel: &Kernel) -> Self {
        let isa = kernel.isa();
        Self {
            isa,
            padder: Padder::new(isa, kernel.traits),
            pending_loads: PendingLoads::default(),
            being_loaded: RegSet::EMPTY,
            kernel_registers: kernel.own_registers() | isa.vcc().into(),
            waits: HashMap::default(),
        }
    }

    /// Appends `code` and its padding.
    pub fn write(&mut self, assembler: &mut Assembler, code: &Code<'_>, preceding: Preceding<'_>) -> Result<()> {
        if let Preceding::Kernel(pending_loads) = preceding {
            assembler.extend(self.padder.leave_kernel());
            self.wait(assembler, pending_loads.waits_for(code.touched));
        }
        let (mut anchor, mut labels, mut branches) = (0, Vec::new(), Vec::new());
        let mut valu_reads_sgprs = code.is_call;
        for item in &code.items {
            match item {
                Item::Inst(cached, patch) => {
                    self.issue(assembler, cached);
                    let position = assembler.words.len() - 1;
                    match *patch {
                        Patch::Nothing if cached.inst().op() == Op::SGetpcB64 => anchor = position + 1,
                        Patch::Nothing => {}
                        Patch::Literal(value) => assembler.words[position] = value,
                        Patch::LaterLiteral(fixup) => {
                            assembler.literals.push(UnresolvedLiteral { position, anchor, fixup })
                        }
                        Patch::Offset(inst) => assembler.replace_last(&inst),
                    }
                    valu_reads_sgprs |= cached.valu_sgpr_pairs.intersects(&self.kernel_registers);
                }
                Item::Branch(cached, label) => {
                    self.finish_loads(assembler);
                    // The first branch of a probe's call skips the whole call if no lane is active.
                    let pad = if code.is_call && branches.is_empty() { Padder::pad_exit } else { Padder::pad };
                    assembler.extend(pad(&mut self.padder, &cached.facts));
                    branches.push((assembler.words.len(), label));
                    assembler.push(cached.inst());
                }
                Item::Bind(label) => {
                    self.finish_loads(assembler);
                    assembler.extend(self.padder.label());
                    assembler.avoid_faulty_offset(|_, from| branches.contains(&(from, label)));
                    labels.push((label, assembler.words.len()));
                }
                Item::Stack { .. } => unreachable!("`Code::preserve` has replaced this item"),
            }
        }
        self.finish_loads(assembler);
        assembler.extend(self.padder.return_to_kernel(valu_reads_sgprs));
        assembler.has_new_label |= !labels.is_empty();
        branches.into_iter().try_for_each(|(from, label)| {
            let bound = labels.iter().find(|bound| bound.0 == label);
            let unbound = || Error::Invalid("the inserted code branches to a label that it never binds".into());
            set_branch_target(&mut assembler.words, from, bound.ok_or_else(unbound)?.1)
        })
    }

    /// The padding before the jump around an island.
    pub fn before_island(&mut self) -> Vec<Inst> {
        self.padder.before_lone_jump()
    }

    fn wait(&mut self, assembler: &mut Assembler, waits: Waits) {
        if waits.is_empty() {
            return;
        }
        for wait in self.waits.entry(waits).or_insert_with(|| self.isa.wait(waits).iter().map(Facts::new).collect()) {
            assembler.extend(self.padder.pad(wait));
            assembler.push(wait.inst());
        }
        self.pending_loads.complete(waits);
        self.being_loaded = self.pending_loads.registers();
    }

    fn issue(&mut self, assembler: &mut Assembler, cached: &CachedInst) {
        let used = cached.effect.reads | cached.effect.writes;
        if cached.inst().flow() == Flow::IndirectCall {
            self.finish_loads(assembler);
        } else if cached.inst().op() == Op::SBarrier {
            self.wait(assembler, waits_for_all(cached.inst()));
        } else if self.being_loaded.intersects(&used) {
            self.wait(assembler, self.pending_loads.waits_for(used));
        }
        assembler.extend(self.padder.pad(&cached.facts));
        assembler.push(cached.inst());
        if cached.effect.loads_or_waits {
            self.pending_loads.issue(&cached.effect);
            self.being_loaded = self.pending_loads.registers();
        }
    }

    /// Waits for every load of the inserted code.
    fn finish_loads(&mut self, assembler: &mut Assembler) {
        if !self.being_loaded.is_empty() {
            self.wait(assembler, self.pending_loads.waits_for(self.being_loaded));
        }
    }
}
