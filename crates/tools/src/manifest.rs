//! The note in an instrumented code object that says what its counters count.
//!
//! The original code and its line table stay where they were, so the note only needs addresses. Instructions are
//! decoded, and lines looked up, only for the functions that turn out to have run.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use wavetap_object::{Checksum, CodeObject};
use wavetap_rewrite::{Note, Rewritten};

use crate::report::NotCovered;
use crate::{Error, Result, Tool};

const KIND: u32 = 2;
const VERSION: u32 = 1;

/// Every counter has 64 bits.
pub(crate) const COUNTER_BYTES: usize = 8;
/// An [`InstructionRun`] counts waves and lanes.
pub(crate) const COUNTERS_PER_RUN: usize = 2;
/// A memory access counts waves, lanes, cache lines and bank conflicts.
pub(crate) const COUNTERS_PER_ACCESS: usize = 4;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub tools: BTreeSet<Tool>,
    /// The symbol of the array of counters. It holds those of each function of each kernel, in order.
    pub symbol: String,
    pub functions: Vec<CountedFunction>,
    pub kernels: Vec<CountedKernel>,
    pub not_covered: BTreeSet<NotCovered>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CountedKernel {
    pub name: String,
    /// Indices into [`Manifest::functions`], the kernel's own first.
    pub functions: Vec<usize>,
}

/// A function with counters: first those of its runs, then those of its memory accesses.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CountedFunction {
    pub name: String,
    pub address: u64,
    pub wave_size: u32,
    /// The checksum of its original instructions, so it does not depend on which tools were applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Checksum>,
    pub runs: Vec<InstructionRun>,
    /// The addresses of its memory instructions.
    pub accesses: Vec<u64>,
}

/// Consecutive instructions that always execute together and with the same EXEC mask, so that they can share counters.
/// The fields are the first address, the number of instructions, and whether the run starts a basic block.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct InstructionRun(pub u64, pub u32, pub bool);

impl CountedFunction {
    pub fn counters(&self) -> usize {
        self.runs.len() * COUNTERS_PER_RUN + self.accesses.len() * COUNTERS_PER_ACCESS
    }
}

impl Manifest {
    pub fn find(object: &CodeObject<'_>) -> Result<Option<Self>> {
        let Some(Note { version, data, .. }) = Note::find(object, KIND)? else { return Ok(None) };
        if version > VERSION {
            return Err(Error::Newer { what: "the note on the object's counters", found: version, known: VERSION });
        }
        let manifest: Self = serde_json::from_slice(data).map_err(|_| Error::DamagedNote)?;
        let mut indices = manifest.kernels.iter().flat_map(|kernel| &kernel.functions);
        if indices.all(|&index| index < manifest.functions.len()) {
            Ok(Some(manifest))
        } else {
            Err(Error::DamagedNote)
        }
    }

    pub fn attach(&self, rewritten: &mut Rewritten) {
        let data = serde_json::to_vec(self).expect("a manifest holds nothing that JSON lacks");
        rewritten.add_note(Note { kind: KIND, version: VERSION, data: &data });
    }

    /// Each function of each kernel, with the index of its first counter. A function that several kernels call has
    /// separate counters in each.
    pub fn counter_ranges(&self) -> impl Iterator<Item = (&CountedKernel, &CountedFunction, usize)> {
        let counter_ranges =
            self.kernels.iter().flat_map(|kernel| kernel.functions.iter().map(move |&index| (kernel, index)));
        counter_ranges.scan(0, |next, (kernel, index)| {
            let function = &self.functions[index];
            Some((kernel, function, std::mem::replace(next, *next + function.counters())))
        })
    }

    /// See [`Function::code_hash`](crate::report::Function::code_hash).
    pub fn code_hash(&self, kernel: &CountedKernel) -> Option<Checksum> {
        let mut functions: Vec<_> = kernel.functions.iter().map(|&index| &self.functions[index]).collect();
        functions.sort_by_key(|function| function.address);
        let mut bytes = Vec::new();
        for function in functions {
            bytes.extend(function.address.to_le_bytes());
            bytes.extend(function.checksum?.to_bytes());
        }
        Some(Checksum::of(&bytes))
    }

    pub fn counters(&self) -> usize {
        self.counter_ranges().map(|(_, function, _)| function.counters()).sum()
    }
}
