//! Writes code objects, bundles and host files.
//!
//! Nothing that a file already holds moves in memory. A [`Draft`] grows a code object past its last address, and
//! [`replace_entries`] puts grown objects back into the container that they came from.

mod container;
mod draft;
mod host;
mod layout;
mod lines;
mod records;
mod tables;

pub use container::replace_entries;
pub use draft::{Contents, Draft, DynamicRelocation, Protection};
pub use lines::MovedCode;
