//! Forwards the inferior's standard output and standard error to the editor.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};

use super::transport::Client;

/// One of the program's two output streams.
pub(super) struct Stream {
    category: &'static str,
    client: Client,
    reader: File,
    writer: OwnedFd,
    /// The bytes of an incomplete UTF-8 character. The lock also keeps the output in order.
    partial: Mutex<Vec<u8>>,
}

/// Opens a pseudo-terminal, or a pipe if that fails. A terminal is better, because the C library buffers output to a
/// pipe.
fn channel() -> io::Result<(OwnedFd, OwnedFd)> {
    let Ok(terminal) = nix::pty::openpty(None, None) else {
        return io::pipe().map(|(reader, writer)| (reader.into(), writer.into()));
    };
    let mut settings = tcgetattr(&terminal.slave)?;
    cfmakeraw(&mut settings);
    tcsetattr(&terminal.slave, SetArg::TCSANOW, &settings)?;
    for end in [&terminal.master, &terminal.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok((terminal.master, terminal.slave))
}

impl Stream {
    /// Opens a stream, and starts a thread that forwards its output as it arrives.
    pub(super) fn open(category: &'static str, client: Client) -> io::Result<Arc<Self>> {
        let (reader, writer) = channel()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let this = Arc::new(Self { category, client, reader: reader.into(), writer, partial: Mutex::default() });
        let stream = this.clone();
        std::thread::Builder::new().name(category.into()).spawn(move || {
            loop {
                _ = poll(&mut [PollFd::new(stream.reader.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
                stream.flush();
            }
        })?;
        Ok(this)
    }

    /// The end of the stream that the inferior writes to.
    pub(super) fn stdio(&self) -> Stdio {
        self.writer.try_clone().map_or_else(|_| Stdio::null(), Stdio::from)
    }

    /// Forwards all output written so far, so that it reaches the editor before the event for a stop.
    pub(super) fn flush(&self) {
        /// The limit for one flush, which is more than a terminal or a pipe can hold.
        const MOST: u64 = 1 << 20;
        let bytes = &mut *self.partial.lock().unwrap_or_else(PoisonError::into_inner);
        // The read ends with `WouldBlock` when the stream is empty, and keeps the bytes read until then.
        _ = (&self.reader).take(MOST).read_to_end(bytes);
        let tail = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        let whole = bytes.len() - if is_unfinished { tail.len() } else { 0 };
        if whole > 0 {
            self.client.output(self.category, &String::from_utf8_lossy(&bytes[..whole]));
            bytes.drain(..whole);
        }
    }
}
