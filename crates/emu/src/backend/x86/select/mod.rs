//! Instruction selection: from the IR of one part to x86-64 instructions on virtual registers.

mod arithmetic;
mod bounds;
mod effects;
mod load;
mod locate;
mod matrix;
mod opcodes;
mod scalar;
mod store;
mod vectors;

use std::mem::offset_of;

use foldhash::HashMap;
use iced_x86::Code as X86;
use wavetap_isa::Predicate;

use self::locate::{GroupKey, Located};
pub(super) use self::store::{ScatterLoop, Write};
use super::assembler::{Assembler, Label, Memory};
use super::machine::{Arg, Home, Machine, Reg, View, args};
use super::runtime::{FRAME, Frame, LANE, ROWS, WAVE};
use super::{Assumption, Caution, Source, vector_width};
use crate::backend::profile::{Profile, Route};
use crate::ir::{Arithmetic, Code, Id, Node, Op, Storage, Type, Update};
use crate::state::{Lanes, Slot, Tier, Wave};

/// What the code of a part is to fit into.
pub(super) struct Target {
    pub(super) tier: Tier,
    /// The code is the body of a loop over vectors of lanes.
    pub(super) is_loop: bool,
    /// Where to go when a guard fails, for each assumption.
    pub(super) failures: [Label; 3],
    /// Where a jump goes, or a branch that is not taken. Then where one that is taken goes.
    pub(super) successors: [Option<Label>; 2],
    /// The label of the code that comes next in memory.
    pub(super) following: Option<Label>,
}

pub(super) struct Selected {
    pub(super) machine: Machine,
    /// A store that has to follow the instructions.
    pub(super) scatter_loop: Option<ScatterLoop>,
    /// For each assumption, whether a guard checks it.
    pub(super) guards: [bool; 3],
}

/// Whether there is host code for a node. The interpreter runs the others.
pub(in crate::backend) fn is_native(code: &Code, node: &Node, profile: &Profile, caution: Caution) -> bool {
    match &node.op {
        Op::Arithmetic(operation, Type::B64) if !node.is_uniform => {
            arithmetic::has_wide_form(*operation, &code[node.operands[0]])
        }
        Op::Call { has_shortcut, .. } => *has_shortcut && caution.allows(Assumption::Shortcuts),
        Op::Load(access) | Op::Store(access) => {
            code.constant(node.operands[0]) == Some(1) && locate::is_native(node, access, profile)
        }
        Op::Atomic(access, update) => {
            matches!((&**update, node.ty), (Update::Add, Type::Nothing))
                && code.constant(node.operands[0]) == Some(1)
                && locate::is_native(node, access, profile)
                && profile.expectation(node, access).route != Route::Scratch
        }
        // Lanes of other vectors are read from a register or a temporary, and these values are in neither.
        Op::Shuffle { .. } => !matches!(code[node.operands[0]].op, Op::LaneId | Op::LaneTable(_)),
        Op::Matrix(matrix) => matrix::is_native(matrix),
        Op::GetAllLanes(_) | Op::Routine(_) | Op::MonitorAccess(_) => false,
        _ => true,
    }
}

/// Where a register or a temporary is. For a vector, that is where the lanes of the current iteration are.
pub(super) fn home_of(storage: Storage, lanes: usize) -> Memory {
    match storage {
        Storage::Scalar(slot) => Memory::at(WAVE, offset_of!(Wave, scalars) + 4 * slot.number()),
        Storage::Vector(row) => Memory::at(ROWS, 4 * lanes * row.number()).indexed(LANE, 4),
        Storage::ScalarTemporary(number) => Memory::at(FRAME, Frame::SCALAR_TEMPORARIES + 8 * usize::from(number)),
        Storage::VectorTemporary(number) => {
            Memory::at(FRAME, Frame::VECTOR_TEMPORARIES + size_of::<Lanes>() * usize::from(number)).indexed(LANE, 4)
        }
    }
}

/// The virtual registers that hold a node's value. Each form is made when it is first needed.
#[derive(Clone, Copy, Default)]
struct Forms {
    /// In a general register, if it is uniform.
    scalar: Option<Reg>,
    /// In each lane. A value of 64 bits takes two host vectors, and any other repeats its one.
    vector: Option<[Reg; 2]>,
    /// The halves of a conversion, before they were spread over dwords.
    packed_halves: Option<Reg>,
}

