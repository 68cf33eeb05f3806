//! Runs of scalar arithmetic. Each becomes straight code, in which a value or SCC that nobody reads is never computed.

mod emit;
mod formulas;

use wavetap_isa::{ExecUpdate, Op, Role, WaveSize};

pub(super) use self::emit::emit;
use self::formulas::{Inputs, Results, count_ones, logic, nonzero};
use super::arithmetic::Pair;
use super::graph::{Graph, Place, Value};
use crate::code::{Lowering, Scalar, ScalarDestination};
use crate::scalar::sources;
use crate::wave::Slot;

/// The operands of a scalar instruction.
pub(super) struct Operands {
    op: Op,
    sources: [Scalar; 2],
    old: Scalar,
    destination: ScalarDestination,
}

impl Operands {
    /// Those of the current instruction. A source such as `execz` gets a step of its own, so call this before
    /// choosing the graph.
    pub(super) fn of(code: &mut Lowering) -> Option<Self> {
        let op = code.inst.op();
        let sources = if op == Op::SGetpcB64 { [Scalar::constant(code.next_pc()); 2] } else { sources(code).ok()? };
        let (old, destination) = (code.scalar(Role::Dst).ok()?, code.scalar_destination(Role::Dst).ok()?);
        Some(Self { op: if op == Op::SGetpcB64 { Op::SMovB64 } else { op }, sources, old, destination })
    }

    /// Adds the instruction to a graph, if it has a formula.
    pub(super) fn add_to(&self, graph: &Graph) -> Option<()> {
        let (sources, scc) =
            (self.sources.map(|source| read(graph, source)), graph.constant(0) - load(graph, Slot::SCC));
        let results = formulas::results(self.op, Inputs { sources, old: read(graph, self.old), scc });
        let (value, scc) = results.or_else(|| self.logic(graph, sources))?;
        value.into_iter().for_each(|value| write(graph, self.destination, value));
        scc.into_iter().for_each(|scc| graph.store(Place::Scalar(Slot::SCC), scc & 1));
        Some(())
    }

    /// Stores its value itself, since that can go to EXEC as well.
    fn logic<'g>(&self, graph: &'g Graph, [a, b]: [Pair<'g>; 2]) -> Option<Results<'g>> {
        let form = self.op.scalar_logic()?;
        let (op, exec, wide) = (form.op, form.exec, form.ty.bits() == 64);
        let b = if exec.is_none() { b } else { read(graph, Scalar::at(Slot::EXEC, wide)) };
        let value = [logic(op, a[0], b[0])?, if wide { logic(op, a[1], b[1])? } else { graph.constant(0) }];
        write(graph, self.destination, if exec == Some(ExecUpdate::SaveOld) { b } else { value });
        if exec.is_some() {
            write(graph, ScalarDestination::at(Slot::EXEC, wide), value);
        }
        Some((None, Some(nonzero(value))))
    }
}

/// Adds the lanes of `instructions` that run under the present EXEC to [`Slot::LANE_COUNT`].
pub(super) fn count_lanes(graph: &Graph, size: WaveSize, instructions: usize) {
    let active = count_ones(read(graph, Scalar::at(Slot::EXEC, size == WaveSize::Wave64)));
    graph.store(Place::Scalar(Slot::LANE_COUNT), load(graph, Slot::LANE_COUNT) + active * instructions as u32);
}

fn load(graph: &Graph, slot: Slot) -> Value<'_> {
    if slot == Slot::ZERO { graph.constant(0) } else { graph.load(Place::Scalar(slot)) }
}

fn read(graph: &Graph, source: Scalar) -> Pair<'_> {
    source.dwords().map(|(slot, constant)| load(graph, slot) | constant)
}

fn write(graph: &Graph, destination: ScalarDestination, value: Pair) {
    let dwords = destination.slots().into_iter().zip(value);
    dwords.filter(|&(slot, _)| slot != Slot::DISCARD).for_each(|(slot, dword)| graph.store(Place::Scalar(slot), dword));
}
