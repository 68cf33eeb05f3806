//! DPP: the first source comes from another lane, and some lanes may be left unwritten.

use wavetap_isa::{Extension, Modifier, Role};

use super::cross_lane::{is_active, shuffle, whole_row};
use crate::fault::FaultKind;
use crate::ir::{Type, Value};
use crate::lift::{Lifted, Lifter};

/// The lane that `lane` reads under a DPP16 control, or `None` if that is out of range.
fn source_lane(control: usize, lane: usize) -> Lifted<Option<usize>> {
    let (row, column, count) = (lane & !15, lane & 15, control & 15);
    Ok(match control {
        0..=0xff => Some(lane & !3 | control >> (2 * (lane & 3)) & 3),
        0x101..=0x10f => (column + count < 16).then_some(lane + count),
        0x111..=0x11f => column.checked_sub(count).map(|column| row + column),
        0x121..=0x12f => Some(row + (column + 16 - count) % 16),
        0x130 => (lane < 63).then_some(lane + 1),
        0x134 => Some((lane + 1) % 64),
        0x138 => lane.checked_sub(1),
        0x13c => Some((lane + 63) % 64),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x142 => row.checked_sub(1),
        0x143 => (lane >= 32).then_some(31),
        0x150..=0x15f => Some(row + count),
        0x160..=0x16f => Some(lane ^ count),
        _ => return Err(FaultKind::Illegal("a reserved DPP control")),
    })
}

/// Gives the source with its lanes permuted, and the lanes that the instruction writes.
pub(super) fn permuted<'b>(lifter: &Lifter<'b>, role: Role, ty: Type) -> (Value<'b>, Value<'b>) {
    let (ir, field) = (lifter.ir, |modifier| lifter.inst.modifier(modifier) as usize);
    let is_dpp8 = lifter.inst.extension() == Some(Extension::Dpp8);
    let [control, rows, banks] =
        [if is_dpp8 { Modifier::Dpp8 } else { Modifier::DppCtrl }, Modifier::RowMask, Modifier::BankMask].map(field);
    let source = |lane: usize| match is_dpp8 {
        true => Some(lane & !7 | control >> (3 * (lane & 7)) & 7),
        false => lifter.checked(source_lane(control, lane), None).filter(|&source| source < ir.lanes()),
    };
    let from = ir.lane_table(|lane| source(lane).unwrap_or(lane) as u32);
    let farthest = (0..ir.lanes()).map(|lane| source(lane).unwrap_or(lane) ^ lane).max().unwrap_or(0);
    let (fetches_inactive, in_range) = (lifter.has(Modifier::Fi), ir.lanes_where(|lane| source(lane).is_some()));
    let is_valid = if fetches_inactive { in_range } else { in_range & is_active(lifter, from) };
    let dword = |number: usize| {
        let value = match lifter.is_vector(role) {
            true => whole_row(lifter, lifter.row(role).plus(number), fetches_inactive),
            false => lifter.dword(role, number),
        };
        is_valid.select(shuffle(value, from, (farthest + 1).next_power_of_two()), 0)
    };
    let is_enabled = ir.lanes_where(|lane| is_dpp8 || rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 != 0);
    let zeroes_invalid = is_dpp8 || lifter.has(Modifier::BoundCtrl);
    (
        if ty == Type::B64 { dword(0).pack(dword(1)) } else { dword(0) },
        if zeroes_invalid { is_enabled } else { is_enabled & is_valid },
    )
}

/// The index of the source that DPP takes from another lane. The manuals say that it is always the first, but cards
/// swap the sources of some reversed operations before DPP acts (llvm/llvm-project, pull request 216835).
pub(super) fn moved_source(lifter: &Lifter) -> usize {
    use wavetap_isa::Op::*;
    match lifter.inst.op() {
        VSubrevU16 | VSubrevNcU32 | VSubrevCoU32 | VSubrevCoCiU32 => 1,
        VLshlrevB16 | VLshlrevB32 | VLshrrevB16 | VLshrrevB32 | VAshrrevI16 | VAshrrevI32 => {
            usize::from(lifter.generation() < wavetap_isa::Generation::Gfx11)
        }
        _ => 0,
    }
}
