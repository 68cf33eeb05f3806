//! Applies the rules on waits and hazards to every path through a function, as a forward data-flow problem.
//!
//! The state is what strict mode keeps for one wave. Where paths meet, it becomes the worst of theirs. A branch can go
//! either way here, so a path counts even if the conditions along it contradict each other. LLVM pads by the same view.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use wavetap_analysis::{CallSite, Function, FunctionId, InstructionMap, Program, dataflow};
use wavetap_emu::{Quirks, Violation, resolve_indexing};
use wavetap_findings::{Kind, Kinds};
use wavetap_isa::hazard::{Facts, FlatLanes, Hazard, Loads, Pipeline};
use wavetap_isa::{Direction, Flow, Generation, HardwareRegister, Inst, Op, Operand, Reg, Role, Space, Special};
use wavetap_object::CodeObject;

use super::Problem;

/// A callee is checked again for each set of loads that it is called with, up to this many times.
const MAX_CONTEXTS: usize = 16;
/// Loads are followed through this many calls.
const MAX_CALL_DEPTH: usize = 8;

const HIDDEN_FROM_LLVM: &str = "LLVM loses wait states where paths join, and `--strict` excuses that";
const OLD_COMPILER: &str = "clang before 13 can count an instruction that it later deletes as a wait state";
const NEWER_RULE: &str = "clang 22 does not avoid this hazard; LLVM does since its change 197267";
const OTHER_BYTES: &str = "this is harmless if the two touch different bytes, which `wavetap check` can tell";

pub(super) struct PathChecker<'a> {
    program: &'a Program,
    facts: &'a InstructionMap<Facts>,
    quirks: Quirks,
    is_from_compiler: bool,
    is_from_old_clang: bool,
    /// The ways in which each function has been checked.
    contexts: HashMap<FunctionId, Vec<Context>>,
    depth: usize,
    checks_hazards: bool,
    /// What could not be followed.
    pub gaps: BTreeSet<String>,
}

struct Context {
    at_entry: Loads,
    checks_hazards: bool,
    outcome: Outcome,
}

#[derive(Clone, Default)]
struct Outcome {
    /// The loads that may be under way when the function returns, if that is known.
    at_return: Option<Loads>,
    /// With those in its callees.
    problems: Vec<Problem>,
}

#[derive(Clone)]
struct State {
    loads: Loads,
    pipeline: Pipeline,
    /// M0, if it has the same constant on all paths. It offsets the registers of `v_movrels` and the like.
    m0: Option<u32>,
    /// Whether a load into LDS has been waited for on any path.
    has_filled_lds: bool,
}

impl State {
    fn join(&mut self, other: &Self) -> bool {
        let before = (self.m0, self.has_filled_lds);
        self.m0 = self.m0.filter(|_| self.m0 == other.m0);
        self.has_filled_lds |= other.has_filled_lds;
        self.loads.join(&other.loads) | self.pipeline.join(&other.pipeline) | (before != (self.m0, self.has_filled_lds))
    }
}

impl<'a> PathChecker<'a> {
    pub fn new(object: &CodeObject<'_>, program: &'a Program, facts: &'a InstructionMap<Facts>) -> Self {
        Self {
            program,
            facts,
            quirks: Quirks::of(object),
            is_from_compiler: object.is_from_compiler(),
            is_from_old_clang: object.clang_version().is_some_and(|major| major < 13),
            contexts: HashMap::new(),
            depth: 0,
            checks_hazards: true,
            gaps: BTreeSet::new(),
        }
    }

    /// The problems in a function, and in those that it calls by name.
    pub fn check(&mut self, function: &Function, kinds: Kinds) -> Vec<Problem> {
        self.checks_hazards = kinds.contains(Kind::Hazard);
        let is_wanted = self.checks_hazards || kinds.contains(Kind::Wait);
        if is_wanted { self.enter(function, Loads::new(function.isa())).problems } else { Vec::new() }
    }

    /// Records a gap if the function's control flow could not be followed to its end.
    pub fn note_lost_control(&mut self, function: &Function) {
        let mut edges = function.blocks().iter().flat_map(|block| [block.next, block.taken]).flatten();
        // Compilers leave edges that lead out of the code where it is unreachable.
        let runs_out = !self.is_from_compiler && edges.any(|edge| edge.block().is_none());
        let cause = function.defect().or(runs_out.then_some("control runs past the end of the code"));
        self.gaps.extend(cause.map(|cause| format!("the rest of {}: {cause}", name(function))));
    }

