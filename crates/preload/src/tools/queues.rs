//! Dispatches on their way to the GPU: logs them, and gives rewritten kernels the memory that they need.
//!
//! HIP takes a kernel's scratch and LDS from the metadata of the object that it meant to load, so its packets ask for
//! too little if the rewritten kernel has grown.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use wavetap_object::{CodeObject, demangle};
use wavetap_tools::Report;
use wavetap_tools::report::NotCovered;

use super::completion::Progress;
use super::exchange::Event;
use super::hsa::{Executable, Packet, Placement, WritePackets};
use super::loading::RACY_KERNEL;
use super::process::{Process, Result, Stream, lock};
use crate::images::Image;

const KERNEL_DISPATCH: u8 = 2;

#[derive(Default)]
pub(super) struct Queues {
    /// By the address of the descriptor.
    kernels: Mutex<HashMap<u64, Kernel>>,
    log: Mutex<Option<Stream>>,
    /// The descriptors of the kernels that have been named as not covered when they ran.
    left_out: Mutex<HashSet<u64>>,
}

struct Kernel {
    name: String,
    image: Option<Arc<Image>>,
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
    uri: Option<String>,
}

impl Queues {
    /// Opens the log, and says whether queues must be intercepted at all.
    pub fn start(&self, process: &Process) -> Result<bool> {
        *lock(&self.log) = process.orders.dispatches.as_ref().map(|name| process.open(name)).transpose()?;
        Ok(Self::are_watched(process))
    }

    /// With nothing asked for, the program may still have counters of its own, and a real GPU keeps those in its cache.
    pub fn are_watched(process: &Process) -> bool {
        !process.orders.is_empty() || !crate::inside::is_active()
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
        let (kernels, image) = (loaded.kernels()?, Image::at(at.bias));
        lock(&self.kernels).extend(kernels.iter().map(|kernel| {
            let (name, now) = (kernel.name.to_string(), sizes(kernel));
            let before = before.get(&name).copied().unwrap_or(now);
            let (more_scratch, more_lds) = (now.0.saturating_sub(before.0), now.1.saturating_sub(before.1));
            let address = at.bias.wrapping_add(kernel.descriptor_address);
            (address, Kernel { name, image: image.clone(), executable, gpu, more_scratch, more_lds })
        }));
        Ok(())
    }

    pub fn forget(&self, executable: Executable) {
        lock(&self.kernels).retain(|_, kernel| kernel.executable != executable);
    }

    /// Names a kernel that runs unchanged, if that was not said when it was loaded.
    fn check_coverage(&self, process: &Process, descriptor: u64, kernel: Option<&Kernel>) {
        let is_left_out = kernel.is_none_or(|kernel| kernel.name == RACY_KERNEL && process.orders.kernel.is_none());
        if is_left_out && !process.orders.plan.is_empty() && lock(&self.left_out).insert(descriptor) {
            let mut coverage = Report::default();
            coverage.tools.clone_from(&process.orders.plan.tools);
            coverage.not_covered.insert(match kernel {
                Some(kernel) => {
                    NotCovered::new(&kernel.name, "its waves race, so slowing it down can break device malloc")
                }
                None => NotCovered::new(
                    format!("the kernel at {descriptor:#x}"),
                    "it is in no code object that wavetap saw the runtime load",
                ),
            });
            process.check(process.journal.add(&Event::Coverage(coverage)).map_err(Into::into));
        }
    }

    fn dispatch(&self, process: &Process, packet: &mut Packet) {
        /// It goes on counting if the runtime is started again.
        static INDEX: AtomicU64 = AtomicU64::new(0);
        let kernels = lock(&self.kernels);
        let kernel = kernels.get(&packet.kernel_object);
        self.check_coverage(process, packet.kernel_object, kernel);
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
                uri: kernel.and_then(|kernel| Some(kernel.image.as_ref()?.uri())),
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
    progress: *mut c_void,
    write: WritePackets,
) {
    // SAFETY: the runtime passes `count` packets, and the queue's `Progress`, which was leaked.
    let (submitted, progress) =
        unsafe { (std::slice::from_raw_parts(packets, count as usize), &*progress.cast::<Progress>()) };
    let mut packets = Vec::with_capacity(2 * submitted.len());
    for mut packet in submitted.iter().copied() {
        match Process::current().filter(|_| packet.header as u8 == KERNEL_DISPATCH) {
            Some(process) => {
                process.queues.dispatch(process, &mut packet);
                progress.submit(packet, &mut packets);
            }
            None => packets.push(packet),
        }
    }
    // SAFETY: there are so many packets.
    unsafe { write(packets.as_ptr(), packets.len() as u64) }
}
