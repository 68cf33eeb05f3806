//! Checks the ranges of copies and fills. HIP refuses most that are too long, but programs seldom look at its answer.

use std::ffi::c_int;
use std::ops::Range;

use wavetap_isa::Direction::{self, Load, Store};

use super::{Extent, SUCCESS, Status, Stream, call};
use crate::hooks::hooks;
use crate::inside::{Buffers, is_checked};

/// Declares hooks that first check the listed sides. Functions whose names end in `_spt` use a stream for each thread.
macro_rules! transfers {
    (@each $($name:ident($($argument:ident: $type:ty),*) => $sides:expr;)*) => {
        hooks! {$(
            fn $name($($argument: $type),*) -> Status {
                if is_checked() {
                    $sides.into_iter().for_each(|side: Side| side.check(stringify!($name)));
                }
                $name($($argument),*)
            }
        )*}
    };
    ($($($name:ident)|+: $arguments:tt => $sides:expr;)*) => {
        transfers! { @each $($($name $arguments => $sides;)+)* }
    };
}

transfers! {
    hipMemcpy | hipMemcpy_spt: (to: u64, from: u64, size: u64, kind: c_int) => copy(to, from, size);
    hipMemcpyAsync | hipMemcpyAsync_spt | hipMemcpyWithStream: (to: u64, from: u64, size: u64, kind: c_int, stream: Stream)
        => copy(to, from, size);
    hipMemcpyHtoD | hipMemcpyDtoH | hipMemcpyDtoD: (to: u64, from: u64, size: u64) => copy(to, from, size);
    hipMemcpyHtoDAsync | hipMemcpyDtoHAsync | hipMemcpyDtoDAsync: (to: u64, from: u64, size: u64, stream: Stream)
        => copy(to, from, size);
    hipMemcpyPeer: (to: u64, to_gpu: c_int, from: u64, from_gpu: c_int, size: u64) => copy(to, from, size);
    hipMemcpyPeerAsync: (to: u64, to_gpu: c_int, from: u64, from_gpu: c_int, size: u64, stream: Stream) => copy(to, from, size);

    hipMemcpy2D | hipMemcpy2D_spt: (to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: c_int)
        => [rows(Store, to, to_pitch, width, height), rows(Load, from, from_pitch, width, height)];
    hipMemcpy2DAsync | hipMemcpy2DAsync_spt:
        (to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, height: u64, kind: c_int, stream: Stream)
        => [rows(Store, to, to_pitch, width, height), rows(Load, from, from_pitch, width, height)];
    hipMemcpy3D | hipMemcpy3D_spt: (copy: Option<&Copy3d>) => copy.and_then(Copy3d::sides).into_iter().flatten();
    hipMemcpy3DAsync | hipMemcpy3DAsync_spt: (copy: Option<&Copy3d>, stream: Stream)
        => copy.and_then(Copy3d::sides).into_iter().flatten();

    hipMemcpyToSymbol | hipMemcpyToSymbol_spt: (symbol: usize, from: u64, size: u64, offset: u64, kind: c_int)
        => [Side::Variable { direction: Store, symbol, offset, size }, Side::Buffer(Load, from, size)];
    hipMemcpyToSymbolAsync | hipMemcpyToSymbolAsync_spt:
        (symbol: usize, from: u64, size: u64, offset: u64, kind: c_int, stream: Stream)
        => [Side::Variable { direction: Store, symbol, offset, size }, Side::Buffer(Load, from, size)];
    hipMemcpyFromSymbol | hipMemcpyFromSymbol_spt: (to: u64, symbol: usize, size: u64, offset: u64, kind: c_int)
        => [Side::Buffer(Store, to, size), Side::Variable { direction: Load, symbol, offset, size }];
    hipMemcpyFromSymbolAsync | hipMemcpyFromSymbolAsync_spt:
        (to: u64, symbol: usize, size: u64, offset: u64, kind: c_int, stream: Stream)
        => [Side::Buffer(Store, to, size), Side::Variable { direction: Load, symbol, offset, size }];

    hipMemset | hipMemset_spt: (to: u64, value: c_int, size: u64) => fill(to, size, 1);
    hipMemsetAsync | hipMemsetAsync_spt: (to: u64, value: c_int, size: u64, stream: Stream) => fill(to, size, 1);
    hipMemsetD8: (to: u64, value: u8, count: u64) => fill(to, count, 1);
    hipMemsetD8Async: (to: u64, value: u8, count: u64, stream: Stream) => fill(to, count, 1);
    hipMemsetD16: (to: u64, value: u16, count: u64) => fill(to, count, 2);
    hipMemsetD16Async: (to: u64, value: u16, count: u64, stream: Stream) => fill(to, count, 2);
    hipMemsetD32: (to: u64, value: c_int, count: u64) => fill(to, count, 4);
    hipMemsetD32Async: (to: u64, value: c_int, count: u64, stream: Stream) => fill(to, count, 4);
    hipMemset2D | hipMemset2D_spt: (to: u64, pitch: u64, value: c_int, width: u64, height: u64)
        => [rows(Store, to, pitch, width, height)];
    hipMemset2DAsync | hipMemset2DAsync_spt: (to: u64, pitch: u64, value: c_int, width: u64, height: u64, stream: Stream)
        => [rows(Store, to, pitch, width, height)];
    hipMemset3D | hipMemset3D_spt: (to: Pitched, value: c_int, extent: Extent) => [to.block(Store, ORIGIN, extent)];
    hipMemset3DAsync | hipMemset3DAsync_spt: (to: Pitched, value: c_int, extent: Extent, stream: Stream)
        => [to.block(Store, ORIGIN, extent)];
}

