//! What the tools found, in a form that needs no binary to be read again.
//!
//! A [`Report`] lists the functions that ran, each with its original instructions and their source lines. Its JSON is
//! described in `docs/reference/tools.md`.

mod file;
mod merge;
mod pprof;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use wavetap_object::Checksum;

pub use merge::Merger;
pub use views::{KernelBuild, Line, Traffic};

use crate::Tool;

/// The findings of one launch, one process, or several that were merged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The tools that contributed.
    pub tools: BTreeSet<Tool>,
    /// Why counts may be missing, as when a process crashed. Empty if the report is complete.
    pub partial_because: Vec<String>,
    /// Kernels that ran without being counted, or would have.
    pub not_covered: Vec<NotCovered>,
    /// The kernels and device functions that ran. Each kernel comes before the functions that it called.
    pub functions: Vec<Function>,
}

/// A kernel that the tools do not count.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NotCovered {
    /// Its mangled name.
    pub kernel: String,
    /// What stood in the way.
    pub reason: String,
    /// How often it was dispatched, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dispatches: Option<u64>,
}

impl NotCovered {
    /// The reason for a kernel that the tools were never applied to.
    pub const NOT_INSTRUMENTED: &str = "it was not instrumented";

    /// Names a kernel, with the reason.
    pub fn new(kernel: impl Into<String>, reason: impl ToString) -> Self {
        Self { kernel: kernel.into(), reason: reason.to_string(), dispatches: None }
    }

    /// The same, with a known number of dispatches.
    pub fn dispatched(self, dispatches: u64) -> Self {
        Self { dispatches: Some(dispatches), ..self }
    }
}

/// A kernel or device function. Its counts do not include those of the functions that it calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Function {
    /// Its mangled name.
    pub name: String,
    /// The mangled name of the kernel that it ran in. A function that two kernels call has an entry for each.
    pub kernel: String,
    /// What it was compiled for.
    pub target: String,
    /// Tells the builds of `kernel` apart: it covers the addresses and the code of that and of all that it can call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code_hash: Option<Checksum>,
    /// If the report has several builds of `kernel`, the number of this one, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<u32>,
    /// In the first function of a numbered build, the files of the reports that the build came from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<String>,
    /// The lanes of a wave.
    pub wave_size: u32,
    /// Its address in the original code object.
    pub address: u64,
    /// The profile: all its basic blocks, by address.
    pub blocks: Vec<Block>,
    /// The memory trace: the accesses that were executed, by address.
    pub accesses: Vec<Access>,
    /// The places in the source that [`Instruction::source`] refers to, each from the innermost inlined frame out.
    pub sources: Vec<Vec<Frame>>,
    /// The checksums that the compiler recorded for the files of `sources`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checksums: BTreeMap<String, Checksum>,
}

/// One of the source functions that an instruction belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    /// The function's name, mangled if the compiler recorded that.
    pub function: Option<String>,
    /// The path as the compiler saw it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
}

/// A basic block of the original code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Block {
    /// The address of its first instruction.
    pub address: u64,
    /// How often a wave entered it.
    pub waves: u64,
    /// Its instructions.
    pub instructions: Vec<Instruction>,
}

/// An instruction of the original code, and how often it ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instruction {
    /// Its address in the original code object.
    pub address: u64,
    /// As the disassembler prints it.
    pub text: String,
    /// The kind of work that it does, such as `vector_alu`.
    pub class: String,
    /// An index into [`Function::sources`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<usize>,
    /// How often a wave executed it.
    pub waves: u64,
    /// The sum of the lanes that were active then.
    pub lanes: u64,
}

/// An instruction that accesses memory, and the traffic that it caused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Access {
    /// The instruction, and how often it ran.
    #[serde(flatten)]
    pub instruction: Instruction,
    /// Where it goes, such as `global` or `lds`.
    pub space: String,
    /// `load`, `store` or `atomic`.
    pub direction: String,
    /// The bytes that its lanes asked for.
    pub bytes: u64,
    /// The distinct cache lines that a wave touched, summed over the waves. `None` where that is not measured.
    pub cache_lines: Option<u64>,
    /// The extra passes that LDS needed because lanes wanted different words of one bank. `None` outside LDS.
    pub bank_conflicts: Option<u64>,
}

/// Executed instructions. Sums stop at the largest value, which only a damaged file can reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Instructions, once for each wave that executed them.
    pub wave_instructions: u64,
    /// The sum of the lanes that were active before each.
    pub lane_instructions: u64,
    /// What [`Self::lane_instructions`] would be if every wave had been full.
    pub lane_slots: u64,
}

impl Counts {
    /// The share of lanes that were active, from 0 to 1. `None` if nothing ran.
    pub fn fullness(&self) -> Option<f64> {
        (self.lane_slots > 0).then(|| self.lane_instructions as f64 / self.lane_slots as f64)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        add(&mut self.wave_instructions, other.wave_instructions);
        add(&mut self.lane_instructions, other.lane_instructions);
        add(&mut self.lane_slots, other.lane_slots);
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|counts| sum += counts);
        sum
    }
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}
