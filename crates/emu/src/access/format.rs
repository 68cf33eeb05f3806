//! Buffer loads and stores that convert between a format in memory and numbers in registers.
//!
//! What is special to gfx11 and later follows results that were captured on gfx1100 and gfx1201.

use wavetap_isa::{Access, Direction, Generation, Modifier, Role};

use super::address::{Locate, address_form};
use super::buffer::{BufferAddressing, Resource};
use super::place::{Place, Port};
use super::selectors::{self, Selector};
use super::transfer::into_lds;
use crate::code::{Lowered, Lowering, Step};
use crate::memory::Site;
use crate::numeric::{self, F16, Rounding};
use crate::vector::Part;
use crate::wave::{Slot, lanes_of};

/// How a component's bits stand for a number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unorm,
    Snorm,
    Uscaled,
    Sscaled,
    Uint,
    Sint,
    Float,
}

const NUMBERS: [Number; 7] =
    [Number::Unorm, Number::Snorm, Number::Uscaled, Number::Sscaled, Number::Uint, Number::Sint, Number::Float];

/// The bits of each component from x on, in the order of gfx9's data formats. From gfx10 on, one number counts
/// through the combinations that exist, which are given as sets of [`NUMBERS`] for gfx10 and for later generations.
const LAYOUTS: [(&[u32], u8, u8); 14] = [
    (&[8], 0x3f, 0x3f),
    (&[16], 0x7f, 0x7f),
    (&[8, 8], 0x3f, 0x3f),
    (&[32], 0x70, 0x70),
    (&[16, 16], 0x7f, 0x7f),
    (&[11, 11, 10], 0x7f, 0x40),
    (&[10, 11, 11], 0x7f, 0x40),
    (&[2, 10, 10, 10], 0x3f, 0x33),
    (&[10, 10, 10, 2], 0x3f, 0x3f),
    (&[8, 8, 8, 8], 0x3f, 0x3f),
    (&[32, 32], 0x70, 0x70),
    (&[16, 16, 16, 16], 0x7f, 0x7f),
    (&[32, 32, 32], 0x70, 0x70),
    (&[32, 32, 32, 32], 0x70, 0x70),
];

#[derive(Clone, Copy)]
struct Format {
    widths: &'static [u32],
    number: Number,
    generation: Generation,
}

impl Format {
    /// Reads a format as an instruction spells it. There is none for an unbound resource.
    fn decode(code: u32, generation: Generation) -> Option<Self> {
        let code = code as usize;
        if generation == Generation::Gfx9 {
            return Some(Self {
                widths: LAYOUTS.get((code & 15).checked_sub(1)?)?.0,
                number: NUMBERS[(code >> 4).min(6)],
                generation,
            });
        }
        let mut all = LAYOUTS.iter().flat_map(|&(widths, gfx10, later)| {
            let set = if generation == Generation::Gfx10 { gfx10 } else { later };
            lanes_of(set.into()).map(move |number| Self { widths, number: NUMBERS[number], generation })
        });
        all.nth(code.checked_sub(1)?)
    }

    fn of(resource: Resource, generation: Generation) -> Option<Self> {
        let code = match generation {
            Generation::Gfx9 => resource.field(108, 3) << 4 | resource.field(111, 4),
            Generation::Gfx10 => resource.field(108, 7),
            _ => resource.field(108, 6),
        };
        Self::decode(code, generation)
    }

    fn size(self) -> u32 {
        self.widths.iter().sum::<u32>() / 8
    }

    fn is_integer(self) -> bool {
        matches!(self.number, Number::Uint | Number::Sint)
    }

    /// Gives the values that `selectors` pick from `values`.
    fn select(self, values: [u32; 4], selectors: [Selector; 4]) -> [u32; 4] {
        selectors.map(|selector| match selector {
            Selector::Zero => 0,
            Selector::One if self.is_integer() => 1,
            Selector::One => 1f32.to_bits(),
            Selector::Component(index) => values[index],
        })
    }

    /// The position and width of each component.
    fn components(self) -> impl Iterator<Item = (u32, u32)> {
        self.widths.iter().scan(0, |next, &width| Some((std::mem::replace(next, *next + width), width)))
    }

    fn unpack(self, bits: u128) -> [u32; 4] {
        let mut values = [0; 4];
        for (value, (shift, width)) in values.iter_mut().zip(self.components()) {
            let largest = u32::MAX >> (32 - width);
            let raw = (bits >> shift) as u32 & largest;
            let signed = (raw << (32 - width)) as i32 >> (32 - width);
            *value = match self.number {
                Number::Unorm => (raw as f32 / largest as f32).to_bits(),
                Number::Snorm => (signed as f32 / (largest / 2) as f32).max(-1.0).to_bits(),
                Number::Uscaled => (raw as f32).to_bits(),
                Number::Sscaled => (signed as f32).to_bits(),
                Number::Sint => signed as u32,
                // Floats of 10 and 11 bits are halves without the sign and the lowest bits.
                Number::Float if width < 32 => F16((raw << 15u32.saturating_sub(width)) as u16).to_f32().to_bits(),
                Number::Uint | Number::Float => raw,
            };
        }
        values
    }

