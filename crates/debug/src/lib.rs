//! A source-level debugger for AMD GPU waves.
//!
//! [`Console`] takes GDB's commands, and [`serve_dap`] serves an editor. Both debug an [`Inferior`]: a ROCm process
//! through amd-dbgapi, or one kernel on the emulator.
//!
//! The modules are layers, and each uses only those below it:
//!
//! - `dap`: the Debug Adapter Protocol.
//! - `console`: GDB's commands and messages.
//! - `session`: threads, breakpoints and stepping. It decides what runs, and which stops are reported.
//! - `expression`: C expressions, and the locations of variables.
//! - `value` and `stack`: types and printing; backtraces.
//! - `source`: symbols, lines and DWARF of the loaded code objects.
//! - `target`: waves, registers and memory.

mod console;
mod dap;
mod error;
mod expression;
mod session;
mod source;
mod stack;
mod target;
#[cfg(test)]
mod tests;
mod value;

pub use console::{Console, Script};
pub use dap::serve_dap;
pub use error::Error;
use error::Result;
pub use session::Inferior;
pub use target::emulator::KernelRun;
