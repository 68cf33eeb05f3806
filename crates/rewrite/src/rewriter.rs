//! The entry to rewriting.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use wavetap_isa::{Generation, RegSet, Regs};
use wavetap_object::elf::{Binding, Symbol, SymbolKind};
use wavetap_object::write::{Contents, Draft, Protection};
use wavetap_object::{CodeObject, Field, OsAbi};

use crate::analysis::Program;
use crate::code::Cache;
use crate::copy::{Context, Copy};
use crate::output::{self, TEXT};
use crate::probe::{Callee, Linker};
use crate::registers::Extent;
use crate::{Error, Kernel, Result, Rewritten, Site};

/// Zeroed memory that was added to the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data(u64);

impl Data {
    /// Its address in the new file.
    pub fn address(self) -> u64 {
        self.0
    }
}

/// Rewrites some kernels of one code object.
///
/// The original code and data keep their addresses. Each kernel into which something is inserted gets a copy of itself
/// and of every function that it can call, and its descriptor then leads there.
pub struct Rewriter<'a> {
    pub(crate) object: CodeObject<'a>,
    pub(crate) draft: Draft<'a>,
    pub(crate) callees: Vec<Callee>,
    pub(crate) linker: Linker,
    program: Program,
    kernels: Vec<Kernel>,
    kept: RegSet,
}

impl<'a> Rewriter<'a> {
    /// Analyses the kernels whose mangled names `is_chosen` accepts, and the functions that they call.
    pub fn new(object: &CodeObject<'a>, mut is_chosen: impl FnMut(&str) -> bool) -> Result<Self> {
        Self::check(object)?;
        let (draft, mut chosen) = (Draft::new(object)?, object.kernels()?);
        chosen.retain(|kernel| is_chosen(&kernel.name));
        let entries: HashSet<_> = chosen.iter().map(|kernel| kernel.entry).collect();
        let program =
            Program::with_roots(object, |function| function.is_kernel && entries.contains(&function.address))?;
        let kernels = chosen.par_iter().map(|kernel| {
            let function = program.function_at(kernel.section, kernel.entry);
            let function = function.ok_or_else(|| Error::Invalid(format!("{} has no code", kernel.name)))?;
            Kernel::new(kernel, function.id(), &program)
        });
        let kernels = kernels.collect::<Result<_>>()?;
        let (callees, linker, kept) = Default::default();
        Ok(Self { object: object.clone(), draft, callees, linker, program, kernels, kept })
    }

    /// Fails if `object` is of a kind that cannot be rewritten. It reads only headers.
    pub fn check(object: &CodeObject<'_>) -> Result<()> {
        let chip = object.chip();
        if chip.generation() < Generation::Gfx9 || chip.is_gfx125x() {
            return Err(Error::Unsupported(format!("{chip} code cannot be rewritten, only gfx900 to gfx1201")));
        } else if object.os_abi() != OsAbi::Hsa || object.version().is_none_or(|version| version < 3) {
            return Err(Error::Unsupported("only HSA code objects of version 3 or later can be rewritten".into()));
        } else if object.elf().section_by_name(TEXT).is_some() {
            return Err(Error::Invalid("the code object is instrumented already; start from the original".into()));
        }
        Ok(())
    }

    /// The object that is being rewritten.
    pub fn object(&self) -> &CodeObject<'a> {
        &self.object
    }

    /// The chosen kernels and all functions that they can call.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The chosen kernels.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// Adds `size` writable bytes of zeros under a global symbol.
    pub fn add_data(&mut self, name: &str, size: u64) -> Result<Data> {
        const CACHE_LINE: u64 = 64;
        if self.draft.symbols_mut().iter().any(|symbol| symbol.name == name) {
            return Err(Error::Invalid(format!("the object has a symbol {name} already")));
        } else if size > output::LARGEST_IMAGE {
            return Err(Error::Invalid(format!("{size} bytes for {name} are more than a code object can hold")));
        }
        let (section, address) =
            self.draft.add_section(".bss.wavetap", Protection::Writable, CACHE_LINE, Contents::Zeros(size.max(1)));
        let range = address..address + size;
        self.draft.symbols_mut().push(Symbol::new(name.into(), SymbolKind::OBJECT, Binding::GLOBAL, section, range));
        Ok(Data(address))
    }

    /// Sets aligned SGPRs aside throughout the kernel with this index, if it has room.
    ///
    /// They start undefined. What inserted code writes there stays, also across the calls of probes.
    pub fn reserve_sgprs(&mut self, kernel: usize, count: u8) -> Option<Regs> {
        self.kernels[kernel].reserve(false, count)
    }

    /// Like [`Rewriter::reserve_sgprs`], for VGPRs.
    pub fn reserve_vgprs(&mut self, kernel: usize, count: u8) -> Option<Regs> {
        self.kernels[kernel].reserve(true, count)
    }

    /// Preserves `regs` even where the kernel no longer needs them, so that inserted code can read them anywhere.
    pub fn keep(&mut self, regs: impl Into<Regs>) {
        self.kept.insert(regs);
    }

    /// Shows `visit` each instruction of each kernel's copy, and builds the new object.
    ///
    /// Kernels are visited in parallel. If `visit` fails, or a kernel cannot be rewritten safely, that kernel stays as
    /// it is and becomes one of the [`refusals`](Rewritten::refusals).
    pub fn rewrite(mut self, visit: impl Fn(&mut Site<'_>) -> Result<()> + Sync) -> Result<Rewritten<'a>> {
        let wanted = self.callees.iter().fold(Extent::default(), |all, callee| all.max(callee.extent));
        let implicits = self.callees.iter().map(|callee| callee.implicits).reduce(|all, more| all.union(more));
        for kernel in &mut self.kernels {
            kernel.make_room(wanted);
            kernel.frame.implicits = implicits.unwrap_or_default();
        }
        let mut relocated: Vec<u64> = self.object.dynamic_relocations()?.iter().map(|it| it.offset).collect();
        relocated.sort_unstable();
        let lines = self.object.debug_info()?;
        let context = Context {
            object: &self.object,
            program: &self.program,
            kernels: &self.kernels,
            callees: &self.callees,
            kept: self.kept,
            relocated,
            visit: &visit,
        };
        let caches = Mutex::new(Vec::<Cache>::new());
        let idle = || caches.lock().unwrap_or_else(PoisonError::into_inner);
        let copies = self.kernels.par_iter().enumerate().map(|(index, kernel)| {
            let unusual = [Field::EnableDynamicVgpr, Field::SharedVgprCount];
            if let Some(field) = unusual.into_iter().find(|&field| kernel.descriptor.is_set(field)) {
                return Err(Error::Unsupported(format!("its descriptor sets {field}")));
            }
            let cache = idle().pop().unwrap_or_default();
            let copy = Copy::of(&context, &cache, index);
            idle().push(cache);
            copy
        });
        let copies = copies.collect();
        let rewritten = Rewritten::new(self.draft, &self.program, &self.kernels, copies, &lines, self.linker);
        // Freeing a large analysis takes a while, and the other threads are idle from here on.
        let garbage = (self.program, self.kernels, caches);
        rayon::spawn(move || drop(garbage));
        rewritten
    }
}
