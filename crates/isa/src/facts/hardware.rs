//! The hardware registers that `s_getreg` and `s_setreg` access, and the operand that selects bits of one.

use crate::operand::Operand;

/// The number of a hardware register. Most numbers mean different registers in different generations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HardwareRegister(pub u32);

impl HardwareRegister {
    /// MODE, which controls rounding, denormals and floating-point exceptions.
    pub const MODE: Self = Self(1);
    /// TRAPSTS, which records exceptions before gfx12.
    pub const TRAP_STATUS: Self = Self(3);
    /// Where the apertures of LDS and of scratch start, up to gfx11.
    pub const MEMORY_BASES: Self = Self(15);
    /// The low half of the wave's scratch address, from gfx10 on.
    pub const SCRATCH_BASE_LO: Self = Self(20);
    /// The high half of the wave's scratch address, from gfx10 on.
    pub const SCRATCH_BASE_HI: Self = Self(21);
    /// SCHED_MODE of gfx12, which holds [`HardwareField::SCHEDULING_MODE`].
    pub const SCHED_MODE: Self = Self(26);

    /// The field of `width` bits that starts at bit `offset`.
    pub const fn field(self, offset: u32, width: u32) -> HardwareField {
        HardwareField { register: self, offset, width }
    }
}

/// A range of bits in a hardware register, which assembly writes as `hwreg(REGISTER, OFFSET, WIDTH)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HardwareField {
    /// The register.
    pub register: HardwareRegister,
    /// The lowest bit, from 0 to 31.
    pub offset: u32,
    /// The number of bits, from 1 to 32.
    pub width: u32,
}

impl HardwareField {
    /// The two bits that choose gfx12's scheduling mode. In the normal mode, which is 0, hardware checks the
    /// dependencies between the vector ALU and memory instructions. In expert mode, the program must wait for them.
    pub const SCHEDULING_MODE: Self = HardwareRegister::SCHED_MODE.field(0, 2);

    /// Decodes the 16-bit immediate of `s_getreg` or `s_setreg`.
    pub const fn from_immediate(bits: u32) -> Self {
        HardwareRegister(bits & 0x3f).field(bits >> 6 & 0x1f, (bits >> 11 & 0x1f) + 1)
    }

    /// The immediate operand that selects this field.
    pub const fn operand(self) -> Operand {
        Operand::Imm(self.register.0 | self.offset << 6 | (self.width - 1) << 11)
    }
}
