//! Checks attaching, Ctrl-C, and every way in which the debugger or the inferior can end.

use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{program, transcript};
use crate::conformance::Depth;
use crate::rocm::{debug_command, in_order};

/// A child process with pipes for its input and its output.
struct Running {
    child: Child,
    output: BufReader<PipeReader>,
    seen: String,
}

impl Running {
    fn start(mut command: Command) -> Result<Self> {
        let (reader, writer) = std::io::pipe()?;
        let child = command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        Ok(Self { child, output: BufReader::new(reader), seen: String::new() })
    }

    fn send_lines(&mut self, lines: &str) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_ref().context("its input is closed")?, "{lines}")?)
    }

    /// Reads up to a line that contains `text`, and returns the rest of that line.
    fn expect(&mut self, text: &str) -> Result<String> {
        loop {
            let start = self.seen.len();
            ensure!(self.output.read_line(&mut self.seen)? > 0, "{text:?} never came after\n{}", self.seen);
            if let Some((_, rest)) = self.seen[start..].split_once(text) {
                return Ok(rest.trim().into());
            }
        }
    }

    /// Closes the input, and returns the exit status and the rest of the output.
    fn finish(&mut self) -> Result<(Option<i32>, String)> {
        drop(self.child.stdin.take());
        let mut rest = String::new();
        self.output.read_to_string(&mut rest)?;
        Ok((self.child.wait()?.code(), rest))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            send(self.child.id(), libc::SIGTERM);
        }
    }
}

fn send(pid: u32, signal: i32) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid as i32, signal) };
}

pub fn check(depth: Depth, chip: &str) -> Result<()> {
    attached(depth, chip).context("with --pid")?;
    started(depth, chip).context("with a program of its own")
}

/// Several debuggers in turn attach, set a breakpoint that the program will reach, and leave in different ways. The
/// program must then finish by itself, which shows that no breakpoint was left.
fn attached(depth: Depth, chip: &str) -> Result<()> {
    let mut command = depth.wavetap();
    command.args(["run", "--timeout", "120", "--gpu", chip]).arg(program(&[])).arg("spin");
    let mut spinning = Running::start(command)?;
    let pid = spinning.expect("spinning in ")?;
    let attach = || {
        let mut command = debug_command(depth.wavetap());
        command.args(["--pid", &pid]);
        command
    };
    let attach_and_break = || {
        let mut debugger = Running::start(attach())?;
        debugger.send_lines("frame function spin\nprint gate[1]\nbreak +1")?;
        ["Attached to process", "$1 = 1", "Breakpoint 1 at"]
            .into_iter()
            .try_for_each(|it| debugger.expect(it).map(drop))?;
        anyhow::Ok(debugger)
    };

    let mut debugger = attach_and_break()?;
    let (status, printed) = transcript({
        let mut second = attach();
        second.arg("--batch");
        second
    })?;
    ensure!(status == Some(1), "a second debugger ended with {status:?}");
    in_order(&printed, &["Cannot attach", &debugger.child.id().to_string()])?;
    debugger.send_lines("detach")?;
    debugger.expect("detached]")?;
    ensure!(debugger.finish()?.0 == Some(0));

    let (status, printed) = attach_and_break()?.finish()?;
    ensure!(status == Some(0) && printed.contains("detached]"), "at the end of its input: {status:?}, {printed}");

    for is_running in [false, true] {
        let mut debugger = attach_and_break()?;
        if is_running {
            debugger.send_lines("continue")?;
            debugger.expect("Continuing.")?;
        }
        send(debugger.child.id(), libc::SIGTERM);
        debugger.expect("detached]")?;
        ensure!(debugger.finish()?.0 == Some(128 + libc::SIGTERM));
    }
    let (status, printed) = spinning.finish()?;
    ensure!(status == Some(0), "the program ended with {status:?}:\n{printed}");
    in_order(&printed, &["1\n1\n1\n1\n1\n1\n1\n1\n0\n"])
}

fn started(depth: Depth, chip: &str) -> Result<()> {
    let interrupted = || {
        let mut command = debug_command(depth.wavetap());
        command.args(["--gpu", chip, "--"]).arg(program(&[]));
        let mut debugger = Running::start(command)?;
        // The program spins until its input ends. That never happens here, because it shares the debugger's input.
        debugger.send_lines("run spin")?;
        let pid: u32 = debugger.expect("spinning in ")?.parse()?;
        send(debugger.child.id(), libc::SIGINT);
        in_order(&debugger.expect("\"spin\" (AMDGPU Wave")?, &["received signal SIGINT, Interrupt."])?;
        anyhow::Ok((debugger, pid))
    };

    let (mut debugger, pid) = interrupted()?;
    send(pid, libc::SIGKILL);
    debugger.send_lines("continue")?;
    debugger.expect("Program terminated with signal SIGKILL, Killed.")?;
    debugger.finish()?;

    let (mut debugger, pid) = interrupted()?;
    debugger.send_lines("quit 5")?;
    ensure!(debugger.finish()?.0 == Some(5));
    ensure!(!Path::new(&format!("/proc/{pid}")).exists(), "the program has outlived the debugger");
    Ok(())
}
