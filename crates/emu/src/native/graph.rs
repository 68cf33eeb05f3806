//! What a run of instructions computes, as a graph of host operations. A run is either scalar, or the same in each lane.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops;

use crate::wave::{Row, Slot};

/// The number of a node. Operands come before their users.
pub(super) type Id = usize;

/// A host operation: on one dword, or else on eight dwords or four quadwords.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Opcode {
    Add,
    Subtract,
    Multiply,
    /// The 64-bit products of the even dwords.
    MultiplyEven,
    MultiplyEvenSigned,
    /// The high dword of a product. Scalars only.
    MultiplyHigh,
    /// Scalars only.
    CountOnes,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Min,
    Max,
    MinSigned,
    MaxSigned,
    Equal,
    GreaterSigned,
    /// The second operand where the third has its top bit set, and otherwise the first.
    Select,
    /// In each four lanes, the first two or the last two of both operands, taking turns.
    InterleaveLow,
    InterleaveHigh,
    /// In each four lanes, two of the first operand and two of the second, each chosen by two bits.
    Shuffle(u8),
    AddF32,
    MultiplyF32,
    FmaF32,
    /// By x86's number for the predicate.
    CompareF32(u8),
    F32FromI32,
    AddF64,
    MultiplyF64,
    FmaF64,
    CompareF64(u8),
}

impl Opcode {
    /// Whether the result is added to its register, which must hold the third operand.
    pub(super) fn accumulates(self) -> bool {
        matches!(self, Self::FmaF32 | Self::FmaF64)
    }
}

/// Where a wave keeps a value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Row(Row),
    /// A lane mask. In the graph, a lane's bit fills its whole dword.
    Mask(Slot),
    /// In a scalar run. A vector run reads it as [`Node::Uniform`].
    Scalar(Slot),
    /// No place in the wave. Storing a mask here with any lane set leaves for the exact version of a vector run.
    Exit,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Constant(u32),
    Uniform(Slot),
    Load(Place),
    /// An operation with fewer than three operands repeats its last.
    Apply(Opcode, [Id; 3]),
    Store(Place, Id),
}

impl Node {
    pub(super) fn operands(&self) -> &[Id] {
        match self {
            Self::Apply(_, operands) => operands,
            Self::Store(_, value) => std::slice::from_ref(value),
            _ => &[],
        }
    }
}

#[derive(Default)]
struct Nodes {
    list: Vec<Node>,
    /// Equal nodes are made once.
    known: HashMap<Node, Id>,
    /// The last store to each place. The earlier ones are never made.
    stores: HashMap<Place, Id>,
}

/// It is shared by its values, so that they can be combined with operators.
#[derive(Default)]
pub(super) struct Graph(RefCell<Nodes>);

impl Graph {
    fn intern(&self, node: Node) -> Value<'_> {
        let Nodes { list, known, .. } = &mut *self.0.borrow_mut();
        let id = *known.entry(node).or_insert_with(|| {
            list.push(node);
            list.len() - 1
        });
        Value { graph: self, id }
    }

    pub(super) fn constant(&self, bits: u32) -> Value<'_> {
        self.intern(Node::Constant(bits))
    }

    pub(super) fn uniform(&self, slot: Slot) -> Value<'_> {
        self.intern(Node::Uniform(slot))
    }

    /// What a place holds after the stores so far.
    pub(super) fn load(&self, place: Place) -> Value<'_> {
        let stored = self.0.borrow().stores.get(&place).copied();
        match stored {
            Some(store) => Value { graph: self, id: self.0.borrow().list[store].operands()[0] },
            None => self.intern(Node::Load(place)),
        }
    }

    pub(super) fn store(&self, place: Place, value: Value) {
        let Nodes { list, stores, .. } = &mut *self.0.borrow_mut();
        stores.insert(place, list.len());
        list.push(Node::Store(place, value.id));
    }

    /// Adds a node of another graph, and gives its value unless it is a store. `copies` has those of its operands.
    pub(super) fn copy<'g>(&'g self, node: Node, copies: &[Option<Value<'g>>]) -> Option<Value<'g>> {
        let copy_of = |id: Id| copies[id].expect("operands come before their users");
        match node {
            Node::Constant(_) | Node::Uniform(_) | Node::Load(_) => Some(self.intern(node)),
            Node::Apply(opcode, operands) => Some(self.intern(Node::Apply(opcode, operands.map(|id| copy_of(id).id)))),
            Node::Store(place, value) => {
                self.store(place, copy_of(value));
                None
            }
        }
    }

    /// Whether the graph, with stores to the places `more`, would read a scalar register that it also writes as a
    /// mask of `dwords`. Host code goes over eight lanes at a time, so it would see that register half written.
    pub(super) fn reads_own_mask(&self, more: impl Iterator<Item = Place>, dwords: usize) -> bool {
        let Nodes { known, stores, .. } = &*self.0.borrow();
        stores.keys().copied().chain(more).any(|place| match place {
            Place::Mask(slot) => (0..dwords).any(|dword| known.contains_key(&Node::Uniform(slot.plus(dword)))),
            Place::Row(_) | Place::Scalar(_) | Place::Exit => false,
        })
    }

    pub(super) fn has_stores(&self) -> bool {
        !self.0.borrow().stores.is_empty()
    }

    /// The nodes in order, with `None` for those that no final store needs.
    pub(super) fn live_nodes(&self) -> Vec<Option<Node>> {
        let Nodes { list, stores, .. } = &*self.0.borrow();
        let mut live = vec![None; list.len()];
        stores.values().for_each(|&store| live[store] = Some(list[store]));
        for id in (0..list.len()).rev() {
            if live[id].is_some() {
                list[id].operands().iter().for_each(|&operand| live[operand] = Some(list[operand]));
            }
        }
        live
    }
}

