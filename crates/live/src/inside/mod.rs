//! The side that runs inside each process of the program.
//!
//! Two layers of hooks go into ROCr's tables. The lower one, [`images`], keeps the bytes of each loaded code object.
//! The upper one, [`hooks`], applies the tools: [`loading`] rewrites code objects, and [`queues`] lets [`dispatches`]
//! see every kernel start. What the tools count stays in device memory, which [`snapshots`] copies to the shared
//! directory again and again. So the command has something to report however the process ends.

mod completion;
mod dispatches;
mod ending;
mod hooks;
mod images;
mod loading;
mod managed;
mod memory;
mod process;
mod queues;
mod snapshots;
mod trace;
mod uncovered;
mod variables;

use std::fmt::Display;
use std::io::{self, Write};

pub use ending::{flush, flush_at_immediate_exit};
pub use images::{Image, generation};
pub use managed::before_unmap;
use wavetap_runtime::lock;

use crate::rocr::Tables;

/// The memory of this process. `/proc/self` is the main thread's, which may have ended.
const OWN_MEMORY: &str = "/proc/thread-self/mem";

/// What the hooks need to know about the library that contains them.
#[derive(Clone, Copy, Debug)]
pub struct Embedding {
    /// Whether the GPU is this library's virtual one, which has no caches.
    pub is_emulated: bool,
    /// Gives the program's process ID. That is not the caller's own ID if the caller is a thread of the virtual driver,
    /// since those form a second process that shares the program's memory.
    pub program_id: fn() -> u32,
}

/// Puts the hooks into ROCr's tables. The tools' hooks are added only in a process that a
/// [`Collector`](crate::Collector) was attached to.
///
/// # Safety
///
/// `tables` must be what ROCr has passed to `OnLoad`, which must not have returned yet. They must not have these hooks
/// already.
pub unsafe fn install(tables: *const Tables, embedding: Embedding) {
    // SAFETY: both functions ask what the caller vouches for.
    unsafe {
        images::hooks::install(tables);
        hooks::install(tables, embedding);
    }
}

/// Saves the last results and forgets all loaded code. Call it from `OnUnload`, before the runtime frees GPU memory.
pub fn uninstall() {
    hooks::uninstall();
    images::hooks::uninstall();
}

/// Prints a message with wavetap's name in front, to tell it from the program's own output.
fn say(message: impl Display) {
    print_to_program_stderr(format_args!("wavetap: {message}"));
}

/// Prints a line to the program's standard error in one write, since other threads and processes print there too.
pub fn print_to_program_stderr(text: impl Display) {
    let line = format!("{text}\n");
    _ = wavetap_output::Sink::new(io::stderr(), "standard error")
        .write_all(wavetap_object::text::escape_keeping_layout(&line).as_bytes());
}
