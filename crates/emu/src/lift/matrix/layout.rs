//! Where the elements of matrices are. [`Matrix`](crate::ir::Matrix) explains items and positions.

use super::shape::{Family, Shape};

/// The layout of A or B. Neighbouring lanes hold the rows of A, or the columns of B, of one block after another.
/// Further groups of lanes do the same for other values of k.
#[derive(Clone, Copy)]
pub(super) struct FactorLayout {
    lanes: usize,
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
        let crossed = shape.family == Family::Rdna4 && groups == 4 && bits < 16;
        let longest_run = match shape.family {
            Family::Cdna if bits >= 8 => 128 / bits,
            Family::Rdna4 if bits == 16 => depth / 4,
            _ => depth,
        };
        Self { lanes, lanes_in_group, groups, run: (depth / groups).min(longest_run), crossed }
    }

    /// The position of the first row of A, or the first column of B, for one k.
    pub(super) fn start(self, k: usize) -> usize {
        let (turn, group) = (k / self.run / self.groups, k / self.run % self.groups);
        let group = if self.crossed { [0, 2, 1, 3][group] } else { group };
        self.lanes * (turn * self.run + k % self.run) + group * self.lanes_in_group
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

    /// The position of the first column of a row of C or D.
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
        self.lanes * item + side * group
    }

    /// The lane at which a block begins in each group of A and B. RDNA 3 wants a copy of both in every 16 lanes,
    /// and a row of the result, which starts at the position `sum_start`, reads the copy in its own lanes.
    pub(super) fn first_factor_lane(&self, block: usize, sum_start: usize) -> usize {
        if self.shape.family == Family::Rdna3 { sum_start % self.lanes } else { block * self.shape.side }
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
