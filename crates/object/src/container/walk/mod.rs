//! Goes through files, directories and packages, and hands on the contents of each file in them, in order.
//!
//! Files are read in batches. Those of one batch are expanded and searched in parallel, and only those with GPU code
//! are kept afterwards. So the memory in use does not depend on the size of a package.

mod members;

use std::collections::HashSet;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use wildmatch::WildMatch;

use super::finder::too_deep;
use super::format::{Format, PackageFormat};
use super::package::{self, Allowance};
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
    /// The files and members whose paths match one of these are left out.
    excluded: &'a [WildMatch],
    /// How many files have had GPU code, or an error.
    found: usize,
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
    files: Vec<(PathBuf, Opener, Share)>,
    bytes: u64,
    /// Those of earlier batches that have had GPU code.
    with_code: HashSet<PathBuf>,
}

enum Examined {
    File(Contents),
    Package(PackageFormat, Region, Nesting),
}

impl<'a, 's> Walk<'a, 's> {
    /// `sink` gets the contents of each file that has any. It can end the walk.
    pub fn new(sink: &'a mut Sink<'s>) -> Self {
        Self { sink, kpacks: kpack::Resolver::default(), excluded: &[], found: 0, unread_packages: Vec::new() }
    }

    pub fn excluding(self, excluded: &'a [WildMatch]) -> Self {
        Self { excluded, ..self }
    }

    /// A glob can match from any directory of the path on, and then excludes all that lies below its match.
    fn excludes(&self, path: &Path) -> bool {
        let tails = |path: &Path, glob: &WildMatch| {
            let text = path.to_string_lossy();
            glob.matches(&text) || text.match_indices('/').any(|(at, _)| glob.matches(&text[at + 1..]))
        };
        self.excluded.iter().any(|glob| path.ancestors().any(|above| tails(above, glob)))
    }

    /// Reads a file, a part of one, or a directory. It is an error if that has no GPU code.
    pub fn input(&mut self, uri: &Uri, share: Share) -> ControlFlow<()> {
        let root = uri.as_whole_file().filter(|path| path.is_dir());
        let files: Vec<Result<Uri>> = match root {
            Some(root) => {
                let is_wanted = |path: &PathBuf| !self.excludes(path.strip_prefix(root).unwrap_or(path));
                let files = directory::files_under(root).into_iter().filter(|it| it.as_ref().map_or(true, is_wanted));
                files.map(|path| path.map(Uri::file)).collect()
            }
            None => vec![Ok(uri.clone())],
        };
        let (mut batch, count) = (Batch::new(Nesting::default()), files.len() as f64);
        let (references, found) = (self.kpacks.reference_count(), self.found);
        for (file, index) in files.into_iter().zip(0..) {
            let part = subdivide(&share, f64::from(index) / count..f64::from(index + 1) / count);
            self.add(&mut batch, PathBuf::new(), Box::new(|| Input::open(&file?)), 0, part)?;
        }
        self.flush(&mut batch)?;
        self.note_package_around(uri, references);
        if self.found > found {
            ControlFlow::Continue(())
        } else {
            self.fail(Error::NothingReadable.within(uri.label()), share)
        }
    }

    /// Reads an input that is open already.
    pub fn opened(&mut self, input: Input) -> ControlFlow<()> {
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

    fn add(&mut self, batch: &mut Batch, path: PathBuf, open: Opener, size: u64, share: Share) -> ControlFlow<()> {
        batch.files.push((path, open, share));
        batch.bytes += size.min(MAX_BYTES_COUNTED);
        if batch.files.len() < BATCH_FILES && batch.bytes < BATCH_BYTES {
            ControlFlow::Continue(())
        } else {
            self.flush(batch)
        }
    }

    fn flush(&mut self, batch: &mut Batch) -> ControlFlow<()> {
        let files = std::mem::take(&mut batch.files).into_par_iter().with_max_len(1);
        let examined: Vec<_> =
            files.map(|(path, open, share)| (path, examine(open(), &batch.nesting), share)).collect();
        batch.bytes = 0;
        examined.into_iter().try_for_each(|(path, examined, share)| {
            let found = self.found;
            self.hand_on(examined, share)?;
            batch.with_code.extend((self.found > found).then_some(path));
            ControlFlow::Continue(())
        })
    }

    fn hand_on(&mut self, examined: Examined, share: Share) -> ControlFlow<()> {
        match examined {
            Examined::Package(format, region, nesting) => {
                let found = self.found;
                self.package(format, &region, &nesting, None, share.clone())?;
                // Source code and data also come in tar archives, so those are not worth a remark.
                let is_notable = nesting.depth == 0 && !matches!(format, PackageFormat::Tar(_));
                let empty_package = (is_notable && self.found == found).then(|| region.uri().whole());
                (self.sink)(Contents { empty_package, ..Contents::default() }, share.end..share.end)
            }
            Examined::File(mut contents) => {
                self.found += usize::from(!contents.is_empty());
                contents.kpack_parts.drain(..).for_each(|part| self.kpacks.add(part));
                (self.sink)(contents, share)
            }
        }
    }

    fn fail(&mut self, error: Error, share: Share) -> ControlFlow<()> {
        self.hand_on(Examined::File(Contents::of_error(error)), share)
    }
}

impl Batch {
    fn new(nesting: Nesting) -> Self {
        Self { nesting, files: Vec::new(), bytes: 0, with_code: HashSet::new() }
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
