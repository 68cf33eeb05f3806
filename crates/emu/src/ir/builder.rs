//! Makes code, node by node.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::{Access, AddressSpace, Arithmetic, Code, Id, Node, Op, Operands, Shared, Storage, Type, Value};
use crate::fault::FaultKind;
use crate::state::{Context, Lanes, Wave};

/// Gives a cheaper form of an operation, if there is one.
type Rules = for<'b> fn(Arithmetic, &[Value<'b>]) -> Option<Value<'b>>;

/// What makes two nodes equal.
type NodeKey = (Op, Operands, Type);

/// It is shared by its values, so that they can be combined with operators.
pub(crate) struct Builder {
    nodes: RefCell<Vec<Node>>,
    /// If it optimises: the nodes that are made only once.
    known: Option<RefCell<HashMap<NodeKey, Id>>>,
    rules: Option<Rules>,
    lanes: usize,
    instruction: Cell<u16>,
    /// While lifting, the address of that instruction.
    pub(crate) pc: Cell<u64>,
}

impl Builder {
    pub(crate) fn new(lanes: usize) -> Self {
        Self {
            nodes: RefCell::new(Vec::with_capacity(64)),
            known: None,
            rules: None,
            lanes,
            instruction: Cell::new(0),
            pc: Cell::new(0),
        }
    }

    /// A builder that applies `rules` to all arithmetic, and makes equal computations only once.
    pub(crate) fn optimising(lanes: usize, rules: Rules) -> Self {
        Self { known: Some(RefCell::new(HashMap::with_capacity(256))), rules: Some(rules), ..Self::new(lanes) }
    }

    pub(crate) fn finish(self) -> Code {
        Code { nodes: self.nodes.into_inner(), lanes: self.lanes }
    }

    pub(crate) fn lanes(&self) -> usize {
        self.lanes
    }

    /// The type of a lane mask.
    pub(crate) fn mask_type(&self) -> Type {
        if self.lanes == 64 { Type::B64 } else { Type::B32 }
    }

    pub(crate) fn len(&self) -> usize {
        self.nodes.borrow().len()
    }

    /// Takes back all but the first `len` nodes.
    pub(crate) fn truncate(&self, len: usize) {
        debug_assert!(self.known.is_none());
        self.nodes.borrow_mut().truncate(len);
    }

    /// Says which guest instruction the next nodes come from.
    pub(crate) fn set_instruction(&self, position: u16) {
        self.instruction.set(position);
    }

    #[inline]
    pub(super) fn inspect<T>(&self, id: Id, look: impl FnOnce(&Node) -> T) -> T {
        look(&self.nodes.borrow()[id.index()])
    }

