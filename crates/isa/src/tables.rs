//! The constant tables that the build generates from the `description` folder, and the types of their elements.
//!
//! Decoding goes from a chip's [`Column`], through the [`Pattern`] that matches the words, to a [`Form`]. The form
//! points to a [`Shape`], which says where the operands and modifiers are, and to the operation's [`Effects`].

use crate::encoding::{Encoding, Extension};
use crate::facts::*;
use crate::modifier::Modifier;
use crate::op::Op;
use crate::operand::{Role, Type};

include!(concat!(env!("OUT_DIR"), "/tables.rs"));

/// The longest instruction has five words. The rest lets fields be read without bounds checks.
pub(crate) type Words = [u32; 8];

pub(crate) const NO_FORM: u16 = u16::MAX;

/// One instruction set.
pub(crate) struct Column {
    pub chips: &'static [&'static str],
    /// Indices into [`FORMS`], ordered by operation.
    pub forms: &'static [u16],
    /// For wave32 and wave64.
    pub patterns: [Patterns; 2],
}

/// The [`PATTERNS`] to try for each value of an instruction's top nine bits.
pub(crate) struct Patterns {
    starts: &'static [u16; 513],
    candidates: &'static [u16],
}

impl Patterns {
    #[inline]
    pub fn candidates(&self, word: u32) -> &'static [u16] {
        let prefix = (word >> 23) as usize;
        &self.candidates[self.starts[prefix].into()..self.starts[prefix + 1].into()]
    }
}

/// The bits that identify an encoding, and its opcode table.
pub(crate) struct Pattern {
    mask: [u32; 4],
    value: [u32; 4],
    opcode: Field,
    /// Where its table starts in [`OPCODES`].
    forms: u32,
}

impl Pattern {
    #[inline(always)]
    pub fn form(&self, words: &Words) -> Option<u16> {
        // The first word alone rules out most patterns.
        if (words[0] ^ self.value[0]) & self.mask[0] != 0 || !agrees(words, &self.mask, &self.value) {
            return None;
        }
        Some(OPCODES[(self.forms + self.opcode.get(words)) as usize]).filter(|&form| form != NO_FORM)
    }
}

#[inline]
pub(crate) fn agrees(words: &Words, mask: &[u32; 4], value: &[u32; 4]) -> bool {
    (0..4).fold(0, |differences, i| differences | (words[i] ^ value[i]) & mask[i]) == 0
}

/// One operation in one encoding, such as `v_add_f32_e64`.
pub(crate) struct Form {
    pub op: Op,
    pub mnemonic: &'static str,
    shape: u16,
    effects: u16,
    /// The bits that identify the encoding and the opcode.
    pub bits: [u32; 4],
}

impl Form {
    const fn new(op: Op, mnemonic: &'static str, shape: u16, effects: u16, bits: [u32; 4]) -> Form {
        Form { op, mnemonic, shape, effects, bits }
    }

    #[inline]
    pub fn shape(&self) -> &'static Shape {
        &SHAPES[usize::from(self.shape)]
    }

    #[inline]
    pub fn effects(&self) -> &'static Effects {
        &EFFECTS[usize::from(self.effects)]
    }
}

/// What the bits of a form mean. Many forms share one.
pub(crate) struct Shape {
    pub encoding: Encoding,
    pub extension: Option<Extension>,
    pub words: u8,
    /// The only wave size that has the form, or 0.
    pub wave: u8,
    /// How many entries the printed lists `op_sel:[...]`, `neg_lo:[...]` and so on have.
    pub list: u8,
    /// Whether this is the second operation of a dual instruction, which AMD calls Y.
    pub is_dual_y: bool,
    /// Whether the operation also has one of the short vector encodings.
    pub has_short_form: bool,
    slots: u16,
    modifiers: u16,
    /// A bit for each [`Modifier`] that it has.
    pub present: u128,
    /// The modifiers that hardware obeys although LLVM has no syntax for them.
    unprinted: u16,
    /// Where the encoding has `op_sel` for the result, whether or not the operation has that modifier.
    pub op_sel_dst: Bit,
    /// The bits of the modifiers in `present`.
    pub modifier_bits: [u32; 4],
    /// Bits that must be as in `usual`.
    pub fixed: [u32; 4],
    /// The bits of `fixed`, and those of `unused` that LLVM's disassembler also wants as in `usual`.
    pub canonical: [u32; 4],
    /// Bits that mean nothing. Assemblers write them as in `usual`.
    pub unused: [u32; 4],
    /// What assemblers write into the bits that are no operand or modifier.
    pub usual: [u32; 4],
}

