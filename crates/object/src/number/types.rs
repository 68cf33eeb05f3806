//! The types of scalars and of the elements of arrays.

use std::fmt;

use half::{bf16, f16};

use super::parse_integer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Unsigned,
    Signed,
    Float,
    Bfloat,
}

/// A type such as `u8` or `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberType {
    name: &'static str,
    /// NumPy's spelling. It has no bfloat16, so those are saved as their bits.
    pub numpy: &'static str,
    class: Class,
    /// Its size in bytes.
    pub size: usize,
}

const fn row(name: &'static str, numpy: &'static str, class: Class, size: usize) -> NumberType {
    NumberType { name, numpy, class, size }
}

const TYPES: [NumberType; 12] = [
    row("u8", "|u1", Class::Unsigned, 1),
    row("u16", "<u2", Class::Unsigned, 2),
    row("u32", "<u4", Class::Unsigned, 4),
    row("u64", "<u8", Class::Unsigned, 8),
    row("i8", "|i1", Class::Signed, 1),
    row("i16", "<i2", Class::Signed, 2),
    row("i32", "<i4", Class::Signed, 4),
    row("i64", "<i8", Class::Signed, 8),
    row("f16", "<f2", Class::Float, 2),
    row("f32", "<f4", Class::Float, 4),
    row("f64", "<f8", Class::Float, 8),
    row("bf16", "<u2", Class::Bfloat, 2),
];

impl NumberType {
    /// `u8`
    pub const BYTE: Self = TYPES[0];

    /// The type with this name, such as `bf16`.
    pub fn named(name: &str) -> Option<Self> {
        TYPES.into_iter().find(|ty| ty.name == name)
    }

    /// The type with this NumPy description, such as `<f4`.
    pub fn from_numpy(description: &str) -> Option<Self> {
        TYPES.into_iter().find(|ty| ty.numpy == description)
    }

    /// The unsigned integer of this many bytes.
    pub fn unsigned(size: usize) -> Option<Self> {
        TYPES.into_iter().find(|ty| ty.size == size)
    }

    /// Whether passing an array of this type to a kernel that expects `wanted` is a mistake, rather than a deliberate
    /// reinterpretation of its bits.
    ///
    /// Bytes and unsigned integers often hold the raw bits of another type, so they are accepted on either side. The
    /// exception is a 64-bit array for a narrower unsigned type: 64 bits are NumPy's default, and so more likely a
    /// mistake.
    pub fn is_misread_as(self, wanted: Self) -> bool {
        let holds_raw_bits = self.size == 1 || self.class == Class::Unsigned;
        let takes_raw_bits = wanted.class == Class::Unsigned && (self.size < 8 || wanted.size == 8);
        !holds_raw_bits && !takes_raw_bits && self != wanted
    }

    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        !matches!(self.class, Class::Signed | Class::Unsigned)
    }

    /// The type's name in NumPy, such as `float32`.
    pub fn numpy_name(self) -> String {
        let kind = match self.class {
            Class::Float => "float",
            Class::Signed => "int",
            Class::Unsigned | Class::Bfloat => "uint",
        };
        format!("{kind}{}", 8 * self.size)
    }

    /// The bytes of a number, if it is one that the type can hold. A float is rounded to the nearest.
    pub fn parse(self, text: &str) -> Option<Vec<u8>> {
        let bits = 8 * self.size as u32;
        let value: u64 = match (self.class, self.size) {
            (Class::Unsigned, _) => parse_integer::<i128>(text).filter(|value| value >> bits == 0)? as u64,
            // Hexadecimal gives the raw bits, so `0xfffe` is a valid `i16`, and means -2.
            (Class::Signed, _) if text.starts_with("0x") || text.starts_with("0X") => {
                parse_integer::<i128>(text).filter(|value| value >> bits == 0)? as u64
            }
            (Class::Signed, _) => {
                parse_integer::<i128>(text).filter(|value| matches!(value >> (bits - 1), 0 | -1))? as u64
            }
            (Class::Bfloat, _) => bf16::from_f32(rounded_to_odd(parse_double(text)?)).to_bits().into(),
            (Class::Float, 2) => f16::from_f32(rounded_to_odd(parse_double(text)?)).to_bits().into(),
            (Class::Float, 4) => text.parse().ok().or_else(|| Some(parse_double(text)? as f32))?.to_bits().into(),
            (Class::Float, _) => parse_double(text)?.to_bits(),
        };
        let bytes = value.to_le_bytes()[..self.size].to_vec();
        let overflowed = self.show(&bytes).ends_with("inf") && !text.to_ascii_lowercase().contains("inf");
        (!overflowed).then_some(bytes)
    }

    /// Widens a little-endian number to 64 bits. A signed integer is sign-extended, and any other type is
    /// zero-extended.
    pub fn extend(self, bytes: &[u8]) -> u64 {
        let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        let unused = 64 - 8 * self.size;
        if self.class == Class::Signed { ((value << unused) as i64 >> unused) as u64 } else { value }
    }

    /// Prints a little-endian number, with enough digits to parse it back exactly.
    pub fn show(self, bytes: &[u8]) -> String {
        let value = self.extend(bytes);
        let text = match (self.class, self.size) {
            (Class::Unsigned, _) => value.to_string(),
            (Class::Signed, _) => (value as i64).to_string(),
            (Class::Bfloat, _) => format!("{:?}", bf16::from_bits(value as u16).to_f32()),
            (Class::Float, 2) => format!("{:?}", f16::from_bits(value as u16).to_f32()),
            (Class::Float, 4) => format!("{:?}", f32::from_bits(value as u32)),
            (Class::Float, _) => format!("{:?}", f64::from_bits(value)),
        };
        text.strip_suffix(".0").map(str::to_owned).unwrap_or(text)
    }
}

