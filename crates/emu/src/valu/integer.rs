//! Integer arithmetic.

use wavetap_isa::NumberType;
use wavetap_isa::Op::{self, *};

use crate::vector::{Env, Meaning, Value, lanes};

/// An operation whose true result, computed in `i64`, wraps around into its type, or saturates under `clamp`.
macro_rules! fitted {
    ($env:ident, $result:ty, |$($argument:ident: $ty:ty),*| $value:expr) => {
        if $env.clamp {
            lanes(|$($argument: $ty),*| {
                $(let $argument = i64::from($argument);)*
                i64::clamp($value, <$result>::MIN.into(), <$result>::MAX.into()) as $result
            })
        } else {
            lanes(|$($argument: $ty),*| {
                $(let $argument = i64::from($argument);)*
                $value as $result
            })
        }
    };
}

pub(super) fn meaning(op: Op, env: Env) -> Option<Meaning> {
    Some(match op {
        VAddNcU16 => fitted!(env, u16, |a: u16, b: u16| a + b),
        VAddNcI16 => fitted!(env, i16, |a: i16, b: i16| a + b),
        VAddNcU32 => fitted!(env, u32, |a: u32, b: u32| a + b),
        VAddNcI32 => fitted!(env, i32, |a: i32, b: i32| a + b),
        VSubNcU16 => fitted!(env, u16, |a: u16, b: u16| a - b),
        VSubNcI16 => fitted!(env, i16, |a: i16, b: i16| a - b),
        VSubNcU32 => fitted!(env, u32, |a: u32, b: u32| a - b),
        VSubNcI32 => fitted!(env, i32, |a: i32, b: i32| a - b),
        VSubrevU16 => fitted!(env, u16, |a: u16, b: u16| b - a),
        VSubrevNcU32 => fitted!(env, u32, |a: u32, b: u32| b - a),
        VAddCoU32 => lanes(|a, b, env| add_with_carry(a, b, false, env)),
        VAddCoCiU32 => lanes(add_with_carry),
        VSubCoU32 => lanes(|a, b, env| subtract_with_borrow(a, b, false, env)),
        VSubCoCiU32 => lanes(subtract_with_borrow),
        VSubrevCoU32 => lanes(|a, b, env| subtract_with_borrow(b, a, false, env)),
        VSubrevCoCiU32 => lanes(|a, b, borrow, env| subtract_with_borrow(b, a, borrow, env)),
        VAdd3U32 => lanes(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        VXadU32 => lanes(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        VAddLshlU32 => lanes(|a: u32, b: u32, shift: u32| a.wrapping_add(b).wrapping_shl(shift)),
        VLshlAddU32 => lanes(|a: u32, shift: u32, c: u32| a.wrapping_shl(shift).wrapping_add(c)),
        VLshlAddU64 => {
            lanes(|a: u64, shift: u32, c: u64| (a << if shift & 7 > 4 { 0 } else { shift & 7 }).wrapping_add(c))
        }

        VMulLoU16 => fitted!(env, u16, |a: u16, b: u16| a * b),
        VMulLoU32 => lanes(u32::wrapping_mul),
        VMulHiU32 => lanes(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        VMulHiI32 => lanes(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        VMulU32U24 => fitted!(env, u32, |a: u32, b: u32| u24(a) * u24(b)),
        VMulI32I24 => fitted!(env, i32, |a: u32, b: u32| i24(a) * i24(b)),
        VMulHiU32U24 => lanes(|a: u32, b: u32| ((u24(a.into()) * u24(b.into())) >> 32) as u32),
        VMulHiI32I24 => lanes(|a: u32, b: u32| ((i24(a.into()) * i24(b.into())) >> 32) as i32),
        VMadU16 | VMadLegacyU16 => fitted!(env, u16, |a: u16, b: u16, c: u16| a * b + c),
        VMadI16 | VMadLegacyI16 => fitted!(env, i16, |a: i16, b: i16, c: i16| a * b + c),
        VMadU32U16 => fitted!(env, u32, |a: u16, b: u16, c: u32| a * b + c),
        VMadI32I16 => fitted!(env, i32, |a: i16, b: i16, c: i32| a * b + c),
        VMadU32U24 => fitted!(env, u32, |a: u32, b: u32, c: u32| u24(a) * u24(b) + c),
        VMadI32I24 => fitted!(env, i32, |a: u32, b: u32, c: i32| i24(a) * i24(b) + c),
        VMadU64U32 => lanes(mad_u64),
        VMadI64I32 => lanes(mad_i64),

        VSadU8 => fitted!(env, u32, |a: u32, b: u32, c: u32| byte_distance(a, b, false) + c),
        VMsadU8 => fitted!(env, u32, |a: u32, b: u32, c: u32| byte_distance(a, b, true) + c),
        VSadHiU8 => fitted!(env, u32, |a: u32, b: u32, c: u32| (byte_distance(a, b, false) << 16) + c),
        VSadU16 => fitted!(env, u32, |a: u32, b: u32, c: u32| distance(a, b, 0, 16) + distance(a, b, 16, 16) + c),
        VSadU32 => fitted!(env, u32, |a: u32, b: u32, c: u32| (a - b).abs() + c),
        VQsadPkU16U8 => lanes(|a, b, c, env| sliding_distances(a, b, c, false, env)),
        VMqsadPkU16U8 => lanes(|a, b, c, env| sliding_distances(a, b, c, true, env)),
        VMqsadU32U8 => wide_sliding_distances(),
        VLerpU8 => lanes(|a: u32, b: u32, round: u32| {
            let [a, b, round] = [a, b, round].map(|word| word.to_le_bytes().map(u16::from));
            u32::from_le_bytes(std::array::from_fn(|i| ((a[i] + b[i] + round[i] % 2) / 2) as u8))
        }),

        _ => match op.source_type()? {
            NumberType::U16 => extreme::<u16>(op)?,
            NumberType::I16 => extreme::<i16>(op)?,
            NumberType::U32 => extreme::<u32>(op)?,
            NumberType::I32 => extreme::<i32>(op)?,
            _ => return None,
        },
    })
}

/// The minima, maxima and medians of integers.
fn extreme<T: Value + Ord + 'static>(op: Op) -> Option<Meaning> {
    Some(match op {
        VMinU16 | VMinI16 | VMinU32 | VMinI32 => lanes(T::min),
        VMaxU16 | VMaxI16 | VMaxU32 | VMaxI32 => lanes(T::max),
        VMin3U16 | VMin3I16 | VMin3U32 | VMin3I32 => lanes(|a: T, b: T, c: T| a.min(b).min(c)),
        VMax3U16 | VMax3I16 | VMax3U32 | VMax3I32 => lanes(|a: T, b: T, c: T| a.max(b).max(c)),
        VMed3U16 | VMed3I16 | VMed3U32 | VMed3I32 => lanes(|a: T, b: T, c: T| a.min(b).max(a.max(b).min(c))),
        VMinmaxU32 | VMinmaxI32 => lanes(|a: T, b: T, c: T| a.min(b).max(c)),
        VMaxminU32 | VMaxminI32 => lanes(|a: T, b: T, c: T| a.max(b).min(c)),
        _ => return None,
    })
}

// Carries are comparisons, because the compiler does not vectorise `overflowing_add`.
#[inline(always)]
fn add_with_carry(a: u32, b: u32, carry: bool, env: Env) -> (u32, bool) {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    let carry = (sum < a) | carry & (sum == a);
    (if env.clamp & carry { u32::MAX } else { sum }, carry)
}

#[inline(always)]
fn subtract_with_borrow(a: u32, b: u32, borrow: bool, env: Env) -> (u32, bool) {
    let difference = a.wrapping_sub(b).wrapping_sub(borrow.into());
    let borrow = (a < b) | borrow & (a == b);
    (if env.clamp & borrow { 0 } else { difference }, borrow)
}

#[inline(always)]
fn mad_u64(a: u32, b: u32, c: u64, env: Env) -> (u64, bool) {
    let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
    (if env.clamp & (sum < c) { u64::MAX } else { sum }, sum < c)
}

/// The flag is bit 64 of the true sum, which is its sign.
#[inline(always)]
fn mad_i64(a: i32, b: i32, c: i64, env: Env) -> (i64, bool) {
    let product = i64::from(a) * i64::from(b);
    let sum = product.wrapping_add(c);
    let overflow = (sum ^ product) & (sum ^ c) < 0;
    (if env.clamp & overflow { i64::MAX ^ c >> 63 } else { sum }, (sum < 0) != overflow)
}

#[inline(always)]
fn u24(value: i64) -> i64 {
    value & 0xff_ffff
}

#[inline(always)]
fn i24(value: i64) -> i64 {
    ((value as i32) << 8 >> 8).into()
}

/// The absolute difference of one unsigned field of `a` and `b`.
#[inline(always)]
fn distance(a: i64, b: i64, first: u32, bits: u32) -> i64 {
    let mask = (1 << bits) - 1;
    ((a >> first & mask) - (b >> first & mask)).abs()
}

/// The sum of four bytes' distances. A `masked` sum skips the bytes where the reference is zero.
#[inline(always)]
fn byte_distance(a: i64, reference: i64, masked: bool) -> i64 {
    let one = |first| if masked & (reference >> first & 0xff == 0) { 0 } else { distance(a, reference, first, 8) };
    one(0) + one(8) + one(16) + one(24)
}

/// Adds to `sum` the distance of `reference` from the four bytes of `bytes` that start at byte `step`.
fn sliding_distance(bytes: u64, step: usize, reference: u32, sum: u32, masked: bool) -> u64 {
    byte_distance((bytes >> (8 * step)) as i64, reference.into(), masked) as u64 + u64::from(sum)
}

fn sliding_distances(bytes: u64, reference: u32, sums: u64, masked: bool, env: Env) -> u64 {
    (0..4).fold(0, |all, step| {
        let sum = sliding_distance(bytes, step, reference, (sums >> (16 * step)) as u32 & 0xffff, masked);
        all | if env.clamp { sum.min(0xffff) } else { sum & 0xffff } << (16 * step)
    })
}

fn wide_sliding_distances() -> Meaning {
    use wavetap_isa::Role::{Dst, Src0, Src1, Src2};
    crate::vector::whole(|wave, operation| {
        let [low, high, reference] = [(Src0, 0), (Src0, 1), (Src1, 0)].map(|(role, at)| operation.read(wave, role, at));
        let sums = [0, 1, 2, 3].map(|step| operation.read(wave, Src2, step));
        for (step, sums) in sums.iter().enumerate() {
            let results = std::array::from_fn(|lane| {
                let bytes = u64::from(high[lane]) << 32 | u64::from(low[lane]);
                let sum = sliding_distance(bytes, step, reference[lane], sums[lane], true);
                if operation.env.clamp { sum.min(u32::MAX.into()) as u32 } else { sum as u32 }
            });
            operation.write(wave, Dst, step, operation.active(wave), &results);
        }
        Ok(())
    })
}