impl Shape {
    /// In the order of the text.
    #[inline]
    pub fn slots(&self) -> &'static [Slot] {
        SLOTS[usize::from(self.slots)]
    }

    /// In the order of the text.
    #[inline]
    pub fn modifiers(&self) -> &'static [ModifierField] {
        MODIFIERS[usize::from(self.modifiers)]
    }

    #[inline]
    pub fn slot(&self, role: Role) -> Option<&'static Slot> {
        self.slots().iter().find(|slot| slot.role == role)
    }

    #[inline]
    pub fn field(&self, modifier: Modifier) -> Option<&'static Field> {
        if self.present >> modifier as u8 & 1 == 0 {
            return None;
        }
        self.modifiers().iter().find(|field| field.0 == modifier).map(|field| &field.1)
    }

    #[inline]
    pub fn unprinted_field(&self, modifier: Modifier) -> Option<&'static Field> {
        MODIFIERS[usize::from(self.unprinted)].iter().find(|field| field.0 == modifier).map(|field| &field.1)
    }
}

/// A modifier, where it is, and its name in the text.
pub(crate) struct ModifierField(pub Modifier, pub Field, pub &'static str);

/// The operand classes of `signatures.txt`.
pub(crate) mod class {
    pub const VGPR: u16 = 1 << 0;
    pub const AGPR: u16 = 1 << 1;
    pub const SGPR: u16 = 1 << 2;
    pub const M0: u16 = 1 << 3;
    pub const EXEC: u16 = 1 << 4;
    pub const NULL: u16 = 1 << 5;
    pub const SPECIAL: u16 = 1 << 6;
    pub const INLINE: u16 = 1 << 7;
    pub const LITERAL: u16 = 1 << 8;
    pub const LDS_DIRECT: u16 = 1 << 9;
    pub const ODD: u16 = 1 << 10;
    pub const HALF: u16 = 1 << 11;
}

/// Where an operand is, and what it may be.
pub(crate) struct Slot {
    pub role: Role,
    pub ty: Type,
    pub immediate: Immediate,
    /// Its value is an operand code: see `operand_code.rs`.
    pub field: Field,
    pub registers: u8,
    pub classes: u16,
    pub acc: Bit,
    pub neg: Bit,
    pub abs: Bit,
    pub sext: Bit,
}

impl Slot {
    const fn new(
        role: Role,
        ty: Type,
        immediate: Immediate,
        field: Field,
        registers: u8,
        classes: u16,
        bits: [u8; 4],
    ) -> Slot {
        let [acc, neg, abs, sext] = bits;
        Slot {
            role,
            ty,
            immediate,
            field,
            registers,
            classes,
            acc: Bit(acc),
            neg: Bit(neg),
            abs: Bit(abs),
            sext: Bit(sext),
        }
    }

    /// Whether the operand is negated, made absolute or sign-extended.
    #[inline(always)]
    pub fn is_modified(&self, words: &Words) -> bool {
        let can_be = self.neg.0 & self.abs.0 & self.sext.0 < 128;
        can_be && self.neg.get(words) | self.abs.get(words) | self.sext.get(words)
    }

    #[inline]
    pub fn takes(&self, classes: u16) -> bool {
        self.classes & classes != 0
    }
}

/// How an immediate field prints.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Immediate {
    Decimal,
    Hex,
    /// Decimal if it is small.
    Number,
    /// Decimal, unless it is zero.
    Optional,
    Waitcnt,
    Depctr,
    Delay,
    Hwreg,
    Sendmsg,
    GprIdx,
    Version,
    Attr,
    Slot,
}

/// One bit of an instruction. A form that lacks it names a bit of the padding, which is zero.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Bit(u8);

impl Bit {
    #[inline]
    pub fn get(self, words: &Words) -> bool {
        words[usize::from(self.0 / 32)] >> (self.0 % 32) & 1 != 0
    }

    pub fn raise(self, words: &mut Words) {
        if self.0 < 128 {
            words[usize::from(self.0 / 32)] |= 1 << (self.0 % 32);
        }
    }
}

#[derive(Clone, Copy)]
struct Piece {
    mask: u32,
    from: u8,
    to: u8,
}

/// A value that lies in up to three pieces, with the bits of `flip` inverted.
pub(crate) struct Field {
    pieces: [Piece; 3],
    flip: u32,
}

impl Field {
    const fn new(pieces: [[u8; 3]; 3], flip: u32) -> Field {
        const fn piece([from, width, to]: [u8; 3]) -> Piece {
            Piece { mask: (1 << width) - 1, from, to }
        }
        Field { pieces: [piece(pieces[0]), piece(pieces[1]), piece(pieces[2])], flip }
    }

    /// `width` bits from bit `from` on.
    pub const fn at(from: u8, width: u8) -> Field {
        Field::new([[from, width, 0], [0; 3], [0; 3]], 0)
    }

