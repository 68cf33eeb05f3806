//! A virtual KFD: the kernel driver that ROCm talks to, over the emulator.
//!
//! It lives in the program that uses it. [`write_system_files`] makes the files that describe the GPUs, and a
//! [`Driver`] serves the ioctls of `/dev/kfd`. The driver prints nothing: it tells an [`Observer`] what happens.
//!
//! A debugger is another process. There, a [`DebuggerSide`] serves the ioctls, by asking the program's driver.

mod abi;
mod caller;
mod changes;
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
mod sysfs;
mod topology;
mod worker;

pub use abi::Errno;
pub use config::{CLOCK_HZ, Config, FIRST_RENDER_MINOR, MAX_GPUS};
pub use debug_ioctl::DebuggerSide;
pub use driver::{DRM_VERSION, Driver};
pub use incident::{Incident, Observer};
pub use memory::{BufferObject, METADATA_WORDS, ObjectInfo, dma_buf_extent};
pub use sysfs::{
    DRM_MAJOR, SystemPath, depends_on_chip, gpu_of_minor, is_unimplemented_attribute, simplified, write_system_files,
};
