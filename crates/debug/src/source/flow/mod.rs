//! Works out from a function's code where it keeps its caller's registers, at every instruction.
//!
//! clang's call frame information for AMD GPUs is empty, and no fixed prologue could stand in for it: the return
//! address moves into single lanes of a vector register, which a callee saves in turn, for its active lanes or its
//! inactive ones or both. A caller even keeps values in registers that the convention lets a callee change, if the
//! compiler has seen that it does not. So this is a data-flow analysis, which looks into the functions that are called.

mod facts;
mod step;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::rc::Rc;

use facts::Changes;
pub(crate) use facts::{FRAME_POINTER, Facts, Half, Holder, Keeper, STACK_POINTER, StackAddress, Word};
pub(crate) use step::{halves, stack_scale};
use wavetap_isa::{Class, Flow as Next, Inst, Isa, Op, Reg};

use super::Image;
use super::image::Function;

/// Callees this far down are taken to follow the calling convention.
const MAX_CALL_DEPTH: usize = 64;
const MAX_REMEMBERED: usize = 1024;

/// The analysis of one function.
pub(crate) struct Flow {
    code: BTreeMap<u64, Inst>,
    /// The facts at each instruction that a jump leads to, and now and then between them.
    marks: BTreeMap<u64, Facts>,
    /// What each call changes, by its address.
    calls: HashMap<u64, Changes>,
    /// What a call of this function changes.
    changes: Changes,
    /// What the frame pointer is set to, if the function has one.
    pub(crate) frame: Option<StackAddress>,
    /// Many waves stop at the same instruction.
    remembered: RefCell<HashMap<u64, Rc<Facts>>>,
}

impl Image {
    /// The analysis of one of its functions. `None` if the code cannot be read.
    pub(crate) fn flow(&self, function: &Function, isa: Isa) -> Option<Rc<Flow>> {
        if let Some(known) = function.flow.get() {
            return known.clone();
        }
        // LLVM 21 changed the convention, and AMD's compilers have LLVM's changes one version early.
        let is_old = self.compiler().is_some_and(|it| it.version + u32::from(it.is_amds) < 21);
        Analysis { image: self, isa, convention: Changes::conventional(is_old), callers: Vec::new() }.of(function)
    }
}

impl Flow {
    /// What holds before the instruction at `pc` runs. `None` if no known path leads there.
    pub(crate) fn facts_at(&self, pc: u64) -> Option<Rc<Facts>> {
        let mut remembered = self.remembered.borrow_mut();
        if let Some(facts) = remembered.get(&pc) {
            return Some(Rc::clone(facts));
        }
        self.code.get(&pc)?;
        let (&start, facts) = self.marks.range(..=pc).next_back()?;
        let mut facts = facts.clone();
        for (&address, inst) in self.code.range(start..pc) {
            goes_on(inst).then_some(())?;
            facts.step(inst, address);
            if let Some(changes) = self.calls.get(&address) {
                facts.call(changes, inst.isa());
            }
        }
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        Some(Rc::clone(remembered.entry(pc).or_insert(Rc::new(facts))))
    }

    /// Whether the instruction before `pc` could be a prologue's: it comes before all branches and computes no vector.
    pub(crate) fn may_end_prologue(&self, pc: u64) -> bool {
        let mut before = self.code.range(..pc).rev().map(|(_, inst)| inst).filter(|it| it.class() != Class::Control);
        let is_saving = |inst: &Inst| matches!(inst.op(), Op::VWritelaneB32 | Op::VAccvgprWriteB32);
        before.clone().next().is_some_and(|inst| is_saving(inst) || inst.writes().vectors().is_empty())
            && before.all(|inst| inst.flow() == Next::Next)
    }

    /// Whether an instruction in a range may change a register.
    pub(crate) fn writes(&self, range: Range<u64>, reg: Reg) -> bool {
        let mut code = self.code.range(range);
        code.any(|(&at, inst)| inst.writes().contains(reg) || is_call(inst) && !self.call_keeps(at, reg))
    }

    /// The address of the call that returns to `pc`.
    pub(crate) fn call_before(&self, pc: u64) -> Option<u64> {
        let (&address, inst) = self.code.range(..pc).next_back()?;
        (is_call(inst) && address + inst.size() as u64 == pc).then_some(address)
    }

    /// Whether the call at `address` gives a register back as it was.
    pub(crate) fn call_keeps(&self, address: u64, reg: Reg) -> bool {
        self.calls.get(&address).is_some_and(|changes| !changes.entered.contains(reg))
    }

    /// What the callee of the call at `address` starts with.
    pub(crate) fn facts_in_call(&self, address: u64) -> Option<Rc<Facts>> {
        let mut facts = Facts::clone(&*self.facts_at(address)?);
        facts.step(self.code.get(&address)?, address);
        Some(Rc::new(facts))
    }
}

