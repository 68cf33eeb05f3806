//! The GPU: dispatches, workgroups, and the host threads that run them.

mod debugger;
mod dispatch;
mod execution;
mod floats;
mod group;
mod plan;
mod schedule;
mod shuffle;
mod worker;

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use wavetap_isa::{Chip, Generation, Inst, Isa, Target, WaveSize};

pub use dispatch::{ComputeRegisters, Dispatch, StartError};
pub use execution::{Execution, Outcome};

use self::plan::Plan;
use self::worker::Worker;
use crate::backend::CodeCache;
use crate::lift;
use crate::state::{Memory, Monitor, Tier, View};

/// How a [`Device`] runs kernels.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The most host threads for one dispatch; by default, one for each core. With one, a run repeats exactly.
    pub threads: NonZeroUsize,
    /// Check for missing `s_waitcnt`, missing wait states, and registers or LDS beyond what the kernel declares.
    pub strict: bool,
    /// Report a deadlock when all waves wait. Turn it off if the host or another dispatch can end a wait.
    pub detect_deadlocks: bool,
    /// The fastest way in which code may be executed; by default, the fastest that the host has.
    pub tier: Tier,
    /// How often a block is interpreted before it is compiled.
    pub hot_after: u32,
    /// About the most bytes that lifted and compiled code may take.
    pub code_cache_limit: usize,
    /// The most waves of one dispatch that are in flight at once. The default is more than any real GPU holds.
    pub resident_waves: usize,
    /// Run workgroups and waves in an order that this seed chooses. That takes one thread, so that it repeats.
    pub shuffle: Option<u64>,
}

/// How one dispatch is checked.
#[derive(Clone, Default)]
pub struct Checks {
    /// In place of [`Options::strict`].
    pub strict: bool,
    /// What follows the waves.
    pub monitor: Option<Arc<dyn Monitor>>,
}

impl Default for Options {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self {
            threads,
            strict: false,
            detect_deadlocks: true,
            tier: Tier::fastest(),
            hot_after: 64,
            code_cache_limit: 256 << 20,
            resident_waves: plan::MAX_WAVES,
            shuffle: None,
        }
    }
}

/// An emulated GPU. It has no threads of its own, and any number of dispatches can run on it at once.
pub struct Device {
    target: Target,
    memory: Arc<Memory>,
    options: Options,
    code: CodeCache,
    /// Interpreters and register files, kept from one dispatch to the next.
    idle: Mutex<Vec<Worker>>,
}

impl Device {
    /// A GPU of kind `target` that sees `memory`.
    pub fn new(target: Target, memory: Arc<Memory>, mut options: Options) -> Result<Self, StartError> {
        if options.shuffle.is_some() {
            options.threads = NonZeroUsize::MIN;
        }
        let chip = target.chip();
        if !Self::emulates(chip) {
            return Err(StartError::Target(target));
        } else if !options.tier.is_available() {
            return Err(StartError::Tier(options.tier));
        }
        let code = CodeCache::new(options.tier, options.hot_after, options.code_cache_limit);
        Ok(Self { target, memory, options, code, idle: Mutex::default() })
    }

    /// Whether the emulator can be this chip.
    pub fn emulates(chip: Chip) -> bool {
        chip.generation() >= Generation::Gfx9 && !chip.is_gfx125x() && Isa::new(chip, chip.default_wave_size()).is_ok()
    }

    /// Fails unless `target` is one chip, as a user must name it for a virtual GPU, and the emulator can be that chip.
    pub fn check_gpu(target: Target) -> Result<(), StartError> {
        match target.chip() {
            chip if chip.is_generic() => Err(StartError::Generic(target)),
            chip if !Self::emulates(chip) => Err(StartError::Target(target)),
            _ => Ok(()),
        }
    }

    /// The GPU's kind.
    pub fn target(&self) -> Target {
        self.target
    }

    /// How it runs kernels.
    pub fn options(&self) -> Options {
        self.options
    }

    /// The GPU's address space.
    pub fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    /// Reads the kernel's descriptor and checks the dispatch. Nothing executes before [`Execution::run`].
    pub fn start(&self, dispatch: &Dispatch) -> Result<Execution<'_>, StartError> {
        self.start_with(dispatch, self.default_checks())
    }

    /// The checks that its options ask for.
    pub fn default_checks(&self) -> Checks {
        Checks { strict: self.options.strict, monitor: None }
    }

    /// The same with checks of its own.
    pub fn start_with(&self, dispatch: &Dispatch, checks: Checks) -> Result<Execution<'_>, StartError> {
        Ok(Execution::new(self, Plan::new(dispatch, self, checks)?))
    }

    /// The instruction at a guest address, as a wave of this size would read it.
    pub fn instruction_at(&self, address: u64, size: WaveSize) -> Option<Inst> {
        lift::decode(&mut View::new(self.memory.clone()), Isa::new(self.target.chip(), size).ok()?, address).ok()
    }

    /// About how many bytes the code cache holds.
    pub fn code_cache_size(&self) -> usize {
        self.code.size()
    }

    /// Whether the emulator knows what `inst` does. Its operands can still be wrong when it runs.
    pub fn can_execute(inst: &Inst) -> bool {
        Self::emulates(inst.isa().chip()) && lift::can_lift(inst)
    }
}
