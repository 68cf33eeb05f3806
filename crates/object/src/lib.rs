//! Reads and writes AMD GPU code objects and the containers they ship in.
//!
//! [`Input`] opens a file or [`Uri`] and finds its [`Bundle`]s, whose [`Entry`]s hold the code.
//! [`Search`] does that for many inputs at once, and narrows them by target and kernel.
//! [`CodeObject`] reads one GPU ELF file: its target, [`Kernel`]s, [`Function`]s and [`DebugInfo`].
//!
//! Each module uses only those on lower rows:
//!
//! | Modules | Job |
//! |---|---|
//! | `compare` | Pair the kernels of two builds |
//! | `search`, `process`, `write` | Choose code from many inputs; find it in a live process; write changed files |
//! | `container` | URIs, packages, bundles, archives and host files |
//! | `code_object` | One GPU ELF file: its target, kernels and functions |
//! | `kernel` | Kernel descriptors and occupancy |
//! | `metadata`, `debug_info` | The metadata notes; DWARF and the source files that it names |
//! | `elf` | The tables of any ELF file |
//! | `bytes`, `demangle`, `number` | Mapped files, decompression and checksums; C++ names; numbers as users type them |
//! | `error` | The error type |
//! | `text`, `limits` | Escaping text for terminals; bounds on what a file may make this crate do |

mod bytes;
mod code_object;
mod compare;
mod container;
mod debug_info;
mod demangle;
pub mod elf;
mod error;
mod kernel;
pub mod limits;
mod metadata;
mod number;
mod process;
mod search;
pub mod text;
pub mod write;

pub use bytes::{Checksum, MappedFile, watch_for_truncation};
pub use code_object::{CodeObject, Function, OsAbi, Provenance};
pub use compare::{KernelPair, Regression, pair_kernels};
pub use container::{Bundle, BundleFormat, Contents, Entry, EntryKind, Input, Origin, Span, Uri};
pub use debug_info::{DebugInfo, Frame, SourceLocation, sources};
pub use demangle::{DemangleCache, demangle};
pub use error::{Error, Result};
pub use kernel::{Field, Kernel, KernelDescriptor, Limiter, Occupancy, UserSgpr};
pub use metadata::{Access, AddressSpace, Argument, ArgumentKind, KernelKind, KernelMetadata, Value};
pub use number::{NumberType, parse_integer};
pub use process::{LoadedObject, Mapping, Process};
pub use search::{
    ArgumentSummary, Coverage, EntrySummary, Found, Gap, KernelDetail, KernelRow, KernelSummary, LaunchShape, Observer,
    Resources, Search, Shortfall, Verdict, closest_names, is_close_name,
};
