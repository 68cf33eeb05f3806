//! Matrix multiply-add, D = A × B + C: MFMA and SMFMAC on CDNA, WMMA and SWMMAC on RDNA. All ignore EXEC.
//!
//! With single- or double-precision factors, each element is a chain of fused multiply-adds in the order of k. With
//! narrower ones the products are summed in double precision and rounded once, because the manuals define no order.

mod layout;
mod shape;

use wavetap_isa::Role::{self, Dst, ScaleA, ScaleB, Src0, Src1, Src2};
use wavetap_isa::{Modifier, Op, Operand};

use self::layout::{Layout, broadcast_a, broadcast_b};
use self::shape::{Family, Shape};
use super::elements::{Element, Items, block_scale, each, flush};
use crate::code::Done;
use crate::fault::FaultKind;
use crate::numeric::{Bf16, F16, Float, Format};
use crate::vector::{Env, Meaning, Operation, whole};
use crate::wave::{Mode, Precision, Wave};

pub(super) fn meaning(op: Op, env: Env) -> Option<Meaning> {
    let shape = Shape::of(op.matrix_shape()?, env)?;
    Some(whole(
        #[inline(always)]
        move |wave, operation| Product::new(shape, wave, operation)?.run(wave),
    ))
}

/// One execution of a matrix instruction.
struct Product<'a> {
    shape: Shape,
    layout: Layout,
    operation: &'a Operation,
    /// Overflows give the largest finite value.
    saturates: bool,
}

impl<'a> Product<'a> {
    #[inline(always)]
    fn new(mut shape: Shape, wave: &Wave, operation: &'a Operation) -> Result<Self, FaultKind> {
        if shape.selects_formats {
            let formats = [Format::FP8, Format::BF8, Format::FP6, Format::BF6, Format::FP4];
            for (factor, modifier) in shape.factors.iter_mut().zip([Modifier::Cbsz, Modifier::Blgp]) {
                let format = formats.get(operation.inst.modifier(modifier) as usize);
                *factor = Element::Float(*format.ok_or(FaultKind::Illegal("a reserved matrix format"))?);
            }
        }
        let (env, overflow) = (operation.env, operation.env.mode.has(Mode::FP16_OVERFLOW));
        let saturates = match shape.sum {
            Element::Float(Format::F64) => false,
            _ if shape.family == Family::Cdna => overflow && env.chip.is_gfx94x(),
            Element::Float(format) => overflow && format == Format::F16,
            Element::Integer { .. } => env.clamp,
        };
        Ok(Self { shape, layout: Layout::new(&shape, wave.lanes()), operation, saturates })
    }

    fn modifier(&self, modifier: Modifier) -> usize {
        self.operation.inst.modifier(modifier) as usize
    }

    #[inline(always)]
    fn run(&self, wave: &mut Wave) -> Done {
        // A loop, so that the code for reading is inlined only once.
        let mut matrices = [const { Vec::new() }; 3];
        for (index, matrix) in matrices.iter_mut().enumerate() {
            *matrix = self.read(wave, index);
        }
        let [mut a, mut b, mut sums] = matrices;
        self.rearrange(wave, &mut a, &mut b);
        let picks = self.shape.sparse.then(|| self.sparse_picks(wave));
        let factors = Factors { a: a.as_flattened(), b: b.as_flattened(), picks };
        let (sums_flat, saturates) = (sums.as_flattened_mut(), self.saturates);
        if self.shape.factors[0] == Element::Float(Format::F32) && !self.shape.truncates {
            self.accumulate(&factors, sums_flat, |a, b, sum| {
                let result = (a as f32).mul_add(b as f32, sum as f32);
                if saturates & (a * b + sum).is_finite() { result.clamp(f32::MIN, f32::MAX) } else { result }.into()
            });
        } else {
            self.accumulate(&factors, sums_flat, f64::mul_add);
        }
        for (index, sums) in sums.iter().enumerate() {
            let index = self.layout.sum_element(index, self.operation.env);
            self.shape.sum.write(wave, self.operation, index, u64::MAX, &self.rounded(sums));
        }
        Ok(())
    }

