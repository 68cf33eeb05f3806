//! What every way of running a kernel shares, so that `launch`, `run` and `debug` cannot drift apart.
//!
//! | Module | Holds |
//! |---|---|
//! | [`options`] | How the emulator is to run: `--strict`, `--threads`, `--tier`, `--timeout` and the checks |
//! | [`job`] | What to run: code, a kernel with its arguments, and device variables |
//! | [`modules`] | The code objects that are loaded: their symbols, source lines, variables and compiler quirks |
//! | [`explain`] | The step from a fault of the emulator to a finding |
//! | [`checking`] | Which checks each dispatch gets, and which of their findings are reported |
//! | [`printf`] | The text that a kernel's `printf` makes |

pub mod checking;
pub mod explain;
pub mod job;
mod memory_file;
pub mod modules;
pub mod options;
pub mod printf;
mod stats;
mod thread;

pub use memory_file::memory_file;
pub use options::Options;
pub use stats::stats_json;
pub use thread::spawn_thread;
pub use wavetap_emu::lock;