struct Selector<'a> {
    code: &'a Code,
    source: &'a Source,
    target: &'a Target,
    assembler: &'a mut Assembler,
    machine: Machine,
    forms: Vec<Forms>,
    /// The lanes in a host vector.
    width: usize,
    /// The vectors of constants that have been used.
    constants: HashMap<i32, Reg>,
    /// The bits of EXEC for the current lanes, and the same as a condition.
    active: Option<(Reg, Reg)>,
    /// The virtual registers that have their homes in each guest register.
    residents: HashMap<Storage, Vec<Reg>>,
    /// The addresses that have been checked.
    groups: HashMap<GroupKey, Located>,
    /// A single-precision result that has yet to be checked for NaNs.
    unchecked: Option<Reg>,
    /// A write to a scalar register that waits for the write to its neighbour, so that one store does both.
    unpaired: HashMap<Slot, Id>,
    scatter_loop: Option<ScatterLoop>,
    guards: [bool; 3],
}

pub(super) fn select(code: &Code, source: &Source, target: &Target, assembler: &mut Assembler) -> Selected {
    let (forms, width) = (vec![Forms::default(); code.nodes.len()], vector_width(target.tier));
    let (machine, constants, active, residents, groups, unchecked, unpaired, scatter_loop, guards) = Default::default();
    let mut selector = Selector {
        code,
        source,
        target,
        assembler,
        machine,
        forms,
        width,
        constants,
        active,
        residents,
        groups,
        unchecked,
        unpaired,
        scatter_loop,
        guards,
    };
    selector.run();
    Selected { machine: selector.machine, scatter_loop: selector.scatter_loop, guards: selector.guards }
}

/// The multiply-adds whose results must be checked.
///
/// The host's differ from the IR's only in which NaN they give. Arithmetic passes a NaN on, so of a chain it is enough to
/// check the last.
fn multiply_adds_to_check(code: &Code) -> Vec<bool> {
    use Arithmetic::{FloatAdd, FloatMultiply, Fma};
    let (mut is_covered, mut is_checked) = (vec![false; code.nodes.len()], vec![false; code.nodes.len()]);
    for (id, node) in code.iter().rev() {
        let Op::Arithmetic(operation @ (FloatAdd | FloatMultiply | Fma), _) = node.op else { continue };
        is_checked[id.index()] = operation == Fma && !is_covered[id.index()];
        if operation == Fma || is_covered[id.index()] {
            node.operands.iter().for_each(|operand| is_covered[operand.index()] = true);
        }
    }
    is_checked
}

