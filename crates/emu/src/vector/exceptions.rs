//! Arithmetic exceptions, for a debugger.
//!
//! Lane functions raise none. A step before the real one evaluates the function again, and tells from its arguments
//! and its result what IEEE 754 would have signalled. A result is inexact if rounding up and down make it differ.

use wavetap_isa::{Op, Property};

use super::kernel::{Kernel, OneLane, Operands};
use super::meaning::Form;
use super::{Env, MAX_ARGUMENTS, Origin, Type, VectorLowering};
use crate::code::Step;
use crate::numeric::{Bf16, F16, Float};
use crate::valu;
use crate::wave::{Mode, lanes_of};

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

type Arguments = [u64; MAX_ARGUMENTS];

/// A float of any format.
#[derive(Clone, Copy)]
struct Number {
    value: f64,
    /// Zero or denormal.
    tiny: bool,
    signaling: bool,
}

impl Number {
    fn of(ty: Type, raw: u64) -> Option<Self> {
        fn read<F: Float>(raw: u64) -> Option<Number> {
            let float = F::from_code(raw & (F::SIGN | (F::SIGN - 1)));
            Some(Number { value: float.to_f64(), tiny: float.exponent_field() == 0, signaling: float.is_signaling() })
        }
        match ty {
            Type::F16 => read::<F16>(raw),
            Type::Bf16 => read::<Bf16>(raw),
            Type::F32 => read::<f32>(raw),
            Type::F64 => read::<f64>(raw),
            Type::Bits16 | Type::Bits32 | Type::Bits64 => None,
        }
    }
}

/// An operation's lane function in one rounding mode.
struct Rounded {
    function: OneLane,
    env: Env,
}

struct Detector {
    op: Op,
    origins: &'static [Origin],
    result: Type,
    /// To nearest, up and down.
    roundings: [Rounded; 3],
}

impl Detector {
    fn raised(&self, arguments: &Arguments) -> u8 {
        // The first source of a fix-up is the result of the iteration, not an operand of the division.
        let skipped = usize::from(matches!(
            self.op,
            Op::VDivFixupF16 | Op::VDivFixupLegacyF16 | Op::VDivFixupF32 | Op::VDivFixupF64
        ));
        let inputs = || {
            self.origins.iter().zip(arguments).skip(skipped).filter_map(|(origin, &raw)| match *origin {
                Origin::Source(ty) | Origin::Destination(ty) => Number::of(ty, raw),
                _ => None,
            })
        };
        let first_is_zero = inputs().next().is_some_and(|first| first.value == 0.0);
        if self.op == Op::VRcpIflagF32 {
            return if first_is_zero { INTEGER_DIVISION_BY_ZERO } else { 0 };
        }
        let flag = |condition, exception| if condition { exception } else { 0 };
        let of_inputs = flag(inputs().any(|input| input.signaling), INVALID)
            | flag(inputs().any(|input| input.tiny && input.value != 0.0), INPUT_DENORMAL);
        let results = self.roundings.each_ref().map(|it| Number::of(self.result, (it.function)(arguments, &it.env).0));
        let [Some(nearest), Some(up), Some(down)] = results else { return of_inputs };
        let divides = self.op.is(Property::PoleAtZero);
        of_inputs
            | if nearest.value.is_nan() {
                flag(inputs().next().is_some() && !inputs().any(|input| input.value.is_nan()), INVALID)
            } else if inputs().any(|input| !input.value.is_finite()) {
                0
            } else if nearest.value.is_infinite() {
                if divides && first_is_zero { DIVISION_BY_ZERO } else { OVERFLOW | INEXACT }
            } else {
                flag(up.value != down.value, INEXACT | flag(nearest.tiny, UNDERFLOW))
            }
    }
}

impl VectorLowering<'_, '_> {
    /// Adds a step that records the enabled exceptions which `kernel` is about to raise.
    pub(super) fn detect_exceptions(&mut self, kernel: &Kernel, operands: &Operands, result: Type) {
        let op = self.code.inst.op();
        // Scaling gives a NaN for a zero, and leaves it to the fix-up to say what that means.
        if matches!(op, Op::VDivScaleF32 | Op::VDivScaleF64) {
            return;
        }
        let roundings = [TO_NEAREST, UP, DOWN].map(|rounding| {
            // Flushing would hide that a tiny result is inexact.
            let mode = result.precision().map_or(self.env.mode, |it| self.env.mode.with_outputs_flushed(it, false));
            let env = Env { mode: Mode(mode.rounding_to_nearest().0 | rounding), ..self.env };
            match valu::meaning(op, env).map(|meaning| meaning.form) {
                Some(Form::Lanes(rounded) | Form::Packed(rounded)) => Rounded { function: rounded.one, env },
                _ => Rounded { function: kernel.one, env: self.env },
            }
        });
        let detector = Detector { op, origins: kernel.origins, result, roundings };
        let Operands { sources, active, mask_in, .. } = *operands;
        self.code.push(Step::new(move |wave, _| {
            let enabled = wave.enabled_exceptions();
            for lane in lanes_of(if enabled == 0 { 0 } else { wave.mask(active) }) {
                let arguments = std::array::from_fn(|at| {
                    let dword = |number: usize| u64::from(wave.row(sources[at][number])[lane]);
                    match detector.origins.get(at) {
                        Some(Origin::Source(ty) | Origin::Destination(ty)) if ty.bits() == 64 => {
                            dword(0) | dword(1) << 32
                        }
                        Some(Origin::Source(_) | Origin::Destination(_)) => dword(0),
                        Some(Origin::Mask) => wave.mask(mask_in) >> lane & 1,
                        _ => lane as u64,
                    }
                });
                wave.debug.raised |= detector.raised(&arguments) & enabled;
            }
            Ok(())
        }));
    }
}
