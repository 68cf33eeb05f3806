//! Checks the messages for an amd-dbgapi that is missing, too old or untested, and for a process that does not exist.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use wavetap_testkit::Compile;

use super::{program, transcript};
use crate::rocm::{in_order, stack};

pub fn check(debugger: &dyn Fn() -> Command) -> Result<()> {
    let root = tempfile::tempdir()?;
    let run = |program: &Path, expected: i32, parts: &[&str]| {
        let mut command = debugger();
        command.env("ROCM_PATH", root.path()).env_remove("LD_LIBRARY_PATH");
        command.args(["--batch", "--ex", "run", "--gpu", "gfx90a", "--"]).arg(program).arg("paused");
        let (status, printed) = transcript(command)?;
        ensure!(status == Some(expected), "status {status:?} after\n{printed}");
        in_order(&printed, parts)
    };
    run("true".as_ref(), 1, &["Cannot find amd-dbgapi", "set ROCM_PATH or LD_LIBRARY_PATH"])?;
    // This program is linked with a HIP runtime that has the library beside it.
    let program = program(&[]);
    run(&program, 0, &["received signal SIGTRAP"])?;

    // Install a wrapper that reports another version, and leaves all other functions to the real library.
    std::fs::create_dir(root.path().join("lib"))?;
    let fake_version = |minor: u32| {
        let source = format!("void amd_dbgapi_get_version(int *a, int *b, int *c) {{ *a = 0, *b = {minor}, *c = 1; }}");
        let real = stack().join("conda/lib").display().to_string();
        let flags = format!("-shared -fPIC -L{real} -Wl,-rpath,{real},--no-as-needed -lrocm-dbgapi");
        std::fs::copy(Compile::c(source).flags(flags.split(' ')).path(), root.path().join("lib/librocm-dbgapi.so"))
    };
    fake_version(74)?;
    run(&program, 1, &["is amd-dbgapi 0.74.1, which is too old", "Install amd-dbgapi 0.75 or later"])?;
    fake_version(99)?;
    run(&program, 0, &["warning: amd-dbgapi 0.99.1 is newer than", "received signal SIGTRAP"])?;

    let mut command = debugger();
    // No process has a number this high.
    command.args(["--batch", "--pid", "99999999"]);
    let (status, printed) = transcript(command)?;
    ensure!(status == Some(1), "status {status:?} after\n{printed}");
    in_order(&printed, &["no process 99999999"])
}
