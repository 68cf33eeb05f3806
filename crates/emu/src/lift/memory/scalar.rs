//! Scalar memory instructions.

use wavetap_isa::{AddressBase, AtomicOp, Direction, Op, Role, Space, Type as IsaType};

use super::address::{Address, address_form};
use super::{atomic, order, order_if_coherent};
use crate::fault::FaultKind;
use crate::ir::Type;
use crate::lift::helper::call;
use crate::lift::scalar::Clock;
use crate::lift::{Lifted, Lifter, NOT_EMULATED};
use crate::state::Resource;

pub(in crate::lift) fn lift(lifter: &Lifter) -> Lifted {
    if let Some(operation) = lifter.inst.cache_operation() {
        if operation.action.orders_memory() {
            order(lifter);
        }
        return Ok(());
    }
    if let op @ (Op::SMemtime | Op::SMemrealtime) = lifter.inst.op() {
        let clock = if op == Op::SMemtime { Clock::Shader } else { Clock::Real };
        lifter.put_scalar(Role::Dst, lifter.ir.routine(&[], move |_, context, _| Ok(clock.read(context))));
        return Ok(());
    }
    let access = lifter.inst.memory().ok_or(NOT_EMULATED)?;
    let size = u32::from(access.bytes);
    match access.direction {
        Direction::Load => load(lifter, size, access.signed)?,
        Direction::Store => {
            for dword in 0..size as usize / 4 {
                address(lifter, size, 4 * dword as u64)?.store(4, &[lifter.scalar_part(Role::Data, dword, Type::B32)]);
            }
        }
        _ => {
            let (update, ty) = atomic::update_of(lifter, Space::Global)?;
            // Only a compare-and-swap has a second value. The registers after any other's may never have been written.
            let compares = lifter.inst.atomic().is_some_and(|atomic| atomic.op == AtomicOp::CompareSwap);
            let data = [0, if compares { ty.bits() as usize / 32 } else { 0 }]
                .map(|dword| lifter.scalar_part(Role::Data, dword, ty));
            let old = address(lifter, size, 0)?.atomic(update, data);
            lifter.slot(Role::Dst).into_iter().for_each(|slot| lifter.put_slot(slot, old));
            lifter.polls.set(lifter.has_operand(Role::Dst));
        }
    }
    Ok(())
}

fn load(lifter: &Lifter, size: u32, signed: bool) -> Lifted {
    if !matches!(size, 1 | 2 | 4 | 8 | 12 | 16 | 32 | 64) {
        return Err(FaultKind::Unsupported("an access of this size"));
    }
    order_if_coherent(lifter);
    // A resource checks each dword on its own.
    let piece = if has_resource(lifter)? { size.min(4) } else { size };
    let mut dwords = Vec::new();
    for skip in (0..size).step_by(piece as usize) {
        dwords.extend(address(lifter, size, skip.into())?.cached_as(lifter).load(piece));
    }
    if signed {
        dwords[0] = dwords[0].signed_field(0, 8 * size);
    }
    if let Some(first) = lifter.slot(Role::Dst) {
        dwords.into_iter().enumerate().for_each(|(number, dword)| lifter.put_slot(first.plus(number), dword));
    }
    Ok(())
}

fn has_resource(lifter: &Lifter) -> Lifted<bool> {
    Ok(matches!(address_form(lifter, 0)?.base, AddressBase::Resource(_)))
}

/// The address that lies `skip` bytes into an access of `size` bytes. Its low bits are ignored.
fn address<'b>(lifter: &Lifter<'b>, size: u32, skip: u64) -> Lifted<Address<'b>> {
    let (form, aligned) = (address_form(lifter, 0)?, !(u64::from(size.min(4)) - 1));
    let units = lifter.scalar_of(form.scalar_offset, IsaType::B32, Type::B32).resized(Type::B64);
    let offset = units * u64::from(form.scalar_scale) + (form.offset as u64).wrapping_add(skip);
    let base = lifter.scalar_part(Role::Base, 0, Type::B64);
    if !has_resource(lifter)? {
        return Ok(Address::scalar((base + offset) & aligned));
    }
    let generation = lifter.generation();
    let limit = call(&[base, lifter.scalar_part(Role::Base, 2, Type::B64)], move |(low, high): (u64, u64)| {
        let resource = Resource::new([low, high], generation);
        u64::from(resource.stride().max(1)) * u64::from(resource.records())
    });
    // A dword that lies only in part inside the buffer counts as outside.
    let in_range = (offset & aligned).below(limit & aligned);
    Ok(Address::scalar((base.field(0, 48) + offset) & aligned).only_where(in_range))
}
