//! The MessagePack metadata of versions 3 and later, read in place.

use std::borrow::Cow;

use rmp::Marker;

use super::{Access, AddressSpace, Argument, ArgumentKind, Arguments, KernelKind, KernelMetadata};
use crate::bytes::{Reader, lossy_text};
use crate::{Error, Result};

/// A scalar, or the start of a container with its length.
pub(super) enum Token<'a> {
    Nil,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    String(&'a [u8]),
    Binary(&'a [u8]),
    Array(u64),
    Map(u64),
}

pub(super) struct Decoder<'a>(Reader<'a>);

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8], offset: u64) -> Self {
        Self(Reader::new(bytes, offset, "the metadata"))
    }

    pub fn offset(&self) -> u64 {
        self.0.offset()
    }

    fn big_endian(&mut self, size: u64) -> Result<u64> {
        Ok(self.0.take(size)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn length_prefixed(&mut self, size: u64) -> Result<&'a [u8]> {
        let length = self.big_endian(size)?;
        self.0.take(length)
    }

    /// Reads the next token. Most of the time of `wavetap kernels` is spent here, and a call costs more than decoding a
    /// short string or number does, so those are always inlined.
    #[inline(always)]
    pub fn token(&mut self) -> Result<Token<'a>> {
        Ok(match Marker::from_u8(self.0.u8()?) {
            Marker::FixStr(length) => Token::String(self.0.take(length.into())?),
            Marker::FixPos(number) => Token::Unsigned(number.into()),
            Marker::FixMap(length) => Token::Map(length.into()),
            other => self.rare_token(other)?,
        })
    }

    #[inline(never)]
    fn rare_token(&mut self, marker: Marker) -> Result<Token<'a>> {
        Ok(match marker {
            Marker::Null => Token::Nil,
            Marker::False => Token::Bool(false),
            Marker::True => Token::Bool(true),
            Marker::U8 => Token::Unsigned(self.big_endian(1)?),
            Marker::U16 => Token::Unsigned(self.big_endian(2)?),
            Marker::U32 => Token::Unsigned(self.big_endian(4)?),
            Marker::U64 => Token::Unsigned(self.big_endian(8)?),
            Marker::FixNeg(number) => Token::Signed(number.into()),
            Marker::I8 => Token::Signed((self.big_endian(1)? as i8).into()),
            Marker::I16 => Token::Signed((self.big_endian(2)? as i16).into()),
            Marker::I32 => Token::Signed((self.big_endian(4)? as i32).into()),
            Marker::I64 => Token::Signed(self.big_endian(8)? as i64),
            Marker::F32 => Token::Float(f32::from_be_bytes(self.0.array()?).into()),
            Marker::F64 => Token::Float(f64::from_be_bytes(self.0.array()?)),
            Marker::Str8 => Token::String(self.length_prefixed(1)?),
            Marker::Str16 => Token::String(self.length_prefixed(2)?),
            Marker::Str32 => Token::String(self.length_prefixed(4)?),
            Marker::Bin8 => Token::Binary(self.length_prefixed(1)?),
            Marker::Bin16 => Token::Binary(self.length_prefixed(2)?),
            Marker::Bin32 => Token::Binary(self.length_prefixed(4)?),
            Marker::FixArray(length) => Token::Array(length.into()),
            Marker::Array16 => Token::Array(self.big_endian(2)?),
            Marker::Array32 => Token::Array(self.big_endian(4)?),
            Marker::Map16 => Token::Map(self.big_endian(2)?),
            Marker::Map32 => Token::Map(self.big_endian(4)?),
            other => {
                let reason = format!("the metadata has the unexpected type byte {:#x}", other.to_u8());
                return Err(Error::malformed(self.offset() - 1, reason));
            }
        })
    }

    /// Passes over one value, and returns its bytes.
    pub fn skip(&mut self) -> Result<&'a [u8]> {
        let start = self.0.rest();
        let mut pending: u64 = 1;
        while pending != 0 {
            pending = (pending - 1).saturating_add(match self.token()? {
                Token::Array(length) => length,
                Token::Map(length) => 2 * length,
                _ => 0,
            });
        }
        Ok(&start[..start.len() - self.0.rest().len()])
    }

    #[inline]
    fn expect<T>(&mut self, what: &str, pick: impl FnOnce(Token<'a>) -> Option<T>) -> Result<T> {
        let offset = self.offset();
        pick(self.token()?).ok_or_else(|| Error::malformed(offset, format!("expected {what} in the metadata")))
    }

    pub fn map(&mut self) -> Result<u64> {
        self.expect("a map", |token| if let Token::Map(length) = token { Some(length) } else { None })
    }

    pub fn array(&mut self) -> Result<u64> {
        self.expect("an array", |token| match token {
            Token::Array(length) => Some(length),
            Token::Nil => Some(0),
            _ => None,
        })
    }

    fn key(&mut self) -> Result<&'a [u8]> {
        self.expect("a string", |token| if let Token::String(bytes) = token { Some(bytes) } else { None })
    }

    fn string(&mut self) -> Result<Cow<'a, str>> {
        self.key().map(lossy_text)
    }

    /// Reads a name, or gives `None` if the value is not a string. The assembler stores a name such as `y` or `1` as a
    /// boolean or a number.
    fn name(&mut self) -> Result<Option<Cow<'a, str>>> {
        let offset = self.offset();
        Ok(Self::new(self.skip()?, offset).string().ok())
    }

    fn number(&mut self) -> Result<u32> {
        self.expect("a number of 32 bits", |token| match token {
            Token::Unsigned(number) => number.try_into().ok(),
            Token::Signed(number) => number.try_into().ok(),
            Token::Bool(flag) => Some(flag.into()),
            _ => None,
        })
    }
}

