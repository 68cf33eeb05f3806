//! The ioctls of `/dev/kfd`.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, process};

use wavetap_isa::Setting;
use zerocopy::IntoBytes;

use crate::abi::{self, Errno, Request};
use crate::caller::Caller;
use crate::config::{Config, GpuId};
use crate::debug_ioctl;
use crate::incident::Observer;
use crate::machine::Machine;
use crate::memory::{Allocation, Allocations};
use crate::os::{gpu_clock, lock, system_clock};
use crate::queue::Queues;
use crate::topology;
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
        Ok(Self { state: State::new(config, observer)?, worker: None, process_id: process::id() })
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
            let state = State::new(config, observer)?;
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

    /// A descriptor to stand for `/dev/kfd` or a render node. The offsets that ioctls return can be mapped from it.
    pub fn open(&self) -> io::Result<OwnedFd> {
        lock(&self.state.allocations).open()
    }

    /// Sets how many bytes of the buffer at this address do not count toward its GPU's memory, until the allocation
    /// that holds it is freed. A checker uses this for what it adds to the program's needs.
    pub fn exempt_memory(&self, buffer: u64, bytes: u64) {
        lock(&self.state.allocations).exempt(buffer, bytes);
    }

    /// Stops every queue for good. When this returns, the observer has heard of each kernel that was running.
    pub fn halt(&self) {
        self.state.machine.halt();
    }

    /// Serves one ioctl.
    ///
    /// # Safety
    ///
    /// `argument`, and the pointers in it, must be what `kfd_ioctl.h` prescribes for `code`. Memory that the caller
    /// hands to a GPU must stay mapped in the process while the GPU has it.
    pub unsafe fn ioctl(&self, code: u32, argument: *mut u8) -> Result<(), Errno> {
        let Some((request, size)) = Request::decode(code) else {
            return Err(self.state.machine.unsupported(format_args!("{code:#x} of a render node")));
        };
        // SAFETY: the caller vouches for the pointers, and waits until they have been used.
        let caller = unsafe { Caller::new(argument, size) };
        match &self.worker {
            Some(worker) if must_run_in_driver_process(request) => {
                let state = self.state.clone();
                worker.call(move || state.serve(request, &caller))
            }
            _ => self.state.serve(request, &caller),
        }
    }
}

/// Whether `request` takes a lock that waves or a debugger's requests need too. A debugger could stop a thread of the
/// program while it holds that lock, so such a request runs on a thread that no debugger stops.
fn must_run_in_driver_process(request: Request) -> bool {
    matches!(
        request,
        Request::RUNTIME_ENABLE
            | Request::FREE_MEMORY_OF_GPU
            | Request::MAP_MEMORY_TO_GPU
            | Request::UNMAP_MEMORY_FROM_GPU
            | Request::CREATE_QUEUE
            | Request::UPDATE_QUEUE
            | Request::DESTROY_QUEUE
    )
}

struct State {
    machine: Arc<Machine>,
    allocations: Mutex<Allocations>,
    queues: Arc<Queues>,
}

impl State {
    fn new(config: Config, observer: Arc<dyn Observer>) -> io::Result<Arc<Self>> {
        let allocations = Mutex::new(Allocations::new(&config)?);
        let machine = Arc::new(Machine::new(config, observer)?);
        Ok(Arc::new(Self { machine, allocations, queues: Queues::start()? }))
    }

    fn config(&self) -> &Config {
        &self.machine.config
    }

