//! Works out from a function's code where it keeps its caller's registers, at every instruction.
//!
//! clang's call frame information for AMD GPUs is empty, and no fixed prologue could stand in for it. The return
//! address moves into single lanes of a vector register, which a callee saves in turn, for its active lanes or its
//! inactive ones or both. A caller even keeps values in registers that the convention lets a callee change, if the
//! compiler has seen that it does not. So this is a forward data-flow analysis, which also analyses the functions that
//! are called.
//!
//! The control-flow graph and the solver are those of `wavetap-analysis`. `state` defines what is known at an
//! instruction, and `transfer` how an instruction changes that.

mod state;
mod transfer;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use state::Clobbers;
pub(crate) use state::{Half, RegisterState, ScalarLocation, StackAddress, VectorLocation, Word};
pub(crate) use transfer::{halves, stack_scale};
pub(crate) use wavetap_analysis::convention::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use wavetap_analysis::{CodeSlice, CodeSource, ControlFlowGraph, Edge, Walker, addresses, dataflow};
use wavetap_isa::{Class, Flow, Inst, Isa, Op, Reg};

use super::Image;
use super::image::Function;

/// Callees this far down the call graph are not analysed, and are taken to follow the calling convention.
const MAX_CALL_DEPTH: usize = 64;
/// How many instructions of a long block lie between two stored states.
const CHECKPOINT_INTERVAL: usize = 256;
const MAX_CACHED_STATES: usize = 1024;

/// The analysis of one function. Its addresses are run-time addresses, and its maps are by the index of an instruction.
pub(crate) struct FrameAnalysis {
    graph: ControlFlowGraph,
    /// The state at the start of each block that can be reached, and at intervals within long ones.
    checkpoints: BTreeMap<usize, RegisterState>,
    /// The halves of addresses that each instruction computes from the program counter.
    computed_addresses: HashMap<usize, Vec<(Reg, u32)>>,
    /// What the callee of each call overwrites.
    call_clobbers: HashMap<usize, Clobbers>,
    /// What a call of this function overwrites.
    clobbers: Clobbers,
    /// What the frame pointer is set to, if the function has one.
    pub(crate) frame: Option<StackAddress>,
    /// The results of [`Self::state_at`], since many waves stop at the same instruction.
    cache: RefCell<HashMap<usize, Rc<RegisterState>>>,
}

impl Image {
    /// The analysis of one of its functions. `None` if the code cannot be read.
    pub(crate) fn flow(&self, function: &Function, isa: Isa) -> Option<Rc<FrameAnalysis>> {
        if let Some(known) = function.flow.get() {
            return known.clone();
        }
        // LLVM 21 changed the convention, and AMD's compilers have LLVM's changes one version early.
        let is_old = self.compiler().is_some_and(|it| it.version + u32::from(it.is_amds) < 21);
        Analyzer { image: self, isa, convention: Clobbers::conventional(is_old), callers: Vec::new() }.analyze(function)
    }
}

impl FrameAnalysis {
    /// The state before the instruction at `pc` runs. `None` if no known path leads there.
    pub(crate) fn state_at(&self, pc: u64) -> Option<Rc<RegisterState>> {
        let (index, mut cache) = (self.graph.index_of(pc)?, self.cache.borrow_mut());
        if let Some(state) = cache.get(&index) {
            return Some(Rc::clone(state));
        }
        let block = &self.graph.blocks()[self.graph.block_of(index)];
        let (&start, state) = self.checkpoints.range(block.instructions.start..=index).next_back()?;
        let mut state = state.clone();
        for index in start..index {
            step(&self.graph, &self.computed_addresses, index, &mut state);
            if let Some(clobbers) = self.call_clobbers.get(&index) {
                state.return_from_call(clobbers, self.graph.isa());
            }
        }
        if cache.len() >= MAX_CACHED_STATES {
            cache.clear();
        }
        Some(Rc::clone(cache.entry(index).or_insert(Rc::new(state))))
    }

