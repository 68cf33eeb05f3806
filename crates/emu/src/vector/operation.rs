//! The operands of an operation that works on the whole wave.

use wavetap_isa::{Inst, Role};

use super::Env;
use crate::code::{Scalar, ScalarDestination};
use crate::wave::{Row, Slot, Wave};

/// Where an operand is.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Rows(Row),
    /// `wide` says whether it has 64 bits. Dwords beyond its own repeat them.
    Uniform {
        value: Scalar,
        wide: bool,
    },
}

/// An instruction with its operands resolved.
pub(crate) struct Operation {
    pub(crate) inst: Inst,
    pub(crate) env: Env,
    pub(super) places: [Option<Place>; Self::ROLES.len()],
    pub(super) scalar_destination: ScalarDestination,
    pub(super) active: Slot,
}

impl Operation {
    pub(super) const ROLES: [Role; 6] = [Role::Src0, Role::Src1, Role::Src2, Role::Dst, Role::ScaleA, Role::ScaleB];

    #[inline(always)]
    fn place(&self, role: Role) -> Option<Place> {
        self.places[Self::ROLES.iter().position(|&known| known == role)?]
    }

    /// The lanes to write: EXEC, less those that DPP disables.
    #[inline(always)]
    pub(crate) fn active(&self, wave: &Wave) -> u64 {
        wave.mask(self.active)
    }

    /// One dword of an operand in every lane. A missing operand reads as zero.
    #[inline(always)]
    pub(crate) fn read(&self, wave: &Wave, role: Role, dword: usize) -> [u32; 64] {
        match self.place(role) {
            Some(Place::Rows(first)) => wave.read(first.plus(dword)),
            Some(Place::Uniform { value, wide }) => {
                [(value.read(wave) >> if wide { dword % 2 * 32 } else { 0 }) as u32; 64]
            }
            None => [0; 64],
        }
    }

    /// Writes one dword of a vector operand in the lanes of `mask`.
    #[inline(always)]
    pub(crate) fn write(&self, wave: &mut Wave, role: Role, dword: usize, mask: u64, values: &[u32; 64]) {
        if let Some(Place::Rows(first)) = self.place(role) {
            wave.write(first.plus(dword), mask, values);
        }
    }

    /// The value of a scalar operand; of a vector one, lane 0.
    #[inline(always)]
    pub(crate) fn scalar(&self, wave: &Wave, role: Role) -> u64 {
        match self.place(role) {
            Some(Place::Rows(first)) => wave.row(first)[0].into(),
            Some(Place::Uniform { value, .. }) => value.read(wave),
            None => 0,
        }
    }

    /// Writes a scalar [`Role::Dst`].
    #[inline(always)]
    pub(crate) fn set_scalar(&self, wave: &mut Wave, value: u64) {
        self.scalar_destination.write(wave, value);
    }
}
