//! Hardware bugs that wait states do not cure: each stays open until a particular instruction is issued. LLVM works
//! around them, so inserted code does too. Strict mode does not check them.
//!
//! Some of them also expire after a few instructions of a certain kind. Inserted code is too short for that to help,
//! so expiry is not modelled, and the code gets a wait wherever LLVM might insert one.

use super::alu_counters::{MEMORY_READS, SALU_WRITES, VALU_WRITES_VGPR, valu_writes, waits_for};
use super::facts::{Facts, sgprs};
use super::kind::{ANY_VALU, Kinds, LDS, MEMORY, SALU, SMEM, TRANS, VMEM};
use super::traits::{Traits, lane_mask};
use crate::{
    Chip, Class, Counter, Direction, Encoding, Generation, Inst, Isa, Op, Reg, RegSet, Regs, Role, Waits, WaveSize,
};

/// An instruction that ends a hazard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fix {
    /// `s_nop`, for one to eight wait states.
    WaitStates(u8),
    /// `s_waitcnt_depctr` with this operand.
    AluWait(u16),
    /// A wait until the counter is zero.
    Wait(Counter),
    /// `s_mov_b32 null, 0`.
    ScalarMove,
    /// A move of registers onto themselves.
    SelfMove(Regs),
    /// An operation that has no operands.
    Operation(Op),
}

/// Follows one hazard through a stream of instructions.
pub(super) trait Erratum {
    /// What must come before `next`.
    fn fix_before(&self, next: &Facts) -> Option<Fix>;

    /// What must come before an instruction that is not known.
    fn fix_before_any(&self) -> Option<Fix>;

    /// Records that an instruction has been issued.
    fn issue(&mut self, facts: &Facts);

    /// Records that unknown code has run, and may have begun the hazard.
    fn assume_worst(&mut self);

    /// Records that control can arrive here by other paths, on each of which the hazard was fixed for any instruction.
    fn join(&mut self) {}
}

/// The errata that concern code in a kernel with these traits.
pub(super) fn errata(isa: Isa, traits: &Traits) -> Vec<Box<dyn Erratum>> {
    let chip = isa.chip();
    let conflicts = CONFLICTS.iter().filter(|conflict| (conflict.applies)(chip, traits));
    let mut errata: Vec<_> =
        conflicts.map(|conflict| Box::new(OpenConflict { conflict, at_risk: RegSet::EMPTY }) as Box<_>).collect();
    if chip.supports_xnack() {
        errata.push(Box::new(SoftClause::default()) as Box<dyn Erratum>);
    }
    if is_gfx101x(chip) {
        errata.push(Box::new(BranchBetweenAccesses::default()));
    }
    if chip.generation() == Generation::Gfx11 && isa.wave_size() == WaveSize::Wave64 {
        errata.push(Box::new(PartialForwarding::default()));
        errata.push(Box::new(MaskWrite::new(traits.lane_masks)));
    }
    errata
}

/// The offset, in words, that a branch must not have on this chip.
pub fn faulty_branch_offset(chip: Chip) -> Option<usize> {
    is_gfx101x(chip).then_some(0x3f)
}

/// The instruction that brings VCCZ up to date, on the chips where only a write of all of VCC does that.
pub fn vccz_update(isa: Isa) -> Option<Inst> {
    (isa.chip().generation() < Generation::Gfx10).then(|| self_move(isa, Regs::VCC))
}

/// What must be waited for before `inst`, even if the operations in flight write no register.
///
/// Before gfx90a, a wave cannot leave a barrier to have a page fault handled. And a function that returns must have
/// nothing in flight but the stores that have a counter of their own.
pub fn waits_for_all(inst: &Inst) -> Waits {
    let chip = inst.isa().chip();
    let applies = match inst.op() {
        Op::SBarrier => chip.generation() < Generation::Gfx10 && !chip.has_unified_vgprs(),
        op => op == Op::SSetpcB64,
    };
    let counters = [Counter::Load, Counter::Lds, Counter::Km].into_iter().filter(|_| applies);
    counters.fold(Waits::default(), |waits, counter| waits.with(counter, 0))
}

