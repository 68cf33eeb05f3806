//! The part of ROCr's API that wavetap uses, reached through the tables that `OnLoad` gets.
//!
//! The layouts are those of `hsa_api_trace.h`. A table only ever grows at its end, so an entry is known by its index.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicI64, Ordering};

pub(crate) type Status = u32;
pub(crate) const SUCCESS: Status = 0;
const INFO_BREAK: Status = 1;

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub(crate) struct $name(u64);
    )*};
}

handles!(Agent Executable Reader LoadedObject Region Pool Signal);

impl Signal {
    /// Reads the value in the signal's `amd_signal_t`, which takes nothing of the runtime.
    ///
    /// # Safety
    ///
    /// The signal must exist.
    pub unsafe fn value(self) -> i64 {
        // SAFETY: the handle is the address of that structure, whose second word is the value.
        unsafe { AtomicI64::from_ptr((self.0 as *mut i64).add(1)) }.load(Ordering::Acquire)
    }
}

pub(crate) type WritePackets = unsafe extern "C" fn(*const Packet, u64);
pub(crate) type OnPackets = unsafe extern "C" fn(*const Packet, u64, u64, *mut c_void, WritePackets);
type OnAgent = unsafe extern "C" fn(Agent, *mut c_void) -> Status;
pub(crate) type ReadPartOfFile = unsafe extern "C" fn(c_int, usize, usize, *mut Reader) -> Status;
type OnPool = unsafe extern "C" fn(Pool, *mut c_void) -> Status;
type OnRegion = unsafe extern "C" fn(Region, *mut c_void) -> Status;

/// An AQL packet, as `hsa_kernel_dispatch_packet_t` names its fields.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Packet {
    pub header: u16,
    pub setup: u16,
    pub workgroup_size: [u16; 3],
    reserved: u16,
    pub grid_size: [u32; 3],
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    rest: [u64; 2],
    pub completion_signal: Signal,
}

const _: () = assert!(size_of::<Packet>() == 64);

impl Packet {
    /// A packet that does nothing but complete `signal`, after all packets before it have completed.
    pub fn barrier(signal: Signal) -> Self {
        const BARRIER_AND: u16 = 3;
        const AFTER_ALL_BEFORE: u16 = 1 << 8;
        Self { header: BARRIER_AND | AFTER_ALL_BEFORE, completion_signal: signal, ..Self::default() }
    }

    /// Gives the packet's release fence the scope of the whole system.
    pub fn release_to_system(&mut self) {
        const RELEASE_SCOPE: u16 = 11;
        const SYSTEM: u16 = 2;
        self.header = self.header & !(3 << RELEASE_SCOPE) | SYSTEM << RELEASE_SCOPE;
    }
}

/// The start of `HsaApiTable`.
#[repr(C)]
pub(crate) struct Tables {
    version: [u32; 4],
    core: *mut Table,
    amd: *mut Table,
}

#[repr(C)]
struct Table {
    major_version: u32,
    /// The minor version is the table's size in bytes.
    size: u32,
    rest_of_version: [u32; 2],
    entries: [*const c_void; 0],
}

pub(crate) const LOADER_EXTENSION: u16 = 0x201;

/// `hsa_ven_amd_loader_1_02_pfn_t`.
#[derive(Default)]
#[repr(C)]
pub(crate) struct LoaderExtension {
    unused: [usize; 4],
    get_info: Option<unsafe extern "C" fn(LoadedObject, u32, *mut c_void) -> Status>,
    /// `hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size`
    pub read_part_of_file: Option<ReadPartOfFile>,
}

impl LoaderExtension {
    /// The first minor version that has all these entries.
    pub const MINOR_VERSION: u16 = 2;
}

/// `hsa_amd_memory_pool_link_info_t`.
#[derive(Clone, Default)]
#[repr(C)]
struct Link {
    latency_and_bandwidth: [u32; 4],
    has_32_bit_atomics: u8,
    has_64_bit_atomics: u8,
    is_coherent: u8,
    kind_and_distance: [u32; 2],
}

/// Values of `hsa_device_type_t`.
const CPU: u32 = 0;
const GPU: u32 = 1;
/// What regions and pools are asked, and the segment that ordinary memory is in.
const SEGMENT: u32 = 0;
const GLOBAL_FLAGS: u32 = 1;
const GLOBAL: u32 = 0;
const FINE_GRAINED: u32 = 2;
const COARSE_GRAINED: u32 = 4;

/// Adds an item of an iteration to the vector at `all`.
unsafe extern "C" fn collect<T>(item: T, all: *mut c_void) -> Status {
    // SAFETY: those who pass this function to the runtime pass a `Vec<T>` with it.
    unsafe { &mut *all.cast::<Vec<T>>() }.push(item);
    SUCCESS
}