pub(super) fn kernels(bytes: &[u8], offset: u64) -> Result<Vec<KernelMetadata<'_>>> {
    let mut decoder = Decoder::new(bytes, offset);
    let mut kernels = Vec::new();
    for _ in 0..decoder.map()? {
        if decoder.key()? == b"amdhsa.kernels" {
            for _ in 0..decoder.array()? {
                kernels.push(kernel(&mut decoder)?);
            }
        } else {
            decoder.skip()?;
        }
    }
    Ok(kernels)
}

fn kernel<'a>(decoder: &mut Decoder<'a>) -> Result<KernelMetadata<'a>> {
    let mut kernel = KernelMetadata::default();
    for _ in 0..decoder.map()? {
        match decoder.key()? {
            b".args" => {
                let offset = decoder.offset();
                kernel.arguments = Arguments::Encoded(decoder.skip()?, offset);
            }
            b".name" => kernel.name = decoder.string()?,
            b".symbol" => kernel.symbol = decoder.string()?,
            b".language" => kernel.language = decoder.name()?,
            b".kernarg_segment_size" => kernel.kernarg_size = decoder.number()?,
            b".kernarg_segment_align" => kernel.kernarg_align = decoder.number()?,
            b".group_segment_fixed_size" => kernel.lds_size = decoder.number()?,
            b".private_segment_fixed_size" => kernel.scratch_size = decoder.number()?,
            b".uses_dynamic_stack" => kernel.uses_dynamic_stack = decoder.number()? != 0,
            b".kind" => match decoder.name()?.as_deref() {
                Some("init") => kernel.kind = KernelKind::Constructors,
                Some("fini") => kernel.kind = KernelKind::Destructors,
                _ => {}
            },
            b".sgpr_count" => kernel.sgprs = Some(decoder.number()?),
            b".vgpr_count" => kernel.vgprs = Some(decoder.number()?),
            b".agpr_count" => kernel.agprs = Some(decoder.number()?),
            b".sgpr_spill_count" => kernel.sgpr_spills = decoder.number()?,
            b".vgpr_spill_count" => kernel.vgpr_spills = decoder.number()?,
            b".wavefront_size" => kernel.wave_size = Some(decoder.number()?),
            b".max_flat_workgroup_size" => kernel.max_flat_workgroup_size = Some(decoder.number()?),
            b".uniform_work_group_size" => kernel.uniform_workgroup_size = decoder.number()? != 0,
            b".reqd_workgroup_size" => {
                let sizes = (0..decoder.array()?).map(|_| decoder.number()).collect::<Result<Vec<_>>>()?;
                kernel.required_workgroup_size = sizes.try_into().ok().filter(|sizes: &[u32; 3]| !sizes.contains(&0));
            }
            _ => drop(decoder.skip()?),
        }
    }
    Ok(kernel)
}

pub(super) fn arguments(bytes: &[u8], offset: u64) -> Result<Vec<Argument<'_>>> {
    let mut decoder = Decoder::new(bytes, offset);
    (0..decoder.array()?).map(|_| argument(&mut decoder)).collect()
}

fn argument<'a>(decoder: &mut Decoder<'a>) -> Result<Argument<'a>> {
    let start = decoder.offset();
    let (mut name, mut type_name, mut offset, mut size, mut kind) = (None, None, None, None, ArgumentKind::Unknown);
    let (mut address_space, mut declared, mut actual, mut pointee_align) = (None, None, None, None);
    for _ in 0..decoder.map()? {
        match decoder.key()? {
            b".name" => name = decoder.name()?,
            b".type_name" => type_name = decoder.name()?,
            b".offset" => offset = Some(decoder.number()?),
            b".size" => size = Some(decoder.number()?),
            b".value_kind" => kind = ArgumentKind::from_name_or_unknown(&decoder.string()?),
            b".address_space" => address_space = AddressSpace::from_name(&decoder.string()?),
            b".access" => declared = Access::from_name(&decoder.string()?),
            b".actual_access" => actual = Access::from_name(&decoder.string()?),
            b".pointee_align" => pointee_align = Some(decoder.number()?),
            _ => drop(decoder.skip()?),
        }
    }
    let (offset, size) =
        offset.zip(size).ok_or_else(|| Error::malformed(start, "an argument has no offset or size"))?;
    Ok(Argument { name, type_name, offset, size, kind, address_space, access: actual.or(declared), pointee_align })
}
