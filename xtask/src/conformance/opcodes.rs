//! Every opcode of every encoding, with random operands and modifiers, against llvm-mc.

use std::collections::BTreeMap;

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
    /// For each deliberate difference of docs/instructions.md, how often it showed.
    deliberate: BTreeMap<&'static str, usize>,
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
    let Tally { valid, invalid, deliberate, failures } = tally;
    ensure!(failures.is_empty(), "{} differences:\n{}", failures.len(), failures.join("\n"));
    Ok(format!(
        "{valid} instructions print alike and encode back, {invalid} are invalid for both; deliberate: {deliberate:?}"
    ))
}

fn compare(isa: Isa, sequences: &[[u32; 6]], tally: &mut Tally) {
    let decode = |words: &[u32; 6]| isa.decode(words.map(u32::to_le_bytes).as_flattened()).ok();
    let ours: Vec<Option<Inst>> = sequences.iter().map(decode).collect();
    // What follows an invalid instruction is harmless padding, in case LLVM finds it valid and shorter.
    let inputs: Vec<&[u32]> =
        sequences.iter().zip(&ours).map(|(words, inst)| inst.as_ref().map_or(&words[..], Inst::words)).collect();
    let mc = || LlvmMc::new(isa.chip().name(), isa.wave_size() == WaveSize::Wave64);
    let mut answers = mc().disassemble(&inputs);

    let names_half = |at: &usize| {
        isa.chip().generation() == Generation::Gfx12 && ours[*at].is_some_and(|inst| inst.to_string().contains(".h"))
    };
    let halves: Vec<usize> = (0..ours.len()).filter(names_half).collect();
    let again = mc().with("-mattr=+real-true16").disassemble(&halves.iter().map(|&at| inputs[at]).collect::<Vec<_>>());
    halves.into_iter().zip(again).for_each(|(at, answer)| answers[at] = answer);

    for ((words, inst), answer) in inputs.iter().zip(ours.iter().copied()).zip(answers) {
        let text = inst.map(|inst| inst.to_string());
        let encoded = inst.map(|inst| inst.rebuild().finish());
        let problem = match inst {
            Some(inst) if text.as_ref() == Some(&answer.text) && !answer.leftovers => {
                tally.valid += 1;
                encoded
                    .filter(|encoded| *encoded != Ok(inst))
                    .map(|encoded| format!("encodes as {:x?}", encoded.map(|inst| inst.words().to_vec())))
            }
            None if is_invalid(&answer) => {
                tally.invalid += 1;
                None
            }
            _ => match deliberate(isa, words, inst, &answer) {
                Some(reason) => {
                    *tally.deliberate.entry(reason).or_default() += 1;
                    None
                }
                None => Some(format!("LLVM: {}{}", answer.text, if answer.leftovers { " and more" } else { "" })),
            },
        };
        let (chip, lanes, text) = (isa.chip().name(), isa.wave_size().lanes(), text.unwrap_or_default());
        tally.failures.extend(problem.map(|problem| format!("{chip} wave{lanes} {words:08x?} | {text} | {problem}")));
    }
}

/// LLVM prints some invalid instructions, with a complaint in a comment.
fn is_invalid(answer: &Answer) -> bool {
    answer.text.is_empty() || answer.text.contains("/*")
}

fn deliberate(isa: Isa, words: &[u32], ours: Option<Inst>, theirs: &Answer) -> Option<&'static str> {
    let _ = (isa, words, ours, theirs, Encoding::Image);
    None
}
