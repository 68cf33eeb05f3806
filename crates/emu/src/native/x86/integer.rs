//! Instructions on general registers. Unless they say otherwise, they work on 32 bits and clear the rest.

use super::{Address, Assembler, Encoding, Operand};

/// A general register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::native) struct Gpr(pub(in crate::native) u8);

impl Gpr {
    /// Holds nothing from one operation to the next.
    pub(in crate::native) const RAX: Self = Self(0);
    pub(in crate::native) const RCX: Self = Self(1);
    pub(in crate::native) const RDX: Self = Self(2);
    pub(in crate::native) const RSI: Self = Self(6);
    pub(in crate::native) const RDI: Self = Self(7);

    /// Whether a function must leave it as it found it.
    pub(in crate::native) fn is_preserved(self) -> bool {
        matches!(self.0, 3 | 5 | 12..)
    }
}

impl From<Gpr> for Operand {
    fn from(register: Gpr) -> Self {
        Self::Register(register.0)
    }
}

#[derive(Clone, Copy)]
pub(in crate::native) enum Arithmetic {
    Add = 0,
    Or = 1,
    And = 4,
    Subtract = 5,
    Xor = 6,
    Compare = 7,
}

#[derive(Clone, Copy)]
pub(in crate::native) enum Shift {
    Left = 4,
    Right = 5,
    RightSigned = 7,
}

#[derive(Clone, Copy)]
pub(in crate::native) enum Condition {
    Below = 2,
    Equal = 4,
    NotEqual = 5,
    Above = 7,
    Less = 12,
    Greater = 15,
}

impl Assembler {
    fn integer(&mut self, wide: bool, opcode: &[u8], register: u8, last: Operand) {
        let rex = u8::from(wide) << 3 | (register & 8) >> 1 | last.number() >> 3;
        self.bytes.extend((rex != 0).then_some(0x40 | rex));
        self.bytes.extend(opcode);
        self.operands(register, last);
    }

    pub(in crate::native) fn copy(&mut self, result: Gpr, source: Gpr) {
        if result != source {
            self.integer(false, &[0x8b], result.0, source.into());
        }
    }

    pub(in crate::native) fn set(&mut self, result: Gpr, bits: u32) {
        self.bytes.extend((result.0 >= 8).then_some(0x41));
        self.bytes.push(0xb8 | result.0 & 7);
        self.bytes.extend(bits.to_le_bytes());
    }

    pub(in crate::native) fn load(&mut self, result: Gpr, address: Address) {
        self.integer(false, &[0x8b], result.0, Operand::Memory(address));
    }

    pub(in crate::native) fn load_byte(&mut self, result: Gpr, address: Address) {
        self.integer(false, &[0x0f, 0xb6], result.0, Operand::Memory(address));
    }

    pub(in crate::native) fn store(&mut self, address: Address, source: Gpr, wide: bool) {
        self.integer(wide, &[0x89], source.0, Operand::Memory(address));
    }

    /// Stores the low byte of `rax`.
    pub(in crate::native) fn store_byte(&mut self, address: Address) {
        self.integer(false, &[0x88], 0, Operand::Memory(address));
    }

    /// Clears the bits of the low byte of `rax` that are clear in memory.
    pub(in crate::native) fn mask_byte(&mut self, address: Address) {
        self.integer(false, &[0x22], 0, Operand::Memory(address));
    }

    /// Sets a pointer to another, plus a number of bytes.
    pub(in crate::native) fn offset(&mut self, result: Gpr, base: Gpr, bytes: i32) {
        self.integer(true, &[0x8d], result.0, Operand::Memory(Address(base, bytes as u32)));
    }

    pub(in crate::native) fn arithmetic(&mut self, operation: Arithmetic, result: Gpr, other: Gpr, wide: bool) {
        self.integer(wide, &[(operation as u8) << 3 | 3], result.0, other.into());
    }

    pub(in crate::native) fn arithmetic_by(&mut self, operation: Arithmetic, result: Gpr, bits: u32) {
        self.integer(false, &[0x81], operation as u8, result.into());
        self.bytes.extend(bits.to_le_bytes());
    }

    pub(in crate::native) fn multiply(&mut self, result: Gpr, other: Gpr, wide: bool) {
        self.integer(wide, &[0x0f, 0xaf], result.0, other.into());
    }

    pub(in crate::native) fn count_ones(&mut self, result: Gpr, source: Gpr) {
        self.bytes.push(0xf3);
        self.integer(false, &[0x0f, 0xb8], result.0, source.into());
    }

    /// Shifts all 64 bits by the low six bits of `count`, or else 32 by its low five.
    pub(in crate::native) fn shift(&mut self, shift: Shift, result: Gpr, source: Gpr, count: Gpr, wide: bool) {
        let prefix = match shift {
            Shift::Left => 1,
            Shift::RightSigned => 2,
            Shift::Right => 3,
        };
        self.vex(Encoding(u8::from(wide) << 7 | prefix, 2, 0xf7), result.0, count.0, source.into());
    }

    pub(in crate::native) fn shift_by(&mut self, shift: Shift, result: Gpr, count: u8, wide: bool) {
        self.integer(wide, &[0xc1], shift as u8, result.into());
        self.bytes.push(count);
    }

    pub(in crate::native) fn rotate_right_by(&mut self, result: Gpr, count: u8, wide: bool) {
        self.integer(wide, &[0xc1], 1, result.into());
        self.bytes.push(count);
    }

    pub(in crate::native) fn copy_if(&mut self, condition: Condition, result: Gpr, source: Gpr) {
        self.integer(false, &[0x0f, 0x40 | condition as u8], result.0, source.into());
    }

    /// Makes `rax`, which must be zero, all ones if the condition holds.
    pub(in crate::native) fn fill_if(&mut self, condition: Condition) {
        // setcc al; neg eax
        self.bytes.extend([0x0f, 0x90 | condition as u8, 0xc0, 0xf7, 0xd8]);
    }

    pub(in crate::native) fn push(&mut self, register: Gpr) {
        self.bytes.extend((register.0 >= 8).then_some(0x41).into_iter().chain([0x50 | register.0 & 7]));
    }

    pub(in crate::native) fn pop(&mut self, register: Gpr) {
        self.bytes.extend((register.0 >= 8).then_some(0x41).into_iter().chain([0x58 | register.0 & 7]));
    }
}
