//! The vector operations from which all others are built, for AVX2 and for AVX-512.
//!
//! With AVX-512 a condition is a mask register. With AVX2 it is a vector whose lanes are all ones or zero.
//!
//! A value of 64 bits takes two host vectors. With AVX-512 they hold the first and the last eight lanes. With AVX2 they
//! hold lanes 0, 1, 4, 5 and 2, 3, 6, 7, which is the order that its cheap shuffles give.

use iced_x86::Code::*;
use wavetap_isa::Predicate;

use super::opcodes::*;
use super::{Selector, anywhere, home_of};
use crate::backend::x86::assembler::Operand::Dword;
use crate::backend::x86::machine::{Address, Arg, Home, Reg, View, args};
use crate::backend::x86::runtime::LANE;
use crate::ir::{Arithmetic, Id, Op, Storage, Type};
use crate::state::{Lanes, Slot, Tier};

/// For `vshufps`: the even or the odd dwords of both operands.
pub(super) const EVENS: u8 = 0b10_00_10_00;
pub(super) const ODDS: u8 = 0b11_01_11_01;
/// Swaps the middle two of four elements.
pub(super) const SWAP_MIDDLE: u8 = 0b11_01_10_00;

impl Selector<'_> {
    pub(super) fn has_avx512(&self) -> bool {
        self.target.tier == Tier::Avx512
    }

    pub(super) fn vector_view(&self) -> View {
        if self.has_avx512() { View::Zmm } else { View::Ymm }
    }

    pub(super) fn half_view(&self) -> View {
        if self.has_avx512() { View::Ymm } else { View::Xmm }
    }

    fn condition_view(&self) -> View {
        if self.has_avx512() { View::Mask } else { View::Ymm }
    }

    pub(super) fn code_of(&self, opcode: Opcode) -> iced_x86::Code {
        opcode.0[usize::from(self.has_avx512())]
    }

    /// An instruction that gives a whole vector.
    pub(super) fn op(&mut self, opcode: Opcode, sources: &[Arg]) -> Reg {
        self.op_into(self.vector_view(), opcode, sources)
    }

    pub(super) fn op_into(&mut self, view: View, opcode: Opcode, sources: &[Arg]) -> Reg {
        self.machine.compute(self.code_of(opcode), view, sources)
    }

    pub(super) fn binary(&mut self, opcode: Opcode, a: Reg, b: Reg) -> Reg {
        self.op(opcode, args![a, anywhere(b)])
    }

    pub(super) fn with_constant(&mut self, opcode: Opcode, a: Reg, bits: u32) -> Reg {
        let constant = self.constant(|_| bits);
        self.binary(opcode, a, constant)
    }

    /// A vector with this dword in each position.
    pub(super) fn constant(&mut self, dword: impl Fn(usize) -> u32) -> Reg {
        let dwords: [u32; 16] = std::array::from_fn(|at| dword(at % self.width));
        let (memory, view) = (self.assembler.constant(&dwords[..self.width]), self.vector_view());
        *self.constants.entry(memory.offset).or_insert_with(|| self.machine.at_home(view, Home::Memory(memory)))
    }

    /// A condition that depends on the position in the vector.
    pub(super) fn constant_condition(&mut self, holds: impl Fn(usize) -> bool) -> Reg {
        if !self.has_avx512() {
            return self.constant(|at| u32::from(holds(at)).wrapping_neg());
        }
        let memory = self.assembler.constant(&[(0..self.width).map(|at| u32::from(holds(at)) << at).sum()]);
        self.machine.at_home(View::Mask, Home::Memory(memory))
    }

    pub(super) fn lane_table(&mut self, table: &Lanes) -> Reg {
        let table = &table[..self.code.lanes];
        if table.chunks(self.width).all(|vector| vector == &table[..self.width]) {
            return self.constant(|at| table[at]);
        }
        let memory = self.assembler.constant(table);
        let start = self.machine.compute(Lea_r64_m, View::Qword, args![memory]);
        self.op(LOAD, args![Address::at(start, 0).indexed(LANE, 4)])
    }

    /// A general register's value in every lane.
    pub(super) fn broadcast(&mut self, scalar: Reg, ty: Type) -> Reg {
        match (ty, self.has_avx512()) {
            (Type::Bool, _) => {
                let bits = self.machine.update(Neg_rm32, scalar, &[]);
                self.condition_of_bits(bits)
            }
            (Type::B64, true) => self.machine.compute(EVEX_Vpbroadcastq_zmm_k1z_r64, View::Zmm, args![scalar]),
            (_, true) => {
                self.machine.compute(EVEX_Vpbroadcastd_zmm_k1z_r32, View::Zmm, args![scalar.viewed(View::Dword)])
            }
            (Type::B64, false) => {
                let first = self.op_into(View::Xmm, FROM_QWORD, args![anywhere(scalar)]);
                self.op(BROADCAST_64, args![first])
            }
            (_, false) => {
                let first = self.op_into(View::Xmm, FROM_DWORD, args![anywhere(scalar.viewed(View::Dword))]);
                self.op(BROADCAST_32, args![first])
            }
        }
    }

    /// The first lane's value in a general register.
    pub(super) fn first_lane(&mut self, vector: Reg, ty: Type) -> Reg {
        match ty {
            Type::Bool => {
                let bits = self.bits_of(vector);
                self.machine.update(And_rm32_imm32, bits, args![Dword(1)])
            }
            Type::B64 => self.op_into(View::Qword, TO_QWORD, args![vector.viewed(View::Xmm)]),
            _ => self.op_into(View::Dword, TO_DWORD, args![vector.viewed(View::Xmm)]),
        }
    }

    /// The condition that the low bits of a general register give.
    fn condition_of_bits(&mut self, bits: Reg) -> Reg {
        if self.has_avx512() {
            return self.machine.compute(VEX_Kmovw_kr_r32, View::Mask, args![bits.viewed(View::Dword)]);
        }
        let (all, own) = (self.broadcast(bits, Type::B32), self.constant(|at| 1 << at));
        let masked = self.binary(AND, all, own);
        self.binary(EQUAL_32, masked, own)
    }

    /// The way back.
    pub(super) fn bits_of(&mut self, condition: Reg) -> Reg {
        self.machine.compute(
            if self.has_avx512() { VEX_Kmovw_r32_kr } else { VEX_Vmovmskps_r32_ymm },
            View::Dword,
            args![condition],
        )
    }

    /// The bits of a lane mask from the current lanes on, and the same as a condition.
    pub(super) fn current_bits(&mut self, mask: Reg) -> (Reg, Reg) {
        let bits =
            self.machine.compute(VEX_Shrx_r64_rm64_r64, View::Qword, args![anywhere(mask.viewed(View::Qword)), LANE]);
        (bits.viewed(View::Dword), self.condition_of_bits(bits))
    }

    /// The active ones of the current lanes. Nothing if all are.
    pub(super) fn active(&mut self) -> Option<Reg> {
        self.active_with_bits().map(|(_, condition)| condition)
    }

    pub(super) fn active_with_bits(&mut self) -> Option<(Reg, Reg)> {
        if self.active.is_none() && self.target.is_loop && !self.source.is_full {
            let exec = self.machine.at_home(View::Qword, Home::Memory(home_of(Storage::Scalar(Slot::EXEC), 0)));
            self.active = Some(self.current_bits(exec));
        }
        self.active
    }

    pub(super) fn logic(&mut self, operation: Arithmetic, a: Reg, b: Reg) -> Reg {
        let (on_vectors, on_masks) = match operation {
            Arithmetic::And => (AND, VEX_Kandw_kr_kr_kr),
            Arithmetic::Or => (OR, VEX_Korw_kr_kr_kr),
            _ => (XOR, VEX_Kxorw_kr_kr_kr),
        };
        if a.view == View::Mask {
            self.machine.compute(on_masks, View::Mask, args![a, b])
        } else {
            self.binary(on_vectors, a, b)
        }
    }

    pub(super) fn not(&mut self, condition: Reg) -> Reg {
        match self.has_avx512() {
            true => self.machine.compute(VEX_Knotw_kr_kr, View::Mask, args![condition]),
            false => self.with_constant(XOR, condition, u32::MAX),
        }
    }

    pub(super) fn choose(&mut self, condition: Reg, if_true: Reg, if_false: Reg) -> Reg {
        if !self.has_avx512() {
            return self.machine.compute(
                VEX_Vblendvps_ymm_ymm_ymmm256_ymm,
                View::Ymm,
                args![if_false, anywhere(if_true), condition],
            );
        }
        let result =
            self.machine.compute(EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32, View::Zmm, args![if_false, anywhere(if_true)]);
        self.machine.mask_last(Some(condition));
        result
    }

    pub(super) fn choose_wide(&mut self, condition: Reg, if_true: [Reg; 2], if_false: [Reg; 2]) -> [Reg; 2] {
        if !self.has_avx512() {
            return [(0, INTERLEAVE_LOW_32), (1, INTERLEAVE_HIGH_32)].map(|(half, interleave)| {
                let condition = self.binary(interleave, condition, condition);
                self.choose(condition, if_true[half], if_false[half])
            });
        }
        let conditions = [condition, self.machine.compute(VEX_Kshiftrw_kr_kr_imm8, View::Mask, args![condition, 8])];
        [0, 1].map(|half| {
            let result = self.machine.compute(
                EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64,
                View::Zmm,
                args![if_false[half], anywhere(if_true[half])],
            );
            self.machine.mask_last(Some(conditions[half]));
            result
        })
    }

    /// `opcodes` are for 32 and for 64 bits.
    pub(super) fn compare(
        &mut self,
        opcodes: [Opcode; 2],
        ty: Type,
        a: [Reg; 2],
        b: [Reg; 2],
        predicate: Option<u8>,
    ) -> Reg {
        let mut of_half = |half: usize| {
            let sources: Vec<Arg> =
                [a[half].into(), anywhere(b[half])].into_iter().chain(predicate.map(Arg::from)).collect();
            self.op_into(self.condition_view(), opcodes[usize::from(ty == Type::B64)], &sources)
        };
        if ty != Type::B64 {
            return of_half(0);
        }
        let (first, second) = (of_half(0), of_half(1));
        match self.has_avx512() {
            true => self.machine.compute(VEX_Kunpckbw_kr_kr_kr, View::Mask, args![second, first]),
            false => self.op(SHUFFLE_TWO, args![first, second, EVENS]),
        }
    }

    pub(super) fn compare_floats(&mut self, predicate: Predicate, ty: Type, a: [Reg; 2], b: [Reg; 2]) -> Reg {
        /// The immediate of `vcmpps` for each predicate, in the order of their values.
        const IMMEDIATES: [u8; 16] = [11, 1, 0, 2, 14, 12, 13, 7, 3, 9, 8, 10, 6, 4, 5, 15];
        self.compare([COMPARE_SINGLE, COMPARE_DOUBLE], ty, a, b, Some(IMMEDIATES[predicate as usize]))
    }

    pub(super) fn equal(&mut self, a: Reg, b: Reg) -> Reg {
        self.compare([EQUAL_32; 2], Type::B32, [a; 2], [b; 2], None)
    }

    pub(super) fn unequal(&mut self, a: Reg, b: Reg) -> Reg {
        const NOT_EQUAL: u8 = 4;
        if self.has_avx512() {
            return self.machine.compute(
                EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8,
                View::Mask,
                args![a, anywhere(b), NOT_EQUAL],
            );
        }
        let equal = self.equal(a, b);
        self.not(equal)
    }

    /// Whether `a >= b`, without a sign.
    pub(super) fn not_below(&mut self, a: Reg, b: Reg) -> Reg {
        const NOT_LESS: u8 = 5;
        if self.has_avx512() {
            return self.machine.compute(
                EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
                View::Mask,
                args![a, anywhere(b), NOT_LESS],
            );
        }
        let larger = self.binary(MAX, a, b);
        self.equal(larger, a)
    }

    pub(super) fn below(&mut self, a: Reg, b: Reg) -> Reg {
        const LESS: u8 = 1;
        if self.has_avx512() {
            return self.machine.compute(
                EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8,
                View::Mask,
                args![a, anywhere(b), LESS],
            );
        }
        let not_below = self.not_below(a, b);
        self.not(not_below)
    }

    /// Whether a value has its one bit `bit` set.
    pub(super) fn has_bit(&mut self, value: Reg, bit: u32) -> Reg {
        let bit = self.constant(|_| bit);
        if self.has_avx512() {
            return self.machine.compute(EVEX_Vptestmd_kr_k1_zmm_zmmm512b32, View::Mask, args![value, anywhere(bit)]);
        }
        let masked = self.binary(AND, value, bit);
        self.equal(masked, bit)
    }

    /// `value` plus one where a condition holds.
    pub(super) fn plus_one_where(&mut self, condition: Reg, value: Reg) -> Reg {
        if !self.has_avx512() {
            return self.binary(SUBTRACT_32, value, condition);
        }
        let one = self.constant(|_| 1);
        let result = self.machine.update(self.code_of(ADD_32), value, args![value, anywhere(one)]);
        self.machine.mask_last(Some(condition));
        result
    }

    /// AVX-512 only: for each position, the dword that `index` names among those of two vectors.
    fn permute_two(&mut self, [a, b]: [Reg; 2], index: impl Fn(usize) -> usize) -> Reg {
        let indices = self.constant(|at| index(at) as u32);
        self.machine.update(EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32, indices, args![a, anywhere(b)])
    }

    /// Values of 64 bits from their low and their high dwords.
    pub(super) fn pack(&mut self, low: Reg, high: Reg) -> [Reg; 2] {
        match self.has_avx512() {
            true => [0, 8].map(|first| self.permute_two([low, high], |at| first + at / 2 + at % 2 * 16)),
            false => [INTERLEAVE_LOW_32, INTERLEAVE_HIGH_32].map(|interleave| self.binary(interleave, low, high)),
        }
    }

    /// The way back, for dword 0 or 1.
    pub(super) fn unpack(&mut self, wide: [Reg; 2], dword: usize) -> Reg {
        match self.has_avx512() {
            true => self.permute_two(wide, |at| 2 * at + dword),
            false => self.op(SHUFFLE_TWO, args![wide[0], anywhere(wide[1]), [EVENS, ODDS][dword]]),
        }
    }

    /// Transposes the four dwords of each 128 bits among four vectors.
    pub(super) fn transpose(&mut self, [a, b, c, d]: [Reg; 4]) -> [Reg; 4] {
        let [low_ab, low_cd] = [(a, b), (c, d)].map(|(x, y)| self.binary(INTERLEAVE_LOW_32, x, y));
        let [high_ab, high_cd] = [(a, b), (c, d)].map(|(x, y)| self.binary(INTERLEAVE_HIGH_32, x, y));
        let pairs = [
            (INTERLEAVE_LOW_64, low_ab, low_cd),
            (INTERLEAVE_HIGH_64, low_ab, low_cd),
            (INTERLEAVE_LOW_64, high_ab, high_cd),
            (INTERLEAVE_HIGH_64, high_ab, high_cd),
        ];
        pairs.map(|(interleave, x, y)| self.binary(interleave, x, y))
    }

    /// The value of lane `from`, which lies in the same aligned group of `reach` lanes.
    pub(super) fn shuffle(&mut self, value: Id, from: Id, reach: usize) -> Reg {
        let from = self.vector(from);
        let (Op::Get(storage), true) = (&self.code[value].op, reach > self.width && !self.code[value].is_uniform)
        else {
            let value = self.vector(value);
            return self.binary(PERMUTE, from, value);
        };
        // The partition has left such a value in memory, where all the vectors of the group are at hand.
        let lane = self.machine.compute(Mov_r64_rm64, View::Qword, args![LANE]);
        let first_lane =
            self.machine.update(And_rm32_imm32, lane.viewed(View::Dword), args![Dword(!(reach as u32 - 1))]);
        let home = home_of(*storage, self.code.lanes);
        let group = Address::at(home.base, home.offset as usize).indexed(first_lane, 4);
        let mut candidates: Vec<_> = (0..reach)
            .step_by(self.width)
            .map(|lane| self.op(PERMUTE, args![from, group.plus(4 * lane as i32)]))
            .collect();
        for bit in (self.width.ilog2()..reach.ilog2()).map(|power| 1 << power) {
            let is_later = self.has_bit(from, bit);
            candidates = candidates.chunks(2).map(|pair| self.choose(is_later, pair[1], pair[0])).collect();
        }
        candidates[0]
    }
}
