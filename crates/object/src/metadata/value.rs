//! Metadata as a tree that can be changed and written back.

use rmp::encode::{self, ByteBuf};

use super::msgpack::{Decoder, Token};
use crate::bytes::lossy_text;
use crate::limits::MAX_METADATA_DEPTH;
use crate::{Error, Result};

/// A node of metadata.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// No value.
    Nil,
    /// True or false.
    Bool(bool),
    /// An integer stored without a sign.
    Unsigned(u64),
    /// An integer stored with a sign.
    Signed(i64),
    /// A float.
    Float(f64),
    /// Text.
    String(String),
    /// Bytes.
    Binary(Vec<u8>),
    /// A list.
    Array(Vec<Value>),
    /// Keys and values, in the order of the file.
    Map(Vec<(Value, Value)>),
}

impl Value {
    /// Decodes the MessagePack value at the start of `bytes`.
    pub fn from_msgpack(bytes: &[u8]) -> Result<Self> {
        Self::from_msgpack_at(bytes, 0)
    }

    pub(crate) fn from_msgpack_at(bytes: &[u8], offset: u64) -> Result<Self> {
        Self::decode(&mut Decoder::new(bytes, offset), 0)
    }

    /// Copies a note's MessagePack, and lets `edit` change each kernel's record. Records are decoded one at a time, to
    /// save memory.
    pub(crate) fn edit_kernels(bytes: &[u8], offset: u64, mut edit: impl FnMut(&mut Self)) -> Result<Vec<u8>> {
        let (mut decoder, mut out) = (Decoder::new(bytes, offset), ByteBuf::with_capacity(bytes.len()));
        let keys = decoder.map()?;
        let Ok(_) = encode::write_map_len(&mut out, keys as u32);
        for _ in 0..keys {
            let key = Self::decode(&mut decoder, 1)?;
            key.encode(&mut out);
            if key.as_str() != Some("amdhsa.kernels") {
                out.as_mut_vec().extend(decoder.skip()?);
                continue;
            }
            let kernels = decoder.array()?;
            let Ok(_) = encode::write_array_len(&mut out, kernels as u32);
            for _ in 0..kernels {
                let mut record = Self::decode(&mut decoder, 2)?;
                edit(&mut record);
                record.encode(&mut out);
            }
        }
        Ok(out.into_vec())
    }

    pub(super) fn check_depth(depth: usize) -> Result<()> {
        if depth <= MAX_METADATA_DEPTH {
            return Ok(());
        }
        Err(Error::Limit(format!("the metadata nests beyond the limit of {MAX_METADATA_DEPTH} levels")))
    }

    fn decode(decoder: &mut Decoder<'_>, depth: usize) -> Result<Self> {
        Self::check_depth(depth)?;
        let token = decoder.token()?;
        let mut child = || Self::decode(decoder, depth + 1);
        Ok(match token {
            Token::Nil => Self::Nil,
            Token::Bool(flag) => Self::Bool(flag),
            Token::Unsigned(number) => Self::Unsigned(number),
            Token::Signed(number) => Self::Signed(number),
            Token::Float(number) => Self::Float(number),
            Token::String(bytes) => Self::String(lossy_text(bytes).into_owned()),
            Token::Binary(bytes) => Self::Binary(bytes.to_vec()),
            Token::Array(length) => Self::Array(repeat(length, child)?),
            Token::Map(length) => Self::Map(repeat(length, || Ok((child()?, child()?)))?),
        })
    }

    /// Encodes the tree as MessagePack, each value in its shortest form.
    pub fn to_msgpack(&self) -> Vec<u8> {
        let mut bytes = ByteBuf::new();
        self.encode(&mut bytes);
        bytes.into_vec()
    }

    fn encode(&self, out: &mut ByteBuf) {
        match self {
            Self::Nil => _ = encode::write_nil(out),
            Self::Bool(flag) => _ = encode::write_bool(out, *flag),
            Self::Unsigned(number) => _ = encode::write_uint(out, *number),
            Self::Signed(number) => _ = encode::write_sint(out, *number),
            Self::Float(number) => _ = encode::write_f64(out, *number),
            Self::String(text) => _ = encode::write_str(out, text),
            Self::Binary(bytes) => _ = encode::write_bin(out, bytes),
            Self::Array(items) => {
                let Ok(_) = encode::write_array_len(out, items.len() as u32);
                items.iter().for_each(|item| item.encode(out));
            }
            Self::Map(pairs) => {
                let Ok(_) = encode::write_map_len(out, pairs.len() as u32);
                pairs.iter().flat_map(|(key, value)| [key, value]).for_each(|item| item.encode(out));
            }
        }
    }

    /// The value of `key`, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_map()?.iter().find(|pair| pair.0.as_str() == Some(key)).map(|pair| &pair.1)
    }

    /// Like [`Self::get`], for changing the value.
    fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Self::Map(pairs) = self else { return None };
        pairs.iter_mut().find(|pair| pair.0.as_str() == Some(key)).map(|pair| &mut pair.1)
    }

    /// Sets `key` in a map, keeping sorted keys sorted. Any other value becomes a map first.
    pub fn insert(&mut self, key: &str, value: impl Into<Self>) {
        if let Some(slot) = self.get_mut(key) {
            *slot = value.into();
        } else if let Self::Map(pairs) = self {
            let index = pairs.iter().position(|pair| pair.0.as_str() > Some(key)).unwrap_or(pairs.len());
            pairs.insert(index, (key.into(), value.into()));
        } else {
            *self = Self::Map(vec![(key.into(), value.into())]);
        }
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// An integer that fits in 64 bits without a sign.
    pub fn as_u64(&self) -> Option<u64> {
        match *self {
            Self::Unsigned(number) => Some(number),
            Self::Signed(number) => number.try_into().ok(),
            _ => None,
        }
    }

    /// An integer that fits in 32 bits without a sign.
    pub fn as_u32(&self) -> Option<u32> {
        self.as_u64()?.try_into().ok()
    }

    /// The items of an array.
    pub fn as_array(&self) -> Option<&[Self]> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    /// The pairs of a map.
    pub fn as_map(&self) -> Option<&[(Self, Self)]> {
        if let Self::Map(pairs) = self { Some(pairs) } else { None }
    }

    /// Merges in the metadata of another note. Its kernels and `printf` formats are appended, and other keys keep their
    /// first value.
    pub(crate) fn merge(&mut self, other: Self) {
        let Self::Map(pairs) = other else { return };
        for (key, value) in pairs {
            let Some(key) = key.as_str() else { continue };
            let is_list = matches!(key, "amdhsa.kernels" | "amdhsa.printf" | "Kernels" | "Printf");
            match (self.get_mut(key), value) {
                (Some(Self::Array(items)), Self::Array(more)) if is_list => items.extend(more),
                (None, value) => self.insert(key, value),
                _ => {}
            }
        }
    }
}

/// Collects `length` items. That length comes from the file and may be false, so only a little room is reserved in
/// advance.
fn repeat<T>(length: u64, mut next: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let mut items = Vec::with_capacity(length.min(64) as usize);
    for _ in 0..length {
        items.push(next()?);
    }
    Ok(items)
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<u32> for Value {
    fn from(number: u32) -> Self {
        Self::Unsigned(number.into())
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Unsigned(number)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}
