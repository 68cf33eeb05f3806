//! Writing to a descriptor whose reader may be slow, stalled or gone.

use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::fstat;

use crate::Error;

/// The total time that an output may still wait after the timeout, so that a slow but working reader gets the last
/// results.
const GRACE: Duration = Duration::from_millis(500);
/// How often a waiting writer checks for the timeout.
const INTERVAL: Duration = Duration::from_millis(20);

static IS_TIME_UP: OnceLock<Box<dyn Fn() -> bool + Send + Sync>> = OnceLock::new();

/// Limits how long the outputs of this process wait for their readers, so that a stalled reader cannot defeat
/// `--timeout`. Only the first call has an effect.
///
/// Once `is_time_up` returns true, an output waits for a short grace period at most, and then fails with
/// [`Error::Stalled`].
pub fn stop_waiting_when(is_time_up: impl Fn() -> bool + Send + Sync + 'static) {
    _ = IS_TIME_UP.set(Box::new(is_time_up));
}

/// How much longer one output may wait for its reader.
pub(crate) struct WaitBudget {
    grace_left: Duration,
    /// Whether the grace period runs from the start, rather than from the timeout.
    is_grace_only: bool,
}

impl Default for WaitBudget {
    fn default() -> Self {
        Self { grace_left: GRACE, is_grace_only: false }
    }
}

impl WaitBudget {
    /// Waits only for the grace period. This is for a pipe whose reader was there before, and has probably left for
    /// good.
    pub fn grace_only() -> Self {
        Self { is_grace_only: true, ..Self::default() }
    }

    /// Sleeps for a moment, or fails if the output called `name` has waited enough.
    pub fn pause(&mut self, name: &Path) -> io::Result<()> {
        let sleep = |limit| {
            thread::sleep(limit);
            Ok(false)
        };
        self.wait(name, sleep).map(drop)
    }

    /// Calls `is_ready` with the longest time that it may block, and returns its answer. Fails once the grace period is
    /// over.
    fn wait(&mut self, name: &Path, is_ready: impl FnOnce(Duration) -> io::Result<bool>) -> io::Result<bool> {
        if !self.is_grace_only && !IS_TIME_UP.get().is_some_and(|is_time_up| is_time_up()) {
            return is_ready(INTERVAL);
        }
        let start = Instant::now();
        let is_ready = is_ready(INTERVAL.min(self.grace_left))?;
        self.grace_left = self.grace_left.saturating_sub(start.elapsed());
        if is_ready || !self.grace_left.is_zero() { Ok(is_ready) } else { Err(Error::Stalled(name.to_owned()).into()) }
    }
}

/// An unbuffered writer whose errors carry an [`Error`], and which obeys [`stop_waiting_when`].
pub struct Sink<F> {
    file: F,
    name: PathBuf,
    /// Whether a write can block indefinitely, as on a pipe, a socket or a terminal.
    can_stall: bool,
    wait_budget: WaitBudget,
}

impl<F: AsFd> Sink<F> {
    /// Writes to `file`, which errors call `name`.
    pub fn new(file: F, name: impl Into<PathBuf>) -> Self {
        let can_stall = fstat(&file).is_ok_and(|status| match status.st_mode & libc::S_IFMT {
            libc::S_IFIFO | libc::S_IFSOCK => true,
            libc::S_IFCHR => file.as_fd().is_terminal(),
            _ => false,
        });
        Self { file, name: name.into(), can_stall, wait_budget: WaitBudget::default() }
    }

    pub(crate) fn file(&self) -> &F {
        &self.file
    }

    pub(crate) fn name(&self) -> &Path {
        &self.name
    }

    fn wait_for_room(&mut self) -> io::Result<()> {
        let has_room = |limit: Duration| {
            let limit = PollTimeout::try_from(limit).unwrap_or(PollTimeout::MAX);
            match poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)], limit) {
                Err(Errno::EINTR) => Ok(false),
                ready => Ok(ready? > 0),
            }
        };
        while !self.wait_budget.wait(&self.name, has_room)? {}
        Ok(())
    }

    fn write_some(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        // Other processes share the descriptor, so it cannot be made non-blocking. Instead, wait until the pipe has
        // room, and write at most `PIPE_BUF` bytes, which it then takes without blocking.
        if self.can_stall && IS_TIME_UP.get().is_some() {
            self.wait_for_room()?;
            bytes = &bytes[..bytes.len().min(libc::PIPE_BUF)];
        }
        loop {
            match nix::unistd::write(&self.file, bytes) {
                Err(Errno::EAGAIN | Errno::EINTR) => self.wait_for_room()?,
                written => return Ok(written?),
            }
        }
    }
}

impl<F: AsFd> Write for Sink<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_some(bytes).map_err(|cause| Error::writing(&self.name, cause).into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
