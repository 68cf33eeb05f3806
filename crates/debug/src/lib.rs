//! Debugs AMD GPU waves at source level.

mod console;
mod dap;
mod error;
mod expression;
mod session;
mod source;
mod stack;
mod target;
#[cfg(test)]
mod tests;
mod value;

pub use console::{Console, Script};
pub use dap::serve_dap;
pub use error::Error;
use error::Result;
pub use session::Inferior;
pub use target::KernelRun;
