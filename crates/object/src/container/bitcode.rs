//! The GPU that a bare file of LLVM bitcode was compiled for.
//!
//! LLVM writes function attributes as plain runs of characters, each a 6-bit variable-width number, at any bit of the
//! file. So a search finds `target-cpu`, with no need to parse the stream.

use memchr::memmem;
use wavetap_isa::Chip;

const KEY: &[u8] = b"target-cpu";
/// A printable character takes two chunks of 6 bits, and the NUL that ends a string takes one.
const CHARACTER_BITS: usize = 12;
const NUL_BITS: usize = 6;
const MAX_NAME_LENGTH: usize = 32;

/// The chip of the first function that names one. Device libraries for any GPU have none.
pub(super) fn chip(bytes: &[u8]) -> Option<Chip> {
    let key = KEY.iter().rev().fold(0, |bits, &it| bits << CHARACTER_BITS | u128::from(encode(it)));
    (0..8).find_map(|shift| {
        // The first and last bytes are shared with whatever lies around the key.
        let found = memmem::find(bytes.get(1..)?, &(key << shift).to_le_bytes()[1..15])?;
        let start = 8 * found + shift + KEY.len() * CHARACTER_BITS + NUL_BITS;
        let name: String = (0..MAX_NAME_LENGTH).map_while(|at| character(bytes, start + at * CHARACTER_BITS)).collect();
        Chip::from_name(&name)
    })
}

/// The low five bits, the flag that another chunk follows, and the rest.
fn encode(character: u8) -> u32 {
    u32::from(character & 31) | 32 | u32::from(character >> 5) << 6
}

fn character(bytes: &[u8], bit: usize) -> Option<char> {
    let bits = u32::from_le_bytes(*bytes.get(bit / 8..)?.first_chunk()?) >> (bit % 8);
    (bits & 32 != 0).then(|| char::from((bits & 31 | (bits >> 6 & 7) << 5) as u8))
}
