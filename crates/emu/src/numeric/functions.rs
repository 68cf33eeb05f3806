//! Float functions that the host either lacks or defines differently for NaNs and zeros.

use super::{Float, Rounding, exact};

/// What a minimum or maximum does with a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Nans {
    /// Any NaN loses to a number, and none is made quiet, as with IEEE mode off.
    LoseUnchanged,
    /// Any NaN loses to a number: IEEE 754-2019's `minimumNumber`.
    Lose,
    /// A quiet NaN loses and a signaling one wins: IEEE 754-2008's `minNum`.
    SignalingWin,
    /// Any NaN wins: IEEE 754-2019's `minimum`.
    Win,
}

/// The smaller value, where -0 is smaller than +0.
#[inline(always)]
pub(crate) fn min<F: Float>(a: F, b: F, nans: Nans) -> F {
    choose(a, b, (a < b) | (a == b) & a.is_negative(), nans)
}

/// The larger value, where +0 is larger than -0.
#[inline(always)]
pub(crate) fn max<F: Float>(a: F, b: F, nans: Nans) -> F {
    choose(a, b, (a > b) | (a == b) & b.is_negative(), nans)
}

#[inline(always)]
fn choose<F: Float>(a: F, b: F, a_is_better: bool, nans: Nans) -> F {
    let wins = |x: F| (nans == Nans::Win) & x.is_nan() | (nans == Nans::SignalingWin) & x.is_signaling();
    let take_a = wins(a) | !wins(b) & (a_is_better | b.is_nan());
    let chosen = if take_a { a } else { b };
    if nans == Nans::LoseUnchanged { chosen } else { chosen.quieted() }
}

/// What stands for the addend when `a * b + c` picks its NaN: zero times infinity comes before a NaN in `c`.
#[inline(always)]
pub(crate) fn addend_or_invalid<F: Float>(a: F, b: F, c: F) -> F {
    if a.is_zero() & b.is_infinite() | a.is_infinite() & b.is_zero() { F::invalid() } else { c }
}

/// The first 1184 bits after the binary point of 2/π. The manuals say 1201, but cards have no more.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9_836e_4e44_1529,
    0xfc27_57d1_f534_ddc0,
    0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561,
    0xb724_6e3a_424d_d2e0,
    0x0649_2eea_09d1_921c,
    0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484,
    0xe99c_7026_b45f_7e41,
    0x3991_d639_8353_39f4,
    0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f,
    0xef2f_118b_5a0a_6d1f,
    0x6d36_7ecf_27cb_09b7,
    0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b,
    0x3d07_39f7_8a52_92ea,
    0x6bfb_5fb1_1f8d_5d08,
    0x5603_3046_0000_0000,
];

/// 53 bits of 2/π at their true weight, for reducing `angle`: the given `segment` after those leading bits whose
/// product with the angle is a multiple of 4.
pub(crate) fn two_over_pi_segment(angle: f64, segment: u32) -> f64 {
    let first = (segment & 31) as i32 * 53 + (angle.exponent_field() - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let bits = (word(first / 64) << 64 | word(first / 64 + 1)) << (first % 64) >> (128 - 53);
    // Segments for the largest angles would be denormal, so they come scaled.
    let lift = if angle.exponent_field() >= 1968 { 128 } else { 0 };
    exact::ldexp(bits as f64, lift - first - 53, Rounding::TOWARD_ZERO)
}
