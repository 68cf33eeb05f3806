//! The layout of an archive: a header, the code objects, and a table of contents in MessagePack.

use std::collections::BTreeMap;

use crate::bytes::Reader;
use crate::bytes::decompress::Method;
use crate::container::compressed::decompress_payload;
use crate::container::package::Allowance;
use crate::container::{RawEntry, Region};
use crate::{Error, Result, Uri, Value};

pub(in crate::container) const MAGIC: &[u8] = b"KPAK";

/// The name of a host file, and the index of one of its bundles.
pub(super) type Key = (String, u32);

#[derive(Debug)]
pub(in crate::container) struct Archive {
    pub(super) uri: Uri,
    /// The targets that the archive declares. The runtime looks in it for no others.
    pub(super) targets: Vec<String>,
    pub(super) entries: BTreeMap<Key, Vec<PackedEntry>>,
}

/// One code object in an archive.
#[derive(Clone, Debug)]
pub(in crate::container) struct PackedEntry {
    pub target: String,
    stored: Region,
    /// `None` unless it is compressed.
    decompressed_size: Option<u64>,
}

impl Archive {
    /// Reads the table of contents. A damaged row of it goes to `errors`, and the others are kept.
    pub fn parse(file: &Region, errors: &mut Vec<Error>) -> Result<Self> {
        let mut header = Reader::new(file, 0, "the header of a .kpack archive");
        let (_magic, version, offset) = (header.u32()?, header.u32()?, header.u64()?);
        if version != 1 {
            return Err(Error::not_examined(format_args!("the .kpack archive has the unknown version {version}")));
        }
        let damaged = |what: &str| Error::malformed(offset, format!("the table of the .kpack archive {what}"));
        let bytes = file.get(offset as usize..).ok_or_else(|| damaged("lies beyond its end"))?;
        let table = Value::from_msgpack_at(bytes, offset)?;
        let (blobs, is_compressed) = match table.get("compression_scheme").and_then(Value::as_str) {
            None | Some("none") => (stored_blobs(&table), false),
            Some("zstd-per-kernel") => (zstd_frames(file, &table), true),
            Some(other) => {
                return Err(Error::not_examined(format_args!("the .kpack archive is compressed with {other}")));
            }
        };
        let (mut entries, mut total) = (BTreeMap::<Key, Vec<_>>::new(), 0u64);
        for (key, targets) in table.get("toc").and_then(Value::as_map).ok_or_else(|| damaged("has no `toc`"))? {
            let (key, targets) =
                key.as_str().zip(targets.as_map()).ok_or_else(|| damaged("has a row of another form"))?;
            for (target, row) in targets {
                let target = target.as_str().ok_or_else(|| damaged("has a target that is no text"))?;
                let number = |name| row.get(name).and_then(Value::as_u64);
                let blob = number("ordinal").and_then(|ordinal| blobs.get(ordinal as usize).copied()?);
                let decompressed_size = number("original_size").filter(|_| is_compressed);
                let what = format!("the code of {key} for {target}");
                let stored = match blob.filter(|_| decompressed_size.is_some() == is_compressed) {
                    Some((offset, size)) => file.part(offset, size, &what),
                    None => Err(damaged(&format!("does not lead to {what}"))),
                };
                match stored.map(|stored| PackedEntry { target: target.to_owned(), stored, decompressed_size }) {
                    Ok(entry) => {
                        total = total.saturating_add(entry.size());
                        entries.entry(parse_key(key)).or_default().push(entry);
                    }
                    Err(error) => errors.push(file.locate_error(error)),
                }
            }
        }
        // Many rows could lead to the same data.
        Allowance::new(file).take_member(total)?;
        let targets = table.get("gfx_arches").and_then(Value::as_array).unwrap_or_default();
        let targets = targets.iter().filter_map(Value::as_str).map(str::to_owned).collect();
        Ok(Self { uri: file.uri().clone(), targets, entries })
    }
}

/// `NAME#INDEX`. The first writers left the index out if there was only one bundle.
fn parse_key(key: &str) -> Key {
    let indexed = key.rsplit_once('#').and_then(|(name, index)| Some((name.to_owned(), index.parse().ok()?)));
    indexed.unwrap_or_else(|| (key.to_owned(), 0))
}

/// The offset and size of each blob, by its ordinal.
type Blobs = Vec<Option<(u64, u64)>>;

fn stored_blobs(table: &Value) -> Blobs {
    let range = |blob: &Value| blob.get("offset")?.as_u64().zip(blob.get("size")?.as_u64());
    table.get("blobs").and_then(Value::as_array).unwrap_or_default().iter().map(range).collect()
}

/// The frames follow their count, each after its length. Those after any damage are left out.
fn zstd_frames(file: &Region, table: &Value) -> Blobs {
    let offset = table.get("zstd_offset").and_then(Value::as_u64).unwrap_or(u64::MAX);
    let mut reader = Reader::new(file.get(offset as usize..).unwrap_or_default(), offset, "");
    let (count, mut released) = (reader.u32().unwrap_or(0), file.pieces().peekable());
    let frame = |_| {
        let size = u64::from(reader.u32().ok().filter(|&size| size != 0)?);
        let start = reader.offset();
        reader.take(size).ok()?;
        while released.next_if(|piece| (piece.end as u64) < start).is_some() {}
        Some(Some((start, size)))
    };
    (0..count).map_while(frame).collect()
}

impl PackedEntry {
    /// Its size once it is decompressed.
    pub fn size(&self) -> u64 {
        self.decompressed_size.unwrap_or(self.stored.size())
    }

    pub fn unpack(&self) -> Result<RawEntry> {
        let region = match self.decompressed_size {
            Some(size) => {
                let storage = decompress_payload(Method::Zstd, &self.stored, size, 0);
                self.stored.release();
                Region::new(
                    storage.map_err(|error| self.stored.locate_error(error))?,
                    self.stored.uri().decompressed(size),
                )
            }
            None => self.stored.clone(),
        };
        Ok(RawEntry { id: Some(format!("hipv4-amdgcn-amd-amdhsa--{}", self.target)), region })
    }
}
