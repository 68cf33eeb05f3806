//! Collects the words of one kernel's copy, lays them out, and resolves branches and address literals.
//!
//! A branch reaches 32,768 words, and the long form of a jump needs registers that may not be free. So a long copy is
//! divided into zones, with a branch island between each two: a list of `s_branch` instructions, called hops, which
//! normal control flow jumps around. A far branch gets to its target through one hop in each island on the way.

use std::collections::HashMap;

use wavetap_isa::hazard::faulty_branch_offset;
use wavetap_isa::{Inst, Isa, Op, Operand, Role};
use wavetap_object::Provenance;

use crate::code::Fixup;
use crate::error::{Error, Result};

/// Small enough for a branch to cross two zones and the island between them.
const ZONE_WORDS: usize = 12 << 10;

/// A block or a function of the copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BranchTarget(pub usize);

/// A literal that depends on where the code is.
#[derive(Clone, Copy, Debug)]
pub(super) struct UnresolvedLiteral {
    pub position: usize,
    /// The position whose address the preceding `s_getpc_b64` returns.
    pub anchor: usize,
    pub fixup: Fixup,
}

/// Code that has no address yet. A position is an index into `words`.
#[derive(Debug)]
pub(super) struct Assembler {
    pub words: Vec<u32>,
    pub literals: Vec<UnresolvedLiteral>,
    /// Where each function starts.
    pub starts: Vec<usize>,
    /// Positions, ascending, each with the origin of the code from there on. Every function and zone has its own.
    pub provenance_runs: Vec<(usize, Provenance)>,
    /// Set when a branch target is added that the original code does not have.
    pub has_new_label: bool,
    nop: Inst,
    /// The position of each target.
    targets: Vec<usize>,
    /// The position of each branch and direct call, with its target.
    jumps: Vec<(usize, BranchTarget)>,
    /// The position at which each zone after the first starts.
    zone_starts: Vec<usize>,
}

impl Assembler {
    /// `nop` is the `s_nop 0` of the instruction set.
    pub fn new(nop: Inst) -> Self {
        let (words, literals, starts, provenance_runs, targets, jumps, zone_starts) = Default::default();
        Self { words, literals, starts, provenance_runs, has_new_label: false, nop, targets, jumps, zone_starts }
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
        self.push_origin(Provenance::Inserted(address));
    }

    /// Records the origin of the words that come next.
    #[inline]
    pub fn set_origin(&mut self, provenance: Provenance) {
        let here = self.words.len();
        let continues = |&(start, last): &(usize, Provenance)| last.advanced(4 * (here - start) as u64) == provenance;
        if !self.provenance_runs.last().is_some_and(continues) || self.zone_starts.last() == Some(&here) {
            self.push_origin(provenance);
        }
    }

    fn push_origin(&mut self, provenance: Provenance) {
        let here = self.words.len();
        self.provenance_runs.pop_if(|empty| empty.0 == here);
        self.provenance_runs.push((here, provenance));
    }

    /// Makes `count` targets, and returns the number of the first.
    pub fn add_targets(&mut self, count: usize) -> usize {
        self.targets.resize(self.targets.len() + count, 0);
        self.targets.len() - count
    }

    /// Places `target` here. Any padding is attributed to the original instruction at `address`.
    pub fn bind(&mut self, target: BranchTarget, address: u64) {
        let start = self.words.len();
        self.avoid_faulty_offset(|assembler, from| {
            assembler
                .jumps
                .binary_search_by_key(&from, |jump| jump.0)
                .is_ok_and(|found| assembler.jumps[found].1 == target)
        });
        if self.words.len() > start {
            self.provenance_runs.pop_if(|empty| empty.0 == start);
            self.provenance_runs.push((start, Provenance::Inserted(address)));
        }
        self.targets[target.0] = self.words.len();
    }

    /// Pads before a label until no branch to it has the offset that gfx101x executes wrongly.
    /// `leads_here` tells whether there is such a branch at a position.
    pub fn avoid_faulty_offset(&mut self, leads_here: impl Fn(&Self, usize) -> bool) {
        let Some(offset) = faulty_branch_offset(self.nop.isa().chip()) else { return };
        while self.words.len().checked_sub(offset + 1).is_some_and(|from| leads_here(self, from)) {
            self.words.extend(self.nop.words());
        }
    }

