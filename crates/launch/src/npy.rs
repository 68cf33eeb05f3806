//! NumPy's `.npy` files: a header that describes one array, and its bytes.

use crate::number::NumberType;

const MAGIC: &[u8] = b"\x93NUMPY";

/// The type and shape of an array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// The value of `descr`, with its quotes or brackets.
    description: String,
    /// Missing for types that only NumPy knows, such as complex numbers and records.
    pub(crate) ty: Option<NumberType>,
    pub(crate) shape: Vec<u64>,
    /// A kernel gets the bytes as they are stored, so the order only has to survive into the result.
    pub(crate) column_major: bool,
}

impl Layout {
    pub(crate) fn new(ty: NumberType, shape: Vec<u64>) -> Self {
        Self { description: format!("'{}'", ty.numpy), ty: Some(ty), shape, column_major: false }
    }

    /// What goes before the array's bytes in a file.
    pub(crate) fn header(&self) -> Vec<u8> {
        let counts: Vec<_> = self.shape.iter().map(u64::to_string).collect();
        let shape = counts.join(", ") + if counts.len() == 1 { "," } else { "" };
        let order = if self.column_major { "True" } else { "False" };
        let text = format!("{{'descr': {}, 'fortran_order': {order}, 'shape': ({shape}), }}", self.description);
        // Version 1 has 16 bits for the length, and only ASCII.
        let (version, length_size) = if text.len() < 0xff00 && text.is_ascii() { (1, 2) } else { (3, 4) };
        let prefix = MAGIC.len() + 2 + length_size;
        let length = (prefix + text.len() + 1).next_multiple_of(64) - prefix;
        let padding = " ".repeat(length - text.len() - 1) + "\n";
        [MAGIC, &[version, 0], &length.to_le_bytes()[..length_size], text.as_bytes(), padding.as_bytes()].concat()
    }
}

/// The data of a file, and its layout if the file is a NumPy array.
pub(crate) fn split(file: &[u8]) -> Result<(Option<Layout>, &[u8]), &'static str> {
    let Some(rest) = file.strip_prefix(MAGIC) else { return Ok((None, file)) };
    let (layout, data) = parse(rest).ok_or("its NumPy header is damaged")?;
    if layout.description.contains("'>") {
        return Err("the array is big-endian: save it with .astype() of a little-endian type");
    } else if layout.description.contains("|O") {
        return Err("the array holds Python objects");
    }
    let element = layout.description.trim_matches('\'').get(1..).filter(|_| layout.description.starts_with('\''));
    let element =
        element.filter(|code| code.starts_with(['b', 'i', 'u', 'f', 'c'])).and_then(|code| code[1..].parse().ok());
    let size = element.map(|size: u64| layout.shape.iter().fold(size, |size, &count| size.saturating_mul(count)));
    if size.is_some_and(|size| size != data.len() as u64) {
        return Err("its size does not match the shape in its NumPy header");
    }
    Ok((Some(layout), data))
}

fn parse(file: &[u8]) -> Option<(Layout, &[u8])> {
    let (&[version, _], rest) = file.split_first_chunk()?;
    let (length, rest) = rest.split_at_checked(if version == 1 { 2 } else { 4 })?;
    let (header, data) =
        rest.split_at_checked(length.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))?;
    let header = String::from_utf8_lossy(header).replace('"', "'");
    let value =
        |key: &str| Some(header.rsplit_once(&format!("'{key}'"))?.1.trim_start().strip_prefix(':')?.trim_start());
    let description = value("descr")?;
    let end =
        if description.starts_with('[') { description.rfind(']')? } else { description.get(1..)?.find('\'')? + 1 };
    let description = description[..=end].to_owned();
    let counts = value("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
    let shape = counts.filter(|count| !count.is_empty()).map(|count| count.parse().ok()).collect::<Option<_>>()?;
    let ty = NumberType::from_numpy(description.trim_matches('\''));
    Some((Layout { description, ty, shape, column_major: value("fortran_order")?.starts_with("True") }, data))
}