    #[inline]
    pub fn get(&self, words: &Words) -> u32 {
        let read =
            |piece: Piece| (words[usize::from(piece.from / 32)] >> (piece.from % 32) & piece.mask) << (piece.to % 32);
        let [first, second, third] = self.pieces;
        self.flip ^ read(first) ^ if second.mask == 0 { 0 } else { read(second) ^ read(third) }
    }

    /// Stores as much of `value` as fits.
    pub fn set(&self, words: &mut Words, value: u32) {
        for piece in self.pieces {
            let (word, shift) = (&mut words[usize::from(piece.from / 32)], piece.from % 32);
            *word = *word & !(piece.mask << shift) | ((value ^ self.flip) >> piece.to & piece.mask) << shift;
        }
    }

    /// Sets the instruction's bits that hold the bits `which` of the value.
    pub fn mark(&self, words: &mut Words, which: u32) {
        for piece in self.pieces {
            words[usize::from(piece.from / 32)] |= (which >> piece.to & piece.mask) << (piece.from % 32);
        }
    }

    #[inline]
    pub fn width(&self) -> u32 {
        self.pieces.iter().map(|piece| piece.mask.count_ones()).sum()
    }
}

/// Registers that an operation touches without naming them.
pub(crate) mod implicit {
    pub const EXEC: u8 = 1 << 0;
    pub const VCC: u8 = 1 << 1;
    pub const SCC: u8 = 1 << 2;
    pub const M0: u8 = 1 << 3;
    pub const FLAT_SCRATCH: u8 = 1 << 4;
}

/// What an image operation takes and gives besides plain coordinates and the channels of `dmask`.
pub(crate) mod image {
    pub const OFFSET: u16 = 1 << 0;
    pub const BIAS: u16 = 1 << 1;
    pub const DEPTH_REFERENCE: u16 = 1 << 2;
    /// A mip level, a level of detail or a clamp for it follows the coordinates.
    pub const LEVEL: u16 = 1 << 3;
    pub const GRADIENTS: u16 = 1 << 4;
    /// The gradients have 16 bits.
    pub const HALF_GRADIENTS: u16 = 1 << 5;
    pub const NO_COORDINATES: u16 = 1 << 6;
    /// The result has four values whatever `dmask` says.
    pub const FOUR_CHANNELS: u16 = 1 << 7;
    /// The address operands are a ray and a node to intersect it with.
    pub const RAY: u16 = 1 << 8;
}

/// How an operation's address follows from its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AddressMode {
    /// It is the sum of those that the encoding has.
    Operands,
    /// The base operand is a buffer resource.
    Resource,
    /// There are two addresses, whose offsets count elements.
    Pair,
    /// There are two addresses, whose offsets count runs of 64 elements.
    PairStride64,
    /// The lane's number takes the place of an address operand.
    LaneId,
    /// The offset register counts runs of 64 bytes.
    ScalarScratch,
    /// The offset and the high bits of the address operand are no part of the address. They locate an atomic's datum.
    Low17Bits,
}

impl AddressMode {
    const fn addresses(self) -> u8 {
        if matches!(self, Self::Pair | Self::PairStride64) { 2 } else { 1 }
    }
}

/// The value of [`Access::bytes`] in the tables where the instruction's data registers give the size.
pub(crate) const BYTES_OF_REGISTERS: u16 = 0;

/// The facts of `effects.txt` and `memory.txt`, which explain them. They can differ between instruction sets.
pub(crate) struct Effects {
    pub class: Class,
    pub flow: Flow,
    /// Bits of [`implicit`].
    pub reads: u8,
    pub writes: u8,
    pub counts: Option<Counter>,
    /// Whether it has a `space`, even if it accesses nothing.
    pub is_memory: bool,
    /// The access as it is without modifiers.
    pub access: Option<Access>,
    pub address: AddressMode,
    pub atomic: Option<Atomic>,
    pub cache: Option<CacheOperation>,
    /// Bits of [`image`].
    pub image: u16,
    pub keeps: bool,
    pub narrow: bool,
    pub swaps: bool,
    pub indexed: bool,
    pub returns_in_data: bool,
    pub store_hints: bool,
}

/// The facts of `arithmetic.txt`, which explains them, and the properties. They are the same in every instruction set.
pub(crate) struct Semantics {
    /// A bit for each [`Property`].
    pub properties: u32,
    pub result: Option<NumberType>,
    pub source: Option<NumberType>,
    pub comparison: Option<Comparison>,
    pub logic: Option<ScalarLogic>,
    pub scaled_conversion: Option<ScaledConversion>,
    pub matrix: Option<MatrixShape>,
    pub each_half: Option<Op>,
    pub as_vector: Option<Op>,
}
