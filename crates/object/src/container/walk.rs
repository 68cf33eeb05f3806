//! Goes through files, directories and packages, and hands on the contents of each file in them, in order.
//!
//! Files are read in batches. Those of one batch are expanded and searched in parallel, and only those with GPU code
//! are kept afterwards. So the memory in use does not depend on the size of a package.

use std::collections::HashSet;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use rayon::prelude::*;

use super::finder::too_deep;
use super::format::{Format, PackageFormat};
use super::package::image::{self, Overlay};
use super::package::{self, Allowance, MemberKind};
use super::{Contents, Input, Region, directory, expand, kpack};
use crate::bytes::decompress::size_limit;
use crate::limits::MAX_CONTAINER_DEPTH;
use crate::{Error, Origin, Result, Uri};

/// A batch ends at this many bytes, or at this many files, since each open file takes a memory mapping.
const BATCH_BYTES: u64 = 128 << 20;
const BATCH_FILES: usize = 256;
/// No member counts for more. Larger ones go to temporary files, and should still be expanded side by side.
const MAX_BYTES_COUNTED: u64 = 16 << 20;

/// The part of the whole work, from 0 to 1, that something stands for.
pub(crate) type Share = Range<f64>;

type Sink<'a> = dyn FnMut(Contents, Share) -> ControlFlow<()> + 'a;

pub(crate) struct Walk<'a, 's> {
    sink: &'a mut Sink<'s>,
    kpacks: kpack::Resolver,
    /// Whether any file of the current input has had GPU code, or an error.
    has_found: bool,
    /// The packages of which only a member was asked for, and in which that member's `.kpack` archives may lie.
    unread_packages: Vec<Uri>,
}

/// Where some files lie.
#[derive(Clone, Default)]
struct Nesting {
    depth: usize,
    /// That of the outermost package.
    allowance: Option<Arc<Allowance>>,
}

type Opener = Box<dyn FnOnce() -> Result<Input> + Send>;

/// Files that wait to be read together.
struct Batch {
    nesting: Nesting,
    files: Vec<(Opener, Share)>,
    bytes: u64,
}

enum Examined {
    File(Contents),
    Package(PackageFormat, Region, Nesting),
}

impl<'a, 's> Walk<'a, 's> {
    /// `sink` gets the contents of each file that has any. It can end the walk.
    pub fn new(sink: &'a mut Sink<'s>) -> Self {
        Self { sink, kpacks: kpack::Resolver::default(), has_found: false, unread_packages: Vec::new() }
    }

    /// Reads a file, a part of one, or a directory. It is an error if that has no GPU code.
    pub fn input(&mut self, uri: &Uri, share: Share) -> ControlFlow<()> {
        let files: Vec<Result<Uri>> = match uri.as_whole_file().filter(|path| path.is_dir()) {
            Some(root) => directory::files_under(root).into_iter().map(|path| path.map(Uri::file)).collect(),
            None => vec![Ok(uri.clone())],
        };
        let (mut batch, count) = (Batch::new(Nesting::default()), files.len() as f64);
        let references = self.kpacks.reference_count();
        self.has_found = false;
        for (file, index) in files.into_iter().zip(0..) {
            let part = subdivide(&share, f64::from(index) / count..f64::from(index + 1) / count);
            self.add(&mut batch, Box::new(|| Input::open(&file?)), 0, part)?;
        }
        self.flush(&mut batch)?;
        self.note_package_around(uri, references);
        if self.has_found {
            ControlFlow::Continue(())
        } else {
            self.fail(Error::NothingReadable.within(uri.label()), share)
        }
    }

    /// Reads an input that is open already.
    pub(super) fn opened(&mut self, input: Input) -> ControlFlow<()> {
        let (uri, references) = (input.uri().clone(), self.kpacks.reference_count());
        self.hand_on(examine(Ok(input), &Nesting::default()), 0.0..1.0)?;
        self.note_package_around(&uri, references);
        ControlFlow::Continue(())
    }

    /// Hands on the code in `.kpack` archives. An archive and the files that refer to it can come in any order, and in
    /// different packages, so this has to wait for the end.
    pub fn finish(mut self) -> ControlFlow<()> {
        for package in self.unread_packages.iter().collect::<HashSet<_>>() {
            let mut ignore = |_, _| ControlFlow::Continue(());
            let mut walk = Walk::new(&mut ignore);
            _ = walk.input(package, 0.0..1.0);
            self.kpacks.borrow_archives(walk.kpacks);
        }
        self.kpacks.resolve(&mut |contents| (self.sink)(contents, 1.0..1.0))
    }

    fn note_package_around(&mut self, uri: &Uri, references_before: usize) {
        if matches!(uri.origin(), Origin::Member(..)) && self.kpacks.reference_count() > references_before {
            self.unread_packages.extend(uri.path().map(Uri::file));
        }
    }

    fn add(&mut self, batch: &mut Batch, open: Opener, size: u64, share: Share) -> ControlFlow<()> {
        batch.files.push((open, share));
        batch.bytes += size.min(MAX_BYTES_COUNTED);
        if batch.files.len() < BATCH_FILES && batch.bytes < BATCH_BYTES {
            ControlFlow::Continue(())
        } else {
            self.flush(batch)
        }
    }

    fn flush(&mut self, batch: &mut Batch) -> ControlFlow<()> {
        let Batch { files, nesting, .. } = std::mem::replace(batch, Batch::new(batch.nesting.clone()));
        let examined: Vec<_> =
            files.into_par_iter().with_max_len(1).map(|(open, share)| (examine(open(), &nesting), share)).collect();
        examined.into_iter().try_for_each(|(examined, share)| self.hand_on(examined, share))
    }

