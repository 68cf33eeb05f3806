//! Rewritten code against LLVM's hazard passes. Given the same instructions, they must find nothing to add.

mod judge;
mod mir;
mod subjects;

use std::collections::HashSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use wavetap_isa::{Chip, Generation, Inst, Isa, Op, WaveSize};
use wavetap_object::CodeObject;

use super::Depth;
use mir::Listing;
use subjects::Build;

/// One chip for each set of hazards that LLVM knows.
const CHIPS: [&str; 10] =
    ["gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201"];
/// The builds of the sample, which has each hazard once. Only the first gets long branches, for its rules on them.
const SAMPLE: [&str; 10] = [
    "gfx1010 wave32",
    "gfx900 wave64",
    "gfx908 wave64",
    "gfx90a wave64",
    "gfx950 wave64",
    "gfx1030 wave64",
    "gfx1100 wave64",
    "gfx1151 wave32",
    "gfx1201 wave32",
    "gfx1201 wave64 in expert mode",
];
/// How many objections a failure shows.
const SHOWN: usize = 3;

pub fn check(depth: Depth) -> Result<String> {
    let mut builds = Vec::new();
    for name in CHIPS {
        let chip = Chip::from_name(name).context(name)?;
        for size in [WaveSize::Wave32, WaveSize::Wave64].into_iter().filter(|&size| chip.supports_wave_size(size)) {
            let build = Build { isa: Isa::new(chip, size)?, is_expert: false, depth };
            builds.push(build);
            builds.extend((chip.generation() == Generation::Gfx12).then_some(Build { is_expert: true, ..build }));
        }
    }
    builds.retain(|&build| depth == Depth::Full || SAMPLE.contains(&label(build).as_str()));
    // The first call builds the command, which the threads would otherwise wait for.
    depth.wavetap();
    let outcomes: Vec<_> = builds.par_iter().map(|&build| judge_build(build).with_context(|| label(build))).collect();
    let failures: Vec<_> =
        outcomes.iter().filter_map(|it| it.as_ref().err()).map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{} of {} builds fail\n{}", failures.len(), builds.len(), failures.join("\n"));
    let instructions: usize = outcomes.into_iter().flatten().sum();
    Ok(format!(
        "LLVM adds nothing to {instructions} instructions in {} builds, and misses each kind of wait",
        builds.len()
    ))
}

fn label(Build { isa, is_expert, .. }: Build) -> String {
    format!("{} wave{}{}", isa.chip(), isa.wave_size().lanes(), if is_expert { " in expert mode" } else { "" })
}

/// Returns the number of instructions in the copies.
fn judge_build(build: Build) -> Result<usize> {
    let (mut copies, mut originals, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for subject in build.subjects(build.depth == Depth::Full || label(build) == SAMPLE[0])? {
        copies.extend(listings(build, &subject.rewritten, ".text.wavetap", &subject.name)?);
        if seen.insert(subject.original.clone()) {
            originals.extend(listings(build, &fs::read(&subject.original)?, ".text", "the original")?);
        }
    }
    let (count, sound) = (copies.len(), copies.len() + originals.len());
    // The originals show that the judge accepts what LLVM wrote itself, and the damaged copies that it can object.
    let memtrace = copies.iter().find(|copy| copy.name == "straight (--tool=memtrace)").context("no memtrace")?;
    let victims = [&copies[0], memtrace];
    let damaged = kinds_of_wait(build.isa).iter().flat_map(|kind| victims.map(|it| without(kind, it))).collect();
    let all = [copies, originals, damaged].concat();
    let objections = judge::objections(build.isa, &all)?;

    let faults: Vec<_> = objections.iter().filter(|objection| objection.listing < sound).collect();
    let shown: String = faults.iter().take(SHOWN).map(|objection| objection.describe(&all)).collect();
    ensure!(faults.is_empty(), "{} objections, such as in\n{shown}", faults.len());
    for (number, (kind, _)) in kinds_of_wait(build.isa).iter().enumerate() {
        let is_missed = objections.iter().any(|objection| (objection.listing - sound) / 2 == number);
        ensure!(is_missed, "the judge accepts code without its {kind}");
    }
    Ok(all[..count].iter().map(|listing| listing.code.len()).sum())
}

/// The functions in one section of a code object.
fn listings(build: Build, bytes: &[u8], section: &str, subject: &str) -> Result<Vec<Listing>> {
    let (object, mut found) = (CodeObject::parse(bytes)?, Vec::new());
    for function in object.functions()?.into_iter().filter(|it| object.sections()[it.section].name == section) {
        let step = |(offset, inst): (usize, Result<Inst, _>)| anyhow::Ok((function.address + offset as u64, inst?));
        let code = build.isa.instructions(function.code).map(step).collect::<Result<_>>()?;
        let name = format!("{} ({subject})", function.name);
        found.push(Listing { name, is_kernel: function.is_kernel, is_expert: build.is_expert, code });
    }
    ensure!(!found.is_empty(), "{subject} has no function in {section}");
    Ok(found)
}

/// A name for some instructions, and how to tell them.
type KindOfWait = (&'static str, fn(&Inst) -> bool);

/// The kinds of wait that the judge must miss.
fn kinds_of_wait(isa: Isa) -> &'static [KindOfWait] {
    const KINDS: [KindOfWait; 2] = [
        ("waits for loads", |inst| !inst.waits().is_empty()),
        ("padding", |inst| matches!(inst.op(), Op::SNop | Op::SWaitcntDepctr)),
    ];
    // LLVM asks for almost no padding on gfx103x, nor in a wave32 of gfx11.
    let needs_none =
        matches!((isa.chip().version(), isa.wave_size()), ((10, 3, _), _) | ((11, _, _), WaveSize::Wave32));
    if needs_none { &KINDS[..1] } else { &KINDS }
}

fn without((_, is_removed): &KindOfWait, listing: &Listing) -> Listing {
    Listing { code: listing.code.iter().filter(|step| !is_removed(&step.1)).copied().collect(), ..listing.clone() }
}
