//! Transformations from IR to IR.
//!
//! A block that is to be compiled goes through [`forward`], [`remove_dead_code`] and [`partition`], with what
//! [`liveness`] has found out about the blocks after it. [`observe`] serves the interpreter.

mod dead_code;
mod forward;
pub(crate) mod liveness;
mod observe;
mod partition;
mod simplify;

pub(crate) use dead_code::remove_dead_code;
pub(crate) use forward::forward;
pub(crate) use observe::observe;
pub(crate) use partition::{Part, PartKind, partition};
