//! How the chips differ in their save areas, as amd-dbgapi reads them.
//!
//! A control stack describes the waves: one or two words for the state that they share, then a word for each.

use wavetap_emu::Wave;
use wavetap_isa::{Chip, Generation, WaveSize};

use crate::config::{MAX_DEBUGGED_WAVES, SHADER_ENGINES};

const WAVES_PER_ENGINE: u32 = MAX_DEBUGGED_WAVES / SHADER_ENGINES;

/// A family of chips with one layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Format {
    Gfx9,
    Gfx908,
    Gfx90a,
    Gfx94x,
    Gfx101x,
    Gfx103x,
    Gfx11,
    Gfx12,
}

/// The registers and memory that each wave of a kernel takes in the save area.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub size: WaveSize,
    pub vgprs: usize,
    pub agprs: usize,
    /// The saved SGPRs, and those of them that are not VCC or the like.
    pub sgprs: usize,
    pub plain_sgprs: usize,
    pub lds_bytes: usize,
    lds_granule: usize,
    pub scratch_bytes: usize,
}

impl Format {
    pub(crate) fn of(chip: Chip) -> Option<Self> {
        Some(match chip.version() {
            (9, 0, 8) => Self::Gfx908,
            (9, 0, 0xa) => Self::Gfx90a,
            (9, 0, _) => Self::Gfx9,
            (9, 4 | 5, _) => Self::Gfx94x,
            (10, 1, _) => Self::Gfx101x,
            (10, 3, _) => Self::Gfx103x,
            (12, 0, _) => Self::Gfx12,
            _ if chip.generation() == Generation::Gfx11 => Self::Gfx11,
            _ => return None,
        })
    }

    pub(super) fn is_rdna(self) -> bool {
        self >= Self::Gfx101x
    }

    /// Whether a stopped wave's PC is kept in its trap registers, because the chip cannot halt everywhere.
    pub(super) fn parks_waves(self) -> bool {
        !matches!(self, Self::Gfx94x | Self::Gfx103x)
    }

    /// The bit of TRAPSTS that reports a single step. Where there is none, the debugger compares the PC.
    pub(super) fn step_flag(self) -> u32 {
        match self {
            Self::Gfx94x => 1 << 25,
            Self::Gfx11 | Self::Gfx12 => 1 << 20,
            _ => 0,
        }
    }

    /// Unused bytes above each wave.
    pub(super) fn gap(self) -> usize {
        if self.is_rdna() { 0 } else { 64 }
    }

    pub(super) fn shape(self, wave: &Wave, lds_bytes: usize) -> Shape {
        let granule = if wave.size() == WaveSize::Wave32 { 8 } else { 4 };
        let vgprs = (wave.vgpr_count() as usize).next_multiple_of(granule);
        let agprs = match self {
            Self::Gfx908 => vgprs,
            Self::Gfx90a | Self::Gfx94x => (vgprs + wave.agpr_count() as usize).next_multiple_of(8) - vgprs,
            _ => 0,
        };
        // On gfx9, the last six of at most 108 are FLAT_SCRATCH, XNACK_MASK and VCC.
        let sgprs = if self.is_rdna() { 128 } else { (wave.sgpr_count() as usize + 6).next_multiple_of(16).min(112) };
        let lds_granule = wave.chip().lds_granule() as usize;
        Shape {
            size: wave.size(),
            vgprs,
            agprs,
            sgprs,
            plain_sgprs: if self.is_rdna() { 106 } else { sgprs.min(108) - 6 },
            lds_bytes: lds_bytes.next_multiple_of(lds_granule),
            lds_granule,
            scratch_bytes: wave.scratch().len().next_multiple_of(self.scratch_granule()),
        }
    }

    /// The control stack's words for the state of waves of this shape.
    pub(super) fn state_words(self, shape: &Shape) -> Vec<u32> {
        const IS_STATE: usize = 1 << 31;
        let (lds, is_narrow) = (shape.lds_bytes / shape.lds_granule, shape.size == WaveSize::Wave32);
        let vectors = match self {
            Self::Gfx90a | Self::Gfx94x => (shape.vgprs / 4 - 1) << 24 | ((shape.vgprs + shape.agprs) / 8 - 1),
            _ if is_narrow => 1 << 24 | (shape.vgprs / 8 - 1),
            _ => shape.vgprs / 4 - 1,
        };
        if self.is_rdna() {
            vec![(IS_STATE | lds << 10 | vectors) as u32, IS_STATE as u32]
        } else {
            // The count of SGPRs leaves out one block, for the trap registers.
            vec![(IS_STATE | lds << 9 | (shape.sgprs / 16) << 6 | vectors) as u32]
        }
    }

    /// The control stack's word for the wave with this scratch slot, which may begin or end its workgroup.
    pub(super) fn wave_word(self, shape: &Shape, slot: u32, is_first: bool, is_last: bool) -> u32 {
        let (engine, scratch, first, last) = match self {
            Self::Gfx9 | Self::Gfx908 => (11, 15, 17, 16),
            Self::Gfx90a | Self::Gfx94x => (9, 15, 17, 16),
            _ => (24, 11, 12, 29),
        };
        let flags =
            u32::from(shape.scratch_bytes > 0) << scratch | u32::from(is_first) << first | u32::from(is_last) << last;
        flags | (slot / WAVES_PER_ENGINE) << engine | (slot % WAVES_PER_ENGINE)
    }

    fn scratch_granule(self) -> usize {
        if self >= Self::Gfx11 { 256 } else { 1024 }
    }

    /// `COMPUTE_TMPRING_SIZE`: how many waves have scratch, and how much each.
    pub(super) fn scratch_ring(self, shape: &Shape) -> u32 {
        let waves = if self >= Self::Gfx11 { WAVES_PER_ENGINE } else { MAX_DEBUGGED_WAVES };
        ((shape.scratch_bytes / self.scratch_granule()) as u32) << 12 | waves
    }
}
