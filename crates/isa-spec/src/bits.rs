//! Where a field's value lies in an instruction.

use crate::error::{Result, fail, number};

/// `width` bits that start at bit `from` of the instruction and at bit `to` of the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    pub from: u32,
    pub width: u32,
    pub to: u32,
}

/// The position of a field. Its value is its pieces joined, with the bits of `flip` inverted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bits {
    pub pieces: Vec<Piece>,
    pub flip: u32,
    pub width: u32,
}

impl Bits {
    pub(crate) fn parse(text: &str) -> Result<Bits> {
        if let Some(constant) = text.strip_prefix('#') {
            return Ok(Bits { flip: number(constant)?, ..Bits::default() });
        }
        let mut bits = Bits::default();
        for piece in text.rsplit(',') {
            if piece == "_" {
                bits.width += 1;
                continue;
            }
            let range = piece.trim_start_matches('~');
            let (high, low) = range.split_once(':').unwrap_or((range, range));
            let (high, low) = (number(high)?, number(low)?);
            if high < low || high / 32 != low / 32 || high > 127 {
                return fail(format!("`{piece}` is not a range of bits within one word"));
            }
            bits.flip |= u32::from(range != piece) << bits.width;
            bits.pieces.push(Piece { from: low, width: high - low + 1, to: bits.width });
            bits.width += high - low + 1;
        }
        Ok(bits)
    }

    /// The instruction's bits that belong to the field.
    pub fn mask(&self) -> u128 {
        self.pieces.iter().fold(0, |mask, piece| mask | ((1 << piece.width) - 1) << piece.from)
    }

    pub fn get(&self, instruction: u128) -> u32 {
        let piece = |piece: &Piece| (((instruction >> piece.from) & ((1 << piece.width) - 1)) as u32) << piece.to;
        self.pieces.iter().map(piece).fold(self.flip, |value, piece| value ^ piece)
    }

    /// `instruction` with as much of `value` in the field as fits.
    pub fn set(&self, instruction: u128, value: u32) -> u128 {
        let piece =
            |piece: &Piece| (u128::from((value ^ self.flip) >> piece.to) & ((1 << piece.width) - 1)) << piece.from;
        self.pieces.iter().map(piece).fold(instruction & !self.mask(), |bits, piece| bits | piece)
    }

    pub fn can_hold(&self, value: u32) -> bool {
        self.get(self.set(0, value)) == value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_join_highest_first() {
        let bits = Bits::parse("55:49,~56").unwrap();
        assert_eq!(bits.get(3 << 49), 7);
        assert_eq!(bits.set(0, 6), 3 << 49 | 1 << 56);
        let pair = Bits::parse("5:0,_").unwrap();
        assert!(pair.can_hold(126) && !pair.can_hold(3) && !pair.can_hold(128));
        assert!(Bits::parse("35:28").is_err());
    }
}
