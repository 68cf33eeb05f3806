//! Applies the table of wait states to a stream of instructions.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

use super::facts::Facts;
use super::kind::{ANY_VALU, MFMA, V_NOP};
use super::rules::{Level, Rule, RuleSet, Wait};
use super::scalar_pairs::ScalarPairs;
use super::{Hazard, Need};
use crate::{Chip, Flow, Inst, Isa, RegSet};

/// The recent instructions of a wave, as far as later ones must keep their distance from them.
///
/// As in LLVM, wait states are not tracked across a call, a return or an indirect jump.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pipeline {
    rules: RuleSet,
    /// Oldest first. Only the front is removed, so a window that has expired can stay for a while.
    windows: VecDeque<Window>,
    scalar_pairs: Option<ScalarPairs>,
}

/// The time after an instruction that begins some hazard.
#[derive(Clone, Debug)]
struct Window {
    first: Facts,
    address: u64,
    /// The wait states that have passed since that instruction.
    elapsed: u8,
    /// The rule that asks for a vector instruction, if it has one and none has come.
    awaits_vector: Option<&'static Rule>,
    /// What later MFMAs have written. In a chain of them, the last one decides when a register is ready.
    superseded: RegSet,
}

impl PartialEq for Window {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Window {}

impl Hash for Window {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Window {
    /// All else follows from the instruction.
    fn identity(&self) -> (Inst, u64, u8, bool, RegSet) {
        (self.first.inst, self.address, self.elapsed, self.awaits_vector.is_some(), self.superseded)
    }

    fn remaining(&self) -> u8 {
        self.first.most_wait_states.saturating_sub(self.elapsed)
    }

    fn has_expired(&self) -> bool {
        self.remaining() == 0 && self.awaits_vector.is_none()
    }

    /// Whether it follows the same instruction as `other`, and asks for at least as much.
    fn covers(&self, other: &Self) -> bool {
        self.address == other.address
            && self.remaining() >= other.remaining()
            && (self.awaits_vector.is_some() || other.awaits_vector.is_none())
            && ((self.superseded - other.superseded) & self.first.registers()).is_empty()
    }

