//! The words of one kernel's copy, and their layout.
//!
//! A branch reaches 32,768 words, and the long form of a jump needs registers that may not be free. So a long copy is
//! cut into zones with an island of `s_branch` instructions between each two, and a far branch hops along those.

use std::collections::HashMap;

use wavetap_isa::hazard::faulty_branch_offset;
use wavetap_isa::{Inst, Isa, Op, Operand, Role};
use wavetap_object::Provenance;

use crate::code::Fixup;
use crate::{Error, Result};

/// A branch can cross two zones and the island between them.
const ZONE_WORDS: usize = 12 << 10;

/// A block or a function of the copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Target(pub usize);

/// A literal that depends on where the code is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unresolved {
    pub position: usize,
    /// The position that the `s_getpc_b64` before it gives.
    pub anchor: usize,
    pub fixup: Fixup,
}

/// Positions count words.
#[derive(Debug)]
pub(super) struct Stream {
    pub words: Vec<u32>,
    pub literals: Vec<Unresolved>,
    /// Where each function starts.
    pub starts: Vec<usize>,
    /// Positions, ascending, each with what the code from there on stands for. Every function and zone starts one.
    pub stretches: Vec<(usize, Provenance)>,
    /// Set wherever a place is added that a branch leads to and that the original does not have.
    pub has_new_label: bool,
    nop: Inst,
    targets: Vec<usize>,
    jumps: Vec<(usize, Target)>,
    cuts: Vec<usize>,
}

impl Stream {
    /// `nop` is the `s_nop 0` of the instruction set.
    pub fn new(nop: Inst) -> Self {
        let (words, literals, starts, stretches, targets, jumps, cuts) = Default::default();
        Self { words, literals, starts, stretches, has_new_label: false, nop, targets, jumps, cuts }
    }

    pub fn push(&mut self, inst: &Inst) {
        self.words.extend(inst.words());
    }

    pub fn extend(&mut self, instructions: &[Inst]) {
        instructions.iter().for_each(|inst| self.push(inst));
    }

    /// Overwrites the last instruction with one of the same size.
    pub fn replace_last(&mut self, inst: &Inst) {
        self.words.truncate(self.words.len() - inst.words().len());
        self.push(inst);
    }

    /// Begins the copy of the function at `address`.
    pub fn start_function(&mut self, address: u64) {
        self.starts.push(self.words.len());
        self.begin_stretch(Provenance::Inserted(address));
    }

    /// Tells what the next words stand for.
    #[inline]
    pub fn mark(&mut self, provenance: Provenance) {
        let here = self.words.len();
        let continues = |&(start, last): &(usize, Provenance)| last.advanced(4 * (here - start) as u64) == provenance;
        if !self.stretches.last().is_some_and(continues) || self.cuts.last() == Some(&here) {
            self.begin_stretch(provenance);
        }
    }

    fn begin_stretch(&mut self, provenance: Provenance) {
        let here = self.words.len();
        self.stretches.pop_if(|empty| empty.0 == here);
        self.stretches.push((here, provenance));
    }

    /// Makes `count` targets, and returns the number of the first.
    pub fn add_targets(&mut self, count: usize) -> usize {
        self.targets.resize(self.targets.len() + count, 0);
        self.targets.len() - count
    }

    /// Places `target` here, before what stands for the instruction at `address`.
    pub fn bind(&mut self, target: Target, address: u64) {
        let start = self.words.len();
        self.avoid_faulty_offset(|stream, from| {
            stream.jumps.binary_search_by_key(&from, |jump| jump.0).is_ok_and(|found| stream.jumps[found].1 == target)
        });
        if self.words.len() > start {
            self.stretches.pop_if(|empty| empty.0 == start);
            self.stretches.push((start, Provenance::Inserted(address)));
        }
        self.targets[target.0] = self.words.len();
    }

    /// Pads before a label until no branch to it has the offset that the chip gets wrong.
    /// `leads_here` tells whether there is such a branch at a position.
    pub fn avoid_faulty_offset(&mut self, leads_here: impl Fn(&Self, usize) -> bool) {
        let Some(offset) = faulty_branch_offset(self.nop.isa().chip()) else { return };
        while self.words.len().checked_sub(offset + 1).is_some_and(|from| leads_here(self, from)) {
            self.words.extend(self.nop.words());
        }
    }

    /// Appends a branch or a direct call, whose distance is filled in later.
    pub fn jump(&mut self, inst: &Inst, target: Target) {
        self.jumps.push((self.words.len(), target));
        self.push(inst);
    }

    /// Tells that an island could stand here.
    pub fn may_cut(&mut self) {
        if self.words.len() - self.cuts.last().unwrap_or(&0) >= ZONE_WORDS {
            self.cuts.push(self.words.len());
            self.has_new_label = true;
        }
    }

