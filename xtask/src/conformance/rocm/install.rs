//! Checks that `cargo install`, from git and from packages, gives a `wavetap` whose `run` still works once the sources
//! and the build directory are gone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use wavetap_testkit::{Run, cache_dir, workspace_root};

use crate::conformance::Depth;
use crate::rocm::hip_program;

/// The name of the temporary repository. Cargo's cached clones start with it, which is how they are found and removed.
const CHECKOUT: &str = "wavetap-install-check";

pub fn check(depth: Depth) -> Result<String> {
    let work = cache_dir().join("install");
    let (sources, build) = (work.join("sources"), work.join("build"));
    let _ = fs::remove_dir_all(&sources);
    let checkout = sources.join(CHECKOUT);
    copy_checkout(&checkout)?;
    invalidate_own_crates(&build)?;
    // The path has a space on purpose: `LD_PRELOAD` splits at spaces and has no quoting, and `run` must cope.
    let installed = tempfile::Builder::new().prefix("wavetap install ").tempdir()?;
    let install = |root: &str| {
        let mut command = cargo(&sources, &build);
        command.args(["install", "--quiet", "--root"]).arg(installed.path().join(root));
        if depth == Depth::Sample {
            // What matters is how the executable is linked, and optimising it takes minutes.
            command.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
        }
        command
    };

    install("git").args(["--locked", "--git", &format!("file://{}", checkout.display()), "wavetap"]).bytes();
    let packages = unpack_packages(&checkout, &sources, &build)?;
    let mut from_packages = install("packages");
    for (name, path) in packages {
        match &*name {
            "wavetap" => from_packages.arg("--path").arg(path),
            _ => from_packages.arg("--config").arg(format!("patch.crates-io.{name}.path={path:?}")),
        };
    }
    from_packages.bytes();

    fs::remove_dir_all(&sources)?;
    remove_cached_clones()?;
    // Move the build directory away, so that the executables cannot use it. It is kept to speed up the next check.
    let hidden = work.join("hidden");
    let _ = fs::remove_dir_all(&hidden);
    fs::rename(&build, &hidden)?;
    let outputs = ["git", "packages"].map(|root| {
        let mut run = Command::new(installed.path().join(root).join("bin/wavetap"));
        run.args(["run", "--gpu", "gfx942", "--timeout", "300"]).arg(hip_program("host")).args(["count", "3"]).outcome()
    });
    fs::rename(&hidden, &build)?;
    ensure!(outputs.iter().all(|output| output.status.success() && output.stdout == b"ok\n"), "{outputs:#?}");
    Ok("a HIP program runs after `cargo install` from git and from packages, with the sources deleted".into())
}

fn cargo(directory: &Path, build: &Path) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(directory).env("CARGO_TARGET_DIR", build);
    command
}

/// Forces a rebuild of wavetap's crates. Cargo treats a build from a git URL as fresh even if the commit has changed.
fn invalidate_own_crates(build: &Path) -> Result<()> {
    for entry in fs::read_dir(build.join("release/.fingerprint")).into_iter().flatten() {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("wavetap") {
            fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

/// Copies the working tree, with its uncommitted changes, into a new git repository.
pub fn copy_checkout(to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    let archive = Command::new("tar")
        .arg("-cC")
        .arg(workspace_root())
        .args(["--exclude=./target", "--exclude=./.git", "."])
        .bytes();
    Command::new("tar").arg("-xC").arg(to).feed(archive).bytes();
    for arguments in
        [&["init", "--quiet"][..], &["add", "."], &["commit", "--quiet", "--no-gpg-sign", "--message=Check"]]
    {
        Command::new("git")
            .current_dir(to)
            .args(["-c", "user.name=xtask", "-c", "user.email=xtask@invalid"])
            .args(arguments)
            .bytes();
    }
    Ok(())
}

/// Packages what would be published, and returns each package's name and unpacked folder.
fn unpack_packages(checkout: &Path, to: &Path, build: &Path) -> Result<Vec<(String, PathBuf)>> {
    let _ = fs::remove_dir_all(build.join("package"));
    let metadata = cargo(checkout, build).args(["metadata", "--no-deps", "--format-version=1"]).bytes();
    let metadata: serde_json::Value = serde_json::from_slice(&metadata)?;
    let published =
        metadata["packages"].as_array().into_iter().flatten().filter(|package| package["publish"].is_null());
    let names: Vec<&str> = published.filter_map(|package| package["name"].as_str()).collect();
    cargo(checkout, build)
        .args(["package", "--quiet", "--no-verify"])
        .args(names.iter().flat_map(|name| ["--package", name]))
        .bytes();
    let unpack = |name: &str| {
        let folder = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        Command::new("tar").arg("-xmf").arg(build.join(format!("package/{folder}.crate"))).arg("-C").arg(to).bytes();
        (name.to_owned(), to.join(folder))
    };
    Ok(names.into_iter().map(unpack).collect())
}

fn remove_cached_clones() -> Result<()> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    for folder in ["git/db", "git/checkouts"] {
        for entry in fs::read_dir(home.clone().unwrap_or_default().join(folder))? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(CHECKOUT) {
                fs::remove_dir_all(entry.path())?;
            }
        }
    }
    Ok(())
}
