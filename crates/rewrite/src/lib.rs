//! Inserts code and calls into AMD GPU code objects.
//!
//! A [`Rewriter`] shows a tool each instruction of the chosen kernels as a [`Site`], where the tool can insert [`Code`]
//! or call a [`probe`]. [`analysis`] tells it about functions, blocks and live registers. The kernel's results do not
//! change, because the rewriter preserves its registers, adds the waits that new code needs, and updates branches,
//! descriptors, metadata, symbols and line tables.
//!
//! `examples/count_stores.rs` is a whole tool:
//!
//! ```no_run
#![doc = include_str!("../examples/count_stores.rs")]
//! ```

// Each of these modules uses only those after it:
// probe, rewriter, output, emit, site, callee, code, kernel, and then data, note, registers and error.
mod callee;
mod code;
mod data;
mod emit;
mod error;
mod kernel;
mod note;
mod output;
pub mod probe;
mod registers;
mod rewriter;
mod site;

pub use wavetap_analysis as analysis;

pub use code::{Code, Label};
pub use data::Data;
pub use error::{Error, Result};
pub use kernel::Kernel;
pub use note::Note;
pub use output::{Refusal, Rewritten};
pub use rewriter::Rewriter;
pub use site::{Site, When};
