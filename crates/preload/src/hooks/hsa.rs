//! The entry points of ROCr's interface for tools. ROCr finds a loaded tool by its `HSA_AMD_TOOL_PRIORITY`, and passes
//! its API tables to the tool's `OnLoad`.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use wavetap_live::Embedding;
use wavetap_live::rocr::{CoreApi, Tables};

use crate::inside;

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
            super::waiting::with_sleeping_waits(core).write(tables);
        }
        inside::note_rocr();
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
