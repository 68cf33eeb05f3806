//! From a lane function's result to the destination: denormals, `omod`, `clamp`, and the part of the register.

use wavetap_isa::{Extension, Generation, Modifier, Role};

use super::kernel::{Kernel, Operands};
use super::meaning::Denormals;
use super::sources::flush_kernel;
use super::{Env, Type, VectorLowering, pair_at};
use crate::code::{Lowered, Lowering, Step};
use crate::fault::FaultKind;
use crate::numeric::{Bf16, F16, Float, exact};
use crate::valu::LaneFloat;
use crate::wave::{Mode, Precision, Row, Slot, Source};

/// Some bytes of a register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) shift: u32,
    pub(crate) bits: u32,
}

impl From<wavetap_isa::Half> for Part {
    fn from(half: wavetap_isa::Half) -> Self {
        if half == wavetap_isa::Half::High { Self::HIGH } else { Self::LOW }
    }
}

impl Part {
    pub(crate) const WHOLE: Self = Self { shift: 0, bits: 32 };
    pub(crate) const LOW: Self = Self { shift: 0, bits: 16 };
    pub(crate) const HIGH: Self = Self { shift: 16, bits: 16 };

    /// The part that one of SDWA's selectors names.
    pub(super) fn selected_by(code: &Lowering, selector: Modifier) -> Lowered<Self> {
        match code.inst.modifier(selector) {
            _ if !code.inst.has_modifier(selector) => Ok(Self::WHOLE),
            byte @ 0..4 => Ok(Self { shift: 8 * byte as u32, bits: 8 }),
            4 => Ok(Self::LOW),
            5 => Ok(Self::HIGH),
            6 => Ok(Self::WHOLE),
            _ => Err(FaultKind::Illegal("a reserved SDWA selector")),
        }
    }

    fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits) << self.shift
    }
}

impl Lowering<'_> {
    /// Moves a part to the low bits of a temporary, and extends it.
    pub(crate) fn extract(&mut self, source: Source, part: Part, signed: bool) -> Row {
        let (left, right) = (32 - part.bits - part.shift, 32 - part.bits);
        let keep = if signed { u32::MAX } else { u32::MAX >> right };
        self.map(source, move |bits| ((bits << left) as i32 >> right) as u32 & keep)
    }

    /// Writes the low bits of `value` to a part of `destination`, and keeps or zeroes the rest.
    pub(crate) fn insert(&mut self, value: Source, destination: Row, part: Part, keep_rest: bool, active: Slot) {
        let (shift, mask) = (part.shift, part.mask());
        let keep = if keep_rest { !mask } else { 0 };
        self.push(Step::vector(
            self.vectors,
            #[inline(always)]
            move |wave, _| {
                for half in 0..wave.halves {
                    let (new, old) = (wave.vectors.half(value, half), wave.vectors.half(destination, half));
                    let mut merged = [0; 32];
                    for lane in 0..32 {
                        merged[lane] = new[lane] << shift & mask | old[lane] & keep;
                    }
                    wave.vectors.write(destination, half, wave.scalars[active.plus(half)], &merged);
                }
                Ok(())
            },
        ));
    }
}

impl VectorLowering<'_, '_> {
    pub(super) fn vector_result(&mut self, kernel: &Kernel, operands: Operands, ty: Type) -> Lowered {
        let destination = self.code.row(Role::Dst)?;
        let (part, rest) = self.destination_part(ty)?;
        if part == Part::WHOLE {
            self.finished_value(kernel, operands, ty, destination);
            return Ok(());
        }
        let mut value = self.code.temporaries(2);
        self.finished_value(kernel, operands, ty, value);
        let mut written = part;
        if rest == Rest::Sign {
            value = self.code.extract(value.into(), Part { shift: 0, ..part }, true);
            written.bits = 32 - part.shift;
        }
        self.code.insert(value.into(), destination, written, rest == Rest::Keep, self.active);
        Ok(())
    }

    fn destination_part(&self, ty: Type) -> Lowered<(Part, Rest)> {
        let inst = &self.code.inst;
        if inst.extension() == Some(Extension::Sdwa) {
            let rest = [Rest::Zero, Rest::Sign, Rest::Keep].get(inst.modifier(Modifier::DstUnused) as usize);
            let rest = *rest.ok_or(FaultKind::Illegal("a reserved dst_unused"))?;
            return Ok((Part::selected_by(self.code, Modifier::DstSel)?, rest));
        }
        if let Some(half) = self.handling.half {
            return Ok((half, Rest::Keep));
        }
        let half = if self.env.op_sel & 8 != 0 { Part::HIGH } else { Part::LOW };
        // gfx9 zeroes the high half when it writes the low one, except in the operations that are new in it.
        let keeps_other_half =
            self.code.generation() >= Generation::Gfx10 || inst.has_modifier(Modifier::OpSelDst) || half == Part::HIGH;
        Ok((if ty.bits() == 16 && keeps_other_half { half } else { Part::WHOLE }, Rest::Keep))
    }

