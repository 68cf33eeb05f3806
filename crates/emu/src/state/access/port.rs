//! One lane's access to memory of any kind, with the faults that it can raise.

use wavetap_isa::Direction;

use super::{LaneTarget, interleaved_address, is_scratch};
use crate::fault::{FaultKind, Raised};
use crate::state::{Context, Location, PAGE_SIZE, Site, Wave, Window};

/// A wave's way to memory, for one instruction.
pub(crate) struct Port<'a, 'b> {
    wave: &'a mut Wave,
    context: &'a mut Context<'b>,
    site: Site,
    pc: u64,
    /// A monitor has excused a fault of the access, which now reaches all that it can.
    is_excused: bool,
}

impl<'a, 'b> Port<'a, 'b> {
    pub(crate) fn new(wave: &'a mut Wave, context: &'a mut Context<'b>, site: Site, pc: u64) -> Self {
        Self { wave, context, site, pc, is_excused: false }
    }

    /// Makes one lane's access, or a scalar one. If it faults and a monitor excuses that, it is made once more.
    #[inline(always)]
    pub(crate) fn attempt<T: Default>(
        &mut self,
        lane: Option<usize>,
        mut access: impl FnMut(&mut Self) -> Result<T, FaultKind>,
    ) -> Result<T, Raised> {
        access(self).or_else(|fault| {
            let lane = lane.map(|lane| lane as u32);
            if !self.context.excuses(self.wave, self.pc, lane, &fault) {
                return Err(Raised::Fault(Box::new((fault, lane))));
            }
            self.is_excused = true;
            let result = access(self).unwrap_or_default();
            self.is_excused = false;
            Ok(result)
        })
    }

    pub(crate) fn read(&mut self, target: LaneTarget, bytes: &mut [u8]) -> Result<(), FaultKind> {
        let size = bytes.len();
        match target {
            LaneTarget::Global(address) if self.is_excused && size > 1 => {
                for (byte, at) in bytes.iter_mut().zip(0..) {
                    _ = self.read(LaneTarget::Global(address.wrapping_add(at)), std::slice::from_mut(byte));
                }
                Ok(())
            }
            LaneTarget::Global(address) => {
                if !is_scratch(address) {
                    self.wave.last_read = Some(Location::Global(address));
                }
                self.global_bytes(address, size, Direction::Load, |window, at, part| {
                    window.read_into(at, &mut bytes[part])
                })
                .or_else(|fault| self.read_for_narrow_atomic(address, bytes).ok_or(fault))
            }
            LaneTarget::Lds(offset) => {
                self.wave.last_read = Some(Location::Lds(offset));
                let inside = self.lds(offset, size, Direction::Load)?;
                bytes.fill(0);
                bytes[..inside.len()].copy_from_slice(inside);
                Ok(())
            }
            LaneTarget::Interleaved { base, offset, stride } => {
                self.interleaved(base, offset, stride, size, Direction::Load, |port, address, piece| {
                    port.read(LaneTarget::Global(address), &mut bytes[piece])
                })
            }
            LaneTarget::Nowhere => {
                bytes.fill(0);
                Ok(())
            }
        }
    }

    pub(crate) fn write(&mut self, target: LaneTarget, bytes: &[u8]) -> Result<(), FaultKind> {
        let size = bytes.len();
        match target {
            LaneTarget::Global(address) if self.is_excused && size > 1 => {
                for (byte, at) in bytes.iter().zip(0..) {
                    _ = self.write(LaneTarget::Global(address.wrapping_add(at)), &[*byte]);
                }
                Ok(())
            }
            LaneTarget::Global(address) => {
                self.context.changed |= !is_scratch(address);
                self.global_bytes(address, size, Direction::Store, |window, at, part| {
                    window.write_from(at, &bytes[part])
                })
            }
            LaneTarget::Lds(offset) => {
                let inside = self.lds(offset, size, Direction::Store)?;
                inside.copy_from_slice(&bytes[..inside.len()]);
                Ok(())
            }
            LaneTarget::Interleaved { base, offset, stride } => {
                self.interleaved(base, offset, stride, size, Direction::Store, |port, address, piece| {
                    port.write(LaneTarget::Global(address), &bytes[piece])
                })
            }
            LaneTarget::Nowhere => Ok(()),
        }
    }

    /// Replaces 4 or 8 bytes by what `change` makes of them, and gives the old value.
    pub(crate) fn update(
        &mut self,
        target: LaneTarget,
        wide: bool,
        change: &dyn Fn(u64) -> u64,
    ) -> Result<u64, FaultKind> {
        let size = if wide { 8 } else { 4 };
        let address = match target {
            LaneTarget::Global(address) => address,
            LaneTarget::Lds(offset) | LaneTarget::Interleaved { offset, .. } => offset.into(),
            LaneTarget::Nowhere => return Ok(0),
        };
        if address % size as u64 != 0 {
            return Err(FaultKind::Misaligned { address, size: size as u32 });
        }
        if matches!(target, LaneTarget::Global(_)) && !is_scratch(address) {
            self.wave.last_read = Some(Location::Global(address));
            let old = self
                .global(address, size, Direction::Atomic, |window| window.update(address, wide, change))
                .or_else(|fault| self.update_narrow(address, size, change).ok_or(fault))?;
            self.context.changed |= (change(old) ^ old) << (64 - 8 * size) != 0;
            return Ok(old);
        }
        // Only this thread can see a workgroup's LDS and scratch.
        if let LaneTarget::Lds(offset) = target {
            let (inside, mut bytes) = (self.lds(offset, size, Direction::Atomic)?, [0; 8]);
            bytes[..inside.len()].copy_from_slice(inside);
            let old = u64::from_le_bytes(bytes);
            inside.copy_from_slice(&change(old).to_le_bytes()[..inside.len()]);
            self.wave.last_read = Some(Location::Lds(offset));
            return Ok(old);
        }
        let mut bytes = [0; 8];
        self.read(target, &mut bytes[..size])?;
        let old = u64::from_le_bytes(bytes);
        self.write(target, &change(old).to_le_bytes()[..size])?;
        Ok(old)
    }

