//! Arithmetic on vectors of lanes.

use iced_x86::Code::*;
use wavetap_isa::Predicate;

use super::opcodes::*;
use super::vectors::{ODDS, SWAP_MIDDLE};
use super::{Selector, anywhere};
use crate::backend::x86::Assumption;
use crate::backend::x86::assembler::Operand;
use crate::backend::x86::machine::{Reg, View, args};
use crate::ir::Arithmetic::{self, *};
use crate::ir::{Id, Node, Op, Type};

/// Whether a varying operation on 64 bits has host code. The lifter and the passes make no others.
pub(super) fn has_wide_form(operation: Arithmetic, first_operand: &Node) -> bool {
    match operation {
        Multiply | ShiftRightSigned | Min | Max | MinSigned | MaxSigned | Below | CountOnes | LeadingZeros => false,
        TestBit => first_operand.is_uniform,
        _ => true,
    }
}

/// The instruction for 32 and for 64 bits, if an operation on two operands is just that.
fn plain_opcodes(operation: Arithmetic) -> Option<[Opcode; 2]> {
    Some(match operation {
        Add => [ADD_32, ADD_64],
        Subtract => [SUBTRACT_32, SUBTRACT_64],
        Multiply => [MULTIPLY; 2],
        And => [AND; 2],
        Or => [OR; 2],
        Xor => [XOR; 2],
        Min => [MIN; 2],
        Max => [MAX; 2],
        MinSigned => [MIN_SIGNED; 2],
        MaxSigned => [MAX_SIGNED; 2],
        // These pass on the first NaN, as the IR does, so their operands must not be swapped.
        FloatAdd => [ADD_SINGLE, ADD_DOUBLE],
        FloatSubtract => [SUBTRACT_SINGLE, SUBTRACT_DOUBLE],
        FloatMultiply => [MULTIPLY_SINGLE, MULTIPLY_DOUBLE],
        FloatDivide => [DIVIDE_SINGLE, DIVIDE_DOUBLE],
        FloatMin => [MIN_SINGLE, MIN_DOUBLE],
        FloatMax => [MAX_SINGLE, MAX_DOUBLE],
        _ => return None,
    })
}

