//! Conversions to and from floats of 8, 6 and 4 bits, with and without a block scale.

use wavetap_isa::Op::{self, *};
use wavetap_isa::Role::{self, Src0, Src1, Src2};
use wavetap_isa::{Generation, Property};

use super::bits::next_random;
use super::convert::with_byte;
use super::elements::{Element, Items, block_scale, each, flush, format_of, has_fnuz, values_of};
use crate::numeric::{Direction, Float, Format, Rounding};
use crate::vector::{Env, Meaning, Old, Operation, lanes, whole};
use crate::wave::{Mode, Precision, Wave};

pub(super) fn meaning(op: Op, env: Env) -> Option<Meaning> {
    match op {
        VCvtF32Fp8 | VCvtPkF32Fp8 | VCvtPkFp8F32 | VCvtSrFp8F32 => Some(unscaled::<false>(op)),
        VCvtF32Bf8 | VCvtPkF32Bf8 | VCvtPkBf8F32 | VCvtSrBf8F32 => Some(unscaled::<true>(op)),
        _ => Scaled::of(op, env).map(|scaled| {
            whole(move |wave, operation| {
                scaled.run(wave, operation);
                Ok(())
            })
        }),
    }
}

fn unscaled<const BF8: bool>(op: Op) -> Meaning {
    match op {
        VCvtF32Fp8 | VCvtF32Bf8 => {
            lanes(|a: u32, env: Env| widen::<BF8>((a >> (8 * (env.byte_sel & 3))) as u8, env)).raw()
        }
        VCvtPkF32Fp8 | VCvtPkF32Bf8 => lanes(|a: u16, env| {
            let [low, high] = a.to_le_bytes().map(|code| u64::from(widen::<BF8>(code, env).to_bits()));
            low | high << 32
        }),
        VCvtPkFp8F32 | VCvtPkBf8F32 => lanes(|a: f32, b: f32, env| {
            u16::from_le_bytes([a, b].map(|value| narrow::<BF8>(value, Direction::NearestEven, env)))
        }),
        _ => lanes(|a: f32, random: u32, Old(word), env: Env| {
            let byte = env.byte_sel | env.op_sel >> 2;
            with_byte(word, byte.into(), narrow::<BF8>(a, Direction::Stochastic(random), env))
        }),
    }
}

fn format<const BF8: bool>(env: Env) -> Format {
    let format = if BF8 { Format::BF8 } else { Format::FP8 };
    if has_fnuz(env.chip) { format.fnuz() } else { format }
}

#[inline(never)]
fn widen<const BF8: bool>(code: u8, env: Env) -> f32 {
    let value = values_of(format::<BF8>(env))[usize::from(code)] as f32;
    if value.is_nan() && !has_fnuz(env.chip) { f32::invalid() } else { value }
}

#[inline(never)]
fn narrow<const BF8: bool>(value: f32, direction: Direction, env: Env) -> u8 {
    // gfx12 gives one NaN for all, and does not saturate an infinity. CDNA does, according to its manuals.
    let on_gfx12 = env.chip.generation() >= Generation::Gfx12;
    let value = if on_gfx12 && value.is_nan() { f32::invalid() } else { value };
    let saturate = env.mode.has(Mode::FP16_OVERFLOW) && !(on_gfx12 && value.is_infinite());
    format::<BF8>(env).encode(value.into(), Rounding { saturate, ..Rounding::toward(direction) }) as u8
}

/// The field of MODE that decides about a format's denormals. Formats of 8 bits and fewer always keep theirs.
fn precision(format: Format) -> Option<Precision> {
    match format {
        Format::F32 | Format::BF16 => Some(Precision::Single),
        Format::F16 => Some(Precision::HalfOrDouble),
        _ => None,
    }
}

/// One of gfx950's `v_cvt_scalef32` conversions. Widening multiplies by the scale and narrowing divides by it.
/// Only the scale's exponent counts.
#[derive(Clone, Copy)]
struct Scaled {
    to: Format,
    from: Format,
    count: usize,
    stochastic: bool,
    /// The values come from the first and the second source in turn.
    interleaved: bool,
}

impl Scaled {
    fn of(op: Op, env: Env) -> Option<Self> {
        let conversion = op.scaled_conversion()?;
        Some(Self {
            to: format_of(conversion.to, env.chip)?,
            from: format_of(conversion.from, env.chip)?,
            count: conversion.count.into(),
            stochastic: op.is(Property::StochasticRounding),
            interleaved: conversion.interleaved,
        })
    }

    fn run(self, wave: &mut Wave, operation: &Operation) {
        let (env, narrows) = (operation.env, self.to.bits() <= 8);
        let scales = operation.read(wave, if self.stochastic || self.interleaved { Src2 } else { Src1 }, 0);
        let factors = each(&scales, |scale| block_scale((scale >> 23) as u8).powi(if narrows { -1 } else { 1 }));
        // Every source is read before the first write, since the result may overlap them.
        let values: Vec<_> = (0..self.count).map(|index| self.source(wave, operation, index)).collect();
        let mut randoms = operation.read(wave, Src1, 0);
        let first = self.first_element(self.to, env.op_sel >> 2 & 3, env.op_sel >> 3);
        for (index, values) in values.iter().enumerate() {
            let codes = std::array::from_fn(|lane| self.convert(values[lane], factors[lane], randoms[lane], env));
            Element::Float(self.to).write(wave, operation, first + index, operation.active(wave), &codes);
            randoms = each(&randoms, next_random);
        }
    }

    fn convert(self, value: f64, factor: f64, random: u32, env: Env) -> u64 {
        // Only as many random bits count as the source's mantissa is longer than the result's.
        let random = random & !(u32::MAX >> self.from.mantissa_bits.saturating_sub(self.to.mantissa_bits));
        let rounding = Rounding {
            direction: if self.stochastic { Direction::Stochastic(random) } else { Direction::NearestEven },
            saturate: env.mode.has(Mode::FP16_OVERFLOW) && self.to != Format::F32,
            flush: precision(self.to).is_some_and(|precision| env.mode.flushes_outputs(precision)),
        };
        let scaled = match (value * factor, self.to.bits()) {
            (nan, 8) if nan.is_nan() => -f64::NAN,
            // These formats have no NaN, and give their largest value.
            (nan, ..8) if nan.is_nan() => nan.copysign(value),
            (scaled, _) => scaled,
        };
        self.to.encode(scaled, rounding)
    }

    fn source(self, wave: &Wave, operation: &Operation, index: usize) -> Items {
        let env = operation.env;
        let (source, index) = if self.interleaved { (index % 2, index / 2) } else { (0, index) };
        let role: Role = [Src0, Src1][source];
        let first = self.first_element(self.from, env.op_sel & 3, env.op_sel & 1);
        let mut values = Element::Float(self.from).read(wave, operation, role, first + index);
        if precision(self.from).is_some_and(|precision| env.mode.flushes_inputs(precision)) {
            values = flush(&values, self.from);
        }
        let (abs, neg) = (env.abs >> source & 1 != 0, env.neg >> source & 1 != 0);
        each(&values, |value| if abs { value.abs() } else { value } * if neg { -1.0 } else { 1.0 })
    }

    /// Where the values start in an operand that they fill only a byte or a half of.
    fn first_element(self, format: Format, byte: u8, half: u8) -> usize {
        match self.count * format.bits() as usize {
            8 => self.count * usize::from(byte),
            16 => self.count * usize::from(half),
            _ => 0,
        }
    }
}
