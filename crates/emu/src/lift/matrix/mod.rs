//! Matrix multiply-add, D = A × B + C: MFMA and SMFMAC on CDNA, WMMA and SWMMAC on RDNA.
//!
//! The manuals define no order of summation. Here each element is a chain of fused multiply-adds in the order of k. It
//! runs in single precision if the result has that, and otherwise in double precision, with one more rounding at the
//! end. So does a product with block scales, which reach beyond the range of singles.

mod layout;
mod shape;

use wavetap_isa::Role::{self, Dst, ScaleA, ScaleB, Src0, Src1, Src2};
use wavetap_isa::{Modifier, Operand, Type as IsaType};

use self::layout::{Layout, broadcast_a, broadcast_b};
use self::shape::{Family, Shape};
use super::vector::{Env, source_with_inactive_lanes};
use super::{Lifted, Lifter, NOT_EMULATED};
use crate::fault::FaultKind;
use crate::ir::{Element, Matrix, MatrixOperand, MatrixRow, Op, Shared, Value};
use crate::numeric::Format;
use crate::state::{Mode, Precision};

const SINGLE: Element = Element::Float(Format::F32);
const DOUBLE: Element = Element::Float(Format::F64);

/// A matrix instruction on its way to IR.
struct Product<'a, 'b> {
    lifter: &'a Lifter<'b>,
    env: Env,
    shape: Shape,
    layout: Layout,
}

pub(super) fn lift(lifter: &Lifter) -> Lifted {
    let env = Env::of(lifter);
    let mut shape = lifter.inst.op().matrix_shape().and_then(|shape| Shape::of(shape, env)).ok_or(NOT_EMULATED)?;
    if shape.selects_formats {
        let formats = [Format::FP8, Format::BF8, Format::FP6, Format::BF6, Format::FP4];
        for (factor, modifier) in shape.factors.iter_mut().zip([Modifier::Cbsz, Modifier::Blgp]) {
            let format = formats.get(lifter.inst.modifier(modifier) as usize);
            *factor = Element::Float(*format.ok_or(FaultKind::Illegal("a reserved matrix format"))?);
        }
    }
    let product = Product { lifter, env, shape, layout: Layout::new(&shape, lifter.lanes()) };
    let (mut matrix, mut operands) = (product.matrix(), Vec::new());
    if matrix.is_scaled || matrix.is_sparse {
        let all = [product.scale(ScaleA, 0), product.scale(ScaleB, 1), product.sparse_indices()];
        (operands, matrix.first_bits) = (all.map(|(value, _)| value).into(), all.map(|(_, first)| first));
    }
    lifter.ir.effect(Op::Matrix(Shared::new(matrix)), &operands);
    Ok(())
}

