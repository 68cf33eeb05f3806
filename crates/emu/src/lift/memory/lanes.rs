//! Memory instructions in which lanes exchange values: permutes, counters and transposing loads.

use wavetap_isa::{Generation, Modifier, Op, Role, Space};

use super::address::Address;
use crate::ir::{Shared, Update};
use crate::lift::integers::{count_ones, trailing_zeros};
use crate::lift::vector::{read_active_lane, shuffle, source_with_inactive_lanes};
use crate::lift::{Lifted, Lifter};
use crate::state::{Slot, lanes_of};

pub(super) fn lift(lifter: &Lifter) -> Option<Lifted> {
    match lifter.inst.op() {
        Op::DsSwizzleB32 => swizzle(lifter),
        Op::DsPermuteB32 => permute_forward(lifter),
        Op::DsBpermuteB32 | Op::DsBpermuteFiB32 => permute_backward(lifter),
        Op::DsAppend | Op::DsConsume if !lifter.has(Modifier::Gds) => return Some(count_lanes(lifter)),
        _ => return None,
    }
    Some(Ok(()))
}

/// The lane that `lane` reads under a pattern of `ds_swizzle_b32`.
fn swizzled(pattern: usize, lane: usize) -> usize {
    let (low, middle, high) = (pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31);
    let within = match pattern {
        0xe000.. => usize::from((lane as u8).reverse_bits() >> 3) >> low.count_ones() | lane & low,
        0xc000.. => lane & low | (if high & 1 == 0 { lane + middle } else { lane + 32 - middle }) & !low,
        0x8000.. => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
        _ => (lane & low | middle) ^ high,
    };
    lane & 32 | within & 31
}

fn swizzle(lifter: &Lifter) {
    let pattern = lifter.inst.modifier(Modifier::Swizzle) as usize & 0xffff;
    let farthest = (0..32).map(|lane| swizzled(pattern, lane) ^ lane).max().unwrap_or(0);
    let from = lifter.ir.lane_table(|lane| swizzled(pattern, lane) as u32);
    let source = lifter.get_row(lifter.row(if lifter.has_operand(Role::Addr) { Role::Addr } else { Role::Data }));
    lifter.put_rows(lifter.row(Role::Dst), read_active_lane(lifter, source, from, (farthest + 1).next_power_of_two()));
}

/// Among how many lanes a permute works. gfx10 and gfx11 run a wave64 as two halves, which cannot reach one another.
fn permute_reach(lifter: &Lifter) -> usize {
    if matches!(lifter.generation(), Generation::Gfx10 | Generation::Gfx11) { 32 } else { lifter.lanes() }
}

/// Each lane reads the one that its address names.
fn permute_backward(lifter: &Lifter) {
    let (reach, offset) = (permute_reach(lifter), lifter.inst.modifier(Modifier::Offset) as u64);
    let within = (lifter.get_row(lifter.row(Role::Addr)) + offset).field(2, reach.ilog2());
    let from = within | lifter.ir.lane_table(|lane| (lane - lane % reach) as u32);
    let value = match lifter.inst.op() {
        Op::DsBpermuteFiB32 => shuffle(source_with_inactive_lanes(lifter, Role::Data, true), from, reach),
        _ => read_active_lane(lifter, lifter.get_row(lifter.row(Role::Data)), from, reach),
    };
    lifter.put_rows(lifter.row(Role::Dst), value);
}

/// Each lane writes the one that its address names.
fn permute_forward(lifter: &Lifter) {
    let (reach, offset) = (permute_reach(lifter), lifter.inst.modifier(Modifier::Offset) as u32);
    let [address, data, destination] = [Role::Addr, Role::Data, Role::Dst].map(|role| lifter.row(role));
    lifter.ir.routine(&[], move |wave, _, _| {
        let mut moved = [0; 64];
        for lane in lanes_of(wave.exec()) {
            moved[lane - lane % reach + wave.row(address)[lane].wrapping_add(offset) as usize / 4 % reach] =
                wave.row(data)[lane];
        }
        wave.write(destination, wave.exec(), &moved);
        Ok(0)
    });
}

/// Adds or subtracts the number of active lanes, and gives them all the old value.
fn count_lanes(lifter: &Lifter) -> Lifted {
    let exec = lifter.mask(Slot::EXEC);
    let (count, first) = (count_ones(exec), trailing_zeros(exec));
    let change = if lifter.inst.op() == Op::DsAppend { count } else { count.like(0) - count };
    let address = Address::of(lifter, Space::Lds, 0)?.only_where(lifter.ir.lane_id().equals(first));
    lifter.put_rows(
        lifter.row(Role::Dst),
        shuffle(address.atomic(Shared::new(Update::Add), [change; 2]), first, lifter.lanes()),
    );
    Ok(())
}

/// Loads `size` bytes in each lane as rows of small matrices, and gives each lane a column. An element has `bits` bits.
pub(super) fn transpose<'b>(lifter: &Lifter<'b>, address: Address<'b>, size: u32, bits: usize) -> Lifted {
    let (ir, columns) = (lifter.ir, if lifter.generation() == Generation::Gfx9 { 16 } else { 8 });
    let mut results = vec![ir.dword(0); lifter.count(Role::Dst)];
    let (loaded_each, kept_each) = (size as usize * 8 / bits, results.len() * 32 / bits);
    // A wave64 of gfx12 loads in its low half only, and the high half gets the later elements.
    let loading_lanes = if kept_each < loaded_each { 32 } else { lifter.lanes() };
    let loaded = address.only_where(ir.lanes_where(|lane| lane < loading_lanes)).load(size);
    let first_bit = |lane: usize| lane % columns % loaded_each * bits;
    let shift = ir.lane_table(|lane| first_bit(lane) as u32 % 32);
    for number in 0..kept_each {
        let from = ir.lane_table(|lane| {
            let (own, row) = (lane % loading_lanes, lane / loading_lanes * kept_each + number);
            (own - own % columns + (row * columns + own % columns) / loaded_each) as u32
        });
        let dwords: Vec<_> =
            loaded.iter().map(|&dword| read_active_lane(lifter, dword, from, lifter.lanes())).collect();
        // The dword in which a lane's element starts, or a later one.
        let dword = |later: usize| {
            let numbered = dwords.iter().enumerate();
            numbered.fold(ir.dword(0), |chosen, (at, &dword)| {
                ir.lanes_where(|lane| first_bit(lane) / 32 + later == at).select(dword, chosen)
            })
        };
        let may_straddle = 32 % bits != 0;
        let element = if may_straddle { dword(0) >> shift | dword(1) << 1 << !shift } else { dword(0) >> shift }
            .field(0, bits as u32);
        let (at, position) = (number * bits / 32, (number * bits % 32) as u64);
        results[at] = results[at] | element << position;
        if position + bits as u64 > 32 {
            results[at + 1] = element >> (32 - position);
        }
    }
    results.into_iter().enumerate().for_each(|(at, dword)| lifter.put_rows(lifter.row(Role::Dst).plus(at), dword));
    Ok(())
}
