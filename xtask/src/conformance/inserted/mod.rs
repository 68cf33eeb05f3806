//! Checks rewritten code with LLVM's hazard passes, which must find no wait or padding to add to it.

mod cases;
mod mir;
mod passes;

use std::collections::HashSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use wavetap_isa::{Chip, Generation, Inst, Isa, Op, WaveSize};
use wavetap_object::CodeObject;

use super::Depth;
use cases::Build;
use mir::Listing;

/// One chip for each set of hazards that LLVM knows.
const CHIPS: [&str; 10] =
    ["gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201"];
/// The builds that run without `--full`. Together they cover every hazard. Only the first also gets the kernel with
/// long branches, because gfx1010 has hazards that involve branches.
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
/// How many of LLVM's additions a failure message shows.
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
    // The first call builds `wavetap`. Do that here, so that the threads below do not all wait for it.
    depth.wavetap();
    let outcomes: Vec<_> = builds.par_iter().map(|&build| check_build(build).with_context(|| label(build))).collect();
    let failures: Vec<_> =
        outcomes.iter().filter_map(|it| it.as_ref().err()).map(|error| format!("{error:#}")).collect();
    ensure!(failures.is_empty(), "{} of {} builds fail\n{}", failures.len(), builds.len(), failures.join("\n"));
    let instructions: usize = outcomes.into_iter().flatten().sum();
    Ok(format!(
        "LLVM adds nothing to {instructions} instructions in {} builds, and notices when any kind of wait is removed",
        builds.len()
    ))
}

fn label(Build { isa, is_expert, .. }: Build) -> String {
    format!("{} wave{}{}", isa.chip(), isa.wave_size().lanes(), if is_expert { " in expert mode" } else { "" })
}

/// Checks one build, and returns the number of rewritten instructions that were checked.
fn check_build(build: Build) -> Result<usize> {
    let (mut copies, mut originals, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for case in build.cases(build.depth == Depth::Full || label(build) == SAMPLE[0])? {
        copies.extend(listings(build, &case.rewritten, ".text.wavetap", &case.name)?);
        if seen.insert(case.original.clone()) {
            originals.extend(listings(build, &fs::read(&case.original)?, ".text", "the original")?);
        }
    }
    let (count, undamaged) = (copies.len(), copies.len() + originals.len());
    // Two controls: LLVM must add nothing to its own original code, and must add to copies whose waits are removed.
    let memtrace = copies.iter().find(|copy| copy.name == "straight (--tool=memtrace)").context("no memtrace")?;
    let to_damage = [&copies[0], memtrace];
    let damaged = kinds_of_wait(build.isa).iter().flat_map(|kind| to_damage.map(|it| without(kind, it))).collect();
    let all = [copies, originals, damaged].concat();
    let additions = passes::additions(build.isa, &all)?;

    let faults: Vec<_> = additions.iter().filter(|addition| addition.listing < undamaged).collect();
    let shown: String = faults.iter().take(SHOWN).map(|addition| addition.describe(&all)).collect();
    ensure!(faults.is_empty(), "LLVM adds {} waits or no-ops, such as in\n{shown}", faults.len());
    for (number, (kind, _)) in kinds_of_wait(build.isa).iter().enumerate() {
        let is_noticed = additions.iter().any(|addition| (addition.listing - undamaged) / 2 == number);
        ensure!(is_noticed, "LLVM accepts code without its {kind}");
    }
    Ok(all[..count].iter().map(|listing| listing.code.len()).sum())
}

/// The functions in one section of a code object.
fn listings(build: Build, bytes: &[u8], section: &str, case: &str) -> Result<Vec<Listing>> {
    let (object, mut found) = (CodeObject::parse(bytes)?, Vec::new());
    for function in object.functions()?.into_iter().filter(|it| object.sections()[it.section].name == section) {
        let step = |(offset, inst): (usize, Result<Inst, _>)| anyhow::Ok((function.address + offset as u64, inst?));
        let code = build.isa.instructions(function.code).map(step).collect::<Result<_>>()?;
        let name = format!("{} ({case})", function.name);
        found.push(Listing { name, is_kernel: function.is_kernel, is_expert: build.is_expert, code });
    }
    ensure!(!found.is_empty(), "{case} has no function in {section}");
    Ok(found)
}

/// The name of a kind of wait, and a predicate that recognises its instructions.
type KindOfWait = (&'static str, fn(&Inst) -> bool);

/// The kinds of wait whose removal LLVM must notice on this chip.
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
