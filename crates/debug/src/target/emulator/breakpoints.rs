//! Breakpoints on the emulator. As on hardware, a breakpoint is an `s_trap` written over the instruction.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use wavetap_emu::Memory;
use wavetap_isa::{Chip, Generation};

use crate::{Error, Result};

/// The trap ID that the AMDGPU ABI reserves for breakpoints.
pub(super) const TRAP: u8 = 1;
pub(super) const SIZE: u64 = 4;

type Word = [u8; SIZE as usize];

pub(super) struct Breakpoints {
    memory: Arc<Memory>,
    trap: Word,
    /// The original code under each breakpoint, by address.
    replaced: RefCell<BTreeMap<u64, Word>>,
}

impl Breakpoints {
    pub(super) fn new(memory: Arc<Memory>, chip: Chip) -> Self {
        let s_trap: u32 = if chip.generation() >= Generation::Gfx11 { 0xbf90_0000 } else { 0xbf92_0000 };
        Self { memory, trap: (s_trap | u32::from(TRAP)).to_le_bytes(), replaced: RefCell::default() }
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.replaced.borrow().contains_key(&address)
    }

    pub(super) fn insert(&self, address: u64) -> Result<()> {
        let mut word = Word::default();
        let done = self.memory.read(address, &mut word).and_then(|()| self.memory.write(address, &self.trap));
        done.map_err(|_| Error::Memory(format!("{address:#x}")))?;
        self.replaced.borrow_mut().entry(address).or_insert(word);
        Ok(())
    }

    pub(super) fn remove(&self, address: u64) -> Result<()> {
        let Some(word) = self.replaced.borrow_mut().remove(&address) else { return Ok(()) };
        self.memory.write(address, &word).map_err(|_| Error::Memory(format!("{address:#x}")))
    }

    /// Runs `work` with the breakpoints in `range` removed. No other wave can miss one, because none runs meanwhile.
    pub(super) fn while_removed<T>(&self, range: Range<u64>, work: impl FnOnce() -> T) -> Result<T> {
        let near = range.start.saturating_sub(SIZE - 1)..range.end;
        let addresses: Vec<u64> = self.replaced.borrow().range(near).map(|(&address, _)| address).collect();
        addresses.iter().try_for_each(|&address| self.remove(address))?;
        let done = work();
        addresses.iter().try_for_each(|&address| self.insert(address))?;
        Ok(done)
    }
}
