//! gfx12's rule on SGPRs. Once the vector ALU has read a register of an aligned pair, a new value in that pair
//! may be read only after an `s_wait_alu`.

use super::facts::kind::{SALU, VALU, WMMA};
use super::facts::{Facts, sgprs};
use super::{Hazard, Need, immediate};
use crate::{Class, Encoding, Generation, Inst, Isa, Op, Reg, RegSet, Regs};

/// The masks of `s_wait_alu` that wait for each kind of write: the bits of the one counter are zero.
const SALU_WRITES: u16 = 0xfffe;
const VALU_WRITES_VCC: u16 = 0xfffd;
const VALU_WRITES_SGPR: u16 = 0xf1ff;

#[derive(Clone, Debug)]
pub(super) struct ScalarPairs {
    /// The registers for which the rule holds.
    armed: RegSet,
    writes: Vec<Write>,
    /// This many `ds_nop` in a row lift the rule.
    pub nops_to_disarm: u8,
    nops_in_a_row: u8,
}

/// A write to an armed register that nothing has waited for.
#[derive(Clone, Debug)]
struct Write {
    register: Reg,
    mask: u16,
    inst: Inst,
    address: u64,
}

impl ScalarPairs {
    /// `None` where the chip has no such rule.
    pub fn new(isa: Isa) -> Option<Self> {
        let applies = isa.chip().generation() == Generation::Gfx12 && !isa.chip().is_gfx125x();
        let nops_to_disarm = (isa.wave_size().lanes() / 8) as u8;
        applies.then(|| Self { armed: RegSet::EMPTY, writes: Vec::new(), nops_to_disarm, nops_in_a_row: 0 })
    }

    pub fn all_armed(self) -> Self {
        Self {
            armed: RegSet::from_iter([Regs::new(Reg::Sgpr(0), 106), Regs::new(Reg::Ttmp(0), 16), Regs::VCC]),
            ..self
        }
    }

    /// The mask that waits for every write under way.
    pub fn pending(&self) -> Option<u16> {
        self.writes.iter().map(|write| write.mask).reduce(|all, mask| all & mask)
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
        Some(Hazard { earlier: inst, address, need: Need::AluWait { register, mask } })
    }

    pub fn issue(&mut self, facts: &Facts, address: u64) {
        let inst = facts.inst;
        self.nops_in_a_row = if inst.op() == Op::DsNop { self.nops_in_a_row.saturating_add(1) } else { 0 };
        if self.nops_in_a_row >= self.nops_to_disarm {
            self.armed = RegSet::EMPTY;
        }
        if inst.op() == Op::SWaitcntDepctr {
            self.writes.retain(|write| immediate(&inst) as u16 & !write.mask != 0);
        } else if matches!(inst.encoding(), Encoding::Smem | Encoding::Buffer | Encoding::Image) {
            self.writes.clear();
        }
        for register in reads(facts).iter() {
            if is_vector(facts) {
                self.armed |=
                    [0, 1].into_iter().filter_map(|half| Reg::from_index(register.index() & !1 | half)).collect();
            } else {
                self.writes.retain(|write| write.mask != vector_write_mask(register));
            }
        }
        if facts.is(SALU) || is_vector(facts) {
            for register in (facts.writes & self.armed).iter() {
                let mask = if is_vector(facts) { vector_write_mask(register) } else { SALU_WRITES };
                // VCC has one state for both halves.
                self.writes.retain(|old| {
                    old.register != register && !(is_vcc(old.register) && is_vcc(register) && old.mask != mask)
                });
                self.writes.push(Write { register, mask, inst, address });
            }
        }
    }
}

fn is_vector(facts: &Facts) -> bool {
    facts.is(VALU | WMMA)
}

fn is_vcc(register: Reg) -> bool {
    matches!(register, Reg::VccLo | Reg::VccHi)
}

fn vector_write_mask(register: Reg) -> u16 {
    if is_vcc(register) { VALU_WRITES_VCC } else { VALU_WRITES_SGPR }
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
