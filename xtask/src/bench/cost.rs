//! What a command costs in time and memory.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::table::{Figure, Table};

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// User and system time of all threads.
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

impl Cost {
    /// The fastest of `runs` runs. What the command prints is thrown away, unless it fails.
    pub fn of(command: &mut Command, runs: usize) -> Result<Cost> {
        let first = Cost::of_one_run(command)?;
        (1..runs).try_fold(first, |best, _| {
            Cost::of_one_run(command).map(|cost| if cost.seconds < best.seconds { cost } else { best })
        })
    }

    fn of_one_run(command: &mut Command) -> Result<Cost> {
        // Linux starts a child's peak memory at its parent's. Resetting ours keeps earlier benchmarks out of the figure.
        fs::write("/proc/self/clear_refs", "5").context("cannot reset the peak memory of this process")?;
        let (messages, start) = (tempfile::NamedTempFile::new()?, Instant::now());
        let pid = command.stdout(Stdio::null()).stderr(messages.reopen()?).spawn()?.id() as libc::pid_t;
        // SAFETY: `rusage` holds only integers, for which zero is valid.
        let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
        // SAFETY: both pointers lead to live values of the right types.
        let waited = unsafe { libc::wait4(pid, &mut status, 0, &mut usage) };
        ensure!(waited == pid && status == 0, "{command:?} failed:\n{}", fs::read_to_string(&messages)?);
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(Cost {
            seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            peak_megabytes: usage.ru_maxrss as f64 / 1024.0,
        })
    }

    /// An empty table for rows of [`Cost::figures`].
    pub fn table(method: String) -> Table {
        Table::new(method, &["Command", "Time", "CPU time", "Peak memory", "Speed-up"])
    }

    /// The speed-up is the wall time of `peer`, a command that does the same job, divided by this one's.
    pub fn figures(self, peer: Option<Cost>) -> [Figure; 4] {
        let speed_up = peer.map_or(Figure::Blank, |peer| Figure::Ratio(peer.seconds / self.seconds));
        let memory = Figure::Megabytes(self.peak_megabytes);
        [Figure::Seconds(self.seconds), Figure::Seconds(self.cpu_seconds), memory, speed_up]
    }
}
