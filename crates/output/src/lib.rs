//! Opens and writes every output of wavetap, so that all follow the same rules: no input is replaced, a file appears
//! whole or not at all, and a failed write is always reported. `docs/reference/outputs.md` gives the rules in full.
//!
//! Before a command does its work, it checks each output's name against its [`Inputs`], and calls [`check_distinct`]
//! and [`check_writable`]. It then writes an [`OutputFile`], which appears whole or not at all, or a [`Stream`], which
//! grows while a program runs. Both write through a [`Sink`], which names the output in its errors and can stop waiting
//! for a stalled reader.
//!
//! The crate is also used inside the user's program, whose signal handlers it must not replace. [`Stream`], [`Sink`]
//! and [`save_from_program`] install none, and are safe there.

mod descriptor;
mod destination;
mod error;
mod file;
mod file_id;
mod inputs;
mod output_name;
pub mod run_directory;
mod shared_descriptor;
mod signals;
mod sink;
mod staging;
mod stream;
mod temporary;

pub use destination::{check_distinct, check_writable, is_regular_file, is_standard_output};
pub use error::{Error, Result};
pub use file::{OutputFile, save, save_from_program};
pub use file_id::FileId;
pub use inputs::Inputs;
pub use output_name::{NameError, OutputName};
pub use shared_descriptor::SharedDescriptor;
pub use signals::{HeldSignals, ending_signals};
pub use sink::{Sink, stop_waiting_when};
pub use stream::Stream;
pub use temporary::{private_directory, private_file, temporary_root};
