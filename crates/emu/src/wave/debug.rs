//! How a wave stops for a debugger, and goes on.

use std::ops::Range;

use wavetap_isa::{Direction, Generation};

use super::{Mode, Slot, Status, Wave};
use crate::debug::Watchpoint;
use crate::fault::{Fault, FaultKind};
use crate::memory::{Memory, MemoryError, SHARED_APERTURE, Site, View};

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

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Pace {
    #[default]
    Run,
    Step,
    /// It has stepped into a barrier, and stops when that opens.
    Stepped,
}

/// What a wave keeps for a debugger.
#[derive(Default)]
pub(crate) struct Debugging {
    pub(crate) attached: bool,
    stop: Option<Stop>,
    fault: Option<Box<Fault>>,
    pace: Pace,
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
        self.debug.pace = match self.debug.pace {
            _ if !step => Pace::Run,
            Pace::Stepped => Pace::Stepped,
            _ => Pace::Step,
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
            memory.window(Site::at(0), home).read_into(home, &mut self.scratch);
        }
    }

    pub(crate) fn store_scratch(&self, memory: &mut View) {
        if let Some(home) = self.debug.scratch_home {
            memory.window(Site::at(0), home).write_from(home, &self.scratch);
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
        self.debug.pace != Pace::Run
    }

    /// The barrier that the wave waited at has opened.
    pub(crate) fn pass_barrier(&mut self, completions: u64) {
        (self.status, self.barriers_passed) = (Status::Running, completions);
        if self.debug.pace == Pace::Stepped {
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
                Status::AtBarrier => self.debug.pace = Pace::Stepped,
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
        (self.debug.stop, self.debug.fault, self.debug.pace) = (Some(stop), None, Pace::Run);
        self.trap_status |= stop.trap_status();
    }
}
