//! The distinct instructions that a thread has met, each with its line of the listing.
//!
//! Over nine in ten instructions of real code repeat an earlier one. Those are neither decoded nor formatted again:
//! their line is copied, and only its address is filled in.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::io::{self, Write};
use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};
use memmap2::{Advice, MmapMut};
use wavetap_analysis::InstructionKey;
use wavetap_isa::{Class, Flow, Inst, Isa, Op};

/// The column of the comments, as in llvm-objdump.
pub(crate) const TEXT_WIDTH: usize = 58;
/// The start of a comment. The address replaces the zeros.
const COMMENT: &[u8] = b" // 000000000000:";
const LINE_CAPACITY: usize = 125;

const IDS: usize = 1 << u16::BITS;
/// The hash table is never more than half full.
const SLOT_BITS: u32 = 17;
const GUESS_BITS: u32 = 13;
pub(crate) const GUESSED_WORDS: usize = 128;

/// The number of a row. The first has 1, so that a table of zeros is empty.
pub(crate) type RowId = std::num::NonZeroU16;

/// An instruction's line, which has a tab, the text, the comment and a line break. It fills two cache lines.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Row {
    line: [u8; LINE_CAPACITY],
    line_length: u8,
    text_length: u8,
    pub size: u8,
}

/// What an instruction means for the labels of a listing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    ReadsPc,
    /// It leads to its own address plus this.
    Branch(i64),
}

impl Role {
    pub fn of(inst: &Inst) -> Self {
        match inst.flow() {
            Flow::Next if inst.op() == Op::SGetpcB64 => Self::ReadsPc,
            Flow::Next => Self::Plain,
            _ => inst.branch_target(0).map_or(Self::Plain, |distance| Self::Branch(distance as i64)),
        }
    }
}

pub(crate) struct InstructionTable {
    /// A key includes the length, which is not known before decoding. This guesses it from the bits that usually decide
    /// it.
    lengths: Box<[u8; 1 << GUESS_BITS]>,
    /// A hash table with linear probing. A slot has a key, and a row's ID in the bits that keys leave free.
    slots: Zeroed<u128>,
    /// These have an item for each ID.
    rows: Zeroed<Row>,
    is_plain: Box<[bool; IDS]>,
    details: Vec<(Role, Class)>,
    scratch: Vec<u8>,
}

/// An array in a mapping of its own. Pages that are never written cost nothing.
struct Zeroed<T>(MmapMut, PhantomData<T>);

impl<T: Pod> Zeroed<T> {
    fn new(length: usize) -> io::Result<Self> {
        Ok(Self(MmapMut::map_anon(length * size_of::<T>())?, PhantomData))
    }

    #[inline(always)]
    fn items(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }

    fn items_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

impl InstructionTable {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            lengths: Box::new([1; _]),
            slots: Zeroed::new(1 << SLOT_BITS)?,
            rows: Zeroed::new(IDS)?,
            is_plain: Box::new([false; _]),
            details: Vec::new(),
            scratch: Vec::new(),
        })
    }

    /// Asks for huge pages. For much code they save a quarter of the time, but they are slow to start with.
    pub fn expect_much_code(&self) {
        // Without them, the table works all the same.
        _ = (self.slots.0.advise(Advice::HugePage), self.rows.0.advise(Advice::HugePage));
    }

    /// Empties the table if it is nearly full. All earlier IDs are void then.
    pub fn make_room(&mut self) {
        if self.details.len() > IDS - IDS / 16 {
            self.slots.items_mut().fill(0);
            self.details.clear();
        }
    }

    #[inline(always)]
    pub fn row(&self, id: RowId) -> &Row {
        &self.rows.items()[usize::from(id.get())]
    }

    pub fn class(&self, id: RowId) -> Class {
        self.details[usize::from(id.get()) - 1].1
    }

    /// For each of the first words of `bytes`, the words that an instruction would have if it started there.
    ///
    /// Guessing them all at once is faster than guessing each only when the one before is known.
    pub fn guess_lengths(&self, isa: Isa, bytes: &[u8]) -> [u8; GUESSED_WORDS] {
        let (mut words, mut indices) = ([0; GUESSED_WORDS + 1], [0; GUESSED_WORDS]);
        words.iter_mut().zip(bytes.as_chunks().0).for_each(|(word, bytes)| *word = u32::from_le_bytes(*bytes));
        let count = (bytes.len() / 4).min(GUESSED_WORDS);
        for ((index, &first), &second) in indices[..count].iter_mut().zip(&words).zip(&words[1..]) {
            *index = guess_index(first, second);
        }
        let mut lengths = [1; GUESSED_WORDS];
        for (length, index) in lengths[..count].iter_mut().zip(indices) {
            *length = self.lengths[index as usize % self.lengths.len()];
        }
        self.prefetch_slots(isa, bytes, &lengths);
        lengths
    }

    /// Starts to load the slots of the instructions with these guessed lengths, so that many are under way at once.
    fn prefetch_slots(&self, isa: Isa, bytes: &[u8], lengths: &[u8; GUESSED_WORDS]) {
        let (slots, mut word) = (self.slots.items(), 0);
        while let Some((&length, &window)) =
            lengths.get(word).zip(bytes.get(4 * word..).and_then(|it| it.first_chunk()))
        {
            prefetch(&slots[first_slot(InstructionKey::new(isa, u128::from_le_bytes(window), length.into()))]);
            word += usize::from(length);
        }
    }

    /// The size and role of what `bytes` start with, which is likely to have this many words. It has no row if it is no
    /// instruction, or if there is no room.
    #[inline(always)]
    pub fn intern(&mut self, isa: Isa, bytes: &[u8], words: usize) -> (usize, Role, Option<RowId>) {
        if let Some(&window) = bytes.first_chunk()
            && let Ok(id) = self.find(InstructionKey::new(isa, u128::from_le_bytes(window), words))
        {
            let (index, row) = (usize::from(id.get()), self.row(id));
            // The row is printed soon.
            prefetch(&row.line);
            prefetch(&row.size);
            let role = if self.is_plain[index] { Role::Plain } else { self.details[index - 1].0 };
            return (4 * words, role, Some(id));
        }
        self.intern_slowly(isa, bytes)
    }

    #[inline(never)]
    fn intern_slowly(&mut self, isa: Isa, bytes: &[u8]) -> (usize, Role, Option<RowId>) {
        let Ok(inst) = isa.decode_canonical(bytes) else { return (4, Role::Plain, None) };
        let role = Role::of(&inst);
        let id = InstructionKey::of(&inst).and_then(|key| {
            let second = bytes.get(4..).and_then(|it| it.first_chunk()).map_or(0, |&it| u32::from_le_bytes(it));
            self.lengths[guess_index(inst.words()[0], second) as usize] = inst.words().len() as u8;
            self.find(key).map_or_else(|slot| self.add(slot, key, role, &inst), Some)
        });
        (inst.size(), role, id)
    }

    /// The row with this key, or else the free slot for it.
    #[inline(always)]
    fn find(&self, key: InstructionKey) -> Result<RowId, usize> {
        let (slots, mut index) = (self.slots.items(), first_slot(key));
        while let Some(id) = RowId::new((slots[index] >> InstructionKey::BITS) as u16) {
            if slots[index] % (1 << InstructionKey::BITS) == key.bits() {
                return Ok(id);
            }
            index = (index + 1) % (1 << SLOT_BITS);
        }
        Err(index)
    }

    fn add(&mut self, slot: usize, key: InstructionKey, role: Role, inst: &Inst) -> Option<RowId> {
        let (id, line) = (RowId::new(u16::try_from(self.details.len() + 1).ok()?)?, &mut self.scratch);
        line.clear();
        line.push(b'\t');
        inst.write_text(line);
        let text_length = line.len() - 1;
        line.resize(line.len().max(1 + TEXT_WIDTH), b' ');
        write_comment(line, 0, inst.words().iter().copied());
        line.push(b'\n');
        let line_length = Some(line.len()).filter(|&length| length <= LINE_CAPACITY)? as u8;
        line.resize(LINE_CAPACITY, 0);
        let (line, text_length, size) = (*line.first_chunk()?, text_length as u8, inst.size() as u8);
        let index = usize::from(id.get());
        self.rows.items_mut()[index] = Row { line, line_length, text_length, size };
        self.is_plain[index] = role == Role::Plain;
        self.details.push((role, inst.class()));
        self.slots.items_mut()[slot] = key.bits() | u128::from(id.get()) << InstructionKey::BITS;
        Some(id)
    }
}

