//! The GPU: dispatches, workgroups, and the host threads that run them.

mod debugger;
mod dispatch;
mod execution;
mod floats;
mod group;
mod plan;
mod schedule;
mod worker;

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wavetap_isa::{Chip, Generation, Inst, Isa, Setting, Target, WaveSize};

pub use dispatch::{Dispatch, Quirks, StartError};
pub use execution::{Execution, Outcome};
pub(crate) use group::Context;
pub(crate) use plan::SCRATCH_AREA;

use self::plan::Plan;
use self::worker::Worker;
use crate::code::{HostVectors, Translator};
use crate::memory::{Memory, Site, View};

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
    /// Use the host's vector instructions, if it has them. Results are the same without.
    pub host_vectors: bool,
    /// The most waves of one dispatch that are in flight at once. The default is more than any real GPU holds.
    pub resident_waves: usize,
}

impl Default for Options {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self { threads, strict: false, detect_deadlocks: true, host_vectors: true, resident_waves: schedule::MAX_WAVES }
    }
}

/// What a running dispatch asks of its surroundings. Any of the dispatch's threads may call.
pub trait Host: Sync {
    /// Asked every few milliseconds. True makes [`Execution::run`] return soon with [`Outcome::Paused`].
    fn should_pause(&self) -> bool {
        false
    }

    /// A wave is about to execute the instruction at `pc` with these lanes. Only strict mode calls this.
    fn trace(&self, _pc: u64, _exec: u64) {}

    /// A wave has sent `MSG_INTERRUPT` with this value in M0.
    fn interrupt(&self, _data: u32) {}

    /// A wave is about to fault on an address that is not mapped. True makes it look again.
    fn page_fault(&self, _address: u64) -> bool {
        false
    }

    /// The answer to `MSG_GET_DOORBELL`.
    fn doorbell(&self) -> u32 {
        0
    }
}

/// A host that lets every dispatch run to its end.
impl Host for () {}

/// What a dispatch has executed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The waves that started.
    pub waves: u64,
    /// Instructions, once for each wave that executed them.
    pub wave_instructions: u64,
    /// The sum of the EXEC bits that were set before each instruction.
    pub lane_instructions: u64,
    /// Accesses by a lane beyond its workgroup's LDS, which read zero or were dropped.
    pub lds_out_of_range: u64,
}

impl std::ops::AddAssign for Stats {
    fn add_assign(&mut self, other: Self) {
        self.waves += other.waves;
        self.wave_instructions += other.wave_instructions;
        self.lane_instructions += other.lane_instructions;
        self.lds_out_of_range += other.lds_out_of_range;
    }
}

/// An emulated GPU. It has no threads of its own, and any number of dispatches can run on it at once.
pub struct Device {
    target: Target,
    memory: Arc<Memory>,
    options: Options,
    translator: Translator,
    /// Code caches and register files, kept from one dispatch to the next.
    idle: Mutex<Vec<Worker>>,
}

impl Device {
    /// A GPU of kind `target` that sees `memory`.
    pub fn new(target: Target, memory: Arc<Memory>, options: Options) -> Result<Self, StartError> {
        let chip = target.chip();
        let isa = |size| Isa::new(chip, size).ok().filter(|_| Self::emulates(chip)).ok_or(StartError::Target(target));
        let translator = Translator {
            wave32: isa(chip.default_wave_size())?,
            wave64: isa(WaveSize::Wave64)?,
            vectors: HostVectors::detect().filter(|_| options.host_vectors),
            ecc: chip.supports_sramecc() && target.sramecc() != Setting::Off,
            strict: options.strict,
            single: false,
        };
        Ok(Self { target, memory, options, translator, idle: Mutex::default() })
    }

    /// Whether the emulator can be this chip.
    pub fn emulates(chip: Chip) -> bool {
        chip.generation() >= Generation::Gfx9 && !chip.is_gfx125x()
    }

    /// The GPU's kind.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The GPU's address space.
    pub fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    /// Reads the kernel's descriptor and checks the dispatch. Nothing executes before [`Execution::run`].
    pub fn start(&self, dispatch: &Dispatch) -> Result<Execution<'_>, StartError> {
        Ok(Execution::new(self, Plan::new(dispatch, self.target.chip(), &self.memory, self.options.strict)?))
    }

    /// The instruction at a guest address, as a wave of this size would read it.
    pub fn instruction_at(&self, address: u64, size: WaveSize) -> Option<Inst> {
        let mut view = View::new(self.memory.clone());
        self.translator.decode(view.window(Site::at(address), address), address, size).ok()
    }

    /// Whether the emulator knows what `inst` does. Its operands can still be wrong when it runs.
    pub fn can_execute(inst: &Inst) -> bool {
        Self::emulates(inst.isa().chip()) && crate::code::can_lower(inst)
    }
}

/// A panic in one thread is passed on when the threads are joined, so the others need not add to it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
