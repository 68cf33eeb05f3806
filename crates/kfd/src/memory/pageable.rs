//! Ordinary host memory in a GPU's address space: what shared virtual memory allows, or with `xnack+` all of it.
//!
//! The program can free such memory without telling the driver, and a wave that reached it then would crash the
//! process. So it is mapped when an access faults, and unmapped once no packet is running.

use std::collections::BTreeMap;
use std::ops::Range;

use rangemap::RangeMap;
use wavetap_emu::{Memory, Protection};

use crate::abi::PAGE_SIZE;
use crate::os;

pub(super) struct Pageable {
    /// What the GPU may do where `rights` says nothing.
    default_right: Option<Protection>,
    rights: RangeMap<u64, Option<Protection>>,
    /// The end of each range that a fault has mapped, by its start.
    mapped: BTreeMap<u64, u64>,
    /// How many kernels and copies are running.
    pub users: u32,
}

impl Pageable {
    pub(super) fn new(xnack: bool) -> Self {
        let default_right = xnack.then_some(Protection::ReadWrite);
        Self { default_right, rights: RangeMap::new(), mapped: BTreeMap::new(), users: 0 }
    }

    pub(super) fn set_right(&mut self, memory: &Memory, range: Range<u64>, right: Option<Protection>) {
        let has_gaps = self.rights.gaps(&range).next().is_some();
        let mut before =
            self.rights.overlapping(&range).map(|(_, &it)| it).chain(has_gaps.then_some(self.default_right));
        if before.any(|before| before != right) {
            self.unmap(memory, &range);
        }
        if right == self.default_right { self.rights.remove(range) } else { self.rights.insert(range, right) }
    }

    /// Forgets all about pages that are going away.
    pub(super) fn forget(&mut self, memory: &Memory, range: Range<u64>) {
        self.unmap(memory, &range);
        self.rights.remove(range);
    }

    /// Unmaps the ranges that overlap `range`.
    pub(super) fn unmap(&mut self, memory: &Memory, range: &Range<u64>) {
        for (start, _) in self.mapped.extract_if(..range.end, |_, end| *end > range.start) {
            memory.unmap(start);
        }
    }

    /// Maps as much around `address` as the GPU may have, at the same addresses as in the process.
    pub(super) fn fault_in(&mut self, memory: &Memory, address: u64) -> Option<()> {
        let (pages, protection) = match self.rights.get_key_value(&address) {
            Some((range, &right)) => host_pages(range.clone(), address, right?)?,
            None => {
                let right = self.default_right?;
                host_pages(self.rights.gaps(&(0..u64::MAX)).find(|gap| gap.contains(&address))?, address, right)?
            }
        };
        // The pages can overlap allocations that the GPU has already, so ever smaller blocks around the address are
        // tried.
        let mut blocks = (PAGE_SIZE.ilog2()..48).rev().map(|bits| {
            let start = address >> bits << bits;
            start.max(pages.start)..(start + (1 << bits)).min(pages.end)
        });
        let block = blocks.find(|&Range { start, end }| {
            // SAFETY: a program keeps the pages that its kernel uses, and they are unmapped when that kernel has ended.
            unsafe { memory.map(start, end - start, start as *mut u8, protection) }.is_ok()
        })?;
        self.mapped.insert(block.start, block.end);
        Some(())
    }
}

/// The part of `range` around `address` that the process has mapped, and how much of `right` its pages allow.
fn host_pages(range: Range<u64>, address: u64, right: Protection) -> Option<(Range<u64>, Protection)> {
    if os::takes_writes(range.start, range.end - range.start) {
        return Some((range, right));
    }
    let mapping = os::own_mappings().into_iter().find(|it| it.range.contains(&address)).filter(|it| it.readable)?;
    let pages = range.start.max(mapping.range.start)..range.end.min(mapping.range.end);
    Some((pages, if mapping.writable { right } else { Protection::ReadOnly }))
}