    /// The state in which the call at `address` enters its callee.
    pub(crate) fn state_in_call(&self, address: u64) -> Option<Rc<RegisterState>> {
        let mut state = RegisterState::clone(&*self.state_at(address)?);
        step(&self.graph, &self.computed_addresses, self.graph.index_of(address)?, &mut state);
        Some(Rc::new(state))
    }

    /// Whether the instruction before `pc` could belong to the prologue: no branch or call precedes `pc`, and the
    /// instruction writes a vector register only to save something in it.
    pub(crate) fn may_end_prologue(&self, pc: u64) -> bool {
        let before = self.graph.instructions()[..self.count_before(pc)].iter().rev();
        let mut before = before.map(|it| &it.inst).filter(|it| it.class() != Class::Control);
        let is_saving = |inst: &Inst| matches!(inst.op(), Op::VWritelaneB32 | Op::VAccvgprWriteB32);
        before.clone().next().is_some_and(|inst| is_saving(inst) || inst.writes().vectors().is_empty())
            && before.all(|inst| inst.flow() == Flow::Next)
    }

    /// Whether an instruction in a range, or a function that it calls, may change a register.
    pub(crate) fn writes(&self, range: Range<u64>, reg: Reg) -> bool {
        (self.count_before(range.start)..self.count_before(range.end))
            .any(|index| self.graph.writes(index).contains(reg) || self.is_call(index) && !self.preserves(index, reg))
    }

    /// The address of the call that returns to `pc`.
    pub(crate) fn call_before(&self, pc: u64) -> Option<u64> {
        let index = self.count_before(pc).checked_sub(1)?;
        let call = &self.graph.instructions()[index];
        (self.is_call(index) && call.end() == pc).then_some(call.address)
    }

    /// Whether the call at `address` returns with a register unchanged.
    pub(crate) fn call_preserves(&self, address: u64, reg: Reg) -> bool {
        self.graph.index_of(address).is_some_and(|index| self.preserves(index, reg))
    }

    fn preserves(&self, call: usize, reg: Reg) -> bool {
        self.call_clobbers.get(&call).is_some_and(|clobbers| !clobbers.active.contains(reg))
    }

    fn is_call(&self, index: usize) -> bool {
        self.graph.call_at(index).is_some_and(|call| !call.is_tail)
    }

    /// How many instructions start before `address`.
    fn count_before(&self, address: u64) -> usize {
        self.graph.instructions().partition_point(|instruction| instruction.address < address)
    }
}

/// Applies the instruction with this index, but not the function that it may call.
fn step(
    graph: &ControlFlowGraph,
    computed_addresses: &HashMap<usize, Vec<(Reg, u32)>>,
    index: usize,
    state: &mut RegisterState,
) {
    state.step(graph.effect(index));
    for &(reg, value) in computed_addresses.get(&index).into_iter().flatten() {
        state.set_scalar(reg, Word::Constant(value));
    }
}

/// The code of one function at its run-time address.
struct FunctionCode<'a> {
    image: &'a Image,
    code: CodeSlice<'a>,
}

impl<'a> FunctionCode<'a> {
    fn new(image: &'a Image, range: &Range<u64>) -> Option<Self> {
        let bytes = image.object()?.bytes_at(range.start.wrapping_sub(image.base()))?;
        let bytes = bytes.get(..usize::try_from(range.end.checked_sub(range.start)?).ok()?)?;
        Some(Self { image, code: CodeSlice { address: range.start, bytes } })
    }
}

impl CodeSource for FunctionCode<'_> {
    fn bytes_at(&self, address: u64) -> Option<Cow<'_, [u8]>> {
        self.code.bytes_at(address)
    }

    fn starts_function(&self, address: u64) -> bool {
        function_starting_at(self.image, address).is_some()
    }
}

fn function_starting_at(image: &Image, address: u64) -> Option<&Function> {
    image.function_at(address).filter(|function| function.range.start == address)
}

/// Analyses functions of one code object, each together with its callees.
struct Analyzer<'a> {
    image: &'a Image,
    isa: Isa,
    /// What a callee that cannot be analysed is taken to overwrite.
    convention: Clobbers,
    /// The functions whose analysis is in progress, outermost first.
    callers: Vec<u64>,
}

