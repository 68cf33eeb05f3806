//! Finds GPU code in the files that it ships in: packages, bundles, archives, and host programs and libraries.
//!
//! [`format`] has the table of containers. [`walk`] goes through directories and packages, and [`finder`] finds the
//! bundles of each file from headers alone. A bundle is decompressed and checked only when its entries are asked for,
//! so that the caller decides how many are in memory at once.

mod bitcode;
mod bundle;
mod compressed;
mod directory;
mod entry;
mod expand;
mod finder;
mod format;
mod host;
mod input;
mod kpack;
mod offload_binary;
mod package;
mod peek;
mod plain;
mod region;
mod uri;
mod walk;

pub use bundle::{Bundle, BundleFormat};
pub(crate) use entry::is_gpu_elf;
pub use entry::{Entry, EntryKind};
pub use finder::Contents;
pub use input::Input;
pub(crate) use plain::MAGIC as BUNDLE_MAGIC;
pub use uri::{Origin, Span, Uri};
pub(crate) use walk::Walk;

use region::Region;

/// An entry as its container lists it. [`Entry::new`] examines its bytes.
#[derive(Clone, Debug)]
struct RawEntry {
    /// The entry's ID, such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`. Code outside a container has none.
    id: Option<String>,
    region: Region,
}
