//! Opens what a URI names.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::bundle::Body;
use super::walk::{self, Walk};
use super::{Bundle, BundleFormat, Contents, Entry, EntryKind, Region, Slot, compressed};
use crate::limits::MAX_EXPANDED_SIZE;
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
    region: Region,
    /// What `region` was cut from.
    parent: Option<Region>,
}

impl Input {
    /// Opens a file or reads a process's memory, and expands any compressed bundle on the way.
    ///
    /// A file is mapped. If it is truncated while in use, the process gets `SIGBUS`, unless it has called
    /// [`watch_for_truncation`](crate::watch_for_truncation).
    pub fn open(uri: &Uri) -> Result<Self> {
        Self::resolve(uri, false).map_err(|error| error.within(uri.label()))
    }

    /// Like [`Self::open`], but copies the bytes into memory, so that later changes to the file do not matter.
    pub fn read(uri: &Uri) -> Result<Self> {
        Self::resolve(uri, true).map_err(|error| error.within(uri.label()))
    }

    /// Reads bytes that are already in memory. The URIs of their contents derive from `uri`.
    pub fn from_bytes(bytes: Vec<u8>, uri: Uri) -> Self {
        Self { region: Region::owned(bytes, uri), parent: None }
    }

    fn resolve(uri: &Uri, copies: bool) -> Result<Self> {
        let (first, inner) = uri.spans().split_first().map_or((None, &[][..]), |(first, inner)| (Some(*first), inner));
        let copies = copies && uri.path().is_some_and(Path::is_file);
        let whole_file = |path| if copies { Region::read(path, None) } else { Region::open(path) };
        let mut input = match (uri.origin(), first) {
            (Origin::File(path), Some(Span { offset, size: Some(size) })) if copies => {
                Self { region: Region::read(path, Some((offset, size)))?, parent: None }
            }
            (Origin::File(path), None) => Self { region: whole_file(path)?, parent: None },
            (Origin::File(path), Some(span)) => Self::cut(whole_file(path)?, span)?,
            (Origin::Memory(pid), span) => Self { region: read_memory(*pid, span.unwrap_or_default())?, parent: None },
        };
        for &span in inner {
            if !input.region.starts_with(compressed::MAGIC) {
                return Err(Error::Invalid("inner_offset leads into something that is no compressed bundle".into()));
            }
            let header = compressed::Header::parse(&input.region)?;
            let expanded = header.expand(&input.region.part(0, header.size, "the compressed bundle")?)?;
            header.verify(&expanded)?;
            input = Self::cut(expanded, span)?;
        }
        Ok(input)
    }

    fn cut(parent: Region, span: Span) -> Result<Self> {
        let rest = parent.rest(span.offset)?;
        let size = match span.size {
            Some(size) => size,
            None if span.offset == 0 => rest.size(),
            None => walk::own_size(&rest).ok_or_else(missing_size)??,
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

    /// Finds the bundles, reading little more than their headers.
    pub fn contents(&self) -> Contents {
        let contents = match self.labelled_slot() {
            Some(slot) => {
                let bundle = Bundle::new(self.region.clone(), Body::Slots(BundleFormat::Bare, vec![slot]), 1, None, 0);
                Contents { bundles: vec![bundle], errors: Vec::new() }
            }
            None => Walk::over(&self.region, 0),
        };
        self.region.release();
        contents
    }

    /// The entries of all bundles, one bundle at a time, with every error on the way.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry>> + use<> {
        let Contents { bundles, errors } = self.contents();
        errors.into_iter().map(Err).chain(bundles.into_iter().flat_map(|bundle| bundle.entries()))
    }

    /// Bitcode and SPIR-V do not tell their target as an ELF header does, so ask the container around them.
    fn labelled_slot(&self) -> Option<Slot> {
        let needs_label = matches!(EntryKind::of(&self.region), EntryKind::Bitcode | EntryKind::Spirv);
        let bundles = Walk::over(self.parent.as_ref().filter(|_| needs_label)?, 0).bundles;
        let stored = bundles.iter().filter(|bundle| bundle.format() != BundleFormat::Compressed);
        let entry = stored.flat_map(Bundle::entries).flatten().find(|entry| entry.uri() == self.uri())?;
        Some(Slot { id: entry.id().map(str::to_owned), region: self.region.clone() })
    }
}

fn missing_size() -> Error {
    Error::Invalid("the URI has no size, and no code object starts at its offset; quote it to keep its &size=".into())
}

fn read_memory(pid: u32, span: Span) -> Result<Region> {
    let memory = File::open(format!("/proc/{pid}/mem"))
        .map_err(|error| Error::Invalid(format!("cannot read the memory of process {pid}: {error}")))?;
    // Reads in steps and stops at the first hole, so that a false size allocates nothing.
    let read = |most: u64| {
        let (mut bytes, mut step) = (Vec::new(), vec![0; 1 << 20]);
        loop {
            let wanted = (most - bytes.len() as u64).min(step.len() as u64) as usize;
            match memory.read_at(&mut step[..wanted], span.offset.saturating_add(bytes.len() as u64)) {
                Ok(length @ 1..) => bytes.extend_from_slice(&step[..length]),
                _ => break,
            }
        }
        let uri = Uri::memory(pid, span.offset, bytes.len() as u64);
        Region::owned(bytes, uri)
    };
    if let Some(size) = span.size {
        if size > MAX_EXPANDED_SIZE {
            return Err(Error::Limit(format!("{size} bytes are beyond the limit of {MAX_EXPANDED_SIZE}")));
        }
        return read(size).part(0, size, "the readable memory");
    }
    let mut most = 1 << 16;
    loop {
        let region = read(most);
        let whole = walk::own_size(&region).ok_or_else(missing_size)?;
        let whole = whole.and_then(|size| region.part(0, size, "the readable memory"));
        if whole.is_ok() || region.size() < most || most >= MAX_EXPANDED_SIZE {
            return whole;
        }
        most *= 2;
    }
}
