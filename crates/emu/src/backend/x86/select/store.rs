//! Stores and atomic sums, once their addresses have been checked. Of lanes with the same address, the highest wins.

use std::mem::offset_of;

use iced_x86::Code::*;

use super::Selector;
use super::load::is_contiguous;
use super::locate::{Distances, Located};
use super::opcodes::*;
use crate::backend::profile::Route;
use crate::backend::x86::assembler::{Memory, Operand};
use crate::backend::x86::machine::{Address, Reg, View, args};
use crate::backend::x86::runtime::{FRAME, Frame, HostVector};
use crate::ir::{Access, Arithmetic, Node};
use crate::state::Window;

/// A loop that stores the lanes which have been staged in the frame.
pub(in crate::backend::x86) struct ScatterLoop {
    pub(in crate::backend::x86) size: usize,
    pub(in crate::backend::x86) write: Write,
}

/// What a lane does with its dwords.
#[derive(Clone, Copy)]
pub(in crate::backend::x86) enum Write {
    Store {
        dword_stride: usize,
    },
    /// Other threads can reach global memory, but not LDS.
    Add {
        is_locked: bool,
    },
}

impl Selector<'_> {
    pub(super) fn store(&mut self, node: &Node, access: &Access) {
        let located = self.locate(node, access);
        let dwords: Vec<_> = node.operands[access.address_operands()..].iter().map(|&id| self.vector(id)).collect();
        let mask = self.begin_writing(&located);
        let has_rows = located.dword_stride != 4 || access.size == 4;
        let follows = |size| matches!(&located.distances, Distances::Known(pattern) if is_contiguous(pattern, size));
        match (access.size, mask) {
            (4.., _) if has_rows && follows(4) => {
                for (&dword, number) in dwords.iter().zip(0..) {
                    self.store_vector(located.origin.plus(number * located.dword_stride as i32), dword, mask);
                }
            }
            (1 | 2, _) if self.has_avx512() && follows(access.size) => {
                let narrowing =
                    if access.size == 1 { EVEX_Vpmovdb_xmmm128_k1z_zmm } else { EVEX_Vpmovdw_ymmm256_k1z_zmm };
                self.machine.effect(narrowing, args![located.origin, dwords[0]]);
                self.machine.mask_last(mask);
            }
            (2, None) if follows(2) => {
                let words = self.narrow_to_words(dwords[0]);
                self.machine.effect(self.code_of(STORE_128), args![located.origin, words]);
            }
            (8 | 16, None) if self.has_avx512() && !has_rows && follows(access.size) => {
                for (vector, number) in self.interleave_dwords(&dwords).into_iter().zip(0..) {
                    self.store_vector(located.origin.plus(64 * number), vector, None);
                }
            }
            (1 | 2 | 4, None) => self.store_each_lane(&located, access.size, &dwords),
            (8 | 16, None) if !has_rows => self.store_each_lane(&located, access.size, &dwords),
            _ => {
                let write = Write::Store { dword_stride: located.dword_stride };
                self.stage_for_loop(&located, ScatterLoop { size: access.size.into(), write }, &dwords, mask);
            }
        }
    }

    /// Records that memory changes, and gives the lanes that write unless all do.
    fn begin_writing(&mut self, located: &Located) -> Option<Reg> {
        if located.route == Route::Global {
            self.machine.effect(Mov_rm8_imm8, args![Memory::at(FRAME, offset_of!(Frame, has_stored)), 1]);
        }
        match (self.active(), located.in_range) {
            (Some(active), Some(in_range)) => Some(self.logic(Arithmetic::And, active, in_range)),
            (active, in_range) => active.or(in_range),
        }
    }

    /// An atomic must be aligned both in the guest's memory and in the host's.
    pub(super) fn check_alignment(&mut self, node: &Node, access: &Access) {
        let (located, low_bits) = (self.locate(node, access), u32::from(access.size) - 1);
        let [start, _, _, host] = Window::FIELDS.map(|field| located.window.plus(field as i32));
        let origin = self.machine.compute(Lea_r32_m, View::Dword, args![located.origin]);
        let all =
            [start, host].into_iter().fold(origin, |bits, field| self.machine.update(Or_r32_rm32, bits, args![field]));
        let is_skewed =
            matches!(&located.distances, Distances::Known(pattern) if pattern.iter().any(|it| it & low_bits != 0));
        self.machine.compare(Test_rm32_imm32, args![all, Operand::Dword(low_bits)]);
        self.fail_if(if is_skewed { Jmp_rel32_64 } else { Jne_rel32_64 });
        if let Distances::Computed(distances) = located.distances {
            let (rest, zero) = (self.with_constant(AND, distances, low_bits), self.constant(|_| 0));
            let is_misaligned = self.unequal(rest, zero);
            self.fail_where(is_misaligned);
        }
    }

    /// An atomic sum whose result is not wanted.
    pub(super) fn add_to_memory(&mut self, node: &Node, access: &Access) {
        let (located, term) = (self.locate(node, access), node.operands[access.address_operands()]);
        let mask = self.begin_writing(&located);
        if node.is_uniform {
            let (add, term) = (if access.size == 8 { Add_rm64_r64 } else { Add_rm32_r32 }, self.scalar(term));
            return self.machine.effect(add, args![located.origin, term, Operand::Lock]);
        }
        let term = self.wide(term);
        let dwords = if access.size == 8 { vec![self.unpack(term, 0), self.unpack(term, 1)] } else { vec![term[0]] };
        let write = Write::Add { is_locked: located.route != Route::Lds };
        self.stage_for_loop(&located, ScatterLoop { size: access.size.into(), write }, &dwords, mask);
    }

    fn store_vector(&mut self, address: Address, value: Reg, mask: Option<Reg>) {
        match mask {
            Some(mask) if !self.has_avx512() => {
                self.machine.effect(VEX_Vpmaskmovd_m256_ymm_ymm, args![address, mask, value])
            }
            _ => {
                self.machine.effect(self.code_of(STORE), args![address, value]);
                self.machine.mask_last(mask);
            }
        }
    }

    /// AVX-512 only: from one vector for each dword, to vectors that hold each lane's dwords together.
    fn interleave_dwords(&mut self, dwords: &[Reg]) -> Vec<Reg> {
        if dwords.len() == 1 {
            return dwords.to_vec();
        }
        let [even, odd] = [0, 1]
            .map(|parity| self.interleave_dwords(&dwords.iter().copied().skip(parity).step_by(2).collect::<Vec<_>>()));
        even.into_iter().zip(odd).flat_map(|(even, odd)| self.pack(even, odd)).collect()
    }

    fn store_each_lane(&mut self, located: &Located, size: u8, dwords: &[Reg]) {
        self.stage_distances(located);
        // Afterwards, each 128 bits of these hold all the bytes of four lanes, two lanes or one.
        let vectors: Vec<Reg> = match *dwords {
            [low, high] => {
                [INTERLEAVE_LOW_32, INTERLEAVE_HIGH_32].map(|interleave| self.binary(interleave, low, high)).into()
            }
            [a, b, c, d] => self.transpose([a, b, c, d]).into(),
            _ => dwords.to_vec(),
        };
        let lanes_in_each = 4 / vectors.len();
        for quarter in 0..self.width / 4 {
            for (number, &vector) in vectors.iter().enumerate() {
                let piece = if quarter == 0 {
                    vector.viewed(View::Xmm)
                } else {
                    self.op_into(View::Xmm, EXTRACT_128, args![vector, quarter as u8])
                };
                for within in 0..lanes_in_each as u8 {
                    let address =
                        self.lane_address(located, 4 * quarter + number * lanes_in_each + usize::from(within));
                    match (size, within) {
                        (16, _) => self.machine.effect(self.code_of(STORE_128), args![address, piece]),
                        (8, 0) => self.machine.effect(self.code_of(TO_QWORD), args![address, piece]),
                        (8, _) => self.machine.effect(self.code_of(STORE_HIGH_64), args![address, piece]),
                        (4, 0) => self.machine.effect(self.code_of(TO_DWORD), args![address, piece]),
                        _ => {
                            let extract = [EXTRACT_8, EXTRACT_16, EXTRACT_32][usize::from(size / 2)];
                            self.machine.effect(self.code_of(extract), args![address, piece, within * (4 / size)]);
                        }
                    }
                }
            }
        }
    }

    fn stage_for_loop(&mut self, located: &Located, scatter: ScatterLoop, dwords: &[Reg], mask: Option<Reg>) {
        let distances = match &located.distances {
            Distances::Known(pattern) => self.constant(|lane| pattern[lane]),
            Distances::Computed(distances) => *distances,
        };
        self.store_vector(Address::at(FRAME, offset_of!(Frame, staged_offsets)), distances, None);
        for (number, &dword) in dwords.iter().enumerate() {
            self.store_vector(
                Address::at(FRAME, offset_of!(Frame, staged_dwords) + number * size_of::<HostVector>()),
                dword,
                None,
            );
        }
        let mask = mask.unwrap_or_else(|| self.constant_condition(|_| true));
        let (bits, pointer) = (self.bits_of(mask), self.machine.compute(Lea_r64_m, View::Qword, args![located.origin]));
        self.machine.effect(Mov_rm32_r32, args![Memory::at(FRAME, offset_of!(Frame, staged_mask)), bits]);
        self.machine.effect(Mov_rm64_r64, args![Memory::at(FRAME, offset_of!(Frame, staged_pointer)), pointer]);
        self.scatter_loop = Some(scatter);
    }
}
