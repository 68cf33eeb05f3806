//! The bytes that stand for an argument, laid out as a C compiler would.

use std::path::Path;

use wavetap_object::NumberType;

use super::argument::{Argument, ArgumentValue, Buffer, Contents};
use super::array::Layout;
use super::error::Error;
use super::host_array::HostArray;
use super::output::Output;

/// What a [`Buffer`] holds when the kernel starts.
#[derive(Debug)]
#[non_exhaustive]
pub struct BufferContents<'a> {
    /// The buffer's size in bytes.
    pub size: u64,
    /// Its first bytes. The rest are zero.
    pub data: &'a [u8],
    /// If it is filled from a NumPy array of plain numbers, that file and the type of the numbers.
    pub array: Option<(&'a Path, NumberType)>,
    /// How it is to be saved afterwards, if it is. This holds no bytes yet.
    pub result: Option<Output>,
}

impl Buffer {
    /// Calls `then` with the buffer's initial contents. They are only lent, so that a large file need not be copied.
    pub fn with_contents<T>(&self, then: impl FnOnce(BufferContents<'_>) -> T) -> Result<T, Error> {
        let result =
            |layout: Option<Layout>| self.result.clone().map(|path| Output { path, layout, bytes: Vec::new() });
        match &self.contents {
            Contents::Zeros { size, layout } => {
                Ok(then(BufferContents { size: *size, data: &[], array: None, result: result(layout.clone()) }))
            }
            Contents::File(file) => file.with_data(|layout, data| {
                let array = layout.as_ref().and_then(|layout| Some((file.path.as_path(), layout.ty?)));
                then(BufferContents { size: data.len() as u64, data, array, result: result(layout) })
            }),
        }
    }
}

impl Argument {
    /// Its size in bytes, with a struct's padding.
    pub fn size(&self) -> usize {
        match self.value() {
            ArgumentValue::Scalar(bytes) | ArgumentValue::Bytes(bytes) => bytes.len(),
            ArgumentValue::Null | ArgumentValue::Buffer(_) | ArgumentValue::Array(_) => 8,
            ArgumentValue::Lds(_) => 4,
            // An empty struct of C++ takes one byte.
            ArgumentValue::Struct(members) => Self::lay_out(members).1.next_multiple_of(self.alignment()).max(1),
        }
    }

    fn alignment(&self) -> usize {
        match self.value() {
            ArgumentValue::Bytes(_) => 1,
            ArgumentValue::Struct(members) => members.iter().map(Self::alignment).max().unwrap_or(1),
            _ => self.size(),
        }
    }

    /// The offsets that these would have as the members of a struct, and the end of the last one.
    pub fn lay_out(members: &[Self]) -> (Vec<usize>, usize) {
        let (mut offsets, mut end) = (Vec::new(), 0usize);
        for member in members {
            let offset = end.next_multiple_of(member.alignment());
            offsets.push(offset);
            end = offset + member.size();
        }
        (offsets, end)
    }

    /// Each scalar, buffer and so on in the argument, with its offset. Only a struct has several.
    fn fields(&self) -> Vec<(usize, &Self)> {
        match self.value() {
            ArgumentValue::Struct(members) => Self::lay_out(members).0.into_iter().zip(members).collect(),
            _ => vec![(0, self)],
        }
    }

    /// Its bytes, with zeros where the addresses of its [buffers](Self::buffers) and [arrays](Self::arrays) go.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.size()];
        for (offset, field) in self.fields() {
            if let ArgumentValue::Scalar(value) | ArgumentValue::Bytes(value) = field.value() {
                bytes[offset..][..value.len()].copy_from_slice(value);
            }
        }
        bytes
    }

    /// Each buffer in the argument, with the offset of its address and the text that describes it.
    pub fn buffers(&self) -> impl Iterator<Item = (usize, &Self, &Buffer)> {
        self.fields().into_iter().filter_map(|(offset, field)| match field.value() {
            ArgumentValue::Buffer(buffer) => Some((offset, field, buffer)),
            _ => None,
        })
    }

    /// Each of the caller's arrays in the argument, with the offset of its address.
    pub fn arrays(&self) -> impl Iterator<Item = (usize, &HostArray)> {
        self.fields().into_iter().filter_map(|(offset, field)| match field.value() {
            ArgumentValue::Array(array) => Some((offset, array)),
            _ => None,
        })
    }
}
