//! One thread's way to the blocks of programs, which takes no lock for those that it has used lately.

use std::sync::Arc;

use super::{Block, Program};
use crate::fault::FaultKind;
use crate::lift::BlockKey;
use crate::state::{View, Wave};

const RECENT: usize = 1024;

/// A block with the number of its program.
type Found = (u64, Arc<Block>);

pub(crate) struct BlockFinder {
    /// By address.
    recent: Box<[Option<Found>; RECENT]>,
}

impl Default for BlockFinder {
    fn default() -> Self {
        Self { recent: Box::new([const { None }; RECENT]) }
    }
}

impl BlockFinder {
    /// The block that `wave` runs next.
    #[inline(always)]
    pub(crate) fn next_block(
        &mut self,
        program: &Program,
        wave: &Wave,
        memory: &mut View,
    ) -> Result<&Block, FaultKind> {
        let key = BlockKey::of(wave);
        let recent = &mut self.recent[(key.pc >> 2) as usize % RECENT];
        if !recent.as_ref().is_some_and(|(number, block)| *number == program.number && block.key == key) {
            *recent = Some((program.number, program.block(key, memory)?));
        }
        Ok(&recent.as_ref().expect("it has just been filled").1)
    }
}
