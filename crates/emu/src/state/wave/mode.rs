//! The MODE register.

use wavetap_isa::Generation;

use crate::numeric::Direction;

/// The width of a float, as far as MODE tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precision {
    Single,
    /// Half and double precision share their fields.
    HalfOrDouble,
}

/// A wave's MODE register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Mode(pub(crate) u32);

impl Mode {
    pub(crate) const DX10_CLAMP: u32 = 1 << 8;
    pub(crate) const IEEE: u32 = 1 << 9;
    /// Where EXCP_EN starts, before gfx12.
    pub(crate) const EXCEPTIONS_SHIFT: u32 = 12;
    pub(crate) const FP16_OVERFLOW: u32 = 1 << 23;
    /// gfx9 only: M0 is added to the numbers of vector registers.
    pub(crate) const GPR_INDEXING: u32 = 1 << 27;
    /// gfx9 only: vector instructions are skipped.
    pub(crate) const VSKIP: u32 = 1 << 28;
    /// All that gfx12 has left: rounding, denormals, `FP16_OVFL` and the prefetch of scalar data.
    const GFX12_BITS: u32 = 0x0180_00ff;

    /// The bits that `s_setreg` and a debugger can change.
    pub(crate) fn writable_bits(generation: Generation) -> u32 {
        match generation {
            Generation::Gfx9 => u32::MAX,
            Generation::Gfx10 | Generation::Gfx11 => !(Self::GPR_INDEXING | Self::VSKIP),
            _ => Self::GFX12_BITS,
        }
    }

    #[inline]
    fn field(self, first: u32, precision: Precision) -> u32 {
        self.0 >> (first + 2 * precision as u32) & 3
    }

    #[inline]
    pub(crate) fn rounding(self, precision: Precision) -> Direction {
        Direction::from_field(self.field(0, precision) as _)
    }

    #[inline]
    pub(crate) fn flushes_inputs(self, precision: Precision) -> bool {
        self.field(4, precision) & 1 == 0
    }

    #[inline]
    pub(crate) fn flushes_outputs(self, precision: Precision) -> bool {
        self.field(4, precision) & 2 == 0
    }

    /// This mode, but with denormal results flushed or kept.
    #[inline]
    pub(crate) fn with_outputs_flushed(self, precision: Precision, flush: bool) -> Self {
        let keep = 2 << (4 + 2 * precision as u32);
        Self(if flush { self.0 & !keep } else { self.0 | keep })
    }

    /// This mode, but rounding to nearest in every precision.
    pub(crate) fn rounding_to_nearest(self) -> Self {
        Self(self.0 & !0xf)
    }

    /// Whether any of `bits` is set. gfx12 has no IEEE and DX10_CLAMP bits, and behaves as if both were.
    #[inline]
    pub(crate) fn has(self, bits: u32) -> bool {
        self.0 & bits != 0
    }
}
