//! `cargo xtask hazards`: the rules of `--strict`, applied to code that cannot be run without its arguments.

mod listing;
mod matrices;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use wavetap_emu::Device;
use wavetap_isa::Isa;
use wavetap_testkit::RealFile;

use crate::conformance::Depth;
use crate::objects;
use listing::Listing;

/// Apply the rules of --strict to code without running it, and list what breaks them
#[derive(clap::Args)]
pub struct Options {
    /// Files or directories with GPU code [default: generated kernels with matrix instructions]
    inputs: Vec<PathBuf>,
    /// Instead, leave out each wait and s_nop in turn, and list those without which no rule is broken
    #[arg(long)]
    spare: bool,
    /// Look at only one in this many functions
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    one_in: u64,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let inputs = if self.inputs.is_empty() { matrices::compile(KERNELS) } else { self.inputs };
        if self.spare {
            return list_unneeded_waits(&inputs, self.one_in);
        }
        let findings = Findings::of(&inputs, self.one_in)?;
        for violation in &findings.violations {
            println!("{violation}");
        }
        println!("{} of {} functions break a rule", findings.violations.len(), findings.functions);
        Ok(())
    }
}

/// How many matrix kernels each chip gets. Clang 22 crashes on one of the first 200 for gfx908.
const KERNELS: u32 = 40;

/// The conformance check: what a compiler wrote breaks no rule.
pub fn check(depth: Depth) -> Result<String> {
    use RealFile::{Bitsandbytes715, Rocrand};
    let (shipped, one_in, kernels) = match depth {
        Depth::Sample => (vec![Rocrand, Bitsandbytes715], 7, 10),
        Depth::Full => (RealFile::ALL.into_iter().filter(|&file| file != RealFile::Aiter).collect(), 1, KERNELS),
    };
    let shipped: Vec<_> = shipped.into_iter().map(RealFile::path).collect();
    let mut instructions = 0;
    for (inputs, one_in) in [(matrices::compile(kernels), 1), (shipped, one_in)] {
        let findings = Findings::of(&inputs, one_in)?;
        ensure!(findings.instructions > 0, "found no code");
        ensure!(
            findings.violations.is_empty(),
            "{} false alarms, such as\n{}",
            findings.violations.len(),
            findings.violations[0]
        );
        instructions += findings.instructions;
    }
    Ok(format!("no alarm in {instructions} instructions"))
}

/// Visits one in `one_in` of the functions for emulated targets, with the URI of its code object.
fn for_each_listing(inputs: &[PathBuf], one_in: u64, mut visit: impl FnMut(&str, Listing)) -> Result<()> {
    let mut seen = 0u64;
    objects::for_each(inputs, |entry, object| {
        if Device::emulates(object.chip()) {
            let uri = entry.uri().to_string();
            for function in object.functions()? {
                if seen.is_multiple_of(one_in) {
                    visit(&uri, Listing::new(Isa::new(object.chip(), function.wave_size)?, &function));
                }
                seen += 1;
            }
        }
        Ok(())
    })
}

#[derive(Default)]
struct Findings {
    functions: usize,
    instructions: usize,
    /// The first violation in each function that has any.
    violations: Vec<String>,
}

impl Findings {
    fn of(inputs: &[PathBuf], one_in: u64) -> Result<Self> {
        let mut findings = Self::default();
        for_each_listing(inputs, one_in, |uri, listing| {
            findings.functions += 1;
            findings.instructions += listing.len();
            findings.violations.extend(listing.first_hazard().map(|((address, inst), hazard)| {
                let (chip, before, earlier) = (inst.isa().chip(), hazard.address, hazard.earlier);
                format!("{uri} ({chip}): {hazard}\n  {before:#x}: {earlier}\n  {address:#x}: {inst}")
            }));
        })?;
        Ok(findings)
    }
}

fn list_unneeded_waits(inputs: &[PathBuf], one_in: u64) -> Result<()> {
    let mut counts = BTreeMap::<_, [u64; 2]>::new();
    for_each_listing(inputs, one_in, |_, listing| {
        listing.leave_out_each_wait(|[before, wait, after], is_missed| {
            counts.entry(wait.op()).or_default()[usize::from(is_missed)] += 1;
            if !is_missed {
                println!("{}: {before}; {wait}; {after}", wait.isa().chip());
            }
        });
    })?;
    for (name, [spare, missed]) in counts {
        println!("{name}: {missed} of {} are needed by a rule", spare + missed);
    }
    Ok(())
}
