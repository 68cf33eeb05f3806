//! The state of one wave.

mod debug;
mod mode;
mod register;
mod scalars;
mod vectors;

use wavetap_isa::{Chip, WaveSize};
use wavetap_object::KernelDescriptor;

pub use debug::{Stop, Watchpoint};
pub(crate) use mode::{Mode, Precision};
pub use register::Register;
pub(crate) use scalars::{Scalars, Slot};
use vectors::Vectors;
pub(crate) use vectors::{Lanes, Row};

use super::Window;

/// What a kernel's descriptor and its dispatch give to each wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Grant {
    pub(crate) chip: Chip,
    pub(crate) size: WaveSize,
    /// Code may use `v0` up to this, exclusive.
    pub(crate) vgprs: u32,
    /// Code may use `a0` up to this, exclusive.
    pub(crate) agprs: u32,
    /// Where `a0` is in the register file.
    pub(crate) first_agpr: u32,
    /// The descriptor's SGPR allocation. On gfx9 it includes VCC, FLAT_SCRATCH and XNACK_MASK.
    pub(crate) sgprs: u32,
}

/// A word of memory that a wave read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// An address in global memory.
    Global(u64),
    /// An offset in the workgroup's LDS.
    Lds(u32),
}

/// What a wave is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Status {
    /// It can execute its next instruction.
    Running,
    /// It is waiting for the rest of its workgroup.
    AtBarrier,
    /// It has halted itself.
    Halted,
    /// It has ended.
    Ended,
}

/// A call that has not returned.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) pc: u64,
    pub(crate) returns_to: u64,
}

impl Grant {
    pub(crate) fn of(descriptor: &KernelDescriptor) -> Self {
        let (chip, all) = (descriptor.chip(), descriptor.vgprs());
        let (vgprs, agprs, first_agpr) = match descriptor.accum_offset() {
            Some(offset) => (offset.min(all), all.saturating_sub(offset), offset),
            None => (all.min(256), if chip.has_agprs() { all } else { 0 }, 256),
        };
        Self { chip, size: descriptor.wave_size(), vgprs, agprs, first_agpr, sgprs: descriptor.sgprs() }
    }

    /// The rows of its VGPRs and AGPRs.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Row> + use<> {
        (0..self.vgprs).chain(self.first_agpr..self.first_agpr + self.agprs).map(Row::new)
    }
}

/// One wave: its registers and its place in the grid.
pub struct Wave {
    pub(crate) scalars: Scalars,
    pub(crate) vectors: Vectors,
    pub(crate) pc: u64,
    pub(crate) mode: Mode,
    pub(crate) status: Status,
    pub(crate) grant: Grant,
    /// Laid out as on the hardware: dword `n` of every lane, then dword `n + 1`.
    pub(crate) scratch: Vec<u8>,
    /// The guest address of `scratch`.
    pub(crate) scratch_base: u64,
    pub(crate) workgroup: [u32; 3],
    pub(crate) index: u32,
    /// How many times the wave has passed its workgroup's barrier.
    pub(crate) barriers_passed: u64,
    pub(crate) last_read: Option<Location>,
    /// The calls that it is inside, outermost first.
    pub(crate) calls: Vec<Call>,
    /// The exception flags, which only `s_setreg` and stops for a debugger set.
    pub(crate) trap_status: u32,
    pub(crate) debug: debug::Debugging,
}

impl Wave {
    /// Wave number `index` of some workgroup, before it has started.
    pub(crate) fn new(index: u32, grant: Grant) -> std::io::Result<Self> {
        Ok(Self {
            scalars: Scalars::new(),
            vectors: Vectors::new(index as usize)?,
            pc: 0,
            mode: Mode::default(),
            status: Status::Ended,
            grant,
            scratch: Vec::new(),
            scratch_base: 0,
            workgroup: [0; 3],
            index,
            barriers_passed: 0,
            last_read: None,
            calls: Vec::new(),
            trap_status: 0,
            debug: debug::Debugging::default(),
        })
    }

    /// The address of the next instruction. For a wave at a barrier, that is the one after the barrier.
    pub fn pc(&self) -> u64 {
        self.pc
    }

