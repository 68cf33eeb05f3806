//! Where the elements of matrices are. A place is `64 * item + lane`, where an item is one element of a lane.

use super::shape::{Family, Shape};
use crate::vector::Env;

/// The layout of A or B. Neighbouring lanes hold the rows of A, or the columns of B, of one block after another.
/// Further groups of lanes do the same for other values of k.
#[derive(Clone, Copy)]
pub(super) struct FactorLayout {
    lanes_in_group: usize,
    groups: usize,
    /// How many consecutive k a group holds before the next group takes its turn.
    run: usize,
    /// The four groups take their turns in the order 0, 2, 1, 3.
    crossed: bool,
}

impl FactorLayout {
    fn new(shape: &Shape, factor: usize, lanes: usize) -> Self {
        let (bits, lanes_in_group) = (shape.factors[factor].bits(), shape.side * shape.blocks);
        let depth = if factor == 0 { shape.stored_depth() } else { shape.depth };
        let groups = match shape.family {
            Family::Cdna => lanes / lanes_in_group,
            Family::Rdna3 => 1,
            // No lane holds less than a register.
            Family::Rdna4 => (lanes / lanes_in_group).min(depth * bits / 32),
        };
        // A sum does not care how k is numbered, so RDNA 4's finer runs matter only where A and B differ: in the one
        // sparse product whose A fills half of a wave64.
        let crossed =
            shape.family == Family::Rdna4 && shape.sparse && factor == 1 && groups == 4 && depth * bits == 128;
        let longest_run = if shape.family == Family::Cdna && bits >= 8 { 128 / bits } else { depth };
        Self { lanes_in_group, groups, run: (depth / groups).min(longest_run), crossed }
    }

    /// The place of the first row of A, or the first column of B, for one k.
    #[inline(always)]
    pub(super) fn start(self, k: usize) -> usize {
        let (turn, group) = (k / self.run / self.groups, k / self.run % self.groups);
        let group = if self.crossed { [0, 2, 1, 3][group] } else { group };
        64 * (turn * self.run + k % self.run) + group * self.lanes_in_group
    }
}

pub(super) struct Layout {
    shape: Shape,
    lanes: usize,
    pub(super) factors: [FactorLayout; 2],
    /// How many items A, B and C have.
    pub(super) items: [usize; 3],
}

impl Layout {
    pub(super) fn new(shape: &Shape, lanes: usize) -> Self {
        let [a, b] = [0, 1].map(|factor| FactorLayout::new(shape, factor, lanes));
        let items = [shape.stored_depth() / a.groups, shape.depth / b.groups, shape.blocks * shape.side.pow(2) / lanes];
        Self { shape: *shape, lanes, factors: [a, b], items }
    }

    /// The place of the first column of a row of C or D.
    #[inline(always)]
    pub(super) fn sum_start(&self, block: usize, row: usize) -> usize {
        let Shape { side, blocks, .. } = self.shape;
        let groups = self.lanes / side;
        let (item, group) = match self.shape.family {
            Family::Cdna if self.shape.sum.bits() == 64 => (row * blocks / groups, (row * blocks + block) % groups),
            Family::Cdna => {
                // Four rows at a time go to four items of one group of lanes.
                let tile = (block * side + row) / 4;
                (tile / groups * 4 + row % 4, tile % groups)
            }
            Family::Rdna3 => (row / groups, row % groups),
            Family::Rdna4 if groups == 2 => (row % 8, row / 8),
            Family::Rdna4 => (row % 4, row / 8 + row / 4 % 2 * 2),
        };
        64 * item + side * group
    }

    /// The lane at which a block begins in each group of A and B. RDNA 3 wants a copy of both in every 16 lanes,
    /// and a row of the result, which starts at the place `sum_start`, reads the copy in its own lanes.
    #[inline(always)]
    pub(super) fn first_factor_lane(&self, block: usize, sum_start: usize) -> usize {
        if self.shape.family == Family::Rdna3 { sum_start % 64 } else { block * self.shape.side }
    }

    /// Which element of C's or D's registers an item is. RDNA 3 uses only one half of each, which `op_sel` picks.
    #[inline(always)]
    pub(super) fn sum_element(&self, item: usize, env: Env) -> usize {
        let spaced = self.shape.family == Family::Rdna3 && self.shape.sum.bits() == 16;
        if spaced { 2 * item + usize::from(env.op_sel >> 2 & 1) } else { item }
    }
}

/// The lane that supplies A under `cbsz` and `abid`: of each `2^size` blocks, one stands in for all.
pub(super) fn broadcast_a(lane: usize, side: usize, size: usize, block: usize) -> usize {
    let span = (side << size).min(64);
    lane / span * span + (block * side + lane % side) % span
}

/// The lane that supplies B under `blgp`.
pub(super) fn broadcast_b(lane: usize, pattern: usize) -> usize {
    match pattern {
        1 | 2 => lane % 32 + 32 * (pattern - 1),
        3 => (lane + 16) % 64,
        4..8 => lane % 16 + 16 * (pattern - 4),
        _ => lane,
    }
}
