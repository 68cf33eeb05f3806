//! Moves 32 lanes between registers and one window of memory.
//!
//! Neighbouring lanes mostly have neighbouring or equal addresses. Those cases take one check and one host vector for
//! eight lanes. Any failure is left to the caller, which goes over the lanes again to find the fault.

use bytemuck::Pod;

use crate::memory::Window;
use crate::wave::{Half, Row, Vectors, lanes_of};

/// What one lane loads or stores.
pub(super) trait Element: Pod + Send + Sync {
    const SIZE: u32 = size_of::<Self>() as u32;
    const DWORDS: usize = size_of::<Self>().div_ceil(4);

    /// A dword of the value, with zeros above a short one.
    fn dword(self, number: usize) -> u32;
    fn from_dwords(dword: impl Fn(usize) -> u32) -> Self;
}

impl Element for u8 {
    #[inline(always)]
    fn dword(self, _: usize) -> u32 {
        self.into()
    }

    #[inline(always)]
    fn from_dwords(dword: impl Fn(usize) -> u32) -> Self {
        dword(0) as u8
    }
}

impl Element for u16 {
    #[inline(always)]
    fn dword(self, _: usize) -> u32 {
        self.into()
    }

    #[inline(always)]
    fn from_dwords(dword: impl Fn(usize) -> u32) -> Self {
        dword(0) as u16
    }
}

impl<const N: usize> Element for [u32; N] {
    #[inline(always)]
    fn dword(self, number: usize) -> u32 {
        self[number]
    }

    #[inline(always)]
    fn from_dwords(dword: impl Fn(usize) -> u32) -> Self {
        let mut dwords = [0; N];
        for (number, value) in dwords.iter_mut().enumerate() {
            *value = dword(number);
        }
        dwords
    }
}

/// Whether the offsets go up by `step` from lane to lane, without wrapping.
#[inline(always)]
pub(super) fn progresses<const N: usize>(offsets: &[u32; N], step: u32) -> bool {
    let mut differences = 0;
    for (lane, offset) in offsets.iter().enumerate() {
        differences |= offset.wrapping_sub(lane as u32 * step) ^ offsets[0];
    }
    differences == 0 && offsets[0] <= u32::MAX - N as u32 * step
}

/// Spreads the values of lanes `first..first + N` over consecutive rows.
#[inline(always)]
fn put<T: Element, const N: usize>(vectors: &mut Vectors, rows: Row, half: usize, first: usize, values: &[T; N]) {
    for dword in 0..T::DWORDS {
        let row = &mut vectors.half_mut(rows.plus(dword), half)[first..first + N];
        for lane in 0..N {
            row[lane] = values[lane].dword(dword);
        }
    }
}

/// Loads every lane of a half.
#[inline(always)]
pub(super) fn gather<T: Element>(
    window: Window,
    offsets: &Half,
    vectors: &mut Vectors,
    rows: Row,
    half: usize,
) -> Option<()> {
    if progresses(offsets, T::SIZE) {
        put::<T, 32>(vectors, rows, half, 0, &window.read(offsets[0].into())?);
        return Some(());
    }
    let eights = offsets.as_chunks::<8>().0;
    if !progresses(&eights[0], 0) && !progresses(&eights[0], T::SIZE) {
        return window.read_each(
            offsets,
            #[inline(always)]
            |lane, value| put::<T, 1>(vectors, rows, half, lane, &[value]),
        );
    }
    for (number, eight) in eights.iter().enumerate() {
        if progresses(eight, 0) {
            put::<T, 8>(vectors, rows, half, 8 * number, &[window.read(eight[0].into())?; 8]);
        } else if progresses(eight, T::SIZE) {
            put::<T, 8>(vectors, rows, half, 8 * number, &window.read(eight[0].into())?);
        } else {
            for (lane, &offset) in eight.iter().enumerate() {
                put::<T, 1>(vectors, rows, half, 8 * number + lane, &[window.read(offset.into())?]);
            }
        }
    }
    Some(())
}

/// Collects the values of lanes `first..first + N` from consecutive rows.
#[inline(always)]
fn take<T: Element, const N: usize>(vectors: &Vectors, rows: Row, half: usize, first: usize) -> [T; N] {
    let mut values = [T::zeroed(); N];
    for (lane, value) in values.iter_mut().enumerate() {
        *value = T::from_dwords(|dword| vectors.half(rows.plus(dword), half)[(first + lane) % 32]);
    }
    values
}

/// Stores the active lanes of a half. Of lanes with the same address, the highest wins.
#[inline(always)]
pub(super) fn scatter<T: Element>(
    window: Window,
    offsets: &Half,
    active: u32,
    vectors: &Vectors,
    rows: Row,
    half: usize,
) -> Option<()> {
    if active == u32::MAX && progresses(offsets, T::SIZE) {
        return window.write(offsets[0].into(), take::<T, 32>(vectors, rows, half, 0));
    }
    for (number, eight) in offsets.as_chunks::<8>().0.iter().enumerate() {
        let active = (active >> (8 * number)) as u8;
        if active == u8::MAX && progresses(eight, T::SIZE) {
            window.write(eight[0].into(), take::<T, 8>(vectors, rows, half, 8 * number))?;
        } else {
            for lane in lanes_of(active.into()) {
                window.write(eight[lane % 8].into(), take::<T, 1>(vectors, rows, half, 8 * number + lane))?;
            }
        }
    }
    Some(())
}
