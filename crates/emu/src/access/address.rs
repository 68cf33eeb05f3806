//! Where the lanes of a vector memory instruction go.

use wavetap_isa::{AddressBase, AddressForm, LaneAddress, Space, Type};

use super::buffer::BufferAddressing;
use super::place::Place;
use crate::code::{Lowered, Lowering, Scalar, Step};
use crate::fault::FaultKind;
use crate::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::wave::{Half, Row, Slot, Source, Wave};

/// The addresses of 32 lanes, as offsets from one base.
pub(super) struct Span {
    pub(super) lds: bool,
    pub(super) base: u64,
    pub(super) offsets: Half,
    /// The distance between the dwords of one lane.
    pub(super) stride: u32,
}

impl Span {
    /// Offsets into each lane's own memory, whose dwords are interleaved with those of the other lanes.
    #[inline(always)]
    pub(super) fn interleaved(base: u64, mut offsets: Half, wave: &Wave, half: usize, size: u32) -> Option<Self> {
        let (stride, mut awkward) = (wave.lanes() as u32 * 4, 0);
        for (lane, offset) in offsets.iter_mut().enumerate() {
            // An access that straddles two dwords is in two places, and a huge offset would wrap.
            awkward |= *offset & (0xff00_0000 | (size.min(4) - 1));
            *offset = (*offset >> 2).wrapping_mul(stride).wrapping_add(*offset & 3).wrapping_add(lane as u32 * 4);
        }
        (awkward == 0).then_some(Self { lds: false, base: base.wrapping_add(half as u64 * 128), offsets, stride })
    }
}

/// One value of each lane, with that of the first active lane in the place of the inactive ones' garbage.
#[inline(always)]
pub(super) fn active_values(wave: &Wave, source: Source, half: usize, active: u32, plus: u32) -> Half {
    let mut values = *wave.vectors.half(source, half);
    if active != u32::MAX {
        let first = wave.vectors.half(source, half)[active.trailing_zeros() as usize % 32];
        for (lane, value) in values.iter_mut().enumerate() {
            *value = if active & 1 << lane == 0 { first } else { *value };
        }
    }
    for value in &mut values {
        *value = value.wrapping_add(plus);
    }
    values
}

/// A byte offset in LDS.
#[derive(Clone, Copy)]
pub(super) struct LdsAddressing {
    pub(super) lanes: Source,
    pub(super) offset: u32,
}

/// A 64-bit address: the sum of a scalar, a value of each lane, and a constant.
#[derive(Clone, Copy)]
pub(super) struct GlobalAddressing {
    base: Scalar,
    low: Source,
    high: Option<Source>,
    offset: u64,
    /// Whether the apertures lead to LDS and scratch.
    flat: bool,
}

/// A byte offset in the lane's scratch.
#[derive(Clone, Copy)]
pub(super) struct ScratchAddressing {
    base: Scalar,
    lanes: Source,
    offset: u32,
}

/// Says where each lane goes.
pub(super) trait Locate: Copy + Send + Sync + 'static {
    /// Where the `size` bytes are that start `skip` bytes into a lane's access.
    fn place(&self, wave: &Wave, lane: usize, skip: u32, size: u32) -> Place;

    /// The same for the active lanes of a half at once, where they have a base in common.
    fn span(&self, wave: &Wave, half: usize, active: u32, size: u32) -> Option<Span>;

    /// How much of an access goes to one place.
    fn piece(&self, size: u32) -> u32 {
        size
    }
}

impl Locate for LdsAddressing {
    #[inline(always)]
    fn place(&self, wave: &Wave, lane: usize, skip: u32, _: u32) -> Place {
        Place::Lds(wave.row(self.lanes)[lane].wrapping_add(self.offset).wrapping_add(skip))
    }

    #[inline(always)]
    fn span(&self, wave: &Wave, half: usize, active: u32, _: u32) -> Option<Span> {
        Some(Span {
            lds: true,
            base: 0,
            offsets: active_values(wave, self.lanes, half, active, self.offset),
            stride: 4,
        })
    }
}

fn private(wave: &Wave, lane: usize, offset: u32) -> Place {
    let base = wave.scalars.pair(Slot::FLAT_SCRATCH).wrapping_add(lane as u64 * 4);
    Place::Interleaved { base, offset, stride: wave.lanes() as u32 * 4 }
}

impl Locate for GlobalAddressing {
    #[inline(always)]
    fn place(&self, wave: &Wave, lane: usize, skip: u32, _: u32) -> Place {
        let high = self.high.map_or(0, |high| wave.row(high)[lane]);
        let own = u64::from(wave.row(self.low)[lane]) | u64::from(high) << 32;
        let address = self.base.read(wave).wrapping_add(own).wrapping_add(self.offset).wrapping_add(skip.into());
        match address & !0xffff_ffff {
            SHARED_APERTURE if self.flat => Place::Lds(address as u32),
            PRIVATE_APERTURE if self.flat => private(wave, lane, address as u32),
            _ => Place::Global(address),
        }
    }

    #[inline(always)]
    fn span(&self, wave: &Wave, half: usize, active: u32, size: u32) -> Option<Span> {
        let mut base = self.base.read(wave);
        if let Some(high) = self.high {
            let high = active_values(wave, high, half, active, 0);
            if high.iter().fold(0, |differences, value| differences | value ^ high[0]) != 0 {
                return None;
            }
            base = u64::from(high[0]) << 32;
        }
        if self.flat && matches!(base, SHARED_APERTURE | PRIVATE_APERTURE) {
            let offsets = active_values(wave, self.low, half, active, self.offset as u32);
            if base == SHARED_APERTURE {
                return Some(Span { lds: true, base: 0, offsets, stride: 4 });
            }
            return Span::interleaved(wave.scalars.pair(Slot::FLAT_SCRATCH), offsets, wave, half, size);
        }
        let offsets = active_values(wave, self.low, half, active, 0);
        Some(Span { lds: false, base: base.wrapping_add(self.offset), offsets, stride: 4 })
    }
}

