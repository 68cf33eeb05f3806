//! Emits the code that measures one memory access of a wave: the distinct cache lines that it touches, and the passes
//! that it takes through the banks of LDS.
//!
//! Both are scalar loops over a mask of lanes. Each iteration reads the first remaining lane's cache line or LDS word,
//! and removes every lane that shares it from the mask. The usual patterns in LDS have shortcuts, since that loop would
//! run once for each lane. `docs/reference/tools.md` states the model.

use wavetap_isa::{Access, Chip, Extension, Generation, Inst, Modifier, Op, Operand, Reg, Regs, Role, Space, Special};
use wavetap_rewrite::{Code, Label, Result};

use super::counting::Amount;
use super::{for_lanes, halves};

const MOV: [Op; 2] = [Op::SMovB32, Op::SMovB64];
const AND: [Op; 2] = [Op::SAndB32, Op::SAndB64];
const AND_NOT: [Op; 2] = [Op::SAndNot1B32, Op::SAndNot1B64];
const FIRST_LANE: [Op; 2] = [Op::SCtzI32B32, Op::SCtzI32B64];
const DIFFERS: [Op; 2] = [Op::SCmpLgU32, Op::SCmpLgU64];
const SHIFT_LEFT: [Op; 2] = [Op::SLshlB32, Op::SLshlB64];
const FIELD_MASK: [Op; 2] = [Op::SBfmB32, Op::SBfmB64];

const ZERO: Operand = Operand::Int(0);
const ONE: Operand = Operand::Int(1);
/// The width of an LDS bank in bytes. Scratch memory interleaves the lanes in units of the same size.
const WORD: u32 = 4;
/// The lanes among which DPP can shift values on every chip.
const DPP_ROW: u32 = 16;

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

/// The size of a line in the first-level cache that an access goes through.
fn line_bytes(chip: Chip, space: Space) -> u32 {
    let is_wide = chip.generation() > Generation::Gfx9 || chip.has_architected_flat_scratch();
    if is_wide && space != Space::Constant { 128 } else { 64 }
}

