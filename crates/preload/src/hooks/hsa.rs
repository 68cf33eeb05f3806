//! ROCr's interface for tools. It finds a loaded tool by `HSA_AMD_TOOL_PRIORITY`, and gives `OnLoad` its API table.
//!
//! Beside installing [`images`] and [`tools`], it changes the way of waiting. HIP waits for a kernel by spinning,
//! which costs nothing beside a real GPU. Beside the emulator it takes a core from the very kernel that it waits for.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::{images, inside, tools};

type Wait = unsafe extern "C" fn(signal: u64, condition: u32, value: i64, timeout: u64, state: u32) -> i64;

const BLOCKED: u32 = 0;
const ACTIVE: u32 = 1;
const SPIN: Duration = Duration::from_micros(200);
/// 20 ms. A kernel can change a signal and not interrupt, which a waiter that asked to spin must still see.
const SLICE: u64 = 20_000_000;

/// The start of `HsaApiTable`.
#[repr(C)]
struct Tables {
    version: [u32; 4],
    core: *mut CoreTable,
}

/// The start of `CoreApiTable`, which only ever grows at its end.
#[repr(C)]
struct CoreTable {
    version: [u32; 4],
    before: [*const c_void; 44],
    signal_wait_scacquire: Wait,
}

static RUNTIMES_WAIT: OnceLock<Wait> = OnceLock::new();
/// A run within a run names this library twice. Hooks that hid themselves would never reach the runtime.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

#[unsafe(export_name = "wavetap_hook_HSA_AMD_TOOL_PRIORITY")]
static PRIORITY: u32 = 0;

#[unsafe(export_name = "wavetap_hook_OnLoad")]
unsafe extern "C" fn on_load(tables: *mut Tables, _version: u64, _failures: u64, _names: *const c_void) -> bool {
    if IS_INSTALLED.swap(true, Ordering::Relaxed) {
        return true;
    }
    if inside::has_virtual_gpu() {
        // SAFETY: ROCr passes its own tables.
        unsafe { super::agents::expect_gpu((*tables).core.cast()) };
    }
    // SAFETY: ROCr passes its tables for tools to change, before any thread can use them.
    let core = unsafe { &mut *(*tables).core };
    let runtimes = core.signal_wait_scacquire;
    // After a shutdown the table is filled anew, and perhaps by a runtime that was loaded anew.
    let is_known =
        matches!(core.version[0], 1 | 2) && std::ptr::fn_addr_eq(*RUNTIMES_WAIT.get_or_init(|| runtimes), runtimes);
    if is_known && inside::is_active() {
        core.signal_wait_scacquire = wait;
    }
    // SAFETY: these are ROCr's tables, during `OnLoad`, and they have none of these hooks yet.
    unsafe {
        images::hooks::install(&*tables.cast());
        tools::hooks::install(&*tables.cast());
    }
    true
}

#[unsafe(export_name = "wavetap_hook_OnUnload")]
extern "C" fn on_unload() {
    if IS_INSTALLED.swap(false, Ordering::Relaxed) {
        tools::hooks::uninstall();
        images::hooks::uninstall();
    }
}

unsafe extern "C" fn wait(signal: u64, condition: u32, wanted: i64, timeout: u64, state: u32) -> i64 {
    // SAFETY: these are the caller's arguments, but for the two hints.
    let wait = |timeout, state| unsafe { RUNTIMES_WAIT.wait()(signal, condition, wanted, timeout, state) };
    let holds = match condition {
        0 => i64::eq,
        1 => i64::ne,
        2 => i64::lt,
        3 => i64::ge,
        _ => return wait(timeout, state),
    };
    // The runtime's own spin never yields, so on a busy machine it keeps the queue's thread from its core.
    let start = Instant::now();
    while start.elapsed() < SPIN {
        let value = wait(0, ACTIVE);
        if holds(&value, &wanted) || start.elapsed() >= Duration::from_nanos(timeout) {
            return value;
        }
        thread::yield_now();
    }
    if state == BLOCKED || timeout != u64::MAX {
        return wait(timeout, state);
    }
    loop {
        let value = wait(SLICE, BLOCKED);
        if holds(&value, &wanted) {
            return value;
        }
    }
}