/// The source or the destination of a copy or of a fill.
enum Side {
    /// With its address and its size.
    Buffer(Direction, u64, u64),
    /// `symbol` is the address by which the host knows the variable.
    Variable { direction: Direction, symbol: usize, offset: u64, size: u64 },
}

impl Side {
    fn check(self, function: &str) {
        match self {
            Self::Buffer(direction, start, size) => {
                Buffers::get().inspect(|it| it.transfer(function, direction, start..start.saturating_add(size)));
            }
            Self::Variable { direction, symbol, offset, size } => {
                // If this is the program's first call, it is the question that opens the GPU.
                if let Some(variable) = addresses_of(symbol) {
                    let start = variable.start.saturating_add(offset);
                    let range = start..start.saturating_add(size);
                    Buffers::get().inspect(|it| it.transfer_variable(function, direction, variable, range));
                }
            }
        }
    }
}

fn addresses_of(symbol: usize) -> Option<Range<u64>> {
    let ask = |getter| {
        let mut answer = 0u64;
        // SAFETY: both getters take a place for 64 bits and the symbol, which HIP checks.
        let status = unsafe { call(getter, [(&raw mut answer).expose_provenance(), symbol, 0]) };
        (status == Some(SUCCESS)).then_some(answer)
    };
    let start = ask(c"hipGetSymbolAddress")?;
    Some(start..start + ask(c"hipGetSymbolSize")?)
}

fn copy(to: u64, from: u64, size: u64) -> [Side; 2] {
    [Side::Buffer(Store, to, size), Side::Buffer(Load, from, size)]
}

fn fill(to: u64, count: u64, size_of_each: u64) -> [Side; 1] {
    [Side::Buffer(Store, to, count.saturating_mul(size_of_each))]
}

/// The bytes from the start of the first row to the end of the last.
fn rows(direction: Direction, start: u64, pitch: u64, width: u64, height: u64) -> Side {
    let size = if width == 0 || height == 0 { 0 } else { pitch.saturating_mul(height - 1).saturating_add(width) };
    Side::Buffer(direction, start, size)
}

const ORIGIN: Extent = Extent([0; 3]);

/// `hipPitchedPtr`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Pitched {
    address: u64,
    pitch: u64,
    width: u64,
    rows_per_slice: u64,
}

impl Pitched {
    fn block(self, direction: Direction, Extent([x, y, z]): Extent, Extent([width, height, depth]): Extent) -> Side {
        let row_of = |row: u64, slice: u64| slice.saturating_mul(self.rows_per_slice).saturating_add(row);
        let start = self.address.saturating_add(row_of(y, z).saturating_mul(self.pitch)).saturating_add(x);
        rows(direction, start, self.pitch, width, if height == 0 || depth == 0 { 0 } else { row_of(height, depth - 1) })
    }
}

/// The start of `hipMemcpy3DParms`.
#[repr(C)]
struct Copy3d {
    from: Side3d,
    to: Side3d,
    extent: Extent,
}

#[repr(C)]
struct Side3d {
    array: u64,
    position: Extent,
    buffer: Pitched,
}

impl Copy3d {
    /// `None` if one side is a texture's array, in whose elements the extent is then counted.
    fn sides(&self) -> Option<[Side; 2]> {
        let side =
            |direction, it: &Side3d| (it.array == 0).then(|| it.buffer.block(direction, it.position, self.extent));
        Some([side(Store, &self.to)?, side(Load, &self.from)?])
    }
}