/// A move of registers onto themselves.
pub(super) fn self_move(isa: Isa, regs: Regs) -> Inst {
    let op = match (regs.first.is_vector(), regs.count) {
        (true, _) => Op::VMovB32,
        (false, 1) => Op::SMovB32,
        (false, _) => Op::SMovB64,
    };
    isa.build(op).operand(Role::Dst, regs).operand(Role::Src0, regs).finish().expect("every chip has the moves")
}

fn is_gfx101x(chip: Chip) -> bool {
    matches!(chip.version(), (10, 1, _))
}

/// One instruction uses some registers, and a later one must not use them in a certain way until a third has come.
struct Conflict {
    applies: fn(Chip, &Traits) -> bool,
    /// The registers that an instruction puts at risk.
    first: fn(&Facts) -> RegSet,
    /// The registers that must not be at risk when an instruction issues.
    second: fn(&Facts) -> RegSet,
    /// Whether an instruction ends the risk, as `fix` does.
    ends: fn(&Facts) -> bool,
    fix: Fix,
}

const CONFLICTS: &[Conflict] = &[
    // A memory instruction reads its scalar operands late, so the scalar unit could overwrite them first.
    Conflict {
        applies: |chip, _| is_gfx101x(chip),
        first: |it| only_if(it.is(MEMORY), it.reads.scalars()),
        second: |it| only_if(!it.is(ANY_VALU), it.writes),
        ends: |it| it.is(ANY_VALU) || waits_for(&it.inst, MEMORY_READS),
        fix: Fix::AluWait(MEMORY_READS),
    },
    // The same goes for a scalar load and the vector ALU.
    Conflict {
        applies: |chip, _| is_gfx101x(chip),
        first: |it| only_if(it.is(SMEM), it.reads),
        second: |it| only_if(it.is(ANY_VALU), it.writes.scalars()),
        ends: |it| it.is(SALU) || it.waits.get(Counter::Lds) == Some(0),
        fix: Fix::ScalarMove,
    },
    // `v_cmpx` could overwrite EXEC before another unit has read it.
    Conflict {
        applies: |chip, _| is_gfx101x(chip),
        first: |it| only_if(!it.is(ANY_VALU), it.reads & Regs::EXEC.into()),
        second: |it| only_if(it.is(ANY_VALU), it.writes),
        ends: |it| waits_for(&it.inst, SALU_WRITES),
        fix: Fix::AluWait(SALU_WRITES),
    },
    // On gfx110x, the vector ALU could read a transcendental result too early.
    Conflict {
        applies: |chip, _| matches!(chip.version(), (11, 0, _)),
        first: |it| only_if(it.is(TRANS), it.writes),
        second: |it| only_if(it.is(ANY_VALU), it.reads.vectors()),
        ends: awaits_vector_results,
        fix: Fix::AluWait(VALU_WRITES_VGPR),
    },
    // On gfx12, a call's write of the return address counts under the rule on SGPRs even after the callee has returned.
    Conflict {
        applies: |chip, _| chip.generation() == Generation::Gfx12,
        first: |it| only_if(it.inst.class() == Class::Branch, it.writes),
        second: |it| sgprs(it.reads),
        ends: |it| waits_for(&it.inst, SALU_WRITES),
        fix: Fix::AluWait(SALU_WRITES),
    },
    // In expert mode, a memory instruction does not wait for the vector ALU to write a VGPR,
    Conflict {
        applies: |_, traits| traits.sets_scheduling_mode,
        first: |it| only_if(it.is(ANY_VALU), it.writes.vectors()),
        second: |it| only_if(!it.is(ANY_VALU), it.registers().vectors()),
        ends: |it| waits_for(&it.inst, VALU_WRITES_VGPR),
        fix: Fix::AluWait(VALU_WRITES_VGPR),
    },
    // and no write of a VGPR waits for a memory instruction to read it.
    Conflict {
        applies: |_, traits| traits.sets_scheduling_mode,
        first: |it| only_if(it.is(MEMORY), it.reads.vectors()),
        second: |it| it.writes.vectors(),
        ends: |it| waits_for(&it.inst, MEMORY_READS),
        fix: Fix::AluWait(MEMORY_READS),
    },
    // In any mode, a direct load from LDS waits for no earlier use of its destination.
    Conflict {
        applies: |chip, traits| chip.generation() >= Generation::Gfx11 && traits.uses_export_counter,
        first: |it| only_if(it.is(ANY_VALU | MEMORY), it.registers().vectors()),
        second: |it| only_if(it.inst.encoding() == Encoding::LdsDir, it.writes),
        ends: |it| waits_for(&it.inst, VALU_WRITES_VGPR & MEMORY_READS),
        fix: Fix::AluWait(VALU_WRITES_VGPR & MEMORY_READS),
    },
];

