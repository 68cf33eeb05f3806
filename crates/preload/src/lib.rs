//! Runs an unmodified ROCm program on a virtual GPU.
//!
//! Outside the program, [`supervise`] starts it, passes signals on and collects the results. Inside each of its
//! processes, hooks on libc and libdrm lead to a driver of [`wavetap_kfd`]. The two sides share a directory.
//!
//! The entry points of ROCr's interface for tools lead to [`wavetap_live`], on a virtual GPU or a real one.
//!
//! A debugger has the hooks too, and there they lead to the driver in its program. [`Debugging`] is for one that is not
//! itself under [`supervise`].
//!
//! The hooks are the functions named `wavetap_hook_*`. They replace nothing until a linker gives them their short
//! names, as it does for the `wavetap` executable, which is also the library that gets preloaded.

mod debugger;
mod exit;
mod heap;
mod hooks;
mod inside;
mod session;
mod supervisor;

pub use debugger::Debugging;
pub use heap::Heap;
pub use session::{Counts, Failure, ResultFiles, Settings};
pub use supervisor::{Ending, Error, RunOutcome, VirtualGpu, end_like, has_real_gpu, supervise};
