//! A wave's scalar state, as one array with the same numbering on every generation.

use std::ops::{Index, IndexMut};

/// The place of a 32-bit scalar. A 64-bit one also takes the next place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot(u8);

impl Slot {
    pub(crate) const VCC: Self = Self(106);
    pub(crate) const M0: Self = Self(124);
    pub(crate) const EXEC: Self = Self(126);
    pub(crate) const FLAT_SCRATCH: Self = Self(128);
    pub(crate) const XNACK_MASK: Self = Self(130);
    /// 0 or 1, and the next slot is zero.
    pub(crate) const SCC: Self = Self(132);
    /// A pair with every bit set: the lane mask for writes to temporary rows.
    pub(crate) const ALL_LANES: Self = Self(134);
    /// A pair: the lanes that the current DPP instruction writes.
    pub(crate) const DPP_LANES: Self = Self(136);
    /// The lane instructions that host code has counted in the current block. Zero between blocks.
    pub(crate) const LANE_COUNT: Self = Self(138);
    /// A pair: the lanes that passed the test of an operation's shortcut.
    pub(crate) const PASSED: Self = Self(156);
    /// Sixteen slots that are never written.
    pub(crate) const ZERO: Self = Self(160);
    /// Sixteen slots that are never read.
    pub(crate) const DISCARD: Self = Self(176);

    pub(crate) const fn sgpr(number: u8) -> Self {
        Self(number)
    }

    pub(crate) const fn ttmp(number: u8) -> Self {
        Self(108 + number)
    }

    /// One of eight pairs that carry values between the steps of an instruction.
    pub(crate) const fn temporary(number: u8) -> Self {
        Self(140 + 2 * (number % 8))
    }

    #[inline(always)]
    pub(crate) const fn plus(self, count: usize) -> Self {
        Self(self.0.wrapping_add(count as u8))
    }

    /// For an SGPR, its number. Every other slot's is higher.
    pub(crate) fn number(self) -> usize {
        self.0.into()
    }
}

/// There is a value for every [`Slot`], so indexing needs no check.
#[derive(Clone, PartialEq)]
pub(crate) struct Scalars([u32; 256]);

impl Scalars {
    pub(crate) fn new() -> Self {
        let mut scalars = Self([0; 256]);
        scalars.set_pair(Slot::ALL_LANES, u64::MAX);
        scalars
    }

    #[inline(always)]
    pub(crate) fn pair(&self, slot: Slot) -> u64 {
        u64::from(self[slot]) | u64::from(self[slot.plus(1)]) << 32
    }

    #[inline(always)]
    pub(crate) fn set_pair(&mut self, slot: Slot, value: u64) {
        self[slot] = value as u32;
        self[slot.plus(1)] = (value >> 32) as u32;
    }

    #[inline(always)]
    pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }

    /// Sets consecutive slots.
    #[inline(always)]
    pub(crate) fn set_all<const N: usize>(&mut self, slot: Slot, values: [u32; N]) {
        let first = usize::from(slot.0).min(256 - N);
        self.0[first..first + N].copy_from_slice(&values);
    }
}

impl Index<Slot> for Scalars {
    type Output = u32;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &u32 {
        &self.0[usize::from(slot.0)]
    }
}

impl IndexMut<Slot> for Scalars {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut u32 {
        &mut self.0[usize::from(slot.0)]
    }
}
