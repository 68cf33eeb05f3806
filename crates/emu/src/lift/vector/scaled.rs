//! gfx950's `v_cvt_scalef32` conversions, which work on up to 32 numbers in each lane. Widening multiplies by the scale
//! and narrowing divides by it. Only the scale's exponent counts.

use wavetap_isa::Role::{self, Dst, Src0, Src1, Src2};
use wavetap_isa::{Op, Property};

use super::operations::next_random;
use super::{Alu, Env};
use crate::ir::Value;
use crate::lift::formats::format_of;
use crate::lift::helper::call;
use crate::numeric::{Direction, Format, Rounding, block_scale};
use crate::state::{Mode, Precision};

#[derive(Clone, Copy)]
struct Conversion {
    to: Format,
    from: Format,
    count: usize,
    stochastic: bool,
    env: Env,
}

pub(super) fn lift(alu: Alu, op: Op) -> Option<()> {
    let (described, env) = (op.scaled_conversion()?, alu.env);
    let (to, from) = (format_of(described.to, env.chip)?, format_of(described.from, env.chip)?);
    let conversion =
        Conversion { to, from, count: described.count.into(), stochastic: op.is(Property::StochasticRounding), env };
    let scale = alu.lifter.dword(if conversion.stochastic || described.interleaved { Src2 } else { Src1 }, 0);
    let mut random = if conversion.stochastic { alu.lifter.dword(Src1, 0) } else { scale };
    let first_source = conversion.first_element(from, env.op_sel & 3, env.op_sel & 1);
    let first_result = conversion.first_element(to, env.op_sel >> 2 & 3, env.op_sel >> 3);
    let (bits, mask) = (to.bits() as usize, (1u64 << to.bits()) - 1);
    let mut results: Vec<_> =
        (0..((first_result + conversion.count) * bits).div_ceil(32)).map(|at| alu.lifter.dword(Dst, at)).collect();
    for index in 0..conversion.count {
        // An interleaved conversion takes its values from the first and the second source in turn.
        let (source, item) = if described.interleaved { (index % 2, index / 2) } else { (0, index) };
        let code = element(alu, [Src0, Src1][source], (first_source + item) * from.bits() as usize, from.bits());
        let result = call(&[code, scale, random], move |(code, scale, random): (u32, u32, u32)| {
            conversion.convert(conversion.decode(code, source), scale, random)
        });
        let (at, shift) = ((first_result + index) * bits / 32, ((first_result + index) * bits % 32) as u64);
        results[at] = results[at] & !(mask << shift) | result << shift;
        if shift + bits as u64 > 32 {
            results[at + 1] = results[at + 1] & !(mask >> (32 - shift)) | result >> (32 - shift);
        }
        if conversion.stochastic {
            random = next_random(random);
        }
    }
    results.into_iter().enumerate().for_each(|(at, value)| alu.put(at, value));
    Some(())
}

/// `bits` bits of a long operand, from bit `first` on.
fn element<'b>(alu: Alu<'_, 'b>, role: Role, first: usize, bits: u32) -> Value<'b> {
    let (low, shift) = (alu.lifter.dword(role, first / 32), first as u32 % 32);
    if shift + bits > 32 { low.pack(alu.lifter.dword(role, first / 32 + 1)) } else { low }.field(shift, bits).low()
}

/// The field of MODE that decides about a format's denormals. Formats of 8 bits and fewer always keep theirs.
fn precision(format: Format) -> Option<Precision> {
    match format {
        Format::F32 | Format::BF16 => Some(Precision::Single),
        Format::F16 => Some(Precision::HalfOrDouble),
        _ => None,
    }
}

impl Conversion {
    /// Where the values start in an operand that they fill only a byte or a half of.
    fn first_element(self, format: Format, byte: u8, half: u8) -> usize {
        match self.count * format.bits() as usize {
            8 => self.count * usize::from(byte),
            16 => self.count * usize::from(half),
            _ => 0,
        }
    }

    fn decode(self, code: u32, source: usize) -> f64 {
        let mut value = self.from.decode(code.into());
        if precision(self.from).is_some_and(|precision| self.env.mode.flushes_inputs(precision)) {
            value = self.from.flushed(value);
        }
        let value = if self.env.abs >> source & 1 != 0 { value.abs() } else { value };
        if self.env.neg >> source & 1 != 0 && !value.is_nan() { -value } else { value }
    }

    fn convert(self, value: f64, scale: u32, random: u32) -> u32 {
        let factor = block_scale((scale >> 23) as u8).powi(if self.to.bits() <= 8 { -1 } else { 1 });
        // Only as many random bits count as the source's mantissa is longer than the result's.
        let random = random & !(u32::MAX >> self.from.mantissa_bits.saturating_sub(self.to.mantissa_bits));
        let rounding = Rounding {
            direction: if self.stochastic { Direction::Stochastic(random) } else { Direction::NearestEven },
            saturate: self.env.mode.has(Mode::FP16_OVERFLOW) && self.to != Format::F32,
            flush: precision(self.to).is_some_and(|precision| self.env.mode.flushes_outputs(precision)),
        };
        let scaled = match (if value.is_nan() { value } else { value * factor }, self.to.bits()) {
            (nan, 8) if nan.is_nan() => -f64::NAN,
            // These formats have no NaN, and give their largest value.
            (nan, ..8) if nan.is_nan() => nan.copysign(value),
            (scaled, _) => scaled,
        };
        self.to.encode(scaled, rounding) as u32
    }
}
