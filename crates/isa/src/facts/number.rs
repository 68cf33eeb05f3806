//! The types of the numbers that operations compute on.

/// The type of one element of an operand. The variants are spelled as in AMD's mnemonics.
///
/// `B` is bits without a meaning as a number, `I` a signed and `U` an unsigned integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum NumberType {
    B4,
    B6,
    B8,
    B16,
    B32,
    B64,
    I4,
    I8,
    I16,
    I24,
    I32,
    I64,
    U4,
    U8,
    U16,
    U24,
    U32,
    U64,
    /// A 4-bit integer, which is signed if the operand has the `neg` modifier.
    Iu4,
    /// An 8-bit integer, which is signed if the operand has the `neg` modifier.
    Iu8,
    F16,
    Bf16,
    F32,
    F64,
    /// An `f32` of which only ten bits of the mantissa count.
    Xf32,
    /// E4M3. CDNA 3 has its FNUZ variant, and later chips the OCP one.
    Fp8,
    /// E5M2, with the same variants as [`NumberType::Fp8`].
    Bf8,
    /// E2M3.
    Fp6,
    /// E3M2.
    Bf6,
    /// E2M1.
    Fp4,
    /// One of the floats of 8, 6 or 4 bits, as a modifier of the instruction chooses.
    F8f6f4,
}

impl NumberType {
    /// The width. Where a modifier chooses the type, the largest possible.
    pub const fn bits(self) -> u32 {
        use NumberType::*;
        match self {
            B4 | I4 | U4 | Iu4 | Fp4 => 4,
            B6 | Fp6 | Bf6 => 6,
            B8 | I8 | U8 | Iu8 | Fp8 | Bf8 | F8f6f4 => 8,
            B16 | I16 | U16 | F16 | Bf16 => 16,
            I24 | U24 => 24,
            B32 | I32 | U32 | F32 | Xf32 => 32,
            B64 | I64 | U64 | F64 => 64,
        }
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        use NumberType::*;
        matches!(self, F16 | Bf16 | F32 | F64 | Xf32 | Fp8 | Bf8 | Fp6 | Bf6 | Fp4 | F8f6f4)
    }
}
