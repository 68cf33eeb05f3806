//! What the calling convention passes to every function besides its arguments.
//!
//! A kernel may never have asked for these values, and drops them once it is done with them. So the prologue stores
//! those that a probe reads in the frame, and each call loads them from there.

use wavetap_isa::{Counter, Generation, Op, Operand, Reg, RegSet, Regs, Role};
use wavetap_object::ArgumentKind;

use super::{Kernel, Slot};
use crate::Result;
use crate::code::{Code, hardware_register};
use crate::registers::{nth, set};

/// The hardware registers that hold the wave's scratch address from gfx10 on.
pub(super) const SCRATCH_BASE: [Operand; 2] = [hardware_register(20, 0, 32), hardware_register(21, 0, 32)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Implicit {
    ScratchResource,
    Dispatch,
    Queue,
    HiddenArguments,
    DispatchId,
    WorkgroupX,
    WorkgroupY,
    WorkgroupZ,
    WorkItem,
}

impl Implicit {
    const ALL: [Self; 9] = [
        Self::ScratchResource,
        Self::Dispatch,
        Self::Queue,
        Self::HiddenArguments,
        Self::DispatchId,
        Self::WorkgroupX,
        Self::WorkgroupY,
        Self::WorkgroupZ,
        Self::WorkItem,
    ];

    /// Where a callee expects it.
    pub fn registers(self) -> Regs {
        let (first, count) = match self {
            Self::ScratchResource => (0, 4),
            Self::Dispatch => (4, 2),
            Self::Queue => (6, 2),
            Self::HiddenArguments => (8, 2),
            Self::DispatchId => (10, 2),
            Self::WorkgroupX => (12, 1),
            Self::WorkgroupY => (13, 1),
            Self::WorkgroupZ => (14, 1),
            Self::WorkItem => return Reg::Vgpr(31).into(),
        };
        Regs::new(Reg::Sgpr(first), count)
    }

    pub(super) fn is_workgroup_id(self) -> bool {
        matches!(self, Self::WorkgroupX | Self::WorkgroupY | Self::WorkgroupZ)
    }
}

/// A set of [`Implicit`] values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Implicits(u16);

impl Implicits {
    /// Those that a function with these inputs reads.
    pub fn read_by(inputs: RegSet, chip: wavetap_isa::Chip) -> Self {
        let is_read = |implicit: &Implicit| match implicit {
            Implicit::ScratchResource if chip.has_architected_flat_scratch() => false,
            Implicit::WorkgroupX if chip.has_architected_sgprs() => inputs.contains(Reg::Ttmp(9)),
            Implicit::WorkgroupY | Implicit::WorkgroupZ if chip.has_architected_sgprs() => {
                inputs.contains(Reg::Ttmp(7))
            }
            _ => inputs.intersects(&set(implicit.registers())),
        };
        Self(Implicit::ALL.into_iter().filter(is_read).fold(0, |bits, implicit| bits | 1 << implicit as u16))
    }

    pub fn contains(self, implicit: Implicit) -> bool {
        self.0 >> implicit as u16 & 1 != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = Implicit> {
        Implicit::ALL.into_iter().filter(move |&implicit| self.contains(implicit))
    }

    /// The slot of each register of `implicit`, in a frame that has room for this set.
    pub fn slots(self, implicit: Implicit) -> impl Iterator<Item = (Reg, Slot)> {
        let before = self.iter().take_while(|&other| other != implicit);
        let first: u32 = before.map(|other| u32::from(other.registers().count)).sum();
        implicit.registers().iter().zip((first..).map(Slot))
    }

    /// The slot whose lanes hold made-up hidden arguments, the last of the set.
    fn hidden_block(self) -> Slot {
        Slot(self.iter().map(|implicit| u32::from(implicit.registers().count)).sum())
    }

    /// The first slot above the set.
    pub fn end(self) -> Slot {
        Slot(self.hidden_block().0 + u32::from(self.contains(Implicit::HiddenArguments)))
    }
}

impl Kernel {
    /// Where its hidden arguments start among all, if they are laid out as from code object version 5 on.
    pub(crate) fn hidden_offset(&self) -> Option<u32> {
        self.hidden.iter().find(|argument| argument.0 == ArgumentKind::HiddenBlockCountX).map(|argument| argument.1)
    }

    /// Whether `implicit` has to pass through the frame. gfx12 keeps the workgroup's number in registers of its own.
    pub(crate) fn stores(&self, implicit: Implicit) -> bool {
        !(implicit.is_workgroup_id() && self.isa.chip().has_architected_sgprs())
    }
}

impl Code<'_> {
    /// Derives the hidden arguments that describe the grid from the dispatch packet, for a kernel that gets none, and
    /// returns their address. They are the lanes of one slot, which are consecutive in memory. All lanes must be active.
    pub(super) fn make_hidden_arguments(&mut self, packet: Regs, base: Option<Reg>) -> Result<Regs> {
        const GRID_DIMS_WORD: usize = 16;
        let (fields, block) = (self.sgprs(6)?, self.vgprs(1)?.first);
        let [header, size_xy, size_z, grid @ ..]: [Reg; 6] = std::array::from_fn(|index| nth(fields, index as u8));
        (0..3)
            .try_for_each(|pair| self.scalar_load(Regs::new(nth(fields, 2 * pair), 2), packet, 8 * u32::from(pair)))?;
        let (size, counts) = (self.sgprs(1)?.first, self.sgprs(3)?);
        let helpers = (self.sgprs(2)?, self.vgprs(1)?.first);
        for (axis, (word, shift)) in [(size_xy, 0), (size_xy, 16), (size_z, 0)].into_iter().enumerate() {
            self.op(Op::SBfeU32, size, &[word.into(), Operand::constant(16 << 16 | shift)])?;
            self.divide(nth(counts, axis as u8), grid[axis], size, helpers)?;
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
        let slot = self.kernel.frame.implicits.hidden_block();
        self.store_slots(block.into(), slot, base)?;
        // The scalar cache may still hold the arguments of the last wave that had this scratch.
        self.wait(Counter::Store)?;
        self.test(Op::SDcacheInv, &[])?;
        self.wait(Counter::Km)?;

        let address = helpers.0;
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

    /// `to = from + amount`, in 64 bits.
    pub(crate) fn add_to_pair(&mut self, to: Regs, from: Regs, amount: Operand) -> Result<()> {
        self.op(Op::SAddU32, nth(to, 0), &[nth(from, 0).into(), amount])?;
        self.op(Op::SAddcU32, nth(to, 1), &[nth(from, 1).into(), Operand::Int(0)])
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
