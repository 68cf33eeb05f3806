//! Matrix instructions as small GEMM kernels: unpack the operands, multiply tiles of rows, and pack the result.

use super::simd::Simd;
use crate::ir::{Element, Matrix, MatrixOperand, MatrixRow};
use crate::numeric::{Bf16, F16, Float, Format, HostFloat, block_scale};
use crate::state::{Lanes, Wave};

/// No operand has more elements.
const POSITIONS: usize = 32 * 64;
/// No matrix has more columns.
const LONGEST_ROW: usize = 32;

/// The elements of A, B or C by position. Any position modulo [`POSITIONS`] leaves room for a row, which spares checks.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Elements<F>([F; POSITIONS + LONGEST_ROW]);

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
    let is_plain = !simd.is_reference() && !matrix.is_sparse;
    if matrix.sums_in_double {
        simd.run(
            #[inline(always)]
            || run(matrix, extras, wave, &mut buffers.doubles, is_plain),
        );
    } else {
        simd.run_widest(
            #[inline(always)]
            || run(matrix, extras, wave, &mut buffers.singles, is_plain),
        );
    }
}

#[inline(always)]
fn run<F: HostFloat>(
    matrix: &Matrix,
    extras: Extras,
    wave: &mut Wave,
    elements: &mut [Elements<F>; 3],
    is_plain: bool,
) {
    let (lanes, sums) = (wave.lanes(), &matrix.operands[2]);
    let has_integers = matches!(sums.element, Element::Integer { .. });
    for (index, (operand, elements)) in matrix.operands.iter().zip(elements.iter_mut()).enumerate() {
        let elements = &mut elements.0[..operand.items * lanes];
        match index {
            // A sum of products of bytes is exact as a single, but adding C to it is not.
            2 if has_integers => elements.fill(F::default()),
            _ => unpack(operand, wave, elements),
        }
        if let Some(&Some(scales)) = extras[..2].get(index).filter(|_| matrix.is_scaled) {
            scale(matrix, index, scales, elements);
        }
    }
    let [a, b, c] = elements;
    let saturates_each_step = matrix.saturates && !has_integers && !matrix.sums_in_double;
    match matrix.side {
        _ if !is_plain || saturates_each_step => {
            accumulate_one_by_one(matrix, extras[2], lanes, [a, b], c, saturates_each_step)
        }
        4 => accumulate::<F, 4>(matrix, [a, b], c),
        16 => accumulate::<F, 16>(matrix, [a, b], c),
        _ => accumulate::<F, 32>(matrix, [a, b], c),
    }
    pack(matrix, &c.0[..sums.items * lanes], wave);
}

/// Applies a function in each lane, in halves of a fixed length that become host vector instructions.
#[inline(always)]
fn map_lanes<T: Copy, U>(to: &mut [U], from: &[T], function: impl Fn(T) -> U) {
    for (to, from) in to.as_chunks_mut::<32>().0.iter_mut().zip(from.as_chunks::<32>().0) {
        for lane in 0..32 {
            to[lane] = function(from[lane]);
        }
    }
}

