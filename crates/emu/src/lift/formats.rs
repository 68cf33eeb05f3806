//! The float formats of each chip.

use wavetap_isa::{Chip, NumberType};

use crate::numeric::Format;

/// CDNA 3's 8-bit floats predate the OCP standard that later chips follow.
pub(super) fn has_fnuz(chip: Chip) -> bool {
    matches!(chip.version(), (9, 4, _))
}

/// The format of a float type on this chip.
pub(super) fn format_of(ty: NumberType, chip: Chip) -> Option<Format> {
    let format = match ty {
        NumberType::F64 => Format::F64,
        NumberType::F32 => Format::F32,
        NumberType::F16 => Format::F16,
        NumberType::Bf16 => Format::BF16,
        NumberType::Fp8 => Format::FP8,
        NumberType::Bf8 => Format::BF8,
        NumberType::Fp6 => Format::FP6,
        NumberType::Bf6 => Format::BF6,
        NumberType::Fp4 => Format::FP4,
        _ => return None,
    };
    Some(if has_fnuz(chip) { format.fnuz() } else { format })
}
