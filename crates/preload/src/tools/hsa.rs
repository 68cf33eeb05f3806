//! The part of ROCr's API that the tools use, reached through the tables that `OnLoad` gets.
//!
//! The layouts are those of `hsa_api_trace.h`. A table only ever grows at its end, so an entry is known by its index.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr;

pub(super) type Status = u32;
pub(super) const SUCCESS: Status = 0;
const INFO_BREAK: Status = 1;

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub(super) struct $name(u64);
    )*};
}

handles!(Agent Executable Reader LoadedObject Region);

pub(super) type WritePackets = unsafe extern "C" fn(*const Packet, u64);
pub(super) type OnPackets = unsafe extern "C" fn(*const Packet, u64, u64, *mut c_void, WritePackets);
type OnAgent = unsafe extern "C" fn(Agent, *mut c_void) -> Status;
type OnRegion = unsafe extern "C" fn(Region, *mut c_void) -> Status;

/// An AQL packet, as `hsa_kernel_dispatch_packet_t` names its fields.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Packet {
    pub header: u16,
    pub setup: u16,
    pub workgroup_size: [u16; 3],
    reserved: u16,
    pub grid_size: [u32; 3],
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    rest: [u64; 3],
}

const _: () = assert!(size_of::<Packet>() == 64);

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

/// `hsa_ven_amd_loader_1_01_pfn_t`.
#[repr(C)]
struct Loader {
    unused: [usize; 4],
    get_info: Option<unsafe extern "C" fn(LoadedObject, u32, *mut c_void) -> Status>,
}

macro_rules! api {
    ($($table:ident[$index:literal] $name:ident($($argument:ty),*);)*) => {
        /// Entries of the tables.
        #[derive(Clone, Copy)]
        pub(super) struct Api {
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
    core[5] iterate_agents(OnAgent, *mut c_void);
    core[6] agent_get_info(Agent, u32, *mut u32);
    core[7] queue_create(Agent, u32, u32, *const c_void, *mut c_void, u32, u32, *mut *mut c_void);
    core[27] agent_iterate_regions(Agent, OnRegion, *mut c_void);
    core[28] region_get_info(Region, u32, *mut u32);
    core[33] memory_allocate(Region, usize, *mut *mut u8);
    core[35] memory_copy(u64, *const u8, usize);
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
pub(super) struct Failure {
    action: &'static str,
    pub status: Status,
}

fn check(action: &'static str, status: Status) -> Result<(), Failure> {
    if status == SUCCESS { Ok(()) } else { Err(Failure { action, status }) }
}

/// Where the runtime has put a code object.
pub(super) struct Placement {
    pub handle: LoadedObject,
    /// What is added to the object's own addresses.
    pub bias: u64,
    pub uri: String,
}

/// The runtime checks handles, so a wrong one is an error and nothing worse.
impl Api {
    /// How many GPUs the runtime lists before `agent`.
    pub fn gpu_number(&self, agent: Agent) -> usize {
        const DEVICE: u32 = 17;
        const GPU: u32 = 1;

        unsafe extern "C" fn collect(agent: Agent, agents: *mut c_void) -> Status {
            // SAFETY: `agents` is the vector below.
            unsafe { &mut *agents.cast::<Vec<Agent>>() }.push(agent);
            SUCCESS
        }

        let mut agents = Vec::<Agent>::new();
        // SAFETY: `agents` outlives the iteration.
        unsafe { (self.iterate_agents)(collect, (&raw mut agents).cast()) };
        let is_gpu = |&other: &Agent| {
            let mut device = 0;
            // SAFETY: the attribute has 32 bits.
            unsafe { (self.agent_get_info)(other, DEVICE, &mut device) == SUCCESS && device == GPU }
        };
        agents.into_iter().take_while(|&other| other != agent).filter(is_gpu).count()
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
        const LOADER_EXTENSION: u16 = 0x201;
        const LOAD_DELTA: u32 = 8;
        const URI_LENGTH: u32 = 11;
        const URI: u32 = 12;
        let (mut handle, mut loader) = (LoadedObject::default(), Loader { unused: [0; 4], get_info: None });
        let (mut bias, mut length) = (0u64, 0u32);
        // SAFETY: each result has the size that the header gives for its attribute.
        unsafe {
            let status = (self.executable_load_agent_code_object)(executable, agent, reader, options, &mut handle);
            check("load a code object", status)?;
            let status = (self.system_get_major_extension_table)(
                LOADER_EXTENSION,
                1,
                size_of::<Loader>(),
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
    /// `address` must be that of as many bytes of a loaded object.
    pub unsafe fn write_device(&self, address: u64, bytes: &[u8]) -> Result<(), Failure> {
        // SAFETY: both ranges are valid.
        check("set a variable", unsafe { (self.memory_copy)(address, bytes.as_ptr(), bytes.len()) })
    }

    /// Zeroed, page-aligned memory that the host and every GPU see at one address, even while a kernel runs. It lasts
    /// until the runtime shuts down.
    pub fn allocate_shared(&self, agent: Agent, size: usize) -> Result<*mut u8, Failure> {
        const SEGMENT: u32 = 0;
        const GLOBAL: u32 = 0;
        const GLOBAL_FLAGS: u32 = 1;
        /// Memory for kernel arguments is the host's. A fine-grained region without that flag may be a GPU's.
        const KERNARG_AND_FINE_GRAINED: u32 = 1 | 2;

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
