//! Runs of plain vector instructions. Each becomes a loop that takes eight lanes through the whole run.

mod emit;
mod formulas;
mod nans;
mod operands;

use wavetap_isa::{Inst, RegSet};

pub(super) use self::emit::{LANE_BITS, emit};
use super::graph::Graph;
use crate::code::Lowering;

/// Longer runs would mostly spill.
const MAX_INSTRUCTIONS: usize = 64;

/// The registers that some instructions use.
#[derive(Default)]
struct Footprint {
    reads: RegSet,
    writes: RegSet,
}

impl Footprint {
    fn add(&mut self, inst: &Inst) {
        self.reads |= inst.reads();
        self.writes |= inst.writes();
    }

    /// Whether a later instruction can go first with nobody able to tell.
    fn lets_pass(&self, inst: &Inst) -> bool {
        !inst.reads().intersects(&self.writes) && !inst.writes().intersects(&(self.reads | self.writes))
    }
}

/// Vector instructions that will share a loop. The scalar ones between them go before that loop, or else after it.
#[derive(Default)]
pub(super) struct Run {
    pub(super) graph: Graph,
    length: usize,
    own: Footprint,
    /// Its number among the block's pieces of host code, once something has to come after it.
    pub(super) piece: Option<usize>,
    after: Footprint,
}

impl Run {
    /// Adds the current instruction, if it has a formula and fits.
    pub(super) fn take(&mut self, code: &mut Lowering) -> bool {
        let inst = code.inst;
        if self.length == MAX_INSTRUCTIONS || !self.after.lets_pass(&inst) {
            return false;
        }
        // Both halves of a VOPD read their sources before either writes.
        let halves = inst.dual().map_or(vec![inst], Vec::from).into_iter().map(|half| {
            code.inst = half;
            operands::stores(code, &self.graph)
        });
        let stores = halves.collect::<Option<Vec<_>>>().map(|halves| halves.concat());
        code.inst = inst;
        let Some(stores) = stores else { return false };
        if self.graph.reads_own_mask(stores.iter().map(|&(place, _)| place), code.size().lanes() as usize / 32) {
            return false;
        }
        stores.into_iter().for_each(|(place, value)| self.graph.store(place, value));
        self.length += 1;
        self.own.add(&inst);
        self.own.reads.insert(inst.isa().exec());
        true
    }

    /// Takes note of a scalar instruction, and says whether that has to come after the run.
    pub(super) fn precedes(&mut self, inst: &Inst) -> bool {
        let precedes = self.piece.is_some() || !self.own.lets_pass(inst);
        if precedes {
            self.after.add(inst);
        }
        precedes
    }
}