    /// The items of A, B or C, for `index` 0, 1 or 2.
    #[inline(always)]
    fn read(&self, wave: &Wave, index: usize) -> Vec<Items> {
        let (shape, env) = (&self.shape, self.operation.env);
        let role = [Src0, Src1, if shape.sparse { Dst } else { Src2 }][index];
        let element = [shape.factors[0], shape.factors[1], shape.sum][index];
        let constant = self.operation.inst.operand(role).and_then(|operand| element.constant(operand));
        let negated = self.modifier(Modifier::NegMatrices) as u8;
        let mut matrix = Vec::with_capacity(self.layout.items[index]);
        for item in 0..self.layout.items[index] {
            let position = if index == 2 { self.layout.sum_element(item, env) } else { item };
            let mut items = match constant {
                Some(value) => [value; 64],
                None => element.read(wave, self.operation, role, position),
            };
            if let Element::Float(format) = element {
                let single_factor = format == Format::F32 && index < 2;
                if single_factor && shape.truncates {
                    items = each(&items, |value| if value.is_nan() { value } else { truncated(value as f32) });
                } else if shape.flushes || single_factor && env.mode.flushes_inputs(Precision::Single) {
                    items = flush(&items, format);
                }
                // `neg_hi` negates the odd items of a factor, and takes the absolute value of C.
                let signs = negated | if index < 2 && item % 2 == 1 { env.neg_hi } else { env.neg };
                if index == 2 && env.neg_hi & 4 != 0 {
                    items = each(&items, f64::abs);
                }
                if signs >> index & 1 != 0 {
                    items = each(&items, |value| -value);
                }
            }
            matrix.push(items);
        }
        matrix
    }

    /// Applies the block scales or the broadcasts of an MFMA.
    fn rearrange(&self, wave: &Wave, a: &mut [Items], b: &mut [Items]) {
        let shape = &self.shape;
        if shape.selects_formats {
            self.scale(wave, ScaleA, 0, a.as_flattened_mut());
            self.scale(wave, ScaleB, 1, b.as_flattened_mut());
        } else if shape.family == Family::Cdna && !shape.sparse && shape.sum != Element::Float(Format::F64) {
            let [size, block, pattern] = [Modifier::Cbsz, Modifier::Abid, Modifier::Blgp].map(|one| self.modifier(one));
            for items in a.iter_mut().filter(|_| size != 0) {
                *items = std::array::from_fn(|lane| items[broadcast_a(lane, shape.side, size, block)]);
            }
            for items in b.iter_mut().filter(|_| pattern != 0) {
                *items = std::array::from_fn(|lane| items[broadcast_b(lane, pattern)]);
            }
        }
    }

    /// Each lane of the scale operand covers 32 values of k in one row of A or one column of B.
    fn scale(&self, wave: &Wave, role: Role, factor: usize, values: &mut [f64]) {
        let env = self.operation.env;
        let shift = match self.operation.inst.operand(role) {
            None => return,
            Some(Operand::Float(_)) => 23,
            Some(_) => 8 * (env.op_sel >> factor & 1) + 16 * (env.op_sel_hi >> factor & 1),
        };
        let scales = each(&self.operation.read(wave, role, 0), |word| block_scale((word >> shift) as u8));
        let side = self.shape.side;
        for k in 0..self.shape.depth {
            let values = &mut values[self.layout.factors[factor].start(k)..][..side];
            for (value, scale) in values.iter_mut().zip(&scales[k / 32 * side..]) {
                *value *= scale;
            }
        }
    }

