//! Decides where a value waits between the part that computes it and those that use it.
//!
//! Most values are in a guest register anyway. The others get a temporary.

use foldhash::HashMap;

use super::stages::Stage;
use super::{is_leaf, reads_across_vectors};
use crate::ir::{Code, Id, Op, Storage, Type};

/// A register that holds a value when the stages from `first` to `last` start.
#[derive(Clone, Copy)]
struct Stay {
    register: Storage,
    first: Stage,
    last: Stage,
}

pub(super) struct Homes {
    stays: Vec<Vec<Stay>>,
    temporaries: Vec<Option<Storage>>,
}

impl Homes {
    pub(super) fn assign(code: &Code, stages: &[Stage], width: usize) -> Option<Self> {
        let mut homes = Self { stays: stays(code, stages), temporaries: vec![None; code.nodes.len()] };
        // For each value, the last stage that needs it in a temporary.
        let mut needed_until = vec![None; code.nodes.len()];
        for (id, user) in code.iter() {
            let stage = stages[id.index()];
            for &operand in user.operands.iter() {
                let node = &code[operand];
                let is_at_hand =
                    if is_leaf(node) { !matches!(node.op, Op::Get(_)) } else { stages[operand.index()] == stage };
                if reads_across_vectors(user, operand, width) {
                    // The loop would overwrite lanes that it has yet to read.
                    homes.stays[operand.index()].retain(|stay| stay.last != stage);
                }
                if !is_at_hand {
                    needed_until[operand.index()].get_or_insert_with(Vec::new).push(stage);
                }
            }
        }
        let mut waiting: Vec<_> = (code.iter().map(|it| it.0).zip(needed_until))
            .filter_map(|(id, uses)| {
                Some((stages[id.index()], uses?.into_iter().filter(|&at| homes.register(id, at).is_none()).max()?, id))
            })
            .collect();
        waiting.sort();
        // The last stage that reads each scalar and each vector temporary.
        let mut busy_until: [Vec<Stage>; 2] = Default::default();
        for (first, last, id) in waiting {
            let node = &code[id];
            let (busy, count) = (
                &mut busy_until[usize::from(node.is_uniform)],
                1 + usize::from(!node.is_uniform && node.ty == Type::B64),
            );
            let number =
                busy.windows(count).position(|run| run.iter().all(|&until| until < first)).unwrap_or(busy.len());
            busy.resize(busy.len().max(number + count), last);
            busy[number..number + count].fill(last);
            let storage = if node.is_uniform { Storage::ScalarTemporary } else { Storage::VectorTemporary };
            homes.temporaries[id.index()] = Some(storage(number as u16));
        }
        busy_until.iter().all(|busy| busy.len() <= Storage::TEMPORARIES).then_some(homes)
    }

    /// The temporary that the value must be saved in, if any.
    pub(super) fn temporary(&self, id: Id) -> Option<Storage> {
        self.temporaries[id.index()]
    }

    /// Where a later stage finds the value. A constant has no home.
    pub(super) fn at(&self, id: Id, stage: Stage) -> Option<Storage> {
        self.register(id, stage).or(self.temporary(id))
    }

    fn register(&self, id: Id, stage: Stage) -> Option<Storage> {
        self.stays[id.index()].iter().find(|stay| (stay.first..=stay.last).contains(&stage)).map(|stay| stay.register)
    }
}

fn stays(code: &Code, stages: &[Stage]) -> Vec<Vec<Stay>> {
    let mut stays = vec![Vec::new(); code.nodes.len()];
    // Going backwards: when each register is next written, and when a routine next may write any.
    let (mut next_write, mut next_routine) = (HashMap::<Storage, Stage>::default(), Stage::NEVER);
    for (id, node) in code.iter().rev() {
        let stage = stages[id.index()];
        let last = |register| next_write.get(&register).map_or(next_routine, |&write| write.min(next_routine));
        match node.op {
            Op::Get(register) => stays[id.index()].insert(0, Stay { register, first: stage, last: last(register) }),
            Op::Put { storage: register, .. } => {
                let value = &code[node.operands[0]];
                if value.is_uniform == register.is_uniform()
                    && !matches!(value.op, Op::Constant(_) | Op::LaneId | Op::LaneTable(_))
                {
                    stays[node.operands[0].index()].push(Stay { register, first: stage.next(), last: last(register) });
                }
                next_write.insert(register, stage);
            }
            Op::Routine(_) => next_routine = stage,
            ref op => next_write.extend(op.rows_written_whole().map(|row| (Storage::Vector(row), stage))),
        }
    }
    stays
}