    /// What the wave is doing.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Its workgroup's coordinates.
    pub fn workgroup(&self) -> [u32; 3] {
        self.workgroup
    }

    /// Its number within the workgroup.
    #[inline]
    pub fn index(&self) -> u32 {
        self.index
    }

    /// The chip that it runs on.
    pub fn chip(&self) -> wavetap_isa::Chip {
        self.grant.chip
    }

    /// How many lanes it has.
    pub fn size(&self) -> WaveSize {
        self.grant.size
    }

    /// The bytes of scratch that its lanes have together.
    pub fn scratch_size(&self) -> u64 {
        self.scratch.len() as u64
    }

    /// What it last read from global memory or LDS: for a spinning wave, what it waits for.
    pub fn last_read(&self) -> Option<Location> {
        self.last_read
    }

    /// The addresses of the call instructions that led here, innermost first.
    #[inline]
    pub fn callers(&self) -> impl Iterator<Item = u64> {
        self.calls.iter().rev().map(|call| call.pc)
    }

    /// The active lanes.
    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.mask(Slot::EXEC)
    }

    /// The value of `s{number}`.
    pub fn sgpr(&self, number: u8) -> u32 {
        self.scalars[Slot::sgpr(number)]
    }

    /// The lanes of `v{number}`.
    pub fn vgpr(&self, number: u8) -> &[u32] {
        self.row(Row::new(number.into()))
    }

    #[inline(always)]
    pub(crate) fn lanes(&self) -> usize {
        self.grant.size.lanes() as usize
    }

    /// The mask with a bit for each lane.
    #[inline(always)]
    pub(crate) fn all_lanes(&self) -> u64 {
        u64::MAX >> (64 - self.lanes())
    }

    /// Whether every lane is active.
    #[inline(always)]
    pub(crate) fn is_full(&self) -> bool {
        self.exec() == self.all_lanes()
    }

    /// A lane mask: one register in wave32, a pair in wave64.
    #[inline(always)]
    pub(crate) fn mask(&self, slot: Slot) -> u64 {
        if self.size() == WaveSize::Wave32 { self.scalars[slot].into() } else { self.scalars.pair(slot) }
    }

    #[inline(always)]
    pub(crate) fn set_mask(&mut self, slot: Slot, mask: u64) {
        if self.size() == WaveSize::Wave32 {
            self.scalars[slot] = mask as u32
        } else {
            self.scalars.set_pair(slot, mask)
        }
    }

    /// One value for each lane.
    #[inline(always)]
    pub(crate) fn row(&self, row: Row) -> &[u32] {
        &self.vectors.dwords()[row.number() * self.lanes()..][..self.lanes()]
    }

    /// One value for each lane, whatever EXEC says.
    #[inline(always)]
    pub(crate) fn row_mut(&mut self, row: Row) -> &mut [u32] {
        let lanes = self.lanes();
        &mut self.vectors.dwords_mut()[row.number() * lanes..][..lanes]
    }

    /// A copy of a row, with zeros for the lanes that a wave32 lacks.
    pub(crate) fn copy_of(&self, row: Row) -> Lanes {
        let mut values = [0; 64];
        values[..self.lanes()].copy_from_slice(self.row(row));
        values
    }

    /// Writes the lanes of `mask`.
    #[inline(always)]
    pub(crate) fn write(&mut self, row: Row, mask: u64, values: &Lanes) {
        // Halves of a fixed length become a few host vector instructions.
        let halves = self.row_mut(row).as_chunks_mut::<32>().0.iter_mut().zip(values.as_chunks::<32>().0);
        for ((old, new), mask) in halves.zip([mask as u32, (mask >> 32) as u32]) {
            if mask == u32::MAX {
                *old = *new;
                continue;
            }
            for lane in 0..32 {
                let keep = if mask & 1 << lane == 0 { u32::MAX } else { 0 };
                old[lane] = old[lane] & keep | new[lane] & !keep;
            }
        }
    }

    /// The wave's scratch, at its guest address.
    #[inline(always)]
    pub(crate) fn scratch_window(&mut self) -> Window<'_> {
        Window::over(self.scratch_base, &mut self.scratch)
    }
}

/// The numbers of the lanes in a mask, lowest first.
#[inline(always)]
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
