//! The files that fill buffers: raw bytes, NumPy's `.npy` arrays and its `.npz` archives.

mod npy;
mod npz;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

pub(crate) use npy::Layout;
use npy::Order;
use wavetap_object::MappedFile;

use super::error::Error;

/// Formats that people save arrays in and that we do not read. Their bytes are not the array's.
const OTHER_FORMATS: [(&[&str], &str); 4] = [
    (&[".csv", ".tsv"], "a table in text"),
    (&[".pkl", ".pickle", ".pt", ".pth"], "a pickle"),
    (&[".safetensors", ".h5", ".hdf5", ".mat"], "a container of arrays"),
    (&[".gz", ".bz2", ".xz", ".zst"], "compressed"),
];

#[derive(Clone, Copy, Debug)]
enum FileFormat {
    Raw,
    Npy,
    Npz,
}

/// A file to read, and what the user has said about it: `FILE`, then any of `#NAME`, `#order=C`, `#order=F`, `#raw`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct InputFile {
    pub(crate) path: PathBuf,
    /// The array to take from an archive.
    member: Option<String>,
    /// The order in which the kernel wants the elements.
    order: Option<Order>,
    /// Whether the kernel gets the file's bytes, whatever they look like.
    raw: bool,
}

impl InputFile {
    /// Takes the suffixes off a name. A `#` that starts none of them is part of the file's name.
    pub(crate) fn parse(text: &str) -> Self {
        if let Some(path) = text.strip_suffix("#raw") {
            return Self { path: path.into(), raw: true, ..Self::default() };
        }
        let (text, order) = match text.rsplit_once("#order=") {
            Some((rest, "C" | "c")) => (rest, Some(Order::RowMajor)),
            Some((rest, "F" | "f")) => (rest, Some(Order::ColumnMajor)),
            _ => (text, None),
        };
        match text.split_once(".npz#") {
            Some((stem, name)) => {
                Self { path: format!("{stem}.npz").into(), member: Some(name.into()), order, raw: false }
            }
            None => Self { path: text.into(), member: None, order, raw: false },
        }
    }

    /// Calls `then` with the bytes that the kernel gets, and with their layout if they are an array's.
    pub(crate) fn with_data<T>(&self, then: impl FnOnce(Option<Layout>, &[u8]) -> T) -> Result<T, Error> {
        let file = contents(&self.path).map_err(|source| Error::Read { path: self.path.clone(), source })?;
        let refuse = |problem| Error::Array { path: self.path.clone(), problem };
        let untyped = |bytes: &[u8]| {
            let mut layout = Layout::bytes(bytes.len() as u64);
            (layout.ty, layout.read_from) = (None, Some((self.path.clone(), FileFormat::Raw)));
            Some(layout)
        };
        // `FILE.npz#raw` also names an array, if the archive has one that is called so.
        let member = if self.raw { Some("raw") } else { self.member.as_deref() };
        let (bytes, origin) = match npz::is_archive(&file, &self.path).then(|| npz::extract(&file, member)) {
            Some(Ok((bytes, origin))) => (Cow::Owned(bytes), Some(origin)),
            _ if self.raw => return Ok(then(untyped(&file), &file)),
            Some(Err(problem)) => return Err(refuse(problem)),
            None => (Cow::Borrowed(&**file), None),
        };
        if origin.is_some() || bytes.starts_with(npy::MAGIC) {
            let (mut layout, data) = npy::read(&bytes, self.order).map_err(refuse)?;
            let format = if origin.is_some() { FileFormat::Npz } else { FileFormat::Npy };
            (layout.origin, layout.read_from) = (origin, Some((self.path.clone(), format)));
            Ok(then(Some(layout), &data))
        } else if self.member.is_some() || self.order.is_some() {
            Err(refuse("it is no NumPy file, so it has no named arrays and no order".into()))
        } else if let Some(format) = other_format(&self.path, &bytes) {
            Err(refuse(format!(
                "it is {format}; save the array with numpy.save, or add #raw to the name to pass the file's own bytes"
            )))
        } else {
            Ok(then(untyped(&bytes), &bytes))
        }
    }
}

/// A file is mapped if it can be, so that a large one is not in memory twice.
fn contents(path: &Path) -> io::Result<Box<dyn Deref<Target = [u8]>>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    match MappedFile::new(&file, path) {
        Ok(map) if !map.is_empty() => Ok(Box::new(map.populate())),
        _ => file.read_to_end(&mut bytes).map(|_| Box::new(bytes) as _),
    }
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.to_string_lossy().to_ascii_lowercase().ends_with(ending)
}

fn other_format(path: &Path, bytes: &[u8]) -> Option<&'static str> {
    // `ndarray.dump` writes a pickle under any name.
    if has_ending(path, ".npy") && matches!(bytes, [0x80, 2..=5, ..]) {
        return Some("a pickle");
    }
    let named = OTHER_FORMATS.iter().find(|(endings, _)| endings.iter().any(|ending| has_ending(path, ending)));
    // Other text is a fair input for a kernel.
    let is_table = || !has_ending(path, ".bin") && !has_ending(path, ".raw") && is_table_of_numbers(bytes);
    named.map(|(_, format)| *format).or_else(|| is_table().then_some("a table in text"))
}

/// Whether this is what `numpy.savetxt` writes: several numbers, and perhaps comments.
fn is_table_of_numbers(bytes: &[u8]) -> bool {
    // A file of zeros is valid text, and would otherwise be read to its end.
    let text = if bytes.first() == Some(&0) { "" } else { str::from_utf8(bytes).unwrap_or_default() };
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !line.starts_with('#'));
    let mut words = lines.flat_map(|line| line.split([' ', '\t', ',', ';'])).filter(|word| !word.is_empty());
    words.clone().nth(1).is_some() && words.all(|word| word.parse::<f64>().is_ok())
}

/// Writes a result in the format that the name of its file asks for. A file that is changed in place keeps its format.
pub(crate) fn write(file: &mut dyn Write, name: &Path, layout: Option<&Layout>, data: &[u8]) -> io::Result<()> {
    let layout = layout.map_or_else(|| Cow::Owned(Layout::bytes(data.len() as u64)), Cow::Borrowed);
    let format = match &layout.read_from {
        Some((path, format)) if path == name => *format,
        _ if has_ending(name, ".npz") => FileFormat::Npz,
        _ if has_ending(name, ".npy") => FileFormat::Npy,
        _ => FileFormat::Raw,
    };
    match format {
        FileFormat::Npz => npz::write(file, layout.origin.as_ref(), &[&layout.header(), data]),
        FileFormat::Npy => file.write_all(&layout.header()).and_then(|()| file.write_all(data)),
        FileFormat::Raw => file.write_all(data),
    }
}
