//! Scalar memory instructions.

use wavetap_isa::{Access, AddressBase, Direction, Generation, Op, Role, Space, Type};

use super::address::address_form;
use super::atomic::Atomic;
use super::buffer::Resource;
use super::place::{Place, Port};
use super::{order, order_if_coherent};
use crate::code::{Done, Lowered, Lowering, Scalar, ScalarDestination, Step};
use crate::device::Context;
use crate::fault::FaultKind;
use crate::memory::Site;
use crate::scalar::Clock;
use crate::wave::{Location, Slot, Wave};

/// Where a scalar instruction goes.
#[derive(Clone, Copy)]
pub(super) struct Addressing {
    base: Slot,
    /// If the base is a buffer resource, the generation to read it for.
    resource: Option<Generation>,
    register: Scalar,
    /// What one unit of `register` is worth.
    scale: u64,
    offset: u64,
    size: u32,
    site: Site,
}

impl Addressing {
    pub(super) fn of(code: &mut Lowering, access: Access) -> Lowered<Self> {
        let form = address_form(code)?;
        Ok(Self {
            base: code.slots(Role::Base)?,
            resource: matches!(form.base, AddressBase::Resource(_)).then_some(code.generation()),
            register: code.scalar_of(form.scalar_offset, Type::B32, false)?,
            scale: form.scalar_scale.into(),
            offset: i64::from(form.offset) as u64,
            size: access.bytes.into(),
            site: Site::at(code.pc),
        })
    }

    /// The low bits of an address are ignored.
    #[inline(always)]
    fn offset(&self, wave: &Wave) -> (u64, u64) {
        let aligned = !(u64::from(self.size.min(4)) - 1);
        ((self.register.read(wave) as u32 as u64 * self.scale).wrapping_add(self.offset), aligned)
    }

    #[inline(always)]
    fn address(&self, wave: &Wave) -> u64 {
        let (offset, aligned) = self.offset(wave);
        wave.scalars.pair(self.base).wrapping_add(offset) & aligned
    }

    #[inline(always)]
    pub(super) fn place(&self, wave: &Wave, skip: u64) -> Place {
        let Some(generation) = self.resource else { return Place::Global(self.address(wave).wrapping_add(skip)) };
        let (resource, (offset, aligned)) = (Resource::read(wave, self.base, generation), self.offset(wave));
        let offset = offset.wrapping_add(skip);
        let limit = u64::from(resource.stride().max(1)) * u64::from(resource.records());
        // A dword that lies only in part inside the buffer counts as outside.
        let in_range = offset & aligned < limit & aligned;
        if in_range { Place::Global((resource.base() + offset) & aligned) } else { Place::Nowhere }
    }

    /// Loads dword by dword.
    #[inline(never)]
    fn load(&self, wave: &mut Wave, context: &mut Context, dwords: &mut [u32]) -> Done {
        let mut port = Port { wave, context, site: self.site };
        let bytes = &mut bytemuck::cast_slice_mut(dwords)[..self.size as usize];
        if let (None, Place::Global(address)) = (self.resource, self.place(port.wave, 0)) {
            // LLVM widens a load as far as its alignment allows, which can be past the end of a buffer.
            let mapped = port.context.memory.window(self.site, address).remaining(address) as usize;
            let widened =
                (1..bytes.len()).contains(&mapped) && address.is_multiple_of(self.size.next_power_of_two().into());
            let wanted = if widened { &mut bytes[..mapped] } else { bytes };
            return Ok(port.read(Place::Global(address), wanted)?);
        }
        for (piece, skip) in bytes.chunks_mut(4).zip((0..).step_by(4)) {
            port.read(self.place(port.wave, skip), piece)?;
        }
        Ok(())
    }
}

