//! Dispatches on their way to the GPU: logs them, and gives rewritten kernels the memory that they need.
//!
//! HIP takes a kernel's scratch and LDS from the metadata of the object that it meant to load, so its packets ask for
//! too little if the rewritten kernel has grown.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use wavetap_object::{CodeObject, demangle};

use super::hsa::{Executable, Packet, Placement, WritePackets};
use super::process::{Process, Result, Stream, lock};

const KERNEL_DISPATCH: u8 = 2;

#[derive(Default)]
pub(super) struct Queues {
    /// By the address of the descriptor.
    kernels: Mutex<HashMap<u64, Kernel>>,
    log: Mutex<Option<Stream>>,
}

struct Kernel {
    name: String,
    uri: Arc<str>,
    executable: Executable,
    gpu: usize,
    more_scratch: u32,
    more_lds: u32,
}

/// A line of the log. Nothing is known of a kernel that was loaded past the hooks.
#[derive(Serialize)]
struct Dispatch<'a> {
    index: u64,
    pid: u32,
    gpu: Option<usize>,
    kernel: Option<&'a str>,
    demangled: Option<Cow<'a, str>>,
    grid: [u32; 3],
    block: [u16; 3],
    work_items: [u32; 3],
    lds: u32,
    scratch: u32,
    uri: Option<&'a str>,
}

impl Queues {
    /// Opens the log, and says whether queues must be intercepted at all.
    pub fn start(&self, process: &Process) -> Result<bool> {
        *lock(&self.log) = process.orders.dispatches.as_ref().map(|name| process.open(name)).transpose()?;
        Ok(Self::are_watched(process))
    }

    pub fn are_watched(process: &Process) -> bool {
        process.orders.dispatches.is_some() || !process.orders.plan.is_empty()
    }

    /// Learns the kernels of `loaded`, which stands in for `original`.
    pub fn learn(
        &self,
        executable: Executable,
        gpu: usize,
        at: &Placement,
        loaded: &CodeObject,
        original: &CodeObject,
    ) -> Result<()> {
        let sizes = |kernel: &wavetap_object::Kernel| (kernel.descriptor.scratch_size(), kernel.descriptor.lds_size());
        let before: HashMap<_, _> = original.kernels()?.iter().map(|it| (it.name.to_string(), sizes(it))).collect();
        let (kernels, uri) = (loaded.kernels()?, Arc::<str>::from(at.uri.as_str()));
        lock(&self.kernels).extend(kernels.iter().map(|kernel| {
            let (name, now) = (kernel.name.to_string(), sizes(kernel));
            let before = before.get(&name).copied().unwrap_or(now);
            let (more_scratch, more_lds) = (now.0.saturating_sub(before.0), now.1.saturating_sub(before.1));
            let address = at.bias.wrapping_add(kernel.descriptor_address);
            (address, Kernel { name, uri: uri.clone(), executable, gpu, more_scratch, more_lds })
        }));
        Ok(())
    }

    pub fn forget(&self, executable: Executable) {
        lock(&self.kernels).retain(|_, kernel| kernel.executable != executable);
    }

    fn dispatch(&self, process: &Process, packet: &mut Packet) {
        /// It goes on counting if the runtime is started again.
        static INDEX: AtomicU64 = AtomicU64::new(0);
        let kernels = lock(&self.kernels);
        let kernel = kernels.get(&packet.kernel_object);
        if let Some(kernel) = kernel {
            packet.private_segment_size = packet.private_segment_size.saturating_add(kernel.more_scratch);
            packet.group_segment_size = packet.group_segment_size.saturating_add(kernel.more_lds);
        }
        if let Some(log) = &mut *lock(&self.log) {
            let (work_items, block) = (packet.grid_size, packet.workgroup_size);
            let line = serde_json::to_string(&Dispatch {
                index: INDEX.fetch_add(1, Ordering::Relaxed),
                pid: process.pid,
                gpu: kernel.map(|kernel| kernel.gpu),
                kernel: kernel.map(|kernel| &*kernel.name),
                demangled: kernel.map(|kernel| demangle(&kernel.name)),
                grid: [0, 1, 2].map(|axis| work_items[axis].div_ceil(block[axis].max(1).into())),
                block,
                work_items,
                lds: packet.group_segment_size,
                scratch: packet.private_segment_size,
                uri: kernel.map(|kernel| &*kernel.uri),
            });
            process.check(line.map_err(Into::into).and_then(|line| log.append((line + "\n").as_bytes())));
        }
    }
}

/// What the runtime calls with the packets that the program has submitted.
pub(super) unsafe extern "C" fn on_packets(
    packets: *const Packet,
    count: u64,
    _: u64,
    _: *mut c_void,
    write: WritePackets,
) {
    // SAFETY: the runtime passes `count` packets.
    let mut packets = unsafe { std::slice::from_raw_parts(packets, count as usize) }.to_vec();
    if let Some(process) = Process::current() {
        let dispatches = packets.iter_mut().filter(|packet| packet.header as u8 == KERNEL_DISPATCH);
        dispatches.for_each(|packet| process.queues.dispatch(process, packet));
    }
    // SAFETY: the copy has as many packets.
    unsafe { write(packets.as_ptr(), count) }
}
