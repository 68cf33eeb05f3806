//! Opens what a URI names.

use std::fs::File;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::bundle::Body;
use super::finder::{self, BundleFinder};
use super::walk::Walk;
use super::{Bundle, BundleFormat, Contents, Entry, EntryKind, RawEntry, Region, expand, package};
use crate::limits::MAX_DECOMPRESSED_SIZE;
use crate::{Error, Origin, Result, Span, Uri};

/// A file, or the part of a file or process that a URI names. Its content decides how it is read, never its name.
///
/// ```no_run
/// use wavetap_object::{Input, Uri};
///
/// for entry in Input::open(&Uri::file("librocrand.so"))?.entries() {
///     let entry = entry?;
///     println!("{}: {} kernels", entry.target_name(), entry.code_object()?.kernels()?.len());
/// }
/// # Ok::<(), wavetap_object::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Input {
    pub(super) region: Region,
    /// The file or decompressed data that `region` is a part of, if it is only a part.
    parent: Option<Region>,
}

impl Input {
    /// Opens a file or reads a process's memory. If the URI leads into a package or into compressed data, that is
    /// expanded.
    ///
    /// A file is mapped. If it is truncated while in use, the process gets `SIGBUS`, unless it has called
    /// [`watch_for_truncation`](crate::watch_for_truncation).
    pub fn open(uri: &Uri) -> Result<Self> {
        Self::resolve(uri, false).map_err(|error| error.located(uri.label()))
    }

    /// Like [`Self::open`], but copies the bytes into memory, so that later changes to the file do not matter.
    pub fn read(uri: &Uri) -> Result<Self> {
        Self::resolve(uri, true).map_err(|error| error.located(uri.label()))
    }

    /// Reads bytes that are already in memory. The URIs of their contents derive from `uri`.
    pub fn from_bytes(bytes: Vec<u8>, uri: Uri) -> Self {
        Self::whole(Region::owned(bytes, uri))
    }

    pub(super) fn whole(region: Region) -> Self {
        Self { region, parent: None }
    }

    fn resolve(uri: &Uri, should_copy: bool) -> Result<Self> {
        let (first, inner) = uri.spans().split_first().map_or((None, &[][..]), |(first, inner)| (Some(*first), inner));
        let should_copy = should_copy && uri.path().is_some_and(Path::is_file);
        let in_file = |file: Region| match first {
            Some(span) => Self::from_span(file, span),
            None => Ok(Self::whole(file)),
        };
        let mut input = match (uri.origin(), first) {
            (Origin::File(path), Some(Span { offset, size: Some(size) })) if should_copy => {
                Self::whole(Region::read(path, Some((offset, size)))?)
            }
            (Origin::File(path), _) if should_copy => in_file(Region::read(path, None)?)?,
            (Origin::File(path), _) => in_file(Region::open(path)?)?,
            (Origin::Memory(pid), span) => Self::whole(read_memory(*pid, span.unwrap_or_default())?),
            (Origin::Member(package, name), _) => {
                in_file(package::open_member(&Self::resolve(package, should_copy)?.region, name)?)?
            }
        };
        for &span in inner {
            input = Self::from_span(expand::any(&input.region)?, span)?;
        }
        Ok(input)
    }

    fn from_span(parent: Region, span: Span) -> Result<Self> {
        let rest = parent.rest(span.offset)?;
        let size = match span.size {
            Some(size) => size,
            None if span.offset == 0 => rest.size(),
            None => finder::size_from_headers(&rest).ok_or_else(missing_size_error)??,
        };
        Ok(Self { region: parent.part(span.offset, size, "the range")?, parent: Some(parent) })
    }

    /// The URI of [`Self::bytes`], with any missing size filled in.
    pub fn uri(&self) -> &Uri {
        self.region.uri()
    }

    /// The bytes that the URI names.
    pub fn bytes(&self) -> &[u8] {
        &self.region
    }

