//! The files that arguments name, so that a command can check them against its other inputs and outputs.

use std::path::Path;

use super::argument::{Argument, Assignment, Contents};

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
    pub fn files(&self) -> impl Iterator<Item = BufferFiles<'_>> {
        self.buffers().map(|(_, _, buffer)| {
            let input = if let Contents::File(file) = &buffer.contents { Some(file.path.as_path()) } else { None };
            BufferFiles { input, result: buffer.result.as_deref() }
        })
    }
}

impl Assignment {
    /// The files of each buffer in the value.
    pub fn files(&self) -> impl Iterator<Item = BufferFiles<'_>> {
        self.value.files()
    }
}
