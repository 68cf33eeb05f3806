//! Interns instructions. Nine in ten instructions of a library repeat an earlier one, so each distinct instruction is
//! decoded and examined only once.

use std::collections::HashMap;

use wavetap_isa::{Class, DecodeError, Inst, Isa};

use crate::effect::{Effect, EffectSummary};

/// Identifies an instruction by its chip and its bytes, so that a cache can find it without decoding it.
///
/// A caller that does not know the length can try each: a key can only match if its length is right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InstructionKey(u64, u64);

impl InstructionKey {
    /// Longer instructions have no key. They are too rare to be worth caching.
    pub const MAX_WORDS: usize = 3;
    /// How many of the low bits of [`Self::bits`] can be set.
    pub const BITS: u32 = 112;

    /// The key of the first `words` words of `window`, which holds bytes of code in little-endian order.
    #[inline(always)]
    pub fn new(isa: Isa, window: u128, words: usize) -> Self {
        const MASKS: [[u64; 2]; 4] = [[0, 0], [0xffff_ffff, 0], [u64::MAX, 0], [u64::MAX, 0xffff_ffff]];
        let [low, high] = MASKS[words % MASKS.len()];
        let tag = words as u64 | u64::from(isa.wave_size().lanes()) | (isa.chip().index() as u64) << 8;
        Self(window as u64 & low, (window >> 64) as u64 & high | tag << 32)
    }

    /// The key of `inst`, if it has one.
    #[inline]
    pub fn of(inst: &Inst) -> Option<Self> {
        // Matrix instructions are the only ones that can be a prefix of another: the load of a matrix's scales is an
        // instruction of its own only if no multiplication follows.
        let words = inst.words();
        (words.len() <= Self::MAX_WORDS && inst.class() != Class::Matrix).then(|| {
            let window = words.iter().rev().fold(0, |window, &word| window << 32 | u128::from(word));
            Self::new(inst.isa(), window, words.len())
        })
    }

    /// The key as a number.
    #[inline(always)]
    pub fn bits(self) -> u128 {
        u128::from(self.0) | u128::from(self.1) << 64
    }

    /// A quick hash, of which the high bits are the well mixed ones.
    #[inline(always)]
    pub fn quick_hash(self) -> u64 {
        (self.0 ^ self.1.rotate_left(17)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

/// The distinct instructions of some graphs.
#[derive(Default)]
pub(crate) struct EffectTable {
    pub effects: Vec<Effect>,
    indices: HashMap<InstructionKey, u32, foldhash::fast::RandomState>,
    /// For each effect, the number of the last summary that included it.
    last_summary: Vec<u32>,
    summaries: u32,
}

impl EffectTable {
    /// The index in [`EffectTable::effects`] of the instruction that `bytes` start with.
    #[inline]
    pub fn intern(&mut self, isa: Isa, bytes: &[u8]) -> Result<u32, DecodeError> {
        let window = bytes.first_chunk().map(|&window| u128::from_le_bytes(window));
        let find = |window| {
            (1..=InstructionKey::MAX_WORDS).find_map(|words| self.indices.get(&InstructionKey::new(isa, window, words)))
        };
        match window.and_then(find) {
            Some(&index) => Ok(index),
            None => Ok(self.add(isa.decode(bytes)?)),
        }
    }

    #[inline(never)]
    fn add(&mut self, inst: Inst) -> u32 {
        let index = self.effects.len() as u32;
        self.indices.extend(InstructionKey::of(&inst).map(|key| (key, index)));
        self.effects.push(Effect::of(inst));
        self.last_summary.push(0);
        index
    }

    /// The union of the effects with these indices.
    pub fn summarize(&mut self, indices: &[u32]) -> EffectSummary {
        let mut summary = EffectSummary::default();
        self.summaries += 1;
        for index in indices.iter().map(|&index| index as usize) {
            if std::mem::replace(&mut self.last_summary[index], self.summaries) != self.summaries {
                summary.add(&self.effects[index]);
            }
        }
        summary
    }
}