fn is_call(inst: &Inst) -> bool {
    matches!(inst.flow(), Next::Call | Next::IndirectCall)
}

fn goes_on(inst: &Inst) -> bool {
    !matches!(inst.flow(), Next::Jump | Next::IndirectJump | Next::End)
}

struct Analysis<'a> {
    image: &'a Image,
    isa: Isa,
    convention: Changes,
    /// The functions whose analysis waits for this one.
    callers: Vec<u64>,
}

impl Analysis<'_> {
    /// How far apart the marks of straight code are, in instructions.
    const STRIDE: usize = 256;

    fn of(&mut self, function: &Function) -> Option<Rc<Flow>> {
        if function.flow.get().is_none() {
            self.callers.push(function.range.start);
            let flow = self.run(&function.range).map(Rc::new);
            self.callers.pop();
            function.flow.get_or_init(|| flow);
        }
        function.flow.get()?.clone()
    }

    fn changes_of(&mut self, target: Option<u64>) -> Changes {
        let is_free = |target: &u64| self.callers.len() < MAX_CALL_DEPTH && !self.callers.contains(target);
        let callee = target.filter(is_free).and_then(|at| self.image.function_at(at).filter(|it| it.range.start == at));
        callee.and_then(|callee| self.of(callee)).map_or(self.convention, |flow| flow.changes)
    }

    fn decode(&self, range: &Range<u64>) -> Option<BTreeMap<u64, Inst>> {
        let bytes = self.image.object()?.bytes_at(range.start.wrapping_sub(self.image.base()))?;
        let bytes = bytes.get(..usize::try_from(range.end.checked_sub(range.start)?).ok()?)?;
        let all = self.isa.instructions(bytes).map_while(|(at, inst)| Some((range.start + at as u64, inst.ok()?)));
        Some(all.collect())
    }

    fn run(&mut self, range: &Range<u64>) -> Option<Flow> {
        let code = self.decode(range)?;
        let mut starts: BTreeSet<u64> = code.iter().filter_map(|(&at, inst)| inst.branch_target(at)).collect();
        starts.extend(code.keys().step_by(Self::STRIDE));
        let mut marks = BTreeMap::from([(range.start, Facts::at_entry())]);
        let (mut pending, mut calls, mut exits) = (BTreeSet::from([range.start]), HashMap::new(), HashMap::new());
        let mut frame = None;
        while let Some(start) = pending.pop_first() {
            let (mut facts, mut reached) = (marks[&start].clone(), Vec::new());
            for (&address, inst) in code.range(start..) {
                if address != start && starts.contains(&address) {
                    reached.push((address, facts));
                    break;
                }
                let is_indirect = matches!(inst.flow(), Next::IndirectCall | Next::IndirectJump);
                let target = if is_indirect { facts.target(inst) } else { inst.branch_target(address) };
                facts.step(inst, address);
                if let (None, Word::Stack(address)) = (frame, facts.scalar(FRAME_POINTER)) {
                    // A frame that is to be aligned has a moment with its pointer half made.
                    frame = (address.offset == 0).then_some(address);
                }
                if is_call(inst) {
                    let changes = self.changes_of(target);
                    facts.call(&changes, self.isa);
                    calls.insert(address, changes);
                } else if let Some(target) = target.filter(|target| code.contains_key(target)) {
                    reached.push((target, facts.clone()));
                } else if inst.flow() == Next::IndirectJump {
                    if !is_return(inst) {
                        facts.call(&self.changes_of(target), self.isa);
                    }
                    exits.insert(address, facts.changes());
                }
                if !goes_on(inst) {
                    break;
                }
            }
            for (address, facts) in reached {
                // A long jump can lead into the middle of what has been taken for straight code.
                if starts.insert(address) {
                    pending.extend(marks.range(..address).next_back().map(|(&before, _)| before));
                }
                if marks.get_mut(&address).is_none_or(|known| known.merge(&facts)) {
                    marks.entry(address).or_insert(facts);
                    pending.insert(address);
                }
            }
        }
        let mut changes = exits.into_values().fold(Changes::NONE, |all, exit| Changes {
            entered: all.entered | exit.entered,
            idle: all.idle | exit.idle,
        });
        // Every function gives these back, even where the facts cannot prove it.
        [Reg::ExecLo, Reg::ExecHi, STACK_POINTER].into_iter().for_each(|reg| changes.entered.remove(reg));
        Some(Flow { code, marks, calls, changes, frame, remembered: RefCell::default() })
    }
}

/// The low and the high half.
pub(crate) const RETURN_ADDRESS: [Reg; 2] = [Reg::Sgpr(30), Reg::Sgpr(31)];

/// Any other jump out of a function is a tail call.
fn is_return(jump: &Inst) -> bool {
    jump.reads().contains(RETURN_ADDRESS[0])
}
