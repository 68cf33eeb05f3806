//! Reads and writes AMD GPU code objects and the containers they ship in.
//!
//! [`CodeObject`] reads one GPU ELF file: its target, [`Kernel`]s, [`Function`]s and [`DebugInfo`].

mod code_object;
mod debug_info;
mod demangle;
pub mod elf;
mod error;
mod expand;
mod kernel;
pub mod limits;
mod metadata;
mod reader;

pub use code_object::{CodeObject, Function, OsAbi};
pub use debug_info::{DebugInfo, Frame, SourceLocation};
pub use demangle::demangle;
pub use error::{Error, Result};
pub use kernel::{Field, Kernel, KernelDescriptor, Limiter, Occupancy, UserSgpr};
pub use metadata::{Access, AddressSpace, Argument, ArgumentKind, KernelMetadata, Value};
