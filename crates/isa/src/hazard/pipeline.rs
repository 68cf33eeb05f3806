//! Applies the table of wait states to a stream of instructions.

use std::collections::VecDeque;

use super::facts::Facts;
use super::facts::kind::{MFMA, VALU, WMMA};
use super::rules::{Rule, RuleSet, Wait};
use super::scalar_pairs::ScalarPairs;
use super::{Hazard, Need, alu_wait, bare, immediate, nops};
use crate::{Chip, Flow, Generation, Inst, Isa, Op, RegSet};

/// The recent instructions of a wave, as far as later ones must keep their distance from them.
///
/// As in LLVM, wait states are not tracked across a call, a return or an indirect jump.
#[derive(Clone, Debug)]
pub struct Pipeline {
    isa: Isa,
    /// Oldest first. One that has closed can stay until those before it have.
    windows: VecDeque<Window>,
    scalar_pairs: Option<ScalarPairs>,
}

/// The time after an instruction that begins some hazard.
#[derive(Clone, Debug)]
struct Window {
    first: Facts,
    address: u64,
    /// The wait states since.
    elapsed: u8,
    /// One of its rules asks for a vector instruction, and none has come.
    awaits_vector: bool,
    /// What later MFMAs have written. In a chain of them, the last one decides when a register is ready.
    superseded: RegSet,
}

impl Window {
    fn remaining(&self) -> u8 {
        self.first.reach.saturating_sub(self.elapsed)
    }

    /// What `second` lacks under `rule`, and how many wait states that is.
    fn need(&self, rule: &Rule, second: &Facts) -> Option<(u8, Need)> {
        let (required, present) = (rule.wait_states(&self.first), self.elapsed);
        let need = match rule.wait {
            Wait::VectorInstruction if self.awaits_vector => (0, Need::VectorInstruction { rule: rule.name }),
            _ if present < required => (required - present, Need::WaitStates { rule: rule.name, required, present }),
            _ => return None,
        };
        let mut at_risk = rule.at_risk(&self.first)?;
        if at_risk.intersects(&self.first.writes) {
            at_risk -= self.superseded;
        }
        rule.is_met(&self.first, &at_risk, second).then_some(need)
    }
}

impl Pipeline {
    /// The pipeline of a wave that has just started.
    pub fn new(isa: Isa) -> Self {
        Self { isa, windows: VecDeque::new(), scalar_pairs: ScalarPairs::new(isa) }
    }

    /// An empty pipeline somewhere inside a kernel, where gfx12's rule on SGPRs may hold for every pair.
    pub fn midway(isa: Isa) -> Self {
        Self { scalar_pairs: ScalarPairs::new(isa).map(ScalarPairs::all_armed), ..Self::new(isa) }
    }

    /// The worst hazard that `inst` would meet if it came next.
    pub fn check(&self, inst: &Inst) -> Option<Hazard> {
        self.hazard(&Facts::new(inst))
    }

    /// Records that `inst` comes next, and returns what [`Pipeline::check`] would have.
    /// The address only serves to name the instruction in a later hazard.
    pub fn issue(&mut self, inst: &Inst, address: u64) -> Option<Hazard> {
        self.issue_known(&Facts::new(inst), address)
    }

    /// The same as [`Pipeline::issue`], but quicker.
    pub fn issue_known(&mut self, facts: &Facts, address: u64) -> Option<Hazard> {
        let hazard = self.hazard(facts);
        self.advance(facts);
        if !facts.begins.is_empty() {
            let awaits_vector = facts.begins.iter().any(|rule| rule.wait == Wait::VectorInstruction);
            let first = facts.clone();
            self.windows.push_back(Window { first, address, elapsed: 0, awaits_vector, superseded: RegSet::EMPTY });
        }
        if let Some(pairs) = &mut self.scalar_pairs {
            pairs.issue(facts, address);
        }
        hazard
    }

    /// Returns the padding that must go before `inst`, and issues both.
    pub fn pad(&mut self, inst: &Inst) -> Vec<Inst> {
        let mut padding = Vec::new();
        while let Some(hazard) = self.check(inst) {
            padding.extend(self.issue_all(hazard.remedy()));
        }
        self.issue(inst, 0);
        padding
    }

