//! Parses and prints numbers as users type them in options and commands.

mod types;

pub use types::NumberType;

/// Reads an integer in decimal, or in hexadecimal after `0x`. `None` if it is malformed or does not fit `T`.
///
/// Every option and command that takes an integer reads it with this, so that all accept the same.
pub fn parse_integer<T: TryFrom<i128>>(text: &str) -> Option<T> {
    let text = text.trim();
    let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let hexadecimal = unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X"));
    let magnitude = hexadecimal.map_or_else(|| unsigned.parse(), |digits| u64::from_str_radix(digits, 16)).ok()?;
    T::try_from(sign * i128::from(magnitude)).ok()
}

#[cfg(test)]
mod tests {
    use super::parse_integer;

    #[test]
    fn both_bases_give_the_same_number() {
        for text in ["255", "0255", "0xff", "0XFF", " 255 "] {
            assert_eq!(parse_integer(text), Some(255u8), "{text}");
        }
        assert_eq!(parse_integer("-0x80"), Some(i8::MIN));
    }

    #[test]
    fn malformed_and_out_of_range_integers_are_refused() {
        for text in ["", "0x", "256", "0x100", "-1", "--1", "ff", "1.0"] {
            assert_eq!(parse_integer::<u8>(text), None, "{text}");
        }
    }
}
