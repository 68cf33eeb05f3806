//! Caches the instructions of inserted code.
//!
//! Inserted code repeats a few thousand instructions millions of times, so each is encoded and analysed only once.

use std::cell::RefCell;
use std::sync::Arc;

use wavetap_analysis::Effect;
use wavetap_isa::hazard::{Facts, Traits};
use wavetap_isa::{Builder, Class, Inst, Isa, Modifier, Op, Operand, Reg, RegSet, Role};

use crate::error::Result;

pub(crate) type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// The cache starts afresh when it has this many instructions.
const CAPACITY: usize = 1 << 15;

/// An encoded instruction with its effects and hazards.
#[derive(Debug)]
pub(crate) struct CachedInst {
    pub effect: Effect,
    pub facts: Facts,
    pub sets_scheduling_mode: bool,
    /// The first register of each aligned pair of SGPRs that it reads with the vector ALU.
    pub valu_sgpr_pairs: RegSet,
}

impl CachedInst {
    fn new(inst: Inst) -> Self {
        let effect = Effect::of(inst);
        let is_vector = matches!(inst.class(), Class::VectorAlu | Class::Matrix);
        let pairs = effect.reads.scalars().iter().filter_map(|reg| Reg::from_index(reg.index() & !1));
        let sets_scheduling_mode = Traits::of(&inst).sets_scheduling_mode;
        Self {
            facts: Facts::new(&inst),
            sets_scheduling_mode,
            valu_sgpr_pairs: pairs.filter(|_| is_vector).collect(),
            effect,
        }
    }

    pub fn inst(&self) -> &Inst {
        &self.effect.inst
    }
}

/// Describes an instruction that has no modifier but an offset. It is cheaper to build and to hash than a [`Builder`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct InstTemplate {
    op: Op,
    operands: [Option<(Role, Operand)>; 5],
    offset: i32,
}

impl InstTemplate {
    /// An operation with its first sources.
    #[inline]
    pub fn new(op: Op, sources: &[Operand]) -> Self {
        let source = |index: usize, role| Some((role, *sources.get(index)?));
        let operands = [source(0, Role::Src0), source(1, Role::Src1), source(2, Role::Src2), None, None];
        Self { op, operands, offset: 0 }
    }

    #[inline]
    pub fn with(mut self, role: Role, operand: impl Into<Operand>) -> Self {
        let free = self.operands.iter_mut().find(|operand| operand.is_none());
        *free.expect("no inserted instruction has more operands") = Some((role, operand.into()));
        self
    }

    pub fn offset(self, offset: u32) -> Self {
        Self { offset: offset as i32, ..self }
    }

    /// Swaps the literal, if there is exactly one, for `placeholder`, so that all values share one cache entry.
    pub fn take_literal(&mut self, placeholder: u32) -> Option<u32> {
        let mut literals = self.operands.iter_mut().flatten().filter_map(|operand| match &mut operand.1 {
            Operand::Literal(value) => Some(value),
            _ => None,
        });
        literals.next().filter(|_| literals.next().is_none()).map(|value| std::mem::replace(value, placeholder))
    }
}

/// The instructions that one thread has encoded.
#[derive(Default)]
pub(crate) struct InstCache {
    by_template: RefCell<HashMap<(Isa, InstTemplate), Arc<CachedInst>>>,
    by_builder: RefCell<HashMap<Builder, Arc<CachedInst>>>,
    by_inst: RefCell<HashMap<Inst, Arc<CachedInst>>>,
}

impl InstCache {
    pub fn encode(&self, isa: Isa, template: InstTemplate) -> Result<Arc<CachedInst>> {
        get_or_insert(&self.by_template, &(isa, template), || {
            let operands = template.operands.into_iter().flatten();
            let builder =
                operands.fold(isa.build(template.op), |builder, (role, operand)| builder.operand(role, operand));
            Ok(builder.modifier(Modifier::Offset, template.offset).finish()?)
        })
    }

    pub fn build(&self, builder: &Builder) -> Result<Arc<CachedInst>> {
        get_or_insert(&self.by_builder, builder, || Ok(builder.finish()?))
    }

    pub fn get(&self, inst: Inst) -> Result<Arc<CachedInst>> {
        get_or_insert(&self.by_inst, &inst, || Ok(inst))
    }
}

fn get_or_insert<K: Clone + Eq + std::hash::Hash>(
    map: &RefCell<HashMap<K, Arc<CachedInst>>>,
    key: &K,
    make: impl FnOnce() -> Result<Inst>,
) -> Result<Arc<CachedInst>> {
    let mut map = map.borrow_mut();
    if let Some(cached) = map.get(key) {
        return Ok(Arc::clone(cached));
    } else if map.len() == CAPACITY {
        map.clear();
    }
    let cached = Arc::new(CachedInst::new(make()?));
    map.insert(key.clone(), Arc::clone(&cached));
    Ok(cached)
}
