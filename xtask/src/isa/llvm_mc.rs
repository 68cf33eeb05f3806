//! Asks `llvm-mc` what many word sequences disassemble to, in few processes, although some of them crash it.

use std::fmt::Write;
use std::process::Command;

use wavetap_testkit::Run;

/// `s_nop 0x7a7a` in every generation. It ends each answer.
const END: u32 = 0xbf80_7a7a;
/// `s_nop 0x7b7b`. After an instruction it shows whether a literal is taken: a missing one crashes llvm-mc.
pub const PAD: u32 = 0xbf80_7b7b;
/// No generation has this instruction.
const INVALID: u32 = 0xffff_ffff;
const BATCH: usize = 4000;
/// More answers than can be lost in llvm-mc's output buffer when it crashes.
const LOST: usize = 400;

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
    /// LLVM 22, or 19 for the chips that were dropped after it.
    pub fn new(chip: &str, wave64: bool) -> LlvmMc {
        let version = if matches!(chip, "gfx940" | "gfx941") { 19 } else { 22 };
        let arguments = vec!["--disassemble".into(), "-triple=amdgcn-amd-amdhsa".into(), format!("-mcpu={chip}")];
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

    pub fn disassemble<W: AsRef<[u32]>>(&self, sequences: &[W]) -> Vec<Answer> {
        let mut answers = Vec::with_capacity(sequences.len());
        let mut crashes_at = None;
        while answers.len() < sequences.len() {
            let start = answers.len();
            let batch = start..sequences.len().min(start + BATCH);
            let input = batch.clone().map(|at| if crashes_at == Some(at) { &[][..] } else { sequences[at].as_ref() });
            let (stdout, _) = self.run(input, END);
            answers.extend(parse(&stdout));
            if answers.len() < batch.end {
                // Warnings are not buffered, so an invalid word after each sequence shows how far it gets.
                let from = answers.len();
                let rest = from..batch.end.min(from + LOST);
                let input = rest.map(|at| if crashes_at == Some(at) { &[][..] } else { sequences[at].as_ref() });
                let (stdout, stderr) = self.run(input, INVALID);
                let lines =
                    stderr.lines().filter_map(|line| line.strip_prefix("<stdin>:")?.split(':').next()?.parse().ok());
                let culprit = from + lines.max().unwrap_or(0usize) / 2;
                assert!(stderr.contains("Stack dump"), "{} stopped without a crash:\n{stdout}{stderr}", self.program);
                if crashes_at.is_some_and(|earlier| earlier >= from) {
                    // Two crashes within one buffer: finish what lies before the second.
                    let input =
                        (from..culprit).map(|at| if crashes_at == Some(at) { &[][..] } else { sequences[at].as_ref() });
                    answers.extend(parse(&self.run(input, END).0));
                }
                crashes_at = Some(culprit);
            }
        }
        answers
    }

    fn run<'a>(&self, sequences: impl Iterator<Item = &'a [u32]>, separator: u32) -> (String, String) {
        let mut input = String::new();
        for words in sequences {
            for line in [words, &[separator]] {
                if !line.is_empty() {
                    input.push('[');
                    line.iter().flat_map(|word| word.to_le_bytes()).for_each(|byte| _ = write!(input, "{byte} "));
                    input.push(']');
                }
                input.push('\n');
            }
        }
        let mut command = Command::new(&self.program);
        let output = command.args(&self.arguments).env("LLVM_DISABLE_SYMBOLIZATION", "1").feed(input).outcome();
        (String::from_utf8_lossy(&output.stdout).into_owned(), String::from_utf8_lossy(&output.stderr).into_owned())
    }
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
