//! One saved wave: its vector registers, then its scalar, hardware and trap registers.
//!
//! No trap handler runs on the emulator. A wave that has stopped gets the register bits that ROCr's handler would have
//! set.

use wavetap_emu::debug::{Register, Stop};
use wavetap_emu::{FaultKind, Wave};
use zerocopy::{FromBytes, IntoBytes};

use super::format::{Format, Shape};

// Bits of STATUS, MODE and TRAPSTS, as gfx9 to gfx11 have them.
const SCC: u32 = 1;
const HALT: u32 = 1 << 13;
/// The debugger sets this when it steps over the message that gives up the VGPRs. Saved waves always have them.
const NO_VGPRS: u32 = 1 << 24;
const SINGLE_STEP: u32 = 1 << 11;
const ENABLES_SHIFT: u32 = 12;
const ARITHMETIC: u32 = 0x7f;
const ADDRESS_WATCH: u32 = 1 << 7;

/// The bits of TRAPSTS that gfx12 has in `EXCP_FLAG_PRIV`, each with its place there: the four watchpoints, memory
/// violation, illegal instruction, single step and XNACK error.
const GFX12_FLAGS: [(u32, u32); 8] = [(7, 0), (12, 1), (13, 2), (14, 3), (8, 4), (11, 6), (20, 11), (28, 12)];

// The bits that the trap handler sets in ttmp6.
const STOPPED: u32 = 1 << 30;
const WAS_HALTED: u32 = 1 << 29;
const TRAP_SHIFT: u32 = 25;
const LAST_TRAP: u8 = 15;
/// The high half of a parked wave's PC, in ttmp11.
const PARKED_HIGH: u32 = 0xffff << 7;

/// The hardware and trap registers. Whatever the chip, they have the bits of gfx9 to gfx11.
pub(super) struct Context {
    format: Format,
    m0: u32,
    pub pc: u64,
    exec: u64,
    status: u32,
    trap_status: u32,
    xnack_mask: u64,
    mode: u32,
    flat_scratch: u64,
    ttmps: [u32; 16],
}

/// The saved form of a [`Context`].
type Words = [u32; 32];

impl Context {
    /// The registers of a wave whose dispatch packet has this index in its ring.
    pub(super) fn of(wave: &Wave, format: Format, packet: u32) -> Self {
        let word = |register| wave.register(register) as u32;
        let mut ttmps: [u32; 16] = std::array::from_fn(|number| word(Register::Ttmp(number as u8)));
        // What the hardware tells a wave when it starts. On gfx12, kernels read this too, so the emulator has set it.
        const PACKET: u32 = (1 << 25) - 1;
        match format {
            Format::Gfx12 => ttmps[8] = ttmps[8] & !PACKET | packet,
            Format::Gfx94x => ttmps[11] |= packet << 6 | wave.index(),
            _ => (ttmps[6], ttmps[11]) = (ttmps[6] | packet, ttmps[11] | wave.index()),
        }
        if format != Format::Gfx12 {
            ttmps[8..11].copy_from_slice(&wave.workgroup());
        }
        // This bit tells the debugger that the trap registers have been initialised.
        match format {
            Format::Gfx12 => ttmps[8] |= 1 << 31,
            Format::Gfx94x => ttmps[11] |= 1 << 31,
            _ => {}
        }
        Self {
            format,
            m0: word(Register::M0),
            pc: wave.pc(),
            exec: wave.register(Register::Exec),
            status: word(Register::Status) | word(Register::Scc),
            trap_status: word(Register::TrapStatus),
            xnack_mask: wave.register(Register::XnackMask),
            mode: word(Register::Mode),
            flat_scratch: wave.register(Register::FlatScratch),
            ttmps,
        }
    }

    pub(super) fn apply(&self, wave: &mut Wave) {
        let values = [
            (Register::M0, self.m0.into()),
            (Register::Pc, self.pc),
            (Register::Exec, self.exec),
            (Register::Status, self.status.into()),
            (Register::Scc, (self.status & SCC).into()),
            (Register::TrapStatus, self.trap_status.into()),
            (Register::XnackMask, self.xnack_mask),
            (Register::Mode, self.mode.into()),
            (Register::FlatScratch, self.flat_scratch),
        ];
        let ttmps = (0..).map(Register::Ttmp).zip(self.ttmps.map(u64::from));
        values.into_iter().chain(ttmps).for_each(|(register, value)| wave.set_register(register, value));
        wave.resume(self.mode & SINGLE_STEP != 0);
    }

