//! How undefined bits pass through a matrix product. Kernels pad partial tiles with whatever is there and discard those
//! rows and columns of the result, so each element is followed by itself.

use super::registers::Registers;
use super::rules::{moved, spoiled, union};
use crate::ir::{Matrix, MatrixOperand, Type};
use crate::passes::usage::Register;
use crate::state::{Row, Undefined, lanes_of};

/// The first register of an item, counted from that of its operand, and the item's bits there.
fn place_of(operand: &MatrixOperand, item: usize) -> (usize, u64) {
    let bits = operand.element.bits();
    let first_bit = (operand.first + operand.step * item) * bits;
    (first_bit / 32, (u64::MAX >> (64 - bits)) << (first_bit % 32) & u64::from(u32::MAX))
}

pub(super) fn multiply(matrix: &Matrix, registers: &mut Registers, lanes: usize) {
    let [a, b, c] = matrix.operands.each_ref().map(|operand| {
        let element = |first: Row, position: usize| {
            let ((row, bits), lane) = (place_of(operand, position / lanes), position % lanes);
            let lane = operand.broadcast.map_or(lane, |from| from[lane].into());
            moved(registers.get(Register::vector(first.plus(row)), lane), |it| it & bits)
        };
        Vec::from_iter((0..operand.items * lanes).map(|position| element(operand.source.ok()?, position)))
    });
    let first_of = |elements: &[Option<Undefined>], starts: &[u16], offset: usize| {
        starts.iter().find_map(|&start| *elements.get(usize::from(start) + offset)?)
    };
    let mut sums = c;
    for row in &matrix.rows {
        let in_row = first_of(&a, &matrix.a_starts, row.a.into());
        for (column, sum) in sums[row.sum.into()..][..matrix.side].iter_mut().enumerate() {
            // A sparse product uses only some elements of B.
            let in_column =
                || first_of(&b, &matrix.b_starts, usize::from(row.b) + column).filter(|_| !matrix.is_sparse);
            *sum = spoiled(sum.or(in_row).or_else(in_column), Type::B32);
        }
    }
    for (item, sums) in sums.chunks(lanes).enumerate() {
        let (first, bits) = place_of(&matrix.operands[2], item);
        for row in first..first + matrix.operands[2].element.bits().div_ceil(32) {
            let register = Register::vector(matrix.destination.plus(row));
            for lane in lanes_of(u64::MAX >> (64 - lanes)) {
                let kept = moved(registers.get(register, lane), |it| it & !bits);
                registers.define(register, 1 << lane);
                if let Some(value) = union(kept, moved(sums[lane], |it| it & bits)) {
                    registers.undefine(register, 1 << lane, |_| value);
                }
            }
        }
    }
}
