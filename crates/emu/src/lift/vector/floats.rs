//! Float arithmetic of one type under one MODE, built from the IR's.
//!
//! The IR rounds to nearest, keeps denormals and makes NaNs quiet. Where MODE asks for something else, an exact Rust
//! function is called: in every lane for another rounding, and otherwise only in the rare lanes where it could differ.

use wavetap_isa::{NumberType, Predicate};

use super::Env;
use super::env::precision_of;
use crate::ir::Arithmetic::{DoubleToSingle, HalfToSingle, SingleToDouble, SingleToHalf};
use crate::ir::{Type, Value};
use crate::lift::helper::{OperandType, call_if};
use crate::numeric::functions::{self, Nans, addend_or_invalid};
use crate::numeric::{F16, Float, Format, Rounding, exact};
use crate::state::Precision;

/// Evaluates an expression with a name for the Rust type of `F16`, `F32` or `F64`.
macro_rules! with_float_type {
    ($ty:expr, $name:ident => $expression:expr) => {
        match $ty {
            $crate::lift::helper::OperandType::F16 => {
                type $name = $crate::numeric::F16;
                $expression
            }
            $crate::lift::helper::OperandType::F64 => {
                type $name = f64;
                $expression
            }
            _ => {
                type $name = f32;
                $expression
            }
        }
    };
}
pub(super) use with_float_type;

impl OperandType {
    /// That of a float type which has arithmetic.
    pub(super) fn of_float(ty: NumberType) -> Option<Self> {
        match ty {
            NumberType::F16 => Some(Self::F16),
            NumberType::F32 => Some(Self::F32),
            NumberType::F64 => Some(Self::F64),
            _ => None,
        }
    }

    pub(super) fn format(self) -> Option<Format> {
        match self {
            Self::F16 => Some(Format::F16),
            Self::Bf16 => Some(Format::BF16),
            Self::F32 => Some(Format::F32),
            Self::F64 => Some(Format::F64),
            Self::U16 | Self::I16 | Self::B32 | Self::B64 => None,
        }
    }

    /// Which of MODE's fields govern the type, if any do.
    pub(super) fn precision(self) -> Option<Precision> {
        self.format().filter(|_| self != Self::Bf16).map(precision_of)
    }
}

/// A value of 16 bits must have zeros above them.
#[derive(Clone, Copy)]
pub(super) struct Floats {
    pub(super) ty: OperandType,
    pub(super) format: Format,
    pub(super) env: Env,
}

/// The encoding.
impl Floats {
    pub(super) fn new(ty: OperandType, env: Env) -> Self {
        Self { ty, format: ty.format().expect("the type is a float"), env }
    }

    pub(super) fn sign(self) -> u64 {
        1 << (self.format.bits() - 1)
    }

    pub(super) fn smallest_normal(self) -> u64 {
        1 << self.format.mantissa_bits
    }

    pub(super) fn infinity(self) -> u64 {
        self.sign() - self.smallest_normal()
    }

    pub(super) fn quiet(self) -> u64 {
        self.smallest_normal() >> 1
    }

    pub(super) fn invalid(self) -> u64 {
        self.sign() | self.infinity() | self.quiet()
    }

    pub(super) fn one(self) -> u64 {
        self.format.bias as u64 * self.smallest_normal()
    }

    pub(super) fn magnitude(self, value: Value) -> Value {
        value & (self.sign() - 1)
    }

    pub(super) fn negated(self, value: Value) -> Value {
        value ^ self.sign()
    }

    /// The exponent as it is stored, with its bias, as a dword.
    pub(super) fn exponent_field(self, value: Value) -> Value {
        let top = if value.ty() == Type::B64 { value.high() } else { value };
        top.field(self.format.mantissa_bits % 32, self.format.exponent_bits)
    }

    pub(super) fn is_negative(self, value: Value) -> Value {
        if self.format.bits() == 16 { value.like(self.sign() - 1).less(value) } else { value.less(0) }
    }

    pub(super) fn is_zero(self, value: Value) -> Value {
        self.magnitude(value).equals(0)
    }

    pub(super) fn is_finite(self, value: Value) -> Value {
        self.magnitude(value).less(self.infinity())
    }

    pub(super) fn is_nan(self, value: Value) -> Value {
        match self.format.bits() {
            16 => value.like(self.infinity()).less(self.magnitude(value)),
            _ => value.compare(Predicate::Unordered, value),
        }
    }

