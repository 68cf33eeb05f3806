//! What a matrix operation multiplies, in the terms of the chip that runs it.

use wavetap_isa::{Generation, MatrixShape, NumberType};

use crate::ir::Element;
use crate::lift::formats::format_of;
use crate::lift::vector::Env;
use crate::numeric::Format;

/// The three ways to spread matrices over a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Cdna,
    Rdna3,
    Rdna4,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub(super) family: Family,
    /// M and N, which are always equal.
    pub(super) side: usize,
    /// K.
    pub(super) depth: usize,
    /// The number of independent products.
    pub(super) blocks: usize,
    /// The elements of A and B.
    pub(super) factors: [Element; 2],
    /// The elements of C and D.
    pub(super) sum: Element,
    /// A holds two of every four values along k, the third source says which, and D is also C.
    pub(super) sparse: bool,
    /// The instruction's modifiers give the formats of A and B.
    pub(super) selects_formats: bool,
    /// The factors are XF32.
    pub(super) truncates: bool,
    /// All denormals count as zero, as in CDNA 2's products of 16-bit floats.
    pub(super) flushes: bool,
}

impl Shape {
    pub(super) fn of(shape: MatrixShape, env: Env) -> Option<Self> {
        let family = match env.chip.generation() {
            Generation::Gfx9 => Family::Cdna,
            Generation::Gfx11 => Family::Rdna3,
            _ if !env.chip.is_gfx125x() => Family::Rdna4,
            _ => return None,
        };
        Some(Self {
            family,
            side: shape.m.into(),
            depth: shape.k.into(),
            blocks: shape.blocks.into(),
            factors: [element(shape.a, env.neg & 1 != 0, env)?, element(shape.b, env.neg & 2 != 0, env)?],
            sum: element(shape.d, true, env)?,
            sparse: shape.sparse,
            selects_formats: shape.a == NumberType::F8f6f4,
            truncates: shape.a == NumberType::Xf32,
            flushes: env.chip.version() == (9, 0, 10) && shape.a.bits() == 16,
        })
    }

    /// How many values along k each row of A holds.
    pub(super) fn stored_depth(&self) -> usize {
        if self.sparse { self.depth / 2 } else { self.depth }
    }
}

/// `signed` is for the types whose sign the `neg` modifier gives.
fn element(ty: NumberType, signed: bool, env: Env) -> Option<Element> {
    Some(match ty {
        NumberType::I8 | NumberType::I32 => Element::Integer { bits: ty.bits(), signed: true },
        NumberType::Iu4 | NumberType::Iu8 => Element::Integer { bits: ty.bits(), signed },
        NumberType::Xf32 => Element::Float(Format::F32),
        NumberType::F8f6f4 => Element::Float(Format::FP8),
        _ => Element::Float(format_of(ty, env.chip)?),
    })
}