impl Locate for ScratchAddressing {
    fn place(&self, wave: &Wave, lane: usize, skip: u32, _: u32) -> Place {
        let uniform = (self.base.read(wave) as u32).wrapping_add(self.offset).wrapping_add(skip);
        private(wave, lane, wave.row(self.lanes)[lane].wrapping_add(uniform))
    }

    #[inline(always)]
    fn span(&self, wave: &Wave, half: usize, active: u32, size: u32) -> Option<Span> {
        let offsets =
            active_values(wave, self.lanes, half, active, (self.base.read(wave) as u32).wrapping_add(self.offset));
        Span::interleaved(wave.scalars.pair(Slot::FLAT_SCRATCH), offsets, wave, half, size)
    }
}

/// Any kind of addressing.
#[derive(Clone, Copy)]
pub(super) enum Addressing {
    Lds(LdsAddressing),
    Global(GlobalAddressing),
    Scratch(ScratchAddressing),
    Buffer(BufferAddressing),
}

impl Locate for Addressing {
    #[inline(always)]
    fn place(&self, wave: &Wave, lane: usize, skip: u32, size: u32) -> Place {
        match self {
            Self::Lds(lds) => lds.place(wave, lane, skip, size),
            Self::Global(global) => global.place(wave, lane, skip, size),
            Self::Scratch(scratch) => scratch.place(wave, lane, skip, size),
            Self::Buffer(buffer) => buffer.place(wave, lane, skip, size),
        }
    }

    #[inline(always)]
    fn span(&self, wave: &Wave, half: usize, active: u32, size: u32) -> Option<Span> {
        match self {
            Self::Lds(lds) => lds.span(wave, half, active, size),
            Self::Global(global) => global.span(wave, half, active, size),
            Self::Scratch(scratch) => scratch.span(wave, half, active, size),
            Self::Buffer(buffer) => buffer.span(wave, half, active, size),
        }
    }

    fn piece(&self, size: u32) -> u32 {
        match self {
            Self::Buffer(buffer) => buffer.piece(size),
            _ => size,
        }
    }
}

impl Addressing {
    /// The addressing of the current instruction. Of two addresses, this is the first.
    pub(super) fn of(code: &mut Lowering, space: Space) -> Lowered<Self> {
        let form = address_form(code)?;
        Ok(match space {
            Space::Buffer => Self::Buffer(BufferAddressing::of(code, form)?),
            Space::Lds => Self::Lds(LdsAddressing::of(code, form)?),
            Space::Scratch => Self::Scratch(ScratchAddressing {
                base: scalar_base(code, form)?,
                lanes: lane_part(code, form)?,
                offset: form.offset as u32,
            }),
            Space::Global | Space::Flat => Self::Global(GlobalAddressing {
                base: scalar_base(code, form)?,
                low: lane_part(code, form)?,
                high: match form.lane {
                    LaneAddress::Pointer(pair) => Some(code.row_of(pair.first)?.plus(1).into()),
                    _ => None,
                },
                offset: i64::from(form.offset) as u64,
                flat: space == Space::Flat,
            }),
            _ => return Err(FaultKind::Unsupported("this address space")),
        })
    }
}

impl LdsAddressing {
    pub(super) fn of(code: &mut Lowering, form: AddressForm) -> Lowered<Self> {
        Ok(Self { lanes: lane_part(code, form)?, offset: form.offset as u32 })
    }
}

/// The form of the current instruction's first address.
pub(super) fn address_form(code: &Lowering) -> Lowered<AddressForm> {
    code.inst.address(0).ok_or(FaultKind::Unsupported("this address space"))
}

fn scalar_base(code: &mut Lowering, form: AddressForm) -> Lowered<Scalar> {
    match form.base {
        AddressBase::Scalar(regs) => code.scalar_of(Some(regs.into()), Type::B64, regs.count > 1),
        _ => Ok(Scalar::constant(0)),
    }
}

/// The low dword of the part of an address that differs between lanes. A base in M0 is added to it.
pub(super) fn lane_part(code: &mut Lowering, form: AddressForm) -> Lowered<Source> {
    let m0_mask = if let AddressBase::M0 { bits } = form.base { (1 << bits) - 1 } else { 0 };
    Ok(match form.lane {
        LaneAddress::None if m0_mask == 0 => code.constant(0),
        LaneAddress::None => consecutive(code, 0, m0_mask).into(),
        LaneAddress::LaneId { stride } => consecutive(code, stride.into(), m0_mask).into(),
        LaneAddress::Pointer(pair) => code.row_of(pair.first)?.into(),
        LaneAddress::Offset { register, bits: 32, scale: 1 } => code.row_of(register)?.into(),
        LaneAddress::Offset { register, bits, scale } => {
            let offset = move |units: u32| (units & u32::MAX >> (32 - bits)).wrapping_mul(scale.into());
            code.map(code.row_of(register)?.into(), offset).into()
        }
    })
}

/// A temporary that holds each lane's number times `stride`, plus the bits `m0_mask` of M0.
fn consecutive(code: &mut Lowering, stride: u32, m0_mask: u32) -> Row {
    let row = code.temporary();
    code.push(Step::new(move |wave, _| {
        let base = wave.scalars[Slot::M0] & m0_mask;
        wave.row_mut(row).iter_mut().zip(0..).for_each(|(offset, lane)| *offset = base + lane * stride);
        Ok(())
    }));
    row
}
