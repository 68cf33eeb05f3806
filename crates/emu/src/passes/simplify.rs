//! Algebraic rules. Most undo what is only an artefact of keeping values in registers between instructions.

use crate::ir::Arithmetic::{self, *};
use crate::ir::{Op, Type, Value};

/// A cheaper form of an operation, if there is one. The builder has already folded constants.
pub(super) fn simplify<'b>(operation: Arithmetic, operands: &[Value<'b>]) -> Option<Value<'b>> {
    let operands @ [a, b, _] = [0, 1, 2].map(|at| operands[at.min(operands.len() - 1)]);
    if matches!(operation, Add | Multiply | And | Or | Xor | Equal) && a.constant().is_some() {
        return Some(b.binary(operation, a));
    }
    identity(operation, operands)
        .or_else(|| with_constant(operation, a, b.constant()?))
        .or_else(|| as_dwords(operation, operands))
}

fn identity(operation: Arithmetic, [a, b, c]: [Value; 3]) -> Option<Value> {
    match operation {
        And | Or | FloatMin | FloatMax if a == b => Some(a),
        Pack => {
            a.as_result_of(Low).zip(b.as_result_of(High)).filter(|(low, high)| low[0] == high[0]).map(|(low, _)| low[0])
        }
        Select if b == c => Some(b),
        Select => {
            a.as_result_of(Xor).filter(|it| it[1].constant() == Some(1)).map(|[inverse, ..]| inverse.select(c, b))
        }
        TestBit if a.constant() == Some(a.ty().ones()) => Some(a.builder().bool(true)),
        TestBit if b.operands_if(|op| *op == Op::LaneId).is_some() => own_bit(a),
        HalfToSingle => {
            a.as_result_of(And).filter(|it| it[1].constant() == Some(0xffff)).map(|it| it[0].unary(HalfToSingle))
        }
        _ => None,
    }
}

/// An active lane's bit of a mask that comes from conditions in the lanes, without the detour through the mask.
fn own_bit(mask: Value) -> Option<Value> {
    /// Masks are seldom combined more deeply, and without a limit this could take exponential time.
    const DEPTH: u32 = 6;
    fn leaf(mask: Value) -> Value {
        let ir = mask.builder();
        match mask.constant() {
            Some(_) => mask.lane_bit(),
            // Going through the rules again would start a new search, with a new depth.
            None => ir.add(Op::Arithmetic(TestBit, mask.ty()), &[mask, ir.lane_id()], Type::Bool),
        }
    }
    fn search(mask: Value, depth: u32) -> Option<Value> {
        if let Some([condition, ..]) = mask.operands_if(|op| *op == Op::Ballot) {
            return Some(condition);
        }
        let (operation, [a, b, _]) = [And, Or, Xor].into_iter().find_map(|it| Some((it, mask.as_result_of(it)?)))?;
        let depth = depth.checked_sub(1)?;
        match (search(a, depth), search(b, depth)) {
            (None, None) => None,
            (of_a, of_b) => Some(of_a.unwrap_or_else(|| leaf(a)).binary(operation, of_b.unwrap_or_else(|| leaf(b)))),
        }
    }
    search(mask, DEPTH)
}

/// The other operand and the constant, if `value` is this operation with a constant.
fn split(value: Value, operation: Arithmetic) -> Option<(Value, u64)> {
    value.as_result_of(operation).and_then(|[a, b, _]| Some((a, b.constant()?)))
}

