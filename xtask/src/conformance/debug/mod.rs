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
use crate::rocm::{Release, TARGETS, debug_command, without_debug_output};

pub fn check(depth: Depth) -> Result<String> {
    let (mut scripts, mut shared, mut commands) = (0, 0, 0);
    let mut failures = Vec::new();
    for entry in fs::read_dir(workspace_root().join("xtask/rocm/sessions"))? {
        let path = entry?.path();
        // ROCm 7 brings amd-dbgapi 0.77.4, and the chips that only it knows.
        let on_rocm7 = if depth == Depth::Full { &Release::Rocm7.targets()[..] } else { &["gfx950"] };
        let gpus = TARGETS.iter().map(|&chip| (Release::Rocm6, chip));
        for (release, chip) in gpus.chain(on_rocm7.iter().map(|&chip| (Release::Rocm7, chip))) {
            let script = Script::read(&path, chip)?;
            let file = program_of(release, &script.compile);
            let (mut process, mut kernel) = (debug_command(release.enter(depth.wavetap())), depth.wavetap());
            // After a fault that the debugger passes on, this makes HIP 7 abort as HIP 6 does.
            process.env("HIP_SKIP_ABORT_ON_GPU_ERROR", "0");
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
        "{scripts} scripts of {commands} commands on {} GPUs and under ROCm 7, {shared} of them on both backends; \
         unusable libraries; attaching, interrupting and leaving",
        TARGETS.len()
    ))
}

/// Compiles `stepped.hip`, without optimisation unless `flags` say otherwise.
fn program(flags: &[String]) -> PathBuf {
    program_of(Release::Rocm6, flags)
}

fn program_of(release: Release, flags: &[String]) -> PathBuf {
    release.hipcc("stepped").flags(["-O0", &release.offload_flag()]).flags(flags).path()
}

/// Runs a command. Returns its exit status, and its standard output and error interleaved as a user sees them.
fn transcript(mut command: Command) -> Result<(Option<i32>, String)> {
    let file = tempfile::NamedTempFile::new()?;
    let status = command.stdout(file.as_file().try_clone()?).stderr(file.as_file().try_clone()?).status()?;
    Ok((status.code(), without_debug_output(&fs::read(file.path())?)))
}
