//! The GPUs that code is compiled for: chips, their generations and target IDs.

mod chip;
mod id;
mod resources;
mod spelling;
mod table;

pub use chip::{Chip, Generation, WaveSize};
pub use id::{Setting, Target, TargetError};