    fn hand_on(&mut self, examined: Examined, share: Share) -> ControlFlow<()> {
        match examined {
            Examined::Package(format, region, nesting) => self.package(format, &region, &nesting, None, share),
            Examined::File(mut contents) => {
                self.has_found |= !contents.is_empty();
                contents.kpack_parts.drain(..).for_each(|part| self.kpacks.add(part));
                (self.sink)(contents, share)
            }
        }
    }

    fn fail(&mut self, error: Error, share: Share) -> ControlFlow<()> {
        self.hand_on(Examined::File(Contents::of_error(error)), share)
    }

    /// Reads the members of a package. If it is a layer of an image, `overlay` says which of them count.
    fn package(
        &mut self,
        format: PackageFormat,
        region: &Region,
        outer: &Nesting,
        mut overlay: Option<&mut Overlay>,
        share: Share,
    ) -> ControlFlow<()> {
        let allowance = outer.allowance.clone().unwrap_or_else(|| Arc::new(Allowance::new(region)));
        let nesting = Nesting { depth: outer.depth + 1, allowance: Some(Arc::clone(&allowance)) };
        if nesting.depth > MAX_CONTAINER_DEPTH {
            return self.fail(region.locate_error(too_deep()), share);
        }
        let can_be_image = matches!(format, PackageFormat::Tar(_)) && overlay.is_none();
        let (mut batch, mut parts) = (Batch::new(nesting.clone()), image::Parts::default());
        let (mut flow, mut done) = (ControlFlow::Continue(()), 0.0);
        let listed = package::for_each_member(format, region, &mut |member| {
            let part = subdivide(&share, std::mem::replace(&mut done, member.progress)..member.progress);
            if allowance.take_member(member.size).is_err() {
                return ControlFlow::Break(());
            } else if can_be_image && image::could_be_part(member.path()) {
                flow = parts.add(member).map_or_else(|error| self.fail(error, part), ControlFlow::Continue);
            } else if overlay.as_mut().is_none_or(|it| it.shows(&member)) && member.kind == MemberKind::File {
                let (size, load) = (member.size, member.detach());
                flow = self.add(&mut batch, Box::new(|| load().map(Input::whole)), size, part);
            }
            flow
        });
        flow?;
        if allowance.check().is_ok() {
            self.flush(&mut batch)?;
            self.image_parts(region, parts, &nesting, share.clone())?;
        }
        region.release();
        // A limit that is passed ends all packages that share it, and only the outermost reports it.
        let within_limits = if outer.allowance.is_none() { allowance.check() } else { Ok(()) };
        listed
            .and(within_limits)
            .map_or_else(|error| self.fail(region.locate_error(error), share), ControlFlow::Continue)
    }

    /// Reads the layers of an image from the top down. If the parts turn out to be no image's, they are ordinary files.
    fn image_parts(
        &mut self,
        archive: &Region,
        parts: image::Parts,
        nesting: &Nesting,
        share: Share,
    ) -> ControlFlow<()> {
        let images = match parts.images() {
            Ok(images) => images,
            Err(error) => {
                self.fail(archive.locate_error(error), share.clone())?;
                Vec::new()
            }
        };
        if images.is_empty() {
            return parts
                .files
                .into_iter()
                .try_for_each(|file| self.hand_on(examine(Ok(Input::whole(file)), nesting), share.clone()));
        }
        for layers in images {
            let (mut overlay, count) = (Overlay::default(), layers.len() as f64);
            for (layer, index) in layers.into_iter().rev().zip(0..) {
                let part = subdivide(&share, f64::from(index) / count..f64::from(index + 1) / count);
                match examine(Ok(Input::whole(layer)), nesting) {
                    Examined::Package(format, region, nesting) => {
                        self.package(format, &region, &nesting, Some(&mut overlay), part)?
                    }
                    other => self.hand_on(other, part)?,
                }
                overlay.descend();
            }
        }
        ControlFlow::Continue(())
    }
}

impl Batch {
    fn new(nesting: Nesting) -> Self {
        Self { nesting, files: Vec::new(), bytes: 0 }
    }
}

/// Finds the bundles of a file, after decompressing it if need be. A package is only recognised.
fn examine(input: Result<Input>, nesting: &Nesting) -> Examined {
    let input = match input {
        Ok(input) => input,
        Err(error) => return Examined::File(Contents::of_error(error)),
    };
    let region = &input.region;
    match (package::format_of(region), Format::of(region)) {
        (Some(format), _) => Examined::Package(format, input.region, nesting.clone()),
        (None, Some((Format::Compressed(compression), _))) => {
            let allowance = nesting.allowance.as_deref();
            let expanded = match nesting.depth {
                MAX_CONTAINER_DEPTH.. => Err(too_deep()),
                // The package that holds the file reports this.
                _ if allowance.is_some_and(|it| it.check().is_err()) => return Examined::File(Contents::default()),
                _ => expand::file(region, compression),
            };
            let cost = match &expanded {
                Ok(expanded) => expanded.size(),
                Err(Error::Limit(_)) => size_limit(region.len()),
                Err(Error::Malformed { offset, .. }) => *offset,
                Err(_) => 0,
            };
            _ = allowance.map(|it| it.take_member(cost));
            region.release();
            let inner = Nesting { depth: nesting.depth + 1, ..nesting.clone() };
            examine(expanded.map(Input::whole).map_err(|error| region.locate_error(error)), &inner)
        }
        _ => Examined::File(input.own_contents()),
    }
}

fn subdivide(share: &Share, part: Share) -> Share {
    let at = |fraction: f64| share.start + fraction.min(1.0) * (share.end - share.start);
    at(part.start)..at(part.end)
}
