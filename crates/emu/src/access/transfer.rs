//! Loads and stores of bytes as they are.

use wavetap_isa::{Access, DataLayout, Half, Role, Space};

use super::address::{Addressing, LdsAddressing, Locate, Span};
use super::bulk::{self, Element};
use super::lanes::transpose;
use super::order_if_coherent;
use super::place::{Port, is_scratch};
use crate::code::{Done, Lowered, Lowering, Step};
use crate::device::Context;
use crate::fault::FaultKind;
use crate::memory::{Site, Window};
use crate::vector::Part;
use crate::wave::{Location, Row, Slot, Wave, lanes_of};

/// The most bytes that a lane moves at once.
const LARGEST: usize = 16;

pub(super) fn load(code: &mut Lowering, access: Access) -> Lowered {
    order_if_coherent(code);
    let size = u32::from(access.bytes);
    if access.layout == DataLayout::Block {
        return block(code, access.space, true);
    }
    let mut addressing = Addressing::of(code, access.space)?;
    if access.addresses == 2 {
        let destination = code.row(Role::Dst)?;
        if let Addressing::Lds(lds) = &mut addressing
            && code.overlap(Role::Dst, Role::Addr)
        {
            lds.lanes = code.map(lds.lanes, |offset| offset).into();
        }
        for (number, addressing) in two_addresses(code, addressing).into_iter().enumerate() {
            transfer(code, addressing, size, destination.plus(number * size as usize / 4), Way::Load)?;
        }
        return Ok(());
    }
    let (signed, half) = (access.signed, access.half.map(Part::from));
    let transposes = matches!(access.layout, DataLayout::Transposed { .. });
    if !(signed || half.is_some() || transposes || access.to_lds) {
        return transfer(code, addressing, size, code.row(Role::Dst)?, Way::Load);
    }
    let mut value = code.temporaries(size.div_ceil(4));
    // A transposing load that spreads 32 lanes' data over a wave64 ignores the addresses of the high half.
    let high_exec = (transposes && code.count(Role::Dst) < size as usize / 4).then(|| code.temporary_slot());
    if let Some(saved) = high_exec {
        code.push(Step::new(move |wave, _| {
            wave.scalars[saved] = std::mem::take(&mut wave.scalars[Slot::EXEC.plus(1)]);
            Ok(())
        }));
    }
    transfer(code, addressing, size, value, Way::Load)?;
    if let Some(saved) = high_exec {
        code.push(Step::new(move |wave, _| {
            wave.scalars[Slot::EXEC.plus(1)] = wave.scalars[saved];
            Ok(())
        }));
    }
    if signed {
        value = code.extract(value.into(), Part { shift: 0, bits: 8 * size }, true);
    }
    if let DataLayout::Transposed { element_bits } = access.layout {
        transpose(code, value, size, element_bits.into())
    } else if access.to_lds {
        into_lds(code, value, size)
    } else {
        code.insert(value.into(), code.row(Role::Dst)?, half.unwrap_or(Part::WHOLE), !code.ecc, Slot::EXEC);
        Ok(())
    }
}

/// Each lane's loaded value goes to its own place after the LDS address in M0.
pub(super) fn lds_destination(code: &mut Lowering) -> Lowered<LdsAddressing> {
    LdsAddressing::of(code, code.inst.lds_destination().ok_or(FaultKind::Unsupported("this load into LDS"))?)
}

pub(super) fn into_lds(code: &mut Lowering, value: Row, size: u32) -> Lowered {
    let lds = lds_destination(code)?;
    transfer(code, Addressing::Lds(lds), size.max(4), value, Way::Store)
}

pub(super) fn store(code: &mut Lowering, access: Access) -> Lowered {
    let size = u32::from(access.bytes);
    if access.layout == DataLayout::Block {
        return block(code, access.space, false);
    } else if code.inst.operand(Role::Data).is_none() {
        return Err(FaultKind::Unsupported("a store from LDS"));
    }
    let (addressing, mut data) = (Addressing::of(code, access.space)?, code.row(Role::Data)?);
    if access.addresses == 2 {
        let [first, second] = two_addresses(code, addressing);
        transfer(code, first, size, data, Way::Store)?;
        return transfer(code, second, size, code.row(Role::Data2)?, Way::Store);
    }
    if access.half == Some(Half::High) {
        data = code.extract(data.into(), Part::HIGH, false);
    }
    transfer(code, addressing, size, data, Way::Store)
}

