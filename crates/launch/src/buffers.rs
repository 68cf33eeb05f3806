//! The guest memory that a launch allocates, and what to call it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wavetap_emu::{Memory, Protection};
use wavetap_object::NumberType;

use crate::argument::{Argument, Contents, Kind};
use crate::array::{InputFile, Layout};
use crate::{Error, Output};

/// A range that is saved after the launch.
struct Saved {
    range: Range<u64>,
    path: PathBuf,
    layout: Option<Layout>,
}

pub(crate) struct Buffers {
    pub(crate) memory: Arc<Memory>,
    names: Vec<(Range<u64>, String)>,
    saved: Vec<Saved>,
    /// The type of each array that was read, by the file as the user wrote it.
    pub(crate) array_types: Vec<(InputFile, NumberType)>,
}

/// The size and alignment of an argument, as C has them.
pub(crate) fn measure(argument: &Argument) -> (usize, usize) {
    match &argument.kind {
        Kind::Scalar(bytes) => (bytes.len(), bytes.len()),
        Kind::Bytes(bytes) => (bytes.len(), 1),
        Kind::Null | Kind::Buffer { .. } => (8, 8),
        Kind::Lds(_) => (4, 4),
        Kind::Struct(members) => {
            let add =
                |(end, most): (usize, usize), (size, align)| (end.next_multiple_of(align) + size, most.max(align));
            let (end, align) = members.iter().map(measure).fold((0, 1), add);
            // An empty struct of C++ takes one byte.
            (end.next_multiple_of(align).max(1), align)
        }
    }
}

impl Buffers {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        Self { memory, names: Vec::new(), saved: Vec::new(), array_types: Vec::new() }
    }

    /// Allocates `size` bytes that start with `data`.
    pub(crate) fn allocate(
        &mut self,
        name: String,
        size: u64,
        data: &[u8],
        protection: Protection,
    ) -> Result<u64, Error> {
        let address = self.memory.allocate(size, protection)?;
        self.memory.write(address, data)?;
        self.names.push((address..address + size, name));
        Ok(address)
    }

    /// The bytes of a value, with any buffers in it allocated. `owner` says whose they are.
    pub(crate) fn encode(&mut self, argument: &Argument, owner: &str) -> Result<Vec<u8>, Error> {
        let mut bytes = match &argument.kind {
            Kind::Scalar(bytes) | Kind::Bytes(bytes) => bytes.clone(),
            Kind::Null | Kind::Lds(_) => Vec::new(),
            Kind::Buffer { contents, result } => {
                self.buffer(format!("{owner} ({argument})"), contents, result.as_deref())?.to_le_bytes().to_vec()
            }
            Kind::Struct(members) => {
                let mut bytes = Vec::new();
                for member in members {
                    bytes.resize(bytes.len().next_multiple_of(measure(member).1), 0);
                    bytes.extend(self.encode(member, owner)?);
                }
                bytes
            }
        };
        bytes.resize(measure(argument).0, 0);
        Ok(bytes)
    }

    fn buffer(&mut self, name: String, contents: &Contents, result: Option<&Path>) -> Result<u64, Error> {
        let mut fill = |size, layout: Option<Layout>, data: &[u8]| {
            if let (Contents::File(file), Some(ty)) = (contents, layout.as_ref().and_then(|layout| layout.ty)) {
                self.array_types.push((file.clone(), ty));
            }
            let address = self.allocate(name.clone(), size, data, Protection::ReadWrite)?;
            if let Some(path) = result {
                self.save(address..address + size, path, layout);
            }
            Ok(address)
        };
        match contents {
            Contents::File(file) => file.with_data(|layout, data| fill(data.len() as u64, layout, data)),
            Contents::Zeros { size, layout } => fill(*size, layout.clone(), &[]),
        }
    }

    pub(crate) fn save(&mut self, range: Range<u64>, path: &Path, layout: Option<Layout>) {
        self.saved.push(Saved { range, path: path.to_owned(), layout });
    }

    pub(crate) fn read(&self, range: &Range<u64>) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.memory.read(range.start, &mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn outputs(&self) -> Result<Vec<Output>, Error> {
        let output = |saved: &Saved| {
            Ok(Output { path: saved.path.clone(), layout: saved.layout.clone(), bytes: self.read(&saved.range)? })
        };
        self.saved.iter().map(output).collect()
    }

    /// Says where an address is, relative to the nearest buffer that an index could have led from.
    pub(crate) fn describe(&self, address: u64) -> Option<String> {
        let (range, name) = self.names.iter().min_by_key(|(range, _)| range.start.abs_diff(address))?;
        let (offset, size) = (address.wrapping_sub(range.start) as i64, range.end - range.start);
        (offset.unsigned_abs() < size + (1 << 35)).then(|| format!("offset {offset} in {name}, which has {size} bytes"))
    }
}
