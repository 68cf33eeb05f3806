//! How a wave stops for a debugger, and goes on.

use std::ops::Range;

use wavetap_isa::{Direction, Generation};

use super::{Mode, Slot, Status, Wave};
use crate::fault::{Fault, FaultKind};
use crate::state::{Memory, MemoryError, SHARED_APERTURE, Site, View};

/// Why a wave has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// [`Wave::interrupt`] stopped it.
    Requested,
    /// It has made its single step.
    Step,
    /// It has executed `s_trap` with this number. The PC is past the trap, where ROCr's trap handler leaves it.
    Trap(u8),
    /// The last instruction set off the watchpoints whose bits these are.
    Watchpoints(u8),
    /// The last instruction raised these enabled exceptions, with the bits of `TRAPSTS.EXCP`.
    Arithmetic(u8),
    /// The instruction at the PC goes to memory that is not mapped, or writes what is read-only.
    MemoryViolation,
    /// The instruction at the PC has an address that is misaligned or outside every aperture.
    AddressError,
    /// The instruction at the PC cannot be executed.
    IllegalInstruction,
}

impl Stop {
    fn of(kind: &FaultKind) -> Self {
        match *kind {
            FaultKind::Trap(number) => Self::Trap(number),
            FaultKind::Memory { address, .. } if address >= SHARED_APERTURE => Self::AddressError,
            FaultKind::Misaligned { .. } | FaultKind::Lds { .. } => Self::AddressError,
            FaultKind::Memory { .. } | FaultKind::ReadOnly { .. } | FaultKind::Scratch { .. } | FaultKind::Fetch => {
                Self::MemoryViolation
            }
            _ => Self::IllegalInstruction,
        }
    }

    /// The bits that it sets in TRAPSTS, as gfx9 to gfx11 number them.
    fn trap_status(self) -> u32 {
        const MEM_VIOL: u32 = 1 << 8;
        const ILLEGAL_INST: u32 = 1 << 11;
        const XNACK_ERROR: u32 = 1 << 28;
        match self {
            Self::Requested | Self::Step | Self::Trap(_) => 0,
            Self::Watchpoints(hits) => u32::from(hits & 1) << 7 | u32::from(hits >> 1) << 12,
            Self::Arithmetic(exceptions) => exceptions.into(),
            Self::MemoryViolation => MEM_VIOL | XNACK_ERROR,
            Self::AddressError => MEM_VIOL,
            Self::IllegalInstruction => ILLEGAL_INST,
        }
    }
}

/// Stops a wave after an instruction that reaches into a range of global memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watchpoint {
    /// The addresses.
    pub range: Range<u64>,
    /// Whether loads count.
    pub loads: bool,
    /// Whether stores count.
    pub stores: bool,
    /// Whether atomics count.
    pub atomics: bool,
}

