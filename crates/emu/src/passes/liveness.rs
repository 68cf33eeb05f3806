//! Which registers the code after a block can still read.
//!
//! A write to a vector register leaves the inactive lanes as they are, and a later change of EXEC can bring those back.
//! So active and inactive lanes are followed separately. Each block is solved twice: for waves that enter it with
//! every lane active, and for those that do not.

use std::ops::{BitAnd, BitOr};

use crate::ir::Arithmetic::{And, Or};
use crate::ir::{Code, Id, Node, Op, Storage, Type};
use crate::state::{Row, Slot};

/// A set of slots or of rows.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Set([u64; Row::COUNT.div_ceil(64)]);

impl Set {
    const EMPTY: Self = Self([0; _]);
    const ALL: Self = Self([u64::MAX; _]);

    fn contains(&self, number: usize) -> bool {
        self.0[number / 64] >> (number % 64) & 1 != 0
    }

    fn set(&mut self, number: usize, is_member: bool) {
        self.0[number / 64] = self.0[number / 64] & !(1 << (number % 64)) | u64::from(is_member) << (number % 64);
    }
}

impl BitOr for Set {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl BitAnd for Set {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

/// The registers whose values matter at one point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Live {
    scalars: Set,
    /// Vector registers, for the lanes that are active and for those that are not.
    active: Set,
    inactive: Set,
}

impl Live {
    pub(crate) const ALL: Self = Self { scalars: Set::ALL, active: Set::ALL, inactive: Set::ALL };
    const NONE: Self = Self { scalars: Set::EMPTY, active: Set::EMPTY, inactive: Set::EMPTY };

    fn combine(self, other: Self, operator: fn(Set, Set) -> Set) -> Self {
        Self {
            scalars: operator(self.scalars, other.scalars),
            active: operator(self.active, other.active),
            inactive: operator(self.inactive, other.inactive),
        }
    }

    /// Whether a write to the storage can be seen. Every block reads EXEC.
    pub(super) fn contains(&self, storage: Storage) -> bool {
        match storage {
            Storage::Scalar(slot) => self.scalars.contains(slot.number()) || is_exec(slot),
            Storage::Vector(row) => self.active.contains(row.number()),
            Storage::ScalarTemporary(_) | Storage::VectorTemporary(_) => true,
        }
    }

    pub(super) fn needs_inactive_lanes_of(&self, storage: Storage) -> bool {
        matches!(storage, Storage::Vector(row) if self.inactive.contains(row.number()))
    }

    /// Moves from after a node to before it.
    pub(super) fn step_back(&mut self, code: &Code, node: &Node) {
        match node.op {
            Op::Get(storage) => self.set(storage, node.ty, true),
            Op::Put { storage, .. } => self.set(storage, code[node.operands[0]].ty, false),
            Op::Routine(_) => *self = Self::ALL,
            ref op => {
                let written = op.rows_written_whole().map(|row| (row, false));
                for (row, is_live) in written.chain(op.rows_read_whole().map(|row| (row, true))) {
                    self.active.set(row.number(), is_live);
                    self.inactive.set(row.number(), is_live);
                }
            }
        }
    }

    fn set(&mut self, storage: Storage, ty: Type, is_live: bool) {
        match storage {
            Storage::Scalar(slot) => {
                (0..ty.bits() as usize / 32).for_each(|dword| self.scalars.set(slot.plus(dword).number(), is_live));
            }
            Storage::Vector(row) => self.active.set(row.number(), is_live),
            Storage::ScalarTemporary(_) | Storage::VectorTemporary(_) => {}
        }
    }
}

pub(super) fn is_exec(slot: Slot) -> bool {
    slot == Slot::EXEC || slot == Slot::EXEC.plus(1)
}

/// What the end of a block does to EXEC.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ExecChange {
    None,
    Narrows,
    Widens,
    Any,
}

