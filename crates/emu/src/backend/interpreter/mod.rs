//! Interprets IR on any host. Compiled code also comes here, for the operations and the cases that it leaves out.

mod addresses;
mod arithmetic;
mod matrix;
mod memory;
mod monitored;
mod observer;
mod simd;
mod values;

use std::sync::atomic::{Ordering, fence};

pub(crate) use self::addresses::{LaneAddresses, Linear};
pub(crate) use self::observer::Observer;
pub use self::simd::Simd;
use self::values::Room;
pub(crate) use self::values::{Prepared, Values};
use crate::fault::Raised;
use crate::ir::{Exit, HelperArguments, Id, Node, Op, Storage, Type};
use crate::state::{Context, Lanes, Tier, Wave, lanes_of};

/// A fault, and the position in its block of the instruction that raised it.
pub(crate) type Stopped = (Raised, usize);

/// The values that the parts of a compiled block hand on.
#[repr(C, align(64))]
pub(crate) struct Temporaries {
    pub(crate) vectors: [Lanes; Storage::TEMPORARIES],
    pub(crate) scalars: [u64; Storage::TEMPORARIES],
}

/// One thread's interpreter.
pub(crate) struct Interpreter {
    simd: Simd,
    room: Room,
    /// The result of the last load.
    loaded: memory::Loaded,
    linear: Linear,
    /// Made for the first matrix instruction.
    matrix_buffers: Option<Box<matrix::Buffers>>,
}

/// One run of some code.
struct Run<'a, 'c> {
    simd: Simd,
    values: Values<'a>,
    loaded: &'a mut memory::Loaded,
    linear: &'a mut Linear,
    wave: &'a mut Wave,
    context: &'a mut Context<'c>,
    /// The active lanes that this run is for.
    active: u64,
}

/// The rest of a part of a compiled block.
pub(crate) struct Takeover<'a> {
    pub(crate) temporaries: &'a mut Temporaries,
    /// Compiled code has finished the lanes before this one.
    pub(crate) first_lane: usize,
}

impl Interpreter {
    pub(crate) fn new(tier: Tier) -> Self {
        Self {
            simd: Simd::of(tier),
            room: Room::default(),
            loaded: memory::Loaded::default(),
            linear: Linear::EMPTY,
            matrix_buffers: None,
        }
    }

    /// Runs a block from the instruction at position `first` on, or takes over a part of one.
    pub(crate) fn run(
        &mut self,
        prepared: &Prepared,
        first: usize,
        wave: &mut Wave,
        context: &mut Context,
        observer: &mut dyn Observer,
        mut takeover: Option<Takeover>,
    ) -> Result<(), Stopped> {
        let Self { simd, room, loaded, linear, matrix_buffers } = self;
        let active = wave.exec() & u64::MAX << takeover.as_ref().map_or(0, |it| it.first_lane);
        let mut run = Run { simd: *simd, values: room.values_of(prepared), loaded, linear, wave, context, active };
        let follows_values = observer.follows_values();
        simd.run(
            #[inline(always)]
            || {
                for (id, node) in prepared.code.iter() {
                    let position = usize::from(node.instruction);
                    if position < first {
                        continue;
                    } else if follows_values {
                        observer.node(id, node, &run.values, run.wave, run.context);
                    }
                    let done = match &node.op {
                        Op::Get(Storage::ScalarTemporary(_) | Storage::VectorTemporary(_))
                        | Op::Put { storage: Storage::ScalarTemporary(_) | Storage::VectorTemporary(_), .. } => {
                            run.move_temporary(id, node, takeover.as_mut().expect("only parts have temporaries"));
                            Ok(())
                        }
                        Op::Matrix(matrix) => {
                            let extras =
                                [0, 1, 2].map(|at| node.operands.get(at).map(|&it| &run.values.vector(it).low));
                            matrix::multiply(
                                run.simd,
                                matrix,
                                extras,
                                run.wave,
                                matrix_buffers.get_or_insert_default(),
                            );
                            Ok(())
                        }
                        Op::ObserveInstruction => observer.instruction(position, run.wave, run.context),
                        Op::ObserveAccess(access) => observer.access(
                            position,
                            run.wave,
                            run.context,
                            &LaneAddresses::new(access, node, &run.values, run.active),
                        ),
                        Op::MonitorAccess(_) if follows_values => Ok(()),
                        _ => run.execute(id, node),
                    };
                    done.map_err(|raised| (raised, position))?;
                }
                Ok(())
            },
        )
    }
}