macro_rules! api {
    ($($table:ident[$index:literal] $name:ident($($argument:ty),*);)*) => {
        /// Entries of the tables.
        #[derive(Clone, Copy)]
        pub(crate) struct Api {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> Status,)*
        }

        impl Api {
            /// `None` if the tables are of an unknown version, or too short.
            ///
            /// # Safety
            ///
            /// The tables must be ROCr's.
            pub unsafe fn read(tables: &Tables) -> Option<Self> {
                // SAFETY: the entry at each index is null or has the signature that is given with it.
                unsafe { Some(Self { $($name: entry::<Option<_>>(tables.$table, $index)?.read()?,)* }) }
            }

            /// # Safety
            ///
            /// The tables must be ROCr's, with no other thread using them yet.
            pub unsafe fn write(self, tables: &Tables) {
                // SAFETY: as for `read`.
                unsafe { $(entry(tables.$table, $index).into_iter().for_each(|entry| ptr::write(entry, self.$name));)* }
            }
        }
    };
}

api! {
    core[4] system_get_extension_table(u16, u16, u16, *mut c_void);
    core[5] iterate_agents(OnAgent, *mut c_void);
    core[6] agent_get_info(Agent, u32, *mut u32);
    core[7] queue_create(Agent, u32, u32, *const c_void, *mut c_void, u32, u32, *mut *mut c_void);
    core[9] queue_destroy(*mut c_void);
    core[27] agent_iterate_regions(Agent, OnRegion, *mut c_void);
    core[28] region_get_info(Region, u32, *mut u32);
    core[33] memory_allocate(Region, usize, *mut *mut u8);
    core[35] memory_copy(u64, *const u8, usize);
    core[37] signal_create(i64, u32, *const Agent, *mut Signal);
    core[84] executable_destroy(Executable);
    core[85] executable_load_code_object(Executable, Agent, u64, *const c_char);
    core[86] executable_freeze(Executable, *const c_char);
    core[89] executable_agent_global_variable_define(Executable, Agent, *const c_char, u64);
    core[98] system_get_major_extension_table(u16, u16, usize, *mut c_void);
    core[115] reader_create_from_file(c_int, *mut Reader);
    core[116] reader_create_from_memory(*const u8, usize, *mut Reader);
    core[117] reader_destroy(Reader);
    core[118] executable_create_alt(u32, u32, *const c_char, *mut Executable);
    core[120] executable_load_agent_code_object(Executable, Agent, Reader, *const c_char, *mut LoadedObject);
    amd[11] pool_get_info(Pool, u32, *mut u32);
    amd[12] agent_iterate_pools(Agent, OnPool, *mut c_void);
    amd[13] pool_allocate(Pool, usize, u32, *mut u64);
    amd[18] agent_pool_get_info(Agent, Pool, u32, *mut c_void);
    amd[24] memory_fill(u64, u32, usize);
    amd[37] queue_intercept_create(Agent, u32, u32, *const c_void, *mut c_void, u32, u32, *mut *mut c_void);
    amd[38] queue_intercept_register(*mut c_void, OnPackets, *mut c_void);
}

/// # Safety
///
/// `table` must be one of ROCr's.
unsafe fn entry<T>(table: *mut Table, index: usize) -> Option<*mut T> {
    // SAFETY: a table starts with its version, and has as many bytes as that says.
    unsafe {
        let is_there = size_of::<Table>() + (index + 1) * size_of::<usize>() <= (*table).size as usize;
        (matches!((*table).major_version, 1 | 2) && is_there).then(|| table.add(1).cast::<usize>().add(index).cast())
    }
}

/// A call into the runtime failed.
#[derive(Debug, thiserror::Error)]
#[error("the ROCm runtime could not {action} (status {status:#x})")]
pub(crate) struct Failure {
    action: &'static str,
    pub status: Status,
}

impl Failure {
    /// Gives the outcome of a load the form that C expects.
    ///
    /// # Safety
    ///
    /// `loaded` must be null or have room.
    pub unsafe fn answer(outcome: Result<LoadedObject, Self>, loaded: *mut LoadedObject) -> Status {
        // SAFETY: the caller vouches for the pointer.
        if let (Ok(handle), Some(loaded)) = (&outcome, unsafe { loaded.as_mut() }) {
            *loaded = *handle;
        }
        outcome.map_or_else(|failure| failure.status, |_| SUCCESS)
    }
}

fn check(action: &'static str, status: Status) -> Result<(), Failure> {
    if status == SUCCESS { Ok(()) } else { Err(Failure { action, status }) }
}

