//! Reads and writes AMD GPU code objects and the containers they ship in.
//!
//! [`Input`] opens a file or [`Uri`] and finds its [`Bundle`]s, whose [`Entry`]s hold the code.
//! [`Search`] does that for many inputs at once, and narrows them by target and kernel.
//! [`CodeObject`] reads one GPU ELF file: its target, [`Kernel`]s, [`Function`]s and [`DebugInfo`].

mod checksum;
mod code_object;
mod container;
mod debug_info;
mod demangle;
pub mod elf;
mod error;
mod expand;
mod kernel;
pub mod limits;
mod loaded;
mod mapped_file;
mod metadata;
mod number;
mod process;
mod provenance;
mod reader;
mod search;
pub mod sources;
pub mod text;
mod uri;
pub mod write;

pub use checksum::Checksum;
pub use code_object::{CodeObject, Function, OsAbi};
pub use container::{Bundle, BundleFormat, Contents, Entry, EntryKind, Input, first_bundle_targets};
pub use debug_info::{DebugInfo, Frame, SourceLocation};
pub use demangle::{DemangleCache, demangle};
pub use error::{Error, Result};
pub use kernel::{Field, Kernel, KernelDescriptor, Limiter, Occupancy, UserSgpr};
pub use mapped_file::{MappedFile, watch_for_truncation};
pub use metadata::{Access, AddressSpace, Argument, ArgumentKind, KernelKind, KernelMetadata, Value};
pub use number::{NumberType, parse_integer};
pub use process::{LoadedObject, Mapping, Process};
pub use provenance::Provenance;
pub use search::{Coverage, Found, Gap, Observer, Search, Verdict, closest_names};
pub use uri::{Origin, Span, Uri};
