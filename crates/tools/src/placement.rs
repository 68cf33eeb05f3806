//! Chooses the instructions at which the tools count, and assigns a counter to each.
//!
//! Within a basic block, the active lanes stay the same until an instruction writes EXEC. The profile therefore splits
//! blocks into runs after such instructions, and counts waves and lanes once for each run. It also splits after calls
//! and traps, from which a wave may not return.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;
use wavetap_isa::{Flow, Op, Reg, Regs};
use wavetap_object::{Checksum, CodeObject};
use wavetap_rewrite::analysis::{Function, FunctionId};
use wavetap_rewrite::{Data, Rewriter, Site, When};

use crate::device::counting::{self, Amount, CounterLocation};
use crate::device::memtrace;
use crate::manifest::{
    COUNTER_BYTES, COUNTERS_PER_ACCESS, COUNTERS_PER_RUN, CountedFunction, CountedKernel, InstructionRun, Manifest,
};
use crate::{Result, Tool};

/// The instructions of one function that get counters, by their indices.
struct CountedInstructions {
    runs: Vec<usize>,
    accesses: Vec<usize>,
    /// For each instruction, whether it is in either list. Few are, and this saves searching for the rest.
    is_counted: Vec<bool>,
}

/// The counters of one kernel.
struct KernelCounters {
    /// Their offset in the object's array of counters.
    start: u64,
    /// SGPRs that hold the address of these counters while the kernel runs. They are reserved only if the kernel has
    /// two to spare, and counts in more than one place.
    base: Option<Regs>,
    has_scalar_atomics: bool,
    /// For each of the kernel's functions, the offset of its counters from `start`.
    functions: HashMap<FunctionId, u64>,
}

pub(crate) struct Placement {
    pub manifest: Manifest,
    data: Data,
    /// In the order of the program's functions, as those of the manifest are.
    counted: Vec<CountedInstructions>,
    /// In the order of the rewriter's kernels.
    kernel_counters: Vec<KernelCounters>,
}

impl Placement {
    pub fn new(object: &CodeObject<'_>, rewriter: &mut Rewriter<'_>, tools: &BTreeSet<Tool>) -> Result<Self> {
        let functions = rewriter.program().functions();
        let (counted, functions): (Vec<_>, Vec<_>) =
            functions.par_iter().map(|it| choose_instructions(object, it, tools)).unzip();

        let (mut kernels, mut kernel_counters, mut size) = (Vec::new(), Vec::new(), 0);
        for kernel in rewriter.kernels() {
            let has_scalar_atomics = kernel.isa().has(Op::SAtomicAddU64);
            let mut counters =
                KernelCounters { start: size, base: None, has_scalar_atomics, functions: HashMap::new() };
            for id in kernel.functions() {
                counters.functions.insert(*id, size - counters.start);
                size += (functions[id.index()].counters() * COUNTER_BYTES) as u64;
            }
            let functions = kernel.functions().iter().map(|id| id.index()).collect();
            kernels.push(CountedKernel { name: kernel.name().to_owned(), functions });
            kernel_counters.push(counters);
        }
        for (kernel, counters) in kernel_counters.iter_mut().enumerate() {
            let counted_instructions =
                |id: &FunctionId| counted[id.index()].runs.len() + counted[id.index()].accesses.len();
            if counters.functions.keys().map(counted_instructions).sum::<usize>() > 1 {
                counters.base = rewriter.reserve_sgprs(kernel, 2);
            }
        }
        // Code objects that are loaded together must not define the same variable. Their kernels already have different
        // names, so the array is named after the first kernel.
        let symbol = format!("{}.counters", kernels.first().map_or("wavetap", |kernel| &kernel.name));
        let data = rewriter.add_data(&symbol, size.max(COUNTER_BYTES as u64))?;
        let manifest = Manifest { tools: tools.clone(), symbol, functions, kernels, not_covered: BTreeSet::new() };
        Ok(Self { manifest, data, counted, kernel_counters })
    }

    /// Inserts the counting code that belongs at one instruction, if any.
    pub fn insert(&self, site: &mut Site<'_>) -> wavetap_rewrite::Result<()> {
        let counters = &self.kernel_counters[site.kernel()];
        if let Some(base) = counters.base.filter(|_| site.is_entry() && site.function().is_kernel()) {
            site.insert(When::Entry, |code| counting::load_base_address(code, self.data, counters.start, base))?;
        }
        let (function, inst) = (site.function().id(), &site.instruction().inst);
        let counted = &self.counted[function.index()];
        if !counted.is_counted[site.index()] {
            return Ok(());
        }
        let location = |counter: usize| {
            let offset = counters.functions[&function] + (counter * COUNTER_BYTES) as u64;
            CounterLocation {
                data: self.data,
                start: counters.start,
                base: counters.base,
                offset,
                has_scalar_atomics: counters.has_scalar_atomics,
            }
        };
        if let Ok(run) = counted.runs.binary_search(&site.index()) {
            let location = location(run * COUNTERS_PER_RUN);
            site.insert(When::Before, |code| counting::add(code, location, &[Amount::One, Amount::Lanes], inst))?;
        }
        if let Ok(access) = counted.accesses.binary_search(&site.index()) {
            let location = location(counted.runs.len() * COUNTERS_PER_RUN + access * COUNTERS_PER_ACCESS);
            site.insert(When::Before, |code| {
                let [lines, conflicts] = memtrace::measure(code, inst)?;
                counting::add(code, location, &[Amount::One, Amount::Lanes, lines, conflicts], inst)
            })?;
        }
        Ok(())
    }
}

fn choose_instructions(
    object: &CodeObject<'_>,
    function: &Function,
    tools: &BTreeSet<Tool>,
) -> (CountedInstructions, CountedFunction) {
    let instructions = function.instructions();
    let (mut starts, mut runs, mut accesses) = (Vec::new(), Vec::new(), Vec::new());
    for block in function.blocks().iter().filter(|_| tools.contains(&Tool::Profile)) {
        let mut start = block.instructions.start;
        let is_last = |&index: &usize| index + 1 == block.instructions.end || ends_run(function, index);
        for end in block.instructions.clone().filter(is_last).map(|last| last + 1) {
            starts.push(start);
            runs.push(InstructionRun(
                instructions[start].address,
                (end - start) as u32,
                start == block.instructions.start,
            ));
            start = end;
        }
    }
    if tools.contains(&Tool::Memtrace) {
        accesses.extend((0..instructions.len()).filter(|&index| instructions[index].inst.memory().is_some()));
    }
    let described = CountedFunction {
        name: function.name().to_owned(),
        address: function.address(),
        wave_size: function.isa().wave_size().lanes(),
        checksum: checksum(object, function),
        runs,
        accesses: accesses.iter().map(|&index| instructions[index].address).collect(),
    };
    let mut is_counted = vec![false; instructions.len()];
    starts.iter().chain(&accesses).for_each(|&index| is_counted[index] = true);
    (CountedInstructions { runs: starts, accesses, is_counted }, described)
}

fn checksum(object: &CodeObject<'_>, function: &Function) -> Option<Checksum> {
    let (start, end) = (function.instructions().first()?.address, function.instructions().last()?.end());
    object.bytes_at(start)?.get(..end.checked_sub(start)? as usize).map(Checksum::of)
}

fn ends_run(function: &Function, index: usize) -> bool {
    [Reg::ExecLo, Reg::ExecHi].into_iter().any(|half| function.writes(index).contains(half))
        || matches!(function.instructions()[index].inst.flow(), Flow::Call | Flow::IndirectCall | Flow::Trap)
}
