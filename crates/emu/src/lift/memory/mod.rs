//! Instructions that reach memory: global, flat, scratch, buffer, LDS and scalar.

mod address;
mod atomic;
mod format;
mod lanes;
mod scalar;
mod selectors;
mod transfer;

use wavetap_isa::{DataLayout, Direction, Modifier, Space};

pub(super) use self::scalar::lift as lift_scalar;
use super::{Lifted, Lifter, NOT_EMULATED};
use crate::fault::FaultKind;
use crate::ir::Op;

/// Lifts a vector memory or LDS instruction.
pub(super) fn lift_vector(lifter: &Lifter) -> Lifted {
    if let Some(lifted) = lanes::lift(lifter) {
        return lifted;
    }
    if lifter.has(Modifier::Gds) {
        return Err(FaultKind::Unsupported("the global data share"));
    }
    let Some(access) = lifter.inst.memory() else {
        let orders_memory = lifter.inst.cache_operation().is_some_and(|it| it.action.orders_memory());
        if orders_memory {
            order(lifter);
        }
        return if orders_memory || lifter.inst.op() == wavetap_isa::Op::DsNop { Ok(()) } else { Err(NOT_EMULATED) };
    };
    match access.direction {
        _ if access.space == Space::Image => Err(FaultKind::Unsupported("an image instruction")),
        _ if lifter.has(Modifier::Tfe) => Err(FaultKind::Unsupported("the texture fault status")),
        _ if let DataLayout::Formatted { components, d16 } = access.layout => {
            format::lift(lifter, access, components.into(), d16)
        }
        Direction::Load => transfer::load(lifter, access),
        Direction::Store => transfer::store(lifter, access),
        _ => atomic::lift(lifter, access),
    }
}

/// The host's caches are coherent, so of an instruction that writes back or invalidates only the ordering remains.
fn order(lifter: &Lifter) {
    // x86 reorders nothing that this forbids, and the passes keep loads and stores in their order.
    if !cfg!(target_arch = "x86_64") {
        lifter.ir.effect(Op::Fence, &[]);
    }
}

/// A load that bypasses the GPU's caches is meant to see other waves' stores, so the host must not move it up.
fn order_if_coherent(lifter: &Lifter) {
    if lifter.inst.bypasses_cache() {
        lifter.polls.set(true);
        lifter.ir.effect(Op::Fence, &[]);
    }
}
