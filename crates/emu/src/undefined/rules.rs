//! How undefined bits pass through one operation in one lane.
//!
//! Moves, masks and shifts are exact to the bit, since compilers use them on values that are only partly initialised.
//! Sums and comparisons look at the range that their operands can have. For the rest, one undefined bit spoils all.

use crate::ir::Arithmetic::{self, *};
use crate::ir::{Helper, HelperArguments, Type};
use crate::state::Treatment::{self, Computed, Copied, Shifted};
use crate::state::Undefined;

/// An operand, with its undefined bits if it has any.
pub(super) type Operand<S> = (u64, Option<Undefined<S>>);

#[inline(always)]
fn bits_of<S: Copy>((_, undefined): Operand<S>) -> u64 {
    undefined.map_or(0, |it| it.bits)
}

/// `bits` are undefined because of `cause`.
#[inline(always)]
fn result<S: Copy>(cause: Option<Undefined<S>>, bits: u64, treatment: Treatment) -> Option<Undefined<S>> {
    cause.filter(|_| bits != 0).map(|cause| Undefined { bits, treatment: cause.treatment.max(treatment), ..cause })
}

/// Of two parts of one value, that which was computed is the one to name.
#[inline(always)]
pub(super) fn union<S: Copy>(first: Option<Undefined<S>>, second: Option<Undefined<S>>) -> Option<Undefined<S>> {
    match (first, second) {
        (Some(first), Some(second)) => Some(Undefined {
            bits: first.bits | second.bits,
            ..if second.treatment > first.treatment { second } else { first }
        }),
        _ => first.or(second),
    }
}

/// The same for the operands of an operation that masks or merges bit fields.
#[inline(always)]
fn packed<S: Copy>(first: Option<Undefined<S>>, second: Option<Undefined<S>>) -> Option<Undefined<S>> {
    union(first, second).map(|it| if it.treatment == Shifted { Undefined { treatment: Copied, ..it } } else { it })
}

/// Whether a product only repeats a byte or a half, of which `most` has all bits that can be set. `memset` does that.
#[inline(always)]
fn repeats(most: u64, factor: u64) -> bool {
    matches!((most, factor), (..=0xff, 0x101 | 0x101_0101 | 0x101_0101_0101_0101) | (..=0xffff, 0x1_0001))
}

/// The undefined bits of a part of a value.
#[inline(always)]
pub(super) fn moved<S: Copy>(value: Option<Undefined<S>>, change: impl Fn(u64) -> u64) -> Option<Undefined<S>> {
    result(value, value.map_or(0, |it| change(it.bits)), Copied)
}

/// All of a result is undefined because of `cause`.
#[inline(always)]
pub(super) fn spoiled<S: Copy>(cause: Option<Undefined<S>>, ty: Type) -> Option<Undefined<S>> {
    result(cause, ty.ones(), Computed)
}

#[inline(always)]
pub(super) fn arithmetic<S: Copy>(operation: Arithmetic, ty: Type, operands: [Operand<S>; 3]) -> Option<Undefined<S>> {
    let [(a, of_a), (b, of_b), (c, of_c)] = operands;
    let (in_a, in_b) = (bits_of(operands[0]), bits_of(operands[1]));
    let (any, ones) = (of_a.or(of_b).or(of_c), operation.result_type(ty).ones());
    let evaluate = |a, b| operation.evaluate(ty, [a, b, c]);
    let computed = |bits: u64| result(any, bits & ones, Computed);
    // With the sign bit flipped, signed numbers have the order of unsigned ones.
    let sign = if matches!(operation, Less | MinSigned | MaxSigned) { ty.ones() ^ ty.ones() >> 1 } else { 0 };
    let (least, greatest) =
        (|it: u64, bits: u64| it & !bits | sign & bits, |it: u64, bits: u64| it & !bits | !sign & bits);
    let ([least_a, least_b], [most_a, most_b]) =
        ([least(a, in_a), least(b, in_b)], [greatest(a, in_a), greatest(b, in_b)]);
    match operation {
        And => packed(moved(of_a, |bits| bits & (b | in_b)), moved(of_b, |bits| bits & (a | in_a))),
        Or => packed(moved(of_a, |bits| bits & (!b | in_b)), moved(of_b, |bits| bits & (!a | in_a))),
        Xor => result(union(of_a, of_b), in_a | in_b, if in_a & in_b != 0 { Computed } else { Copied }),
        Low | High => moved(of_a, |bits| evaluate(bits, 0)),
        Pack => union(of_a, moved(of_b, |bits| bits << 32)),
        ShiftLeft | ShiftRight | ShiftRightSigned | TestBit if in_b & u64::from(ty.bits() - 1) != 0 => {
            result(of_b, ones, Computed)
        }
        PickBytes if in_b != 0 => result(of_b, ones, Computed),
        ShiftLeft | ShiftRight | ShiftRightSigned => {
            result(of_a, evaluate(in_a, b), if b % 8 != 0 { Shifted } else { Copied })
        }
        TestBit | PickBytes => moved(of_a, |bits| evaluate(bits, b)),
        Select if of_a.is_some() => computed(b ^ c | in_b | bits_of(operands[2])),
        Select => operands[if a != 0 { 1 } else { 2 }].1,
        // A sum with no carries only packs fields together.
        Add if most_a & most_b == 0 && in_a | in_b != ones => union(of_a, of_b),
        Add => computed(evaluate(least_a, least_b) ^ evaluate(most_a, most_b) | in_a | in_b),
        Subtract => computed(evaluate(least_a, most_b) ^ evaluate(most_a, least_b) | in_a | in_b),
        Multiply | MultiplyHigh | MultiplyHighSigned if most_a == 0 || most_b == 0 => None,
        Multiply if in_b == 0 && repeats(most_a, b) => moved(of_a, |bits| evaluate(bits, b)),
        Multiply if in_a == 0 && repeats(most_b, a) => moved(of_b, |bits| evaluate(a, bits)),
        Multiply => {
            let lowest = |bits: u64, other: u64| bits.trailing_zeros() + other.trailing_zeros();
            computed(u64::MAX.unbounded_shl(lowest(in_a, most_b).min(lowest(in_b, most_a))))
        }
        Equal => computed(((a ^ b) & !(in_a | in_b) == 0).into()),
        Below | Less => computed(evaluate(least_a, most_b) ^ evaluate(most_a, least_b)),
        Min | Max | MinSigned | MaxSigned => {
            let differing = evaluate(least_a, least_b) ^ evaluate(most_a, most_b);
            computed(u64::MAX.unbounded_shr(differing.leading_zeros()))
        }
        LeadingZeros => computed(if evaluate(least_a, 0) == evaluate(most_a, 0) { 0 } else { 0x7f }),
        CountOnes => computed(0x7f),
        DotBytes { .. } => {
            let matters =
                |at: u32| (in_a | in_b) >> at & 0xff != 0 && most_a >> at & 0xff != 0 && most_b >> at & 0xff != 0;
            computed(if [0, 8, 16, 24].into_iter().any(matters) { ones } else { 0 })
        }
        HalfToSingle => computed(if in_a & 0xffff != 0 { ones } else { 0 }),
        SingleToHalf => computed(0xffff),
        _ => computed(ones),
    }
}

