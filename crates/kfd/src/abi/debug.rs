//! `AMDKFD_IOC_DBG_TRAP`: its operations, and the layout of each one's operands.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Errno;
use super::args::layouts;

pub(crate) mod operation {
    pub const ENABLE: u32 = 0;
    pub const DISABLE: u32 = 1;
    pub const SEND_RUNTIME_EVENT: u32 = 2;
    pub const SET_EXCEPTIONS_ENABLED: u32 = 3;
    pub const SET_WAVE_LAUNCH_OVERRIDE: u32 = 4;
    pub const SET_WAVE_LAUNCH_MODE: u32 = 5;
    pub const SUSPEND_QUEUES: u32 = 6;
    pub const RESUME_QUEUES: u32 = 7;
    pub const SET_NODE_ADDRESS_WATCH: u32 = 8;
    pub const CLEAR_NODE_ADDRESS_WATCH: u32 = 9;
    pub const SET_FLAGS: u32 = 10;
    pub const QUERY_DEBUG_EVENT: u32 = 11;
    pub const QUERY_EXCEPTION_INFO: u32 = 12;
    pub const GET_QUEUE_SNAPSHOT: u32 = 13;
    pub const GET_DEVICE_SNAPSHOT: u32 = 14;

    /// Whether it is refused until the program's runtime has started.
    pub fn needs_runtime(operation: u32) -> bool {
        (SET_WAVE_LAUNCH_OVERRIDE..=CLEAR_NODE_ADDRESS_WATCH).contains(&operation)
    }
}

/// Marks on the ID of a queue that could not be suspended or resumed.
pub(crate) const QUEUE_ERROR: u32 = 1 << 30;
pub(crate) const QUEUE_INVALID: u32 = 1 << 31;

layouts! {
    /// `operands` is a union of the structs below.
    Trap[32] { pid: u32, operation: u32, operands: [u8; 24] }

    Enable[24] { exceptions: u64, info: u64, info_size: u32, notifier: i32 }

    /// Exceptions and their source, for an event that is sent or asked for.
    Event[16] { exceptions: u64, gpu_id: u32, queue_id: u32 }

    LaunchOverride[12] { mode: u32, traps: u32, requested: u32 }

    Suspend[24] { clear: u64, ids: u64, count: u32, _grace_period: u32 }

    Resume[16] { ids: u64, count: u32, _pad: u32 }

    SetWatch[24] { address: u64, mode: u32, mask: i32, gpu_id: u32, id: u32 }

    ClearWatch[8] { gpu_id: u32, id: u32 }

    ExceptionQuery[24] { info: u64, info_size: u32, source: u32, code: u32, clear: u32 }

    Snapshot[24] { clear: u64, entries: u64, count: u32, entry_size: u32 }

    RuntimeInfo[16] { loader_list: u64, enabled: u32, ttmps_set_up: u32 }

    QueueEntry[64] {
        exceptions: u64,
        ring: u64,
        write_pointer: u64,
        read_pointer: u64,
        save_area: u64,
        queue_id: u32,
        gpu_id: u32,
        ring_size: u32,
        queue_type: u32,
        save_area_size: u32,
        _pad: u32,
    }

    DeviceEntry[120] {
        exceptions: u64,
        lds: [u64; 2],
        scratch: [u64; 2],
        global: [u64; 2],
        gpu_id: u32,
        location: u32,
        vendor: u32,
        device: u32,
        _revision_and_subsystem: [u32; 3],
        firmware: u32,
        target_version: u32,
        simds: u32,
        waves_per_simd: u32,
        arrays: u32,
        arrays_per_engine: u32,
        dies: u32,
        capability: u32,
        debug_properties: u32,
    }
}

impl Trap {
    pub(crate) fn operands<T: FromBytes>(&self) -> T {
        T::read_from_prefix(&self.operands).expect("the union holds each of its members").0
    }

    /// Hands the operands to `serve`, and keeps what it changes.
    pub(crate) fn with<T, R>(&mut self, serve: impl FnOnce(&mut T) -> Result<R, Errno>) -> Result<R, Errno>
    where
        T: FromBytes + IntoBytes + Immutable,
    {
        let mut operands: T = self.operands();
        let result = serve(&mut operands);
        self.operands[..size_of::<T>()].copy_from_slice(operands.as_bytes());
        result
    }

    /// The address of the caller's array, and the number of queue IDs that it passes there.
    pub(crate) fn array(&self) -> (u64, u32) {
        match self.operation {
            operation::ENABLE => (self.operands::<Enable>().info, 0),
            operation::SUSPEND_QUEUES => (self.operands::<Suspend>().ids, self.operands::<Suspend>().count),
            operation::RESUME_QUEUES => (self.operands::<Resume>().ids, self.operands::<Resume>().count),
            operation::QUERY_EXCEPTION_INFO => (self.operands::<ExceptionQuery>().info, 0),
            operation::GET_QUEUE_SNAPSHOT | operation::GET_DEVICE_SNAPSHOT => (self.operands::<Snapshot>().entries, 0),
            _ => (0, 0),
        }
    }
}

impl Snapshot {
    /// The bytes of as many entries as the caller has room for, each cut or padded to the caller's size.
    pub(crate) fn fill<T: IntoBytes + Immutable>(&mut self, entries: &[T]) -> Vec<u8> {
        let stride = self.entry_size as usize;
        let mut bytes = Vec::new();
        for entry in entries.iter().take(self.count as usize) {
            bytes.extend(entry.as_bytes().iter().chain(std::iter::repeat(&0)).take(stride));
        }
        (self.count, self.entry_size) = (entries.len() as u32, stride.min(size_of::<T>()) as u32);
        bytes
    }
}

/// As many bytes of `info` as `room` allows. `room` is then set to the whole size, which is how Linux reports it.
pub(crate) fn truncated(info: &(impl IntoBytes + Immutable), room: &mut u32) -> Vec<u8> {
    let bytes = info.as_bytes();
    bytes[..bytes.len().min(std::mem::replace(room, bytes.len() as u32) as usize)].to_vec()
}
