//! The iterative data-flow solver.
//!
//! A problem is given by two functions. `transfer` gets the index of a block and moves a state across that block.
//! `join` merges its second argument into its first where paths meet, and returns whether the first has changed.
//! The solver ends only if a state can change no more than a finite number of times.
//!
//! The last call of `transfer` for each block has that block's final state. So `transfer` can record results for
//! single instructions as it goes, provided that later calls overwrite those of earlier ones.

use crate::graph::ControlFlowGraph;

/// Solves a forward problem from the state `at_entry`. Returns the state at the start of each block, which is `None`
/// for a block that no path reaches.
pub fn forward<S: Clone>(
    graph: &ControlFlowGraph,
    at_entry: S,
    transfer: impl FnMut(usize, &mut S),
    join: impl FnMut(&mut S, &S) -> bool,
) -> Vec<Option<S>> {
    let mut states = vec![None; graph.blocks().len()];
    if let Some(entry) = graph.entry() {
        states[entry] = Some(at_entry);
    }
    solve(&mut states, |block| block, |block| graph.blocks()[block].successors(), transfer, join);
    states
}

/// Solves a backward problem. `at_exit` gives the state at the end of a block, before that of its successors is
/// merged in. Returns the final state at the end of each block.
pub fn backward<S: Clone>(
    graph: &ControlFlowGraph,
    at_exit: impl FnMut(usize) -> S,
    transfer: impl FnMut(usize, &mut S),
    join: impl FnMut(&mut S, &S) -> bool,
) -> Vec<S> {
    let (count, blocks) = (graph.blocks().len(), graph.blocks().iter().enumerate());
    let mut edges: Vec<_> = blocks.flat_map(|(from, block)| block.successors().map(move |to| (to, from))).collect();
    edges.sort_unstable();
    let predecessors = |block| {
        let first = edges.partition_point(|&(to, _)| to < block);
        edges[first..].iter().take_while(move |&&(to, _)| to == block).map(|&(_, from)| from)
    };
    let mut states: Vec<_> = (0..count).map(at_exit).map(Some).collect();
    solve(&mut states, |block| count - 1 - block, predecessors, transfer, join);
    states.into_iter().map(|state| state.expect("every block has started with a state")).collect()
}

/// Propagates `states` along the edges that `neighbours` gives, until none changes.
///
/// Blocks are visited in the order of their addresses, or its reverse: compilers lay code out so that this is close to
/// a topological order. `rank` maps a block to its position in that order, and a position back to its block.
fn solve<S: Clone, I: Iterator<Item = usize>>(
    states: &mut [Option<S>],
    rank: impl Fn(usize) -> usize,
    neighbours: impl Fn(usize) -> I,
    mut transfer: impl FnMut(usize, &mut S),
    mut join: impl FnMut(&mut S, &S) -> bool,
) {
    let mut worklist = Worklist::new(states.len());
    (0..states.len()).filter(|&block| states[block].is_some()).for_each(|block| worklist.insert(rank(block)));
    while let Some(block) = worklist.pop_first().map(&rank) {
        let Some(mut state) = states[block].clone() else { continue };
        transfer(block, &mut state);
        for neighbour in neighbours(block) {
            let has_changed = match &mut states[neighbour] {
                Some(known) => join(known, &state),
                unreached => unreached.replace(state.clone()).is_none(),
            };
            if has_changed {
                worklist.insert(rank(neighbour));
            }
        }
    }
}

/// A set of small numbers, one bit each.
struct Worklist {
    words: Vec<u64>,
    /// All words before this one are zero.
    first: usize,
}

impl Worklist {
    fn new(capacity: usize) -> Self {
        Self { words: vec![0; capacity.div_ceil(64)], first: 0 }
    }

    #[inline]
    fn insert(&mut self, number: usize) {
        self.words[number / 64] |= 1 << (number % 64);
        self.first = self.first.min(number / 64);
    }

    #[inline]
    fn pop_first(&mut self) -> Option<usize> {
        self.first += self.words[self.first..].iter().position(|&word| word != 0)?;
        let word = &mut self.words[self.first];
        let bit = word.trailing_zeros() as usize;
        *word &= *word - 1;
        Some(64 * self.first + bit)
    }
}
