//! Sums over a report: by function, by class and by source line.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use wavetap_object::sources::user_frame;
use wavetap_object::{Checksum, demangle};

use super::{Access, Block, Counts, Frame, Function, Instruction, NotCovered, Report, add};

/// One build of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct KernelBuild<'a> {
    /// The kernel's mangled name.
    pub name: &'a str,
    /// See [`Function::build`].
    pub build: Option<u32>,
    /// What it was compiled for.
    pub target: &'a str,
}

/// A line of a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Line<'a> {
    /// The path as the compiler saw it.
    pub file: &'a str,
    /// The line, from 1.
    pub line: u32,
    /// The file's checksum, if the compiler recorded one.
    #[serde(skip)]
    pub checksum: Option<Checksum>,
}

/// The key of a table's row together with the [number of its build](Function::build), so that builds are summed apart.
pub(super) type InBuild<T> = (T, Option<u32>);

/// The sum of some [`Access`]es.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// How often a wave executed one.
    pub waves: u64,
    /// The bytes that their lanes asked for.
    pub bytes: u64,
    /// The cache lines touched.
    pub cache_lines: u64,
    /// Those of [`Self::waves`] whose cache lines were counted.
    pub cached_waves: u64,
    /// The extra passes through LDS.
    pub bank_conflicts: u64,
    /// Those of [`Self::waves`] whose bank conflicts were counted.
    pub lds_waves: u64,
}

impl Traffic {
    /// Adds an access.
    pub fn include(&mut self, access: &Access) {
        let waves = access.instruction.waves;
        add(&mut self.waves, waves);
        add(&mut self.bytes, access.bytes);
        if let Some(lines) = access.cache_lines {
            add(&mut self.cache_lines, lines);
            add(&mut self.cached_waves, waves);
        }
        if let Some(conflicts) = access.bank_conflicts {
            add(&mut self.bank_conflicts, conflicts);
            add(&mut self.lds_waves, waves);
        }
    }

    /// What traffic is ranked by: the cache lines and the extra LDS passes, then the bytes.
    pub fn cost(&self) -> impl Ord + use<> {
        (self.cache_lines.saturating_add(self.bank_conflicts), self.bytes)
    }
}

impl<'a> FromIterator<&'a Access> for Traffic {
    fn from_iter<I: IntoIterator<Item = &'a Access>>(accesses: I) -> Self {
        let mut traffic = Self::default();
        accesses.into_iter().for_each(|access| traffic.include(access));
        traffic
    }
}

impl Function {
    /// Whether this is the kernel itself.
    pub fn is_kernel(&self) -> bool {
        self.name == self.kernel
    }

    /// The instructions of all blocks, by address.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }

    /// What the function itself executed.
    pub fn counts(&self) -> Counts {
        self.instructions().map(|instruction| self.counts_of(instruction)).sum()
    }

    /// What one of its blocks executed.
    pub fn counts_in(&self, block: &Block) -> Counts {
        block.instructions.iter().map(|instruction| self.counts_of(instruction)).sum()
    }

    /// The counts of one of its instructions.
    pub fn counts_of(&self, &Instruction { waves, lanes, .. }: &Instruction) -> Counts {
        let lane_slots = waves.saturating_mul(self.wave_size.into());
        Counts { wave_instructions: waves, lane_instructions: lanes, lane_slots }
    }

    /// The inlined frames of one of its instructions, from the innermost out.
    pub fn frames(&self, instruction: &Instruction) -> &[Frame] {
        instruction.source.and_then(|index| self.sources.get(index)).map_or(&[], Vec::as_slice)
    }

    /// The line that one of its instructions is counted at: the innermost outside the toolchain's own headers.
    pub fn line(&self, instruction: &Instruction) -> Option<Line<'_>> {
        let Frame { file, line, .. } = user_frame(self.frames(instruction), |frame| &frame.file)?;
        Some(Line { file, line: *line, checksum: self.checksums.get(file).copied() })
    }

    /// The build of the kernel that it ran in.
    pub fn kernel_build(&self) -> KernelBuild<'_> {
        KernelBuild { name: &self.kernel, build: self.build, target: &self.target }
    }
}

impl fmt::Display for NotCovered {
    /// Writes `KERNEL: REASON (N dispatches)`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", demangle(&self.kernel), self.reason)?;
        match self.dispatches {
            None => Ok(()),
            Some(1) => write!(f, " (1 dispatch)"),
            Some(count) => write!(f, " ({count} dispatches)"),
        }
    }
}

impl Report {
    /// Whether counts may be missing.
    pub fn is_partial(&self) -> bool {
        !self.partial_because.is_empty()
    }

    /// The kernels that are not covered and that ran, or may have, with the most dispatches first.
    pub fn missed_kernels(&self) -> Vec<&NotCovered> {
        let mut missed: Vec<_> = self.not_covered.iter().filter(|kernel| kernel.dispatches != Some(0)).collect();
        missed.sort_by_key(|kernel| Reverse(kernel.dispatches));
        missed
    }

    /// For the kernels that have several builds, the first function of each build. That is the kernel itself, unless it
    /// counted nothing.
    pub fn numbered_builds(&self) -> impl Iterator<Item = &Function> {
        let builds = self.functions.chunk_by(|one, next| one.kernel_build() == next.kernel_build());
        builds.map(|functions| &functions[0]).filter(|first| first.build.is_some())
    }

    /// All that the profile counted.
    pub fn counts(&self) -> Counts {
        self.functions.iter().map(Function::counts).sum()
    }

    /// The profile by kernel, including the functions that each called, the busiest first.
    pub fn kernels(&self) -> Vec<(KernelBuild<'_>, Counts)> {
        self.rank(|function, _| function.kernel_build())
    }

    /// The profile by class of instruction and number of build, the busiest first.
    pub fn classes(&self) -> Vec<(InBuild<&str>, Counts)> {
        self.rank(|function, instruction| (instruction.class.as_str(), function.build))
    }

    /// The profile by source line and number of build, the busiest first. Code that has no line is under `None`.
    pub fn lines(&self) -> Vec<(InBuild<Option<Line<'_>>>, Counts)> {
        self.rank(|function, instruction| (function.line(instruction), function.build))
    }

    pub(super) fn rank<'a, K: Ord>(&'a self, key: impl Fn(&'a Function, &'a Instruction) -> K) -> Vec<(K, Counts)> {
        let mut sums = BTreeMap::<K, Counts>::new();
        for function in &self.functions {
            for instruction in function.instructions().filter(|instruction| instruction.waves > 0) {
                *sums.entry(key(function, instruction)).or_default() += function.counts_of(instruction);
            }
        }
        let mut ranked = Vec::from_iter(sums);
        ranked.sort_by_key(|(_, counts)| Reverse(counts.wave_instructions));
        ranked
    }

    /// Every access that was executed, with its function.
    pub fn accesses(&self) -> impl Iterator<Item = (&Function, &Access)> {
        self.functions.iter().flat_map(|function| function.accesses.iter().map(move |access| (function, access)))
    }

    /// The memory trace by source line and number of build, the costliest first. Code that has no line is under `None`.
    pub fn traffic(&self) -> Vec<(InBuild<Option<Line<'_>>>, Traffic)> {
        let mut sums = BTreeMap::<_, Traffic>::new();
        for (function, access) in self.accesses() {
            sums.entry((function.line(&access.instruction), function.build)).or_default().include(access);
        }
        let mut ranked = Vec::from_iter(sums);
        ranked.sort_by_key(|(_, traffic)| Reverse(traffic.cost()));
        ranked
    }
}
