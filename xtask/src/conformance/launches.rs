//! Shipped kernels, launched with made-up arguments. Their results mean nothing, and many leave their buffers. But
//! none may meet an instruction that the emulator refuses, and every tier must do what the reference does.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, ensure};
use wavetap_emu::{Device, Host, Tier};
use wavetap_findings::{Finding, Kind};
use wavetap_launch::{Client, Launch};
use wavetap_object::{ArgumentKind, Kernel, demangle};
use wavetap_runtime::Options;
use wavetap_runtime::job::{Job, Request};
use wavetap_runtime::modules::Code;
use wavetap_testkit::{KnownLaunch, RealFile, Run};

use super::Depth;
use crate::objects;

/// The files, and how many of their kernels go by for each one that a full run launches.
const FILES: [(RealFile, usize); 5] = [
    (RealFile::Rocrand, 1),
    (RealFile::Rocsparse, 29),
    (RealFile::Bitsandbytes64, 3),
    (RealFile::Bitsandbytes715, 3),
    (RealFile::CupyCub, 7),
];
const SAMPLE_STRIDE: usize = 41;

/// Pauses a launch after a fixed amount of work, so that two runs stop at the same place.
struct PauseAfterFixedWork(AtomicU32);

impl Client for PauseAfterFixedWork {}

impl Host for PauseAfterFixedWork {
    fn should_pause(&self) -> bool {
        self.0.fetch_add(1, Ordering::Relaxed) >= 5
    }
}

struct Outcome {
    has_faulted: bool,
    report: String,
    instructions: u64,
    buffers: Vec<u8>,
}

/// The package is too large for the command's own tests, which have the other known launches.
pub fn check_handwritten(depth: Depth) -> Result<String> {
    for known in ["gfx942", "gfx950"].map(KnownLaunch::handwritten) {
        depth.wavetap().arg("launch").arg(&known.input).args(known.arguments()).bytes();
        known.assert_result();
    }
    Ok("AITER's bfloat16 matrix product is exact on gfx942 and gfx950".into())
}

pub fn check(depth: Depth) -> Result<String> {
    // These are valid indices of 32 and of 64 bits.
    let data: Vec<u8> = (0..1u64 << 15).flat_map(|number| (number / 4).to_le_bytes()).collect();
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, data)?;
    let (mut endings, mut failures, mut instructions) = ([0; 2], Vec::new(), 0);
    for (real, stride) in FILES {
        let (stride, mut seen) = (if depth == Depth::Full { stride } else { stride * SAMPLE_STRIDE }, 0);
        objects::for_each(&[real.path()], |entry, object| {
            for kernel in if Device::emulates(object.chip()) { object.kernels()? } else { Vec::new() } {
                seen += 1;
                if seen % stride != 0 {
                    continue;
                }
                match compare(&Job::new(Code::of_entry(entry.clone())?, request(&kernel, file.path())?)) {
                    Ok(outcome) => {
                        endings[usize::from(outcome.has_faulted)] += 1;
                        instructions += outcome.instructions;
                    }
                    Err(error) => failures.push(format!("{} {}: {error:#}", object.target(), demangle(&kernel.name))),
                }
            }
            Ok(())
        })?;
    }
    ensure!(failures.is_empty(), "{} kernels failed:\n{}", failures.len(), failures.join("\n"));
    let [ran, faulted] = endings;
    ensure!(ran > faulted, "only {ran} kernels ran without a fault, and {faulted} did not");
    Ok(format!(
        "{} kernels run alike in every tier, and pass --strict, for {instructions} wave instructions; \
         {faulted} of them up to a fault that their arguments cause",
        ran + faulted
    ))
}

fn request(kernel: &Kernel, data: &Path) -> Result<Request> {
    let mut arguments = Vec::new();
    for argument in kernel.arguments()?.iter().filter(|argument| !argument.kind.is_hidden()) {
        let text = match (argument.kind, argument.size) {
            (ArgumentKind::GlobalBuffer, _) => format!("io:{}:-", data.display()),
            (_, size @ (4 | 8)) => format!("u{}:96", 8 * size),
            (_, size) => format!("bytes:{}", "00".repeat(size as usize)),
        };
        arguments.push(text.parse()?);
    }
    let block = kernel.metadata.max_flat_workgroup_size.unwrap_or(256).min(256);
    let mut request = Request::new(kernel.name.clone(), [96, 1, 1], [block, 1, 1], arguments);
    request.block = kernel.metadata.required_workgroup_size.unwrap_or(request.block);
    Ok(request)
}

fn compare(job: &Job) -> Result<Outcome> {
    let run = |tier, strict| {
        let mut options = Options::default();
        (options.threads, options.tier, options.strict) = (Some(std::num::NonZeroUsize::MIN), Some(tier), strict);
        launch(job, options)
    };
    let reference = run(Tier::Reference, false)?;
    for tier in Tier::available().skip(1) {
        let found = run(tier, false)?;
        ensure!(found.report == reference.report, "{tier}: {}\nreference: {}", found.report, reference.report);
        ensure!(found.instructions == reference.instructions, "{tier}: the counts of instructions differ");
        ensure!(found.buffers == reference.buffers, "{tier}: the buffers differ");
    }
    run(Tier::fastest(), true)?;
    Ok(reference)
}

fn launch(job: &Job, options: Options) -> Result<Outcome> {
    let outcome = Launch::prepare(job, options, &())?.run(&PauseAfterFixedWork(0.into()), &mut std::io::sink())?;
    let ending = outcome.findings.iter().last().filter(|_| !outcome.has_finished);
    let report = ending.map_or("it finishes".into(), Finding::to_string);
    let fault = ending.filter(|finding| finding.kind != Kind::Interrupted);
    // Made-up arguments can lead outside a buffer. They cannot make a stack overflow or a jump go astray, and the
    // finding for those has no address.
    let is_excused = |finding: &Finding| match finding.kind {
        Kind::MemoryFault => finding.fault_address.is_some(),
        kind => matches!(kind, Kind::OutOfBounds | Kind::Trap | Kind::Deadlock),
    };
    ensure!(fault.is_none_or(is_excused), "{report}");
    let buffers = outcome.outputs()?.iter().map(|output| output.bytes()).collect::<Vec<_>>().concat();
    Ok(Outcome { has_faulted: fault.is_some(), report, instructions: outcome.stats.wave_instructions, buffers })
}
