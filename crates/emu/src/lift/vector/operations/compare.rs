//! Comparisons. A `v_cmpx` differs from a `v_cmp` only in where its result goes.

use wavetap_isa::{NumberType, Op, Predicate};

use crate::ir::Arithmetic::TestBit;
use crate::ir::Value;
use crate::lift::helper::OperandType;
use crate::lift::integers::compared;
use crate::lift::vector::floats::Floats;
use crate::lift::vector::{Alu, Results};

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let comparison = op.comparison()?;
    let predicate = comparison.predicate;
    let holds = match OperandType::of_float(comparison.ty) {
        _ if matches!(predicate, Predicate::False | Predicate::True) => {
            // DPP can disable lanes even so.
            alu.source(0, OperandType::B32);
            alu.lifter.ir.bool(predicate == Predicate::True)
        }
        Some(ty) if predicate == Predicate::Class => {
            let mask_type = if ty.bits() == 16 { OperandType::U16 } else { OperandType::B32 };
            let [value, mask] = alu.keep_denormals().sources([ty, mask_type]);
            mask.binary(TestBit, class(alu.floats(ty), value))
        }
        Some(ty) => {
            let [a, b] = alu.sources([ty; 2]).map(|source| alu.floats(ty).promoted(source));
            a.compare(predicate, b)
        }
        None => {
            let (ty, signed) = match comparison.ty {
                NumberType::U16 => (OperandType::U16, false),
                NumberType::I16 => (OperandType::I16, true),
                NumberType::U32 | NumberType::I32 => (OperandType::B32, comparison.ty == NumberType::I32),
                NumberType::U64 | NumberType::I64 => (OperandType::B64, comparison.ty == NumberType::I64),
                _ => return None,
            };
            let [a, b] = alu.sources([ty; 2]);
            compared(predicate, signed, a, b)?
        }
    };
    Some(alu.holds(holds))
}

/// The number of the bit that stands for the value's class in the mask of `v_cmp_class`.
fn class(floats: Floats, value: Value) -> Value {
    let magnitude = floats.magnitude(value);
    let reaches = |least: u64| magnitude.like(least - 1).less(magnitude).to_dword();
    let rank = reaches(1) + reaches(floats.smallest_normal()) + reaches(floats.infinity());
    let of_number = floats.is_negative(value).select(rank.like(5) - rank, rank + 6);
    floats.is_nan(value).select(reaches(floats.infinity() | floats.quiet()), of_number)
}
