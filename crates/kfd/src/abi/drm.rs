//! The argument layouts of a render node.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::args::layouts;

layouts! {
    /// `texts` has the length and the address of the driver's name, of its date and of its description.
    Version[64] { numbers: [u32; 3], _pad: u32, texts: [[u64; 2]; 3] }

    GemMmap[8] { handle_then_offset: u64 }

    Info[32] { result: u64, size: u32, query: u32, _details: [u32; 4] }

    Heap[32] { total: u64, usable: u64, used: u64, largest_allocation: u64 }

    /// The start of `drm_amdgpu_info_device`.
    DeviceInfo[56] {
        device_id: u32,
        _revisions: [u32; 3],
        family: u32,
        shader_engines: u32,
        arrays_per_engine: u32,
        counter_khz: u32,
        engine_khz: u64,
        _memory_khz: u64,
        compute_units: u32,
        _always_on: u32,
    }
}