impl Analyzer<'_> {
    fn analyze(&mut self, function: &Function) -> Option<Rc<FrameAnalysis>> {
        if function.flow.get().is_none() {
            self.callers.push(function.range.start);
            let analysis =
                FunctionCode::new(self.image, &function.range).map(|code| Rc::new(self.solve(function, &code)));
            self.callers.pop();
            function.flow.get_or_init(|| analysis);
        }
        function.flow.get()?.clone()
    }

    /// What a call of the function at `target` overwrites.
    fn clobbers_of(&mut self, target: Option<u64>) -> Clobbers {
        let can_analyze = |target: &u64| self.callers.len() < MAX_CALL_DEPTH && !self.callers.contains(target);
        let callee = target.filter(can_analyze).and_then(|target| function_starting_at(self.image, target));
        callee.and_then(|callee| self.analyze(callee)).map_or(self.convention, |analysis| analysis.clobbers)
    }

    fn solve(&mut self, function: &Function, code: &FunctionCode<'_>) -> FrameAnalysis {
        // A return address can follow a call that no known path leads to, and must still be recognised.
        let walker = Walker::new(self.isa, function.range.start).ending_at(function.range.end);
        let graph = walker.kernel(function.is_kernel).including_unreachable_code().walk(code);
        let mut computed_addresses = HashMap::<_, Vec<_>>::new();
        addresses::follow_pc(&graph, code, |index, values| {
            for half in graph.writes(index).iter().filter_map(|reg| Some((reg, values.half_of_address(reg)?))) {
                computed_addresses.entry(index).or_default().push(half);
            }
        });

        let (mut checkpoints, mut call_clobbers, mut exits) = (BTreeMap::new(), HashMap::new(), HashMap::new());
        let mut frame = None;
        let transfer = |block: usize, state: &mut RegisterState| {
            let block = &graph.blocks()[block];
            for index in block.instructions.clone() {
                if index > block.instructions.start && index.is_multiple_of(CHECKPOINT_INTERVAL) {
                    checkpoints.insert(index, state.clone());
                }
                let (inst, call) = (&graph.instructions()[index].inst, graph.call_at(index));
                // The graph follows a pointer only through SGPRs. The state also follows it through spills.
                let target = call.and_then(|call| call.target.or_else(|| state.jump_target(inst)));
                step(&graph, &computed_addresses, index, state);
                if let (None, Word::Stack(address)) = (frame, state.scalar(FRAME_POINTER)) {
                    // A prologue that aligns its frame first puts an unaligned sum into the frame pointer.
                    frame = (address.offset == 0).then_some(address);
                }
                if call.is_some_and(|call| !call.is_tail) {
                    let clobbers = self.clobbers_of(target);
                    state.return_from_call(&clobbers, self.isa);
                    call_clobbers.insert(index, clobbers);
                } else if inst.flow() == Flow::IndirectJump && !matches!(block.taken, Some(Edge::Block(_))) {
                    // Any jump out of the function other than the return is a tail call.
                    if call.is_some() || block.taken.is_some() {
                        state.return_from_call(&self.clobbers_of(target), self.isa);
                    }
                    exits.insert(index, state.clobbers());
                }
            }
        };
        let at_blocks = dataflow::forward(&graph, RegisterState::at_entry(), transfer, RegisterState::join);
        let starts = graph.blocks().iter().map(|block| block.instructions.start);
        checkpoints.extend(starts.zip(at_blocks).filter_map(|(start, state)| Some((start, state?))));

        let mut clobbers = exits.into_values().fold(Clobbers::NONE, Clobbers::union);
        // Every function restores these, even where the analysis cannot prove it.
        [Reg::ExecLo, Reg::ExecHi, STACK_POINTER].into_iter().for_each(|reg| clobbers.active.remove(reg));
        let cache = RefCell::default();
        FrameAnalysis { graph, checkpoints, computed_addresses, call_clobbers, clobbers, frame, cache }
    }
}
