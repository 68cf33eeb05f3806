//! Computes hidden arguments for a probe, in a kernel that the runtime does not give them to.

use wavetap_isa::{Counter, Generation, Op, Operand, Reg, Regs, Role};

use super::{Code, SCRATCH_BASE};
use crate::error::Result;
use crate::registers::nth;

impl Code<'_> {
    /// Derives the hidden arguments that describe the grid from the dispatch packet, for a kernel that gets none, and
    /// returns their address. They are the lanes of one slot, which are consecutive in memory. All lanes must be
    /// active.
    pub(super) fn make_hidden_arguments(&mut self, packet: Regs, base: Option<Reg>) -> Result<Regs> {
        const GRID_DIMS_WORD: usize = 16;
        let (fields, block) = (self.sgprs(6)?, self.vgprs(1)?.first);
        let [header, size_xy, size_z, grid @ ..]: [Reg; 6] = std::array::from_fn(|index| nth(fields, index as u8));
        (0..3)
            .try_for_each(|pair| self.scalar_load(Regs::new(nth(fields, 2 * pair), 2), packet, 8 * u32::from(pair)))?;
        let (size, counts) = (self.sgprs(1)?.first, self.sgprs(3)?);
        let temporaries = (self.sgprs(2)?, self.vgprs(1)?.first);
        for (axis, (word, shift)) in [(size_xy, 0), (size_xy, 16), (size_z, 0)].into_iter().enumerate() {
            self.op(Op::SBfeU32, size, &[word.into(), Operand::constant(16 << 16 | shift)])?;
            self.divide(nth(counts, axis as u8), grid[axis], size, temporaries)?;
        }
        // After the counts come three sizes and three remainders of 16 bits each.
        self.op(Op::SPackLlB32B16, size_z, &[size_z.into(), grid[0].into()])?;
        self.op(Op::SPackLlB32B16, grid[1], &[grid[1].into(), grid[2].into()])?;
        self.op(Op::SBfeU32, header, &[header.into(), Operand::constant(2 << 16 | 16)])?;
        self.mov(block, Operand::Int(0))?;
        for (lane, word) in
            counts.iter().chain([size_xy, size_z, grid[1]]).enumerate().chain([(GRID_DIMS_WORD, header)])
        {
            self.op(Op::VWritelaneB32, block, &[word.into(), Operand::Int(lane as i8)])?;
        }
        let slot = self.kernel.frame.implicit_arguments.hidden_block();
        self.store_slots(block.into(), slot, base)?;
        // The scalar cache may still hold the arguments of the last wave that had this scratch.
        self.wait(Counter::Store)?;
        self.test(Op::SDcacheInv, &[])?;
        self.wait(Counter::Km)?;

        let address = temporaries.0;
        if self.isa().chip().generation() == Generation::Gfx9 {
            self.op(Op::SMovB64, address, &[Regs::FLAT_SCRATCH.into()])?;
        } else {
            for (half, field) in address.iter().zip(SCRATCH_BASE) {
                self.build(self.isa().build(Op::SGetregB32).operand(Role::Dst, half).operand(Role::Imm, field))?;
            }
        }
        self.add_to_pair(address, address, Operand::constant(self.kernel.frame.linear_offset(slot)))?;
        Ok(address)
    }

    /// Divides `value` by `divisor`, and leaves the remainder in `value`.
    ///
    /// A float reciprocal that errs low is refined by one Newton step, after which the quotient is at most 2 short.
    fn divide(&mut self, quotient: Reg, value: Reg, divisor: Reg, (pair, float): (Regs, Reg)) -> Result<()> {
        const NEARLY_2_TO_32: Operand = Operand::Literal(0x4f7f_fffe);
        let (inverse, term) = (nth(pair, 0), nth(pair, 1));
        self.op(Op::VCvtF32U32, float, &[divisor.into()])?;
        self.op(Op::VRcpIflagF32, float, &[float.into()])?;
        self.op(Op::VMulF32, float, &[NEARLY_2_TO_32, float.into()])?;
        self.op(Op::VCvtU32F32, float, &[float.into()])?;
        self.mov(inverse, float)?;
        self.op(Op::SSubU32, term, &[Operand::Int(0), divisor.into()])?;
        let steps = [
            (Op::SMulI32, term, term, inverse),
            (Op::SMulHiU32, term, term, inverse),
            (Op::SAddU32, inverse, inverse, term),
            (Op::SMulHiU32, quotient, value, inverse),
            (Op::SMulI32, term, quotient, divisor),
            (Op::SSubU32, value, value, term),
        ];
        steps
            .into_iter()
            .try_for_each(|(op, result, left, right)| self.op(op, result, &[left.into(), right.into()]))?;
        for _ in 0..2 {
            self.test(Op::SCmpGeU32, &[value.into(), divisor.into()])?;
            self.op(Op::SCselectB32, term, &[divisor.into(), Operand::Int(0)])?;
            self.op(Op::SAddcU32, quotient, &[quotient.into(), Operand::Int(0)])?;
            self.op(Op::SSubU32, value, &[value.into(), term.into()])?;
        }
        Ok(())
    }
}
