//! The inner loops of matrix products on x86-64. The compiler does not reliably vectorise them by itself.

use std::arch::x86_64::*;

use bytemuck::Pod;

use super::{Elements, POSITIONS};
use crate::backend::interpreter::simd::Simd;
use crate::ir::Matrix;
use crate::numeric::Float;

/// A host vector of floats.
///
/// # Safety
///
/// The methods need the instruction set that the type belongs to.
trait HostVector: Pod {
    type Element: Float + Pod;
    const WIDTH: usize = size_of::<Self>() / size_of::<Self::Element>();

    unsafe fn splat(value: Self::Element) -> Self;
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// With `other` in place of each NaN.
    unsafe fn unless_nan(self, other: Self) -> Self;
}

macro_rules! host_vectors {
    ($($vector:ident of $element:ident: $splat:ident $fma:ident $compare:ident, |$old:ident, $new:ident, $mask:ident| $blend:expr;)*) => {$(
        impl HostVector for $vector {
            type Element = $element;

            #[inline(always)]
            unsafe fn splat(value: $element) -> Self {
                // SAFETY: the caller has the instruction set.
                unsafe { $splat(value) }
            }

            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
                // SAFETY: as above.
                unsafe { $fma(self, factor, addend) }
            }

            #[inline(always)]
            unsafe fn unless_nan(self, other: Self) -> Self {
                // SAFETY: as above.
                unsafe {
                    let ($old, $new, $mask) = (self, other, $compare::<_CMP_UNORD_Q>(self, self));
                    $blend
                }
            }
        }
    )*};
}

host_vectors! {
    __m128 of f32: _mm_set1_ps _mm_fmadd_ps _mm_cmp_ps, |old, new, mask| _mm_blendv_ps(old, new, mask);
    __m256 of f32: _mm256_set1_ps _mm256_fmadd_ps _mm256_cmp_ps, |old, new, mask| _mm256_blendv_ps(old, new, mask);
    __m256d of f64: _mm256_set1_pd _mm256_fmadd_pd _mm256_cmp_pd, |old, new, mask| _mm256_blendv_pd(old, new, mask);
    __m512 of f32: _mm512_set1_ps _mm512_fmadd_ps _mm512_cmp_ps_mask, |old, new, mask| _mm512_mask_blend_ps(mask, old, new);
    __m512d of f64: _mm512_set1_pd _mm512_fmadd_pd _mm512_cmp_pd_mask, |old, new, mask| _mm512_mask_blend_pd(mask, old, new);
}

/// Adds a dense product to `sums`. Every NaN becomes the same one.
///
/// A tile has eight vectors of sums: enough to keep the host's multipliers busy, and few enough for its registers.
#[inline(always)]
pub(super) fn accumulate<F: Pod>(simd: Simd, matrix: &Matrix, [a, b]: [&Elements<F>; 2], sums: &mut [F]) {
    let (a, b) = (&a.0[..], &b.0[..]);
    // SAFETY: no vector is wider than `simd` allows.
    unsafe {
        match (simd.vector_bytes(), size_of::<F>(), matrix.side) {
            (0, ..) => unreachable!("the caller has vectors"),
            (_, 4, 4) => in_tiles::<__m128, 2, 1, F>(matrix, a, b, sums),
            (_, _, 4) => in_tiles::<__m256d, 2, 1, F>(matrix, a, b, sums),
            (64, 4, 16) => in_tiles::<__m512, 2, 1, F>(matrix, a, b, sums),
            (64, 4, _) => in_tiles::<__m512, 1, 2, F>(matrix, a, b, sums),
            (64, ..) => in_tiles::<__m512d, 1, 2, F>(matrix, a, b, sums),
            (_, 4, _) => in_tiles::<__m256, 1, 2, F>(matrix, a, b, sums),
            _ => in_tiles::<__m256d, 1, 2, F>(matrix, a, b, sums),
        }
    }
}

#[inline(always)]
fn load<V: HostVector>(elements: &[V::Element], at: usize) -> V {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&elements[at..][..V::WIDTH]))
}

/// A tile has `FOURS` times four rows, and `COLUMNS` vectors in each. Four rows share each load of B.
///
/// # Safety
///
/// The host must have the instructions of `V`.
#[inline(always)]
unsafe fn in_tiles<V: HostVector, const FOURS: usize, const COLUMNS: usize, F: Pod>(
    matrix: &Matrix,
    a: &[F],
    b: &[F],
    sums: &mut [F],
) {
    let (a, b): (&[V::Element], &[V::Element]) = (bytemuck::cast_slice(a), bytemuck::cast_slice(b));
    let sums: &mut [V::Element] = bytemuck::cast_slice_mut(sums);
    for rows in matrix.rows.as_chunks::<4>().0.as_chunks::<FOURS>().0 {
        for first_column in (0..matrix.side).step_by(COLUMNS * V::WIDTH) {
            let place = |four: usize, row: usize, column: usize| {
                usize::from(rows[four][row].sum) + first_column + column * V::WIDTH
            };
            let (mut tile, mut of_a, mut of_b) = ([[[V::zeroed(); COLUMNS]; 4]; FOURS], [[a; 4]; FOURS], [b; FOURS]);
            for at in 0..4 * FOURS * COLUMNS {
                let (four, row, column) = (at / COLUMNS / 4, at / COLUMNS % 4, at % COLUMNS);
                tile[four][row][column] = load(sums, place(four, row, column));
                of_a[four][row] = &a[rows[four][row].a.into()..][..POSITIONS];
                of_b[four] = &b[usize::from(rows[four][0].b) + first_column..][..POSITIONS + COLUMNS * V::WIDTH];
            }
            for (&a_start, &b_start) in matrix.a_starts.iter().zip(&matrix.b_starts) {
                // The remainders change nothing, but show the compiler that no check is needed.
                let (a_start, b_start) = (usize::from(a_start) % POSITIONS, usize::from(b_start) % POSITIONS);
                for at in 0..4 * FOURS * COLUMNS {
                    let (four, row, column) = (at / COLUMNS / 4, at / COLUMNS % 4, at % COLUMNS);
                    let (a, b) = (of_a[four][row][a_start], load(of_b[four], b_start + column * V::WIDTH));
                    // SAFETY: the caller has the instructions.
                    tile[four][row][column] = unsafe { V::splat(a).mul_add(b, tile[four][row][column]) };
                }
            }
            for at in 0..4 * FOURS * COLUMNS {
                let (four, row, column) = (at / COLUMNS / 4, at / COLUMNS % 4, at % COLUMNS);
                // SAFETY: as above.
                let sum = unsafe { tile[four][row][column].unless_nan(V::splat(Float::invalid())) };
                sums[place(four, row, column)..][..V::WIDTH].copy_from_slice(bytemuck::cast_slice(&[sum]));
            }
        }
    }
}
