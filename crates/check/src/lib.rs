//! Finds memory errors, data races and uses of uninitialised values in kernels, as they run on the emulator.
//!
//! A [`DispatchChecker`] is the emulator's monitor for one dispatch, and ends with a list of [`Defect`]s. Those hold
//! only addresses and numbers, of which `wavetap_runtime` makes findings. [`Allocations`] outlives the dispatches: it
//! knows the program's buffers, and which of their bytes are initialised.
//!
//! [`lint`] needs no run: it checks the waits, hazards and metadata of a code object.
//!
//! `docs/internals/check.md` explains the design.

mod allocations;
mod class;
mod defect;
mod definedness;
mod dispatch;
mod fences;
mod footprint;
mod kernel;
mod lines;
mod lint;
mod race;
mod sites;
mod workgroup;

pub use allocations::{Allocation, Allocations, Caller, Contents, Quarantine, guard_size};
pub use class::Class;
pub use defect::{Address, Defect, DefectKey, Doubt, Origin, Place, Problem, Race, Use, kind_of_rule};
pub use dispatch::{DispatchChecker, DispatchResult};
pub use kernel::KernelFacts;
pub use lint::{LintResult, lint};
