//! Counts the extra passes that an access takes through the banks of LDS.

use wavetap_isa::{Chip, Extension, Modifier, Op, Operand, Reg, Regs, Role, Space, Special};
use wavetap_rewrite::{Label, Result};

use super::{AND_NOT, DIFFERS, FIRST_LANE, MOV, Meter, ONE, WORD, ZERO};
use crate::device::{for_lanes, halves};

const AND: [Op; 2] = [Op::SAndB32, Op::SAndB64];
const SHIFT_LEFT: [Op; 2] = [Op::SLshlB32, Op::SLshlB64];
const FIELD_MASK: [Op; 2] = [Op::SBfmB32, Op::SBfmB64];

/// The lanes among which DPP can shift values on every chip.
const DPP_ROW: u32 = 16;

/// The banks that one wave can use at once.
fn banks(chip: Chip) -> u32 {
    if matches!(chip.version(), (9, 5, _)) { 64 } else { 32 }
}

impl Meter<'_, '_> {
    pub(super) fn bank_conflicts(&mut self) -> Result<Reg> {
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
}
