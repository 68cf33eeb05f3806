//! Scalar arithmetic.

use wavetap_isa::Op::*;
use wavetap_isa::{ExecUpdate, LogicOp, NumberType, Operand, Role, ScalarLogic};

use crate::fault::FaultKind;
use crate::ir::Arithmetic::{MultiplyHigh, MultiplyHighSigned, TestBit};
use crate::ir::{Type, Value};
use crate::lift::helper::call;
use crate::lift::integers::*;
use crate::lift::{Lifted, Lifter, vector};
use crate::state::Slot;

/// The value and SCC, as far as an operation has them.
type Results<'b> = (Option<Value<'b>>, Option<Value<'b>>);

pub(super) fn lift(lifter: &Lifter) -> Option<Lifted> {
    let op = lifter.inst.op();
    if op == SCvtHiF32F16 {
        return Some(vector::lift_high_half_as(lifter, VCvtF32F16));
    } else if let Some(equivalent) = op.vector_equivalent() {
        // The scalar floats of gfx11.5 and gfx12 are the vector operations of the same names.
        return Some(vector::lift_as(lifter, equivalent));
    } else if lifter.inst.indexes_registers() {
        return move_relative(lifter).map(Ok);
    }
    let [a, b] = sources(lifter);
    let (value, scc) = if let Some(form) = op.scalar_logic() {
        logic(lifter, form, a, b)
    } else if let Some(comparison) = op.comparison() {
        (None, Some(compared(comparison.predicate, comparison.ty == NumberType::I32, a, b)?))
    } else {
        integer(lifter, a, b).or_else(|| bit_field(lifter, a, b))?
    };
    value.into_iter().for_each(|value| lifter.put_scalar(Role::Dst, value));
    scc.into_iter().for_each(|scc| lifter.put_scc(scc));
    Some(Ok(()))
}

/// The sources in order. SOPK's 16 bits are signed, except in unsigned comparisons.
fn sources<'b>(lifter: &Lifter<'b>) -> [Value<'b>; 2] {
    let Some(Operand::Imm(raw)) = lifter.inst.operand(Role::Imm) else {
        return [Role::Src0, Role::Src1].map(|role| lifter.scalar(role));
    };
    let is_unsigned = lifter.inst.op().source_type() == Some(NumberType::U32);
    let immediate = lifter.ir.dword(if is_unsigned { raw & 0xffff } else { raw as i16 as u32 });
    [if lifter.has_operand(Role::Src0) { lifter.scalar(Role::Src0) } else { immediate }, immediate]
}

fn plain(value: Value) -> Results {
    (Some(value), None)
}

fn flagged<'b>((value, scc): (Value<'b>, Value<'b>)) -> Results<'b> {
    (Some(value), Some(scc))
}

/// SCC says whether the result is not zero.
fn tested(value: Value) -> Results {
    flagged((value, value.differs(0)))
}

