//! From a source operand to the value that a lane function sees: fetch, DPP, selection, sign, denormals.

use wavetap_isa::{Class, Extension, Modifier, Operand, Property, Role};

use super::kernel::Kernel;
use super::meaning::Denormals;
use super::{Pair, Part, Type, VectorLowering, dpp, pair_at};
use crate::code::Lowered;
use crate::numeric::{F16, Float};
use crate::wave::{Row, Slot};

/// Which result of an operation the sources are fetched for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pick {
    Plain,
    /// The low result of a packed operation.
    Low,
    High,
}

impl VectorLowering<'_, '_> {
    pub(super) fn source(&mut self, index: usize, ty: Type, pick: Pick) -> Lowered<Pair> {
        let pair_of_dwords = pick != Pick::Plain && ty.bits() == 32;
        let mut value = self.rearranged(index, ty.bits() == 64 || pair_of_dwords)?;
        if !self.handling.raw {
            let env = self.env;
            let (select, neg) = if pick == Pick::High { (env.op_sel_hi, env.neg_hi) } else { (env.op_sel, env.neg) };
            let bit = |bits: u8| bits >> index & 1 != 0;
            if pair_of_dwords && bit(select) {
                value[0] = value[1];
            }
            let shift = if ty.bits() == 16 && bit(select) { 16 } else { 0 };
            let (dword, sign) = if ty.bits() == 64 { (1, 1 << 31) } else { (0, 1 << (ty.bits() - 1)) };
            let (clear, flip) = (u32::from(bit(env.abs)) * sign, u32::from(bit(neg)) * sign);
            if shift | clear | flip != 0 {
                value[dword] = self.code.map(value[dword], move |bits| (bits >> shift & !clear) ^ flip).into();
            }
        }
        Ok(self.flushed_input(value, ty))
    }

    /// A source after DPP or SDWA has had its way.
    fn rearranged(&mut self, index: usize, wide: bool) -> Lowered<Pair> {
        let role = match index {
            0 => Role::Src0,
            1 => Role::Src1,
            _ if self.code.inst.operand(Role::Constant).is_some() => Role::Constant,
            _ => Role::Src2,
        };
        let mut value = match self.code.inst.operand(role) {
            Some(constant @ Operand::Float(_)) if self.takes_f32_constant(index, role) => {
                [self.code.constant(constant.bits(wavetap_isa::Type::F32).unwrap_or_default() as u32); 2]
            }
            Some(constant @ (Operand::Int(_) | Operand::Float(_))) if self.repeats_constant(index, role) => {
                let bits = self.code.inst.operand_type(role).and_then(|ty| constant.bits(ty)).unwrap_or_default();
                [self.code.constant(u32::from(bits as u16) * 0x1_0001); 2]
            }
            _ => self.code.fetch(role, wide)?,
        };
        match self.code.inst.extension() {
            Some(Extension::Sdwa) if index < 2 => {
                let (part, signed) = self.sdwa_source(index)?;
                if part != Part::WHOLE {
                    value[0] = self.code.extract(value[0], part, signed).into();
                }
            }
            Some(Extension::Dpp16 | Extension::Dpp8) if index == dpp::moved_source(self.code) => {
                let (rows, active) = dpp::permute(self.code, value, wide)?;
                (value, self.active) = (pair_at(rows), active);
            }
            _ => {}
        }
        Ok(value)
    }

    /// Whether a source that can have 16 bits gets an inline float in single precision. A 16-bit integer does, and so
    /// do a mixed-precision source that is not marked as a half, and that of a transcendental with a scalar result.
    fn takes_f32_constant(&self, index: usize, role: Role) -> bool {
        use wavetap_isa::Op::{VSExpF16, VSLogF16, VSRcpF16, VSRsqF16, VSSqrtF16};
        let op = self.code.inst.op();
        if op.is(Property::MixedPrecision) {
            self.env.op_sel_hi >> index & 1 == 0
        } else if matches!(op, VSExpF16 | VSLogF16 | VSRcpF16 | VSRsqF16 | VSSqrtF16) {
            true
        } else {
            // The sources of the scalar comparisons of halves are listed with this type too.
            self.code.inst.class() == Class::VectorAlu
                && self.code.inst.operand_type(role) == Some(wavetap_isa::Type::B16)
        }
    }

    /// Whether an inline constant fills both halves of a source. An addend in single precision has no halves.
    fn repeats_constant(&self, index: usize, role: Role) -> bool {
        self.handling.repeats_constants
            && (index < 2 || self.code.inst.operand_type(role) != Some(wavetap_isa::Type::F32))
    }

    /// A source after DPP or SDWA, in consecutive rows.
    pub(super) fn rearranged_rows(&mut self, index: usize) -> Lowered<Row> {
        let value = self.rearranged(index, self.code.is_wide([Role::Src0, Role::Src1][index]))?;
        let rows = self.code.temporaries(2);
        self.on_all_lanes(&Kernel::new(|both: u64| both), value, rows);
        Ok(rows)
    }

    fn sdwa_source(&self, index: usize) -> Lowered<(Part, bool)> {
        let (select, sext) = [(Modifier::Src0Sel, Modifier::Sext0), (Modifier::Src1Sel, Modifier::Sext1)][index];
        Ok((Part::selected_by(self.code, select)?, self.code.has(sext)))
    }

    /// The accumulator of `v_fmac` and its kin.
    pub(super) fn old_destination(&mut self, ty: Type, pick: Pick) -> Lowered<Pair> {
        let mut value = self.code.fetch(Role::Dst, ty.bits() == 64)?;
        let high = if pick == Pick::Plain { self.env.op_sel & 8 != 0 } else { pick == Pick::High };
        if ty.bits() == 16 && high {
            value[0] = self.code.extract(value[0], Part::HIGH, false).into();
        }
        Ok(self.flushed_input(value, ty))
    }

    /// The carry or condition: the third source if that is a mask, or else VCC.
    pub(super) fn mask_source(&mut self) -> Lowered<Slot> {
        if self.code.inst.operand_type(Role::Src2) != Some(wavetap_isa::Type::Mask) {
            return Ok(Slot::VCC);
        }
        let mask = self.code.scalar(Role::Src2)?;
        Ok(self.code.in_slot(mask))
    }

    fn flushed_input(&mut self, value: Pair, ty: Type) -> Pair {
        let flush = ty.precision().is_some_and(|precision| match self.handling.denormals {
            Denormals::ByMode => self.env.mode.flushes_inputs(precision),
            fixed => fixed == Denormals::Flush,
        });
        if !flush {
            return value;
        }
        let rows = self.code.temporaries(ty.bits().div_ceil(32));
        self.on_all_lanes(&flush_kernel(ty), value, rows);
        pair_at(rows)
    }

    fn on_all_lanes(&mut self, kernel: &Kernel, value: Pair, destination: Row) {
        let active = std::mem::replace(&mut self.active, Slot::ALL_LANES);
        self.emit(kernel, &[value], destination);
        self.active = active;
    }
}

pub(super) fn flush_kernel(ty: Type) -> Kernel {
    match ty {
        Type::F16 => Kernel::new(F16::flushed),
        Type::F64 => Kernel::new(f64::flushed),
        _ => Kernel::new(f32::flushed),
    }
}
