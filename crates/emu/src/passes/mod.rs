//! Transformations from IR to IR.
//!
//! A block that is to be compiled goes through [`forward`], [`remove_dead_code`] and [`partition`], with what
//! [`liveness`] has found out about the blocks after it. [`observe`] serves the interpreter, and
//! [`monitor_accesses`] and [`usage`] serve monitors.

mod dead_code;
mod forward;
pub(crate) mod liveness;
mod observe;
mod partition;
mod simplify;
pub(crate) mod usage;

pub(crate) use dead_code::remove_dead_code;
pub(crate) use forward::forward;
pub(crate) use observe::{monitor_accesses, observe};
pub(crate) use partition::{Part, PartKind, partition};