fn integer<'b>(lifter: &Lifter<'b>, a: Value<'b>, b: Value<'b>) -> Option<Results<'b>> {
    let old = || lifter.scalar(Role::Dst);
    let signed_sum = |a: Value<'b>, b: Value<'b>| {
        let sum = a + b;
        flagged((sum, overflows(a, b, sum)))
    };
    let shift_add = |by: u64| {
        let sum = (a.resized(Type::B64) << by) + b.resized(Type::B64);
        flagged((sum.low(), sum.high().differs(0)))
    };
    let first_if = |wins: Value<'b>| flagged((wins.select(a, b), wins));
    let magnitude = |value: Value<'b>| tested(value.less(0).select(value.like(0) - value, value));
    // The newer manuals set SCC if the sources of a maximum are equal, but a gfx1201 card does not. No result from
    // CDNA 3 is known, so that follows its manual.
    let ties_win = lifter.chip().is_gfx94x();
    Some(match lifter.inst.op() {
        SMovB32 | SMovB64 | SMovkI32 => plain(a),
        SCmovB32 | SCmovB64 | SCmovkI32 => plain(lifter.scc().select(a, old().resized(a.ty()))),
        SCselectB32 | SCselectB64 => plain(lifter.scc().select(a, b)),
        SAddU32 => flagged(add_with_carry(a, b, None)),
        SAddcU32 => flagged(add_with_carry(a, b, Some(lifter.scc()))),
        SSubU32 => flagged(subtract_with_borrow(a, b, None)),
        SSubbU32 => flagged(subtract_with_borrow(a, b, Some(lifter.scc()))),
        SAddI32 => signed_sum(a, b),
        SAddkI32 => signed_sum(old(), a),
        SSubI32 => {
            let difference = a - b;
            flagged((difference, overflows(difference, b, a)))
        }
        SAddNcU64 => plain(a + b),
        SSubNcU64 => plain(a - b),
        SLshl1AddU32 => shift_add(1),
        SLshl2AddU32 => shift_add(2),
        SLshl3AddU32 => shift_add(3),
        SLshl4AddU32 => shift_add(4),
        SMulI32 | SMulU64 => plain(a * b),
        SMulkI32 => plain(old() * a),
        SMulHiU32 => plain(a.binary(MultiplyHigh, b)),
        SMulHiI32 => plain(a.binary(MultiplyHighSigned, b)),
        SMinI32 => first_if(a.less(b)),
        SMinU32 => first_if(a.below(b)),
        SMaxI32 => first_if(if ties_win { !a.less(b) } else { b.less(a) }),
        SMaxU32 => first_if(if ties_win { !a.below(b) } else { b.below(a) }),
        SAbsI32 => magnitude(a),
        SAbsdiffI32 => magnitude(a - b),
        SSextI32I8 => plain(a.signed_field(0, 8)),
        SSextI32I16 => plain(a.signed_field(0, 16)),
        _ => return None,
    })
}

/// The logical operations of either width, also in the forms whose second source is EXEC and whose result goes there.
fn logic<'b>(lifter: &Lifter<'b>, form: ScalarLogic, a: Value<'b>, b: Value<'b>) -> Results<'b> {
    let b = if form.exec.is_some() { lifter.get_scalar(Slot::EXEC, a.ty()) } else { b };
    let value = match form.op {
        LogicOp::And => a & b,
        LogicOp::Or => a | b,
        LogicOp::Xor => a ^ b,
        LogicOp::Nand => !(a & b),
        LogicOp::Nor => !(a | b),
        LogicOp::Xnor => !(a ^ b),
        LogicOp::AndNot0 => !a & b,
        LogicOp::AndNot1 => a & !b,
        LogicOp::OrNot0 => !a | b,
        LogicOp::OrNot1 => a | !b,
        LogicOp::Not => !a,
        LogicOp::WholeQuads => any_of_quads(a) * 15,
    };
    if form.exec.is_some() {
        lifter.put_slot(Slot::EXEC, value);
    }
    flagged((if form.exec == Some(ExecUpdate::SaveOld) { b } else { value }, value.differs(0)))
}

