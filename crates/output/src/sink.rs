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

/// How long an output may still wait in all once the time is up, so that a reader that is well gets the last results.
const GRACE: Duration = Duration::from_millis(500);
/// How often a waiting writer looks whether the time is up.
const INTERVAL: Duration = Duration::from_millis(20);

static IS_TIME_UP: OnceLock<Box<dyn Fn() -> bool + Send + Sync>> = OnceLock::new();

/// Limits the waiting of every output of this process, as `--timeout` must. Only the first call has an effect.
///
/// Once `is_time_up` holds, an output whose reader makes it wait soon fails with [`Error::Stalled`].
pub fn stop_waiting_when(is_time_up: impl Fn() -> bool + Send + Sync + 'static) {
    _ = IS_TIME_UP.set(Box::new(is_time_up));
}

/// How much longer one output may wait for its reader.
pub(crate) struct Patience {
    grace_left: Duration,
    /// Whether the grace is used up even before the time is up.
    is_brief: bool,
}

impl Default for Patience {
    fn default() -> Self {
        Self { grace_left: GRACE, is_brief: false }
    }
}

impl Patience {
    /// For a reader that has been there before, and has probably left for good.
    pub fn brief() -> Self {
        Self { is_brief: true, ..Self::default() }
    }

    /// Sleeps for a moment, or fails if the output called `name` has waited enough.
    pub fn pause(&mut self, name: &Path) -> io::Result<()> {
        let sleep = |limit| {
            thread::sleep(limit);
            Ok(false)
        };
        self.wait(name, sleep).map(drop)
    }

    /// Lets `is_ready` wait for up to the time that it is given, and passes on its answer.
    fn wait(&mut self, name: &Path, is_ready: impl FnOnce(Duration) -> io::Result<bool>) -> io::Result<bool> {
        if !self.is_brief && !IS_TIME_UP.get().is_some_and(|is_time_up| is_time_up()) {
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
    /// Whether a write can block for as long as a reader likes.
    can_stall: bool,
    patience: Patience,
}

impl<F: AsFd> Sink<F> {
    /// Writes to `file`, which errors call `name`.
    pub fn new(file: F, name: impl Into<PathBuf>) -> Self {
        let can_stall = fstat(&file).is_ok_and(|status| match status.st_mode & libc::S_IFMT {
            libc::S_IFIFO | libc::S_IFSOCK => true,
            libc::S_IFCHR => file.as_fd().is_terminal(),
            _ => false,
        });
        Self { file, name: name.into(), can_stall, patience: Patience::default() }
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
        while !self.patience.wait(&self.name, has_room)? {}
        Ok(())
    }

    fn write_some(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        // Other processes share the descriptor, so it cannot be made non-blocking. Instead, no more is written than a
        // pipe with any room is sure to take at once.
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