    /// For each lane, two bits for each of its items of A, which say where in a group of four k the item belongs.
    fn sparse_picks(&self, wave: &Wave) -> [u32; 64] {
        let set = match self.shape.family {
            Family::Cdna if self.modifier(Modifier::Cbsz) & 3 != 0 => 0,
            Family::Cdna => self.modifier(Modifier::Abid),
            _ => self.modifier(Modifier::IndexKey),
        };
        each(&self.operation.read(wave, Src2, 0), |word| word >> (set * 2 * self.layout.items[0] % 32))
    }

    #[inline(always)]
    fn accumulate(&self, factors: &Factors, sums: &mut [f64], step: impl Fn(f64, f64, f64) -> f64) {
        match self.shape.side {
            4 => self.accumulate_rows::<4>(factors, sums, step),
            16 => self.accumulate_rows::<16>(factors, sums, step),
            _ => self.accumulate_rows::<32>(factors, sums, step),
        }
    }

    /// A row of B or C lies in `SIDE` neighbouring lanes, so the innermost loop runs along it.
    #[inline(always)]
    fn accumulate_rows<const SIDE: usize>(
        &self,
        factors: &Factors,
        sums: &mut [f64],
        step: impl Fn(f64, f64, f64) -> f64,
    ) {
        let [a_layout, b_layout] = self.layout.factors;
        let a_starts: Vec<_> = (0..self.shape.stored_depth()).map(|k| a_layout.start(k)).collect();
        let b_starts: Vec<_> = (0..self.shape.depth).map(|k| b_layout.start(k)).collect();
        for block in 0..self.shape.blocks {
            for row in 0..SIDE {
                let start = self.layout.sum_start(block, row);
                let first_lane = self.layout.first_factor_lane(block, start);
                let mut partial: [f64; SIDE] = *sums[start..].first_chunk().expect("C holds the row");
                for (stored, a_start) in a_starts.iter().enumerate() {
                    let at = a_start + first_lane + row;
                    let k = match &factors.picks {
                        Some(picks) => stored / 2 * 4 + (picks[at % 64] >> (at / 64 * 2) & 3) as usize,
                        None => stored,
                    };
                    let (a, b) = (factors.a[at], &factors.b[b_starts[k] + first_lane..][..SIDE]);
                    for column in 0..SIDE {
                        partial[column] = step(a, b[column], partial[column]);
                    }
                }
                sums[start..start + SIDE].copy_from_slice(&partial);
            }
        }
    }

    #[inline(always)]
    fn rounded(&self, sums: &Items) -> [u64; 64] {
        let largest = match self.shape.sum {
            Element::Float(Format::F16) => 65504.0,
            Element::Float(_) => f32::MAX.into(),
            Element::Integer { .. } => i32::MAX.into(),
        };
        let lowest = if matches!(self.shape.sum, Element::Integer { .. }) { i32::MIN.into() } else { -largest };
        let sums = each(sums, |sum| if self.saturates & sum.is_finite() { sum.max(lowest).min(largest) } else { sum });
        match self.shape.sum {
            Element::Float(Format::F64) => each(&sums, f64::to_bits),
            Element::Float(Format::F16) => each(&sums, |sum| F16::from_f64(sum).code()),
            Element::Float(Format::BF16) => each(&sums, |sum| Bf16::from_f64(sum).code()),
            Element::Float(_) if self.shape.flushes => each(&sums, |sum| (sum as f32).flushed().code()),
            Element::Float(_) => each(&sums, |sum| (sum as f32).code()),
            Element::Integer { .. } => each(&sums, |sum| sum as i64 as u64),
        }
    }
}

/// The items of A and B, 64 lanes after 64 lanes.
struct Factors<'a> {
    a: &'a [f64],
    b: &'a [f64],
    picks: Option<[u32; 64]>,
}

/// XF32 keeps ten bits of the mantissa.
#[inline(always)]
fn truncated(value: f32) -> f64 {
    f32::from_bits(value.to_bits() & !0x1fff).into()
}
