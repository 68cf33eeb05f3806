//! What `--set` writes to a device variable, and what `--dump` makes of one.

use std::path::Path;

use wavetap_object::NumberType;

use super::argument::{Argument, ArgumentValue, Assignment, Buffer, Contents, Dump};
use super::array::Layout;
use super::error::Error;
use super::output::{Output, file_of};

/// The value of an [`Assignment`] with its files read, before its buffers have addresses.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Value {
    /// Its bytes, with zeros for each address.
    pub bytes: Vec<u8>,
    /// The buffers that it points to.
    pub buffers: Vec<Pointee>,
    /// Whether it is a lone `in:FILE`, whose contents fill a variable that is no pointer.
    pub is_lone_input: bool,
}

/// A buffer that a [`Value`] points to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pointee {
    /// Where its address goes in the value.
    pub offset: usize,
    /// Its length.
    pub size: u64,
    /// What it starts with; the rest is zero.
    pub data: Vec<u8>,
    /// How it is saved afterwards, if it is. This holds no bytes yet.
    pub result: Option<Output>,
}

impl Assignment {
    /// The variable's name.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// What the variable is set to. Fails for what only a kernel's argument can be.
    pub fn argument(&self) -> Result<&Argument, Error> {
        if matches!(self.value.value(), ArgumentValue::Lds(_)) { Err(Error::LdsInVariable) } else { Ok(&self.value) }
    }

    /// The buffer, if the value is a lone `in:FILE`. A variable of 8 bytes is taken for a pointer and gets that
    /// buffer's address. Any other variable is filled with its contents.
    pub fn lone_input(&self) -> Option<&Buffer> {
        match self.value.value() {
            ArgumentValue::Buffer(buffer @ Buffer { contents: Contents::File(_), result: None }) => Some(buffer),
            _ => None,
        }
    }

    /// Reads the files that the value names, for a variable in another process.
    pub fn value(&self) -> Result<Value, Error> {
        let argument = self.argument()?;
        let buffers = argument.buffers().map(|(offset, _, buffer)| {
            buffer.with_contents(|it| Pointee { offset, size: it.size, data: it.data.to_vec(), result: it.result })
        });
        let buffers = buffers.collect::<Result<_, _>>()?;
        Ok(Value { bytes: argument.bytes(), buffers, is_lone_input: self.lone_input().is_some() })
    }
}

impl Dump {
    /// The variable's name.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// The file that it goes to; `-` to print it.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// How a variable of `size` bytes is saved or printed. The result holds no bytes yet.
    pub fn empty_output(&self, size: u64) -> Result<Output, Error> {
        // A variable that is as small as an integer most likely is one.
        let guess = || NumberType::unsigned(size as usize).filter(|_| file_of(&self.file).is_none());
        let layout = match self.ty.or_else(guess) {
            Some(element) if !size.is_multiple_of(element.size as u64) => {
                return Err(Error::PartialElement { symbol: self.symbol.clone(), size, element });
            }
            element => element.map(|element| Layout::new(element, vec![size / element.size as u64])),
        };
        Ok(Output { path: self.file.clone(), layout, bytes: Vec::new() })
    }
}