    /// The buffer that starts or ends within the aligned dword at `address`, if the instruction may access that.
    fn straddled(&mut self, address: u64, size: usize) -> Option<Window<'_>> {
        let (memory, site) = (&mut *self.context.memory, self.site);
        let bytes = if size == 4 && address.is_multiple_of(4) { 0..4 } else { 0..0 };
        let inside = bytes.map(|byte| address + byte).find(|&at| !memory.window(site, at).is_empty())?;
        let may_be_narrow = match &self.context.monitor {
            Some(monitor) => monitor.may_be_narrow_atomic(self.pc),
            None => self.context.host.may_be_narrow_atomic(self.pc),
        };
        may_be_narrow.then(|| memory.window(site, inside))
    }

    /// GPUs have no atomics of 8 or 16 bits, so compilers update the whole dword, and leave the neighbours as they are.
    /// Those can lie outside the buffer. An atomic that would change them is no such one.
    #[cold]
    fn update_narrow(&mut self, address: u64, size: usize, change: &dyn Fn(u64) -> u64) -> Option<u64> {
        let window = self.straddled(address, size)?;
        let is_narrow = change(window.update_part(address, |old| old)?) as u32 & !window.bits_of_dword(address) == 0;
        is_narrow.then(|| window.update_part(address, change))?
    }

    /// The load with which such an atomic starts. It reads zeros outside the buffer.
    #[cold]
    fn read_for_narrow_atomic(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let window = self.straddled(address, bytes.len())?;
        (address..).zip(bytes).for_each(|(at, byte)| *byte = window.read(at).unwrap_or(0));
        Some(())
    }

    /// Ranges that meet at the end of a page can be parts of one buffer. An access across that point is made as two.
    fn global_bytes(
        &mut self,
        address: u64,
        size: usize,
        direction: Direction,
        mut access: impl FnMut(Window, u64, std::ops::Range<usize>) -> Option<()>,
    ) -> Result<(), FaultKind> {
        let whole = self.global(address, size, direction, |window| access(window, address, 0..size));
        let first = (PAGE_SIZE - address % PAGE_SIZE) as usize;
        if !matches!(whole, Err(FaultKind::Memory { .. })) || first >= size {
            return whole;
        }
        let parts = [(address, 0..first), (address.wrapping_add(first as u64), first..size)];
        if parts.iter().any(|(at, part)| self.context.memory.window(self.site, *at).remaining(*at) < part.len() as u64)
        {
            return whole;
        }
        parts.into_iter().try_for_each(|(at, part)| {
            self.global(at, part.len(), direction, |window| access(window, at, part.clone()))
        })
    }

    fn global<T>(
        &mut self,
        address: u64,
        size: usize,
        direction: Direction,
        mut access: impl FnMut(Window) -> Option<T>,
    ) -> Result<T, FaultKind> {
        if is_scratch(address) {
            let done = access(self.wave.scratch_window());
            return done.ok_or_else(|| self.scratch_fault(address, 0, size, direction));
        }
        let memory = &mut *self.context.memory;
        let window = if self.is_excused { memory.unbounded_window(address) } else { memory.window(self.site, address) };
        if let Some(result) = access(window) {
            return Ok(result);
        }
        let size = size as u32;
        // The host may map only the first part of the access at first.
        for _ in 0..2 {
            let mapped = self.context.memory.window(self.site, address).remaining(address);
            if mapped >= size.into() {
                return Err(FaultKind::ReadOnly { address, size, direction });
            } else if !self.context.host.page_fault(address.wrapping_add(mapped)) {
                break;
            } else if let Some(result) = access(self.context.memory.window(self.site, address)) {
                return Ok(result);
            }
        }
        Err(FaultKind::Memory { address, size, direction })
    }

    /// The part of an access that lies inside the workgroup's LDS.
    fn lds(&mut self, offset: u32, size: usize, direction: Direction) -> Result<&mut [u8], FaultKind> {
        let limit = self.context.lds.len();
        let inside = (offset as usize).min(limit)..(offset as usize + size).min(limit);
        // LLVM widens a load as far as its alignment allows, and an atomic of 8 or 16 bits to its dword. A monitor
        // knows which atomics can be such.
        let can_be_widened = direction == Direction::Load
            || direction == Direction::Atomic && size == 4 && self.context.monitor.is_none();
        let widened = can_be_widened && !inside.is_empty() && (offset as usize).is_multiple_of(size);
        if inside.len() < size && !widened && !self.is_excused {
            if self.context.has_exact_lds {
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
            let address = interleaved_address(base, at, stride);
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
