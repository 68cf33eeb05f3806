//! The state that the ioctls and the queues share: the GPUs, the events and the debugger.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::{fmt, io};

use wavetap_emu::{Device, Memory};
use wavetap_isa::Setting;

use crate::abi::Errno;
use crate::changes::Changes;
use crate::config::{Config, GpuId, MAX_GPUS};
use crate::debug::Debugger;
use crate::events::Events;
use crate::incident::{Incident, Observer};
use crate::memory::{AddressSpace, Sharers};
use crate::os::Pid;
use crate::worker::Worker;

pub(crate) struct Gpu {
    pub device: Device,
    pub space: AddressSpace,
}

pub(crate) struct Machine {
    pub config: Config,
    pub observer: Arc<dyn Observer>,
    pub events: Events,
    pub changes: Changes,
    pub debugger: Debugger,
    pub sharers: Arc<Sharers>,
    /// Runs tasks that may have to wait for a thread of the program. A debugger can have stopped that thread, so
    /// neither waves nor the debugger's requests may do such work themselves.
    pub deferred: Worker,
    gpus: Vec<Gpu>,
    halted: AtomicBool,
    /// Each running kernel holds this for reading, so that taking it for writing waits for them all.
    kernels: RwLock<()>,
}

impl Machine {
    pub(crate) fn new(config: Config, observer: Arc<dyn Observer>, program: Pid) -> io::Result<Self> {
        if !(1..=MAX_GPUS).contains(&config.gpus) {
            return Err(io::Error::other(format!("there can be 1 to {MAX_GPUS} GPUs")));
        }
        let mut options = config.options.for_emulator();
        options.resident_waves = config.resident_waves();
        // A wave that spins is not known to be stuck here, since the program or another queue can end its wait.
        options.detect_deadlocks = false;
        let gpu = |_| {
            let memory = Arc::new(Memory::new());
            let device = Device::new(config.target, memory.clone(), options).map_err(io::Error::other)?;
            Ok(Gpu { device, space: AddressSpace::new(memory, config.target.xnack() == Setting::On) })
        };
        Ok(Self {
            gpus: config.gpu_ids().map(gpu).collect::<io::Result<_>>()?,
            debugger: Debugger::new(&config),
            sharers: Arc::new(Sharers::new(program)),
            deferred: Worker::start("gpu deferred")?,
            config,
            observer,
            events: Events::default(),
            changes: Changes::default(),
            halted: AtomicBool::new(false),
            kernels: RwLock::default(),
        })
    }

    pub(crate) fn gpu(&self, id: GpuId) -> &Gpu {
        &self.gpus[id.index()]
    }

    /// Reports an ioctl that is not implemented, and returns its error.
    pub(crate) fn unsupported(&self, ioctl: fmt::Arguments) -> Errno {
        self.observer.incident(Incident::UnsupportedIoctl(&ioctl.to_string()));
        Errno::UNKNOWN_REQUEST
    }

    /// Makes the buffers of processes that have died unreachable.
    pub(crate) fn revoke_lost_memory(&self) {
        for exporter in self.sharers.take_dead_exporters() {
            if self.gpus.iter().filter(|gpu| gpu.space.revoke(exporter)).count() > 0 {
                self.observer.incident(Incident::ExporterDied(exporter.0));
            }
        }
    }

    /// [`Machine::halt`] waits until the result is dropped.
    pub(crate) fn begin_kernel(&self) -> impl Sized {
        self.kernels.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn has_running_kernel(&self) -> bool {
        self.kernels.try_write().is_err()
    }

    pub(crate) fn halt(&self) {
        self.halted.store(true, Ordering::Relaxed);
        self.debugger.halt();
        drop(self.kernels.write());
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.halted.load(Ordering::Relaxed)
    }
}
