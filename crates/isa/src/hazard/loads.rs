//! The wait counters: which registers a load may not have filled yet, and which loads into LDS may be under way.
//!
//! A counter only tells how many operations are under way. Waiting until it is at most N proves that a load is done
//! if N is zero, or if N later operations cannot finish before it. Hardware stalls rather than let a counter
//! overflow, so a counter is always at most its limit.

use std::cmp::Reverse;

use super::kind::INTO_LDS;
use super::{Facts, Hazard, Need, registers};
use crate::{Class, Counter, Direction, Encoding, Generation, Half, Inst, Isa, Modifier, Reg, RegSet, Role, Space};

/// The counters that tell when a register is filled.
const REGISTER_COUNTERS: [Counter; 5] = [Counter::Load, Counter::Sample, Counter::Bvh, Counter::Lds, Counter::Km];

/// Where the active lanes of a flat access point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FlatLanes {
    /// To global or private memory.
    Memory,
    /// Some or all of them to LDS.
    Any,
}

/// The loads that a wave may have under way.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loads {
    isa: Isa,
    /// Oldest first. A flat load has an entry for each of its counters.
    pending: Vec<Load>,
    /// The registers that the pending loads write.
    busy: RegSet,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Load {
    inst: Inst,
    address: u64,
    target: Halves,
    is_into_lds: bool,
    counter: Counter,
    /// How many later operations on the counter are sure to finish after this one. `None` if it finishes out of order.
    later: Option<u8>,
}

/// The low and the high halves of registers. A 16-bit load leaves the other half free for use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Halves([RegSet; 2]);

impl Loads {
    /// The state of a wave with nothing under way.
    pub fn new(isa: Isa) -> Self {
        Self { isa, pending: Vec::new(), busy: RegSet::EMPTY }
    }

    /// Whether nothing is under way.
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Records that `inst` comes next, and returns the load that it should have waited for, if any.
    /// `lanes` matters only for a flat access. The address only serves to name the instruction in a later hazard.
    pub fn issue(&mut self, inst: &Inst, address: u64, lanes: FlatLanes) -> Option<Hazard> {
        self.issue_with_facts(&Facts::new(inst), address, lanes)
    }

    /// The same as [`Loads::issue`], for a caller that keeps the instruction's facts.
    pub fn issue_with_facts(&mut self, facts: &Facts, address: u64, lanes: FlatLanes) -> Option<Hazard> {
        self.advance(facts, address, lanes, false)
    }

    /// Like [`Loads::issue_with_facts`], but goes on as if any missing wait had been there.
    #[inline]
    pub fn issue_mending(&mut self, facts: &Facts, address: u64, lanes: FlatLanes) -> Option<Hazard> {
        self.advance(facts, address, lanes, true)
    }

    /// Adds the loads that another path has under way, and returns whether that was anything new.
    pub fn join(&mut self, other: &Self) -> bool {
        let mut has_changed = false;
        for load in &other.pending {
            // Of two loads of a kind into the same registers, the one with fewer operations after it takes the longer
            // wait. Keeping only that one bounds the list, however many paths there are.
            let kind = |it: &Load| (it.counter, it.inst.op(), it.is_into_lds);
            let same = self.pending.iter_mut().filter(|it| kind(it) == kind(load) && it.target == load.target);
            match same.min_by_key(|known| known.later) {
                Some(known) if known.later <= load.later => continue,
                Some(known) => known.clone_from(load),
                None => self.pending.push(load.clone()),
            }
            has_changed = true;
        }
        if has_changed {
            self.pending.sort_by_key(|load| Reverse(load.later));
            self.busy |= other.busy;
        }
        has_changed
    }

    /// Takes the loads into LDS to be done, whatever else is under way.
    pub fn forget_loads_into_lds(&mut self) {
        self.pending.retain(|load| !load.is_into_lds);
    }

    #[inline]
    fn advance(&mut self, facts: &Facts, address: u64, lanes: FlatLanes, should_mend: bool) -> Option<Hazard> {
        let inst = &facts.inst;
        if !facts.waits.is_empty() {
            facts.waits.iter().for_each(|(counter, count)| self.retire(counter, count));
        }
        let is_at_risk = self.busy.intersects(&facts.registers());
        if !is_at_risk && facts.counters.is_empty() {
            return None;
        }
        let counters = || facts.counters.iter().filter(|counter| REGISTER_COUNTERS.contains(counter));
        // A flat access always counts as an LDS operation too, even if LDS has nothing to send back.
        let delivers = |counter: &Counter| {
            *counter != Counter::Lds || inst.encoding() != Encoding::Flat || lanes == FlatLanes::Any
        };
        let find = |loads: &Self| loads.hazard(facts, |counter| counters().filter(delivers).eq([counter]));
        let hazard = if is_at_risk { find(self) } else { None };
        let mut unmended = hazard.filter(|_| should_mend);
        while let Some(Hazard { need: Need::Load { counter, count, .. }, .. }) = unmended {
            self.retire(counter, count);
            unmended = find(self);
        }
        for counter in counters() {
            self.count(inst, counter);
            if delivers(&counter) && (!facts.writes.is_empty() || facts.is(INTO_LDS)) {
                self.add(facts, address, counter);
            }
        }
        hazard
    }

    /// The loads into LDS that may be under way, each as the hazard that a use of its bytes would be.
    ///
    /// The youngest comes first. They finish in order, so these are always the last few that were issued.
    pub fn pending_into_lds(&self) -> impl Iterator<Item = Hazard> {
        self.pending.iter().rev().filter(|load| load.is_into_lds).map(|load| {
            let need = Need::LoadIntoLds { counter: load.counter, count: load.later.unwrap_or(0) };
            Hazard::new(load.inst, load.address, need)
        })
    }