    /// Checks a function that starts with these loads under way.
    fn enter(&mut self, function: &Function, mut loads: Loads) -> Outcome {
        // A compiled function first waits for everything, and so has to be checked only once.
        let facts = self.facts.of(function);
        let first = function.entry().map_or(0..0, |entry| function.blocks()[entry].instructions.clone());
        for index in first.take_while(|&index| !function.effect(index).waits.is_empty()) {
            loads.issue_with_facts(facts(index), 0, FlatLanes::Any);
        }
        let (contexts, checks_hazards) = (self.contexts.entry(function.id()).or_default(), self.checks_hazards);
        if let Some(known) = contexts.iter().find(|it| it.at_entry == loads && it.checks_hazards == checks_hazards) {
            return known.outcome.clone();
        } else if contexts.len() >= MAX_CONTEXTS && !loads.is_empty() || self.depth == MAX_CALL_DEPTH {
            self.gaps.extend(
                (!loads.is_empty()).then(|| format!("the loads under way at some calls of {}", name(function))),
            );
            return Outcome::default();
        }
        // A recursive call finds this entry.
        let slot = contexts.len();
        contexts.push(Context { at_entry: loads.clone(), checks_hazards, outcome: Outcome::default() });
        self.depth += 1;
        let outcome = self.solve(function, loads);
        self.depth -= 1;
        self.contexts.entry(function.id()).or_default()[slot].outcome.clone_from(&outcome);
        outcome
    }

    /// Follows a call, and gives the loads that may be under way after it.
    fn call(&mut self, caller: &Function, call: &CallSite, loads: &Loads, problems: &mut Vec<Problem>) -> Loads {
        let callee = call.callee.map(|id| self.program.function(id)).filter(|it| it.isa() == caller.isa());
        // A compiled function waits for all loads when it starts, whichever function it is.
        if callee.is_none() && (call.is_tail && caller.is_kernel() || !self.is_from_compiler && !loads.is_empty()) {
            let at = caller.instructions()[call.instruction];
            self.gaps.insert(format!("the paths through {at} in {}, whose target is not known", name(caller)));
        }
        let outcome = callee.map(|callee| self.enter(callee, loads.clone())).unwrap_or_default();
        problems.extend(outcome.problems);
        outcome.at_return.unwrap_or_else(|| Loads::new(caller.isa()))
    }

    fn solve(&mut self, function: &Function, loads: Loads) -> Outcome {
        let (facts, lanes) = (self.facts.of(function), flat_lanes(function));
        // For each block: its own hazards, and the problems in its callees.
        let (mut found, mut at_return) = (vec![(Vec::new(), Vec::new()); function.blocks().len()], None::<Loads>);
        let pipeline = Pipeline::for_lint(function.isa(), !self.quirks.omits_alu_waits);
        let start = State { loads, pipeline: pipeline.clone(), m0: None, has_filled_lds: false };
        let transfer = |block: usize, state: &mut State| {
            let ((hazards, in_callees), block) = (&mut found[block], &function.blocks()[block]);
            hazards.clear();
            in_callees.clear();
            for index in block.instructions.clone() {
                let address = function.instructions()[index].address;
                state.issue(facts(index), address, lanes, self.checks_hazards, |hazard| hazards.push((index, hazard)));
                if facts(index).flow() == Flow::Next {
                    continue;
                }
                if let Some(call) = function.call_at(index) {
                    let loads = self.call(function, call, &state.loads, in_callees);
                    let has_filled_lds = state.has_filled_lds || state.loads.pending_into_lds().next().is_some();
                    *state = State { loads, pipeline: pipeline.clone(), m0: None, has_filled_lds };
                }
                if facts(index).flow() == Flow::IndirectJump && block.taken.is_none() {
                    at_return.get_or_insert_with(|| state.loads.clone()).join(&state.loads);
                }
            }
        };
        dataflow::forward(function, start, transfer, State::join);
        let (mut problems, mut seen) = (Vec::new(), HashSet::new());
        for (hazards, in_callees) in found {
            let own = hazards.into_iter().map(|(index, hazard)| self.judge(function, index, hazard));
            problems.extend(own.chain(in_callees).filter(|problem| seen.insert(problem.key())));
        }
        Outcome { at_return, problems }
    }

