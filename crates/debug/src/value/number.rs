//! Converts integers and floats from and to bytes, and prints them as GDB does.

use half::{bf16, f16};

use super::strings::character;

/// An output format, which the letter after `print/` or `x/` selects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Format {
    #[default]
    Natural,
    Hex,
    Decimal,
    Unsigned,
    Octal,
    Binary,
    Char,
    Float,
    Address,
    ZeroHex,
}

impl Format {
    pub(crate) fn from_letter(letter: char) -> Option<Self> {
        Some(match letter {
            'x' => Self::Hex,
            'd' => Self::Decimal,
            'u' => Self::Unsigned,
            'o' => Self::Octal,
            't' => Self::Binary,
            'c' => Self::Char,
            'f' => Self::Float,
            'a' => Self::Address,
            'z' => Self::ZeroHex,
            _ => return None,
        })
    }

    /// Prints bytes as an integer.
    pub(super) fn integer(self, bytes: &[u8], is_signed: bool) -> String {
        let bits = unsigned(bytes);
        match self {
            Self::Hex | Self::Address => format!("{bits:#x}"),
            Self::ZeroHex => format!("0x{bits:0digits$x}", digits = 2 * bytes.len()),
            Self::Octal if bits == 0 => "0".into(),
            Self::Octal => format!("0{bits:o}"),
            Self::Binary => format!("{bits:b}"),
            Self::Char => format!("{} {}", Self::Natural.integer(&[bits as u8], is_signed), character(bits as u8)),
            Self::Decimal => signed(bytes).to_string(),
            Self::Natural | Self::Float if is_signed => signed(bytes).to_string(),
            Self::Natural | Self::Float | Self::Unsigned => bits.to_string(),
        }
    }
}

/// One unit of memory as `x` prints it.
pub(crate) fn format_unit(bytes: &[u8], format: Format) -> String {
    match (format, FloatFormat::of("", bytes.len())) {
        (Format::Float, Some(float)) => float.print(bytes),
        (Format::Hex | Format::Natural, _) => Format::ZeroHex.integer(bytes, true),
        (Format::Binary, _) => format!("{:0digits$b}", unsigned(bytes), digits = 8 * bytes.len()),
        _ => format.integer(bytes, true),
    }
}

/// The little-endian number in `bytes`, of which at most sixteen are used.
pub(crate) fn unsigned(bytes: &[u8]) -> u128 {
    bytes.iter().take(16).rev().fold(0, |number, &byte| number << 8 | u128::from(byte))
}

pub(super) fn signed(bytes: &[u8]) -> i128 {
    extend(unsigned(bytes), 8 * bytes.len().clamp(1, 16) as u32, true)
}

/// Sign-extends or zero-extends the low `width` bits.
pub(super) fn extend(bits: u128, width: u32, is_signed: bool) -> i128 {
    let (spare, high) = (128 - width, bits << (128 - width));
    if is_signed { high.cast_signed() >> spare } else { (high >> spare).cast_signed() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FloatFormat {
    BFloat16,
    Half,
    Single,
    Double,
}

impl FloatFormat {
    pub(super) fn of(name: &str, size: usize) -> Option<Self> {
        match size {
            2 if name.contains("bf16") => Some(Self::BFloat16),
            2 => Some(Self::Half),
            4 => Some(Self::Single),
            8 => Some(Self::Double),
            _ => None,
        }
    }

    pub(super) fn name(self) -> &'static str {
        ["__bf16", "_Float16", "float", "double"][self as usize]
    }

    pub(super) fn size(self) -> usize {
        [2, 2, 4, 8][self as usize]
    }

    fn fraction_bits(self) -> u32 {
        [7, 10, 23, 52][self as usize]
    }

    /// The number of decimal digits needed to tell all values of this format apart.
    fn digits(self) -> usize {
        [4, 5, 9, 17][self as usize]
    }

    pub(super) fn decode(self, bytes: &[u8]) -> f64 {
        let bits = unsigned(bytes);
        match self {
            Self::BFloat16 => bf16::from_bits(bits as u16).to_f64(),
            Self::Half => f16::from_bits(bits as u16).to_f64(),
            Self::Single => f32::from_bits(bits as u32).into(),
            Self::Double => f64::from_bits(bits as u64),
        }
    }

    pub(super) fn encode(self, value: f64) -> Vec<u8> {
        match self {
            Self::BFloat16 => bf16::from_f32(rounded_to_odd(value)).to_le_bytes().into(),
            Self::Half => f16::from_f32(rounded_to_odd(value)).to_le_bytes().into(),
            Self::Single => (value as f32).to_le_bytes().into(),
            Self::Double => value.to_le_bytes().into(),
        }
    }

    pub(super) fn print(self, bytes: &[u8]) -> String {
        let (value, sign) = (self.decode(bytes).abs(), if signed(bytes) < 0 { "-" } else { "" });
        if value.is_nan() {
            format!("{sign}nan({:#x})", extend(unsigned(bytes), self.fraction_bits(), false))
        } else if value.is_infinite() {
            format!("{sign}inf")
        } else {
            format!("{sign}{}", format_general(value, self.digits()))
        }
    }
}

/// Rounds to `f32` with round-to-odd. Rounding the result to a 16-bit float is then the same as rounding `value`
/// directly.
fn rounded_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if f64::from(near) == value || !near.is_finite() {
        return near;
    }
    f32::from_bits((near.to_bits() - u32::from(f64::from(near).abs() > value.abs())) | 1)
}

/// Formats a number like C's `%.*g`.
fn format_general(value: f64, digits: usize) -> String {
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    let scientific = format!("{value:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: isize = exponent.parse().unwrap_or(0);
    match (digits - 1).checked_add_signed(-exponent) {
        Some(decimals) if exponent >= -4 => trimmed(&format!("{value:.decimals$}")),
        _ => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}
