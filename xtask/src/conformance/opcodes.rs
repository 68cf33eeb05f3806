//! Compares every opcode of every encoding, with random operands and modifiers, with llvm-mc.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use wavetap_isa::{Encoding, Generation, Inst, Isa, Modifier, NumberType, Op, Operand, Reg, Role};

use super::Depth;
use crate::isa::llvm_mc::{Answer, LlvmMc};
use crate::isa::sweep;

#[derive(Default)]
struct Tally {
    valid: usize,
    invalid: usize,
    /// Cases in which LLVM's disassembler differs from wavetap, but LLVM's own assembler contradicts it.
    overruled: usize,
    deliberate: usize,
    /// Cases that were compared with LLVM's `+real-true16` feature on, which gfx12's 16-bit operations need.
    halves: usize,
    failures: Vec<String>,
}

pub fn check(depth: Depth) -> Result<String> {
    let mut tally = Tally::default();
    for (isa, sequences) in sweep::all(depth)? {
        compare(isa, &sequences, &mut tally);
    }
    let Tally { valid, invalid, overruled, deliberate, halves, failures } = tally;
    ensure!(failures.is_empty(), "{} differences:\n{}", failures.len(), failures.join("\n"));
    Ok(format!(
        "{valid} instructions print alike and encode back ({halves} judged with +real-true16), {invalid} are invalid \
         for both; LLVM's assembler contradicts its disassembler on {overruled}, and {deliberate} differ on purpose"
    ))
}

fn compare(isa: Isa, sequences: &[sweep::Words], tally: &mut Tally) {
    let ours: Vec<Option<Inst>> = sequences.iter().map(|words| sweep::decode(isa, words)).collect();
    // If wavetap rejects a sequence, LLVM gets all of it. The trailing words are harmless if LLVM decodes fewer.
    let inputs: Vec<&[u32]> =
        sequences.iter().zip(&ours).map(|(words, inst)| inst.as_ref().map_or(&words[..], Inst::words)).collect();
    let mc = || LlvmMc::of(isa);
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

    // Where wavetap and LLVM's disassembler differ, LLVM's assembler decides. It skips empty lines, so those become `?`
    // to keep the answers in step.
    let disputed: Vec<usize> = (0..ours.len()).filter(|&at| differs(at, &answers)).collect();
    let assemble = |text: &dyn Fn(usize) -> String| {
        let texts: Vec<String> = disputed.iter().map(|&at| text(at)).collect();
        mc().assemble(&texts.iter().map(|text| if text.is_empty() { "?" } else { text }).collect::<Vec<_>>())
    };
    let theirs_back = assemble(&|at| answers[at].text.clone());
    let ours_back = assemble(&|at| ours[at].map(|inst| inst.to_string()).unwrap_or_default());
    let mut overruled = HashSet::new();
    for ((&at, theirs_back), ours_back) in disputed.iter().zip(theirs_back).zip(ours_back) {
        let gives = |words: Option<Vec<u32>>, inst: Inst| {
            let back = words.and_then(|words| sweep::decode(isa, &words));
            back.is_some_and(|back| back.rebuild().unused_bits(inst.unused_bits()).finish() == Ok(inst))
        };
        let is_overruled = match ours[at] {
            None => theirs_back.is_none_or(|words| !inputs[at].starts_with(&words)),
            Some(inst) if gives(theirs_back, inst) => false,
            // Images and DPP have so many variants that LLVM prints some as a similar one, which does not assemble back
            // to these bytes either.
            Some(inst) if inst.encoding() == Encoding::Image || inst.extension().is_some() => {
                !is_invalid(&answers[at]) || answers[at].text.contains("dpp_ctrl value") || gives(ours_back, inst)
            }
            Some(inst) => gives(ours_back, inst),
        };
        overruled.extend(is_overruled.then_some(at));
    }

    for (at, answer) in answers.iter().enumerate() {
        let text = ours[at].map(|inst| inst.to_string()).unwrap_or_default();
        let problem = match ours[at] {
            _ if overruled.contains(&at) => {
                tally.overruled += 1;
                None
            }
            inst if (differs(at, &answers) || answer.leftovers) && is_deliberate(inst, &answer.text) => {
                tally.deliberate += 1;
                None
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

/// Whether this is one of the intended differences from LLVM that `docs/reference/disasm.md` lists.
fn is_deliberate(ours: Option<Inst>, theirs: &str) -> bool {
    let Some(inst) = ours else {
        let last_register = |run: &str| run.split(']').next()?.split_once(':')?.1.parse::<u32>().ok();
        return theirs.split("v[").skip(1).filter_map(last_register).any(|last| last > 255)
            || theirs.contains("_e64 ") && theirs.contains("lit64(")
            || theirs.starts_with("image_atomic_cmpswap") && theirs.contains("dmask:0x1 ");
    };
    let samples_msaa = inst.operand(Role::Sampler).is_some() && inst.modifier(Modifier::Dim) >= 6;
    let returns_agprs = inst.op().source_type().or(inst.atomic().map(|atomic| atomic.ty)) == Some(NumberType::F64)
        && inst.writes().iter().any(|reg| matches!(reg, Reg::Agpr(_)));
    match inst.op() {
        Op::VNop => inst.extension().is_some(),
        Op::VCvtPkFp8F16 | Op::VCvtPkBf8F16 => {
            matches!(inst.operand(Role::Src0), Some(Operand::Float(_) | Operand::Literal(_)))
        }
        _ => theirs.is_empty() && (samples_msaa || returns_agprs && inst.modifier(Modifier::Sc1) != 0),
    }
}