    /// What `second` lacks under `rule`, and how many wait states that is.
    fn need(&self, rule: &Rule, second: &Facts) -> Option<(u8, Need)> {
        let (required, present) = (rule.wait_states(&self.first), self.elapsed);
        let need = match rule.wait {
            wait if wait.is_vector() => (0, vector_need(self.awaits_vector?)),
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

fn vector_need(&Rule { name: rule, wait, .. }: &Rule) -> Need {
    if wait == Wait::VectorWork { Need::VectorWork { rule } } else { Need::VectorInstruction { rule } }
}

impl Pipeline {
    /// The pipeline of a wave that has just started.
    pub fn new(isa: Isa) -> Self {
        Self { rules: RuleSet::checked_on(isa.chip()), windows: VecDeque::new(), scalar_pairs: ScalarPairs::new(isa) }
    }

    /// An empty pipeline that has the advisory rules too. `has_alu_waits` says whether gfx12's rule on SGPRs holds.
    pub fn for_lint(isa: Isa, has_alu_waits: bool) -> Self {
        let scalar_pairs = ScalarPairs::new(isa).filter(|_| has_alu_waits);
        Self { rules: RuleSet::linted_on(isa.chip()), windows: VecDeque::new(), scalar_pairs }
    }

    /// Adds what another path has left open, and returns whether that was anything new.
    pub fn join(&mut self, other: &Self) -> bool {
        let pairs = self.scalar_pairs.as_mut().zip(other.scalar_pairs.as_ref());
        let mut has_changed = pairs.is_some_and(|(pairs, other)| pairs.join(other));
        for window in other.windows.iter().filter(|window| !window.has_expired()) {
            if !self.windows.iter().any(|known| known.covers(window)) {
                self.windows.retain(|known| !window.covers(known));
                self.windows.push_back(window.clone());
                has_changed = true;
            }
        }
        if has_changed {
            self.windows.make_contiguous().sort_by_key(|window| Reverse(window.elapsed));
        }
        has_changed
    }

    /// An empty pipeline somewhere inside a kernel. It also has the rules that are only padded for.
    pub(super) fn for_padding(isa: Isa) -> Self {
        let mut pipeline = Self { rules: RuleSet::of(isa.chip()), ..Self::new(isa) };
        pipeline.track_all_scalar_pairs();
        pipeline
    }

    /// Assumes that gfx12's rule on SGPRs holds for every pair.
    pub(super) fn track_all_scalar_pairs(&mut self) {
        self.scalar_pairs.iter_mut().for_each(ScalarPairs::track_all);
    }

    /// Records that `inst` comes next, and returns the worst hazard that it meets.
    /// The address only serves to name the instruction in a later hazard.
    pub fn issue(&mut self, inst: &Inst, address: u64) -> Option<Hazard> {
        self.issue_with_facts(&Facts::new(inst), address)
    }

    /// The same as [`Pipeline::issue`], for a caller that keeps the instruction's facts.
    pub fn issue_with_facts(&mut self, facts: &Facts, address: u64) -> Option<Hazard> {
        let hazard = self.hazard(facts);
        self.record(facts, address);
        hazard
    }

    /// Like [`Pipeline::issue_with_facts`], but goes on as if the remedy for any hazard had been there.
    #[inline]
    pub fn issue_mending(&mut self, facts: &Facts, address: u64) -> Option<Hazard> {
        let hazard = self.hazard(facts);
        hazard.iter().flat_map(Hazard::remedy).for_each(|inst| self.record(&Facts::new(&inst), address));
        self.record(facts, address);
        hazard
    }

    /// Records that an instruction comes next, without checking it.
    pub(super) fn record(&mut self, facts: &Facts, address: u64) {
        self.advance(facts);
        let begins = facts.begins.and(self.rules);
        if !begins.is_empty() {
            let (first, awaits_vector) = (facts.clone(), begins.iter().find(|rule| rule.wait.is_vector()));
            self.windows.push_back(Window { first, address, elapsed: 0, awaits_vector, superseded: RegSet::EMPTY });
        }
        if let Some(pairs) = &mut self.scalar_pairs {
            pairs.issue(facts, address);
        }
    }

    /// One thing that is still needed before an unknown instruction may follow.
    pub(super) fn need_of_any(&self) -> Option<Need> {
        let remaining = self.windows.iter().map(Window::remaining).max().filter(|&count| count > 0);
        (self.windows.iter().find_map(|window| window.awaits_vector).map(vector_need))
            .or(remaining.map(|required| Need::WaitStates {
                rule: "an unknown instruction follows",
                required,
                present: 0,
            }))
            .or_else(|| self.scalar_pairs.as_ref()?.pending())
    }

    /// The worst hazard that `second` would meet if it came next.
    pub(super) fn hazard(&self, second: &Facts) -> Option<Hazard> {
        let ends = second.ends.and(self.rules);
        let mut worst = None;
        for window in &self.windows {
            for rule in window.first.begins.and(ends).iter() {
                let is_advisory = rule.level == Level::Advisory;
                if let Some((missing, need)) = window.need(rule, second)
                    && worst.is_none_or(|(most, _)| (!is_advisory, missing) >= most)
                {
                    let hazard = Hazard { earlier: window.first.inst, address: window.address, need, is_advisory };
                    worst = Some(((!is_advisory, missing), hazard));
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
        let elapsed = facts.wait_states();
        for window in &mut self.windows {
            window.elapsed = window.elapsed.saturating_add(elapsed);
            window
                .awaits_vector
                .take_if(|rule| facts.is(ANY_VALU) && !(facts.is(V_NOP) && rule.wait == Wait::VectorWork));
            if facts.is(MFMA) {
                window.superseded |= facts.writes;
            }
        }
        while self.windows.front().is_some_and(Window::has_expired) {
            self.windows.pop_front();
        }
    }
}

/// The names of the rules that are checked on a chip, as [`Need`] gives them.
pub fn rule_names(chip: Chip) -> impl Iterator<Item = &'static str> {
    RuleSet::checked_on(chip).iter().map(|rule| rule.name)
}
