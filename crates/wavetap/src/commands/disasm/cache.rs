//! Caches results by the bytes of an instruction. Most instructions in real code repeat a recent one, and a hit saves
//! decoding and formatting it again.

use std::sync::{Mutex, MutexGuard, PoisonError};

use wavetap_analysis::InstructionKey;
use wavetap_isa::{Flow, Inst, Isa, Op};

const MOST_ENTRIES: usize = 1 << 14;
const GUESSES: usize = 1 << 14;

/// A cache for each thread, for the code of one object.
pub(super) struct ThreadCaches<T>(Vec<Mutex<InstructionCache<T>>>);

/// A direct-mapped cache: a new instruction replaces the one with the same hash.
pub(super) struct InstructionCache<T> {
    /// A key includes the length, which is not known before decoding. This table guesses it from a hash of the first
    /// word. A wrong guess is only a miss.
    lengths: Box<[u8; GUESSES]>,
    entries: Vec<(InstructionKey, T)>,
}

impl<T: Copy> ThreadCaches<T> {
    /// `filler` is the value of empty entries, and is never returned.
    pub fn new(code_bytes: usize, filler: T) -> Self {
        let entries = (code_bytes / 16).next_power_of_two().min(MOST_ENTRIES);
        let cache = || InstructionCache {
            lengths: Box::new([0; GUESSES]),
            entries: vec![(InstructionKey::NONE, filler); entries],
        };
        ThreadCaches((0..rayon::current_num_threads()).map(|_| Mutex::new(cache())).collect())
    }

    pub fn of_this_thread(&self) -> MutexGuard<'_, InstructionCache<T>> {
        self.0[rayon::current_thread_index().unwrap_or(0)].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Copy> InstructionCache<T> {
    /// The size of the instruction that `bytes` start with, and its cached value.
    #[inline(always)]
    pub fn get(&self, isa: Isa, bytes: &[u8]) -> Option<(usize, &T)> {
        let window = u128::from_le_bytes(*bytes.first_chunk()?);
        let length = usize::from(self.lengths[guess_index(window as u32)]);
        let key = InstructionKey::new(isa, window, length);
        let (found, value) = &self.entries[self.index(key)];
        (*found == key).then_some((4 * length, value))
    }

    /// Does nothing for an instruction that the caller must look at each time, because its address matters.
    #[inline]
    pub fn insert(&mut self, inst: &Inst, value: T) {
        let Some(key) = InstructionKey::of(inst).filter(|_| inst.flow() == Flow::Next && inst.op() != Op::SGetpcB64)
        else {
            return;
        };
        let (words, index) = (inst.words(), self.index(key));
        self.lengths[guess_index(words[0])] = words.len() as u8;
        self.entries[index] = (key, value);
    }

    #[inline(always)]
    fn index(&self, key: InstructionKey) -> usize {
        (key.quick_hash() >> (64 - MOST_ENTRIES.ilog2())) as usize & (self.entries.len() - 1)
    }
}

#[inline(always)]
fn guess_index(word: u32) -> usize {
    (word.wrapping_mul(0x9e37_79b9) >> (32 - GUESSES.ilog2())) as usize
}
