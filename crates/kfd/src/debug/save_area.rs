//! The memory in which a debugger finds a queue's waves, through `/proc/PID/mem`.
//!
//! The runtime allocates a save area too, but sizes it for a real GPU, which holds fewer waves when they are large.
//! The emulator always holds its full number, so the debugger is given this larger area.
//! From the lowest address, it has:
//!
//! - a header;
//! - room for the debugger's own code, such as an instruction for displaced stepping;
//! - the control stack and above it the waves, which grow down from [`SaveArea::SIZE`];
//! - the waves' scratch.

use std::ops::Range;
use std::sync::Arc;

use wavetap_emu::Memory;
use zerocopy::IntoBytes;

use crate::abi::{Errno, PAGE_SIZE};
use crate::config::MAX_DEBUGGED_WAVES;
use crate::memory::AddressSpace;
use crate::os::Pages;

const CODE: Range<u64> = PAGE_SIZE..PAGE_SIZE + (128 << 10);

pub(crate) struct SaveArea {
    pages: Pages,
    memory: Arc<Memory>,
}

impl SaveArea {
    /// Enough for the most waves, if each has 512 vector registers and 160 KiB of LDS.
    pub(crate) const SIZE: u32 = 600 << 20;
    /// The most scratch of one wave that `COMPUTE_TMPRING_SIZE` can state, and that ROCr allows.
    pub(super) const WAVE_SCRATCH: usize = (8 << 20) - 1024;
    const SCRATCH_BYTES: u64 = MAX_DEBUGGED_WAVES as u64 * Self::WAVE_SCRATCH as u64;

    pub(crate) fn new(space: &AddressSpace) -> Result<Self, Errno> {
        let pages = Pages::new(u64::from(Self::SIZE) + Self::SCRATCH_BYTES).or(Err(Errno::NO_MEMORY))?;
        let area = Self { pages, memory: space.memory().clone() };
        // SAFETY: `drop` unmaps both ranges first, and a kernel that uses them holds on to the area.
        unsafe {
            space.map_own(area.code())?;
            space.map_own(area.scratch()..area.scratch() + Self::SCRATCH_BYTES)?;
        }
        area.write_header(0, 0);
        Ok(area)
    }

    pub(crate) fn address(&self) -> u64 {
        self.pages.address
    }

    pub(super) fn code(&self) -> Range<u64> {
        self.address() + CODE.start..self.address() + CODE.end
    }

    pub(super) fn scratch(&self) -> u64 {
        self.address() + u64::from(Self::SIZE)
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Says how many bytes the control stack and the waves have.
    pub(super) fn write_header(&self, stack: usize, waves: usize) {
        let (stack, waves) = (stack as u32, waves as u32);
        let header =
            [Self::SIZE - waves - stack, stack, Self::SIZE, waves, CODE.start as u32, (CODE.end - CODE.start) as u32];
        // SAFETY: the first page is mapped, and no reference covers it.
        unsafe {
            std::ptr::copy_nonoverlapping(header.as_bytes().as_ptr(), self.address() as *mut u8, size_of_val(&header))
        };
    }

    /// The bytes that hold the control stack and the waves.
    ///
    /// # Safety
    /// Only the queue's thread may call this, and it may hold only one result. The debugger writes here only while
    /// that thread waits for it.
    #[expect(clippy::mut_from_ref, reason = "the bytes are shared with another process")]
    pub(super) unsafe fn wave_bytes(&self) -> &mut [u8] {
        // SAFETY: the bytes are mapped, and the caller vouches that nothing else uses them.
        unsafe {
            std::slice::from_raw_parts_mut(
                (self.address() + CODE.end) as *mut u8,
                Self::SIZE as usize - CODE.end as usize,
            )
        }
    }
}

impl Drop for SaveArea {
    fn drop(&mut self) {
        self.memory.unmap(self.code().start);
        self.memory.unmap(self.scratch());
    }
}
