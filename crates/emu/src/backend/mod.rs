//! Runs IR: a portable interpreter, a compiler to x86-64, and the cache of blocks that decides between them.

mod cache;
mod executor;
mod interpreter;
mod profile;
mod x86;

pub use cache::lock;
pub(crate) use cache::{Block, BlockFinder, CodeCache, Program, ProgramKey};
pub(crate) use executor::{Executor, Fuel};
pub use interpreter::Simd;
pub(crate) use interpreter::{LaneAddresses, Linear, Observer, Values};