    /// Issues and returns the least padding after which any instruction may follow.
    pub fn settle(&mut self) -> Vec<Inst> {
        let mut padding = nops(self.isa, self.windows.iter().map(Window::remaining).max().unwrap_or(0));
        if self.windows.iter().any(|window| window.awaits_vector) {
            padding.push(bare(self.isa, Op::VNop));
        }
        padding.extend(self.scalar_pairs.as_ref().and_then(ScalarPairs::pending).map(|mask| alu_wait(self.isa, mask)));
        self.issue_all(padding)
    }

    fn issue_all(&mut self, padding: Vec<Inst>) -> Vec<Inst> {
        for inst in &padding {
            self.issue(inst, 0);
        }
        padding
    }

    fn hazard(&self, second: &Facts) -> Option<Hazard> {
        let mut worst = None;
        for window in &self.windows {
            for rule in window.first.begins.and(second.ends).iter() {
                if let Some((missing, need)) = window.need(rule, second)
                    && worst.is_none_or(|(most, _)| missing >= most)
                {
                    worst = Some((missing, Hazard { earlier: window.first.inst, address: window.address, need }));
                }
            }
        }
        worst.map(|(_, hazard)| hazard).or_else(|| self.scalar_pairs.as_ref()?.hazard(second))
    }

    /// Lets the time of one instruction pass.
    fn advance(&mut self, facts: &Facts) {
        if matches!(facts.inst.flow(), Flow::Call | Flow::IndirectCall | Flow::IndirectJump) {
            self.windows.clear();
        }
        let elapsed = if facts.inst.op() == Op::SNop { (immediate(&facts.inst) & 0xf) as u8 + 1 } else { 1 };
        for window in &mut self.windows {
            window.elapsed = window.elapsed.saturating_add(elapsed);
            window.awaits_vector &= !facts.is(VALU | WMMA);
            if facts.is(MFMA) {
                window.superseded |= facts.writes;
            }
        }
        while self.windows.front().is_some_and(|window| window.remaining() == 0 && !window.awaits_vector) {
            self.windows.pop_front();
        }
    }
}

/// The wait states that must come between two instructions.
pub fn wait_states(first: &Inst, second: &Inst) -> u8 {
    let mut pipeline = Pipeline::new(first.isa());
    pipeline.issue(first, 0);
    match pipeline.check(second).map(|hazard| hazard.need) {
        Some(Need::WaitStates { required, .. }) => required,
        _ => 0,
    }
}

/// The most wait states that any instruction could need after `inst`.
pub fn reach(inst: &Inst) -> u8 {
    Facts::new(inst).reach
}

/// Padding after which any instruction may follow, whatever came before.
///
/// On RDNA it also covers the errata for which LLVM waits on the dependency counters.
pub fn drain(isa: Isa) -> Vec<Inst> {
    const MOST_PASSES: u8 = 16;
    if isa.chip().generation() >= Generation::Gfx10 {
        return vec![bare(isa, Op::VNop), alu_wait(isa, 0)];
    }
    let longest = RuleSet::of(isa.chip()).iter().map(|rule| match rule.wait {
        Wait::States(count) => count,
        Wait::Passes(more) => MOST_PASSES.saturating_add_signed(more),
        Wait::VectorInstruction => 0,
    });
    nops(isa, longest.max().unwrap_or(0))
}

/// The instructions that lift gfx12's rule on SGPRs from every pair; none on other chips.
///
/// The rule holds for a pair once the vector ALU has read it. Code that is inserted into a kernel and reads SGPRs
/// that way ends with these, or the kernel's own code may come to need waits that it does not have.
pub fn disarm(isa: Isa) -> Vec<Inst> {
    ScalarPairs::new(isa).map_or_else(Vec::new, |pairs| vec![bare(isa, Op::DsNop); pairs.nops_to_disarm.into()])
}

/// The names of the rules that hold on a chip, as [`Need`] gives them.
pub fn rule_names(chip: Chip) -> impl Iterator<Item = &'static str> {
    RuleSet::of(chip).iter().map(|rule| rule.name)
}
