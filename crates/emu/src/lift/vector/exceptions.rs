//! Arithmetic exceptions, for a debugger.
//!
//! Formulas raise none. What IEEE 754 would have signalled is told from an operation's sources and its result. A result
//! is inexact if rounding up and down make it differ.

use wavetap_isa::{Op, Property, Role};

use super::floats::Floats;
use super::{Alu, Env, Results, operations};
use crate::ir::Value;
use crate::lift::helper::OperandType;
use crate::state::Mode;

const INVALID: u8 = 1;
const INPUT_DENORMAL: u8 = 1 << 1;
const DIVISION_BY_ZERO: u8 = 1 << 2;
const OVERFLOW: u8 = 1 << 3;
const UNDERFLOW: u8 = 1 << 4;
const INEXACT: u8 = 1 << 5;
const INTEGER_DIVISION_BY_ZERO: u8 = 1 << 6;

/// MODE's two fields for rounding.
const TO_NEAREST: u32 = 0;
const UP: u32 = 0b0101;
const DOWN: u32 = 0b1010;

/// Adds code that records the enabled exceptions which an operation raises.
pub(super) fn detect<'b>(alu: Alu<'_, 'b>, op: Op, results: Results<'_, 'b>) {
    // Scaling gives a NaN for a zero, and leaves it to the fix-up to say what that means.
    let Some((_, ty)) = results.value.filter(|_| !matches!(op, Op::VDivScaleF32 | Op::VDivScaleF64)) else { return };
    let (ir, written_lanes) = (alu.lifter.ir, alu.fetched.written_lanes.get());
    let is_scalar = !alu.lifter.is_vector(Role::Dst);
    let raised = conditions(alu, op, ty).into_iter().fold(ir.dword(0), |raised, (exception, holds)| {
        let holds = written_lanes.map_or(holds, |written| holds & written);
        let in_any_lane = if is_scalar && holds.is_uniform() { holds } else { holds.ballot().differs(0) };
        raised | in_any_lane.select(ir.dword(exception.into()), 0)
    });
    ir.routine(&[raised], |wave, _, [raised, _]| {
        wave.debug.raised |= raised as u8 & wave.enabled_exceptions();
        Ok(0)
    });
}

/// Exceptions, each with the lanes that raise it.
fn conditions<'b>(alu: Alu<'_, 'b>, op: Op, ty: OperandType) -> Vec<(u8, Value<'b>)> {
    // The first source of a fix-up is the result of the iteration, not an operand of the division.
    let is_fixup = matches!(op, Op::VDivFixupF16 | Op::VDivFixupLegacyF16 | Op::VDivFixupF32 | Op::VDivFixupF64);
    let inputs = alu.fetched.floats.take().split_off(is_fixup.into());
    let inputs: Vec<_> = inputs.into_iter().map(|(value, ty)| (alu.floats(ty), value)).collect();
    let never = alu.lifter.ir.bool(false);
    let any_input = |holds: &dyn Fn(Floats, Value<'b>) -> Value<'b>| {
        inputs.iter().fold(never, |any, &(floats, it)| any | holds(floats, it))
    };
    let first_is_zero = inputs.first().map_or(never, |&(floats, first)| floats.is_zero(first));
    if op == Op::VRcpIflagF32 {
        return vec![(INTEGER_DIVISION_BY_ZERO, first_is_zero)];
    }
    let mut conditions = vec![
        (INVALID, any_input(&|floats, it| floats.is_nan(it) & (it & floats.quiet()).equals(0))),
        (INPUT_DENORMAL, any_input(&|floats, it| floats.exponent_field(it).equals(0) & !floats.is_zero(it))),
    ];
    let rounded = |rounding: u32| {
        // Flushing would hide that a tiny result is inexact.
        let mode = ty.precision().map_or(alu.env.mode, |precision| alu.env.mode.with_outputs_flushed(precision, false));
        let env = Env { mode: Mode(mode.rounding_to_nearest().0 | rounding), ..alu.env };
        ty.format().and(operations::results(Alu { env, ..alu }, op)?.value).map(|(value, _)| value)
    };
    let [Some(nearest), Some(up), Some(down)] = [TO_NEAREST, UP, DOWN].map(rounded) else { return conditions };
    let floats = alu.floats(ty);
    let from_finite = !any_input(&|floats, it| !floats.is_finite(it));
    let is_infinite = from_finite & floats.magnitude(nearest).equals(floats.infinity());
    let is_pole = if op.is(Property::PoleAtZero) { first_is_zero } else { never };
    let differ = up.differs(down) & !floats.is_zero(up | down);
    let is_inexact = from_finite & floats.is_finite(nearest) & differ;
    let is_invalid = floats.is_nan(nearest) & !any_input(&|floats, it| floats.is_nan(it));
    conditions.extend([
        (INVALID, if inputs.is_empty() { never } else { is_invalid }),
        (DIVISION_BY_ZERO, is_infinite & is_pole),
        (OVERFLOW | INEXACT, is_infinite & !is_pole),
        (INEXACT, is_inexact),
        (UNDERFLOW, is_inexact & floats.exponent_field(nearest).equals(0)),
    ]);
    conditions
}
