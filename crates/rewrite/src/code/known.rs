//! Inserted code repeats a few thousand instructions millions of times, so each is encoded and analysed only once.

use std::cell::RefCell;
use std::sync::Arc;

use wavetap_isa::hazard::Facts;
use wavetap_isa::{Builder, Class, Inst, Isa, Modifier, Op, Operand, Reg, RegSet, Role};

use crate::Result;
use crate::analysis::Effect;

pub(crate) type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// The cache starts afresh when it has this many instructions.
const CAPACITY: usize = 1 << 15;

/// An instruction with all that is asked about it.
#[derive(Debug)]
pub(crate) struct Known {
    pub effect: Effect,
    pub facts: Facts,
    /// The first register of each aligned pair of SGPRs from which it has the vector ALU read.
    pub vector_pairs: RegSet,
}

impl Known {
    fn new(inst: Inst) -> Self {
        let effect = Effect::of(inst);
        let is_vector = matches!(inst.class(), Class::VectorAlu | Class::Matrix);
        let pairs = effect.reads.scalars().iter().filter_map(|reg| Reg::from_index(reg.index() & !1));
        Self { facts: Facts::new(&inst), vector_pairs: pairs.filter(|_| is_vector).collect(), effect }
    }

    pub fn inst(&self) -> &Inst {
        &self.effect.inst
    }
}

/// The parts of an instruction with no modifier but an offset.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    op: Op,
    operands: [Option<(Role, Operand)>; 5],
    offset: i32,
}

impl Recipe {
    /// An operation with its first sources.
    pub fn new(op: Op, sources: &[Operand]) -> Self {
        let roles = [Role::Src0, Role::Src1, Role::Src2].into_iter().zip(sources);
        roles.fold(Self { op, operands: [None; 5], offset: 0 }, |recipe, (role, &source)| recipe.with(role, source))
    }

    pub fn with(mut self, role: Role, operand: impl Into<Operand>) -> Self {
        let free = self.operands.iter_mut().find(|operand| operand.is_none());
        *free.expect("no inserted instruction has more operands") = Some((role, operand.into()));
        self
    }

    pub fn offset(self, offset: u32) -> Self {
        Self { offset: offset as i32, ..self }
    }

    /// Swaps the literal, if there is exactly one, for `placeholder`, so that all values share one recipe.
    pub fn take_literal(&mut self, placeholder: u32) -> Option<u32> {
        let mut literals = self.operands.iter_mut().flatten().filter_map(|operand| match &mut operand.1 {
            Operand::Literal(value) => Some(value),
            _ => None,
        });
        literals.next().filter(|_| literals.next().is_none()).map(|value| std::mem::replace(value, placeholder))
    }
}

/// The instructions that one thread has met.
#[derive(Default)]
pub(crate) struct Cache {
    by_recipe: RefCell<HashMap<(Isa, Recipe), Arc<Known>>>,
    by_builder: RefCell<HashMap<Builder, Arc<Known>>>,
    by_inst: RefCell<HashMap<Inst, Arc<Known>>>,
}

impl Cache {
    pub fn cook(&self, isa: Isa, recipe: Recipe) -> Result<Arc<Known>> {
        remembered(&self.by_recipe, &(isa, recipe), || {
            let operands = recipe.operands.into_iter().flatten();
            let builder =
                operands.fold(isa.build(recipe.op), |builder, (role, operand)| builder.operand(role, operand));
            Ok(builder.modifier(Modifier::Offset, recipe.offset).finish()?)
        })
    }

    pub fn build(&self, builder: &Builder) -> Result<Arc<Known>> {
        remembered(&self.by_builder, builder, || Ok(builder.finish()?))
    }

    pub fn get(&self, inst: Inst) -> Result<Arc<Known>> {
        remembered(&self.by_inst, &inst, || Ok(inst))
    }
}

fn remembered<K: Clone + Eq + std::hash::Hash>(
    map: &RefCell<HashMap<K, Arc<Known>>>,
    key: &K,
    make: impl FnOnce() -> Result<Inst>,
) -> Result<Arc<Known>> {
    let mut map = map.borrow_mut();
    if let Some(known) = map.get(key) {
        return Ok(Arc::clone(known));
    } else if map.len() == CAPACITY {
        map.clear();
    }
    let known = Arc::new(Known::new(make()?));
    map.insert(key.clone(), Arc::clone(&known));
    Ok(known)
}
