//! Checks the hazard rules along a function from top to bottom, and for a short way along each taken branch.

use wavetap_isa::hazard::{FlatLanes, Hazard, Loads, Pipeline};
use wavetap_isa::{Flow, Inst, Isa, Op, Property};
use wavetap_object::Function;

/// How many instructions are checked at the target of a branch. No rule asks for as many wait states.
const AFTER_BRANCH: usize = 24;
/// How many instructions may come between a wait that was left out and the use that needed it.
const AFTER_WAIT: usize = 200;

type Step = (u64, Inst);

/// A function's code, up to the first bytes that are no instruction.
pub struct Listing(Vec<Step>);

#[derive(Clone)]
struct Checker(Loads, Pipeline);

impl Listing {
    pub fn new(isa: Isa, function: &Function) -> Self {
        let decoded = isa.instructions(function.code);
        Self(decoded.map_while(|(offset, inst)| Some((function.address + offset as u64, inst.ok()?))).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn first_hazard(&self) -> Option<(Step, Hazard)> {
        runs(&self.0).find_map(|(mut checker, run)| self.follow(&mut checker, run))
    }

    /// Shows `visit` each wait between its neighbours, and whether a rule is broken without it.
    pub fn leave_out_each_wait(&self, mut visit: impl FnMut([Inst; 3], bool)) {
        for (mut checker, run) in runs(&self.0) {
            for (at, [before, wait, after]) in run.array_windows().enumerate() {
                self.issue(&mut checker, before);
                if wait.1.op() == Op::SNop || wait.1.op().is(Property::Wait) {
                    let rest = &run[at + 2..run.len().min(at + AFTER_WAIT)];
                    visit([before.1, wait.1, after.1], self.follow(&mut checker.clone(), rest).is_some());
                }
            }
        }
    }

    fn follow(&self, checker: &mut Checker, run: &[Step]) -> Option<(Step, Hazard)> {
        run.iter().find_map(|step @ (address, inst)| {
            self.issue(checker, step).or_else(|| {
                let ahead = &self.0[self.position(inst.branch_target(*address)?)?..];
                let mut taken = checker.clone();
                let run = ahead[..ahead.len().min(AFTER_BRANCH)].split_inclusive(ends_run).next()?;
                run.iter().find_map(|step| self.issue(&mut taken, step))
            })
        })
    }

    fn issue(&self, Checker(loads, pipeline): &mut Checker, &(address, inst): &Step) -> Option<(Step, Hazard)> {
        let code = |address| Some(self.0[self.position(address)?].1);
        let too_soon = pipeline.issue(&inst, address).filter(|hazard| !hazard.is_hidden_from_llvm(address, code));
        Some(((address, inst), loads.issue(&inst, address, FlatLanes::Any).or(too_soon)?))
    }

    fn position(&self, address: u64) -> Option<usize> {
        self.0.binary_search_by_key(&address, |step| step.0).ok()
    }
}

/// The stretches that a wave can fall through, each with a checker that has nothing pending.
fn runs(code: &[Step]) -> impl Iterator<Item = (Checker, &[Step])> {
    code.split_inclusive(ends_run).map(|run| {
        let isa = run[0].1.isa();
        (Checker(Loads::new(isa), Pipeline::new(isa)), run)
    })
}

/// Calls and traps end a run too, although they fall through, because other code executes before they return.
fn ends_run((_, inst): &Step) -> bool {
    !matches!(inst.flow(), Flow::Next | Flow::Branch)
}
