//! Scalar arithmetic. Operations are written like lane functions, with SCC in the place of the lane mask.

use wavetap_isa::{ExecUpdate, LogicOp, NumberType, Op, Operand, Role, ScalarLogic};

use crate::code::{Lowered, Lowering, Scalar, ScalarDestination, Step};
use crate::fault::FaultKind;
use crate::vector::{self, LaneFunction, MAX_ARGUMENTS, Old, Origin, Output, Value};
use crate::wave::Slot;

pub(super) fn lower(code: &mut Lowering) -> Option<Lowered> {
    let families = [integer, comparison, bitwise, bit_field, relative, float];
    families.iter().find_map(|family| family(code))
}

fn integer(code: &mut Lowering) -> Option<Lowered> {
    // The newer manuals set SCC if the sources of a maximum are equal, but a gfx1201 card does not. No result from
    // CDNA 3 is known, so that follows its manual.
    let ties_win = code.chip().is_gfx94x();
    Some(match code.inst.op() {
        Op::SMovB32 | Op::SMovB64 | Op::SMovkI32 => apply(code, |a: u64| a),
        Op::SCmovB32 | Op::SCmovB64 | Op::SCmovkI32 => {
            apply(code, |a: u64, Old(old): Old<u64>, scc: bool| if scc { a } else { old })
        }
        Op::SCselectB32 | Op::SCselectB64 => apply(code, |a: u64, b: u64, scc: bool| if scc { a } else { b }),
        Op::SAddU32 => apply(code, u32::overflowing_add),
        Op::SSubU32 => apply(code, u32::overflowing_sub),
        Op::SAddI32 => apply(code, i32::overflowing_add),
        Op::SSubI32 => apply(code, i32::overflowing_sub),
        Op::SAddcU32 => apply(code, u32::carrying_add),
        Op::SSubbU32 => apply(code, u32::borrowing_sub),
        Op::SAddkI32 => apply(code, |Old(a): Old<i32>, b: i32| a.overflowing_add(b)),
        Op::SAddNcU64 => apply(code, u64::wrapping_add),
        Op::SSubNcU64 => apply(code, u64::wrapping_sub),
        Op::SLshl1AddU32 => apply(code, shift_add::<1>),
        Op::SLshl2AddU32 => apply(code, shift_add::<2>),
        Op::SLshl3AddU32 => apply(code, shift_add::<3>),
        Op::SLshl4AddU32 => apply(code, shift_add::<4>),
        Op::SMulI32 | Op::SMulU64 => apply(code, u64::wrapping_mul),
        Op::SMulkI32 => apply(code, |Old(a): Old<i32>, b: i32| a.wrapping_mul(b)),
        Op::SMulHiU32 => apply(code, |a: u32, b: u32| (u64::from(a) * u64::from(b)) >> 32),
        Op::SMulHiI32 => apply(code, |a: i32, b: i32| (i64::from(a) * i64::from(b)) >> 32),
        Op::SMinI32 => apply(code, |a: i32, b: i32| (a.min(b), a < b)),
        Op::SMinU32 => apply(code, |a: u32, b: u32| (a.min(b), a < b)),
        Op::SMaxI32 if ties_win => apply(code, |a: i32, b: i32| (a.max(b), a >= b)),
        Op::SMaxU32 if ties_win => apply(code, |a: u32, b: u32| (a.max(b), a >= b)),
        Op::SMaxI32 => apply(code, |a: i32, b: i32| (a.max(b), a > b)),
        Op::SMaxU32 => apply(code, |a: u32, b: u32| (a.max(b), a > b)),
        Op::SAbsI32 => apply(code, |a: i32| nonzero(a.wrapping_abs())),
        Op::SAbsdiffI32 => apply(code, |a: i32, b: i32| nonzero(a.wrapping_sub(b).wrapping_abs())),
        Op::SSextI32I8 => apply(code, |a: i32| i32::from(a as i8)),
        Op::SSextI32I16 => apply(code, |a: i16| i32::from(a)),
        _ => return None,
    })
}

