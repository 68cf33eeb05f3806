//! The one way in which wavetap opens an output. `docs/reference/outputs.md` gives the rules as users see them.
//!
//! Before a command does its work, it holds each output's name against its [`Inputs`], and calls [`check_distinct`]
//! and [`check_writable`]. It then writes an [`OutputFile`], which appears whole or not at all, or a [`Stream`], which
//! grows while a program runs. Both write through a [`Sink`], which names the output in its errors and can stop
//! waiting for a stalled reader.
//!
//! The crate is also used inside the user's program, whose signal handlers are its own. [`Stream`], [`Sink`] and
//! [`save_from_program`] are meant for that, and install none.

mod descriptor;
mod destination;
mod draft;
mod error;
mod file;
mod inputs;
mod signals;
mod sink;
mod stream;
mod temporary;

pub use descriptor::SharedDescriptor;
pub use destination::{check_distinct, check_writable, is_regular_file, is_standard_output};
pub use error::{Error, Result};
pub use file::{OutputFile, save, save_from_program};
pub use inputs::{FileId, Inputs};
pub use signals::{HeldSignals, ending_signals};
pub use sink::{Sink, stop_waiting_when};
pub use stream::Stream;
pub use temporary::{private_directory, private_file, temporary_root};