fn bit_field<'b>(lifter: &Lifter<'b>, a: Value<'b>, b: Value<'b>) -> Option<Results<'b>> {
    let (count, bits) = (|| b.resized(a.ty()), u64::from(a.ty().bits()));
    let width = || b.field(16, 7).resized(a.ty());
    let at_destination_width = |value: Value<'b>| value.resized(lifter.width(Role::Dst));
    let bit = || lifter.ir.constant(lifter.width(Role::Dst), 1) << at_destination_width(a);
    Some(match lifter.inst.op() {
        SLshlB32 | SLshlB64 => tested(a << count()),
        SLshrB32 | SLshrB64 => tested(a >> count()),
        SAshrI32 | SAshrI64 => tested(a.shift_right_signed(count())),
        SBfmB32 | SBfmB64 => plain(ones(at_destination_width(a)) << at_destination_width(b)),
        SBfeU32 | SBfeU64 => tested(a >> count() & width().below(bits).select(ones(width()), u64::MAX)),
        SBfeI32 | SBfeI64 => {
            let above = a.like(bits) - width().min(bits);
            let field = (a.shift_right_signed(count()) << above).shift_right_signed(above);
            tested(width().differs(0).select(field, 0))
        }
        SBitcmp0B32 | SBitcmp0B64 => (None, Some(!a.binary(TestBit, b))),
        SBitcmp1B32 | SBitcmp1B64 => (None, Some(a.binary(TestBit, b))),
        SBitset0B32 | SBitset0B64 => plain(lifter.scalar(Role::Dst) & !bit()),
        SBitset1B32 | SBitset1B64 => plain(lifter.scalar(Role::Dst) | bit()),
        SBrevB32 | SBrevB64 => plain(reversed_bits(a)),
        SBcnt0I32B32 | SBcnt0I32B64 => tested(count_ones(!a)),
        SBcnt1I32B32 | SBcnt1I32B64 => tested(count_ones(a)),
        SFf0I32B32 | SFf0I32B64 => plain(find_lowest(!a)),
        SCtzI32B32 | SCtzI32B64 => plain(find_lowest(a)),
        SClzI32U32 | SClzI32U64 => plain(find_highest(a)),
        SClsI32 | SClsI32I64 => plain(find_highest_signed(a)),
        SQuadmaskB32 | SQuadmaskB64 => tested(call(&[any_of_quads(a).resized(Type::B64)], |(quads,): (u64,)| {
            (0..16).map(|quad| (quads >> (4 * quad) & 1) << quad).sum::<u64>()
        })),
        SBitreplicateB64B32 => {
            plain(call(&[a], |(a,): (u32,)| (0..32).map(|n| (u64::from(a >> n & 1) * 3) << (2 * n)).sum::<u64>()))
        }
        SPackLlB32B16 => plain(a & 0xffff | b << 16),
        SPackLhB32B16 => plain(a & 0xffff | b & 0xffff_0000),
        SPackHlB32B16 => plain(a >> 16 | b << 16),
        SPackHhB32B16 => plain(a >> 16 | b & 0xffff_0000),
        _ => return None,
    })
}

/// Sets the lowest bit of each group of four that has any set.
fn any_of_quads(bits: Value) -> Value {
    (bits | bits >> 1 | bits >> 2 | bits >> 3) & 0x1111_1111_1111_1111
}

/// Moves between registers whose numbers are offset by M0.
fn move_relative(lifter: &Lifter) -> Option<()> {
    let offsets: fn(usize) -> [usize; 2] = match lifter.inst.op() {
        SMovrelsB32 | SMovrelsB64 => |m0| [m0, 0],
        SMovreldB32 | SMovreldB64 => |m0| [0, m0],
        SMovrelsd2B32 => |m0| [m0 & 0x3ff, m0 >> 16 & 0x3ff],
        _ => return None,
    };
    let source = if lifter.count(Role::Src0) > 0 { lifter.slot(Role::Src0) } else { None };
    let (source, destination) = (source.unwrap_or(Slot::DISCARD), lifter.slot(Role::Dst).unwrap_or(Slot::DISCARD));
    let (count, limit) = (lifter.width(Role::Dst).bits() as usize / 32, lifter.chip().max_sgprs() as usize);
    let written = lifter.ir.routine(&[lifter.scalar(Role::Src0)], move |wave, _, [unmoved, _]| {
        let scalars = &mut wave.scalars;
        let [from, to] = offsets(scalars[Slot::M0] as usize);
        let moved = |slot: Slot, by: usize| match slot.number() + by + count <= limit {
            true => Ok(slot.plus(by)),
            false => Err(FaultKind::Illegal("M0 leads beyond the scalar registers")),
        };
        let value = if from == 0 { unmoved } else { scalars.pair(moved(source, from)?) };
        if to == 0 {
            return Ok(value);
        }
        let first = moved(destination, to)?;
        (0..count).for_each(|dword| scalars[first.plus(dword)] = (value >> (32 * dword)) as u32);
        Ok(scalars.pair(destination))
    });
    // The destination itself can be EXEC, which a routine may not change.
    lifter.put_scalar(Role::Dst, written);
    Some(())
}
