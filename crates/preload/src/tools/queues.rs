//! Dispatches on their way to the GPU: logs them, and gives rewritten kernels the memory that they need.
//!
//! HIP takes a kernel's scratch and LDS from the metadata of the object that it meant to load, so its packets ask for
//! too little if the rewritten kernel has grown.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;
use wavetap_object::{CodeObject, KernelKind, demangle};
use wavetap_tools::Counters;

use super::completion::Progress;
use super::exchange::Event;
use super::hsa::{Executable, Packet, Placement, WritePackets};
use super::loading::RACY_KERNEL;
use super::process::{Process, Result, Stream, lock};
use super::uncovered::Uncovered;
use crate::images::Image;

const KERNEL_DISPATCH: u8 = 2;
const CONSTRUCTOR_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Queues {
    /// By the address of the descriptor.
    kernels: Mutex<HashMap<u64, Kernel>>,
    log: Mutex<Option<Stream>>,
    uncovered: Mutex<Uncovered>,
}

struct Kernel {
    name: String,
    image: Option<Arc<Image>>,
    executable: Executable,
    gpu: usize,
    more_scratch: u32,
    more_lds: u32,
    /// Whether a tool counts what it does.
    is_covered: bool,
    kind: KernelKind,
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
        if Uncovered::is_wanted(process) {
            process.journal.add(&Event::CountsDispatches)?;
        }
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
        counters: Option<&Counters>,
    ) -> Result<()> {
        let covered = counters.map(Counters::covered_kernels).unwrap_or_default();
        let sizes = |kernel: &wavetap_object::Kernel| (kernel.descriptor.scratch_size(), kernel.descriptor.lds_size());
        let before: HashMap<_, _> = original.kernels()?.iter().map(|it| (it.name.to_string(), sizes(it))).collect();
        let (kernels, image) = (loaded.kernels()?, Image::at(at.bias));
        lock(&self.kernels).extend(kernels.iter().map(|kernel| {
            let (name, now) = (kernel.name.to_string(), sizes(kernel));
            let before = before.get(&name).copied().unwrap_or(now);
            let (more_scratch, more_lds) = (now.0.saturating_sub(before.0), now.1.saturating_sub(before.1));
            let address = at.bias.wrapping_add(kernel.descriptor_address);
            let is_covered = covered.contains(name.as_str());
            let (image, kind) = (image.clone(), kernel.metadata.kind);
            (address, Kernel { name, image, executable, gpu, more_scratch, more_lds, is_covered, kind })
        }));
        Ok(())
    }

    pub fn forget(&self, executable: Executable) {
        lock(&self.kernels).retain(|_, kernel| kernel.executable != executable);
    }

    /// If the packet runs the constructors of an executable, returns that.
    fn dispatch(&self, process: &Process, packet: &mut Packet) -> Option<Executable> {
        /// It goes on counting if the runtime is started again.
        static INDEX: AtomicU64 = AtomicU64::new(0);
        let kernels = lock(&self.kernels);
        let kernel = kernels.get(&packet.kernel_object);
        if let Some(kernel) = kernel {
            packet.private_segment_size = packet.private_segment_size.saturating_add(kernel.more_scratch);
            packet.group_segment_size = packet.group_segment_size.saturating_add(kernel.more_lds);
        }
        let is_left_out = if Uncovered::is_wanted(process) {
            kernel.is_none_or(|kernel| !kernel.is_covered)
        } else {
            // Any other kernel that should have got a probe, and did not, was named when it was loaded.
            let is_spared = |kernel: &Kernel| kernel.name == RACY_KERNEL && process.orders.kernel.is_none();
            !process.orders.plan.is_empty() && kernel.is_none_or(is_spared)
        };
        if is_left_out {
            process.check(lock(&self.uncovered).count(process, kernel.map(|kernel| &*kernel.name)));
        }
        if let Some(log) = &mut *lock(&self.log) {
            let (work_items, block) = (packet.grid_size, packet.workgroup_size);
            let mut line = Vec::new();
            let written = wavetap_object::text::write_json(
                &mut line,
                &Dispatch {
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
                },
            );
            line.push(b'\n');
            process.check(written.map_err(Into::into).and_then(|()| log.append(&line)));
        }
        kernel.filter(|kernel| kernel.kind == KernelKind::Constructors).map(|kernel| kernel.executable)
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
    let (mut packets, mut constructed) = (Vec::with_capacity(2 * submitted.len()), Vec::new());
    for mut packet in submitted.iter().copied() {
        match Process::current().filter(|_| packet.header as u8 == KERNEL_DISPATCH) {
            Some(process) => {
                constructed.extend(process.queues.dispatch(process, &mut packet));
                progress.submit(packet, &mut packets);
            }
            None => packets.push(packet),
        }
    }
    // SAFETY: there are so many packets.
    unsafe { write(packets.as_ptr(), packets.len() as u64) };
    // `--set` comes after the constructors, as under `launch`. HIP waits for them next, so waiting here delays nothing.
    let has_work = |process: &&Process| !constructed.is_empty() && !process.orders.settings.is_empty();
    if let Some(process) = Process::current().filter(has_work) {
        if progress.unfinished_at(Instant::now() + CONSTRUCTOR_PATIENCE) > 0 {
            process.check::<()>(Err("--set cannot follow the constructors, which do not finish".into()));
        }
        constructed.into_iter().for_each(|executable| lock(&process.loader).constructed(process, executable));
    }
}
