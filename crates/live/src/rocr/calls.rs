//! Calls into the runtime, with Rust's types and errors.
//!
//! The runtime checks handles, so a wrong one gives an error and the functions that take only handles are safe.

use std::ffi::{CString, c_char, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr;

use super::tables::{AmdApi, CoreApi, CountedQueueApi, DescriptorQueueApi, TableError, Tables};
use super::types::*;

/// A call into the runtime failed.
#[derive(Debug, thiserror::Error)]
#[error("the ROCm runtime could not {action} (status {status:#x})")]
pub(crate) struct HsaError {
    action: &'static str,
    pub status: Status,
}

impl HsaError {
    /// Turns the outcome of a load into a status, and stores the handle in `loaded` if it succeeded.
    ///
    /// # Safety
    ///
    /// `loaded` must be null or writable.
    pub unsafe fn into_status(outcome: Result<LoadedObject, Self>, loaded: *mut LoadedObject) -> Status {
        // SAFETY: the caller vouches for the pointer.
        if let (Ok(handle), Some(loaded)) = (&outcome, unsafe { loaded.as_mut() }) {
            *loaded = *handle;
        }
        outcome.map_or_else(|failure| failure.status, |_| SUCCESS)
    }
}

fn check(action: &'static str, status: Status) -> Result<(), HsaError> {
    if status == SUCCESS { Ok(()) } else { Err(HsaError { action, status }) }
}

/// Where the runtime has put a code object.
pub(crate) struct Placement {
    pub handle: LoadedObject,
    /// What is added to the object's own addresses.
    pub bias: u64,
    pub uri: String,
}

/// Collects what one of the runtime's `iterate` functions passes to its callback.
fn collect<T>(iterate: impl FnOnce(OnItem<T>, *mut c_void) -> Status) -> Vec<T> {
    unsafe extern "C" fn push<T>(item: T, all: *mut c_void) -> Status {
        // SAFETY: `all` is the vector below, which outlives the iteration.
        unsafe { &mut *all.cast::<Vec<T>>() }.push(item);
        SUCCESS
    }
    let mut all = Vec::new();
    iterate(push, (&raw mut all).cast());
    all
}

/// Whether a region or a pool is global memory with all of `flags`. Both kinds are asked in the same way.
fn is_global_with<T: Copy>(get_info: unsafe extern "C" fn(T, u32, *mut u32) -> Status, memory: T, flags: u32) -> bool {
    let get = |attribute| {
        let mut value = 0;
        // SAFETY: both attributes below have 32 bits.
        (unsafe { get_info(memory, attribute, &mut value) } == SUCCESS).then_some(value)
    };
    get(INFO_SEGMENT) == Some(SEGMENT_GLOBAL) && get(INFO_GLOBAL_FLAGS).is_some_and(|has| has & flags == flags)
}

impl CoreApi {
    /// The GPUs, in the runtime's order.
    pub fn gpus(&self) -> Vec<Agent> {
        self.agents(DEVICE_GPU)
    }

    /// How many GPUs the runtime lists before `agent`.
    pub(crate) fn gpu_number(&self, agent: Agent) -> usize {
        self.gpus().into_iter().take_while(|&other| other != agent).count()
    }

    fn agents(&self, kind: u32) -> Vec<Agent> {
        // SAFETY: `collect` passes a callback with the data that it expects.
        let mut agents = collect(|push, all| unsafe { (self.iterate_agents)(push, all) });
        agents.retain(|&agent| {
            let mut device = 0;
            // SAFETY: the attribute has 32 bits.
            unsafe { (self.agent_get_info)(agent, AGENT_DEVICE, &mut device) == SUCCESS && device == kind }
        });
        agents
    }

    pub(crate) fn create_executable(&self) -> Result<Executable, HsaError> {
        let mut executable = Executable::default();
        // SAFETY: the options may be null, and the result is a local variable.
        let status = unsafe { (self.executable_create)(FULL_PROFILE, DEFAULT_ROUNDING, ptr::null(), &mut executable) };
        check("create an executable", status).map(|()| executable)
    }

    /// Makes a reader for a code object in memory.
    ///
    /// # Safety
    ///
    /// `bytes` must outlive the reader and whatever is loaded from it.
    pub(crate) unsafe fn read_memory(&self, bytes: &[u8]) -> Result<Reader, HsaError> {
        let mut reader = Reader::default();
        // SAFETY: the caller keeps the bytes, and the result is a local variable.
        let status = unsafe { (self.reader_create_from_memory)(bytes.as_ptr(), bytes.len(), &mut reader) };
        check("read a code object", status).map(|()| reader)
    }

    pub(crate) fn read_file(&self, file: &File) -> Result<Reader, HsaError> {
        let mut reader = Reader::default();
        // SAFETY: the runtime maps the file during the call, and the result is a local variable.
        let status = unsafe { (self.reader_create_from_file)(file.as_raw_fd(), &mut reader) };
        check("read a code object", status).map(|()| reader)
    }

    /// Loads the object behind `reader`, and finds out where it has gone.
    ///
    /// # Safety
    ///
    /// `options` must be null or a C string.
    pub(crate) unsafe fn load(
        &self,
        (executable, agent): (Executable, Agent),
        reader: Reader,
        options: *const c_char,
    ) -> Result<Placement, HsaError> {
        let (mut handle, mut loader) = (LoadedObject::default(), LoaderExtension::default());
        let (mut bias, mut length) = (0u64, 0u32);
        // SAFETY: each result has the size that the header gives for its attribute.
        unsafe {
            let status = (self.executable_load_agent_code_object)(executable, agent, reader, options, &mut handle);
            check("load a code object", status)?;
            let status = (self.system_get_major_extension_table)(
                LOADER_EXTENSION,
                1,
                size_of::<LoaderExtension>(),
                (&raw mut loader).cast(),
            );
            let get_info = loader.get_info.ok_or(HsaError { action: "offer its loader extension", status })?;
            let get = |attribute, value| check("describe a code object", get_info(handle, attribute, value));
            get(INFO_LOAD_DELTA, (&raw mut bias).cast())?;
            get(INFO_URI_LENGTH, (&raw mut length).cast())?;
            let mut uri = vec![0u8; length as usize + 1];
            get(INFO_URI, uri.as_mut_ptr().cast())?;
            Ok(Placement { handle, bias, uri: String::from_utf8_lossy(&uri[..length as usize]).into_owned() })
        }
    }

    pub(crate) fn freeze(&self, executable: Executable) -> Result<(), HsaError> {
        // SAFETY: the options may be null.
        check("freeze an executable", unsafe { (self.executable_freeze)(executable, ptr::null()) })
    }

    /// Gives an address to a symbol that objects in the executable leave undefined, unless it has one.
    pub(crate) fn define(
        &self,
        (executable, agent): (Executable, Agent),
        name: &str,
        address: u64,
    ) -> Result<(), HsaError> {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the name is a C string, and the address is only stored.
        match unsafe { (self.executable_define_variable)(executable, agent, name.as_ptr(), address) } {
            ALREADY_DEFINED => Ok(()),
            status => check("define a probe's symbol", status),
        }
    }

    /// Copies `bytes` to device memory.
    ///
    /// # Safety
    ///
    /// `address` must be that of as many bytes of a loaded object, or of an allocation.
    pub(crate) unsafe fn write_device(&self, address: u64, bytes: &[u8]) -> Result<(), HsaError> {
        // SAFETY: both ranges are valid.
        check("set a variable", unsafe { (self.memory_copy)(address, bytes.as_ptr(), bytes.len()) })
    }

    /// A signal that no thread waits for, so that its changes raise no interrupt.
    pub(crate) fn create_signal(&self, gpu: Agent, value: i64) -> Result<Signal, HsaError> {
        let mut signal = Signal::default();
        // SAFETY: the list of consumers has the one entry that is stated, and the result is a local variable.
        check("create a signal", unsafe { (self.signal_create)(value, 1, &gpu, &mut signal) }).map(|()| signal)
    }

    /// Zeroed, page-aligned memory that the host and every GPU see at one address, even while a kernel runs. It lasts
    /// until the runtime shuts down.
    pub(crate) fn allocate_shared(&self, agent: Agent, size: usize) -> Result<*mut u8, HsaError> {
        // SAFETY: `collect` passes a callback with the data that it expects.
        let regions = collect(|push, all| unsafe { (self.agent_iterate_regions)(agent, push, all) });
        // Memory for kernel arguments is the host's. A fine-grained region without that flag may be a GPU's.
        let region = regions.into_iter().find(|&it| is_global_with(self.region_get_info, it, KERNARG | FINE_GRAINED));
        let region = region.ok_or(HsaError { action: "offer fine-grained host memory", status: SUCCESS })?;
        let mut memory = ptr::null_mut();
        // SAFETY: the result is a local variable, and only what was allocated is written.
        unsafe {
            check("allocate host memory", (self.memory_allocate)(region, size.max(1), &mut memory))?;
            memory.write_bytes(0, size);
        }
        Ok(memory)
    }
}

/// The entries of both tables.
#[derive(Clone, Copy)]
pub(crate) struct Api {
    pub core: CoreApi,
    pub amd: AmdApi,
    /// `None` if the runtime is too old to have them.
    pub counted_queues: Option<CountedQueueApi>,
    /// `None` if the runtime is too old to have it.
    pub descriptor_queues: Option<DescriptorQueueApi>,
}

impl Api {
    /// # Safety
    ///
    /// `tables` must be what ROCr has passed to `OnLoad`.
    pub unsafe fn read(tables: *const Tables) -> Result<Self, TableError> {
        // SAFETY: the caller vouches for the tables.
        unsafe {
            Ok(Self {
                core: CoreApi::read(tables)?,
                amd: AmdApi::read(tables)?,
                counted_queues: CountedQueueApi::read(tables).ok(),
                descriptor_queues: DescriptorQueueApi::read(tables).ok(),
            })
        }
    }

    /// Zeroed memory on the GPU `agent`, which only that GPU can use. It lasts until the runtime shuts down.
    pub fn allocate_local(&self, agent: Agent, size: usize) -> Result<u64, HsaError> {
        let pool =
            self.pool(agent, COARSE_GRAINED).ok_or(HsaError { action: "offer device memory", status: SUCCESS })?;
        let (words, mut address) = (size.div_ceil(4).max(1), 0);
        // SAFETY: the result is a local variable, and only what was allocated is filled.
        unsafe {
            check("allocate device memory", (self.amd.pool_allocate)(pool, words.saturating_mul(4), 0, &mut address))?;
            check("clear device memory", (self.amd.memory_fill)(address, 0, words)).map(|()| address)
        }
    }

    /// Whether the links from the GPU `agent` to the host's memory carry atomics of 32 and 64 bits.
    pub fn has_host_atomics(&self, agent: Agent) -> bool {
        self.core.agents(DEVICE_CPU).into_iter().filter_map(|cpu| self.pool(cpu, FINE_GRAINED)).all(|pool| {
            let mut hops = 0u32;
            // SAFETY: the first attribute has 32 bits. The second has a link for each hop, and at least one.
            unsafe {
                (self.amd.agent_pool_get_info)(agent, pool, INFO_LINK_HOPS, (&raw mut hops).cast());
                let mut links = vec![Link::default(); hops.max(1) as usize];
                (self.amd.agent_pool_get_info)(agent, pool, INFO_LINKS, links.as_mut_ptr().cast());
                links[..hops as usize].iter().all(|link| link.has_32_bit_atomics != 0 && link.has_64_bit_atomics != 0)
            }
        })
    }

    /// The first pool of global memory that `agent` owns and that has `flag`.
    fn pool(&self, agent: Agent, flag: u32) -> Option<Pool> {
        // SAFETY: `collect` passes a callback with the data that it expects.
        let pools = collect(|push, all| unsafe { (self.amd.agent_iterate_pools)(agent, push, all) });
        pools.into_iter().find(|&pool| is_global_with(self.amd.pool_get_info, pool, flag))
    }
}
