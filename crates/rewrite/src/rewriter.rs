//! [`Rewriter`], with which a tool starts: it chooses kernels, takes probes and data, and runs the rewrite.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use wavetap_analysis::Program;
use wavetap_isa::{Generation, RegSet, Regs};
use wavetap_object::write::Draft;
use wavetap_object::{CodeObject, Field, OsAbi};

use crate::callee::{Callee, Link, Linker, Probe, is_compatible};
use crate::code::InstCache;
use crate::data::Data;
use crate::emit::KernelCopy;
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::output::{Rewritten, TEXT};
use crate::registers::RegisterCounts;
use crate::site::{RewriteContext, Site};

/// Rewrites some kernels of one code object.
///
/// The original code and data keep their addresses. Each kernel into which something is inserted gets a copy of itself
/// and of every function that it can call, and its descriptor then leads there.
pub struct Rewriter<'a> {
    object: CodeObject<'a>,
    draft: Draft<'a>,
    pub(crate) callees: Vec<Callee>,
    linker: Linker,
    program: Program,
    kernels: Vec<Kernel>,
    /// The registers that count as live everywhere.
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
        Data::add(&mut self.draft, name, size)
    }

    /// Makes a device function of another code object callable. `name` is mangled or demangled, with or without the
    /// parameters.
    pub fn add_probe(&mut self, object: &CodeObject<'_>, name: &str, link: Link) -> Result<Probe> {
        let (own, other) = (self.object.target(), object.target());
        if !is_compatible(own, other) {
            return Err(Error::Invalid(format!("the probe {name} is built for {other}, but the kernels for {own}")));
        }
        if object.elf().section_by_name(".init_array").is_some_and(|constructors| constructors.size > 0) {
            return Err(Error::Invalid(format!(
                "the file of the probe {name} has variables with constructors, which nothing would run; \
                 give them constant values, or use --set"
            )));
        }
        let mut callee = Callee::new(object, name, self.kernels().first())?;
        callee.entry = self.linker.link(&mut self.draft, object, &callee, link)?;
        Ok(self.add_callee(callee))
    }

    /// Says that a probe's object is loaded already, `bias` bytes above the addresses in its file. If it is merged
    /// after this call, its merged code uses the variables of the loaded object. The rewritten object then works only
    /// in that process, and while that object stays loaded.
    pub fn share_variables(&mut self, probe: &CodeObject<'_>, bias: u64) {
        self.linker.share_variables(probe, bias);
    }

    /// Makes a device function of the object itself callable. The call leads to its original code.
    pub fn add_own_probe(&mut self, name: &str) -> Result<Probe> {
        let callee = Callee::new(&self.object, name, self.kernels().first())?;
        Ok(self.add_callee(Callee { is_own: true, ..callee }))
    }

    /// Gives a probe `bytes` of stack in each lane, in place of the estimate from its code.
    pub fn set_stack(&mut self, probe: Probe, bytes: u32) {
        self.callees[probe.0].stack = bytes;
    }

    fn add_callee(&mut self, callee: Callee) -> Probe {
        self.callees.push(callee);
        Probe(self.callees.len() - 1)
    }

    /// Sets aligned SGPRs aside throughout the kernel with this index, if the kernel can have that many more.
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
        let wanted = self.callees.iter().fold(RegisterCounts::default(), |all, callee| all.max(callee.register_counts));
        let implicit_arguments =
            self.callees.iter().map(|callee| callee.implicit_arguments).reduce(|all, more| all.union(more));
        for kernel in &mut self.kernels {
            kernel.allocate_registers(wanted);
            kernel.frame.implicit_arguments = implicit_arguments.unwrap_or_default();
        }
        let mut relocated: Vec<u64> = self.object.dynamic_relocations()?.iter().map(|it| it.offset).collect();
        relocated.sort_unstable();
        let lines = self.object.debug_info()?;
        let context = RewriteContext {
            program: &self.program,
            kernels: &self.kernels,
            callees: &self.callees,
            kept: self.kept,
            relocated,
        };
        let caches = Mutex::new(Vec::<InstCache>::new());
        // A thread takes a cache for each kernel and puts it back, so that later kernels find it filled.
        let idle = || caches.lock().unwrap_or_else(PoisonError::into_inner);
        let copies = self.kernels.par_iter().enumerate().map(|(index, kernel)| {
            let unusual = [Field::EnableDynamicVgpr, Field::SharedVgprCount];
            if let Some(field) = unusual.into_iter().find(|&field| kernel.descriptor.is_set(field)) {
                return Err(Error::Unsupported(format!(
                    "its descriptor sets {field}, which the rewriter does not support"
                )));
            }
            let cache = idle().pop().unwrap_or_default();
            let copy = KernelCopy::emit(&context, &cache, index, &visit);
            idle().push(cache);
            copy
        });
        let copies = copies.collect();
        let rewritten = Rewritten::new(self.draft, &self.program, &self.kernels, copies, &lines, self.linker);
        // Freeing a large analysis takes a while, and the other threads are idle from here on.
        let unneeded = (self.program, self.kernels, caches);
        rayon::spawn(move || drop(unneeded));
        rewritten
    }
}
