//! Recognises the hazards that LLVM fails to pad where paths join, so that strict mode can excuse them in compiled code.
//!
//! LLVM searches backwards from the later instruction. It enters each block once, so a long way round can hide a short
//! one, and of two MFMAs on different paths it remembers only the last that it found. It also counts the `s_branch`
//! behind a conditional branch on the path that never reaches it.

use std::collections::{HashMap, VecDeque};

use super::facts::Facts;
use super::kind::{DOT, MFMA};
use super::{Hazard, Need};
use crate::{Flow, Inst, Op};

/// How many wait states LLVM looks back where an MFMA or a dot product is involved, and elsewhere.
const MATRIX_LOOKBACK: u8 = 20;
const LOOKBACK: u8 = 5;
/// How far a branch can lead, in bytes.
const BRANCH_REACH: u64 = 1 << 17;

impl Hazard {
    /// Whether LLVM may leave this hazard in its output, because another path leads to the later instruction.
    ///
    /// `later` is that instruction's address, and `code` decodes the instruction at any address.
    pub fn is_hidden_from_llvm(&self, later: u64, code: impl Fn(u64) -> Option<Inst>) -> bool {
        let Need::WaitStates { required, present, .. } = self.need else { return false };
        let is_matrix = Facts::new(&self.earlier).is(MFMA | DOT) || code(later).as_ref().is_some_and(is_mfma);
        let search = Search { code, goal: later, lookback: if is_matrix { MATRIX_LOOKBACK } else { LOOKBACK } };
        let Some(path) = search.path(self.address, &[]) else { return false };
        search.skipped_jumps(&path) >= usize::from(required - present)
            || search.has_second_path(&path)
            || is_matrix && search.has_other_matrix_op(&self.earlier, &path)
    }
}

fn is_mfma(inst: &Inst) -> bool {
    Facts::new(inst).is(MFMA)
}

/// Finds paths through the code to the later instruction of a hazard, which is at `goal`.
struct Search<Code> {
    code: Code,
    goal: u64,
    lookback: u8,
}

impl<Code: Fn(u64) -> Option<Inst>> Search<Code> {
    fn successors(&self, address: u64) -> impl Iterator<Item = u64> {
        let both = (self.code)(address).map(|inst| {
            let next = matches!(inst.flow(), Flow::Next | Flow::Branch | Flow::Trap);
            [next.then(|| address.wrapping_add(inst.size() as u64)), inst.branch_target(address)]
        });
        both.into_iter().flatten().flatten()
    }

    /// The addresses on a shortest way from `start` to the goal, which is left out.
    /// An `s_nop` does not count, since it may have come later than the padding in question.
    fn path(&self, start: u64, avoided: &[u64]) -> Option<Vec<u64>> {
        let (mut came_from, mut queue) = (HashMap::new(), VecDeque::from([(start, 0)]));
        while let Some((address, distance)) = queue.pop_front() {
            for next in self.successors(address) {
                if next == self.goal {
                    let mut path: Vec<_> =
                        std::iter::successors(Some(address), |at| came_from.get(at).copied()).collect();
                    path.reverse();
                    return Some(path);
                }
                let is_new = next != start && !avoided.contains(&next) && !came_from.contains_key(&next);
                if let Some(inst) = (self.code)(next).filter(|_| is_new && distance < self.lookback) {
                    came_from.insert(next, address);
                    queue.push_back((next, distance + u8::from(inst.op() != Op::SNop)));
                }
            }
        }
        None
    }

    /// How often `path` branches away from just before a jump, which may since have become a long one.
    fn skipped_jumps(&self, path: &[u64]) -> usize {
        let is_jump =
            |address| (self.code)(address).is_some_and(|inst| matches!(inst.op(), Op::SBranch | Op::SGetpcB64));
        let skips_jump = |&&address: &&u64| {
            (self.code)(address).is_some_and(|inst| inst.flow() == Flow::Branch)
                && !path.contains(&(address + 4))
                && is_jump(address + 4)
        };
        path.iter().filter(skips_jump).count()
    }

    /// Whether a branch on `path` starts a second way to the goal.
    fn has_second_path(&self, path: &[u64]) -> bool {
        (0..path.len()).any(|fork| {
            let (behind, ahead) = (&path[..=fork], path.get(fork + 1).unwrap_or(&self.goal));
            let mut others = self.successors(path[fork]).filter(|other| other != ahead && !behind.contains(other));
            others.any(|other| self.path(other, behind).is_some())
        })
    }

    /// Whether a different MFMA or dot product that shares registers with the goal comes before it on another path.
    /// If the goal is an MFMA, LLVM remembers even one that shares none.
    ///
    /// Where instructions start is unknown, so every word is tried.
    fn has_other_matrix_op(&self, earlier: &Inst, path: &[u64]) -> bool {
        let vectors = |inst: &Inst| (inst.reads() | inst.writes()).vectors();
        let Some(goal) = (self.code)(self.goal) else { return false };
        let (shared, any_counts) = (vectors(&goal), is_mfma(&goal));
        let is_other_matrix_op = |inst: Inst| {
            (inst.op(), inst.writes()) != (earlier.op(), earlier.writes())
                && (any_counts || vectors(&inst).intersects(&shared))
                && Facts::new(&inst).is(MFMA | DOT)
        };
        (self.goal.saturating_sub(BRANCH_REACH)..self.goal.saturating_add(BRANCH_REACH)).step_by(4).any(|address| {
            !path.contains(&address)
                && (self.code)(address).is_some_and(is_other_matrix_op)
                && self.path(address, &path[..1]).is_some()
        })
    }
}
