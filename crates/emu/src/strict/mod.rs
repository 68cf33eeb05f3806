//! Strict mode: stops code that works only because the emulator finishes each instruction before the next.
//!
//! The rules on waits are `isa`'s. This module adds what only a running wave knows. Most blocks are checked once for each
//! state that waves enter them in, and from then on run as they would without strict mode.

mod automaton;
mod grant;
mod indexing;
mod lds;
mod rules;

use std::ops::Range;

use wavetap_isa::hazard::FlatLanes;
use wavetap_isa::{Access, Direction, Encoding, Inst, Op, Operand, Reg, Regs, Role, Space};

pub(crate) use self::automaton::{Automaton, Transitions};
use self::automaton::{Entry, StateId};
pub use self::grant::RegisterUse;
pub use self::indexing::resolve_indexing;
pub(crate) use self::lds::GroupLdsLoads;
use self::lds::WaveLdsLoads;
pub use self::rules::Quirks;
use self::rules::Rules;
use crate::backend::{Block, LaneAddresses, Observer};
use crate::fault::{Cause, FaultKind, Raised, Violation};
use crate::state::{Context, LaneTarget, SHARED_APERTURE, Slot, Wave, lanes_of};

/// Follows one wave.
pub(crate) struct Checker {
    state: State,
    lds_loads: WaveLdsLoads,
}

enum State {
    Known(StateId),
    /// The wave is being checked instruction by instruction.
    Own(Box<Rules>),
}

impl Default for Checker {
    /// For a wave that has just started.
    fn default() -> Self {
        Self { state: State::Known(StateId::START), lds_loads: WaveLdsLoads::default() }
    }
}

impl Checker {
    /// Moves past the wave's next block, if it is sure to break no rule. Otherwise it must run under [`Self::observer`].
    #[inline(always)]
    pub(crate) fn skips(
        &mut self,
        block: &Block,
        wave: &Wave,
        context: &mut Context,
        group: &GroupLdsLoads,
        transitions: &mut Transitions,
        automaton: &Automaton,
    ) -> bool {
        if self.lds_loads.has_any() || !group.is_empty() {
            return false;
        }
        let state = match &self.state {
            State::Known(state) => Some(*state),
            State::Own(rules) => automaton.id_of(rules),
        };
        let lanes =
            if block.starts_with_flat_access { flat_lanes(wave, &block.instructions[0].1) } else { FlatLanes::Any };
        let entry = Entry { lanes, m0: if block.starts_with_indexing { wave.scalars[Slot::M0] } else { 0 } };
        let next = state.and_then(|state| transitions.next(automaton, state, block, entry, context.memory));
        next.map(|next| self.state = State::Known(next)).is_some()
    }

    pub(crate) fn observer<'a>(
        &'a mut self,
        block: &'a Block,
        group: &'a mut GroupLdsLoads,
        automaton: &Automaton,
    ) -> impl Observer + use<'a> {
        if let State::Known(state) = self.state {
            self.state = State::Own(Box::new(automaton.rules_of(state)));
        }
        let State::Own(rules) = &mut self.state else { unreachable!("it has just been set") };
        BlockChecker { rules, lds_loads: &mut self.lds_loads, group, block }
    }
}

/// Checks the instructions of one block as they run.
struct BlockChecker<'a> {
    rules: &'a mut Rules,
    lds_loads: &'a mut WaveLdsLoads,
    group: &'a mut GroupLdsLoads,
    block: &'a Block,
}

fn fault_of(cause: Cause) -> FaultKind {
    FaultKind::Strict(Violation::from(cause))
}

impl Observer for BlockChecker<'_> {
    fn instruction(&mut self, position: usize, wave: &mut Wave, context: &mut Context) -> Result<(), Raised> {
        let (pc, inst) = &self.block.instructions[position];
        if self.lds_loads.has_any() && (inst.op() == Op::SBarrier || inst.memory().is_some()) {
            self.lds_loads.update(self.rules.loads());
            match inst.memory() {
                None => self.group.arrive(wave, self.lds_loads),
                Some(access) if could_set_flag(access) => self.group.signal(wave, self.lds_loads),
                Some(_) => {}
            }
        }
        let resolved = indexing::resolved_facts(inst, wave.scalars[Slot::M0], self.block.key.indexes_registers());
        let checked = resolved.map_err(Violation::from).and_then(|resolved| {
            let facts = resolved.as_ref().unwrap_or(&self.block.facts()[position]);
            self.rules.check(facts, *pc, flat_lanes(wave, inst), context.memory)
        });
        match checked.map_err(FaultKind::Strict) {
            Err(fault) if !context.excuses(wave, *pc, None, &fault) => Err(fault.into()),
            _ => Ok(()),
        }
    }

    /// Checks the bytes of LDS that each lane reaches.
    fn access(
        &mut self,
        position: usize,
        wave: &mut Wave,
        context: &mut Context,
        addresses: &LaneAddresses,
    ) -> Result<(), Raised> {
        let size = addresses.size();
        let mut used = lanes_of(addresses.lanes).filter_map(|lane| match addresses.target(lane, 0..size) {
            LaneTarget::Lds(start) => Some((lane, start..start.saturating_add(size))),
            _ => None,
        });
        if !addresses.access.may_reach_lds() {
            return Ok(());
        } else if self.block.instructions[position].1.memory().is_some_and(|access| access.to_lds) {
            self.lds_loads.add(used.map(|(_, bytes)| bytes));
            return Ok(());
        } else if !self.lds_loads.has_any() && self.group.is_empty() {
            return Ok(());
        }
        let conflict = used.find_map(|(lane, bytes): (usize, Range<u32>)| {
            let other = || self.group.conflict(wave, &bytes).map(|(wave, hazard)| Cause::OtherWave(wave, hazard));
            Some((lane, fault_of(self.lds_loads.conflict(&bytes).map(Cause::Hazard).or_else(other)?)))
        });
        match conflict {
            Some((lane, fault)) if !context.excuses(wave, addresses.access.pc, Some(lane as u32), &fault) => {
                Err(fault.in_lane(lane))
            }
            _ => Ok(()),
        }
    }
}

/// Whether another wave of the workgroup could be polling for this access. Plain stores to memory are taken for results.
fn could_set_flag(access: Access) -> bool {
    access.direction == Direction::Atomic
        || access.direction == Direction::Store && matches!(access.space, Space::Lds | Space::Flat)
}

fn flat_lanes(wave: &Wave, inst: &Inst) -> FlatLanes {
    if inst.encoding() == Encoding::Flat
        && let Some(Operand::Regs(Regs { first: Reg::Vgpr(low), count: 2 })) = inst.operand(Role::Addr)
    {
        let high = wave.vgpr(low.saturating_add(1));
        if lanes_of(wave.exec()).all(|lane| u64::from(high[lane]) != SHARED_APERTURE >> 32) {
            return FlatLanes::Memory;
        }
    }
    FlatLanes::Any
}
