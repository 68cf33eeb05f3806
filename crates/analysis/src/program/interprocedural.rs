//! Liveness across calls: what each function reads of its callers' registers, and what they read after it returns.

use std::collections::BTreeSet;

use wavetap_isa::RegSet;

use super::call_graph::CallGraph;
use crate::convention;
use crate::graph::{CallSite, FunctionId};
use crate::liveness::{BlockLiveness, Boundary, Live, Liveness};

/// Both lists have an entry for each function.
#[derive(Debug)]
pub(super) struct CallLiveness {
    pub at_entry: Vec<Live>,
    at_return: Vec<Live>,
}

impl CallLiveness {
    pub fn new(calls: &CallGraph) -> Self {
        let (functions, count) = (&calls.functions, calls.functions.len());
        let mut this = Self { at_entry: vec![Live::NONE; count], at_return: vec![Live::NONE; count] };
        let mut callers = vec![BTreeSet::new(); count];
        for function in functions {
            for callee in function.calls().iter().flat_map(|call| calls.callees(call)) {
                callers[callee.0].insert(function.id);
            }
        }

        // First from callees to callers: what a function reads before it writes, its callees' reads included.
        let is_device = |id: &FunctionId| !functions[id.0].is_kernel();
        let mut pending: BTreeSet<_> = (0..count).map(FunctionId).filter(is_device).collect();
        while let Some(id) = pending.pop_last() {
            let Some(entry) = functions[id.0].entry() else { continue };
            let inputs = this.solve(calls, id).at_start(entry);
            if this.at_entry[id.0].join(&inputs) {
                pending.extend(callers[id.0].iter().copied().filter(is_device));
            }
        }

        // Then from callers to callees. An unknown caller may read the results, and whatever the function restores.
        for function in functions.iter().filter(|it| !it.is_kernel() && callers[it.id.0].is_empty()) {
            let active = function.summary().writes & convention::read_after_return();
            this.at_return[function.id.0] = Live { active, inactive: RegSet::EMPTY };
        }
        pending.extend(functions.iter().filter(|it| !it.calls().is_empty()).map(|it| it.id));
        while let Some(id) = pending.pop_first() {
            let liveness = Liveness::new(&functions[id.0], &this.solve(calls, id));
            for call in functions[id.0].calls() {
                let after = liveness.after(call.instruction);
                pending.extend(calls.callees(call).iter().filter(|callee| this.at_return[callee.0].join(&after)));
            }
        }
        this
    }

    /// The liveness within one function, given what is known so far about the others.
    pub fn solve(&self, calls: &CallGraph, id: FunctionId) -> BlockLiveness {
        let function = &calls.functions[id.0];
        let boundary = Boundary {
            calls: function.calls().iter().map(|call| self.read_by(calls, call)).collect(),
            at_return: self.at_return[id.0],
            // A compiler lets control run out of a function only on paths that are never taken.
            outside: Live::NONE,
        };
        BlockLiveness::new(function, boundary)
    }

    fn read_by(&self, calls: &CallGraph, call: &CallSite) -> Live {
        // An unknown pointer can also lead into another code object, which follows the calling convention.
        let external = if call.callee.is_some() { Live::NONE } else { Live::in_all_lanes(convention::callee_inputs()) };
        calls.callees(call).iter().fold(external, |live, callee| live | self.at_entry[callee.0])
    }
}
