//! Memory that is shared with the host, mapped by the program, or shared with another process.

use anyhow::{Context, Result, ensure};
use wavetap_testkit::Run;

use super::fixture::Fixture;
use crate::rocm::{debug_command, expect_messages, expect_output, in_order};

/// The correct programs run, and `check` finds nothing in them.
pub fn check(gpu: &Fixture) -> Result<()> {
    for name in ["svm", "mapped", "ipc"] {
        expect_output(gpu.run(&[]).arg(gpu.program(name)), "ok\n")?;
        let output = gpu.wavetap("check", &["--findings", "-"]).arg(gpu.program(name)).outcome();
        ensure!(output.status.success() && output.stdout == b"ok\n", "{name} under `check`: {output:#?}");
    }
    Ok(())
}

/// These cases do not depend on the GPU.
pub fn check_once(gpu: &Fixture) -> Result<()> {
    for case in ["exporter-ends", "bystander"] {
        expect_output(gpu.run(&[]).arg(gpu.program("ipc")).arg(case), "ok\n")?;
    }
    failures(gpu).and_then(|()| debugger(gpu))
}

fn failures(gpu: &Fixture) -> Result<()> {
    let store = ["kernel count_from(", "mapped.h:"];
    for (name, case, message, place) in [
        ("mapped", "unmapped", "store of 4 bytes", &store[..]),
        ("mapped", "beyond", "store of 4 bytes", &["lane 63", "mapped.h:"]),
        ("mapped", "read-only", "read-only", &store),
        ("ipc", "exporter-dies", "has died, so the GPU has lost the memory", &store),
        ("ipc", "importer-dies", "may be waiting for process", &[]),
    ] {
        let output = gpu.run(&[]).arg(gpu.program(name)).arg(case).outcome();
        expect_messages(&output, &[&[message], place].concat()).context(case)?;
        ensure!(output.stdout.is_empty() && output.status.code() != Some(124), "{case} should fail: {output:#?}");
    }
    Ok(())
}

/// The debugger reads and writes each kind of memory through a kernel's pointer. The values are those that the sources
/// store.
fn debugger(gpu: &Fixture) -> Result<()> {
    for (name, kernel, expression, value) in [
        ("svm", "sum", "values[77]", 77),
        ("mapped", "copy", "((int *)from)[77]", 177),
        ("ipc", "count_from", "values[77]", 87),
    ] {
        let program = gpu.release.hipcc(name).flags(["-O0", &format!("--offload-arch={}", gpu.target)]).path();
        let mut debugger = debug_command(gpu.release.enter(gpu.depth.wavetap()));
        debugger.args(["--batch", "--gpu", gpu.target]);
        // The value is changed and put back, so that the program's own checks still pass.
        let [stop, read, write] =
            [format!("tbreak {kernel}"), format!("print {expression}"), format!("set var {expression} ^= 1000")];
        for command in [&*stop, "run", &read, &write, &read, &write, "continue"] {
            debugger.args(["--ex", command]);
        }
        let parts = [&*format!("$1 = {value}\n"), &format!("$2 = {}\n", value ^ 1000), "ok\n"];
        in_order(&debugger.arg("--").arg(program).text(), &parts).context(name)?;
    }
    Ok(())
}
