//! The data and address registers of image operations, whose number depends on the operation and its modifiers.

use crate::isa::Revision;
use crate::tables::{Field, Slot, image};
use crate::{Encoding, Inst, Modifier, Op, Reg, Regs, Role};

/// For each `dim`: its coordinates, and how many of them have gradients.
const DIMENSIONS: [(u8, u8); 8] = [(1, 1), (2, 2), (3, 3), (3, 2), (2, 1), (3, 2), (3, 2), (4, 2)];

impl Inst {
    pub(crate) fn image_registers(&self, slot: &Slot) -> Option<u8> {
        Some(match slot.role {
            Role::Dst | Role::Data if !self.traces_rays() => self.image_data(),
            Role::Addr if self.isa.revision >= Revision::Gfx101x => self.address_part(0)?,
            // A tensor operation leaves out its last two descriptors together.
            Role::Src2 | Role::Src3 if self.words[2] >> 16 == self.isa.null_code() * 0x101 => return None,
            _ => slot.registers,
        })
    }

    pub(crate) fn traces_rays(&self) -> bool {
        self.has_image_fact(image::RAY)
    }

    fn has_image_fact(&self, bit: u16) -> bool {
        self.effects().image & bit != 0
    }

    fn image_data(&self) -> u8 {
        let gathers = self.has_image_fact(image::FOUR_CHANNELS);
        let channels = if gathers { 4 } else { self.modifier(Modifier::Dmask).count_ones().max(1) as u8 };
        let packed =
            self.flag(Modifier::D16) && (self.isa.revision > Revision::Gfx8 || self.isa.chip().name() == "gfx810");
        (if packed { channels.div_ceil(2) } else { channels }) + u8::from(self.flag(Modifier::Tfe))
    }

    /// An atomic works on 32 or 64 bits, and a compare-and-swap takes two such values.
    pub(crate) fn image_data_is_valid(&self) -> bool {
        let values = u32::from(self.values_in_data());
        !self.is_atomic() || [values, 2 * values].contains(&self.modifier(Modifier::Dmask).count_ones().max(1))
    }

    /// How many registers all addresses take together.
    pub(crate) fn address_registers(&self) -> u8 {
        if self.traces_rays() {
            return self.ray_parts().iter().sum();
        }
        let has = |bit| self.has_image_fact(bit);
        let (coordinates, gradients) = DIMENSIONS[self.modifier(Modifier::Dim) as usize % 8];
        let extras =
            [image::OFFSET, image::BIAS, image::DEPTH_REFERENCE].into_iter().filter(|&bit| has(bit)).count() as u8;
        let values = if has(image::NO_COORDINATES) { 0 } else { coordinates } + u8::from(has(image::LEVEL));
        let gradients = match has(image::GRADIENTS) {
            true if has(image::HALF_GRADIENTS) => 2 * gradients.div_ceil(2),
            true => 2 * gradients,
            false => 0,
        };
        extras + gradients + if self.flag(Modifier::A16) { values.div_ceil(2) } else { values }
    }

    /// Node, extent, origin, direction and inverse direction; the later operations order theirs otherwise.
    fn ray_parts(&self) -> &'static [u8] {
        match (self.op(), self.flag(Modifier::A16)) {
            (Op::ImageBvhIntersectRay, false) => &[1, 1, 3, 3, 3],
            (Op::ImageBvhIntersectRay, true) => &[1, 1, 3, 3],
            (Op::ImageBvh64IntersectRay, false) => &[2, 1, 3, 3, 3],
            (Op::ImageBvh64IntersectRay, true) => &[2, 1, 3, 3],
            (Op::ImageBvh8IntersectRay, _) => &[2, 2, 3, 3, 1],
            _ => &[2, 2, 3, 3, 2],
        }
    }

    /// How many fields can hold an address.
    pub(crate) fn address_fields(&self) -> u8 {
        match self.isa.revision {
            Revision::Gfx12 if self.words[0] >> 26 == 0b11_1001 => 4,
            Revision::Gfx12 => 5,
            _ => 1 + 4 * self.modifier(Modifier::Nsa) as u8,
        }
    }

    /// How many registers the address in a field has. The last field takes all that remain.
    fn address_part(&self, part: u8) -> Option<u8> {
        let fields = self.address_fields();
        if self.traces_rays() && fields > 1 && self.isa.revision >= Revision::Gfx11 {
            return self.ray_parts().get(usize::from(part)).copied();
        }
        match self.address_registers().checked_sub(part).filter(|&left| left > 0 && part < fields)? {
            13.. if fields == 1 => Some(16),
            left => Some(if part + 1 == fields { left } else { 1 }),
        }
    }

    pub(crate) fn more_address_field(&self, part: u8) -> Field {
        match self.isa.revision {
            Revision::Gfx12 if part == 4 => Field::at(56, 8),
            Revision::Gfx12 => Field::at(64 + 8 * (part % 4), 8),
            _ => Field::at(56 + 8 * (part % 13), 8),
        }
    }

    #[inline]
    pub(crate) fn more_address(&self, part: u8) -> Option<Regs> {
        if !(self.has_modifier(Modifier::Dim) || self.encoding() == Encoding::Image && self.traces_rays()) {
            return None;
        }
        let count = self.address_part(part)?;
        Some(Regs::new(Reg::Vgpr(self.more_address_field(part).get(&self.words) as u8), count))
    }
}
