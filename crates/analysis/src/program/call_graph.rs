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
    /// What a call through an unknown pointer may reach. Empty if there is no such call.
    pointer_targets: Vec<FunctionId>,
}

impl CallGraph {
    /// Walks the functions at `pending`, then their callees, and so on.
    pub fn new(code: &ObjectCode<'_>, mut pending: Vec<FunctionStart>) -> Self {
        let (mut this, mut calls_pointers) = (Self::default(), false);
        while !pending.is_empty() {
            pending.retain(|start| {
                let id = FunctionId(this.by_address.len());
                *this.by_address.entry((start.section, start.address)).or_insert(id) == id
            });
            let found = walk_in_parallel(code, std::mem::take(&mut pending), this.functions.len());
            for function in &found {
                for call in function.calls() {
                    match call.target.and_then(|target| code.callee(function, target)) {
                        Some(start) => pending.push(start),
                        None if calls_pointers => {}
                        None => {
                            calls_pointers = true;
                            pending.extend(code.device_functions().map(|it| code.start_of(it)));
                        }
                    }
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
            let targets = code.device_functions().map(|it| this.by_address[&(it.section, it.address)]);
            this.pointer_targets = targets.collect();
        }
        this
    }

    pub fn callees<'a>(&'a self, call: &'a CallSite) -> &'a [FunctionId] {
        call.callee.as_ref().map_or(&self.pointer_targets, std::slice::from_ref)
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
