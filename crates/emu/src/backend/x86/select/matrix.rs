//! Matrix products of singles. They have so few multiply-adds that a call to the interpreter would cost more.

use wavetap_isa::Predicate;

use super::Selector;
use super::opcodes::{FMA_SINGLE, LOAD, STORE};
use crate::backend::x86::assembler::Memory;
use crate::backend::x86::machine::{Home, args};
use crate::backend::x86::runtime::ROWS;
use crate::ir::{Element, Matrix, MatrixOperand, Type};
use crate::numeric::{Float, Format};
use crate::state::Row;

/// Whether the registers hold the elements as they are needed, and no row of the result overwrites what a later one reads.
pub(super) fn is_native(matrix: &Matrix) -> bool {
    let (written, is_plain) = (matrix.destination.number(), |operand: &MatrixOperand| {
        operand.element == Element::Float(Format::F32) && !operand.flushes_denormals && !operand.is_modified()
    });
    let end = written + matrix.operands[2].items;
    let is_safe = |(index, operand): (usize, &MatrixOperand)| {
        operand.source.map(Row::number).is_ok_and(|first| {
            let is_apart = first >= end || first + operand.items <= written;
            first + operand.items < Row::COUNT && (is_apart || index == 2 && first == written)
        })
    };
    matrix.side >= 16
        && !matrix.saturates
        && end < Row::COUNT
        && matrix.operands.iter().all(is_plain)
        && matrix.operands.iter().enumerate().all(is_safe)
}

impl Selector<'_> {
    pub(super) fn multiply_matrices(&mut self, matrix: &Matrix) {
        let (lanes, view) = (self.code.lanes, self.vector_view());
        let [a, b, c] = matrix.operands.map(|operand| operand.source.expect("the product is native"));
        let at = |first: Row, position: u16, column: usize| {
            Memory::at(ROWS, 4 * (lanes * first.number() + usize::from(position) + column))
        };
        let invalid = self.constant(|_| f32::invalid().to_bits());
        for rows in matrix.rows.chunk_by(|one, other| one.b == other.b) {
            for column in (0..matrix.side).step_by(self.width) {
                let of_b: Vec<_> = matrix
                    .b_starts
                    .iter()
                    .map(|start| self.op(LOAD, args![at(b, start + rows[0].b, column)]))
                    .collect();
                for row in rows {
                    let mut sum = self.op(LOAD, args![at(c, row.sum, column)]);
                    for (start, &of_b) in matrix.a_starts.iter().zip(&of_b) {
                        let of_a = self.machine.at_home(view, Home::Broadcast(at(a, start + row.a, 0)));
                        sum = self.machine.update(self.code_of(FMA_SINGLE), sum, args![of_b, super::anywhere(of_a)]);
                    }
                    let is_nan = self.compare_floats(Predicate::Unordered, Type::B32, [sum; 2], [sum; 2]);
                    let sum = self.choose(is_nan, invalid, sum);
                    self.machine.effect(self.code_of(STORE), args![at(matrix.destination, row.sum, column), sum]);
                }
            }
        }
    }
}
