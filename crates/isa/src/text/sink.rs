//! Appends the small pieces of an instruction's text. `fmt` is several times too slow for that.

use crate::{Reg, Regs};

/// Up to 8 bytes of text, which are joined and appended without a loop or a branch.
#[derive(Clone, Copy)]
pub(super) struct ShortText {
    bytes: u64,
    length: u8,
}

impl ShortText {
    #[inline(always)]
    pub const fn of(text: &str) -> ShortText {
        let (mut bytes, mut at) = (0, text.len());
        while at > 0 {
            at -= 1;
            bytes = bytes << 8 | text.as_bytes()[at] as u64;
        }
        ShortText { bytes, length: text.len() as u8 }
    }

    #[inline(always)]
    const fn and(self, next: ShortText) -> ShortText {
        ShortText { bytes: self.bytes | next.bytes << (8 * self.length), length: self.length + next.length }
    }
}

/// The decimal numbers that a register can have.
static NUMBERS: [ShortText; 512] = {
    let (mut all, mut number) = ([ShortText::of(""); 512], 0);
    while number < all.len() {
        let digit = ShortText { bytes: b'0' as u64 + number as u64 % 10, length: 1 };
        all[number] = if number < 10 { digit } else { all[number / 10].and(digit) };
        number += 1;
    }
    all
};

/// The buffer that text is appended to.
pub(super) struct Sink<'a>(pub &'a mut Vec<u8>);

impl Sink<'_> {
    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    #[inline(always)]
    pub fn short(&mut self, text: ShortText) -> &mut Self {
        let end = self.0.len() + usize::from(text.length);
        self.0.extend_from_slice(&text.bytes.to_le_bytes());
        self.0.truncate(end);
        self
    }

    #[inline]
    pub fn decimal(&mut self, value: impl Into<i64>) -> &mut Self {
        let value: i64 = value.into();
        if value < 0 {
            self.byte(b'-');
        }
        match value.unsigned_abs() {
            small @ ..512 => self.short(NUMBERS[small as usize]),
            large => self.digits::<10>(large),
        }
    }

    pub fn hex(&mut self, value: impl Into<u64>) -> &mut Self {
        self.text("0x").digits::<16>(value.into())
    }

    pub fn signed_hex(&mut self, value: i32) -> &mut Self {
        self.text(if value < 0 { "-" } else { "" }).hex(value.unsigned_abs())
    }

    fn digits<const BASE: u64>(&mut self, mut value: u64) -> &mut Self {
        let start = self.0.len();
        loop {
            self.byte(b"0123456789abcdef"[(value % BASE) as usize]);
            value /= BASE;
            if value == 0 {
                self.0[start..].reverse();
                return self;
            }
        }
    }

    /// Numbers between brackets, with commas.
    pub fn list(&mut self, values: impl Iterator<Item = u32>) -> &mut Self {
        values
            .enumerate()
            .for_each(|(index, value)| _ = self.byte(if index == 0 { b'[' } else { b',' }).decimal(value));
        self.byte(b']')
    }

    #[inline(always)]
    pub fn regs(&mut self, regs: Regs) -> &mut Self {
        let (prefix, first) = match regs.first {
            Reg::Vgpr(first) => (ShortText::of("v"), first),
            Reg::Sgpr(first) => (ShortText::of("s"), first),
            Reg::Agpr(first) => (ShortText::of("a"), first),
            Reg::Ttmp(first) => (ShortText::of("ttmp"), first),
            _ => return self.text(regs.name()),
        };
        let first = usize::from(first);
        if regs.count <= 1 {
            return self.short(prefix.and(NUMBERS[first]));
        }
        let last = NUMBERS[first + usize::from(regs.count) - 1];
        self.short(prefix.and(ShortText::of("[")).and(NUMBERS[first]));
        self.short(ShortText::of(":").and(last).and(ShortText::of("]")))
    }
}
