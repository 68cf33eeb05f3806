//! Analyses and rewrites AMD GPU code objects.
//!
//! [`analysis`] finds functions, blocks and live registers. A [`Rewriter`] shows a tool each instruction of the chosen
//! kernels as a [`Site`], where it can insert [`Code`] or call a [`probe`]. The kernel cannot tell: its registers,
//! waits, branches, descriptor, metadata, symbols and lines are all taken care of.
//!
//! `examples/count_stores.rs` is a whole tool:
//!
//! ```no_run
#![doc = include_str!("../examples/count_stores.rs")]
//! ```

pub mod analysis;
mod code;
mod copy;
mod error;
mod kernel;
mod note;
mod output;
pub mod probe;
mod registers;
mod rewriter;
mod site;

pub use code::{Code, Label};
pub use error::{Error, Result};
pub use kernel::Kernel;
pub use note::Note;
pub use output::{Refusal, Rewritten};
pub use rewriter::{Data, Rewriter};
pub use site::{Site, When};
