//! The blocks and the host code of one kernel, with those of the functions that it calls.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::region::{self, Region};
use super::{Block, CodeCache, lock};
use crate::backend::profile::Profile;
use crate::backend::x86::{self, Assumption};
use crate::fault::FaultKind;
use crate::lift::{BlockKey, Settings, lift_block};
use crate::passes::monitor_accesses;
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
    cache_size: Arc<AtomicUsize>,
    contents: Mutex<Contents>,
}

impl Drop for Program {
    fn drop(&mut self) {
        self.cache_size.fetch_sub(self.size(), Ordering::Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Contents {
    blocks: HashMap<BlockKey, Arc<Block>>,
    regions: Vec<Region>,
}

impl Contents {
    /// The block, if it has been lifted.
    pub(super) fn get(&self, key: BlockKey) -> Option<&Arc<Block>> {
        self.blocks.get(&key)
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
    pub(super) fn new(key: ProgramKey, number: u64, cache: &CodeCache) -> Self {
        let tier = if key.settings.single_step { cache.tier.min(Tier::Interpreter) } else { cache.tier };
        let (hot_after, limit, cache_size) = (cache.hot_after, cache.limit / 2, cache.size.clone());
        let (size, contents) = Default::default();
        let program = Self { key, number, tier, hot_after, limit, size, cache_size, contents };
        program.grow(size_of::<Self>());
        program
    }

    pub(super) fn size(&self) -> usize {
        self.size.load(Ordering::Relaxed)
    }

    fn grow(&self, bytes: usize) {
        self.size.fetch_add(bytes, Ordering::Relaxed);
        self.cache_size.fetch_add(bytes, Ordering::Relaxed);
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
        let mut lifted = lift_block(memory, key, &self.key.settings)?;
        lifted.code = monitor_accesses(lifted.code, self.key.settings.watch);
        let block = Arc::new(Block::new(key, lifted, x86::vector_width(self.tier)));
        self.grow(block.size());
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
        self.hot_after.div_ceil(4)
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
            self.grow(region.size());
            contents.regions.push(region);
        }
    }

    /// Gives up the host code of a block that falls back too often. The block is profiled and compiled again.
    #[cold]
    pub(in crate::backend) fn refute(&self, key: BlockKey, is_full: bool, assumption: Assumption) {
        let contents = lock(&self.contents);
        let Some(block) = contents.blocks.get(&key) else { return };
        let mut history = lock(&block.versions[usize::from(is_full)].history);
        match assumption {
            _ if !history.caution.allows(assumption) => return,
            // The addresses may only have changed to another pattern, or one access may have lost its own.
            Assumption::Patterns => history.refuted = Some(history.profile.clone()),
            _ => history.caution.forbid(assumption),
        }
        // Another of its blocks may just have had the region withdrawn.
        contents.regions.iter().rev().find(|region| region.serves(key, is_full)).inspect(|region| region.withdraw());
    }
}
