//! The argument of `hsa_amd_queue_create`, which ROCr has added since 7.2.

use std::ffi::c_void;

use super::types::{PRIORITY_HIGH, Packet};

const VERSION: u16 = 1;
/// `HSA_AMD_QUEUE_ENGINE_COMPUTE`
const COMPUTE_ENGINE: u8 = 0;
/// The known flags, each of which puts a part of the queue into device memory.
const PLACEMENT_FLAGS: [(u16, &str); 2] =
    [(1, "HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF"), (2, "HSA_AMD_QUEUE_CREATE_DEVICE_MEM_QUEUE_DESCRIPTOR")];

/// Version 1 of `hsa_amd_queue_create_desc_t`. The fields from `cu_mask` to `reserved_compute` are one arm of a union,
/// and have their meaning only for a compute queue.
#[repr(C)]
pub(crate) struct QueueDescriptor {
    version: u16,
    flags: u16,
    engine: u8,
    reserved_header: [u8; 3],
    size_in_bytes: u32,
    pub priority: u32,
    pub on_error: *const c_void,
    pub data: *mut c_void,
    /// The result, which is null if this queue could not be created.
    pub queue: *mut c_void,
    pub cu_mask: *const u32,
    pub kind: u32,
    pub private_size: u32,
    pub cu_mask_bits: u32,
    reserved_compute: [u32; 3],
    traffic_class: u32,
    reserved: [u8; 20],
}

/// What a descriptor asks for that an intercept queue cannot provide.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UnsupportedDescriptor {
    #[error("its descriptor has version {0}, and wavetap knows only version {VERSION}")]
    Version(u16),
    #[error("its descriptor has the unknown flags {0:#x}")]
    Flags(u16),
    #[error("its descriptor asks for traffic class {0}")]
    TrafficClass(u32),
    #[error("its descriptor sets a field that wavetap knows only as reserved")]
    Reserved,
}

impl QueueDescriptor {
    /// Borrows a descriptor, if it has the version whose layout this is.
    ///
    /// # Safety
    ///
    /// `descriptor` must point to a writable descriptor of any version, which nothing else uses during `'a`.
    pub unsafe fn from_raw<'a>(descriptor: *mut Self) -> Result<&'a mut Self, UnsupportedDescriptor> {
        // SAFETY: every version starts with its number, and the rest is touched only if that is the known one.
        unsafe {
            match descriptor.cast::<u16>().read() {
                VERSION => Ok(&mut *descriptor),
                other => Err(UnsupportedDescriptor::Version(other)),
            }
        }
    }

    pub fn is_compute(&self) -> bool {
        self.engine == COMPUTE_ENGINE
    }

    /// The size of a compute queue, in the unit of `hsa_queue_create`.
    pub fn packets(&self) -> u32 {
        self.size_in_bytes / size_of::<Packet>() as u32
    }

    /// Whether a compute descriptor passes the checks that ROCr makes for this way of creating a queue only.
    pub fn is_valid(&self) -> bool {
        let is_mask_valid = self.cu_mask.is_null() == (self.cu_mask_bits == 0) && self.cu_mask_bits.is_multiple_of(32);
        self.size_in_bytes.is_power_of_two() && self.packets() > 0 && self.priority <= PRIORITY_HIGH && is_mask_valid
    }

    /// Fails if a compute descriptor uses something that a later ROCr may have given a meaning.
    pub fn check_known(&self) -> Result<(), UnsupportedDescriptor> {
        let unknown_flags = PLACEMENT_FLAGS.iter().fold(self.flags, |flags, (known, _)| flags & !known);
        if unknown_flags != 0 {
            Err(UnsupportedDescriptor::Flags(unknown_flags))
        } else if self.traffic_class != 0 {
            Err(UnsupportedDescriptor::TrafficClass(self.traffic_class))
        } else if self.reserved_header != [0; 3] || self.reserved_compute != [0; 3] || self.reserved != [0; 20] {
            Err(UnsupportedDescriptor::Reserved)
        } else {
            Ok(())
        }
    }

    /// The names of the flags with which it asks for device memory.
    pub fn placement_flags(&self) -> impl Iterator<Item = &'static str> {
        PLACEMENT_FLAGS.into_iter().filter(|(flag, _)| self.flags & flag != 0).map(|(_, name)| name)
    }
}
