//! The scalar types of the generated C, and their conversions.

use std::fmt;

/// A scalar type. It prints as the prelude names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Unsigned(u32),
    Signed(u32),
    Float(u32),
}

use Type::{Float, Signed, Unsigned};

impl Type {
    /// Every type, the common ones more than once.
    pub const WEIGHTED: [Self; 16] = [
        Unsigned(8),
        Unsigned(16),
        Unsigned(32),
        Unsigned(32),
        Unsigned(32),
        Unsigned(64),
        Signed(8),
        Signed(16),
        Signed(32),
        Signed(32),
        Signed(64),
        Float(16),
        Float(32),
        Float(32),
        Float(32),
        Float(64),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::WEIGHTED.into_iter().find(|candidate| candidate.to_string() == name)
    }

    pub fn bits(self) -> u32 {
        let (Unsigned(bits) | Signed(bits) | Float(bits)) = self;
        bits
    }

    pub fn unsigned(self) -> Self {
        Unsigned(self.bits())
    }

    /// The bits of `value`, as an unsigned integer.
    pub fn bits_of(self, value: &str) -> String {
        match self {
            Float(_) => format!("BITS({}, {value})", self.unsigned()),
            _ => format!("({}){value}", self.unsigned()),
        }
    }

    /// Converts `value` to another type, with a defined result where it does not fit.
    pub fn convert(self, value: &str, to: Self) -> String {
        let wide = Float(self.bits().max(32));
        match (self, to) {
            (Float(_), Unsigned(bits)) => format!("TO_INTEGER({to}, {wide}, {value}, -1, 0x1p{bits})"),
            (Float(_), Signed(bits)) => format!("TO_INTEGER({to}, {wide}, {value}, -0x1p{0}, 0x1p{0})", bits - 1),
            _ => format!("({to}){value}"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Unsigned(bits) => write!(f, "u{bits}"),
            Signed(bits) => write!(f, "i{bits}"),
            Float(bits) => write!(f, "f{bits}"),
        }
    }
}
