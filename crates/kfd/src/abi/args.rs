//! Argument layouts. Fields that the driver neither reads nor writes start with an underscore.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Declares C structs, each with the size that it has in Linux.
macro_rules! layouts {
    ($($(#[$doc:meta])* $name:ident[$size:literal] { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        pub(crate) struct $name { $(pub $field: $type),* }
        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}
pub(super) use layouts;

layouts! {
    Version[8] { major: u32, minor: u32 }

    /// The argument of requests that only name a queue or an event.
    Id[8] { id: u32, _pad: u32 }

    CreateQueue[88] {
        ring: u64,
        write_pointer: u64,
        read_pointer: u64,
        doorbell_offset: u64,
        ring_size: u32,
        gpu_id: u32,
        queue_type: u32,
        percentage: u32,
        _priority: u32,
        queue_id: u32,
        _end_of_pipe_buffer: [u64; 2],
        save_area: u64,
        _save_area_size: u32,
        _control_stack_size: u32,
    }

    UpdateQueue[24] { ring: u64, queue_id: u32, ring_size: u32, percentage: u32, _priority: u32 }

    /// The start of a compute queue's save area.
    SaveAreaHeader[40] { _wave_state: [u32; 4], _debug_memory: [u32; 2], error_payload: u64, error_event: u32, _pad: u32 }

    ClockCounters[40] { gpu: u64, cpu: u64, system: u64, system_frequency: u64, _gpu_id: u32, _pad: u32 }

    GetApertures[16] { apertures: u64, count: u32, _pad: u32 }

    /// Each pair is a first and a last address.
    Apertures[56] { lds: [u64; 2], scratch: [u64; 2], global: [u64; 2], gpu_id: u32, _pad: u32 }

    TileConfig[40] { _tables: [u64; 2], table_lengths: [u32; 2], _gpu_id: u32, address_config: u32, banks: u32, ranks: u32 }

    AllocateMemory[40] { address: u64, size: u64, handle: u64, mmap_offset: u64, gpu_id: u32, flags: u32 }

    FreeMemory[8] { handle: u64 }

    /// Also the argument for unmapping.
    MapMemory[24] { handle: u64, gpu_ids: u64, gpu_count: u32, done: u32 }

    AvailableMemory[16] { available: u64, gpu_id: u32, _pad: u32 }

    /// `count` attributes follow.
    Svm[24] { address: u64, size: u64, operation: u32, count: u32 }

    SvmAttribute[8] { kind: u32, value: u32 }

    ExportDmaBuf[16] { handle: u64, _flags: u32, file: i32 }

    ImportDmaBuf[24] { address: u64, handle: u64, _gpu_id: u32, file: i32 }

    DmaBufInfo[32] { size: u64, metadata: u64, metadata_size: u32, gpu_id: u32, flags: u32, file: i32 }
    /// `IPC_EXPORT_HANDLE`, which only AMD's own build of the driver has. ROCr 6 uses it by default.
    ExportIpc[32] { handle: u64, name: [u32; 4], _gpu_id: u32, flags: u32 }
    /// `IPC_IMPORT_HANDLE`.
    ImportIpc[48] { handle: u64, address: u64, mmap_offset: u64, name: [u32; 4], _gpu_id: u32, flags: u32 }

    CreateEvent[32] { page: u64, trigger_data: u32, event_type: u32, auto_reset: u32, _node: u32, id: u32, slot: u32 }

    WaitEvents[24] { events: u64, count: u32, wait_for_all: u32, timeout_ms: u32, result: u32 }

    /// `data` is a union: a signal event's age, or a [`MemoryException`].
    EventData[48] { data: [u64; 4], _extension: u64, id: u32, _pad: u32 }

    MemoryException[32] {
        not_present: u32,
        read_only: u32,
        _no_execute: u32,
        _imprecise: u32,
        address: u64,
        gpu_id: u32,
        _error_type: u32,
    }

    XnackMode[4] { enabled: i32 }

    RuntimeEnable[16] { loader_list: u64, mode: u32, capabilities: u32 }
}
