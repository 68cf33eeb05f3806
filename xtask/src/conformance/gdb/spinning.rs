//! A test program whose kernel keeps running until it is told to finish.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};

use anyhow::{Context, Result, ensure};

use super::Gpu;

/// A program under its own `wavetap run`, whose waves spin until [`Spinning::finish`].
pub(super) struct Spinning {
    pub run: Child,
    output: BufReader<ChildStdout>,
    pub program: i32,
    pub driver: i32,
    waves: u32,
}

impl Spinning {
    pub fn start(gpu: &Gpu, waves: u32) -> Result<Self> {
        let mut command = gpu.run();
        command.process_group(0);
        let mut run = command
            .arg(gpu.program())
            .args(["spin", &waves.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (mut output, mut line) = (BufReader::new(run.stdout.take().context("no pipe")?), String::new());
        output.read_line(&mut line)?;
        let ids = line.trim_end().strip_prefix("spinning in ").and_then(|ids| ids.split_once(' '));
        let (program, driver) = ids.context("the program did not start")?;
        Ok(Self { run, output, program: program.parse()?, driver: driver.parse()?, waves })
    }

    pub fn finish(mut self) -> Result<()> {
        drop(self.run.stdin.take());
        let mut rest = String::new();
        self.output.read_to_string(&mut rest)?;
        let status = self.run.wait()?;
        ensure!(
            status.success() && rest == format!("sum {}\n", 5 * self.waves),
            "the program printed {rest:?}, and ended with {status}"
        );
        Ok(())
    }
}