    fn serve(&self, request: Request, caller: &Caller) -> Result<(), Errno> {
        let events = &self.machine.events;
        match request {
            Request::GET_VERSION => caller.fill(|version| *version = abi::VERSION),
            Request::GET_CLOCK_COUNTERS => caller.fill(|clocks: &mut abi::ClockCounters| {
                (clocks.gpu, clocks.system, clocks.system_frequency) = (gpu_clock(), system_clock(), 1_000_000_000);
                clocks.cpu = clocks.system;
            }),
            Request::GET_PROCESS_APERTURES_NEW => caller.with(|args| self.apertures(caller, args)),
            Request::GET_TILE_CONFIG => caller.fill(|tiles: &mut abi::TileConfig| {
                // Only chips before gfx9 have tiling tables. The address configuration says four pipes, as on a small
                // chip.
                (tiles.table_lengths, tiles.address_config, tiles.banks, tiles.ranks) = ([0, 0], 0x42, 0, 0);
            }),
            Request::SET_XNACK_MODE => caller.with(|args| self.xnack_mode(args)),
            Request::RUNTIME_ENABLE => caller.fill(|args: &mut abi::RuntimeEnable| {
                self.machine.debugger.set_runtime((args.mode & 1 != 0).then_some(args.loader_list));
                // If the driver does not claim core dumps, ROCr attaches to itself as a debugger to write one.
                args.capabilities = 1 << 31;
            }),

            Request::ALLOC_MEMORY_OF_GPU => caller
                .with(|args: &mut abi::AllocateMemory| lock(&self.allocations).allocate(self.gpu(args.gpu_id)?, args)),
            Request::FREE_MEMORY_OF_GPU => caller.with(|args: &mut abi::FreeMemory| self.free(args.handle)),
            Request::MAP_MEMORY_TO_GPU => caller.with(|args| self.for_each_gpu(caller, args, Self::map)),
            Request::UNMAP_MEMORY_FROM_GPU => caller.with(|args| self.for_each_gpu(caller, args, Self::unmap)),
            Request::AVAILABLE_MEMORY => caller.with(|args: &mut abi::AvailableMemory| {
                args.available = lock(&self.allocations).available(self.gpu(args.gpu_id)?);
                Ok(())
            }),

            Request::CREATE_EVENT => caller.with(|args: &mut abi::CreateEvent| {
                if args.page != 0 {
                    events.set_page(lock(&self.allocations).get(args.page)?)?;
                }
                events.create(args)
            }),
            Request::DESTROY_EVENT => caller.with(|args: &mut abi::Id| events.destroy(args.id)),
            Request::SET_EVENT => caller.with(|args: &mut abi::Id| events.set(args.id)),
            Request::RESET_EVENT => caller.with(|args: &mut abi::Id| events.reset(args.id)),
            Request::WAIT_EVENTS => caller.with(|args| self.wait(caller, args)),

            Request::CREATE_QUEUE => caller
                .with(|args: &mut abi::CreateQueue| self.queues.create(&self.machine, self.gpu(args.gpu_id)?, args)),
            Request::UPDATE_QUEUE => caller.with(|args| self.queues.update(args)),
            Request::DESTROY_QUEUE => caller.with(|args: &mut abi::Id| self.queues.destroy(args.id)),

            // These set up things that the virtual GPU does not need. Its memory is always coherent, the emulator
            // supplies scratch, queues have the effect of ROCr's trap handler, and waves have no compute unit.
            Request::ACQUIRE_VM
            | Request::SET_MEMORY_POLICY
            | Request::SET_SCRATCH_BACKING_VA
            | Request::SET_TRAP_HANDLER
            | Request::SET_CU_MASK => Ok(()),
            // The runtime asks for this to get a cooperative queue, even if no kernel will use the global wave sync
            // unit.
            Request::ALLOC_QUEUE_GWS if self.config().is_cooperative() => Ok(()),

            // The topology offers no SVM, but after a fault the runtime asks about the address all the same.
            Request::SVM if events.has_memory_fault() => Err(Errno::BAD_ADDRESS),
            _ => Err(self.machine.unsupported(format_args!("{request}"))),
        }
    }

    fn gpu(&self, raw: u32) -> Result<GpuId, Errno> {
        self.config().gpu_id(raw).ok_or(Errno::INVALID)
    }

    fn apertures(&self, caller: &Caller, args: &mut abi::GetApertures) -> Result<(), Errno> {
        let apertures: Vec<_> = self.config().gpu_ids().take(args.count as usize).map(topology::apertures).collect();
        // A count of 0 asks how many there are.
        args.count = if args.count == 0 { self.config().gpus } else { apertures.len() as u32 };
        caller.write(args.apertures, apertures.as_bytes())
    }

    /// The mode is part of the target that the user chose, so `HSA_XNACK` cannot change it.
    fn xnack_mode(&self, args: &mut abi::XnackMode) -> Result<(), Errno> {
        let enabled = i32::from(self.config().target.xnack() == Setting::On);
        if args.enabled >= 0 && args.enabled != enabled {
            return Err(Errno::NOT_PERMITTED);
        }
        args.enabled = enabled;
        Ok(())
    }

    fn for_each_gpu(
        &self,
        caller: &Caller,
        args: &mut abi::MapMemory,
        change: fn(&Self, GpuId, &Allocation) -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        let allocation = lock(&self.allocations).get(args.handle)?;
        for raw in caller.read(args.gpu_ids, args.gpu_count)?.into_iter().skip(args.done as usize) {
            change(self, self.gpu(raw)?, &allocation)?;
            args.done += 1;
        }
        Ok(())
    }

    fn map(&self, gpu: GpuId, allocation: &Allocation) -> Result<(), Errno> {
        if allocation.is_doorbell() {
            self.queues.add_doorbells(allocation.address)?;
        }
        self.machine.gpu(gpu).space.map(allocation)
    }

    fn unmap(&self, gpu: GpuId, allocation: &Allocation) -> Result<(), Errno> {
        self.machine.gpu(gpu).space.unmap(allocation);
        Ok(())
    }

    fn free(&self, handle: u64) -> Result<(), Errno> {
        let allocation = lock(&self.allocations).get(handle)?;
        self.queues.release(allocation.range());
        self.config().gpu_ids().try_for_each(|gpu| self.unmap(gpu, &allocation))?;
        lock(&self.allocations).free(handle);
        Ok(())
    }

    fn wait(&self, caller: &Caller, args: &mut abi::WaitEvents) -> Result<(), Errno> {
        const COMPLETE: u32 = 0;
        const TIMEOUT: u32 = 1;
        const FAILED: u32 = 2;

        args.result = FAILED;
        let mut wanted = caller.read::<abi::EventData>(args.events, args.count)?;
        let timeout = (args.timeout_ms != u32::MAX).then(|| Duration::from_millis(args.timeout_ms.into()));
        let complete = self.machine.events.wait(&mut wanted, args.wait_for_all != 0, timeout)?;
        args.result = if complete { COMPLETE } else { TIMEOUT };
        caller.write(args.events, wanted.as_bytes())
    }
}
