//! How the debugger's time grows with the number of loaded modules that a breakpoint matches.

use std::mem::MaybeUninit;

use anyhow::{Result, ensure};
use wavetap_testkit::Run;

use super::table::{Figure, Table};
use super::wavetap;
use crate::rocm::{debug_command, install_loader};

const CHIP: &str = "gfx90a";

pub fn measure() -> Result<Vec<Table>> {
    let method = "A program loads many modules and runs a kernel from each, under `wavetap debug`, once with a \
        breakpoint that matches in every module and once without. Each figure is the least CPU time of 3 sessions. \
        wavetap reads and searches each module once. amd-dbgapi reads the runtime's whole list again after every \
        load, so a load gets slower as the list grows, even with no breakpoint.";
    let mut table = Table::new(method, &["Modules", "No breakpoint", "With the breakpoint"]);
    let folder = tempfile::tempdir()?;
    install_loader(folder.path(), CHIP, &wavetap("header").text())?;
    for modules in [100, 300, 1000] {
        let session = |commands: &[&str]| {
            let mut debug = debug_command(wavetap(""));
            debug.args(commands.iter().flat_map(|line| ["--ex", line])).args(["--batch", "--gpu", CHIP, "--"]);
            debug.args(["./loader", "heap", "fill", "exit", &modules.to_string()]).current_dir(folder.path());
            let before = seconds_of_children();
            (debug.text(), seconds_of_children() - before)
        };
        let fastest = |commands: &[&str]| {
            let [first, others @ ..] = [(); 3].map(|()| session(commands));
            others.into_iter().fold(first, |best, other| if other.1 < best.1 { other } else { best })
        };
        let (_, without) = fastest(&["run"]);
        let (printed, with) = fastest(&["break fill", "ignore 1 1000000", "run", "info breakpoints"]);
        ensure!(printed.contains(&format!("already hit {modules} times")), "{printed}");
        table.add(modules.to_string(), [without, with].map(Figure::Seconds));
    }
    Ok(vec![table])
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
