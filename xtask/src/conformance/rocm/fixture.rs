//! One GPU under one release of ROCm.

use std::path::PathBuf;
use std::process::Command;

use crate::conformance::Depth;
use crate::rocm::Release;

#[derive(Clone, Copy)]
pub struct Fixture {
    pub depth: Depth,
    pub release: Release,
    pub target: &'static str,
}

impl Fixture {
    /// `wavetap run` up to the program's name.
    pub fn run(&self, options: &[&str]) -> Command {
        self.wavetap("run", options)
    }

    /// The same for any command that runs a program. The time limit turns a hang into a failure.
    pub fn wavetap(&self, name: &str, options: &[&str]) -> Command {
        let mut command = self.release.enter(self.depth.wavetap());
        command.arg(name).args(options);
        for (option, default) in [("--gpu", self.target), ("--timeout", "300")] {
            command.args((!options.contains(&option)).then_some([option, default]).into_iter().flatten());
        }
        command.arg("--");
        command
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.release.program(name)
    }
}
