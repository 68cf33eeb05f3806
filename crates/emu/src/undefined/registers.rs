//! Which bits of a wave's registers are undefined.

use wavetap_isa::Reg;

use crate::passes::usage::{Register, Usage};
use crate::state::{Grant, Row, Slot, Source, Treatment, Undefined, lanes_of};

/// The state of one wave.
pub(crate) struct Registers {
    /// For each register, the lanes that have an undefined bit.
    lanes: Box<[u64; Register::COUNT]>,
    /// Those bits, for each register that something undefined has been written to. The others have never been written
    /// in their undefined lanes.
    written: foldhash::HashMap<Register, Box<[Undefined; 64]>>,
    first_agpr: usize,
}

impl Default for Registers {
    fn default() -> Self {
        Self { lanes: Box::new([0; _]), written: Default::default(), first_agpr: 0 }
    }
}

impl Registers {
    /// Becomes the state of a wave that starts with this many SGPRs and VGPRs filled in.
    pub(crate) fn start(&mut self, grant: &Grant, sgprs: usize, vgprs: usize) {
        self.written.clear();
        self.first_agpr = grant.first_agpr as usize;
        let (scalars, vectors) = self.lanes.split_at_mut(Slot::COUNT);
        let after_vcc = Slot::VCC.plus(2).number();
        scalars[..after_vcc].fill(u64::MAX);
        scalars[..sgprs].fill(0);
        scalars[after_vcc..=Slot::DISCARD.number()].fill(0);
        vectors[..grant.vgprs as usize].fill(u64::MAX);
        vectors[self.first_agpr..][..grant.agprs as usize].fill(u64::MAX);
        vectors[..vgprs].fill(0);
    }

    /// The lanes in which a register has an undefined bit.
    pub(super) fn lanes(&self, register: Register) -> u64 {
        self.lanes[register.number()]
    }

    /// What is undefined in each of those lanes.
    pub(super) fn bits(&self, register: Register) -> impl Fn(usize) -> Undefined {
        let (written, unwritten) = (self.written.get(&register), self.unwritten(register));
        move |lane| written.map_or(unwritten, |lanes| lanes[lane])
    }

    pub(super) fn get(&self, register: Register, lane: usize) -> Option<Undefined> {
        (self.lanes(register) >> lane & 1 != 0).then(|| self.bits(register)(lane))
    }

    fn unwritten(&self, register: Register) -> Undefined {
        let name = match register.number().checked_sub(Slot::COUNT) {
            Some(row) if row >= self.first_agpr => Reg::Agpr((row - self.first_agpr) as u8),
            Some(row) => Reg::Vgpr(row as u8),
            None if register == Register::scalar(Slot::VCC) => Reg::VccLo,
            None if register == Register::scalar(Slot::VCC.plus(1)) => Reg::VccHi,
            None => Reg::Sgpr(register.number() as u8),
        };
        Undefined { bits: u32::MAX.into(), source: Source::Register(name), treatment: Treatment::Copied }
    }

    pub(super) fn define(&mut self, register: Register, lanes: u64) {
        self.lanes[register.number()] &= !lanes;
    }

    /// Gives each of `lanes` the undefined bits that `value` has for it.
    pub(super) fn undefine(&mut self, register: Register, lanes: u64, value: impl Fn(usize) -> Undefined) {
        if lanes != 0 {
            let unwritten = self.unwritten(register);
            let written = self.written.entry(register).or_insert_with(|| Box::new([unwritten; 64]));
            lanes_of(lanes).for_each(|lane| written[lane] = value(lane));
            self.lanes[register.number()] |= lanes;
        }
    }

    pub(super) fn set_scalar(&mut self, slot: Slot, value: Option<Undefined>) {
        let register = Register::scalar(slot);
        self.define(register, u64::MAX);
        if let Some(value) = value {
            self.undefine(register, 1, |_| value);
            self.lanes[register.number()] = u64::MAX;
        }
    }

    /// Marks the active lanes of a vector register as defined.
    pub(crate) fn define_row(&mut self, row: Row, exec: u64) {
        self.define(Register::vector(row), exec);
    }

    /// Whether a block would read nothing undefined from registers.
    #[inline(always)]
    pub(crate) fn are_defined_for(&self, usage: &Usage, exec: u64, all_lanes: u64) -> bool {
        let undefined = usage.reads.iter().fold(0, |all, part| all | self.lanes(part.register) & part.lanes(exec));
        undefined & all_lanes == 0
    }

    /// Follows the first `instructions` of such a block, which have loaded nothing undefined either.
    #[inline(always)]
    pub(crate) fn follow(&mut self, usage: &Usage, exec: u64, instructions: usize) {
        for part in usage.writes.iter().take_while(|part| usize::from(part.instruction) < instructions) {
            self.define(part.register, part.lanes(exec));
        }
    }
}
