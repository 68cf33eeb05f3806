//! Follows undefined bits from loads and unwritten registers to their uses, for a [monitor](crate::Monitor).
//!
//! Most blocks read nothing undefined, and so write nothing undefined either. They run as host code, and only the
//! registers that they write are noted. A block that does read such bits is interpreted under a [`Tracker`]. If that only
//! shows at one of its loads, host code stops before the load, and the tracker takes over from there.

mod matrix;
mod registers;
mod rules;

use wavetap_isa::{Direction, Op as IsaOp, Operand, Reg, Role};

pub(crate) use self::registers::Registers;
use self::rules::{moved, spoiled, union};
use crate::backend::{Block, LaneAddresses, Linear, Observer, Values};
use crate::ir::{Access, Exit, Id, Node, Op, Storage, Type};
use crate::passes::usage::Register;
use crate::state::{Context, MemoryAccess, Purpose, Row, Slot, Undefined, Wave, lanes_of};

/// The undefined bits of the nodes of one run. A thread keeps this, so that runs allocate nothing.
#[derive(Default)]
pub(crate) struct NodeStates {
    /// For each node, the lanes that have an undefined bit, and where its lanes start in `bits`.
    nodes: Vec<(u64, usize)>,
    /// A uniform node has one entry here, and a varying one has one for each lane. Only those of undefined lanes count.
    bits: Vec<Undefined>,
    /// How many of those entries this run has taken.
    taken: usize,
    /// What the last load has brought, by dword and by lane. It is empty if all that is defined.
    loaded: Vec<[Option<Undefined>; 64]>,
}

impl NodeStates {
    fn lanes(&self, id: Id) -> u64 {
        self.nodes[id.index()].0
    }

    #[inline(always)]
    fn get(&self, values: &Values, id: Id, lane: usize) -> Option<Undefined> {
        let (lanes, start) = self.nodes[id.index()];
        (lanes >> lane & 1 != 0).then(|| self.bits[start + if values.is_uniform(id) { 0 } else { lane }])
    }

    /// Applies a rule to the operands of a node in one lane. Sources are large, so the rule only gets their numbers.
    #[inline(always)]
    fn apply<const N: usize>(
        &self,
        values: &Values,
        ids: &[Id],
        lane: usize,
        rule: impl FnOnce([rules::Operand<u8>; N]) -> Option<Undefined<u8>>,
    ) -> Option<Undefined> {
        let mut operands = [(0, None); N];
        for ((operand, &id), source) in operands.iter_mut().zip(ids).zip(0..) {
            let numbered = |it: Undefined| Undefined { bits: it.bits, source, treatment: it.treatment };
            *operand = (values.in_lane(id, lane), self.get(values, id, lane).map(numbered));
        }
        let Undefined { bits, source, treatment } = rule(operands)?;
        Some(Undefined { bits, source: self.get(values, ids[usize::from(source)], lane)?.source, treatment })
    }

    /// Works out a node in those of its `lanes` that can have undefined bits.
    #[inline(always)]
    fn set(&mut self, id: Id, node: &Node, lanes: u64, in_lane: impl Fn(&Self, usize) -> Option<Undefined>) {
        let (start, mut undefined) = (self.taken, 0);
        for lane in lanes_of(if node.is_uniform { lanes.min(1) } else { lanes }) {
            if let Some(value) = in_lane(self, lane) {
                self.taken = start + lane + 1;
                if self.bits.len() < self.taken {
                    self.bits.resize(self.taken, value);
                }
                self.bits[start + lane] = value;
                undefined |= if node.is_uniform { u64::MAX } else { 1 << lane };
            }
        }
        self.nodes[id.index()] = (undefined, start);
    }
}

/// Follows one run of a block.
pub(crate) struct Tracker<'a> {
    block: &'a Block,
    registers: &'a mut Registers,
    states: &'a mut NodeStates,
}

impl<'a> Tracker<'a> {
    pub(crate) fn new(block: &'a Block, registers: &'a mut Registers, states: &'a mut NodeStates) -> Self {
        states.taken = 0;
        Self { block, registers, states }
    }

    /// Reports the first lane in which one of `operands` is undefined.
    fn require(&self, purpose: Purpose, step: &mut Step, operands: &[Id], lanes: u64) {
        let first = operands.iter().find_map(|&operand| {
            let lane = lanes_of(self.states.lanes(operand) & lanes).next()?;
            Some((lane, self.states.get(step.values, operand, lane)?))
        });
        if let Some((lane, value)) = first {
            self.report(purpose, step, (!step.node.is_uniform).then_some(lane as u32), value);
        }
    }

