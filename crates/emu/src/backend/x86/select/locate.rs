//! From guest addresses to host addresses, with the guards that keep every access inside its window.
//!
//! Accesses that differ only in their constant offsets form a group, which is checked once.

use std::mem::offset_of;
use std::rc::Rc;

use iced_x86::Code::*;
use wavetap_isa::Direction;

use super::load::over_read;
use super::opcodes::*;
use super::scalar::Condition;
use super::{Selector, anywhere};
use crate::backend::profile::{Expectation, Profile, Route};
use crate::backend::x86::Assumption;
use crate::backend::x86::assembler::Memory;
use crate::backend::x86::assembler::Operand::{Dword, SignedDword};
use crate::backend::x86::machine::{Address, Home, Reg, View, args};
use crate::backend::x86::runtime::{FRAME, Frame, SITES};
use crate::ir::{Access, AddressSpace, Arithmetic, Id, Node, Operands, Type};
use crate::state::{PRIVATE_APERTURE, RangeCheck, Resource, SHARED_APERTURE, Window};

/// The address operands, the direction, and the offset of an access that is checked by itself.
pub(super) type GroupKey = (Operands, Direction, Option<(i32, u8)>);

/// How far each lane's bytes are from a pointer.
#[derive(Clone)]
pub(super) enum Distances {
    Known(Rc<[u32]>),
    /// A lane that takes no part has zero.
    Computed(Reg),
}

/// Where the lanes of an access are on the host.
#[derive(Clone)]
pub(super) struct Located {
    /// The address that the distances count from.
    pub(super) origin: Address,
    pub(super) distances: Distances,
    /// The lanes that are within the range of their buffer, if not all are.
    pub(super) in_range: Option<Reg>,
    /// The bytes from one dword of a lane to its next.
    pub(super) dword_stride: usize,
    pub(super) route: Route,
    pub(super) window: Memory,
}

/// A guest address in each lane: `base + (high << 32) + low + offset`.
struct Sum {
    base: Option<Reg>,
    high: Option<Id>,
    low: Reg,
    /// The same in a general register, if it is uniform.
    uniform_low: Option<Reg>,
    offset: i32,
    /// `low + offset` is taken modulo 2^32.
    wraps: bool,
    /// How many bytes of a buffer are in range, with a sign.
    limit: Option<Reg>,
    /// The bytes from a lane's address to the end of the group's last access.
    extent: u32,
    window: Memory,
    is_store: bool,
}

pub(super) fn is_native(node: &Node, access: &Access, profile: &Profile) -> bool {
    let Expectation { route, layout, .. } = profile.expectation(node, access);
    match (access.space, route) {
        (AddressSpace::Scalar, _) => access.direction != Direction::Store,
        (AddressSpace::Lds, Route::Lds)
        | (AddressSpace::Global, Route::Global)
        | (AddressSpace::Scratch, Route::Scratch) => true,
        (AddressSpace::Flat, _) => route != Route::Mixed,
        (AddressSpace::Buffer { generation, indexed: false, formatted: false }, _) => {
            layout.is_some_and(|[low, high]| {
                // With one record, a resource that checks its range at all lets something through.
                let resource = Resource::new([low, high | 1], generation);
                match (route, resource.check(false, 0)) {
                    (Route::Global, RangeCheck::Bytes(_)) => resource.is_linear(),
                    (Route::Scratch, RangeCheck::Always) => resource.is_laid_out_as_scratch(profile.lanes()),
                    _ => false,
                }
            })
        }
        _ => false,
    }
}

