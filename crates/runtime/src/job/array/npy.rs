//! NumPy's `.npy` files: a header that describes one array, and its bytes.

use std::borrow::Cow;
use std::path::PathBuf;

use wavetap_object::NumberType;

use super::FileFormat;
use super::npz::Origin;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// The order of an array's elements in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    /// The last index changes fastest, as in C.
    RowMajor,
    /// The first index changes fastest, as in Fortran.
    ColumnMajor,
}

/// The type and shape of an array.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// The value of `descr`, with its quotes or brackets.
    description: String,
    /// Missing for types that only NumPy knows, such as complex numbers and records.
    pub(crate) ty: Option<NumberType>,
    shape: Vec<u64>,
    order: Order,
    pub(super) origin: Option<Origin>,
    /// The file that it was read from, and the format that it had there.
    pub(super) read_from: Option<(PathBuf, FileFormat)>,
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        (&self.description, &self.shape, self.order) == (&other.description, &other.shape, other.order)
    }
}

impl Layout {
    pub(crate) fn new(ty: NumberType, shape: Vec<u64>) -> Self {
        Self {
            description: format!("'{}'", ty.numpy),
            ty: Some(ty),
            shape,
            order: Order::RowMajor,
            origin: None,
            read_from: None,
        }
    }

    pub(super) fn bytes(count: u64) -> Self {
        Self::new(NumberType::BYTE, vec![count])
    }

    /// A vector of `size` bytes, with the same type and the same place in its archive.
    pub(crate) fn flattened(self, size: usize) -> Self {
        let ty = self.ty.unwrap_or(NumberType::BYTE);
        Self {
            ty: self.ty,
            origin: self.origin,
            read_from: self.read_from,
            ..Self::new(ty, vec![(size / ty.size) as u64])
        }
    }

    /// How many elements go on a line of text: one of a vector, and one run of adjacent elements of a matrix.
    pub(crate) fn line_length(&self) -> usize {
        let run = if self.order == Order::ColumnMajor { self.shape.first() } else { self.shape.last() };
        run.filter(|_| self.shape.len() > 1).map_or(1, |&count| count.max(1) as usize)
    }

    /// What goes before the array's bytes in a file.
    pub(super) fn header(&self) -> Vec<u8> {
        let counts: Vec<_> = self.shape.iter().map(u64::to_string).collect();
        let shape = counts.join(", ") + if counts.len() == 1 { "," } else { "" };
        let order = if self.order == Order::ColumnMajor { "True" } else { "False" };
        let text = format!("{{'descr': {}, 'fortran_order': {order}, 'shape': ({shape}), }}", self.description);
        // Version 1 has 16 bits for the length, and only ASCII.
        let (version, length_size) = if text.len() < 0xff00 && text.is_ascii() { (1, 2) } else { (3, 4) };
        let prefix = MAGIC.len() + 2 + length_size;
        let length = (prefix + text.len() + 1).next_multiple_of(64) - prefix;
        let padding = " ".repeat(length - text.len() - 1) + "\n";
        [MAGIC, &[version, 0], &length.to_le_bytes()[..length_size], text.as_bytes(), padding.as_bytes()].concat()
    }

    /// NumPy's letter for the kind of a plain number, and its bytes. Records, strings and dates have none.
    fn number(&self) -> Option<(char, usize)> {
        let code = self.description.strip_prefix('\'')?.strip_suffix('\'')?.get(1..)?;
        let kind = code.chars().next().filter(|kind| "biufc".contains(*kind))?;
        Some((kind, code[1..].parse().ok().filter(|&size| size > 0)?))
    }
}

