//! The functions that the tools put in the place of ROCr's, in its tables.

use std::ffi::c_char;

use super::process::ProcessState;
use super::trace::Trace;
use super::{Embedding, ending, lock, queues};
use crate::rocr::{Agent, Api, CoreApi, Executable, HsaError, LoadedObject, Reader, SUCCESS, Status, Tables};

/// Puts the hooks in place, if this process runs under a collector.
///
/// # Safety
///
/// As for [`super::install`].
pub(super) unsafe fn install(tables: *const Tables, embedding: Embedding) {
    // SAFETY: the caller vouches for the tables.
    let Some(process) = ProcessState::start(unsafe { Api::read(tables) }, embedding) else { return };
    // SAFETY: the caller vouches for the tables, and the state was made from them.
    unsafe { replace_entries(process, tables) };
    ending::finish_at_exit();
}

/// # Safety
///
/// As for [`super::install`], and `process` must have its runtime's functions from `tables`.
pub(super) unsafe fn replace_entries(process: &ProcessState, tables: *const Tables) {
    let Api { core, mut amd, .. } = process.runtime;
    let core = CoreApi { executable_load_agent_code_object, executable_freeze, executable_destroy, ..core };
    if process.options.variables().next().is_some() {
        amd.pool_free = pool_free;
    }
    // SAFETY: the caller vouches for the tables.
    unsafe {
        core.write(tables);
        amd.write(tables);
    }
    if process.check(process.dispatches.start(process)) == Some(true) {
        // SAFETY: the caller vouches for the tables, and for where the state is from.
        unsafe { queues::install(process, tables) };
    }
}

/// The runtime is about to shut down, and to free all GPU memory.
pub(super) fn uninstall() {
    if let Some(process) = ProcessState::own() {
        ending::finish(process);
        *lock(&process.managed) = Default::default();
        lock(&process.watched).clear();
        *lock(&process.trace) = None;
    }
}

pub(super) fn process() -> &'static ProcessState {
    ProcessState::current().expect("the state is made before the hooks are installed")
}

unsafe extern "C" fn executable_load_agent_code_object(
    executable: Executable,
    agent: Agent,
    reader: Reader,
    options: *const c_char,
    loaded: *mut LoadedObject,
) -> Status {
    let process = process();
    // SAFETY: the arguments are the caller's, so `options` is null or a C string, and `loaded` is null or writable.
    unsafe { HsaError::into_status(lock(&process.loader).load(process, (executable, agent), reader, options), loaded) }
}

unsafe extern "C" fn executable_freeze(executable: Executable, options: *const c_char) -> Status {
    let process = process();
    // SAFETY: the arguments are the caller's.
    let status = unsafe { (process.runtime.core.executable_freeze)(executable, options) };
    if status == SUCCESS {
        lock(&process.loader).frozen(process, executable);
    }
    status
}

unsafe extern "C" fn executable_destroy(executable: Executable) -> Status {
    let process = process();
    if ProcessState::own().is_some() {
        Trace::drain(process);
        lock(&process.managed).forget(process, executable);
        let mut watched = lock(&process.watched);
        // Once the program exits, the unloading of its code may be the last that the tools hear of it.
        if watched.is_exiting {
            watched.save_all(process);
        }
        watched.release(process, |watch| watch.owner.is(executable));
    }
    process.dispatches.forget(executable);
    let mut loader = lock(&process.loader);
    // SAFETY: the argument is the caller's.
    let status = unsafe { (process.runtime.core.executable_destroy)(executable) };
    loader.destroyed(process, executable);
    status
}

unsafe extern "C" fn pool_free(address: u64) -> Status {
    if let Some(process) = ProcessState::own() {
        lock(&process.managed).release(process, address);
    }
    // SAFETY: the argument is the caller's.
    unsafe { (process().runtime.amd.pool_free)(address) }
}
