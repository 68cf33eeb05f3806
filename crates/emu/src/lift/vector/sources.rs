//! From a source operand to the value that a formula sees: fetch, DPP, selection, sign, denormals.

use wavetap_isa::{Class, Extension, Modifier, Operand, Property, Role, Type as IsaType};

use super::{Alu, Denormals, Part, Results, dpp};
use crate::ir::{Type, Value};
use crate::lift::helper::{Arguments, OperandType, Raw, call};
use crate::state::Slot;

/// Which result of an operation the sources are fetched for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pick {
    Plain,
    /// The low result of a packed operation.
    Low,
    High,
}

impl<'a, 'b> Alu<'a, 'b> {
    /// An operation whose sources and result have one type. The constant of `fmaak` and `fmamk` is the third source.
    pub(super) fn map<const N: usize>(
        self,
        ty: OperandType,
        formula: impl FnOnce([Value<'b>; N]) -> Value<'b>,
    ) -> Results<'a, 'b> {
        self.convert([ty; N], ty, formula)
    }

    /// An operation with a type for each source, and one for the result.
    pub(super) fn convert<const N: usize>(
        self,
        sources: [OperandType; N],
        result: OperandType,
        formula: impl FnOnce([Value<'b>; N]) -> Value<'b>,
    ) -> Results<'a, 'b> {
        self.gives(result, formula(self.sources(sources)))
    }

    /// An operation that calls a Rust function. The function's types are those of the operands.
    pub(super) fn helper<A: Arguments, R: Raw>(
        self,
        function: impl Fn(A) -> R + Send + Sync + 'static,
    ) -> Results<'a, 'b> {
        let sources: Vec<_> = A::TYPES.iter().enumerate().map(|(index, &ty)| self.source(index, ty)).collect();
        self.gives(R::TYPE, call(&sources, function))
    }

    pub(super) fn sources<const N: usize>(self, types: [OperandType; N]) -> [Value<'b>; N] {
        std::array::from_fn(|index| self.source(index, types[index]))
    }

    /// `op_sel` picks halves for 16-bit types only.
    pub(super) fn source(self, index: usize, ty: OperandType) -> Value<'b> {
        let (env, is_pair) = (self.env, self.pick != Pick::Plain && ty.bits() == 32);
        let (select, neg) = if self.pick == Pick::High { (env.op_sel_hi, env.neg_hi) } else { (env.op_sel, env.neg) };
        let bit = |bits: u8| !self.handling.raw && bits >> index & 1 != 0;
        let mut value = self.rearranged(index, if is_pair { Type::B64 } else { ty.container() });
        if is_pair {
            value = if bit(select) { value.high() } else { value.low() };
        } else if ty.bits() == 16 {
            value = value.field(if bit(select) { 16 } else { 0 }, 16);
        }
        let sign = 1 << (ty.bits() - 1);
        if bit(env.abs) {
            value = value & !sign;
        }
        if bit(neg) {
            value = value ^ sign;
        }
        self.as_source(value, ty)
    }

    /// What the destination held before, as in `v_fmac_f32`.
    pub(super) fn old(self, ty: OperandType) -> Value<'b> {
        let value = self.lifter.fetch(Role::Dst, ty.container());
        let is_high = if self.pick == Pick::Plain { self.env.op_sel & 8 != 0 } else { self.pick == Pick::High };
        self.as_source(if ty.bits() == 16 { value.field(if is_high { 16 } else { 0 }, 16) } else { value }, ty)
    }

    /// The lane's bit of the carry or condition: the third source if that is a mask, or else VCC.
    pub(super) fn condition(self) -> Value<'b> {
        let is_named = self.lifter.inst.operand_type(Role::Src2) == Some(IsaType::Mask);
        let mask = if is_named { self.lifter.scalar(Role::Src2) } else { self.lifter.mask(Slot::VCC) };
        mask.resized(self.lifter.ir.mask_type()).lane_bit()
    }

    fn as_source(self, value: Value<'b>, ty: OperandType) -> Value<'b> {
        let flushes = ty.precision().is_some_and(|precision| match self.handling.denormals {
            Denormals::ByMode => self.env.mode.flushes_inputs(precision),
            fixed => fixed == Denormals::Flush,
        });
        let value = if flushes { self.floats(ty).flushed(value) } else { value };
        if self.lifter.settings.single_step && ty.format().is_some() {
            self.fetched.floats.borrow_mut().push((value, ty));
        }
        if ty == OperandType::I16 { value.signed_field(0, 16) } else { value }
    }

    /// A source after DPP or SDWA has had its way.
    pub(super) fn rearranged(self, index: usize, ty: Type) -> Value<'b> {
        let lifter = self.lifter;
        let role = match index {
            0 => Role::Src0,
            1 => Role::Src1,
            _ if lifter.has_operand(Role::Constant) => Role::Constant,
            _ => Role::Src2,
        };
        let in_each_dword = |bits: u64| lifter.ir.constant(ty, bits * 0x1_0000_0001);
        let fetch = || match lifter.inst.operand(role) {
            Some(constant @ Operand::Float(_)) if self.takes_f32_constant(index, role) => {
                in_each_dword(constant.bits(IsaType::F32).unwrap_or_default())
            }
            Some(constant @ (Operand::Int(_) | Operand::Float(_))) if self.repeats_constant(index, role) => {
                let bits = lifter.inst.operand_type(role).and_then(|ty| constant.bits(ty)).unwrap_or_default();
                in_each_dword((bits & 0xffff) * 0x1_0001)
            }
            _ => lifter.fetch(role, ty),
        };
        match lifter.inst.extension() {
            Some(Extension::Sdwa) if index < 2 && ty == Type::B32 => {
                let (select, sext) =
                    [(Modifier::Src0Sel, Modifier::Sext0), (Modifier::Src1Sel, Modifier::Sext1)][index];
                Part::selected_by(lifter, select).extract(fetch(), lifter.has(sext))
            }
            Some(Extension::Dpp16 | Extension::Dpp8) if index == dpp::moved_source(lifter) => {
                let (value, written_lanes) = dpp::permuted(lifter, role, ty);
                self.fetched.written_lanes.set(Some(written_lanes));
                value
            }
            _ => fetch(),
        }
    }

    /// Whether a source that can have 16 bits gets an inline float in single precision. A 16-bit integer does, and so
    /// do a mixed-precision source that is not marked as a half, and that of a transcendental with a scalar result.
    fn takes_f32_constant(self, index: usize, role: Role) -> bool {
        use wavetap_isa::Op::{VSExpF16, VSLogF16, VSRcpF16, VSRsqF16, VSSqrtF16};
        let inst = &self.lifter.inst;
        if inst.op().is(Property::MixedPrecision) {
            self.env.op_sel_hi >> index & 1 == 0
        } else if matches!(inst.op(), VSExpF16 | VSLogF16 | VSRcpF16 | VSRsqF16 | VSSqrtF16) {
            true
        } else {
            // The sources of the scalar comparisons of halves are listed with this type too.
            inst.class() == Class::VectorAlu && inst.operand_type(role) == Some(IsaType::B16)
        }
    }

    /// Whether an inline constant fills both halves of a source. An addend in single precision has no halves.
    fn repeats_constant(self, index: usize, role: Role) -> bool {
        self.handling.repeats_constants && (index < 2 || self.lifter.inst.operand_type(role) != Some(IsaType::F32))
    }
}
