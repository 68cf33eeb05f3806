//! Typed values: where their bytes are stored, which of the bytes are known, and how they print.

mod dwarf_types;
mod number;
mod print;
mod strings;
mod type_names;
mod types;

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use dwarf_types::{constant, dwarf_address_space};
pub(crate) use number::{FloatFormat, Format, format_unit, unsigned};
pub(crate) use print::{Printer, unwrap_hip_type};
pub(crate) use types::{IntegerStyle, Member, Record, Type, TypeKind};

use crate::error::command_error;
use crate::target::{Address, Lane, Space, State, Storage, WaveId};
use crate::{Error, Result};

/// The size limit of a value. It is like GDB's `max-value-size`, but large enough for all of LDS.
const MAX_SIZE: usize = 160 << 10;

/// Why some bytes of a value are not known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Missing {
    OptimizedOut,
    /// The bytes have not been stored yet, or cannot be found.
    Unavailable,
    /// A callee has overwritten the register without saving it.
    NotSaved,
    /// The lane is inactive, so what its register or slot holds is not the variable's value.
    InactiveLane,
    /// The compiler does not say where a static variable is.
    NoAddress,
    /// The value is a pointer to something that has no address.
    Synthetic,
    Error(String),
}

impl Missing {
    /// The error for an operation that needs the missing bytes.
    fn to_error(&self) -> Error {
        match self {
            Self::OptimizedOut | Self::Synthetic => command_error!("value has been optimized out"),
            Self::Unavailable | Self::NotSaved => command_error!("value is not available"),
            Self::InactiveLane => command_error!("value is not available in an inactive lane"),
            Self::NoAddress => {
                command_error!("value is not available: the debug information does not give its address")
            }
            Self::Error(text) => command_error!("{text}"),
        }
    }
}

/// A run of a value's bytes that is stored in one location, like `DW_OP_piece`.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub(crate) size: usize,
    pub(crate) source: Result<Storage, Missing>,
}

/// The bytes of a value that has been read, and the ranges of them that are missing.
#[derive(Clone, Default, PartialEq, Eq)]
struct Contents {
    /// The value's bytes, with zeros where they are missing.
    bytes: Vec<u8>,
    gaps: Vec<(Range<usize>, Missing)>,
}

#[derive(Clone, Copy)]
struct BitField {
    shift: u32,
    width: u32,
}

/// A typed value, with the storage of its bytes.
#[derive(Clone)]
pub(crate) struct Value {
    pub(crate) ty: Type,
    pieces: Vec<Piece>,
    field: Option<BitField>,
    /// The bytes, once they have been read. Values are lazy, so that `&big[5]` reads no memory.
    contents: Option<Contents>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub(crate) fn to_integer(self) -> i128 {
        match self {
            Self::Integer(number) => number,
            Self::Float(number) => number as i128,
        }
    }

    pub(crate) fn to_float(self) -> f64 {
        match self {
            Self::Integer(number) => number as f64,
            Self::Float(number) => number,
        }
    }
}

impl Value {
    /// A value that is spread over `pieces`. Bytes that they do not cover count as optimized out.
    pub(crate) fn in_pieces(ty: Type, pieces: Vec<Piece>) -> Self {
        let pieces = slice_pieces(&pieces, 0..ty.size());
        Self { ty, pieces, field: None, contents: None }
    }

    pub(crate) fn stored(ty: Type, source: Result<Storage, Missing>) -> Self {
        Self { pieces: vec![Piece { size: ty.size(), source }], ty, field: None, contents: None }
    }

    /// A value that is not stored in the inferior, such as the result of arithmetic.
    pub(crate) fn computed(ty: Type, mut bytes: Vec<u8>) -> Self {
        bytes.resize(ty.size().min(MAX_SIZE), 0);
        let contents = (ty.size() <= MAX_SIZE).then(|| Contents { bytes: bytes.clone(), gaps: Vec::new() });
        Self { contents, ..Self::stored(ty, Ok(Storage::Computed(bytes))) }
    }

