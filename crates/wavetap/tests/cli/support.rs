//! Running the command, and checking how it ends.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use wavetap_testkit::Run;

pub const BINARY: &str = env!("CARGO_BIN_EXE_wavetap");

/// The command with these arguments, split at white space. Add paths with `arg`.
pub fn wavetap(arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments.split_whitespace()).env_remove("CLICOLOR_FORCE");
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