fn comparison(code: &mut Lowering) -> Option<Lowered> {
    Some(match code.inst.op() {
        Op::SCmpEqI32 | Op::SCmpEqU32 | Op::SCmpkEqI32 | Op::SCmpkEqU32 => apply(code, |a: u32, b: u32| a == b),
        Op::SCmpLgI32 | Op::SCmpLgU32 | Op::SCmpkLgI32 | Op::SCmpkLgU32 => apply(code, |a: u32, b: u32| a != b),
        Op::SCmpGtI32 | Op::SCmpkGtI32 => apply(code, |a: i32, b: i32| a > b),
        Op::SCmpGeI32 | Op::SCmpkGeI32 => apply(code, |a: i32, b: i32| a >= b),
        Op::SCmpLtI32 | Op::SCmpkLtI32 => apply(code, |a: i32, b: i32| a < b),
        Op::SCmpLeI32 | Op::SCmpkLeI32 => apply(code, |a: i32, b: i32| a <= b),
        Op::SCmpGtU32 | Op::SCmpkGtU32 => apply(code, |a: u32, b: u32| a > b),
        Op::SCmpGeU32 | Op::SCmpkGeU32 => apply(code, |a: u32, b: u32| a >= b),
        Op::SCmpLtU32 | Op::SCmpkLtU32 => apply(code, |a: u32, b: u32| a < b),
        Op::SCmpLeU32 | Op::SCmpkLeU32 => apply(code, |a: u32, b: u32| a <= b),
        Op::SCmpEqU64 => apply(code, |a: u64, b: u64| a == b),
        Op::SCmpLgU64 => apply(code, |a: u64, b: u64| a != b),
        Op::SBitcmp0B32 => apply(code, |a: u32, bit: u32| a.wrapping_shr(bit) & 1 == 0),
        Op::SBitcmp1B32 => apply(code, |a: u32, bit: u32| a.wrapping_shr(bit) & 1 == 1),
        Op::SBitcmp0B64 => apply(code, |a: u64, bit: u32| a.wrapping_shr(bit) & 1 == 0),
        Op::SBitcmp1B64 => apply(code, |a: u64, bit: u32| a.wrapping_shr(bit) & 1 == 1),
        _ => return None,
    })
}

/// The logical operations of either width, also in the forms whose second source is EXEC and whose result goes there.
fn bitwise(code: &mut Lowering) -> Option<Lowered> {
    let form = code.inst.op().scalar_logic()?;
    Some(match form.op {
        LogicOp::And => logic(code, form, |a, b| a & b),
        LogicOp::Or => logic(code, form, |a, b| a | b),
        LogicOp::Xor => logic(code, form, |a, b| a ^ b),
        LogicOp::Nand => logic(code, form, |a, b| !(a & b)),
        LogicOp::Nor => logic(code, form, |a, b| !(a | b)),
        LogicOp::Xnor => logic(code, form, |a, b| !(a ^ b)),
        LogicOp::AndNot0 => logic(code, form, |a, b| !a & b),
        LogicOp::AndNot1 => logic(code, form, |a, b| a & !b),
        LogicOp::OrNot0 => logic(code, form, |a, b| !a | b),
        LogicOp::OrNot1 => logic(code, form, |a, b| a | !b),
        LogicOp::Not => logic(code, form, |a, _| !a),
        LogicOp::WholeQuads => logic(code, form, |a, _| any_of_quads(a) * 15),
    })
}

