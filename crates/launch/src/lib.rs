//! Runs one kernel on the emulator, with no ROCm: it does what AMD's runtime would.
//!
//! [`launch`] carries out a [`Job`](wavetap_runtime::job::Job). It puts the tools and probes into the kernel, loads the
//! code, checks the arguments against the kernel's metadata, fills the buffers, and runs the kernel. It prints nothing
//! and writes no file: all results are in the [`Outcome`].
//!
//! ```no_run
//! use std::sync::Arc;
//! use wavetap_runtime::Options;
//! use wavetap_runtime::job::{Job, Request};
//! use wavetap_runtime::modules::Code;
//!
//! let code = Code::new("saxpy.hsaco", Arc::new(std::fs::read("saxpy.hsaco")?))?;
//! let arguments = ["u32:256", "f32:2", "in:x.npy", "io:y.npy:result.npy"];
//! let arguments = arguments.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
//! let job = Job::new(code, Request::new("saxpy", [4, 1, 1], [64, 1, 1], arguments));
//!
//! let outcome = wavetap_launch::launch(&job, Options::default())?;
//! outcome.findings.iter().for_each(|finding| eprintln!("{finding}"));
//! outcome.outputs()?.iter().for_each(|output| print!("{output}"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Launch`] is the same in two steps, for callers that must be able to stop the kernel, or that run its waves
//! themselves as the debugger does. A [`LoadedKernel`] is for many launches of one kernel, on the caller's own arrays.

mod arrays;
mod buffers;
mod client;
mod constructors;
mod error;
mod execute;
mod gpu;
mod host;
mod hostcall;
mod interface;
mod kernarg;
mod launch;
mod loaded;
mod source_types;
mod trace;
mod variables;

pub use client::{Client, Stream};
pub use error::Error;
pub use launch::{Launch, Outcome, launch};
pub use loaded::LoadedKernel;
