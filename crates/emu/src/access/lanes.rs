//! Memory instructions in which lanes exchange values: permutes, counters and transposing loads.

use std::array;

use wavetap_isa::{Generation, Modifier, Op, Role, Space};

use super::address::{Addressing, Locate};
use super::place::Port;
use crate::code::{Lowered, Lowering, Step};
use crate::memory::Site;
use crate::wave::{Row, lanes_of};

pub(super) fn lower(code: &mut Lowering) -> Option<Lowered> {
    Some(match code.inst.op() {
        Op::DsSwizzleB32 => swizzle(code),
        Op::DsPermuteB32 | Op::DsBpermuteB32 | Op::DsBpermuteFiB32 => permute(code),
        Op::DsAppend | Op::DsConsume if !code.has(Modifier::Gds) => count_lanes(code),
        _ => return None,
    })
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

fn swizzle(code: &mut Lowering) -> Lowered {
    let pattern = code.inst.modifier(Modifier::Swizzle) as usize & 0xffff;
    let from: [u8; 64] = array::from_fn(|lane| swizzled(pattern, lane) as u8);
    let source = code.row(if code.inst.operand(Role::Addr).is_some() { Role::Addr } else { Role::Data })?;
    let destination = code.row(Role::Dst)?;
    code.push(Step::new(move |wave, _| {
        let (values, exec) = (wave.read(source), wave.exec());
        let moved = from.map(|lane| if exec >> (lane % 64) & 1 != 0 { values[usize::from(lane % 64)] } else { 0 });
        wave.write(destination, exec, &moved);
        Ok(())
    }));
    Ok(())
}

fn permute(code: &mut Lowering) -> Lowered {
    let (op, offset) = (code.inst.op(), code.inst.modifier(Modifier::Offset) as u32);
    let [index, data, destination] = [code.row(Role::Addr)?, code.row(Role::Data)?, code.row(Role::Dst)?];
    // gfx10 and gfx11 run a wave64 as two halves, which cannot reach one another.
    let in_halves = matches!(code.generation(), Generation::Gfx10 | Generation::Gfx11);
    let reach = if in_halves { 31 } else { code.size().lanes() as usize - 1 };
    code.push(Step::new(move |wave, _| {
        let (index, data, exec, mut moved) = (wave.read(index), wave.read(data), wave.exec(), [0; 64]);
        for lane in lanes_of(exec) {
            let other = (lane & !reach | index[lane].wrapping_add(offset) as usize >> 2 & reach) % 64;
            if op == Op::DsPermuteB32 {
                moved[other] = data[lane];
            } else if exec >> other & 1 != 0 || op == Op::DsBpermuteFiB32 {
                moved[lane] = data[other];
            }
        }
        wave.write(destination, exec, &moved);
        Ok(())
    }));
    Ok(())
}

/// Adds or subtracts the number of active lanes, and gives them all the old value.
fn count_lanes(code: &mut Lowering) -> Lowered {
    let (destination, site) = (code.row(Role::Dst)?, Site::at(code.pc));
    let (addressing, appends) = (Addressing::of(code, Space::Lds)?, code.inst.op() == Op::DsAppend);
    code.push(Step::new(move |wave, context| {
        let (exec, place) = (wave.exec(), addressing.place(wave, 0, 0, 4));
        if exec != 0 {
            let count = u64::from(exec.count_ones());
            let change = if appends { count } else { count.wrapping_neg() };
            let old = Port { wave, context, site }.update(place, false, |old| old.wrapping_add(change))?;
            wave.write(destination, exec, &[old as u32; 64]);
        }
        Ok(())
    }));
    Ok(())
}

/// Turns the rows of small matrices, of which each lane has loaded `size` bytes into `loaded`, into columns.
/// An element has `bits` bits.
pub(super) fn transpose(code: &mut Lowering, loaded: Row, size: u32, bits: usize) -> Lowered {
    let (destination, dwords) = (code.row(Role::Dst)?, code.count(Role::Dst));
    let columns = if code.generation() == Generation::Gfx9 { 16 } else { 8 };
    let (loaded_each, kept_each) = (size as usize * 8 / bits, dwords * 32 / bits);
    code.push(Step::new(move |wave, _| {
        let rows: [[u32; 64]; 4] = array::from_fn(|dword| wave.read(loaded.plus(dword)));
        let element = |lane: usize, number: usize| {
            let all = rows.iter().rev().fold(0, |all, row| all << 32 | u128::from(row[lane]));
            all >> (number * bits) & ((1 << bits) - 1)
        };
        for lane in lanes_of(wave.exec()) {
            // A wave64 of gfx12 loads in its low half only, and the high half gets the later elements.
            let (own, skipped) = if kept_each < loaded_each { (lane % 32, lane / 32 * kept_each) } else { (lane, 0) };
            let (first, column) = (own - own % columns, own % columns);
            let from = |row: usize| element(first + (row * columns + column) / loaded_each, column % loaded_each);
            let value = (0..kept_each).fold(0, |value, number| value | from(skipped + number) << (number * bits));
            for dword in 0..dwords {
                wave.row_mut(destination.plus(dword))[lane] = (value >> (32 * dword)) as u32;
            }
        }
        Ok(())
    }));
    Ok(())
}
