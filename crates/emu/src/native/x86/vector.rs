//! AVX2 and FMA instructions, on whole 256-bit registers.

use super::{Address, Assembler, Operand};
use crate::native::graph::Opcode;

/// The implied prefix with VEX.L and VEX.W, the opcode map, and the opcode.
#[derive(Clone, Copy)]
pub(in crate::native) struct Encoding(pub(super) u8, pub(super) u8, pub(super) u8);

const NO_PREFIX: u8 = 4;
const P66: u8 = 5;
/// The same with VEX.W, which selects double precision in FMA.
const P66_W: u8 = 0x85;
const PF3: u8 = 6;
const MAP_0F: u8 = 1;
const MAP_0F38: u8 = 2;
const MAP_0F3A: u8 = 3;

pub(in crate::native) const LOAD: Encoding = Encoding(PF3, MAP_0F, 0x6f);
pub(in crate::native) const STORE: Encoding = Encoding(PF3, MAP_0F, 0x7f);
pub(in crate::native) const BROADCAST_DWORD: Encoding = Encoding(P66, MAP_0F38, 0x58);
pub(in crate::native) const BROADCAST_BYTE: Encoding = Encoding(P66, MAP_0F38, 0x78);
const MOVE_TOP_BITS: Encoding = Encoding(NO_PREFIX, MAP_0F, 0x50);

impl Opcode {
    fn encoding(self) -> Option<Encoding> {
        Some(match self {
            Self::Add => Encoding(P66, MAP_0F, 0xfe),
            Self::Subtract => Encoding(P66, MAP_0F, 0xfa),
            Self::Multiply => Encoding(P66, MAP_0F38, 0x40),
            Self::MultiplyEven => Encoding(P66, MAP_0F, 0xf4),
            Self::MultiplyEvenSigned => Encoding(P66, MAP_0F38, 0x28),
            Self::And => Encoding(P66, MAP_0F, 0xdb),
            Self::Or => Encoding(P66, MAP_0F, 0xeb),
            Self::Xor => Encoding(P66, MAP_0F, 0xef),
            Self::ShiftLeft => Encoding(P66, MAP_0F38, 0x47),
            Self::ShiftRight => Encoding(P66, MAP_0F38, 0x45),
            Self::ShiftRightSigned => Encoding(P66, MAP_0F38, 0x46),
            Self::Min => Encoding(P66, MAP_0F38, 0x3b),
            Self::Max => Encoding(P66, MAP_0F38, 0x3f),
            Self::MinSigned => Encoding(P66, MAP_0F38, 0x39),
            Self::MaxSigned => Encoding(P66, MAP_0F38, 0x3d),
            Self::Equal => Encoding(P66, MAP_0F, 0x76),
            Self::GreaterSigned => Encoding(P66, MAP_0F, 0x66),
            Self::Select => Encoding(P66, MAP_0F3A, 0x4a),
            Self::InterleaveLow => Encoding(P66, MAP_0F, 0x62),
            Self::InterleaveHigh => Encoding(P66, MAP_0F, 0x6a),
            Self::Shuffle(_) => Encoding(NO_PREFIX, MAP_0F, 0xc6),
            Self::AddF32 => Encoding(NO_PREFIX, MAP_0F, 0x58),
            Self::MultiplyF32 => Encoding(NO_PREFIX, MAP_0F, 0x59),
            Self::FmaF32 => Encoding(P66, MAP_0F38, 0xb8),
            Self::CompareF32(_) => Encoding(NO_PREFIX, MAP_0F, 0xc2),
            Self::F32FromI32 => Encoding(NO_PREFIX, MAP_0F, 0x5b),
            Self::AddF64 => Encoding(P66, MAP_0F, 0x58),
            Self::MultiplyF64 => Encoding(P66, MAP_0F, 0x59),
            Self::FmaF64 => Encoding(P66_W, MAP_0F38, 0xb8),
            Self::CompareF64(_) => Encoding(P66, MAP_0F, 0xc2),
            Self::MultiplyHigh | Self::CountOnes => return None,
        })
    }
}

/// One of the sixteen vector registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::native) struct Ymm(pub(in crate::native) u8);

impl Assembler {
    /// A load, a broadcast or a store.
    pub(in crate::native) fn transfer(&mut self, encoding: Encoding, register: Ymm, address: Address) {
        self.vex(encoding, register.0, 0, Operand::Memory(address));
    }

    /// Combines a register with memory, in place.
    pub(in crate::native) fn combine(&mut self, opcode: Opcode, register: Ymm, address: Address) -> Option<()> {
        self.vex(opcode.encoding()?, register.0, register.0, Operand::Memory(address));
        Some(())
    }

    /// An operation that [accumulates](Opcode::accumulates) needs a `result` that is not one of its factors.
    pub(in crate::native) fn apply(&mut self, opcode: Opcode, result: Ymm, [a, b, c]: [Ymm; 3]) -> Option<()> {
        if opcode.accumulates() && result != c {
            self.vex(LOAD, result.0, 0, Operand::Register(c.0));
        }
        self.vex(
            opcode.encoding()?,
            result.0,
            if opcode == Opcode::F32FromI32 { 0 } else { a.0 },
            Operand::Register(b.0),
        );
        match opcode {
            Opcode::Select => self.bytes.push(c.0 << 4),
            Opcode::Shuffle(bits) | Opcode::CompareF32(bits) | Opcode::CompareF64(bits) => self.bytes.push(bits),
            _ => {}
        }
        Some(())
    }

    /// Sets `rax` to the top bits of eight lanes.
    pub(in crate::native) fn top_bits(&mut self, value: Ymm) {
        self.vex(MOVE_TOP_BITS, 0, 0, Operand::Register(value.0));
    }

    /// `vzeroupper`, without which the code that follows can be slow.
    pub(in crate::native) fn leave_vectors(&mut self) {
        self.bytes.extend([0xc5, 0xf8, 0x77]);
    }
}
