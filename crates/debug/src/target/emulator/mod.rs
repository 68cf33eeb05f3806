//! The target for one kernel on the emulator, which needs no ROCm.
//!
//! It behaves like a process under amd-dbgapi that has one agent, one queue and one dispatch. Waves run on the
//! session's thread, and only while the session waits for an event.

mod breakpoints;
mod gpu;
mod launch;
mod state;
#[cfg(test)]
mod tests;
mod waves;

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use launch::KernelRun;
use wavetap_emu::debug::{Control, Watchpoint};
use wavetap_isa::Chip;

use self::breakpoints::Breakpoints;
use self::gpu::Gpu;
use self::launch::Save;
use super::{Agent, Dispatch, Event, Object, Queue, ResumeMode, Signal, Target, Tid, WatchId, WatchKind, Wave, WaveId};
use crate::Result;
use crate::error::command_error;

/// The ID of the only agent, queue and dispatch.
const SOLE_ID: u64 = 1;

struct Emulator {
    gpu: RefCell<Gpu>,
    chip: Chip,
    objects: Vec<Object>,
    save: Arc<Save>,
    breakpoints: Breakpoints,
    control: Control,
    /// The ID of the watchpoint in each slot of `control.watchpoints`.
    watch_ids: [WatchId; 4],
    precise_memory: bool,
    /// The stopped waves. A wave that has reported its stop has that PC here, and steps over a breakpoint there when it
    /// is resumed.
    stopped: HashMap<WaveId, Option<u64>>,
    stepping: Vec<WaveId>,
    events: VecDeque<Event>,
    has_ended: bool,
}

impl Emulator {
    fn new(launch: wavetap_launch::Launch, objects: Vec<Object>, save: Arc<Save>) -> Result<Self> {
        let gpu = Gpu::new(launch)?;
        let mut control = Control::default();
        (control.resident_waves, control.hold_new_waves) = (gpu.capacity().1 as usize, true);
        let mut this = Self {
            chip: gpu.chip(),
            breakpoints: Breakpoints::new(gpu.launch().device().memory().clone(), gpu.chip()),
            gpu: RefCell::new(gpu),
            objects,
            save,
            control,
            watch_ids: [WatchId(0); 4],
            precise_memory: false,
            stopped: HashMap::new(),
            stepping: Vec::new(),
            events: VecDeque::new(),
            has_ended: false,
        };
        this.apply_control();
        Ok(this)
    }

    fn apply_control(&mut self) {
        self.gpu.get_mut().with(|execution| execution.debug(Some(self.control.clone())));
    }
}

fn describe(id: WaveId, wave: &wavetap_emu::Wave, chip: Chip) -> Wave {
    let (position, size) = (Some((wave.workgroup(), wave.index())), wave.size());
    Wave {
        id,
        agent: SOLE_ID,
        queue: SOLE_ID,
        dispatch: Some(SOLE_ID),
        position,
        chip,
        size,
        pc: wave.pc(),
        exec: wave.exec(),
    }
}

impl Target for Emulator {
    fn process(&self) -> Option<Tid> {
        None
    }

    fn resume_wave(&mut self, wave: WaveId, mode: ResumeMode, signal: Option<Signal>) -> Result<()> {
        self.resume(wave, mode, signal)
    }

    fn resume_host(&mut self, _: &[(Tid, Signal)]) -> Result<()> {
        self.control.hold_new_waves = false;
        self.apply_control();
        Ok(())
    }

    fn wait(&mut self, timeout: Duration) -> Result<Option<Event>> {
        self.next_event(Instant::now() + timeout)
    }

    fn stop(&mut self) -> Result<Vec<Event>> {
        Ok(self.stop_everything())
    }

    fn insert_breakpoint(&mut self, address: u64) -> Result<()> {
        if !self.objects.iter().any(|object| object.has_code_at(address)) {
            return Err(command_error!("{address:#x} is not in loaded GPU code."));
        }
        self.breakpoints.insert(address)
    }

    fn remove_breakpoint(&mut self, address: u64) -> Result<()> {
        self.breakpoints.remove(address)
    }

    fn insert_watchpoint(&mut self, range: Range<u64>, trigger: WatchKind) -> Result<WatchId> {
        let free = self.control.watchpoints.iter().position(Option::is_none);
        let slot = free.ok_or_else(|| command_error!("The GPU has no free watchpoint. Delete or disable one."))?;
        let (loads, stores) = (trigger != WatchKind::Write, trigger != WatchKind::Read);
        self.control.watchpoints[slot] = Some(Watchpoint { range, loads, stores, atomics: stores });
        self.watch_ids[slot] = WatchId(self.watch_ids.iter().fold(0, |last, id| id.0.max(last)) + 1);
        self.apply_control();
        Ok(self.watch_ids[slot])
    }

    fn remove_watchpoint(&mut self, id: WatchId) -> Result<()> {
        if let Some(slot) = self.watch_ids.iter().position(|&known| known == id) {
            self.control.watchpoints[slot] = None;
            self.apply_control();
        }
        Ok(())
    }

    fn set_precise_memory(&mut self, is_precise: bool) -> Result<()> {
        self.precise_memory = is_precise;
        Ok(())
    }

    fn detach(self: Box<Self>, _: &[(Tid, Signal)]) -> Result<()> {
        Err(command_error!("A kernel on the emulator cannot run without the debugger, so it was killed."))
    }

    fn waves(&mut self) -> Result<Vec<Wave>> {
        let mut waves = Vec::new();
        self.gpu.get_mut().each_wave(|id, wave, _| waves.push(describe(id, wave, self.chip)));
        Ok(waves)
    }

    fn wave(&mut self, id: WaveId) -> Result<Wave> {
        self.gpu.get_mut().with_wave(id, |wave, _| describe(id, wave, self.chip))
    }

    fn objects(&mut self) -> Result<Vec<Object>> {
        Ok(self.objects.clone())
    }

    fn agents(&mut self) -> Result<Vec<Agent>> {
        let capacity = Some(self.gpu.get_mut().capacity());
        Ok(vec![Agent {
            id: SOLE_ID,
            name: "wavetap emulator".into(),
            chip: Some(self.chip),
            capacity,
            location: None,
        }])
    }

    fn queues(&mut self) -> Result<Vec<Queue>> {
        Ok(vec![Queue { id: SOLE_ID, agent: SOLE_ID, kind: "HSA", packets: Some(0..1), ring: None }])
    }

    fn dispatches(&mut self) -> Result<Vec<Dispatch>> {
        let Gpu { dispatch, descriptor, .. } = self.gpu.get_mut();
        Ok(vec![Dispatch {
            id: SOLE_ID,
            agent: SOLE_ID,
            queue: SOLE_ID,
            packet: dispatch.id,
            grid: dispatch.grid,
            block: dispatch.block.map(u32::from),
            entry: dispatch.kernel_object.wrapping_add_signed(descriptor.entry_offset()),
            kernarg: dispatch.kernarg,
            lds_size: dispatch.lds_size.into(),
            scratch_size: dispatch.scratch_size.into(),
        }])
    }
}
