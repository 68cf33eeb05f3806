//! The callbacks through which amd-dbgapi allocates memory, accesses the process, sets host breakpoints and logs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};
use std::{mem, ptr, slice};

use super::abi::{BreakpointId, CLIENT_CORE_STATE, CLIENT_PID, Callbacks, LOG_WARNING, Status};
use crate::target::Tid;
use crate::target::host::Memory;

pub(super) static CALLBACKS: Callbacks = Callbacks {
    allocate_memory,
    deallocate_memory: libc::free,
    client_process_get_info,
    insert_breakpoint,
    remove_breakpoint,
    xfer_global_memory,
    log_message,
};

/// Messages for the user. This is global, because the library's log callback is not told of a process.
static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(super) fn log(message: String) {
    LOG.lock().unwrap_or_else(PoisonError::into_inner).push(message);
}

/// Takes the messages that have been logged since the last call.
pub(crate) fn take_log() -> Vec<String> {
    mem::take(&mut LOG.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The state that callbacks get through the library's `client_process_id`. It must live until the library detaches.
pub(super) struct Client {
    process: Tid,
    memory: Rc<Memory>,
    breakpoints: RefCell<HashMap<BreakpointId, u64>>,
}

impl Client {
    pub(super) fn new(process: Tid, memory: Rc<Memory>) -> Rc<Self> {
        Rc::new(Self { process, memory, breakpoints: RefCell::default() })
    }

    pub(super) fn breakpoint_at(&self, address: u64) -> Option<BreakpointId> {
        self.breakpoints.borrow().iter().find(|&(_, &at)| at == address).map(|(&id, _)| id)
    }
}

/// # Safety
/// `client` must be null or point to a [`Client`]. That holds for every client ID that the library passes back.
unsafe fn with_client(client: *const c_void, serve: impl FnOnce(&Client) -> Status) -> Status {
    // SAFETY: the caller guarantees that the pointer is null or points to a `Client`.
    unsafe { client.cast::<Client>().as_ref() }.map_or(Status::INVALID_CLIENT_PROCESS_ID, serve)
}

unsafe extern "C" fn allocate_memory(size: usize) -> *mut c_void {
    // SAFETY: `malloc` takes any size.
    if size == 0 { ptr::null_mut() } else { unsafe { libc::malloc(size) } }
}

unsafe extern "C" fn client_process_get_info(
    client: *const c_void,
    query: c_int,
    size: usize,
    value: *mut c_void,
) -> Status {
    let serve = |client: &Client| match query {
        _ if value.is_null() => Status::INVALID_ARGUMENT,
        CLIENT_PID if size != size_of::<libc::pid_t>() => Status::INVALID_ARGUMENT_COMPATIBILITY,
        CLIENT_PID => {
            // SAFETY: `value` is not null, and `size` says that it has room for a `pid_t`.
            unsafe { value.cast::<libc::pid_t>().write_unaligned(client.process.as_raw()) };
            Status::SUCCESS
        }
        // The result of this query has three words: byte order, size and data.
        CLIENT_CORE_STATE if size != size_of::<[usize; 3]>() => Status::INVALID_ARGUMENT_COMPATIBILITY,
        CLIENT_CORE_STATE => Status::NOT_AVAILABLE,
        _ => Status::INVALID_ARGUMENT,
    };
    // SAFETY: `client` is the pointer that `Gpus::attach` gave the library.
    unsafe { with_client(client, serve) }
}

unsafe extern "C" fn insert_breakpoint(client: *const c_void, address: u64, id: BreakpointId) -> Status {
    let serve = |client: &Client| {
        let mut breakpoints = client.breakpoints.borrow_mut();
        if breakpoints.contains_key(&id) {
            return Status::INVALID_BREAKPOINT_ID;
        } else if client.memory.insert_breakpoint(address).is_err() {
            return Status::ERROR;
        }
        breakpoints.insert(id, address);
        Status::SUCCESS
    };
    // SAFETY: `client` is the pointer that `Gpus::attach` gave the library.
    unsafe { with_client(client, serve) }
}

unsafe extern "C" fn remove_breakpoint(client: *const c_void, id: BreakpointId) -> Status {
    let serve = |client: &Client| {
        let Some(address) = client.breakpoints.borrow_mut().remove(&id) else { return Status::INVALID_BREAKPOINT_ID };
        // Removal fails only if the code has been unmapped, and then the breakpoint is gone too.
        if client.breakpoint_at(address).is_none() {
            _ = client.memory.remove_breakpoint(address);
        }
        Status::SUCCESS
    };
    // SAFETY: `client` is the pointer that `Gpus::attach` gave the library.
    unsafe { with_client(client, serve) }
}

unsafe extern "C" fn xfer_global_memory(
    client: *const c_void,
    address: u64,
    size: *mut usize,
    into: *mut u8,
    from: *const u8,
) -> Status {
    let serve = |client: &Client| {
        // SAFETY: the library passes a valid pointer to the size, or null.
        let Some(size) = (unsafe { size.as_mut() }) else { return Status::INVALID_ARGUMENT };
        let moved = match (into.is_null(), from.is_null()) {
            (true, true) | (false, false) => return Status::INVALID_ARGUMENT_COMPATIBILITY,
            _ if *size == 0 => return Status::SUCCESS,
            (false, true) => {
                // Read into a copy: the library's buffer is uninitialised, and must not change where the read fails.
                let mut bytes = vec![0; *size];
                // SAFETY: `into` has room for `*size` bytes, and `count` is no larger.
                client
                    .memory
                    .read(address, &mut bytes)
                    .inspect(|&count| unsafe { into.copy_from(bytes.as_ptr(), count) })
            }
            // SAFETY: `from` points to `*size` bytes.
            (true, false) => client.memory.write(address, unsafe { slice::from_raw_parts(from, *size) }),
        };
        *size = *moved.as_ref().unwrap_or(&0);
        match moved {
            Ok(0) => Status::PROCESS_EXITED,
            Ok(_) => Status::SUCCESS,
            Err(_) => Status::MEMORY_ACCESS,
        }
    };
    // SAFETY: `client` is the pointer that `Gpus::attach` gave the library.
    unsafe { with_client(client, serve) }
}

unsafe extern "C" fn log_message(level: c_int, message: *const c_char) {
    // SAFETY: the message is a C string that is valid during this call.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    log(format!("{}amd-dbgapi: {message}", if level <= LOG_WARNING { "warning: " } else { "" }));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The real library never passes bad arguments, so only a direct call reaches these checks.
    #[test]
    fn callbacks_return_the_statuses_that_amd_dbgapi_h_specifies() {
        let client = Client::new(Tid::this(), Rc::new(Memory::open(Tid::this()).unwrap()));
        let client = Rc::as_ptr(&client).cast();
        let (mut pid, mut core) = (0i32, [0usize; 3]);
        let (pid_out, source, mut copy) = ((&raw mut pid).cast(), [1u8, 2, 3, 4], [0u8; 4]);
        let (address, into, from) = (source.as_ptr() as u64, copy.as_mut_ptr(), source.as_ptr());
        let mismatch = Status::INVALID_ARGUMENT_COMPATIBILITY;
        // SAFETY: every pointer is null or to a live value of the size that is given.
        unsafe {
            assert_eq!(client_process_get_info(client, CLIENT_PID, 2, pid_out), mismatch);
            assert_eq!(client_process_get_info(client, CLIENT_PID, 4, ptr::null_mut()), Status::INVALID_ARGUMENT);
            assert_eq!(client_process_get_info(ptr::null(), CLIENT_PID, 4, pid_out), Status::INVALID_CLIENT_PROCESS_ID);
            assert_eq!(client_process_get_info(client, CLIENT_PID, 4, pid_out), Status::SUCCESS);
            let core = (&raw mut core).cast();
            assert_eq!(client_process_get_info(client, CLIENT_CORE_STATE, 24, core), Status::NOT_AVAILABLE);
            assert_eq!(client_process_get_info(client, CLIENT_CORE_STATE, 8, core), mismatch);

            assert_eq!(xfer_global_memory(client, address, &mut 4, into, from), mismatch);
            assert_eq!(xfer_global_memory(client, address, &mut 4, ptr::null_mut(), ptr::null()), mismatch);
            assert_eq!(xfer_global_memory(client, address, &mut 4, into, ptr::null()), Status::SUCCESS);
            let mut size = 4;
            assert_eq!((xfer_global_memory(client, 8, &mut size, into, ptr::null()), size), (Status::MEMORY_ACCESS, 0));

            assert_eq!(remove_breakpoint(client, BreakpointId(1)), Status::INVALID_BREAKPOINT_ID);
            assert_eq!(insert_breakpoint(client, 8, BreakpointId(1)), Status::ERROR);
            assert!(allocate_memory(0).is_null());
        }
        assert_eq!((pid as u32, copy), (std::process::id(), source));
    }
}