    /// Converts a number to `ty` by C's rules.
    pub(crate) fn from_number(ty: Type, number: Number) -> Self {
        let bytes = match &*ty {
            TypeKind::Float { format, .. } => format.encode(number.to_float()),
            TypeKind::Integer { style: IntegerStyle::Boolean, .. } => vec![u8::from(number.to_float() != 0.0)],
            _ => number.to_integer().to_le_bytes().into(),
        };
        Self::computed(ty, bytes)
    }

    pub(crate) fn integer(ty: Type, number: impl Into<i128>) -> Self {
        Self::from_number(ty, Number::Integer(number.into()))
    }

    pub(crate) fn pointer(target: &Type, address: Address) -> Self {
        Self::integer(target.pointer(address.space), address.offset)
    }

    pub(crate) fn void() -> Self {
        Self::computed(TypeKind::Void.into(), Vec::new())
    }

    pub(crate) fn type_name(&self) -> String {
        self.ty.to_string()
    }

    pub(crate) fn is_pointer(&self) -> bool {
        matches!(*self.ty, TypeKind::Pointer { .. })
    }

    pub(crate) fn is_true(&self) -> Result<bool> {
        Ok(match *self.ty {
            TypeKind::Pointer { space, .. } => self.number()?.to_integer() != null(space),
            TypeKind::Array { .. } | TypeKind::Function { .. } => true,
            _ => self.number()?.to_float() != 0.0,
        })
    }

    /// The value as an address, as `x` and `break *` take it.
    pub(crate) fn as_address(&self) -> Result<Address> {
        match *self.ty {
            TypeKind::Array { is_vector: false, .. } | TypeKind::Function { .. } => Ok(self.memory()?.0),
            TypeKind::Array { .. } | TypeKind::Record(_) | TypeKind::Void => {
                Err(command_error!("Value can't be converted to integer."))
            }
            TypeKind::Pointer { space, .. } | TypeKind::Reference { space, .. } => {
                Ok(Address { space, offset: self.number()?.to_integer() as u64 })
            }
            _ => Ok(Address { space: Space::Generic, offset: self.number()?.to_integer() as u64 }),
        }
    }

    /// The address and size of the value, if it is in memory.
    pub(crate) fn memory_range(&self) -> Option<(Address, u64)> {
        Some((self.memory().ok()?.0.specific(), self.pieces.first()?.size as u64))
    }

    /// Resolves the value's generic address. If that is in LDS, the value is from now on read through `wave`, which
    /// must be in the same workgroup.
    pub(crate) fn accessed_through(mut self, wave: Option<WaveId>) -> Self {
        if let [Piece { source: Ok(Storage::Memory(address, lane)), .. }] = &mut self.pieces[..] {
            *address = address.specific();
            if let (Space::Local, Some(wave)) = (address.space, wave) {
                *lane = Some(Lane { wave, index: 0 });
            }
        }
        self
    }

    pub(crate) fn memory(&self) -> Result<(Address, Option<Lane>)> {
        match &self.pieces[..] {
            [Piece { source: Ok(Storage::Memory(address, lane)), .. }] => Ok((*address, *lane)),
            [Piece { source: Err(missing), .. }] => Err(missing.to_error()),
            _ => Err(command_error!("Attempt to take address of value not located in memory.")),
        }
    }

    /// Reads the value again from its storage.
    pub(crate) fn reread(&self, state: &dyn State) -> Result<Self> {
        Self { contents: None, ..self.clone() }.read(state)
    }

    pub(crate) fn same_contents(&self, other: &Self) -> bool {
        match (self.field, other.field) {
            (None, None) => self.contents == other.contents,
            _ => self.bytes().ok() == other.bytes().ok(),
        }
    }

