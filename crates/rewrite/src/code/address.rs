//! Computes the address that a memory instruction accesses.

use wavetap_isa::{AddressBase, AddressForm, Class, Generation, LaneAddress, Op, Operand, Reg, Regs, Role, Space};

use super::{Code, InstTemplate};
use crate::error::{Error, Result};
use crate::registers::nth;

/// Maps a register to the one that holds its value from before the instruction. Code that runs after the instruction
/// needs this, because the instruction may have overwritten its own address operands.
pub(crate) type Earlier<'a> = &'a dyn Fn(Reg) -> Reg;

/// A 64-bit running sum in two VGPRs, with temporary registers for the carry and for the term that is being added.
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
    /// For LDS, GDS and vector accesses to scratch, the result is an offset within that memory. For all other accesses,
    /// including the scalar `s_scratch_*`, it is a full 64-bit address. `nth` is 1 for the second address of an LDS
    /// operation that has two, and otherwise 0. The code must be inserted before the instruction.
    pub fn access_address(&mut self, nth: u8) -> Result<Regs> {
        self.address_from(nth, &|reg| reg)
    }

    pub(crate) fn address_from(&mut self, which: u8, earlier: Earlier<'_>) -> Result<Regs> {
        let inst = self.inst;
        let Some((access, form)) = inst.memory().zip(inst.address(which)) else {
            return Err(Error::Invalid(format!("`{inst}` has no address")));
        };
        let pair = self.vgprs(2)?;
        let is_local = matches!(access.space, Space::Lds | Space::Gds | Space::Scratch);
        // `s_scratch_*` takes a full 64-bit base address from SGPRs, so it is computed like a global access.
        if is_local && inst.class() != Class::ScalarMemory {
            self.local_offset(pair, form, earlier)?;
        } else {
            self.global_address(pair, form, earlier)?;
        }
        Ok(pair)
    }

    /// Computes an offset into LDS or scratch, which has 32 bits.
    fn local_offset(&mut self, pair: Regs, form: AddressForm, earlier: Earlier<'_>) -> Result<()> {
        let low = nth(pair, 0);
        self.mov(low, Operand::constant(form.offset as u32))?;
        self.mov(nth(pair, 1), Operand::Int(0))?;
        let lane = self.lane_offset(form.lane, earlier)?;
        let base = match form.base {
            AddressBase::Scalar(regs) => Some(earlier(regs.first)),
            AddressBase::M0 { bits } => Some(self.low_bits(earlier(Reg::M0), bits)?),
            AddressBase::None | AddressBase::Resource(_) => None,
        };
        [lane, base].into_iter().flatten().try_for_each(|term| self.op(Op::VAddNcU32, low, &[term.into(), low.into()]))
    }

    fn global_address(&mut self, pair: Regs, form: AddressForm, earlier: Earlier<'_>) -> Result<()> {
        let start = match (form.base, form.lane) {
            (AddressBase::Scalar(regs) | AddressBase::Resource(Some(regs)), _) | (_, LaneAddress::Pointer(regs)) => {
                [0, 1].map(|dword| earlier(nth(regs, dword)).into())
            }
            _ => [Operand::Int(0); 2],
        };
        let (low, high) = (nth(pair, 0), nth(pair, 1));
        self.mov(low, start[0])?;
        self.mov(high, start[1])?;
        let has_resource = matches!(form.base, AddressBase::Resource(_));
        let has_lane_offset = !matches!(form.lane, LaneAddress::None | LaneAddress::Pointer(_));
        if !has_resource && !has_lane_offset && form.scalar_offset.is_none() && form.offset == 0 {
            return Ok(());
        }

        let sum = Sum { low, high, carry: self.sgprs(self.isa().exec().count)?, term: self.vgprs(1)?.first };
        let scalar_offset = self.scalar_offset(form, earlier)?;
        if has_resource {
            self.buffer_address(&sum, start[1], form.index.map(earlier), scalar_offset)?;
        } else if let Some(offset) = scalar_offset {
            self.add(&sum, offset, 0)?;
        }
        if let Some(offset) = self.lane_offset(form.lane, earlier)? {
            self.add(&sum, offset.into(), 0)?;
        }
        if form.offset != 0 {
            self.add(&sum, Operand::constant(form.offset as u32), (form.offset >> 31) as i8)?;
        }
        Ok(())
    }

    /// The VGPR with each lane's own offset in bytes, if the address has one.
    fn lane_offset(&mut self, lane: LaneAddress, earlier: Earlier<'_>) -> Result<Option<Reg>> {
        Ok(Some(match lane {
            LaneAddress::None | LaneAddress::Pointer(_) => return Ok(None),
            LaneAddress::Offset { register, bits: 32, scale: 1 } => earlier(register),
            LaneAddress::Offset { register, bits, scale: 1 } => self.low_bits(earlier(register), bits)?,
            LaneAddress::Offset { .. } => {
                return Err(Error::Unsupported("addresses with a scaled offset are not supported".into()));
            }
            LaneAddress::LaneId { stride } => self.lane_times(stride)?,
        }))
    }

    /// The offset in bytes that all lanes share, if the address has one.
    fn scalar_offset(&mut self, form: AddressForm, earlier: Earlier<'_>) -> Result<Option<Operand>> {
        let Some(units) = form.scalar_offset else { return Ok(None) };
        let units = units.regs().map_or(units, |regs| earlier(regs.first).into());
        if form.scalar_scale == 1 {
            return Ok(Some(units));
        }
        let bytes = self.vgprs(1)?.first;
        self.op(Op::VMulLoU32, bytes, &[units, Operand::constant(form.scalar_scale.into())])?;
        Ok(Some(bytes.into()))
    }

    /// Turns the first two words of a buffer resource in `sum` into the address of the record, plus the scalar offset.
    ///
    /// Compilers swizzle only scratch. There the result is the offset in the lane's own memory, as for the other
    /// scratch instructions.
    fn buffer_address(
        &mut self,
        sum: &Sum,
        second_word: Operand,
        index: Option<Reg>,
        scalar_offset: Option<Operand>,
    ) -> Result<()> {
        let (inst, Sum { low, high, term, .. }) = (self.inst, *sum);
        let word = self.sgprs(1)?.first;
        self.mov(word, second_word)?;
        self.op(Op::VBfeU32, high, &[high.into(), Operand::Int(0), Operand::Int(16)])?;
        if let Some(index) = index {
            self.op(Op::VBfeU32, term, &[word.into(), Operand::Int(16), Operand::Int(14)])?;
            let record = InstTemplate::new(Op::VMadU64U32, &[index.into(), term.into(), Regs::new(low, 2).into()]);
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
        Ok(())
    }

    fn add(&mut self, sum: &Sum, low: Operand, high: i8) -> Result<()> {
        // The long encodings of gfx9 take no literal.
        let low = if let Operand::Literal(_) = low { self.mov(sum.term, low).map(|()| sum.term.into())? } else { low };
        let first = InstTemplate::new(Op::VAddCoU32, &[low, sum.low.into()]);
        self.emit(first.with(Role::Dst, sum.low).with(Role::CarryOut, sum.carry))?;
        let second = InstTemplate::new(Op::VAddCoCiU32, &[Operand::Int(high), sum.high.into(), sum.carry.into()]);
        self.emit(second.with(Role::Dst, sum.high).with(Role::CarryOut, sum.carry))
    }

    fn low_bits(&mut self, register: Reg, bits: u8) -> Result<Reg> {
        let result = self.vgprs(1)?.first;
        self.op(Op::VBfeU32, result, &[register.into(), Operand::Int(0), Operand::constant(bits.into())])?;
        Ok(result)
    }

    fn lane_times(&mut self, stride: u8) -> Result<Reg> {
        let lane = self.vgprs(1)?.first;
        self.op(Op::VMbcntLoU32B32, lane, &[Operand::Int(-1), Operand::Int(0)])?;
        self.op(Op::VMbcntHiU32B32, lane, &[Operand::Int(-1), lane.into()])?;
        self.op(Op::VMulU32U24, lane, &[Operand::constant(stride.into()), lane.into()])?;
        Ok(lane)
    }
}
