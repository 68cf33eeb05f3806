//! What a command costs in time and memory.

use std::fmt;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// User and system time of all threads.
    pub cpu_seconds: f64,
    pub peak_megabytes: f64,
}

impl Cost {
    /// The fastest of `runs` runs. Standard output is thrown away.
    pub fn of(command: &mut Command, runs: usize) -> Result<Cost> {
        let first = Cost::of_one_run(command)?;
        (1..runs).try_fold(first, |best, _| {
            Cost::of_one_run(command).map(|cost| if cost.seconds < best.seconds { cost } else { best })
        })
    }

    fn of_one_run(command: &mut Command) -> Result<Cost> {
        let start = Instant::now();
        let pid = command.stdout(Stdio::null()).spawn()?.id() as libc::pid_t;
        // SAFETY: `rusage` holds only integers, for which zero is valid.
        let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
        // SAFETY: both pointers lead to live values of the right types.
        let waited = unsafe { libc::wait4(pid, &mut status, 0, &mut usage) };
        ensure!(waited == pid && status == 0, "{command:?} failed");
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(Cost {
            seconds: start.elapsed().as_secs_f64(),
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            peak_megabytes: usage.ru_maxrss as f64 / 1024.0,
        })
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:7.3} s, {:7.3} s of CPU, {:5.0} MB", self.seconds, self.cpu_seconds, self.peak_megabytes)
    }
}