    /// Reads the bytes, unless they have been read already.
    pub(crate) fn read(mut self, state: &dyn State) -> Result<Self> {
        if self.contents.is_some() {
            return Ok(self);
        }
        let mut contents = Contents::default();
        if self.ty.size() > MAX_SIZE {
            return Err(command_error!("value requires {} bytes, which is more than max-value-size", self.ty.size()));
        }
        for piece in &self.pieces {
            let range = contents.bytes.len()..contents.bytes.len() + piece.size;
            contents.bytes.resize(range.end, 0);
            match &piece.source {
                Ok(_) if range.is_empty() || matches!(*self.ty, TypeKind::Function { .. }) => {}
                Ok(storage) => storage.read(state, &mut contents.bytes[range])?,
                Err(missing @ Missing::Error(_)) => return Err(missing.to_error()),
                Err(missing) => contents.gaps.push((range, missing.clone())),
            }
        }
        self.contents = Some(contents);
        Ok(self)
    }

    /// Like [`Self::read`], but an error becomes part of the value, so that a list of variables can show it and go on.
    pub(crate) fn read_or_explain(self, state: &dyn State) -> Self {
        let explain = |error: Error| Self::stored(self.ty.clone(), Err(Missing::Error(error.to_string())));
        self.clone().read(state).unwrap_or_else(explain)
    }

    /// The first reason why a part of the value is not known.
    fn missing(&self) -> Option<&Missing> {
        match &self.contents {
            Some(contents) => contents.gaps.first().map(|(_, missing)| missing),
            None => self.pieces.iter().find_map(|piece| piece.source.as_ref().err()).or(Some(&Missing::Unavailable)),
        }
    }

    /// Whether the first missing part of the value is optimized out.
    pub(crate) fn is_optimized_out(&self) -> bool {
        self.missing() == Some(&Missing::OptimizedOut)
    }

    /// Whether nothing of the value is known.
    fn is_entirely_missing(&self) -> bool {
        self.contents
            .as_ref()
            .is_none_or(|it| it.gaps.iter().map(|(range, _)| range.len()).sum::<usize>() == it.bytes.len())
    }

