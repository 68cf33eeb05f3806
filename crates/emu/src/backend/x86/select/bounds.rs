//! The guards that keep every access inside its window, and the host addresses that they give.

use iced_x86::Code::*;

use super::locate::Distances;
use super::opcodes::*;
use super::scalar::Condition;
use super::{Selector, anywhere};
use crate::backend::profile::Route;
use crate::backend::x86::Assumption;
use crate::backend::x86::assembler::Memory;
use crate::backend::x86::assembler::Operand::{Dword, SignedDword};
use crate::backend::x86::machine::{Address, Home, Reg, View, args};
use crate::backend::x86::runtime::FRAME;
use crate::ir::{Arithmetic, Id, Type};
use crate::state::Window;

/// A guest address in each lane: `base + (high << 32) + low + offset`.
pub(super) struct Sum {
    pub(super) base: Option<Reg>,
    pub(super) high: Option<Id>,
    pub(super) low: Reg,
    /// The same in a general register, if it is uniform.
    pub(super) uniform_low: Option<Reg>,
    pub(super) offset: i32,
    /// `low + offset` is taken modulo 2^32.
    pub(super) wraps: bool,
    /// How many bytes of a buffer are in range, with a sign.
    pub(super) limit: Option<Reg>,
    /// The bytes from a lane's address to the end of the group's last access.
    pub(super) extent: u32,
    pub(super) window: Memory,
    pub(super) is_store: bool,
}

