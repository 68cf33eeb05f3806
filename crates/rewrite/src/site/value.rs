//! What a probe can be given, and where its result can go.

use serde::{Deserialize, Serialize};
use wavetap_isa::{Inst, Operand, Reg, Regs, Role, Space, Type};

use crate::data::Data;

/// An argument of a probe. Each takes one VGPR for every 32 bits, from `v0` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// A constant of up to 32 bits.
    U32(u32),
    /// A constant of 64 bits.
    U64(u64),
    /// The instruction's address in the original file, in 64 bits.
    Pc,
    /// The mask of the active lanes, in 64 bits for either wave size.
    Exec,
    /// The address that the lane accesses, in 64 bits. For LDS and scratch it is the offset within them.
    Address,
    /// The bytes that the lane accesses there, in 32 bits.
    Size,
    /// What these registers hold at the call. [`Reg::Scc`] gives 0 or 1.
    Registers(Regs),
    /// An operand of the instruction, without its modifiers. A source has the value that the instruction reads, even
    /// after the instruction has overwritten it.
    Operand(Role),
    /// The address of this byte of added data, in 64 bits.
    Data(Data, u64),
}

impl Value {
    /// How many registers it takes at `inst`, or `None` if that has no such value.
    pub fn width(self, inst: &Inst) -> Option<u8> {
        match self {
            Self::U32(_) => Some(1),
            Self::U64(_) | Self::Pc | Self::Exec | Self::Data(..) => Some(2),
            Self::Address => inst.memory().filter(|access| access.space != Space::Image).map(|_| 2),
            Self::Size => inst.memory().map(|_| 1),
            Self::Registers(regs) => Some(regs.count),
            Self::Operand(role) => Some(match (inst.operand(role)?, inst.operand_type(role)?) {
                (Operand::Regs(regs), _) => regs.count,
                (_, Type::Mask) => inst.isa().exec().count,
                (_, Type::B64 | Type::I64 | Type::F64) => 2,
                _ => 1,
            }),
        }
    }
}

/// Where a probe's return value goes. Scalar registers get that of the first active lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Destination {
    /// These registers.
    Registers(Regs),
    /// Those that the instruction has written.
    Result,
}

impl Destination {
    /// The registers that it means at `inst`. EXEC and SCC cannot be replaced.
    pub fn registers(self, inst: &Inst) -> Option<Regs> {
        let regs = match self {
            Self::Registers(regs) => regs,
            Self::Result => inst.operand(Role::Dst)?.regs()?,
        };
        matches!(regs.first, Reg::Sgpr(_) | Reg::Vgpr(_) | Reg::Agpr(_) | Reg::VccLo | Reg::VccHi | Reg::M0)
            .then_some(regs)
    }
}

/// The values that have a name in `--arg`.
pub(crate) const NAMED_VALUES: [(&str, Value); 11] = [
    ("pc", Value::Pc),
    ("exec", Value::Exec),
    ("scc", Value::Registers(Regs::new(Reg::Scc, 1))),
    ("address", Value::Address),
    ("size", Value::Size),
    ("dst", Value::Operand(Role::Dst)),
    ("src0", Value::Operand(Role::Src0)),
    ("src1", Value::Operand(Role::Src1)),
    ("src2", Value::Operand(Role::Src2)),
    ("data", Value::Operand(Role::Data)),
    ("data2", Value::Operand(Role::Data2)),
];

/// The name of a value, for the message that an instruction lacks it.
pub(super) fn name_of(value: Value) -> &'static str {
    NAMED_VALUES.iter().find(|named| named.1 == value).map_or("such operand", |named| named.0)
}
