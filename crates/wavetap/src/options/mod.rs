//! The groups of command-line options that several commands share.

pub(crate) mod checks;
pub(crate) mod emulation;
pub(crate) mod findings;
pub(crate) mod gpus;
pub(crate) mod input;
pub(crate) mod instrumenting;
pub(crate) mod kernel;
pub(crate) mod numbers;
mod probes;
pub(crate) mod tool_results;
