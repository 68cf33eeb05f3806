//! Declarations for the part of `amd-dbgapi.h` that the debugger uses. It is the same from version 0.75 to 0.77.

use std::ffi::{c_char, c_int, c_void};
use std::marker::PhantomData;

use crate::target::WaveId;

/// `amd_dbgapi_status_t`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
#[must_use]
pub(super) struct Status(c_int);

impl Status {
    pub(super) const SUCCESS: Self = Self(0);
    pub(super) const ERROR: Self = Self(-1);
    pub(super) const NOT_AVAILABLE: Self = Self(-4);
    pub(super) const NOT_SUPPORTED: Self = Self(-5);
    pub(super) const INVALID_ARGUMENT: Self = Self(-6);
    pub(super) const INVALID_ARGUMENT_COMPATIBILITY: Self = Self(-7);
    pub(super) const RESTRICTION: Self = Self(-10);
    pub(super) const ILLEGAL_INSTRUCTION: Self = Self(-13);
    pub(super) const PROCESS_EXITED: Self = Self(-17);
    pub(super) const INVALID_WAVE_ID: Self = Self(-21);
    pub(super) const NO_DISPLACED_STEPPING_BUFFER: Self = Self(-27);
    pub(super) const NO_WATCHPOINT_AVAILABLE: Self = Self(-31);
    pub(super) const MEMORY_ACCESS: Self = Self(-37);
    pub(super) const INVALID_ADDRESS_SPACE_CONVERSION: Self = Self(-38);
    pub(super) const INVALID_BREAKPOINT_ID: Self = Self(-40);
    pub(super) const INVALID_CLIENT_PROCESS_ID: Self = Self(-42);
}

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub(super) struct $name(pub(super) u64);
    )*};
}
handles!(AgentId ArchitectureId BreakpointId DispatchId DisplacedId EventId ObjectId ProcessId QueueId RegisterId SpaceId WatchpointId);

/// The signature of the `*_get_info` functions: a handle, a query, the size of the result and a buffer for it.
pub(super) type GetInfo<H> = unsafe extern "C" fn(H, c_int, usize, *mut c_void) -> Status;
/// The signature of the `process_*_list` functions. The caller frees the list.
pub(super) type List<H> = unsafe extern "C" fn(ProcessId, *mut usize, *mut *mut H, *mut c_int) -> Status;

/// Declares the table of functions and the code that looks them up. Names are given without the prefix `amd_dbgapi_`.
macro_rules! functions {
    ($($name:ident: $type:ty,)*) => {
        pub(super) struct Functions { $(pub(super) $name: $type,)* }

        impl Functions {
            /// # Safety
            /// The library must be an amd-dbgapi of a version that has these signatures, and stay loaded.
            pub(super) unsafe fn find(library: &libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: the caller guarantees that the symbols have these signatures and stay loaded.
                unsafe { Ok(Self { $($name: *library.get(concat!("amd_dbgapi_", stringify!($name), "\0"))?,)* }) }
            }
        }
    };
}

