//! Moves between vector registers whose numbers are offset by M0.

use wavetap_isa::{Op, Role};

use crate::code::{Lowered, Lowering, Step};
use crate::fault::FaultKind;
use crate::wave::Slot;

pub(super) fn lower(code: &mut Lowering) -> Lowered {
    if code.inst.extension().is_some() {
        return Err(FaultKind::Unsupported("DPP or SDWA with a relative register"));
    }
    // The offsets of the source and of the destination, from M0.
    let offsets: fn(usize) -> (usize, usize) = match code.inst.op() {
        Op::VMovreldB32 => |m0| (0, m0),
        Op::VMovrelsB32 => |m0| (m0, 0),
        Op::VMovrelsdB32 => |m0| (m0, m0),
        Op::VMovrelsd2B32 | Op::VSwaprelB32 => |m0| (m0 & 0x3ff, m0 >> 16 & 0x3ff),
        _ => return Err(FaultKind::Unsupported("this instruction")),
    };
    let swaps = code.inst.op() == Op::VSwaprelB32;
    let destination = code.row(Role::Dst)?;
    let source = if code.is_vector(Role::Src0) {
        code.row(Role::Src0)?
    } else {
        let [value, _] = code.fetch(Role::Src0, false)?;
        code.map(value, |bits| bits)
    };
    code.push(Step::new(move |wave, _| {
        let (from, to) = offsets(wave.scalars[Slot::M0] as usize);
        let (source, destination) = (source.plus(from), destination.plus(to));
        let (new, old) = (wave.read(source), wave.read(destination));
        wave.write(destination, wave.exec(), &new);
        if swaps {
            wave.write(source, wave.exec(), &old);
        }
        Ok(())
    }));
    Ok(())
}
