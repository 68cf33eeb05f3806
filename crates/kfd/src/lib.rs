//! A virtual KFD: the kernel driver that ROCm talks to, over the emulator.
//!
//! It lives in the program that uses it. [`write_topology`] makes the files that describe the GPUs, and a
//! [`Driver`] serves the ioctls of `/dev/kfd`. The driver prints nothing: it tells an [`Observer`] what happens.
//!
//! A debugger is another process. There, a [`DebuggerSide`] serves the ioctls, by asking the program's driver.

mod abi;
mod caller;
mod config;
mod debug;
mod debug_ioctl;
mod driver;
mod events;
mod incident;
mod machine;
mod memory;
mod os;
mod queue;
mod topology;
mod worker;

pub use abi::Errno;
pub use config::{CLOCK_HZ, Config, MAX_GPUS};
pub use debug_ioctl::DebuggerSide;
pub use driver::Driver;
pub use incident::{Incident, Observer};
pub use topology::{FIRST_RENDER_MINOR, write_topology};
