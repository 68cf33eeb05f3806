//! Accesses beyond a buffer or after its end of life.
//!
//! The emulator checks every access against the [`Allocations`](crate::Allocations) anyway, as it does against mapped
//! memory. So these checks cost nothing until one fails.

use std::sync::Arc;

use wavetap_emu::{FaultKind, MemoryAccess, MemorySpace, Wave, lanes_of};
use wavetap_findings::Kind;
use wavetap_isa::Direction;

use crate::allocations::{Allocation, Caller, Span};
use crate::defect::{Address, DefectKey, Place, Problem, kind_of_rule, place_key};
use crate::dispatch::DispatchChecker;

/// Reports a fault, and says whether the wave can go on.
pub(super) fn excuse(dispatch: &DispatchChecker, wave: &Wave, pc: u64, lane: Option<u32>, fault: &FaultKind) -> bool {
    let kind = match *fault {
        FaultKind::Memory { address, size, direction } => {
            let Some(allocation) = dispatch.allocations.nearest(address, dispatch.reach) else { return false };
            let is_live_start = allocation.addresses.contains(&address) && allocation.freed_by().is_none();
            if is_live_start && allocation.addresses.end - address >= size.into() {
                // The buffer is there, but not mapped on this GPU.
                return false;
            } else if is_live_start && is_widened(direction, address, size) {
                if !dispatch.watch.undefined && dispatch.kinds.contains(Kind::OutOfBounds) {
                    dispatch.add_gap(
                        "uses of what aligned loads have read beyond a buffer's end, which need `uninitialized`",
                    );
                }
                return true;
            }
            let kind = report_stray(dispatch, wave, (pc, lane), direction, (address, size), allocation);
            // Where nobody asks for the finding, a GPU would still stop at memory that is not mapped.
            return dispatch.kinds.contains(kind)
                || dispatch.memory.range_at(address.wrapping_add(u64::from(size) - 1)).is_some();
        }
        FaultKind::Lds { offset, limit, direction: Direction::Atomic, .. }
            if offset < limit && dispatch.site(wave, pc, Direction::Atomic).may_be_narrow_atomic =>
        {
            return true;
        }
        FaultKind::Lds { .. } | FaultKind::Scratch { .. } if dispatch.kinds.contains(Kind::OutOfBounds) => {
            Kind::OutOfBounds
        }
        FaultKind::Strict(ref violation) => kind_of_rule(violation.rule()),
        _ => return false,
    };
    let key = DefectKey { kind, place: place_key(wave, pc), detail: 0 };
    dispatch.report(key, || (Problem::Fault(fault.clone()), Place::of(wave, pc, lane)));
    true
}

/// Compilers widen a load as far as its alignment allows, which can be past the end of a buffer. The bytes from there
/// count as uninitialised, so a use of them is still found.
pub(super) fn is_widened(direction: Direction, address: u64, size: u32) -> bool {
    direction == Direction::Load && address.is_multiple_of(size.next_power_of_two().into())
}

fn report_stray(
    dispatch: &DispatchChecker,
    wave: &Wave,
    (pc, lane): (u64, Option<u32>),
    direction: Direction,
    (address, size): (u64, u32),
    allocation: Arc<Allocation>,
) -> Kind {
    let is_stale = allocation.freed_by().is_some() && allocation.addresses.contains(&address);
    let kind = if is_stale { Kind::UseAfterFree } else { Kind::OutOfBounds };
    dispatch.report(DefectKey { kind, place: place_key(wave, pc), detail: 0 }, || {
        let address = Address { space: MemorySpace::Global, address, allocation: Some(allocation) };
        (Problem::Stray { direction, size, address }, Place::of(wave, pc, lane))
    });
    kind
}

/// Other kernels use the range check of a buffer resource on purpose. Triton's compiler turns plain pointers into such
/// resources, and then a negative index loads zero or loses its store with no fault.
pub(super) fn check_underrun(dispatch: &DispatchChecker, wave: &Wave, access: &MemoryAccess, base: u64) {
    let Some(allocation) = dispatch.kernel.is_from_triton.then(|| dispatch.allocations.at(base)).flatten() else {
        return;
    };
    if let Some(lane) = lanes_of(access.lanes).find(|&lane| access.addresses[lane] < allocation.addresses.start) {
        let (place, bytes) = ((access.pc, Some(lane as u32)), (access.addresses[lane], access.size));
        report_stray(dispatch, wave, place, access.direction, bytes, allocation);
    }
}

/// Device variables lie side by side, where the linker has put them. A wave has still run off one if its lanes walk
/// through it at a steady stride, and on into the next.
pub(super) fn check_neighbours(dispatch: &DispatchChecker, wave: &Wave, access: &MemoryAccess) {
    let mut span = Span::default();
    let mut live_at = |address| {
        dispatch.allocations.update_span(&mut span, address);
        span.allocation.clone()
    };
    let lanes = access.lanes & access.lanes >> 1 & access.lanes >> 2;
    for first in lanes_of(if access.space == MemorySpace::Global { lanes } else { 0 }) {
        let [a, b, c] = [0, 1, 2].map(|step| access.addresses[first + step]);
        if b.wrapping_sub(a) != c.wrapping_sub(b) || a == b {
            continue;
        }
        let Some(allocation) = live_at(b) else { continue };
        let (stray, lane) = match [a, c].map(|it| allocation.addresses.contains(&it)) {
            [true, false] => (c, first + 2),
            [false, true] => (a, first),
            _ => continue,
        };
        // Of the two variables, the wave has most likely meant that in which more of its lanes are.
        let count = |it: &Allocation| {
            lanes_of(access.lanes).filter(|&lane| it.addresses.contains(&access.addresses[lane])).count()
        };
        if live_at(stray).is_some_and(|other| count(&other) <= count(&allocation)) {
            report_stray(
                dispatch,
                wave,
                (access.pc, Some(lane as u32)),
                access.direction,
                (stray, access.size),
                allocation,
            );
            return;
        }
    }
}

/// Stands in for `malloc` or `free`.
pub(super) fn call_heap(dispatch: &DispatchChecker, wave: &Wave, function: u64, lane: u32, argument: u64) -> u64 {
    let (allocations, caller) = (&dispatch.allocations, Caller::Device(wave.callers().collect()));
    if function == dispatch.kernel.heap_functions[0] {
        let address = allocations.allocate_on_device(&dispatch.memory, argument, caller);
        dispatch.shadow.forget(if address == 0 { 0..0 } else { address..address + argument });
        return address;
    } else if argument != 0 && !allocations.free_on_device(&dispatch.memory, argument, caller) {
        dispatch.report(DefectKey { kind: Kind::InvalidFree, place: place_key(wave, function), detail: 0 }, || {
            let mut place = Place::of(wave, function, Some(lane));
            if !place.callers.is_empty() {
                place.pc = place.callers.remove(0);
            }
            (Problem::InvalidFree(dispatch.address(MemorySpace::Global, argument, 0)), place)
        });
    }
    0
}
