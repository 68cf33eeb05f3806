//! Applies tools and probes to a running program, through ROCr's interface for tools. The GPU can be real or virtual.
//!
//! The code has two sides, which run in different processes and share only a temporary directory.
//!
//! | Folder | Runs in | Job |
//! |---|---|---|
//! | `outside` | The command | A [`Collector`] passes [`ToolOptions`] to the program, and gathers [`ToolResults`] |
//! | `inside` | The program | The hooks of [`install`] rewrite code objects, see dispatches, and save results |
//! | `protocol` | Both | The files in the shared directory |
//! | [`rocr`] | The program | The description of ROCr's API tables, and calls through them |
//!
//! The inside also keeps the bytes of each loaded code object, as an [`Image`], whether or not a tool was asked for.

mod inside;
mod outside;
mod protocol;
pub mod rocr;

pub use inside::{
    Embedding, Image, before_unmap, flush, flush_at_immediate_exit, generation, install, print_to_program_stderr,
    uninstall,
};
pub use outside::{Collector, Error, ToolFailure, ToolOptions, ToolResults};
