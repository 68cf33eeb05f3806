//! Matrix instructions as small GEMM kernels: unpack the operands, multiply tiles of rows, and pack the result.

mod pack;
#[cfg(target_arch = "x86_64")]
mod tiles;
mod unpack;

use self::pack::pack;
use self::unpack::{scale, unpack};
use super::simd::Simd;
use crate::ir::{Element, Matrix, MatrixRow};
use crate::numeric::HostFloat;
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
