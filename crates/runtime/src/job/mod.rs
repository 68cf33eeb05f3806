//! One kernel to run with no ROCm: its code, its grid, and the memory that it starts with.
//!
//! A [`Job`] is plain data. The command builds one from its arguments, and the `launch` crate carries it out. The
//! syntax of [`Argument`]s also serves `run`, for the values of `--set`.

mod argument;
mod array;
mod encoding;
mod error;
mod files;
mod host_array;
mod output;
mod variable;

use std::ops::Range;

pub use argument::{Argument, ArgumentValue, Assignment, Buffer, Dump, SyntaxError};
pub use encoding::BufferContents;
pub use error::Error;
pub use files::BufferFiles;
pub use host_array::{HostArray, Placement};
pub use output::Output;
pub use variable::{Pointee, Value};
use wavetap_findings::Selection;
use wavetap_isa::{Setting, Target};
use wavetap_tools::{Capacity, Plan};

use crate::modules::Code;

/// Where a job's hidden arguments for `malloc` and OpenCL's `printf` point, since only a real runtime can serve those.
/// Nothing is mapped there, so a fault in this range shows that the kernel tried to use one.
pub const MISSING_HOST_SERVICES: Range<u64> = 0x800_0000_0000..0x801_0000_0000;

/// Everything that one launch needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Job {
    /// The code object that holds the kernel.
    pub code: Code,
    /// Code objects to load before it, in this order. Each can use the symbols of those before it.
    pub libraries: Vec<Code>,
    /// The GPU to emulate. By default it is the one that the code was compiled for.
    pub gpu: Option<Target>,
    /// The kernel, its grid and its arguments.
    pub request: Request,
    /// The device variables to set before the kernel starts.
    pub set: Vec<Assignment>,
    /// The device variables to add to the outputs.
    pub dump: Vec<Dump>,
    /// The tools and probes to put into the kernel.
    pub instrumentation: Plan,
    /// The size of the channel for the records that probes emit, if those are to be received.
    pub trace_buffer: Option<Capacity>,
    /// The filters and suppressions for the checks.
    pub selection: Selection,
}

impl Job {
    /// A job that runs the kernel as it is, on the GPU that it was compiled for.
    pub fn new(code: Code, request: Request) -> Self {
        let (libraries, gpu, set, dump, instrumentation, trace_buffer, selection) = Default::default();
        Self { code, libraries, gpu, request, set, dump, instrumentation, trace_buffer, selection }
    }

    /// The GPU for code that needs `required`: that of [`Job::gpu`] if its chip runs such code. Where that leaves
    /// `xnack` or `sramecc` open, they are set as the code needs them.
    pub fn gpu_for(&self, required: Target) -> Target {
        let Some(gpu) = self.gpu.filter(|gpu| gpu.chip().runs(required.chip())) else { return required };
        let choose = |given, needed| if given == Setting::Any { needed } else { given };
        gpu.with_xnack(choose(gpu.xnack(), required.xnack())).with_sramecc(choose(gpu.sramecc(), required.sramecc()))
    }
}

/// One dispatch of a kernel, as a user describes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// The kernel's name as the metadata has it.
    pub kernel: String,
    /// The number of workgroups in each dimension.
    pub grid: [u32; 3],
    /// The number of work-items of a workgroup in each dimension.
    pub block: [u32; 3],
    /// One for each explicit argument of the kernel.
    pub arguments: Vec<Argument>,
    /// The bytes of dynamic LDS.
    pub lds: u32,
    /// The bytes of scratch that each lane gets in addition, if the kernel has a dynamic stack.
    pub stack: u32,
}

impl Request {
    /// The default for [`Self::stack`], which is HIP's.
    pub const DEFAULT_STACK: u32 = 1024;

    /// A launch with no dynamic LDS and the default stack.
    pub fn new(kernel: impl Into<String>, grid: [u32; 3], block: [u32; 3], arguments: Vec<Argument>) -> Self {
        Self { kernel: kernel.into(), grid, block, arguments, lds: 0, stack: Self::DEFAULT_STACK }
    }
}
