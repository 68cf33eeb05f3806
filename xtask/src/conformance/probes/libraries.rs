//! Checks that every kernel of a shipped library can be instrumented, with a probe at each memory access or with the
//! profile, and that LLVM's tools accept the result.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use wavetap_emu::Device;
use wavetap_isa::Chip;
use wavetap_testkit::{Compile, RealFile, Run, llvm};

use crate::conformance::Depth;
use crate::objects;

/// The probe reads the work-item ID, which forces the rewriter to give every kernel scratch and a prologue.
const PROBE: &str = "unsigned long last[1024];
    void trace(unsigned long address, unsigned site) { last[__builtin_amdgcn_workitem_id_x()] = address + site; }";

/// The size of the largest output that is disassembled, in bytes. llvm-objdump takes too long on larger ones.
const LARGEST_LISTED: u64 = 4 << 20;

#[derive(Default)]
struct Tally {
    kernels: usize,
    /// The objects that llvm-objdump has listed.
    listed: usize,
    /// How many kernels were refused for each reason. Digits are removed from the reasons, so that similar ones merge.
    refusals: BTreeMap<String, usize>,
}

/// Gives the options of `instrument` that choose what to insert, for a chip.
type Insertion = fn(Chip) -> Vec<String>;

fn probe(chip: Chip) -> Vec<String> {
    let probe = Compile::c(PROBE).gpu(chip.name()).flags(["-O2"]).path();
    [&format!("--probe={}:trace", probe.display()), "--at=memory", "--arg=address", "--arg=site"]
        .map(String::from)
        .into()
}

pub fn check(depth: Depth) -> Result<String> {
    check_libraries(depth, probe)
}

pub fn check_profile(depth: Depth) -> Result<String> {
    check_libraries(depth, |_| vec!["--tool=profile".into()])
}

fn check_libraries(depth: Depth, insertion: Insertion) -> Result<String> {
    let one_in = |sample: usize| if depth == Depth::Full { 1 } else { sample };
    let mut summary = Vec::new();
    for (file, one_in) in [(RealFile::Rocrand, one_in(3)), (RealFile::Rocsparse, one_in(71))] {
        let Tally { kernels, listed, refusals } = instrument(depth, &file.path(), insertion, one_in)?;
        ensure!(
            kernels > 0 && refusals.is_empty(),
            "of {kernels} kernels of {file:?}, these are refused: {refusals:#?}"
        );
        summary.push(format!("all {kernels} kernels of {file:?}, with {listed} objects listed by llvm-objdump"));
    }
    Ok(summary.join("; "))
}

/// Handwritten code may be refused, but must not make the command fail.
pub fn check_handwritten(depth: Depth) -> Result<String> {
    let Tally { kernels, refusals, .. } =
        instrument(depth, &RealFile::Aiter.path(), probe, if depth == Depth::Full { 1 } else { 100 })?;
    let instrumented = kernels - refusals.values().sum::<usize>();
    ensure!(instrumented > 0, "all {kernels} kernels are refused: {refusals:#?}");
    Ok(format!("{instrumented} of {kernels} kernels are instrumented; refused: {refusals:?}"))
}

fn instrument(depth: Depth, input: &Path, insertion: Insertion, one_in: usize) -> Result<Tally> {
    let (directory, mut tally, mut seen) = (tempfile::tempdir()?, Tally::default(), 0);
    let output = directory.path().join("out.hsaco");
    objects::for_each(&[input.to_owned()], |entry, object| {
        let kernels = if Device::emulates(object.chip()) { object.kernels()?.len() } else { 0 };
        seen += usize::from(kernels > 0);
        if kernels == 0 || (seen - 1) % one_in != 0 {
            return Ok(());
        }
        let mut command = depth.wavetap();
        command.args(["instrument", &entry.uri().to_string(), "--skip-refused", "-o"]).arg(&output);
        command.args(insertion(object.chip()));
        let outcome = command.outcome();
        let said = String::from_utf8_lossy(&outcome.stderr);
        // Some objects hold only kernels that are empty on their target.
        if said.contains("matches nothing") {
            return Ok(());
        }
        ensure!(outcome.status.success(), "{command:?} ended with {}: {said}", outcome.status);
        tally.kernels += kernels;
        for refusal in said.lines().filter(|line| line.contains("left unchanged")) {
            let reason = refusal.rsplit(": ").next().unwrap_or_default().replace(|it: char| it.is_ascii_digit(), "");
            *tally.refusals.entry(reason).or_default() += 1;
        }

        let expect_accepted = |command: &mut std::process::Command| {
            let outcome = command.arg(&output).outcome();
            let has_unknown = outcome.stdout.windows(9).any(|text| text == b"<unknown>");
            let said = String::from_utf8_lossy(&outcome.stderr);
            ensure!(
                outcome.status.success() && said.is_empty() && !has_unknown,
                "{command:?} on {}: {said}",
                entry.uri()
            );
            Ok(())
        };
        expect_accepted(llvm("llvm-readelf").args([
            "--headers",
            "--dynamic",
            "--relocations",
            "--symbols",
            "--notes",
        ]))?;
        if output.metadata()?.len() <= LARGEST_LISTED
            && (one_in > 1 || seen % 10 == 1)
            && !said.contains("left unchanged")
        {
            expect_accepted(llvm("llvm-objdump").args(["--disassemble", "--section=.text.wavetap"]))?;
            tally.listed += 1;
        }
        Ok(())
    })?;
    Ok(tally)
}
