//! One lane's access to memory of any kind, with the faults that it can raise.

use wavetap_isa::Direction;

use crate::device::{Context, SCRATCH_AREA};
use crate::fault::FaultKind;
use crate::memory::{Site, Window};
use crate::wave::{Location, Wave};

/// Where one lane's bytes are.
#[derive(Clone, Copy)]
pub(super) enum Place {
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

pub(super) fn is_scratch(address: u64) -> bool {
    address >> 32 == SCRATCH_AREA >> 32
}

/// A wave's way to memory, for one instruction.
pub(super) struct Port<'a, 'b> {
    pub(super) wave: &'a mut Wave,
    pub(super) context: &'a mut Context<'b>,
    pub(super) site: Site,
}

impl Port<'_, '_> {
    pub(super) fn read(&mut self, place: Place, bytes: &mut [u8]) -> Result<(), FaultKind> {
        let size = bytes.len();
        match place {
            Place::Global(address) => {
                if !is_scratch(address) {
                    self.wave.last_read = Some(Location::Global(address));
                }
                self.global(address, size, Direction::Load, |window| window.read_into(address, bytes))
            }
            Place::Lds(offset) => {
                self.wave.last_read = Some(Location::Lds(offset));
                let inside = self.lds(offset, size, Direction::Load)?;
                bytes.fill(0);
                bytes[..inside.len()].copy_from_slice(inside);
                Ok(())
            }
            Place::Interleaved { base, offset, stride } => {
                self.interleaved(base, offset, stride, size, Direction::Load, |port, address, piece| {
                    port.read(Place::Global(address), &mut bytes[piece])
                })
            }
            Place::Nowhere => {
                bytes.fill(0);
                Ok(())
            }
        }
    }

    pub(super) fn write(&mut self, place: Place, bytes: &[u8]) -> Result<(), FaultKind> {
        let size = bytes.len();
        match place {
            Place::Global(address) => {
                self.context.changed |= !is_scratch(address);
                self.global(address, size, Direction::Store, |window| window.write_from(address, bytes))
            }
            Place::Lds(offset) => {
                let inside = self.lds(offset, size, Direction::Store)?;
                inside.copy_from_slice(&bytes[..inside.len()]);
                Ok(())
            }
            Place::Interleaved { base, offset, stride } => {
                self.interleaved(base, offset, stride, size, Direction::Store, |port, address, piece| {
                    port.write(Place::Global(address), &bytes[piece])
                })
            }
            Place::Nowhere => Ok(()),
        }
    }

    /// Replaces 4 or 8 bytes by what `change` makes of them, and gives the old value.
    #[inline(always)]
    pub(super) fn update(&mut self, place: Place, wide: bool, change: impl Fn(u64) -> u64) -> Result<u64, FaultKind> {
        match self.update_in_range(place, wide, &change) {
            Some(old) => Ok(old),
            None => self.update_anywhere(place, wide, &change),
        }
    }

