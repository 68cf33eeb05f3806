//! Counts the distinct cache lines of an access.

use wavetap_isa::{Chip, Generation, Inst, Op, Operand, Reg, Role, Space, Special};
use wavetap_rewrite::Result;

use super::{MOV, Meter, ONE, WORD, ZERO};
use crate::device::halves;

/// The size of a line in the first-level cache that an access goes through.
fn line_bytes(chip: Chip, space: Space) -> u32 {
    let is_wide = chip.generation() > Generation::Gfx9 || chip.has_architected_flat_scratch();
    if is_wide && space != Space::Constant { 128 } else { 64 }
}

impl Meter<'_, '_> {
    pub(super) fn cache_lines(&mut self, inst: &Inst) -> Result<Reg> {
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
}