    fn pack(self, values: [u32; 4]) -> u128 {
        let from_gfx11 = self.generation >= Generation::Gfx11;
        let number = match self.number {
            Number::Uscaled if from_gfx11 => Number::Unorm,
            Number::Sscaled if from_gfx11 => Number::Snorm,
            number => number,
        };
        let component = |(value, (shift, width)): (u32, (u32, u32))| {
            let largest = u32::MAX >> (32 - width);
            let (float, most) = (f64::from(f32::from_bits(value)), f64::from(largest / 2));
            let raw = match number {
                Number::Unorm => (float.clamp(0.0, 1.0) * f64::from(largest)).round_ties_even() as u32,
                Number::Snorm => (float.clamp(-1.0, 1.0) * most).round() as i32 as u32,
                Number::Uscaled => (float as u32).min(largest),
                Number::Sscaled => float.clamp(-most - 1.0, most) as i32 as u32,
                Number::Uint => value.min(largest),
                Number::Sint => f64::from(value as i32).clamp(-most - 1.0, most) as i32 as u32,
                Number::Float if width == 32 => value,
                Number::Float if width == 16 && from_gfx11 => truncated_half(value).into(),
                Number::Float if width < 16 && float < 0.0 => 0,
                Number::Float => u32::from(F16::from_f32(f32::from_bits(value)).0) >> 15u32.saturating_sub(width),
            };
            u128::from(raw & largest) << shift
        };
        values.into_iter().zip(self.components()).map(component).sum()
    }

    /// From a register's half to the 32 bits that the conversions take.
    fn widen(self, half: u16) -> u32 {
        match self.number {
            Number::Uint => half.into(),
            Number::Sint => half as i16 as u32,
            _ => F16(half).to_f32().to_bits(),
        }
    }

    /// From the 32 bits that a conversion gives to a register's half.
    fn narrow(self, value: u32) -> u16 {
        let saturates = self.generation >= Generation::Gfx11;
        match self.number {
            Number::Uint if saturates => value.min(u16::MAX.into()) as u16,
            Number::Sint if saturates => (value as i32).clamp(i16::MIN.into(), i16::MAX.into()) as u16,
            Number::Uint | Number::Sint => value as u16,
            Number::Float => truncated_half(value),
            _ => F16::from_f32(f32::from_bits(value)).0,
        }
    }
}

/// Rounds the bits of an `f32` toward zero. A signaling NaN stays one.
fn truncated_half(bits: u32) -> u16 {
    let value = f32::from_bits(bits);
    if value.is_nan() {
        (bits >> 16 & 0x8000 | 0x7c00 | (bits >> 13 & 0x3ff).max(1)) as u16
    } else {
        numeric::Format::F16.encode(value.into(), Rounding::TOWARD_ZERO) as u16
    }
}

/// The registers hold `count` components, of 16 bits each if `halves` is set.
pub(super) fn lower(code: &mut Lowering, access: Access, count: usize, halves: bool) -> Lowered {
    let (generation, site) = (code.generation(), Site::at(code.pc));
    let mut addressing = BufferAddressing::of(code, address_form(code)?)?;
    addressing.formatted = true;
    let own_format = (code.inst.has_modifier(Modifier::Format))
        .then(|| Format::decode(code.inst.modifier(Modifier::Format) as u32, generation));
    let (loads, dwords) = (access.direction == Direction::Load, if halves { count.div_ceil(2) } else { count });
    let part = access.half.map_or(Part::LOW, Part::from);
    let rows = match loads {
        true => code.temporaries(4),
        false if part == Part::HIGH => code.extract(code.row(Role::Data)?.into(), part, false),
        false => code.row(Role::Data)?,
    };
    code.push(Step::new(move |wave, context| {
        let resource = addressing.resource(wave);
        let format = own_format.unwrap_or_else(|| Format::of(resource, generation));
        let format = format.unwrap_or(Format { widths: &[], number: Number::Uint, generation });
        let (size, components) = (format.size() as usize, format.widths.len());
        let selectors = match (own_format, loads) {
            (Some(_), _) => selectors::IN_ORDER,
            (None, true) => selectors::of_load(resource, components, generation),
            (None, false) => selectors::of_store(resource, components, generation),
        };
        let mut port = Port { wave, context, site };
        for lane in lanes_of(port.wave.exec()) {
            // An element is in range only as a whole, but swizzling can put its dwords in different places.
            let in_range = !matches!(addressing.place(port.wave, lane, 0, size as u32), Place::Nowhere);
            let mut bytes = [0; 16];
            if !loads {
                let dword = |number: usize| port.wave.row(rows.plus(number))[lane];
                let given =
                    |n: usize| if halves { format.widen((dword(n / 2) >> (n % 2 * 16)) as u16) } else { dword(n) };
                let missing = if generation >= Generation::Gfx12 { given(0) } else { 0 };
                let values = std::array::from_fn(|n| if n < count { given(n) } else { missing });
                bytes = format.pack(format.select(values, selectors)).to_le_bytes();
            }
            for (piece, skip) in bytes[..if in_range { size } else { 0 }].chunks_mut(4).zip((0..).step_by(4)) {
                let place = addressing.place(port.wave, lane, skip, piece.len() as u32);
                let done = if loads { port.read(place, piece) } else { port.write(place, piece) };
                done.map_err(|kind| kind.in_lane(lane))?;
            }
            if loads {
                let values = format.select(format.unpack(u128::from_le_bytes(bytes)), selectors);
                let narrowed: [u32; 2] =
                    bytemuck::must_cast(values.map(|value| if halves { format.narrow(value) } else { 0 }));
                for (dword, &value) in if halves { &narrowed[..] } else { &values }.iter().enumerate() {
                    port.wave.row_mut(rows.plus(dword))[lane] = value;
                }
            }
        }
        Ok(())
    }));
    if access.to_lds {
        return into_lds(code, rows, 4);
    }
    for dword in 0..if loads { dwords } else { 0 } {
        let part = if halves && 2 * dword + 1 == count { part } else { Part::WHOLE };
        code.insert(rows.plus(dword).into(), code.row(Role::Dst)?.plus(dword), part, !code.ecc, Slot::EXEC);
    }
    Ok(())
}
