//! The part of ROCr's API that wavetap uses, reached through the tables that ROCr passes to a tool's `OnLoad`.
//!
//! wavetap builds without ROCm's headers, so their layouts and constants are repeated here, and nowhere else.
//! [`assumptions`] lists every one of those numbers, and `cargo xtask conformance rocr-tables` checks the list against
//! the headers of each supported release. What ROCr has added since 7.2 is not in the list, because those headers lack
//! it.

mod assumptions;
mod calls;
mod queue_descriptor;
mod tables;
mod types;

pub use assumptions::Assumption;
pub(crate) use calls::{Api, HsaError, Placement};
pub(crate) use queue_descriptor::{QueueDescriptor, UnsupportedDescriptor};
pub use tables::{AmdApi, CoreApi, TableError, Tables};
pub(crate) use tables::{CountedQueueApi, DescriptorQueueApi, UnknownEntries};
pub use types::*;

/// Every offset, size and constant of ROCr's headers that wavetap relies on.
pub fn assumptions() -> Vec<Assumption> {
    [tables::assumptions(), types::assumptions()].concat()
}
