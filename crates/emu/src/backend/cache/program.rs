//! The blocks and the host code of one kernel, with those of the functions that it calls.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::region::{self, Region};
use super::{Block, lock};
use crate::backend::profile::Profile;
use crate::backend::x86;
use crate::fault::FaultKind;
use crate::lift::{BlockKey, Settings, lift_block};
use crate::state::{Context, Tier, View};

/// What a program is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ProgramKey {
    /// The address of the kernel's first instruction.
    pub(crate) entry: u64,
    pub(crate) settings: Settings,
    /// A debugger can look at a wave after any block and at any fault, so every register must be up to date there.
    pub(crate) is_debugged: bool,
}

/// Nothing is taken out of a program while it lives, so its host code can refer to its blocks and to other host code.
pub(crate) struct Program {
    pub(super) key: ProgramKey,
    /// No other program of the device has this number.
    pub(crate) number: u64,
    pub(super) tier: Tier,
    hot_after: u32,
    limit: usize,
    size: AtomicUsize,
    /// The part of `size` that the cache has been told of.
    reported_size: AtomicUsize,
    contents: Mutex<Contents>,
}

#[derive(Default)]
pub(super) struct Contents {
    blocks: HashMap<BlockKey, Arc<Block>>,
    regions: Vec<Region>,
    /// The accesses that have been lifted.
    sites: Cell<usize>,
}

impl Contents {
    pub(super) fn has_run(&self, key: BlockKey) -> bool {
        self.blocks.get(&key).is_some_and(|block| block.versions.iter().any(|it| it.runs.load(Ordering::Relaxed) > 0))
    }
}

/// What to do about a run of a block that has no host code.
#[derive(PartialEq, Eq)]
pub(in crate::backend) enum Advice {
    Interpret,
    Profile,
    Compile,
}

impl Program {
    pub(super) fn new(key: ProgramKey, number: u64, tier: Tier, hot_after: u32, limit: usize) -> Self {
        let tier = if key.settings.single_step { tier.min(Tier::Interpreter) } else { tier };
        let (size, reported_size) = (AtomicUsize::new(size_of::<Self>()), AtomicUsize::new(0));
        Self { key, number, tier, hot_after, limit, size, reported_size, contents: Mutex::default() }
    }

    pub(super) fn size(&self) -> usize {
        self.size.load(Ordering::Relaxed)
    }

    pub(super) fn take_growth(&self) -> usize {
        let size = self.size();
        size - self.reported_size.swap(size, Ordering::Relaxed)
    }

    /// Whether it should be replaced by an empty one. Code that changes MODE without end must not fill the host's memory.
    pub(crate) fn is_full(&self) -> bool {
        self.size() > self.limit
    }

    /// Whether memory still holds the code that it was made from.
    pub(super) fn matches(&self, memory: &mut View) -> bool {
        lock(&self.contents).blocks.values().all(|block| block.matches(memory))
    }

    #[inline(never)]
    pub(super) fn block(&self, key: BlockKey, memory: &mut View) -> Result<Arc<Block>, FaultKind> {
        self.block_in(&mut lock(&self.contents), key, memory)
    }

    pub(super) fn block_in(
        &self,
        contents: &mut Contents,
        key: BlockKey,
        memory: &mut View,
    ) -> Result<Arc<Block>, FaultKind> {
        if let Some(block) = contents.blocks.get(&key) {
            return Ok(block.clone());
        }
        let lifted = lift_block(memory, key, &self.key.settings, &contents.sites)?;
        let block = Arc::new(Block::new(key, lifted, x86::vector_width(self.tier)));
        self.size.fetch_add(block.size(), Ordering::Relaxed);
        contents.blocks.insert(key, block.clone());
        Ok(block)
    }

    /// Counts a run of a block that has no host code.
    ///
    /// A block is compiled when interpreting it has cost about as much as compiling will. It is profiled well before
    /// that, so that it can join the region of a neighbour which gets hot first.
    pub(in crate::backend) fn count_run(&self, block: &Block, is_full: bool) -> Advice {
        let runs = &block.versions[usize::from(is_full)].runs;
        if self.tier < Tier::Avx2 || runs.load(Ordering::Relaxed) > self.hot_after {
            return Advice::Interpret;
        }
        match runs.fetch_add(1, Ordering::Relaxed) {
            runs if runs == self.hot_after => Advice::Compile,
            runs if (self.hot_after / 8..self.warm_after()).contains(&runs) => Advice::Profile,
            _ => Advice::Interpret,
        }
    }

    /// After this many runs, a block has a profile.
    pub(super) fn warm_after(&self) -> u32 {
        self.hot_after.div_ceil(3)
    }

    /// Lends out the profile of a block.
    pub(in crate::backend) fn with_profile<T>(block: &Block, is_full: bool, work: impl FnOnce(&mut Profile) -> T) -> T {
        work(&mut lock(&block.versions[usize::from(is_full)].history).profile)
    }

    /// Compiles a hot block, and the warm ones that it leads to. If that fails, they go on being interpreted.
    #[cold]
    pub(in crate::backend) fn compile(&self, block: &Block, is_full: bool, context: &mut Context) {
        let mut contents = lock(&self.contents);
        if block.entry(is_full).is_none()
            && let Some(region) = region::compile(self, &mut contents, (block.key, is_full), context)
        {
            self.size.fetch_add(region.size(), Ordering::Relaxed);
            contents.regions.push(region);
        }
    }

    /// Gives up the host code of a block that falls back too often. The block is profiled and compiled again.
    #[cold]
    pub(in crate::backend) fn refute(&self, key: BlockKey, is_full: bool) {
        let contents = lock(&self.contents);
        let Some(region) = contents.regions.iter().rev().find(|region| region.serves(key, is_full)) else { return };
        let mut history = lock(&contents.blocks[&key].versions[usize::from(is_full)].history);
        if history.caution.next().is_some() {
            history.refuted = Some(history.profile.clone());
            region.withdraw();
        }
    }
}
