//! The host code of one block, while it is made and once it can be called.

use memmap2::{Mmap, MmapMut};
use wavetap_isa::WaveSize;

use super::vector::LANE_BITS;
use super::x86::{Address, Assembler, Gpr};
use crate::wave::{Row, Slot, Wave};

/// Takes the wave's register file, its scalars and the program's constants.
pub(super) type Routine = unsafe extern "C" fn(*mut u8, *mut u8, *const u32);

/// The registers in which a routine gets its arguments.
pub(super) const ROWS: Gpr = Gpr::RDI;
pub(super) const SCALARS: Gpr = Gpr::RSI;
pub(super) const CONSTANTS: Gpr = Gpr::RDX;

pub(super) fn address_of(slot: Slot) -> Address {
    Address(SCALARS, 4 * slot.number() as u32)
}

pub(super) fn temporary(number: usize, size: WaveSize) -> Address {
    Address(ROWS, Row::temporary(number as u32, size).offset())
}

pub(super) struct Program {
    pub(super) code: Assembler,
    constants: Vec<u32>,
}

impl Program {
    pub(super) fn new() -> Self {
        Self { code: Assembler::default(), constants: LANE_BITS.into() }
    }

    pub(super) fn constant(&mut self, bits: u32) -> Address {
        let number = self.constants.iter().position(|&known| known == bits).unwrap_or_else(|| {
            self.constants.push(bits);
            self.constants.len() - 1
        });
        Address(CONSTANTS, 4 * number as u32)
    }

    /// The guest's `pc` staggers programs, which would otherwise compete for the same cache sets.
    pub(super) fn load(self, pc: u64) -> Option<Loaded> {
        let start = (pc as usize / 4 % 61) * 64;
        let mut pages = MmapMut::map_anon(start + self.code.bytes.len()).ok()?;
        pages[start..].copy_from_slice(&self.code.bytes);
        Some(Loaded { pages: pages.make_exec().ok()?, start, constants: self.constants })
    }
}

/// A program in memory that can be executed, and is never written again.
pub(super) struct Loaded {
    pages: Mmap,
    start: usize,
    constants: Vec<u32>,
}

impl Loaded {
    pub(super) fn routine(&self, position: usize) -> Routine {
        // SAFETY: the compiler put a function of this type there, and only `call` calls it.
        unsafe { std::mem::transmute::<*const u8, Routine>(self.pages[self.start + position..].as_ptr()) }
    }

    #[inline(always)]
    pub(super) fn call(&self, routine: Routine, wave: &mut Wave) {
        // SAFETY: `self` keeps the code, which the host has the instructions for. No address in it depends on a guest
        // value: it touches up to 64 lanes of a `Row` and 8 bytes from a `Slot`, and the wave has room for those.
        unsafe { routine(wave.vectors.as_mut_ptr(), wave.scalars.as_mut_ptr(), self.constants.as_ptr()) }
    }
}
