//! Buffer loads and stores that convert between a format in memory and numbers in registers.

use wavetap_isa::{Access, Direction, Generation, Modifier, Role};

use super::address::Locate;
use super::buffer::{BufferAddressing, Resource};
use super::place::{Place, Port};
use super::transfer::into_lds;
use crate::code::{Lowered, Lowering, Step};
use crate::fault::FaultKind;
use crate::memory::Site;
use crate::numeric::F16;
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
}

impl Format {
    /// Reads a format as an instruction spells it. There is none for an unbound resource.
    fn decode(code: u32, generation: Generation) -> Option<Self> {
        let code = code as usize;
        if generation == Generation::Gfx9 {
            return Some(Self {
                widths: LAYOUTS.get((code & 15).checked_sub(1)?)?.0,
                number: NUMBERS[(code >> 4).min(6)],
            });
        }
        let mut all = LAYOUTS.iter().flat_map(|&(widths, gfx10, later)| {
            let set = if generation == Generation::Gfx10 { gfx10 } else { later };
            lanes_of(set.into()).map(move |number| Self { widths, number: NUMBERS[number] })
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
        let component = |(value, (shift, width)): (u32, (u32, u32))| {
            let largest = u32::MAX >> (32 - width);
            let (float, most) = (f64::from(f32::from_bits(value)), f64::from(largest / 2));
            let raw = match self.number {
                Number::Unorm => (float.clamp(0.0, 1.0) * f64::from(largest)).round_ties_even() as u32,
                Number::Snorm => (float.clamp(-1.0, 1.0) * most).round_ties_even() as i32 as u32,
                Number::Uscaled => (float as u32).min(largest),
                Number::Sscaled => float.clamp(-most - 1.0, most) as i32 as u32,
                Number::Uint => value.min(largest),
                Number::Sint => f64::from(value as i32).clamp(-most - 1.0, most) as i32 as u32,
                Number::Float if width == 32 => value,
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

    fn narrow(self, value: u32) -> u16 {
        if self.is_integer() { value as u16 } else { F16::from_f32(f32::from_bits(value)).0 }
    }
}

pub(super) fn lower(code: &mut Lowering, access: Access) -> Lowered {
    let (name, generation, site) = (code.inst.op().name(), code.generation(), Site::at(code.pc));
    let mut addressing = BufferAddressing::of(code, code.inst.modifier(Modifier::Offset) as u32)?;
    addressing.formatted = true;
    let own_format =
        name.starts_with('t').then(|| Format::decode(code.inst.modifier(Modifier::Format) as u32, generation));
    let (count, halves) = (name.rsplit('_').next().map_or(0, str::len).min(4), name.contains("d16"));
    let (loads, dwords) = (access.direction == Direction::Load, if halves { count.div_ceil(2) } else { count });
    let part = if name.contains("_hi") { Part::HIGH } else { Part::LOW };
    let rows = match loads {
        true => code.temporaries(4),
        false if part == Part::HIGH => code.extract(code.row(Role::Data)?.into(), part, false),
        false => code.row(Role::Data)?,
    };
    code.push(Step::new(move |wave, context| {
        let resource = addressing.resource(wave);
        let format = own_format.unwrap_or_else(|| Format::of(resource, generation));
        let mut port = Port { wave, context, site };
        for lane in lanes_of(port.wave.exec()) {
            let place = format.map_or(Place::Nowhere, |format| addressing.place(port.wave, lane, 0, format.size()));
            let format = format.unwrap_or(Format { widths: &[], number: Number::Uint });
            let in_lane = |kind: FaultKind| kind.in_lane(lane);
            if loads {
                let mut bytes = [0; 16];
                port.read(place, &mut bytes[..format.size() as usize]).map_err(in_lane)?;
                let values =
                    select(format, format.unpack(u128::from_le_bytes(bytes)), own_format.is_none().then_some(resource));
                let narrowed: [u32; 2] = bytemuck::must_cast(values.map(|value| format.narrow(value)));
                for (dword, &value) in if halves { &narrowed[..] } else { &values }.iter().enumerate() {
                    port.wave.row_mut(rows.plus(dword))[lane] = value;
                }
            } else {
                let dword = |number: usize| port.wave.row(rows.plus(number))[lane];
                let given =
                    |n: usize| if halves { format.widen((dword(n / 2) >> (n % 2 * 16)) as u16) } else { dword(n) };
                let bits = format.pack(std::array::from_fn(|n| if n < count { given(n) } else { 0 }));
                port.write(place, &bits.to_le_bytes()[..format.size() as usize]).map_err(in_lane)?;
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

/// A resource can reorder the components, or put constants in their place.
fn select(format: Format, values: [u32; 4], resource: Option<Resource>) -> [u32; 4] {
    let Some(resource) = resource else { return values };
    std::array::from_fn(|component| match resource.field(96 + 3 * component as u32, 3) {
        1 if format.is_integer() => 1,
        1 => 1f32.to_bits(),
        chosen @ 4.. => values[chosen as usize - 4],
        _ => 0,
    })
}
