//! Controls and inspects the host side of a process, through `ptrace` and `/proc`.

mod memory;
mod procfs;
mod ptrace;
mod threads;

pub(super) use memory::Memory;
pub(super) use procfs::{describe_thread, explain_attach_error, libraries};
pub(super) use threads::{HostEvent, Threads};
