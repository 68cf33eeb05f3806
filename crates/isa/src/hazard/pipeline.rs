//! Applies the table of wait states to a stream of instructions.

use super::facts::Facts;
use super::facts::kind::{MFMA, VALU, WMMA};
use super::rules::{self, Rule, Wait};
use super::scalar_pairs::ScalarPairs;
use super::{Hazard, Need, alu_wait, bare, immediate, nops};
use crate::{Chip, Flow, Generation, Inst, Isa, Op, RegSet};

/// The recent instructions of a wave, as far as later ones must keep their distance from them.
///
/// As in LLVM, wait states are not tracked across a call, a return or an indirect jump.
#[derive(Clone, Debug)]
pub struct Pipeline {
    isa: Isa,
    rules: Vec<&'static Rule>,
    open: Vec<Window>,
    scalar_pairs: Option<ScalarPairs>,
}

/// An instruction has begun a rule's hazard, and the wait is not over.
#[derive(Clone, Debug)]
struct Window {
    rule: &'static Rule,
    first: Facts,
    address: u64,
    at_risk: RegSet,
    remaining: u8,
}

impl Pipeline {
    /// The pipeline of a wave that has just started.
    pub fn new(isa: Isa) -> Self {
        Self { isa, rules: rules::of(isa.chip()).collect(), open: Vec::new(), scalar_pairs: ScalarPairs::new(isa) }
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
        let facts = Facts::new(inst);
        let hazard = self.hazard(&facts);
        self.advance(&facts);
        for &rule in self.rules.iter().filter(|rule| facts.is(rule.first.0)) {
            if let Some(at_risk) = rule.at_risk(&facts) {
                self.open.push(Window {
                    rule,
                    first: facts.clone(),
                    address,
                    at_risk,
                    remaining: rule.wait_states(&facts),
                });
            }
        }
        if let Some(pairs) = &mut self.scalar_pairs {
            pairs.issue(&facts, address);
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
        let mut padding = nops(self.isa, self.longest_wait());
        if self.open.iter().any(|window| window.rule.wait == Wait::VectorInstruction) {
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

    fn longest_wait(&self) -> u8 {
        self.open.iter().map(|window| window.remaining).max().unwrap_or(0)
    }

    fn hazard(&self, second: &Facts) -> Option<Hazard> {
        let is_met = |window: &&Window| {
            let Window { rule, first, at_risk, remaining, .. } = window;
            second.is(rule.second.0)
                && (*remaining > 0 || rule.wait == Wait::VectorInstruction)
                && rule.is_met(first, at_risk, second)
        };
        let Some(window) = self.open.iter().filter(is_met).max_by_key(|window| window.remaining) else {
            return self.scalar_pairs.as_ref()?.hazard(second);
        };
        let (rule, required) = (window.rule.name, window.rule.wait_states(&window.first));
        let need = match window.rule.wait {
            Wait::VectorInstruction => Need::VectorInstruction { rule },
            _ => Need::WaitStates { rule, required, present: required - window.remaining },
        };
        Some(Hazard { earlier: window.first.inst, address: window.address, need })
    }

    /// Lets the time of one instruction pass.
    fn advance(&mut self, facts: &Facts) {
        if matches!(facts.inst.flow(), Flow::Call | Flow::IndirectCall | Flow::IndirectJump) {
            self.open.clear();
        }
        let elapsed = if facts.inst.op() == Op::SNop { (immediate(&facts.inst) & 0xf) as u8 + 1 } else { 1 };
        self.open.retain_mut(|window| {
            // In a chain of MFMAs, the last one decides when a register is ready.
            if facts.is(MFMA) && window.at_risk.intersects(&window.first.writes) {
                window.at_risk -= facts.writes;
            }
            window.remaining = window.remaining.saturating_sub(elapsed);
            window.remaining > 0 || window.rule.wait == Wait::VectorInstruction && !facts.is(VALU | WMMA)
        });
    }
}

/// The wait states that must come between two instructions.
pub fn wait_states(first: &Inst, second: &Inst) -> u8 {
    match after(first).check(second).map(|hazard| hazard.need) {
        Some(Need::WaitStates { required, .. }) => required,
        _ => 0,
    }
}

/// The most wait states that any instruction could need after `inst`.
pub fn reach(inst: &Inst) -> u8 {
    after(inst).longest_wait()
}

fn after(inst: &Inst) -> Pipeline {
    let mut pipeline = Pipeline::new(inst.isa());
    pipeline.issue(inst, 0);
    pipeline
}

/// Padding after which any instruction may follow, whatever came before.
///
/// On RDNA it also covers the errata for which LLVM waits on the dependency counters.
pub fn drain(isa: Isa) -> Vec<Inst> {
    const MOST_PASSES: u8 = 16;
    if isa.chip().generation() >= Generation::Gfx10 {
        return vec![bare(isa, Op::VNop), alu_wait(isa, 0)];
    }
    let longest = rules::of(isa.chip()).map(|rule| match rule.wait {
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
    rules::of(chip).map(|rule| rule.name)
}
