//! The files that GPU code ships in.
//!
//! [`walk`] finds the bundles of a file from headers alone. A bundle is expanded and checked only when its entries
//! are asked for, so that a caller decides how many are in memory at once.

mod bitcode;
mod bundle;
mod compressed;
mod entry;
mod host;
mod input;
mod offload_binary;
mod peek;
mod plain;
mod region;
mod uri;
mod walk;

pub use bundle::{Bundle, BundleFormat};
pub(crate) use entry::is_gpu_elf;
pub use entry::{Entry, EntryKind};
pub use input::Input;
pub use peek::first_bundle_targets;
pub(crate) use plain::MAGIC as BUNDLE_MAGIC;
pub use uri::{Origin, Span, Uri};
pub use walk::Contents;

use region::Region;

/// An entry as its container describes it, before anyone has looked at its bytes.
#[derive(Clone, Debug)]
struct Slot {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`; a bare image has none.
    id: Option<String>,
    region: Region,
}
