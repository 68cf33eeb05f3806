//! `AMDKFD_IOC_DBG_TRAP`: the requests that amd-dbgapi makes of the driver.
//!
//! A debugger is another process than the driver, so its [`client`] sends each request to the [`server`] in the
//! program, which carries out the [`operations`]. They meet at Unix sockets, in a directory that both know.
//!
//! Either may start first. A driver always listens at `PID.driver`. A debugger that finds nobody there answers requests
//! by itself, and listens at `PID.debugger`. The driver connects there when it starts, and holds the program back until
//! the debugger has attached. Each listens before it looks for the other, so they cannot miss each other.
//!
//! Both ends are one executable, so the messages need no version.

mod client;
mod operations;
mod server;

use std::fs::{self, File};
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

pub use client::DebuggerSide;
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
pub(crate) use server::{listen, wait_for_pending_debugger};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::abi::debug::Trap;

/// Where one end listens.
struct Address {
    directory: PathBuf,
    name: String,
}

impl Address {
    fn of_driver(directory: &Path, program: u32) -> Self {
        Self { directory: directory.to_owned(), name: format!("{program}.driver") }
    }

    fn of_debugger(directory: &Path, program: u32) -> Self {
        Self { directory: directory.to_owned(), name: format!("{program}.debugger") }
    }

    /// A socket's path has at most 107 bytes, and the directory's can have more.
    fn with_short_path<T>(&self, act: impl FnOnce(String) -> io::Result<T>) -> io::Result<T> {
        let directory = File::open(&self.directory)?;
        act(format!("/proc/self/fd/{}/{}", directory.as_raw_fd(), self.name))
    }

    fn listen(&self) -> io::Result<UnixListener> {
        // A process keeps its ID through `exec`, so its earlier program may have left a socket of this name.
        self.remove();
        self.with_short_path(UnixListener::bind)
    }

    fn connect(&self) -> io::Result<UnixStream> {
        self.with_short_path(UnixStream::connect)
    }

    fn remove(&self) {
        let _ = fs::remove_file(self.directory.join(&self.name));
    }
}

/// A request, or the answer to one.
#[derive(Clone)]
struct Message {
    trap: Trap,
    /// In an answer, the ioctl's result or its negated error number.
    result: i32,
    /// The array that the operands point to.
    array: Vec<u8>,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    trap: Trap,
    result: i32,
    array_size: u32,
}

impl Message {
    fn send(&self, stream: &UnixStream, file: Option<BorrowedFd>) -> io::Result<()> {
        let header = Header { trap: self.trap, result: self.result, array_size: self.array.len() as u32 };
        let bytes = [header.as_bytes(), &self.array].concat();
        let (mut rest, mut file) = (&bytes[..], file.map(|file| [file.as_raw_fd()]));
        while !rest.is_empty() {
            let rights = file.as_ref().map(|file| ControlMessage::ScmRights(file));
            // The other end may have died, which must not end this one.
            match sendmsg::<()>(
                stream.as_raw_fd(),
                &[IoSlice::new(rest)],
                rights.as_slice(),
                MsgFlags::MSG_NOSIGNAL,
                None,
            ) {
                Ok(sent) => (rest, file) = (&rest[sent..], None),
                Err(nix::Error::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// If no message has begun when the stream's timeout or a signal comes, this fails and can be called again.
    fn receive(mut stream: &UnixStream) -> io::Result<(Self, Option<File>)> {
        let (mut header, mut control) = (Header::new_zeroed(), nix::cmsg_space!(RawFd));
        let mut slices = [IoSliceMut::new(header.as_mut_bytes())];
        let start = recvmsg::<()>(stream.as_raw_fd(), &mut slices, Some(&mut control), MsgFlags::MSG_CMSG_CLOEXEC)?;
        let file = start.cmsgs()?.find_map(|message| match message {
            // SAFETY: the kernel has just made the descriptor for this process.
            ControlMessageOwned::ScmRights(files) => files.first().map(|&file| unsafe { File::from_raw_fd(file) }),
            _ => None,
        });
        let received = start.bytes;
        stream.read_exact(&mut header.as_mut_bytes()[received..]).map_err(io::Error::other)?;
        let mut array = vec![0; header.array_size as usize];
        stream.read_exact(&mut array).map_err(io::Error::other)?;
        Ok((Self { trap: header.trap, result: header.result, array }, file))
    }
}
