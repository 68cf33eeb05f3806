//! Compares `disasm` with llvm-objdump on shipped code, and checks that each instruction encodes back to its bytes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use wavetap_isa::{Builder, Generation, Inst, Isa, WaveSize};
use wavetap_object::CodeObject;
use wavetap_testkit::{RealFile, Run};

use super::Depth;
use crate::isa::llvm_mc::LlvmMc;
use crate::objects;

#[derive(Default)]
struct Tally {
    objects: usize,
    instructions: usize,
    /// Instructions that encode back only if their unused bits are kept, since another assembler set those differently.
    with_unused_bits: usize,
    /// Instructions that were compared with LLVM's `+real-true16` feature on.
    halves: usize,
    /// Objects for chips before gfx8, which neither wavetap nor LLVM disassembles.
    too_old: usize,
    /// One example for each mnemonic.
    failures: BTreeMap<String, String>,
}

pub fn check(depth: Depth) -> Result<String> {
    let (mut tally, copy) = (Tally::default(), tempfile::NamedTempFile::new()?);
    for file in RealFile::ALL {
        let mut index = 0;
        objects::for_each(&[file.path()], |entry, object| {
            index += 1;
            if depth == Depth::Sample && !is_sampled(file, index, object) {
                return Ok(());
            }
            if Isa::new(object.chip(), object.chip().default_wave_size()).is_err() {
                tally.too_old += 1;
                return Ok(());
            }
            let uri = entry.uri().to_string();
            fs::write(copy.path(), entry.bytes())?;
            tally.objects += 1;
            tally.compare(&uri, object, copy.path(), &depth.wavetap().arg("disasm").arg(copy.path()).text())?;
            tally.encode(&uri, object)
        })?;
        if depth == Depth::Full {
            eprintln!("up to {file:?}: {} instructions, {} mnemonics differ", tally.instructions, tally.failures.len());
        }
    }
    let Tally { objects, instructions, with_unused_bits, halves, too_old, failures } = tally;
    let failures: Vec<String> = failures.into_values().collect();
    ensure!(failures.is_empty(), "{} mnemonics differ:\n{}", failures.len(), failures.join("\n"));
    ensure!(instructions > 0, "nothing was compared");
    Ok(format!(
        "{instructions} instructions of {objects} objects print alike ({halves} with +real-true16) and encode back, {with_unused_bits} of them \
         only with their unused bits; {too_old} objects are older than gfx8"
    ))
}

/// Whether an object is checked without `--full`. The sample has all of rocRAND, every target of the newest library,
/// and part of each other file.
fn is_sampled(file: RealFile, index: usize, object: &CodeObject) -> bool {
    let small = || object.sections().iter().all(|section| !section.is_executable() || section.size < 200_000);
    match file {
        RealFile::Rocrand | RealFile::HsaRuntime => true,
        RealFile::Bitsandbytes64 | RealFile::Bitsandbytes715 | RealFile::CupyCub => small(),
        RealFile::Rocsparse => index.is_multiple_of(13) && small(),
        RealFile::Aiter => index.is_multiple_of(60),
    }
}

impl Tally {
    fn compare(&mut self, uri: &str, object: &CodeObject, path: &Path, listing: &str) -> Result<()> {
        let (functions, ours) = (object.functions()?, lines(listing));
        // llvm-objdump assumes one wave size for the whole file, so it runs once for each size.
        let wave_size_at = |address: u64| {
            let after = functions.partition_point(|function| function.address <= address);
            functions.get(after.saturating_sub(1)).map_or(object.chip().default_wave_size(), |it| it.wave_size)
        };
        for wave_size in [WaveSize::Wave32, WaveSize::Wave64] {
            let mut unmatched: Vec<_> = ours.iter().filter(|line| wave_size_at(line.address) == wave_size).collect();
            if unmatched.is_empty() && wave_size != wave_size_at(0) {
                continue;
            }
            self.instructions += unmatched.len();
            let features = format!("+wavefrontsize{}", wave_size.lanes());
            let listing = objdump(object, path, &features);
            let theirs = lines(&listing);
            unmatched.retain(|&line| line_at(&theirs, line.address) != Some(line));
            if !unmatched.is_empty() && object.chip().generation() == Generation::Gfx12 {
                // By default LLVM cannot decode some operations on halves of registers.
                self.halves += unmatched.len();
                let listing = objdump(object, path, &(features + ",+real-true16"));
                let theirs = lines(&listing);
                unmatched.retain(|&line| line_at(&theirs, line.address) != Some(line));
            }
            let is_missing = |line: &&Line| !line.is_zero && line_at(&ours, line.address).is_none();
            for line in unmatched.into_iter().chain(theirs.iter().filter(is_missing)) {
                let [ours, theirs] =
                    [&ours, &theirs].map(|all| line_at(all, line.address).map_or("nothing", |it| it.text));
                self.fail(line.text, format!("{uri} at {:#x}: {ours} | LLVM: {theirs}", line.address));
            }
        }
        Ok(())
    }

