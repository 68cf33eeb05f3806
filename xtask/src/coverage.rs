//! `cargo xtask coverage`: lists the operations that occur in real files but that the emulator does not implement.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use wavetap_emu::Device;
use wavetap_isa::{Encoding, Flow, Inst, Isa, Modifier, Op, Operand, Role};
use wavetap_object::CodeObject;
use wavetap_testkit::RealFile;

use crate::conformance::Depth;
use crate::objects;

/// List, by target, the operations that occur in real files but are not emulated
#[derive(clap::Args)]
pub struct Options {
    /// Files or directories with GPU code [default: all the real files that the tests use]
    inputs: Vec<PathBuf>,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let inputs = if self.inputs.is_empty() { RealFile::ALL.map(RealFile::path).into() } else { self.inputs };
        let survey = Survey::of(&inputs)?;
        println!("{:<16} {:>7} {:>12} {:>10}  not emulated", "target", "objects", "instructions", "operations");
        for (chip, tally) in &survey.emulated {
            let missing: Vec<_> = tally.missing().map(|(name, count)| format!("{name} ({count})")).collect();
            let missing = if missing.is_empty() { "none".to_owned() } else { missing.join(", ") };
            println!(
                "{chip:<16} {:>7} {:>12} {:>10}  {missing}",
                tally.objects,
                tally.instructions(),
                tally.uses.len()
            );
        }
        let others: Vec<_> = survey.others.iter().map(|(chip, objects)| format!("{chip} ({objects})")).collect();
        if !others.is_empty() {
            println!("\nObjects for targets that are not emulated: {}", others.join(", "));
        }
        Ok(())
    }
}

/// The conformance check: every operation in the real files is emulated, apart from image operations.
pub fn check(depth: Depth) -> Result<String> {
    let sample = [RealFile::Rocrand, RealFile::HsaRuntime, RealFile::Bitsandbytes715, RealFile::Aiter];
    let files = if depth == Depth::Full { &RealFile::ALL[..] } else { &sample };
    let survey = Survey::of(&files.iter().map(|file| file.path()).collect::<Vec<_>>())?;
    for (chip, tally) in &survey.emulated {
        let missing: Vec<_> =
            tally.missing().map(|(name, _)| name).filter(|name| !name.starts_with("image_")).collect();
        ensure!(missing.is_empty(), "{chip} code uses {}, which the emulator lacks", missing.join(", "));
    }
    let instructions: u64 = survey.emulated.values().map(Tally::instructions).sum();
    ensure!(instructions > 0, "the files hold no code for an emulated target");
    Ok(format!("{instructions} instructions for {} targets are emulated, images aside", survey.emulated.len()))
}

#[derive(Default)]
struct Survey {
    emulated: BTreeMap<&'static str, Tally>,
    /// The number of objects for each target that is not emulated.
    others: BTreeMap<&'static str, u64>,
}

#[derive(Default)]
struct Tally {
    objects: u64,
    /// For each operation, how often it occurs in a form that is emulated and in one that is not.
    uses: BTreeMap<&'static str, [u64; 2]>,
}

impl Tally {
    fn instructions(&self) -> u64 {
        self.uses.values().flatten().sum()
    }

    fn missing(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.uses.iter().map(|(&name, &[_, missing])| (name, missing)).filter(|&(_, missing)| missing > 0)
    }
}

impl Survey {
    fn of(inputs: &[PathBuf]) -> Result<Self> {
        let mut survey = Self::default();
        objects::for_each(inputs, |_, object| survey.add(object))?;
        Ok(survey)
    }

    fn add(&mut self, object: &CodeObject) -> Result<()> {
        let chip = object.chip();
        if !Device::emulates(chip) {
            *self.others.entry(chip.name()).or_default() += 1;
            return Ok(());
        }
        let tally = self.emulated.entry(chip.name()).or_default();
        tally.objects += 1;
        let mut forms = HashMap::new();
        for function in object.functions()? {
            for (_, decoded) in Isa::new(chip, function.wave_size)?.instructions(function.code) {
                match decoded {
                    Ok(inst) if is_padding(&inst) => {}
                    Ok(inst) => forms.entry(form(&inst)).or_insert((inst, 0)).1 += 1,
                    Err(_) => tally.uses.entry("words that do not decode").or_default()[1] += 1,
                }
            }
        }
        for (inst, count) in forms.into_values() {
            #[expect(clippy::disallowed_methods, reason = "the survey lists operations by name")]
            let name = inst.op().name();
            tally.uses.entry(name).or_default()[usize::from(!Device::can_execute(&inst))] += count;
        }
        Ok(())
    }
}

fn is_padding(inst: &Inst) -> bool {
    matches!(inst.op(), Op::SCodeEnd | Op::VIllegal)
}

/// The parts of an instruction that decide whether it is emulated. The emulator is asked once for each such form.
fn form(inst: &Inst) -> (Op, Encoding, i32) {
    let detail = match inst.encoding() {
        // The immediate names a message or a hardware register.
        Encoding::Sopp | Encoding::Sopk if inst.flow() == Flow::Next => match inst.operand(Role::Imm) {
            Some(Operand::Imm(bits)) => bits as i32,
            _ => 0,
        },
        Encoding::Ds => inst.modifier(Modifier::Gds),
        Encoding::Buffer => inst.modifier(Modifier::Lds) + 2 * inst.modifier(Modifier::Tfe),
        Encoding::Vopd => inst.dual().map_or(0, |[_, second]| second.op() as i32),
        _ => inst.extension().map_or(0, |extension| extension as i32 + 1),
    };
    (inst.op(), inst.encoding(), detail)
}
