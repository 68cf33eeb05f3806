//! The few x86-64 instructions that host code needs.

mod integer;
mod vector;

pub(super) use integer::{Arithmetic, Condition, Gpr, Shift};
pub(super) use vector::{BROADCAST_BYTE, BROADCAST_DWORD, Encoding, LOAD, STORE, Ymm};

/// A place in host memory: a register that needs no SIB byte, and an offset.
#[derive(Clone, Copy)]
pub(super) struct Address(pub(super) Gpr, pub(super) u32);

/// The last operand of an instruction.
#[derive(Clone, Copy)]
enum Operand {
    Register(u8),
    Memory(Address),
}

impl Operand {
    /// The number of the register that it names.
    fn number(self) -> u8 {
        match self {
            Self::Register(number) | Self::Memory(Address(Gpr(number), _)) => number,
        }
    }
}

/// A jump that has no target yet.
#[must_use]
pub(super) struct Jump(usize);

#[derive(Default)]
pub(super) struct Assembler {
    pub(super) bytes: Vec<u8>,
}

impl Assembler {
    /// The ModRM byte and what follows it.
    fn operands(&mut self, register: u8, last: Operand) {
        let both = (register & 7) << 3 | last.number() & 7;
        match last {
            Operand::Register(_) => self.bytes.push(0xc0 | both),
            Operand::Memory(Address(_, offset @ ..128)) => self.bytes.extend([0x40 | both, offset as u8]),
            Operand::Memory(Address(_, offset)) => {
                self.bytes.push(0x80 | both);
                self.bytes.extend(offset.to_le_bytes());
            }
        }
    }

    /// An instruction with the long VEX prefix. One with a single source has 0 as `first`.
    fn vex(&mut self, Encoding(prefix, map, opcode): Encoding, register: u8, first: u8, last: Operand) {
        let extensions = (!register & 8) << 4 | 0x40 | (!last.number() & 8) << 2;
        self.bytes.extend([0xc4, extensions | map, (!first & 15) << 3 | prefix, opcode]);
        self.operands(register, last);
    }

    /// Pads to the start of a cache line with `int3`, and gives that position.
    pub(super) fn align(&mut self) -> usize {
        self.bytes.resize(self.bytes.len().next_multiple_of(64), 0xcc);
        self.bytes.len()
    }

    /// With no condition, the jump is always taken.
    pub(super) fn jump(&mut self, condition: Option<Condition>) -> Jump {
        match condition {
            Some(condition) => self.bytes.extend([0x0f, 0x80 | condition as u8]),
            None => self.bytes.push(0xe9),
        }
        self.bytes.extend([0; 4]);
        Jump(self.bytes.len())
    }

    pub(super) fn aim(&mut self, Jump(end): Jump, target: usize) {
        self.bytes[end - 4..end].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
    }

    pub(super) fn aim_here(&mut self, jump: Jump) {
        self.aim(jump, self.bytes.len());
    }

    pub(super) fn ret(&mut self) {
        self.bytes.push(0xc3);
    }
}