    fn hazard(&self, facts: &Facts, arrives_by: impl Fn(Counter) -> bool) -> Option<Hazard> {
        let (inst, read, written) = (&facts.inst, Halves::read_by(facts), Halves::written_by(facts));
        // The youngest load is the one whose wait covers the others.
        self.pending.iter().rev().find_map(|load| {
            let may_overwrite =
                arrives_by(load.counter) && self.writes_in_order(&load.inst) && self.writes_in_order(inst);
            let register =
                load.target.overlap(&read).or_else(|| load.target.overlap(&written).filter(|_| !may_overwrite))?;
            let need = Need::Load { register, counter: load.counter, count: load.later.unwrap_or(0) };
            Some(Hazard::new(load.inst, load.address, need))
        })
    }

    /// Records one more operation on `counter`.
    fn count(&mut self, inst: &Inst, counter: Counter) {
        if self.finishes_in_order(inst) {
            for load in self.pending.iter_mut().filter(|load| load.counter == counter) {
                load.later = load.later.map(|later| later.saturating_add(1));
            }
            self.retire(counter, self.isa.counter_limit(counter).unwrap_or(u8::MAX));
        }
    }

    fn add(&mut self, facts: &Facts, address: u64, counter: Counter) {
        let (target, later) = (Halves::written_by(facts), self.finishes_in_order(&facts.inst).then_some(0));
        // Keeps the list short in a loop that never waits.
        self.pending.retain(|load| (load.address, load.counter, load.later) != (address, counter, None));
        self.pending.push(Load { inst: facts.inst, address, target, is_into_lds: facts.is(INTO_LDS), counter, later });
        self.busy |= facts.writes;
    }

    /// Forgets the loads that are done once `counter` is at most `count`.
    fn retire(&mut self, counter: Counter, count: u8) {
        let before = self.pending.len();
        self.pending.retain(|load| load.counter != counter || load.later.unwrap_or(0) < count);
        if self.pending.len() != before {
            self.busy =
                self.pending.iter().fold(RegSet::EMPTY, |busy, load| busy | load.target.0[0] | load.target.0[1]);
        }
    }

    /// Whether the instruction keeps its place among the vector memory operations or the LDS operations.
    fn finishes_in_order(&self, inst: &Inst) -> bool {
        match inst.memory().map(|access| access.space) {
            // gfx8 reaches global memory only by flat accesses, and LLVM relies on their order if none points to LDS.
            Some(Space::Flat) => self.isa.chip().generation() != Generation::Gfx9,
            Some(Space::Gds) => false,
            _ => matches!(inst.class(), Class::VectorMemory | Class::Lds),
        }
    }

    /// Whether two such loads on one counter fill a register in the order of their issue.
    fn writes_in_order(&self, inst: &Inst) -> bool {
        inst.class() == Class::VectorMemory || self.finishes_in_order(inst)
    }
}

impl Halves {
    fn read_by(Facts { inst, reads, .. }: &Facts) -> Self {
        let is_load = inst.memory().is_some_and(|access| access.direction == Direction::Load);
        // A load that keeps a part of its destination leaves it in the register, without reading it.
        let kept = if is_load { registers(inst, Role::Dst) - registers(inst, Role::Addr) } else { RegSet::EMPTY };
        Self::of(inst, *reads - kept, |_| true)
    }

    fn written_by(Facts { inst, writes, .. }: &Facts) -> Self {
        match inst.memory() {
            Some(access) if access.bytes > 2 => Self([*writes; 2]),
            // The register that it fills by half can also hold the address.
            Some(_) => Self::of(inst, *writes, |role| role != Role::Addr),
            None => Self::of(inst, *writes, |_| true),
        }
    }

    /// Splits `registers`, leaving out the halves that no operand of `inst` names. Only the chosen roles count.
    fn of(inst: &Inst, registers: RegSet, counts: impl Fn(Role) -> bool) -> Self {
        let (mut named, mut halves) = (RegSet::EMPTY, [RegSet::EMPTY; 2]);
        for (role, operand) in inst.operands() {
            let Some(operand) = operand.regs().filter(|_| counts(role)) else { continue };
            named.insert(operand);
            match half(inst, role) {
                Some(half) => halves[half].insert(operand),
                None => halves.iter_mut().for_each(|half| half.insert(operand)),
            }
        }
        Self(halves.map(|half| registers - (named - half)))
    }

    fn overlap(&self, other: &Self) -> Option<Reg> {
        ((self.0[0] & other.0[0]) | (self.0[1] & other.0[1])).iter().next()
    }
}

/// Which half of its register an operand uses, 0 for the low one. `None` if it uses whole registers.
fn half(inst: &Inst, role: Role) -> Option<usize> {
    if let Some(access) = inst.memory() {
        let is_half = access.bytes <= 2 && (role == Role::Data || role == Role::Dst && access.half.is_some());
        return is_half.then(|| (access.half == Some(Half::High)).into());
    }
    let select = match role {
        Role::Dst => Modifier::OpSelDst,
        Role::Src0 => Modifier::OpSel0,
        Role::Src1 => Modifier::OpSel1,
        Role::Src2 => Modifier::OpSel2,
        _ => return None,
    };
    inst.is_half(role).then(|| (inst.modifier(select) != 0).into())
}