    /// Replaces a denormal with the zero of its sign.
    pub(super) fn flushed(self, value: Value) -> Value {
        self.magnitude(value).less(self.smallest_normal()).select(value & self.sign(), value)
    }

    pub(super) fn quieted(self, value: Value) -> Value {
        self.is_nan(value).select(value | self.quiet(), value)
    }

    /// See [`Env::passed_on`].
    pub(super) fn passed_on(self, value: Value) -> Value {
        if self.env.is_ieee() { self.quieted(value) } else { value }
    }

    /// The result of a function of `source`, in which the IR has made a NaN quiet whatever MODE says.
    pub(super) fn with_nan_of<'b>(self, source: Value<'b>, result: Value<'b>) -> Value<'b> {
        if self.env.is_ieee() { result } else { self.is_nan(source).select(source, result) }
    }

    /// See [`Env::as_input`].
    pub(super) fn as_input(self, value: Value) -> Value {
        if self.env.mode.flushes_inputs(precision_of(self.format)) { self.flushed(value) } else { value }
    }

    /// The value in a type that the IR has arithmetic for: a half becomes a single.
    pub(super) fn promoted(self, value: Value) -> Value {
        if self.ty == OperandType::F16 { value.unary(HalfToSingle) } else { value }
    }

    /// The way back. A single has more than twice the precision of a half, so rounding a sum, product, quotient or
    /// root first to one and then to the other does no harm.
    pub(super) fn demoted(self, value: Value) -> Value {
        if self.ty == OperandType::F16 { value.unary(SingleToHalf) } else { value }
    }

    /// A half as a single, or a single as a double.
    pub(super) fn widened(self, value: Value) -> Value {
        let is_half = self.ty == OperandType::F16;
        let wide = value.unary(if is_half { HalfToSingle } else { SingleToDouble });
        if self.env.is_ieee() {
            return wide;
        }
        let quiet = Self::new(if is_half { OperandType::F32 } else { OperandType::F64 }, self.env).quiet();
        (self.is_nan(value) & (value & self.quiet()).equals(0)).select(wide & !quiet, wide)
    }

    /// A double rounded to nearest in this type.
    pub(super) fn nearest(self, double: Value) -> Value {
        match self.ty {
            OperandType::F16 => half_of_double(double, None),
            OperandType::F32 => double.unary(DoubleToSingle),
            _ => double,
        }
    }
}

/// Arithmetic that rounds as MODE says.
impl Floats {
    pub(super) fn rounding(self) -> Rounding {
        self.env.rounding(self.format)
    }

    /// The lanes in which a GPU may give another result than the IR has. It may keep a NaN signaling, and it may flush
    /// what the IR has rounded up to the smallest normal number.
    pub(super) fn may_differ(self, result: Value) -> Value {
        let mut doubtful = result.builder().bool(!self.rounding().is_usual());
        if !self.env.is_ieee() {
            doubtful = doubtful | self.is_nan(result);
        }
        if self.rounding().flush {
            doubtful = doubtful | self.magnitude(result).equals(self.smallest_normal());
        }
        doubtful
    }

    pub(super) fn add<'b>(self, a: Value<'b>, b: Value<'b>) -> Value<'b> {
        let (rounding, ieee) = (self.rounding(), self.env.is_ieee());
        let quick = self.demoted(self.promoted(a).float_add(self.promoted(b)));
        with_float_type!(self.ty, F => call_if(self.may_differ(quick), quick, &[a, b], move |(a, b): (F, F)| {
            exact::add(a, b, rounding).with_nans_of([a, b], ieee)
        }))
    }

    pub(super) fn multiply<'b>(self, a: Value<'b>, b: Value<'b>) -> Value<'b> {
        let (rounding, ieee) = (self.rounding(), self.env.is_ieee());
        let quick = self.demoted(self.promoted(a).float_multiply(self.promoted(b)));
        with_float_type!(self.ty, F => call_if(self.may_differ(quick), quick, &[a, b], move |(a, b): (F, F)| {
            exact::mul(a, b, rounding).with_nans_of([a, b], ieee)
        }))
    }