    /// Finds the bundles, reading little more than their headers. A package is expanded, and a reference to `.kpack`
    /// archives is followed. [`Search`](crate::Search) does the same without holding every member at once.
    pub fn contents(&self) -> Contents {
        let mut all = Contents::default();
        let mut keep = |contents: Contents, _| {
            all.bundles.extend(contents.bundles);
            all.errors.extend(contents.errors);
            ControlFlow::Continue(())
        };
        let mut walk = Walk::new(&mut keep);
        _ = walk.opened(self.clone());
        _ = walk.finish();
        all
    }

    /// The contents of a file that is no package.
    pub(super) fn own_contents(&self) -> Contents {
        let contents = match self.entry_with_id() {
            Some(raw_entry) => {
                let bundle = Bundle::new(
                    self.region.clone(),
                    Body::Uncompressed(BundleFormat::Bare, vec![raw_entry]),
                    1,
                    None,
                    0,
                );
                Contents { bundles: vec![bundle], ..Contents::default() }
            }
            None => BundleFinder::find_in(&self.region, 0),
        };
        self.region.release();
        contents
    }

    /// The entries of all bundles, one bundle at a time, with every error on the way.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry>> + use<> {
        let Contents { bundles, errors, .. } = self.contents();
        errors.into_iter().map(Err).chain(bundles.into_iter().flat_map(|bundle| bundle.entries()))
    }

    /// If the URI names bitcode or SPIR-V inside a container, that entry with its ID. Unlike an ELF header, their bytes
    /// may not name the target, so it is taken from the container.
    fn entry_with_id(&self) -> Option<RawEntry> {
        let needs_id = matches!(EntryKind::of(&self.region), EntryKind::Bitcode | EntryKind::Spirv);
        let bundles = BundleFinder::find_in(self.parent.as_ref().filter(|_| needs_id)?, 0).bundles;
        let stored = bundles.iter().filter(|bundle| bundle.format() != BundleFormat::Compressed);
        let entry = stored.flat_map(Bundle::entries).flatten().find(|entry| entry.uri() == self.uri())?;
        Some(RawEntry { id: entry.id().map(str::to_owned), region: self.region.clone() })
    }
}

fn missing_size_error() -> Error {
    Error::Invalid(
        "the URI has no size, and no code object starts at its offset; in a shell, quote it to keep its &size=".into(),
    )
}

fn read_memory(pid: u32, span: Span) -> Result<Region> {
    let memory = File::open(format!("/proc/{pid}/mem"))
        .map_err(|error| Error::Invalid(format!("cannot read the memory of process {pid}: {error}")))?;
    // Reads in steps and stops at the first unmapped page, so that a false size does not cause a large allocation.
    let read = |limit: u64| {
        let (mut bytes, mut step) = (Vec::new(), vec![0; 1 << 20]);
        loop {
            let wanted = (limit - bytes.len() as u64).min(step.len() as u64) as usize;
            match memory.read_at(&mut step[..wanted], span.offset.saturating_add(bytes.len() as u64)) {
                Ok(length @ 1..) => bytes.extend_from_slice(&step[..length]),
                _ => break,
            }
        }
        let uri = Uri::memory(pid, span.offset, bytes.len() as u64);
        Region::owned(bytes, uri)
    };
    if let Some(size) = span.size {
        if size > MAX_DECOMPRESSED_SIZE {
            return Err(Error::Limit(format!("{size} bytes are beyond the limit of {MAX_DECOMPRESSED_SIZE}")));
        }
        return read(size).part(0, size, "the readable memory");
    }
    let mut limit = 1 << 16;
    loop {
        let region = read(limit);
        let whole = finder::size_from_headers(&region).ok_or_else(missing_size_error)?;
        let whole = whole.and_then(|size| region.part(0, size, "the readable memory"));
        if whole.is_ok() || region.size() < limit || limit >= MAX_DECOMPRESSED_SIZE {
            return whole;
        }
        limit *= 2;
    }
}
