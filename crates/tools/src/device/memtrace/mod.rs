//! Emits the code that measures one memory access of a wave: the distinct cache lines that it touches, and the passes
//! that it takes through the banks of LDS.
//!
//! Both are scalar loops over a mask of lanes. Each iteration reads the first remaining lane's cache line or LDS word,
//! and removes every lane that shares it from the mask. The usual patterns in LDS have shortcuts, since that loop would
//! run once for each lane. `docs/reference/tools.md` states the model.

mod bank_conflicts;
mod cache_lines;

use wavetap_isa::{Access, Inst, Op, Operand, Reg, Regs, Space, Special};
use wavetap_rewrite::{Code, Result};

use super::counting::Amount;
use super::{for_lanes, halves};

const MOV: [Op; 2] = [Op::SMovB32, Op::SMovB64];
const AND_NOT: [Op; 2] = [Op::SAndNot1B32, Op::SAndNot1B64];
const FIRST_LANE: [Op; 2] = [Op::SCtzI32B32, Op::SCtzI32B64];
const DIFFERS: [Op; 2] = [Op::SCmpLgU32, Op::SCmpLgU64];

const ZERO: Operand = Operand::Int(0);
const ONE: Operand = Operand::Int(1);
/// The width of an LDS bank in bytes. Scratch memory interleaves the lanes in units of the same size.
const WORD: u32 = 4;

/// What can be measured of an instruction.
pub(crate) struct Measures {
    pub cache_lines: bool,
    pub bank_conflicts: bool,
}

impl Measures {
    pub fn of(inst: &Inst) -> Self {
        let space = inst.memory().map(|access| access.space);
        Self {
            cache_lines: !matches!(space, None | Some(Space::Lds | Space::Gds | Space::Image)),
            bank_conflicts: matches!(space, Some(Space::Lds | Space::Flat)),
        }
    }
}

/// Emits code that measures `inst`. Returns the amounts to add to its counters of cache lines and bank conflicts.
pub(crate) fn measure(code: &mut Code<'_>, inst: &Inst) -> Result<[Amount; 2]> {
    let (measures, mut amounts) = (Measures::of(inst), [Amount::Nothing; 2]);
    let Some(access) = inst.memory().filter(|_| measures.cache_lines || measures.bank_conflicts) else {
        return Ok(amounts);
    };
    let mut meter = Meter::new(code, access)?;
    if measures.cache_lines {
        amounts[0] = Amount::Sgpr(meter.cache_lines(inst)?);
    }
    if measures.bank_conflicts {
        amounts[1] = Amount::Sgpr(meter.bank_conflicts()?);
    }
    Ok(amounts)
}

struct Meter<'a, 'k> {
    code: &'a mut Code<'k>,
    access: Access,
    address: Regs,
    /// A pair of VGPRs, and a pair of SGPRs, to compute in.
    vector: Regs,
    scalar: Regs,
    lane: Reg,
    /// Lane masks: the result of a comparison, and lanes that are left to look at.
    matches: Regs,
    left: [Regs; 2],
}

impl<'a, 'k> Meter<'a, 'k> {
    fn new(code: &'a mut Code<'k>, access: Access) -> Result<Self> {
        let mask = code.isa().exec().count;
        Ok(Self {
            access,
            address: code.access_address(0)?,
            vector: code.vgprs(2)?,
            scalar: code.sgprs(2)?,
            matches: code.sgprs(mask)?,
            left: [code.sgprs(mask)?, code.sgprs(mask)?],
            lane: code.sgprs(1)?.first,
            code,
        })
    }

    /// Repeats `body` until it has emptied `lanes`.
    fn while_any(&mut self, lanes: Regs, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (again, test) = (self.code.label(), self.code.label());
        self.code.branch(Op::SBranch, test)?;
        self.code.bind(again);
        body(self)?;
        self.code.bind(test);
        self.code.test(for_lanes(self.code.isa(), DIFFERS), &[lanes.into(), ZERO])?;
        self.code.branch(Op::SCbranchScc1, again)
    }

    /// Copies the values that the first of `lanes` holds in `vectors` to the pair of scalar registers.
    fn read_first(&mut self, lanes: Regs, vectors: &[Reg; 2]) -> Result<()> {
        self.mask(FIRST_LANE, self.lane, &[lanes.into()])?;
        let mut pairs = halves(self.scalar).into_iter().zip(vectors);
        pairs.try_for_each(|(scalar, &vector)| {
            self.code.op(Op::VReadlaneB32, scalar, &[vector.into(), self.lane.into()])
        })
    }

    /// Finds the lanes whose flat address lies in an aperture.
    fn match_aperture(&mut self, aperture: Special) -> Result<()> {
        let base = self.code.sgprs(2)?;
        self.code.op(Op::SMovB64, base, &[Operand::Special(aperture)])?;
        self.code.op(Op::VCmpEqU32, self.matches, &[halves(base)[1].into(), halves(self.address)[1].into()])
    }

    /// Removes the lanes that matched from `lanes`.
    fn strike(&mut self, lanes: Regs) -> Result<()> {
        self.mask(AND_NOT, lanes, &[lanes.into(), self.matches.into()])
    }

    fn mask(&mut self, forms: [Op; 2], result: impl Into<Operand>, sources: &[Operand]) -> Result<()> {
        self.code.op(for_lanes(self.code.isa(), forms), result, sources)
    }
}