    /// Decides whether a hazard is an error or a warning.
    fn judge(&self, function: &Function, index: usize, hazard: Hazard) -> Problem {
        let problem = Problem::from(Violation::from(hazard)).at(function, index);
        let code = |address| Some(function.instructions()[function.index_of(address)?].inst);
        let writes_lds = |inst: &Inst| reaches_lds(inst, FlatLanes::Any).is_some_and(|it| it != Direction::Load);
        if hazard.is_advisory {
            problem.into_warning().with_note(NEWER_RULE)
        } else if hazard.is_about_lds() && function.effects().any(|effect| writes_lds(&effect.inst)) {
            problem.into_warning().with_note(OTHER_BYTES)
        } else if self.is_from_compiler && hazard.is_hidden_from_llvm(function.instructions()[index].address, code) {
            problem.into_warning().with_note(HIDDEN_FROM_LLVM)
        } else if self.is_from_old_clang && problem.kind == Kind::Hazard {
            problem.into_warning().with_note(OLD_COMPILER)
        } else {
            problem
        }
    }
}

impl State {
    /// Moves past one instruction. After a hazard it goes on as if that had been mended, so one mistake is found once.
    #[inline]
    fn issue(
        &mut self,
        facts: &Facts,
        address: u64,
        lanes: FlatLanes,
        checks_hazards: bool,
        mut report: impl FnMut(Hazard),
    ) {
        let inst = facts.inst();
        let resolved = self.m0.filter(|_| inst.indexes_registers()).and_then(|m0| resolve_indexing(inst, m0));
        let facts = resolved.as_ref().unwrap_or(facts);
        if facts.writes().contains(Reg::M0) {
            self.m0 = constant_moved(inst);
        }
        // Which bytes of LDS an access reaches is not known. But until a first load into LDS has been waited for, there
        // is no other buffer of such loads that it could mean.
        let into_lds = if self.has_filled_lds { 0 } else { self.loads.pending_into_lds().count() };
        if into_lds > 0 && reaches_lds(inst, lanes).is_some() {
            self.loads.pending_into_lds().last().into_iter().for_each(&mut report);
            self.loads.forget_loads_into_lds();
        }
        self.loads.issue_mending(facts, address, lanes).into_iter().for_each(&mut report);
        self.has_filled_lds |=
            into_lds > 0 && !facts.waits().is_empty() && self.loads.pending_into_lds().count() < into_lds;
        if checks_hazards {
            self.pipeline.issue_mending(facts, address).into_iter().for_each(report);
        }
    }
}

fn name(function: &Function) -> Cow<'_, str> {
    wavetap_object::demangle(function.name())
}

fn reaches_lds(inst: &Inst, lanes: FlatLanes) -> Option<Direction> {
    let access = inst.memory()?;
    (access.space == Space::Lds || access.space == Space::Flat && lanes == FlatLanes::Any).then_some(access.direction)
}

fn constant_moved(inst: &Inst) -> Option<u32> {
    match (inst.op(), inst.operand(Role::Src0)?) {
        (Op::SMovB32, Operand::Int(value)) => Some(i32::from(value) as u32),
        (Op::SMovB32, Operand::Literal(value)) => Some(value),
        _ => None,
    }
}

/// Where the function's flat accesses can point. A kernel has a pointer to LDS only if it has made one from the start
/// of the aperture. gfx8 has no other instructions for global memory, so there the compiler alone knows.
fn flat_lanes(function: &Function) -> FlatLanes {
    let reads_aperture = |inst: &Inst| match inst.op() {
        Op::SGetregB32 => inst.hardware_field().is_some_and(|it| it.register == HardwareRegister::MEMORY_BASES),
        Op::SMovB32 | Op::SMovB64 | Op::VMovB32 => {
            inst.operand(Role::Src0) == Some(Operand::Special(Special::SharedBase))
        }
        _ => false,
    };
    let can_point_to_lds = function.isa().chip().generation() > Generation::Gfx8
        && (!function.is_kernel() || function.effects().any(|effect| reads_aperture(&effect.inst)));
    if can_point_to_lds { FlatLanes::Any } else { FlatLanes::Memory }
}