    pub(super) fn scalar_result(&mut self, kernel: &Kernel, operands: Operands, ty: Type) -> Lowered {
        let (value, destination) = (self.code.temporaries(2), self.code.scalar_destination(Role::Dst)?);
        self.finished_value(kernel, operands, ty, value);
        self.code.push(Step::new(move |wave, _| {
            destination.write(wave, wave.row(value)[0].into());
            Ok(())
        }));
        Ok(())
    }

    /// Runs the kernel and the output modifiers, all in place in `destination`.
    pub(super) fn finished_value(&mut self, kernel: &Kernel, mut operands: Operands, ty: Type, destination: Row) {
        operands.destination = [destination, destination.plus(1)];
        if self.code.single {
            self.detect_exceptions(kernel, &operands, ty);
        }
        let factor = ty.precision().and_then(|precision| self.output_factor(precision));
        let flushed_precision = ty.precision().filter(|&precision| match self.handling.denormals {
            _ if factor.is_some() => true,
            Denormals::ByMode => self.env.mode.flushes_outputs(precision),
            fixed => fixed == Denormals::Flush,
        });
        if let Some(precision) = flushed_precision {
            // The lane function has to know, because a result is flushed before it is rounded as a denormal.
            operands.env.mode = operands.env.mode.with_outputs_flushed(precision, true);
        }
        self.code.push(kernel.step(self.code.vectors, operands));
        let value = pair_at(destination);
        if let Some(factor) = factor {
            let factor = self.code.constant(factor.to_bits());
            self.emit(&scale_kernel(ty), &[value, [factor; 2]], destination);
        } else if flushed_precision.is_some() {
            self.emit(&flush_kernel(ty), &[value], destination);
        }
        if self.env.clamp
            && !self.handling.ignores_clamp
            && let Some(clamp) = clamp_kernel(ty)
        {
            self.emit(&clamp, &[value], destination);
        }
    }

    /// What `omod` multiplies the result by, if the instruction has one and MODE lets it work.
    fn output_factor(&self, precision: Precision) -> Option<f32> {
        let mode = self.env.mode;
        let denormals_allow = mode.flushes_outputs(precision) || self.handling.scales_in_any_denormal_mode;
        let works = self.code.generation() >= Generation::Gfx12 || denormals_allow && !mode.has(Mode::IEEE);
        [None, Some(2.0), Some(4.0), Some(0.5)][self.code.inst.modifier(Modifier::Omod) as usize % 4].filter(|_| works)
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

/// `omod` makes any zero or denormal +0. A number that becomes denormal by halving is flushed, but keeps its sign.
fn scale<F: LaneFloat>(value: F, factor: f32, env: Env) -> F {
    let (halves, factor, rounding) = (factor < 1.0, F::from_f64(factor.into()), F::rounding(env));
    match value.exponent_field() {
        0 => F::from_code(0),
        1 if halves => F::from_code(value.code() & F::SIGN),
        _ if value.is_nan() => value,
        _ if rounding.is_usual() => value * factor,
        _ => exact::mul(value, factor, rounding),
    }
}

fn scale_kernel(ty: Type) -> Kernel {
    match ty {
        Type::F16 => Kernel::new(scale::<F16>),
        Type::F64 => Kernel::new(scale::<f64>),
        _ => Kernel::new(scale::<f32>),
    }
}

#[inline(always)]
fn clamp<F: Float>(value: F, env: Env) -> F {
    match value.code() {
        _ if value.is_nan() && !env.mode.has(Mode::DX10_CLAMP) => value,
        _ if value.is_nan() || value.is_negative() => F::from_code(0),
        code => F::from_code(code.min(F::ONE)),
    }
}

fn clamp_kernel(ty: Type) -> Option<Kernel> {
    match ty {
        Type::F16 => Some(Kernel::new(clamp::<F16>)),
        Type::Bf16 => Some(Kernel::new(clamp::<Bf16>)),
        Type::F32 => Some(Kernel::new(clamp::<f32>)),
        Type::F64 => Some(Kernel::new(clamp::<f64>)),
        Type::Bits16 | Type::Bits32 | Type::Bits64 => None,
    }
}
