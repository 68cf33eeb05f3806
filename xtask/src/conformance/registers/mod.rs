//! Compares the registers that each instruction of the opcode sweep reads and writes, and its typed facts, with LLVM's
//! `MCInstrDesc`.

mod known;
mod properties;

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use wavetap_isa::{Inst, Isa, Reg, RegSet, WaveSize};
use wavetap_testkit::{Compile, Run, llvm};

use super::Depth;
use crate::isa::llvm_mc::LlvmMc;
use crate::isa::sweep;

/// A read or write of a register that only wavetap, or only LLVM, reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    OurRead,
    OurWrite,
    LlvmRead,
    LlvmWrite,
}

pub fn check(depth: Depth) -> Result<String> {
    let flags = llvm("llvm-config").args(["--cxxflags", "--ldflags", "--libs"]).text();
    let judge = Compile::named("describe.cpp", include_str!("describe.cpp"))
        .with_file("llvm_decoder.h", include_str!("../llvm_decoder.h"))
        .compiler("clang++-22")
        .flags(flags.split_whitespace())
        .path();
    let (mut compared, mut explained, mut failures) = (0, BTreeMap::<_, usize>::new(), BTreeMap::new());
    // LLVM 22 does not know the retired chips.
    for (isa, sequences) in sweep::all(depth)?.into_iter().filter(|(isa, _)| LlvmMc::version(isa.chip().name()) == 22) {
        let instructions = accepted(isa, &sequences);
        let lines: Vec<String> = instructions.iter().map(|inst| format!("{:x?}\n", inst.words())).collect();
        let wave = if isa.wave_size() == WaveSize::Wave64 { "+wavefrontsize64" } else { "+wavefrontsize32" };
        let input = lines.concat().replace(['[', ']', ','], "");
        let answers = Command::new(&judge).args([isa.chip().name(), wave]).feed(input).text();
        for (inst, answer) in instructions.iter().zip(answers.lines()) {
            let [opcode, reads, writes, flags] = answer.split('|').collect::<Vec<_>>()[..] else {
                bail!("LLVM does not describe {inst}");
            };
            let (reads, writes) = (registers(isa, reads)?, registers(isa, writes)?);
            compared += 1;
            let flags =
                properties::Flags::parse(flags).with_context(|| format!("LLVM gives {inst} the flags {flags}"))?;
            for fact in properties::differences(inst, &flags) {
                let example = || format!("{fact}: {} {inst} ({opcode})", isa.chip());
                failures.entry((fact.to_owned(), inst.op())).or_insert_with(example);
            }
            for (difference, set) in [
                (Difference::OurRead, inst.reads() - reads),
                (Difference::OurWrite, inst.writes() - writes),
                (Difference::LlvmRead, reads - inst.reads()),
                (Difference::LlvmWrite, writes - inst.writes()),
            ] {
                for reg in set.iter() {
                    match known::reason(inst, difference, reg) {
                        Some(reason) => *explained.entry(reason).or_default() += 1,
                        None => {
                            let example = || format!("{difference:?} {reg}: {} {inst} ({opcode})", isa.chip().name());
                            failures.entry((format!("{difference:?}"), inst.op())).or_insert_with(example);
                        }
                    }
                }
            }
        }
    }
    let failures: Vec<String> = failures.into_values().collect();
    ensure!(failures.is_empty(), "{} operations differ:\n{}", failures.len(), failures.join("\n"));
    Ok(format!("{compared} instructions agree, apart from {} known kinds of difference", explained.len()))
}

/// The instructions that wavetap and `llvm-mc` decode alike. Some other sequences crash LLVM's decoder, and only the
/// wrapper around `llvm-mc` recovers from that.
fn accepted(isa: Isa, sequences: &[sweep::Words]) -> Vec<Inst> {
    let ours: Vec<Inst> = sequences.iter().filter_map(|words| sweep::decode(isa, words)).collect();
    let answers = LlvmMc::of(isa).disassemble(&ours.iter().map(Inst::words).collect::<Vec<_>>());
    ours.iter().zip(answers).filter(|(inst, answer)| inst.to_string() == answer.text).map(|(&inst, _)| inst).collect()
}

/// Translates LLVM's names, such as `VGPR3_LO16` or `TTMP2_gfx9plus`.
fn registers(isa: Isa, names: &str) -> Result<RegSet> {
    let mut set = RegSet::EMPTY;
    for name in names.split_whitespace() {
        let name = name.trim_end_matches("_LO16").trim_end_matches("_HI16");
        let name = name.trim_end_matches("_vi").split("_gfx").next().unwrap_or(name);
        let number = |prefix| name.strip_prefix(prefix).and_then(|number: &str| number.parse().ok());
        let numbered = (number("SGPR").map(Reg::Sgpr).or(number("TTMP").map(Reg::Ttmp)))
            .or(number("VGPR").map(Reg::Vgpr).or(number("AGPR").map(Reg::Agpr)));
        match name {
            "SRC_VCCZ" => set.insert(isa.vcc()),
            "SRC_EXECZ" => set.insert(isa.exec()),
            "SRC_SCC" => set.insert(Reg::Scc),
            "LDS_DIRECT" => set.insert(Reg::M0),
            // Constants, counters and the mode are not tracked.
            "MODE" | "ASYNCcnt" | "TENSORcnt" => {}
            _ if name.starts_with("SRC_") || name.starts_with("SGPR_NULL") => {}
            _ => {
                let spelling = name.to_lowercase().replace("flat_scr_", "flat_scratch_");
                let named = || (0..Reg::INDICES).filter_map(Reg::from_index).find(|reg| reg.to_string() == spelling);
                set.insert(numbered.or_else(named).with_context(|| format!("LLVM names the register {name}"))?);
            }
        }
    }
    Ok(set)
}
