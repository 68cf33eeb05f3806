//! From sums to the registers of D.

use super::map_lanes;
use crate::ir::{Element, Matrix};
use crate::numeric::{Bf16, F16, Float, Format, HostFloat};
use crate::state::Wave;

/// Which NaN a host's multiply-add passes on depends on the host and on the compiler, so all become the same one.
#[inline(always)]
fn canonical<F: Float>(value: F) -> F {
    if value.is_nan() { F::invalid() } else { value }
}

#[inline(always)]
pub(super) fn pack<F: HostFloat>(matrix: &Matrix, sums: &[F], wave: &mut Wave) {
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
