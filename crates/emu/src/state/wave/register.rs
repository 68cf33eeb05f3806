//! A wave's registers as a debugger sees them.

use wavetap_isa::Generation;

use super::{Mode, Row, Slot, Status, Wave};

const HALT: u32 = 1 << 13;

/// A register that has one value for the whole wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Register {
    /// The address of the next instruction.
    Pc,
    /// `s0` to `s105`.
    Sgpr(u8),
    /// `ttmp0` to `ttmp15`. Those that the hardware does not fill are zero when a wave comes under a debugger.
    Ttmp(u8),
    /// M0.
    M0,
    /// SCC, which is 0 or 1.
    Scc,
    /// One bit for each lane.
    Exec,
    /// Both halves, also in wave32.
    Vcc,
    /// The address of the wave's scratch, which follows [`Wave::place_scratch`].
    FlatScratch,
    /// Both halves.
    XnackMask,
    /// MODE. Its DEBUG_EN bit has no effect: [`Wave::resume`] says whether to step.
    Mode,
    /// STATUS, of which SCC and HALT can be written. HALT stands for [`Status::Halted`], not for a stop.
    Status,
    /// TRAPSTS. An arithmetic exception is recorded only while it is enabled.
    TrapStatus,
}

impl Register {
    /// Its first slot and whether it takes two, if it is no more than that.
    fn slots(self) -> Option<(Slot, bool)> {
        match self {
            Self::Sgpr(number @ ..106) => Some((Slot::sgpr(number), false)),
            Self::Ttmp(number @ ..16) => Some((Slot::ttmp(number), false)),
            Self::M0 => Some((Slot::M0, false)),
            Self::Vcc => Some((Slot::VCC, true)),
            Self::XnackMask => Some((Slot::XNACK_MASK, true)),
            _ => None,
        }
    }
}

impl Wave {
    /// A register's value. One that does not exist reads as zero.
    pub fn register(&self, register: Register) -> u64 {
        match register {
            Register::Pc => self.pc,
            Register::Scc => self.scalars[Slot::SCC].into(),
            Register::Exec => self.exec(),
            Register::FlatScratch => {
                let address = self.scalars.pair(Slot::FLAT_SCRATCH);
                self.placed(address).unwrap_or(address)
            }
            Register::Mode => self.mode.0.into(),
            Register::Status => {
                const TRAP_EN: u32 = 1 << 6;
                const IN_BARRIER: u32 = 1 << 12;
                let state = match self.status {
                    Status::AtBarrier => IN_BARRIER,
                    Status::Halted => HALT,
                    _ => 0,
                };
                (self.status_register() | TRAP_EN | state).into()
            }
            Register::TrapStatus => self.trap_status.into(),
            _ => match register.slots() {
                Some((slot, true)) => self.scalars.pair(slot),
                Some((slot, false)) => self.scalars[slot].into(),
                None => 0,
            },
        }
    }

    /// Changes a register. Bits that it does not have are dropped.
    pub fn set_register(&mut self, register: Register, value: u64) {
        let word = value as u32;
        let generation = self.grant.chip.generation();
        match register {
            Register::Pc => self.pc = value,
            Register::Scc => self.scalars[Slot::SCC] = word & 1,
            Register::Exec => self.set_mask(Slot::EXEC, value),
            Register::FlatScratch if self.debug.scratch_home == Some(value) => {
                self.scalars.set_pair(Slot::FLAT_SCRATCH, self.scratch_base);
            }
            Register::FlatScratch => self.scalars.set_pair(Slot::FLAT_SCRATCH, value),
            Register::Mode => {
                let writable = Mode::writable_bits(generation);
                self.mode.0 = self.mode.0 & !writable | word & writable;
            }
            Register::Status => {
                if generation < Generation::Gfx12 {
                    self.scalars[Slot::SCC] = word & 1;
                }
                self.status = match (self.status, word & HALT != 0) {
                    (Status::Running, true) => Status::Halted,
                    (Status::Halted, false) => Status::Running,
                    (unchanged, _) => unchanged,
                };
            }
            Register::TrapStatus => self.trap_status = word,
            _ => match register.slots() {
                Some((slot, true)) => self.scalars.set_pair(slot, value),
                Some((slot, false)) => self.scalars[slot] = word,
                None => {}
            },
        }
    }

    /// STATUS as `s_getreg` gives it.
    pub(crate) fn status_register(&self) -> u32 {
        const VALID: u32 = 1 << 16;
        let scc = if self.grant.chip.generation() >= Generation::Gfx12 { 0 } else { self.scalars[Slot::SCC] };
        scc | u32::from(self.exec() == 0) << 9 | u32::from(self.mask(Slot::VCC) == 0) << 10 | VALID
    }

    /// How many SGPRs the kernel's descriptor asks for. On gfx9 that includes VCC, FLAT_SCRATCH and XNACK_MASK.
    pub fn sgpr_count(&self) -> u32 {
        self.grant.sgprs
    }

    /// How many VGPRs the wave has.
    pub fn vgpr_count(&self) -> u32 {
        self.grant.vgprs
    }

    /// How many AGPRs the wave has.
    pub fn agpr_count(&self) -> u32 {
        self.grant.agprs
    }

    /// The lanes of `v{number}`, to change.
    pub fn vgpr_mut(&mut self, number: u8) -> &mut [u32] {
        self.row_mut(Row::new(number.into()))
    }

    /// The lanes of `a{number}`.
    pub fn agpr(&self, number: u8) -> &[u32] {
        self.row(self.agpr_row(number))
    }

    /// The same, to change.
    pub fn agpr_mut(&mut self, number: u8) -> &mut [u32] {
        self.row_mut(self.agpr_row(number))
    }

    fn agpr_row(&self, number: u8) -> Row {
        Row::new(self.grant.first_agpr + u32::from(number))
    }
}
