//! Checks the ranges of copies and fills. HIP refuses most that are too long, but programs seldom look at its answer.

use std::ffi::{c_int, c_void};

use wavetap_isa::Direction::{self, Load, Store};

use super::{Status, Stream};
use crate::hooks::hooks;
use crate::inside::Buffers;

/// Declares hooks that first check each listed side: its direction, its address and its size.
macro_rules! transfers {
    ($($name:ident($($argument:ident: $type:ty),*) => [$($side:expr),*];)*) => {
        hooks! {$(
            fn $name($($argument: $type),*) -> Status {
                check(stringify!($name), [$($side),*]);
                $name($($argument),*)
            }
        )*}
    };
}

transfers! {
    hipMemcpy(to: u64, from: u64, size: u64, kind: c_int) => [(Store, to, size), (Load, from, size)];
    hipMemcpyAsync(to: u64, from: u64, size: u64, kind: c_int, stream: Stream) => [(Store, to, size), (Load, from, size)];
    hipMemcpyWithStream(to: u64, from: u64, size: u64, kind: c_int, stream: Stream) => [(Store, to, size), (Load, from, size)];
    hipMemcpyHtoD(to: u64, from: u64, size: u64) => [(Store, to, size), (Load, from, size)];
    hipMemcpyDtoH(to: u64, from: u64, size: u64) => [(Store, to, size), (Load, from, size)];
    hipMemcpyDtoD(to: u64, from: u64, size: u64) => [(Store, to, size), (Load, from, size)];
    hipMemcpyHtoDAsync(to: u64, from: u64, size: u64, stream: Stream) => [(Store, to, size), (Load, from, size)];
    hipMemcpyDtoHAsync(to: u64, from: u64, size: u64, stream: Stream) => [(Store, to, size), (Load, from, size)];
    hipMemcpyDtoDAsync(to: u64, from: u64, size: u64, stream: Stream) => [(Store, to, size), (Load, from, size)];
    hipMemcpyPeer(to: u64, to_gpu: c_int, from: u64, from_gpu: c_int, size: u64) => [(Store, to, size), (Load, from, size)];
    hipMemcpyPeerAsync(to: u64, to_gpu: c_int, from: u64, from_gpu: c_int, size: u64, stream: Stream)
        => [(Store, to, size), (Load, from, size)];
    hipMemcpy2D(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: c_int)
        => [(Store, to, extent(to_pitch, width, height)), (Load, from, extent(from_pitch, width, height))];
    hipMemcpy2DAsync(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: c_int, stream: Stream)
        => [(Store, to, extent(to_pitch, width, height)), (Load, from, extent(from_pitch, width, height))];
    hipMemcpyToSymbol(symbol: *const c_void, from: u64, size: u64, offset: u64, kind: c_int) => [(Load, from, size)];
    hipMemcpyFromSymbol(to: u64, symbol: *const c_void, size: u64, offset: u64, kind: c_int) => [(Store, to, size)];
    hipMemset(to: u64, value: c_int, size: u64) => [(Store, to, size)];
    hipMemsetAsync(to: u64, value: c_int, size: u64, stream: Stream) => [(Store, to, size)];
    hipMemsetD8(to: u64, value: u8, count: u64) => [(Store, to, count)];
    hipMemsetD8Async(to: u64, value: u8, count: u64, stream: Stream) => [(Store, to, count)];
    hipMemsetD16(to: u64, value: u16, count: u64) => [(Store, to, count.saturating_mul(2))];
    hipMemsetD16Async(to: u64, value: u16, count: u64, stream: Stream) => [(Store, to, count.saturating_mul(2))];
    hipMemsetD32(to: u64, value: c_int, count: u64) => [(Store, to, count.saturating_mul(4))];
    hipMemsetD32Async(to: u64, value: c_int, count: u64, stream: Stream) => [(Store, to, count.saturating_mul(4))];
    hipMemcpy_spt(to: u64, from: u64, size: u64, kind: c_int) => [(Store, to, size), (Load, from, size)];
    hipMemcpyAsync_spt(to: u64, from: u64, size: u64, kind: c_int, stream: Stream) => [(Store, to, size), (Load, from, size)];
    hipMemset_spt(to: u64, value: c_int, size: u64) => [(Store, to, size)];
    hipMemsetAsync_spt(to: u64, value: c_int, size: u64, stream: Stream) => [(Store, to, size)];
    hipMemset2D(to: u64, pitch: u64, value: c_int, width: u64, height: u64) => [(Store, to, extent(pitch, width, height))];
    hipMemset2DAsync(to: u64, pitch: u64, value: c_int, width: u64, height: u64, stream: Stream)
        => [(Store, to, extent(pitch, width, height))];
}

/// The bytes from the start of the first row to the end of the last.
fn extent(pitch: u64, width: u64, height: u64) -> u64 {
    if width == 0 || height == 0 { 0 } else { pitch.saturating_mul(height - 1).saturating_add(width) }
}

fn check<const N: usize>(function: &str, sides: [(Direction, u64, u64); N]) {
    if let Some(buffers) = Buffers::get() {
        for (direction, address, size) in sides {
            buffers.transfer(function, direction, address..address.saturating_add(size));
        }
    }
}