/// Lowers the current instruction, which is a scalar memory instruction.
pub(crate) fn lower(code: &mut Lowering) -> Lowered {
    if let Some(operation) = code.inst.cache_operation() {
        return if operation.action.orders_memory() { order(code) } else { Ok(()) };
    }
    match code.inst.op() {
        Op::SMemtime => return clock(code, Clock::Shader),
        Op::SMemrealtime => return clock(code, Clock::Real),
        _ => {}
    }
    let access = code.inst.memory().ok_or(FaultKind::Unsupported("this instruction"))?;
    let addressing = Addressing::of(code, access)?;
    match access.direction {
        Direction::Load => load(code, addressing, access.signed),
        Direction::Store => store(code, addressing),
        _ => atomic(code, addressing),
    }
}

fn clock(code: &mut Lowering, clock: Clock) -> Lowered {
    let destination = code.scalar_destination(Role::Dst)?;
    code.push(Step::new(move |wave, context| {
        destination.write(wave, clock.read(context));
        Ok(())
    }));
    Ok(())
}

fn load(code: &mut Lowering, addressing: Addressing, signed: bool) -> Lowered {
    order_if_coherent(code);
    let destination = code.scalar_destination(Role::Dst)?.first();
    let step = match addressing.size {
        1 | 2 => {
            let unused = if signed { 32 - 8 * addressing.size } else { 0 };
            Step::new(move |wave, context| {
                let mut value = [0];
                addressing.load(wave, context, &mut value)?;
                wave.scalars[destination] = ((value[0] << unused) as i32 >> unused) as u32;
                Ok(())
            })
        }
        4 => load_dwords::<1>(addressing, destination),
        8 => load_dwords::<2>(addressing, destination),
        12 => load_dwords::<3>(addressing, destination),
        16 => load_dwords::<4>(addressing, destination),
        32 => load_dwords::<8>(addressing, destination),
        64 => load_dwords::<16>(addressing, destination),
        _ => return Err(FaultKind::Unsupported("an access of this size")),
    };
    code.push(step);
    Ok(())
}

fn load_dwords<const N: usize>(addressing: Addressing, destination: Slot) -> Step {
    Step::new(move |wave, context| {
        let address = addressing.address(wave);
        if addressing.resource.is_none()
            && let Some(values) = context.memory.window(addressing.site, address).read::<[u32; N]>(address)
        {
            wave.last_read = Some(Location::Global(address));
            wave.scalars.set_all(destination, values);
        } else {
            let mut values = [0; N];
            addressing.load(wave, context, &mut values)?;
            wave.scalars.set_all(destination, values);
        }
        Ok(())
    })
}

fn store(code: &mut Lowering, addressing: Addressing) -> Lowered {
    let data = code.slots(Role::Data)?;
    code.push(Step::new(move |wave, context| {
        let mut port = Port { wave, context, site: addressing.site };
        for dword in 0..addressing.size as usize / 4 {
            let value = port.wave.scalars[data.plus(dword)];
            port.write(addressing.place(port.wave, 4 * dword as u64), &value.to_le_bytes())?;
        }
        Ok(())
    }));
    Ok(())
}

fn atomic(code: &mut Lowering, addressing: Addressing) -> Lowered {
    let (atomic, data) = (Atomic::of(code, Space::Global)?, code.slots(Role::Data)?);
    let operands = [data, data.plus(1 + usize::from(atomic.wide))].map(|slot| Scalar::at(slot, atomic.wide));
    let returned = ScalarDestination::at(code.scalar_destination(Role::Dst)?.first(), atomic.wide);
    code.polls |= code.inst.operand(Role::Dst).is_some();
    code.push(Step::new(move |wave, context| {
        let ([data, other], place) = (operands.map(|operand| operand.read(wave)), addressing.place(wave, 0));
        let mut port = Port { wave, context, site: addressing.site };
        let old = port.update(place, atomic.wide, |old| atomic.apply(old, data, other))?;
        returned.write(wave, old);
        Ok(())
    }));
    Ok(())
}
