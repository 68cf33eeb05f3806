//! The hook for `hsa_amd_queue_create`, which creates a batch of queues for any engines.

use std::ptr;

use super::{QueueRequest, deliver, process};
use crate::inside::process::ProcessState;
use crate::rocr::{
    Agent, DescriptorQueueApi, INVALID_ARGUMENT, INVALID_QUEUE_CREATION, QueueDescriptor, SUCCESS, Status,
    UnsupportedDescriptor,
};

pub(super) const HOOKS: DescriptorQueueApi = DescriptorQueueApi { create };

/// As in ROCr, a failure does not undo or prevent the other queues, and the first failure is the result.
unsafe extern "C" fn create(agent: Agent, descriptors: *mut QueueDescriptor, count: u32) -> Status {
    let process = process();
    let runtime = process.runtime.descriptor_queues.expect("only entries that exist are hooked");
    if descriptors.is_null() || count == 0 {
        return INVALID_ARGUMENT;
    }
    let mut first_failure = None;
    for index in 0..count as usize {
        // SAFETY: the caller passes `count` descriptors, and those before this one have had the known size.
        let status = match unsafe { QueueDescriptor::from_raw(descriptors.add(index)) } {
            // SAFETY: the descriptor is the caller's.
            Ok(descriptor) if descriptor.is_compute() => unsafe { create_compute(process, agent, descriptor) },
            // SAFETY: the descriptor is the caller's, and is a batch of one.
            Ok(descriptor) => unsafe { (runtime.create)(agent, descriptor, 1) },
            // Another version may have another size, so the descriptors after it cannot be found.
            Err(cause) => return first_failure.unwrap_or(refuse(process, &cause)),
        };
        first_failure = first_failure.or((status != SUCCESS).then_some(status));
    }
    first_failure.unwrap_or(SUCCESS)
}

/// # Safety
///
/// The descriptor's callback and CU mask must be as `hsa_amd_queue_create` requires.
unsafe fn create_compute(process: &ProcessState, agent: Agent, descriptor: &mut QueueDescriptor) -> Status {
    descriptor.queue = ptr::null_mut();
    if let Err(cause) = descriptor.check_known() {
        return refuse(process, &cause);
    }
    if !descriptor.is_valid() {
        return INVALID_ARGUMENT;
    }
    // Placement changes how fast a queue is and not what it does, so the program can go on without it.
    for flag in descriptor.placement_flags() {
        let message = format!("a queue was created without {flag}, which ROCr does not offer for an intercepted queue");
        process.warn(message);
    }
    let QueueDescriptor { kind, on_error, data, private_size, priority, cu_mask, cu_mask_bits, .. } = *descriptor;
    // A descriptor has no group segment size, and stands for the runtime's default.
    let (packets, group_size) = (descriptor.packets(), u32::MAX);
    let request = QueueRequest { agent, packets, kind, on_error, data, private_size, group_size, priority };
    let set_mask = |queue| match cu_mask_bits {
        0 => SUCCESS,
        // SAFETY: the queue exists, and the caller vouches that the mask has so many bits.
        _ => unsafe { (process.runtime.amd.queue_set_cu_mask)(queue, cu_mask_bits, cu_mask) },
    };
    // SAFETY: the caller vouches for the callback.
    deliver(unsafe { request.create(process, set_mask) }, &mut descriptor.queue)
}

/// Leaving the descriptor to the runtime would give a queue on which rewritten kernels get too little memory.
fn refuse(process: &ProcessState, cause: &UnsupportedDescriptor) -> Status {
    process.fail(format!("cannot intercept a queue of hsa_amd_queue_create, so it was not created: {cause}"));
    INVALID_QUEUE_CREATION
}
