//! The arrays that the build makes of the `description` folder, and their element types.

use crate::{Class, Counter, Direction, Encoding, Extension, Flow, Modifier, Op, Role, Space, Type};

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

/// One operation in one encoding.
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
    /// How many entries `op_sel:[...]` and its kin have.
    pub list: u8,
    /// Whether this is the Y of a dual instruction.
    pub second_half: bool,
    /// Whether the operation also has one of the short vector encodings.
    pub has_short_form: bool,
    slots: u16,
    modifiers: u16,
    /// A bit for each [`Modifier`] that it has.
    pub present: u128,
    /// The bits of those modifiers.
    pub modifier_bits: [u32; 4],
    /// Bits that must be as in `usual`.
    pub fixed: [u32; 4],
    /// The same, and those of `unused` that LLVM's disassembler also wants as in `usual`.
    pub canonical: [u32; 4],
    /// Bits that mean nothing. Assemblers write them as in `usual`.
    pub unused: [u32; 4],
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
    /// Its value is a source code: see `code.rs`.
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

/// The facts of `effects.txt`, which explains them.
pub(crate) struct Effects {
    pub class: Class,
    pub flow: Flow,
    pub reads: u8,
    pub writes: u8,
    pub direction: Option<Direction>,
    pub space: Option<Space>,
    pub counts: Option<Counter>,
    pub bytes: u8,
    pub addresses: u8,
    pub keeps: bool,
    pub narrow: bool,
    pub swaps: bool,
    pub indexed: bool,
    pub to_lds: bool,
    pub returns: bool,
}
