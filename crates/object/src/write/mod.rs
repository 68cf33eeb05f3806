//! Writes code objects, bundles and host files.
//!
//! The code and data that a file already holds keep their addresses. A [`Draft`] appends to a code object, and
//! [`replace_entries`] puts the larger objects back into the container that they came from.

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
