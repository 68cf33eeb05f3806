//! Runs the checkout's Python package without installing it, in an environment of `scripts/python-env`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::workspace::python_module;
use crate::{Profile, Run, workspace_root};

/// The interpreter of one of the environments of `scripts/python-env`.
pub fn python_interpreter(environment: &str) -> PathBuf {
    let prefix = Command::new(workspace_root().join("scripts/python-env")).arg(environment).text();
    Path::new(prefix.trim_end()).join("bin/python")
}

/// Python with PyTorch, Triton and pytest, which imports the checkout's package.
pub fn python(profile: Profile) -> Command {
    static STAGED: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
    let mut command = Command::new(python_interpreter("tests"));
    command.env("PYTHONPATH", STAGED[profile as usize].get_or_init(|| stage(profile)));
    // Triton warns until it is told whether to fuse multiplications and additions.
    command.env("TRITON_DEFAULT_FP_FUSION", "1");
    command
}

/// Makes a folder beside the built module that looks as if the package were installed there.
fn stage(profile: Profile) -> PathBuf {
    let module = python_module(profile);
    let folder = module.with_file_name("python");
    let (package, metadata) = (folder.join("wavetap"), folder.join("wavetap-0.dist-info"));
    _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&metadata).expect("the target directory is writable");
    Command::new("cp").arg("-r").arg(workspace_root().join("python/wavetap")).arg(&folder).bytes();
    _ = fs::remove_file(package.join("_native.abi3.so"));
    symlink(&module, package.join("_native.abi3.so"))
        .and_then(|()| fs::write(metadata.join("METADATA"), "Metadata-Version: 2.1\nName: wavetap\nVersion: 0\n"))
        .and_then(|()| fs::write(metadata.join("entry_points.txt"), "[pytest11]\nwavetap = wavetap.pytest_plugin\n"))
        .expect("the target directory is writable");
    folder
}
