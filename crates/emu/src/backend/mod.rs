//! Runs IR: a portable interpreter, a compiler to x86-64, and the cache of blocks that decides between them.

mod cache;
mod executor;
mod interpreter;
mod profile;
mod x86;

pub(crate) use cache::{Block, BlockFinder, CodeCache, Program, ProgramKey, lock};
pub(crate) use executor::{Executor, Fuel};
pub(crate) use interpreter::{LaneAddresses, Observer, Values};