fn bit_field(code: &mut Lowering) -> Option<Lowered> {
    Some(match code.inst.op() {
        Op::SLshlB32 => apply(code, |a: u32, by: u32| nonzero(a.wrapping_shl(by))),
        Op::SLshlB64 => apply(code, |a: u64, by: u32| nonzero(a.wrapping_shl(by))),
        Op::SLshrB32 => apply(code, |a: u32, by: u32| nonzero(a.wrapping_shr(by))),
        Op::SLshrB64 => apply(code, |a: u64, by: u32| nonzero(a.wrapping_shr(by))),
        Op::SAshrI32 => apply(code, |a: i32, by: u32| nonzero(a.wrapping_shr(by))),
        Op::SAshrI64 => apply(code, |a: i64, by: u32| nonzero(a.wrapping_shr(by))),
        Op::SBfmB32 => apply(code, |width: u32, at: u32| (1u32.wrapping_shl(width) - 1).wrapping_shl(at)),
        Op::SBfmB64 => apply(code, |width: u32, at: u32| (1u64.wrapping_shl(width) - 1).wrapping_shl(at)),
        Op::SBfeU32 => apply(code, |a: u32, field: u32| nonzero(unsigned_field(a.wrapping_shr(field).into(), field))),
        Op::SBfeU64 => apply(code, |a: u64, field: u32| nonzero(unsigned_field(a.wrapping_shr(field), field))),
        Op::SBfeI32 => apply(code, |a: i32, field: u32| nonzero(signed_field(a.wrapping_shr(field).into(), field))),
        Op::SBfeI64 => apply(code, |a: i64, field: u32| nonzero(signed_field(a.wrapping_shr(field), field))),
        Op::SBitset0B32 => apply(code, |bit: u32, Old(old): Old<u32>| old & !1u32.wrapping_shl(bit)),
        Op::SBitset0B64 => apply(code, |bit: u32, Old(old): Old<u64>| old & !1u64.wrapping_shl(bit)),
        Op::SBitset1B32 => apply(code, |bit: u32, Old(old): Old<u32>| old | 1u32.wrapping_shl(bit)),
        Op::SBitset1B64 => apply(code, |bit: u32, Old(old): Old<u64>| old | 1u64.wrapping_shl(bit)),
        Op::SBrevB32 => apply(code, u32::reverse_bits),
        Op::SBrevB64 => apply(code, u64::reverse_bits),
        Op::SBcnt0I32B32 => apply(code, |a: u32| nonzero(a.count_zeros())),
        Op::SBcnt0I32B64 => apply(code, |a: u64| nonzero(a.count_zeros())),
        Op::SBcnt1I32B32 => apply(code, |a: u32| nonzero(a.count_ones())),
        Op::SBcnt1I32B64 => apply(code, |a: u64| nonzero(a.count_ones())),
        Op::SFf0I32B32 => apply(code, |a: u32| position(a.trailing_ones(), 32)),
        Op::SFf0I32B64 => apply(code, |a: u64| position(a.trailing_ones(), 64)),
        Op::SCtzI32B32 => apply(code, |a: u32| position(a.trailing_zeros(), 32)),
        Op::SCtzI32B64 => apply(code, |a: u64| position(a.trailing_zeros(), 64)),
        Op::SClzI32U32 => apply(code, |a: u32| position(a.leading_zeros(), 32)),
        Op::SClzI32U64 => apply(code, |a: u64| position(a.leading_zeros(), 64)),
        Op::SClsI32 => apply(code, |a: i32| position((a ^ a >> 31).leading_zeros(), 32)),
        Op::SClsI32I64 => apply(code, |a: i64| position((a ^ a >> 63).leading_zeros(), 64)),
        Op::SQuadmaskB32 => apply(code, |a: u32| nonzero(quad_mask(a.into()))),
        Op::SQuadmaskB64 => apply(code, |a: u64| nonzero(quad_mask(a))),
        Op::SBitreplicateB64B32 => {
            apply(code, |a: u32| (0..32).map(|n| (u64::from(a >> n & 1) * 3) << (2 * n)).sum::<u64>())
        }
        Op::SPackLlB32B16 => apply(code, |a: u32, b: u32| a & 0xffff | b << 16),
        Op::SPackLhB32B16 => apply(code, |a: u32, b: u32| a & 0xffff | b & 0xffff_0000),
        Op::SPackHlB32B16 => apply(code, |a: u32, b: u32| a >> 16 | b << 16),
        Op::SPackHhB32B16 => apply(code, |a: u32, b: u32| a >> 16 | b & 0xffff_0000),
        _ => return None,
    })
}

/// Moves between registers whose numbers are offset by M0.
fn relative(code: &mut Lowering) -> Option<Lowered> {
    let offsets: fn(usize) -> [usize; 2] = match code.inst.op() {
        Op::SMovrelsB32 | Op::SMovrelsB64 => |m0| [m0, 0],
        Op::SMovreldB32 | Op::SMovreldB64 => |m0| [0, m0],
        Op::SMovrelsd2B32 => |m0| [m0 & 0x3ff, m0 >> 16 & 0x3ff],
        _ => return None,
    };
    let mut lower = || {
        let (source, wide) = (code.scalar(Role::Src0)?, code.is_wide(Role::Dst));
        let (source, destination) = (code.in_slot(source), code.slots(Role::Dst)?);
        let (count, limit) = (1 + usize::from(wide), code.chip().max_sgprs() as usize);
        code.push(Step::new(move |wave, _| {
            let [from, to] = offsets(wave.scalars[Slot::M0] as usize);
            let offset = |slot: Slot, by: usize| match by == 0 || slot.number() + by + count <= limit {
                true => Ok(slot.plus(by)),
                false => Err(FaultKind::Illegal("M0 leads beyond the scalar registers")),
            };
            let value = Scalar::at(offset(source, from)?, wide).read(wave);
            ScalarDestination::at(offset(destination, to)?, wide).write(wave, value);
            Ok(())
        }));
        Ok(())
    };
    Some(lower())
}

