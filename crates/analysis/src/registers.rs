//! Sets of consecutive registers.

use std::ops::Range;

use wavetap_isa::{Reg, RegSet, Regs};

#[inline]
fn numbered(make: fn(u8) -> Reg, numbers: Range<u32>) -> RegSet {
    // `Regs` counts at most 255 registers, one fewer than a vector file has, so the range is added in parts.
    let starts = numbers.clone().step_by(128);
    starts.map(|first| Regs::new(make(first as u8), (numbers.end - first).min(128) as u8)).collect()
}

/// The SGPRs with these numbers.
#[inline]
pub fn sgprs(numbers: Range<u32>) -> RegSet {
    numbered(Reg::Sgpr, numbers)
}

/// The VGPRs with these numbers.
#[inline]
pub fn vgprs(numbers: Range<u32>) -> RegSet {
    numbered(Reg::Vgpr, numbers)
}

/// The AGPRs with these numbers.
#[inline]
pub fn agprs(numbers: Range<u32>) -> RegSet {
    numbered(Reg::Agpr, numbers)
}