impl Run<'_, '_> {
    #[inline(always)]
    fn execute(&mut self, id: Id, node: &Node) -> Result<(), Raised> {
        let (values, wave, operands) = (&mut self.values, &mut *self.wave, &*node.operands);
        let lanes = values.lanes();
        match &node.op {
            Op::Constant(bits) => values.set_uniform(id, node.ty, *bits),
            Op::LaneId => values.vector_mut(id).low = std::array::from_fn(|lane| lane as u32),
            Op::LaneTable(table) => values.vector_mut(id).low = **table,
            Op::Get(Storage::Scalar(slot)) => {
                values.set_uniform(id, node.ty, wave.scalars.pair(*slot) & node.ty.ones())
            }
            Op::Get(Storage::Vector(row)) | Op::GetAllLanes(row) => {
                copy_lanes(&mut values.vector_mut(id).low, wave.row(*row))
            }
            Op::Put { storage: Storage::Scalar(slot), .. } => match values.type_of(operands[0]) {
                Type::B64 => wave.scalars.set_pair(*slot, values.uniform(operands[0])),
                _ => wave.scalars[*slot] = values.uniform(operands[0]) as u32,
            },
            Op::Put { storage: Storage::Vector(row), .. } => {
                wave.write(*row, self.active, &values.vector(operands[0]).low)
            }
            Op::Arithmetic(operation, ty) if node.is_uniform => {
                values.set_uniform(id, node.ty, arithmetic::one_lane(*operation, *ty, values.uniforms(operands)));
            }
            Op::Arithmetic(operation, ty) if self.simd.is_reference() => {
                for lane in lanes_of(self.active) {
                    let arguments =
                        std::array::from_fn(|at| operands.get(at).map_or(0, |&it| values.in_lane(it, lane)));
                    values.vector_mut(id).set_wide(lane, arithmetic::one_lane(*operation, *ty, arguments));
                }
            }
            Op::Arithmetic(operation, ty) => {
                let (result, operands) = values.split(id, operands);
                arithmetic::all_lanes(*operation, *ty, operands, result, lanes);
            }
            Op::Call { .. } => self.call(id, node),
            Op::Ballot => values.set_uniform(id, node.ty, values.mask(operands[0]) & self.active),
            Op::Shuffle { .. } => {
                let (result, [value, from]) = values.split(id, operands);
                for lane in 0..lanes.min(64) {
                    result.low[lane] = value.low[from.low[lane] as usize & (lanes - 1) & 63];
                }
            }
            Op::ReadLane(row) => {
                values.set_uniform(id, node.ty, wave.row(*row)[values.uniform(operands[0]) as usize % lanes].into())
            }
            Op::WriteLane(row) => {
                wave.row_mut(*row)[values.uniform(operands[0]) as usize % lanes] = values.uniform(operands[1]) as u32
            }
            Op::Load(access) => self.load(access, node)?,
            Op::Dword(number) if node.is_uniform => {
                values.set_uniform(id, node.ty, self.loaded.scalars[usize::from(*number)].into())
            }
            Op::Dword(number) => values.vector_mut(id).low = self.loaded.vectors[usize::from(*number)],
            Op::Store(access) => self.store(access, node)?,
            Op::Atomic(access, update) => self.atomic(id, access, update, node)?,
            Op::MonitorAccess(access) => {
                let mut is_defined = true;
                LaneAddresses::new(access, node, values, self.active).show(
                    wave,
                    self.context,
                    self.linear,
                    |monitor, piece| is_defined &= monitor.access(wave, piece),
                );
                is_defined.then_some(()).ok_or(Raised::UndefinedLoad)?;
            }
            Op::Fence => fence(Ordering::SeqCst),
            Op::Arrive => self.context.barrier.arrive(),
            Op::Routine(routine) => {
                values.set_uniform(id, node.ty, routine(wave, self.context, values.uniforms(operands))?);
            }
            Op::Exit(Exit::Jump(target)) => wave.pc = *target,
            Op::Exit(Exit::Branch { taken, not_taken }) => {
                wave.pc = if values.uniform(operands[0]) != 0 { *taken } else { *not_taken }
            }
            Op::Exit(Exit::Indirect) => wave.pc = values.uniform(operands[0]),
            Op::Exit(Exit::Stop { status, next }) => (wave.status, wave.pc) = (*status, *next),
            Op::Get(_) | Op::Put { .. } | Op::Matrix(_) | Op::ObserveInstruction | Op::ObserveAccess(_) => {
                unreachable!("the caller has what these need")
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn move_temporary(&mut self, id: Id, node: &Node, Takeover { temporaries, first_lane }: &mut Takeover) {
        let values = &mut self.values;
        match node.op {
            Op::Get(Storage::ScalarTemporary(number)) => {
                values.set_uniform(id, node.ty, temporaries.scalars[usize::from(number)] & node.ty.ones());
            }
            Op::Get(Storage::VectorTemporary(number)) => {
                values.vector_mut(id).low = temporaries.vectors[usize::from(number)]
            }
            Op::Put { storage: Storage::ScalarTemporary(number), .. } => {
                // Only a ballot is written from within a loop, and it already has the bits of the finished lanes.
                let temporary = &mut temporaries.scalars[usize::from(number)];
                *temporary = *temporary & !(u64::MAX << *first_lane) | values.uniform(node.operands[0]);
            }
            Op::Put { storage: Storage::VectorTemporary(number), .. } => {
                temporaries.vectors[usize::from(number)][*first_lane..]
                    .copy_from_slice(&values.vector(node.operands[0]).low[*first_lane..]);
            }
            _ => {}
        }
    }

    #[inline(never)]
    fn call(&mut self, id: Id, node: &Node) {
        let Op::Call { helper, has_shortcut } = &node.op else { return };
        let values = &mut self.values;
        let (arguments, shortcut) = node.operands.split_at(node.operands.len() - if *has_shortcut { 2 } else { 0 });
        let in_lane = |values: &Values, lane| -> HelperArguments {
            std::array::from_fn(|at| arguments.get(at).map_or(0, |&it| values.in_lane(it, lane)))
        };
        let lanes = match *shortcut {
            _ if node.is_uniform => return values.set_uniform(id, node.ty, helper.one_lane(in_lane(values, 0))),
            [quick, doubtful] if !self.simd.is_reference() => {
                *values.vector_mut(id) = *values.vector(quick);
                self.active & values.mask(doubtful)
            }
            [] if self.simd.runs_helpers() => {
                let lanes = values.lanes();
                let (result, arguments) = values.split(id, arguments);
                // SAFETY: `runs_helpers` says so.
                return unsafe { helper.all_lanes(arguments, result, lanes) };
            }
            _ => self.active,
        };
        for lane in lanes_of(lanes) {
            let result = helper.one_lane(in_lane(values, lane));
            values.vector_mut(id).set_wide(lane, result);
        }
    }
}

/// Halves of a fixed length become a few host vector instructions, where a slice would need a call.
#[inline(always)]
fn copy_lanes(to: &mut Lanes, from: &[u32]) {
    for (to, from) in to.as_chunks_mut::<32>().0.iter_mut().zip(from.as_chunks().0) {
        *to = *from;
    }
}
