//! The end of the connection that is in the debugger: it stands for `/dev/kfd` there.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use nix::sys::socket::{Shutdown, getsockopt, shutdown, sockopt};
use zerocopy::{FromZeros, IntoBytes};

use super::{Address, Message};
use wavetap_runtime::spawn_thread;

use crate::abi::debug::{Enable, RuntimeInfo, Snapshot, Trap, operation, truncated};
use crate::abi::{self, Errno, Request};
use crate::caller::Caller;
use crate::config::Config;
use crate::os::lock;
use crate::topology::device_entry;

/// How often a debugger that waits for an answer makes sure that the driver is still alive.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(200);

/// What `/dev/kfd` is to a debugger: it passes each request to the [`Driver`](crate::Driver) in the program.
pub struct DebuggerSide {
    find: fn(u32) -> Option<(PathBuf, Config)>,
    programs: Mutex<BTreeMap<u32, Arc<Mutex<Program>>>>,
}

impl DebuggerSide {
    /// `find` is asked about each process to be debugged. It gives the directory and the configuration that the
    /// process has passed, or will pass, to [`Driver::debuggable`](crate::Driver::debuggable). `None` stands for a
    /// process with no GPU.
    pub const fn new(find: fn(pid: u32) -> Option<(PathBuf, Config)>) -> Self {
        Self { find, programs: Mutex::new(BTreeMap::new()) }
    }

    /// Serves an ioctl and returns its result, or `None` if it is not one that a debugger makes.
    ///
    /// # Safety
    ///
    /// `argument`, and the pointers and descriptors in it, must be what `kfd_ioctl.h` prescribes for `code`.
    pub unsafe fn ioctl(&self, code: u32, argument: *mut u8) -> Option<Result<i32, Errno>> {
        let (request, size) = (Request::decode(code)?, crate::abi::argument_size(code));
        // SAFETY: the caller vouches for the pointers.
        let caller = unsafe { Caller::new(argument, size) };
        let mut result = 0;
        let served = match request {
            Request::GET_VERSION => caller.fill(|version| *version = abi::VERSION),
            Request::DBG_TRAP => caller.with(|trap| {
                let served = self.serve(&caller, trap).map(|count| result = count);
                served.map_err(|errno| error_for(trap.pid, errno))
            }),
            _ => return None,
        };
        Some(served.map(|()| result))
    }

    fn serve(&self, caller: &Caller, trap: &mut Trap) -> Result<i32, Errno> {
        let (address, ids) = trap.array();
        let request = Message { trap: *trap, result: 0, array: caller.read::<u32>(address, ids)?.as_bytes().to_vec() };
        let mut programs = lock(&self.programs);
        let answer = match (trap.operation, programs.get(&trap.pid).cloned()) {
            (operation::ENABLE, Some(_)) => return Err(Errno::ALREADY),
            (operation::ENABLE, None) => {
                let (program, answer) = Program::attach((self.find)(trap.pid), request)?;
                programs.insert(trap.pid, program);
                answer
            }
            (_, None) => return Err(Errno::INVALID),
            (operation, Some(program)) => {
                let mut program = lock(&program);
                let answer = program.ask(request);
                if operation == operation::DISABLE {
                    program.start_listener = None;
                    programs.remove(&trap.pid);
                }
                answer?
            }
        };
        *trap = answer.trap;
        caller.write(address, &answer.array)?;
        if answer.result < 0 { Err(Errno(-answer.result)) } else { Ok(answer.result) }
    }
}

/// The error to report for a request about `pid`. That the process has ended comes before any other error, and is
/// checked here because its driver can outlive it by a moment and go on answering.
fn error_for(pid: u32, errno: Errno) -> Errno {
    if errno == Errno::AGAIN || is_alive(pid) { errno } else { Errno::NO_PROCESS }
}

