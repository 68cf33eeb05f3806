//! The side that runs in the command, before the program starts and after it has ended.
//!
//! [`options`] become files for the program's processes, which the [`collector`] arranges for them to find. Afterwards,
//! [`journals`] adds up what they have left, and [`results`] turns that into outputs, reports, notes and errors.

mod collector;
mod error;
mod journals;
mod options;
mod results;

pub use collector::Collector;
pub use error::{Error, ToolFailure};
pub use options::ToolOptions;
pub use results::ToolResults;
