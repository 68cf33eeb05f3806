//! Instructions that reach memory: global, flat, scratch, buffer, LDS and scalar.
//!
//! An [`address::Addressing`] says where each lane goes, whatever it does there. Loads and stores first try to move
//! 32 lanes at once within one buffer, and otherwise go lane by lane through [`place`], which also raises the faults.

mod address;
mod atomic;
mod buffer;
mod bulk;
mod footprint;
mod format;
mod lanes;
mod lds_use;
mod place;
mod run;
mod scalar;
mod selectors;
mod transfer;

use std::sync::atomic::{Ordering, fence};

use wavetap_isa::{DataLayout, Direction, Modifier, Op, Space};

pub(crate) use footprint::lower as lower_footprint;
pub(crate) use lds_use::lower as lower_lds_use;
pub(crate) use run::LdsRun;
pub(crate) use scalar::lower as lower_scalar;

use crate::code::{Lowered, Lowering, Step};
use crate::fault::FaultKind;

/// Lowers the current instruction, which is a vector memory or LDS instruction.
pub(crate) fn lower_vector(code: &mut Lowering) -> Lowered {
    if let Some(lowered) = lanes::lower(code) {
        return lowered;
    }
    if code.has(Modifier::Gds) {
        return Err(FaultKind::Unsupported("the global data share"));
    }
    let Some(access) = code.inst.memory() else {
        return match code.inst.op() {
            Op::DsNop => Ok(()),
            _ if code.inst.cache_operation().is_some_and(|it| it.action.orders_memory()) => order(code),
            _ => Err(FaultKind::Unsupported("this instruction")),
        };
    };
    match access.direction {
        _ if access.space == Space::Image => Err(FaultKind::Unsupported("an image instruction")),
        _ if code.has(Modifier::Tfe) => Err(FaultKind::Unsupported("the texture fault status")),
        _ if let DataLayout::Formatted { components, d16 } = access.layout => {
            format::lower(code, access, components.into(), d16)
        }
        Direction::Load => transfer::load(code, access),
        Direction::Store => transfer::store(code, access),
        _ => atomic::lower(code, access),
    }
}

/// The host's caches are coherent, so of an instruction that writes back or invalidates only the ordering remains.
fn order(code: &mut Lowering) -> Lowered {
    // x86 reorders nothing that this forbids, and the compiler moves nothing from one step to another.
    if !cfg!(target_arch = "x86_64") {
        code.push(Step::new(|_, _| {
            fence(Ordering::AcqRel);
            Ok(())
        }));
    }
    Ok(())
}

/// A load that bypasses the GPU's caches is meant to see other waves' stores, so the host must not move it up.
fn order_if_coherent(code: &mut Lowering) {
    if code.inst.bypasses_cache() {
        code.polls = true;
        code.push(Step::new(|_, _| {
            fence(Ordering::SeqCst);
            Ok(())
        }));
    }
}
