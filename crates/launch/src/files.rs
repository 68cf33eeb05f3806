//! The files that arguments name.

use std::path::Path;

use crate::argument::{Contents, Kind};
use crate::{Argument, Assignment};

/// The files of one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferFiles<'a> {
    /// The file that fills it.
    pub input: Option<&'a Path>,
    /// The file that it is saved to; `-` if it is printed.
    pub result: Option<&'a Path>,
}

impl Argument {
    /// The files of each buffer in the argument.
    pub fn files(&self) -> Vec<BufferFiles<'_>> {
        match &self.kind {
            Kind::Buffer { contents, result } => {
                let input = if let Contents::File(file) = contents { Some(file.path.as_path()) } else { None };
                vec![BufferFiles { input, result: result.as_deref() }]
            }
            Kind::Struct(members) => members.iter().flat_map(Self::files).collect(),
            _ => Vec::new(),
        }
    }
}

impl Assignment {
    /// The files of each buffer in the value.
    pub fn files(&self) -> Vec<BufferFiles<'_>> {
        self.value.files()
    }
}