    pub(super) fn is_halted(&self) -> bool {
        self.status & HALT != 0
    }

    /// Whether the trap handler or the debugger has halted the wave, and it waits to be resumed.
    pub(super) fn is_stopped(&self) -> bool {
        self.ttmps[6] & STOPPED != 0
    }

    /// Does what the hardware and the trap handler do for a wave that has stopped.
    pub(super) fn enter_trap_handler(&mut self, wave: &Wave, stop: Stop, precise_memory: bool) {
        let (mut trap, mut has_executed) = (0, true);
        match stop {
            Stop::Trap(number) => (trap, has_executed) = (number.min(LAST_TRAP), false),
            // The debugger ignores an exception that MODE does not enable, and on gfx12 the emulator does not set those
            // bits.
            Stop::Watchpoints(_) => self.mode |= ADDRESS_WATCH << ENABLES_SHIFT,
            Stop::Arithmetic(exceptions) => self.mode |= u32::from(exceptions) << ENABLES_SHIFT,
            Stop::Step => {}
            // With precise reporting, the PC is just past the access. Without, it may be anywhere, so it stays at the
            // access.
            Stop::MemoryViolation | Stop::AddressError if precise_memory => {
                let access = wave.fault().filter(|fault| !matches!(fault.kind, FaultKind::Fetch));
                self.pc += access.and_then(|fault| fault.instruction).map_or(0, |it| it.size() as u64);
            }
            _ => has_executed = false,
        }
        if has_executed && self.mode & SINGLE_STEP != 0 {
            self.trap_status |= self.format.step_flag();
        }
        self.ttmps[6] &= !(WAS_HALTED | u32::from(LAST_TRAP) << TRAP_SHIFT);
        self.ttmps[6] |= STOPPED | u32::from(trap) << TRAP_SHIFT | if self.is_halted() { WAS_HALTED } else { 0 };
        self.status |= HALT;
        if self.format.parks_waves() {
            // The PC itself can stay: the debugger parks the wave anew.
            self.ttmps[self.parked_low()] = self.pc as u32;
            self.ttmps[11] = self.ttmps[11] & !PARKED_HIGH | ((self.pc >> 32) as u32) << 7 & PARKED_HIGH;
        }
    }

    fn parked_low(&self) -> usize {
        if self.format == Format::Gfx12 { 10 } else { 7 }
    }

    /// Undoes what a debugger that has detached did to stop or step the wave. `is_parking` says whether an address is
    /// in the debugger's own code, where it parks stopped waves.
    pub(super) fn undo_debugger(&mut self, is_parking: impl Fn(u64) -> bool) {
        if self.is_stopped() {
            if self.format.parks_waves() && is_parking(self.pc) {
                self.pc =
                    u64::from((self.ttmps[11] & PARKED_HIGH) >> 7) << 32 | u64::from(self.ttmps[self.parked_low()]);
            }
            self.status &= if self.ttmps[6] & WAS_HALTED == 0 { !HALT } else { !0 };
        }
        self.mode &= !(SINGLE_STEP | ADDRESS_WATCH << ENABLES_SHIFT);
        self.trap_status &= ARITHMETIC;
    }

    /// Writes the end of a wave's record.
    pub(super) fn write(&self, record: &mut [u8]) {
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        let (mut words, status): (Words, _) = ([0; 32], self.status & !NO_VGPRS);
        (words[0], words[5], words[6]) = (self.m0, status, self.trap_status);
        words[1..3].copy_from_slice(&halves(self.pc));
        words[3..5].copy_from_slice(&halves(self.exec));
        words[7..9].copy_from_slice(&halves(self.xnack_mask));
        words[16..].copy_from_slice(&self.ttmps);
        if self.format.is_rdna() {
            words[8] = self.mode;
            words[9..11].copy_from_slice(&halves(self.flat_scratch));
        } else {
            words[9] = self.mode;
        }
        if self.format == Format::Gfx12 {
            words[5] = (status & SCC) << 9 | (status & HALT) << 1;
            words[6] = GFX12_FLAGS.iter().map(|(from, to)| (self.trap_status >> from & 1) << to).sum();
            words[8] &= !(SINGLE_STEP | 0xff << ENABLES_SHIFT);
            words[11] = self.trap_status & ARITHMETIC;
            words[12] = self.mode >> ENABLES_SHIFT & 0xff | (self.mode & SINGLE_STEP) >> 2;
            words[13] = status & !(SCC | HALT);
        }
        words.write_to_suffix(record).expect("a record has room for a context");
    }

