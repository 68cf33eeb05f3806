//! The intermediate representation (IR), in which instructions are interpreted and compiled.
//!
//! A block of guest instructions becomes a list of nodes in static single assignment form. A node's value is either
//! *uniform*, with one value for the whole wave, or *varying*, with one for each lane. Nothing here depends on the
//! width of the host's vectors.
//!
//! EXEC does not change within a block, so no node names it. Writes to vector registers, memory accesses and ballots
//! apply to the active lanes. What a varying value holds in the other lanes is not defined.

mod access;
mod arithmetic;
mod builder;
mod helper;
mod matrix;
mod print;
mod value;
mod verify;

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

pub(crate) use access::{Access, AddressSpace, Update};
pub(crate) use arithmetic::{Arithmetic, for_each_arithmetic};
pub(crate) use builder::Builder;
pub(crate) use helper::{Helper, HelperArguments, Routine, Vector};
pub(crate) use matrix::{Element, Matrix, MatrixOperand, MatrixRow};
pub(crate) use value::{Operand, Value};

use crate::state::{Lanes, Row, Slot, Status};

/// The position of a node in its [`Code`]. Operands come before their users.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id(u16);

impl Id {
    pub(crate) fn new(index: usize) -> Self {
        Self(u16::try_from(index).expect("the lifter ends a block long before it has this many nodes"))
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

/// The type of a value. The operation says whether the bits are an integer or a float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    /// 0 or 1.
    Bool,
    B32,
    B64,
    /// The node has no value.
    Nothing,
}

impl Type {
    pub(crate) const fn bits(self) -> u32 {
        [1, 32, 64, 0][self as usize]
    }

    /// The value with every bit set.
    #[inline(always)]
    pub(crate) const fn ones(self) -> u64 {
        u64::MAX.unbounded_shr(64 - self.bits())
    }
}

/// Where a value is kept between instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Storage {
    /// A value of 64 bits takes the next slot too.
    Scalar(Slot),
    Vector(Row),
    /// These two carry values from one part of a compiled block to another.
    ScalarTemporary(u16),
    VectorTemporary(u16),
}

impl Storage {
    /// How many temporaries there are of each kind.
    pub(crate) const TEMPORARIES: usize = 256;

    pub(crate) fn is_uniform(self) -> bool {
        matches!(self, Self::Scalar(_) | Self::ScalarTemporary(_))
    }
}

/// How a block ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Exit {
    Jump(u64),
    /// Its operand chooses.
    Branch {
        taken: u64,
        not_taken: u64,
    },
    /// Goes to the address in its operand. Also used after MODE has changed, since the next block depends on that.
    Indirect,
    /// The wave gets a new status, and continues at `next` if it ever does.
    Stop {
        status: Status,
        next: u64,
    },
}

/// What a node does. Operands are listed in brackets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Constant(u64),
    /// Each lane's number.
    LaneId,
    /// A constant for each lane.
    LaneTable(Shared<Lanes>),
    Get(Storage),
    /// `[value]`. Unless it `keeps_inactive` lanes, nothing reads them any more, and they may be overwritten too.
    Put {
        storage: Storage,
        keeps_inactive: bool,
    },
    /// `[up to three values]`. The type is that of the first operand, or for a selection that of the result.
    Arithmetic(Arithmetic, Type),
    /// `[arguments]` for a Rust function of one lane. With a shortcut, `[arguments, quick result, doubtful]`: only the
    /// lanes that are `doubtful` need the function.
    Call {
        helper: Shared<dyn Helper>,
        has_shortcut: bool,
    },

    /// `[condition]`: the mask of the active lanes in which it holds.
    Ballot,
    /// `[value, lane]`: the value of another lane, which lies in the same aligned group of `reach` lanes.
    Shuffle {
        reach: u8,
    },
    /// A vector register's value in every lane, active or not.
    GetAllLanes(Row),
    /// `[lane]`: a vector register's value in one lane, active or not.
    ReadLane(Row),
    /// `[lane, value]`.
    WriteLane(Row),
    /// `[scale of A, scale of B, sparse indices]`, each in all lanes.
    Matrix(Shared<Matrix>),

    /// `[address]`, as [`Access`] describes it. Nodes of kind `Dword` follow at once, and give the result.
    Load(Access),
    /// `[load]`. Above a byte or a short, the dword has zeros.
    Dword(u8),
    /// `[address, dwords]`.
    Store(Access),
    /// `[address, data, other data]`: gives the value that was in memory, unless its type is [`Type::Nothing`].
    Atomic(Access, Shared<Update>),
    /// The host must finish its earlier accesses before its later ones.
    Fence,
    /// Arrives at the workgroup's barrier.
    Arrive,

    /// `[up to two uniform values]` for a Rust function that may read and change anything in the wave but EXEC.
    Routine(Shared<Routine>),
    /// Shows the node's instruction to an observer.
    ObserveInstruction,
    /// `[address]`: shows an access to an observer.
    ObserveAccess(Access),
    /// `[address]`, and for a store also `[dwords]`: shows the access that follows to the workgroup's monitor.
    MonitorAccess(Access),
    Exit(Exit),
}