impl<'b> Product<'_, 'b> {
    fn modifier(&self, modifier: Modifier) -> usize {
        self.lifter.inst.modifier(modifier) as usize
    }

    fn matrix(&self) -> Matrix {
        let Self { shape, layout, env, .. } = self;
        let mut rows: Vec<_> = (0..shape.blocks * shape.side)
            .map(|number| {
                let (block, row) = (number / shape.side, number % shape.side);
                let sum = layout.sum_start(block, row);
                let first_lane = layout.first_factor_lane(block, sum);
                MatrixRow { sum: sum as u16, a: (first_lane + row) as u16, b: first_lane as u16 }
            })
            .collect();
        rows.sort_by_key(|row| row.b);
        let starts = |factor: usize, depth: usize| (0..depth).map(|k| layout.factors[factor].start(k) as u16).collect();
        let overflow = env.mode.has(Mode::FP16_OVERFLOW);
        Matrix {
            side: shape.side,
            operands: [0, 1, 2].map(|index| self.operand(index)),
            destination: self.lifter.row(Dst),
            rows,
            a_starts: starts(0, shape.stored_depth()),
            b_starts: starts(1, shape.depth),
            sums_in_double: matches!(shape.sum, Element::Float(_)) && shape.sum != SINGLE || shape.selects_formats,
            is_sparse: shape.sparse,
            is_scaled: self.lifter.has_operand(ScaleA),
            first_bits: [0; 3],
            saturates: match shape.sum {
                DOUBLE => false,
                _ if shape.family == Family::Cdna => overflow && env.chip.is_gfx94x(),
                Element::Float(format) => overflow && format == Format::F16,
                Element::Integer { .. } => env.clamp,
            },
        }
    }

    /// A, B or C, for `index` 0, 1 or 2.
    fn operand(&self, index: usize) -> MatrixOperand {
        let (shape, env, is_sum) = (&self.shape, self.env, index == 2);
        let role = [Src0, Src1, if shape.sparse { Dst } else { Src2 }][index];
        let element = [shape.factors[0], shape.factors[1], shape.sum][index];
        let constant = self.lifter.inst.operand(role).and_then(|operand| constant_value(element, operand));
        let (is_float, is_single_factor) = (matches!(element, Element::Float(_)), element == SINGLE && !is_sum);
        // RDNA 3 uses only one half of each register for 16-bit sums, which `op_sel` picks.
        let is_spaced = is_sum && shape.family == Family::Rdna3 && element.bits() == 16;
        // `neg_hi` negates the odd items of a factor, and takes the absolute value of C.
        let negates = |signs: u8| is_float && (self.modifier(Modifier::NegMatrices) as u8 | signs) >> index & 1 != 0;
        let flushes_singles = is_single_factor && !shape.truncates && env.mode.flushes_inputs(Precision::Single);
        MatrixOperand {
            element,
            items: self.layout.items[index],
            source: constant.map_or_else(|| Ok(self.lifter.row(role)), Err),
            first: usize::from(is_spaced && env.op_sel & 4 != 0),
            step: 1 + usize::from(is_spaced),
            flushes_denormals: is_float && shape.flushes || flushes_singles,
            is_xf32: is_single_factor && shape.truncates,
            takes_magnitude: is_float && is_sum && env.neg_hi & 4 != 0,
            negates: [env.neg, if is_sum { env.neg } else { env.neg_hi }].map(negates),
            broadcast: self.broadcast(index),
        }
    }

    /// How an MFMA spreads some lanes of A or B over the others.
    fn broadcast(&self, index: usize) -> Option<[u8; 64]> {
        let shape = &self.shape;
        if shape.family != Family::Cdna || shape.selects_formats || shape.sparse || shape.sum == DOUBLE {
            return None;
        }
        match (index, [Modifier::Cbsz, Modifier::Abid, Modifier::Blgp].map(|modifier| self.modifier(modifier))) {
            (0, [size, block, _]) if size != 0 => {
                Some(std::array::from_fn(|lane| broadcast_a(lane, shape.side, size, block) as u8))
            }
            (1, [_, _, pattern]) if pattern != 0 => Some(std::array::from_fn(|lane| broadcast_b(lane, pattern) as u8)),
            _ => None,
        }
    }

    /// The block scales of a factor, and the bit at which they start in each lane.
    fn scale(&self, role: Role, factor: usize) -> (Value<'b>, u32) {
        let shift = match self.lifter.inst.operand(role) {
            Some(Operand::Float(_)) => 23,
            _ => 8 * (self.env.op_sel >> factor & 1) + 16 * (self.env.op_sel_hi >> factor & 1),
        };
        (source_with_inactive_lanes(self.lifter, role, true), shift.into())
    }

    /// For each lane, two bits for each of its items of A, which say where in a group of four k the item belongs.
    /// They start at the given bit.
    fn sparse_indices(&self) -> (Value<'b>, u32) {
        let set = match self.shape.family {
            _ if !self.shape.sparse => return (self.lifter.ir.dword(0), 0),
            Family::Cdna if self.modifier(Modifier::Cbsz) & 3 != 0 => 0,
            Family::Cdna => self.modifier(Modifier::Abid),
            _ => self.modifier(Modifier::IndexKey),
        };
        (source_with_inactive_lanes(self.lifter, Src2, true), (set * 2 * self.layout.items[0] % 32) as u32)
    }
}

/// The value that an inline constant gives to every element.
fn constant_value(element: Element, operand: Operand) -> Option<f64> {
    let ty = match element {
        DOUBLE => IsaType::F64,
        Element::Float(Format::F16) => IsaType::F16,
        Element::Float(Format::BF16) => IsaType::Bf16,
        _ => IsaType::F32,
    };
    operand
        .bits(ty)
        .map(|bits| if let Element::Float(format) = element { format.decode(bits) } else { (bits as i32).into() })
}