/// A helper can ignore some bits of its arguments, such as the other half of a register, and nothing says which. So it
/// is tried with other values in the undefined bits, and each half of a dword that ever changes is undefined.
pub(super) fn call<S: Copy>(helper: &dyn Helper, ty: Type, arguments: [Operand<S>; 4]) -> Option<Undefined<S>> {
    /// Zero, NaN, and small numbers of both signs in each float format.
    const FILLINGS: [u64; 4] = [0, u64::MAX, 0x3f80_3c00_3f80_3c00, 0xc049_c248_c049_c248];
    let actual = helper.one_lane(arguments.map(|it| it.0));
    let changes = |filling: u64| {
        let filled: HelperArguments = arguments.map(|it| it.0 & !bits_of(it) | filling & bits_of(it));
        helper.one_lane(filled) ^ actual
    };
    let changed = FILLINGS.into_iter().fold(0, |all, filling| all | changes(filling));
    let halves = [0, 16, 32, 48].into_iter().map(|at| 0xffff << at).filter(|half| changed & half != 0);
    result(arguments.into_iter().find_map(|it| it.1), halves.sum::<u64>() & ty.ones(), Computed)
}

#[cfg(test)]
mod tests {
    use wavetap_isa::Reg;

    use super::*;
    use crate::state::Source;

    fn operand(value: u64, bits: u64) -> Operand<Source> {
        let undefined = Undefined { bits, source: Source::Register(Reg::Vgpr(0)), treatment: Copied };
        (value, (bits != 0).then_some(undefined))
    }

    /// The judge is the operation itself: a bit that changes with the undefined bits of the operands is undefined.
    #[test]
    fn no_bit_that_depends_on_undefined_bits_counts_as_defined() {
        let mut random = fastrand::Rng::with_seed(1);
        let operations = [
            Add,
            Subtract,
            Multiply,
            MultiplyHigh,
            And,
            Or,
            Xor,
            ShiftLeft,
            ShiftRight,
            ShiftRightSigned,
            Min,
            Max,
            MinSigned,
            MaxSigned,
            Equal,
            Below,
            Less,
            TestBit,
            CountOnes,
            LeadingZeros,
            PickBytes,
            Pack,
            FloatAdd,
            HalfToSingle,
            SingleToHalf,
        ];
        for _ in 0..200_000 {
            let operation = operations[random.usize(..operations.len())];
            let mut field = || u64::from((random.u32(..) >> random.u32(..32)).rotate_left(8 * random.u32(..4)));
            let (values, masks) = ([field(), field()], [field(), field()]);
            let masks = masks.map(|mask| if random.u8(..3) == 0 { 0 } else { mask });
            let operands = [operand(values[0], masks[0]), operand(values[1], masks[1]), (0, None)];
            let undefined = arithmetic(operation, Type::B32, operands).map_or(0, |it| it.bits);
            let [a, b] = [0, 1].map(|at| values[at] ^ random.u64(..) & masks[at]);
            let changed =
                operation.evaluate(Type::B32, [a, b, 0]) ^ operation.evaluate(Type::B32, [values[0], values[1], 0]);
            assert_eq!(changed & !undefined, 0, "{operation:?} of {values:x?} with {masks:x?} undefined");
        }
    }

    #[test]
    fn masks_shifts_and_packing_keep_the_defined_half_defined() {
        let of = |operation, a, b| {
            arithmetic(operation, Type::B32, [a, b, (0, None)]).map(|it| (it.bits, it.treatment != Copied))
        };
        let high_half = operand(0x1234, 0xffff_0000);
        assert_eq!(of(And, high_half, operand(0xffff, 0)), None);
        assert_eq!(of(ShiftLeft, high_half, operand(16, 0)), None);
        assert_eq!(of(HalfToSingle, high_half, operand(0, 0)), None);
        assert_eq!(of(Equal, high_half, operand(7, 0)), None);
        assert_eq!(of(ShiftRight, high_half, operand(16, 0)), Some((0xffff, false)));
        assert_eq!(of(Add, operand(0, 0xffff_0000), operand(7, 0)), Some((0xffff_0000, false)));
        assert_eq!(of(Add, high_half, high_half), Some((0xffff_0000, true)));
    }
}
