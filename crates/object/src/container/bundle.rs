//! Bundles: sets of entries that hold the same code for different GPUs.

use std::fmt;
use std::sync::Arc;

use super::entry::is_amd_id;
use super::finder::BundleFinder;
use super::format::is_container;
use super::kpack::PackedEntry;
use super::{Entry, EntryKind, RawEntry, Region, compressed};
use crate::bytes::decompress::{check_size, size_limit};
use crate::{Error, Result, Uri};

/// How a [`Bundle`] is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BundleFormat {
    /// A code object, bitcode or SPIR-V that is a file by itself, with no container.
    Bare,
    /// The code objects that lie in the data of one host file, outside any container.
    Embedded,
    /// A bundle of clang-offload-bundler.
    Plain,
    /// A compressed bundle of clang-offload-bundler.
    Compressed,
    /// A run of OffloadBinary records, from `-fgpu-rdc` with clang's new driver.
    OffloadBinary,
    /// A section for each target, from `-fgpu-rdc` with clang's old driver.
    Sections,
    /// The entries that `.kpack` archives hold for one bundle of a host file.
    Kpack,
}

impl fmt::Display for BundleFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Bare => "bare",
            Self::Embedded => "embedded",
            Self::Plain => "plain",
            Self::Compressed => "compressed",
            Self::OffloadBinary => "offload-binary",
            Self::Sections => "sections",
            Self::Kpack => "kpack",
        })
    }
}

/// What the headers of a bundle tell. The entries of a compressed one are unknown until it is decompressed.
#[derive(Debug)]
pub(super) enum Body {
    Uncompressed(BundleFormat, Vec<RawEntry>),
    Compressed(compressed::Header),
    Kpack(Vec<PackedEntry>),
}

#[derive(Debug)]
struct BundleData {
    region: Region,
    body: Body,
    number: usize,
    member: Option<Arc<str>>,
    /// How many containers lie around it.
    depth: usize,
}

/// The entries from which the runtime picks one for a GPU, usually those of one source file. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Bundle(Arc<BundleData>);

impl Bundle {
    pub(super) fn new(region: Region, body: Body, number: usize, member: Option<Arc<str>>, depth: usize) -> Self {
        Self(Arc::new(BundleData { region, body, number, member, depth }))
    }

    /// Where it is stored. If its entries are scattered over a host file, or were moved out of one, this is that file.
    pub fn uri(&self) -> &Uri {
        self.0.region.uri()
    }

    /// Its bytes as they are stored.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0.region
    }

    /// Its position among the bundles of its input, counted from 1.
    pub fn number(&self) -> usize {
        self.0.number
    }

    /// The member of a static library that holds it, or its key in `.kpack` archives.
    pub fn member(&self) -> Option<&str> {
        self.0.member.as_deref()
    }

    /// How it is stored.
    pub fn format(&self) -> BundleFormat {
        match self.0.body {
            Body::Uncompressed(format, _) => format,
            Body::Compressed(_) => BundleFormat::Compressed,
            Body::Kpack(_) => BundleFormat::Kpack,
        }
    }

    /// Roughly the size of all its entries together, once decompressed.
    pub(crate) fn decompressed_size(&self) -> u64 {
        match &self.0.body {
            Body::Uncompressed(_, raw_entries) => {
                raw_entries.iter().map(|raw_entry| raw_entry.region.size()).fold(0, u64::saturating_add)
            }
            Body::Compressed(header) => header.decompressed_size,
            Body::Kpack(entries) => entries.iter().map(PackedEntry::size).sum(),
        }
    }

    /// Its targets as a `.kpack` archive spells them. `None` for a bundle of another format.
    pub(crate) fn kpack_targets(&self) -> Option<Vec<String>> {
        let Body::Kpack(entries) = &self.0.body else { return None };
        Some(entries.iter().map(|entry| entry.target.clone()).collect())
    }

    /// Its AMD GPU entries, with an error in place of each damaged one. A compressed bundle is decompressed again on
    /// every call.
    pub fn entries(&self) -> Vec<Result<Entry>> {
        let mut entries = self.all_entries();
        entries.retain(|entry| !entry.as_ref().is_ok_and(|entry| entry.kind() == EntryKind::Other));
        entries
    }

    /// Like [`Self::entries`], with the host's entry and those of other vendors.
    pub fn all_entries(&self) -> Vec<Result<Entry>> {
        let mut collector =
            EntryCollector { outermost: self, size_limit: size_limit(self.0.region.len()), entries: Vec::new() };
        collector.add_bundle(self);
        collector.entries
    }

    /// Whether both are clones of one value.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Takes its pages of a mapped file out of resident memory.
    pub(crate) fn release(&self) {
        self.0.region.release();
    }
}

/// Gathers the entries of a bundle, and of any that lie inside it.
struct EntryCollector<'a> {
    outermost: &'a Bundle,
    /// How many more bytes may be decompressed. All levels share this limit, so that nesting does not multiply it.
    size_limit: u64,
    entries: Vec<Result<Entry>>,
}

impl EntryCollector<'_> {
    fn add_bundle(&mut self, bundle: &Bundle) {
        let BundleData { region, body, depth, .. } = &*bundle.0;
        match body {
            Body::Uncompressed(_, raw_entries) => self.add_entries(region, raw_entries, *depth),
            Body::Compressed(header) => match self.decompress(region, header) {
                Ok(decompressed) => self.add_nested(&decompressed, *depth),
                Err(error) => self.entries.push(Err(region.locate_error(error))),
            },
            Body::Kpack(entries) => {
                self.entries.extend(entries.iter().map(|entry| Entry::new(entry.unpack()?, self.outermost)));
            }
        }
    }

    fn add_entries(&mut self, region: &Region, raw_entries: &[RawEntry], depth: usize) {
        // Nested containers must fit in their parent together. Otherwise overlapping ones could make a small file yield
        // an unbounded number of entries.
        let mut remaining = region.size();
        for raw_entry in raw_entries {
            let is_nested_container = raw_entry.id.as_deref().is_some_and(is_amd_id) && is_container(&raw_entry.region);
            if is_nested_container && let Some(left) = remaining.checked_sub(raw_entry.region.size()) {
                remaining = left;
                self.add_nested(&raw_entry.region, depth);
            } else {
                self.entries.push(Entry::new(raw_entry.clone(), self.outermost));
            }
        }
    }

    fn decompress(&mut self, region: &Region, header: &compressed::Header) -> Result<Region> {
        check_size(header.decompressed_size, self.size_limit)?;
        self.size_limit -= header.decompressed_size;
        let decompressed = header.decompress(region)?;
        if !is_container(&decompressed) && EntryKind::of(&decompressed) == EntryKind::Other {
            return Err(Error::malformed(0, "a compressed bundle holds neither a bundle nor GPU code"));
        }
        self.entries.extend(header.verify(&decompressed).err().map(|error| Err(region.locate_error(error))));
        Ok(decompressed)
    }

    fn add_nested(&mut self, region: &Region, depth: usize) {
        let contents = BundleFinder::find_in(region, depth + 1);
        if !contents.kpack_parts.is_empty() {
            self.entries.push(Err(region.locate_error(Error::not_examined("it refers to a .kpack archive"))));
        }
        self.entries.extend(contents.errors.into_iter().map(Err));
        contents.bundles.iter().for_each(|bundle| self.add_bundle(bundle));
    }
}
