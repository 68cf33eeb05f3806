//! Lists the targets of a bundle quickly, by reading only its table of entries.

use super::entry::{is_amd_id, target_part_of_id};
use super::{compressed, plain};
use crate::Result;
use crate::bytes::lossy_text;

/// Room for the table of a bundle with a thousand entries.
const TABLE_BYTES: u64 = 1 << 16;

/// The AMD targets of the plain or compressed bundle at the start of `bytes`, as its entries' IDs spell them.
///
/// Only the table of a compressed bundle is decompressed, so a large bundle takes no longer. No entry is checked.
pub fn first_bundle_targets(bytes: &[u8]) -> Result<Vec<String>> {
    let is_compressed = bytes.starts_with(compressed::MAGIC);
    let start = if is_compressed {
        compressed::Header::parse(bytes)?.decompress_prefix(bytes, TABLE_BYTES)?
    } else {
        Vec::new()
    };
    let bundle = if is_compressed { &start } else { bytes };
    if !bundle.starts_with(plain::MAGIC) {
        return Ok(Vec::new());
    }
    let ids = plain::Table::parse(bundle)?.ids().map(lossy_text).filter(|id| is_amd_id(id)).collect::<Vec<_>>();
    Ok(ids.iter().filter_map(|id| target_part_of_id(id)).map(str::to_owned).collect())
}