    fn report(&self, purpose: Purpose, step: &mut Step, lane: Option<u32>, value: Undefined) {
        let pc = self.block.instructions[usize::from(step.node.instruction)].0;
        if let Some(monitor) = &mut step.context.monitor {
            monitor.use_undefined(step.wave, pc, lane, purpose, value);
        }
    }

    fn put_scalar(&mut self, step: &mut Step, first: Slot) {
        let (source, lanes) = (step.node.operands[0], step.wave.lanes());
        let value = self.states.get(step.values, source, 0);
        for dword in 0..step.values.type_of(source).bits() as usize / 32 {
            let (slot, part) = (first.plus(dword), moved(value, |bits| bits >> (32 * dword) & 0xffff_ffff));
            match (slot.number().checked_sub(Slot::EXEC.number()), part) {
                (Some(half), Some(part)) if half < lanes / 32 => {
                    self.report(Purpose::Branch, step, Some(32 * half as u32 + part.bits.trailing_zeros()), part)
                }
                _ => self.registers.set_scalar(slot, part),
            }
        }
    }

    fn access(&mut self, step: &mut Step, access: &Access) {
        let (node, values, wave) = (step.node, step.values, step.wave);
        let addresses = LaneAddresses::new(access, node, values, wave.exec());
        let (address, data) = node.operands.split_at(access.address_operands());
        self.require(Purpose::Address, step, address, addresses.lanes);
        let states = &mut *self.states;
        states.loaded.clear();
        let stored = data.iter().fold(0, |lanes, &dword| lanes | states.lanes(dword));
        let mut room = Linear::EMPTY;
        addresses.show(wave, step.context, &mut room, |monitor, piece| {
            if !monitor.access(wave, piece) {
                states.loaded.resize(access.dwords(), [None; 64]);
                for (lane, address, size, byte) in dwords_of(piece, u64::MAX) {
                    let value =
                        moved(monitor.undefined_at(wave, piece, lane, address, size), |bits| bits << (8 * (byte % 4)));
                    let dword = &mut states.loaded[byte / 4][lane];
                    *dword = union(*dword, value);
                }
            } else if access.direction == Direction::Store {
                for (lane, address, size, byte) in dwords_of(piece, stored) {
                    let dword = states.get(values, data[byte / 4], lane);
                    if let Some(value) = moved(dword, |bits| bits >> (8 * (byte % 4)) & !(u64::MAX << (8 * size))) {
                        monitor.store_undefined(wave, piece, lane, address, value);
                    }
                }
            }
        });
    }

    /// Where such an instruction puts its result is not followed, so all that it can reach counts as defined.
    fn hidden_move(&mut self, step: &Step) {
        /// No array that a compiler keeps in registers is longer.
        const INDEXED_REGISTERS: usize = 32;
        let inst = &self.block.instructions[usize::from(step.node.instruction)].1;
        let count =
            if inst.indexes_registers() { INDEXED_REGISTERS } else { usize::from(inst.op() == IsaOp::DsPermuteB32) };
        for offset in 0..count {
            match inst.operand(Role::Dst).and_then(Operand::regs).map(|regs| regs.first) {
                Some(Reg::Vgpr(first)) => self.registers.define_row(Row::new(first.into()).plus(offset), u64::MAX),
                Some(Reg::Sgpr(first)) => self.registers.set_scalar(Slot::sgpr(first).plus(offset), None),
                _ => {}
            }
        }
    }
}

/// For each dword of each of `lanes`: the lane, the address, the size, and the offset in the instruction's data.
fn dwords_of(piece: &MemoryAccess, lanes: u64) -> impl Iterator<Item = (usize, u64, u32, usize)> {
    lanes_of(piece.lanes & lanes).flat_map(move |lane| {
        (0..piece.size).step_by(4).map(move |first| {
            let address = piece.addresses[lane].wrapping_add(first.into());
            (lane, address, (piece.size - first).min(4), (piece.skipped + first) as usize)
        })
    })
}

/// A node that is about to run.
struct Step<'a, 'c> {
    node: &'a Node,
    values: &'a Values<'a>,
    wave: &'a Wave,
    context: &'a mut Context<'c>,
}

