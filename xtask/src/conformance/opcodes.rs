//! Every opcode of every encoding, with random operands and modifiers, against llvm-mc.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use wavetap_isa::{Chip, Encoding, Generation, Inst, Isa, WaveSize};
use wavetap_isa_spec::Description;

use super::Depth;
use crate::isa::llvm_mc::{Answer, LlvmMc};
use crate::isa::{description_folder, sweep};

#[derive(Default)]
struct Tally {
    valid: usize,
    invalid: usize,
    /// LLVM prints a text, which its own assembler refuses or turns into other bytes.
    unassemblable: usize,
    /// Judged by LLVM's other set of 16-bit operations for gfx12.
    halves: usize,
    failures: Vec<String>,
}

pub fn check(depth: Depth) -> Result<String> {
    let description = Description::read(&description_folder())?;
    let (columns, samples) = match depth {
        Depth::Sample => ("gfx803,gfx90a,gfx950,gfx1030,gfx1100,gfx1200,gfx1250", 2),
        Depth::Full => ("gfx8..", 16),
    };
    let columns = std::env::var("WAVETAP_COLUMNS").unwrap_or_else(|_| columns.into());
    let mut tally = Tally::default();
    for column in description.columns.parse(&columns)?.iter() {
        let chip =
            Chip::from_name(&description.columns.0[column].chips[0]).context("a column names an unknown chip")?;
        for wave in [WaveSize::Wave32, WaveSize::Wave64].into_iter().filter(|&wave| chip.supports_wave_size(wave)) {
            let samples = if wave == chip.default_wave_size() { samples } else { samples / 2 };
            let mut rng = fastrand::Rng::with_seed(column as u64 * 100 + u64::from(wave.lanes()));
            let words = sweep::instructions(&description, column, wave.lanes(), samples, &mut rng);
            compare(Isa::new(chip, wave)?, &words, &mut tally);
        }
    }
    let Tally { valid, invalid, unassemblable, halves, failures } = tally;
    ensure!(failures.is_empty(), "{} differences:\n{}", failures.len(), failures.join("\n"));
    Ok(format!(
        "{valid} instructions print alike and encode back, {invalid} are invalid for both; {unassemblable} more that LLVM prints but cannot assemble back; {halves} judged with +real-true16"
    ))
}

fn compare(isa: Isa, sequences: &[[u32; 6]], tally: &mut Tally) {
    let decode = |words: &[u32]| isa.decode(&words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>()).ok();
    let ours: Vec<Option<Inst>> = sequences.iter().map(|words| decode(words)).collect();
    // What follows an invalid instruction is harmless padding, in case LLVM finds it valid and shorter.
    let inputs: Vec<&[u32]> =
        sequences.iter().zip(&ours).map(|(words, inst)| inst.as_ref().map_or(&words[..], Inst::words)).collect();
    let mc = || LlvmMc::new(isa.chip().name(), isa.wave_size() == WaveSize::Wave64);
    let mut answers = mc().disassemble(&inputs);

    // For gfx12, LLVM has a second set of 16-bit operations, which name the halves of their registers.
    let has_halves = |inst: Inst| inst.operands().any(|(role, _)| inst.is_half(role));
    let differs = |at: usize, answers: &[Answer]| {
        ours[at].map_or(!is_invalid(&answers[at]), |inst| inst.to_string() != answers[at].text)
    };
    let gfx12 = isa.chip().generation() == Generation::Gfx12;
    let halves: Vec<usize> =
        (0..ours.len()).filter(|&at| gfx12 && ours[at].is_some_and(has_halves) && differs(at, &answers)).collect();
    let again = mc().with("-mattr=+real-true16").disassemble(&halves.iter().map(|&at| inputs[at]).collect::<Vec<_>>());
    for (at, mut answer) in halves.into_iter().zip(again) {
        if is_invalid(&answers[at]) && ours[at].is_some_and(|inst| inst.to_string() == answer.text.replace(".l", "")) {
            answer.text = answer.text.replace(".l", "");
        }
        answers[at] = answer;
        tally.halves += 1;
    }

    // LLVM's disassembler accepts more than its assembler does.
    let disputed: Vec<usize> = (0..ours.len())
        .filter(|&at| {
            differs(at, &answers) && (!is_invalid(&answers[at]) || answers[at].text.contains("dpp_ctrl value"))
        })
        .collect();
    let assembled = mc().assemble(&disputed.iter().map(|&at| answers[at].text.as_str()).collect::<Vec<_>>());
    let is_excused = |(at, words): &(usize, Option<Vec<u32>>)| match (ours[*at], words) {
        (None, words) => words.as_ref().is_none_or(|words| !inputs[*at].starts_with(words)),
        (Some(inst), _) if inst.encoding() != Encoding::Image && inst.extension().is_none() => false,
        (Some(inst), words) => {
            words.as_ref().and_then(|words| decode(words)).is_none_or(|back| back.to_string() != inst.to_string())
        }
    };
    let unassemblable: HashSet<usize> =
        disputed.into_iter().zip(assembled).filter(is_excused).map(|(at, _)| at).collect();

    for (at, answer) in answers.iter().enumerate() {
        let text = ours[at].map(|inst| inst.to_string()).unwrap_or_default();
        let problem = match ours[at] {
            _ if unassemblable.contains(&at) => {
                tally.unassemblable += 1;
                std::env::var_os("SHOW").map(|_| format!("LLVM: {}", answer.text))
            }
            Some(_) if text != answer.text || answer.leftovers => Some(format!("LLVM: {}", answer.text)),
            Some(inst) => {
                tally.valid += 1;
                let encoded = inst.rebuild().finish().map(|encoded| encoded.words().to_vec());
                (encoded.as_deref() != Ok(inst.words())).then(|| format!("encodes as {encoded:08x?}"))
            }
            None if is_invalid(answer) => {
                tally.invalid += 1;
                None
            }
            None => Some(format!("LLVM: {}", answer.text)),
        };
        let (chip, lanes, words) = (isa.chip().name(), isa.wave_size().lanes(), inputs[at]);
        tally.failures.extend(problem.map(|problem| format!("{chip} wave{lanes} {words:08x?} | {text} | {problem}")));
    }
}

/// LLVM prints some invalid instructions, with a complaint in a comment.
fn is_invalid(answer: &Answer) -> bool {
    answer.text.is_empty() || answer.text.contains("/*")
}
