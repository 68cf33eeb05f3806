//! A wave's registers, by the names that amd-dbgapi gives them.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Register {
    Vector(u8),
    Accumulator(u8),
    Scalar(u8),
    Pc,
    /// EXEC has four bytes in a wave of 32 lanes, and eight in a wave of 64.
    Exec,
    /// VCC is as wide as [`Self::Exec`].
    Vcc,
    /// Any other register, such as `m0`, `status` or `mode`.
    Other(Box<str>),
}

impl Register {
    /// Parses a register's name. Any name is accepted, because only the target knows which registers a wave has.
    pub(crate) fn named(name: &str) -> Self {
        let number = |prefix| name.strip_prefix(prefix).and_then(|digits: &str| digits.parse().ok());
        match name {
            "pc" => Self::Pc,
            "exec" => Self::Exec,
            "vcc" => Self::Vcc,
            _ => (number('v').map(Self::Vector))
                .or_else(|| number('a').map(Self::Accumulator))
                .or_else(|| number('s').map(Self::Scalar))
                .unwrap_or_else(|| Self::Other(name.into())),
        }
    }

    /// Whether each lane has a value of its own.
    pub(crate) fn is_vector(&self) -> bool {
        matches!(self, Self::Vector(_) | Self::Accumulator(_))
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vector(number) => write!(f, "v{number}"),
            Self::Accumulator(number) => write!(f, "a{number}"),
            Self::Scalar(number) => write!(f, "s{number}"),
            Self::Pc => f.write_str("pc"),
            Self::Exec => f.write_str("exec"),
            Self::Vcc => f.write_str("vcc"),
            Self::Other(name) => f.write_str(name),
        }
    }
}
