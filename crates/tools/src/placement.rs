//! Where the tools count, and which counter each place gets.
//!
//! Within a block, the lanes stay the same until an instruction writes EXEC. So the profile cuts blocks into runs at
//! those, and counts waves and lanes once a run. It also cuts after calls and traps, which a wave may not return from.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;
use wavetap_isa::{Flow, Inst, Reg, RegSet, Regs};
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
}

/// The counters of one kernel.
struct Share {
    /// Its offset in the array.
    start: u64,
    /// Registers that hold its address while the kernel runs, if it has two to spare and would use them twice.
    base: Option<Regs>,
    /// For each of its functions, the index of the points and the offset of their counters in the share.
    functions: HashMap<FunctionId, (usize, u64)>,
}

pub(crate) struct Placement {
    pub manifest: Manifest,
    data: Data,
    /// In the order of the manifest's functions.
    points: Vec<Points>,
    /// In the order of the rewriter's kernels.
    shares: Vec<Share>,
}

impl Placement {
    pub fn new(rewriter: &mut Rewriter<'_>, tools: &BTreeSet<Tool>) -> Result<Self> {
        let functions = rewriter.program().functions();
        let indices: HashMap<_, _> = functions.iter().enumerate().map(|(index, it)| (it.id(), index)).collect();
        let (points, functions): (Vec<_>, Vec<_>) = functions.par_iter().map(|it| choose_points(it, tools)).unzip();

        let (mut kernels, mut shares, mut size) = (Vec::new(), Vec::new(), 0);
        for kernel in rewriter.kernels() {
            let mut share = Share { start: size, base: None, functions: HashMap::new() };
            for id in kernel.functions() {
                share.functions.insert(*id, (indices[id], size - share.start));
                size += (functions[indices[id]].counters() * COUNTER_BYTES) as u64;
            }
            let functions = kernel.functions().iter().map(|id| indices[id]).collect();
            kernels.push(CountedKernel { name: kernel.name().to_owned(), functions });
            shares.push(share);
        }
        for (kernel, share) in shares.iter_mut().enumerate() {
            let places = |&(index, _): &(usize, u64)| points[index].runs.len() + points[index].accesses.len();
            if share.functions.values().map(places).sum::<usize>() > 1 {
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
        let (points, offset) = share.functions[&site.function().id()];
        let (points, inst) = (&self.points[points], site.instruction().inst);
        let place = |counter: usize| {
            let offset = offset + (counter * COUNTER_BYTES) as u64;
            Place { data: self.data, start: share.start, base: share.base, offset }
        };
        if let Ok(run) = points.runs.binary_search(&site.index()) {
            let place = place(run * COUNTERS_OF_RUN);
            site.insert(When::Before, |code| counting::add(code, place, &[Amount::One, Amount::Lanes], &inst))?;
        }
        if let Ok(access) = points.accesses.binary_search(&site.index()) {
            let place = place(points.runs.len() * COUNTERS_OF_RUN + access * COUNTERS_OF_ACCESS);
            site.insert(When::Before, |code| {
                let [lines, conflicts] = memtrace::measure(code, &inst)?;
                counting::add(code, place, &[Amount::One, Amount::Lanes, lines, conflicts], &inst)
            })?;
        }
        Ok(())
    }
}

fn choose_points(function: &Function, tools: &BTreeSet<Tool>) -> (Points, CountedFunction) {
    let instructions = function.instructions();
    let (mut starts, mut runs, mut accesses) = (Vec::new(), Vec::new(), Vec::new());
    for block in function.blocks().iter().filter(|_| tools.contains(&Tool::Profile)) {
        let mut start = block.instructions.start;
        for run in instructions[block.instructions.clone()].split_inclusive(|it| ends_run(&it.inst)) {
            starts.push(start);
            runs.push(Run(run[0].address, run.len() as u32, start == block.instructions.start));
            start += run.len();
        }
    }
    if tools.contains(&Tool::Memtrace) {
        accesses.extend((0..instructions.len()).filter(|&index| instructions[index].inst.memory().is_some()));
    }
    let counted = CountedFunction {
        name: function.name().to_owned(),
        address: function.address(),
        wave_size: function.isa().wave_size().lanes(),
        runs,
        accesses: accesses.iter().map(|&index| instructions[index].address).collect(),
    };
    (Points { runs: starts, accesses }, counted)
}

fn ends_run(inst: &Inst) -> bool {
    let writes_exec = |written: RegSet| written.contains(Reg::ExecLo) || written.contains(Reg::ExecHi);
    matches!(inst.flow(), Flow::Call | Flow::IndirectCall | Flow::Trap) || writes_exec(inst.writes())
}