impl Op {
    /// Whether the node must run even if nothing uses its value. A load can fault.
    pub(crate) fn has_effect(&self) -> bool {
        use Op::*;
        !matches!(
            self,
            Constant(_)
                | LaneId
                | LaneTable(_)
                | Get(_)
                | Arithmetic(..)
                | Call { .. }
                | Ballot
                | Shuffle { .. }
                | GetAllLanes(_)
                | ReadLane(_)
                | Dword(_)
        )
    }

    pub(crate) fn access(&self) -> Option<&Access> {
        match self {
            Self::Load(access) | Self::Store(access) | Self::Atomic(access, _) => Some(access),
            _ => None,
        }
    }

    /// The vector registers whose inactive lanes it can read.
    pub(crate) fn rows_read_whole(&self) -> impl Iterator<Item = Row> {
        let single = match *self {
            // The other lanes of a register keep their values when one is written.
            Self::GetAllLanes(row) | Self::ReadLane(row) | Self::WriteLane(row) => Some(row),
            _ => None,
        };
        single.into_iter().chain(self.matrix().into_iter().flat_map(Matrix::rows_read))
    }

    /// The vector registers whose inactive lanes it can change.
    pub(crate) fn rows_written_whole(&self) -> impl Iterator<Item = Row> {
        let single = if let Self::WriteLane(row) = *self { Some(row) } else { None };
        single.into_iter().chain(self.matrix().into_iter().flat_map(Matrix::rows_written))
    }

    fn matrix(&self) -> Option<&Matrix> {
        if let Self::Matrix(matrix) = self { Some(matrix) } else { None }
    }
}

/// A formatted store has the most.
const MAX_OPERANDS: usize = 11;

/// The operands of a node.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Operands {
    ids: [Id; MAX_OPERANDS],
    len: u8,
}

impl Deref for Operands {
    type Target = [Id];

    #[inline(always)]
    fn deref(&self) -> &[Id] {
        &self.ids[..self.len.into()]
    }
}

impl FromIterator<Id> for Operands {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Id>>(ids: I) -> Self {
        let mut operands = Self::default();
        for id in ids {
            operands.ids[usize::from(operands.len)] = id;
            operands.len += 1;
        }
        operands
    }
}

/// An operation with its operands.
#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) op: Op,
    pub(crate) operands: Operands,
    pub(crate) ty: Type,
    /// Whether it has one value, or one effect, for the whole wave.
    pub(crate) is_uniform: bool,
    /// The position in its block of the guest instruction that it comes from.
    pub(crate) instruction: u16,
}

/// Nodes that run in order, on a wave of one size.
#[derive(Clone)]
pub(crate) struct Code {
    pub(crate) nodes: Vec<Node>,
    pub(crate) lanes: usize,
}

impl Code {
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (Id, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (Id::new(index), node))
    }

    pub(crate) fn constant(&self, id: Id) -> Option<u64> {
        if let Op::Constant(bits) = self[id].op { Some(bits) } else { None }
    }

    /// The node that ends a whole block.
    pub(crate) fn exit(&self) -> Option<Exit> {
        if let Op::Exit(exit) = self.nodes.last()?.op { Some(exit) } else { None }
    }
}

impl std::ops::Index<Id> for Code {
    type Output = Node;

    #[inline(always)]
    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}

/// A large part of a node, which copies of the node share. Two are equal only if they are the same one.
pub(crate) struct Shared<T: ?Sized>(pub(crate) Arc<T>);

impl<T> Shared<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T: ?Sized> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: ?Sized> Eq for Shared<T> {}

impl<T: ?Sized> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).addr().hash(state);
    }
}
