//! The hooks for counted queues, which ROCr hands out from a pool of shared hardware queues.
//!
//! Each user must get a handle of its own, and an intercept queue has only one. So no queue is shared here, and
//! `GPU_MAX_HW_QUEUES` does not limit them. As in ROCr, a released queue is kept for the next user, since it may
//! still have work to finish, and it keeps the error callback that it was created with.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::Mutex;

use super::{QueueRequest, deliver, process};
use crate::inside::lock;
use crate::rocr::{
    Agent, CountedQueueApi, INVALID_ARGUMENT, INVALID_QUEUE_CREATION, PRIORITY_HIGH, QUEUE_INFO_USE_COUNT, QUEUE_MULTI,
    SUCCESS, Status,
};

pub(super) const HOOKS: CountedQueueApi = CountedQueueApi { get_info, acquire, release };

/// The size that ROCr gives a counted queue unless `HSA_COUNTED_QUEUE_SIZE` is set.
const DEFAULT_PACKETS: u32 = 16384;

/// The intercept queues that stand in for counted ones, by their address.
#[derive(Default)]
pub(in crate::inside) struct CountedQueues(Mutex<HashMap<usize, CountedQueue>>);

struct CountedQueue {
    agent: Agent,
    priority: u32,
    is_acquired: bool,
}

impl CountedQueues {
    fn reuse(&self, agent: Agent, priority: u32) -> Option<*mut c_void> {
        let mut queues = lock(&self.0);
        let (&address, queue) =
            queues.iter_mut().find(|(_, it)| !it.is_acquired && it.agent == agent && it.priority == priority)?;
        queue.is_acquired = true;
        Some(address as *mut c_void)
    }

    pub(super) fn forget(&self, queue: *mut c_void) {
        lock(&self.0).remove(&(queue as usize));
    }
}

fn runtime() -> CountedQueueApi {
    process().runtime.counted_queues.expect("only entries that exist are hooked")
}

unsafe extern "C" fn acquire(
    agent: Agent,
    kind: u32,
    priority: u32,
    on_error: *const c_void,
    data: *mut c_void,
    flags: u64,
    queue: *mut *mut c_void,
) -> Status {
    let process = process();
    // SAFETY: the argument is the caller's, so it is null or writable.
    let Some(result) = (unsafe { queue.as_mut() }).filter(|_| priority <= PRIORITY_HIGH) else {
        return INVALID_ARGUMENT;
    };
    if kind != QUEUE_MULTI {
        return INVALID_QUEUE_CREATION;
    }
    // ROCr reserves the flags, so a program that sets one may count on a meaning that a later release has given it.
    if flags != 0 {
        process.fail(format!(
            "cannot intercept a queue of hsa_amd_counted_queue_acquire, so it was not created: it has the unknown \
             flags {flags:#x}"
        ));
        return INVALID_QUEUE_CREATION;
    }
    if let Some(queue) = process.counted_queues.reuse(agent, priority) {
        return deliver(Ok(queue), result);
    }
    let packets = std::env::var("HSA_COUNTED_QUEUE_SIZE").ok().and_then(|size| size.parse().ok());
    let packets = packets.unwrap_or(DEFAULT_PACKETS);
    let request = QueueRequest { agent, packets, kind, on_error, data, private_size: 0, group_size: 0, priority };
    // SAFETY: the callback and its data are the caller's. Profiling, which every counted queue has in ROCr, is set
    // on a queue that exists.
    let created = unsafe { request.create(process, |queue| (process.runtime.amd.queue_set_profiling)(queue, 1)) };
    if let Ok(queue) = created {
        lock(&process.counted_queues.0).insert(queue as usize, CountedQueue { agent, priority, is_acquired: true });
    }
    deliver(created, result)
}

unsafe extern "C" fn release(queue: *mut c_void) -> Status {
    let mut queues = lock(&process().counted_queues.0);
    let was_acquired = queues.get_mut(&(queue as usize)).map(|it| std::mem::take(&mut it.is_acquired));
    drop(queues);
    match was_acquired {
        Some(true) => SUCCESS,
        Some(false) => INVALID_ARGUMENT,
        // SAFETY: the argument is the caller's.
        None => unsafe { (runtime().release)(queue) },
    }
}

/// The runtime would answer that the stand-ins are not counted queues.
unsafe extern "C" fn get_info(queue: *mut c_void, attribute: u32, value: *mut c_void) -> Status {
    let is_acquired = lock(&process().counted_queues.0).get(&(queue as usize)).map(|it| it.is_acquired);
    match is_acquired.filter(|_| attribute == QUEUE_INFO_USE_COUNT) {
        Some(true) if !value.is_null() => {
            // SAFETY: the caller passes room for the attribute, which has 32 bits.
            unsafe { value.cast::<u32>().write(1) };
            SUCCESS
        }
        Some(_) => INVALID_ARGUMENT,
        // SAFETY: the arguments are the caller's.
        None => unsafe { (runtime().get_info)(queue, attribute, value) },
    }
}
