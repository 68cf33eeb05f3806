//! Passes values from the instructions that write registers straight to those that read them.
//!
//! On the way, equal computations are merged and [`simplify`] is applied. So a value is uniform if all that it is made
//! from is, even where the guest keeps it in a vector register.

use super::simplify::simplify;
use crate::ir::{Builder, Code, Node, Op, Storage, Type, Value};
use crate::state::{Row, Slot};

/// `is_full` promises that every lane is active. Afterwards, each `Get` and `Put` moves one dword.
pub(crate) fn forward(code: &Code, is_full: bool) -> Code {
    let ir = Builder::optimising(code.lanes, simplify);
    let mut registers = Registers { ir: &ir, is_full, scalars: [None; Slot::COUNT], vectors: [None; Row::COUNT] };
    let mut copies: Vec<Value> = Vec::with_capacity(code.nodes.len());
    let mut operands = Vec::new();
    for node in &code.nodes {
        ir.set_instruction(node.instruction);
        operands.clear();
        operands.extend(node.operands.iter().map(|operand| copies[operand.index()]));
        copies.push(registers.rewrite(node, &operands));
    }
    ir.finish().verified("forward")
}

/// What each register is known to hold. For a vector register, that is known of the active lanes.
struct Registers<'b> {
    ir: &'b Builder,
    is_full: bool,
    scalars: [Option<Value<'b>>; Slot::COUNT],
    vectors: [Option<Value<'b>>; Row::COUNT],
}

impl<'b> Registers<'b> {
    fn rewrite(&mut self, node: &Node, operands: &[Value<'b>]) -> Value<'b> {
        match (&node.op, operands) {
            (&Op::Get(storage), _) => self.get(storage, node.ty),
            (&Op::Put { storage, .. }, &[value]) => {
                self.put(storage, value.low());
                if let (Storage::Scalar(slot), Type::B64) = (storage, value.ty()) {
                    self.put(Storage::Scalar(slot.plus(1)), value.high());
                }
                value
            }
            (&Op::Arithmetic(operation, _), _) => self.ir.arithmetic(operation, operands),
            (Op::Call { has_shortcut: true, .. }, &[.., quick, doubtful]) if doubtful.constant() == Some(0) => quick,
            (Op::Shuffle { .. }, &[value, _]) if value.is_uniform() => value,
            (Op::Ballot, &[holds]) if holds.is_uniform() => {
                holds.select(self.get(Storage::Scalar(Slot::EXEC), node.ty), 0)
            }
            (Op::ReadLane(row), _)
                if let Some(value) = self.vectors[row.number()]
                    && self.is_full
                    && value.is_uniform() =>
            {
                value
            }
            (op, _) => {
                op.rows_written_whole().for_each(|row| self.vectors[row.number()] = None);
                if matches!(op, Op::Routine(_)) {
                    (self.scalars, self.vectors) = ([None; Slot::COUNT], [None; Row::COUNT]);
                }
                self.ir.copy(node, operands)
            }
        }
    }

    fn known(&mut self, storage: Storage) -> &mut Option<Value<'b>> {
        match storage {
            Storage::Scalar(slot) => &mut self.scalars[slot.number()],
            Storage::Vector(row) => &mut self.vectors[row.number()],
            _ => unreachable!("only the last pass makes temporaries"),
        }
    }

    fn get(&mut self, storage: Storage, ty: Type) -> Value<'b> {
        let ir = self.ir;
        match storage {
            Storage::Scalar(slot) if ty == Type::B64 => {
                self.get(storage, Type::B32).pack(self.get(Storage::Scalar(slot.plus(1)), Type::B32))
            }
            Storage::Scalar(slot) if self.is_full && (0..ir.lanes() / 32).any(|half| slot == Slot::EXEC.plus(half)) => {
                ir.dword(u32::MAX)
            }
            _ => *self.known(storage).get_or_insert_with(|| ir.get(storage, ty)),
        }
    }

    fn put(&mut self, storage: Storage, value: Value<'b>) {
        if self.known(storage).replace(value) != Some(value) {
            self.ir.put(storage, value);
        }
    }
}
