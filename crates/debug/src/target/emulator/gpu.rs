//! The emulated GPU with its one dispatch, and access to its waves by ID.

use std::sync::Mutex;
use std::time::Instant;

use wavetap_emu::debug::Workgroup;
use wavetap_emu::{Dispatch, Execution, Host, Memory, Status, Wave, lock};
use wavetap_isa::Chip;
use wavetap_launch::{Client, Launch, Stream};
use wavetap_object::KernelDescriptor;

use crate::Result;
use crate::error::command_error;
use crate::target::WaveId;

self_cell::self_cell! {
    struct Running {
        owner: Launch,
        #[covariant]
        dependent: Execution,
    }
}

pub(super) struct Gpu {
    running: Running,
    pub(super) dispatch: Dispatch,
    pub(super) descriptor: KernelDescriptor,
    pub(super) numbering: WaveNumbering,
    /// What the kernel has printed, and the user has not seen yet.
    printed: Mutex<Vec<u8>>,
}

/// Pauses the emulator when the timeout of a wait has passed, and keeps what the kernel prints.
struct Waiting<'a> {
    deadline: Option<Instant>,
    printed: &'a Mutex<Vec<u8>>,
}

impl Host for Waiting<'_> {
    fn should_pause(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

impl Client for Waiting<'_> {
    fn print(&self, _: Stream, text: &[u8]) {
        lock(self.printed).extend(text);
    }
}

/// Assigns wave IDs. They count from 1 in grid order, as if every workgroup had the full size.
#[derive(Clone, Copy)]
pub(super) struct WaveNumbering {
    waves_per_group: u64,
}

impl WaveNumbering {
    pub(super) fn id(self, workgroup: u64, wave: &Wave) -> WaveId {
        WaveId(workgroup * self.waves_per_group + u64::from(wave.index()) + 1)
    }

    /// The index of the wave's workgroup, and the wave's index in that workgroup.
    pub(super) fn position(self, id: WaveId) -> (u64, usize) {
        let number = id.0.wrapping_sub(1);
        (number / self.waves_per_group, (number % self.waves_per_group) as usize)
    }
}

impl Gpu {
    pub(super) fn new(launch: Launch) -> Result<Self, wavetap_launch::Error> {
        let (dispatch, mut bytes) = (*launch.dispatch(), [0; KernelDescriptor::SIZE]);
        launch.device().memory().read(dispatch.kernel_object, &mut bytes)?;
        let descriptor = KernelDescriptor::new(bytes, launch.device().target().chip());
        let running = Running::try_new(launch, |launch| launch.start())?;
        let items: u64 = dispatch.block.into_iter().map(u64::from).product();
        let numbering = WaveNumbering { waves_per_group: items.div_ceil(descriptor.wave_size().lanes().into()) };
        Ok(Self { running, dispatch, descriptor, numbering, printed: Mutex::default() })
    }

    pub(super) fn launch(&self) -> &Launch {
        self.running.borrow_owner()
    }

    pub(super) fn memory(&self) -> &Memory {
        self.launch().device().memory()
    }

    pub(super) fn chip(&self) -> Chip {
        self.descriptor.chip()
    }

    /// The number of SIMDs, and the number of waves that they hold in total.
    pub(super) fn capacity(&self) -> (u64, u64) {
        let simds = u64::from(self.chip().compute_units() * self.chip().simds_per_compute_unit());
        (simds, simds * u64::from(self.chip().max_waves_per_simd()))
    }

    pub(super) fn with<T>(&mut self, work: impl FnOnce(&mut Execution) -> T) -> T {
        self.running.with_dependent_mut(|_, execution| work(execution))
    }

    /// Like [`Self::with`], for `work` that runs waves. The host that it gets pauses them at the `deadline`.
    pub(super) fn with_host<T>(
        &mut self,
        deadline: Option<Instant>,
        work: impl FnOnce(&mut Execution, &dyn Host) -> T,
    ) -> T {
        let client = Waiting { deadline, printed: &self.printed };
        self.running.with_dependent_mut(|launch, execution| work(execution, &launch.host(&client)))
    }

    /// What the kernel has printed since the last call, if anything.
    pub(super) fn take_printed(&self) -> Option<String> {
        let text = std::mem::take(&mut *lock(&self.printed));
        (!text.is_empty()).then(|| String::from_utf8_lossy(text.strip_suffix(b"\n").unwrap_or(&text)).into_owned())
    }

    /// Calls `work` with a wave and its workgroup's LDS.
    pub(super) fn with_wave<T>(&mut self, id: WaveId, work: impl FnOnce(&mut Wave, &mut [u8]) -> T) -> Result<T> {
        let (number, index) = self.numbering.position(id);
        let done = self.with(|execution| find(execution, number, index).map(|(wave, lds)| work(wave, lds)));
        done.ok_or_else(|| command_error!("The wave has ended."))
    }

    /// `None` if the wave has ended.
    pub(super) fn with_wave_and_launch<T>(
        &mut self,
        id: WaveId,
        work: impl FnOnce(&mut Wave, &Launch) -> T,
    ) -> Option<T> {
        let (number, index) = self.numbering.position(id);
        self.running.with_dependent_mut(|launch, execution| Some(work(find(execution, number, index)?.0, launch)))
    }

    /// Visits the waves that have started and not ended, in the order of the grid.
    pub(super) fn each_wave(&mut self, mut visit: impl FnMut(WaveId, &mut Wave, &Launch)) {
        let numbering = self.numbering;
        self.running.with_dependent_mut(|launch, execution| {
            for Workgroup { number, waves, .. } in execution.workgroups() {
                for wave in waves.iter_mut().filter(|wave| wave.status() != Status::Ended) {
                    visit(numbering.id(number, wave), wave, launch);
                }
            }
        });
    }
}

fn find<'a>(execution: &'a mut Execution, number: u64, index: usize) -> Option<(&'a mut Wave, &'a mut [u8])> {
    let Workgroup { waves, lds, .. } = execution.workgroup(number)?;
    Some((waves.get_mut(index).filter(|wave| wave.status() != Status::Ended)?, lds))
}