/// Asks the processor to bring the start of `value` into its cache, without waiting for it.
#[inline(always)]
fn prefetch<T>(value: &T) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program can see.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(value).cast()) }
}

#[inline(always)]
fn first_slot(key: InstructionKey) -> usize {
    (key.quick_hash() >> (64 - SLOT_BITS)) as usize
}

impl Row {
    pub fn text(&self) -> &[u8] {
        &self.line[1..][..self.text_length.into()]
    }

    /// Appends the whole line. The copy has a fixed size, which is several times faster than one of the exact size.
    #[inline(always)]
    pub fn write_line(&self, out: &mut Vec<u8>, address: u32) {
        let start = out.len();
        out.extend_from_slice(&self.line);
        let address_end = start + 1 + usize::from(self.text_length).max(TEXT_WIDTH) + COMMENT.len() - 1;
        out[address_end - 8..address_end].copy_from_slice(&hex(address));
        out.truncate(start + usize::from(self.line_length));
    }
}

/// Writes the address and the words of an instruction.
#[inline]
pub(crate) fn write_comment(out: &mut Vec<u8>, address: u64, words: impl Iterator<Item = u32>) {
    match u32::try_from(address) {
        Ok(address) => {
            out.extend_from_slice(&COMMENT[..8]);
            out.extend_from_slice(&hex(address));
        }
        Err(_) => _ = write!(out, " // {address:012X}"),
    }
    out.push(b':');
    for word in words {
        out.push(b' ');
        out.extend_from_slice(&hex(word));
    }
}

/// Formats all eight hex digits at once. Each nibble is spread to a byte of its own. Adding 6 carries into bit 4 for
/// those above 9, which need a letter.
#[inline(always)]
fn hex(word: u32) -> [u8; 8] {
    const ONES: u64 = u64::MAX / 255;
    let halves = (u64::from(word) | u64::from(word) << 16) & 0x0000_ffff_0000_ffff;
    let bytes = (halves | halves << 8) & 0x00ff_00ff_00ff_00ff;
    let digits = (bytes | bytes << 4) & (15 * ONES);
    let letters = (digits + 6 * ONES) >> 4 & ONES;
    (digits + u64::from(b'0') * ONES + u64::from(b'A' - b'9' - 1) * letters).to_be_bytes()
}

/// Combines the bits that hold the encoding with whether any source field asks for a further word. A wrong guess only
/// costs time.
#[inline(always)]
fn guess_index(first: u32, second: u32) -> u32 {
    let is_literal = |shift: u32| second >> shift & 0x1ff == 0xff;
    let hints = [
        first & 0xff >= 0xf9,
        first & 0x100 != 0,
        first >> 8 & 0xff == 0xff,
        is_literal(0) | is_literal(9) | is_literal(18),
    ];
    hints.into_iter().fold(first >> 23, |index, hint| index << 1 | u32::from(hint))
}