fn with_constant(operation: Arithmetic, a: Value, constant: u64) -> Option<Value> {
    // The side of a union that has all the bits which matter.
    let side_with = |wanted: u64| {
        let [left, right, _] = a.as_result_of(Or)?;
        [(left, right), (right, left)].into_iter().find(|&(_, other)| possible_bits(other) & wanted == 0).map(|it| it.0)
    };
    match operation {
        Add | And | Or | Xor if let Some((inner, earlier)) = split(a, operation) => {
            Some(inner.binary(operation, operation.evaluate(a.ty(), [earlier, constant, 0])))
        }
        Multiply if constant.is_power_of_two() => Some(a << u64::from(constant.ilog2())),
        And if possible_bits(a) & !constant == 0 => Some(a),
        And if possible_bits(a) & constant == 0 => Some(a.like(0)),
        And => side_with(constant).map(|side| side & constant),
        ShiftLeft | ShiftRight | ShiftRightSigned if constant >= a.ty().bits().into() => {
            Some(a.binary(operation, constant % u64::from(a.ty().bits())))
        }
        ShiftRight
            if let Some((inner, by)) = split(a, ShiftLeft)
                && by == constant =>
        {
            Some(inner & a.ty().ones() >> by)
        }
        ShiftRight => side_with(u64::MAX << constant).map(|side| side >> constant),
        PickBytes if constant & 0x8080_8080 == 0x8080_8080 => Some(a.like(0)),
        Equal => {
            let [condition, if_true, if_false] = a.as_result_of(Select)?;
            let [if_true, if_false] = [if_true.constant()?, if_false.constant()?].map(|it| it == constant);
            Some(if if_true == if_false { a.builder().bool(if_true) } else { condition ^ u64::from(if_false) })
        }
        _ => None,
    }
}

/// The bits that can be set in a value, as far as a short search tells.
fn possible_bits(value: Value) -> u64 {
    fn search(value: Value, depth: u32) -> u64 {
        let of = |operand| search(operand, depth - 1);
        let bits = match value.constant() {
            Some(bits) => bits,
            None if depth == 0 => u64::MAX,
            None if value.as_result_of(SingleToHalf).is_some() => 0xffff,
            None if let Some([a, b, _]) = value.as_result_of(And) => of(a) & of(b),
            None if let Some([a, b, _]) = value.as_result_of(Or) => of(a) | of(b),
            None if let Some((a, by)) = split(value, ShiftLeft) => of(a) << by,
            None if let Some((a, by)) = split(value, ShiftRight) => of(a) >> by,
            None => u64::MAX,
        };
        bits & value.ty().ones()
    }
    search(value, 4)
}

/// Does a varying operation of 64 bits on dwords. Registers hold the dwords apart, so for addresses and other integers
/// that is cheaper than packing them. Hosts also lack some of these operations on vectors.
fn as_dwords<'b>(operation: Arithmetic, [a, b, c]: [Value<'b>; 3]) -> Option<Value<'b>> {
    let (x, y) = if operation == Select { (b, c) } else { (a, b) };
    let is_apart = |value: Value| value.is_uniform() || value.as_result_of(Pack).is_some();
    let is_wanted = is_apart(x) && is_apart(y) || matches!(operation, Below | ShiftRightSigned);
    if x.ty() != Type::B64 || a.is_uniform() && x.is_uniform() && y.is_uniform() || !is_wanted {
        return None;
    }
    let each = |combine: &dyn Fn(Value<'b>, Value<'b>) -> Value<'b>| {
        combine(x.low(), y.low()).pack(combine(x.high(), y.high()))
    };
    let ordered = || x.high().binary(operation, y.high()) | x.high().equals(y.high()) & x.low().below(y.low());
    Some(match (operation, y.constant()) {
        (And | Or | Xor, _) => each(&|x, y| x.binary(operation, y)),
        (Select, _) => each(&|x, y| a.select(x, y)),
        (Add, _) => {
            let low = x.low() + y.low();
            low.pack(x.high() + y.high() + low.below(x.low()).to_dword())
        }
        (Equal, _) => x.low().equals(y.low()) & x.high().equals(y.high()),
        (Below | Less, _) => ordered(),
        (ShiftLeft, Some(by @ 32..)) => x.low().like(0).pack(x.low() << (by - 32)),
        (ShiftLeft, Some(by)) => (x.low() << by).pack(x.high() << by | x.low() >> (32 - by)),
        (ShiftRight, Some(by @ 32..)) => (x.high() >> (by - 32)).pack(0),
        (ShiftRightSigned, Some(by @ 32..)) => {
            x.high().shift_right_signed(by - 32).pack(x.high().shift_right_signed(31))
        }
        (ShiftRight | ShiftRightSigned, Some(by)) => {
            (x.low() >> by | x.high() << (32 - by)).pack(x.high().binary(operation, by))
        }
        (ShiftRightSigned, None) => {
            let sign = x.shift_right_signed(63);
            (x ^ sign) >> y ^ sign
        }
        _ => return None,
    })
}
