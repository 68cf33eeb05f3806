//! gfx12's rule on SGPRs. Once the vector ALU has read a register of an aligned pair, a new value in that pair
//! may be read only after an `s_wait_alu`.

use super::alu_counters::{SALU_WRITES, is_vcc, valu_writes, waits_for};
use super::facts::{Facts, sgprs};
use super::kind::{SALU, VALU, WMMA};
use super::{Hazard, Need};
use crate::{Class, Encoding, Generation, Inst, Isa, Op, Reg, RegSet, Regs};

/// How many `ds_nop` in a row make the hardware forget which pairs the vector ALU has read.
/// `None` where the chip has no such rule.
pub(super) fn nops_to_reset(isa: Isa) -> Option<u8> {
    let applies = isa.chip().generation() == Generation::Gfx12 && !isa.chip().is_gfx125x();
    applies.then(|| (isa.wave_size().lanes() / 8) as u8)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct ScalarPairs {
    /// The registers of the pairs that the vector ALU has read. The rule holds only for these.
    tracked: RegSet,
    /// Whether `tracked` may hold more registers than the hardware tracks. It is then unknown which reads and writes
    /// end an earlier write's hazard, so only a wait does.
    is_conservative: bool,
    writes: Vec<Write>,
    nops_to_reset: u8,
    nops_in_a_row: u8,
}

/// A write to a tracked register that nothing has waited for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Write {
    register: Reg,
    mask: u16,
    inst: Inst,
    address: u64,
}

impl ScalarPairs {
    /// `None` where the chip has no such rule.
    pub fn new(isa: Isa) -> Option<Self> {
        Some(Self {
            tracked: RegSet::EMPTY,
            is_conservative: false,
            writes: Vec::new(),
            nops_to_reset: nops_to_reset(isa)?,
            nops_in_a_row: 0,
        })
    }

    pub fn track_all(&mut self) {
        self.is_conservative = true;
        self.tracked = RegSet::from_iter([Regs::new(Reg::Sgpr(0), 106), Regs::new(Reg::Ttmp(0), 16), Regs::VCC]);
    }

    /// Adds what another path has left, and returns whether that was anything new.
    pub fn join(&mut self, other: &Self) -> bool {
        let before = (self.tracked, self.writes.len(), self.nops_in_a_row);
        self.tracked |= other.tracked;
        self.nops_in_a_row = self.nops_in_a_row.min(other.nops_in_a_row);
        for write in &other.writes {
            if self.writes.iter().all(|known| (known.register, known.mask) != (write.register, write.mask)) {
                self.writes.push(write.clone());
            }
        }
        before != (self.tracked, self.writes.len(), self.nops_in_a_row)
    }

    /// The wait for every write that is under way.
    pub fn pending(&self) -> Option<Need> {
        let mask = self.writes.iter().fold(u16::MAX, |all, write| all & write.mask);
        self.writes.first().map(|write| Need::AluWait { register: write.register, mask })
    }

    pub fn hazard(&self, facts: &Facts) -> Option<Hazard> {
        if self.writes.is_empty() {
            return None;
        }
        let reads = reads(facts);
        // The scalar ALU does wait for the vector ALU's results.
        let applies =
            |write: &&Write| reads.contains(write.register) && (write.mask == SALU_WRITES || is_vector(facts));
        let &Write { register, mask, inst, address } = self.writes.iter().find(applies)?;
        Some(Hazard::new(inst, address, Need::AluWait { register, mask }))
    }

    pub fn issue(&mut self, facts: &Facts, address: u64) {
        let inst = facts.inst;
        self.nops_in_a_row = if inst.op() == Op::DsNop { self.nops_in_a_row.saturating_add(1) } else { 0 };
        if self.nops_in_a_row >= self.nops_to_reset {
            self.tracked = RegSet::EMPTY;
        }
        if inst.op() == Op::SWaitcntDepctr {
            self.writes.retain(|write| !waits_for(&inst, write.mask));
        } else if matches!(inst.encoding(), Encoding::Smem | Encoding::Buffer | Encoding::Image) {
            self.writes.clear();
        }
        for register in reads(facts).iter() {
            if is_vector(facts) {
                self.tracked |=
                    [0, 1].into_iter().filter_map(|half| Reg::from_index(register.index() & !1 | half)).collect();
            } else if !self.is_conservative {
                self.writes.retain(|write| write.mask != valu_writes(register));
            }
        }
        if facts.is(SALU) || is_vector(facts) {
            for register in (facts.writes & self.tracked).iter() {
                let mask = if is_vector(facts) { valu_writes(register) } else { SALU_WRITES };
                // VCC has one state for both halves.
                let is_replaced = |old: &Write| match old.mask == mask {
                    true => old.register == register,
                    false => {
                        !self.is_conservative && (old.register == register || is_vcc(old.register) && is_vcc(register))
                    }
                };
                self.writes.retain(|old| !is_replaced(old));
                self.writes.push(Write { register, mask, inst, address });
            }
        }
    }
}

fn is_vector(facts: &Facts) -> bool {
    facts.is(VALU | WMMA)
}

/// The registers that an instruction reads, if the rule cares about its kind.
fn reads(facts: &Facts) -> RegSet {
    let inst = &facts.inst;
    let reads = match inst.op() {
        // A conditional move reads its destination only in the sense that it may keep it.
        Op::SCmovB32 | Op::SCmovB64 | Op::SCmovkI32 => facts.sources(),
        _ if facts.is(SALU) || is_vector(facts) || inst.class() == Class::Branch => facts.reads,
        _ => RegSet::EMPTY,
    };
    sgprs(reads) - Reg::M0.into()
}
