//! Pads code that is inserted into a kernel: for the kernel before it, within itself, and for the kernel after it.

use std::rc::Rc;

use super::alu_counters::{EVERYTHING, MEMORY_READS, VALU_WRITES_VGPR};
use super::errata::{Erratum, Fix, errata, self_move};
use super::facts::Facts;
use super::kind::{ANY_VALU, MFMA, V_NOP};
use super::rules::RuleSet;
use super::scalar_pairs::nops_to_reset;
use super::{LONGEST_NOP, Need, Pipeline, SPARE_VGPR, Traits, alu_wait, immediate, with_immediate, without_operands};
use crate::{Counter, Flow, Generation, Inst, Isa, Op, Operand, Role, Waits};

/// Supplies the padding for the pieces of code that are inserted into one kernel. It respects the rules that
/// [`Pipeline`] checks, and the further ones for which LLVM pads. Waits for loaded registers are left to the caller.
///
/// Each method returns the instructions that must come next, and assumes that the caller emits them. No hazard
/// is left open at the end of a piece, at a branch or at a label, so it does not matter by which path control arrives.
pub struct Padder {
    isa: Isa,
    traits: Traits,
    pipeline: Pipeline,
    errata: Vec<Box<dyn Erratum>>,
    /// The rules that an instruction of this kernel could begin, and the most wait states that any of them asks for.
    kernel_rules: RuleSet,
    kernel_wait_states: u8,
    /// The wait states since the kernel's last instruction, up to `kernel_wait_states`.
    since_kernel: u8,
    /// Whether a vector ALU instruction has surely come since then.
    has_valu: bool,
    /// The same few instructions pad millions of places, so each is encoded only once.
    encoded: Vec<(Fix, Rc<[Facts]>)>,
    exec_branch: Facts,
    padding: Vec<Inst>,
}

impl Padder {
    /// A padder for a kernel with these traits.
    pub fn new(isa: Isa, traits: Traits) -> Self {
        let kernel_rules = RuleSet::of(isa.chip()).filter(|rule| traits.has_matrices || rule.first.0 & !MFMA != 0);
        let kernel_wait_states = kernel_rules.most_wait_states();
        Self {
            isa,
            traits,
            pipeline: Pipeline::for_padding(isa),
            errata: errata(isa, &traits),
            kernel_rules,
            kernel_wait_states,
            since_kernel: kernel_wait_states,
            has_valu: false,
            encoded: Vec::new(),
            exec_branch: Facts::new(&with_immediate(isa, Op::SCbranchExecz, 0)),
            padding: Vec::new(),
        }
    }

    /// Begins a piece that can follow any instruction of the kernel.
    pub fn leave_kernel(&mut self) -> &[Inst] {
        self.padding.clear();
        (self.since_kernel, self.has_valu) = (0, false);
        self.errata.iter_mut().for_each(|erratum| erratum.assume_worst());
        // These waits may be the kernel's next instruction, and must not be put off.
        if self.traits.uses_export_counter {
            [Counter::Lds, Counter::Export].into_iter().for_each(|counter| self.apply(Fix::Wait(counter)));
        }
        if self.isa.chip().generation() >= Generation::Gfx10 {
            self.apply(Fix::AluWait(EVERYTHING));
        }
        &self.padding
    }

    /// The padding that must come before `next`. This also records `next` as issued.
    pub fn pad(&mut self, next: &Facts) -> &[Inst] {
        self.padding.clear();
        match next.inst.flow() {
            Flow::Jump | Flow::Branch => {
                self.pad_after_kernel();
                self.resolve_all();
            }
            Flow::Call | Flow::IndirectCall => {
                self.pad_after_kernel();
                self.resolve_all();
                self.errata.iter_mut().for_each(|erratum| erratum.assume_worst());
            }
            _ => self.resolve_before(next),
        }
        self.issue(next);
        &self.padding
    }

    /// Like [`Padder::pad`], for a branch to the end of the piece. That path goes straight back to the kernel, whose
    /// own code is already padded, so the branch need not wait out the kernel's last instruction.
    pub fn pad_exit(&mut self, branch: &Facts) -> &[Inst] {
        self.padding.clear();
        self.resolve_all();
        self.issue(branch);
        &self.padding
    }

    /// The padding that must come before a branch target.
    pub fn label(&mut self) -> &[Inst] {
        self.padding.clear();
        self.pad_after_kernel();
        self.resolve_all();
        self.join();
        // The branch that leads here may test EXEC, and that read can itself begin a hazard.
        self.errata.iter_mut().for_each(|erratum| erratum.issue(&self.exec_branch));
        &self.padding
    }

    /// Ends a piece of inserted code, and returns the padding after which any instruction of the kernel may follow.
    ///
    /// `valu_read_sgprs` says that inserted vector instructions may have read some of the kernel's SGPRs. On gfx12, the
    /// kernel's next write to those would then need a wait that the kernel lacks. A run of `ds_nop` makes the hardware
    /// forget the reads.
    pub fn return_to_kernel(&mut self, valu_read_sgprs: bool) -> &[Inst] {
        self.padding.clear();
        for _ in 0..nops_to_reset(self.isa).filter(|_| valu_read_sgprs).unwrap_or(0) {
            self.apply(Fix::Operation(Op::DsNop));
        }
        // In expert scheduling mode, the kernel's `s_wait_alu` counts assume that only its own instructions are in
        // flight. Inserted instructions would shift those counts even if they touch no VGPR, so wait for them all.
        if self.traits.sets_scheduling_mode {
            self.apply(Fix::AluWait(VALU_WRITES_VGPR & MEMORY_READS));
        }
        self.resolve_all();
        self.join();
        self.since_kernel = self.kernel_wait_states;
        &self.padding
    }

