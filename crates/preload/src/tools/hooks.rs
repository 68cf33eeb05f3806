//! The functions that take the place of ROCr's in its tables.

use std::ffi::{c_char, c_void};
use std::ptr;

use super::completion::Progress;
use super::hsa::{Agent, Api, Executable, Failure, LoadedObject, Reader, SUCCESS, Status, Tables};
use super::process::{Process, lock};
use super::{keeper, queues};

/// Puts the hooks in place, if this process runs under a collector.
///
/// # Safety
///
/// The tables must be those that ROCr gives to `OnLoad`, during that call, and must not have these hooks yet.
pub(crate) unsafe fn install(tables: &Tables) {
    // SAFETY: the caller vouches for the tables.
    let runtime = unsafe { Api::read(tables) };
    let Some(process) = Process::start(runtime) else { return };
    let mut hooked =
        Api { executable_load_agent_code_object, executable_freeze, executable_destroy, ..process.runtime };
    if process.check(process.queues.start(process)) == Some(true) {
        (hooked.queue_create, hooked.queue_destroy) = (queue_create, queue_destroy);
    }
    // SAFETY: as above.
    unsafe { hooked.write(tables) };
    keeper::finish_at_exit();
}

/// The runtime is about to shut down, and to free all GPU memory.
pub(crate) fn uninstall() {
    if let Some(process) = Process::own() {
        keeper::finish(process);
        lock(&process.watched).forget_all();
        *lock(&process.trace) = None;
    }
}

fn process() -> &'static Process {
    Process::current().expect("the hooks are installed only once there is a process")
}

unsafe extern "C" fn executable_load_agent_code_object(
    executable: Executable,
    agent: Agent,
    reader: Reader,
    options: *const c_char,
    loaded: *mut LoadedObject,
) -> Status {
    let process = process();
    // SAFETY: the arguments are the caller's, and `loaded` is null or has room.
    unsafe { Failure::answer(lock(&process.loader).load(process, (executable, agent), reader, options), loaded) }
}

unsafe extern "C" fn executable_freeze(executable: Executable, options: *const c_char) -> Status {
    let process = process();
    // SAFETY: the arguments are the caller's.
    let status = unsafe { (process.runtime.executable_freeze)(executable, options) };
    if status == SUCCESS {
        lock(&process.loader).frozen(process, executable);
    }
    status
}

unsafe extern "C" fn executable_destroy(executable: Executable) -> Status {
    let process = process();
    if Process::own().is_some() {
        keeper::release(process, executable);
    }
    process.queues.forget(executable);
    let mut loader = lock(&process.loader);
    // SAFETY: the argument is the caller's.
    let status = unsafe { (process.runtime.executable_destroy)(executable) };
    loader.destroyed(process, executable);
    status
}

#[allow(clippy::too_many_arguments, reason = "the signature is HSA's")]
unsafe extern "C" fn queue_create(
    agent: Agent,
    size: u32,
    kind: u32,
    on_error: *const c_void,
    data: *mut c_void,
    private_size: u32,
    group_size: u32,
    queue: *mut *mut c_void,
) -> Status {
    let Process { runtime, completion, .. } = process();
    // SAFETY: the arguments are the caller's, and on success `queue` holds a queue that can be intercepted.
    unsafe {
        let status =
            (runtime.queue_intercept_create)(agent, size, kind, on_error, data, private_size, group_size, queue);
        if status != SUCCESS {
            return status;
        }
        let progress: &Progress = match runtime.create_signal(agent, Progress::START) {
            Ok(signal) => Box::leak(Box::new(Progress::new(signal))),
            Err(failure) => return failure.status,
        };
        completion.open(*queue as usize, progress);
        (runtime.queue_intercept_register)(*queue, queues::on_packets, ptr::from_ref(progress).cast_mut().cast())
    }
}

unsafe extern "C" fn queue_destroy(queue: *mut c_void) -> Status {
    if let Some(process) = Process::own() {
        process.completion.close(|other| other == queue as usize);
    }
    // SAFETY: the argument is the caller's.
    unsafe { (process().runtime.queue_destroy)(queue) }
}
