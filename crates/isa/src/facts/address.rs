//! How an access computes its address. The emulator, the rewriter and the debugger all interpret this one form.

use crate::operand::{Operand, Type};
use crate::register::{Reg, Regs};

/// The address that a lane accesses, as a sum:
///
/// ```text
/// base + index * stride + lane + scalar_offset * scalar_scale + offset
/// ```
///
/// In LDS and scratch the sum is an offset within that memory, and wraps at 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct AddressForm {
    /// The start, which is the same for all lanes.
    pub base: AddressBase,
    /// The VGPR with the number of a buffer's record. The buffer's resource has the stride.
    pub index: Option<Reg>,
    /// The part that differs between lanes.
    pub lane: LaneAddress,
    /// An SGPR or a constant: an unsigned 32-bit offset for all lanes.
    pub scalar_offset: Option<Operand>,
    /// The bytes in one unit of `scalar_offset`.
    pub scalar_scale: u8,
    /// The constant in the instruction, in bytes.
    pub offset: i32,
}

/// What an address starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressBase {
    /// Zero.
    None,
    /// A 64-bit address in two SGPRs, or an offset into scratch in one.
    Scalar(Regs),
    /// The low bits of M0.
    M0 {
        /// How many bits count.
        bits: u8,
    },
    /// The buffer that a resource in four SGPRs describes, or `None` for the resource `null`, which is all zeros.
    /// The resource can also limit the range of the sum, add the lane's number to the index, and interleave records.
    Resource(Option<Regs>),
}

/// The part of an address that differs between lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LaneAddress {
    /// Zero.
    None,
    /// An unsigned offset in a VGPR.
    Offset {
        /// The VGPR.
        register: Reg,
        /// How many of its low bits count.
        bits: u8,
        /// The bytes in one unit. Only gfx1250 can have another value than 1.
        scale: u8,
    },
    /// A 64-bit address in two VGPRs.
    Pointer(Regs),
    /// The lane's number, times a stride.
    LaneId {
        /// The stride, in bytes.
        stride: u8,
    },
}

impl AddressForm {
    /// The sum for one lane, given a function that reads that lane's registers.
    ///
    /// Gives `None` if a register cannot be read, and for a buffer, whose resource has rules of its own.
    pub fn evaluate(&self, lane: u32, read: impl Fn(Reg) -> Option<u32>) -> Option<u64> {
        let whole = |regs: Regs| regs.iter().zip([0, 32]).map(|(reg, at)| Some(u64::from(read(reg)?) << at)).sum();
        let low_bits = |reg, bits: u8| Some(u64::from(read(reg)?) & ((1 << bits) - 1));
        let terms: [Option<u64>; 3] = [
            match self.base {
                AddressBase::None => Some(0),
                AddressBase::Scalar(regs) => whole(regs),
                AddressBase::M0 { bits } => low_bits(Reg::M0, bits),
                AddressBase::Resource(_) => None,
            },
            match self.lane {
                LaneAddress::None => Some(0),
                LaneAddress::Offset { register, bits, scale } => Some(low_bits(register, bits)? * u64::from(scale)),
                LaneAddress::Pointer(regs) => whole(regs),
                LaneAddress::LaneId { stride } => Some(u64::from(lane) * u64::from(stride)),
            },
            match self.scalar_offset {
                None => Some(0),
                Some(Operand::Regs(regs)) => whole(regs),
                Some(constant) => constant.bits(Type::B32),
            }
            .map(|units: u64| units * u64::from(self.scalar_scale)),
        ];
        terms.into_iter().try_fold(i64::from(self.offset) as u64, |sum, term| Some(sum.wrapping_add(term?)))
    }
}
