//! Looks into LLVM bitcode without parsing it. Its records are not aligned to bytes, so each search tries all 8 shifts.

use memchr::memmem;
use wavetap_isa::Chip;

const KEY: &[u8] = b"target-cpu";
/// A printable character takes two chunks of 6 bits, and the NUL that ends a string takes one.
const CHARACTER_BITS: usize = 12;
const NUL_BITS: usize = 6;
const MAX_NAME_LENGTH: usize = 32;

/// Whether the module's triple is that of an AMD GPU. It is plain text in the string table, which ends the file.
pub(super) fn is_for_gpu(bytes: &[u8]) -> bool {
    let is_triple =
        |at: usize| bytes[at..].iter().skip(6).find(|it| !it.is_ascii_hexdigit() && **it != b'.') == Some(&b'-');
    memmem::rfind(bytes, b"amdgcn-").is_some() || memmem::rfind_iter(bytes, b"amdgpu").any(is_triple)
}

/// The data in which to look for the bundles of a host object that was compiled with `-flto`.
///
/// Such an object is bitcode, and holds each bundle as an array of bytes that can start at any bit. So this gives a
/// copy of the file for each shift that brings one of `magics` to the start of a byte.
pub(super) fn aligned_copies(bytes: &[u8], magics: &[&[u8]]) -> Vec<u8> {
    let occurs = |magic: &[u8], shift: u32| {
        // The first and last bytes of the shifted magic are shared with whatever lies around it.
        let middle: Vec<u8> = shifted(magic, 8 - shift).collect();
        let is_whole = |at: usize| shifted(&bytes[at..], shift).take(magic.len()).eq(magic.iter().copied());
        memmem::find_iter(bytes.get(1..).unwrap_or_default(), &middle).any(is_whole)
    };
    let shifts = (0..8).filter(|&shift| magics.iter().any(|magic| occurs(magic, shift)));
    shifts.flat_map(|shift| shifted(bytes, shift)).collect()
}

/// The whole bytes that start `bits` into `bytes`, for at most 8 bits.
fn shifted(bytes: &[u8], bits: u32) -> impl Iterator<Item = u8> {
    bytes.array_windows().map(move |&pair| (u16::from_le_bytes(pair) >> bits) as u8)
}

/// The chip of the first function that names one. Device libraries for any GPU have none.
///
/// LLVM writes a function attribute as a run of characters, each a variable-width number in chunks of 6 bits (VBR6).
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
