//! Memory as one lane sees it: where its address leads, and the faults that it can meet there.

mod port;
mod resource;

pub(crate) use port::Port;
pub(crate) use resource::{RangeCheck, Resource};

use super::{PRIVATE_APERTURE, SHARED_APERTURE};

/// Waves find their scratch in the 4 GiB from here. No host address is this high, and a buffer resource can hold it.
pub(crate) const SCRATCH_AREA: u64 = 0x8000_0000_0000;

pub(crate) fn is_scratch(address: u64) -> bool {
    address >> 32 == SCRATCH_AREA >> 32
}

/// Where one lane's bytes are.
#[derive(Clone, Copy)]
pub(crate) enum LaneTarget {
    Global(u64),
    Lds(u32),
    /// `offset` bytes into a lane's own memory, whose dwords lie `stride` apart from `base` on.
    Interleaved {
        base: u64,
        offset: u32,
        stride: u32,
    },
    /// Beyond a buffer resource's range: loads give zero and stores are dropped.
    Nowhere,
}

impl LaneTarget {
    /// `offset` bytes into the scratch of one of `lanes`, in a wave whose scratch starts at `base`.
    #[inline(always)]
    pub(crate) fn scratch(base: u64, offset: u32, lane: usize, lanes: usize) -> Self {
        Self::Interleaved { base: base.wrapping_add(lane as u64 * 4), offset, stride: lanes as u32 * 4 }
    }

    /// A flat address, whose apertures lead to LDS and to scratch.
    #[inline(always)]
    pub(crate) fn flat(address: u64, scratch_base: u64, lane: usize, lanes: usize) -> Self {
        match address & !0xffff_ffff {
            SHARED_APERTURE => Self::Lds(address as u32),
            PRIVATE_APERTURE => Self::scratch(scratch_base, address as u32, lane, lanes),
            _ => Self::Global(address),
        }
    }

    /// The address of the first byte, unless that is in LDS or nowhere.
    #[inline(always)]
    pub(crate) fn global_address(self) -> Option<u64> {
        match self {
            Self::Global(address) => Some(address),
            Self::Interleaved { base, offset, stride } => Some(interleaved_address(base, offset, stride)),
            Self::Lds(_) | Self::Nowhere => None,
        }
    }
}

#[inline(always)]
fn interleaved_address(base: u64, offset: u32, stride: u32) -> u64 {
    base.wrapping_add(u64::from(offset / 4) * u64::from(stride) + u64::from(offset % 4))
}
