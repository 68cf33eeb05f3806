//! Matrix instructions as small GEMM kernels: unpack the operands, multiply tiles of rows, and pack the result.

#[cfg(target_arch = "x86_64")]
mod tiles;

use super::simd::Simd;
use crate::ir::{Element, Matrix, MatrixOperand, MatrixRow};
use crate::numeric::{Bf16, F16, Float, Format, HostFloat, block_scale};
use crate::state::{Lanes, Row, Wave};

/// No operand has more elements.
const POSITIONS: usize = 32 * 64;
/// A row starts at some lane, and no matrix has more than 32 columns.
const ROW_ROOM: usize = 64 + 32;

/// The type in which products are summed.
trait Sum: HostFloat + bytemuck::Pod {}

impl Sum for f32 {}
impl Sum for f64 {}

/// The elements of A, B or C by position. Any position modulo [`POSITIONS`] leaves room for a row, which spares checks.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Elements<F>([F; POSITIONS + ROW_ROOM]);

pub(super) struct Buffers {
    singles: [Elements<f32>; 3],
    doubles: [Elements<f64>; 3],
}

impl Default for Buffers {
    fn default() -> Self {
        Self { singles: [Elements([0.0; _]); 3], doubles: [Elements([0.0; _]); 3] }
    }
}

/// The operands of the IR's node: the scales of A and B, and the sparse indices.
type Extras<'a> = [Option<&'a Lanes>; 3];

#[inline(never)]
pub(super) fn multiply(simd: Simd, matrix: &Matrix, extras: Extras, wave: &mut Wave, buffers: &mut Buffers) {
    if matrix.sums_in_double {
        simd.run_widest(
            #[inline(always)]
            |simd| run(simd, matrix, extras, wave, &mut buffers.doubles),
        );
    } else {
        simd.run_widest(
            #[inline(always)]
            |simd| run(simd, matrix, extras, wave, &mut buffers.singles),
        );
    }
}

#[inline(always)]
fn run<F: Sum>(simd: Simd, matrix: &Matrix, extras: Extras, wave: &mut Wave, [a, b, c]: &mut [Elements<F>; 3]) {
    let (lanes, sums) = (wave.lanes(), &matrix.operands[2]);
    for (index, elements) in [&mut *a, &mut *b].into_iter().enumerate() {
        let elements = &mut elements.0[..matrix.operands[index].items * lanes];
        unpack(simd, &matrix.operands[index], wave, elements);
        if let Some(scales) = extras[index].filter(|_| matrix.is_scaled) {
            scale(matrix, index, scales, elements);
        }
    }
    let (has_integers, len) = (matches!(sums.element, Element::Integer { .. }), sums.items * lanes);
    let saturates_each_step = matrix.saturates && !has_integers && !matrix.sums_in_double;
    let has_tiles = simd.vector_bytes() > 0 && !matrix.is_sparse && !saturates_each_step;
    let (from, to) = (sums.source.map(|row| row.number() * lanes), matrix.destination.number() * lanes);
    let is_plain_single = !matrix.sums_in_double && !has_integers && !sums.flushes_denormals && !sums.is_modified();
    // Singles need no unpacking, so they are summed right in the destination.
    let is_in_place = has_tiles && is_plain_single && from.unwrap_or(0).max(to) + len < Row::COUNT * lanes;
    let elements = if is_in_place {
        let file: &mut [F] = bytemuck::cast_slice_mut(wave.vectors.dwords_mut());
        match from {
            Ok(from) if from == to => {}
            Ok(from) => file.copy_within(from..from + len, to),
            Err(constant) => file[to..to + len].fill(F::from_f64(constant)),
        }
        &mut file[to..to + len]
    } else {
        match has_integers {
            // A sum of products of bytes is exact as a single, but adding C to it is not.
            true => c.0[..len].fill(F::default()),
            false => unpack(simd, sums, wave, &mut c.0[..len]),
        }
        &mut c.0[..len]
    };
    match has_tiles {
        #[cfg(target_arch = "x86_64")]
        true => tiles::accumulate(simd, matrix, [a, b], elements),
        _ => accumulate_one_by_one(matrix, extras[2], lanes, [a, b], elements, saturates_each_step),
    }
    if !is_in_place {
        pack(matrix, &c.0[..len], wave);
    }
}

/// Applies a function in each lane, in halves of a fixed length that become host vector instructions.
#[inline(always)]
fn map_lanes<T: Copy, U: Copy>(to: &mut [U], from: &[T], function: impl Fn(T) -> U) {
    for (to, from) in to.as_chunks_mut::<32>().0.iter_mut().zip(from.as_chunks::<32>().0) {
        // With copies, the compiler need not fear that the two overlap.
        let (from, mut results) = (*from, *to);
        for lane in 0..32 {
            results[lane] = function(from[lane]);
        }
        *to = results;
    }
}

