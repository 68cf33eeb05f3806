//! What an instruction operates on: operands, their roles and their types.

use crate::{Reg, Regs};

/// What an operand is for. Roles are the same in every encoding of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// The result: of arithmetic, of a comparison (VCC in the short encodings), of a load, or of an atomic that
    /// returns. A `v_cmpx` of RDNA has none.
    Dst,
    /// The lane mask that a vector operation writes beside its result; VCC in the short encodings.
    CarryOut,
    /// The first source, also the register that `s_cmpk` and `s_setreg` read.
    Src0,
    /// The second source.
    Src1,
    /// The third source, also a carry-in or the mask of `v_cndmask` (VCC in the short encodings). Operations that
    /// accumulate, such as `v_fmac`, have none: they read [`Role::Dst`].
    Src2,
    /// The fourth source of an export.
    Src3,
    /// The scale of matrix A in a scaled matrix multiplication.
    ScaleA,
    /// The scale of matrix B in a scaled matrix multiplication.
    ScaleB,
    /// The constant that always follows `fmaak`, `fmamk`, `madak`, `madmk` and `s_setreg_imm32_b32`.
    Constant,
    /// A number in the instruction itself, such as the 16 bits of SOPK and SOPP.
    Imm,
    /// The per-lane address, offset or index of a memory access. Missing where the text says `off`.
    Addr,
    /// A further address of an image operation whose addresses are not consecutive, from 1 on.
    MoreAddr(u8),
    /// What a store or an atomic sends to memory.
    Data,
    /// The second datum of an LDS operation.
    Data2,
    /// The scalar base address or resource descriptor. Missing where the text says `off`.
    Base,
    /// The scalar offset of a scalar or buffer access.
    SOffset,
    /// The sampler of an image operation.
    Sampler,
}

/// The value of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operand {
    /// Registers. A lane mask has as many as the wave size needs.
    Regs(Regs),
    /// Reads as zero and discards what is written.
    Null,
    /// An inline integer, -16 to 64.
    Int(i8),
    /// An inline float, in the format of the operand's type.
    Float(InlineFloat),
    /// 32 bits that follow the instruction.
    Literal(u32),
    /// 64 bits that follow the instruction.
    Literal64(u64),
    /// A value that the hardware supplies.
    Special(Special),
    /// The raw bits of an immediate field.
    Imm(u32),
}

impl Operand {
    /// The shortest operand that gives `value` to a 32-bit source.
    pub fn constant(value: u32) -> Operand {
        match value as i32 {
            small @ -16..=64 => Operand::Int(small as i8),
            _ => Operand::Literal(value),
        }
    }

    /// The registers, if the operand names some.
    #[inline]
    pub fn regs(self) -> Option<Regs> {
        match self {
            Operand::Regs(regs) => Some(regs),
            _ => None,
        }
    }

    /// The bits that a constant gives to a source of type `ty`; `None` for registers and special values.
    ///
    /// For packed types this is the whole 32-bit register, before `op_sel` picks its halves.
    pub fn bits(self, ty: Type) -> Option<u64> {
        let wide = matches!(ty, Type::B64 | Type::I64 | Type::F64 | Type::Mask);
        Some(match self {
            Operand::Null => 0,
            Operand::Int(value) if wide => i64::from(value) as u64,
            Operand::Int(value) => u64::from(i32::from(value) as u32),
            Operand::Float(value) if ty == Type::SplatF16 => value.bits(Type::F16) * 0x1_0001,
            Operand::Float(value) => value.bits(ty),
            Operand::Literal(value) if ty == Type::F64 => u64::from(value) << 32,
            Operand::Literal(value) if ty == Type::I64 => i64::from(value as i32) as u64,
            Operand::Literal(value) | Operand::Imm(value) => value.into(),
            Operand::Literal64(value) => value,
            Operand::Regs(_) | Operand::Special(_) => return None,
        })
    }
}

impl From<Regs> for Operand {
    fn from(regs: Regs) -> Operand {
        Operand::Regs(regs)
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Operand {
        Operand::Regs(reg.into())
    }
}

/// The floats that need no literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum InlineFloat {
    Half,
    MinusHalf,
    One,
    MinusOne,
    Two,
    MinusTwo,
    Four,
    MinusFour,
    /// 1 / 2π.
    InverseTau,
}

impl InlineFloat {
    /// In the order of their codes.
    pub(crate) const ALL: [InlineFloat; 9] = {
        use InlineFloat::*;
        [Half, MinusHalf, One, MinusOne, Two, MinusTwo, Four, MinusFour, InverseTau]
    };

    pub(crate) fn bits(self, ty: Type) -> u64 {
        let (half, exponent_one, sign, inverse_tau): (u64, u64, u64, u64) = match ty {
            Type::B16 | Type::F16 | Type::PackedF16 => (0x3800, 1 << 10, 1 << 15, 0x3118),
            Type::Bf16 | Type::PackedBf16 => (0x3f00, 1 << 7, 1 << 15, 0x3e22),
            Type::B64 | Type::I64 | Type::F64 => (0x3fe0 << 48, 1 << 52, 1 << 63, 0x3fc4_5f30_6dc9_c882),
            _ => (0x3f00_0000, 1 << 23, 1 << 31, 0x3e22_f983),
        };
        let index = self as u64;
        if self == InlineFloat::InverseTau { inverse_tau } else { half + index / 2 * exponent_one + index % 2 * sign }
    }
}

/// A source that is neither a register nor a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Special {
    /// The start of the LDS aperture in the flat address space.
    SharedBase,
    /// The end of the LDS aperture.
    SharedLimit,
    /// The start of the scratch aperture.
    PrivateBase,
    /// The end of the scratch aperture.
    PrivateLimit,
    /// The low half of gfx1250's scratch base.
    FlatScratchBaseLo,
    /// The high half of gfx1250's scratch base.
    FlatScratchBaseHi,
    /// The wave that leaves an ordered pixel section.
    PopsExitingWaveId,
    /// 1 if VCC is zero.
    Vccz,
    /// 1 if EXEC is zero.
    Execz,
    /// The scalar condition code.
    Scc,
    /// The LDS word that M0 points to.
    LdsDirect,
}

/// How an operand's bits are read, as far as constants and modifiers care.
///
/// [`Op::source_type`](crate::Op::source_type) says what the bits mean. A source that is wider than its type, such as
/// a matrix, repeats a constant in each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// A 16-bit integer.
    B16,
    /// 32 bits, or plain registers of any number.
    B32,
    /// 64 bits; a literal is zero-extended.
    B64,
    /// A signed 64-bit integer; a literal is sign-extended.
    I64,
    /// A half-precision float.
    F16,
    /// A bfloat16.
    Bf16,
    /// A single-precision float.
    F32,
    /// A double-precision float; a 32-bit literal is its high half.
    F64,
    /// Two 16-bit integers.
    PackedB16,
    /// Two half-precision floats.
    PackedF16,
    /// Two bfloat16.
    PackedBf16,
    /// Two half-precision floats, of which an inline float fills both.
    SplatF16,
    /// One bit for each lane.
    Mask,
    /// An immediate field.
    Imm,
}
