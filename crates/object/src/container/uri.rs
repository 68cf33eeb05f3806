//! Code object URIs, as ROCm's runtime and debugger write them, extended to reach into compressed bundles.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use crate::limits::MAX_CONTAINER_DEPTH;
use crate::{Error, Result};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'.').remove(b'~').remove(b'-');

/// What a [`Uri`] starts from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A file.
    File(Arc<Path>),
    /// The memory of the process with this ID.
    Memory(u32),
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
/// If those bytes are a compressed bundle, `&inner_offset=N&inner_size=N` names a part of the decompressed data. It can
/// be repeated for nested bundles.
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
        let spans = parse_spans(&String::from_utf8_lossy(range)).map_err(|why| bad(&why))?;
        let origin = match &scheme.to_ascii_lowercase()[..] {
            b"file" => Origin::File(PathBuf::from(OsString::from_vec(percent_decode(path_or_pid).collect())).into()),
            b"memory" if spans.is_empty() => return Err(bad("a memory URI needs #offset=N&size=N")),
            b"memory" => Origin::Memory(
                String::from_utf8_lossy(path_or_pid)
                    .parse()
                    .map_err(|_| bad("memory:// must be followed by a process ID"))?,
            ),
            _ => return Err(bad("it must start with file:// or memory://")),
        };
        Ok(Self { origin, spans })
    }

    /// The file or process.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The path, if the origin is a file.
    pub fn path(&self) -> Option<&Path> {
        if let Origin::File(path) = &self.origin { Some(path) } else { None }
    }

    /// The range in the file or process, followed by a range for each level of compression. A whole file has none.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// `size` bytes at `offset` within what this names.
    #[must_use]
    pub fn part(&self, offset: u64, size: u64) -> Self {
        let mut part = self.clone();
        let base = part.spans.pop().unwrap_or_default().offset;
        part.spans.push(Span { offset: base.saturating_add(offset), size: Some(size) });
        part
    }

    /// The URI of the `size` bytes that the compressed bundle at this URI decompresses to.
    pub(crate) fn decompressed(&self, size: u64) -> Self {
        let mut inner = self.clone();
        inner.spans.push(Span { offset: 0, size: Some(size) });
        inner
    }

    /// The name to use in a message: the path for a whole file, and otherwise the URI.
    pub(crate) fn label(&self) -> String {
        self.path().filter(|_| self.spans.is_empty()).map_or_else(|| self.to_string(), |it| it.display().to_string())
    }
}

fn scheme(text: &[u8]) -> Option<&[u8]> {
    let scheme = &text[..memchr::memmem::find(text, b"://")?];
    (!scheme.is_empty() && scheme.iter().all(u8::is_ascii_alphabetic)).then_some(scheme)
}

fn parse_spans(range: &str) -> Result<Vec<Span>, String> {
    // Offset and size of each level, which may come in either order.
    let mut levels: Vec<[Option<u64>; 2]> = Vec::new();
    for attribute in range.split('&').filter(|attribute| !attribute.is_empty()) {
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
        return Err(format!("it nests beyond the limit of {MAX_CONTAINER_DEPTH} levels"));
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
            Origin::File(path) => write!(f, "file://{}", percent_encode(path.as_os_str().as_bytes(), ENCODED))?,
            Origin::Memory(pid) => write!(f, "memory://{pid}")?,
        }
        for (level, Span { offset, size }) in self.spans.iter().enumerate() {
            match (level, &self.origin) {
                (0, Origin::Memory(_)) => write!(f, "#offset={offset:#x}")?,
                (0, Origin::File(_)) => write!(f, "#offset={offset}")?,
                _ => write!(f, "&inner_offset={offset}")?,
            }
            if let Some(size) = size {
                write!(f, "&{}size={size}", if level == 0 { "" } else { "inner_" })?;
            }
        }
        Ok(())
    }
}
