//! Operations that move values between lanes, or between two registers.

use std::array;

use wavetap_isa::Op::{self, *};
use wavetap_isa::Role::{Dst, Src0, Src1, Src2};
use wavetap_isa::{Modifier, Role};

use crate::code::Done;
use crate::vector::{Env, Meaning, Operation, whole};
use crate::wave::Wave;

pub(super) fn meaning(op: Op, _: Env) -> Option<Meaning> {
    // The permutations with an X read the other row of 16 lanes in each half of the wave.
    let other_row = if matches!(op, VPermlanex16B32 | VPermlanex16VarB32) { 16 } else { 0 };
    Some(match op {
        VReadfirstlaneB32 => whole(|wave, operation| read_lane(wave, operation, wave.exec().trailing_zeros().into())),
        VReadlaneB32 => whole(|wave, operation| read_lane(wave, operation, operation.scalar(wave, Src1))),
        VWritelaneB32 => whole(|wave, operation| {
            let (value, lane) = (operation.scalar(wave, Src0), operation.scalar(wave, Src1) as usize % wave.lanes());
            operation.write(wave, Dst, 0, 1 << lane, &[value as u32; 64]);
            Ok(())
        }),
        VPermlane16B32 | VPermlanex16B32 => whole(move |wave, operation| {
            let selects = operation.scalar(wave, Src1) & 0xffff_ffff | operation.scalar(wave, Src2) << 32;
            permute_rows(wave, operation, other_row, |lane| (selects >> (lane % 16 * 4)) as usize)
        }),
        VPermlane16VarB32 | VPermlanex16VarB32 => whole(move |wave, operation| {
            let selects = operation.read(wave, Src1, 0);
            permute_rows(wave, operation, other_row, |lane| selects[lane] as usize)
        }),
        VPermlane64B32 => whole(|wave, operation| {
            if wave.lanes() == 64 {
                let values = operation.read(wave, Src0, 0);
                operation.write(wave, Dst, 0, wave.exec(), &array::from_fn(|lane| values[lane ^ 32]));
            }
            Ok(())
        }),
        VPermlane16SwapB32 => whole(|wave, operation| swap_rows(wave, operation, 16, 0xffff_0000_ffff_0000)),
        VPermlane32SwapB32 => whole(|wave, operation| swap_rows(wave, operation, 32, 0xffff_ffff_0000_0000)),
        VSwapB32 => whole(|wave, operation| swap(wave, operation, u32::MAX)),
        VSwapB16 => whole(|wave, operation| swap(wave, operation, 0xffff)),
        _ => return None,
    })
}

fn read_lane(wave: &mut Wave, operation: &Operation, lane: u64) -> Done {
    operation.set_scalar(wave, operation.read(wave, Src0, 0)[lane as usize % wave.lanes()].into());
    Ok(())
}

/// What a lane gets when the lane that it reads is inactive.
#[derive(Clone, Copy)]
struct Inactive {
    /// Its value all the same.
    fetch: bool,
    /// Failing that, zero; and failing that too, it is not written.
    zero: bool,
}

/// Gives each active lane of `lanes` in the operand `to` the value of lane `from(lane)`.
fn gather(
    wave: &mut Wave,
    operation: &Operation,
    (to, lanes): (Role, u64),
    values: &[u32; 64],
    inactive: Inactive,
    from: impl Fn(usize) -> usize,
) {
    let readable = if inactive.fetch { u64::MAX } else { wave.exec() };
    let (mut gathered, mut found) = ([0; 64], 0);
    for lane in (0..wave.lanes()).filter(|&lane| readable >> from(lane) & 1 != 0) {
        gathered[lane] = values[from(lane)];
        found |= 1 << lane;
    }
    operation.write(wave, to, 0, wave.exec() & lanes & if inactive.zero { u64::MAX } else { found }, &gathered);
}

fn permute_rows(wave: &mut Wave, operation: &Operation, other_row: usize, select: impl Fn(usize) -> usize) -> Done {
    let inactive = Inactive { fetch: operation.env.op_sel & 1 != 0, zero: operation.env.op_sel & 2 != 0 };
    let values = operation.read(wave, Src0, 0);
    gather(wave, operation, (Dst, u64::MAX), &values, inactive, |lane| (lane & !15 ^ other_row) | select(lane) & 15);
    Ok(())
}

/// Exchanges the destination's `odd` rows of `length` lanes with the source's even ones.
fn swap_rows(wave: &mut Wave, operation: &Operation, length: usize, odd: u64) -> Done {
    let has = |modifier| operation.inst.modifier(modifier) != 0;
    let inactive = Inactive { fetch: has(Modifier::Fi), zero: has(Modifier::BoundCtrl) };
    let [destination, source] = [Dst, Src0].map(|role| operation.read(wave, role, 0));
    gather(wave, operation, (Dst, odd), &source, inactive, |lane| lane ^ length);
    gather(wave, operation, (Src0, !odd), &destination, inactive, |lane| lane ^ length);
    Ok(())
}

/// Exchanges the bits of `mask`, which `op_sel` can move to the high half of either register.
fn swap(wave: &mut Wave, operation: &Operation, mask: u32) -> Done {
    let sides = [(Dst, 3), (Src0, 0)].map(|(role, bit)| (role, 16 * u32::from(operation.env.op_sel >> bit & 1)));
    let [destination, source] =
        sides.map(|(role, shift)| operation.read(wave, role, 0).map(|word| word >> shift & mask));
    for ((role, shift), new) in sides.into_iter().zip([source, destination]) {
        // Read again, because both halves can be in one register.
        let old = operation.read(wave, role, 0);
        let merged = array::from_fn(|lane| old[lane] & !(mask << shift) | new[lane] << shift);
        operation.write(wave, role, 0, wave.exec(), &merged);
    }
    Ok(())
}