/// Where the runtime has put a code object.
pub(crate) struct Placement {
    pub handle: LoadedObject,
    /// What is added to the object's own addresses.
    pub bias: u64,
    pub uri: String,
}

/// The runtime checks handles, so a wrong one is an error and nothing worse.
impl Api {
    /// In the runtime's order.
    pub fn gpus(&self) -> Vec<Agent> {
        self.agents(GPU)
    }

    /// How many GPUs the runtime lists before `agent`.
    pub fn gpu_number(&self, agent: Agent) -> usize {
        self.gpus().into_iter().take_while(|&other| other != agent).count()
    }

    fn agents(&self, kind: u32) -> Vec<Agent> {
        const DEVICE: u32 = 17;
        let mut agents = Vec::<Agent>::new();
        // SAFETY: `agents` outlives the iteration.
        unsafe { (self.iterate_agents)(collect, (&raw mut agents).cast()) };
        agents.retain(|&agent| {
            let mut device = 0;
            // SAFETY: the attribute has 32 bits.
            unsafe { (self.agent_get_info)(agent, DEVICE, &mut device) == SUCCESS && device == kind }
        });
        agents
    }

    pub fn create_executable(&self) -> Result<Executable, Failure> {
        const FULL_PROFILE: u32 = 1;
        const DEFAULT_ROUNDING: u32 = 0;
        let mut executable = Executable::default();
        // SAFETY: the options may be null, and the result has room.
        let status =
            unsafe { (self.executable_create_alt)(FULL_PROFILE, DEFAULT_ROUNDING, ptr::null(), &mut executable) };
        check("create an executable", status).map(|()| executable)
    }

    /// # Safety
    ///
    /// `bytes` must outlive the reader and whatever is loaded from it.
    pub unsafe fn read_memory(&self, bytes: &[u8]) -> Result<Reader, Failure> {
        let mut reader = Reader::default();
        // SAFETY: the caller keeps the bytes, and the result has room.
        let status = unsafe { (self.reader_create_from_memory)(bytes.as_ptr(), bytes.len(), &mut reader) };
        check("read a code object", status).map(|()| reader)
    }

    pub fn read_file(&self, file: &std::fs::File) -> Result<Reader, Failure> {
        let mut reader = Reader::default();
        // SAFETY: the runtime maps the file during the call, and the result has room.
        let status = unsafe { (self.reader_create_from_file)(std::os::fd::AsRawFd::as_raw_fd(file), &mut reader) };
        check("read a code object", status).map(|()| reader)
    }