    /// Appends a branch or a direct call, whose distance is filled in later.
    pub fn jump(&mut self, inst: &Inst, target: BranchTarget) {
        self.jumps.push((self.words.len(), target));
        self.push(inst);
    }

    /// Starts a new zone here, if the current one is full.
    pub fn allow_island(&mut self) {
        if self.words.len() - self.zone_starts.last().unwrap_or(&0) >= ZONE_WORDS {
            self.zone_starts.push(self.words.len());
            self.has_new_label = true;
        }
    }

    /// Puts `prologue` in front, adds the islands, and resolves every branch.
    /// `before_island` gives the padding that the jump around an island needs.
    pub fn link(mut self, prologue: Vec<u32>, mut before_island: impl FnMut() -> Vec<Inst>) -> Result<Self> {
        let isa = self.nop.isa();
        if self.words.len() <= i16::MAX as usize {
            self.zone_starts.clear();
        }
        let zone = |position: usize| self.zone_starts.partition_point(|&start| start <= position);
        // Island N lies before zone N + 1. It has a hop for each far target, which are numbered as they come.
        let mut islands = vec![HashMap::<BranchTarget, usize>::new(); self.zone_starts.len()];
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
        let starts = [0].into_iter().chain(self.zone_starts.iter().copied());
        for (number, (start, end)) in starts.zip(self.zone_starts.iter().copied().chain([self.words.len()])).enumerate()
        {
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
            set_branch_target(&mut words, around, after)?;
        }
        let moved = |position: usize| position + shifts[zone(position)];
        let hop_at = |island: usize, target: BranchTarget| first_hops[island] + islands[island][&target];
        for &(position, target) in &self.jumps {
            let (from, position_of_target) = (zone(position), self.targets[target.0]);
            let next = match zone(position_of_target) {
                to if to > from + 1 => hop_at(from, target),
                to if to + 1 < from => hop_at(from - 1, target),
                _ => moved(position_of_target),
            };
            set_branch_target(&mut words, moved(position), next)?;
        }
        for (number, island) in islands.iter().enumerate() {
            for &target in island.keys() {
                let position_of_target = self.targets[target.0];
                let next = match zone(position_of_target) {
                    to if to > number + 1 => hop_at(number + 1, target),
                    to if to < number => hop_at(number - 1, target),
                    _ => moved(position_of_target),
                };
                set_branch_target(&mut words, hop_at(number, target), next)?;
            }
        }

        let literal = |it: &UnresolvedLiteral| UnresolvedLiteral {
            position: moved(it.position),
            anchor: moved(it.anchor),
            ..*it
        };
        let (mut provenance_runs, mut shift) = (Vec::with_capacity(self.provenance_runs.len() + shifts.len()), 0);
        for &(position, provenance) in &self.provenance_runs {
            // The prologue and the islands belong to the instruction that follows them.
            if position + shift != moved(position) {
                provenance_runs.push((position + shift, Provenance::Inserted(provenance.address())));
                shift = moved(position) - position;
            }
            provenance_runs.push((position + shift, provenance));
        }
        // The prologue is a part of the kernel.
        let from_zero = |position: usize| if position == 0 { 0 } else { moved(position) };
        Ok(Self {
            words,
            literals: self.literals.iter().map(literal).collect(),
            starts: self.starts.iter().map(|&start| from_zero(start)).collect(),
            provenance_runs,
            ..Self::new(self.nop)
        })
    }

    /// Fills in the literals for code that starts at `address`.
    pub fn resolve_literals(&mut self, address: u64) {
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

/// A branch whose offset is filled in later.
pub(super) fn branch(isa: Isa, op: Op) -> Result<Inst> {
    Ok(isa.build(op).operand(Role::Imm, Operand::Imm(0)).finish()?)
}

/// Makes the branch or call at `from` lead to `to`. All of them keep the distance in their low 16 bits.
pub(super) fn set_branch_target(words: &mut [u32], from: usize, to: usize) -> Result<()> {
    let too_far = |_| {
        let causes = "too many far branches overlap, or the code inserted at one instruction is too long";
        Error::Unsupported(format!("a branch is out of range: {causes}"))
    };
    let distance = i16::try_from(to as i64 - from as i64 - 1).map_err(too_far)?;
    words[from] = words[from] & !0xffff | u32::from(distance as u16);
    Ok(())
}
