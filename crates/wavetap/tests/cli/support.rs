//! Running the command, and checking how it ends.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::{SigHandler, Signal, signal};
use serde_json::Value;
use tempfile::TempDir;
use wavetap_testkit::{Compile, Run, bundle, sample};

pub const BINARY: &str = env!("CARGO_BIN_EXE_wavetap");

/// The command with these arguments, split at white space. Add paths with `arg`.
pub fn wavetap(arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments.split_whitespace()).env_remove("CLICOLOR_FORCE");
    // Tests that run in the background or under `nohup` inherit these signals as ignored, and would wait for ever.
    let restore = |ignored| {
        // SAFETY: the default action is no handler.
        unsafe { signal(ignored, SigHandler::SigDfl) }.map(drop)
    };
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe { command.pre_exec(move || Ok([Signal::SIGINT, Signal::SIGHUP].into_iter().try_for_each(restore)?)) };
    command
}

/// Ways to run a command to its end, beyond those of [`Run`].
pub trait Expect {
    /// Standard output and standard error of a command that must end with `status`.
    fn ends_with(&mut self, status: i32) -> (String, String);

    /// Standard error of a command that must end with `status` and say `message` there.
    #[track_caller]
    fn fails(&mut self, status: i32, message: &str) -> String {
        let (_, said) = self.ends_with(status);
        assert!(said.contains(message), "expected {message:?} in:\n{said}");
        said
    }

    /// The JSON lines of a command that must succeed.
    #[track_caller]
    fn json(&mut self) -> Vec<Value> {
        json_lines(&self.ends_with(0).0)
    }
}

impl Expect for Command {
    #[track_caller]
    fn ends_with(&mut self, status: i32) -> (String, String) {
        let output = self.outcome();
        let [out, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(output.status.code(), Some(status), "{self:?} printed:\n{out}{said}");
        (out, said)
    }
}

#[track_caller]
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

/// The text under `key` in each JSON object.
#[track_caller]
pub fn column<'a>(rows: &'a [Value], key: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[key].as_str().unwrap_or_else(|| panic!("no text for {key} in {row}"))).collect()
}

pub fn read_sample(name: &str) -> Vec<u8> {
    fs::read(sample(name)).unwrap()
}

/// A code object with one kernel.
pub fn small_object(target: &str) -> Vec<u8> {
    Compile::c("__attribute__((amdgpu_kernel)) void one(int *out) { *out = 1; }").gpu(target).flags(["-O2"]).bytes()
}

/// A bundle with a [`small_object`] for each target.
pub fn bundle_for(targets: &[&str]) -> Vec<u8> {
    let objects: Vec<_> = targets.iter().map(|target| small_object(target)).collect();
    bundle(&Vec::from_iter(targets.iter().copied().zip(objects.iter().map(Vec::as_slice))))
}

/// A host library with a section of these contents.
pub fn host_with(section: &str, contents: &[u8]) -> PathBuf {
    let source = Compile::assembly(format!(".section {section}, \"a\"\n.incbin \"contents\""));
    source.with_file("contents", contents).flags(["-shared", "-nostdlib"]).path()
}

/// `bytes` with every `old` changed to `new`, which has the same length.
#[track_caller]
pub fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut changed = bytes.to_vec();
    for (at, _) in bytes.windows(old.len()).enumerate().filter(|(_, window)| *window == old) {
        changed[at..at + old.len()].copy_from_slice(new);
    }
    assert!(changed != bytes, "nothing was replaced");
    changed
}

/// A directory that goes away with the test.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: impl AsRef<OsStr>) -> PathBuf {
        self.root().join(name.as_ref())
    }

    /// Writes a file, with any directories above it, and returns its path.
    pub fn write(&self, name: impl AsRef<OsStr>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, contents)).unwrap();
        path
    }

    /// Like [`wavetap`], running in this directory.
    pub fn wavetap(&self, arguments: &str) -> Command {
        let mut command = wavetap(arguments);
        command.current_dir(self.root());
        command
    }
}
