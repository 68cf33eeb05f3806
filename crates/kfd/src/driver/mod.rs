//! What a program's descriptors lead to: the ioctls, the mappings, and libdrm's buffer objects.

mod kfd;
mod objects;
mod render_node;

use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, process};

pub use render_node::DRM_VERSION;

use crate::abi::{Errno, PAGE_SIZE, Request, argument_size};
use crate::caller::Caller;
use crate::config::Config;
use crate::debug_ioctl;
use crate::incident::Observer;
use crate::machine::Machine;
use crate::memory::{Allocations, Description, SharedVirtualMemory};
use crate::os::{Pid, lock};
use crate::queue::Queues;
use crate::worker::Worker;

/// The driver's state for one process. Its threads last as long as the process, and a forked child needs its own.
pub struct Driver {
    state: Arc<State>,
    /// Serves ioctls in the driver's own process, if it has one.
    worker: Option<Worker>,
    process_id: u32,
}

impl Driver {
    /// Starts the GPUs of `config`.
    pub fn new(config: Config, observer: Arc<dyn Observer>) -> io::Result<Self> {
        Ok(Self { state: State::new(config, observer, Pid(process::id()))?, worker: None, process_id: process::id() })
    }

    /// Starts GPUs that a [`DebuggerSide`](crate::DebuggerSide) can find through `directory`, now or later. Only
    /// those who may debug this process should be able to enter that.
    ///
    /// A debugger stops every thread of a program, so the driver's threads form a second process, which shares
    /// this one's memory and files and ends with it. There, neither `observer` nor the global allocator should
    /// wait for a lock that a thread of the program can hold.
    ///
    /// Where the system refuses such a process, this is [`Driver::new`].
    pub fn debuggable(config: Config, observer: Arc<dyn Observer>, directory: &Path) -> io::Result<Self> {
        let Ok(worker) = Worker::start_in_own_process() else { return Self::new(config, observer) };
        let (program, sockets) = (process::id(), directory.to_owned());
        let (state, process_id) = worker.call(move || {
            let state = State::new(config, observer, Pid(program))?;
            // If no socket can be made there, the program can still run. A debugger will meet the same error, and
            // report it.
            let _ = debug_ioctl::listen(&state.machine, &state.queues, &sockets, program);
            io::Result::Ok((state, process::id()))
        })?;
        debug_ioctl::wait_for_pending_debugger(directory, program);
        Ok(Self { state, worker: Some(worker), process_id })
    }

    /// The process in which the driver's threads run.
    pub fn process_id(&self) -> u32 {
        self.process_id
    }

    /// What the GPUs are like.
    pub fn config(&self) -> &Config {
        self.state.config()
    }

    /// A descriptor to stand for `/dev/kfd`. The offsets that ioctls return can be mapped from it.
    pub fn open(&self) -> io::Result<OwnedFd> {
        lock(&self.state.allocations).open(Description::Kfd)
    }

    /// The same for the render node of the GPU at this position.
    pub fn open_render_node(&self, gpu: u32) -> io::Result<OwnedFd> {
        lock(&self.state.allocations).open(Description::RenderNode(gpu))
    }

    /// The position of the GPU whose render node one of this driver's descriptors stands for, if it does.
    pub fn render_node_of(&self, file: BorrowedFd) -> Option<u32> {
        match Description::of(file)? {
            Description::RenderNode(gpu) => Some(gpu),
            Description::Kfd => None,
        }
    }

    /// Completes the mapping of `offset` from one of the driver's descriptors, which the program has just made with
    /// this `protection`.
    ///
    /// # Safety
    ///
    /// `range` must be that mapping, and nothing may have used it yet.
    pub unsafe fn complete_mapping(&self, offset: u64, range: Range<u64>, protection: libc::c_int) -> io::Result<()> {
        // SAFETY: the caller vouches for the range.
        unsafe { lock(&self.state.allocations).show_borrowed(offset, range, protection) }
    }

