//! One host thread's blocks. Each thread lowers code for itself, so that finding a block takes no lock.

use std::collections::HashMap;

use wavetap_isa::Inst;

use super::{Block, Flavor, Lowered, Translator};
use crate::memory::{Site, View};
use crate::wave::{Constants, Wave};

const RECENT: usize = 1024;
/// A program that loads code or changes MODE without end must not fill the host's memory.
const MAX_INSTRUCTIONS: usize = 1 << 20;
/// A block gets host code when it has run this often, which by then has cost about as much as making that.
const HOT: u64 = 256;

struct Entry {
    block: Block,
    flavor: Flavor,
    /// When the block was last compared with guest memory.
    checked: u64,
    runs: u64,
}

impl Entry {
    #[cold]
    fn heat(&mut self, translator: &Translator, wave: &Wave, memory: &mut View, constants: &mut Constants) {
        if let Some(block) = translator.compile(memory.window(Site::at(0), wave.pc), wave, constants) {
            self.block = block;
        }
        self.block.hot = true;
    }
}

pub(crate) struct Cache {
    translator: Translator,
    entries: Vec<Entry>,
    index: HashMap<(u64, Flavor), u32>,
    /// A guess at the entry for each address, in front of `index`.
    recent: Box<[u32; RECENT]>,
    epoch: u64,
    /// How many have been lowered.
    instructions: usize,
    constants: Constants,
}

impl Cache {
    pub(crate) fn new(translator: Translator) -> Self {
        let recent = Box::new([0; RECENT]);
        Self {
            translator,
            entries: Vec::new(),
            index: HashMap::new(),
            recent,
            epoch: 0,
            instructions: 0,
            constants: Constants::default(),
        }
    }

    /// Code may have been replaced: compare each block with guest memory before its next use.
    pub(crate) fn distrust(&mut self) {
        self.epoch += 1;
    }

    /// The instruction at the wave's PC.
    pub(crate) fn instruction_at(&self, wave: &Wave, memory: &mut View) -> Option<Inst> {
        self.translator.decode(memory.window(Site::at(0), wave.pc), wave.pc, wave.size()).ok()
    }

    /// The block that `wave` runs next.
    #[inline(always)]
    pub(crate) fn block(&mut self, wave: &Wave, memory: &mut View) -> Lowered<&Block> {
        let (slot, flavor) = ((wave.pc >> 2) as usize % RECENT, Flavor::of(wave));
        let guess = self.entries.get(self.recent[slot] as usize);
        if !guess
            .is_some_and(|entry| entry.block.start == wave.pc && entry.flavor == flavor && entry.checked == self.epoch)
        {
            self.recent[slot] = self.find(wave, memory)?;
        }
        let entry = &mut self.entries[self.recent[slot] as usize];
        entry.runs += 1;
        if entry.runs == HOT {
            entry.heat(&self.translator, wave, memory, &mut self.constants);
        }
        Ok(&entry.block)
    }

    #[inline(never)]
    fn find(&mut self, wave: &Wave, memory: &mut View) -> Lowered<u32> {
        if self.instructions > MAX_INSTRUCTIONS {
            *self = Self::new(self.translator);
        }
        let (flavor, code) = (Flavor::of(wave), memory.window(Site::at(0), wave.pc));
        let known = self.index.get(&(wave.pc, flavor)).copied();
        if let Some(number) = known {
            let entry = &mut self.entries[number as usize];
            if entry.checked == self.epoch || entry.block.matches(code) {
                entry.checked = self.epoch;
                return Ok(number);
            }
        }
        let block = self.translator.translate(code, wave, &mut self.constants)?;
        self.instructions += block.members.len();
        let entry = Entry { block, flavor, checked: self.epoch, runs: 0 };
        if let Some(number) = known {
            self.entries[number as usize] = entry;
            return Ok(number);
        }
        let number = self.entries.len() as u32;
        self.entries.push(entry);
        self.index.insert((wave.pc, flavor), number);
        Ok(number)
    }
}