impl Watchpoint {
    fn sees(&self, direction: Direction, bytes: &Range<u64>) -> bool {
        let counts = match direction {
            Direction::Load => self.loads,
            Direction::Store => self.stores,
            Direction::Atomic => self.atomics,
        };
        counts && bytes.start < self.range.end && self.range.start < bytes.end
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stepping {
    #[default]
    Off,
    On,
    /// It has stepped into a barrier, and stops when that opens.
    AtBarrier,
}

/// What a wave keeps for a debugger.
#[derive(Default)]
pub(crate) struct Debugging {
    pub(crate) attached: bool,
    stop: Option<Stop>,
    fault: Option<Box<Fault>>,
    stepping: Stepping,
    pub(crate) revision: u64,
    /// Where the debugger finds the wave's scratch.
    pub(super) scratch_home: Option<u64>,
    /// gfx12 has its exception enables outside MODE.
    trap_control: Option<u8>,
    /// The enabled exceptions that the current instruction has raised.
    pub(crate) raised: u8,
    /// The global memory that the current instruction reaches.
    pub(crate) footprint: Vec<(Direction, Range<u64>)>,
}

impl Wave {
    /// Why the wave has stopped, if it has. Only a wave under a debugger stops.
    pub fn stop(&self) -> Option<Stop> {
        self.debug.stop
    }

    /// The details of the last stop, if that was for a trap or a fault. They outlast [`Self::resume`].
    pub fn fault(&self) -> Option<&Fault> {
        self.debug.fault.as_deref()
    }

    /// Stops the wave where it is, unless it has stopped or ended.
    pub fn interrupt(&mut self) {
        if self.debug.stop.is_none() && self.status != Status::Ended {
            self.stop_for(Stop::Requested);
        }
    }

    /// Lets the wave go on, for one instruction if `step`. A step over a barrier lasts until that opens.
    pub fn resume(&mut self, step: bool) {
        self.debug.stop = None;
        self.debug.stepping = match self.debug.stepping {
            _ if !step => Stepping::Off,
            Stepping::AtBarrier => Stepping::AtBarrier,
            _ => Stepping::On,
        };
    }

    /// A number that changes whenever the wave has run under the debugger.
    pub fn revision(&self) -> u64 {
        self.debug.revision
    }

    /// The wave's scratch: dword 0 of every lane, then dword 1. After [`Self::place_scratch`] it is only a copy.
    pub fn scratch(&self) -> &[u8] {
        &self.scratch
    }

    /// The same, to change.
    pub fn scratch_mut(&mut self) -> &mut [u8] {
        &mut self.scratch
    }

    /// Keeps the wave's scratch in guest memory from now on, where it can be read and changed while the wave does not
    /// run. The wave's code goes on using the addresses that it started with.
    pub fn place_scratch(&mut self, memory: &Memory, address: u64) -> Result<(), MemoryError> {
        if self.debug.scratch_home != Some(address) {
            if let Some(old) = self.debug.scratch_home {
                _ = memory.read(old, &mut self.scratch);
            }
            memory.write(address, &self.scratch)?;
            self.debug.scratch_home = Some(address);
        }
        Ok(())
    }

    /// Where an address in the wave's scratch is for the debugger.
    pub(crate) fn placed(&self, address: u64) -> Option<u64> {
        let offset = address.wrapping_sub(self.scratch_base);
        Some(self.debug.scratch_home.filter(|_| offset < self.scratch.len() as u64)? + offset)
    }

    /// If the scratch's place has been unmapped, the wave is left with its own copy.
    pub(crate) fn load_scratch(&mut self, memory: &mut View) {
        if let Some(home) = self.debug.scratch_home {
            memory.window(Site::SHARED, home).read_into(home, &mut self.scratch);
        }
    }

    pub(crate) fn store_scratch(&self, memory: &mut View) {
        if let Some(home) = self.debug.scratch_home {
            memory.window(Site::SHARED, home).write_from(home, &self.scratch);
        }
    }

    /// Comes under a debugger, with these exceptions enabled.
    pub(crate) fn attach(&mut self, exceptions: u8) {
        self.debug = Debugging { attached: true, ..Debugging::default() };
        let architected = if self.grant.chip.has_architected_sgprs() { 7..10 } else { 0..0 };
        for number in (0..16).filter(|number| !architected.contains(number)) {
            self.scalars[Slot::ttmp(number)] = 0;
        }
        if self.grant.chip.generation() >= Generation::Gfx12 {
            self.debug.trap_control = Some(exceptions);
        } else {
            self.mode.0 |= u32::from(exceptions) << Mode::EXCEPTIONS_SHIFT;
        }
    }

    pub(crate) fn detach(&mut self, memory: &mut View) {
        self.load_scratch(memory);
        self.debug = Debugging::default();
    }

    /// The arithmetic exceptions that stop the wave.
    pub(crate) fn enabled_exceptions(&self) -> u8 {
        self.debug.trap_control.unwrap_or((self.mode.0 >> Mode::EXCEPTIONS_SHIFT) as u8) & 0x7f
    }

    pub(crate) fn is_stepping(&self) -> bool {
        self.debug.stepping != Stepping::Off
    }

    /// The barrier that the wave waited at has opened.
    pub(crate) fn pass_barrier(&mut self, completions: u64) {
        (self.status, self.barriers_passed) = (Status::Running, completions);
        if self.debug.stepping == Stepping::AtBarrier {
            self.stop_for(Stop::Step);
        }
    }

    /// Stops the wave if the one instruction that it has just executed gives cause.
    pub(crate) fn review(&mut self, watchpoints: &[Option<Watchpoint>]) {
        let is_hit = |watch: &Watchpoint| self.debug.footprint.iter().any(|(way, bytes)| watch.sees(*way, bytes));
        let hits = watchpoints.iter().rev().fold(0, |hits, it| hits << 1 | u8::from(it.as_ref().is_some_and(is_hit)));
        if self.debug.raised != 0 {
            self.stop_for(Stop::Arithmetic(self.debug.raised));
        } else if hits != 0 {
            self.stop_for(Stop::Watchpoints(hits));
        } else if self.is_stepping() {
            match self.status {
                Status::AtBarrier => self.debug.stepping = Stepping::AtBarrier,
                Status::Ended => {}
                _ => self.stop_for(Stop::Step),
            }
        }
    }

    pub(crate) fn stop_at(&mut self, fault: Box<Fault>) {
        let stop = Stop::of(&fault.kind);
        if matches!(stop, Stop::Trap(_)) {
            self.pc = self.pc.wrapping_add(4);
        }
        self.stop_for(stop);
        self.debug.fault = Some(fault);
    }

    fn stop_for(&mut self, stop: Stop) {
        (self.debug.stop, self.debug.fault, self.debug.stepping) = (Some(stop), None, Stepping::Off);
        self.trap_status |= stop.trap_status();
    }
}