#[inline(always)]
fn unpack<F: HostFloat>(operand: &MatrixOperand, wave: &Wave, elements: &mut [F]) {
    let (bits, lanes) = (operand.element.bits(), wave.lanes());
    match operand.source {
        Err(constant) => elements.fill(F::from_f64(constant)),
        Ok(first_row) => {
            for (item, values) in elements.chunks_exact_mut(lanes).enumerate() {
                let first_bit = (operand.first + operand.step * item) * bits;
                let (row, shift) = (first_row.plus(first_bit / 32), first_bit as u32 % 32);
                let words = wave.row(row);
                match operand.element {
                    Element::Float(Format::F32) => map_lanes(
                        values,
                        words,
                        #[inline(always)]
                        |word| F::from_f32(f32::from_bits(word)),
                    ),
                    Element::Float(Format::F16) => map_lanes(
                        values,
                        words,
                        #[inline(always)]
                        |word| F::from_f32(F16((word >> shift) as u16).to_f32()),
                    ),
                    Element::Float(Format::BF16) => map_lanes(
                        values,
                        words,
                        #[inline(always)]
                        |word| F::from_f32(f32::from_bits(word >> shift << 16)),
                    ),
                    Element::Float(format) => unpack_any_float(format, [words, wave.row(row.plus(1))], shift, values),
                    Element::Integer { bits, signed } => {
                        let (above, kept) = (32 - bits, if signed { -1 } else { (1 << bits) - 1 });
                        map_lanes(
                            values,
                            words,
                            #[inline(always)]
                            |word| F::from_f32(((word << (above - shift)) as i32 >> above & kept) as f32),
                        );
                    }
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
    if operand.is_xf32 || operand.takes_magnitude || operand.negates != [false; 2] || operand.broadcast.is_some() {
        modify(operand, lanes, elements);
    }
}

/// Doubles, and floats of 8 bits or fewer, of which some straddle two registers.
#[inline(never)]
fn unpack_any_float<F: HostFloat>(format: Format, [low, high]: [&[u32]; 2], shift: u32, values: &mut [F]) {
    let small = (format.bits() <= 8).then(|| format.values());
    for (value, (&low, &high)) in values.iter_mut().zip(low.iter().zip(high)) {
        let code = (u64::from(low) | u64::from(high) << 32) >> shift;
        *value = F::from_f64(small.map_or(f64::from_bits(code), |values| values[code as usize % 256]));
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

impl<F: Copy> Elements<F> {
    #[inline(always)]
    fn at(&self, position: u16) -> F {
        self.0[usize::from(position) % POSITIONS]
    }

    #[inline(always)]
    fn row<const SIDE: usize>(&self, position: u16) -> &[F; SIDE] {
        self.0[usize::from(position) % POSITIONS..].first_chunk().expect("there is room for a row")
    }
}

/// Four rows share each load of B, and their chains of dependent multiply-adds overlap.
#[inline(always)]
fn accumulate<F: HostFloat, const SIDE: usize>(matrix: &Matrix, [a, b]: [&Elements<F>; 2], sums: &mut Elements<F>) {
    #[inline(always)]
    fn add_product<F: HostFloat, const SIDE: usize>(sum: &mut [F; SIDE], a: F, b: &[F; SIDE]) {
        for column in 0..SIDE {
            sum[column] = a.mul_add(b[column], sum[column]);
        }
    }
    for rows @ [first, second, third, fourth] in matrix.rows.as_chunks::<4>().0 {
        let mut tile: [[F; SIDE]; 4] =
            [*sums.row(first.sum), *sums.row(second.sum), *sums.row(third.sum), *sums.row(fourth.sum)];
        for (&a_start, &b_start) in matrix.a_starts.iter().zip(&matrix.b_starts) {
            let b = b.row(b_start + first.b);
            add_product(&mut tile[0], a.at(a_start + first.a), b);
            add_product(&mut tile[1], a.at(a_start + second.a), b);
            add_product(&mut tile[2], a.at(a_start + third.a), b);
            add_product(&mut tile[3], a.at(a_start + fourth.a), b);
        }
        for (row, values) in rows.iter().zip(&tile) {
            sums.0[usize::from(row.sum) % POSITIONS..][..SIDE].copy_from_slice(values);
        }
    }
}

/// The same for any product, a row at a time.
#[inline(always)]
fn accumulate_one_by_one<F: HostFloat>(
    matrix: &Matrix,
    indices: Option<&Lanes>,
    lanes: usize,
    [a, b]: [&Elements<F>; 2],
    sums: &mut Elements<F>,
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
            for (sum, &b) in sums.0[sum.into()..][..matrix.side].iter_mut().zip(b) {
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
    let rounded = |sum: F, largest: f64| match sum.to_f64() {
        finite if matrix.saturates && finite.is_finite() => finite.clamp(-largest, largest),
        other => canonical(other),
    };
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
            Element::Float(Format::F32) => {
                map_lanes(wave.row_mut(row), sums, |sum| (rounded(sum, f32::MAX.into()) as f32).to_bits())
            }
            Element::Float(format) => {
                for (word, &sum) in wave.row_mut(row).iter_mut().zip(sums) {
                    let sum = rounded(sum, 65504.0);
                    let code = if format == Format::F16 { F16::from_f64(sum).0 } else { Bf16::from_f64(sum).0 };
                    *word = *word & !(0xffff << shift) | u32::from(code) << shift;
                }
            }
        }
    }
}