/// Both addresses of an LDS instruction that has two, given the first. They differ only in their constant.
pub(super) fn two_addresses(code: &Lowering, first: Addressing) -> [Addressing; 2] {
    match (first, code.inst.address(1)) {
        (Addressing::Lds(lds), Some(second)) => {
            [first, Addressing::Lds(LdsAddressing { offset: second.offset as u32, ..lds })]
        }
        _ => [first; 2],
    }
}

/// Moves the registers whose bits are set in M0, out of 32.
fn block(code: &mut Lowering, space: Space, loads: bool) -> Lowered {
    let (addressing, site) = (Addressing::of(code, space)?, Site::at(code.pc));
    let rows = code.row(if loads { Role::Dst } else { Role::Data })?;
    code.push(Step::new(move |wave, context| {
        let (mut port, mut values) = (Port { wave, context, site }, [[0; 4]; 32]);
        let chosen = u64::from(port.wave.scalars[Slot::M0]);
        for lane in lanes_of(port.wave.exec()) {
            for number in lanes_of(chosen) {
                let place = addressing.place(port.wave, lane, 4 * number as u32, 4);
                let data = port.wave.row(rows.plus(number))[lane].to_le_bytes();
                let moved = if loads { port.read(place, &mut values[number]) } else { port.write(place, &data) };
                moved.map_err(|kind| kind.in_lane(lane))?;
            }
            for number in lanes_of(if loads { chosen } else { 0 }) {
                port.wave.row_mut(rows.plus(number))[lane] = u32::from_le_bytes(values[number]);
            }
        }
        Ok(())
    }));
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Load,
    Store,
}

/// Moves `size` bytes for each active lane between memory and the rows from `rows` on.
pub(super) fn transfer(code: &mut Lowering, addressing: Addressing, size: u32, rows: Row, way: Way) -> Lowered {
    let sized = match size {
        1 => sized::<u8>,
        2 => sized::<u16>,
        4 => sized::<[u32; 1]>,
        8 => sized::<[u32; 2]>,
        12 => sized::<[u32; 3]>,
        16 => sized::<[u32; 4]>,
        _ => return Err(FaultKind::Unsupported("an access of this size")),
    };
    sized(code, addressing, rows, way);
    Ok(())
}

fn sized<T: Element>(code: &mut Lowering, addressing: Addressing, rows: Row, way: Way) {
    // LDS gets code of its own, because its instructions are the most frequent and have the least to do.
    match addressing {
        Addressing::Lds(lds) => push::<T, _>(code, lds, rows, way),
        other => push::<T, _>(code, other, rows, way),
    }
}

fn push<T: Element, L: Locate>(code: &mut Lowering, addressing: L, rows: Row, way: Way) {
    let (spare, direct) = (code.temporaries(T::DWORDS as u32), !code.overlap(Role::Dst, Role::Addr));
    let transfer = Transfer { addressing, rows, spare, direct, site: Site::at(code.pc) };
    code.push(match way {
        Way::Load => Step::vector(
            code.vectors,
            #[inline(always)]
            move |wave, context| transfer.load::<T>(wave, context),
        ),
        Way::Store => Step::vector(
            code.vectors,
            #[inline(always)]
            move |wave, context| transfer.store::<T>(wave, context),
        ),
    });
}

struct Transfer<L> {
    addressing: L,
    rows: Row,
    /// Takes a load until it is complete, if some lanes must keep their values or the addresses are in `rows`.
    spare: Row,
    direct: bool,
    site: Site,
}

/// The memory that a span's first lane is in, addressed by the span's offsets.
#[inline(always)]
fn window<'a>(
    span: &Span,
    site: Site,
    scratch: (u64, &'a mut [u8]),
    context: &'a mut Context,
) -> (Window<'a>, Option<Location>) {
    let first = span.base.wrapping_add(span.offsets[0].into());
    let (window, location) = if span.lds {
        (Window::over(0, context.lds), Some(Location::Lds(first as u32)))
    } else if is_scratch(first) {
        (Window::over(scratch.0, scratch.1), None)
    } else {
        (context.memory.window(site, first), Some(Location::Global(first)))
    };
    (window.relative_to(span.base), location)
}

impl<L: Locate> Transfer<L> {
    #[inline(always)]
    fn load<T: Element>(&self, wave: &mut Wave, context: &mut Context) -> Done {
        // A debugger must find the addresses of a load that has faulted, which its first lanes would overwrite.
        let before = (!self.direct && wave.debug.attached).then(|| self.copy_rows(wave, T::DWORDS));
        for half in 0..wave.halves {
            let active = wave.scalars[Slot::EXEC.plus(half)];
            if active != 0 && self.load_at_once::<T>(wave, context, half, active).is_none() {
                let loaded = self.lane_by_lane(wave, context, u64::from(active) << (32 * half), T::SIZE, Way::Load);
                loaded.inspect_err(|_| self.restore_rows(wave, before.as_deref().unwrap_or_default()))?;
            }
        }
        Ok(())
    }

