//! Queues. Each has a thread, which runs its packets in order.
//!
//! A queue that is empty spins for a moment, since its next packet usually comes soon, and then sleeps. One more
//! thread watches the doorbells and wakes the queues that have work.

mod aql;
mod debugged;
mod doorbell;
mod kernel;
mod peers;
mod pm4;
mod sdma;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem};

use doorbell::Doorbells;
use peers::PeerWatch;
use wavetap_isa::Direction;
use wavetap_runtime::spawn_thread;

use crate::abi::{CreateQueue, Errno, Exception, MemoryException, SaveAreaHeader, UpdateQueue, queue_type};
use crate::changes::SPIN;
use crate::config::GpuId;
use crate::incident::Incident;
use crate::machine::Machine;
use crate::memory::{AddressSpace, DOORBELL_BYTES, PageFault};
use crate::os::lock;

/// Doorbells that cause no wake-up are polled. The interval starts at the minimum, and doubles up to the maximum.
const MIN_POLL_INTERVAL: Duration = Duration::from_micros(100);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(2);

pub(crate) struct Queues {
    running: Mutex<BTreeMap<u32, Running>>,
    doorbells: Doorbells,
    watcher: OnceLock<JoinHandle<()>>,
}

struct Running {
    queue: Arc<Queue>,
    thread: JoinHandle<()>,
}

impl Queues {
    pub(crate) fn start() -> io::Result<Arc<Self>> {
        let queues =
            Arc::new(Self { running: Mutex::default(), doorbells: Doorbells::new(), watcher: OnceLock::new() });
        let watched = queues.clone();
        let _ = queues.watcher.set(spawn_thread("gpu doorbells", move || watched.watch())?);
        Ok(queues)
    }

    pub(crate) fn add_doorbells(&self, address: u64) -> Result<(), Errno> {
        self.doorbells.add(address).map_err(|_| Errno::NO_MEMORY)
    }

    pub(crate) fn create(&self, machine: &Arc<Machine>, gpu: GpuId, args: &mut CreateQueue) -> Result<(), Errno> {
        let run: fn(&Queue) -> Result<(), Stop> = match args.queue_type {
            queue_type::AQL => aql::run_packet,
            queue_type::PM4 => pm4::run_packet,
            queue_type::SDMA | queue_type::SDMA_ON_CHOSEN_ENGINE => sdma::run_packet,
            other => return Err(machine.unsupported(format_args!("AMDKFD_IOC_CREATE_QUEUE with queue type {other}"))),
        };
        if !args.ring_size.is_power_of_two() || args.ring_size < 64 {
            return Err(Errno::INVALID);
        }
        let mut running = lock(&self.running);
        args.queue_id = (0..DOORBELL_BYTES as u32 / 8).find(|id| !running.contains_key(id)).ok_or(Errno::NO_MEMORY)?;
        args.doorbell_offset = u64::from(args.queue_id) * 8;
        let queue = Arc::new(Queue {
            machine: machine.clone(),
            gpu,
            args: *args,
            read: AtomicU64::new(0),
            paused: AtomicBool::new(args.percentage == 0),
            closed: AtomicBool::new(false),
            is_cooperative: AtomicBool::new(false),
            registers: Mutex::default(),
            peers: PeerWatch::default(),
            debugger_request: Arc::default(),
        });
        if !queue.addresses().iter().all(|&address| queue.space().fault_in(address)) {
            return Err(Errno::BAD_ADDRESS);
        }
        let served = queue.clone();
        let name = format!("gpu queue {}", args.queue_id);
        let thread = spawn_thread(&name, move || served.serve(run)).map_err(|_| Errno::NO_MEMORY)?;
        machine.debugger.add_queue(gpu, args, queue.debugger_request.clone());
        running.insert(args.queue_id, Running { queue, thread });
        self.watcher.get().inspect(|watcher| watcher.thread().unpark());
        Ok(())
    }