#[inline(always)]
fn unpack<F: HostFloat>(simd: Simd, operand: &MatrixOperand, wave: &Wave, elements: &mut [F]) {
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
fn scale<F: HostFloat>(matrix: &Matrix, factor: usize, scales: &Lanes, elements: &mut [F]) {
    for (k, &start) in [&matrix.a_starts, &matrix.b_starts][factor].iter().enumerate() {
        for (value, scale) in elements[start.into()..][..matrix.side].iter_mut().zip(&scales[k / 32 * matrix.side..]) {
            *value = *value * F::from_f64(block_scale((scale >> matrix.first_bits[factor]) as u8));
        }
    }
}

/// Adds any product to `sums`, a row at a time.
#[inline(always)]
fn accumulate_one_by_one<F: HostFloat>(
    matrix: &Matrix,
    indices: Option<&Lanes>,
    lanes: usize,
    [a, b]: [&Elements<F>; 2],
    sums: &mut [F],
    saturates: bool,
) {
    for &MatrixRow { sum, a: a_offset, b: b_offset } in &matrix.rows {
        for (stored, &a_start) in matrix.a_starts.iter().enumerate() {
            let at = usize::from(a_start + a_offset);
            let k = match indices.filter(|_| matrix.is_sparse) {
                Some(indices) => {
                    stored / 2 * 4 + (indices[at % lanes] >> matrix.first_bits[2] >> (at / lanes * 2) & 3) as usize
                }
                None => stored,
            };
            let (a, b) = (a.0[at], &b.0[usize::from(matrix.b_starts[k] + b_offset)..]);
            for (sum, &b) in sums[sum.into()..][..matrix.side].iter_mut().zip(b) {
                let result = a.mul_add(b, *sum);
                let has_overflowed = result.is_infinite() & !(a.is_infinite() | b.is_infinite() | sum.is_infinite());
                *sum = F::from_code(result.code() - u64::from(saturates & has_overflowed));
            }
        }
    }
}

/// Which NaN a host's multiply-add passes on depends on the host and on the compiler, so all become the same one.
#[inline(always)]
fn canonical<F: Float>(value: F) -> F {
    if value.is_nan() { F::invalid() } else { value }
}

#[inline(always)]
fn pack<F: HostFloat>(matrix: &Matrix, sums: &[F], wave: &mut Wave) {
    let (result, lanes) = (&matrix.operands[2], wave.lanes());
    if result.element != Element::Float(Format::F32) || matrix.sums_in_double {
        return pack_any(matrix, sums, wave);
    }
    for (item, sums) in sums.chunks_exact(lanes).enumerate() {
        let words = wave.row_mut(matrix.destination.plus(item));
        match result.flushes_denormals {
            true => map_lanes(
                words,
                sums,
                #[inline(always)]
                |sum| canonical(sum).flushed().code() as u32,
            ),
            false => map_lanes(
                words,
                sums,
                #[inline(always)]
                |sum| canonical(sum).code() as u32,
            ),
        }
    }
}

#[inline(always)]
fn pack_any<F: HostFloat>(matrix: &Matrix, sums: &[F], wave: &mut Wave) {
    let (result, lanes) = (&matrix.operands[2], wave.lanes());
    for (item, sums) in sums.chunks_exact(lanes).enumerate() {
        let first_bit = (result.first + result.step * item) * result.element.bits();
        let (row, shift) = (matrix.destination.plus(first_bit / 32), first_bit % 32);
        match result.element {
            Element::Integer { .. } => {
                let addends = result
                    .source
                    .map_or_else(|constant| [constant as i32 as u32; 64], |first| wave.copy_of(first.plus(item)));
                for ((word, sum), addend) in wave.row_mut(row).iter_mut().zip(sums).zip(addends) {
                    let (products, addend) = (sum.to_f64() as i32, addend as i32);
                    *word =
                        if matrix.saturates { products.saturating_add(addend) } else { products.wrapping_add(addend) }
                            as u32;
                }
            }
            Element::Float(Format::F64) => {
                map_lanes(wave.row_mut(row), sums, |sum| canonical(sum).code() as u32);
                map_lanes(wave.row_mut(row.plus(1)), sums, |sum| (canonical(sum).code() >> 32) as u32);
            }
            Element::Float(Format::F32) => round_into::<F, f32>(wave.row_mut(row), 0, sums, matrix.saturates),
            Element::Float(Format::F16) => round_into::<F, F16>(wave.row_mut(row), shift, sums, matrix.saturates),
            Element::Float(_) => round_into::<F, Bf16>(wave.row_mut(row), shift, sums, matrix.saturates),
        }
    }
}

/// Rounds sums to the type `R`, and puts them into their dwords at bit `shift`.
#[inline(always)]
fn round_into<F: HostFloat, R: Float>(words: &mut [u32], shift: usize, sums: &[F], saturates: bool) {
    let largest = R::from_code(R::INFINITY - u64::from(saturates)).to_f64();
    let kept = !((2 * R::SIGN - 1) << shift) as u32;
    for (words, sums) in words.as_chunks_mut::<32>().0.iter_mut().zip(sums.as_chunks::<32>().0) {
        let (sums, mut results) = (*sums, *words);
        for lane in 0..32 {
            let sum = canonical(sums[lane].to_f64());
            let limited = if (sum.abs() > largest) & sum.is_finite() { largest.copysign(sum) } else { sum };
            results[lane] = results[lane] & kept | (R::from_f64(limited).code() as u32) << shift;
        }
        *words = results;
    }
}