/// The banks that one wave can use at once.
fn banks(chip: Chip) -> u32 {
    if matches!(chip.version(), (9, 5, _)) { 64 } else { 32 }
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

    fn cache_lines(&mut self, inst: &Inst) -> Result<Reg> {
        let (isa, count, requests) = (self.code.isa(), self.code.sgprs(1)?.first, self.code.sgprs(1)?.first);
        let reach = self.scalar.first;
        self.code.op(Op::SMovB32, reach, &[Operand::constant(u32::from(self.access.bytes).saturating_sub(1))])?;
        self.code.op(Op::SMovB32, requests, &[ONE])?;
        match (self.access.space, inst.operand(Role::Base).and_then(Operand::regs).and_then(|it| it.iter().nth(1))) {
            (Space::Scratch, _) => self.interleave(reach, requests)?,
            // These chips reach scratch through a buffer whose resource says that it is swizzled.
            (Space::Buffer, Some(flags)) if isa.chip().generation() < Generation::Gfx11 => {
                let linear = self.code.label();
                self.code.test(Op::SBitcmp1B32, &[flags.into(), Operand::Int(31)])?;
                self.code.branch(Op::SCbranchScc0, linear)?;
                self.interleave(reach, requests)?;
                self.code.bind(linear);
            }
            _ => {}
        }

        let [left_first, left_last] = self.left;
        self.mask(MOV, left_first, &[isa.exec().into()])?;
        let apertures = (self.access.space == Space::Flat).then_some([Special::SharedBase, Special::PrivateBase]);
        for aperture in apertures.into_iter().flatten() {
            self.match_aperture(aperture)?;
            self.strike(left_first)?;
        }
        self.mask(MOV, left_last, &[left_first.into()])?;

        // An access can straddle two cache lines, so the lines of each lane's first and last byte are both counted. A
        // flat access needs its address again for the bank conflicts, so that is not overwritten.
        let first = if self.access.space == Space::Flat { self.code.vgprs(2)? } else { self.address };
        let (last, shift) = (self.vector, Operand::constant(line_bytes(isa.chip(), self.access.space).ilog2()));
        let sum = isa.build(Op::VMadU64U32).operand(Role::Dst, last).operand(Role::CarryOut, self.matches);
        self.code.build(sum.operand(Role::Src0, reach).operand(Role::Src1, ONE).operand(Role::Src2, self.address))?;
        self.code.op(Op::VLshrrevB64, last, &[shift, last.into()])?;
        self.code.op(Op::VLshrrevB64, first, &[shift, self.address.into()])?;

        self.code.op(Op::SMovB32, count, &[ZERO])?;
        let ends = [(first, left_first), (last, left_last)];
        for (index, (lines, left)) in ends.into_iter().enumerate() {
            self.while_any(left, |meter| {
                meter.code.op(Op::SAddU32, count, &[count.into(), requests.into()])?;
                meter.read_first(left, &halves(lines))?;
                ends[index..].iter().try_for_each(|&(lines, left)| {
                    meter.code.op(Op::VCmpEqU64, meter.matches, &[meter.scalar.into(), lines.into()])?;
                    meter.strike(left)
                })
            })?;
        }
        Ok(count)
    }

    /// Turns private offsets into offsets in scratch memory. Scratch is swizzled: it holds word 0 of every lane, then
    /// word 1 of every lane, and so on. An access of several words therefore makes a separate request for each.
    fn interleave(&mut self, reach: Reg, requests: Reg) -> Result<()> {
        let (lanes, low) = (self.code.isa().wave_size().lanes(), self.address.first);
        self.code.op(Op::VLshrrevB32, low, &[Operand::constant(WORD.ilog2()), low.into()])?;
        self.code.op(Op::VLshlrevB32, low, &[Operand::constant(lanes.ilog2()), low.into()])?;
        for op in [Op::VMbcntLoU32B32, Op::VMbcntHiU32B32].into_iter().take(lanes as usize / 32) {
            self.code.op(op, low, &[Operand::Int(-1), low.into()])?;
        }
        self.code.op(Op::VLshlrevB32, low, &[Operand::constant(WORD.ilog2()), low.into()])?;
        self.code.op(Op::SMovB32, reach, &[ZERO])?;
        self.code.op(Op::SMovB32, requests, &[Operand::constant(u32::from(self.access.bytes).div_ceil(WORD))])
    }

    fn bank_conflicts(&mut self) -> Result<Reg> {
        let (isa, extra) = (self.code.isa(), self.code.sgprs(1)?.first);
        let ([left, group], unserved) = (self.left, self.code.sgprs(isa.exec().count)?);
        // A wide access takes several adjacent banks, which then act as one, and fewer lanes go at once.
        let width = u32::from(self.access.bytes).next_power_of_two().max(WORD);
        let group_size = (banks(isa.chip()) * WORD / width).max(1);
        let [unit, bank] = halves(self.vector);
        self.code.op(Op::VLshrrevB32, unit, &[Operand::constant(width.ilog2()), self.address.first.into()])?;

        self.mask(MOV, left, &[isa.exec().into()])?;
        if self.access.space == Space::Flat {
            self.match_aperture(Special::SharedBase)?;
            self.mask(AND, left, &[left.into(), self.matches.into()])?;
        }
        let done = self.code.label();
        if (2..=2 * DPP_ROW).contains(&group_size) {
            self.count_if_strided(left, [unit, bank], group_size, extra, done)?;
        }
        self.code.op(Op::SMovB32, extra, &[ZERO])?;
        self.while_any(left, |meter| {
            meter.skip_plain_groups(left, [unit, bank], group_size, done)?;
            meter.code.op(Op::VAndB32, bank, &[Operand::constant(group_size - 1), unit.into()])?;
            meter.take_group(left, group, group_size)?;
            meter.code.op(Op::SSubU32, extra, &[extra.into(), ONE])?;
            meter.while_any(group, |meter| {
                // In one pass each bank gives one word, to all the lanes that want it.
                meter.code.op(Op::SAddU32, extra, &[extra.into(), ONE])?;
                meter.mask(MOV, unserved, &[group.into()])?;
                meter.while_any(unserved, |meter| {
                    meter.read_first(unserved, &[unit, bank])?;
                    for ((wanted, own), lanes) in
                        halves(meter.scalar).into_iter().zip([unit, bank]).zip([group, unserved])
                    {
                        meter.code.op(Op::VCmpEqU32, meter.matches, &[wanted.into(), own.into()])?;
                        meter.strike(lanes)?;
                    }
                    Ok(())
                })
            })
        })?;
        self.code.bind(done);
        Ok(extra)
    }

    /// If all lanes are `left`, and the words of each group of `size` lanes have one stride, puts the conflicts into
    /// `extra` and goes to `done`. Each bank is then asked for as many words as the stride and `size` have in common.
    fn count_if_strided(
        &mut self,
        left: Regs,
        [unit, step]: [Reg; 2],
        size: u32,
        extra: Reg,
        done: Label,
    ) -> Result<()> {
        /// `row_shr:1`
        const FROM_PREVIOUS_LANE: i32 = 0x111;
        let (isa, otherwise, stride, later_lanes) = (self.code.isa(), self.code.label(), self.lane, self.left[1]);
        self.code.test(for_lanes(isa, DIFFERS), &[left.into(), Operand::Int(-1)])?;
        self.code.branch(Op::SCbranchScc1, otherwise)?;
        let difference = isa
            .build(Op::VSubNcU32)
            .extension(Extension::Dpp16)
            .operand(Role::Dst, step)
            .operand(Role::Src0, unit)
            .operand(Role::Src1, unit);
        let dpp = [
            (Modifier::DppCtrl, FROM_PREVIOUS_LANE),
            (Modifier::RowMask, 15),
            (Modifier::BankMask, 15),
            (Modifier::BoundCtrl, 1),
        ];
        self.code.build(dpp.into_iter().fold(difference, |it, (modifier, value)| it.modifier(modifier, value)))?;
        self.code.op(Op::VReadlaneB32, stride, &[step.into(), ONE])?;
        self.code.op(Op::VCmpNeU32, self.matches, &[stride.into(), step.into()])?;
        let first_lanes = (0..32).step_by(size.min(DPP_ROW) as usize).fold(0u32, |mask, lane| mask | 1 << lane);
        later_lanes.iter().try_for_each(|half| self.code.op(Op::SMovB32, half, &[Operand::constant(!first_lanes)]))?;
        self.mask(AND, self.matches, &[self.matches.into(), later_lanes.into()])?;
        self.code.branch(Op::SCbranchScc1, otherwise)?;
        // The passes are a power of two, and this finds its exponent.
        self.code.op(Op::SCtzI32B32, extra, &[stride.into()])?;
        self.code.op(Op::SMinU32, extra, &[extra.into(), Operand::constant(size.ilog2())])?;
        if size > DPP_ROW {
            self.allow_for_second_row(unit, stride, extra, otherwise)?;
        }
        self.code.test(Op::SCmpEqU32, &[stride.into(), ZERO])?;
        self.code.op(Op::SCselectB32, extra, &[ZERO, extra.into()])?;
        self.code.op(Op::SBfmB32, extra, &[extra.into(), ZERO])?;
        self.code.op(Op::SMulI32, extra, &[extra.into(), Operand::constant(isa.wave_size().lanes() / size)])?;
        self.code.branch(Op::SBranch, done)?;
        self.code.bind(otherwise);
        Ok(())
    }

    /// For groups of two rows, each of which has the stride. The `exponent` of the passes holds if the second row
    /// continues the first. The passes are half as many if it repeats the first, or uses other banks.
    fn allow_for_second_row(&mut self, unit: Reg, stride: Reg, exponent: Reg, otherwise: Label) -> Result<()> {
        let ([distance, other], start, settled) = (halves(self.scalar), self.matches.first, self.code.label());
        for (first_lane, result) in (0..self.code.isa().wave_size().lanes()).step_by(32).zip([distance, other]) {
            self.code.op(Op::VReadlaneB32, start, &[unit.into(), Operand::constant(first_lane)])?;
            self.code.op(Op::VReadlaneB32, result, &[unit.into(), Operand::constant(first_lane + DPP_ROW)])?;
            self.code.op(Op::SSubU32, result, &[start.into(), result.into()])?;
            if result == other {
                self.code.test(Op::SCmpEqU32, &[distance.into(), other.into()])?;
                self.code.branch(Op::SCbranchScc0, otherwise)?;
            }
        }
        self.code.op(Op::SMulI32, other, &[stride.into(), Operand::constant(DPP_ROW)])?;
        self.code.test(Op::SCmpEqU32, &[distance.into(), other.into()])?;
        self.code.branch(Op::SCbranchScc1, settled)?;
        // A distance of zero has no lowest bit, for which this gives -1.
        self.code.op(Op::SCtzI32B32, other, &[distance.into()])?;
        self.code.test(Op::SCmpLtI32, &[other.into(), exponent.into()])?;
        self.code.branch(Op::SCbranchScc0, otherwise)?;
        self.code.op(Op::SSubU32, exponent, &[exponent.into(), ONE])?;
        self.code.op(Op::SMaxI32, exponent, &[exponent.into(), ZERO])?;
        self.code.bind(settled);
        Ok(())
    }

    /// Removes groups of `size` lanes from the front of `left` while they plainly have no conflict, and goes to `done` if
    /// that leaves none. They have none if their words all lie within one row of banks from the first lane's word on.
    fn skip_plain_groups(&mut self, left: Regs, [unit, distance]: [Reg; 2], size: u32, done: Label) -> Result<()> {
        let (again, stop, [first, next]) = (self.code.label(), self.code.label(), halves(self.scalar));
        self.code.bind(again);
        self.mask(FIRST_LANE, self.lane, &[left.into()])?;
        self.code.op(Op::VReadlaneB32, first, &[unit.into(), self.lane.into()])?;
        self.code.op(Op::VSubNcU32, distance, &[unit.into(), first.into()])?;
        self.code.op(Op::VCmpLeU32, self.matches, &[Operand::constant(size), distance.into()])?;
        self.mask(AND, self.matches, &[self.matches.into(), left.into()])?;
        self.code.branch(Op::SCbranchScc0, done)?;
        // The groups before that of the first lane which is too far away are plain.
        self.mask(FIRST_LANE, next, &[self.matches.into()])?;
        self.code.op(Op::SAndNot1B32, next, &[next.into(), Operand::constant(size - 1)])?;
        self.code.test(Op::SCmpGtU32, &[next.into(), self.lane.into()])?;
        self.code.branch(Op::SCbranchScc0, stop)?;
        self.mask(SHIFT_LEFT, self.matches, &[Operand::Int(-1), next.into()])?;
        self.mask(AND, left, &[left.into(), self.matches.into()])?;
        self.code.branch(Op::SBranch, again)?;
        self.code.bind(stop);
        Ok(())
    }

    /// Takes the next group of lanes that LDS serves together: the first aligned block of `size` lanes that has any in
    /// `left`. Those lanes move from `left` to `group`.
    fn take_group(&mut self, left: Regs, group: Regs, size: u32) -> Result<()> {
        if size < self.code.isa().wave_size().lanes() {
            self.mask(FIRST_LANE, self.lane, &[left.into()])?;
            self.code.op(Op::SAndNot1B32, self.lane, &[self.lane.into(), Operand::constant(size - 1)])?;
            self.mask(FIELD_MASK, group, &[Operand::constant(size), self.lane.into()])?;
            self.mask(AND, group, &[group.into(), left.into()])?;
        } else {
            self.mask(MOV, group, &[left.into()])?;
        }
        self.mask(AND_NOT, left, &[left.into(), group.into()])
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
