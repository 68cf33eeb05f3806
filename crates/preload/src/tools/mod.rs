//! Instruments a program as it runs, through ROCr's interface for tools. Nothing here knows whether the GPU is real.
//!
//! Outside the program, a [`Collector`] leaves its [`Instrumentation`] in a directory and names this library in
//! `HSA_TOOLS_LIB`. Inside each process, [`hooks`] see every code object and every dispatch. What the tools count
//! stays in device memory, and [`keeper`] copies it to the directory again and again. So the collector, which builds
//! the reports once the program is gone, has something to show however that ended.

mod collector;
mod completion;
mod exchange;
pub(crate) mod hooks;
mod keeper;
mod loading;
mod memory;
mod nesting;
mod process;
mod queues;
mod streams;
mod trace;
mod uncovered;
mod variables;

pub use collector::{Collected, Collector};
pub use exchange::{Buffer, Instrumentation, Setting};
pub(crate) use keeper::{conclude, flush};
pub use nesting::has_outer_tools;

use crate::hsa;