    pub(super) fn fma<'b>(self, a: Value<'b>, b: Value<'b>, c: Value<'b>) -> Value<'b> {
        let (rounding, ieee) = (self.rounding(), self.env.is_ieee());
        let quick = if self.ty == OperandType::F16 {
            // The product of two halves is exact as a single.
            let (sum, lost) = two_sum(self.promoted(a).float_multiply(self.promoted(b)), self.promoted(c));
            rounded_to_odd(sum, lost).unary(SingleToHalf)
        } else {
            a.fma(b, c)
        };
        with_float_type!(self.ty, F => call_if(self.may_differ(quick), quick, &[a, b, c], move |(a, b, c): (F, F, F)| {
            exact::fma(a, b, c, rounding).with_nans_of([a, b, addend_or_invalid(a, b, c)], ieee)
        }))
    }

    /// An FMA of singles, rounded once to this type.
    pub(super) fn fma_of_singles<'b>(self, a: Value<'b>, b: Value<'b>, c: Value<'b>) -> Value<'b> {
        if self.ty == OperandType::F32 {
            return self.fma(a, b, c);
        }
        let (rounding, ieee) = (self.rounding(), self.env.is_ieee());
        let [x, y, z] = [a, b, c].map(|single| single.unary(SingleToDouble));
        let (sum, lost) = two_sum(x.float_multiply(y), z);
        let quick = half_of_double(sum, Some(lost));
        call_if(self.may_differ(quick), quick, &[a, b, c], move |(a, b, c): (f32, f32, f32)| {
            let result: F16 = exact::scaled_fma(a.into(), b.into(), c.into(), 0, rounding);
            let nan = || F16::from_f32(f32::NAN.with_nans_of([a, b, addend_or_invalid(a, b, c)], ieee));
            if result.is_nan() { nan() } else { result }
        })
    }

    /// Multiplies and adds with a rounding after each, and no denormal product: the `mad` and `mac` of older chips.
    pub(super) fn unfused<'b>(self, a: Value<'b>, b: Value<'b>, c: Value<'b>) -> Value<'b> {
        let mode = self.env.mode.with_outputs_flushed(precision_of(self.format), false);
        self.add(self.flushed(Self { env: Env { mode, ..self.env }, ..self }.multiply(a, b)), c)
    }

    /// Rounds a single or a double to this type, which is not wider.
    pub(super) fn narrowed(self, value: Value) -> Value {
        let (rounding, is_single) = (self.rounding(), value.ty() == Type::B32);
        let quick = if is_single { self.demoted(value) } else { self.nearest(value) };
        let double = if is_single { value.unary(SingleToDouble) } else { value };
        with_float_type!(self.ty, F => call_if(self.may_differ(quick), quick, &[double], move |(value,): (f64,)| {
            exact::convert::<F>(value, rounding)
        }))
    }

    /// The smaller value, where -0 is smaller than +0.
    pub(super) fn min<'b>(self, a: Value<'b>, b: Value<'b>, nans: Nans) -> Value<'b> {
        let (x, y) = (self.promoted(a), self.promoted(b));
        let quick = self.demoted(x.float_min(y) | y.float_min(x));
        with_float_type!(self.ty, F => call_if(x.compare(Predicate::Unordered, y), quick, &[a, b], move |(a, b): (F, F)| {
            functions::min(a, b, nans)
        }))
    }

    pub(super) fn max<'b>(self, a: Value<'b>, b: Value<'b>, nans: Nans) -> Value<'b> {
        let (x, y) = (self.promoted(a), self.promoted(b));
        let quick = self.demoted(x.float_max(y) & y.float_max(x));
        with_float_type!(self.ty, F => call_if(x.compare(Predicate::Unordered, y), quick, &[a, b], move |(a, b): (F, F)| {
            functions::max(a, b, nans)
        }))
    }
}

/// Knuth's two-sum: the rounded sum, and what the rounding lost.
fn two_sum<'b>(a: Value<'b>, b: Value<'b>) -> (Value<'b>, Value<'b>) {
    let sum = a.float_add(b);
    let share = sum.float_subtract(a);
    (sum, a.float_subtract(sum.float_subtract(share)).float_add(b.float_subtract(share)))
}

/// Moves a rounded single to its odd neighbour on the side of `error`, if it was inexact and is even. A later rounding
/// to a half then gives what rounding the exact value would.
fn rounded_to_odd<'b>(single: Value<'b>, error: Value<'b>) -> Value<'b> {
    let top = if error.ty() == Type::B64 { error.high() } else { error };
    error.compare(Predicate::LessOrGreater, error.like(0)).select((single - ((single ^ top) >> 31)) | 1, single)
}

/// Rounds `double + lost` to the nearest half.
fn half_of_double<'b>(double: Value<'b>, lost: Option<Value<'b>>) -> Value<'b> {
    let single = double.unary(DoubleToSingle);
    let error = lost.into_iter().fold(double.float_subtract(single.unary(SingleToDouble)), Value::float_add);
    rounded_to_odd(single, error).unary(SingleToHalf)
}
