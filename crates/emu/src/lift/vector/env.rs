//! What is known about an instruction when it is lifted.

use wavetap_isa::{Chip, Generation, Modifier};

use crate::lift::Lifter;
use crate::numeric::{Float, Format, Rounding};
use crate::state::{Mode, Precision};

/// MODE and the instruction's modifiers. Bit `n` of a modifier is for source `n`.
#[derive(Clone, Copy, Debug)]
pub(in crate::lift) struct Env {
    pub(in crate::lift) chip: Chip,
    /// On gfx12, IEEE and DX10_CLAMP read as set.
    pub(in crate::lift) mode: Mode,
    pub(in crate::lift) clamp: bool,
    /// Bit 3 is for the destination.
    pub(in crate::lift) op_sel: u8,
    pub(in crate::lift) op_sel_hi: u8,
    pub(in crate::lift) neg: u8,
    pub(in crate::lift) neg_hi: u8,
    pub(in crate::lift) abs: u8,
    /// The instruction is one half of a VOPD.
    pub(in crate::lift) dual: bool,
}

impl Env {
    pub(in crate::lift) fn of(lifter: &Lifter) -> Self {
        use Modifier::*;
        let bits =
            |modifiers: &[Modifier]| modifiers.iter().rev().fold(0, |all, &one| all << 1 | u8::from(lifter.has(one)));
        let implied = if lifter.generation() >= Generation::Gfx12 { Mode::IEEE | Mode::DX10_CLAMP } else { 0 };
        Self {
            chip: lifter.chip(),
            mode: Mode(lifter.mode().0 | implied),
            clamp: lifter.has(Clamp),
            op_sel: bits(&[OpSel0, OpSel1, OpSel2, OpSelDst]),
            // `v_pk_fmac_f16` is packed, but its encoding has no selectors.
            op_sel_hi: if lifter.inst.obeys(OpSelHi0) { bits(&[OpSelHi0, OpSelHi1, OpSelHi2]) } else { 7 },
            neg: bits(&[Neg0, Neg1, Neg2]),
            neg_hi: bits(&[NegHi0, NegHi1, NegHi2]),
            abs: bits(&[Abs0, Abs1, Abs2]),
            dual: false,
        }
    }

    /// Whether signaling NaNs become quiet.
    #[inline(always)]
    pub(super) fn is_ieee(self) -> bool {
        self.mode.has(Mode::IEEE)
    }

    /// How MODE says to round a result of this format.
    #[inline(always)]
    pub(super) fn rounding(self, format: Format) -> Rounding {
        let saturate = format == Format::F16 && self.mode.has(Mode::FP16_OVERFLOW);
        let precision = precision_of(format);
        Rounding { direction: self.mode.rounding(precision), saturate, flush: self.mode.flushes_outputs(precision) }
    }

    /// A source as it reaches the result: a signaling NaN is made quiet only in IEEE mode.
    #[inline(always)]
    pub(super) fn passed_on<F: Float>(self, value: F) -> F {
        if self.is_ieee() { value.quieted() } else { value }
    }

    /// Applies MODE's rule for denormal sources.
    #[inline(always)]
    pub(super) fn as_input<F: Float>(self, value: F) -> F {
        if self.mode.flushes_inputs(precision_of(F::FORMAT)) { value.flushed() } else { value }
    }

    /// The same for a result.
    #[inline(always)]
    pub(super) fn as_output<F: Float>(self, value: F) -> F {
        if self.mode.flushes_outputs(precision_of(F::FORMAT)) { value.flushed() } else { value }
    }
}

/// Which of MODE's fields govern a format.
#[inline(always)]
pub(super) fn precision_of(format: Format) -> Precision {
    if format.bits() == 32 { Precision::Single } else { Precision::HalfOrDouble }
}
