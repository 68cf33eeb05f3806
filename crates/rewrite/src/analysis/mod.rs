//! Control flow and liveness, for every target that `wavetap-isa` decodes.
//!
//! A [`Program`] holds some [`Function`]s of one code object together with all that they call. A function is the code
//! that can be reached from its entry, so padding and data between instructions are no part of it.

mod discover;
mod effect;
mod function;
mod image;
mod liveness;
mod modes;
pub(crate) mod values;

use std::collections::HashMap;
use std::sync::OnceLock;

use wavetap_object::CodeObject;

pub(crate) use discover::RETURN_ADDRESS;
pub(crate) use effect::{Digest, Effect, ExecChange};
pub use function::{Block, CallSite, Edge, Function, Instruction};
pub(crate) use liveness::Solution;
pub use liveness::{Live, Liveness};
pub(crate) use modes::{Indexing, Modes};

use crate::Result;
use image::{Image, Start};

/// Names a function of one [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(usize);

impl FunctionId {
    /// The function's index in [`Program::functions`].
    pub fn index(self) -> usize {
        self.0
    }
}

/// Functions of one code object, closed under calls.
#[derive(Debug)]
pub struct Program {
    functions: Vec<Function>,
    by_place: HashMap<(usize, u64), FunctionId>,
    /// What a call through an unknown pointer may reach. Empty if there is no such call.
    pointer_targets: Vec<FunctionId>,
    summaries: OnceLock<liveness::Summaries>,
}

impl Program {
    /// Analyses every function of `object`.
    pub fn new(object: &CodeObject<'_>) -> Result<Self> {
        Self::with_roots(object, |_| true)
    }

    /// Analyses the functions that `is_root` picks, and those that they can call.
    pub fn with_roots(
        object: &CodeObject<'_>,
        is_root: impl FnMut(&wavetap_object::Function<'_>) -> bool,
    ) -> Result<Self> {
        Self::of_functions(object, object.functions()?, is_root)
    }

    /// Like [`Program::with_roots`], for a caller that knows better than the object what `named` are.
    pub(crate) fn of_functions<'a>(
        object: &CodeObject<'a>,
        named: Vec<wavetap_object::Function<'a>>,
        mut is_root: impl FnMut(&wavetap_object::Function<'_>) -> bool,
    ) -> Result<Self> {
        let image = Image::new(object, &named)?;
        let mut pending: Vec<Start> = named.iter().filter(|it| is_root(it)).map(|it| image.start_of(it)).collect();
        let mut program = Self {
            functions: Vec::new(),
            by_place: HashMap::new(),
            pointer_targets: Vec::new(),
            summaries: OnceLock::new(),
        };
        let mut calls_pointers = false;
        while !pending.is_empty() {
            pending.retain(|start| {
                let id = FunctionId(program.by_place.len());
                *program.by_place.entry((start.section, start.address)).or_insert(id) == id
            });
            let found = discover::functions(&image, std::mem::take(&mut pending), program.functions.len())?;
            for function in &found {
                let callees = function.calls().iter().map(|call| image.callee(function, call.target?));
                for callee in callees {
                    match callee {
                        Some(start) => pending.push(start),
                        None if calls_pointers => {}
                        None => {
                            calls_pointers = true;
                            pending.extend(named.iter().filter(|it| !it.is_kernel).map(|it| image.start_of(it)));
                        }
                    }
                }
            }
            program.functions.extend(found);
        }
        for function in &mut program.functions {
            let section = function.section();
            for call in &mut function.calls {
                let place = call.target.and_then(|target| Some((image.section_at(section, target)?, target)));
                call.callee = place.and_then(|place| program.by_place.get(&place).copied());
            }
        }
        if calls_pointers {
            let devices = named.iter().filter(|it| !it.is_kernel);
            program.pointer_targets = devices.map(|it| program.by_place[&(it.section, it.address)]).collect();
        }
        Ok(program)
    }

    /// All functions: first the roots by address, then their callees.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The function that `id` names. It panics if `id` belongs to a larger program.
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0]
    }

    /// The function that starts at `address` in the section with this index.
    pub fn function_at(&self, section: usize, address: u64) -> Option<&Function> {
        self.by_place.get(&(section, address)).map(|&id| self.function(id))
    }

    /// The functions that `call` may lead to. For an unknown pointer, that is every device function with a symbol.
    pub fn callees<'a>(&'a self, call: &'a CallSite) -> &'a [FunctionId] {
        call.callee.as_ref().map_or(&self.pointer_targets, std::slice::from_ref)
    }

    /// `root`, followed by all functions that can run while it does.
    pub fn reachable(&self, root: FunctionId) -> Vec<FunctionId> {
        let (mut found, mut seen) = (vec![root], std::collections::HashSet::from([root]));
        let mut next = 0;
        while let Some(&id) = found.get(next) {
            let callees = self.function(id).calls().iter().flat_map(|call| self.callees(call));
            found.extend(callees.filter(|&&callee| seen.insert(callee)));
            next += 1;
        }
        found
    }

    /// Computes the registers that are live at each instruction of a function.
    ///
    /// It follows calls in both directions and trusts no calling convention, since compilers keep values in any
    /// register that a known callee leaves alone. Only a function with no caller in the program is taken to return
    /// to one that follows the convention.
    pub fn liveness(&self, id: FunctionId) -> Liveness {
        Liveness::new(self, &self.solve(id))
    }

    /// Like [`Program::liveness`], but only for the starts of blocks.
    pub(crate) fn solve(&self, id: FunctionId) -> Solution {
        self.summaries().solution(self, id)
    }

    /// The registers that a function or its callees may read before writing them.
    pub(crate) fn inputs(&self, id: FunctionId) -> Live {
        self.summaries().inputs(id)
    }

    fn summaries(&self) -> &liveness::Summaries {
        self.summaries.get_or_init(|| liveness::Summaries::new(self))
    }
}
