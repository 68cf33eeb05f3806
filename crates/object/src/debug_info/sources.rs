//! The source files that debug information names.
//!
//! A binary can name any path as its source, such as that of a private key, and wavetap's output often ends up in a
//! public log. So a line that the user has not asked to see is given only if its file matches the checksum that the
//! compiler recorded or, where there is no checksum, has the extension of a source file.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Checksum;
use crate::limits::MAX_SOURCE_SIZE;

/// The extensions of the languages that are compiled for GPUs, and of their headers.
const EXTENSIONS: &str = "\
    c cc cp cpp cxx c++ cppm h hh hp hpp hxx h++ inc inl ipp tcc tpp txx hip cu cuh cl clcpp clh \
    s asm ll mlir f for f77 f90 f95 f03 f08 cuf py jl rs zig d mojo chpl";

/// Parts of the paths of HIP's headers, of the compiler's own, of wavetap's, and of the library of Triton's language.
const TOOLCHAIN_HEADERS: [&str; 6] = [
    "/include/hip/",
    "/lib/clang/",
    "/lib64/clang/",
    "/wavetap.h",
    "/triton/language/",
    "/triton/experimental/gluon/language/",
];

/// Whether a file is a header that comes with the compiler, with HIP, with Triton or with wavetap.
///
/// Users do not think of `threadIdx.x` or `atomicAdd` as calls, so code from these files belongs to the line that uses
/// it.
pub fn is_toolchain_header(path: &str) -> bool {
    TOOLCHAIN_HEADERS.iter().any(|part| path.contains(part))
}

/// The frame to show for an instruction: the innermost that is not in a [toolchain header](is_toolchain_header), or
/// else the innermost of all. `frames` go from the innermost outwards.
pub fn user_frame<T>(frames: &[T], path: impl Fn(&T) -> &str) -> Option<&T> {
    frames.iter().find(|frame| !is_toolchain_header(path(frame))).or(frames.first())
}

/// Finds source files, and reads each one once.
#[derive(Debug, Default)]
pub struct Sources {
    directories: Vec<PathBuf>,
    /// The result of each search, by the path and the checksum in the debug information.
    found: HashMap<(String, Option<Checksum>), io::Result<Arc<SourceFile>>>,
    /// The files that were read, by canonical path, since debug information can spell one path in many ways.
    read: HashMap<PathBuf, Arc<SourceFile>>,
}

impl Sources {
    /// Looks in `directories` first, and then at the path that the compiler recorded. For `/a/b/c.hip`, each directory
    /// is tried with `a/b/c.hip`, then `b/c.hip`, then `c.hip`.
    pub fn new(directories: Vec<PathBuf>) -> Self {
        Self { directories, ..Self::default() }
    }

    /// Searches `directory` before all others from now on, and empties the cache.
    pub fn prefer(&mut self, directory: PathBuf) {
        self.directories.insert(0, directory);
        self.found.clear();
        self.read.clear();
    }

    /// A file that the user has asked to see. It may have any name, and may have changed since it was compiled.
    pub fn requested_file(&mut self, path: &str, checksum: Option<Checksum>) -> Result<&SourceFile, &io::Error> {
        self.file(path, checksum)
    }

    /// A line, counted from 1, to show although the user has not asked for source. See the [module](self) for the rule.
    pub fn trusted_line(&mut self, path: &str, checksum: Option<Checksum>, line: u32) -> Option<&str> {
        if checksum.is_none() && !has_source_extension(path.as_ref()) {
            return None;
        }
        let file = self.file(path, checksum).ok()?;
        // The name that counts is the file's own, because a link called `kernel.c` can lead anywhere.
        let is_trusted = checksum.map_or_else(|| has_source_extension(&file.path), |it| it == file.checksum);
        file.line(line).filter(|_| is_trusted)
    }

