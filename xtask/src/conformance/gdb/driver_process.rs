//! Checks that the virtual driver's separate process does not harm any program. The driver's threads run there so that
//! they keep working while a debugger has stopped the program.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use wavetap_testkit::{Compile, Run};

use super::spinning::Spinning;
use super::{Case, Gpu, run_all};
use crate::conformance::Depth;
use crate::rocm::{TARGETS, hipcc, in_order};

/// A program that calls `dlopen` on each of its arguments.
const OPENER: &str = "#include <dlfcn.h>
int main(int count, char **paths) { while (*++paths) if (!dlopen(*paths, RTLD_NOW | RTLD_GLOBAL)) return 1; }";
const CALLER: &str = "void run(void); __attribute__((constructor)) static void start(void) { run(); }";
/// The flag that links GCC's AddressSanitizer, which is installed with the host's linker.
const ADDRESS_SANITIZER: &str = "-lasan";
const RESULT: &str = "total 80000\n";

pub fn check(depth: Depth) -> Result<String> {
    let cases: [Case; _] = [inside_dlopen, sanitized, thread_sanitized, interrupt, program_and_driver_end_together];
    run_all(depth, &cases.map(|case| (TARGETS[0], case)))?;
    Ok("a kernel inside dlopen, two sanitizers, Ctrl-C, and the death of either process".into())
}

/// The command line of a program that runs a kernel from a library's constructor.
fn program(gpu: &Gpu, flags: &[&str]) -> [PathBuf; 3] {
    let shared = ["-shared", "-fPIC"];
    [
        Compile::c(OPENER).flags(flags).path(),
        hipcc("constructor").flags(shared).flags([format!("--offload-arch={}", gpu.chip)]).path(),
        Compile::c(CALLER).flags(shared).path(),
    ]
}

fn inside_dlopen(gpu: &Gpu) -> Result<()> {
    in_order(&gpu.run().args(program(gpu, &[])).text(), &[RESULT])
}

/// LeakSanitizer must be able to suspend every thread. Its leak report is ignored, because ROCm itself leaks.
fn sanitized(gpu: &Gpu) -> Result<()> {
    let output = gpu.run().env("LSAN_OPTIONS", "log_threads=1").args(program(gpu, &[ADDRESS_SANITIZER])).outcome();
    let messages = String::from_utf8_lossy(&output.stderr);
    let has_suspended_all_threads = messages.contains("Processing thread") && !messages.contains("was not suspended");
    ensure!(output.stdout == RESULT.as_bytes() && has_suspended_all_threads, "{output:#?}");
    Ok(())
}

/// ROCm's own libraries get reports, since the sanitizer does not see their atomics. No report may be about wavetap.
fn thread_sanitized(gpu: &Gpu) -> Result<()> {
    let program = hipcc("memory").flags(["-ltsan", &format!("--offload-arch={}", gpu.chip)]).path();
    // The sanitizer cannot cope with every layout of addresses that newer kernels pick at random.
    let output = gpu.run().args(["setarch", "--addr-no-randomize"]).arg(program).outcome();
    let messages = String::from_utf8_lossy(&output.stderr);
    let is_ours = |line: &str| line.starts_with("SUMMARY: ") && (line.contains("wavetap+") || line.contains(".rs:"));
    ensure!(output.stdout == b"ok\n" && !messages.lines().any(is_ours), "{messages}");
    Ok(())
}

/// Ctrl-C reaches the driver's process too. The program handles the signal, so the driver must keep running.
fn interrupt(gpu: &Gpu) -> Result<()> {
    let program = Spinning::start(gpu, 3)?;
    signal(-(program.run.id() as i32), libc::SIGINT)?;
    program.finish()
}

/// Neither the program nor its driver outlives the other.
fn program_and_driver_end_together(gpu: &Gpu) -> Result<()> {
    for kills_driver in [false, true] {
        let Spinning { mut run, program, driver, .. } = Spinning::start(gpu, 3)?;
        let _input = run.stdin.take();
        signal(if kills_driver { driver } else { program }, libc::SIGKILL)?;
        let status = run.wait()?;
        ensure!(status.signal() == Some(libc::SIGKILL), "the program ended with {status}");
        ensure!(!Path::new(&format!("/proc/{driver}")).exists(), "the driver's process is left");
    }
    Ok(())
}

fn signal(process: i32, signal: i32) -> Result<()> {
    // SAFETY: the call takes no pointer.
    ensure!(unsafe { libc::kill(process, signal) } == 0, std::io::Error::last_os_error());
    Ok(())
}
