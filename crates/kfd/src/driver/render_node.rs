//! The ioctls of a render node, as `drm.h` and `amdgpu_drm.h` define them. Tools ask these about the GPU.

use zerocopy::{FromZeros, IntoBytes};

use super::State;
use crate::abi::Errno;
use crate::abi::drm::{DeviceInfo, GemMmap, Heap, Info, Version};
use crate::caller::Caller;
use crate::config::{CLOCK_HZ, ENGINE_MHZ, GpuId, SHADER_ENGINES};
use crate::memory::BufferObject;
use crate::os::{self, lock};
use crate::topology::DEVICE_ID;

/// The version of amdgpu's interface.
pub const DRM_VERSION: (u32, u32) = (3, 54);

// Requests.
const VERSION: u8 = 0x00;
const GEM_MMAP: u8 = 0x41;
const INFO: u8 = 0x45;

// The queries of `INFO`.
const ACCELERATION_WORKS: u32 = 0x00;
const VRAM_USAGE: u32 = 0x10;
const DEVICE_INFO: u32 = 0x16;
const MEMORY: u32 = 0x19;
/// Video engines, firmware, the BIOS, sensors and error correction, none of which the virtual GPU has.
const ABSENT: [u32; 7] = [0x02, 0x03, 0x0e, 0x1b, 0x1d, 0x20, 0x21];

pub(super) fn serve(state: &State, gpu: GpuId, request: u8, caller: &Caller) -> Result<(), Errno> {
    match request {
        VERSION => caller.with(|args: &mut Version| {
            args.numbers = [DRM_VERSION.0, DRM_VERSION.1, 0];
            for ([length, address], text) in args.texts.iter_mut().zip(["amdgpu", "0", "wavetap virtual GPU"]) {
                caller.write(*address, &text.as_bytes()[..text.len().min(*length as usize)])?;
                *length = text.len() as u64;
            }
            Ok(())
        }),
        GEM_MMAP => caller.with(|args: &mut GemMmap| {
            let object = BufferObject(args.handle_then_offset as u32);
            args.handle_then_offset = lock(&state.allocations).describe_object(object)?.mmap_offset;
            Ok(())
        }),
        INFO => caller.with(|args: &mut Info| {
            let answer = info(state, gpu, args.query)?;
            let mut padded = vec![0; (args.size as usize).min(4096)];
            padded.iter_mut().zip(answer).for_each(|(byte, value)| *byte = value);
            caller.write(args.result, &padded)
        }),
        _ => Err(state.machine.unsupported(format_args!("{request:#x} of a render node"))),
    }
}

fn info(state: &State, gpu: GpuId, query: u32) -> Result<Vec<u8>, Errno> {
    let config = &state.machine.config;
    let used = || config.memory - lock(&state.allocations).available(gpu);
    let heap = |size, used| Heap { total: size, usable: size, used, largest_allocation: size };
    Ok(match query {
        ACCELERATION_WORKS => 1u32.as_bytes().to_vec(),
        VRAM_USAGE => used().as_bytes().to_vec(),
        MEMORY => {
            let device = heap(config.memory, used());
            [device, device, heap(os::host_memory(), 0)].as_bytes().to_vec()
        }
        DEVICE_INFO => {
            let info = DeviceInfo {
                device_id: DEVICE_ID,
                family: config.drm_family(),
                shader_engines: SHADER_ENGINES,
                arrays_per_engine: 1,
                counter_khz: (CLOCK_HZ / 1000) as u32,
                engine_khz: ENGINE_MHZ * 1000,
                compute_units: config.compute_units(),
                ..FromZeros::new_zeroed()
            };
            info.as_bytes().to_vec()
        }
        _ if ABSENT.contains(&query) => return Err(Errno::NOT_SUPPORTED),
        _ => return Err(state.machine.unsupported(format_args!("DRM_IOCTL_AMDGPU_INFO with query {query:#x}"))),
    })
}
