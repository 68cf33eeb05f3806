//! The contents of a buffer or a device variable after a kernel has run, to be saved or printed.

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::array::{self, Layout};

/// The final contents of a buffer or a device variable. It displays as numbers, or in hexadecimal if it has no type.
#[derive(Clone, Debug)]
pub struct Output {
    pub(super) path: PathBuf,
    pub(super) layout: Option<Layout>,
    pub(super) bytes: Vec<u8>,
}

impl Output {
    /// The file that it is meant for; none if it is meant to be printed.
    pub fn path(&self) -> Option<&Path> {
        file_of(&self.path)
    }

    /// The bytes as the kernel left them.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same output with these contents.
    #[must_use]
    pub fn with_bytes(self, bytes: Vec<u8>) -> Self {
        Self { bytes, ..self }
    }

    /// The same output with another name, and with the contents of each copy that a program has of the variable.
    /// Several copies make one flat array.
    #[must_use]
    pub fn with_copies(self, path: &Path, copies: &[Vec<u8>]) -> Self {
        let bytes = copies.concat();
        let flatten = |layout: Layout| if copies.len() > 1 { layout.flattened(bytes.len()) } else { layout };
        Self { path: path.to_owned(), layout: self.layout.map(flatten), bytes }
    }

    /// Writes what belongs in its file: a NumPy array if the name ends in `.npy` or `.npz`, and otherwise the bytes alone.
    pub fn write_to(&self, file: &mut dyn Write) -> io::Result<()> {
        array::write(file, &self.path, self.layout.as_ref(), &self.bytes)
    }
}

/// `-` stands for no file.
pub(super) fn file_of(path: &Path) -> Option<&Path> {
    Some(path).filter(|path| path.as_os_str() != "-")
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((layout, ty)) = self.layout.as_ref().and_then(|layout| Some((layout, layout.ty?))) else {
            return self
                .bytes
                .chunks(16)
                .try_for_each(|line| writeln!(f, "{}", line.chunks(1).map(hex::encode).collect::<Vec<_>>().join(" ")));
        };
        self.bytes.chunks(layout.line_length().saturating_mul(ty.size)).try_for_each(|line| {
            writeln!(f, "{}", line.chunks(ty.size).map(|number| ty.show(number)).collect::<Vec<_>>().join(" "))
        })
    }
}
