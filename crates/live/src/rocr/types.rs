//! The handles, structures, callbacks and constants of ROCr's headers.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI64, Ordering};

use super::assumptions::{Assumption, same_fields};

/// `hsa_status_t`
pub type Status = u32;

macro_rules! handles {
    ($($name:ident = $c_name:literal,)*) => {
        $(
            #[doc = concat!("`", $c_name, "`")]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
            #[repr(transparent)]
            pub struct $name(u64);
        )*

        fn handle_sizes() -> Vec<Assumption> {
            vec![$(Assumption::new(concat!("sizeof(", $c_name, ")"), size_of::<$name>())),*]
        }
    };
}

handles! {
    Agent = "hsa_agent_t",
    Executable = "hsa_executable_t",
    LoadedObject = "hsa_loaded_code_object_t",
    Pool = "hsa_amd_memory_pool_t",
    Reader = "hsa_code_object_reader_t",
    Region = "hsa_region_t",
    Signal = "hsa_signal_t",
}

macro_rules! constants {
    ($($visibility:vis $name:ident: $type:ty = $value:literal is $($c_name:ident),+;)*) => {
        $(
            #[doc = concat!($("`", stringify!($c_name), "` "),+)]
            $visibility const $name: $type = $value;
        )*

        fn constant_values() -> Vec<Assumption> {
            vec![$($(Assumption::new(stringify!($c_name), $name as usize)),+),*]
        }
    };
}

constants! {
    pub SUCCESS: Status = 0 is HSA_STATUS_SUCCESS;
    pub(crate) INVALID_ARGUMENT: Status = 0x1001 is HSA_STATUS_ERROR_INVALID_ARGUMENT;
    pub(crate) INVALID_QUEUE_CREATION: Status = 0x1002 is HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;
    pub INVALID_ALLOCATION: Status = 0x1003 is HSA_STATUS_ERROR_INVALID_ALLOCATION;
    pub(super) ALREADY_DEFINED: Status = 0x1014 is HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED;

    pub CONDITION_EQ: u32 = 0 is HSA_SIGNAL_CONDITION_EQ;
    pub CONDITION_NE: u32 = 1 is HSA_SIGNAL_CONDITION_NE;
    pub CONDITION_LT: u32 = 2 is HSA_SIGNAL_CONDITION_LT;
    pub CONDITION_GTE: u32 = 3 is HSA_SIGNAL_CONDITION_GTE;
    pub WAIT_BLOCKED: u32 = 0 is HSA_WAIT_STATE_BLOCKED;
    pub WAIT_ACTIVE: u32 = 1 is HSA_WAIT_STATE_ACTIVE;

    pub(crate) QUEUE_MULTI: u32 = 0 is HSA_QUEUE_TYPE_MULTI;
    pub(crate) QUEUE_COOPERATIVE: u32 = 2 is HSA_QUEUE_TYPE_COOPERATIVE;
    pub(crate) PRIORITY_NORMAL: u32 = 1 is HSA_AMD_QUEUE_PRIORITY_NORMAL;
    pub(crate) PRIORITY_HIGH: u32 = 2 is HSA_AMD_QUEUE_PRIORITY_HIGH;

    pub(super) AGENT_DEVICE: u32 = 17 is HSA_AGENT_INFO_DEVICE;
    pub(super) DEVICE_CPU: u32 = 0 is HSA_DEVICE_TYPE_CPU;
    pub(super) DEVICE_GPU: u32 = 1 is HSA_DEVICE_TYPE_GPU;

    pub(super) INFO_SEGMENT: u32 = 0 is HSA_REGION_INFO_SEGMENT, HSA_AMD_MEMORY_POOL_INFO_SEGMENT;
    pub INFO_GLOBAL_FLAGS: u32 = 1 is HSA_REGION_INFO_GLOBAL_FLAGS, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS;
    pub(super) SEGMENT_GLOBAL: u32 = 0 is HSA_REGION_SEGMENT_GLOBAL, HSA_AMD_SEGMENT_GLOBAL;
    pub(super) KERNARG: u32 = 1 is HSA_REGION_GLOBAL_FLAG_KERNARG;
    pub(super) FINE_GRAINED: u32 = 2
        is HSA_REGION_GLOBAL_FLAG_FINE_GRAINED, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    pub COARSE_GRAINED: u32 = 4 is HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    pub(super) INFO_LINK_HOPS: u32 = 1 is HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS;
    pub(super) INFO_LINKS: u32 = 2 is HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO;

    pub(super) FULL_PROFILE: u32 = 1 is HSA_PROFILE_FULL;
    pub(super) DEFAULT_ROUNDING: u32 = 0 is HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT;
    pub(crate) LOADER_EXTENSION: u16 = 0x201 is HSA_EXTENSION_AMD_LOADER;
    pub(super) INFO_LOAD_DELTA: u32 = 8 is HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA;
    pub(super) INFO_URI_LENGTH: u32 = 11 is HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH;
    pub(super) INFO_URI: u32 = 12 is HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI;

    KERNEL_DISPATCH: u8 = 2 is HSA_PACKET_TYPE_KERNEL_DISPATCH;
    BARRIER_AND: u16 = 3 is HSA_PACKET_TYPE_BARRIER_AND;
    BARRIER_BIT: u16 = 8 is HSA_PACKET_HEADER_BARRIER;
    RELEASE_SCOPE_SHIFT: u16 = 11 is HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
    RELEASE_SCOPE_WIDTH: u16 = 2 is HSA_PACKET_HEADER_WIDTH_SCRELEASE_FENCE_SCOPE;
    SYSTEM_SCOPE: u16 = 2 is HSA_FENCE_SCOPE_SYSTEM;
}

