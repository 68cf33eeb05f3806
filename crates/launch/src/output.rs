//! What a launch leaves behind.

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::array::{self, Layout};

/// The final contents of a buffer or a device variable. It displays as numbers, or in hexadecimal if it has no type.
#[derive(Clone, Debug)]
pub struct Output {
    pub(crate) path: PathBuf,
    pub(crate) layout: Option<Layout>,
    pub(crate) bytes: Vec<u8>,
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

    /// Writes what belongs in its file: a NumPy array if the name ends in `.npy` or `.npz`, and otherwise the bytes alone.
    pub fn write_to(&self, file: &mut dyn Write) -> io::Result<()> {
        array::write(file, &self.path, self.layout.as_ref(), &self.bytes)
    }
}

/// `-` stands for no file.
pub(crate) fn file_of(path: &Path) -> Option<&Path> {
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
