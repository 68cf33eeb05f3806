//! Runs one kernel on the emulator, with no ROCm: it does the runtime's part.
//!
//! A [`Session`] holds an emulated GPU and the code objects on it. It checks a [`Request`]'s [`Argument`]s against
//! the kernel's metadata, fills buffers from files, adds the hidden arguments, and explains what went wrong in terms
//! of the source. It writes no file: it hands back [`Output`]s.
//!
//! ```no_run
//! use wavetap_launch::{Request, Session};
//!
//! let bytes = std::fs::read("saxpy.hsaco")?;
//! let object = wavetap_object::CodeObject::parse(&bytes)?;
//! let mut session = Session::new(object.target(), Default::default())?;
//! session.load(&object)?;
//!
//! let arguments = ["u32:256", "f32:2", "in:x.npy", "io:y.npy:result.npy"];
//! let arguments = arguments.iter().map(|text| text.parse()).collect::<Result<_, _>>()?;
//! session.run(&Request::new("saxpy", [4, 1, 1], [64, 1, 1], arguments), &())?;
//! for output in session.outputs()? {
//!     print!("{output}");
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod argument;
mod array;
mod buffers;
mod constructors;
mod error;
mod files;
mod kernarg;
mod output;
mod pointee;
mod report;
mod session;
mod variable;

pub use argument::{Argument, Assignment, Dump, SyntaxError};
pub use error::Error;
pub use files::BufferFiles;
pub use output::Output;
pub use report::{Cause, Stopped};
pub use session::{Request, Session};
pub use variable::{Pointee, Value};
