//! A vector clock over all workgroups of a dispatch.
//!
//! A dispatch can have millions of workgroups, and in a scan each one learns of all before it. So a clock is a
//! persistent trie, and clocks that differ in a few workgroups share the rest.

use std::sync::Arc;

/// A workgroup's own time. It advances at barriers and at releases.
pub(crate) type Time = u32;

const BITS_PER_LEVEL: u32 = 3;
const BRANCHES: usize = 1 << BITS_PER_LEVEL;

/// For some workgroups, a list of times.
#[derive(Clone, Default)]
pub(crate) struct Clock(Option<Arc<Node>>);

enum Node {
    Workgroup(u64, Box<[Time]>),
    /// By the next bits of a workgroup's number, from the lowest on.
    Branch([Clock; BRANCHES]),
}

fn branch_of(workgroup: u64, level: u32) -> usize {
    (workgroup >> (level * BITS_PER_LEVEL)) as usize % BRANCHES
}

impl Clock {
    pub(crate) fn of(workgroup: u64, times: Box<[Time]>) -> Self {
        Self(Some(Arc::new(Node::Workgroup(workgroup, times))))
    }

    pub(crate) fn get(&self, workgroup: u64) -> Option<&[Time]> {
        let (mut clock, mut level) = (self, 0);
        loop {
            match &**clock.0.as_ref()? {
                Node::Workgroup(own, times) => return (*own == workgroup).then_some(times),
                Node::Branch(branches) => (clock, level) = (&branches[branch_of(workgroup, level)], level + 1),
            }
        }
    }

    /// Whether it has times for any other workgroup.
    pub(crate) fn reaches_beyond(&self, workgroup: u64) -> bool {
        self.0.as_deref().is_some_and(|node| !matches!(node, Node::Workgroup(own, _) if *own == workgroup))
    }

    /// Whether both are one and the same. Clocks that were made separately can be equal without that.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// Takes the later of each pair of times.
    #[inline]
    pub(crate) fn join(&mut self, other: &Self) {
        if other.0.is_some() && !self.is(other) {
            *self = self.joined(other, 0);
        }
    }

    /// Gives one of the two if it has all that the other has, which keeps later joins short.
    fn joined(&self, other: &Self, level: u32) -> Self {
        let (own, theirs) = match (&self.0, &other.0) {
            (Some(own), Some(theirs)) if !self.is(other) => (&**own, &**theirs),
            (None, _) => return other.clone(),
            _ => return self.clone(),
        };
        if let (Node::Workgroup(workgroup, own), Node::Workgroup(their_workgroup, theirs)) = (own, theirs)
            && workgroup == their_workgroup
        {
            let pairs = || own.iter().zip(theirs);
            return match (pairs().all(|(own, theirs)| own <= theirs), pairs().all(|(own, theirs)| own >= theirs)) {
                (true, _) => other.clone(),
                (_, true) => self.clone(),
                _ => Self::of(*workgroup, pairs().map(|(own, theirs)| *own.max(theirs)).collect()),
            };
        }
        let branches = std::array::from_fn(|at| self.branch(at, level).joined(other.branch(at, level), level + 1));
        let is_unchanged = |clock: &&Self| branches.iter().enumerate().all(|(at, new)| new.is(clock.branch(at, level)));
        match [other, self].into_iter().find(is_unchanged) {
            Some(unchanged) => unchanged.clone(),
            None => Self(Some(Arc::new(Node::Branch(branches)))),
        }
    }

    fn branch(&self, at: usize, level: u32) -> &Self {
        match self.0.as_deref() {
            Some(Node::Branch(branches)) => &branches[at],
            Some(Node::Workgroup(workgroup, _)) if branch_of(*workgroup, level) == at => self,
            _ => const { &Self(None) },
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn joins_agree_with_those_of_plain_maps() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut clocks = vec![(Clock::default(), BTreeMap::<u64, [Time; 2]>::new())];
        for _ in 0..2000 {
            let (workgroup, times) = (random.u64(..40) << (random.u8(..3) * 9), [random.u32(..9), random.u32(..9)]);
            let single = (Clock::of(workgroup, times.into()), BTreeMap::from([(workgroup, times)]));
            let other = if random.bool() { single } else { clocks[random.usize(..clocks.len())].clone() };
            let (mut clock, mut model) = clocks[random.usize(..clocks.len())].clone();
            clock.join(&other.0);
            for (workgroup, theirs) in other.1 {
                let own = model.entry(workgroup).or_default();
                *own = [own[0].max(theirs[0]), own[1].max(theirs[1])];
            }
            for workgroup in model.keys().copied().chain(0..40) {
                assert_eq!(clock.get(workgroup), model.get(&workgroup).map(|times| &times[..]));
                assert_eq!(clock.reaches_beyond(workgroup), model.keys().any(|&other| other != workgroup));
            }
            clocks.push((clock, model));
        }
    }
}