/// `HSA_QUEUE_INFO_USE_COUNT`. It is not among the checked constants, since ROCr 7.2 and older lack it.
pub(crate) const QUEUE_INFO_USE_COUNT: u32 = 2;

pub(crate) type WritePackets = unsafe extern "C" fn(*const Packet, u64);
pub(super) type OnPackets = unsafe extern "C" fn(*const Packet, u64, u64, *mut c_void, WritePackets);
pub(super) type OnItem<T> = unsafe extern "C" fn(T, *mut c_void) -> Status;
pub(crate) type ReadPartOfFile = unsafe extern "C" fn(c_int, usize, usize, *mut Reader) -> Status;

/// The start of `amd_signal_t`, to which a [`Signal`] points.
#[repr(C)]
struct SignalMemory {
    kind: i64,
    value: AtomicI64,
    mailbox: u64,
}

impl Signal {
    /// Reads the signal's value from memory, without a call into the runtime.
    ///
    /// # Safety
    ///
    /// The signal must exist.
    pub(crate) unsafe fn value(self) -> i64 {
        // SAFETY: the handle of a signal that exists is the address of its memory.
        unsafe { (*(self.0 as *const SignalMemory)).value.load(Ordering::Acquire) }
    }

    /// Whether the driver can wake a thread that waits for the signal.
    ///
    /// # Safety
    ///
    /// The signal must exist.
    pub unsafe fn has_event(self) -> bool {
        // SAFETY: as above.
        unsafe { (*(self.0 as *const SignalMemory)).mailbox != 0 }
    }
}

/// An AQL packet, with the fields of `hsa_kernel_dispatch_packet_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Packet {
    header: u16,
    setup: u16,
    pub workgroup_size: [u16; 3],
    reserved0: u16,
    pub grid_size: [u32; 3],
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    kernarg_address: u64,
    reserved2: u64,
    pub completion_signal: Signal,
}

impl Packet {
    /// A packet that does nothing but complete `signal`, after all packets before it have completed.
    pub fn barrier(signal: Signal) -> Self {
        Self { header: BARRIER_AND | 1 << BARRIER_BIT, completion_signal: signal, ..Self::default() }
    }

    pub fn is_dispatch(&self) -> bool {
        // The low byte of the header is the packet's type.
        self.header as u8 == KERNEL_DISPATCH
    }