/// A dword in each lane, or a single one. Arithmetic wraps, and a shift by 32 to 63 or by -32 to -1 gives zero.
#[derive(Clone, Copy)]
pub(super) struct Value<'g> {
    graph: &'g Graph,
    id: Id,
}

/// A value or a constant.
pub(super) trait Operand<'g> {
    fn value_in(self, graph: &'g Graph) -> Value<'g>;
}

impl<'g> Operand<'g> for Value<'g> {
    fn value_in(self, _: &Graph) -> Self {
        self
    }
}

impl<'g> Operand<'g> for u32 {
    fn value_in(self, graph: &'g Graph) -> Value<'g> {
        graph.constant(self)
    }
}

impl<'g> Value<'g> {
    /// A constant in the same graph.
    pub(super) fn splat(self, bits: u32) -> Self {
        self.graph.constant(bits)
    }

    pub(super) fn as_constant(self) -> Option<u32> {
        if let Node::Constant(bits) = self.graph.0.borrow().list[self.id] { Some(bits) } else { None }
    }

    /// `self` and `other` under a host operation. Constants are folded, since most shifts and carries have one.
    pub(super) fn apply(self, opcode: Opcode, other: impl Operand<'g>) -> Self {
        use Opcode::{Add, And, Or, ShiftLeft, ShiftRight, Subtract, Xor};
        let other = other.value_in(self.graph);
        match (opcode, self.as_constant(), other.as_constant()) {
            (Subtract, Some(a), Some(b)) => self.splat(a.wrapping_sub(b)),
            (And, Some(a), Some(b)) => self.splat(a & b),
            (ShiftRight, Some(a), Some(b)) => self.splat(a.unbounded_shr(b)),
            (Xor, Some(a), Some(b)) => self.splat(a ^ b),
            (ShiftLeft, Some(a), Some(b)) => self.splat(a.unbounded_shl(b)),
            (Add | Subtract | Or | Xor | ShiftLeft | ShiftRight, _, Some(0)) | (And, _, Some(u32::MAX)) => self,
            (Add | Or | Xor, Some(0), _) | (And, Some(u32::MAX), _) => other,
            (And, Some(0), _) | (And, _, Some(0)) | (ShiftLeft | ShiftRight, _, Some(32..)) => self.splat(0),
            _ => self.apply3(opcode, other, other),
        }
    }

    pub(super) fn apply3(self, opcode: Opcode, second: Self, third: Self) -> Self {
        self.graph.intern(Node::Apply(opcode, [self.id, second.id, third.id]))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $opcode:ident,)*) => {$(
        impl<'g, O: Operand<'g>> ops::$operator<O> for Value<'g> {
            type Output = Self;

            fn $method(self, other: O) -> Self {
                self.apply(Opcode::$opcode, other)
            }
        }
    )*};
}

operators! {
    Add add Add,
    Sub sub Subtract,
    Mul mul Multiply,
    BitAnd bitand And,
    BitOr bitor Or,
    BitXor bitxor Xor,
    Shl shl ShiftLeft,
    Shr shr ShiftRight,
}

impl ops::Not for Value<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ u32::MAX
    }
}