fn only_if(condition: bool, registers: RegSet) -> RegSet {
    if condition { registers } else { RegSet::EMPTY }
}

/// Outside expert mode, a memory instruction issues only when the vector ALU has written all its results.
fn awaits_vector_results(facts: &Facts) -> bool {
    facts.is(MEMORY) || waits_for(&facts.inst, VALU_WRITES_VGPR)
}

/// The state of one [`Conflict`] along a stream of instructions.
struct OpenConflict {
    conflict: &'static Conflict,
    at_risk: RegSet,
}

impl Erratum for OpenConflict {
    fn fix_before(&self, next: &Facts) -> Option<Fix> {
        self.fix_before_any().filter(|_| (self.conflict.second)(next).intersects(&self.at_risk))
    }

    fn fix_before_any(&self) -> Option<Fix> {
        (!self.at_risk.is_empty()).then_some(self.conflict.fix)
    }

    fn issue(&mut self, facts: &Facts) {
        self.at_risk = only_if(!(self.conflict.ends)(facts), self.at_risk) | (self.conflict.first)(facts);
    }

    fn assume_worst(&mut self) {
        self.at_risk = RegSet::ALL;
    }
}

/// With XNACK, a page fault replays a whole run of scalar or of vector memory instructions. So none of them may
/// overwrite what one of them reads, and a store must not follow a load.
#[derive(Default)]
struct SoftClause {
    /// The kind of the instructions in the run. It has both kinds if the run is not known.
    kind: Kinds,
    reads: RegSet,
    writes: RegSet,
}

impl Erratum for SoftClause {
    fn fix_before(&self, next: &Facts) -> Option<Fix> {
        let stores = || next.inst.memory().is_some_and(|access| access.direction != Direction::Load || access.to_lds);
        let overwrites = || (self.writes | next.writes).intersects(&(self.reads | next.reads));
        (next.is(self.kind) && !self.writes.is_empty() && (stores() || overwrites())).then_some(Fix::WaitStates(1))
    }

    fn fix_before_any(&self) -> Option<Fix> {
        matches!(self.kind, SMEM | VMEM).then_some(Fix::WaitStates(1))
    }

    fn issue(&mut self, facts: &Facts) {
        match [SMEM, VMEM].into_iter().find(|&kind| facts.is(kind)) {
            None => self.kind = 0,
            Some(kind) if kind != self.kind => *self = Self { kind, reads: facts.reads, writes: facts.writes },
            Some(_) => (self.reads, self.writes) = (self.reads | facts.reads, self.writes | facts.writes),
        }
    }

    fn assume_worst(&mut self) {
        *self = Self { kind: SMEM | VMEM, reads: RegSet::ALL, writes: RegSet::ALL };
    }
}

/// On gfx101x, where a branch stands between an LDS access and a vector memory access, in either order, so must a wait
/// for the stores. Inserted code waits before the branch, which covers whatever follows.
#[derive(Default)]
struct BranchBetweenAccesses {
    has_access: bool,
    /// Whether a branch may have followed that access without a wait, which can happen only in unknown code.
    has_branch: bool,
}

impl Erratum for BranchBetweenAccesses {
    fn fix_before(&self, next: &Facts) -> Option<Fix> {
        self.fix_before_any().filter(|_| next.inst.class() == Class::Branch || self.has_branch && next.is(LDS | VMEM))
    }

