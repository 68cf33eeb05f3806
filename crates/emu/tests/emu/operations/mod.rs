//! Runs every operation of every emulated chip, in all its forms, against a judge built for the host.
//!
//! The judge (`judge/main.cpp`) lists cases as assembly, and gives for each some random waves and what must become
//! of them. llvm-mc decides which cases a chip has. Three things are checked:
//!
//! - The emulator's wave equals the judge's, in every register and byte, under full, partial and empty EXEC.
//! - Only the registers that `wavetap_isa` declares are written, and the others that it does not declare as read
//!   can be changed without changing the result.
//! - No operation of the chip is left out, unless [`untested`] gives the reason.
//!
//! `WAVETAP_SEED` picks other waves, and `WAVETAP_CASES` runs only the cases that contain a text.

mod kernel;
mod saved;
mod untested;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use wavetap_emu::{Device, PRIVATE_APERTURE, SHARED_APERTURE, Tier};
use wavetap_isa::{Chip, Isa, Reg, RegSet, WaveSize};
use wavetap_testkit::{Compile, Run, workspace_root};

use self::kernel::{Case, GLOBAL, Kernel};

macro_rules! chips {
    ($($test:ident: $chip:literal, $size:ident;)*) => {$(
        #[test]
        fn $test() {
            check(Isa::new(Chip::from_name($chip).unwrap(), WaveSize::$size).unwrap());
        }
    )*};
}

chips! {
    gfx900: "gfx900", Wave64;
    gfx906: "gfx906", Wave64;
    gfx908: "gfx908", Wave64;
    gfx90a: "gfx90a", Wave64;
    gfx942: "gfx942", Wave64;
    gfx950: "gfx950", Wave64;
    gfx1030_wave32: "gfx1030", Wave32;
    gfx1030_wave64: "gfx1030", Wave64;
    gfx1100_wave32: "gfx1100", Wave32;
    gfx1151_wave64: "gfx1151", Wave64;
    gfx1200_wave32: "gfx1200", Wave32;
    gfx1201_wave64: "gfx1201", Wave64;
}

static JUDGE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = workspace_root().join("crates/emu/tests/emu/operations/judge");
    let mut headers: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    headers.sort();
    let addresses =
        [("GLOBAL_ADDRESS", GLOBAL), ("SHARED_APERTURE", SHARED_APERTURE), ("PRIVATE_APERTURE", PRIVATE_APERTURE)];
    let compile = Compile::file(folder.join("main.cpp"))
        .compiler("clang++-22")
        .flags(["-std=c++20", "-O1", "-frounding-math", "-ffp-contract=off", "-fno-strict-aliasing"])
        .flags(addresses.map(|(name, address)| format!("-D{name}={address}ull")));
    let with_header = |compile: Compile, name: &std::ffi::OsString| {
        compile.with_file(name.to_str().unwrap(), fs::read(folder.join(name)).unwrap())
    };
    headers.iter().fold(compile, with_header).path()
});

fn judge(isa: Isa) -> Command {
    let mut command = Command::new(&*JUDGE);
    command.args([isa.chip().name(), &isa.wave_size().lanes().to_string()]);
    command
}

fn check(isa: Isa) {
    let kernel = Kernel::new(isa, &judge(isa).text());
    let filter = env::var("WAVETAP_CASES").unwrap_or_default();
    let (mut failures, mut cases) = (BTreeMap::new(), Vec::new());
    for case in kernel.cases.iter().filter(|case| case.assembly.contains(&filter)) {
        if case.instructions.iter().all(Device::can_execute) {
            cases.push(case);
        } else {
            failures.insert(case.assembly.clone(), "is not emulated".to_owned());
        }
    }
    // Batches bound the memory that the waves take.
    for batch in cases.chunks(2000) {
        let numbers: String = batch.iter().map(|case| format!("{}\n", case.number)).collect();
        let output = judge(isa).arg(env::var("WAVETAP_SEED").unwrap_or_default()).feed(numbers).bytes();
        let words: Vec<u32> = output.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect();
        let trials = trials(&words, batch);
        let mut waves = Vec::with_capacity(words.len() / 2);
        trials.iter().for_each(|trial| trial.append_start(&mut waves));
        let mut reference = None;
        for tier in Tier::available() {
            let mut results = waves.clone();
            if let Err(fault) = kernel.run(&mut results, tier) {
                panic!("{}, {tier}: {fault}", isa.chip().name());
            }
            let mut first = 0;
            for trial in &trials {
                let words = first..first + trial.before.len();
                first = words.end;
                if let Err(failure) = trial.verify(&waves[words.clone()], &results[words]) {
                    failures.entry(trial.case.assembly.clone()).or_insert(format!("{tier}: {failure}"));
                }
            }
            // The judge allows some results a tolerance, but the tiers must agree in every bit.
            let reference = reference.get_or_insert_with(|| results.clone());
            if let Some(at) =
                (*reference != results).then(|| (0..results.len()).find(|&at| reference[at] != results[at])).flatten()
            {
                let mut ends = trials.iter().scan(0, |end, trial| Some((*end += trial.before.len(), *end, trial)));
                let (_, _, trial) = ends.find(|&(_, end, _)| end > at).unwrap();
                failures
                    .entry(trial.case.assembly.clone())
                    .or_insert(format!("{tier}: {:#x}, but {:#x} in the reference", results[at], reference[at]));
            }
        }
    }
    let mut report: Vec<_> = failures.iter().map(|(case, failure)| format!("{case}: {failure}")).collect();
    report.extend(uncovered(isa, &kernel));
    assert!(report.is_empty(), "{} failures on {}:\n{}", report.len(), isa.chip().name(), report.join("\n"));
}

