//! Tells watchpoints where an instruction goes, in a step of its own, so that loads and stores need not know of them.

use wavetap_isa::{Class, DataLayout, Direction, Space};

use super::address::{Addressing, Locate};
use super::place::{Place, is_scratch};
use super::scalar;
use crate::code::{Lowered, Lowering, Step};
use crate::wave::{Slot, Wave, lanes_of};

/// Adds a step that records the global memory which the current instruction is about to reach.
pub(crate) fn lower(code: &mut Lowering) -> Lowered {
    let Some(access) = code.inst.memory() else { return Ok(()) };
    let (direction, size) = (access.direction, u32::from(access.bytes));
    if code.inst.class() == Class::ScalarMemory {
        let addressing = scalar::Addressing::of(code, access)?;
        code.push(Step::new(move |wave, _| {
            for skip in (0..size).step_by(4) {
                record(wave, direction, addressing.place(wave, skip.into()), size.min(4));
            }
            Ok(())
        }));
    } else if matches!(access.space, Space::Global | Space::Flat | Space::Scratch | Space::Buffer) {
        let addressing = Addressing::of(code, access.space)?;
        let is_block = access.layout == DataLayout::Block;
        code.push(Step::new(move |wave, _| {
            let dwords = if is_block { wave.scalars[Slot::M0].into() } else { (1 << size.div_ceil(4).min(32)) - 1 };
            for lane in lanes_of(wave.exec()) {
                for dword in lanes_of(dwords) {
                    record(wave, direction, addressing.place(wave, lane, 4 * dword as u32, size.min(4)), size.min(4));
                }
            }
            Ok(())
        }));
    }
    Ok(())
}

fn record(wave: &mut Wave, direction: Direction, place: Place, size: u32) {
    let address = match place {
        Place::Global(address) => address,
        Place::Interleaved { base, offset, stride } => {
            base.wrapping_add(u64::from(offset / 4) * u64::from(stride) + u64::from(offset % 4))
        }
        Place::Lds(_) | Place::Nowhere => return,
    };
    if let Some(start) = if is_scratch(address) { wave.placed(address) } else { Some(address) } {
        wave.debug.footprint.push((direction, start..start.saturating_add(size.into())));
    }
}
