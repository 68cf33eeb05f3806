//! Appends the small pieces of an instruction's text. `fmt` is several times too slow for that.

use crate::Regs;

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

    #[inline]
    pub fn decimal(&mut self, value: impl Into<i64>) -> &mut Self {
        let value: i64 = value.into();
        if value < 0 {
            self.byte(b'-');
        }
        match value.unsigned_abs() {
            small @ 0..10 => self.byte(b'0' + small as u8),
            small @ 10..100 => self.byte(b'0' + small as u8 / 10).byte(b'0' + small as u8 % 10),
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

    #[inline]
    pub fn regs(&mut self, regs: Regs) -> &mut Self {
        let Some((prefix, first)) = regs.first.numbered() else { return self.text(regs.name()) };
        prefix.bytes().for_each(|byte| self.0.push(byte));
        match regs.count {
            1 => self.decimal(first),
            count => {
                self.byte(b'[').decimal(first).byte(b':').decimal(u16::from(first) + u16::from(count) - 1).byte(b']')
            }
        }
    }
}
