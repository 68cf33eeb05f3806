//! Where the tools count, and which counter each place gets.
//!
//! Within a block, the lanes stay the same until an instruction writes EXEC. So the profile cuts blocks into runs at
//! those, and counts waves and lanes once a run. It also cuts after calls and traps, which a wave may not return from.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;
use wavetap_isa::{Flow, Op, Reg, Regs};
use wavetap_object::{Checksum, CodeObject};
use wavetap_rewrite::analysis::{Function, FunctionId};
use wavetap_rewrite::{Data, Rewriter, Site, When};

use crate::device::counting::{self, Amount, Place};
use crate::device::memtrace;
use crate::manifest::{
    COUNTER_BYTES, COUNTERS_OF_ACCESS, COUNTERS_OF_RUN, CountedFunction, CountedKernel, Manifest, Run,
};
use crate::{Result, Tool};

/// The instructions of one function that get counters, by their indices.
struct Points {
    runs: Vec<usize>,
    accesses: Vec<usize>,
    /// For each instruction, whether it is in either list. Few are, and this saves searching for the rest.
    is_counted: Vec<bool>,
}

/// The counters of one kernel.
struct Share {
    /// Its offset in the array.
    start: u64,
    /// Registers that hold its address while the kernel runs, if it has two to spare and would use them twice.
    base: Option<Regs>,
    has_scalar_atomics: bool,
    /// For each of its functions, the offset of its counters in the share.
    functions: HashMap<FunctionId, u64>,
}

pub(crate) struct Placement {
    pub manifest: Manifest,
    data: Data,
    /// In the order of the program's functions, as those of the manifest are.
    points: Vec<Points>,
    /// In the order of the rewriter's kernels.
    shares: Vec<Share>,
}

impl Placement {
    pub fn new(object: &CodeObject<'_>, rewriter: &mut Rewriter<'_>, tools: &BTreeSet<Tool>) -> Result<Self> {
        let functions = rewriter.program().functions();
        let (points, functions): (Vec<_>, Vec<_>) =
            functions.par_iter().map(|it| choose_points(object, it, tools)).unzip();

        let (mut kernels, mut shares, mut size) = (Vec::new(), Vec::new(), 0);
        for kernel in rewriter.kernels() {
            let has_scalar_atomics = kernel.isa().has(Op::SAtomicAddU64);
            let mut share = Share { start: size, base: None, has_scalar_atomics, functions: HashMap::new() };
            for id in kernel.functions() {
                share.functions.insert(*id, size - share.start);
                size += (functions[id.index()].counters() * COUNTER_BYTES) as u64;
            }
            let functions = kernel.functions().iter().map(|id| id.index()).collect();
            kernels.push(CountedKernel { name: kernel.name().to_owned(), functions });
            shares.push(share);
        }
        for (kernel, share) in shares.iter_mut().enumerate() {
            let places = |id: &FunctionId| points[id.index()].runs.len() + points[id.index()].accesses.len();
            if share.functions.keys().map(places).sum::<usize>() > 1 {
                share.base = rewriter.reserve_sgprs(kernel, 2);
            }
        }
        // Objects in one executable must not share the name of a variable, and do not share that of a kernel.
        let symbol = format!("{}.counters", kernels.first().map_or("wavetap", |kernel| &kernel.name));
        let data = rewriter.add_data(&symbol, size.max(COUNTER_BYTES as u64))?;
        let manifest = Manifest { tools: tools.clone(), symbol, functions, kernels, not_covered: BTreeSet::new() };
        Ok(Self { manifest, data, points, shares })
    }

    /// Adds what belongs at one instruction.
    pub fn insert(&self, site: &mut Site<'_>) -> wavetap_rewrite::Result<()> {
        let share = &self.shares[site.kernel()];
        if let Some(base) = share.base.filter(|_| site.is_entry() && site.function().is_kernel()) {
            site.insert(When::Entry, |code| counting::keep_address(code, self.data, share.start, base))?;
        }
        let (function, inst) = (site.function().id(), &site.instruction().inst);
        let points = &self.points[function.index()];
        if !points.is_counted[site.index()] {
            return Ok(());
        }
        let place = |counter: usize| {
            let offset = share.functions[&function] + (counter * COUNTER_BYTES) as u64;
            Place {
                data: self.data,
                start: share.start,
                base: share.base,
                offset,
                has_scalar_atomics: share.has_scalar_atomics,
            }
        };
        if let Ok(run) = points.runs.binary_search(&site.index()) {
            let place = place(run * COUNTERS_OF_RUN);
            site.insert(When::Before, |code| counting::add(code, place, &[Amount::One, Amount::Lanes], inst))?;
        }
        if let Ok(access) = points.accesses.binary_search(&site.index()) {
            let place = place(points.runs.len() * COUNTERS_OF_RUN + access * COUNTERS_OF_ACCESS);
            site.insert(When::Before, |code| {
                let [lines, conflicts] = memtrace::measure(code, inst)?;
                counting::add(code, place, &[Amount::One, Amount::Lanes, lines, conflicts], inst)
            })?;
        }
        Ok(())
    }
}

fn choose_points(object: &CodeObject<'_>, function: &Function, tools: &BTreeSet<Tool>) -> (Points, CountedFunction) {
    let instructions = function.instructions();
    let (mut starts, mut runs, mut accesses) = (Vec::new(), Vec::new(), Vec::new());
    for block in function.blocks().iter().filter(|_| tools.contains(&Tool::Profile)) {
        let mut start = block.instructions.start;
        let is_last = |&index: &usize| index + 1 == block.instructions.end || ends_run(function, index);
        for end in block.instructions.clone().filter(is_last).map(|last| last + 1) {
            starts.push(start);
            runs.push(Run(instructions[start].address, (end - start) as u32, start == block.instructions.start));
            start = end;
        }
    }
    if tools.contains(&Tool::Memtrace) {
        accesses.extend((0..instructions.len()).filter(|&index| instructions[index].inst.memory().is_some()));
    }
    let counted = CountedFunction {
        name: function.name().to_owned(),
        address: function.address(),
        wave_size: function.isa().wave_size().lanes(),
        checksum: checksum(object, function),
        runs,
        accesses: accesses.iter().map(|&index| instructions[index].address).collect(),
    };
    let mut is_counted = vec![false; instructions.len()];
    starts.iter().chain(&accesses).for_each(|&index| is_counted[index] = true);
    (Points { runs: starts, accesses, is_counted }, counted)
}

fn checksum(object: &CodeObject<'_>, function: &Function) -> Option<Checksum> {
    let (start, end) = (function.instructions().first()?.address, function.instructions().last()?.end());
    object.bytes_at(start)?.get(..end.checked_sub(start)? as usize).map(Checksum::of)
}

fn ends_run(function: &Function, index: usize) -> bool {
    [Reg::ExecLo, Reg::ExecHi].into_iter().any(|half| function.writes(index).contains(half))
        || matches!(function.instructions()[index].inst.flow(), Flow::Call | Flow::IndirectCall | Flow::Trap)
}
