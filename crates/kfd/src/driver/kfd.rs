//! The ioctls of `/dev/kfd`.

use std::ops::Range;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::time::Duration;

use wavetap_isa::Setting;
use zerocopy::IntoBytes;

use super::State;
use crate::abi::{self, Errno, PAGE_SIZE, Request};
use crate::caller::Caller;
use crate::config::GpuId;
use crate::memory::Allocation;
use crate::os::{self, gpu_clock, lock, system_clock};
use crate::topology;

/// Whether `request` takes a lock that waves or a debugger's requests need too. A debugger could stop a thread of the
/// program while it holds that lock, so such a request runs on a thread that no debugger stops.
pub(super) fn must_run_in_driver_process(request: Request) -> bool {
    matches!(
        request,
        Request::RUNTIME_ENABLE
            | Request::FREE_MEMORY_OF_GPU
            | Request::MAP_MEMORY_TO_GPU
            | Request::UNMAP_MEMORY_FROM_GPU
            | Request::SVM
            | Request::ALLOC_QUEUE_GWS
            | Request::CREATE_QUEUE
            | Request::UPDATE_QUEUE
            | Request::DESTROY_QUEUE
    )
}

impl State {
    pub(super) fn serve(&self, request: Request, caller: &Caller) -> Result<(), Errno> {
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

            Request::SVM => caller.with(|args| self.svm(caller, args)),

            Request::EXPORT_DMABUF => caller.with(|args: &mut abi::ExportDmaBuf| {
                args.file = lock(&self.allocations).export(args.handle)?.into_raw_fd();
                Ok(())
            }),
            Request::IMPORT_DMABUF => caller.with(|args: &mut abi::ImportDmaBuf| {
                args.handle = lock(&self.allocations).import(self.config(), descriptor(&args.file)?, args.address)?;
                Ok(())
            }),
            Request::IPC_EXPORT_HANDLE => caller.with(|args| lock(&self.allocations).export_by_name(args)),
            Request::IPC_IMPORT_HANDLE => {
                caller.with(|args| lock(&self.allocations).import_by_name(self.config(), args))
            }
            Request::GET_DMABUF_INFO => caller.with(|args| self.describe_dma_buf(caller, args)),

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
            Request::ALLOC_QUEUE_GWS if self.config().is_cooperative() => {
                caller.with(|args: &mut abi::Id| self.queues.make_cooperative(args.id))
            }
            // The runtime asks each GPU at the start, and this is how Linux answers for one that cannot sample.
            Request::PC_SAMPLE => Err(Errno::NOT_SUPPORTED),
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
        if allocation.address == 0 {
            return Err(Errno::INVALID);
        } else if allocation.is_doorbell() {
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
        // A handle of the virtual memory API has no address.
        if allocation.address != 0 {
            self.queues.release(allocation.range());
            self.config().gpu_ids().try_for_each(|gpu| self.unmap(gpu, &allocation))?;
        }
        lock(&self.allocations).free(handle);
        Ok(())
    }

    fn svm(&self, caller: &Caller, args: &mut abi::Svm) -> Result<(), Errno> {
        const SET: u32 = 0;
        const GET: u32 = 1;
        /// As many as fit into the largest argument that an ioctl can have.
        const MOST_ATTRIBUTES: u32 = 2045;

        let end =
            args.address.checked_add(args.size).filter(|&end| end > args.address && end.is_multiple_of(PAGE_SIZE));
        let range = args.address..end.ok_or(Errno::INVALID)?;
        if args.count > MOST_ATTRIBUTES {
            return Err(Errno::INVALID);
        } else if !os::is_mapped(args.address, args.size) {
            return Err(Errno::BAD_ADDRESS);
        }
        let list = caller.array_after::<abi::Svm>();
        let (mut attributes, mut svm) = (caller.read(list, args.count)?, lock(&self.svm));
        match args.operation {
            SET => svm.set(range.clone(), &attributes)?,
            GET => return svm.get(range, &mut attributes).and_then(|()| caller.write(list, attributes.as_bytes())),
            _ => return Err(Errno::INVALID),
        }
        for gpu in self.config().gpu_ids() {
            svm.rights(gpu, &range).for_each(|(part, right)| self.machine.gpu(gpu).space.set_right(part, right));
        }
        Ok(())
    }

    pub(super) fn forget_host_pages(&self, range: Range<u64>) {
        let mut svm = lock(&self.svm);
        svm.remove(range.clone());
        self.config().gpu_ids().for_each(|gpu| self.machine.gpu(gpu).space.forget_host_pages(range.clone()));
    }

    fn describe_dma_buf(&self, caller: &Caller, args: &mut abi::DmaBufInfo) -> Result<(), Errno> {
        let info = lock(&self.allocations).describe(self.config(), descriptor(&args.file)?)?;
        let room = std::mem::replace(&mut args.metadata_size, info.metadata.len() as u32);
        (args.size, args.gpu_id, args.flags) =
            (info.size, info.owner.raw(), info.flags & abi::memory_flag::OF_DMA_BUFS);
        match args.metadata {
            0 => Ok(()),
            _ if room < args.metadata_size => Err(Errno::INVALID),
            address => caller.write(address, &info.metadata),
        }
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

fn descriptor(number: &i32) -> Result<BorrowedFd<'_>, Errno> {
    // SAFETY: the caller keeps the descriptor during its request. If it is not open, the first use of it fails.
    (*number >= 0).then(|| unsafe { BorrowedFd::borrow_raw(*number) }).ok_or(Errno::BAD_FILE)
}
