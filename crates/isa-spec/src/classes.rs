//! Operand classes: the kinds of register and constant that an operand accepts. `signatures.txt` explains the letters.

use crate::error::{Result, fail};

/// A set of the letters in [`Classes::LETTERS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Classes(pub u16);

impl Classes {
    /// `wavetap-isa` numbers its classes in this order.
    pub const LETTERS: &str = "vasmenpikdoh";

    pub(crate) fn parse(letters: &str) -> Result<Classes> {
        letters.chars().try_fold(Classes(0), |classes, letter| match Self::LETTERS.contains(letter) {
            true => Ok(classes.with(letter, true)),
            false => fail(format!("`{letter}` is not an operand class")),
        })
    }

    fn bit(letter: char) -> u16 {
        Self::LETTERS.find(letter).map_or(0, |index| 1 << index)
    }

    pub fn has(self, letter: char) -> bool {
        self.0 & Self::bit(letter) != 0
    }

    pub fn with(self, letter: char, present: bool) -> Classes {
        Classes(if present { self.0 | Self::bit(letter) } else { self.0 & !Self::bit(letter) })
    }
}
