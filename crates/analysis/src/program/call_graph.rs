//! The functions of a program and the calls between them.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use super::function::Function;
use super::object_code::{FunctionStart, ObjectCode};
use crate::effect_table::EffectTable;
use crate::graph::{CallSite, FunctionId};

#[derive(Debug, Default)]
pub(super) struct CallGraph {
    pub functions: Vec<Function>,
    /// By the index of the section and the address in it.
    pub by_address: HashMap<(usize, u64), FunctionId>,
    /// What calls through unknown pointers may reach. The first list has the device functions with a symbol. Each other
    /// list adds the labels of one function.
    candidates: Vec<Vec<FunctionId>>,
}

impl CallGraph {
    /// Walks the functions at `pending`, then their callees, and so on.
    pub fn new(code: &ObjectCode<'_>, mut pending: Vec<FunctionStart>) -> Self {
        let (mut this, mut calls_pointers) = (Self::default(), false);
        let mut labels = vec![Vec::new()];
        while !pending.is_empty() {
            pending.retain(|start| {
                let id = FunctionId(this.by_address.len());
                *this.by_address.entry((start.section, start.address)).or_insert(id) == id
            });
            let mut found = walk_in_parallel(code, std::mem::take(&mut pending), this.functions.len());
            for function in &mut found {
                let mut unknown = None;
                for call in function.calls() {
                    match call.target.and_then(|target| code.callee(function, call, target)) {
                        Some(start) => pending.push(start),
                        None => unknown = unknown.or(Some(call)),
                    }
                }
                let Some(call) = unknown else { continue };
                if !std::mem::replace(&mut calls_pointers, true) {
                    pending.extend(code.device_functions().map(|it| code.start_of(it)));
                }
                let taken = code.labels_taken_by(function);
                if !taken.is_empty() {
                    pending.extend(taken.iter().filter_map(|&label| code.callee(function, call, label)));
                    function.graph.calls.iter_mut().for_each(|call| call.candidates = labels.len());
                    labels.push(taken.into_iter().map(|label| (function.section, label)).collect());
                }
            }
            this.functions.extend(found);
        }
        for function in &mut this.functions {
            for call in &mut function.graph.calls {
                let key = call.target.and_then(|target| Some((code.section_at(function.section, target)?, target)));
                call.callee = key.and_then(|key| this.by_address.get(&key).copied());
            }
        }
        if calls_pointers {
            let with_symbols = || code.device_functions().map(|it| (it.section, it.address));
            let list = |labels: Vec<_>| with_symbols().chain(labels).map(|key| this.by_address[&key]).collect();
            this.candidates = labels.into_iter().map(list).collect();
        }
        this
    }

    pub fn callees<'a>(&'a self, call: &'a CallSite) -> &'a [FunctionId] {
        call.callee.as_ref().map_or_else(|| &*self.candidates[call.candidates], std::slice::from_ref)
    }

    pub fn reachable(&self, root: FunctionId) -> Vec<FunctionId> {
        let (mut found, mut seen) = (vec![root], HashSet::from([root]));
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            let callees = self.functions[id.0].calls().iter().flat_map(|call| self.callees(call));
            found.extend(callees.filter(|&&callee| seen.insert(callee)));
            next += 1;
        }
        found
    }
}

/// Builds the graphs of some functions, and numbers the functions from `first_id` on.
fn walk_in_parallel(code: &ObjectCode<'_>, starts: Vec<FunctionStart>, first_id: usize) -> Vec<Function> {
    let threads = rayon::current_num_threads().min(starts.len());
    let pending = Mutex::new(starts.into_iter().zip((first_id..).map(FunctionId)));
    let next = || pending.lock().unwrap_or_else(PoisonError::into_inner).next();
    // A table has more hits the more code it has seen, so each thread keeps one for all of its functions.
    let per_thread = (0..threads).into_par_iter().map(|_| {
        let mut table = EffectTable::default();
        let walk = |(FunctionStart { name, section, address, walker }, id)| Function {
            id,
            name,
            section,
            address,
            graph: walker.walk_with(&code.section(section), &mut table),
        };
        let mut found: Vec<_> = std::iter::from_fn(next).map(walk).collect();
        let effects = Arc::new(table.effects);
        found.iter_mut().for_each(|function| function.graph.effects = Arc::clone(&effects));
        found
    });
    let mut found: Vec<_> = per_thread.flatten_iter().collect();
    found.sort_by_cached_key(Function::id);
    found
}
