//! The options that choose the GPUs a program runs on.

use anyhow::Result;
use wavetap_emu::{Device, StartError};
use wavetap_isa::Target;
use wavetap_kfd::MAX_GPUS;
use wavetap_preload::{Debugging, Settings, has_real_gpu};

use crate::options::numbers;
use crate::status::{self, Status};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Gpus {
    /// The virtual GPU, such as gfx942, gfx90a:xnack+ or MI300X [default: a real GPU, or else one that the program has code for]
    #[arg(long, value_name = "TARGET")]
    pub gpu: Option<String>,
    /// The number of virtual GPUs [default: 1]
    #[arg(long, value_name = "N", value_parser = numbers::up_to::<MAX_GPUS>)]
    gpus: Option<u32>,
    /// Each virtual GPU's memory, which costs host memory only once touched [default: 64]
    #[arg(long, value_name = "GIB", value_parser = numbers::up_to::<512>)]
    gpu_memory: Option<u32>,
    /// Tell the runtime that the system lacks PCIe atomics, as many desktops and virtual machines do
    #[arg(long)]
    no_pcie_atomics: bool,
}

impl Gpus {
    pub fn are_chosen(&self) -> bool {
        self.gpu.is_some() || self.gpus.is_some() || self.gpu_memory.is_some() || self.no_pcie_atomics
    }

    /// `None` to use the machine's own GPU. `needs_emulator` says that options were given which no real GPU can follow.
    pub fn settings(&self, needs_emulator: bool) -> Result<Option<Settings>> {
        // Under another `run`, the GPU that seems real is that one's, and options can change it.
        let changes_outer_gpu = Debugging::is_inherited() && (self.are_chosen() || needs_emulator);
        if self.gpu.is_none() && !changes_outer_gpu && has_real_gpu() {
            if self.are_chosen() || needs_emulator {
                return Err(Status::Usage
                    .error("these options are for a virtual GPU; this machine has a real one, so add --gpu"));
            }
            let gpu = if Debugging::is_inherited() { "the enclosing run's GPU" } else { "this machine's GPU" };
            status::note(format_args!("running on {gpu}; --gpu chooses a virtual one"));
            return Ok(None);
        }
        if !cfg!(preloadable) {
            return Err(
                Status::Unsupported.error("the virtual GPU needs a wavetap that was built on Linux, for its glibc")
            );
        }
        let mut settings = Settings::default();
        settings.target = self.gpu.as_deref().map(emulated_target).transpose()?;
        (settings.gpus, settings.memory) = (self.gpus, self.gpu_memory.map(|gib| u64::from(gib) << 30));
        settings.lacks_pcie_atomics = self.no_pcie_atomics;
        Ok(Some(settings))
    }
}

fn emulated_target(text: &str) -> Result<Target> {
    let target: Target = text.parse()?;
    Device::check_gpu(target).map_err(|error| match error {
        StartError::Target(_) => Status::Unsupported.error(error),
        _ => error.into(),
    })?;
    Ok(target)
}