impl Selector<'_> {
    /// Emits the same for each host vector of a value. It gets 0 or 1 for the vector, and the same for the width.
    fn for_each_half(&mut self, ty: Type, mut emit: impl FnMut(&mut Self, usize, usize) -> Reg) -> [Reg; 2] {
        if ty == Type::B64 { [0, 1].map(|half| emit(self, half, 1)) } else { [emit(self, 0, 0); 2] }
    }

    pub(super) fn vector_arithmetic(&mut self, id: Id, operation: Arithmetic, ty: Type, operands: &[Id]) -> [Reg; 2] {
        if let Some(result) = self.special_case(operation, ty, operands) {
            return [result; 2];
        }
        let [a, b, c] = [0, 1, 2].map(|at| self.wide(operands[at.min(operands.len() - 1)]));
        let rounded = |this: &mut Self, direction: u8| {
            /// Raises no exception for an inexact result.
            const QUIETLY: u8 = 8;
            this.for_each_half(ty, |this, half, wide| {
                this.op([ROUND_SINGLE, ROUND_DOUBLE][wide], args![anywhere(a[half]), direction | QUIETLY])
            })
        };
        let one_vector = match operation {
            And | Or | Xor if ty == Type::Bool => self.logic(operation, a[0], b[0]),
            _ if let Some(opcodes) = plain_opcodes(operation) => {
                return self.for_each_half(ty, |this, half, wide| this.binary(opcodes[wide], a[half], b[half]));
            }
            ShiftLeft | ShiftRight | ShiftRightSigned => return self.shift(operation, ty, a, operands[1]),
            Select if ty == Type::B64 => return self.choose_wide(a[0], b, c),
            Select if ty == Type::Bool => {
                let difference = self.logic(Xor, b[0], c[0]);
                let chosen = self.logic(And, a[0], difference);
                self.logic(Xor, chosen, c[0])
            }
            Select => self.choose(a[0], b[0], c[0]),
            Pack => return self.pack(a[0], b[0]),
            Low => self.unpack(a, 0),
            High => self.unpack(a, 1),
            Equal => self.compare([EQUAL_32, EQUAL_64], ty, a, b, None),
            Less => self.compare([GREATER_32, GREATER_64], ty, b, a, None),
            Below => self.below(a[0], b[0]),
            FloatCompare(predicate) => self.compare_floats(predicate, ty, a, b),
            MultiplyHigh => self.multiply_high(MULTIPLY_EVEN, a[0], b[0]),
            MultiplyHighSigned => self.multiply_high(MULTIPLY_EVEN_SIGNED, a[0], b[0]),
            CountOnes => self.count_ones(a[0]),
            LeadingZeros => self.leading_zeros(a[0]),
            PickBytes => self.pick_bytes(a[0], operands[1]),
            DotBytes { signed } => self.dot_bytes([a[0], b[0]], signed),

            Fma => return self.multiply_add(ty, a, b, c),
            SquareRoot => {
                return self.for_each_half(ty, |this, half, wide| {
                    this.op([ROOT_SINGLE, ROOT_DOUBLE][wide], args![anywhere(a[half])])
                });
            }
            RoundToEven => return rounded(self, 0),
            Floor => return rounded(self, 1),
            Ceiling => return rounded(self, 2),
            Truncate => return rounded(self, 3),
            HalfToSingle => {
                let halves =
                    self.forms[operands[0].index()].packed_halves.unwrap_or_else(|| self.narrow_to_words(a[0]));
                self.op(HALF_TO_SINGLE, args![halves])
            }
            SingleToHalf => {
                let halves = self.op_into(self.half_view(), SINGLE_TO_HALF, args![a[0], 0]);
                self.forms[id.index()].packed_halves = Some(halves);
                self.op(WIDEN_WORDS, args![halves])
            }
            SingleToDouble => return self.convert_to_wide(SINGLE_TO_DOUBLE, a[0]),
            IntegerToDouble => return self.convert_to_wide(INTEGER_TO_DOUBLE, a[0]),
            DoubleToSingle => self.convert_from_wide(DOUBLE_TO_SINGLE, a),
            FloatToInteger if ty == Type::B64 => self.convert_from_wide(DOUBLE_TO_INTEGER, a),
            FloatToInteger => self.op(SINGLE_TO_INTEGER, args![anywhere(a[0])]),
            IntegerToSingle => self.op(INTEGER_TO_SINGLE, args![anywhere(a[0])]),
            _ => unreachable!("{operation:?} has a plain opcode or a special case"),
        };
        [one_vector; 2]
    }

    /// Operations that do not need all their operands as vectors.
    fn special_case(&mut self, operation: Arithmetic, ty: Type, operands: &[Id]) -> Option<Reg> {
        let code = self.code;
        let as_condition = |id: Id| match (&code[id].op, &*code[id].operands) {
            (Op::Arithmetic(Select, _), &[condition, one, zero])
                if [one, zero].map(|it| code.constant(it)) == [Some(1), Some(0)] =>
            {
                Some(condition)
            }
            _ => None,
        };
        Some(match (operation, ty) {
            (Xor, Type::Bool) if code.constant(operands[1]) == Some(1) => {
                let condition = self.vector(operands[0]);
                self.not(condition)
            }
            (Add, Type::B32) => {
                let [condition, value] = [as_condition(operands[1])?, operands[0]].map(|id| self.vector(id));
                self.plus_one_where(condition, value)
            }
            (TestBit, _) if code[operands[0]].is_uniform && code[operands[1]].op == Op::LaneId => {
                let mask = self.scalar(operands[0]);
                self.current_bits(mask).1
            }
            (TestBit, _) => {
                let number = self.vector(operands[1]);
                let dword =
                    if ty == Type::B64 { self.dword_with_bit(operands[0], number) } else { self.vector(operands[0]) };
                let count = self.with_constant(AND, number, 31);
                let shifted = self.binary(SHIFT_RIGHT_32, dword, count);
                self.has_bit(shifted, 1)
            }
            _ => return None,
        })
    }

    /// The half of a uniform mask of 64 bits that has a lane's bit.
    fn dword_with_bit(&mut self, mask: Id, number: Reg) -> Reg {
        let low = self.scalar(mask);
        let high = self.machine.update(Shr_rm64_imm8, low, args![Operand::Byte(32)]);
        let ([low, high], is_high) =
            ([low, high].map(|dword| self.broadcast(dword, Type::B32)), self.has_bit(number, 32));
        self.choose(is_high, high, low)
    }

    fn shift(&mut self, operation: Arithmetic, ty: Type, value: [Reg; 2], count: Id) -> [Reg; 2] {
        let (by_vector, by_constant) = match operation {
            ShiftLeft => ([SHIFT_LEFT_32, SHIFT_LEFT_64], [SHIFT_LEFT_32_BY, SHIFT_LEFT_64_BY]),
            ShiftRight => ([SHIFT_RIGHT_32, SHIFT_RIGHT_64], [SHIFT_RIGHT_32_BY, SHIFT_RIGHT_64_BY]),
            _ => ([SHIFT_RIGHT_SIGNED_32; 2], [SHIFT_RIGHT_SIGNED_32_BY; 2]),
        };
        if let Some(count) = self.code.constant(count) {
            let count = (count % u64::from(ty.bits())) as u8;
            return self.for_each_half(ty, |this, half, wide| this.op(by_constant[wide], args![value[half], count]));
        }
        let (counts, limit) =
            (self.wide(count), self.constant(|at| if ty == Type::B64 { [63, 0][at % 2] } else { 31 }));
        self.for_each_half(ty, |this, half, wide| {
            let count = this.binary(AND, counts[half], limit);
            this.binary(by_vector[wide], value[half], count)
        })
    }

    fn multiply_high(&mut self, opcode: Opcode, a: Reg, b: Reg) -> Reg {
        let [odd_a, odd_b] = [a, b].map(|value| self.op(SHIFT_RIGHT_64_BY, args![value, 32]));
        let (even, odd) = (self.binary(opcode, a, b), self.binary(opcode, odd_a, odd_b));
        let high_dwords = self.op(SHUFFLE_TWO, args![even, odd, ODDS]);
        self.op(SHUFFLE_ONE, args![high_dwords, SWAP_MIDDLE])
    }

    /// Looks up each nibble in a table, and adds the bytes of each lane.
    fn count_ones(&mut self, value: Reg) -> Reg {
        let table =
            self.constant(|at| u32::from_le_bytes([0, 1, 2, 3].map(|byte| (at % 4 * 4 + byte).count_ones() as u8)));
        let shifted = self.op(SHIFT_RIGHT_32_BY, args![value, 4]);
        let [low, high] = [value, shifted].map(|nibbles| {
            let nibbles = self.with_constant(AND, nibbles, 0x0f0f_0f0f);
            self.binary(SHUFFLE_BYTES, table, nibbles)
        });
        let bytes = self.binary(ADD_32, low, high);
        let words = self.with_constant(MULTIPLY_ADD_BYTES, bytes, 0x0101_0101);
        self.with_constant(MULTIPLY_ADD_WORDS, words, 0x0001_0001)
    }

    fn leading_zeros(&mut self, value: Reg) -> Reg {
        if self.has_avx512() {
            return self.machine.compute(EVEX_Vplzcntd_zmm_k1z_zmmm512b32, View::Zmm, args![anywhere(value)]);
        }
        let smeared = [1, 2, 4, 8, 16].into_iter().fold(value, |bits, by: u8| {
            let shifted = self.op(SHIFT_RIGHT_32_BY, args![bits, by]);
            self.binary(OR, bits, shifted)
        });
        let zeros = self.with_constant(XOR, smeared, u32::MAX);
        self.count_ones(zeros)
    }

    fn pick_bytes(&mut self, value: Reg, selectors: Id) -> Reg {
        const MEANINGFUL: u32 = 0x8383_8383;
        // The host numbers the bytes of four lanes together.
        let first_byte = |at: usize| at as u32 % 4 * 0x0404_0404;
        let indices = match self.code.constant(selectors) {
            Some(selectors) => self.constant(|at| selectors as u32 & MEANINGFUL | first_byte(at)),
            None => {
                let (selectors, first_bytes) = (self.vector(selectors), self.constant(first_byte));
                let selectors = self.with_constant(AND, selectors, MEANINGFUL);
                self.binary(OR, selectors, first_bytes)
            }
        };
        self.binary(SHUFFLE_BYTES, value, indices)
    }

    /// Widens the even and the odd bytes to words, which the host can multiply and add in pairs.
    fn dot_bytes(&mut self, sources: [Reg; 2], signed: [bool; 2]) -> Reg {
        let [a, b] = [0, 1].map(|at| {
            let shift = if signed[at] { SHIFT_RIGHT_SIGNED_16_BY } else { SHIFT_RIGHT_16_BY };
            let even = self.op(SHIFT_LEFT_16_BY, args![sources[at], 8]);
            [even, sources[at]].map(|words| self.op(shift, args![words, 8]))
        });
        let [even, odd] = [0, 1].map(|parity| self.binary(MULTIPLY_ADD_WORDS, a[parity], b[parity]));
        self.binary(ADD_32, even, odd)
    }

    fn multiply_add(&mut self, ty: Type, a: [Reg; 2], b: [Reg; 2], c: [Reg; 2]) -> [Reg; 2] {
        let sum = self.for_each_half(ty, |this, half, wide| {
            this.machine.update(
                this.code_of([FMA_SINGLE, FMA_DOUBLE][wide]),
                c[half],
                args![a[half], anywhere(b[half])],
            )
        });
        if self.source.caution.allows(Assumption::NoNans) {
            return sum;
        }
        // A NaN in the product comes before one in the addend.
        let product = self.for_each_half(ty, |this, half, wide| {
            this.binary([MULTIPLY_SINGLE, MULTIPLY_DOUBLE][wide], a[half], b[half])
        });
        let is_nan = self.compare_floats(Predicate::Unordered, ty, product, product);
        if ty == Type::B64 {
            self.choose_wide(is_nan, product, sum)
        } else {
            [self.choose(is_nan, product[0], sum[0]); 2]
        }
    }

    /// The low word of each lane, packed into half a vector.
    pub(super) fn narrow_to_words(&mut self, value: Reg) -> Reg {
        if self.has_avx512() {
            return self.machine.compute(EVEX_Vpmovdw_ymmm256_k1z_zmm, View::Ymm, args![value]);
        }
        let low_words = self.constant(|at| [0x0504_0100, 0x0d0c_0908][at % 2]);
        let in_each_half = self.binary(SHUFFLE_BYTES, value, low_words);
        self.swap_middle_qwords(in_each_half).viewed(View::Xmm)
    }

    /// With AVX2, this changes between the order of lanes in a vector of dwords and that in two of qwords.
    fn swap_middle_qwords(&mut self, value: Reg) -> Reg {
        if self.has_avx512() {
            value
        } else {
            self.machine.compute(VEX_Vpermq_ymm_ymmm256_imm8, View::Ymm, args![anywhere(value), SWAP_MIDDLE])
        }
    }

    fn convert_to_wide(&mut self, opcode: Opcode, value: Reg) -> [Reg; 2] {
        let (value, view) = (self.swap_middle_qwords(value), self.half_view());
        [value.viewed(view), self.op_into(view, EXTRACT_HALF, args![value, 1])].map(|half| self.op(opcode, args![half]))
    }

    fn convert_from_wide(&mut self, opcode: Opcode, wide: [Reg; 2]) -> Reg {
        let [first, second] = wide.map(|half| self.op_into(self.half_view(), opcode, args![anywhere(half)]));
        let both = self.op(INSERT_HALF, args![first.viewed(self.vector_view()), second, 1]);
        self.swap_middle_qwords(both)
    }
}
