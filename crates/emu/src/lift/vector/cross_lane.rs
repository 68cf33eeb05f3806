//! Operations that move values between lanes, or between two registers.

use wavetap_isa::Modifier;
use wavetap_isa::Op::{self, *};
use wavetap_isa::Role::{self, Dst, Src0, Src1, Src2};

use super::{Alu, Part};
use crate::ir::Arithmetic::TestBit;
use crate::ir::{self, Type, Value};
use crate::lift::Lifter;
use crate::lift::integers::trailing_zeros;
use crate::state::{Row, Slot};

pub(super) fn lift(alu: Alu, op: Op) -> Option<()> {
    let lifter = alu.lifter;
    // The permutations with an X read the other row of 16 lanes in each half of the wave.
    let other_row = if matches!(op, VPermlanex16B32 | VPermlanex16VarB32) { 16 } else { 0 };
    match op {
        VReadfirstlaneB32 => lifter.put_scalar(Dst, read_lane(lifter, Src0, trailing_zeros(lifter.mask(Slot::EXEC)))),
        VReadlaneB32 => lifter.put_scalar(Dst, read_lane(lifter, Src0, scalar(lifter, Src1))),
        VWritelaneB32 => {
            lifter.ir.effect(ir::Op::WriteLane(lifter.row(Dst)), &[scalar(lifter, Src1), scalar(lifter, Src0)])
        }
        VPermlane16B32 | VPermlanex16B32 => {
            let selects =
                lifter.ir.lanes_where(|lane| lane % 16 < 8).select(scalar(lifter, Src1), scalar(lifter, Src2));
            permute_rows(alu, other_row, selects >> lifter.ir.lane_table(|lane| lane as u32 % 8 * 4));
        }
        VPermlane16VarB32 | VPermlanex16VarB32 => permute_rows(alu, other_row, lifter.fetch(Src1, Type::B32)),
        VPermlane64B32 if lifter.lanes() == 64 => {
            alu.put(0, shuffle(source(lifter, Src0, true), lifter.ir.lane_id() ^ 32, 64));
        }
        VPermlane64B32 => {}
        VPermlane16SwapB32 => swap_rows(lifter, 16),
        VPermlane32SwapB32 => swap_rows(lifter, 32),
        VSwapB32 => swap(alu, [Part::WHOLE; 2]),
        VSwapB16 => swap(alu, [3, 0].map(|bit| if alu.env.op_sel >> bit & 1 == 0 { Part::LOW } else { Part::HIGH })),
        _ => return None,
    }
    Some(())
}

/// Gives each lane the value of lane `from`, which lies in the same aligned group of `reach` lanes.
pub(in crate::lift) fn shuffle<'b>(value: Value<'b>, from: Value<'b>, reach: usize) -> Value<'b> {
    if value.is_uniform() {
        return value;
    }
    value.builder().add(ir::Op::Shuffle { reach: reach as u8 }, &[value, from], Type::B32)
}

/// The same, with zero in place of an inactive lane's value.
pub(in crate::lift) fn read_active_lane<'b>(
    lifter: &Lifter<'b>,
    value: Value<'b>,
    from: Value<'b>,
    reach: usize,
) -> Value<'b> {
    is_active(lifter, from).select(shuffle(value, from, reach), 0)
}

pub(super) fn is_active<'b>(lifter: &Lifter<'b>, lane: Value<'b>) -> Value<'b> {
    lifter.mask(Slot::EXEC).binary(TestBit, lane)
}

/// A register's value, which is defined in inactive lanes too if they are `wanted`.
pub(in crate::lift) fn whole_row<'b>(lifter: &Lifter<'b>, row: Row, wanted: bool) -> Value<'b> {
    if wanted { lifter.ir.add(ir::Op::GetAllLanes(row), &[], Type::B32) } else { lifter.get_row(row) }
}

/// The same for any source.
pub(in crate::lift) fn source<'b>(lifter: &Lifter<'b>, role: Role, with_inactive: bool) -> Value<'b> {
    if lifter.is_vector(role) { whole_row(lifter, lifter.row(role), with_inactive) } else { lifter.scalar(role).low() }
}

fn read_lane<'b>(lifter: &Lifter<'b>, role: Role, lane: Value<'b>) -> Value<'b> {
    match lifter.is_vector(role) {
        true => lifter.ir.add(ir::Op::ReadLane(lifter.row(role)), &[lane], Type::B32),
        false => lifter.scalar(role).low(),
    }
}

/// The value of a scalar source; of a vector one, lane 0.
fn scalar<'b>(lifter: &Lifter<'b>, role: Role) -> Value<'b> {
    read_lane(lifter, role, lifter.ir.dword(0))
}

/// What a lane gets when the lane that it reads is inactive.
#[derive(Clone, Copy)]
struct Inactive {
    /// Its value all the same.
    fetch: bool,
    /// Failing that, zero; and failing that too, it is not written.
    zero: bool,
}

/// Gives the lanes `written` of the operand `to` the value that the operand `from` has in `lane`.
fn gather<'b>(
    lifter: &Lifter<'b>,
    (to, written): (Role, Value<'b>),
    (from, lane, reach): (Role, Value<'b>, usize),
    inactive: Inactive,
) {
    let is_found = if inactive.fetch { lifter.ir.bool(true) } else { is_active(lifter, lane) };
    let value = is_found.select(shuffle(source(lifter, from, inactive.fetch), lane, reach), 0);
    lifter.put_rows_where(Some(if inactive.zero { written } else { written & is_found }), lifter.row(to), value);
}

fn permute_rows<'b>(alu: Alu<'_, 'b>, other_row: usize, selects: Value<'b>) {
    let (ir, inactive) = (alu.lifter.ir, Inactive { fetch: alu.env.op_sel & 1 != 0, zero: alu.env.op_sel & 2 != 0 });
    let lane = ir.lane_table(|lane| (lane & !15 ^ other_row) as u32) | selects & 15;
    gather(alu.lifter, (Dst, ir.bool(true)), (Src0, lane, 16 + other_row), inactive);
}

/// Exchanges the destination's odd rows of `length` lanes with the source's even ones.
fn swap_rows(lifter: &Lifter, length: usize) {
    let inactive = Inactive { fetch: lifter.has(Modifier::Fi), zero: lifter.has(Modifier::BoundCtrl) };
    let (is_odd, other) = (lifter.ir.lanes_where(|lane| lane & length != 0), lifter.ir.lane_id() ^ length as u64);
    if lifter.row(Dst) == lifter.row(Src0) {
        return gather(lifter, (Dst, lifter.ir.bool(true)), (Src0, other, 2 * length), inactive);
    }
    gather(lifter, (Dst, is_odd), (Src0, other, 2 * length), inactive);
    gather(lifter, (Src0, !is_odd), (Dst, other, 2 * length), inactive);
}

/// Exchanges a part of the destination with a part of the source. Both can be in one register.
fn swap(alu: Alu, [to, from]: [Part; 2]) {
    let lifter = alu.lifter;
    let rows = [Dst, Src0].map(|role| lifter.row(role));
    let [destination, source] = rows.map(|row| lifter.get_row(row));
    let written = to.insert(from.extract(source, false), Some(destination));
    lifter.put_rows(rows[0], written);
    lifter.put_rows(
        rows[1],
        from.insert(to.extract(destination, false), Some(if rows[0] == rows[1] { written } else { source })),
    );
}
