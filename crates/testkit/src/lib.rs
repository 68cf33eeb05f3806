//! Outside judges and real files for the tests.
//!
//! Everything here panics with a message that names the cause, so a test whose tool is missing fails.

mod bundles;
mod cache;
mod compile;
mod judge;
mod launches;
pub mod manual;
mod probe;
mod random;
mod real;
mod samples;
mod targets;
mod workspace;

pub use bundles::{bundle, compressed_bundle, unbundle};
pub use cache::{cache_dir, cached};
pub use compile::Compile;
pub use judge::{Run, assert_same_lines, llvm};
pub use launches::KnownLaunch;
pub use probe::{assert_called_everywhere, clobbering_probe};
pub use random::RandomKernels;
pub use real::{RealFile, roc_obj_script};
pub use samples::{Sample, sample};
pub use targets::TARGETS;
pub use workspace::{Profile, example_binary, wavetap_binary, workspace_root};
