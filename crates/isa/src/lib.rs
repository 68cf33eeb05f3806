//! AMD GPU targets and instructions: decode, encode, print and analyse.

mod target;

pub use target::{Chip, Generation, Setting, Target, TargetError, WaveSize};