    #[cold]
    fn copy_rows(&self, wave: &Wave, count: usize) -> Box<[[u32; 64]]> {
        (0..count).map(|dword| wave.read(self.rows.plus(dword))).collect()
    }

    #[cold]
    fn restore_rows(&self, wave: &mut Wave, rows: &[[u32; 64]]) {
        rows.iter().enumerate().for_each(|(dword, row)| wave.write(self.rows.plus(dword), u64::MAX, row));
    }

    #[inline(always)]
    fn load_at_once<T: Element>(&self, wave: &mut Wave, context: &mut Context, half: usize, active: u32) -> Option<()> {
        let span = self.addressing.span(wave, half, active, T::SIZE)?;
        let (window, location) = window(&span, self.site, (wave.scratch_base, &mut wave.scratch), context);
        let direct = self.direct && active == u32::MAX;
        let rows = if direct { self.rows } else { self.spare };
        if T::DWORDS == 1 || span.stride == 4 {
            bulk::gather::<T>(window, &span.offsets, &mut wave.vectors, rows, half)?;
        } else {
            for dword in 0..T::DWORDS {
                let window = window.relative_to(dword as u64 * u64::from(span.stride));
                bulk::gather::<[u32; 1]>(window, &span.offsets, &mut wave.vectors, rows.plus(dword), half)?;
            }
        }
        for dword in 0..if direct { 0 } else { T::DWORDS } {
            let values = *wave.vectors.half(rows.plus(dword), half);
            wave.vectors.write(self.rows.plus(dword), half, active, &values);
        }
        if location.is_some() {
            wave.last_read = location;
        }
        Some(())
    }

    #[inline(always)]
    fn store<T: Element>(&self, wave: &mut Wave, context: &mut Context) -> Done {
        for half in 0..wave.halves {
            let active = wave.scalars[Slot::EXEC.plus(half)];
            if active != 0 && self.store_at_once::<T>(wave, context, half, active).is_none() {
                self.lane_by_lane(wave, context, u64::from(active) << (32 * half), T::SIZE, Way::Store)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn store_at_once<T: Element>(
        &self,
        wave: &mut Wave,
        context: &mut Context,
        half: usize,
        active: u32,
    ) -> Option<()> {
        let span = self.addressing.span(wave, half, active, T::SIZE)?;
        let (window, location) = window(&span, self.site, (wave.scratch_base, &mut wave.scratch), context);
        if T::DWORDS == 1 || span.stride == 4 {
            bulk::scatter::<T>(window, &span.offsets, active, &wave.vectors, self.rows, half)?;
        } else {
            for dword in 0..T::DWORDS {
                let window = window.relative_to(dword as u64 * u64::from(span.stride));
                bulk::scatter::<[u32; 1]>(window, &span.offsets, active, &wave.vectors, self.rows.plus(dword), half)?;
            }
        }
        context.changed |= matches!(location, Some(Location::Global(_)));
        Some(())
    }

    #[inline(never)]
    fn lane_by_lane(&self, wave: &mut Wave, context: &mut Context, lanes: u64, size: u32, way: Way) -> Done {
        let (mut port, piece) = (Port { wave, context, site: self.site }, self.addressing.piece(size));
        for lane in lanes_of(lanes) {
            let mut dwords = [0u32; LARGEST / 4];
            let count = size.div_ceil(4) as usize;
            for (number, dword) in dwords.iter_mut().enumerate().take(if way == Way::Store { count } else { 0 }) {
                *dword = port.wave.row(self.rows.plus(number))[lane];
            }
            let bytes = &mut bytemuck::bytes_of_mut(&mut dwords)[..size as usize];
            for (bytes, skip) in bytes.chunks_mut(piece as usize).zip((0..).step_by(piece as usize)) {
                let place = self.addressing.place(port.wave, lane, skip, piece);
                let moved = if way == Way::Load { port.read(place, bytes) } else { port.write(place, bytes) };
                moved.map_err(|kind| kind.in_lane(lane))?;
            }
            for (number, dword) in dwords.into_iter().enumerate().take(if way == Way::Load { count } else { 0 }) {
                port.wave.row_mut(self.rows.plus(number))[lane] = dword;
            }
        }
        Ok(())
    }
}
