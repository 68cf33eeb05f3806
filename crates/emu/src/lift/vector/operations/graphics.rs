//! Single-precision operations made for shaders: cube maps, and Direct3D 9's rule that zero times anything is zero.

use wavetap_isa::Op::{self, *};
use wavetap_isa::Predicate;

use crate::ir::Value;
use crate::lift::helper::OperandType::F32;
use crate::lift::vector::{Alu, Results};
use crate::numeric::{Float, exact};

pub(super) fn results<'a, 'b>(alu: Alu<'a, 'b>, op: Op) -> Option<Results<'a, 'b>> {
    let (floats, flushing) = (alu.floats(F32), alu.flush_denormals());
    let factors = |a: Value<'b>, b: Value<'b>| {
        let are_nonzero = !(floats.is_zero(a) | floats.is_zero(b));
        [a, b].map(|factor| are_nonzero.select(factor, 0))
    };
    let multiply = |[a, b]: [Value<'b>; 2]| floats.multiply(a, b);
    let fma = |[a, b]: [Value<'b>; 2], c| flushing.floats(F32).fma(a, b, c);
    let mad = |[a, b]: [Value<'b>; 2], c| flushing.floats(F32).unfused(a, b, c);
    let cube = alu.keep_denormals().scale_in_any_denormal_mode();
    let env = cube.floats(F32).env;
    Some(match op {
        VMulDx9ZeroF32 => alu.map(F32, |[a, b]| multiply(factors(a, b))),
        VMullitF32 => alu.map(F32, |[a, b, c]| {
            let lowest = a.float(f32::MIN.into());
            (b.compare(Predicate::Greater, lowest) & c.compare(Predicate::Greater, c.like(0)))
                .select(multiply(factors(a, b)), lowest)
        }),
        VFmaDx9ZeroF32 => flushing.map(F32, |[a, b, c]| fma(factors(a, b), c)),
        VFmacDx9ZeroF32 => flushing.map(F32, |[a, b]| fma(factors(a, b), flushing.old(F32))),
        VMadLegacyF32 => flushing.map(F32, |[a, b, c]| mad(factors(a, b), c)),
        VMacLegacyF32 => flushing.map(F32, |[a, b]| mad(factors(a, b), flushing.old(F32))),
        VCubeidF32 => cube.helper(|direction| cube_face(direction)[0]),
        VCubescF32 => cube.helper(move |direction| env.passed_on(cube_face(direction)[1])),
        VCubetcF32 => cube.helper(move |direction| env.passed_on(cube_face(direction)[2])),
        VCubemaF32 => cube.helper(move |direction| {
            let axis = cube_face(direction)[3].flushed();
            exact::fma(axis, 2.0, 0.0, env.rounding(f32::FORMAT)).with_nans_of([axis], env.is_ieee())
        }),
        _ => return None,
    })
}

/// The number of the face that a direction points at, its two coordinates there, and its major axis.
fn cube_face((x, y, z): (f32, f32, f32)) -> [f32; 4] {
    // Denormals count as zeros in the choice of the face, but are not flushed in the coordinates.
    let size = |axis: f32| axis.flushed().abs();
    let is_negative = |axis: f32| axis.flushed() < 0.0;
    if size(z) >= size(x) && size(z) >= size(y) {
        if is_negative(z) { [5.0, -x, -y, z] } else { [4.0, x, -y, z] }
    } else if size(y) >= size(x) {
        if is_negative(y) { [3.0, x, -z, y] } else { [2.0, x, z, y] }
    } else if is_negative(x) {
        [1.0, z, -y, x]
    } else {
        [0.0, -z, -y, x]
    }
}