    /// On gfx9, FLAT_SCRATCH is among the SGPRs and reads as 0 here.
    pub(super) fn read(record: &[u8], format: Format) -> Self {
        let (_, words) = Words::read_from_suffix(record).expect("a record has room for a context");
        let pair = |first: usize| u64::from(words[first + 1]) << 32 | u64::from(words[first]);
        let (xnack_mask, mode, flat_scratch) =
            if format.is_rdna() { (words[7].into(), words[8], pair(9)) } else { (pair(7), words[9], 0) };
        let mut context = Self {
            format,
            m0: words[0],
            pc: pair(1),
            exec: pair(3),
            status: words[5],
            trap_status: words[6],
            xnack_mask,
            mode,
            flat_scratch,
            ttmps: std::array::from_fn(|number| words[16 + number]),
        };
        if format == Format::Gfx12 {
            context.status = words[13] | words[5] >> 9 & SCC | words[5] >> 1 & HALT;
            let flags: u32 = GFX12_FLAGS.iter().map(|(to, from)| (words[6] >> from & 1) << to).sum();
            context.trap_status = flags | words[11] & ARITHMETIC;
            context.mode |= (words[12] & 0xff) << ENABLES_SHIFT | words[12] << 2 & SINGLE_STEP;
        }
        context
    }
}

impl Shape {
    fn row_bytes(&self) -> usize {
        4 * self.size.lanes() as usize
    }

    fn vector_bytes(&self) -> usize {
        (self.vgprs + self.agprs) * self.row_bytes()
    }

    /// The size of a wave's record.
    pub(super) fn record_bytes(&self) -> usize {
        self.vector_bytes() + 4 * self.sgprs + size_of::<Words>()
    }

    /// The scalar registers that lie among the SGPRs, each with its offset in a record and its size.
    fn scalars(&self, format: Format) -> impl Iterator<Item = (Register, usize, usize)> {
        let sgprs = (0..self.plain_sgprs).map(|number| (Register::Sgpr(number as u8), number, 4));
        let flat_scratch = (!format.is_rdna()).then_some((Register::FlatScratch, self.plain_sgprs, 8));
        let vcc = (Register::Vcc, self.sgprs.min(108) - 2, 8);
        let start = self.vector_bytes();
        sgprs.chain(flat_scratch).chain([vcc]).map(move |(register, number, size)| (register, start + 4 * number, size))
    }

    /// Writes all of a record but its [`Context`].
    pub(super) fn write_registers(&self, wave: &Wave, format: Format, record: &mut [u8]) {
        let (vgprs, agprs) = record.split_at_mut(self.vgprs * self.row_bytes());
        for (number, row) in (0..wave.vgpr_count()).zip(vgprs.chunks_mut(self.row_bytes())) {
            row.copy_from_slice(wave.vgpr(number as u8).as_bytes());
        }
        for (number, row) in (0..wave.agpr_count()).zip(agprs.chunks_mut(self.row_bytes())) {
            row.copy_from_slice(wave.agpr(number as u8).as_bytes());
        }
        for (register, offset, size) in self.scalars(format) {
            record[offset..][..size].copy_from_slice(&wave.register(register).to_le_bytes()[..size]);
        }
    }

    /// Call this after [`Context::apply`].
    pub(super) fn read_registers(&self, record: &[u8], format: Format, wave: &mut Wave) {
        let (vgprs, agprs) = record.split_at(self.vgprs * self.row_bytes());
        for (number, row) in (0..wave.vgpr_count()).zip(vgprs.chunks(self.row_bytes())) {
            wave.vgpr_mut(number as u8).as_mut_bytes().copy_from_slice(row);
        }
        for (number, row) in (0..wave.agpr_count()).zip(agprs.chunks(self.row_bytes())) {
            wave.agpr_mut(number as u8).as_mut_bytes().copy_from_slice(row);
        }
        for (register, offset, size) in self.scalars(format) {
            let mut value = [0; 8];
            value[..size].copy_from_slice(&record[offset..][..size]);
            wave.set_register(register, u64::from_le_bytes(value));
        }
    }
}
