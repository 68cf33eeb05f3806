//! Connects an instruction's operands to its formula.

use std::array;

use wavetap_isa::{Class, Modifier, NumberType, Op, Operand, Role, Type, WaveSize};

use super::formulas::{self, Inputs, Results};
use crate::code::Lowering;
use crate::native::arithmetic::{Pair, SIGN};
use crate::native::graph::{Graph, Place, Value};
use crate::numeric::Direction;
use crate::vector::{Env, env_of};
use crate::wave::{Precision, Slot};

/// What the current instruction stores, in order; nothing if it needs more than formulas can say.
pub(super) fn stores<'g>(code: &Lowering, graph: &'g Graph) -> Option<Vec<(Place, Value<'g>)>> {
    let (inst, operands) = (code.inst, Operands { code, graph, env: env_of(code) });
    if inst.class() != Class::VectorAlu || inst.extension().is_some() || !operands.has_usual_floats() {
        return None;
    }
    let Results { dwords, mask } = operands.results()?;
    let mut stores = Vec::new();
    for (number, &dword) in dwords.iter().enumerate() {
        stores.push((Place::Row(code.row(Role::Dst).ok()?.plus(number)), dword));
    }
    if let Some(mask) = mask {
        let named = operands.mask_slot(if dwords.is_empty() { Role::Dst } else { Role::CarryOut })?;
        let exec = inst.op().comparison().is_some_and(|comparison| comparison.writes_exec).then_some(Slot::EXEC);
        let slots = Some(named).filter(|&slot| slot != Slot::ZERO).into_iter().chain(exec);
        stores.extend(slots.map(|slot| (Place::Mask(slot), mask)));
    }
    Some(stores)
}

struct Operands<'a, 'g> {
    code: &'a Lowering<'a>,
    graph: &'g Graph,
    env: Env,
}

impl<'g> Operands<'_, 'g> {
    /// Whether MODE has the host's behaviour for the floats that the instruction works on.
    fn has_usual_floats(&self) -> bool {
        let (op, mode) = (self.code.inst.op(), self.env.mode);
        let types = [op.result_type(), op.source_type()];
        [(NumberType::F32, Precision::Single), (NumberType::F64, Precision::HalfOrDouble)].into_iter().all(
            |(ty, precision)| {
                let flushes = mode.flushes_inputs(precision) || mode.flushes_outputs(precision);
                !types.contains(&Some(ty)) || mode.rounding(precision) == Direction::NearestEven && !flushes
            },
        )
    }

    fn results(&self) -> Option<Results<'g>> {
        let (inst, env) = (self.code.inst, self.env);
        if env.clamp || inst.modifier(Modifier::Omod) != 0 {
            return None;
        }
        let third = if inst.operand(Role::Constant).is_some() { Role::Constant } else { Role::Src2 };
        let takes_mask = inst.operand_type(third) == Some(Type::Mask);
        let roles = [Role::Src0, Role::Src1, third];
        let last = if takes_mask { [self.graph.constant(0); 2] } else { self.pair(third)? };
        let sources = [self.pair(Role::Src0)?, self.pair(Role::Src1)?, last];
        let old = if self.code.is_vector(Role::Dst) { self.pair(Role::Dst)? } else { last };
        let mask = if takes_mask { self.mask(third)? } else { self.graph.load(Place::Mask(Slot::VCC)) };
        let bit = |bits: u8, source: usize| bits >> source & 1 != 0;
        let signed = |dword: Value<'g>, neg: u8, source| {
            dword & !(u32::from(bit(env.abs, source)) * SIGN) ^ (u32::from(bit(neg, source)) * SIGN)
        };

        let each_half = match inst.op() {
            Op::VPkAddF32 => Op::VAddF32,
            Op::VPkMulF32 => Op::VMulF32,
            Op::VPkFmaF32 => Op::VFmaF32,
            Op::VPkMovB32 => {
                let dwords = (0..2).map(|source| sources[source][usize::from(bit(env.op_sel, source))]).collect();
                return Some(Results { dwords, mask: None });
            }
            _ if env.op_sel != 0 => return None,
            op => {
                let sources = array::from_fn(|source| {
                    let (mut pair, top) = (sources[source], usize::from(self.code.is_wide(roles[source])));
                    pair[top] = signed(pair[top], env.neg, source);
                    pair
                });
                return formulas::results(op, Inputs { sources, old, mask });
            }
        };
        let mut both = Results::default();
        for (select, neg) in [(env.op_sel, env.neg), (env.op_sel_hi, env.neg_hi)] {
            let sources = array::from_fn(|at| [signed(sources[at][usize::from(bit(select, at))], neg, at); 2]);
            both.dwords.extend(formulas::results(each_half, Inputs { sources, old, mask })?.dwords);
        }
        Some(both)
    }

    /// As [`Lowering::fetch`] has it.
    fn pair(&self, role: Role) -> Option<Pair<'g>> {
        let (code, graph) = (self.code, self.graph);
        if code.is_vector(role) {
            let row = code.row(role).ok()?;
            return Some([0, 1].map(|dword| graph.load(Place::Row(row.plus(dword)))));
        }
        let dwords = [0, usize::from(code.is_wide(role))];
        if code.count(role) > 0 {
            let slot = code.slots(role).ok()?;
            return Some(dwords.map(|dword| graph.uniform(slot.plus(dword))));
        }
        let bits = self.constant(role)?;
        Some(dwords.map(|dword| graph.constant((bits >> (32 * dword)) as u32)))
    }

    fn constant(&self, role: Role) -> Option<u64> {
        let inst = &self.code.inst;
        inst.operand(role).unwrap_or(Operand::Null).bits(inst.operand_type(role).unwrap_or(Type::B32))
    }

    fn mask(&self, role: Role) -> Option<Value<'g>> {
        match self.constant(role) {
            Some(bits @ (0 | u64::MAX)) => Some(self.graph.constant(bits as u32)),
            _ => self.mask_slot(role).map(|slot| self.graph.load(Place::Mask(slot))),
        }
    }

    /// The graph takes masks in different slots for unrelated, so they must not overlap.
    fn mask_slot(&self, role: Role) -> Option<Slot> {
        let slot = self.code.slots(role).ok()?;
        (self.code.size() == WaveSize::Wave32 || slot.number() % 2 == 0).then_some(slot)
    }
}