    /// The usual case: aligned, and inside a buffer or the workgroup's LDS.
    #[inline(always)]
    fn update_in_range(&mut self, place: Place, wide: bool, change: &impl Fn(u64) -> u64) -> Option<u64> {
        let (misaligned, width) = if wide { (7, u64::MAX) } else { (3, u32::MAX.into()) };
        match place {
            Place::Global(address) if address & misaligned == 0 && !is_scratch(address) => {
                let old = self.context.memory.window(self.site, address).update(address, wide, change)?;
                self.context.changed = self.context.changed || change(old) & width != old;
                self.wave.last_read = Some(Location::Global(address));
                Some(old)
            }
            Place::Lds(offset) if !wide && offset % 4 == 0 => {
                let lds = Window::over(0, self.context.lds);
                let old = u64::from(lds.read::<u32>(offset.into())?);
                self.wave.last_read = Some(Location::Lds(offset));
                lds.write(offset.into(), change(old) as u32).map(|()| old)
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn update_anywhere(&mut self, place: Place, wide: bool, change: &dyn Fn(u64) -> u64) -> Result<u64, FaultKind> {
        let size = if wide { 8 } else { 4 };
        let address = match place {
            Place::Global(address) => address,
            Place::Lds(offset) | Place::Interleaved { offset, .. } => offset.into(),
            Place::Nowhere => return Ok(0),
        };
        if address % size as u64 != 0 {
            return Err(FaultKind::Misaligned { address, size: size as u32 });
        }
        if matches!(place, Place::Global(_)) && !is_scratch(address) {
            self.wave.last_read = Some(Location::Global(address));
            let old = self.global(address, size, Direction::Atomic, |window| window.update(address, wide, change))?;
            self.context.changed |= (change(old) ^ old) << (64 - 8 * size) != 0;
            return Ok(old);
        }
        // Only this thread can see a workgroup's LDS and scratch.
        if let Place::Lds(offset) = place
            && self.lds(offset, size, Direction::Atomic)?.len() < size
        {
            return Ok(0);
        }
        let mut bytes = [0; 8];
        self.read(place, &mut bytes[..size])?;
        let old = u64::from_le_bytes(bytes);
        self.write(place, &change(old).to_le_bytes()[..size])?;
        Ok(old)
    }

    fn global<T>(
        &mut self,
        address: u64,
        size: usize,
        direction: Direction,
        mut access: impl FnMut(Window) -> Option<T>,
    ) -> Result<T, FaultKind> {
        if is_scratch(address) {
            let done = access(Window::over(self.wave.scratch_base, &mut self.wave.scratch));
            return done.ok_or_else(|| self.scratch_fault(address, 0, size, direction));
        }
        if let Some(result) = access(self.context.memory.window(self.site, address)) {
            return Ok(result);
        }
        let size = size as u32;
        let mapped = self.context.memory.window(self.site, address).remaining(address);
        if mapped >= size.into() {
            return Err(FaultKind::ReadOnly { address, size, direction });
        }
        let retry = self.context.host.page_fault(address.wrapping_add(mapped));
        let result = if retry { access(self.context.memory.window(self.site, address)) } else { None };
        result.ok_or(FaultKind::Memory { address, size, direction })
    }

    /// The part of an access that lies inside the workgroup's LDS.
    fn lds(&mut self, offset: u32, size: usize, direction: Direction) -> Result<&mut [u8], FaultKind> {
        let limit = self.context.lds.len();
        let inside = (offset as usize).min(limit)..(offset as usize + size).min(limit);
        // LLVM widens a load as far as its alignment allows.
        let widened = direction == Direction::Load && !inside.is_empty() && (offset as usize).is_multiple_of(size);
        if inside.len() < size && !widened {
            if self.context.strict {
                return Err(FaultKind::Lds { offset, size: size as u32, limit: limit as u32, direction });
            }
            self.context.stats.lds_out_of_range += 1;
        }
        Ok(&mut self.context.lds[inside])
    }

    /// Calls `access` with the address of each run of bytes that shares a dword, and its place among the `size` bytes.
    fn interleaved(
        &mut self,
        base: u64,
        offset: u32,
        stride: u32,
        size: usize,
        direction: Direction,
        mut access: impl FnMut(&mut Self, u64, std::ops::Range<usize>) -> Result<(), FaultKind>,
    ) -> Result<(), FaultKind> {
        let mut done = 0;
        while done < size {
            let at = offset.wrapping_add(done as u32);
            let end = size.min(done + 4 - at as usize % 4);
            let address = base.wrapping_add(u64::from(at / 4) * u64::from(stride) + u64::from(at % 4));
            let outside = is_scratch(base) && !is_scratch(address);
            match if outside { None } else { Some(access(self, address, done..end)) } {
                None | Some(Err(FaultKind::Scratch { .. })) => {
                    return Err(self.scratch_fault(base, offset, size, direction));
                }
                Some(result) => result?,
            }
            done = end;
        }
        Ok(())
    }

    /// Puts a fault in terms of the lane's own scratch, as the source code sees it.
    fn scratch_fault(&self, base: u64, offset: u32, size: usize, direction: Direction) -> FaultKind {
        let lanes = self.wave.lanes() as i64;
        let frame = (base.wrapping_sub(self.wave.scratch_base) as i64).div_euclid(4 * lanes) * 4;
        let limit = (self.wave.scratch.len() as i64 / lanes) as u32;
        FaultKind::Scratch { offset: frame + i64::from(offset as i32), size: size as u32, limit, direction }
    }
}
