//! Code object URIs, as ROCm's runtime and debugger write them, extended to reach into packages and compressed data.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use crate::limits::MAX_CONTAINER_DEPTH;
use crate::{Error, Result};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'.').remove(b'~').remove(b'-');

const MEMBER_KEY: &[u8] = b"member=";

/// What a [`Uri`] starts from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A file.
    File(Arc<Path>),
    /// The memory of the process with this ID.
    Memory(u32),
    /// A member of a package, by its path there.
    Member(Arc<Uri>, Arc<Path>),
}

/// A run of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    /// Where it starts.
    pub offset: u64,
    /// Its length. With `None`, the length is read from the headers of the code object or bundle at `offset`.
    pub size: Option<u64>,
}

/// Names some bytes of a file or a process: `file://PATH#offset=N&size=N` or `memory://PID#offset=N&size=N`.
///
/// If those bytes are compressed, `&inner_offset=N&inner_size=N` names a part of the decompressed data. If they are a
/// package, `&member=PATH` names one of its files, which can have an offset and a size in turn. Both can be repeated.
///
/// ```
/// let uri: wavetap_object::Uri = "file:///opt/my%20app?offset=0x1000&size=010".parse()?;
/// assert_eq!(uri.to_string(), "file:///opt/my%20app#offset=4096&size=8");
/// # Ok::<(), wavetap_object::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Uri {
    origin: Origin,
    spans: Vec<Span>,
}

impl Uri {
    /// A whole file.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self { origin: Origin::File(path.as_ref().into()), spans: Vec::new() }
    }

    /// `size` bytes at `address` in a process.
    pub fn memory(pid: u32, address: u64, size: u64) -> Self {
        Self { origin: Origin::Memory(pid), spans: vec![Span { offset: address, size: Some(size) }] }
    }

    /// Reads what a user typed: a URI, or else a path. Paths are made absolute, so that the URIs of their contents
    /// open from any directory.
    pub fn from_argument(argument: &OsStr) -> Result<Self> {
        let text = argument.as_bytes();
        let is_uri = scheme(text).is_some() && !Path::new(argument).exists();
        let mut uri = if is_uri { Self::parse(text)? } else { Self::file(argument) };
        if let Origin::File(path) = &mut uri.origin {
            *path = std::path::absolute(&path).map_err(|_| Error::Invalid("an input's path is empty".into()))?.into();
        }
        Ok(uri)
    }

    fn parse(text: &[u8]) -> Result<Self> {
        let bad = |why: &str| Error::Invalid(format!("bad URI {}: {why}", String::from_utf8_lossy(text)));
        let scheme = scheme(text).ok_or_else(|| bad("it must start with file:// or memory://"))?;
        let mut halves = text[scheme.len() + 3..].splitn(2, |byte| b"#?".contains(byte));
        let (path_or_pid, range) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        let attributes: Vec<&[u8]> = range.split(|&byte| byte == b'&').filter(|it| !it.is_empty()).collect();
        let mut ranges = attributes.split(|attribute| attribute.starts_with(MEMBER_KEY));
        let mut next_spans = || parse_spans(ranges.next().unwrap_or_default()).map_err(|why| bad(&why));
        let spans = next_spans()?;
        let origin = match &scheme.to_ascii_lowercase()[..] {
            b"file" => Origin::File(decode_path(path_or_pid).into()),
            b"memory" if spans.is_empty() => return Err(bad("a memory URI needs #offset=N&size=N")),
            b"memory" => Origin::Memory(
                String::from_utf8_lossy(path_or_pid)
                    .parse()
                    .map_err(|_| bad("memory:// must be followed by a process ID"))?,
            ),
            _ => return Err(bad("it must start with file:// or memory://")),
        };
        let mut uri = Self { origin, spans };
        for (depth, name) in attributes.iter().filter_map(|attribute| attribute.strip_prefix(MEMBER_KEY)).enumerate() {
            if depth == MAX_CONTAINER_DEPTH {
                return Err(bad(&too_deep()));
            }
            uri = Self { spans: next_spans()?, ..uri.member(&decode_path(name)) };
        }
        Ok(uri)
    }

    /// The file, the process or the member of a package.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The file on disk that holds the bytes, unless they are a process's. For a member, it is the outermost package.
    pub fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File(path) => Some(path),
            Origin::Memory(_) => None,
            Origin::Member(package, _) => package.path(),
        }
    }

    /// The path within the innermost package, if the origin is a member of one.
    pub fn member_path(&self) -> Option<&Path> {
        if let Origin::Member(_, path) = &self.origin { Some(path) } else { None }
    }

    /// What to call the origin in the name of a file: the last part of its path, or `pidN`.
    pub fn file_name(&self) -> OsString {
        match &self.origin {
            Origin::File(path) | Origin::Member(_, path) => path.file_name().unwrap_or_default().to_owned(),
            Origin::Memory(pid) => format!("pid{pid}").into(),
        }
    }

    /// The last few parts of the path of the file or member, in the URI with this text. They stay percent-encoded.
    pub fn path_end_in(text: &str, parts: usize) -> &str {
        let path = text.rsplit_once("member=").map_or(text, |(_, member)| member);
        let path = path.split(['#', '&']).next().unwrap_or_default();
        path.rmatch_indices('/').nth(parts - 1).map_or(path, |(slash, _)| &path[slash + 1..])
    }

    /// The range in the origin, followed by a range for each level of compression. A whole file has none.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The whole file or member that this names a part of. A process has no whole, so its URIs stay as they are.
    #[must_use]
    pub fn whole(&self) -> Self {
        let spans = if matches!(self.origin, Origin::Memory(_)) { self.spans.clone() } else { Vec::new() };
        Self { origin: self.origin.clone(), spans }
    }

    /// A member of the package at this URI.
    pub(crate) fn member(&self, name: &Path) -> Self {
        Self { origin: Origin::Member(Arc::new(self.clone()), member_path(name).into()), spans: Vec::new() }
    }

    /// `size` bytes at `offset` within what this names.
    #[must_use]
    pub fn part(&self, offset: u64, size: u64) -> Self {
        let mut part = self.clone();
        let base = part.spans.pop().unwrap_or_default().offset;
        part.spans.push(Span { offset: base.saturating_add(offset), size: Some(size) });
        part
    }

    /// The URI of the `size` bytes that the data at this URI decompresses to.
    pub(crate) fn decompressed(&self, size: u64) -> Self {
        let mut inner = self.clone();
        inner.spans.resize(inner.spans.len().max(1), Span::default());
        inner.spans.push(Span { offset: 0, size: Some(size) });
        inner
    }

    /// The name to use in a message: the path for a whole file, and otherwise the URI.
    pub(crate) fn label(&self) -> String {
        self.as_whole_file().map_or_else(|| self.to_string(), |path| path.display().to_string())
    }

    /// The path, if this names all of a file or directory on disk.
    pub fn as_whole_file(&self) -> Option<&Path> {
        self.path().filter(|_| self.spans.is_empty() && self.member_path().is_none())
    }
}

