//! Remembers what the rules have made of each block.
//!
//! What [`Rules`] know after a block follows from what they knew before it, and waves go through few different states.
//! So the states are numbered, and a block that has been checked in one state is only looked up the next time.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use wavetap_isa::Isa;
use wavetap_isa::hazard::FlatLanes;

use super::indexing::resolved_facts;
use super::rules::{Quirks, Rules};
use crate::backend::{Block, lock};
use crate::lift::BlockKey;
use crate::state::{Grant, View};

/// Beyond this many states or transitions, new ones are checked instruction by instruction.
const LIMIT: usize = 1 << 15;
const RECENT: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StateId(u32);

impl StateId {
    pub(super) const START: Self = Self(0);
}

/// What the rules need to know of the registers with which a wave enters a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Entry {
    /// Where the first instruction points, if that is a flat access.
    pub(super) lanes: FlatLanes,
    /// M0 if the block's registers are relative to it, and otherwise zero.
    pub(super) m0: u32,
}

/// A block, and the state before it.
type Step = (StateId, BlockKey, Entry);

/// The states and transitions of one dispatch, which all its threads share.
pub(crate) struct Automaton(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    states: Vec<Arc<Rules>>,
    ids: HashMap<Arc<Rules>, StateId>,
    /// Each with the number of the program that the block was in. `None` if the block has to be checked as it runs.
    transitions: HashMap<(u64, Step), Option<StateId>>,
}

impl Tables {
    fn id_of(&mut self, rules: &Rules) -> Option<StateId> {
        self.ids.get(rules).copied().or_else(|| {
            let (id, rules) =
                ((self.states.len() < LIMIT).then_some(StateId(self.states.len() as u32))?, Arc::new(rules.clone()));
            self.states.push(rules.clone());
            Some(*self.ids.entry(rules).or_insert(id))
        })
    }

    fn check(&mut self, state: StateId, block: &Block, entry: Entry, memory: &mut View) -> Option<StateId> {
        let mut rules = Rules::clone(&self.states[state.0 as usize]);
        for ((pc, inst), facts) in block.instructions.iter().zip(block.facts()) {
            // What this does to the rules depends on its addresses.
            if inst.memory().is_some_and(|it| it.to_lds) {
                return None;
            }
            let resolved = resolved_facts(inst, entry.m0, block.key.indexes_registers()).ok()?;
            rules.check(resolved.as_ref().unwrap_or(facts), *pc, entry.lanes, memory).ok()?;
        }
        self.id_of(&rules)
    }
}

impl Automaton {
    pub(crate) fn new(isa: Isa, grant: &Grant, quirks: Quirks) -> Self {
        let mut tables = Tables::default();
        tables.id_of(&Rules::new(isa, grant, quirks));
        Self(Mutex::new(tables))
    }

    pub(super) fn id_of(&self, rules: &Rules) -> Option<StateId> {
        lock(&self.0).id_of(rules)
    }

    pub(super) fn rules_of(&self, state: StateId) -> Rules {
        Rules::clone(&lock(&self.0).states[state.0 as usize])
    }

    #[cold]
    fn next(&self, program: u64, step @ (state, _, entry): Step, block: &Block, memory: &mut View) -> Option<StateId> {
        let tables = &mut *lock(&self.0);
        if let Some(&known) = tables.transitions.get(&(program, step)) {
            return known;
        }
        let next = (tables.transitions.len() < LIMIT).then(|| tables.check(state, block, entry, memory))?;
        *tables.transitions.entry((program, step)).or_insert(next)
    }
}

/// The transitions that one thread has used lately, which take no lock.
#[derive(Default)]
pub(crate) struct Transitions {
    program: u64,
    recent: Vec<Option<(Step, Option<StateId>)>>,
}

impl Transitions {
    /// Prepares for the blocks of this program, in some dispatch.
    pub(crate) fn reset(&mut self, program: u64) {
        self.program = program;
        self.recent.clear();
        self.recent.resize(RECENT, None);
    }

    /// The state after a block, if it breaks no rule.
    #[inline(always)]
    pub(super) fn next(
        &mut self,
        automaton: &Automaton,
        state: StateId,
        block: &Block,
        entry: Entry,
        memory: &mut View,
    ) -> Option<StateId> {
        let step = (state, block.key, entry);
        let recent =
            &mut self.recent[(block.key.pc as usize / 4 + 97 * state.0 as usize + 31 * entry.m0 as usize) % RECENT];
        match *recent {
            Some((known, next)) if known == step => next,
            _ => recent.insert((step, automaton.next(self.program, step, block, memory))).1,
        }
    }
}
