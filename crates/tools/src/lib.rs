//! The instrumenting tools built into wavetap, and their reports.
//!
//! An [`Instrumenter`] puts the tools and probes of a [`Plan`] into a code object. The tools add an array of counters,
//! and a note that describes it. Whoever has run the object finds that array with [`Counters`], and turns its contents
//! into a [`Report`]. Probes can also send records while they run, through a [`Channel`].
//!
//! ```no_run
//! use wavetap_object::CodeObject;
//! use wavetap_tools::{Counters, Instrumenter, Plan, Tool};
//!
//! let mut plan = Plan::default();
//! plan.tools.insert(Tool::Profile);
//! let original = std::fs::read("kernels.hsaco")?;
//! let bytes = Instrumenter::new(plan)?.rewrite(&CodeObject::parse(&original)?, |_| true)?.bytes.unwrap_or(original);
//!
//! let object = CodeObject::parse(&bytes)?;
//! let counters = Counters::find(&object)?.ok_or("no counters")?;
//! # let run_and_read = |_: &[u8], _| Vec::new();
//! let values = run_and_read(&bytes, counters.addresses());
//! println!("{}", counters.report(&object, &values)?.counts().wave_instructions);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod channel;
mod counters;
mod device;
mod error;
mod instrumenter;
mod manifest;
mod placement;
pub mod report;
mod tally;
mod tool;

pub use channel::{Capacity, Channel, HEADER};
pub use counters::Counters;
pub use error::{Error, Result};
pub use instrumenter::{Instrumented, Instrumenter, Matches, Plan};
pub use report::Report;
pub use tally::{ProbeNotPlaced, Tally, check_matches};
pub use tool::Tool;