    /// Gives the packet's release fence the scope of the whole system.
    pub fn release_to_system(&mut self) {
        let field = ((1 << RELEASE_SCOPE_WIDTH) - 1) << RELEASE_SCOPE_SHIFT;
        self.header = self.header & !field | SYSTEM_SCOPE << RELEASE_SCOPE_SHIFT;
    }
}

/// `hsa_ven_amd_loader_1_02_pfn_t`: the functions of AMD's loader extension.
#[derive(Default)]
#[repr(C)]
pub(crate) struct LoaderExtension {
    query_host_address: usize,
    query_segment_descriptors: usize,
    query_executable: usize,
    iterate_loaded_code_objects: usize,
    pub get_info: Option<unsafe extern "C" fn(LoadedObject, u32, *mut c_void) -> Status>,
    pub read_part_of_file: Option<ReadPartOfFile>,
}

impl LoaderExtension {
    /// The first minor version of the extension that has all these functions.
    pub const MINOR_VERSION: u16 = 2;
}

/// `hsa_amd_memory_pool_link_info_t`: one hop on the way from a GPU to a memory pool.
#[derive(Clone, Default)]
#[repr(C)]
pub(super) struct Link {
    latency: [u32; 2],
    bandwidth: [u32; 2],
    pub has_32_bit_atomics: u8,
    pub has_64_bit_atomics: u8,
    is_coherent: u8,
    kind: u32,
    numa_distance: u32,
}

pub(super) fn assumptions() -> Vec<Assumption> {
    const GET_INFO: &str = "decltype(&hsa_ven_amd_loader_loaded_code_object_get_info)";
    const READ_PART: &str = "decltype(&hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size)";
    let offset = |c_type: &str, field: &str, offset| Assumption::new(format!("offsetof({c_type}, {field})"), offset);
    let mut others = vec![
        Assumption::new("sizeof(hsa_kernel_dispatch_packet_t)", size_of::<Packet>()),
        Assumption::new("sizeof(hsa_ven_amd_loader_1_02_pfn_t)", size_of::<LoaderExtension>()),
        Assumption::new("sizeof(hsa_amd_memory_pool_link_info_t)", size_of::<Link>()),
        offset("hsa_barrier_and_packet_t", "completion_signal", std::mem::offset_of!(Packet, completion_signal)),
    ];
    for (index, axis) in ["x", "y", "z"].into_iter().enumerate() {
        let block = std::mem::offset_of!(Packet, workgroup_size) + index * size_of::<u16>();
        let grid = std::mem::offset_of!(Packet, grid_size) + index * size_of::<u32>();
        others.push(offset("hsa_kernel_dispatch_packet_t", &format!("workgroup_size_{axis}"), block));
        others.push(offset("hsa_kernel_dispatch_packet_t", &format!("grid_size_{axis}"), grid));
    }
    [
        handle_sizes(),
        constant_values(),
        others,
        same_fields!(SignalMemory = "amd_signal_t": value = "value", mailbox = "event_mailbox_ptr"),
        same_fields!(Packet = "hsa_kernel_dispatch_packet_t":
            header = "header", private_segment_size = "private_segment_size", group_segment_size = "group_segment_size",
            kernel_object = "kernel_object", completion_signal = "completion_signal"),
        same_fields!(LoaderExtension = "hsa_ven_amd_loader_1_02_pfn_t":
            get_info = "hsa_ven_amd_loader_loaded_code_object_get_info",
            read_part_of_file = "hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size"),
        same_fields!(Link = "hsa_amd_memory_pool_link_info_t":
            has_32_bit_atomics = "atomic_support_32bit", has_64_bit_atomics = "atomic_support_64bit"),
        Assumption::signature("hsa_amd_queue_intercept_packet_writer", &[0, 8, 8]),
        Assumption::signature("hsa_amd_queue_intercept_handler", &[0, 8, 8, 8, 8, 8]),
        Assumption::signature(GET_INFO, &[4, 8, 4, 8]),
        Assumption::signature(READ_PART, &[4, 4, 8, 8, 8]),
    ]
    .concat()
}
