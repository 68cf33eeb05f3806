//! What the virtual GPUs are like: their chip, their number and their size.

use wavetap_isa::{Generation, Target};
use wavetap_runtime::Options;

/// The most GPUs that a process can have.
pub const MAX_GPUS: u32 = 16;

/// The rate of a GPU's clock for timestamps, which is the emulator's real-time counter.
pub const CLOCK_HZ: u64 = 100_000_000;

/// The first GPU's `/dev/dri/renderD*` number. It is high so that real GPUs keep theirs.
pub const FIRST_RENDER_MINOR: u32 = 224;

/// The GPUs have a PCI domain of their own, so that no real device has the address of one.
pub(crate) const PCI_DOMAIN: u32 = 0x1002;

/// The clock that the topology states for the compute units.
pub(crate) const ENGINE_MHZ: u64 = 1000;

/// Every virtual GPU has one die with this many, whatever its chip.
pub(crate) const SHADER_ENGINES: u32 = 4;

/// The most waves that the context save area, which debuggers read, can describe: 512 on each shader engine.
pub(crate) const MAX_DEBUGGED_WAVES: u32 = 512 * SHADER_ENGINES;

/// The virtual GPUs of a process. They are all alike.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The chip, with its `xnack` and `sramecc` settings.
    pub target: Target,
    /// How many there are, up to [`MAX_GPUS`].
    pub gpus: u32,
    /// Each one's memory in bytes. Only the pages that are touched cost host memory.
    pub memory: u64,
    /// What the topology says of the links to the host. The emulator's atomics work on all memory either way.
    pub has_pcie_atomics: bool,
    /// How kernels are run. The timeout is not the driver's business: its owner calls [`Driver::halt`](crate::Driver::halt).
    pub options: Options,
}

impl Config {
    /// One GPU with 64 GiB. Features that `target` leaves open are set as on a default system.
    pub fn new(target: Target) -> Self {
        Self {
            target: target.with_defaults(),
            gpus: 1,
            memory: 64 << 30,
            has_pcie_atomics: true,
            options: Options::default(),
        }
    }

    /// The chip's family as `amdgpu_drm.h` numbers it. ROCr picks image layouts by it.
    pub fn drm_family(&self) -> u32 {
        let chip = self.target.chip();
        match chip.generation() {
            Generation::Gfx12 => 152,
            Generation::Gfx11 if chip.version().1 >= 5 => 150,
            Generation::Gfx11 => 145,
            Generation::Gfx10 => 143,
            _ => 141,
        }
    }

    /// Libraries pick their kernels and size their grids by this.
    pub(crate) fn compute_units(&self) -> u32 {
        self.target.chip().compute_units()
    }

    pub(crate) fn simds(&self) -> u32 {
        self.compute_units() * self.target.chip().simds_per_compute_unit()
    }

    /// The most waves that are in flight at once. HIP allocates one hostcall buffer for each wave that the GPU claims
    /// to hold, and never checks for running out, so the emulator must not start more. A cooperative grid can need all.
    pub(crate) fn resident_waves(&self) -> usize {
        (self.simds() * self.target.chip().max_waves_per_simd()) as usize
    }

    /// Whether grids can be launched cooperatively. On older chips their barrier is the global wave sync unit,
    /// which is not emulated. On the others ROCm makes it of atomics.
    pub(crate) fn is_cooperative(&self) -> bool {
        matches!(self.target.chip().version(), (9, 4.., _) | (11.., ..))
    }

    pub(crate) fn gpu_ids(&self) -> impl Iterator<Item = GpuId> + use<> {
        (0..self.gpus).map(GpuId)
    }

    pub(crate) fn gpu_at(&self, index: u32) -> Option<GpuId> {
        (index < self.gpus).then_some(GpuId(index))
    }

    pub(crate) fn gpu_id(&self, raw: u32) -> Option<GpuId> {
        self.gpu_ids().find(|id| id.raw() == raw)
    }
}

/// One of the GPUs, by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct GpuId(u32);

impl GpuId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }

    /// The name that ioctls use.
    pub(crate) fn raw(self) -> u32 {
        1000 + self.0
    }

    /// The node in the topology, where the CPU comes first.
    pub(crate) fn node(self) -> u32 {
        1 + self.0
    }
}