/// All that the analysis needs to know about a block.
pub(crate) struct Summary {
    /// What the block reads before it writes it.
    read: Live,
    /// What it may leave as it is.
    kept: Live,
    change: ExecChange,
}

impl Summary {
    /// That of a block as it was lifted.
    pub(crate) fn of(code: &Code) -> Self {
        let (mut read, mut kept) = (Live::NONE, Live::ALL);
        let mut change = ExecChange::None;
        for node in code.nodes.iter().rev() {
            read.step_back(code, node);
            kept.step_back(code, node);
            if let Op::Put { storage: Storage::Scalar(slot), .. } = node.op
                && (is_exec(slot) || is_exec(slot.plus(1)) && code[node.operands[0]].ty == Type::B64)
            {
                let is_whole = slot == Slot::EXEC && code[node.operands[0]].ty.bits() as usize == code.lanes;
                change = if is_whole && change == ExecChange::None {
                    change_to(code, node.operands[0])
                } else {
                    ExecChange::Any
                };
            }
        }
        Self { read, kept, change }
    }

    pub(crate) fn changes_exec(&self) -> bool {
        self.change != ExecChange::None
    }

    /// What is live at the end of the block, given what is live at the start of a successor. `next` has that for a
    /// partial and for a full EXEC.
    fn live_out(&self, is_full: bool, next: &[Live; 2]) -> Live {
        let Live { scalars, active, inactive } = next[0].combine(next[1], Set::bitor);
        let both = active | inactive;
        match self.change {
            ExecChange::None => next[usize::from(is_full)],
            ExecChange::Widens if is_full => next[1],
            _ if is_full => Live { scalars, active: both, inactive: Set::EMPTY },
            ExecChange::Narrows => Live { active: next[0].active | next[0].inactive, ..next[0] },
            ExecChange::Widens => Live { scalars, active, inactive: both },
            ExecChange::Any => Live { scalars, active: both, inactive: both },
        }
    }

    fn live_in(&self, is_full: bool, live_out: Live) -> Live {
        let live = self.read.combine(live_out.combine(self.kept, Set::bitand), Set::bitor);
        if is_full { Live { inactive: Set::EMPTY, ..live } } else { live }
    }
}

fn change_to(code: &Code, new: Id) -> ExecChange {
    let has_exec = || code[new].operands.iter().any(|&it| code[it].op == Op::Get(Storage::Scalar(Slot::EXEC)));
    match code[new].op {
        Op::Ballot => ExecChange::Narrows,
        Op::Arithmetic(And, _) if has_exec() => ExecChange::Narrows,
        Op::Arithmetic(Or, _) if has_exec() => ExecChange::Widens,
        _ => ExecChange::Any,
    }
}

/// A block in a graph.
pub(crate) struct Vertex<'a> {
    pub(crate) summary: &'a Summary,
    /// The positions of the blocks that can come next. `None` stands for code that is not in the graph.
    pub(crate) successors: Vec<Option<usize>>,
}

/// What is live at the end of each block, for waves that run it with a partial and with a full EXEC.
pub(crate) fn solve(graph: &[Vertex]) -> Vec<[Live; 2]> {
    let (mut at_start, mut at_end) = (vec![[Live::NONE; 2]; graph.len()], vec![[Live::NONE; 2]; graph.len()]);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (position, Vertex { summary, successors }) in graph.iter().enumerate().rev() {
            for is_full in [false, true] {
                let after = successors
                    .iter()
                    .map(|next| next.map_or(Live::ALL, |next| summary.live_out(is_full, &at_start[next])));
                let live_out = after.fold(Live::NONE, |all, one| all.combine(one, Set::bitor));
                let live_in = summary.live_in(is_full, live_out);
                has_changed |= std::mem::replace(&mut at_start[position][usize::from(is_full)], live_in) != live_in;
                at_end[position][usize::from(is_full)] = live_out;
            }
        }
    }
    at_end
}
