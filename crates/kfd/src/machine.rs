//! What the ioctls and the queues share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};
use std::time::Duration;
use std::{fmt, io};

use wavetap_emu::{Device, Memory};
use wavetap_isa::Setting;

use crate::abi::Errno;
use crate::config::{Config, GpuId, MAX_GPUS};
use crate::debug::Debugger;
use crate::events::Events;
use crate::incident::{Incident, Observer};
use crate::memory::AddressSpace;
use crate::os::lock;
use crate::service::Errands;

pub(crate) struct Gpu {
    pub device: Device,
    pub space: AddressSpace,
}

pub(crate) struct Machine {
    pub config: Config,
    pub observer: Arc<dyn Observer>,
    pub events: Events,
    pub debugger: Debugger,
    /// Does what may have to wait for a thread of the program, for threads that must not.
    pub courier: Errands,
    gpus: Vec<Gpu>,
    progress: (Mutex<()>, Condvar),
    halted: AtomicBool,
    /// Each running kernel has a share of this.
    kernels: RwLock<()>,
}

impl Machine {
    pub(crate) fn new(config: Config, observer: Arc<dyn Observer>) -> io::Result<Self> {
        if !(1..=MAX_GPUS).contains(&config.gpus) {
            return Err(io::Error::other(format!("there can be 1 to {MAX_GPUS} GPUs")));
        }
        let mut options = config.options.for_emulator();
        options.resident_waves = config.resident_waves();
        // The program, or another queue, can end any wait.
        options.detect_deadlocks = false;
        let gpu = |_| {
            let memory = Arc::new(Memory::new());
            let device = Device::new(config.target, memory.clone(), options).map_err(io::Error::other)?;
            Ok(Gpu { device, space: AddressSpace::new(memory, config.target.xnack() == Setting::On) })
        };
        Ok(Self {
            gpus: config.gpu_ids().map(gpu).collect::<io::Result<_>>()?,
            debugger: Debugger::new(&config),
            courier: Errands::start("gpu courier")?,
            config,
            observer,
            events: Events::default(),
            progress: Default::default(),
            halted: AtomicBool::new(false),
            kernels: RwLock::default(),
        })
    }

    pub(crate) fn gpu(&self, id: GpuId) -> &Gpu {
        &self.gpus[id.index()]
    }

    /// Names an ioctl that is not implemented, and returns its error.
    pub(crate) fn unsupported(&self, ioctl: fmt::Arguments) -> Errno {
        self.observer.incident(Incident::UnsupportedIoctl(&ioctl.to_string()));
        Errno::UNKNOWN_REQUEST
    }

    /// Ends the naps of the queues that wait for a signal.
    pub(crate) fn announce_progress(&self) {
        self.progress.1.notify_all();
    }

    pub(crate) fn await_progress(&self, nap: Duration) {
        drop(self.progress.1.wait_timeout(lock(&self.progress.0), nap));
    }

    /// [`Machine::halt`] waits until the result is dropped.
    pub(crate) fn begin_kernel(&self) -> impl Sized {
        self.kernels.read().unwrap_or_else(PoisonError::into_inner)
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