// A function that takes only values and references is declared safe: the library checks every handle.
functions! {
    get_status_string: extern "C" fn(Status, &mut *const c_char) -> Status,
    initialize: extern "C" fn(&'static Callbacks) -> Status,
    finalize: extern "C" fn() -> Status,
    set_log_level: extern "C" fn(c_int),
    process_attach: unsafe extern "C" fn(*const c_void, &mut ProcessId) -> Status,
    process_detach: extern "C" fn(ProcessId) -> Status,
    process_set_progress: extern "C" fn(ProcessId, Progress) -> Status,
    process_set_wave_creation: extern "C" fn(ProcessId, WaveCreation) -> Status,
    process_next_pending_event: extern "C" fn(ProcessId, &mut EventId, &mut c_int) -> Status,
    set_memory_precision: extern "C" fn(ProcessId, c_int) -> Status,
    event_processed: extern "C" fn(EventId) -> Status,
    report_breakpoint_hit: extern "C" fn(BreakpointId, usize, &mut c_int) -> Status,
    wave_stop: extern "C" fn(WaveId) -> Status,
    wave_resume: extern "C" fn(WaveId, c_int, u32) -> Status,
    displaced_stepping_start: unsafe extern "C" fn(WaveId, *const u8, &mut DisplacedId) -> Status,
    displaced_stepping_complete: extern "C" fn(WaveId, DisplacedId) -> Status,
    set_watchpoint: extern "C" fn(ProcessId, u64, u64, WatchpointKind, &mut WatchpointId) -> Status,
    remove_watchpoint: extern "C" fn(WatchpointId) -> Status,
    architecture_register_list: unsafe extern "C" fn(ArchitectureId, *mut usize, *mut *mut RegisterId) -> Status,
    wave_register_list: unsafe extern "C" fn(WaveId, *mut usize, *mut *mut RegisterId) -> Status,
    wave_register_exists: extern "C" fn(WaveId, RegisterId, &mut c_int) -> Status,
    read_register: unsafe extern "C" fn(WaveId, RegisterId, u64, u64, *mut u8) -> Status,
    write_register: unsafe extern "C" fn(WaveId, RegisterId, u64, u64, *const u8) -> Status,
    dwarf_address_space_to_address_space: extern "C" fn(ArchitectureId, u64, &mut SpaceId) -> Status,
    read_memory: unsafe extern "C" fn(ProcessId, WaveId, u32, SpaceId, u64, &mut usize, *mut u8) -> Status,
    write_memory: unsafe extern "C" fn(ProcessId, WaveId, u32, SpaceId, u64, &mut usize, *const u8) -> Status,
    queue_packet_list: unsafe extern "C" fn(QueueId, &mut u64, &mut u64, &mut usize, *mut *mut c_void) -> Status,
    process_agent_list: List<AgentId>,
    process_code_object_list: List<ObjectId>,
    process_dispatch_list: List<DispatchId>,
    process_queue_list: List<QueueId>,
    process_wave_list: List<WaveId>,
    agent_get_info: GetInfo<AgentId>,
    architecture_get_info: GetInfo<ArchitectureId>,
    code_object_get_info: GetInfo<ObjectId>,
    dispatch_get_info: GetInfo<DispatchId>,
    event_get_info: GetInfo<EventId>,
    process_get_info: GetInfo<ProcessId>,
    queue_get_info: GetInfo<QueueId>,
    register_get_info: GetInfo<RegisterId>,
    watchpoint_get_info: GetInfo<WatchpointId>,
    wave_get_info: GetInfo<WaveId>,
}

/// `amd_dbgapi_callbacks_t`
#[repr(C)]
pub(super) struct Callbacks {
    pub(super) allocate_memory: unsafe extern "C" fn(usize) -> *mut c_void,
    pub(super) deallocate_memory: unsafe extern "C" fn(*mut c_void),
    pub(super) client_process_get_info: GetInfo<*const c_void>,
    pub(super) insert_breakpoint: unsafe extern "C" fn(*const c_void, u64, BreakpointId) -> Status,
    pub(super) remove_breakpoint: unsafe extern "C" fn(*const c_void, BreakpointId) -> Status,
    pub(super) xfer_global_memory: unsafe extern "C" fn(*const c_void, u64, *mut usize, *mut u8, *const u8) -> Status,
    pub(super) log_message: unsafe extern "C" fn(c_int, *const c_char),
}

/// `amd_dbgapi_progress_t`
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(super) enum Progress {
    Normal,
    /// The library may leave queues suspended between calls, which makes the calls much cheaper.
    NoForward,
}

/// `amd_dbgapi_wave_creation_t`
#[repr(C)]
pub(super) enum WaveCreation {
    Normal,
    Stop,
}

/// `amd_dbgapi_watchpoint_kind_t`
#[repr(C)]
pub(super) enum WatchpointKind {
    Load = 1,
    StoreAndAtomic = 2,
    All = 4,
}

/// `amd_dbgapi_watchpoint_list_t`
#[derive(Default)]
#[repr(C)]
pub(super) struct WatchpointList {
    pub(super) count: usize,
    pub(super) ids: *mut WatchpointId,
}

/// A `*_get_info` query on a handle of type `H`, with a result of type `T`. Every bit pattern must be a valid `T`.
pub(super) struct Query<H, T> {
    pub(super) function: fn(&Functions) -> GetInfo<H>,
    pub(super) number: c_int,
    pub(super) name: &'static str,
    answer: PhantomData<T>,
}

macro_rules! queries {
    ($($module:ident($handle:ty, $function:ident) { $($name:ident = $number:literal: $type:ty,)* })*) => {$(
        pub(super) mod $module {
            use super::*;
            $(pub(in super::super) const $name: Query<$handle, $type> = Query {
                function: |functions| functions.$function,
                number: $number,
                name: concat!(stringify!($function), "(", stringify!($name), ")"),
                answer: PhantomData,
            };)*
        }
    )*};
}

queries! {
    agent(AgentId, agent_get_info) {
        NAME = 2: *mut c_char, ARCHITECTURE = 3: ArchitectureId, STATE = 4: c_int, PCI_DOMAIN = 5: u16, PCI_SLOT = 6: u16,
        EXECUTION_UNITS = 9: usize, WAVES_PER_UNIT = 10: usize,
    }
    architecture(ArchitectureId, architecture_get_info) {
        MACHINE = 2: u32, BREAKPOINT_SIZE = 5: usize, BREAKPOINT = 6: *mut u8, PC_AFTER_BREAKPOINT = 7: u64,
    }
    dispatch(DispatchId, dispatch_get_info) {
        QUEUE = 1: QueueId, AGENT = 2: AgentId, PACKET = 5: u64, BLOCK = 10: [u16; 3], GRID = 11: [u32; 3],
        SCRATCH_SIZE = 12: u64, LDS_SIZE = 13: u64, KERNARG = 14: u64, ENTRY = 16: u64,
    }
    event(EventId, event_get_info) {
        WAVE = 3: WaveId, CLIENT_THREAD = 5: usize, RUNTIME_STATE = 6: c_int,
    }
    object(ObjectId, code_object_get_info) {
        URI = 2: *mut c_char, LOAD_ADDRESS = 3: u64,
    }
    process(ProcessId, process_get_info) {
        NOTIFIER = 1: c_int,
    }
    queue(QueueId, queue_get_info) {
        AGENT = 1: AgentId, KIND = 4: c_int, ADDRESS = 7: u64, SIZE = 8: u64,
    }
    register(RegisterId, register_get_info) {
        NAME = 2: *mut c_char, SIZE = 3: usize,
    }
    watchpoint(WatchpointId, watchpoint_get_info) {
        ADDRESS = 2: u64, SIZE = 3: u64,
    }
    wave(WaveId, wave_get_info) {
        STOP_REASONS = 2: u32, WATCHPOINTS = 3: WatchpointList, DISPATCH = 5: DispatchId, QUEUE = 6: QueueId,
        AGENT = 7: AgentId, ARCHITECTURE = 9: ArchitectureId, PC = 10: u64, EXEC = 11: u64, WORKGROUP = 12: [u32; 3],
        NUMBER_IN_WORKGROUP = 13: u32, LANES = 14: usize,
    }
}

/// `amd_dbgapi_event_kind_t`
pub(super) mod event_kind {
    use super::c_int;

    pub(crate) const NONE: c_int = 0;
    pub(crate) const WAVE_STOP: c_int = 1;
    pub(crate) const WAVE_COMMAND_TERMINATED: c_int = 2;
    pub(crate) const CODE_OBJECT_LIST_UPDATED: c_int = 3;
    pub(crate) const BREAKPOINT_RESUME: c_int = 4;
    pub(crate) const RUNTIME: c_int = 5;
}

pub(super) const AGENT_SUPPORTED: c_int = 1;
pub(super) const BREAKPOINT_ACTION_RESUME: c_int = 1;
pub(super) const CLIENT_CORE_STATE: c_int = 2;
pub(super) const CLIENT_PID: c_int = 1;
pub(super) const GLOBAL_SPACE: SpaceId = SpaceId(1);
pub(super) const LOG_WARNING: c_int = 2;
pub(super) const NO_LANE: u32 = u32::MAX;
pub(super) const RUNTIME_RESTRICTED: c_int = 3;
pub(super) const RUNTIME_UNLOADED: c_int = 2;
