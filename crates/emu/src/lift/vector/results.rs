//! From a formula's result to the destination: denormals, `omod`, `clamp`, and the part of the register.

use wavetap_isa::{Extension, Generation, Half, Modifier, Role};

use super::floats::{Floats, with_float_type};
use super::{Alu, Denormals, Env, Results};
use crate::fault::FaultKind;
use crate::ir::{Type, Value};
use crate::lift::Lifter;
use crate::lift::helper::{OperandType, call};
use crate::numeric::{Float, exact};
use crate::state::Mode;

/// Some bytes of a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::lift) struct Part {
    shift: u32,
    bits: u32,
}

impl From<Half> for Part {
    fn from(half: Half) -> Self {
        if half == Half::High { Self::HIGH } else { Self::LOW }
    }
}

impl Part {
    pub(in crate::lift) const WHOLE: Self = Self { shift: 0, bits: 32 };
    pub(in crate::lift) const LOW: Self = Self { shift: 0, bits: 16 };
    pub(in crate::lift) const HIGH: Self = Self { shift: 16, bits: 16 };

    /// The part that one of SDWA's selectors names.
    pub(super) fn selected_by(lifter: &Lifter, selector: Modifier) -> Self {
        match lifter.inst.modifier(selector) {
            _ if !lifter.inst.has_modifier(selector) => Self::WHOLE,
            byte @ 0..4 => Self { shift: 8 * byte as u32, bits: 8 },
            4 => Self::LOW,
            5 => Self::HIGH,
            6 => Self::WHOLE,
            _ => lifter.checked(Err(FaultKind::Illegal("a reserved SDWA selector")), Self::WHOLE),
        }
    }

    /// Moves this part to the low bits, and extends it.
    pub(in crate::lift) fn extract(self, dword: Value, signed: bool) -> Value {
        if signed { dword.signed_field(self.shift, self.bits) } else { dword.field(self.shift, self.bits) }
    }

    /// A dword with the low bits of `value` in this part. The rest is that of `old`, or zero.
    pub(in crate::lift) fn insert<'b>(self, value: Value<'b>, old: Option<Value<'b>>) -> Value<'b> {
        let mask = u64::from(u32::MAX >> (32 - self.bits) << self.shift);
        old.into_iter().fold(value << u64::from(self.shift) & mask, |new, old| old & !mask | new)
    }
}

/// What becomes of the bits around the part that is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    Zero,
    /// Those above take the part's sign, those below are zeroed.
    Sign,
    Keep,
}

impl<'b> Alu<'_, 'b> {
    /// Writes a finished value to its part of the destination.
    pub(super) fn put_result(self, value: Value<'b>, ty: OperandType) {
        let (part, rest) = self.destination_part(ty);
        self.put(
            0,
            match rest {
                _ if part == Part::WHOLE => value,
                Rest::Zero => part.insert(value.low(), None),
                Rest::Sign => value.low().signed_field(0, part.bits) << u64::from(part.shift),
                Rest::Keep => part.insert(value.low(), Some(self.lifter.fetch(Role::Dst, Type::B32))),
            },
        );
    }

    fn destination_part(self, ty: OperandType) -> (Part, Rest) {
        let (lifter, inst) = (self.lifter, &self.lifter.inst);
        if inst.extension() == Some(Extension::Sdwa) {
            let rest = [Rest::Zero, Rest::Sign, Rest::Keep].get(inst.modifier(Modifier::DstUnused) as usize).copied();
            let rest = lifter.checked(rest.ok_or(FaultKind::Illegal("a reserved dst_unused")), Rest::Zero);
            return (Part::selected_by(lifter, Modifier::DstSel), rest);
        }
        if let Some(half) = self.handling.half {
            return (half, Rest::Keep);
        }
        let half = if self.env.op_sel & 8 != 0 { Part::HIGH } else { Part::LOW };
        // gfx9 zeroes the high half when it writes the low one, except in the operations that are new in it.
        let keeps_other_half =
            lifter.generation() >= Generation::Gfx10 || inst.has_modifier(Modifier::OpSelDst) || half == Part::HIGH;
        (if ty.bits() == 16 && keeps_other_half { half } else { Part::WHOLE }, Rest::Keep)
    }

    /// The arithmetic for results of a float type. It has to know whether they will be flushed, because that happens
    /// before they are rounded as denormals.
    pub(super) fn floats(self, ty: OperandType) -> Floats {
        let flushed = ty.precision().filter(|_| self.flushes_result(ty));
        let mode = flushed.map_or(self.env.mode, |precision| self.env.mode.with_outputs_flushed(precision, true));
        Floats::new(ty, Env { mode, ..self.env })
    }

    fn flushes_result(self, ty: OperandType) -> bool {
        ty.precision().is_some_and(|precision| match self.handling.denormals {
            _ if self.output_factor(ty).is_some() => true,
            Denormals::ByMode => self.env.mode.flushes_outputs(precision),
            fixed => fixed == Denormals::Flush,
        })
    }

    /// What `omod` multiplies the result by, if the instruction has one and MODE lets it work.
    fn output_factor(self, ty: OperandType) -> Option<f64> {
        let factor = [None, Some(2.0), Some(4.0), Some(0.5)][self.lifter.inst.modifier(Modifier::Omod) as usize % 4]?;
        let denormals_allow =
            self.env.mode.flushes_outputs(ty.precision()?) || self.handling.scales_in_any_denormal_mode;
        (self.lifter.generation() >= Generation::Gfx12 || denormals_allow && !self.env.is_ieee()).then_some(factor)
    }
}

impl<'b> Results<'_, 'b> {
    /// The value after the output modifiers. One of 16 bits has zeros above.
    pub(super) fn finished_value(self) -> Option<(Value<'b>, OperandType)> {
        let (alu, (mut value, ty)) = (self.alu, self.value?);
        if ty.bits() == 16 {
            value = value & 0xffff;
        }
        if let Some(factor) = alu.output_factor(ty) {
            let env = alu.env;
            value = with_float_type!(ty, F => call(&[value], move |(value,): (F,)| scaled(value, factor, env)));
        } else if alu.flushes_result(ty) {
            value = alu.floats(ty).flushed(value);
        }
        if alu.env.clamp && !alu.handling.ignores_clamp && ty.format().is_some() {
            value = clamped(alu.floats(ty), value);
        }
        Some((value, ty))
    }
}

/// `omod` makes any zero or denormal +0. A number that becomes denormal by halving is flushed, but keeps its sign.
fn scaled<F: Float>(value: F, factor: f64, env: Env) -> F {
    match value.exponent_field() {
        0 => F::from_code(0),
        1 if factor < 1.0 => F::from_code(value.code() & F::SIGN),
        _ if value.is_nan() => value,
        _ => exact::mul(value, F::from_f64(factor), env.rounding(F::FORMAT)),
    }
}

/// Limits a float to the range from 0 to 1.
fn clamped(floats: Floats, value: Value) -> Value {
    let one = value.like(floats.one());
    let number = floats.is_negative(value).select(value.like(0), one.less(value).select(one, value));
    floats.is_nan(value).select(if floats.env.mode.has(Mode::DX10_CLAMP) { value.like(0) } else { value }, number)
}
