//! Finds the checkout, and builds the `wavetap` command and the examples from it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::Run;

/// The top directory of the checkout.
pub fn workspace_root() -> PathBuf {
    // Prefer the variable's value at run time to that at compile time, because a shared target directory can hold a
    // binary that was built in another checkout.
    let package = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    let root = Path::new(&package).ancestors().find(|directory| directory.join("Cargo.lock").exists());
    root.expect("the package lies in the workspace").to_owned()
}

/// A Cargo profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// What the tests use: quick to build, with overflow checks.
    Dev,
    /// What users install, for benchmarks and exhaustive runs.
    Release,
}

/// Builds the `wavetap` command, once a process, and returns its path. `$WAVETAP_BINARY` names one to use instead.
///
/// This is for `xtask`. The command's own tests have `env!("CARGO_BIN_EXE_wavetap")`.
pub fn wavetap_binary(profile: Profile) -> &'static Path {
    static BUILT: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
    BUILT[profile as usize].get_or_init(|| {
        if let Some(path) = env::var_os("WAVETAP_BINARY") {
            return path.into();
        }
        match profile {
            Profile::Dev => build(&["--workspace", "--bin", "wavetap"]),
            Profile::Release => build(&["--release", "--package", "wavetap"]),
        }
    })
}

/// Builds an example of any crate as the tests do, and returns its path.
pub fn example_binary(name: &str) -> PathBuf {
    build(&["--workspace", "--example", name])
}

/// Builds the extension module of the Python package, and returns its path.
pub(crate) fn python_module(profile: Profile) -> PathBuf {
    let messages = messages_of_build(match profile {
        Profile::Dev => &["--workspace", "--lib"],
        Profile::Release => &["--release", "--package", "wavetap-python"],
    });
    let module = messages.iter().find(|message| message["target"]["name"] == "wavetap_python");
    module.and_then(|message| message["filenames"][0].as_str()).expect("cargo names the module").into()
}

fn build(selection: &[&str]) -> PathBuf {
    let messages = messages_of_build(selection);
    messages.iter().rev().find_map(|message| message["executable"].as_str()).expect("cargo names the executable").into()
}

/// Selecting the workspace unifies features as the tests do, so that their build is reused.
fn messages_of_build(selection: &[&str]) -> Vec<serde_json::Value> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(workspace_root()).args(["build", "--quiet", "--message-format=json-render-diagnostics"]);
    cargo.args(selection).text().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