    /// The bytes that have been read. Fails if any are missing.
    pub(crate) fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        let bytes = match (self.missing(), &self.contents) {
            (None, Some(contents)) => &contents.bytes,
            (missing, _) => return Err(missing.unwrap_or(&Missing::Unavailable).to_error()),
        };
        let Some(BitField { shift, width }) = self.field else { return Ok(bytes.into()) };
        let number = number::extend(unsigned(bytes) >> shift, width, self.ty.is_signed());
        Ok(number.to_le_bytes().into_iter().take(self.ty.size()).collect())
    }

    pub(crate) fn number(&self) -> Result<Number> {
        match &*self.ty {
            TypeKind::Float { format, .. } => Ok(Number::Float(format.decode(&self.bytes()?))),
            kind if kind.is_signed() => Ok(Number::Integer(number::signed(&self.bytes()?))),
            TypeKind::Integer { .. }
            | TypeKind::Enum { .. }
            | TypeKind::Pointer { .. }
            | TypeKind::Reference { .. } => Ok(Number::Integer(unsigned(&self.bytes()?).cast_signed())),
            _ => Err(command_error!("Argument to arithmetic operation not a number or boolean.")),
        }
    }

    /// Writes `new`, which are the bytes of a value of the same type, and returns the value as it is afterwards.
    pub(crate) fn assign(&self, state: &dyn State, new: &[u8]) -> Result<Self> {
        let mut bytes = new.to_vec();
        if let Some(BitField { shift, width }) = self.field {
            let old = self.reread(state)?.contents.unwrap_or_default().bytes;
            let mask = (u128::MAX >> (128 - width)) << shift;
            bytes = (unsigned(&old) & !mask | unsigned(new) << shift & mask).to_le_bytes().into();
        }
        let writable = |piece: &Piece| match &piece.source {
            Ok(Storage::Computed(_)) => Err(command_error!("Left operand of assignment is not an lvalue.")),
            Ok(storage) => Ok((storage.clone(), piece.size)),
            Err(missing) => Err(missing.to_error()),
        };
        let mut rest = &bytes[..];
        for (storage, size) in self.pieces.iter().map(writable).collect::<Result<Vec<_>>>()? {
            storage.write(state, rest.split_off(..size).ok_or_else(|| command_error!("Invalid cast."))?)?;
        }
        self.reread(state)
    }

    /// The member or element of type `ty` that starts at the byte `offset`.
    pub(crate) fn part(&self, offset: usize, ty: Type) -> Self {
        self.span(offset..offset.saturating_add(ty.size()), ty)
    }

    fn span(&self, range: Range<usize>, ty: Type) -> Self {
        let pieces = match &self.pieces[..] {
            // Do not cut memory off at the end of the value, because C code can index past the end of an array.
            [Piece { source: Ok(memory @ Storage::Memory(..)), .. }] => {
                vec![Piece { size: range.len(), source: Ok(memory.plus(range.start)) }]
            }
            [Piece { source: Err(missing), .. }] => vec![Piece { size: range.len(), source: Err(missing.clone()) }],
            pieces => slice_pieces(pieces, range.clone()),
        };
        let contents = self.contents.as_ref().and_then(|all| {
            let inside = all.gaps.iter().filter_map(|(bytes, why)| Some((overlap(bytes, &range)?, why.clone())));
            let gaps = inside.map(|(bytes, why)| (bytes.start - range.start..bytes.end - range.start, why)).collect();
            Some(Contents { bytes: all.bytes.get(range.clone())?.to_vec(), gaps })
        });
        Self { ty, pieces, field: None, contents }
    }

    pub(crate) fn member(&self, member: &Member) -> Self {
        let ty = member.ty.clone();
        let Some(offset) = member.offset else {
            return Self::stored(ty, Err(Missing::Error("Virtual base classes are not supported.".into())));
        };
        let Some(width) = member.width else { return self.part(offset / 8, ty) };
        let field = Some(BitField { shift: offset as u32 % 8, width });
        Self { field, ..self.span(offset / 8..offset.saturating_add(width as usize).div_ceil(8), ty) }
    }

    /// Dereferences a pointer or a reference, which must have been read.
    pub(crate) fn target(&self, lane: Option<Lane>) -> Result<Self> {
        match &*self.ty {
            TypeKind::Pointer { target, .. } if matches!(**target, TypeKind::Void) => {
                Err(command_error!("Attempt to dereference a generic pointer."))
            }
            TypeKind::Pointer { target, .. } | TypeKind::Reference { target, .. } => {
                Ok(Self::stored(target.clone(), Ok(Storage::Memory(self.as_address()?, lane))))
            }
            _ => Err(command_error!("Attempt to take contents of a non-pointer value.")),
        }
    }
}

/// The null pointer of an address space. It is -1 in LDS and private memory, where 0 is a valid address.
pub(crate) fn null(space: Space) -> i128 {
    if matches!(space, Space::Local | Space::Private) { u32::MAX.into() } else { 0 }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| !both.is_empty())
}

/// The parts of `pieces` that cover a range of the value's bytes.
fn slice_pieces(pieces: &[Piece], range: Range<usize>) -> Vec<Piece> {
    let (rest, mut end) = (Piece { size: usize::MAX, source: Err(Missing::OptimizedOut) }, 0_usize);
    let part = |piece: &Piece| {
        let start = end;
        end = end.saturating_add(piece.size);
        let part = overlap(&(start..end), &range)?;
        Some(Piece { size: part.len(), source: piece.source.clone().map(|storage| storage.plus(part.start - start)) })
    };
    pieces.iter().chain([&rest]).filter_map(part).collect()
}
