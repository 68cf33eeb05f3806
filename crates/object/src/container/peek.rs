//! Lists the targets of a program or library quickly, by reading only tables of entries.

use std::borrow::Cow;
use std::ops::ControlFlow;

use super::entry::{is_amd_id, target_part_of_id};
use super::host::{self, SectionRole};
use super::{Input, compressed, kpack, plain};
use crate::Result;
use crate::bytes::lossy_text;

/// Room for the table of a bundle with a thousand entries.
const TABLE_BYTES: u64 = 1 << 16;

impl Input {
    /// The AMD targets of a host file's first bundle, as its entries' IDs or its `.kpack` archives spell them.
    ///
    /// Only the table of a compressed bundle is decompressed, so a large file takes no longer. No entry is checked.
    pub fn first_bundle_targets(&self) -> Result<Vec<String>> {
        for (role, section) in host::sections(&self.region)? {
            match role {
                SectionRole::Bundles => return targets_in_table(&section),
                SectionRole::KpackReference => {
                    return Ok(targets_in_kpacks(kpack::Reference::parse(self.uri(), &section, &[])?));
                }
                _ => {}
            }
        }
        Ok(Vec::new())
    }
}

fn targets_in_kpacks(reference: kpack::Reference) -> Vec<String> {
    let (mut resolver, mut targets) = (kpack::Resolver::default(), None);
    resolver.add(kpack::Part::Reference(reference));
    _ = resolver.resolve(&mut |contents| {
        targets = contents.bundles.first().and_then(|bundle| bundle.kpack_targets());
        ControlFlow::Break(())
    });
    targets.unwrap_or_default()
}

fn targets_in_table(bytes: &[u8]) -> Result<Vec<String>> {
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
    Ok(ids.iter().filter_map(|id| target_part_of_id(id)).map(Cow::into_owned).collect())
}
