//! What a matrix operation multiplies, as its name says.

use wavetap_isa::Generation;

use crate::numeric::Format;
use crate::valu::elements::{Element, format_named};
use crate::vector::Env;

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
    /// Reads a name of the form `v_KIND[_scale]_SUM_MxNxK[_BLOCKSb]_A[_B]`. CDNA 1 has no `_` before A.
    pub(super) fn named(name: &str, env: Env) -> Option<Self> {
        let (kind, rest) = name.strip_prefix("v_")?.split_once('_')?;
        let family = match (kind, env.chip.generation()) {
            ("mfma" | "smfmac", _) => Family::Cdna,
            ("wmma", Generation::Gfx11) => Family::Rdna3,
            ("wmma" | "swmmac", _) if !env.chip.is_gfx125x() => Family::Rdna4,
            _ => return None,
        };
        let (sum, rest) = rest.trim_start_matches("scale_").split_once('_')?;
        let (side, rest) = number(rest)?;
        let (depth, rest) = number(number(rest.strip_prefix('x')?)?.1.strip_prefix('x')?)?;
        let (blocks, types) = match (rest.strip_prefix('_'), rest) {
            (Some(rest), _) => number(rest).map_or((1, rest), |(blocks, rest)| (blocks, rest.trim_start_matches("b_"))),
            // CDNA 1 fills one register of each lane with as many blocks as that takes.
            (None, "bf16") => (128 / (side * depth), rest),
            (None, _) => (1, rest),
        };
        let (a, b) = types.split_once('_').unwrap_or((types, types));
        let factors = [element(a, env.neg & 1 != 0, env)?, element(b, env.neg & 2 != 0, env)?];
        Some(Self {
            family,
            side,
            depth,
            blocks,
            factors,
            sum: element(sum, true, env)?,
            sparse: kind.starts_with('s'),
            selects_formats: a == "f8f6f4",
            truncates: a == "xf32",
            flushes: env.chip.version() == (9, 0, 10) && factors[0].bits() == 16,
        })
    }

    /// How many values along k each row of A holds.
    pub(super) fn stored_depth(&self) -> usize {
        if self.sparse { self.depth / 2 } else { self.depth }
    }
}

/// Splits off the number that `text` starts with.
fn number(text: &str) -> Option<(usize, &str)> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    Some((digits.parse().ok()?, rest))
}

/// `signed` is for the types whose sign the `neg` modifier gives.
fn element(name: &str, signed: bool, env: Env) -> Option<Element> {
    Some(match name {
        "i32" => Element::Integer { bits: 32, signed: true },
        "i8" => Element::Integer { bits: 8, signed: true },
        "iu8" => Element::Integer { bits: 8, signed },
        "iu4" => Element::Integer { bits: 4, signed },
        "xf32" => Element::Float(Format::F32),
        "f8f6f4" => Element::Float(Format::FP8),
        _ => Element::Float(format_named(name, env.chip)?),
    })
}