    /// # Safety
    ///
    /// `options` must be null or a C string.
    pub unsafe fn load(
        &self,
        (executable, agent): (Executable, Agent),
        reader: Reader,
        options: *const c_char,
    ) -> Result<Placement, Failure> {
        const LOAD_DELTA: u32 = 8;
        const URI_LENGTH: u32 = 11;
        const URI: u32 = 12;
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
            let get_info = loader.get_info.ok_or(Failure { action: "offer its loader extension", status })?;
            let get = |attribute, value| check("describe a code object", get_info(handle, attribute, value));
            get(LOAD_DELTA, (&raw mut bias).cast())?;
            get(URI_LENGTH, (&raw mut length).cast())?;
            let mut uri = vec![0u8; length as usize + 1];
            get(URI, uri.as_mut_ptr().cast())?;
            Ok(Placement { handle, bias, uri: String::from_utf8_lossy(&uri[..length as usize]).into_owned() })
        }
    }

    pub fn freeze(&self, executable: Executable) -> Result<(), Failure> {
        // SAFETY: the options may be null.
        check("freeze an executable", unsafe { (self.executable_freeze)(executable, ptr::null()) })
    }

    /// Gives an address to a symbol that objects in the executable leave undefined, unless it has one.
    pub fn define(&self, (executable, agent): (Executable, Agent), name: &str, address: u64) -> Result<(), Failure> {
        const ALREADY_DEFINED: Status = 0x1014;
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the name is a C string, and the address is only stored.
        match unsafe { (self.executable_agent_global_variable_define)(executable, agent, name.as_ptr(), address) } {
            ALREADY_DEFINED => Ok(()),
            status => check("define a probe's symbol", status),
        }
    }

    /// # Safety
    ///
    /// `address` must be that of as many bytes of a loaded object, or of an allocation.
    pub unsafe fn write_device(&self, address: u64, bytes: &[u8]) -> Result<(), Failure> {
        // SAFETY: both ranges are valid.
        check("set a variable", unsafe { (self.memory_copy)(address, bytes.as_ptr(), bytes.len()) })
    }

    /// Zeroed memory on the GPU `agent`, which only that can use. It lasts until the runtime shuts down.
    pub fn allocate_local(&self, agent: Agent, size: usize) -> Result<u64, Failure> {
        let pool =
            self.pool(agent, COARSE_GRAINED).ok_or(Failure { action: "offer device memory", status: SUCCESS })?;
        let (words, mut address) = (size.div_ceil(4).max(1), 0);
        // SAFETY: the result has room, and only what was allocated is filled.
        unsafe {
            check("allocate device memory", (self.pool_allocate)(pool, words.saturating_mul(4), 0, &mut address))?;
            check("clear device memory", (self.memory_fill)(address, 0, words)).map(|()| address)
        }
    }

    /// Whether the links from the GPU `agent` to the host's memory carry atomics of 32 and 64 bits.
    pub fn has_host_atomics(&self, agent: Agent) -> bool {
        const HOPS: u32 = 1;
        const LINKS: u32 = 2;
        self.agents(CPU).into_iter().filter_map(|cpu| self.pool(cpu, FINE_GRAINED)).all(|pool| {
            let mut hops = 0u32;
            // SAFETY: the first attribute has 32 bits. The second has a link for each hop, and at least one.
            unsafe {
                (self.agent_pool_get_info)(agent, pool, HOPS, (&raw mut hops).cast());
                let mut links = vec![Link::default(); hops.max(1) as usize];
                (self.agent_pool_get_info)(agent, pool, LINKS, links.as_mut_ptr().cast());
                links[..hops as usize].iter().all(|link| link.has_32_bit_atomics != 0 && link.has_64_bit_atomics != 0)
            }
        })
    }

    /// The first pool of ordinary memory that `agent` owns, of those that have `flag`.
    fn pool(&self, agent: Agent, flag: u32) -> Option<Pool> {
        let mut pools = Vec::<Pool>::new();
        // SAFETY: `pools` outlives the iteration.
        unsafe { (self.agent_iterate_pools)(agent, collect, (&raw mut pools).cast()) };
        let get = |pool, attribute| {
            let mut value = 0;
            // SAFETY: both attributes below have 32 bits.
            (unsafe { (self.pool_get_info)(pool, attribute, &mut value) } == SUCCESS).then_some(value)
        };
        let fits =
            |&pool: &Pool| get(pool, SEGMENT) == Some(GLOBAL) && get(pool, GLOBAL_FLAGS).unwrap_or(0) & flag != 0;
        pools.into_iter().find(fits)
    }

    /// A signal that no thread waits for, so that its changes raise no interrupt.
    pub fn create_signal(&self, gpu: Agent, value: i64) -> Result<Signal, Failure> {
        let mut signal = Signal::default();
        // SAFETY: there is one consumer, and the result has room.
        check("create a signal", unsafe { (self.signal_create)(value, 1, &gpu, &mut signal) }).map(|()| signal)
    }

    /// Zeroed, page-aligned memory that the host and every GPU see at one address, even while a kernel runs. It lasts
    /// until the runtime shuts down.
    pub fn allocate_shared(&self, agent: Agent, size: usize) -> Result<*mut u8, Failure> {
        /// Memory for kernel arguments is the host's. A fine-grained region without that flag may be a GPU's.
        const KERNARG_AND_FINE_GRAINED: u32 = 1 | FINE_GRAINED;

        unsafe extern "C" fn visit(region: Region, data: *mut c_void) -> Status {
            let (mut segment, mut flags) = (u32::MAX, 0);
            // SAFETY: `data` is the pair below, and both attributes have 32 bits.
            unsafe {
                let (api, found) = &mut *data.cast::<(&Api, Region)>();
                (api.region_get_info)(region, SEGMENT, &mut segment);
                (api.region_get_info)(region, GLOBAL_FLAGS, &mut flags);
                *found = region;
            }
            let fits = segment == GLOBAL && flags & KERNARG_AND_FINE_GRAINED == KERNARG_AND_FINE_GRAINED;
            if fits { INFO_BREAK } else { SUCCESS }
        }

        let (mut search, mut memory) = ((self, Region::default()), ptr::null_mut());
        // SAFETY: `search` outlives the iteration, and only what was allocated is written.
        unsafe {
            match (self.agent_iterate_regions)(agent, visit, (&raw mut search).cast()) {
                INFO_BREAK => {}
                status => return Err(Failure { action: "offer fine-grained host memory", status }),
            }
            check("allocate host memory", (self.memory_allocate)(search.1, size.max(1), &mut memory))?;
            memory.write_bytes(0, size);
        }
        Ok(memory)
    }
}