/// Reads an array. Its data comes back little-endian, and in the order that is `wanted`.
pub(super) fn read(file: &[u8], wanted: Option<Order>) -> Result<(Layout, Cow<'_, [u8]>), String> {
    let (mut layout, data) = file.strip_prefix(MAGIC).and_then(parse).ok_or("its NumPy header is damaged")?;
    let count = layout.shape.iter().fold(1u64, |count, &length| count.saturating_mul(length));
    let size_fits = match layout.number() {
        Some((_, size)) => count.saturating_mul(size as u64) == data.len() as u64,
        None => (data.len() as u64).is_multiple_of(count),
    };
    if layout.description.contains("|O") {
        return Err("the array holds Python objects; save numbers, or use numpy.savez for several arrays".into());
    } else if !size_fits {
        return Err("its size does not match the shape in its NumPy header".into());
    }

    let mut data = Cow::Borrowed(data);
    if layout.description.contains("'>") {
        let (kind, size) = layout.number().ok_or("it has big-endian fields; save it with little-endian ones")?;
        let swapped_size = if kind == 'c' { size.div_ceil(2) } else { size };
        data.to_mut().chunks_mut(swapped_size).for_each(<[u8]>::reverse);
        layout.description = layout.description.replace('>', "<");
    }
    layout.ty = NumberType::from_numpy(layout.description.trim_matches('\''));

    let order_matters = !data.is_empty() && layout.shape.iter().filter(|&&length| length > 1).count() > 1;
    match wanted {
        None if order_matters && layout.order == Order::ColumnMajor => {
            return Err(
                "the array is stored in Fortran order, as a transposed one is; add #order=C to the name to pass \
                        it row by row, or #order=F to pass it column by column"
                    .into(),
            );
        }
        Some(order) if order_matters && order != layout.order => {
            data = reorder(&data, data.len() / count as usize, &layout).into();
            layout.order = order;
        }
        _ => {}
    }
    Ok((layout, data))
}

/// The elements, of `size` bytes each, in the order that `layout` does not have.
fn reorder(data: &[u8], size: usize, layout: &Layout) -> Vec<u8> {
    let mut lengths: Vec<usize> = layout.shape.iter().map(|&length| length as usize).filter(|&it| it > 1).collect();
    if layout.order == Order::RowMajor {
        lengths.reverse();
    }
    // The axes now go from the fastest in `data` to the slowest, which is the fastest in the result.
    let strides = lengths.iter().scan(size, |stride, length| Some(std::mem::replace(stride, *stride * length)));
    let axes: Vec<(usize, usize)> = lengths.iter().copied().zip(strides).collect();
    let mut result = Vec::with_capacity(data.len());
    append_by_axes(&mut result, data, size, &axes);
    result
}

/// Appends the elements from the start of `data` on. Each axis is a length and a stride, and the last changes fastest.
fn append_by_axes(result: &mut Vec<u8>, data: &[u8], size: usize, axes: &[(usize, usize)]) {
    match axes {
        [] => result.extend_from_slice(&data[..size]),
        [(length, stride), rest @ ..] => {
            (0..*length).for_each(|index| append_by_axes(result, &data[index * stride..], size, rest));
        }
    }
}

fn parse(file: &[u8]) -> Option<(Layout, &[u8])> {
    let (&[version, _], rest) = file.split_first_chunk()?;
    let (length, rest) = rest.split_at_checked(if version == 1 { 2 } else { 4 })?;
    let (header, data) =
        rest.split_at_checked(length.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))?;
    let header = String::from_utf8_lossy(header).replace('"', "'");
    let value = |key: &str| Some(header.rsplit_once(&format!("'{key}':"))?.1.trim_start());
    let description = value("descr")?;
    let end =
        if description.starts_with('[') { description.rfind(']')? } else { description.get(1..)?.find('\'')? + 1 };
    let description = description[..=end].to_owned();
    // Python 2 wrote `3L`.
    let counts =
        value("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(|it| it.trim().trim_end_matches('L'));
    let shape = counts.filter(|count| !count.is_empty()).map(|count| count.parse().ok()).collect::<Option<_>>()?;
    let order = if value("fortran_order")?.starts_with("True") { Order::ColumnMajor } else { Order::RowMajor };
    Some((Layout { description, ty: None, shape, order, origin: None, read_from: None }, data))
}
