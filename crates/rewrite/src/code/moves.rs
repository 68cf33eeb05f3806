//! Moves between registers of any kind, and between registers and the scratch frame.

use wavetap_isa::{Counter, Op, Operand, Reg, Regs, Role, Waits};

use super::{Code, InstTemplate};
use crate::error::Result;
use crate::kernel::Slot;
use crate::registers::nth;

impl Code<'_> {
    /// Copies 32 bits. A scalar register gets the first active lane of a VGPR.
    pub(crate) fn mov(&mut self, to: Reg, from: impl Into<Operand>) -> Result<()> {
        let from = from.into();
        let op = match (to, from.regs().map(|regs| regs.first)) {
            (_, Some(from)) if from == to => return Ok(()),
            (Reg::Vgpr(_), Some(Reg::Agpr(_))) => Op::VAccvgprReadB32,
            (Reg::Vgpr(_), _) => Op::VMovB32,
            (Reg::Agpr(_), _) => Op::VAccvgprWriteB32,
            (_, Some(Reg::Vgpr(_))) => Op::VReadfirstlaneB32,
            _ => Op::SMovB32,
        };
        self.op(op, to, &[from])
    }

    /// Copies SCC to an SGPR, as 0 or 1.
    pub(crate) fn copy_scc(&mut self, to: Reg) -> Result<()> {
        self.op(Op::SCselectB32, to, &[Operand::Int(1), Operand::Int(0)])
    }

    /// `to = from + amount`, in 64 bits.
    pub(crate) fn add_to_pair(&mut self, to: Regs, from: Regs, amount: Operand) -> Result<()> {
        self.op(Op::SAddU32, nth(to, 0), &[nth(from, 0).into(), amount])?;
        self.op(Op::SAddcU32, nth(to, 1), &[nth(from, 1).into(), Operand::Int(0)])
    }

    /// A parallel move: copies as if all at once, so that a destination may be another move's source.
    pub(crate) fn move_all(&mut self, mut moves: Vec<(Reg, Operand)>) -> Result<()> {
        moves.retain(|&(to, from)| from != to.into());
        while !moves.is_empty() {
            match moves.iter().position(|&(to, _)| moves.iter().all(|other| other.1 != to.into())) {
                Some(ready) => {
                    let (to, from) = moves.remove(ready);
                    self.mov(to, from)?;
                }
                // Only cycles are left, and those are among VGPRs.
                None => {
                    moves.iter().for_each(|&(to, _)| self.reading(to));
                    let (blocked, spare) = (moves[0].0, self.vgprs(1)?.first);
                    self.mov(spare, blocked)?;
                    moves.iter_mut().filter(|it| it.1 == blocked.into()).for_each(|it| it.1 = spare.into());
                }
            }
        }
        Ok(())
    }

    /// Applies the 32- or the 64-bit operation to EXEC, as the wave size asks.
    pub(crate) fn exec_op(&mut self, [narrow, wide]: [Op; 2], source: impl Into<Operand>) -> Result<()> {
        let exec = self.isa().exec();
        self.op(if exec.count == 1 { narrow } else { wide }, exec, &[source.into()])
    }

    pub(crate) fn enable_all_lanes(&mut self) -> Result<()> {
        self.exec_op([Op::SMovB32, Op::SMovB64], Operand::Int(-1))
    }

    pub(crate) fn invert_lanes(&mut self) -> Result<()> {
        self.exec_op([Op::SNotB32, Op::SNotB64], self.isa().exec())
    }

    pub(crate) fn wait(&mut self, counter: Counter) -> Result<()> {
        self.isa().wait(Waits::default().with(counter, 0)).into_iter().try_for_each(|wait| self.push(wait))
    }

    pub(crate) fn scalar_load(&mut self, to: Regs, base: Regs, offset: u32) -> Result<()> {
        let op = if to.count == 1 { Op::SLoadB32 } else { Op::SLoadB64 };
        self.emit(InstTemplate::new(op, &[]).with(Role::Dst, to).with(Role::Base, base).offset(offset))
    }

    /// Prepares accesses to the frame. Unless an immediate offset reaches all of it, this puts its start into the SGPR
    /// that `spare` supplies, and returns that.
    pub(crate) fn frame_base(&mut self, spare: impl FnOnce(&mut Self) -> Result<Reg>) -> Result<Option<Reg>> {
        if !self.kernel.frame.needs_base() {
            return Ok(None);
        }
        let base = spare(self)?;
        self.mov(base, Operand::constant(self.kernel.frame.start))?;
        Ok(Some(base))
    }

    /// Stores up to four vector registers in the slots from `slot` on.
    pub(crate) fn store_slots(&mut self, regs: Regs, slot: Slot, base: Option<Reg>) -> Result<()> {
        let ops = [Op::ScratchStoreB32, Op::ScratchStoreB64, Op::ScratchStoreB96, Op::ScratchStoreB128];
        self.access_slots(ops, (Role::Data, regs), slot, base)
    }

    /// The inverse of [`Code::store_slots`].
    pub(crate) fn load_slots(&mut self, regs: Regs, slot: Slot, base: Option<Reg>) -> Result<()> {
        let ops = [Op::ScratchLoadB32, Op::ScratchLoadB64, Op::ScratchLoadB96, Op::ScratchLoadB128];
        self.access_slots(ops, (Role::Dst, regs), slot, base)
    }

    fn access_slots(&mut self, ops: [Op; 4], (role, regs): (Role, Regs), slot: Slot, base: Option<Reg>) -> Result<()> {
        self.slots = self.slots.max(slot.0 + u32::from(regs.count));
        let access = InstTemplate::new(ops[usize::from(regs.count) - 1], &[]).with(role, regs);
        self.emit(match base {
            Some(base) => access.with(Role::Base, base).offset(slot.offset()),
            None => access.offset(self.kernel.frame.start + slot.offset()),
        })
    }
}
