//! Loads and stores of bytes as they are.

use wavetap_isa::{Access, DataLayout, Half, Role, Space};

use super::address::Address;
use super::lanes::transpose;
use super::order_if_coherent;
use crate::fault::FaultKind;
use crate::ir::Arithmetic::TestBit;
use crate::ir::{Type, Value};
use crate::lift::vector::Part;
use crate::lift::{Lifted, Lifter};
use crate::state::Slot;

pub(super) fn load(lifter: &Lifter, access: Access) -> Lifted {
    order_if_coherent(lifter);
    if access.layout == DataLayout::Block {
        return block(lifter, access.space, true);
    }
    let size = checked_size(access)?;
    if let DataLayout::Transposed { element_bits } = access.layout {
        return transpose(lifter, Address::of(lifter, access.space, 0)?, size, element_bits.into());
    }
    let mut dwords = Vec::new();
    for nth in 0..access.addresses {
        dwords.extend(Address::of(lifter, access.space, nth)?.cached_as(lifter).load(size));
    }
    if access.signed {
        dwords[0] = dwords[0].signed_field(0, 8 * size);
    }
    if access.to_lds {
        return into_lds(lifter, &dwords);
    }
    for (number, dword) in dwords.into_iter().enumerate() {
        put_loaded(lifter, number, access.half.map_or(Part::WHOLE, Part::from), dword);
    }
    Ok(())
}

fn checked_size(access: Access) -> Lifted<u32> {
    matches!(access.bytes, 1 | 2 | 4 | 8 | 12 | 16)
        .then_some(access.bytes.into())
        .ok_or(FaultKind::Unsupported("an access of this size"))
}

/// Writes a part of dword `number` of the destination.
pub(super) fn put_loaded<'b>(lifter: &Lifter<'b>, number: usize, part: Part, value: Value<'b>) {
    let row = lifter.row(Role::Dst).plus(number);
    let keeps_rest = !lifter.settings.ecc;
    lifter.put_rows(
        row,
        if part == Part::WHOLE { value } else { part.insert(value, keeps_rest.then(|| lifter.get_row(row))) },
    );
}

/// Each lane's loaded value goes to its own place after the LDS address in M0.
pub(super) fn into_lds<'b>(lifter: &Lifter<'b>, dwords: &[Value<'b>]) -> Lifted {
    let form = lifter.inst.lds_destination().ok_or(FaultKind::Unsupported("this load into LDS"))?;
    Address::with_form(lifter, Space::Lds, form)?.store(4 * dwords.len() as u32, dwords);
    Ok(())
}

pub(super) fn store(lifter: &Lifter, access: Access) -> Lifted {
    if access.layout == DataLayout::Block {
        return block(lifter, access.space, false);
    } else if access.from_lds {
        return Err(FaultKind::Unsupported("a store from LDS"));
    }
    let size = checked_size(access)?;
    for (nth, role) in (0..access.addresses).zip([Role::Data, Role::Data2]) {
        let mut dwords: Vec<_> =
            (0..size.div_ceil(4) as usize).map(|number| lifter.get_row(lifter.row(role).plus(number))).collect();
        if access.half == Some(Half::High) {
            dwords[0] = dwords[0] >> 16;
        }
        Address::of(lifter, access.space, nth)?.store(size, &dwords);
    }
    Ok(())
}

/// Moves the registers whose bits are set in M0, out of 32.
fn block(lifter: &Lifter, space: Space, loads: bool) -> Lifted {
    let (first, chosen) = (Address::of(lifter, space, 0)?, lifter.get_scalar(Slot::M0, Type::B32));
    for number in 0..32 {
        let is_chosen = chosen.binary(TestBit, number as u64);
        let address = first.clone().plus(4 * number as i32).only_where(is_chosen);
        match loads {
            true => lifter.put_rows_where(Some(is_chosen), lifter.row(Role::Dst).plus(number), address.load(4)[0]),
            false => address.store(4, &[lifter.get_row(lifter.row(Role::Data).plus(number))]),
        }
    }
    Ok(())
}
