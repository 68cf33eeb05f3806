//! The memory that an instruction accesses.

use crate::{Inst, Modifier, Operand, Role};

/// Where an access goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Space {
    /// Device or host memory, by address.
    Global,
    /// The same through the scalar cache: one access for the whole wave.
    Constant,
    /// Global memory, LDS or scratch, as the address decides.
    Flat,
    /// The lane's private memory.
    Scratch,
    /// Whatever a buffer descriptor covers.
    Buffer,
    /// The workgroup's shared memory.
    Lds,
    /// The device's shared memory.
    Gds,
    /// Whatever an image descriptor covers.
    Image,
}

impl Space {
    /// The variant's name in lower case, as reports and JSON have it.
    pub fn name(self) -> &'static str {
        match self {
            Space::Global => "global",
            Space::Constant => "constant",
            Space::Flat => "flat",
            Space::Scratch => "scratch",
            Space::Buffer => "buffer",
            Space::Lds => "lds",
            Space::Gds => "gds",
            Space::Image => "image",
        }
    }
}

/// Which way the data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From memory.
    Load,
    /// To memory.
    Store,
    /// Memory is read and written in one step.
    Atomic,
}

impl Direction {
    /// The variant's name in lower case, as reports and JSON have it.
    pub fn name(self) -> &'static str {
        match self {
            Direction::Load => "load",
            Direction::Store => "store",
            Direction::Atomic => "atomic",
        }
    }
}

/// A memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Access {
    /// Where it goes.
    pub space: Space,
    /// Which way the data goes.
    pub direction: Direction,
    /// The bytes for each lane and address. Where a descriptor gives the format, those of the registers.
    pub bytes: u16,
    /// How many addresses a lane accesses: 2 for `ds_load_2addr_b32` and its kin, otherwise 1.
    pub addresses: u8,
    /// Whether a load puts its data into LDS, not into registers.
    pub to_lds: bool,
}

impl Inst {
    /// The instruction's access to memory. Cache control and lane permutations have none.
    pub fn memory(&self) -> Option<Access> {
        let effects = self.effects();
        let (space, direction) = (effects.space?, effects.direction?);
        let bytes = match effects.bytes {
            0 => 4 * u16::from(self.registers_moved(direction)),
            bytes => bytes.into(),
        };
        let space = if self.flag(Modifier::Gds) { Space::Gds } else { space };
        let to_lds = direction == Direction::Load && (effects.to_lds || self.flag(Modifier::Lds));
        Some(Access { space, direction, bytes, addresses: effects.addresses, to_lds })
    }

    fn registers_moved(&self, direction: Direction) -> u8 {
        let registers = |role| match self.operand(role).and_then(Operand::regs) {
            Some(regs) => Some(regs.count - u8::from(self.flag(Modifier::Tfe))),
            None => self.shape().slot(role).map(|slot| slot.registers),
        };
        // Outside LDS, a compare-and-swap has both its values in one operand.
        let paired = self.op().name().contains("atomic_cmpswap");
        match direction {
            Direction::Load => registers(Role::Dst).map(|count| count / self.effects().addresses),
            _ => registers(Role::Data).map(|count| if paired { count.div_ceil(2) } else { count }),
        }
        .unwrap_or(if self.op().name().ends_with("64") { 2 } else { 1 })
    }
}
