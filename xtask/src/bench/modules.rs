//! How the debugger's time grows with the number of loaded modules that a breakpoint matches.

use std::mem::MaybeUninit;
use std::process::Command;

use anyhow::{Result, ensure};
use wavetap_testkit::{Profile, Run, wavetap_binary};

use crate::rocm::{debug_command, install_loader};

const CHIP: &str = "gfx90a";

pub fn run() -> Result<()> {
    println!("Goal: a breakpoint adds the same time for each module. amd-dbgapi itself reads all modules at each load");
    let (folder, wavetap) = (tempfile::tempdir()?, || Command::new(wavetap_binary(Profile::Release)));
    install_loader(folder.path(), CHIP, &wavetap().arg("header").text())?;
    for modules in [100, 300, 1000] {
        let session = |commands: &[&str]| {
            let mut debug = debug_command(wavetap());
            debug.args(commands.iter().flat_map(|line| ["--ex", line])).args(["--batch", "--gpu", CHIP, "--"]);
            debug.args(["./loader", "heap", "fill", "exit", &modules.to_string()]).current_dir(folder.path());
            let before = seconds_of_children();
            (debug.text(), seconds_of_children() - before)
        };
        let (_, without) = session(&["run"]);
        let (printed, with) = session(&["break fill", "ignore 1 1000000", "run", "info breakpoints"]);
        ensure!(printed.contains(&format!("already hit {modules} times")), "{printed}");
        let each = 1000.0 * (with - without) / f64::from(modules);
        println!("modules {modules:4}  cpu_s {with:.2}  no_breakpoint_cpu_s {without:.2}  added_ms_each {each:.2}");
    }
    Ok(())
}

/// The processor time of all children that have ended.
fn seconds_of_children() -> f64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call has room for its result, for which all zeros are valid too.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
        usage.assume_init()
    };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}
