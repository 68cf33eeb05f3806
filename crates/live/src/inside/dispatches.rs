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

use super::completion::QueueProgress;
use super::images::Image;
use super::loading::RACY_KERNEL;
use super::lock;
use super::process::{ProcessState, Result, Stream};
use super::uncovered::UncoveredKernels;
use crate::protocol::Event;
use crate::rocr::{Executable, Packet, Placement, WritePackets};

/// The names of the kernels with which HIP copies and fills memory start with this.
const HIP_KERNEL_PREFIX: &str = "__amd_rocclr";
/// How long `--set` waits for the constructors of device variables.
const CONSTRUCTOR_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Dispatches {
    /// By the address of the descriptor.
    kernels: Mutex<HashMap<u64, Kernel>>,
    log: Mutex<Option<Stream>>,
    uncovered: Mutex<UncoveredKernels>,
}

struct Kernel {
    name: String,
    image: Option<Arc<Image>>,
    executable: Executable,
    gpu: usize,
    added_scratch: u32,
    added_lds: u32,
    /// Whether a tool counts what it does.
    is_covered: bool,
    kind: KernelKind,
}

/// A line of the log. Nothing is known of a kernel that was loaded in a way that the hooks do not see.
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

impl Dispatches {
    /// Opens the log, and says whether queues must be intercepted at all.
    pub fn start(&self, process: &ProcessState) -> Result<bool> {
        *lock(&self.log) = process.options.dispatches.as_ref().map(|name| process.open(name)).transpose()?;
        if UncoveredKernels::are_counted(process) {
            process.journal.add(&Event::CountsDispatches)?;
        }
        Ok(Self::are_intercepted(process))
    }

    /// Even with nothing asked for, the program may have been instrumented beforehand. On a real GPU its dispatches
    /// then need the fence that writes the counters back from the cache.
    pub fn are_intercepted(process: &ProcessState) -> bool {
        process.options.is_requested || !process.embedding.is_emulated
    }

    /// Records the kernels of `loaded`, which was loaded in the place of `original`.
    pub fn add_kernels(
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
            let (added_scratch, added_lds) = (now.0.saturating_sub(before.0), now.1.saturating_sub(before.1));
            let address = at.bias.wrapping_add(kernel.descriptor_address);
            let is_covered = covered.contains(name.as_str());
            let (image, kind) = (image.clone(), kernel.metadata.kind);
            (address, Kernel { name, image, executable, gpu, added_scratch, added_lds, is_covered, kind })
        }));
        Ok(())
    }

    pub fn forget(&self, executable: Executable) {
        lock(&self.kernels).retain(|_, kernel| kernel.executable != executable);
    }

    /// Adjusts, counts and logs a dispatch. If it runs the constructors of an executable, returns that executable.
    fn dispatch(&self, process: &ProcessState, packet: &mut Packet) -> Option<Executable> {
        /// The number of the next dispatch. It goes on counting if the runtime is started again.
        static INDEX: AtomicU64 = AtomicU64::new(0);
        let kernels = lock(&self.kernels);
        let kernel = kernels.get(&packet.kernel_object);
        if let Some(kernel) = kernel {
            packet.private_segment_size = packet.private_segment_size.saturating_add(kernel.added_scratch);
            packet.group_segment_size = packet.group_segment_size.saturating_add(kernel.added_lds);
        }
        if kernel.is_none_or(|kernel| !kernel.name.starts_with(HIP_KERNEL_PREFIX)) {
            lock(&process.managed).locate_and_set(process);
        }
        let is_left_out = if UncoveredKernels::are_counted(process) {
            kernel.is_none_or(|kernel| !kernel.is_covered)
        } else {
            // Any other kernel that should have got a probe, and did not, was named when it was loaded.
            let is_skipped = |kernel: &Kernel| kernel.name == RACY_KERNEL && process.options.kernel.is_none();
            !process.options.plan.is_empty() && kernel.is_none_or(is_skipped)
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
    // SAFETY: the runtime passes `count` packets, and the queue's `QueueProgress`, which was leaked.
    let (submitted, progress) =
        unsafe { (std::slice::from_raw_parts(packets, count as usize), &*progress.cast::<QueueProgress>()) };
    let (mut packets, mut constructed) = (Vec::with_capacity(2 * submitted.len()), Vec::new());
    for mut packet in submitted.iter().copied() {
        match ProcessState::current().filter(|_| packet.is_dispatch()) {
            Some(process) => {
                constructed.extend(process.dispatches.dispatch(process, &mut packet));
                progress.submit(packet, &mut packets);
            }
            None => packets.push(packet),
        }
    }
    // SAFETY: the pointer and the count are those of one vector.
    unsafe { write(packets.as_ptr(), packets.len() as u64) };
    // `--set` comes after the constructors, as under `launch`. HIP waits for them next, so waiting here delays nothing.
    let has_work = |process: &&ProcessState| !constructed.is_empty() && !process.options.settings.is_empty();
    if let Some(process) = ProcessState::current().filter(has_work) {
        if progress.unfinished_at(Instant::now() + CONSTRUCTOR_TIMEOUT) > 0 {
            process.fail("cannot apply --set, since the constructors of the device variables do not finish");
        }
        constructed.into_iter().for_each(|executable| lock(&process.loader).constructed(process, executable));
    }
}
