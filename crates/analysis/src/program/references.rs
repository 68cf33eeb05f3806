//! The addresses that single functions compute from the program counter. This costs less than a
//! [`Program`](super::Program).

use wavetap_object::{CodeObject, Function};

use super::Error;
use super::object_code::ObjectCode;
use crate::effect_table::EffectTable;

/// A cache is emptied when it has this many instructions.
const MAX_CACHED: usize = 1 << 15;

/// Finds references in the functions of one code object. Threads can share it.
pub struct ReferenceFinder<'a>(ObjectCode<'a>);

/// The instructions that one thread has seen, in any code object.
#[derive(Default)]
pub struct ReferenceCache(EffectTable);

impl<'a> ReferenceFinder<'a> {
    /// `functions` are what [`CodeObject::functions`] gives.
    pub fn new(object: &'a CodeObject<'a>, functions: &'a [Function<'a>]) -> Result<Self, Error> {
        ObjectCode::new(object, functions).map(Self)
    }

    /// The address of each instruction that has a [reference](crate::ControlFlowGraph::reference), in order, with that.
    pub fn find(&self, function: &Function<'_>, cache: &mut ReferenceCache) -> Vec<(u64, u64)> {
        if cache.0.effects.len() > MAX_CACHED {
            *cache = ReferenceCache::default();
        }
        let graph = self.0.start_of(function).walker.walk_with(&self.0.section(function.section), &mut cache.0);
        graph.references.iter().map(|&(index, target)| (graph.instructions[index].address, target)).collect()
    }
}
