//! Decides in which part each node runs.

use foldhash::HashMap;

use super::{PartKind, reads_across_vectors};
use crate::ir::{Code, Id, Node, Op, Storage};
use crate::passes::liveness::is_exec;

/// The place of a part in its block. The three kinds take turns, and most stages stay empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stage(usize);

impl Stage {
    pub(super) const NEVER: Self = Self(usize::MAX);

    pub(super) fn kind(self) -> PartKind {
        [PartKind::Uniform, PartKind::Lanes, PartKind::Interpreted][self.0 % 3]
    }

    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The first stage of this kind that is not earlier.
    fn of_kind(self, kind: PartKind) -> Self {
        Self(self.0 + (3 + kind as usize - self.0 % 3) % 3)
    }
}

/// The earliest stages for the next read and the next write of something.
#[derive(Clone, Copy, Default)]
struct Earliest {
    read: Stage,
    write: Stage,
}

/// Varying nodes keep their order. Uniform ones move ahead of the current loop where they can, and otherwise behind it.
#[derive(Default)]
struct Scheduler {
    stages: Vec<Stage>,
    /// No node may run before this stage.
    floor: Stage,
    /// The latest stage so far.
    last: Stage,
    registers: HashMap<Storage, Earliest>,
    lds: Earliest,
    memory: Earliest,
    /// Accesses keep their order, so that the first to fault is the one that is reported.
    last_access: Stage,
}

pub(super) fn assign(code: &Code, width: usize, is_native: impl Fn(&Node) -> bool) -> Vec<Stage> {
    let mut scheduler = Scheduler::default();
    for node in &code.nodes {
        let stage = match node.op {
            Op::Constant(_) | Op::LaneId | Op::LaneTable(_) => Stage(0),
            Op::Dword(_) => scheduler.stages[node.operands[0].index()],
            _ => scheduler.place(code, node, width, is_native(node)),
        };
        scheduler.stages.push(stage);
    }
    scheduler.stages
}

impl Scheduler {
    fn place(&mut self, code: &Code, node: &Node, width: usize, is_native: bool) -> Stage {
        let stage_of = |id: &Id| self.stages[id.index()];
        let operands = node.operands.iter().map(|id| match code[*id].op {
            Op::Get(_) => stage_of(id),
            // A ballot is complete only when its loop is.
            Op::Ballot => stage_of(id).next(),
            _ if reads_across_vectors(node, *id, width) => stage_of(id).next(),
            _ => stage_of(id),
        });
        let earliest = operands.fold(self.floor.max(self.after_conflicts(node)), Stage::max);
        let stage = match node.op {
            _ if !is_native => earliest.max(self.last).of_kind(PartKind::Interpreted),
            // The interpreter can write its own result.
            Op::Put { .. } if earliest.kind() == PartKind::Interpreted && stage_of(&node.operands[0]) == earliest => {
                earliest
            }
            Op::Matrix(_) => earliest.max(self.last).of_kind(PartKind::Uniform),
            Op::Ballot => earliest.of_kind(PartKind::Lanes),
            _ => earliest.of_kind(if node.is_uniform { PartKind::Uniform } else { PartKind::Lanes }),
        };
        self.record(code, node, stage, width);
        stage
    }

    /// The earliest stage that keeps the node in order with those that use the same registers or memory.
    fn after_conflicts(&self, node: &Node) -> Stage {
        let register = |storage| self.registers.get(&storage).copied().unwrap_or_default();
        match &node.op {
            // Loops read EXEC, so it changes after all of them.
            Op::Exit(_) => self.last,
            Op::Put { storage: Storage::Scalar(slot), .. } if is_exec(*slot) => self.last,
            Op::Get(storage) => register(*storage).read,
            Op::Put { storage, .. } => register(*storage).write,
            Op::ReadLane(row) => register(Storage::Vector(*row)).read,
            Op::WriteLane(row) => register(Storage::Vector(*row)).write,
            Op::Matrix(_) => {
                node.op.rows_written_whole().map(|row| register(Storage::Vector(row)).write).fold(Stage(0), Stage::max)
            }
            Op::Routine(_) => self.registers.values().map(|it| it.write).fold(Stage(0), Stage::max),
            Op::Fence => self.memory.write.max(self.last_access),
            Op::Load(access) => {
                let spaces = [(access.may_reach_lds(), self.lds), (access.may_reach_memory(), self.memory)];
                spaces.into_iter().filter(|it| it.0).fold(self.last_access, |stage, (_, space)| stage.max(space.read))
            }
            Op::Store(access) | Op::Atomic(access, _) => {
                let spaces = [(access.may_reach_lds(), self.lds), (access.may_reach_memory(), self.memory)];
                let after_any_store = self.last_access.max(self.lds.read).max(self.memory.read);
                spaces.into_iter().filter(|it| it.0).fold(after_any_store, |stage, (_, space)| stage.max(space.write))
            }
            _ => Stage(0),
        }
    }

    fn record(&mut self, code: &Code, node: &Node, stage: Stage, width: usize) {
        let mut delay = |storage, read: Stage, write: Stage| {
            let earliest = self.registers.entry(storage).or_default();
            *earliest = Earliest { read: earliest.read.max(read), write: earliest.write.max(write) };
        };
        match &node.op {
            // Reading a register costs nothing by itself, so it does not move the other nodes.
            Op::Get(storage) => return delay(*storage, Stage(0), stage),
            Op::Put { storage, .. } => delay(*storage, stage.next(), stage),
            Op::ReadLane(row) => delay(Storage::Vector(*row), Stage(0), stage),
            Op::WriteLane(row) => delay(Storage::Vector(*row), stage.next(), stage),
            Op::Matrix(_) => {
                node.op.rows_read_whole().for_each(|row| delay(Storage::Vector(row), Stage(0), stage));
                node.op.rows_written_whole().for_each(|row| delay(Storage::Vector(row), stage.next(), stage));
                self.floor = stage;
            }
            Op::Shuffle { .. }
                if let Op::Get(storage) = code[node.operands[0]].op
                    && reads_across_vectors(node, node.operands[0], width) =>
            {
                delay(storage, Stage(0), stage.next());
            }
            Op::Fence => self.memory = Earliest { read: stage.next(), write: stage.next() },
            _ => {}
        }
        if let Some(access) = node.op.access() {
            self.last_access = stage;
            let spaces = [(access.may_reach_lds(), &mut self.lds), (access.may_reach_memory(), &mut self.memory)];
            for (_, space) in spaces.into_iter().filter(|it| it.0) {
                *space = Earliest {
                    read: if matches!(node.op, Op::Load(_)) { space.read } else { stage.next() },
                    write: stage.next(),
                };
            }
        }
        self.last = self.last.max(stage);
        match stage.kind() {
            PartKind::Uniform => {}
            PartKind::Lanes => self.floor = self.floor.max(Stage(stage.0 - 1)),
            PartKind::Interpreted => self.floor = stage,
        }
    }
}
