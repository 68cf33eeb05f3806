//! Turns machine code into LLVM's machine IR, which `llc` can run single passes on.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use wavetap_isa::{Flow, Inst, Isa, Op};
use wavetap_testkit::{Compile, Run, llvm};

/// The prefix of the index that each instruction is tagged with. Lines without it were added by a pass.
pub const INDEX_MARK: &str = "debug-instr-number ";

static TRANSLATOR: LazyLock<PathBuf> = LazyLock::new(|| {
    let flags =
        llvm("llvm-config").args(["--link-static", "--cxxflags", "--ldflags", "--libs", "amdgpudisassembler"]).text();
    let compile = Compile::named("mir.cpp", include_str!("mir.cpp"))
        .with_file("llvm_decoder.h", include_str!("../llvm_decoder.h"))
        .compiler("clang++-22");
    // Dropping the unused code saves linking the libraries that it needs.
    compile.flags(flags.split_whitespace()).flags(["-fuse-ld=lld", "-Wl,--gc-sections"]).path()
});

/// The code of one function.
#[derive(Clone)]
pub struct Listing {
    pub name: String,
    pub is_kernel: bool,
    /// Whether LLVM must check it by the rules of gfx12's expert scheduling mode.
    pub is_expert: bool,
    /// The instructions with their addresses, ascending.
    pub code: Vec<(u64, Inst)>,
}

/// LLVM's name for the wave size.
pub fn wave_feature(isa: Isa) -> String {
    format!("+wavefrontsize{}", isa.wave_size().lanes())
}

/// The machine IR of each distinct instruction, as LLVM's disassembler understands its bytes.
pub fn translate(isa: Isa, listings: &[Listing]) -> Result<HashMap<Inst, String>> {
    let distinct: HashSet<Inst> = listings.iter().flat_map(|listing| &listing.code).map(|step| step.1).collect();
    let input: String = distinct.iter().map(|inst| format!("{:x?}\n", inst.words())).collect();
    let mut translator = Command::new(&*TRANSLATOR);
    let output =
        translator.args([isa.chip().name(), &wave_feature(isa)]).feed(input.replace(['[', ']', ','], "")).text();
    let translate = |(inst, line): (Inst, &str)| {
        ensure!(!line.is_empty(), "LLVM does not decode {inst}");
        let first_register = || line.split(' ').find(|word| word.starts_with('$')).unwrap_or_default();
        // The passes know calls and returns only in the forms that the compiler itself uses.
        let line = match inst.op() {
            Op::SCallB64 => format!("{0} = S_SWAPPC_B64 {0}", first_register()),
            Op::SSetpcB64 if first_register() == "$sgpr30_sgpr31" => line.replace("S_SETPC_B64", "S_SETPC_B64_return"),
            _ => line.trim_end().to_owned(),
        };
        Ok((inst, line))
    };
    distinct.into_iter().zip(output.lines()).map(translate).collect()
}

/// A file of machine IR with the listings as its functions. `spell` gives the line for an instruction.
pub fn module<'a>(listings: &[Listing], spell: impl Fn(&Inst) -> &'a str) -> Result<String> {
    let mut text = String::from("--- |\n");
    for (number, Listing { is_kernel, is_expert, .. }) in listings.iter().enumerate() {
        let convention = if *is_kernel { "amdgpu_kernel" } else { "" };
        let attribute = format!(r#""amdgpu-expert-scheduling-mode"="{is_expert}""#);
        writeln!(text, "  define {convention} void @f{number}() {attribute} {{ ret void }}")?;
    }
    for (number, Listing { is_kernel, code, .. }) in listings.iter().enumerate() {
        // The verifier holds code to the compiler's conventions, such as its reserved registers. `failedISel` turns it off.
        writeln!(text, "...\n---\nname: f{number}\nfailedISel: true")?;
        writeln!(text, "machineFunctionInfo: {{ isEntryFunction: {is_kernel} }}\nbody: |")?;
        let starts = block_starts(code);
        let last_block = starts.len() - 1;
        for (block, &[start, end]) in starts.array_windows().enumerate() {
            let (address, last) = &code[end - 1];
            let taken = target(code, *address, last).and_then(|index| starts.binary_search(&index).ok());
            let falls_through = last.flow().falls_through();
            // As an optimisation, LLVM hoists waits into a block whose only successor is a loop. To prevent that, every
            // block gets an empty final block as a further successor.
            let successors = taken.into_iter().chain(falls_through.then_some(block + 1)).chain([last_block]);
            let successors: BTreeSet<_> = successors.map(|block| format!("%bb.{block}")).collect();
            writeln!(text, "  bb.{block}:\n    successors: {}", Vec::from_iter(successors).join(", "))?;
            for (index, (_, inst)) in code.iter().enumerate().take(end).skip(start) {
                let line = match (spell(inst), taken) {
                    (line, _) if !line.contains("TARGET") => line.to_owned(),
                    (line, Some(block)) => line.replace("TARGET", &block.to_string()),
                    // A tail call. The callee waits for whatever is left.
                    (_, None) => "S_ENDPGM 0".into(),
                };
                let has_operands = line.rsplit(" = ").next().is_some_and(|operation| operation.contains(' '));
                writeln!(text, "    {line}{} {INDEX_MARK}{}", if has_operands { "," } else { "" }, index + 1)?;
            }
        }
        writeln!(text, "  bb.{last_block}:")?;
    }
    Ok(text + "...\n")
}

/// The index of the instruction that a branch leads to, if that is in the function.
fn target(code: &[(u64, Inst)], address: u64, inst: &Inst) -> Option<usize> {
    let target = inst.branch_target(address).filter(|_| inst.flow() != Flow::Call)?;
    let index = code.partition_point(|step| step.0 < target);
    (index < code.len() && target >= code[0].0).then_some(index)
}

/// The index at which each block starts, followed by the length of the code.
fn block_starts(code: &[(u64, Inst)]) -> Vec<usize> {
    let mut starts = BTreeSet::from([0, code.len()]);
    for (index, (address, inst)) in code.iter().enumerate() {
        if inst.flow() == Flow::Branch || !inst.flow().falls_through() {
            starts.insert(index + 1);
            starts.extend(target(code, *address, inst));
        }
    }
    starts.into_iter().collect()
}