    fn file(&mut self, path: &str, checksum: Option<Checksum>) -> Result<&SourceFile, &io::Error> {
        let Self { directories, found, read } = self;
        let find = || {
            let mut load = |path: &Path| match read.entry(fs::canonicalize(path)?) {
                Entry::Occupied(known) => Ok(Arc::clone(known.get())),
                Entry::Vacant(new) => SourceFile::read(new.key()).map(|file| Arc::clone(new.insert(Arc::new(file)))),
            };
            // Of several files with the right name, the one that was compiled is best, and otherwise the first.
            let mut first = None;
            for candidate in moved_paths(path, directories).chain([path.into()]) {
                match load(&candidate) {
                    Ok(file) if !file.differs_from(checksum) => return Ok(file),
                    Ok(file) => _ = first.get_or_insert(file),
                    Err(_) => {}
                }
            }
            first.map_or_else(|| load(path.as_ref()), Ok)
        };
        found.entry((path.to_owned(), checksum)).or_insert_with(find).as_deref()
    }
}

/// Where the file at `path` may be now, if it has moved into one of `directories`.
fn moved_paths(path: &str, directories: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let suffixes = std::iter::successors(Some(path), |end| Some(end.split_once('/')?.1));
    let suffixes = suffixes.filter(|end| !end.starts_with('/'));
    suffixes.flat_map(move |end| directories.iter().map(move |directory| directory.join(end)))
}

fn has_source_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known)))
}

/// The text of a source file, with its tabs expanded.
#[derive(Debug)]
pub struct SourceFile {
    /// The canonical path.
    path: PathBuf,
    checksum: Checksum,
    text: String,
    /// Where each line starts in `text`.
    line_starts: Vec<u32>,
}

impl SourceFile {
    fn read(path: &Path) -> io::Result<Self> {
        let checked_size = |metadata: fs::Metadata| match metadata.len() {
            _ if !metadata.is_file() => Err(io::Error::other("not a regular file")),
            ..=MAX_SOURCE_SIZE => Ok(metadata.len()),
            _ => Err(io::Error::other(format!("larger than the limit of {} MiB", MAX_SOURCE_SIZE >> 20))),
        };
        // Merely opening a device can have effects, so the kind of file is checked first. It is checked again
        // afterwards in case the file was replaced, and the flags keep a FIFO or a terminal harmless until then.
        checked_size(fs::metadata(path)?)?;
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
        // The read stops at the stated size, because files in /proc look like regular files of size 0, and some never
        // end.
        let (size, mut bytes) = (checked_size(file.metadata()?)?, Vec::new());
        file.take(size).read_to_end(&mut bytes)?;

        let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace('\t', "    ");
        let starts = [0].into_iter().chain(memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1));
        let line_starts = starts.filter(|&start| start < text.len()).map(|start| start as u32).collect();
        Ok(Self { path: path.to_owned(), checksum: Checksum::of(&bytes), text, line_starts })
    }

    /// The number of its last line.
    pub fn line_count(&self) -> u32 {
        self.line_starts.len() as u32
    }

    /// One line, counted from 1. It is not [escaped](crate::text::escape).
    pub fn line(&self, number: u32) -> Option<&str> {
        let start = *self.line_starts.get(number.checked_sub(1)? as usize)?;
        self.text[start as usize..].lines().next()
    }

    /// Whether the compiler recorded a checksum, and this is not the file that it saw.
    pub fn differs_from(&self, recorded: Option<Checksum>) -> bool {
        recorded.is_some_and(|recorded| recorded != self.checksum)
    }
}

/// The source files that the user has asked to see, as with `disasm -S`. It gives one note for each that is missing, or
/// that has changed since it was compiled.
#[derive(Debug, Default)]
pub struct RequestedSources {
    sources: Sources,
    /// What to add to the note on a missing file.
    advice: &'static str,
    noted: HashSet<String>,
}

impl RequestedSources {
    /// For a command with the option `--source-dir`.
    pub fn with_source_dirs(directories: Vec<PathBuf>) -> Self {
        Self { sources: Sources::new(directories), advice: "; --source-dir says where to look", noted: HashSet::new() }
    }

    /// The file, if it can be read.
    pub fn file(&mut self, path: &str, checksum: Option<Checksum>, note: impl FnOnce(String)) -> Option<&SourceFile> {
        let file = self.sources.requested_file(path, checksum);
        let has_problem = file.map_or(true, |file| file.differs_from(checksum));
        if has_problem && self.noted.insert(path.to_owned()) {
            match file {
                Ok(_) => note(format!("{path} has changed since it was compiled; its lines may not fit")),
                Err(error) => note(format!("cannot read {path}: {error}{}", self.advice)),
            }
        }
        file.ok()
    }
}
