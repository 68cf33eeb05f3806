//! The three steps that compilers put around Newton-Raphson iteration. [`crate::numeric::division`] has their rules.
//! Nearly all operands are far from the ends of the range, where little is left of those rules.

use wavetap_isa::Generation;
use wavetap_isa::Op::{self, *};

use crate::ir::Value;
use crate::lift::helper::{OperandType, call_if};
use crate::lift::vector::floats::{Floats, with_float_type};
use crate::lift::vector::{Alu, Results};
use crate::numeric::Float;
use crate::numeric::division::{self, scaling_limits};
use crate::numeric::functions::addend_or_invalid;

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let (ty, keeping) = (OperandType::of_float(op.source_type()?)?, alu.keep_denormals());
    Some(match op {
        VDivScaleF32 | VDivScaleF64 => alu.gives_with_flag(ty, scale(alu.floats(ty), alu.sources([ty; 3]))),
        VDivFmasF32 | VDivFmasF64 => keeping.map(ty, |sources| fmas(keeping.floats(ty), sources, alu.condition())),
        // The quotient is not flushed, as a source or as the result.
        VDivFixupF16 | VDivFixupLegacyF16 | VDivFixupF32 | VDivFixupF64 => {
            keeping.map(ty, |sources| fixup(keeping.floats(ty), sources))
        }
        _ => return None,
    })
}

/// Whether `least <= value <= most`.
fn is_within(value: Value, least: i32, most: i32) -> Value {
    (value - least as u64).below((most - least + 1) as u64)
}

/// The operands of a division, sorted by how much of the rules they need.
struct Operands<'b> {
    /// The denominator is ordinary, and the numerator is either ordinary too or zero.
    are_simple: Value<'b>,
    are_far_apart: Value<'b>,
    has_zero_numerator: Value<'b>,
}

impl<'b> Operands<'b> {
    fn new(floats: Floats, denominator: Value<'b>, numerator: Value<'b>) -> Self {
        let ((tiny, far), largest) = (scaling_limits(floats.format), 2 * floats.format.bias);
        let [below, above] = [denominator, numerator].map(|value| floats.exponent_field(value));
        let (are_near, has_zero_numerator) = (is_within(above - below, 1 - far, far - 1), floats.is_zero(numerator));
        let are_simple =
            is_within(below, 1, largest - 2) & (has_zero_numerator | are_near & is_within(above, tiny + 1, largest));
        Self { are_simple, are_far_apart: !are_near, has_zero_numerator }
    }
}

fn scale<'b>(floats: Floats, sources @ [value, denominator, numerator]: [Value<'b>; 3]) -> (Value<'b>, Value<'b>) {
    let (operands, env, rounding) = (Operands::new(floats, denominator, numerator), floats.env, floats.rounding());
    let quick = operands.has_zero_numerator.select(value.like(floats.invalid()), value);
    let doubtful = !operands.are_simple | floats.is_nan(value);
    let scaled = with_float_type!(floats.ty, F => call_if(doubtful, quick, &sources, move |(value, below, above): (F, F, F)| {
        let scaled = division::scale(value, below, above, rounding);
        // On gfx11, a signaling NaN stays so even in IEEE mode.
        if env.chip.generation() == Generation::Gfx11 { scaled } else { env.passed_on(scaled) }
    }));
    (scaled, operands.are_far_apart)
}

fn fmas<'b>(floats: Floats, [a, b, c]: [Value<'b>; 3], undo: Value<'b>) -> Value<'b> {
    let (sum, env, rounding) = (a.fma(b, c), floats.env, floats.rounding());
    let doubtful = undo & !floats.is_nan(sum) | floats.may_differ(sum);
    let quick = if rounding.flush { floats.flushed(sum) } else { sum };
    with_float_type!(floats.ty, F => call_if(doubtful, quick, &[a, b, c, undo], move |(a, b, c, undo): (F, F, F, u32)| {
        let sum = division::fmas(a, b, c, undo != 0, rounding);
        env.as_output(sum.with_nans_of([a, b, addend_or_invalid(a, b, c)], env.is_ieee()))
    }))
}

fn fixup<'b>(floats: Floats, sources @ [quotient, denominator, numerator]: [Value<'b>; 3]) -> Value<'b> {
    let (operands, env, rounding) = (Operands::new(floats, denominator, numerator), floats.env, floats.rounding());
    let magnitude = operands.has_zero_numerator.select(quotient.like(0), floats.magnitude(quotient));
    let quick = magnitude | (denominator ^ numerator) & floats.sign();
    let doubtful = !(operands.are_simple & magnitude.less(floats.infinity()));
    with_float_type!(floats.ty, F => call_if(doubtful, quick, &sources, move |(quotient, below, above): (F, F, F)| {
        env.passed_on(division::fixup(quotient, env.as_input(below), env.as_input(above), rounding))
    }))
}
