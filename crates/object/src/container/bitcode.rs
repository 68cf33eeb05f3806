//! Finds the GPU that a file of LLVM bitcode was compiled for, when no bundle around it names one.
//!
//! LLVM writes a function attribute as a run of characters, each a variable-width number in chunks of 6 bits (VBR6).
//! The run can start at any bit, so searching for `target-cpu` at each of 8 shifts finds it without parsing the stream.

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

/// A character as VBR6: its low five bits, the flag that another chunk follows, and its remaining bits.
fn encode(character: u8) -> u32 {
    u32::from(character & 31) | 32 | u32::from(character >> 5) << 6
}

fn character(bytes: &[u8], bit: usize) -> Option<char> {
    let bits = u32::from_le_bytes(*bytes.get(bit / 8..)?.first_chunk()?) >> (bit % 8);
    (bits & 32 != 0).then(|| char::from((bits & 31 | (bits >> 6 & 7) << 5) as u8))
}
