//! A bundle's targets, from its table alone.

use super::entry::{is_amd, target_text};
use super::{compressed, plain};
use crate::Result;
use crate::bytes::text;

/// Room for the table of a bundle with a thousand entries.
const TABLE_BYTES: u64 = 1 << 16;

/// The AMD targets of the plain or compressed bundle at the start of `bytes`, as its entries' IDs spell them.
///
/// Of a compressed bundle only the table is expanded, so this takes no longer for a large one. No entry is checked.
pub fn first_bundle_targets(bytes: &[u8]) -> Result<Vec<String>> {
    let is_compressed = bytes.starts_with(compressed::MAGIC);
    let start =
        if is_compressed { compressed::Header::parse(bytes)?.expand_start(bytes, TABLE_BYTES)? } else { Vec::new() };
    let bundle = if is_compressed { &start } else { bytes };
    if !bundle.starts_with(plain::MAGIC) {
        return Ok(Vec::new());
    }
    let ids = plain::Table::parse(bundle)?.ids().map(text).filter(|id| is_amd(id)).collect::<Vec<_>>();
    Ok(ids.iter().filter_map(|id| target_text(id)).map(str::to_owned).collect())
}