impl Observer for Tracker<'_> {
    fn follows_values(&self) -> bool {
        true
    }

    fn node(&mut self, id: Id, node: &Node, values: &Values, wave: &Wave, context: &mut Context) {
        let (step, states, registers) =
            (&mut Step { node, values, wave, context }, &mut *self.states, &mut *self.registers);
        if states.nodes.len() <= id.index() {
            states.nodes.resize(id.index() + 1, (0, 0));
        }
        states.nodes[id.index()].0 = 0;
        let (operands, all, exec) = (&*node.operands, wave.all_lanes(), wave.exec());
        let suspect = operands.iter().fold(0, |lanes, &operand| lanes | states.lanes(operand)) & all;
        let chosen_lane = || values.in_lane(operands[0], 0) as usize % wave.lanes();
        match node.op {
            Op::Get(Storage::Scalar(slot)) => {
                let dword = |number| registers.get(Register::scalar(slot.plus(number)), 0);
                let high = if node.ty == Type::B64 { moved(dword(1), |bits| bits << 32) } else { None };
                states.set(id, node, 1, |_, _| union(dword(0), high));
            }
            Op::Get(Storage::Vector(row)) | Op::GetAllLanes(row) => {
                let lanes =
                    registers.lanes(Register::vector(row)) & if matches!(node.op, Op::Get(_)) { exec } else { all };
                if lanes != 0 {
                    let bits = registers.bits(Register::vector(row));
                    states.set(id, node, lanes, |_, lane| Some(bits(lane)));
                }
            }
            Op::Put { storage: Storage::Scalar(slot), .. } => self.put_scalar(step, slot),
            Op::Put { storage: Storage::Vector(row), .. } => {
                registers.define_row(row, exec);
                let value = |lane| states.get(values, operands[0], lane).expect("the lane is an undefined one");
                registers.undefine(Register::vector(row), suspect & exec, value);
            }
            Op::Arithmetic(operation, ty) => states.set(id, node, suspect, |states, lane| {
                states.apply(values, operands, lane, |operands| rules::arithmetic(operation, ty, operands))
            }),
            Op::Call { ref helper, has_shortcut } => states.set(id, node, suspect, |states, lane| {
                let arguments = &operands[..operands.len() - if has_shortcut { 2 } else { 0 }];
                states.apply(values, arguments, lane, |arguments| rules::call(&**helper, node.ty, arguments))
            }),
            Op::Ballot => states.set(id, node, suspect & exec, |states, _| {
                moved(states.get(values, operands[0], lanes_of(suspect & exec).next()?), |_| suspect & exec)
            }),
            Op::Shuffle { .. } if suspect != 0 => states.set(id, node, all, |states, lane| {
                let from = values.in_lane(operands[1], lane) as usize % wave.lanes();
                spoiled(states.get(values, operands[1], lane), node.ty).or(states.get(values, operands[0], from))
            }),
            Op::ReadLane(row) => states.set(id, node, 1, |_, _| registers.get(Register::vector(row), chosen_lane())),
            Op::WriteLane(row) => {
                registers.define_row(row, 1 << chosen_lane());
                if let Some(value) = states.get(values, operands[1], 0) {
                    registers.undefine(Register::vector(row), 1 << chosen_lane(), |_| value);
                }
            }
            Op::Matrix(ref matrix)
                if node.op.rows_read_whole().any(|row| registers.lanes(Register::vector(row)) & all != 0) =>
            {
                matrix::multiply(matrix, registers, wave.lanes())
            }
            Op::Matrix(_) => node.op.rows_written_whole().for_each(|row| registers.define_row(row, all)),
            Op::MonitorAccess(ref access) => self.access(step, access),
            Op::Dword(number) if usize::from(number) < states.loaded.len() => {
                states.set(id, node, all, |states, lane| states.loaded[usize::from(number)][lane])
            }
            Op::Atomic(ref access, _) => {
                let lanes = LaneAddresses::new(access, node, values, exec).lanes;
                self.require(Purpose::Atomic, step, &operands[access.address_operands()..], lanes);
            }
            Op::Exit(Exit::Branch { .. } | Exit::Indirect) => self.require(Purpose::Branch, step, operands, 1),
            Op::Routine(_) => self.hidden_move(step),
            _ => {}
        }
    }
}
