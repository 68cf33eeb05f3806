//! `wavetap._native`: the calls of wavetap's libraries that the Python package in `python/wavetap` makes.
//!
//! Results cross as the JSON that the command prints, so that both have the same keys. `_native.pyi` gives the types.

mod argument;
mod background;
mod client;
mod error;
mod gpu;
mod input;
mod kernel;
mod listing;
mod memory;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::argument::Argument;
    #[pymodule_export]
    use crate::gpu::Gpu;
    #[pymodule_export]
    use crate::input::{Input, file_of};
    #[pymodule_export]
    use crate::kernel::{Kernel, check_options};
    #[pymodule_export]
    use crate::listing::{disassemble, kernels, objects};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const DEFAULT_STACK: u32 = wavetap_runtime::job::Request::DEFAULT_STACK;
}
