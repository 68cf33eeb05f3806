//! Binary floating-point formats from 4 to 64 bits, and the one routine that rounds to them.

use std::sync::LazyLock;

/// Which neighbour an inexact result becomes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Direction {
    #[default]
    NearestEven,
    Up,
    Down,
    TowardZero,
    /// Adds this random fraction of the last place to the magnitude, then truncates.
    Stochastic(u32),
}

impl Direction {
    /// Decodes one of the two-bit fields of `MODE.FP_ROUND`.
    pub(crate) fn from_field(field: u32) -> Self {
        [Self::NearestEven, Self::Up, Self::Down, Self::TowardZero][field as usize & 3]
    }
}

/// How a result is fitted into its format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rounding {
    pub direction: Direction,
    /// An overflow gives the largest finite value, as `MODE.FP16_OVFL` asks.
    pub saturate: bool,
    /// A result becomes zero if it is below the smallest normal number when rounded to the format's full precision.
    /// That includes some results which, as denormals, would be rounded up to that number.
    pub flush: bool,
}

impl Rounding {
    pub(crate) const NEAREST: Self = Self::toward(Direction::NearestEven);
    pub(crate) const TOWARD_ZERO: Self = Self::toward(Direction::TowardZero);

    /// Rounding that neither saturates nor flushes.
    pub(crate) const fn toward(direction: Direction) -> Self {
        Self { direction, saturate: false, flush: false }
    }

    /// Whether the host's arithmetic rounds normal results in this way.
    #[inline(always)]
    pub(crate) fn is_usual(self) -> bool {
        self.direction == Direction::NearestEven && !self.saturate
    }
}

/// The encodings that a format gives up for values other than numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    /// The top exponent holds the infinities and the NaNs.
    Ieee,
    /// The largest magnitude is NaN, and there is no infinity.
    TopIsNan,
    /// What would be -0 is the only NaN, and there is no infinity (FNUZ).
    MinusZeroIsNan,
    /// Every encoding is a number.
    None,
}

/// A finite value, `significand * 2^exponent`. An inexact one has its lowest bit set, far below where it is rounded.
#[derive(Clone, Copy, Debug)]
pub(super) struct Real {
    pub negative: bool,
    pub significand: u128,
    pub exponent: i32,
}

impl Real {
    pub(super) fn of(value: f64) -> Self {
        let bits = value.to_bits();
        let (field, fraction) = ((bits >> 52 & 0x7ff) as i32, bits & ((1 << 52) - 1));
        let significand = fraction | u64::from(field != 0) << 52;
        Self { negative: value.is_sign_negative(), significand: significand.into(), exponent: field.max(1) - 1075 }
    }

    /// The exponent of the highest set bit.
    pub(super) fn magnitude(self) -> i32 {
        self.exponent + 127 - self.significand.leading_zeros() as i32
    }

    /// The significand in units of `2^exponent`. Bits that fall off the end leave the lowest bit set.
    pub(super) fn in_units(self, exponent: i32) -> u128 {
        match u32::try_from(exponent - self.exponent) {
            Ok(128..) => (self.significand != 0).into(),
            Ok(right) => self.significand >> right | u128::from(self.significand & ((1 << right) - 1) != 0),
            Err(_) => self.significand << (self.exponent - exponent),
        }
    }
}

/// A sign bit, an exponent and a mantissa, with denormals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    pub exponent_bits: u32,
    pub mantissa_bits: u32,
    pub bias: i32,
    specials: Specials,
}

impl Format {
    pub(crate) const F64: Self = Self::new(11, 52, 1023, Specials::Ieee);
    pub(crate) const F32: Self = Self::new(8, 23, 127, Specials::Ieee);
    pub(crate) const F16: Self = Self::new(5, 10, 15, Specials::Ieee);
    pub(crate) const BF16: Self = Self::new(8, 7, 127, Specials::Ieee);
    pub(crate) const FP8: Self = Self::new(4, 3, 7, Specials::TopIsNan);
    pub(crate) const BF8: Self = Self::new(5, 2, 15, Specials::Ieee);
    pub(crate) const FP8_FNUZ: Self = Self::new(4, 3, 8, Specials::MinusZeroIsNan);
    pub(crate) const BF8_FNUZ: Self = Self::new(5, 2, 16, Specials::MinusZeroIsNan);
    pub(crate) const FP6: Self = Self::new(2, 3, 1, Specials::None);
    pub(crate) const BF6: Self = Self::new(3, 2, 3, Specials::None);
    pub(crate) const FP4: Self = Self::new(2, 1, 1, Specials::None);

    const fn new(exponent_bits: u32, mantissa_bits: u32, bias: i32, specials: Specials) -> Self {
        Self { exponent_bits, mantissa_bits, bias, specials }
    }

