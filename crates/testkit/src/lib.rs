//! What the tests share: it compiles test programs, runs the LLVM tools that give the expected results, and downloads
//! real libraries.
//!
//! Everything here panics with a message that names the cause, so a test whose tool is missing fails.

mod bundles;
mod cache;
mod command;
mod compile;
pub mod hazards;
mod launches;
pub mod manual;
pub mod packages;
mod probe;
mod python;
mod random;
mod real_files;
mod samples;
mod sarif;
mod targets;
mod workspace;

pub use bundles::{bundle, compressed_bundle, unbundle};
pub use cache::cache_dir;
pub use command::{Run, assert_same_lines, llvm};
pub use compile::Compile;
pub use launches::KnownLaunch;
pub use probe::{assert_called_everywhere, clobbering_probe};
pub use python::{python, python_interpreter};
pub use random::RandomKernels;
pub use real_files::{RealFile, roc_obj_script};
pub use samples::{Sample, sample};
pub use sarif::sarif_violations;
pub use targets::TARGETS;
pub use workspace::{Profile, example_binary, wavetap_binary, workspace_root};
