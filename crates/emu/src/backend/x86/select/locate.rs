//! Works out the guest addresses of an access, for each address space, and has them checked.
//!
//! Accesses that differ only in their constant offsets form a group, which is checked once.

use std::mem::offset_of;
use std::rc::Rc;

use iced_x86::Code::*;
use wavetap_isa::Direction;

use super::Selector;
use super::bounds::Sum;
use super::load::over_read;
use super::opcodes::*;
use crate::backend::profile::{Expectation, Profile, Route};
use crate::backend::x86::Assumption;
use crate::backend::x86::assembler::Memory;
use crate::backend::x86::assembler::Operand::Dword;
use crate::backend::x86::machine::{Address, Home, Reg, View, args};
use crate::backend::x86::runtime::{FRAME, Frame, SITES};
use crate::ir::{Access, AddressSpace, Id, Node, Operands};
use crate::state::{PRIVATE_APERTURE, RangeCheck, Resource, SHARED_APERTURE, Window};

/// The address space, the address operands, the direction, and the offset of an access that is checked by itself.
pub(super) type GroupKey = (AddressSpace, Operands, Direction, Option<(i32, u8)>);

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

pub(super) fn is_native(node: &Node, access: &Access, profile: &Profile) -> bool {
    let Expectation { route, layout, .. } = profile.expectation(node, access);
    match (access.space, route) {
        // Host code loads each dword of a scalar load by itself.
        (AddressSpace::Scalar, _) => access.direction != Direction::Store && !(access.is_coherent && access.size > 4),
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
            (access.space, address, access.direction, is_alone.then_some((access.offset, access.size)))
        };
        let key = key_of(node, access);
        let mut located = self.groups.get(&key).cloned().unwrap_or_else(|| {
            let accesses = self.code.nodes.iter().filter_map(|node| Some((node, node.op.access()?)));
            let members: Vec<_> = accesses.filter(|(node, other)| key_of(node, other) == key).map(|it| *it.1).collect();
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
        // The part of the address that differs between lanes. `AddressSpace` lists the operands.
        let low = match first.space {
            AddressSpace::Lds => operands[0],
            AddressSpace::Buffer { .. } => operands[4],
            _ => operands[1],
        };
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
                // A load can read a whole vector of which it needs only the start. LDS has room for that after its end.
                let beyond = if is_store || route == Route::Lds {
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
}
