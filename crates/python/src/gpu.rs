//! What Triton asks about the GPU that it compiles for.

use pyo3::prelude::*;
use wavetap_emu::{Device, StartError};
use wavetap_isa::Target;
use wavetap_object::text::escape;

use crate::error::{ArgumentError, UnsupportedError};

/// A chip that the emulator can be. Its sizes are those of the virtual GPU of `wavetap run`.
#[pyclass(frozen, get_all, module = "wavetap._native")]
pub(crate) struct Gpu {
    name: &'static str,
    version: (u8, u8, u8),
    wave_size: u32,
    compute_units: u32,
    max_lds: u32,
    /// For each compute unit, in registers of one lane.
    vgprs: u32,
    /// For each compute unit.
    max_waves: u32,
}

#[pymethods]
impl Gpu {
    #[new]
    fn new(name: &str) -> PyResult<Self> {
        let target =
            name.parse::<Target>().map_err(|it| ArgumentError::new_err(escape(&it.to_string()).into_owned()))?;
        let chip = target.chip();
        Device::check_gpu(target).map_err(|error| match error {
            StartError::Target(_) => UnsupportedError::new_err(error.to_string()),
            _ => ArgumentError::new_err(error.to_string()),
        })?;
        let (wave_size, simds) = (chip.default_wave_size(), chip.simds_per_compute_unit());
        Ok(Self {
            name: chip.name(),
            version: chip.version(),
            wave_size: wave_size.lanes(),
            compute_units: chip.compute_units(),
            max_lds: chip.max_lds(),
            vgprs: simds * chip.vgprs_per_simd(wave_size) * wave_size.lanes(),
            max_waves: simds * chip.max_waves_per_simd(),
        })
    }
}
