//! Checks `wavetap debug` on both back ends: through the real amd-dbgapi, and on the emulator alone.

mod library;
mod lifetime;
mod script;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wavetap_testkit::workspace_root;

use self::script::Script;
use super::Depth;
use crate::rocm::{TARGETS, debug_command, hipcc};

pub fn check(depth: Depth) -> Result<String> {
    let (mut scripts, mut shared, mut commands) = (0, 0, 0);
    let mut failures = Vec::new();
    for entry in fs::read_dir(workspace_root().join("xtask/rocm/sessions"))? {
        let path = entry?.path();
        for chip in TARGETS {
            let script = Script::read(&path, chip)?;
            let file = program(&script.compile);
            let (mut process, mut kernel) = (debug_command(depth.wavetap()), depth.wavetap());
            process.args(script.options()).args(["--gpu", chip, "--"]).arg(&file).args(&script.program);
            kernel.arg("debug").args(script.options()).arg(&file).args(["--target", chip]).args(&script.kernel);
            let backends = [("amd-dbgapi", process, &script.program), ("the emulator", kernel, &script.kernel)];
            for (backend, command, _) in backends.into_iter().filter(|(.., arguments)| !arguments.is_empty()) {
                let result =
                    script.run(command).with_context(|| format!("{} on {chip} with {backend}", path.display()));
                failures.extend(result.err().map(|error| format!("{error:#}")));
            }
            if chip == TARGETS[0] {
                (scripts, commands) = (scripts + 1, commands + script.len());
                shared += usize::from(!script.kernel.is_empty() && !script.program.is_empty());
            }
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n\n"));
    let debugger = || debug_command(depth.wavetap());
    library::check(&debugger)?;
    TARGETS.into_iter().try_for_each(|chip| lifetime::check(depth, chip).context(chip))?;
    Ok(format!(
        "{scripts} scripts of {commands} commands on {} GPUs, {shared} of them on both backends; unusable libraries; \
         attaching, interrupting and leaving",
        TARGETS.len()
    ))
}

/// Compiles `stepped.hip`, without optimisation unless `flags` say otherwise.
fn program(flags: &[String]) -> PathBuf {
    hipcc("stepped").flags(["-O0", &format!("--offload-arch={}", TARGETS.join(","))]).flags(flags).path()
}

/// Runs a command. Returns its exit status, and its standard output and error interleaved as a user sees them.
fn transcript(mut command: Command) -> Result<(Option<i32>, String)> {
    let file = tempfile::NamedTempFile::new()?;
    let status = command.stdout(file.as_file().try_clone()?).stderr(file.as_file().try_clone()?).status()?;
    Ok((status.code(), String::from_utf8_lossy(&fs::read(file.path())?).into()))
}
