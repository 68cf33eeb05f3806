//! Asks `llvm-mc` what many word sequences disassemble to, in few processes, although some of them crash it.

use std::collections::HashSet;
use std::fmt::Write;
use std::process::Command;

use wavetap_isa::{Isa, WaveSize};
use wavetap_testkit::Run;

/// `s_nop 0x7a7a` in every generation. It ends each answer.
const END: u32 = 0xbf80_7a7a;
/// `s_nop 0x7b7b`. After an instruction it shows whether a literal is taken: a missing one crashes llvm-mc.
pub const PAD: u32 = 0xbf80_7b7b;
/// No generation has this instruction.
const INVALID: u32 = 0xffff_ffff;
const BATCH: usize = 4000;
/// More answers than can be lost in llvm-mc's output buffer when it crashes.
const RETRY_BATCH: usize = 300;

/// What llvm-mc printed for one sequence.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// The first instruction; empty if it is invalid or crashed llvm-mc.
    pub text: String,
    /// The comments of `--show-encoding` and `--show-inst`.
    pub details: String,
    /// How many [`PAD`] words were left over.
    pub pads: usize,
    /// Whether other instructions followed.
    pub leftovers: bool,
}

pub struct LlvmMc {
    program: String,
    arguments: Vec<String>,
}

impl LlvmMc {
    /// The LLVM that judges a chip: 22, or 19 for those that were dropped after it.
    pub fn version(chip: &str) -> u32 {
        if matches!(chip, "gfx940" | "gfx941") { 19 } else { 22 }
    }

    pub fn of(isa: Isa) -> LlvmMc {
        LlvmMc::new(isa.chip().name(), isa.wave_size() == WaveSize::Wave64)
    }

    pub fn new(chip: &str, wave64: bool) -> LlvmMc {
        let version = LlvmMc::version(chip);
        let arguments = vec!["-triple=amdgcn-amd-amdhsa".into(), format!("-mcpu={chip}")];
        let mc = LlvmMc { program: format!("llvm-mc-{version}"), arguments };
        if wave64 { mc.with("-mattr=+wavefrontsize64") } else { mc }
    }

    pub fn with(mut self, argument: &str) -> LlvmMc {
        self.arguments.push(argument.into());
        self
    }

    pub fn program(mut self, program: Option<&str>) -> LlvmMc {
        self.program = program.map_or(self.program, String::from);
        self
    }

    /// One answer for each sequence. After a crash, a smaller batch is run again to find the sequence to skip.
    pub fn disassemble<W: AsRef<[u32]>>(&self, sequences: &[W]) -> Vec<Answer> {
        let mut answers = Vec::with_capacity(sequences.len());
        let mut crashers = HashSet::new();
        let mut is_locating_crash = false;
        while answers.len() < sequences.len() {
            let batch =
                answers.len()..sequences.len().min(answers.len() + if is_locating_crash { RETRY_BATCH } else { BATCH });
            let mut input = String::new();
            for at in batch.clone() {
                line(&mut input, if crashers.contains(&at) { &[] } else { sequences[at].as_ref() });
                line(&mut input, &[END]);
                // Warnings are not buffered, so an invalid word after each sequence shows how far llvm-mc gets.
                line(&mut input, if is_locating_crash { &[INVALID] } else { &[] });
            }
            let (output, warnings) = self.run(&["--disassemble"], &input);
            answers.extend(parse(&output));
            let crashed = answers.len() < batch.end;
            assert!(!crashed || warnings.contains("Stack dump"), "{} stopped early:\n{warnings}", self.program);
            if crashed && is_locating_crash {
                crashers.insert(batch.start + line_numbers(&warnings).max().unwrap_or(0) / 3);
            }
            is_locating_crash = crashed;
        }
        answers
    }

    /// The words of each instruction; `None` where the assembler refuses it.
    pub fn assemble(&self, texts: &[&str]) -> Vec<Option<Vec<u32>>> {
        let (output, errors) = self.run(&["--show-encoding"], &texts.join("\n"));
        let errors: String =
            errors.lines().filter(|line| line.contains("error:")).flat_map(|line| [line, "\n"]).collect();
        let refused: HashSet<usize> = line_numbers(&errors).collect();
        let mut encodings = output.lines().filter(|line| line.contains("encoding:")).map(encoding);
        let words =
            (1..=texts.len()).map(|line| (!refused.contains(&line)).then(|| encodings.next().expect("an encoding")));
        words.collect()
    }

    /// Those of `mnemonics` that the assembler knows for this chip.
    pub fn known<'a>(&self, mnemonics: &[&'a str]) -> Vec<&'a str> {
        let (_, errors) = self.run(&[], &mnemonics.join("\n"));
        let is_unknown =
            |line: &&str| line.contains("invalid instruction") || line.contains("instruction not supported");
        let errors: Vec<&str> = errors.lines().filter(is_unknown).collect();
        let unknown: HashSet<usize> = line_numbers(&errors.join("\n")).collect();
        mnemonics.iter().zip(1..).filter(|(_, line)| !unknown.contains(line)).map(|(&mnemonic, _)| mnemonic).collect()
    }

    fn run(&self, arguments: &[&str], input: &str) -> (String, String) {
        let mut command = Command::new(&self.program);
        let output =
            command.args(&self.arguments).args(arguments).env("LLVM_DISABLE_SYMBOLIZATION", "1").feed(input).outcome();
        (String::from_utf8_lossy(&output.stdout).into_owned(), String::from_utf8_lossy(&output.stderr).into_owned())
    }
}

/// The words in a comment of `--show-encoding`.
pub fn encoding(comment: &str) -> Vec<u32> {
    let list = comment.split_once("encoding: [").map_or("", |(_, rest)| rest).split(']').next().unwrap_or_default();
    let bytes: Vec<u8> =
        list.split(',').map(|byte| u8::from_str_radix(byte.trim_start_matches("0x"), 16).unwrap_or(0)).collect();
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// Brackets make llvm-mc skip the rest of the line after an error.
fn line(input: &mut String, words: &[u32]) {
    if !words.is_empty() {
        input.push('[');
        words.iter().flat_map(|word| word.to_le_bytes()).for_each(|byte| _ = write!(input, "{byte} "));
        input.push(']');
    }
    input.push('\n');
}

fn line_numbers(messages: &str) -> impl Iterator<Item = usize> {
    messages.lines().filter_map(|line| line.strip_prefix("<stdin>:")?.split(':').next()?.parse().ok())
}

fn parse(output: &str) -> Vec<Answer> {
    let mut answers = Vec::new();
    let mut answer = Answer::default();
    for line in output.lines() {
        let (text, comment) = line.split_once(';').unwrap_or((line, ""));
        match text.trim() {
            "s_nop 0x7a7a" | "s_nop 31354" => answers.push(std::mem::take(&mut answer)),
            "s_nop 0x7b7b" | "s_nop 31611" => answer.pads += 1,
            ".text" => {}
            "" if answer.text.is_empty() || answer.pads > 0 => {}
            "" => answer.details += comment,
            text if answer.text.is_empty() => (answer.text, answer.details) = (text.into(), comment.into()),
            _ => answer.leftovers = true,
        }
    }
    answers
}
