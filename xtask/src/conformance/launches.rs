//! Shipped kernels, launched with made-up arguments. Their results mean nothing, and many leave their buffers. But
//! none may meet an instruction that the emulator refuses, and the fast paths must do what the plain ones do.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, ensure};
use wavetap_emu::{Device, FaultKind, Host, Options};
use wavetap_launch::{Error, Request, Session};
use wavetap_object::{ArgumentKind, CodeObject, Kernel, demangle};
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
struct Patience(AtomicU32);

impl Host for Patience {
    fn should_pause(&self) -> bool {
        self.0.fetch_add(1, Ordering::Relaxed) >= 5
    }
}

struct Outcome {
    fault: Option<FaultKind>,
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
        objects::for_each(&[real.path()], |_, object| {
            for kernel in if Device::emulates(object.chip()) { object.kernels()? } else { Vec::new() } {
                seen += 1;
                if seen % stride != 0 {
                    continue;
                }
                match compare(object, &request(&kernel, file.path())?) {
                    Ok(outcome) => {
                        endings[usize::from(outcome.fault.is_some())] += 1;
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
        "{} kernels run alike with and without fast paths, and pass --strict, for {instructions} wave instructions; \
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

fn compare(object: &CodeObject, request: &Request) -> Result<Outcome> {
    let [fast, plain, strict] = [(true, false), (false, false), (true, true)].map(|(host_vectors, strict)| {
        let mut options = Options::default();
        (options.threads, options.host_vectors, options.strict) = (std::num::NonZeroUsize::MIN, host_vectors, strict);
        launch(object, request, options)
    });
    let (fast, plain, _) = (fast?, plain?, strict?);
    ensure!(fast.report == plain.report, "{}\nbut without fast paths, {}", fast.report, plain.report);
    ensure!(fast.instructions == plain.instructions, "the counts of instructions differ");
    // Which of two NaNs an operation passes on is left open.
    let value = |dword: &[u8; 4]| Some(*dword).filter(|&dword| !f32::from_le_bytes(dword).is_nan());
    let [found, expected] = [&fast, &plain].map(|outcome| outcome.buffers.as_chunks().0.iter().map(value));
    ensure!(found.eq(expected), "the buffers differ");
    Ok(fast)
}

fn launch(object: &CodeObject, request: &Request, options: Options) -> Result<Outcome> {
    let mut session = Session::new(object.required_target(), options)?;
    session.load(object)?;
    let (fault, report, stats) = match session.run(request, &Patience(0.into())) {
        Ok(stats) => (None, "it finishes".to_owned(), stats),
        Err(Error::Stopped(stopped)) => (stopped.fault.clone().map(|it| it.kind), stopped.to_string(), stopped.stats),
        Err(error) => return Err(error.into()),
    };
    use FaultKind::{Deadlock, Lds, Memory, Misaligned, ReadOnly, Trap};
    let excused = |fault: &FaultKind| {
        matches!(fault, Memory { .. } | ReadOnly { .. } | Misaligned { .. } | Lds { .. } | Trap(_) | Deadlock)
    };
    ensure!(fault.as_ref().is_none_or(excused), "{report}");
    let buffers = session.outputs()?.iter().map(|output| output.bytes()).collect::<Vec<_>>().concat();
    Ok(Outcome { fault, report, instructions: stats.wave_instructions, buffers })
}
