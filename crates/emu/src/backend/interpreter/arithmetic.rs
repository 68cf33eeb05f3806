//! Applies [`Arithmetic::evaluate`] to one lane, or to all.

use crate::ir::{Arithmetic, Type, Vector, for_each_arithmetic};

#[inline(never)]
pub(super) fn one_lane(operation: Arithmetic, ty: Type, arguments: [u64; 3]) -> u64 {
    operation.evaluate(ty, arguments)
}

/// Each operation and type gets a loop of its own, which becomes host vector instructions. It runs on inactive lanes too.
#[inline(always)]
pub(super) fn all_lanes(operation: Arithmetic, ty: Type, operands: [&Vector; 3], result: &mut Vector, lanes: usize) {
    macro_rules! run {
        ($operation:expr) => {
            match ty {
                Type::B64 => run_loop($operation, Type::B64, operands, result, lanes),
                _ => run_loop($operation, Type::B32, operands, result, lanes),
            }
        };
    }
    macro_rules! dispatch {
        ($($name:ident)*) => {
            match operation {
                $(Arithmetic::$name => run!(Arithmetic::$name),)*
                Arithmetic::FloatCompare(predicate) => run!(Arithmetic::FloatCompare(predicate)),
                Arithmetic::DotBytes { signed } => run_loop(Arithmetic::DotBytes { signed }, Type::B32, operands, result, lanes),
            }
        };
    }
    for_each_arithmetic!(dispatch);
}

/// Logic on conditions is the same as on dwords, so `ty` is never [`Type::Bool`].
#[inline(always)]
fn run_loop(operation: Arithmetic, ty: Type, [a, b, c]: [&Vector; 3], result: &mut Vector, lanes: usize) {
    #[inline(always)]
    fn read(vector: &Vector, ty: Type, lane: usize) -> u64 {
        if matches!(ty, Type::B64) { vector.wide(lane) } else { vector.low[lane].into() }
    }
    let types = operation.operand_types(ty);
    let mut lane = 0;
    // A multiple of 32 needs no loop for a remainder.
    while lane < lanes.min(64) & !31 {
        let value = operation.evaluate(ty, [read(a, types[0], lane), read(b, types[1], lane), read(c, types[2], lane)]);
        result.low[lane] = value as u32;
        if matches!(operation.result_type(ty), Type::B64) {
            result.high[lane] = (value >> 32) as u32;
        }
        lane += 1;
    }
}