    fn encode(&mut self, uri: &str, object: &CodeObject) -> Result<()> {
        for function in object.functions()? {
            let isa = Isa::new(object.chip(), function.wave_size)?;
            let mut distinct: Vec<_> = isa.instructions(function.code).filter_map(|(_, inst)| inst.ok()).collect();
            distinct.sort_unstable_by(|a, b| a.words().cmp(b.words()));
            for copies in distinct.chunk_by(PartialEq::eq) {
                let inst = copies[0];
                if from_parts(&inst).finish() == Ok(inst) {
                    continue;
                }
                self.with_unused_bits += copies.len();
                let encoded = inst.rebuild().finish();
                if encoded != Ok(inst) {
                    self.fail(&inst.to_string(), format!("{uri}: {inst} {:08x?} encodes as {encoded:?}", inst.words()));
                }
            }
        }
        Ok(())
    }

    fn fail(&mut self, text: &str, example: String) {
        self.failures.entry(text.split(' ').next().unwrap_or(text).to_owned()).or_insert(example);
    }
}

fn objdump(object: &CodeObject, path: &Path, features: &str) -> String {
    let chip = object.chip().name();
    // Objects of version 1 name neither their architecture nor their chip.
    Command::new(format!("llvm-objdump-{}", LlvmMc::version(chip)))
        .args(["--disassemble", "--disassemble-zeroes", "--triple=amdgcn-amd-amdhsa"])
        .args([format!("--mcpu={chip}"), format!("--mattr={features}")])
        .arg(path)
        .text()
}

/// Rebuilds the instruction from its operation, operands and modifiers, without copying any of its encoded bits.
fn from_parts(inst: &Inst) -> Builder {
    if let Some([x, y]) = inst.dual() {
        return from_parts(&x).with(from_parts(&y));
    }
    let builder = inst.isa().build(inst.op()).encoding(inst.encoding());
    let builder = inst.extension().into_iter().fold(builder, Builder::extension);
    let builder = inst.operands().fold(builder, |builder, (role, operand)| builder.operand(role, operand));
    inst.modifiers().fold(builder, |builder, (modifier, value)| builder.modifier(modifier, value))
}

#[derive(PartialEq)]
struct Line<'a> {
    address: u64,
    end: u64,
    text: &'a str,
    /// Padding between functions, which `disasm` leaves out.
    is_zero: bool,
}

/// Both listings have lines of the form `\tTEXT // ADDRESS: WORDS`.
fn lines(listing: &str) -> Vec<Line<'_>> {
    let line = |line| {
        let (text, comment) = str::strip_prefix(line, '\t')?.split_once("// ")?;
        let (address, words) = comment.split_once(':')?;
        let address = u64::from_str_radix(address, 16).ok()?;
        let is_word = |word: &&[u8; 9]| word[1..].iter().all(u8::is_ascii_hexdigit);
        let end = address + 4 * words.as_bytes().as_chunks().0.iter().take_while(is_word).count().max(1) as u64;
        let is_zero = words == " 00000000";
        Some(Line { address, end, text: text.trim_ascii_end(), is_zero })
    };
    listing.lines().filter_map(line).collect()
}

fn line_at<'l, 't>(lines: &'l [Line<'t>], address: u64) -> Option<&'l Line<'t>> {
    lines.get(lines.partition_point(|line| line.end <= address)).filter(|line| line.address <= address)
}
