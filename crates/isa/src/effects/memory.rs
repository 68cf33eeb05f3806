//! What an instruction does to memory and to caches.

use crate::facts::{Access, Atomic, AtomicOp, CacheOperation, Direction, NumberType, Scope, Space};
use crate::inst::Inst;
use crate::modifier::Modifier;
use crate::operand::{Operand, Role};
use crate::tables::BYTES_OF_REGISTERS;

impl Inst {
    /// The instruction's access to memory. Cache control and lane permutations have none.
    pub fn memory(&self) -> Option<Access> {
        let mut access = self.effects().access?;
        if access.bytes == BYTES_OF_REGISTERS {
            access.bytes = 4 * u16::from(self.registers_moved(access.direction));
        }
        if self.flag(Modifier::Gds) {
            access.space = Space::Gds;
        }
        access.to_lds |= access.direction == Direction::Load && self.flag(Modifier::Lds);
        Some(access)
    }

    /// What the instruction computes, if its access is a [`Direction::Atomic`].
    pub fn atomic(&self) -> Option<Atomic> {
        let atomic = self.effects().atomic?;
        // The `dmask` of an image atomic chooses between 32 and 64 bits.
        let ty = match (atomic.ty, self.memory()?.bytes) {
            (NumberType::U32, 8) => NumberType::U64,
            (NumberType::I32, 8) => NumberType::I64,
            (NumberType::F32, 8) => NumberType::F64,
            (ty, _) => ty,
        };
        Some(Atomic { ty, returns: self.operand(Role::Dst).is_some(), ..atomic })
    }

    /// What the instruction does to a cache, if that is its whole job.
    pub fn cache_operation(&self) -> Option<CacheOperation> {
        self.effects().cache
    }

    /// The scope of an access or cache operation, where the encoding has one: in the vector memory instructions of
    /// CDNA 3 and 4, and on gfx12. Older chips tell only [`Inst::bypasses_cache`].
    pub fn scope(&self) -> Option<Scope> {
        use Scope::*;
        if self.has_modifier(Modifier::Scope) {
            return Some([ComputeUnit, ShaderEngine, Device, System][self.modifier(Modifier::Scope) as usize % 4]);
        }
        self.has_modifier(Modifier::Sc1).then(|| match (self.flag(Modifier::Sc1), self.flag(Modifier::Sc0)) {
            // An atomic takes place in L2 at least, and uses `sc0` to ask for the old value.
            (false, _) if self.is_atomic() => Device,
            (true, _) if self.is_atomic() => System,
            (false, false) => Wave,
            (false, true) => Workgroup,
            (true, false) => Device,
            (true, true) => System,
        })
    }

    /// Whether a load or store asks for more coherence than a plain one has, as those that compilers make of atomic
    /// and volatile accesses do. It has `glc`, or a [`Scope`] beyond its own compute unit.
    pub fn bypasses_cache(&self) -> bool {
        let is_coherent = || self.scope().map_or(self.flag(Modifier::Glc), |scope| scope > Scope::ComputeUnit);
        matches!(self.direction(), Some(Direction::Load | Direction::Store)) && is_coherent()
    }

    #[inline]
    pub(crate) fn direction(&self) -> Option<Direction> {
        self.effects().access.map(|access| access.direction)
    }

    #[inline]
    pub(crate) fn is_atomic(&self) -> bool {
        self.effects().atomic.is_some()
    }

    /// How many values the data operand holds. Outside LDS, a compare-and-swap has both of its values there.
    pub(crate) fn values_in_data(&self) -> u8 {
        if self.effects().atomic.is_some_and(|atomic| atomic.op == AtomicOp::CompareSwap) { 2 } else { 1 }
    }

    /// The registers that hold one value of the access, without the status word that `tfe` adds.
    fn registers_moved(&self, direction: Direction) -> u8 {
        let role = if direction == Direction::Load { Role::Dst } else { Role::Data };
        let count = match self.operand(role).and_then(Operand::regs) {
            Some(regs) => regs.count - u8::from(self.flag(Modifier::Tfe)),
            // A load into LDS leaves its register operand out.
            None => self.shape().slot(role).map_or(1, |slot| slot.registers),
        };
        count.div_ceil(self.values_in_data())
    }
}
