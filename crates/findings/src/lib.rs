//! What wavetap has found wrong with a GPU program, in one form for every command.
//!
//! A [`Finding`] says what happened and where. It displays in the one text layout, and [`Findings`] writes a run's
//! findings as JSON lines or as SARIF. `docs/reference/findings.md` describes all three for users.
//!
//! This crate knows nothing of the emulator. Whoever detects a problem builds the finding: for the emulator's faults,
//! that is `wavetap_runtime::explain`. To add a kind of finding, add it to [`Kind`] and to that page.

mod buffers;
mod collection;
mod finding;
mod globs;
mod kind;
mod locator;
mod sarif;
mod selection;
mod summary;
mod suppressions;
mod text;

pub use buffers::{BufferMap, BufferOffset, INDEX_REACH};
pub use collection::Findings;
pub use finding::{CodeLocation, Finding, Original, Related, StackFrame, WavePosition};
pub use kind::{Kind, Kinds, Severity};
pub use locator::{Locator, frames_of};
pub use selection::Selection;
pub use summary::{Summary, Unit};
pub use suppressions::{SuppressionError, Suppressions};
