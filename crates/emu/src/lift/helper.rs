//! Turns typed Rust closures into calls in the IR.

use std::sync::Arc;

use crate::ir::{HelperArguments, Op, Shared, Type, Value};
use crate::numeric::{Bf16, F16};

/// What an operand holds, as far as fetching and writing it are concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OperandType {
    U16,
    /// As a source, it is extended with its sign.
    I16,
    B32,
    B64,
    F16,
    Bf16,
    F32,
    F64,
}

impl OperandType {
    pub(super) const fn bits(self) -> u32 {
        match self {
            Self::U16 | Self::I16 | Self::F16 | Self::Bf16 => 16,
            Self::B32 | Self::F32 => 32,
            Self::B64 | Self::F64 => 64,
        }
    }

    /// The type of its values in the IR.
    pub(super) const fn container(self) -> Type {
        if self.bits() == 64 { Type::B64 } else { Type::B32 }
    }
}

/// A Rust value that registers can hold.
pub(super) trait Raw: Copy + 'static {
    const TYPE: OperandType;
    fn from_raw(raw: u64) -> Self;
    /// The bits, with zeros above them.
    fn to_raw(self) -> u64;
}

macro_rules! raw_values {
    ($($rust:ty: $ty:ident, $bits:ty, $from:expr, $to:expr;)*) => {$(
        impl Raw for $rust {
            const TYPE: OperandType = OperandType::$ty;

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

raw_values! {
    u16: U16, u16, u16::from, u16::from;
    i16: I16, u16, u16::cast_signed, i16::cast_unsigned;
    u32: B32, u32, u32::from, u32::from;
    i32: B32, u32, u32::cast_signed, i32::cast_unsigned;
    u64: B64, u64, u64::from, u64::from;
    F16: F16, u16, F16, |value: F16| value.0;
    Bf16: Bf16, u16, Bf16, |value: Bf16| value.0;
    f32: F32, u32, f32::from_bits, f32::to_bits;
    f64: F64, u64, f64::from_bits, f64::to_bits;
}

/// The tuple that a closure takes.
pub(super) trait Arguments: 'static {
    const TYPES: &'static [OperandType];
    fn from_raw(raw: HelperArguments) -> Self;
}

macro_rules! tuples {
    ($(($($argument:ident $position:literal),*))*) => {$(
        impl<$($argument: Raw),*> Arguments for ($($argument,)*) {
            const TYPES: &'static [OperandType] = &[$($argument::TYPE),*];

            #[inline(always)]
            fn from_raw(raw: HelperArguments) -> Self {
                ($($argument::from_raw(raw[$position]),)*)
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
}

/// The result of `function` in each lane. It also runs on whatever inactive lanes hold, so it must not panic.
pub(super) fn call<'b, A: Arguments, R: Raw>(
    arguments: &[Value<'b>],
    function: impl Fn(A) -> R + Send + Sync + 'static,
) -> Value<'b> {
    add_call(arguments, false, function)
}

/// The same, for a function that gives `quick` in every lane that is not `doubtful`.
pub(super) fn call_if<'b, A: Arguments, R: Raw>(
    doubtful: Value<'b>,
    quick: Value<'b>,
    arguments: &[Value<'b>],
    function: impl Fn(A) -> R + Send + Sync + 'static,
) -> Value<'b> {
    match doubtful.constant() {
        Some(0) => quick,
        Some(_) => call(arguments, function),
        None => add_call(&[arguments, &[quick, doubtful]].concat(), true, function),
    }
}

fn add_call<'b, A: Arguments, R: Raw>(
    operands: &[Value<'b>],
    has_shortcut: bool,
    function: impl Fn(A) -> R + Send + Sync + 'static,
) -> Value<'b> {
    let helper = Shared(Arc::new(
        #[inline(always)]
        move |raw| function(A::from_raw(raw)).to_raw(),
    ) as _);
    operands[0].builder().add(Op::Call { helper, has_shortcut }, operands, R::TYPE.container())
}
