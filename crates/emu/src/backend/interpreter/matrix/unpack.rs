//! From registers to the elements of A, B and C.

use super::map_lanes;
use crate::backend::interpreter::simd::Simd;
use crate::ir::{Element, Matrix, MatrixOperand};
use crate::numeric::{Format, HostFloat, block_scale};
use crate::state::{Lanes, Row, Wave};

#[inline(always)]
pub(super) fn unpack<F: HostFloat>(simd: Simd, operand: &MatrixOperand, wave: &Wave, elements: &mut [F]) {
    let lanes = wave.lanes();
    match operand.source {
        Err(constant) => elements.fill(F::from_f64(constant)),
        Ok(first_row) => {
            let source = Source { operand, lanes, first_row, file: wave.vectors.dwords().as_chunks().0 };
            match operand.element {
                Element::Float(Format::F32) => source.each_lane(
                    elements,
                    #[inline(always)]
                    |word, _| f32::from_bits(word),
                ),
                Element::Float(Format::F16) => source.convert(
                    elements,
                    #[inline(always)]
                    |words, shift| simd.widen_halves(words, shift),
                ),
                Element::Float(Format::BF16) => source.each_lane(
                    elements,
                    #[inline(always)]
                    |word, shift| f32::from_bits(word >> shift << 16),
                ),
                Element::Float(format) => source.unpack_any_float(format, elements),
                Element::Integer { bits, signed } => {
                    let (above, kept) = (32 - bits, if signed { -1 } else { (1 << bits) - 1 });
                    source.each_lane(
                        elements,
                        #[inline(always)]
                        |word, shift| ((word << (above - shift)) as i32 >> above & kept) as f32,
                    );
                }
            }
        }
    }
    if let (Element::Float(format), true) = (operand.element, operand.flushes_denormals) {
        let smallest_normal = F::from_f64(crate::numeric::power_of_two(1 - format.bias)).magnitude();
        for value in elements.iter_mut() {
            *value = F::from_code(value.code() & if value.magnitude() < smallest_normal { F::SIGN } else { u64::MAX });
        }
    }
    if operand.is_modified() {
        modify(operand, lanes, elements);
    }
}

/// The registers of an operand. They are taken 32 lanes at a time, which is a whole wave or half of one.
struct Source<'a> {
    operand: &'a MatrixOperand,
    lanes: usize,
    first_row: Row,
    file: &'a [[u32; 32]],
}

impl Source<'_> {
    /// The dwords in which some elements start, or `later` ones, and the bit at which they do. `chunk` counts in 32s.
    #[inline(always)]
    fn words(&self, chunk: usize, later: usize) -> (&[u32; 32], u32) {
        let is_wave64 = self.lanes / 64;
        let first_bit = (self.operand.first + self.operand.step * (chunk >> is_wave64)) * self.operand.element.bits();
        let row = self.first_row.plus(first_bit / 32 + later);
        (&self.file[(row.number() << is_wave64) + (chunk & is_wave64)], first_bit as u32 % 32)
    }

    #[inline(always)]
    fn convert<F: HostFloat>(&self, elements: &mut [F], to_singles: impl Fn(&[u32; 32], u32) -> [f32; 32]) {
        for (chunk, values) in elements.as_chunks_mut::<32>().0.iter_mut().enumerate() {
            let (words, shift) = self.words(chunk, 0);
            map_lanes(values, &to_singles(words, shift), F::from_f32);
        }
    }

    #[inline(always)]
    fn each_lane<F: HostFloat>(&self, elements: &mut [F], to_single: impl Fn(u32, u32) -> f32) {
        self.convert(
            elements,
            #[inline(always)]
            |words, shift| {
                let mut singles = [0.0; 32];
                map_lanes(
                    &mut singles,
                    words,
                    #[inline(always)]
                    |word| to_single(word, shift),
                );
                singles
            },
        );
    }

    /// Doubles, and floats of 8 bits or fewer, of which some straddle two registers.
    #[inline(never)]
    fn unpack_any_float<F: HostFloat>(&self, format: Format, elements: &mut [F]) {
        let small = (format.bits() <= 8).then(|| format.values());
        for (chunk, values) in elements.chunks_exact_mut(32).enumerate() {
            let [(low, shift), (high, _)] = [0, 1].map(|later| self.words(chunk, later));
            for (value, (&low, &high)) in values.iter_mut().zip(low.iter().zip(high)) {
                let code = (u64::from(low) | u64::from(high) << 32) >> shift;
                *value = F::from_f64(small.map_or(f64::from_bits(code), |values| values[code as usize % 256]));
            }
        }
    }
}

#[inline(never)]
fn modify<F: HostFloat>(operand: &MatrixOperand, lanes: usize, elements: &mut [F]) {
    for (item, values) in elements.chunks_exact_mut(lanes).enumerate() {
        let mut own = [F::default(); 64];
        own[..lanes].copy_from_slice(values);
        for (lane, value) in values.iter_mut().enumerate() {
            let mut new = own[operand.broadcast.map_or(lane, |from| from[lane].into())];
            if operand.is_xf32 && !new.is_nan() {
                new = F::from_f32(f32::from_bits((new.to_f64() as f32).to_bits() & !0x1fff));
            }
            *value = new.with_sign((new.is_negative() && !operand.takes_magnitude) != operand.negates[item % 2]);
        }
    }
}

#[inline(never)]
pub(super) fn scale<F: HostFloat>(matrix: &Matrix, factor: usize, scales: &Lanes, elements: &mut [F]) {
    for (k, &start) in [&matrix.a_starts, &matrix.b_starts][factor].iter().enumerate() {
        for (value, scale) in elements[start.into()..][..matrix.side].iter_mut().zip(&scales[k / 32 * matrix.side..]) {
            *value = *value * F::from_f64(block_scale((scale >> matrix.first_bits[factor]) as u8));
        }
    }
}
