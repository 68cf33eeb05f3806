//! Runs the commands of a page in one shell, in a temporary folder that stands for the reader's checkout.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::steps::{DEBUGGER_PROMPT, Step};
use crate::{Profile, RealFile, Run, cache_dir, python, workspace_root};

/// The README starts wavetap through Cargo. A release build takes minutes, so the executable under test stands in.
const PRELUDE: &str = r#"
exec 2>&1
set -o pipefail
ulimit -c 0
cargo() { [[ "$1 $2 $3" == "run --release --" ]] && wavetap "${@:4}"; }
"#;

/// A page with one of these commands gets the Python package, with PyTorch and Triton.
const PYTHON_COMMANDS: [&str; 2] = ["python ", "pytest "];

/// The library that the guide inspects.
const LIBRARY: &str = "librocrand.so.1.1";

/// How a command ended.
pub struct Outcome {
    /// Standard output and standard error together, as a terminal would show them.
    pub printed: String,
    pub status: i32,
}

pub fn run(steps: &[Step], wavetap: &Path, with_rocm: bool) -> Vec<Outcome> {
    let home = tempfile::tempdir().expect("a temporary folder");
    let home = home.path().canonicalize().expect("the folder exists");
    let (checkout, programs) = (home.join("wavetap"), home.join("bin"));
    let link = |original: &Path, link: &Path| symlink(original, link).expect("room for a link");
    fs::create_dir(&checkout).and_then(|()| fs::create_dir(&programs)).expect("room for folders");
    Command::new("cp").arg("-r").arg(workspace_root().join("examples")).arg(&checkout).bytes();
    link(&workspace_root().join("scripts"), &checkout.join("scripts"));
    link(&wavetap.canonicalize().expect("the executable exists"), &programs.join("wavetap"));
    if steps.iter().any(|step| step.command.contains(LIBRARY)) {
        link(&RealFile::Rocrand.path(), &checkout.join(LIBRARY));
    }
    if with_rocm {
        let rocm = Command::new(workspace_root().join("scripts/rocm-stack")).text();
        link(&Path::new(rocm.trim_end()).join("bin/hipcc"), &programs.join("hipcc"));
    }

    let mut shell = Command::new("timeout");
    shell.args(["600", "bash", "-c", &script(steps)]).current_dir(&checkout).env_remove("CLICOLOR_FORCE");
    if steps.iter().any(|step| PYTHON_COMMANDS.iter().any(|start| step.command.starts_with(start))) {
        let python = python(Profile::Dev);
        link(Path::new(python.get_program()), &programs.join("python"));
        link(&Path::new(python.get_program()).with_file_name("pytest"), &programs.join("pytest"));
        shell.envs(python.get_envs().filter_map(|(name, value)| Some((name, value?))));
        // Triton's cache would give the kernels the paths of another run.
        shell.env("TRITON_CACHE_DIR", home.join("triton"));
    }
    shell.env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap_or_default()));
    let printed = String::from_utf8_lossy(&shell.env("LC_ALL", "C.UTF-8").outcome().stdout)
        .replace(&*home.to_string_lossy(), "/home/me")
        .replace(&*cache_dir().to_string_lossy(), "/home/me/.cache/wavetap");

    let parts: Vec<_> = printed.split('\0').collect();
    assert!(parts.len() == 2 * steps.len() + 1, "the shell did not reach the end of the page:\n{printed}");
    let outcome = |part: &[&str]| Outcome {
        printed: mask_random_addresses(&shorten_abort_notices(part[0])),
        status: part[1].parse().expect("the script prints a status"),
    };
    parts.chunks_exact(2).map(outcome).collect()
}

/// After each command, the script prints its status between two NULs, and then restores `$?` for the next command.
fn script(steps: &[Step]) -> String {
    let mut script = PRELUDE.to_owned();
    for Step { command, typed, .. } in steps {
        script += command;
        if !typed.is_empty() {
            // The debugger shows neither its prompt nor the commands unless it reads from a terminal.
            let echoed = |line| format!("echo {DEBUGGER_PROMPT}{line}\\n\n{line}\n");
            script += &format!(" <<'TYPED'\n{}TYPED", typed.iter().map(echoed).collect::<String>());
        }
        script += "\nstatus=$?; printf '\\0%d\\0' $status; (exit $status)\n";
    }
    script
}

/// A shell that runs a script names the line and the process that aborted, where a terminal shows one word.
fn shorten_abort_notices(text: &str) -> String {
    let is_notice = |line: &str| line.starts_with("bash: line ") && line.contains(" Aborted ");
    text.split_inclusive('\n').map(|line| if is_notice(line) { "Aborted\n" } else { line }).collect()
}

/// Writes `0x...` for each address of the host's heap or mappings, which Linux chooses anew for every process.
fn mask_random_addresses(text: &str) -> String {
    let mut parts = text.split("0x");
    let mut masked = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|it: char| it.is_ascii_hexdigit());
        let is_random = part.len() - rest.len() == 12 && part.starts_with(['5', '6', '7']);
        masked.extend(if is_random { ["0x...", rest] } else { ["0x", part] });
    }
    masked
}