impl fmt::Display for NumberType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Decimal, or hexadecimal as `%a` prints it in C.
fn parse_double(text: &str) -> Option<f64> {
    text.parse().ok().or_else(|| hexf_parse::parse_hexf64(text, false).ok())
}

/// Converts to `f32` with round-to-odd, so that rounding the result to 16 bits gives the same as rounding `value`
/// directly.
fn rounded_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if !nearest.is_finite() || f64::from(nearest) == value || nearest.to_bits() & 1 == 1 {
        nearest
    } else if f64::from(nearest) < value {
        nearest.next_up()
    } else {
        nearest.next_down()
    }
}

#[cfg(test)]
mod tests {
    use super::NumberType;

    fn parse(ty: &str, text: &str) -> Option<Vec<u8>> {
        NumberType::named(ty).unwrap().parse(text)
    }

    #[test]
    fn integers_must_fit() {
        assert_eq!(parse("i8", "-128"), Some(vec![0x80]));
        assert_eq!(parse("u16", "0xbeef"), Some(vec![0xef, 0xbe]));
        assert_eq!(parse("u64", "18446744073709551615"), Some(vec![0xff; 8]));
        for (ty, text) in [("i8", "128"), ("u8", "256"), ("u32", "-1"), ("i32", "1.5"), ("u8", ""), ("i8", "--1")] {
            assert_eq!(parse(ty, text), None, "{ty}:{text}");
        }
    }

    #[test]
    fn hexadecimal_reads_as_in_c() {
        assert_eq!(parse("i16", "0xfffe"), parse("i16", "-2"));
        assert_eq!(parse("f32", "-0x1.8p3"), Some((-12f32).to_le_bytes().into()));
        assert_eq!((parse("i16", "0x10000"), parse("f32", "0x3f800000")), (None, None));
    }

    #[test]
    fn halves_are_rounded_once() {
        // 1 + 2^-11 lies halfway between two halves, and single precision cannot tell the second value from it.
        assert_eq!(parse("f16", "1.00048828125"), Some(vec![0x00, 0x3c]));
        assert_eq!(parse("f16", "1.00048828126"), Some(vec![0x01, 0x3c]));
    }

    #[test]
    fn a_float_that_overflows_is_refused_but_infinity_is_accepted() {
        assert_eq!(parse("f16", "70000"), None);
        assert_eq!(parse("f16", "-inf"), Some(vec![0x00, 0xfc]));
    }
}
