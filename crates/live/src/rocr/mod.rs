//! The part of ROCr's API that wavetap uses, reached through the tables that ROCr passes to a tool's `OnLoad`.
//!
//! wavetap builds without ROCm's headers, so their layouts and constants are repeated here, and nowhere else.
//! [`assumptions`] lists every one of those numbers, and `cargo xtask conformance rocr-tables` checks the list against
//! the headers of each supported release.

mod assumptions;
mod calls;
mod tables;
mod types;

pub use assumptions::Assumption;
pub(crate) use calls::{Api, HsaError, Placement};
pub use tables::{AmdApi, CoreApi, TableError, Tables};
pub use types::*;

/// Every offset, size and constant of ROCr's headers that wavetap relies on.
pub fn assumptions() -> Vec<Assumption> {
    [tables::assumptions(), types::assumptions()].concat()
}