/// The operations that have neither a case nor a reason to have none.
fn uncovered(isa: Isa, kernel: &Kernel) -> Option<String> {
    let instructions = kernel.cases.iter().flat_map(|case| &case.instructions);
    let covered: HashSet<_> =
        instructions.flat_map(|inst| inst.dual().unwrap_or([*inst; 2])).map(|inst| inst.op()).collect();
    let missing = isa.ops().filter(|op| !covered.contains(op) && !untested::is_excused(isa, *op));
    let names: Vec<_> = missing.map(|op| op.name()).collect();
    (!names.is_empty()).then(|| format!("no case runs {}", names.join(" ")))
}

/// One wave for one case.
struct Trial<'a> {
    case: &'a Case,
    before: &'a [u32],
    after: &'a [u32],
    /// What the case reads before it writes it, and what it writes. `None` where M0 picks the registers.
    declared: Option<(RegSet, RegSet)>,
}

fn trials<'a>(mut words: &'a [u32], cases: &[&'a Case]) -> Vec<Trial<'a>> {
    let mut trials = Vec::new();
    for &case in cases {
        let (declared, count) = (declared_registers(case), trials.len());
        while words.first() == Some(&(case.number as u32)) {
            let (before, after) = words[..2 * saved::length(words)].split_at(saved::length(words));
            words = &words[2 * before.len()..];
            trials.push(Trial { case, before, after, declared });
        }
        assert!(trials.len() > count, "the judge gave no wave for {}", case.assembly);
    }
    trials
}

fn declared_registers(case: &Case) -> Option<(RegSet, RegSet)> {
    let (mut reads, mut writes) = (RegSet::default(), RegSet::default());
    for inst in &case.instructions {
        if inst.indexes_registers() || inst.op().name().starts_with("s_set_gpr_idx") || inst.op().name() == "s_setvskip"
        {
            return None;
        }
        reads |= inst.reads() - writes;
        writes |= inst.writes();
    }
    Some((reads, writes))
}

impl Trial<'_> {
    /// Appends the wave that the emulator starts with: the judge's, but with other values wherever none is read.
    fn append_start(&self, waves: &mut Vec<u32>) {
        let first = waves.len();
        waves.extend_from_slice(self.before);
        let wave = &mut waves[first..];
        (wave[saved::CASE], wave[saved::SIZE]) = (self.case.entry, size_of_val(self.before) as u32);
        let Some((reads, writes)) = self.declared else { return };
        let lanes = self.case.instructions[0].isa().wave_size().lanes();
        for (register, words) in saved::registers(self.before).filter(|(register, _)| !reads.contains(*register)) {
            // A write keeps inactive lanes without reading them.
            let mask =
                if register.is_vector() && writes.contains(register) { saved::exec(self.before) } else { u64::MAX };
            let noise = match register {
                Reg::Scc => 1,
                Reg::ExecHi if lanes == 32 => 0,
                _ => 0x5a3c_96a5,
            };
            for (lane, word) in wave[words].iter_mut().enumerate() {
                *word ^= noise * (mask >> lane & 1) as u32;
            }
        }
    }

    fn verify(&self, start: &[u32], result: &[u32]) -> Result<(), String> {
        let mut expected = self.after.to_vec();
        (expected[saved::CASE], expected[saved::SIZE]) = (start[saved::CASE], start[saved::SIZE]);
        let written = |register| self.declared.is_none_or(|(_, writes)| writes.contains(register));
        for (register, words) in saved::registers(self.before).filter(|&(register, _)| !written(register)) {
            if self.after[words.clone()] != self.before[words.clone()] || result[words.clone()] != start[words.clone()]
            {
                return Err(format!("{register} changes, but is not declared as written"));
            }
            expected[words.clone()].copy_from_slice(&start[words]);
        }
        if expected == result {
            return Ok(());
        }
        match (0..result.len()).find(|&at| expected[at] != result[at] && !saved::is_near(&expected, result, at)) {
            None => Ok(()),
            Some(at) => Err(format!(
                "{} is {:#x}, not {:#x}, with MODE {:#x} and EXEC {:#x}",
                saved::describe(self.before, at),
                result[at],
                expected[at],
                self.before[saved::MODE],
                saved::exec(self.before),
            )),
        }
    }
}
