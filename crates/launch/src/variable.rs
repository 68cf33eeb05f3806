//! [`Assignment`]s and [`Dump`]s for a GPU that is not a [`Session`](crate::Session)'s, such as a running program's.

use std::path::Path;

use wavetap_object::NumberType;

use crate::argument::{Contents, Kind};
use crate::array::Layout;
use crate::buffers::measure;
use crate::output::file_of;
use crate::{Argument, Assignment, Dump, Error, Output};

/// The value of an [`Assignment`], before its buffers have addresses.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Value {
    /// Its bytes, with zeros for each address.
    pub bytes: Vec<u8>,
    /// The buffers that it points to.
    pub buffers: Vec<Pointee>,
    /// Whether it is a lone `in:FILE`, whose contents fill a variable that is no pointer.
    pub may_fill: bool,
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

    /// Reads the files that the value names, and lays it out.
    pub fn value(&self) -> Result<Value, Error> {
        let may_fill = matches!(self.value.kind, Kind::Buffer { contents: Contents::File(_), result: None });
        let mut value = Value { may_fill, ..Value::default() };
        value.append(&self.value).map(|()| value)
    }
}

impl Value {
    fn append(&mut self, argument: &Argument) -> Result<(), Error> {
        let (size, align) = measure(argument);
        let offset = self.bytes.len().next_multiple_of(align);
        self.bytes.resize(offset, 0);
        match &argument.kind {
            Kind::Scalar(bytes) | Kind::Bytes(bytes) => self.bytes.extend(bytes),
            Kind::Null => {}
            Kind::Lds(_) => return Err(Error::Variable("lds: is only for a kernel's arguments".into())),
            Kind::Struct(members) => members.iter().try_for_each(|member| self.append(member))?,
            Kind::Buffer { contents, result } => {
                let (size, layout, data) = match contents {
                    Contents::File(file) => {
                        file.with_data(|layout, data| Ok((data.len() as u64, layout, data.into())))?
                    }
                    Contents::Zeros { size, layout } => (*size, layout.clone(), Vec::new()),
                };
                let result = result.clone().map(|path| Output { path, layout, bytes: Vec::new() });
                self.buffers.push(Pointee { offset, size, data, result });
            }
        }
        self.bytes.resize(offset + size, 0);
        Ok(())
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

    /// What to save or print for a variable that holds `bytes`.
    pub fn output(&self, bytes: Vec<u8>) -> Result<Output, Error> {
        Ok(Output { path: self.file.clone(), layout: self.layout(bytes.len() as u64)?, bytes })
    }

    pub(crate) fn layout(&self, size: u64) -> Result<Option<Layout>, Error> {
        let Self { symbol, file, ty } = self;
        // A variable that is as small as an integer most likely is one.
        let ty = ty.or_else(|| NumberType::unsigned(size as usize).filter(|_| file_of(file).is_none()));
        if let Some(ty) = ty.filter(|ty| !size.is_multiple_of(ty.size as u64)) {
            return Err(Error::Variable(format!("{symbol} has {size} bytes, which is no whole number of {ty}")));
        }
        Ok(ty.map(|ty| Layout::new(ty, vec![size / ty.size as u64])))
    }
}

impl Output {
    /// The same output with other contents, and another name. Several copies make one flat array.
    #[must_use]
    pub fn with_copies(self, path: &Path, copies: &[Vec<u8>]) -> Self {
        let bytes = copies.concat();
        let flatten = |layout: Layout| if copies.len() > 1 { layout.flattened(bytes.len()) } else { layout };
        let layout = self.layout.map(flatten);
        Self { path: path.to_owned(), layout, bytes }
    }
}