/// A member's name in the one form in which names are compared: without `./` or `/` in front, or `/` at the end.
pub(super) fn member_path(name: &Path) -> PathBuf {
    name.components().filter(|part| !matches!(part, Component::CurDir | Component::RootDir)).collect()
}

/// A path without `/` in front, and with each `..` applied to the name before it.
pub(super) fn normalized(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for part in member_path(path).components() {
        if part == Component::ParentDir { _ = normalized.pop() } else { normalized.push(part) }
    }
    normalized
}

fn decode_path(text: &[u8]) -> PathBuf {
    OsString::from_vec(percent_decode(text).collect()).into()
}

fn encode_path(path: &Path) -> impl fmt::Display {
    percent_encode(path.as_os_str().as_bytes(), ENCODED)
}

fn too_deep() -> String {
    format!("it nests beyond the limit of {MAX_CONTAINER_DEPTH} levels")
}

fn scheme(text: &[u8]) -> Option<&[u8]> {
    let scheme = &text[..memchr::memmem::find(text, b"://")?];
    (!scheme.is_empty() && scheme.iter().all(u8::is_ascii_alphabetic)).then_some(scheme)
}

fn parse_spans(attributes: &[&[u8]]) -> Result<Vec<Span>, String> {
    // Offset and size of each level, which may come in either order.
    let mut levels: Vec<[Option<u64>; 2]> = Vec::new();
    for attribute in attributes.iter().map(|attribute| String::from_utf8_lossy(attribute)) {
        let (key, value) = attribute.split_once('=').ok_or_else(|| format!("{attribute} has no value"))?;
        let (inner, field) = key.strip_prefix("inner_").map_or((false, key), |field| (true, field));
        let field =
            ["offset", "size"].iter().position(|&it| it == field).ok_or_else(|| format!("unknown key {key}"))?;
        let value = parse_number(value).ok_or_else(|| format!("{value:?} is not a decimal, hex or octal number"))?;
        if levels.is_empty() {
            levels.push([None; 2]);
        }
        if inner && (levels.len() == 1 || levels[levels.len() - 1][field].is_some()) {
            levels.push([None; 2]);
        }
        let level = if inner { levels.len() - 1 } else { 0 };
        if levels[level][field].replace(value).is_some() {
            return Err(format!("{key} is given twice"));
        }
    }
    if levels.len() > MAX_CONTAINER_DEPTH + 1 {
        return Err(too_deep());
    }
    Ok(levels.into_iter().map(|[offset, size]| Span { offset: offset.unwrap_or(0), size }).collect())
}

/// A number as C writes it.
fn parse_number(text: &str) -> Option<u64> {
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&text[2..], 16).ok(),
        [b'0', ..] => u64::from_str_radix(text, 8).ok(),
        _ => text.parse().ok(),
    }
}

impl FromStr for Uri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text.as_bytes())
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::File(path) => write!(f, "file://{}", encode_path(path))?,
            Origin::Memory(pid) => write!(f, "memory://{pid}")?,
            Origin::Member(package, path) => {
                let separator = if package.as_whole_file().is_some() { '#' } else { '&' };
                write!(f, "{package}{separator}member={}", encode_path(path))?;
            }
        }
        for (level, Span { offset, size }) in self.spans.iter().enumerate() {
            match (level, &self.origin) {
                (0, Origin::Memory(_)) => write!(f, "#offset={offset:#x}")?,
                (0, Origin::File(_)) => write!(f, "#offset={offset}")?,
                (0, Origin::Member(..)) => write!(f, "&offset={offset}")?,
                _ => write!(f, "&inner_offset={offset}")?,
            }
            if let Some(size) = size {
                write!(f, "&{}size={size}", if level == 0 { "" } else { "inner_" })?;
            }
        }
        Ok(())
    }
}