    /// Notes that all workgroups of the queue's kernels must be resident at once.
    pub(crate) fn make_cooperative(&self, id: u32) -> Result<(), Errno> {
        lock(&self.running).get(&id).ok_or(Errno::INVALID)?.queue.is_cooperative.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Pauses or resumes a queue. Priorities make no difference, since every queue has a thread.
    pub(crate) fn update(&self, args: &UpdateQueue) -> Result<(), Errno> {
        let running = lock(&self.running);
        let Running { queue, thread } = running.get(&args.queue_id).ok_or(Errno::INVALID)?;
        let paused = args.percentage == 0 || args.ring == 0 || args.ring_size == 0;
        if !paused && (args.ring, args.ring_size) != (queue.args.ring, queue.args.ring_size) {
            return Err(queue.machine.unsupported(format_args!("AMDKFD_IOC_UPDATE_QUEUE with another ring")));
        }
        queue.paused.store(paused, Ordering::Relaxed);
        thread.thread().unpark();
        Ok(())
    }

    /// Ends a queue, even in the middle of a kernel.
    pub(crate) fn destroy(&self, id: u32) -> Result<(), Errno> {
        let Running { queue, thread } = lock(&self.running).remove(&id).ok_or(Errno::INVALID)?;
        queue.machine.debugger.remove_queue(id, || queue.closed.store(true, Ordering::Relaxed));
        thread.thread().unpark();
        thread.join().map_err(|_| Errno::IO)
    }

    /// Gives the runtime the exceptions of a queue that a debugger has passed on.
    pub(crate) fn raise(&self, id: u32, exceptions: u64) {
        let queue = lock(&self.running).get(&id).map(|running| running.queue.clone());
        queue.inspect(|queue| queue.raise(exceptions));
    }

    /// Stops using memory that is about to be freed. A program may leave queues behind when it shuts the runtime down.
    pub(crate) fn release(&self, range: Range<u64>) {
        self.doorbells.remove(range.start);
        let uses_range = |queue: &Queue| queue.addresses().iter().any(|address| range.contains(address));
        let users: Vec<u32> =
            lock(&self.running).iter().filter(|(_, it)| uses_range(&it.queue)).map(|(&id, _)| id).collect();
        for id in users {
            let _ = self.destroy(id);
        }
    }

    /// Wakes queues when they get work, for ever. While packets keep coming, polling is cheaper than a page fault for
    /// each, so the doorbells are armed only once the queues have been quiet for a while.
    fn watch(&self) {
        let (mut written, mut last_write, mut interval) = (0, Instant::now(), MIN_POLL_INTERVAL);
        loop {
            if lock(&self.running).is_empty() {
                thread::park();
            }
            if mem::replace(&mut written, self.wake()) != written {
                last_write = Instant::now();
            }
            let quiet = last_write.elapsed() >= SPIN;
            interval = if quiet { MAX_POLL_INTERVAL.min(2 * interval) } else { MIN_POLL_INTERVAL };
            // A doorbell may have been written just before it was armed. Reading the write pointers again catches that.
            let armed = quiet && self.doorbells.arm() && self.wake() == written;
            // The thread that faulted has yet to repeat its store, and would fault again if the doorbell were armed at
            // once.
            if self.doorbells.wait((!armed).then_some(interval)) {
                last_write = Instant::now();
            }
        }
    }

    /// Wakes the queues that have work, and returns a number that changes with their write pointers.
    fn wake(&self) -> u64 {
        lock(&self.running).values().fold(0, |sum, Running { queue, thread }| {
            let written = queue.written();
            if written > queue.read() {
                thread.thread().unpark();
            }
            sum.wrapping_add(written)
        })
    }
}

/// Why a queue runs no more packets.
enum Stop {
    /// It was destroyed, or the machine was halted.
    Closed,
    /// A packet names memory that is not there. Nobody has been told yet.
    Packet(PageFault),
    /// A wave's access failed, and the observer knows.
    Wave(PageFault),
    /// Something else went wrong, and the observer knows.
    Exception(Exception),
}

impl From<PageFault> for Stop {
    fn from(fault: PageFault) -> Self {
        Self::Packet(fault)
    }
}

struct Queue {
    machine: Arc<Machine>,
    gpu: GpuId,
    args: CreateQueue,
    /// Where the next packet is. Like the write pointer, it counts AQL's packets, PM4's dwords or SDMA's bytes, and
    /// never wraps.
    read: AtomicU64,
    paused: AtomicBool,
    closed: AtomicBool,
    is_cooperative: AtomicBool,
    registers: Mutex<pm4::Registers>,
    peers: PeerWatch,
    /// Set when a debugger has changed something that the running kernel must pause for.
    debugger_request: Arc<AtomicBool>,
}

impl Queue {
    fn space(&self) -> &AddressSpace {
        &self.machine.gpu(self.gpu).space
    }

    fn addresses(&self) -> [u64; 3] {
        [self.args.ring, self.args.write_pointer, self.args.read_pointer]
    }

    fn read(&self) -> u64 {
        self.read.load(Ordering::Relaxed)
    }

    fn written(&self) -> u64 {
        self.space().u64_at(self.args.write_pointer).map_or(0, |pointer| pointer.load(Ordering::Acquire))
    }

    /// The address of the ring's byte at `offset`, which wraps.
    fn ring(&self, offset: u64) -> u64 {
        self.args.ring + offset % u64::from(self.args.ring_size)
    }

    /// Moves the read pointer past a packet, so that the program can reuse its slot.
    fn advance(&self, by: u64) -> Result<(), PageFault> {
        let read = self.read.fetch_add(by, Ordering::Relaxed) + by;
        self.space().u64_at(self.args.read_pointer)?.store(read, Ordering::Release);
        Ok(())
    }

    fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed) || self.machine.is_halted() || self.peers.dead().is_some()
    }

    fn serve(&self, run_packet: fn(&Self) -> Result<(), Stop>) {
        let mut last_packet = Instant::now();
        while !self.is_closed() {
            if self.written() > self.read() && !self.paused.load(Ordering::Relaxed) {
                self.peers.begin_packet(&self.machine);
                if let Err(stop) = run_packet(self) {
                    return self.deliver(stop);
                }
                last_packet = Instant::now();
            } else if last_packet.elapsed() < SPIN {
                thread::yield_now();
            } else {
                thread::park();
            }
        }
    }

    /// Waits for a change of memory, unless the queue must stop.
    fn wait_until(&self, mut ready: impl FnMut() -> bool) -> Result<(), Stop> {
        self.machine.changes.wait(Instant::now(), MAX_POLL_INTERVAL, || {
            if ready() {
                return Some(Ok(()));
            }
            // While a kernel of this process runs, that is the more likely thing to wait for.
            if !self.machine.has_running_kernel() {
                self.peers.look(&self.machine);
            }
            self.is_closed().then_some(Err(Stop::Closed))
        })
    }

    /// Waits until the bits of `mask` in the word at `address` compare so with `wanted`.
    fn poll(&self, address: u64, mask: u32, comparison: Comparison, wanted: u32) -> Result<(), Stop> {
        let load = || self.space().load_u32(address);
        self.wait_until(|| load().map_or(true, |word| comparison.holds(word & mask, wanted)))?;
        Ok(load().map(drop)?)
    }

    /// Stores words that a packet carries.
    fn write_words(&self, address: u64, words: &[u32]) -> Result<(), PageFault> {
        self.machine.observer.transferring(Direction::Store, address..address.saturating_add(4 * words.len() as u64));
        for (index, &word) in (0..).zip(words) {
            self.space().u32_at(address.wrapping_add(4 * index))?.store(word, Ordering::SeqCst);
        }
        self.machine.changes.announce();
        Ok(())
    }

    /// Stops the queue for a packet that breaks the rules.
    fn invalid(&self, exception: Exception, problem: std::fmt::Arguments) -> Stop {
        self.machine.observer.incident(Incident::InvalidPacket(&problem.to_string()));
        Stop::Exception(exception)
    }

    /// Stops the queue for a packet that is not implemented here, but may be valid on hardware.
    fn unsupported(&self, exception: Exception, packet: std::fmt::Arguments) -> Stop {
        self.machine.observer.incident(Incident::UnsupportedPacket(&packet.to_string()));
        Stop::Exception(exception)
    }

    /// Tells the runtime why the queue stopped, as Linux does.
    fn deliver(&self, stop: Stop) {
        match stop {
            Stop::Closed => {
                if let Some(pid) = self.peers.dead() {
                    self.machine.observer.incident(Incident::Abandoned(pid.0));
                    self.deliver(Stop::Exception(Exception::Abort));
                }
            }
            Stop::Packet(fault @ PageFault { address, write }) => {
                let engine = match self.args.queue_type {
                    queue_type::AQL => "an AQL",
                    queue_type::PM4 => "a PM4",
                    _ => "an SDMA",
                };
                let verb = if write { "write" } else { "read" };
                let problem = format!("{engine} packet cannot {verb} address {address:#x}");
                self.machine.observer.incident(Incident::InvalidPacket(&problem));
                self.deliver(Stop::Wave(fault));
            }
            Stop::Wave(PageFault { address, .. }) => self.machine.events.memory_fault(self.memory_exception(address)),
            Stop::Exception(exception) => {
                if !self.machine.debugger.offer_exception(self.args.queue_id, exception) {
                    self.raise(exception.mask());
                }
            }
        }
    }

    fn memory_exception(&self, address: u64) -> MemoryException {
        let present = self.space().contains(address);
        MemoryException {
            not_present: (!present).into(),
            read_only: present.into(),
            address: address & !(crate::abi::PAGE_SIZE - 1),
            gpu_id: self.gpu.raw(),
            ..zerocopy::FromZeros::new_zeroed()
        }
    }

    fn raise(&self, exceptions: u64) {
        if self.signal_error(exceptions).is_err() {
            // SDMA queues have no save area. The runtime must not wait for ever, so this is a fault too.
            self.deliver(Stop::Wave(PageFault { address: self.args.ring, write: false }));
        }
    }

    fn signal_error(&self, exceptions: u64) -> Result<(), PageFault> {
        let header: SaveAreaHeader = self.space().read(self.args.save_area)?;
        self.space().u64_at(header.error_payload)?.store(exceptions, Ordering::SeqCst);
        // A runtime that polls its signals names no event.
        let _ = self.machine.events.set(header.error_event);
        Ok(())
    }
}

/// How SDMA and PM4 compare a word with the value that they wait for.
#[derive(Clone, Copy)]
struct Comparison(u32);

impl Comparison {
    fn holds(self, value: u32, wanted: u32) -> bool {
        match self.0 {
            1 => value < wanted,
            2 => value <= wanted,
            3 => value == wanted,
            4 => value != wanted,
            5 => value >= wanted,
            6 => value > wanted,
            _ => true,
        }
    }
}

fn bits(word: u32, first: u32, count: u32) -> u64 {
    u64::from(word) >> first & ((1 << count) - 1)
}

fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