impl Selector<'_> {
    fn run(&mut self) {
        let code = self.code;
        let checked = if self.source.caution.allows(Assumption::NoNans) {
            multiply_adds_to_check(code)
        } else {
            vec![false; code.nodes.len()]
        };
        let has_guard = |(id, node): &(Id, &Node)| {
            checked[id.index()] || matches!(node.op, Op::Call { .. }) || node.op.access().is_some()
        };
        let last_guard = code.iter().rev().find(has_guard).map(|(id, _)| id);
        let mut waiting = Vec::new();
        for (id, node) in code.iter() {
            self.compute(id, node);
            if checked[id.index()] {
                self.check_for_nans(id);
            }
            if node.op.has_effect() && !matches!(node.op, Op::Load(_)) {
                // The interpreter can only take over while all that the part reads is unchanged.
                let is_harmless = matches!(node.op, Op::Put { storage, .. } if !self.residents.contains_key(&storage));
                if is_harmless || last_guard.is_none_or(|guard| guard < id) {
                    self.apply(id, node);
                } else {
                    waiting.push(id);
                }
            }
            if last_guard == Some(id) {
                self.finish_checks();
                waiting.drain(..).for_each(|id| self.apply(id, &code[id]));
            }
        }
    }

    /// Emits what gives the node its value, and its guards. A load is put off until its result is used.
    fn compute(&mut self, id: Id, node: &Node) {
        match &node.op {
            &Op::Get(storage) => {
                let view = if storage.is_uniform() { scalar::view_of(node.ty) } else { self.vector_view() };
                let reg = self.machine.at_home(view, Home::Memory(home_of(storage, self.code.lanes)));
                self.residents.entry(storage).or_default().push(reg);
                if storage.is_uniform() {
                    self.forms[id.index()].scalar = Some(reg)
                } else {
                    self.set_vector(id, [reg; 2])
                }
            }
            &Op::Arithmetic(operation, ty) => {
                if node.is_uniform {
                    self.forms[id.index()].scalar = self.scalar_arithmetic(operation, ty, &node.operands);
                }
                if self.forms[id.index()].scalar.is_none() {
                    let result = self.vector_arithmetic(id, operation, ty, &node.operands);
                    self.set_vector(id, result);
                }
            }
            Op::Call { .. } => {
                let &[.., quick, doubtful] = &*node.operands else { unreachable!("the call has a shortcut") };
                let doubtful = self.vector(doubtful);
                self.guard_lanes(Assumption::Shortcuts, doubtful);
                let quick = self.wide(quick);
                self.set_vector(id, quick);
            }
            Op::Shuffle { reach } => {
                let result = self.shuffle(node.operands[0], node.operands[1], usize::from(*reach));
                self.set_vector(id, [result; 2]);
            }
            Op::ReadLane(row) => {
                let lane = self.lane_of_row(*row, node.operands[0]);
                self.forms[id.index()].scalar = Some(self.machine.compute(X86::Mov_r32_rm32, View::Dword, args![lane]));
            }
            Op::Load(access) | Op::Store(access) => _ = self.locate(node, access),
            Op::Atomic(access, _) => self.check_alignment(node, access),
            _ => {}
        }
    }

    fn set_vector(&mut self, id: Id, vectors: [Reg; 2]) {
        self.forms[id.index()].vector = Some(vectors);
    }

    /// A uniform value in a general register.
    fn scalar(&mut self, id: Id) -> Reg {
        let (node, forms) = (&self.code[id], self.forms[id.index()]);
        let reg = match (forms.scalar, &node.op) {
            (Some(reg), _) => reg,
            (_, &Op::Constant(bits)) => self.machine.at_home(scalar::view_of(node.ty), Home::Constant(bits)),
            (_, &Op::Dword(number)) => self.load_scalar(node.operands[0], number, View::Dword),
            _ => self.first_lane(forms.vector.expect("the node has been selected")[0], node.ty),
        };
        *self.forms[id.index()].scalar.insert(reg)
    }

    /// A dword or a condition in each lane.
    fn vector(&mut self, id: Id) -> Reg {
        self.wide(id)[0]
    }

    /// Any value in each lane.
    fn wide(&mut self, id: Id) -> [Reg; 2] {
        let node = &self.code[id];
        let reg = match (self.forms[id.index()].vector, &node.op) {
            (Some(vectors), _) => return vectors,
            (_, &Op::Constant(bits)) if node.ty == Type::Bool => self.constant_condition(|_| bits != 0),
            (_, &Op::Constant(bits)) => {
                self.constant(|lane| (bits >> if node.ty == Type::B64 { lane % 2 * 32 } else { 0 }) as u32)
            }
            (_, Op::LaneId) => self.lane_table(&std::array::from_fn(|lane| lane as u32)),
            (_, Op::LaneTable(table)) => self.lane_table(table),
            // No loop writes a scalar, so it can be read at any time.
            (_, &Op::Get(storage)) if self.target.is_loop && node.ty == Type::B32 => {
                self.machine.at_home(self.vector_view(), Home::Broadcast(home_of(storage, 0)))
            }
            (_, &Op::Dword(number)) if !node.is_uniform => self.load_vector(id, number),
            _ => {
                let scalar = self.scalar(id);
                self.broadcast(scalar, node.ty)
            }
        };
        *self.forms[id.index()].vector.insert([reg; 2])
    }

    /// Leaves the part to the interpreter if the flags meet the condition of this jump.
    fn guard(&mut self, assumption: Assumption, jump: X86) {
        self.machine.effect(jump, args![self.target.failures[assumption as usize]]);
        self.guards[assumption as usize] = true;
    }

    /// The same if `fails` holds in any active lane.
    fn guard_lanes(&mut self, assumption: Assumption, fails: Reg) {
        let among = self.active().unwrap_or(fails);
        let test = if self.has_avx512() { X86::VEX_Ktestw_kr_kr } else { X86::VEX_Vtestps_ymm_ymmm256 };
        self.machine.compare(test, args![fails, among]);
        self.guard(assumption, X86::Jne_rel32_64);
    }

    /// One comparison checks two singles, so one waits for the next.
    fn check_for_nans(&mut self, id: Id) {
        let ([a, b], ty) = (self.wide(id), self.code[id].ty);
        let has_nans = match (ty, self.unchecked) {
            (Type::B64, _) => self.compare_floats(Predicate::Unordered, ty, [a, b], [a, b]),
            (_, Some(earlier)) => {
                self.unchecked = None;
                self.compare_floats(Predicate::Unordered, ty, [earlier; 2], [a; 2])
            }
            (_, None) => return self.unchecked = Some(a),
        };
        self.guard_lanes(Assumption::NoNans, has_nans);
    }

    fn finish_checks(&mut self) {
        if let Some(reg) = self.unchecked.take() {
            let has_nans = self.compare_floats(Predicate::Unordered, Type::B32, [reg; 2], [reg; 2]);
            self.guard_lanes(Assumption::NoNans, has_nans);
        }
    }
}

/// An operand that the instruction can also read from memory.
fn anywhere(reg: Reg) -> Arg {
    Arg::ReadAnywhere(reg)
}
