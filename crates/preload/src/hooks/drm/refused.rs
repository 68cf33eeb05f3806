//! The other functions of libdrm that a graphics or video driver calls first. They fail for a virtual GPU, where the
//! real ones would take its handle for a struct of their own.

use std::ffi::c_int;

use super::{Handle, is_virtual};
use crate::hooks::hooks;
use crate::inside::Process;

/// None of them has more than eight arguments, all integers or pointers, and a function ignores further ones.
macro_rules! refuse {
    ($($name:ident)*) => {
        hooks! {$(
            fn $name(device: Handle, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64) -> c_int {
                if !is_virtual(device) {
                    return $name(device, b, c, d, e, f, g, h);
                }
                -Process::start().driver().unsupported(format_args!("behind {}", stringify!($name))).0
            }
        )*}
    };
}

refuse! {
    amdgpu_query_hw_ip_count amdgpu_query_hw_ip_info amdgpu_query_firmware_version amdgpu_query_heap_info
    amdgpu_query_sensor_info amdgpu_query_sw_info amdgpu_query_buffer_size_alignment amdgpu_read_mm_registers
    amdgpu_va_range_alloc amdgpu_va_range_query amdgpu_bo_alloc amdgpu_create_bo_from_user_mem
    amdgpu_cs_ctx_create amdgpu_cs_ctx_create2
}
