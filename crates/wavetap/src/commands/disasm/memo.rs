//! Remembers what was worked out about recent instructions. Most of those in real code have occurred shortly before.

use std::sync::{Mutex, MutexGuard, PoisonError};

use wavetap_isa::{Class, Flow, Inst, Isa, Op, WaveSize};

/// Longer instructions are not remembered.
const WORDS: usize = 3;
const MOST_ENTRIES: usize = 1 << 14;
const GUESSES: usize = 1 << 14;

/// A memo for each thread, for the code of one object.
pub(super) struct Memos<T>(Vec<Mutex<Memo<T>>>);

/// A table in which a new instruction replaces the one with the same hash.
pub(super) struct Memo<T> {
    /// By a hash of the first word: how many words the last such instruction had.
    lengths: Box<[u8; GUESSES]>,
    entries: Vec<(Key, T)>,
}

/// The words of an instruction, then its length and wave size.
#[derive(Clone, Copy, PartialEq)]
struct Key([u64; 2]);

impl<T: Copy> Memos<T> {
    /// `filler` is never given back.
    pub fn new(code_bytes: usize, filler: T) -> Self {
        let entries = (code_bytes / 16).next_power_of_two().min(MOST_ENTRIES);
        let memo = || Memo { lengths: Box::new([0; GUESSES]), entries: vec![(Key([0; 2]), filler); entries] };
        Memos((0..rayon::current_num_threads()).map(|_| Mutex::new(memo())).collect())
    }

    pub fn of_this_thread(&self) -> MutexGuard<'_, Memo<T>> {
        self.0[rayon::current_thread_index().unwrap_or(0)].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Copy> Memo<T> {
    /// The size of the instruction that `bytes` start with, and what is remembered of it.
    #[inline(always)]
    pub fn get(&self, isa: Isa, bytes: &[u8]) -> Option<(usize, &T)> {
        let window = u128::from_le_bytes(*bytes.first_chunk()?);
        let length = usize::from(self.lengths[guess_index(window as u32)]);
        let key = Key::new(isa, window, length);
        let (found, value) = &self.entries[key.index(self.entries.len())];
        (*found == key).then_some((4 * length, value))
    }

    /// Does nothing if the instruction's meaning depends on more than its own words.
    #[inline]
    pub fn insert(&mut self, inst: &Inst, value: T) {
        let words = inst.words();
        // The load of a matrix's scales is an instruction of its own only if no multiplication follows.
        if words.len() > WORDS
            || inst.flow() != Flow::Next
            || inst.op() == Op::SGetpcB64
            || inst.class() == Class::Matrix
        {
            return;
        }
        let window = words.iter().rev().fold(0, |window, &word| window << 32 | u128::from(word));
        let key = Key::new(inst.isa(), window, words.len());
        let index = key.index(self.entries.len());
        self.lengths[guess_index(words[0])] = words.len() as u8;
        self.entries[index] = (key, value);
    }
}

impl Key {
    #[inline(always)]
    fn new(isa: Isa, window: u128, length: usize) -> Key {
        const MASKS: [[u64; 2]; WORDS + 1] = [[0, 0], [0xffff_ffff, 0], [u64::MAX, 0], [u64::MAX, 0xffff_ffff]];
        let [low, high] = MASKS[length % MASKS.len()];
        // The tag is never zero, so that no key equals an empty entry's.
        let tag = length as u64 | if isa.wave_size() == WaveSize::Wave64 { 0x10 } else { 0x20 };
        Key([window as u64 & low, (window >> 64) as u64 & high | tag << 32])
    }

    #[inline(always)]
    fn index(self, entries: usize) -> usize {
        let mixed = (self.0[0] ^ self.0[1].rotate_left(17)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> (64 - MOST_ENTRIES.ilog2())) as usize & (entries - 1)
    }
}

#[inline(always)]
fn guess_index(word: u32) -> usize {
    (word.wrapping_mul(0x9e37_79b9) >> (32 - GUESSES.ilog2())) as usize
}
