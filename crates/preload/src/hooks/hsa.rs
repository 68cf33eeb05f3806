//! The entry points of ROCr's interface for tools. ROCr finds a loaded tool by its `HSA_AMD_TOOL_PRIORITY`, and passes
//! its API tables to the tool's `OnLoad`.
//!
//! Beside installing the hooks of [`wavetap_live`], this changes how the program waits. HIP waits for a kernel by
//! spinning, which costs nothing beside a real GPU. Beside the emulator it takes a core from the kernel that it waits
//! for.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use wavetap_live::Embedding;
use wavetap_live::rocr::{self, CoreApi, Signal, Tables, WAIT_ACTIVE, WAIT_BLOCKED};

use crate::inside;

/// How long a waiting thread polls its signal before it blocks.
const SPIN: Duration = Duration::from_micros(200);
/// The longest time, in nanoseconds, that a thread which asked to spin is blocked. A kernel can change a signal without
/// raising an interrupt, and such a thread must still notice.
const LONGEST_BLOCK: u64 = 20_000_000;

/// The runtime's own functions, which [`wait`] calls.
static RUNTIME: OnceLock<CoreApi> = OnceLock::new();
/// A run inside another run names this library twice. Hooks that were installed twice would call themselves for ever.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

#[unsafe(export_name = "wavetap_hook_HSA_AMD_TOOL_PRIORITY")]
static PRIORITY: u32 = 0;

#[unsafe(export_name = "wavetap_hook_OnLoad")]
unsafe extern "C" fn on_load(tables: *const Tables, _version: u64, _failures: u64, _names: *const c_void) -> bool {
    if IS_INSTALLED.swap(true, Ordering::Relaxed) {
        return true;
    }
    // SAFETY: these are ROCr's tables, during `OnLoad`, and they have none of this library's hooks yet.
    unsafe {
        // The virtual GPU also works without these two steps. If the tools need the table, they report its error.
        if let Ok(core) = CoreApi::read(tables) {
            expect_gpu(&core);
            with_blocking_wait(core).write(tables);
        }
        inside::install_memory_hooks(tables, super::hip::is_loaded());
        wavetap_live::install(tables, Embedding { is_emulated: inside::is_active(), program_id: inside::program_id });
    }
    true
}

#[unsafe(export_name = "wavetap_hook_OnUnload")]
extern "C" fn on_unload() {
    if IS_INSTALLED.swap(false, Ordering::Relaxed) {
        wavetap_live::uninstall();
        if let Some(buffers) = inside::Buffers::get() {
            buffers.report_leaks();
            buffers.clear();
        }
    }
}

/// Ends the process if its runtime has ignored the virtual GPU, as it silently does with a chip newer than itself.
fn expect_gpu(core: &CoreApi) {
    let may_be_hidden = std::env::var_os("ROCR_VISIBLE_DEVICES").is_some();
    if inside::has_virtual_gpu() && core.gpus().is_empty() && !may_be_hidden {
        inside::refuse_runtime();
    }
}

fn with_blocking_wait(mut core: CoreApi) -> CoreApi {
    // After a shutdown the table is filled again, perhaps by a runtime that was loaded again at another address.
    let first = RUNTIME.get_or_init(|| core);
    if inside::is_active() && std::ptr::fn_addr_eq(first.signal_wait_scacquire, core.signal_wait_scacquire) {
        core.signal_wait_scacquire = wait;
    }
    core
}

unsafe extern "C" fn wait(signal: Signal, condition: u32, wanted: i64, timeout: u64, state: u32) -> i64 {
    let runtime = RUNTIME.wait();
    // SAFETY: these are the caller's arguments, apart from the timeout and the wait state, which are only hints.
    let wait = |timeout, state| unsafe { (runtime.signal_wait_scacquire)(signal, condition, wanted, timeout, state) };
    let holds = match condition {
        rocr::CONDITION_EQ => i64::eq,
        rocr::CONDITION_NE => i64::ne,
        rocr::CONDITION_LT => i64::lt,
        rocr::CONDITION_GTE => i64::ge,
        _ => return wait(timeout, state),
    };
    // The runtime's own spin never yields, so on a busy machine it keeps the queue's thread from running.
    let start = Instant::now();
    while start.elapsed() < SPIN {
        let value = wait(0, WAIT_ACTIVE);
        if holds(&value, &wanted) || start.elapsed() >= Duration::from_nanos(timeout) {
            return value;
        }
        thread::yield_now();
    }
    if state == WAIT_BLOCKED || timeout != u64::MAX {
        return wait(timeout, state);
    }
    loop {
        let value = wait(LONGEST_BLOCK, WAIT_BLOCKED);
        if holds(&value, &wanted) {
            return value;
        }
    }
}
