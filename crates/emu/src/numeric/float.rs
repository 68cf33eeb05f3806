//! One interface to `f16`, `bf16`, `f32` and `f64`, so that a function on floats is written once for all widths.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Sub};

use super::Format;

/// An IEEE float whose operators round to nearest and keep denormals.
pub(crate) trait Float:
    Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    const FORMAT: Format;
    const SIGN: u64 = 1 << (Self::FORMAT.bits() - 1);
    const SMALLEST_NORMAL: u64 = 1 << Self::FORMAT.mantissa_bits;
    const INFINITY: u64 = Self::SIGN - Self::SMALLEST_NORMAL;
    const QUIET: u64 = Self::SMALLEST_NORMAL >> 1;

    /// The encoding, zero-extended.
    fn code(self) -> u64;
    fn from_code(code: u64) -> Self;
    fn to_f64(self) -> f64;
    fn from_f64(value: f64) -> Self;

    /// The NaN that an invalid operation gives.
    #[inline(always)]
    fn invalid() -> Self {
        Self::from_code(Self::SIGN | Self::INFINITY | Self::QUIET)
    }

    #[inline(always)]
    fn magnitude(self) -> u64 {
        self.code() & (Self::SIGN - 1)
    }

    /// The exponent as it is stored, with its bias.
    #[inline(always)]
    fn exponent_field(self) -> i32 {
        (self.magnitude() >> Self::FORMAT.mantissa_bits) as i32
    }

    #[inline(always)]
    fn is_negative(self) -> bool {
        self.code() & Self::SIGN != 0
    }

    #[inline(always)]
    fn is_zero(self) -> bool {
        self.magnitude() == 0
    }

    #[inline(always)]
    fn is_infinite(self) -> bool {
        self.magnitude() == Self::INFINITY
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.magnitude() > Self::INFINITY
    }

    #[inline(always)]
    fn is_signaling(self) -> bool {
        self.is_nan() & (self.code() & Self::QUIET == 0)
    }

    /// Applies the GPU's rule for NaNs to a result. The first NaN among the sources is passed on, and any other NaN
    /// comes from an invalid operation. A signaling NaN becomes quiet only in IEEE mode.
    #[inline(always)]
    fn with_nans_of<const N: usize>(self, sources: [Self; N], ieee: bool) -> Self {
        let mut result = if self.is_nan() { Self::invalid() } else { self };
        for source in sources.into_iter().rev() {
            result = if source.is_nan() { source } else { result };
        }
        if ieee { result.quieted() } else { result }
    }

    /// Makes a signaling NaN quiet, and leaves other values alone.
    #[inline(always)]
    fn quieted(self) -> Self {
        Self::from_code(self.code() | if self.is_nan() { Self::QUIET } else { 0 })
    }

    /// Replaces a denormal with the zero of its sign.
    #[inline(always)]
    fn flushed(self) -> Self {
        if self.magnitude() < Self::SMALLEST_NORMAL { Self::from_code(self.code() & Self::SIGN) } else { self }
    }

    #[inline(always)]
    fn with_sign(self, negative: bool) -> Self {
        Self::from_code(self.magnitude() | if negative { Self::SIGN } else { 0 })
    }
}

/// A float for which the host has arithmetic of its own.
pub(crate) trait HostFloat: Float + Default + Div<Output = Self> {
    fn from_f32(value: f32) -> Self;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn sqrt(self) -> Self;
    fn trunc(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn round_ties_even(self) -> Self;
}

macro_rules! host_float {
    ($float:ty, $bits:ty, $format:expr) => {
        impl Float for $float {
            const FORMAT: Format = $format;

            #[inline(always)]
            fn code(self) -> u64 {
                self.to_bits().into()
            }
            #[inline(always)]
            fn from_code(code: u64) -> Self {
                Self::from_bits(code as $bits)
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
        }

        impl HostFloat for $float {
            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                value.into()
            }
            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                <$float>::mul_add(self, factor, addend)
            }

            host_float!($float: sqrt trunc floor ceil round_ties_even);
        }
    };
    ($float:ty: $($method:ident)*) => {$(
        #[inline(always)]
        fn $method(self) -> Self {
            <$float>::$method(self)
        }
    )*};
}