    /// Takes the attributes of shared virtual memory from pages that the program is about to unmap or has unpinned.
    pub fn forget_host_pages(&self, range: Range<u64>) {
        let range = range.start..range.end.checked_next_multiple_of(PAGE_SIZE).unwrap_or(0);
        if !range.is_empty() && lock(&self.state.svm).overlaps(&range) {
            self.in_driver_process(move |state| state.forget_host_pages(range));
        }
    }

    /// Tells the processes that share memory with this one that it ends well. Otherwise they take it to have died.
    pub fn leave(&self) {
        self.state.machine.sharers.leave();
    }

    /// Sets how many bytes of the buffer at this address do not count toward its GPU's memory, until the allocation
    /// that holds it is freed. A checker uses this for what it adds to the program's needs.
    pub fn exempt_memory(&self, buffer: u64, bytes: u64) {
        lock(&self.state.allocations).exempt(buffer, bytes);
    }

    /// Calls `look` until it has a result. Between calls, this sleeps until a queue has changed a signal, but never for
    /// more than `longest_sleep`. It looks less often the longer ago `start` is.
    pub fn wait_for_memory<T>(&self, start: Instant, longest_sleep: Duration, look: impl FnMut() -> Option<T>) -> T {
        self.state.machine.changes.wait(start, longest_sleep, look)
    }

    /// Stops every queue for good. When this returns, the observer has heard of each kernel that was running.
    pub fn halt(&self) {
        self.state.machine.halt();
    }

    /// Serves one ioctl on `file`, which is one of this driver's descriptors.
    ///
    /// # Safety
    ///
    /// `argument`, and the pointers in it, must be what Linux's headers prescribe for `code`. Memory that the caller
    /// hands to a GPU must stay mapped in the process while the GPU has it.
    pub unsafe fn ioctl(&self, file: BorrowedFd, code: u32, argument: *mut u8) -> Result<(), Errno> {
        // SAFETY: the caller vouches for the pointers, and waits until they have been used.
        let caller = unsafe { Caller::new(argument, argument_size(code)) };
        match Request::decode(code) {
            Some(request) if kfd::must_run_in_driver_process(request) => {
                self.in_driver_process(move |state| state.serve(request, &caller))
            }
            Some(request) => self.state.serve(request, &caller),
            None => {
                let gpu = self.render_node_of(file).and_then(|index| self.config().gpu_at(index));
                render_node::serve(&self.state, gpu.ok_or(Errno::UNKNOWN_REQUEST)?, code as u8, &caller)
            }
        }
    }

    /// Tells the observer of an ioctl that is not implemented, and returns its error.
    pub fn unsupported(&self, ioctl: std::fmt::Arguments) -> Errno {
        self.state.machine.unsupported(ioctl)
    }

    /// Runs `task` on a thread that no debugger stops.
    fn in_driver_process<T: Send + 'static>(&self, task: impl FnOnce(&State) -> T + Send + 'static) -> T {
        let state = self.state.clone();
        match &self.worker {
            Some(worker) => worker.call(move || task(&state)),
            None => task(&state),
        }
    }
}

struct State {
    machine: Arc<Machine>,
    allocations: Mutex<Allocations>,
    svm: Mutex<SharedVirtualMemory>,
    queues: Arc<Queues>,
}

impl State {
    fn new(config: Config, observer: Arc<dyn Observer>, program: Pid) -> io::Result<Arc<Self>> {
        let machine = Arc::new(Machine::new(config, observer, program)?);
        let allocations = Mutex::new(Allocations::new(&machine.config, machine.sharers.clone())?);
        let svm = Mutex::new(SharedVirtualMemory::new(&machine.config));
        Ok(Arc::new(Self { machine, allocations, svm, queues: Queues::start()? }))
    }

    fn config(&self) -> &Config {
        &self.machine.config
    }
}
