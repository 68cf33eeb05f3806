//! A set of entries that hold the same code for different GPUs.

use std::fmt;
use std::sync::Arc;

use super::entry::is_amd;
use super::walk::{self, Walk};
use super::{Entry, EntryKind, Region, Slot, compressed};
use crate::bytes::decompress::{allowance, check_size};
use crate::{Error, Result, Uri};

/// How a [`Bundle`] is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BundleFormat {
    /// One entry that fills its file.
    Bare,
    /// The bare images in one host file's data.
    Embedded,
    /// A bundle of clang-offload-bundler.
    Plain,
    /// The same, compressed.
    Compressed,
    /// A run of OffloadBinary records, from `-fgpu-rdc` with clang's new driver.
    OffloadBinary,
    /// A section for each target, from `-fgpu-rdc` with clang's old driver.
    Sections,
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
        })
    }
}

#[derive(Debug)]
pub(super) enum Body {
    Slots(BundleFormat, Vec<Slot>),
    Compressed(compressed::Header),
}

#[derive(Debug)]
struct Parts {
    region: Region,
    body: Body,
    number: usize,
    member: Option<Arc<str>>,
    depth: usize,
}

/// The entries from which the runtime picks one for a GPU, usually those of one source file. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Bundle(Arc<Parts>);

impl Bundle {
    pub(super) fn new(region: Region, body: Body, number: usize, member: Option<Arc<str>>, depth: usize) -> Self {
        Self(Arc::new(Parts { region, body, number, member, depth }))
    }

    /// Where it is stored. For scattered entries, this is the file around them.
    pub fn uri(&self) -> &Uri {
        self.0.region.uri()
    }

    /// Its bytes as they are stored.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0.region
    }

    /// Its place among the bundles of its input, from 1.
    pub fn number(&self) -> usize {
        self.0.number
    }

    /// The archive member that holds it.
    pub fn member(&self) -> Option<&str> {
        self.0.member.as_deref()
    }

    /// How it is stored.
    pub fn format(&self) -> BundleFormat {
        match self.0.body {
            Body::Slots(format, _) => format,
            Body::Compressed(_) => BundleFormat::Compressed,
        }
    }

    /// About how many bytes its entries have together.
    pub(crate) fn expanded_size(&self) -> u64 {
        match &self.0.body {
            Body::Slots(_, slots) => slots.iter().map(|slot| slot.region.size()).fold(0, u64::saturating_add),
            Body::Compressed(header) => header.expanded_size,
        }
    }

    /// Its AMD GPU entries, each damaged one as an error. Every call expands a compressed bundle anew.
    pub fn entries(&self) -> Vec<Result<Entry>> {
        let mut entries = self.all_entries();
        entries.retain(|entry| !entry.as_ref().is_ok_and(|entry| entry.kind() == EntryKind::Other));
        entries
    }

    /// Like [`Self::entries`], with the host's entry and those of other vendors.
    pub fn all_entries(&self) -> Vec<Result<Entry>> {
        let mut opener = Opener { outermost: self, allowance: allowance(self.0.region.len()), entries: Vec::new() };
        opener.bundle(self);
        opener.entries
    }

    /// Whether both are clones of one value.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn release(&self) {
        self.0.region.release();
    }
}

/// Gathers the entries of a bundle, and of any that lie inside it.
struct Opener<'a> {
    outermost: &'a Bundle,
    /// All levels of compression share one allowance, so that nesting does not multiply it.
    allowance: u64,
    entries: Vec<Result<Entry>>,
}

impl Opener<'_> {
    fn bundle(&mut self, bundle: &Bundle) {
        let Parts { region, body, depth, .. } = &*bundle.0;
        match body {
            Body::Slots(_, slots) => self.slots(region, slots, *depth),
            Body::Compressed(header) => match self.expand(region, header) {
                Ok(expanded) => self.nested(&expanded, *depth),
                Err(error) => self.entries.push(Err(region.blame(error))),
            },
        }
    }

    fn slots(&mut self, region: &Region, slots: &[Slot], depth: usize) {
        // Containers that overlap could make a small file unfold without end.
        let mut room = region.size();
        for slot in slots {
            let nests = slot.id.as_deref().is_some_and(is_amd) && walk::is_container(&slot.region);
            if nests && let Some(left) = room.checked_sub(slot.region.size()) {
                room = left;
                self.nested(&slot.region, depth);
            } else {
                self.entries.push(Entry::new(slot.clone(), self.outermost));
            }
        }
    }

    fn expand(&mut self, region: &Region, header: &compressed::Header) -> Result<Region> {
        check_size(header.expanded_size, self.allowance)?;
        self.allowance -= header.expanded_size;
        let expanded = header.expand(region)?;
        if !walk::is_container(&expanded) && EntryKind::of(&expanded) == EntryKind::Other {
            return Err(Error::malformed(0, "a compressed bundle expands to something that is no bundle"));
        }
        self.entries.extend(header.verify(&expanded).err().map(|error| Err(region.blame(error))));
        Ok(expanded)
    }

    fn nested(&mut self, region: &Region, depth: usize) {
        let contents = Walk::over(region, depth + 1);
        self.entries.extend(contents.errors.into_iter().map(Err));
        contents.bundles.iter().for_each(|bundle| self.bundle(bundle));
    }
}
