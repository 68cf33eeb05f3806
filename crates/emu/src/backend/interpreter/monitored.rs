//! Shows accesses to a monitor, in pieces that each lie in one kind of memory.

use wavetap_isa::Direction;

use super::addresses::{LaneAddresses, Linear};
use crate::ir::AddressSpace;
use crate::state::{
    Context, LaneTarget, MemoryAccess, MemorySpace, Resource, Wave, WorkgroupMonitor, is_scratch, lanes_of,
};

/// Compilers switch a lane off by giving it an offset a little above 2^31, which must not pass for a negative one.
const LOWEST_NEGATIVE_OFFSET: u64 = 0xc000_0000;

/// Takes the kind of memory, the bytes of the data that are skipped, the size, the lanes and their addresses.
type ShowPiece<'a> = dyn FnMut(MemorySpace, u32, u32, u64, &[u64; 64]) + 'a;

impl LaneAddresses<'_> {
    /// Calls `show` with the context's monitor, if it has one, for each piece of the access.
    #[inline(always)]
    pub(crate) fn show(
        &self,
        wave: &Wave,
        context: &mut Context,
        room: &mut Linear,
        mut show: impl FnMut(&mut dyn WorkgroupMonitor, &MemoryAccess),
    ) {
        let (Some(monitor), lds) = (context.monitor.as_deref_mut(), &*context.lds) else { return };
        let (pc, direction) = (self.access.pc, self.access.direction);
        let data = |lane| if direction == Direction::Store { self.stored_by(lane) } else { 0 };
        let piece = |space, lanes, addresses| MemoryAccess {
            pc,
            direction,
            space,
            size: self.size(),
            lanes,
            addresses,
            lds,
            skipped: 0,
            data: &data,
        };
        let linear = self.linear(room);
        if let Some(dropped) = linear.filter(|it| it.lanes != self.lanes) {
            self.with_negative_offsets(dropped, &mut |base, lanes, addresses| {
                let (space, size) = (MemorySpace::Global, self.size());
                let access =
                    MemoryAccess { pc, direction, space, size, lanes, addresses, lds, skipped: 0, data: &data };
                monitor.underrun(wave, &access, base);
            });
        }
        match linear {
            Some(it) if it.lanes == 0 => {}
            Some(it) if it.is_lds => show(monitor, &piece(MemorySpace::Lds, it.lanes, &it.addresses)),
            Some(it) if is_global(it) => show(monitor, &piece(MemorySpace::Global, it.lanes, &it.addresses)),
            _ => self.split(wave, &mut |space, skipped, size, lanes, addresses| {
                if lanes != 0 {
                    show(
                        monitor,
                        &MemoryAccess { pc, direction, space, size, lanes, addresses, lds, skipped, data: &data },
                    );
                }
            }),
        }
    }

    /// Calls `then` if the range check of a buffer has dropped lanes whose offsets look negative. It gets the buffer's
    /// base, those lanes, and their addresses.
    #[inline(never)]
    fn with_negative_offsets(&self, linear: &Linear, then: &mut dyn FnMut(u64, u64, &[u64; 64])) {
        let (Some(bits), AddressSpace::Buffer { generation, .. }) = (self.resource_bits(), self.access.space) else {
            return;
        };
        let base = Resource::new(bits, generation).base();
        let is_negative = |&lane: &usize| linear.addresses[lane].wrapping_sub(base) >= LOWEST_NEGATIVE_OFFSET;
        let lanes = lanes_of(self.lanes & !linear.lanes).filter(is_negative).map(|lane| 1 << lane).sum();
        if lanes != 0 {
            then(base, lanes, &linear.addresses.map(|address| address.wrapping_sub(1 << 32)));
        }
    }

    #[inline(never)]
    fn split(&self, wave: &Wave, piece: &mut ShowPiece) {
        let size = self.size();
        let mut addresses = [0; 64];
        if let (AddressSpace::Scalar, LaneTarget::Global(address)) = (self.access.space, self.target(0, 0..size))
            && !is_scratch(address)
        {
            addresses[0] = address;
            return piece(MemorySpace::Global, 0, size, self.lanes, &addresses);
        }
        // Only the bytes of one dword of scratch lie together.
        let crosses_dwords = |lane| matches!(self.target(lane, 0..size), LaneTarget::Interleaved { offset, .. } if offset % 4 + size.min(4) > 4);
        let step = if lanes_of(self.lanes).any(crosses_dwords) { 1 } else { 4 };
        for first in (0..size).step_by(step as usize) {
            let (end, mut lanes) = (size.min(first + step), [0; 3]);
            for lane in lanes_of(self.lanes) {
                let target = self.target(lane, first..end);
                let (space, address) = match (target, target.global_address()) {
                    (LaneTarget::Lds(offset), _) => (MemorySpace::Lds, offset.into()),
                    (_, Some(it)) if is_scratch(it) => (MemorySpace::Scratch, it.wrapping_sub(wave.scratch_base)),
                    (_, Some(it)) => (MemorySpace::Global, it),
                    (_, None) => continue,
                };
                addresses[lane] = address;
                lanes[space as usize] |= 1 << lane;
            }
            for space in [MemorySpace::Global, MemorySpace::Lds, MemorySpace::Scratch] {
                piece(space, first, end - first, lanes[space as usize], &addresses);
            }
        }
    }
}

/// Scratch and the apertures lie above all global addresses.
#[inline(always)]
fn is_global(Linear { addresses, lanes, .. }: &Linear) -> bool {
    let mut all_bits = 0;
    for address in &addresses[..if lanes >> 32 == 0 { 32 } else { 64 }] {
        all_bits |= address;
    }
    all_bits >> 47 == 0 || lanes_of(*lanes).all(|lane| addresses[lane] >> 47 == 0)
}
