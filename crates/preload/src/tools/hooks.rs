//! The functions that take the place of ROCr's in its tables.

use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

pub(crate) use super::hsa::Tables;
use super::hsa::{Agent, Api, Executable, LoadedObject, Reader, SUCCESS, Status};
use super::loading::Image;
use super::process::{Process, lock};
use super::{keeper, queues};

/// Puts the hooks in place, if this process runs under a collector.
///
/// # Safety
///
/// The tables must be those that ROCr gives to `OnLoad`, during that call.
pub(crate) unsafe fn install(tables: &Tables) {
    // SAFETY: the caller vouches for the tables.
    let runtime = unsafe { Api::read(tables) };
    // A run within a run names this library twice. Hooks that hid themselves would never reach the runtime.
    let hook: unsafe extern "C" fn(Reader) -> Status = reader_destroy;
    if runtime.is_some_and(|runtime| std::ptr::fn_addr_eq(runtime.reader_destroy, hook)) {
        return;
    }
    let Some(process) = Process::start(runtime) else { return };
    let mut hooked = Api {
        reader_create_from_memory,
        reader_create_from_file,
        reader_destroy,
        executable_load_agent_code_object,
        executable_load_code_object,
        executable_freeze,
        executable_destroy,
        ..process.runtime
    };
    if process.check(process.queues.start(process)) == Some(true) {
        hooked.queue_create = queue_create;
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

unsafe extern "C" fn reader_create_from_memory(bytes: *const u8, size: usize, reader: *mut Reader) -> Status {
    let process = process();
    // SAFETY: the arguments are the caller's. A reader has been made only if they are valid, and the caller must keep
    // the bytes for as long as it lives.
    unsafe {
        let status = (process.runtime.reader_create_from_memory)(bytes, size, reader);
        if status == SUCCESS {
            lock(&process.loader).readers.insert(*reader, Image::Borrowed(std::slice::from_raw_parts(bytes, size)));
        }
        status
    }
}

unsafe extern "C" fn reader_create_from_file(file: c_int, reader: *mut Reader) -> Status {
    let process = process();
    // SAFETY: the arguments are the caller's, and valid if a reader has been made. The descriptor is not closed here.
    unsafe {
        let status = (process.runtime.reader_create_from_file)(file, reader);
        if status == SUCCESS {
            let file = ManuallyDrop::new(File::from_raw_fd(file));
            let read = || {
                let mut bytes = vec![0; file.metadata()?.len() as usize];
                file.read_exact_at(&mut bytes, 0)?;
                Ok(Image::Owned(bytes))
            };
            lock(&process.loader).readers.extend(process.check(read()).map(|image| (*reader, image)));
        }
        status
    }
}

unsafe extern "C" fn reader_destroy(reader: Reader) -> Status {
    let process = process();
    lock(&process.loader).readers.remove(&reader);
    // SAFETY: the argument is the caller's.
    unsafe { (process.runtime.reader_destroy)(reader) }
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
    unsafe {
        match lock(&process.loader).load(process, (executable, agent), reader, options) {
            Ok(handle) => loaded.as_mut().map_or(SUCCESS, |loaded| {
                *loaded = handle;
                SUCCESS
            }),
            Err(failure) => failure.status,
        }
    }
}

/// The interface that readers replaced. It does not say how long an object is.
unsafe extern "C" fn executable_load_code_object(
    executable: Executable,
    agent: Agent,
    object: u64,
    options: *const c_char,
) -> Status {
    let process = process();
    if !process.orders.plan.is_empty() {
        process.check::<()>(Err(
            "a code object that is loaded with hsa_executable_load_code_object runs unchanged".into()
        ));
    }
    // SAFETY: the arguments are the caller's.
    unsafe { (process.runtime.executable_load_code_object)(executable, agent, object, options) }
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
    let Api { queue_intercept_create, queue_intercept_register, .. } = process().runtime;
    // SAFETY: the arguments are the caller's, and on success `queue` holds a queue that can be intercepted.
    unsafe {
        match queue_intercept_create(agent, size, kind, on_error, data, private_size, group_size, queue) {
            SUCCESS => queue_intercept_register(*queue, queues::on_packets, std::ptr::null_mut()),
            failure => failure,
        }
    }
}
