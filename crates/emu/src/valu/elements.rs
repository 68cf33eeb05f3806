//! Operands that hold many numbers in each lane, packed from the lowest bit of the first register on.

use std::sync::LazyLock;

use wavetap_isa::{Chip, NumberType, Operand, Role, Type};

use crate::numeric::{Bf16, F16, Float, Format};
use crate::vector::Operation;
use crate::wave::Wave;

/// One element in each lane. Every type of element fits in an `f64`.
pub(super) type Items = [f64; 64];

/// The type of an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Element {
    Float(Format),
    Integer { bits: u32, signed: bool },
}

/// The format of a float type on this chip.
pub(super) fn format_of(ty: NumberType, chip: Chip) -> Option<Format> {
    let format = match ty {
        NumberType::F64 => Format::F64,
        NumberType::F32 => Format::F32,
        NumberType::F16 => Format::F16,
        NumberType::Bf16 => Format::BF16,
        NumberType::Fp8 => Format::FP8,
        NumberType::Bf8 => Format::BF8,
        NumberType::Fp6 => Format::FP6,
        NumberType::Bf6 => Format::BF6,
        NumberType::Fp4 => Format::FP4,
        _ => return None,
    };
    Some(if has_fnuz(chip) { format.fnuz() } else { format })
}

/// CDNA 3's 8-bit floats predate the OCP standard that later chips follow.
pub(super) fn has_fnuz(chip: Chip) -> bool {
    matches!(chip.version(), (9, 4, _))
}

/// The value of each code of a format of 8 bits or fewer.
pub(super) fn values_of(format: Format) -> &'static [f64; 256] {
    const FORMATS: [Format; 7] =
        [Format::FP8, Format::BF8, Format::FP8_FNUZ, Format::BF8_FNUZ, Format::FP6, Format::BF6, Format::FP4];
    static TABLES: LazyLock<[[f64; 256]; 7]> =
        LazyLock::new(|| FORMATS.map(|format| std::array::from_fn(|code| format.decode(code as u64))));
    &TABLES[FORMATS.iter().position(|&small| small == format).expect("only small formats are looked up")]
}

/// Applies `function` in each lane. Unlike `array::map`, this is sure to be inlined and vectorised.
#[inline(always)]
pub(super) fn each<T: Copy, U: Copy + Default>(values: &[T; 64], function: impl Fn(T) -> U) -> [U; 64] {
    let mut results = [U::default(); 64];
    for (result, &value) in results.iter_mut().zip(values) {
        *result = function(value);
    }
    results
}

impl Element {
    pub(super) fn bits(self) -> usize {
        match self {
            Self::Float(format) => format.bits() as usize,
            Self::Integer { bits, .. } => bits as usize,
        }
    }

    /// The value that an inline constant gives to every element.
    pub(super) fn constant(self, operand: Operand) -> Option<f64> {
        let ty = match self {
            Self::Float(Format::F64) => Type::F64,
            Self::Float(Format::F16) => Type::F16,
            Self::Float(Format::BF16) => Type::Bf16,
            _ => Type::F32,
        };
        operand
            .bits(ty)
            .map(|bits| if let Self::Float(format) = self { format.decode(bits) } else { (bits as i32).into() })
    }

    /// Element number `index` of an operand.
    #[inline(always)]
    pub(super) fn read(self, wave: &Wave, operation: &Operation, role: Role, index: usize) -> Items {
        let (dword, shift) = (index * self.bits() / 32, index * self.bits() % 32);
        let mut codes = each(&operation.read(wave, role, dword), |word| word >> shift);
        if shift + self.bits() > 32 {
            let next = operation.read(wave, role, dword + 1);
            if self.bits() == 64 {
                return std::array::from_fn(|lane| {
                    f64::from_bits(u64::from(next[lane]) << 32 | u64::from(codes[lane]))
                });
            }
            codes = std::array::from_fn(|lane| codes[lane] | next[lane] << (32 - shift));
        }
        match self {
            Self::Float(Format::F32) => each(&codes, |code| f32::from_bits(code).into()),
            Self::Float(Format::F16) => each(&codes, |code| F16(code as u16).to_f64()),
            Self::Float(Format::BF16) => each(&codes, |code| Bf16(code as u16).to_f64()),
            Self::Float(small) => {
                let values = values_of(small);
                each(&codes, |code| values[code as usize & 0xff])
            }
            Self::Integer { bits, signed } => {
                let keep = if signed { u32::MAX } else { u32::MAX >> (32 - bits) };
                each(&codes, |code| f64::from((code << (32 - bits)) as i32 >> (32 - bits) & keep as i32))
            }
        }
    }

    /// Writes element number `index` of the result in the lanes of `mask`, and keeps the bits around it.
    #[inline(always)]
    pub(super) fn write(self, wave: &mut Wave, operation: &Operation, index: usize, mask: u64, codes: &[u64; 64]) {
        let (first, shift) = (index * self.bits() / 32, index * self.bits() % 32);
        let field = u64::MAX >> (64 - self.bits()) << shift;
        for part in 0..(shift + self.bits()).div_ceil(32) {
            let mut words = operation.read(wave, Role::Dst, first + part);
            for (word, code) in words.iter_mut().zip(codes) {
                *word = *word & !(field >> (32 * part)) as u32 | ((code << shift & field) >> (32 * part)) as u32;
            }
            operation.write(wave, Role::Dst, first + part, mask, &words);
        }
    }
}

/// Replaces the values that are denormal in `format` with zeros.
#[inline(always)]
pub(super) fn flush(items: &Items, format: Format) -> Items {
    let smallest_normal = crate::numeric::power_of_two(1 - format.bias);
    each(items, |value| if value.abs() < smallest_normal { 0f64.copysign(value) } else { value })
}

/// The factor that an 8-bit block scale (E8M0) stands for.
#[inline(always)]
pub(super) fn block_scale(code: u8) -> f64 {
    if code == 0xff { f64::NAN } else { crate::numeric::power_of_two(i32::from(code) - 127) }
}