    pub(crate) fn add<'b>(&'b self, op: Op, operands: &[Value<'b>], ty: Type) -> Value<'b> {
        let operands: Operands = operands.iter().map(|value| value.id()).collect();
        let nodes = &mut *self.nodes.borrow_mut();
        let id = Id::new(nodes.len());
        if let Some(known) = &self.known
            && matches!(op, Op::Constant(_) | Op::LaneId | Op::Arithmetic(..) | Op::Ballot | Op::Shuffle { .. })
        {
            let earlier = *known.borrow_mut().entry((op.clone(), operands, ty)).or_insert(id);
            if earlier != id {
                return Value::new(self, earlier);
            }
        }
        let is_uniform = match &op {
            Op::Get(storage) | Op::Put { storage, .. } => storage.is_uniform(),
            Op::Arithmetic(..) | Op::Call { .. } | Op::Dword(_) => {
                operands.iter().all(|id| nodes[id.index()].is_uniform)
            }
            Op::Load(access)
            | Op::Store(access)
            | Op::Atomic(access, _)
            | Op::ObserveAccess(access)
            | Op::MonitorAccess(access) => access.space == AddressSpace::Scalar,
            Op::LaneId | Op::LaneTable(_) | Op::Shuffle { .. } | Op::GetAllLanes(_) | Op::Matrix(_) => false,
            Op::Constant(_) | Op::Ballot | Op::ReadLane(_) | Op::WriteLane(_) | Op::Fence | Op::Arrive => true,
            Op::Routine(_) | Op::ObserveInstruction | Op::Exit(_) => true,
        };
        nodes.push(Node { op, operands, ty, is_uniform, instruction: self.instruction.get() });
        Value::new(self, id)
    }

    /// Adds a node of other code, with new operands.
    pub(crate) fn copy<'b>(&'b self, node: &Node, operands: &[Value<'b>]) -> Value<'b> {
        self.set_instruction(node.instruction);
        self.add(node.op.clone(), operands, node.ty)
    }

    /// Adds a node that has no value.
    pub(crate) fn effect<'b>(&'b self, op: Op, operands: &[Value<'b>]) {
        self.add(op, operands, Type::Nothing);
    }

    /// Folds constants, and the identities that instructions without modifiers give rise to.
    pub(crate) fn arithmetic<'b>(&'b self, operation: Arithmetic, operands: &[Value<'b>]) -> Value<'b> {
        use Arithmetic::*;
        let ty = operands[usize::from(operation == Select)].ty();
        let constants: [Option<u64>; 3] =
            std::array::from_fn(|at| operands.get(at).map_or(Some(0), |it| it.constant()));
        let ones = Some(ty.ones());
        match (operation, constants) {
            (_, [Some(a), Some(b), Some(c)]) => {
                self.constant(operation.result_type(ty), operation.evaluate(ty, [a, b, c]))
            }
            (Select, [Some(condition), ..]) => operands[2 - condition as usize],
            (Add | Subtract | Or | Xor | ShiftLeft | ShiftRight | ShiftRightSigned, [_, Some(0), _]) => operands[0],
            (Add | Or | Xor, [Some(0), ..]) | (And | Multiply, [_, Some(0), _]) => operands[1],
            (And | Multiply, [Some(0), ..]) => operands[0],
            (And, [_, b, _]) if b == ones => operands[0],
            (And, [a, ..]) if a == ones => operands[1],
            (Or, [a, ..]) if a == ones => operands[0],
            (Or, [_, b, _]) if b == ones => operands[1],
            (Low | High, _) if let Some(dwords) = operands[0].as_result_of(Pack) => {
                dwords[usize::from(operation == High)]
            }
            _ if let Some(cheaper) = self.rules.and_then(|rules| rules(operation, operands)) => cheaper,
            _ => self.add(Op::Arithmetic(operation, ty), operands, operation.result_type(ty)),
        }
    }

    /// Bits beyond the type are dropped.
    pub(crate) fn constant(&self, ty: Type, bits: u64) -> Value<'_> {
        self.add(Op::Constant(bits & ty.ones()), &[], ty)
    }

    pub(crate) fn dword(&self, bits: u32) -> Value<'_> {
        self.constant(Type::B32, bits.into())
    }

    pub(crate) fn bool(&self, holds: bool) -> Value<'_> {
        self.constant(Type::Bool, holds.into())
    }

    pub(crate) fn lane_id(&self) -> Value<'_> {
        self.add(Op::LaneId, &[], Type::B32)
    }

    /// A constant that depends on the lane's number.
    pub(crate) fn lane_table(&self, entry: impl Fn(usize) -> u32) -> Value<'_> {
        let table: Lanes = std::array::from_fn(|lane| entry(lane % self.lanes));
        if table.iter().all(|&entry| entry == table[0]) {
            return self.dword(table[0]);
        }
        self.add(Op::LaneTable(Shared::new(table)), &[], Type::B32)
    }

    /// A condition that depends on the lane's number.
    pub(crate) fn lanes_where(&self, holds: impl Fn(usize) -> bool) -> Value<'_> {
        let mask = (0..self.lanes).fold(0, |mask, lane| mask | u64::from(holds(lane)) << lane);
        self.constant(self.mask_type(), mask).lane_bit()
    }

    pub(crate) fn get(&self, storage: Storage, ty: Type) -> Value<'_> {
        self.add(Op::Get(storage), &[], ty)
    }

    pub(crate) fn put<'b>(&'b self, storage: Storage, value: Value<'b>) {
        self.effect(Op::Put { storage, keeps_inactive: matches!(storage, Storage::Vector(_)) }, &[value]);
    }

    /// Gives the dwords that were loaded.
    pub(crate) fn load<'b>(&'b self, access: Access, address: &[Value<'b>]) -> Vec<Value<'b>> {
        let load = self.add(Op::Load(access), address, Type::Nothing);
        (0..access.dwords() as u8).map(|number| self.add(Op::Dword(number), &[load], Type::B32)).collect()
    }

    pub(crate) fn routine<'b>(
        &'b self,
        arguments: &[Value<'b>],
        routine: impl Fn(&mut Wave, &mut Context, [u64; 2]) -> Result<u64, FaultKind> + Send + Sync + 'static,
    ) -> Value<'b> {
        self.add(Op::Routine(Shared(Arc::new(routine))), arguments, Type::B64)
    }
}
