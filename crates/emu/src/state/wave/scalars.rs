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
    /// 0 or 1.
    pub(crate) const SCC: Self = Self(132);
    /// A slot that is never read.
    pub(crate) const DISCARD: Self = Self(134);
    /// How many different slots there are.
    pub(crate) const COUNT: usize = 256;

    pub(crate) const fn sgpr(number: u8) -> Self {
        Self(number)
    }

    pub(crate) const fn ttmp(number: u8) -> Self {
        Self(108 + number)
    }

    #[inline(always)]
    pub(crate) const fn plus(self, count: usize) -> Self {
        Self(self.0.wrapping_add(count as u8))
    }

    /// The first slot of the aligned pair that it is in.
    pub(crate) fn even(self) -> Self {
        Self(self.0 & !1)
    }

    /// For an SGPR, its number. Every other slot's is higher.
    pub(crate) fn number(self) -> usize {
        self.0.into()
    }
}

/// There is a value for every [`Slot`], so indexing needs no check.
#[derive(Clone, PartialEq)]
#[repr(transparent)]
pub(crate) struct Scalars([u32; Slot::COUNT]);

impl Scalars {
    pub(crate) fn new() -> Self {
        Self([0; Slot::COUNT])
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

    /// Sets consecutive slots.
    #[inline(always)]
    pub(crate) fn set_all<const N: usize>(&mut self, slot: Slot, values: [u32; N]) {
        let first = usize::from(slot.0).min(Slot::COUNT - N);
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
