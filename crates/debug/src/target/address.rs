//! Addresses in the GPU's address spaces.

use std::fmt;

use wavetap_emu::{PRIVATE_APERTURE, SHARED_APERTURE};

use super::WaveId;

/// An address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Global,
    /// The space of a plain C pointer. An address is global unless it lies in the aperture of LDS or of private memory.
    Generic,
    /// The workgroup's LDS.
    Local,
    /// The lane's own scratch.
    Private,
}

impl Space {
    /// The names of the spaces in ROCgdb's `SPACE#OFFSET` syntax.
    pub(crate) const NAMES: [(&str, Self); 5] = [
        ("global", Self::Global),
        ("generic", Self::Generic),
        ("local", Self::Local),
        ("private_lane", Self::Private),
        ("private", Self::Private),
    ];

    /// The generic address at which this space starts. Linux gives every process the same apertures.
    pub(crate) fn aperture(self) -> Option<u64> {
        match self {
            Self::Local => Some(SHARED_APERTURE),
            Self::Private => Some(PRIVATE_APERTURE),
            Self::Global | Self::Generic => None,
        }
    }
}

/// An address in one of the GPU's address spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    pub(crate) space: Space,
    pub(crate) offset: u64,
}

impl Address {
    pub(crate) fn global(offset: u64) -> Self {
        Self { space: Space::Global, offset }
    }

    /// Resolves a generic address to the space that it points into. Other addresses stay as they are.
    pub(crate) fn specific(self) -> Self {
        let within = |space: Space| {
            let offset = u32::try_from(self.offset ^ space.aperture()?).ok()?;
            Some(Self { space, offset: offset.into() })
        };
        match self.space {
            Space::Generic => within(Space::Local).or(within(Space::Private)).unwrap_or(Self::global(self.offset)),
            _ => self,
        }
    }

    pub(crate) fn plus(self, bytes: u64) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }
}

impl fmt::Display for Address {
    /// Writes `0x1000` or `local#0x10`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.space {
            Space::Global | Space::Generic => write!(f, "{:#x}", self.offset),
            Space::Local => write!(f, "local#{:#x}", self.offset),
            Space::Private => write!(f, "private_lane#{:#x}", self.offset),
        }
    }
}

/// One work-item of a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    pub(crate) wave: WaveId,
    pub(crate) index: u32,
}
