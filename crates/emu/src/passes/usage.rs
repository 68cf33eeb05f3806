//! Which lanes of which registers a block reads and writes.

use crate::ir::{Code, Op, Storage, Type};
use crate::state::{Row, Slot};

/// A vector register or a scalar one. A scalar counts as having the same value in every lane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Register(u16);

impl Register {
    pub(crate) const COUNT: usize = Slot::COUNT + Row::COUNT;

    pub(crate) fn scalar(slot: Slot) -> Self {
        Self(slot.number() as u16)
    }

    pub(crate) fn vector(row: Row) -> Self {
        Self((Slot::COUNT + row.number()) as u16)
    }

    #[inline(always)]
    pub(crate) fn number(self) -> usize {
        usize::from(self.0).min(Self::COUNT - 1)
    }
}

/// Some lanes of a register, which can depend on EXEC.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(crate) register: Register,
    /// The position of the instruction that uses them.
    pub(crate) instruction: u16,
    if_active: u64,
    if_inactive: u64,
}

impl Part {
    #[inline(always)]
    pub(crate) fn lanes(&self, exec: u64) -> u64 {
        self.if_active & exec | self.if_inactive & !exec
    }
}

/// The registers that a block reads before it writes them, and those that it writes, in order.
#[derive(Default)]
pub(crate) struct Usage {
    pub(crate) reads: Vec<Part>,
    pub(crate) writes: Vec<Part>,
}

impl Usage {
    pub(crate) fn of(code: &Code) -> Self {
        const ALL: [u64; 2] = [u64::MAX; 2];
        let mut usage = Self::default();
        // For each register, the lanes that have been read or written, and those that have been written.
        let mut seen = foldhash::HashMap::<Register, [[u64; 2]; 2]>::default();
        for node in &code.nodes {
            let mut add = |is_write: bool, register, [if_active, if_inactive]: [u64; 2]| {
                let seen = seen.entry(register).or_default();
                let known = seen[usize::from(is_write)];
                let (if_active, if_inactive) = (if_active & !known[0], if_inactive & !known[1]);
                for lanes in &mut seen[..=usize::from(is_write)] {
                    *lanes = [lanes[0] | if_active, lanes[1] | if_inactive];
                }
                let parts = if is_write { &mut usage.writes } else { &mut usage.reads };
                if if_active | if_inactive != 0 {
                    parts.push(Part { register, instruction: node.instruction, if_active, if_inactive });
                }
            };
            let mut add_storage = |is_write, storage, ty: Type| match storage {
                Storage::Vector(row) => add(is_write, Register::vector(row), [u64::MAX, 0]),
                Storage::Scalar(slot) => (0..ty.bits() as usize / 32)
                    .for_each(|dword| add(is_write, Register::scalar(slot.plus(dword)), ALL)),
                Storage::ScalarTemporary(_) | Storage::VectorTemporary(_) => {}
            };
            let known_lane = || code.constant(node.operands[0]).map(|lane| [1 << (lane as usize % code.lanes); 2]);
            match node.op {
                Op::Get(storage) => add_storage(false, storage, node.ty),
                Op::Put { storage, .. } => add_storage(true, storage, code[node.operands[0]].ty),
                Op::ReadLane(row) => add(false, Register::vector(row), known_lane().unwrap_or(ALL)),
                Op::WriteLane(row) if let Some(lane) = known_lane() => add(true, Register::vector(row), lane),
                ref op => {
                    op.rows_read_whole().for_each(|row| add(false, Register::vector(row), ALL));
                    op.rows_written_whole().for_each(|row| add(true, Register::vector(row), ALL));
                }
            }
        }
        usage
    }
}
