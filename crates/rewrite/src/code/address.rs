//! Computes the address that a memory instruction accesses.

use wavetap_isa::{Generation, Inst, Modifier, Op, Operand, Reg, Regs, Role, Space};

use super::{Code, InstTemplate};
use crate::registers::nth;
use crate::{Error, Result};

/// Gives the register that holds what another one held before the instruction.
pub(crate) type Earlier<'a> = &'a dyn Fn(Reg) -> Reg;

/// A 64-bit sum in VGPRs.
#[derive(Clone, Copy)]
struct Sum {
    low: Reg,
    high: Reg,
    carry: Regs,
    term: Reg,
}

impl Code<'_> {
    /// Computes the address that each lane of the instruction accesses into a new pair of VGPRs.
    ///
    /// For LDS and scratch that is the offset within them. `nth` is 1 for the second address of an LDS operation that
    /// has two, and otherwise 0. The code must stand before the instruction.
    pub fn access_address(&mut self, nth: u8) -> Result<Regs> {
        self.address_from(nth, &|reg| reg)
    }

    pub(crate) fn address_from(&mut self, which: u8, earlier: Earlier<'_>) -> Result<Regs> {
        let inst = self.inst;
        let access = inst.memory().filter(|access| access.space != Space::Image && which < access.addresses);
        let access = access.ok_or_else(|| Error::Invalid(format!("`{inst}` has no address")))?;
        let part = |role, index: u8| match inst.operand(role)? {
            Operand::Regs(regs) => (index < regs.count).then(|| earlier(nth(regs, index)).into()),
            Operand::Null => None,
            constant => (index == 0).then_some(constant),
        };
        let pair = self.vgprs(2)?;
        let (low, high) = (nth(pair, 0), nth(pair, 1));
        let offset = match access.addresses {
            1 => inst.modifier(Modifier::Offset),
            _ => pair_offset(&inst, which, access.bytes),
        };
        let by_lane = inst.op().name().contains("addtid");
        if matches!(access.space, Space::Lds | Space::Gds | Space::Scratch) {
            self.mov(low, Operand::constant(offset as u32))?;
            self.mov(high, Operand::Int(0))?;
            let mut terms: Vec<Operand> = [part(Role::Addr, 0), part(Role::Base, 0)].into_iter().flatten().collect();
            if by_lane {
                terms.push(self.lane_times_four()?.into());
            }
            if access.space != Space::Scratch && inst.operand(Role::Addr).is_none() {
                let base = self.vgprs(1)?.first;
                self.op(Op::VBfeU32, base, &[earlier(Reg::M0).into(), Operand::Int(0), Operand::Int(16)])?;
                terms.push(base.into());
            }
            terms.into_iter().try_for_each(|term| self.op(Op::VAddNcU32, low, &[term, low.into()]))?;
            return Ok(pair);
        }

        let has_resource = part(Role::Base, 2).is_some();
        let (role, per_lane) = match part(Role::Base, 0) {
            Some(_) => (Role::Base, part(Role::Addr, 0)),
            None => (Role::Addr, None),
        };
        self.mov(low, part(role, 0).unwrap_or(Operand::Int(0)))?;
        self.mov(high, part(role, 1).unwrap_or(Operand::Int(0)))?;
        if !has_resource && offset == 0 && per_lane.or(part(Role::SOffset, 0)).is_none() && !by_lane {
            return Ok(pair);
        }
        let sum = Sum { low, high, carry: self.sgprs(self.isa().exec().count)?, term: self.vgprs(1)?.first };
        if has_resource {
            self.buffer_address(&sum, &part)?;
        } else {
            let per_lane = if by_lane { Some(self.lane_times_four()?.into()) } else { per_lane };
            [per_lane, part(Role::SOffset, 0)].into_iter().flatten().try_for_each(|it| self.add(&sum, it, 0))?;
        }
        if offset != 0 {
            self.add(&sum, Operand::constant(offset as u32), (offset >> 31) as i8)?;
        }
        Ok(pair)
    }

    /// Turns the first two words of a buffer resource in `sum` into the address, apart from the immediate offset.
    ///
    /// Compilers swizzle only scratch. There the result is the offset in the lane's own memory, as for the other
    /// scratch instructions.
    fn buffer_address(&mut self, sum: &Sum, part: &dyn Fn(Role, u8) -> Option<Operand>) -> Result<()> {
        let (inst, Sum { low, high, term, .. }) = (self.inst, *sum);
        let indexed = inst.modifier(Modifier::Idxen) != 0;
        let (word, scalar_offset) = (self.sgprs(1)?.first, part(Role::SOffset, 0));
        self.mov(word, part(Role::Base, 1).unwrap_or(Operand::Int(0)))?;
        self.op(Op::VBfeU32, high, &[high.into(), Operand::Int(0), Operand::Int(16)])?;
        if let Some(index) = part(Role::Addr, 0).filter(|_| indexed) {
            self.op(Op::VBfeU32, term, &[word.into(), Operand::Int(16), Operand::Int(14)])?;
            let record = InstTemplate::new(Op::VMadU64U32, &[index, term.into(), Regs::new(low, 2).into()]);
            let total = self.vgprs(2)?;
            self.emit(record.with(Role::Dst, total).with(Role::CarryOut, sum.carry))?;
            self.move_all(vec![(low, nth(total, 0).into()), (high, nth(total, 1).into())])?;
        }
        scalar_offset.map_or(Ok(()), |offset| self.add(sum, offset, 0))?;
        if self.isa().chip().generation() < Generation::Gfx11
            && inst.memory().is_some_and(|it| it.space == Space::Buffer)
        {
            let (plain, lanes) = (self.label(), Operand::Int(self.isa().wave_size().lanes().ilog2() as i8));
            self.test(Op::SBitcmp1B32, &[word.into(), Operand::Int(31)])?;
            self.branch(Op::SCbranchScc0, plain)?;
            self.op(Op::VLshrrevB32, low, &[lanes, scalar_offset.unwrap_or(Operand::Int(0))])?;
            self.mov(high, Operand::Int(0))?;
            self.bind(plain);
        }
        let per_lane = part(Role::Addr, indexed.into()).filter(|_| inst.modifier(Modifier::Offen) != 0);
        per_lane.map_or(Ok(()), |offset| self.add(sum, offset, 0))
    }

    fn add(&mut self, sum: &Sum, low: Operand, high: i8) -> Result<()> {
        // The long encodings of gfx9 take no literal.
        let low = if let Operand::Literal(_) = low { self.mov(sum.term, low).map(|()| sum.term.into())? } else { low };
        let first = InstTemplate::new(Op::VAddCoU32, &[low, sum.low.into()]);
        self.emit(first.with(Role::Dst, sum.low).with(Role::CarryOut, sum.carry))?;
        let second = InstTemplate::new(Op::VAddCoCiU32, &[Operand::Int(high), sum.high.into(), sum.carry.into()]);
        self.emit(second.with(Role::Dst, sum.high).with(Role::CarryOut, sum.carry))
    }

    fn lane_times_four(&mut self) -> Result<Reg> {
        let lane = self.vgprs(1)?.first;
        self.op(Op::VMbcntLoU32B32, lane, &[Operand::Int(-1), Operand::Int(0)])?;
        self.op(Op::VMbcntHiU32B32, lane, &[Operand::Int(-1), lane.into()])?;
        self.op(Op::VLshlrevB32, lane, &[Operand::Int(2), lane.into()])?;
        Ok(lane)
    }
}

/// The byte offset of one address of an LDS operation that has two.
fn pair_offset(inst: &Inst, which: u8, bytes: u16) -> i32 {
    let stride = if inst.op().name().contains("stride64") { 64 } else { 1 };
    inst.modifier([Modifier::Offset0, Modifier::Offset1][usize::from(which)]) * i32::from(bytes) * stride
}
