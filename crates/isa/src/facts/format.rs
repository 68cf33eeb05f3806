//! Buffer formats, between which and the registers a formatted access converts.

use crate::target::Generation;

/// The bits of each component from x on, for the data formats 1 to 14.
const COMPONENT_BITS: [&[u32]; 14] = [
    &[8],
    &[16],
    &[8, 8],
    &[32],
    &[16, 16],
    &[11, 11, 10],
    &[10, 11, 11],
    &[2, 10, 10, 10],
    &[10, 10, 10, 2],
    &[8, 8, 8, 8],
    &[32, 32],
    &[16, 16, 16, 16],
    &[32, 32, 32],
    &[32, 32, 32, 32],
];

/// From gfx10 on, one number counts through the valid pairs of a data format and a number format. For each of the data
/// formats 1 to 14, these have a bit for each number format that it can be paired with.
const GFX10_PAIRS: [u8; 14] = [0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0xbf, 0xbf, 0x3f, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0];
const GFX11_PAIRS: [u8; 14] = [0x3f, 0xbf, 0x3f, 0xb0, 0xbf, 0x80, 0x80, 0x33, 0x3f, 0x3f, 0xb0, 0xbf, 0xb0, 0xb0];

/// How an element of a buffer is stored: the sizes of its components, and what their bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferFormat {
    /// The data format and the number format, as gfx9 numbers them.
    pub(crate) data: usize,
    pub(crate) number: usize,
}

/// How the bits of a component stand for a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NumberFormat {
    /// An unsigned fraction, from 0 to 1.
    Unorm,
    /// A signed fraction, from -1 to 1.
    Snorm,
    /// An unsigned integer, which is a float in registers.
    Uscaled,
    /// A signed integer, which is a float in registers.
    Sscaled,
    /// An unsigned integer.
    Uint,
    /// A signed integer.
    Sint,
    /// A float.
    Float,
}

impl BufferFormat {
    /// Decodes the value of [`Modifier::Format`](crate::Modifier::Format). Gives `None` for an invalid format.
    pub fn decode(code: u32, generation: Generation) -> Option<BufferFormat> {
        let code = code as usize;
        if generation < Generation::Gfx10 {
            return Some(BufferFormat { data: code % 16, number: code / 16 }).filter(|it| (1..=14).contains(&it.data));
        }
        let pairs = if generation == Generation::Gfx10 { GFX10_PAIRS } else { GFX11_PAIRS };
        let mut all = (1..).zip(pairs).flat_map(|(data, numbers)| {
            (0..8).filter(move |number| numbers >> number & 1 != 0).map(move |number| BufferFormat { data, number })
        });
        all.nth(code.checked_sub(1)?)
    }

    /// The size of each component, from x on. The first is in the lowest bits.
    pub fn component_bits(self) -> &'static [u32] {
        COMPONENT_BITS[self.data - 1]
    }

    /// What the bits of each component mean.
    pub fn number_format(self) -> NumberFormat {
        use NumberFormat::*;
        [Unorm, Snorm, Uscaled, Sscaled, Uint, Sint].get(self.number).copied().unwrap_or(Float)
    }
}
