//! Buffer loads and stores that convert between a format in memory and numbers in registers.
//!
//! What is special to gfx11 and later follows results that were captured on gfx1100 and gfx1201.

use wavetap_isa::{Access, BufferFormat, Direction, Generation, Modifier, NumberFormat as Number, Role};

use super::address::Address;
use super::selectors::{self, Selector};
use super::transfer::{into_lds, put_loaded};
use crate::ir::{Type, Value};
use crate::lift::helper::call;
use crate::lift::vector::Part;
use crate::lift::{Lifted, Lifter};
use crate::numeric::{self, F16, Rounding};
use crate::state::Resource;

#[derive(Clone, Copy)]
struct Format {
    widths: &'static [u32],
    number: Number,
    generation: Generation,
}

impl Format {
    /// Reads a format as an instruction spells it. There is none for an unbound resource.
    fn decode(code: u32, generation: Generation) -> Option<Self> {
        let format = BufferFormat::decode(code, generation)?;
        Some(Self { widths: format.component_bits(), number: format.number_format(), generation })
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

/// What an instruction does with one element, given the high half of its resource.
#[derive(Clone, Copy)]
struct Conversion {
    /// The format in the instruction, if it has one.
    own_format: Option<Option<Format>>,
    generation: Generation,
    /// The registers hold this many components, of 16 bits each if `halves` is set.
    count: usize,
    halves: bool,
}

impl Conversion {
    fn format(self, resource: Resource) -> Format {
        let format = self.own_format.unwrap_or_else(|| Format::of(resource, self.generation));
        format.unwrap_or(Format { widths: &[], number: Number::Uint, generation: self.generation })
    }

    fn selectors(
        self,
        resource: Resource,
        of_resource: fn(Resource, usize, Generation) -> [Selector; 4],
    ) -> [Selector; 4] {
        match self.own_format {
            Some(_) => selectors::IN_ORDER,
            None => of_resource(resource, self.format(resource).widths.len(), self.generation),
        }
    }

    /// From the bytes in memory to the registers.
    fn loaded(self, resource: Resource, bits: u128) -> u128 {
        let format = self.format(resource);
        let values = format.select(format.unpack(bits), self.selectors(resource, selectors::of_load));
        match self.halves {
            true => bytemuck::must_cast::<_, u64>(values.map(|value| format.narrow(value))).into(),
            false => bytemuck::must_cast(values),
        }
    }

    /// From the registers to the bytes in memory.
    fn stored(self, resource: Resource, bits: u128) -> u128 {
        let format = self.format(resource);
        let given =
            |n: usize| if self.halves { format.widen((bits >> (16 * n)) as u16) } else { (bits >> (32 * n)) as u32 };
        let missing = if self.generation >= Generation::Gfx12 { given(0) } else { 0 };
        let values = std::array::from_fn(|n| if n < self.count { given(n) } else { missing });
        format.pack(format.select(values, self.selectors(resource, selectors::of_store)))
    }
}

pub(super) fn lift<'b>(lifter: &Lifter<'b>, access: Access, count: usize, halves: bool) -> Lifted {
    let (generation, inst) = (lifter.generation(), &lifter.inst);
    let own_format =
        inst.has_modifier(Modifier::Format).then(|| Format::decode(inst.modifier(Modifier::Format) as u32, generation));
    let conversion = Conversion { own_format, generation, count, halves };
    let (high_half, resource) =
        (lifter.scalar_part(Role::Base, 2, Type::B64), move |high| Resource::new([0, high], generation));
    let size = call(&[high_half], move |(high,): (u64,)| conversion.format(resource(high)).size());
    let address = Address::of(lifter, access.space, 0)?.formatted(size);
    let converted = |dwords: &[Value<'b>], convert: fn(Conversion, Resource, u128) -> u128| {
        let arguments = [dwords[0].pack(dwords[1]), dwords[2].pack(dwords[3]), high_half];
        let [low, high] = [0, 64].map(|first| {
            call(&arguments, move |(low, high, described): (u64, u64, u64)| {
                (convert(conversion, resource(described), u128::from(low) | u128::from(high) << 64) >> first) as u64
            })
        });
        [low.low(), low.high(), high.low(), high.high()]
    };
    let (part, dwords) = (access.half.map_or(Part::LOW, Part::from), if halves { count.div_ceil(2) } else { count });
    if access.direction == Direction::Store {
        let mut data = [0, 1, 2, 3]
            .map(|number| if number < dwords { lifter.dword(Role::Data, number) } else { lifter.ir.dword(0) });
        if part == Part::HIGH {
            data[0] = data[0] >> 16;
        }
        address.store(16, &converted(&data, Conversion::stored));
        return Ok(());
    }
    let loaded = converted(&address.load(16), Conversion::loaded);
    if access.to_lds {
        return into_lds(lifter, &loaded[..1]);
    }
    for (number, &dword) in loaded[..dwords].iter().enumerate() {
        put_loaded(lifter, number, if halves && 2 * number + 1 == count { part } else { Part::WHOLE }, dword);
    }
    Ok(())
}
