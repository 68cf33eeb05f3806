//! Lane functions: closures whose types say which operands they take and give.
//!
//! Arguments take the instruction's sources in order. [`Env`], [`Lane`] and [`Old`] take none, and a `bool` takes the
//! lane's bit of the carry or condition. The result is a value, a `bool` for the lane's bit of a mask, or both.

use super::Env;
use crate::numeric::{Bf16, F16, Float};
use crate::wave::Precision;

/// The most arguments that a lane function can have.
pub(crate) const MAX_ARGUMENTS: usize = 5;

/// The type of an operand, as far as fetching it is concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Bits16,
    Bits32,
    Bits64,
    F16,
    Bf16,
    F32,
    F64,
}

impl Type {
    pub(crate) const fn bits(self) -> u32 {
        match self {
            Self::Bits16 | Self::F16 | Self::Bf16 => 16,
            Self::Bits32 | Self::F32 => 32,
            Self::Bits64 | Self::F64 => 64,
        }
    }

    /// Which of MODE's fields govern the type, if any do.
    pub(crate) fn precision(self) -> Option<Precision> {
        match self {
            Self::F32 => Some(Precision::Single),
            Self::F16 | Self::F64 => Some(Precision::HalfOrDouble),
            _ => None,
        }
    }

    /// [`Float::may_differ_on_gpu`] for a result of this type.
    #[inline(always)]
    pub(super) fn may_differ_on_gpu(self, raw: u64) -> bool {
        match self {
            Self::F16 => F16::from_code(raw).may_differ_on_gpu(),
            Self::F32 => f32::from_code(raw).may_differ_on_gpu(),
            Self::F64 => f64::from_code(raw).may_differ_on_gpu(),
            _ => false,
        }
    }
}

/// Where an argument comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Source(Type),
    Destination(Type),
    Mask,
    Lane,
    Env,
}

/// A value that registers hold.
pub(crate) trait Value: Copy {
    const TYPE: Type;
    fn from_raw(raw: u64) -> Self;
    /// The bits, with zeros above them.
    fn to_raw(self) -> u64;
}

macro_rules! values {
    ($($rust:ty: $ty:ident, $bits:ty, $from:expr, $to:expr;)*) => {$(
        impl Value for $rust {
            const TYPE: Type = Type::$ty;

            #[inline(always)]
            fn from_raw(raw: u64) -> Self {
                $from(raw as $bits)
            }

            #[inline(always)]
            fn to_raw(self) -> u64 {
                $to(self).into()
            }
        }
    )*};
}

values! {
    u16: Bits16, u16, u16::from, u16::from;
    i16: Bits16, u16, u16::cast_signed, i16::cast_unsigned;
    u32: Bits32, u32, u32::from, u32::from;
    i32: Bits32, u32, u32::cast_signed, i32::cast_unsigned;
    u64: Bits64, u64, u64::from, u64::from;
    i64: Bits64, u64, u64::cast_signed, i64::cast_unsigned;
    F16: F16, u16, F16, |value: F16| value.0;
    Bf16: Bf16, u16, Bf16, |value: Bf16| value.0;
    f32: F32, u32, f32::from_bits, f32::to_bits;
    f64: F64, u64, f64::from_bits, f64::to_bits;
}

/// What the destination held before, as in `v_fmac_f32`.
#[derive(Clone, Copy)]
pub(crate) struct Old<T>(pub(crate) T);

/// The lane's number.
#[derive(Clone, Copy)]
pub(crate) struct Lane(pub(crate) u32);

pub(crate) trait Argument {
    const ORIGIN: Origin;
    fn new(raw: u64, env: &Env) -> Self;
}

impl<T: Value> Argument for T {
    const ORIGIN: Origin = Origin::Source(T::TYPE);

    #[inline(always)]
    fn new(raw: u64, _: &Env) -> Self {
        T::from_raw(raw)
    }
}

impl<T: Value> Argument for Old<T> {
    const ORIGIN: Origin = Origin::Destination(T::TYPE);

    #[inline(always)]
    fn new(raw: u64, _: &Env) -> Self {
        Self(T::from_raw(raw))
    }
}

impl Argument for bool {
    const ORIGIN: Origin = Origin::Mask;

    #[inline(always)]
    fn new(raw: u64, _: &Env) -> Self {
        raw != 0
    }
}

impl Argument for Lane {
    const ORIGIN: Origin = Origin::Lane;

    #[inline(always)]
    fn new(raw: u64, _: &Env) -> Self {
        Self(raw as u32)
    }
}

impl Argument for Env {
    const ORIGIN: Origin = Origin::Env;

    #[inline(always)]
    fn new(_: u64, env: &Env) -> Self {
        *env
    }
}

pub(crate) trait Output {
    const VALUE: Option<Type>;
    const FLAG: bool;
    fn split(self) -> (u64, bool);
}

impl<T: Value> Output for T {
    const VALUE: Option<Type> = Some(T::TYPE);
    const FLAG: bool = false;

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.to_raw(), false)
    }
}

impl<T: Value> Output for (T, bool) {
    const VALUE: Option<Type> = Some(T::TYPE);
    const FLAG: bool = true;

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.0.to_raw(), self.1)
    }
}

impl Output for bool {
    const VALUE: Option<Type> = None;
    const FLAG: bool = true;

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (0, self)
    }
}

/// Supplies the arguments of one call.
pub(crate) trait Fetch {
    fn fetch<A: Argument>(&self, position: usize) -> A;
}

/// Arguments that are already at hand.
impl Fetch for (&[u64; MAX_ARGUMENTS], &Env) {
    #[inline(always)]
    fn fetch<A: Argument>(&self, position: usize) -> A {
        A::new(self.0[position], self.1)
    }
}

/// A closure or function that captures nothing, with the tuple of its argument types.
pub(crate) trait LaneFunction<Arguments>: Copy + 'static {
    const ORIGINS: &'static [Origin];
    type Output: Output;

    fn apply(self, arguments: &impl Fetch) -> (u64, bool);

    /// Calls the only value of this type.
    #[inline(always)]
    fn call(arguments: &impl Fetch) -> (u64, bool) {
        const { assert!(size_of::<Self>() == 0, "a lane function must not capture anything") };
        // SAFETY: the type has no bytes and is `Copy`, and whoever named it had a value of it to show.
        unsafe { std::mem::zeroed::<Self>() }.apply(arguments)
    }
}

macro_rules! arities {
    ($(($($argument:ident $position:literal),*))*) => {$(
        impl<F, R: Output, $($argument: Argument),*> LaneFunction<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> R + Copy + 'static,
        {
            const ORIGINS: &'static [Origin] = &[$($argument::ORIGIN),*];
            type Output = R;

            #[inline(always)]
            fn apply(self, arguments: &impl Fetch) -> (u64, bool) {
                self($(arguments.fetch::<$argument>($position)),*).split()
            }
        }
    )*};
}

arities! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
}
