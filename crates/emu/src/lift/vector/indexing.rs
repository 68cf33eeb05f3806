//! Moves between vector registers whose numbers are offset by M0.

use wavetap_isa::{Op, Role};

use crate::fault::FaultKind;
use crate::lift::{Lifted, Lifter, NOT_EMULATED};
use crate::state::{Row, Slot};

pub(super) fn lift(lifter: &Lifter) -> Lifted {
    if lifter.inst.extension().is_some() {
        return Err(FaultKind::Unsupported("DPP or SDWA with a relative register"));
    }
    // The offsets of the source and of the destination, from M0.
    let offsets: fn(usize) -> (usize, usize) = match lifter.inst.op() {
        Op::VMovreldB32 => |m0| (0, m0),
        Op::VMovrelsB32 => |m0| (m0, 0),
        Op::VMovrelsdB32 => |m0| (m0, m0),
        Op::VMovrelsd2B32 | Op::VSwaprelB32 => |m0| (m0 & 0x3ff, m0 >> 16 & 0x3ff),
        _ => return Err(NOT_EMULATED),
    };
    let (swaps, destination) = (lifter.inst.op() == Op::VSwaprelB32, lifter.row(Role::Dst));
    let source = lifter.is_vector(Role::Src0).then(|| lifter.row(Role::Src0));
    let scalar = if source.is_some() { lifter.ir.dword(0) } else { lifter.scalar(Role::Src0) };
    lifter.ir.routine(&[scalar], move |wave, _, [scalar, _]| {
        let (from, to) = offsets(wave.scalars[Slot::M0] as usize);
        let (source, destination) = (source.map(|row: Row| row.plus(from)), destination.plus(to));
        let (new, old) = (source.map_or([scalar as u32; 64], |row| wave.copy_of(row)), wave.copy_of(destination));
        wave.write(destination, wave.exec(), &new);
        if let Some(source) = source.filter(|_| swaps) {
            wave.write(source, wave.exec(), &old);
        }
        Ok(0)
    });
    Ok(())
}