    fn fix_before_any(&self) -> Option<Fix> {
        self.has_access.then_some(Fix::Wait(Counter::Store))
    }

    fn issue(&mut self, facts: &Facts) {
        if facts.waits.get(Counter::Store) == Some(0) {
            *self = Self::default();
        }
        self.has_access |= facts.is(LDS | VMEM);
    }

    fn assume_worst(&mut self) {
        *self = Self { has_access: true, has_branch: true };
    }
}

/// In a wave64 of gfx11, the vector ALU can get a wrong value when it reads two recent results, and the scalar ALU has
/// written EXEC between those.
#[derive(Default)]
struct PartialForwarding {
    /// The VGPRs whose write may be under way, and those of them that came before a write of EXEC.
    written: RegSet,
    before_exec: RegSet,
}

impl Erratum for PartialForwarding {
    fn fix_before(&self, next: &Facts) -> Option<Fix> {
        let is_met = next.is(ANY_VALU) && next.reads.intersects(&self.before_exec);
        self.fix_before_any().filter(|_| is_met && (next.reads & self.written).len() > 1)
    }

    fn fix_before_any(&self) -> Option<Fix> {
        (!self.written.is_empty()).then_some(Fix::AluWait(VALU_WRITES_VGPR))
    }

    fn issue(&mut self, facts: &Facts) {
        if awaits_vector_results(facts) {
            *self = Self::default();
        } else if facts.is(ANY_VALU) {
            self.written |= facts.writes.vectors();
        } else if facts.writes.intersects(&Regs::EXEC.into()) {
            self.before_exec = self.written;
        }
    }

    fn assume_worst(&mut self) {
        *self = Self { written: RegSet::ALL.vectors(), before_exec: RegSet::ALL.vectors() };
    }
}

/// In a wave64 of gfx11, the first write of an SGPR after the vector ALU has read it as a lane mask must be followed by
/// a wait. No distance between the read and the write lifts that.
struct MaskWrite {
    /// The lane masks of the kernel. Any of them may have been read and not written since.
    kernel_masks: RegSet,
    /// The registers whose next write needs the wait.
    tracked: RegSet,
    /// Those of them that inserted code has read as a mask. The kernel would not wait after writing them, so the
    /// inserted code must do that first write itself.
    tracked_here: RegSet,
    /// The wait that the last instruction needs.
    pending_wait: Option<u16>,
}

impl MaskWrite {
    fn new(kernel_masks: RegSet) -> Self {
        Self { kernel_masks, tracked: kernel_masks, tracked_here: RegSet::EMPTY, pending_wait: None }
    }
}

impl Erratum for MaskWrite {
    fn fix_before(&self, next: &Facts) -> Option<Fix> {
        self.pending_wait.filter(|&mask| !waits_for(&next.inst, mask)).map(Fix::AluWait)
    }

    fn fix_before_any(&self) -> Option<Fix> {
        self.pending_wait.map(Fix::AluWait).or_else(|| {
            let run = self.tracked_here.runs().next()?;
            let is_pair = run.count > 1 && run.first.index().is_multiple_of(2);
            Some(Fix::SelfMove(Regs::new(run.first, if is_pair { 2 } else { 1 })))
        })
    }

    fn issue(&mut self, facts: &Facts) {
        let written = (facts.writes & self.tracked).iter().next().filter(|_| !facts.is(SMEM));
        self.pending_wait =
            written.map(|register| if facts.is(ANY_VALU) { valu_writes(register) } else { SALU_WRITES });
        let mask = sgprs(lane_mask(&facts.inst)) - Reg::M0.into();
        self.tracked = (self.tracked - facts.writes) | mask;
        self.tracked_here = (self.tracked_here - facts.writes) | mask;
    }

    /// LLVM does not follow this hazard into a callee, and the kernel's masks are assumed at every join.
    fn assume_worst(&mut self) {}

    fn join(&mut self) {
        self.tracked |= self.kernel_masks;
    }
}
