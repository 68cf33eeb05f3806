//! The words of one kernel's copy, and their layout.
//!
//! A branch reaches 32,768 words, and the long form of a jump needs registers that may not be free. So a long copy is
//! cut into zones with an island of `s_branch` instructions between each two, and a far branch hops along those.

use std::collections::HashMap;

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
#[derive(Debug, Default)]
pub(super) struct Stream {
    pub words: Vec<u32>,
    pub literals: Vec<Unresolved>,
    /// Where each function starts.
    pub starts: Vec<usize>,
    /// Positions, ascending, each with what the code from there on stands for. Every function and zone starts one.
    pub stretches: Vec<(usize, Provenance)>,
    targets: Vec<usize>,
    jumps: Vec<(usize, Target)>,
    cuts: Vec<usize>,
}

impl Stream {
    pub fn push(&mut self, inst: &Inst) {
        self.words.extend(inst.words());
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

    pub fn bind(&mut self, target: Target) {
        self.targets[target.0] = self.words.len();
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
        }
    }

    /// Puts `prologue` in front, adds the islands, and aims every branch.
    pub fn link(mut self, isa: Isa, prologue: Vec<u32>) -> Result<Self> {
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
        let (mut words, mut shifts, mut first_hops) = (prologue, Vec::new(), Vec::new());
        let zone_starts = [0].into_iter().chain(self.cuts.iter().copied());
        for (number, (start, end)) in zone_starts.zip(self.cuts.iter().copied().chain([self.words.len()])).enumerate() {
            shifts.push(words.len() - start);
            words.extend(&self.words[start..end]);
            first_hops.push(words.len() + 1);
            if let Some(island) = islands.get(number).filter(|island| !island.is_empty()) {
                let (around, after) = (words.len(), words.len() + 1 + island.len());
                words.resize(after, hop);
                aim(&mut words, around, after)?;
            }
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
            ..Self::default()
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