/// A process that has ended stays in `/proc`, as a zombie with one thread, until its parent has waited for it.
fn is_alive(pid: u32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status"));
    status.is_ok_and(|status| !(status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n")))
}

/// A process that is being debugged.
struct Program {
    driver: Option<Connection>,
    /// This field and those below are for the time before its driver starts.
    config: Option<Config>,
    notifier: OwnedFd,
    /// The requests that must be repeated to the driver once it starts.
    pending_requests: Vec<Message>,
    start_listener: Option<StartListener>,
}

impl Program {
    fn attach(found: Option<(PathBuf, Config)>, enable: Message) -> Result<(Arc<Mutex<Self>>, Message), Errno> {
        let pid = enable.trap.pid;
        let notifier = enable.trap.operands::<Enable>().notifier;
        // SAFETY: the caller vouches for the descriptor, and it is not -1.
        let notifier = (notifier >= 0).then(|| unsafe { BorrowedFd::borrow_raw(notifier) }).ok_or(Errno::BAD_FILE)?;
        let notifier = notifier.try_clone_to_owned().map_err(errno)?;
        let (directory, config) = found.unzip();
        let shared = Arc::new(Mutex::new(Self {
            driver: None,
            config,
            notifier,
            pending_requests: Vec::new(),
            start_listener: None,
        }));

        let mut program = lock(&shared);
        let mut answer = None;
        if let Some(directory) = directory {
            let driver = Address::of_driver(&directory, pid);
            let (start_listener, listener) =
                StartListener::new(Address::of_debugger(&directory, pid)).map_err(errno)?;
            answer = program.connect(&driver, std::slice::from_ref(&enable));
            if answer.is_none() {
                program.start_listener = Some(start_listener);
                let shared = shared.clone();
                spawn_thread("wavetap gpu", move || Self::await_driver(&shared, &listener, &driver)).map_err(errno)?;
            }
        }
        let answer = answer.map_or_else(|| program.ask(enable), Ok)?;
        drop(program);
        Ok((shared, answer))
    }

    fn await_driver(shared: &Mutex<Self>, listener: &UnixListener, driver: &Address) {
        // The program goes on when `_connection` is closed.
        let Ok(_connection) = listener.accept() else { return };
        let mut program = lock(shared);
        if program.start_listener.take().is_some() {
            let pending_requests = std::mem::take(&mut program.pending_requests);
            program.connect(driver, &pending_requests);
        }
    }

    /// Makes these requests of the driver, if there is one, and returns the last answer.
    fn connect(&mut self, address: &Address, requests: &[Message]) -> Option<Message> {
        let driver = Connection::open(address).ok()?;
        let mut answer = None;
        for request in requests {
            let notifier = (request.trap.operation == operation::ENABLE).then(|| self.notifier.as_fd());
            answer = Some(driver.ask(request, notifier).ok()?);
        }
        self.driver = Some(driver);
        answer
    }

    fn ask(&mut self, request: Message) -> Result<Message, Errno> {
        match &self.driver {
            Some(driver) => driver.ask(&request, None).or(Err(Errno::NO_PROCESS)),
            None => self.answer_before_start(request),
        }
    }

    /// Answers as the driver would while the runtime has not started.
    fn answer_before_start(&mut self, mut message: Message) -> Result<Message, Errno> {
        let Message { trap, array, .. } = &mut message;
        if matches!(trap.operation, operation::ENABLE | operation::SET_EXCEPTIONS_ENABLED | operation::SET_FLAGS) {
            self.pending_requests.push(Message { trap: *trap, result: 0, array: Vec::new() });
        }
        match trap.operation {
            operation::ENABLE => {
                *array =
                    trap.with(|args: &mut Enable| Ok(truncated(&RuntimeInfo::new_zeroed(), &mut args.info_size)))?;
            }
            operation::SET_FLAGS => {
                let mut settings =
                    self.pending_requests.iter().rev().filter(|it| it.trap.operation == operation::SET_FLAGS);
                trap.operands = settings.nth(1).map_or_else(Default::default, |before| before.trap.operands);
            }
            operation::DISABLE | operation::SET_EXCEPTIONS_ENABLED | operation::SEND_RUNTIME_EVENT => {}
            operation::GET_QUEUE_SNAPSHOT => {
                *array = trap.with(|args: &mut Snapshot| Ok(args.fill::<abi::debug::QueueEntry>(&[])))?
            }
            operation::GET_DEVICE_SNAPSHOT => {
                let entries = self.config.iter().flat_map(|config| config.gpu_ids().map(|id| device_entry(config, id)));
                *array = trap.with(|args: &mut Snapshot| Ok(args.fill(&entries.collect::<Vec<_>>())))?;
            }
            operation::QUERY_DEBUG_EVENT => return Err(Errno::AGAIN),
            operation::QUERY_EXCEPTION_INFO => return Err(Errno::NO_DATA),
            other if operation::needs_runtime(other) => return Err(Errno::NOT_PERMITTED),
            _ => return Err(Errno::INVALID),
        }
        Ok(message)
    }
}

/// The socket to which a driver connects when it starts. Dropping this ends the wait for it.
struct StartListener {
    address: Address,
    listener: UnixListener,
}

impl StartListener {
    fn new(address: Address) -> io::Result<(Self, UnixListener)> {
        let listener = address.listen()?;
        Ok((Self { address, listener: listener.try_clone()? }, listener))
    }
}

impl Drop for StartListener {
    fn drop(&mut self) {
        self.address.remove();
        let _ = shutdown(self.listener.as_raw_fd(), Shutdown::Both);
    }
}

struct Connection {
    stream: UnixStream,
    /// A link that can be read for as long as the driver's process is alive.
    driver_executable: PathBuf,
}

impl Connection {
    fn open(address: &Address) -> io::Result<Self> {
        let stream = address.connect()?;
        stream.set_read_timeout(Some(LIVENESS_INTERVAL))?;
        let driver = getsockopt(&stream, sockopt::PeerCredentials)?.pid();
        Ok(Self { stream, driver_executable: format!("/proc/{driver}/exe").into() })
    }

    /// After one failure, every later request fails too. A dying driver may still send the answer that was given up
    /// on, and it must not pass for the answer to the next request.
    fn ask(&self, request: &Message, file: Option<BorrowedFd>) -> io::Result<Message> {
        self.send_and_receive(request, file).inspect_err(|_| _ = shutdown(self.stream.as_raw_fd(), Shutdown::Both))
    }

    fn send_and_receive(&self, request: &Message, file: Option<BorrowedFd>) -> io::Result<Message> {
        request.send(&self.stream, file)?;
        loop {
            match Message::receive(&self.stream) {
                // A child that the program forked can keep the socket open after the driver has died.
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                    fs::read_link(&self.driver_executable)?;
                }
                received => return received.map(|(answer, _)| answer),
            }
        }
    }
}

fn errno(error: io::Error) -> Errno {
    error.raw_os_error().map_or(Errno::IO, Errno)
}

#[cfg(test)]
mod tests {
    use std::process::{self, Command};
    use std::thread;

    use super::*;

    #[test]
    fn a_process_is_gone_before_its_parent_has_waited() {
        let mut child = Command::new("true").spawn().unwrap();
        while !fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap().contains(") Z ") {
            thread::yield_now();
        }
        assert_eq!(error_for(child.id(), Errno::INVALID), Errno::NO_PROCESS);
        assert_eq!(error_for(process::id(), Errno::INVALID), Errno::INVALID);
        child.wait().unwrap();
    }

    #[test]
    fn a_late_answer_is_not_taken_for_that_of_the_next_request() {
        let (stream, driver) = UnixStream::pair().unwrap();
        stream.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
        let connection = Connection { stream, driver_executable: "/proc/0/exe".into() };
        let message = Message { trap: Trap::new_zeroed(), result: 0, array: Vec::new() };

        assert!(connection.ask(&message, None).is_err());
        let _ = message.send(&driver, None);
        assert!(connection.ask(&message, None).is_err());
    }
}