    /// The width of an encoded value.
    pub(crate) const fn bits(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    /// The FNUZ counterpart of an 8-bit OCP format, which gfx942 uses in its place. Other formats have none.
    pub(crate) fn fnuz(self) -> Self {
        match self {
            Self::FP8 => Self::FP8_FNUZ,
            Self::BF8 => Self::BF8_FNUZ,
            other => other,
        }
    }

    const fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    const fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.sign() - (1 << self.mantissa_bits) - 1,
            Specials::TopIsNan => self.sign() - 2,
            Specials::MinusZeroIsNan | Specials::None => self.sign() - 1,
        }
    }

    /// The value of the low [`bits`](Self::bits) of `code`. Every format is a subset of `f64`, so this is exact.
    #[inline]
    pub(crate) fn decode(self, code: u64) -> f64 {
        if self == Self::F64 {
            return f64::from_bits(code);
        }
        let (negative, magnitude) = (code & self.sign() != 0, code & (self.sign() - 1));
        let (field, fraction) = (magnitude >> self.mantissa_bits, magnitude & ((1 << self.mantissa_bits) - 1));
        let value = if magnitude > self.largest() {
            let quiet = u64::from(fraction != 0) << 51;
            f64::from_bits(f64::INFINITY.to_bits() | quiet | fraction << (52 - self.mantissa_bits))
        } else if self.specials == Specials::MinusZeroIsNan && negative && magnitude == 0 {
            f64::NAN
        } else {
            let significand = fraction | u64::from(field != 0) << self.mantissa_bits;
            significand as i64 as f64 * power_of_two(field.max(1) as i32 - self.bias - self.mantissa_bits as i32)
        };
        f64::from_bits(value.to_bits() | u64::from(negative) << 63)
    }

    /// The value of each code of a format of 8 bits or fewer.
    pub(crate) fn values(self) -> &'static [f64; 256] {
        const SMALL: [Format; 7] =
            [Format::FP8, Format::BF8, Format::FP8_FNUZ, Format::BF8_FNUZ, Format::FP6, Format::BF6, Format::FP4];
        static TABLES: LazyLock<[[f64; 256]; 7]> =
            LazyLock::new(|| SMALL.map(|format| std::array::from_fn(|code| format.decode(code as u64))));
        &TABLES[SMALL.iter().position(|&small| small == self).expect("only small formats are looked up")]
    }

    /// Replaces a value that is denormal in this format with the zero of its sign.
    #[inline(always)]
    pub(crate) fn flushed(self, value: f64) -> f64 {
        if value.abs() < power_of_two(1 - self.bias) { 0f64.copysign(value) } else { value }
    }

    /// Rounds `value` to this format. A NaN becomes a quiet one, or the largest value where there is none.
    pub(crate) fn encode(self, value: f64, rounding: Rounding) -> u64 {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        if value.is_finite() {
            self.round(Real::of(value), rounding)
        } else if value.is_infinite() {
            // Saturation spares a true infinity only in the wider formats.
            sign | if rounding.saturate && self.bits() <= 8 { self.largest() } else { self.beyond_range() }
        } else if self.specials == Specials::Ieee {
            let payload = (value.to_bits() & ((1 << 52) - 1) | 1 << 51) >> (52 - self.mantissa_bits);
            sign | self.beyond_range() | payload
        } else {
            sign | self.beyond_range()
        }
    }

    /// Infinity, or failing that NaN, or failing that the largest value.
    fn beyond_range(self) -> u64 {
        self.largest() + u64::from(self.specials != Specials::None)
    }

    pub(super) fn round(self, value: Real, rounding: Rounding) -> u64 {
        let sign = if value.negative { self.sign() } else { 0 };
        let away = match rounding.direction {
            Direction::NearestEven | Direction::Stochastic(_) => true,
            Direction::Up => !value.negative,
            Direction::Down => value.negative,
            Direction::TowardZero => false,
        };
        let round = |value| self.round_magnitude(value, rounding.direction, away);
        // Twice a value just below the normal range is inside it, where it is rounded to the full precision.
        let is_tiny = || round(Real { exponent: value.exponent + 1, ..value }) < 2 << self.mantissa_bits;
        let magnitude = if value.significand == 0 || rounding.flush && is_tiny() { 0 } else { round(value) };
        if magnitude > self.largest().into() {
            sign | if away && !rounding.saturate { self.beyond_range() } else { self.largest() }
        } else if magnitude == 0 && self.specials == Specials::MinusZeroIsNan {
            0
        } else {
            sign | magnitude as u64
        }
    }

    /// The encoded magnitude, as if the exponent field had no upper limit.
    fn round_magnitude(self, value: Real, direction: Direction, away: bool) -> u128 {
        let field = (value.magnitude() + self.bias).max(1);
        let last_place = field - self.bias - self.mantissa_bits as i32;
        let fixed = value.in_units(last_place - 32);
        let (kept, dropped) = (fixed >> 32, fixed as u32);
        let carry = match direction {
            Direction::NearestEven => dropped | (kept as u32 & 1) > 1 << 31,
            Direction::Stochastic(random) => {
                // The adder is as wide as the part of an f32 mantissa that this format lacks.
                let unused = 9 + self.mantissa_bits;
                (dropped >> unused << unused).checked_add(random).is_none()
            }
            _ => away && dropped != 0,
        };
        // The hidden bit of `kept` makes up the field's missing 1, and a carry out of the mantissa runs on into it.
        (((field - 1) as u128) << self.mantissa_bits) + kept + u128::from(carry)
    }
}

/// `2^exponent`, for an exponent in the normal range of `f64`.
#[inline(always)]
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The factor that an 8-bit block scale (E8M0) stands for.
#[inline(always)]
pub(crate) fn block_scale(code: u8) -> f64 {
    if code == 0xff { f64::NAN } else { power_of_two(i32::from(code) - 127) }
}
