//! The host's side of a process, through `ptrace` and `/proc`.

mod files;
mod memory;
mod ptrace;
mod threads;

pub(super) use files::{describe_thread, libraries, why_refused};
pub(super) use memory::Memory;
pub(super) use threads::{HostEvent, Threads};