    /// The padding that lets a single `s_branch` be inserted between any two instructions of the kernel.
    pub fn before_lone_jump(&mut self) -> Vec<Inst> {
        let mut padding = self.leave_kernel().to_vec();
        padding.extend(self.return_to_kernel(false));
        padding
    }

    fn join(&mut self) {
        self.has_valu = false;
        self.pipeline.track_all_scalar_pairs();
        self.errata.iter_mut().for_each(|erratum| erratum.join());
    }

    /// Pads until every hazard that the kernel's last instruction could have begun is over.
    fn pad_after_kernel(&mut self) {
        while self.since_kernel < self.kernel_wait_states {
            self.apply(wait_states(self.kernel_wait_states - self.since_kernel));
        }
    }

    fn resolve_before(&mut self, next: &Facts) {
        while let Some(fix) = (self.errata.iter().find_map(|erratum| erratum.fix_before(next)))
            .or_else(|| self.fix_after_kernel(next))
            .or_else(|| self.pipeline.hazard(next).map(|hazard| fix_for(hazard.need)))
        {
            self.apply(fix);
        }
    }

    /// Pads until any instruction may follow the inserted ones.
    fn resolve_all(&mut self) {
        while let Some(fix) = (self.pipeline.need_of_any().map(fix_for))
            .or_else(|| self.errata.iter().find_map(|erratum| erratum.fix_before_any()))
        {
            self.apply(fix);
        }
    }

    /// What `next` needs, assuming the worst about the kernel's last instruction.
    fn fix_after_kernel(&self, next: &Facts) -> Option<Fix> {
        let rules = next.ends.and(self.kernel_rules);
        if self.since_kernel < self.kernel_wait_states
            && let Some(missing @ 1..) = rules.most_wait_states().checked_sub(self.since_kernel)
        {
            return Some(wait_states(missing));
        }
        let is_rdna = self.isa.chip().generation() >= Generation::Gfx10;
        (is_rdna && !self.has_valu && rules.iter().any(|rule| rule.wait.is_vector())).then_some(VALU_WORK)
    }

    fn apply(&mut self, fix: Fix) {
        // A buffer access can name `null`, and LLVM counts the move as overwriting that operand.
        if fix == Fix::ScalarMove {
            self.apply(Fix::AluWait(MEMORY_READS));
        }
        for facts in self.encode(fix).iter() {
            self.resolve_before(facts);
            self.issue(facts);
            match (self.padding.last_mut(), fix) {
                (Some(last), Fix::AluWait(mask)) if last.op() == Op::SWaitcntDepctr => {
                    *last = alu_wait(self.isa, mask & immediate(last) as u16);
                }
                _ => self.padding.push(facts.inst),
            }
        }
    }

    fn issue(&mut self, facts: &Facts) {
        self.pipeline.record(facts, 0);
        self.errata.iter_mut().for_each(|erratum| erratum.issue(facts));
        self.since_kernel = (self.since_kernel + facts.wait_states()).min(self.kernel_wait_states);
        self.has_valu |= facts.is(ANY_VALU) && !facts.is(V_NOP);
    }

    fn encode(&mut self, fix: Fix) -> Rc<[Facts]> {
        if let Some((_, known)) = self.encoded.iter().find(|known| known.0 == fix) {
            return Rc::clone(known);
        }
        let isa = self.isa;
        let wait = |counters: &[Counter]| isa.wait(counters.iter().fold(Waits::default(), |all, &it| all.with(it, 0)));
        let instructions = match fix {
            Fix::WaitStates(count) => vec![with_immediate(isa, Op::SNop, u16::from(count) - 1)],
            Fix::AluWait(mask) => vec![alu_wait(isa, mask)],
            Fix::Wait(counter) => wait(&[counter]),
            Fix::ScalarMove => {
                let builder = isa.build(Op::SMovB32).operand(Role::Dst, Operand::Null);
                vec![builder.operand(Role::Src0, Operand::Int(0)).finish().expect("the erratum's chips have `null`")]
            }
            // The move would undo a load that arrives at the same time.
            Fix::SelfMove(regs) if regs.first.is_vector() => {
                [wait(&[Counter::Load, Counter::Sample, Counter::Bvh, Counter::Lds]), vec![self_move(isa, regs)]]
                    .concat()
            }
            Fix::SelfMove(regs) => vec![self_move(isa, regs)],
            Fix::Operation(op) => vec![without_operands(isa, op)],
        };
        let facts: Rc<[Facts]> = instructions.iter().map(Facts::new).collect();
        self.encoded.push((fix, Rc::clone(&facts)));
        facts
    }
}

const VALU_WORK: Fix = Fix::SelfMove(SPARE_VGPR);

/// As many of `count` wait states as one instruction gives.
fn wait_states(count: u8) -> Fix {
    Fix::WaitStates(count.min(LONGEST_NOP))
}

fn fix_for(need: Need) -> Fix {
    match need {
        Need::WaitStates { required, present, .. } => wait_states(required - present),
        Need::VectorInstruction { .. } => Fix::Operation(Op::VNop),
        Need::VectorWork { .. } => VALU_WORK,
        Need::AluWait { mask, .. } => Fix::AluWait(mask),
        Need::Load { counter, .. } | Need::LoadIntoLds { counter, .. } => Fix::Wait(counter),
    }
}