impl Selector<'_> {
    pub(super) fn fail_if(&mut self, jump: iced_x86::Code) {
        self.guard(Assumption::Patterns, jump);
    }

    pub(super) fn fail_where(&mut self, condition: Reg) {
        self.guard_lanes(Assumption::Patterns, condition);
    }

    /// The value that all active lanes have, after a guard that they do.
    fn common_value(&mut self, vector: Reg) -> Reg {
        let is_partial = self.active().is_some();
        let of_first = match self.active_with_bits() {
            Some((bits, _)) => {
                let first = self.machine.compute(Tzcnt_r32_rm32, View::Dword, args![bits]);
                let first = self.broadcast(first, Type::B32);
                self.binary(PERMUTE, first, vector)
            }
            None => self.op(BROADCAST_32, args![vector.viewed(View::Xmm)]),
        };
        let differs = self.unequal(of_first, vector);
        self.fail_where(differs);
        self.first_lane(if is_partial { of_first } else { vector }, Type::B32)
    }

    /// Checks that the lanes follow the pattern, and gives the host address that it starts at. `beyond` more bytes may
    /// be read after its end.
    pub(super) fn check_pattern(&mut self, sum: &Sum, pattern: &[u32], beyond: u32, route: Route) -> Reg {
        let farthest = pattern.iter().copied().max().unwrap_or(0);
        let mut low = sum.uniform_low.unwrap_or_else(|| {
            let distances = self.constant(|at| pattern[at]);
            let starts = if farthest == 0 { sum.low } else { self.binary(SUBTRACT_32, sum.low, distances) };
            self.common_value(starts)
        });
        if sum.wraps && sum.offset != 0 {
            low = self.machine.update(Add_rm32_imm32, low, args![Dword(sum.offset as u32)]);
        } else if !sum.wraps && farthest != 0 {
            // The lanes were compared modulo 2^32.
            self.machine.compare(Cmp_rm32_imm32, args![low, Dword(!farthest)]);
            self.fail_if(Ja_rel32_64);
        }
        let (mut address, reach) = (low.viewed(View::Qword), farthest + sum.extent);
        let [_, len, _, host] = Window::FIELDS.map(|field| sum.window.plus(field as i32));
        let end =
            |this: &mut Self| this.machine.compute(Lea_r64_m, View::Qword, args![Address::at(address, reach as usize)]);
        if route == Route::Lds && sum.wraps {
            let end = end(self);
            self.machine.compare(Cmp_r64_rm64, args![end, len]);
            self.fail_if(Ja_rel32_64);
            return self.machine.update(Add_r64_rm64, address, args![host]);
        } else if let Some(limit) = sum.limit {
            let end = end(self);
            self.machine.compare(Cmp_r64_rm64, args![end, limit]);
            self.fail_if(Jg_rel32_64);
        }
        let high = sum.high.map(|high| {
            let high = if self.code[high].is_uniform {
                self.scalar(high)
            } else {
                let lanes = self.vector(high);
                self.common_value(lanes)
            };
            self.machine.update(Shl_rm64_imm8, high.viewed(View::Qword), args![32])
        });
        for term in high.into_iter().chain(sum.base) {
            address = self.machine.update(Add_r64_rm64, address, args![anywhere(term)]);
        }
        if !sum.wraps && sum.offset != 0 {
            address = self.machine.update(Add_rm64_imm32, address, args![SignedDword(sum.offset)]);
        }
        self.host_address(address, reach + beyond, sum.window, sum.is_store)
    }

    /// Checks that `bytes` bytes from a guest address on lie in a window, and gives their host address.
    pub(super) fn host_address(&mut self, address: Reg, bytes: u32, window: Memory, is_store: bool) -> Reg {
        let [start, len, writable, host] = Window::FIELDS.map(|field| window.plus(field as i32));
        let offset = self.machine.update(Sub_r64_rm64, address, args![start]);
        // The second comparison alone would let a huge offset wrap around.
        let end = self.machine.compute(Lea_r64_m, View::Qword, args![Address::at(offset, bytes as usize)]);
        self.machine.compare(Test_rm64_r64, args![offset, offset]);
        self.fail_if(Js_rel32_64);
        self.machine.compare(Cmp_r64_rm64, args![end, if is_store { writable } else { len }]);
        self.fail_if(Ja_rel32_64);
        self.machine.update(Add_r64_rm64, offset, args![host])
    }

    /// How many offsets leave room for `extent` bytes in `len`, which has a sign. At most `u32::MAX`.
    fn valid_offsets(&mut self, len: Reg, extent: u32) -> Reg {
        let [zero, most] = [0, u32::MAX].map(|bits| self.machine.at_home(View::Qword, Home::Constant(bits.into())));
        let count = self.machine.update(Sub_rm64_imm32, len, args![SignedDword(extent as i32 - 1)]);
        self.machine.compare(Cmp_r64_rm64, args![count, zero]);
        let count = self.move_if(Condition::Less, zero, count);
        self.machine.compare(Cmp_r64_rm64, args![count, most]);
        self.move_if(Condition::NotLess, most, count)
    }

    /// Checks that each lane lies in the window. Gives its host address, the lanes' distances from that, and the lanes
    /// that are in the range of their buffer.
    pub(super) fn check_each_lane(&mut self, sum: &Sum, route: Route) -> (Reg, Distances, Option<Reg>) {
        let [start, len, writable, host] = Window::FIELDS.map(|field| sum.window.plus(field as i32));
        let low =
            if sum.wraps && sum.offset != 0 { self.with_constant(ADD_32, sum.low, sum.offset as u32) } else { sum.low };
        let in_range = sum.limit.map(|limit| self.within_buffer(low, limit, sum.extent));
        let (distances, is_far) =
            if route == Route::Lds && sum.wraps { (low, None) } else { self.distances_from(start, low, sum) };
        let len = self.machine.at_home(View::Qword, Home::Memory(if sum.is_store { writable } else { len }));
        let count = self.valid_offsets(len, sum.extent);
        let counts = self.broadcast(count, Type::B32);
        let is_beyond = self.not_below(distances, counts);
        let is_outside = is_far.map_or(is_beyond, |is_far| self.logic(Arithmetic::Or, is_beyond, is_far));
        let fails = in_range.map_or(is_outside, |in_range| self.logic(Arithmetic::And, is_outside, in_range));
        self.fail_where(fails);
        let mut pointer = self.machine.at_home(View::Qword, Home::Memory(host));
        if in_range.is_none() && self.active().is_none() {
            return (pointer, Distances::Computed(distances), None);
        }
        // Lanes that take no part read the start of the window. If that is too small, they read the frame.
        let frame = self.machine.compute(Mov_r64_rm64, View::Qword, args![FRAME]);
        self.machine.compare(Test_rm64_r64, args![count, count]);
        pointer = self.move_if(Condition::Equal, frame, pointer);
        let zero = self.constant(|_| 0);
        (pointer, Distances::Computed(self.choose(is_outside, zero, distances)), in_range)
    }

    fn within_buffer(&mut self, offsets: Reg, limit: Reg, size: u32) -> Reg {
        let [is_inside, starts_inside] = [size, 1].map(|bytes| {
            let count = self.valid_offsets(limit, bytes);
            let counts = self.broadcast(count, Type::B32);
            self.below(offsets, counts)
        });
        if size > 4 {
            // Each dword has a range check of its own.
            let straddles = self.logic(Arithmetic::Xor, is_inside, starts_inside);
            self.fail_where(straddles);
        }
        is_inside
    }

    /// The low dword of each lane's distance from `start`, and the lanes in which the high dword is not zero.
    fn distances_from(&mut self, start: Memory, low: Reg, sum: &Sum) -> (Reg, Option<Reg>) {
        let offset = self.machine.at_home(View::Qword, Home::Constant(if sum.wraps { 0 } else { sum.offset as u64 }));
        let common = sum.base.map_or(offset, |base| self.machine.update(Add_r64_rm64, offset, args![anywhere(base)]));
        let common = self.machine.update(Sub_r64_rm64, common, args![start]);
        let [common_low, common_high] = [common, self.high_dword(common)].map(|dword| self.broadcast(dword, Type::B32));
        let distances = self.binary(ADD_32, common_low, low);
        let carry = self.below(distances, common_low);
        let mut high = self.plus_one_where(carry, common_high);
        if let Some(own) = sum.high.map(|own| self.vector(own)) {
            high = self.binary(ADD_32, high, own);
        }
        let zero = self.constant(|_| 0);
        (distances, Some(self.unequal(high, zero)))
    }
}