impl Selector<'_> {
    pub(super) fn fail_if(&mut self, jump: iced_x86::Code) {
        self.guard(Assumption::Patterns, jump);
    }

    pub(super) fn fail_where(&mut self, condition: Reg) {
        self.guard_lanes(Assumption::Patterns, condition);
    }

    /// Where an access is. The first of a group gets the guards.
    pub(super) fn locate(&mut self, node: &Node, access: &Access) -> Located {
        let mut expectation = self.source.profile.expectation(node, access);
        expectation.pattern.take_if(|_| !self.source.caution.allows(Assumption::Patterns));
        let is_buffer = matches!(access.space, AddressSpace::Buffer { .. });
        let is_alone = !self.source.caution.allows(Assumption::Patterns)
            || expectation.route == Route::Scratch
            || is_buffer && expectation.pattern.is_none();
        let key_of = |node: &Node, access: &Access| -> GroupKey {
            let address = node.operands[..access.address_operands()].iter().copied().collect();
            (address, access.direction, is_alone.then_some((access.offset, access.size)))
        };
        let key = key_of(node, access);
        let mut located = self.groups.get(&key).cloned().unwrap_or_else(|| {
            let accesses = self.code.nodes.iter().filter_map(|node| Some((node, node.op.access()?)));
            let members: Vec<_> = accesses
                .filter(|(node, other)| other.space == access.space && key_of(node, other) == key)
                .map(|it| *it.1)
                .collect();
            let located = self.locate_group(node, &members, expectation);
            self.groups.entry(key).or_insert(located).clone()
        });
        located.origin = located.origin.plus(access.offset);
        located
    }

    /// The origin of the result is that of an access with offset zero.
    fn locate_group(
        &mut self,
        node: &Node,
        members: &[Access],
        Expectation { route, layout, pattern }: Expectation,
    ) -> Located {
        let (first, operands) = (members[0], &node.operands[1..]);
        let offset = members.iter().map(|access| access.offset).min().unwrap_or(0);
        let extent =
            members.iter().map(|access| access.offset.abs_diff(offset) + u32::from(access.size)).max().unwrap_or(0);
        let window = match route {
            Route::Lds => Memory::at(FRAME, offset_of!(Frame, lds)),
            Route::Scratch => Memory::at(FRAME, offset_of!(Frame, scratch)),
            _ => Memory::at(SITES, first.site.number() * size_of::<Window>()),
        };
        if first.space == AddressSpace::Scalar {
            let address = self.scalar(operands[0]);
            let origin = Address::at(self.host_address(address, extent, window, first.direction != Direction::Load), 0);
            return Located {
                origin,
                distances: Distances::Known([].into()),
                in_range: None,
                dword_stride: 4,
                route,
                window,
            };
        }
        let low = operands[if first.space == AddressSpace::Lds {
            0
        } else if layout.is_some() {
            4
        } else {
            1
        }];
        let uniform_low = self.code[low].is_uniform.then(|| self.scalar(low));
        let (low, is_store) = (self.vector(low), first.direction != Direction::Load);
        let mut sum = Sum {
            base: None,
            high: None,
            low,
            uniform_low,
            offset,
            wraps: false,
            limit: None,
            extent,
            window,
            is_store,
        };
        self.add_base(&mut sum, first.space, operands, route, layout);
        let dword_stride = if route == Route::Scratch { self.interleave(&mut sum, first) } else { 4 };

        let pattern: Option<Rc<[u32]>> = if sum.uniform_low.is_some() && pattern.is_some() {
            Some(vec![0; self.width].into())
        } else {
            pattern.map(Rc::from)
        };
        let (pointer, distances, in_range) = match pattern {
            Some(pattern) => {
                // LDS has room after its end.
                let is_exact = is_store || route == Route::Lds;
                let beyond = if is_exact {
                    0
                } else {
                    members.iter().map(|it| over_read(&pattern, it.size, dword_stride)).max().unwrap_or(0)
                };
                (self.check_pattern(&sum, &pattern, beyond, route), Distances::Known(pattern), None)
            }
            None => self.check_each_lane(&sum, route),
        };
        Located { origin: Address::at(pointer, 0).plus(-offset), distances, in_range, dword_stride, route, window }
    }

    fn add_base(
        &mut self,
        sum: &mut Sum,
        space: AddressSpace,
        operands: &[Id],
        route: Route,
        layout: Option<[u64; 2]>,
    ) {
        let unless_zero = |id: Id| Some(id).filter(|&id| self.code.constant(id) != Some(0));
        match (space, layout) {
            (AddressSpace::Global, _) => {
                sum.high = unless_zero(operands[2]);
                sum.base = unless_zero(operands[0]).map(|base| self.scalar(base));
            }
            (AddressSpace::Flat, _) if route == Route::Global => sum.high = Some(operands[2]),
            (AddressSpace::Flat, _) => {
                let aperture = if route == Route::Lds { SHARED_APERTURE } else { PRIVATE_APERTURE };
                let (high, expected) = (self.vector(operands[2]), self.constant(|_| (aperture >> 32) as u32));
                let is_elsewhere = self.unequal(high, expected);
                self.fail_where(is_elsewhere);
                sum.base = (route == Route::Scratch).then(|| self.scalar(operands[0]));
            }
            (AddressSpace::Scratch, _) => (sum.base, sum.wraps) = (Some(self.scalar(operands[0])), true),
            (_, Some(layout)) => self.add_resource(sum, operands, layout, route),
            _ => sum.wraps = true,
        }
    }

    fn add_resource(&mut self, sum: &mut Sum, operands: &[Id], layout: [u64; 2], route: Route) {
        let [low, high, scalar_offset] = [0, 1, 2].map(|at| self.scalar(operands[at]).viewed(View::Qword));
        for (half, (expected, bits)) in [low, high].into_iter().zip(layout.into_iter().zip(Resource::LAYOUT_BITS)) {
            let first = bits.trailing_zeros() as u8;
            let found = self.machine.update(Shr_rm64_imm8, half, args![first]).viewed(View::Dword);
            self.machine.compare(Cmp_rm32_imm32, args![found, Dword((expected >> first) as u32)]);
            self.fail_if(Jne_rel32_64);
        }
        let layout_bits = self.machine.at_home(View::Qword, Home::Constant(layout[0]));
        let base = self.machine.update(Xor_r64_rm64, low, args![layout_bits]);
        let records = self.machine.compute(Mov_r32_rm32, View::Dword, args![high.viewed(View::Dword)]);
        (sum.base, sum.wraps) = (Some(self.machine.update(Add_r64_rm64, base, args![scalar_offset])), true);
        if route == Route::Scratch {
            self.machine.compare(Test_rm32_r32, args![records, records]);
            self.fail_if(Je_rel32_64);
        } else {
            sum.limit = Some(self.machine.update(Sub_r64_rm64, records.viewed(View::Qword), args![scalar_offset]));
        }
    }

    /// Turns offsets into each lane's own memory into offsets from the wave's, and gives the distance between dwords.
    fn interleave(&mut self, sum: &mut Sum, access: Access) -> usize {
        let (stride, size) = (4 * self.code.lanes, u32::from(access.size.min(4)));
        let own = self.with_constant(ADD_32, sum.low, sum.offset as u32);
        // An access that straddles two dwords is in two places, and a huge offset would wrap.
        let suspect = if sum.wraps { own } else { self.binary(MAX, own, sum.low) };
        let [too_large, misaligned] =
            [(suspect, 0xff00_0000), (own, size - 1)].map(|(value, bits)| self.with_constant(AND, value, bits));
        let (awkward, zero) = (self.binary(OR, too_large, misaligned), self.constant(|_| 0));
        let is_awkward = self.unequal(awkward, zero);
        self.fail_where(is_awkward);
        let (dwords, within) = (self.with_constant(AND, own, !3), self.with_constant(AND, own, 3));
        let (rows, lanes) = (
            self.op(SHIFT_LEFT_32_BY, args![dwords, self.code.lanes.ilog2() as u8]),
            self.lane_table(&std::array::from_fn(|lane| 4 * lane as u32)),
        );
        let start = self.binary(OR, rows, lanes);
        (sum.low, sum.uniform_low, sum.offset, sum.wraps) = (self.binary(OR, start, within), None, 0, false);
        sum.extent = ((access.dwords() - 1) * stride) as u32 + size;
        stride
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
    fn check_pattern(&mut self, sum: &Sum, pattern: &[u32], beyond: u32, route: Route) -> Reg {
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
    fn host_address(&mut self, address: Reg, bytes: u32, window: Memory, is_store: bool) -> Reg {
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
    fn check_each_lane(&mut self, sum: &Sum, route: Route) -> (Reg, Distances, Option<Reg>) {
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