/// The scalar floats of gfx11.5 and gfx12 are the vector operations of the same names.
fn float(code: &mut Lowering) -> Option<Lowered> {
    Some(match code.inst.op() {
        Op::SCvtHiF32F16 => vector::lower_high_half_as(code, Op::VCvtF32F16),
        op => vector::lower_as(code, op.vector_equivalent()?),
    })
}

fn nonzero<T: Value>(value: T) -> (T, bool) {
    (value, value.to_raw() != 0)
}

fn shift_add<const BY: u32>(a: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << BY) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

/// A search that passes all `bits` finds -1.
fn position(count: u32, bits: u32) -> u32 {
    if count == bits { u32::MAX } else { count }
}

fn field_width(field: u32) -> u32 {
    (field >> 16 & 0x7f).min(64)
}

fn unsigned_field(value: u64, field: u32) -> u64 {
    value & u64::MAX.unbounded_shr(64 - field_width(field))
}

fn signed_field(value: i64, field: u32) -> i64 {
    let above = 64 - field_width(field);
    value.unbounded_shl(above).unbounded_shr(above)
}

/// Sets the lowest bit of each group of four that has any set.
fn any_of_quads(bits: u64) -> u64 {
    (bits | bits >> 1 | bits >> 2 | bits >> 3) & 0x1111_1111_1111_1111
}

fn quad_mask(bits: u64) -> u64 {
    (0..16).map(|quad| (any_of_quads(bits) >> (4 * quad) & 1) << quad).sum()
}

/// The sources in order. SOPK's 16 bits are signed, except in unsigned comparisons.
pub(crate) fn sources(code: &mut Lowering) -> Lowered<[Scalar; 2]> {
    let first = code.scalar(Role::Src0)?;
    let Some(Operand::Imm(raw)) = code.inst.operand(Role::Imm) else { return Ok([first, code.scalar(Role::Src1)?]) };
    let extended = if code.inst.op().source_type() == Some(NumberType::U32) { raw & 0xffff } else { raw as i16 as u32 };
    let immediate = Scalar::constant(extended.into());
    Ok(if code.inst.operand(Role::Src0).is_some() { [first, immediate] } else { [immediate; 2] })
}

/// Where each argument of a function comes from.
fn arguments(code: &mut Lowering, origins: &[Origin]) -> Lowered<[Scalar; MAX_ARGUMENTS]> {
    let (mut sources, mut arguments) = (sources(code)?.into_iter(), [Scalar::constant(0); MAX_ARGUMENTS]);
    for (argument, origin) in arguments.iter_mut().zip(origins) {
        *argument = match origin {
            Origin::Destination(_) => code.scalar(Role::Dst)?,
            Origin::Mask => Scalar::at(Slot::SCC, false),
            _ => sources.next().unwrap_or(*argument),
        };
    }
    Ok(arguments)
}

fn apply<F: LaneFunction<A>, A>(code: &mut Lowering, _: F) -> Lowered {
    let (arguments, destination) = (arguments(code, F::ORIGINS)?, code.scalar_destination(Role::Dst)?);
    let env = vector::env_of(code);
    code.push(Step::new(move |wave, _| {
        let mut values = [0; MAX_ARGUMENTS];
        for position in 0..F::ORIGINS.len() {
            values[position] = arguments[position].read(wave);
        }
        let (value, scc) = F::call(&(&values, &env));
        if F::Output::VALUE.is_some() {
            destination.write(wave, value);
        }
        if F::Output::FLAG {
            wave.scalars[Slot::SCC] = scc.into();
        }
        Ok(())
    }));
    Ok(())
}

fn logic(
    code: &mut Lowering,
    form: ScalarLogic,
    function: impl Fn(u64, u64) -> u64 + Send + Sync + 'static,
) -> Lowered {
    let ([a, mut b], wide) = (sources(code)?, form.ty.bits() == 64);
    let mut result = code.scalar_destination(Role::Dst)?;
    let mut copy = ScalarDestination::at(Slot::DISCARD, false);
    if form.exec.is_some() {
        (b, copy, result) = (Scalar::at(Slot::EXEC, wide), result, ScalarDestination::at(Slot::EXEC, wide));
    }
    let saves_old = form.exec == Some(ExecUpdate::SaveOld);
    let width = if wide { u64::MAX } else { u32::MAX.into() };
    code.push(Step::new(move |wave, _| {
        let old = b.read(wave);
        let value = function(a.read(wave), old) & width;
        copy.write(wave, if saves_old { old } else { value });
        result.write(wave, value);
        wave.scalars[Slot::SCC] = u32::from(value != 0);
        Ok(())
    }));
    Ok(())
}