    /// Puts `prologue` in front, adds the islands, and aims every branch.
    /// `before_island` gives the padding that the jump around an island needs.
    pub fn link(mut self, prologue: Vec<u32>, mut before_island: impl FnMut() -> Vec<Inst>) -> Result<Self> {
        let isa = self.nop.isa();
        if self.words.len() <= i16::MAX as usize {
            self.cuts.clear();
        }
        let zone = |position: usize| self.cuts.partition_point(|&cut| cut <= position);
        // Island N lies before zone N + 1. It has a hop for each far target, which are numbered as they come.
        let mut islands = vec![HashMap::<Target, usize>::new(); self.cuts.len()];
        for &(position, target) in &self.jumps {
            let (from, to) = (zone(position), zone(self.targets[target.0]));
            for island in islands[from.min(to)..from.max(to)].iter_mut().filter(|_| from.abs_diff(to) > 1) {
                let next = island.len();
                island.entry(target).or_insert(next);
            }
        }

        let hop = branch(isa, Op::SBranch)?.words()[0];
        // These words never run. They make every branch to, from or across an island longer than the faulty offset.
        let margin = self.nop.words().repeat(faulty_branch_offset(isa.chip()).map_or(0, |offset| offset + 1));
        let (mut words, mut shifts, mut first_hops) = (prologue, Vec::new(), Vec::new());
        let zone_starts = [0].into_iter().chain(self.cuts.iter().copied());
        for (number, (start, end)) in zone_starts.zip(self.cuts.iter().copied().chain([self.words.len()])).enumerate() {
            shifts.push(words.len() - start);
            words.extend(&self.words[start..end]);
            let Some(island) = islands.get(number).filter(|island| !island.is_empty()) else {
                first_hops.push(0);
                continue;
            };
            words.extend(before_island().iter().flat_map(Inst::words));
            let around = words.len();
            words.push(hop);
            words.extend(&margin);
            first_hops.push(words.len());
            words.resize(words.len() + island.len(), hop);
            words.extend(&margin);
            let after = words.len();
            aim(&mut words, around, after)?;
        }
        let moved = |position: usize| position + shifts[zone(position)];
        let hop_at = |island: usize, target: Target| first_hops[island] + islands[island][&target];
        for &(position, target) in &self.jumps {
            let (from, place) = (zone(position), self.targets[target.0]);
            let next = match zone(place) {
                to if to > from + 1 => hop_at(from, target),
                to if to + 1 < from => hop_at(from - 1, target),
                _ => moved(place),
            };
            aim(&mut words, moved(position), next)?;
        }
        for (number, island) in islands.iter().enumerate() {
            for &target in island.keys() {
                let place = self.targets[target.0];
                let next = match zone(place) {
                    to if to > number + 1 => hop_at(number + 1, target),
                    to if to < number => hop_at(number - 1, target),
                    _ => moved(place),
                };
                aim(&mut words, hop_at(number, target), next)?;
            }
        }

        let literal = |it: &Unresolved| Unresolved { position: moved(it.position), anchor: moved(it.anchor), ..*it };
        let (mut stretches, mut shift) = (Vec::with_capacity(self.stretches.len() + shifts.len()), 0);
        for &(position, provenance) in &self.stretches {
            // The prologue and the islands belong to the instruction that follows them.
            if position + shift != moved(position) {
                stretches.push((position + shift, Provenance::Inserted(provenance.address())));
                shift = moved(position) - position;
            }
            stretches.push((position + shift, provenance));
        }
        // The prologue is a part of the kernel.
        let from_zero = |position: usize| if position == 0 { 0 } else { moved(position) };
        Ok(Self {
            words,
            literals: self.literals.iter().map(literal).collect(),
            starts: self.starts.iter().map(|&start| from_zero(start)).collect(),
            stretches,
            ..Self::new(self.nop)
        })
    }

    /// Fills in the literals for code that starts at `address`.
    pub fn place(&mut self, address: u64) {
        let at = |position: usize| address + 4 * position as u64;
        for literal in &self.literals {
            self.words[literal.position] = match literal.fixup {
                Fixup::Low(target) => target.wrapping_sub(at(literal.anchor)) as u32,
                Fixup::High(target) => (target.wrapping_sub(at(literal.anchor)) >> 32) as u32,
                Fixup::CopyOf(function) => at(self.starts[function]) as u32,
            };
        }
    }
}

/// A branch that is yet to be aimed.
pub(super) fn branch(isa: Isa, op: Op) -> Result<Inst> {
    Ok(isa.build(op).operand(Role::Imm, Operand::Imm(0)).finish()?)
}

/// Makes the branch or call at `from` lead to `to`. All of them keep the distance in their low 16 bits.
pub(super) fn aim(words: &mut [u32], from: usize, to: usize) -> Result<()> {
    let too_far = |_| Error::Unsupported("too many branches cross one place, or one piece of code is too long".into());
    let distance = i16::try_from(to as i64 - from as i64 - 1).map_err(too_far)?;
    words[from] = words[from] & !0xffff | u32::from(distance as u16);
    Ok(())
}
