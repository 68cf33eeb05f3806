//! DPP: the first source comes from another lane, and some lanes may be left unwritten.

use wavetap_isa::{Extension, Modifier};

use super::Pair;
use crate::code::{Lowered, Lowering, Step};
use crate::fault::FaultKind;
use crate::wave::{Row, Slot};

/// The lane that `lane` reads under a DPP16 control, or `None` if that is out of range.
fn source_lane(control: usize, lane: usize) -> Lowered<Option<usize>> {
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

/// Gives the rows with the permuted value, and the slot that says which lanes the instruction writes.
pub(super) fn permute(code: &mut Lowering, value: Pair, wide: bool) -> Lowered<(Row, Slot)> {
    let field = |modifier| code.inst.modifier(modifier) as usize;
    let eight = code.inst.extension() == Some(Extension::Dpp8);
    let (mut from, mut in_range, mut enabled) = ([0u8; 64], 0u64, 0u64);
    for (lane, from) in from.iter_mut().enumerate().take(code.size().lanes() as usize) {
        let source = match eight {
            true => Some(lane & !7 | field(Modifier::Dpp8) >> (3 * (lane & 7)) & 7),
            false => source_lane(field(Modifier::DppCtrl), lane)?,
        };
        let unmasked = field(Modifier::RowMask) >> (lane / 16) & field(Modifier::BankMask) >> (lane / 4 % 4) & 1;
        *from = source.unwrap_or(lane) as u8;
        in_range |= u64::from(source.is_some()) << lane;
        enabled |= u64::from(eight || unmasked != 0) << lane;
    }
    let (zero_if_invalid, fetch_inactive) = (eight || code.has(Modifier::BoundCtrl), code.has(Modifier::Fi));
    let all_lanes = u64::MAX >> (64 - code.size().lanes());
    let rows = code.temporaries(2);
    code.push(Step::vector(
        code.vectors,
        #[inline(always)]
        move |wave, _| {
            let exec = wave.exec();
            let mut valid = in_range;
            if !fetch_inactive && exec != all_lanes {
                valid &= (0..64).fold(0, |active, lane| active | (exec >> (from[lane] % 64) & 1) << lane);
            }
            for (dword, &source) in value.iter().enumerate().take(1 + usize::from(wide)) {
                let source = wave.read(source);
                let permuted = from.map(|lane| source[usize::from(lane % 64)]);
                wave.write(rows.plus(dword), u64::MAX, &permuted);
                wave.write(rows.plus(dword), !valid, &[0; 64]);
            }
            wave.set_mask(Slot::DPP_LANES, exec & enabled & if zero_if_invalid { u64::MAX } else { valid });
            Ok(())
        },
    ));
    Ok((rows, Slot::DPP_LANES))
}

/// The index of the source that DPP takes from another lane. The manuals say that it is always the first, but cards
/// swap the sources of some reversed operations before DPP acts (llvm/llvm-project, pull request 216835).
pub(super) fn moved_source(code: &Lowering) -> usize {
    use wavetap_isa::Op::*;
    match code.inst.op() {
        VSubrevU16 | VSubrevNcU32 | VSubrevCoU32 | VSubrevCoCiU32 => 1,
        VLshlrevB16 | VLshlrevB32 | VLshrrevB16 | VLshrrevB32 | VAshrrevI16 | VAshrrevI32 => {
            usize::from(code.generation() < wavetap_isa::Generation::Gfx11)
        }
        _ => 0,
    }
}