host_float!(f32, u32, Format::F32);
host_float!(f64, u64, Format::F64);

/// IEEE half precision. The `half` crate branches in its conversions, and rounds twice from `f64`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct F16(pub u16);

impl F16 {
    #[inline(always)]
    pub(crate) fn to_f32(self) -> f32 {
        let shifted = u32::from(self.0 & 0x7fff) << 13;
        let rebiased = shifted + (112 << 23);
        // Subtracting 2^-14 normalises a denormal without the host's slow denormal arithmetic.
        let denormal = (f32::from_bits(rebiased + (1 << 23)) - f32::from_bits(113 << 23)).to_bits();
        let finite = if shifted < 1 << 23 { denormal } else { rebiased };
        let magnitude = if shifted >= 31 << 23 { shifted | 255 << 23 } else { finite };
        f32::from_bits(magnitude | u32::from(self.0 & 0x8000) << 16)
    }

    #[inline(always)]
    pub(crate) fn from_f32(value: f32) -> Self {
        let magnitude = value.to_bits() & 0x7fff_ffff;
        // The last place of 0.5 is that of a denormal half, so the addition does the rounding.
        let denormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
        let normal = (magnitude + 0xfff + (magnitude >> 13 & 1)).wrapping_sub(112 << 23) >> 13;
        let number = if magnitude < 113 << 23 { denormal } else { normal.min(0x7c00) };
        let code = if value.is_nan() { 0x7e00 | magnitude >> 13 & 0x3ff } else { number };
        Self((code | value.to_bits() >> 16 & 0x8000) as u16)
    }
}

/// The upper half of an `f32`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bf16(pub u16);

impl Bf16 {
    #[inline(always)]
    pub(crate) fn to_f32(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }

    #[inline(always)]
    pub(crate) fn from_f32(value: f32) -> Self {
        let bits = value.to_bits();
        let rounded = if value.is_nan() { bits | 1 << 22 } else { bits + 0x7fff + (bits >> 16 & 1) };
        Self((rounded >> 16) as u16)
    }

    #[inline(always)]
    pub(crate) fn truncating(value: f32) -> Self {
        Self((value.to_bits() >> 16) as u16)
    }
}

/// Moves a rounded `f32` to its odd neighbour on the side of `error`, if it was inexact and is even. A later
/// rounding to a narrower format then gives what rounding the exact value would.
#[inline(always)]
fn to_odd(rounded: f32, error: f64) -> f32 {
    let bits = rounded.to_bits();
    let inexact = error.abs() > 0.0;
    let too_large = inexact & (error.is_sign_negative() != rounded.is_sign_negative());
    f32::from_bits(bits.wrapping_sub(too_large.into()) | u32::from(inexact))
}

// Sums and products go through f32, which has more than twice the precision: rounding twice then does no harm.
macro_rules! narrow_float {
    ($float:ident, $format:expr) => {
        impl Float for $float {
            const FORMAT: Format = $format;

            #[inline(always)]
            fn code(self) -> u64 {
                self.0.into()
            }
            #[inline(always)]
            fn from_code(code: u64) -> Self {
                Self(code as u16)
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.to_f32().into()
            }
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                let rounded = value as f32;
                Self::from_f32(to_odd(rounded, value - f64::from(rounded)))
            }
        }

        impl PartialEq for $float {
            #[inline(always)]
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl PartialOrd for $float {
            #[inline(always)]
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                self.to_f32().partial_cmp(&other.to_f32())
            }
        }

        impl Neg for $float {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                Self(self.0 ^ 0x8000)
            }
        }

        narrow_float!($float, Add add +, Sub sub -, Mul mul *);
    };
    ($float:ident, $($operator:ident $method:ident $symbol:tt),*) => {$(
        impl $operator for $float {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_f32(self.to_f32() $symbol other.to_f32())
            }
        }
    )*};
}

narrow_float!(F16, Format::F16);
narrow_float!(Bf16, Format::BF16);
