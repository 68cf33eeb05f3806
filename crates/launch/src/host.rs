//! What a running kernel needs of its host: the time limit, `printf`, and the arrays that it reaches through pointers.

use std::ops::Range;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use wavetap_emu::{Dispatch, Host, lock};
use wavetap_findings::BufferMap;
use wavetap_runtime::checking::KernelFacts;
use wavetap_runtime::modules::wants_perf_map;

use crate::arrays::MappedArrays;
use crate::client::{Client, Stream};
use crate::gpu::Gpu;

/// The host of one dispatch. The calls that it leaves out are only for a driver.
pub(crate) struct LaunchHost<'a> {
    gpu: &'a Gpu,
    /// The address of the kernel's descriptor.
    kernel: u64,
    facts: OnceLock<Option<KernelFacts>>,
    client: &'a dyn Client,
    reachable: OnceLock<Option<MappedArrays>>,
    /// What the kernel last wrote to standard error.
    complaint: Mutex<Option<String>>,
}

impl<'a> LaunchHost<'a> {
    pub(crate) fn new(gpu: &'a Gpu, dispatch: &Dispatch, client: &'a dyn Client) -> Self {
        let (facts, reachable, complaint) = Default::default();
        Self { gpu, kernel: dispatch.kernel_object, facts, client, reachable, complaint }
    }

    pub(crate) fn is_past_deadline(&self) -> bool {
        self.gpu.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// The names of all buffers that the kernel could reach.
    pub(crate) fn buffer_names(&self) -> BufferMap {
        let mut names = self.gpu.buffers.names.clone();
        let reachable = self.reachable.get().into_iter().flatten().flat_map(MappedArrays::names);
        reachable.for_each(|(addresses, name)| names.insert(addresses, name));
        names
    }

    /// The message of a failed assertion, if there was one.
    pub(crate) fn complaint(&self) -> Option<String> {
        lock(&self.complaint).clone()
    }
}

impl Host for LaunchHost<'_> {
    fn should_pause(&self) -> bool {
        self.client.should_pause() || self.is_past_deadline()
    }

    fn trace(&self, pc: u64, exec: u64) {
        self.client.trace(pc, exec);
    }

    fn interrupt(&self, _data: u32) {
        let print = |stream, text: &[u8]| {
            if stream == Stream::Error {
                *lock(&self.complaint) = Some(String::from_utf8_lossy(text.trim_ascii_end()).into_owned());
            }
            self.client.print(stream, text);
        };
        if let Some(hostcalls) = &self.gpu.buffers.hostcalls {
            hostcalls.serve(&print).expect("a hostcall buffer stays mapped, and is only accessed within its bounds");
        }
    }

    fn page_fault(&self, address: u64) -> bool {
        let memory = self.gpu.device.memory();
        let map = || MappedArrays::new(memory.clone(), &self.client.reachable_arrays()).ok();
        self.reachable.get_or_init(map).is_some() && memory.range_at(address).is_some()
    }

    fn may_be_narrow_atomic(&self, pc: u64) -> bool {
        let read = || {
            let (module, kernel) =
                self.gpu.modules.containing(self.kernel).zip(self.gpu.modules.kernel_at(self.kernel))?;
            Some(KernelFacts::of(module.code.object(), &kernel, module.base))
        };
        self.facts.get_or_init(read).as_ref().is_some_and(|facts| facts.may_be_narrow_atomic(pc))
    }

    fn compiled(&self, pc: u64, host_code: Range<usize>) {
        if wants_perf_map() {
            self.gpu.modules.add_to_perf_map(pc, host_code);
        }
    }
}
