//! Floating-point arithmetic as the GPU defines it. Nothing here knows about waves or instructions.
//!
//! There are two speeds. [`Float`] rounds to nearest with the host's own arithmetic, and has no branches that would
//! keep a loop over lanes from being vectorised. [`exact`] and [`Format`] work on integers, and round any result to
//! any format in any direction. The host's rounding mode is never changed.

pub(crate) mod division;
pub(crate) mod dot;
pub(crate) mod exact;
mod float;
mod format;
pub(crate) mod functions;

pub(crate) use float::{Bf16, F16, Float, HostFloat};
pub(crate) use format::{Direction, Format, Rounding, block_scale, power_of_two};
