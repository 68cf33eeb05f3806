//! Guest code in the form that runs: each instruction decoded once and lowered to steps, in blocks, in a cache.

mod block;
mod cache;
mod lowering;
mod step;

pub(crate) use block::{Block, Flavor, Member, Translator, can_lower};
pub(crate) use cache::Cache;
pub(crate) use lowering::{Lowered, Lowering, Scalar, ScalarDestination};
pub(crate) use step::{Done, HostVectors, Routine, Step, Vectorised};
