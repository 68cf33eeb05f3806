//! Turns every compute queue of the program into an intercept queue, whose packets [`dispatches`] sees.
//!
//! ROCr cannot intercept a queue that exists already, and none of its functions that create queues calls another
//! through the tables. So each of them needs a hook that makes an intercept queue instead.

mod counted;
mod descriptors;
#[cfg(test)]
mod mock_runtime;
#[cfg(test)]
mod tests;

use std::ffi::c_void;
use std::ptr;

pub(super) use counted::CountedQueues;

use super::completion::QueueProgress;
use super::hooks::process;
use super::process::ProcessState;
use super::{dispatches, lock};
use crate::rocr::{
    Agent, Api, CoreApi, INVALID_ARGUMENT, PRIORITY_NORMAL, QUEUE_COOPERATIVE, SUCCESS, Status, Tables, UnknownEntries,
};

/// Hooks each way of creating a queue that the runtime has, and warns if it may have others.
///
/// # Safety
///
/// As for [`super::hooks::replace_entries`].
pub(super) unsafe fn install(process: &ProcessState, tables: *const Tables) {
    // SAFETY: the caller vouches for the tables, which were readable when the state was made.
    unsafe {
        // The table is read again so that the other hooks stay in it.
        if let Ok(core) = CoreApi::read(tables) {
            CoreApi { queue_create, queue_destroy, ..core }.write(tables);
        }
        if process.runtime.counted_queues.is_some() {
            counted::HOOKS.write(tables);
        }
        if process.runtime.descriptor_queues.is_some() {
            descriptors::HOOKS.write(tables);
        }
        // Nearly every release adds entries, and few of them create queues, so this does not make the run fail.
        if let Some(unknown) = UnknownEntries::find(tables) {
            process.warn(format!(
                "this ROCm runtime is newer than wavetap: {unknown}. If the program creates a queue through a new \
                 entry, its dispatches will not be logged, and rewritten kernels may fault or give wrong results there"
            ));
        }
    }
}

/// The arguments of `hsa_queue_create`, and the priority.
struct QueueRequest {
    agent: Agent,
    packets: u32,
    kind: u32,
    on_error: *const c_void,
    data: *mut c_void,
    private_size: u32,
    group_size: u32,
    priority: u32,
}

impl QueueRequest {
    /// Creates an intercept queue, and lets `configure` finish it. No queue is left behind if a step fails.
    ///
    /// # Safety
    ///
    /// `on_error` must be null or a queue's error callback that accepts `data`.
    unsafe fn create(
        self,
        process: &ProcessState,
        configure: impl FnOnce(*mut c_void) -> Status,
    ) -> Result<*mut c_void, Status> {
        let Self { agent, packets, kind, on_error, data, private_size, group_size, priority } = self;
        let Api { core, amd, .. } = &process.runtime;
        let mut queue = ptr::null_mut();
        // SAFETY: the caller vouches for the callback, and the result is a local variable.
        check(unsafe {
            (amd.queue_intercept_create)(agent, packets, kind, on_error, data, private_size, group_size, &mut queue)
        })?;
        let set_up = || {
            if priority != PRIORITY_NORMAL {
                // SAFETY: the queue exists.
                check(unsafe { (amd.queue_set_priority)(queue, priority) })?;
            }
            check(configure(queue))?;
            let signal = core.create_signal(agent, QueueProgress::START).map_err(|failure| failure.status)?;
            let progress: &QueueProgress = Box::leak(Box::new(QueueProgress::new(signal)));
            let handler_data = ptr::from_ref(progress).cast_mut().cast();
            // SAFETY: the queue can be intercepted, and the handler gets the leaked `QueueProgress` that it expects.
            check(unsafe { (amd.queue_intercept_register)(queue, dispatches::on_packets, handler_data) })?;
            if kind == QUEUE_COOPERATIVE {
                let mut shared = ptr::null_mut();
                // SAFETY: as for the intercept queue.
                check(unsafe {
                    (core.queue_create)(agent, packets, kind, on_error, data, private_size, group_size, &mut shared)
                })?;
                lock(&process.cooperative_queues).insert(queue as usize, shared as usize);
            }
            process.queues.open(queue as usize, progress);
            Ok(queue)
        };
        // SAFETY: the queue exists, and the program has not seen it.
        set_up().inspect_err(|_| _ = unsafe { (core.queue_destroy)(queue) })
    }
}

fn check(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

/// Turns an outcome into a status, and stores the queue in `result` if there is one.
fn deliver(outcome: Result<*mut c_void, Status>, result: &mut *mut c_void) -> Status {
    outcome.map(|queue| *result = queue).err().unwrap_or(SUCCESS)
}

#[allow(clippy::too_many_arguments, reason = "the signature is HSA's")]
unsafe extern "C" fn queue_create(
    agent: Agent,
    packets: u32,
    kind: u32,
    on_error: *const c_void,
    data: *mut c_void,
    private_size: u32,
    group_size: u32,
    queue: *mut *mut c_void,
) -> Status {
    let request =
        QueueRequest { agent, packets, kind, on_error, data, private_size, group_size, priority: PRIORITY_NORMAL };
    // SAFETY: the arguments are the caller's, so `queue` is null or writable, and the callback suits its data.
    unsafe { queue.as_mut().map_or(INVALID_ARGUMENT, |queue| deliver(request.create(process(), |_| SUCCESS), queue)) }
}

unsafe extern "C" fn queue_destroy(queue: *mut c_void) -> Status {
    if let Some(process) = ProcessState::own() {
        process.counted_queues.forget(queue);
        process.queues.close(|other| other == queue as usize);
        // A GPU has one cooperative queue, whose users ROCr counts. Destroying an intercept queue would delete that
        // under them. So the intercept queue is left, and its use is given up together with wavetap's own.
        if let Some(shared) = lock(&process.cooperative_queues).remove(&(queue as usize)) {
            // SAFETY: the queue has been created twice.
            let release = || check(unsafe { (process.runtime.core.queue_destroy)(shared as *mut c_void) });
            return release().and_then(|()| release()).err().unwrap_or(SUCCESS);
        }
    }
    // SAFETY: the argument is the caller's.
    unsafe { (process().runtime.core.queue_destroy)(queue) }
}
