//! Atomics. Their meanings are the same in every address space, and their names say which they have.

use wavetap_isa::{Access, Generation, Modifier, Role, Space};

use super::address::{Addressing, LdsAddressing, Locate};
use super::place::Port;
use super::transfer::{Way, transfer, two_addresses};
use crate::code::{Lowered, Lowering, Step};
use crate::fault::FaultKind;
use crate::memory::Site;
use crate::numeric::functions::{Nans, max, min};
use crate::numeric::{Bf16, F16, Float, Rounding, exact};
use crate::wave::{Precision, Row, Wave, lanes_of};

/// The operands of one lane, each in the low bits.
#[derive(Clone, Copy)]
struct Values {
    old: u64,
    data: u64,
    /// What a compare-and-swap expects, or the second datum of an LDS operation.
    other: u64,
    rules: FloatRules,
}

/// How an atomic treats denormals and NaNs.
#[derive(Clone, Copy)]
struct FloatRules {
    flush: bool,
    nans: Nans,
    /// A sum of two NaNs is the one in memory, and not the operand.
    keeps_old_nan: bool,
}

/// What an atomic makes of the value in memory.
#[derive(Clone, Copy)]
pub(super) struct Atomic {
    pub(super) wide: bool,
    function: fn(Values) -> u64,
    /// It adds integers, as most do, which is not worth a call.
    adds: bool,
    rules: FloatRules,
}

impl Atomic {
    pub(super) fn of(code: &Lowering, space: Space) -> Lowered<Self> {
        let name = code.inst.op().name();
        let name = name.split_once("atomic_").map_or(name.trim_start_matches("ds_"), |(_, rest)| rest);
        let name = ["_rtn", "_num", "_src2", "_2addr", "_stride64"]
            .iter()
            .fold(name.to_owned(), |it, noise| it.replace(noise, ""));
        let wide = name.ends_with("64");
        let (verb, ty) = name.rsplit_once('_').map_or((&*name, ""), |(verb, ty)| (verb, &ty[..1]));
        let function = if name.starts_with("pk_") { packed(&name) } else { meaning(verb, ty, wide) };
        let single = !wide && !name.starts_with("pk_");
        let by_mode = code.mode.flushes_inputs(if single { Precision::Single } else { Precision::HalfOrDouble });
        let flush = match (space, verb) {
            (_, "add") if wide => false,
            (Space::Lds, _) => by_mode,
            // CDNA 3's manual says that it flushes too, but LLVM counts on it not to.
            (_, "add") => code.generation() == Generation::Gfx9 && !code.chip().is_gfx94x(),
            _ => by_mode && single,
        };
        let nans = if code.generation() >= Generation::Gfx12 { Nans::Lose } else { Nans::SignalingWin };
        let keeps_old_nan = space != Space::Lds && code.generation() < Generation::Gfx12;
        let rules = FloatRules { flush, nans, keeps_old_nan };
        let adds = verb == "add" && ty != "f";
        Ok(Self { wide, adds, function: function.ok_or(FaultKind::Unsupported("this atomic"))?, rules })
    }

    #[inline(always)]
    pub(super) fn apply(self, old: u64, data: u64, other: u64) -> u64 {
        if self.adds {
            return old.wrapping_add(data);
        }
        (self.function)(Values { old, data, other, rules: self.rules })
    }
}

/// `ty` is the letter of the type in the name.
fn meaning(verb: &str, ty: &str, wide: bool) -> Option<fn(Values) -> u64> {
    Some(match (verb, ty, wide) {
        ("add", "f", false) => add::<f32>,
        ("add", "f", true) => add::<f64>,
        ("min", "f", false) => |v| select::<f32>(v, min),
        ("min", "f", true) => |v| select::<f64>(v, min),
        ("max", "f", false) => |v| select::<f32>(v, max),
        ("max", "f", true) => |v| select::<f64>(v, max),
        ("cmpswap" | "cmpstore" | "cmpst", "f", false) => swap_if_equal::<f32>,
        ("cmpswap" | "cmpstore" | "cmpst", "f", true) => swap_if_equal::<f64>,
        ("min", "i", false) => |v| (v.old as i32).min(v.data as i32) as u64,
        ("min", "i", true) => |v| (v.old as i64).min(v.data as i64) as u64,
        ("max", "i", false) => |v| (v.old as i32).max(v.data as i32) as u64,
        ("max", "i", true) => |v| (v.old as i64).max(v.data as i64) as u64,
        ("min", ..) => |v| v.old.min(v.data),
        ("max", ..) => |v| v.old.max(v.data),
        ("swap" | "storexchg" | "write", ..) => |v| v.data,
        ("cmpswap" | "cmpstore" | "cmpst", ..) => |v| if v.old == v.other { v.data } else { v.old },
        ("add", ..) => |v| v.old.wrapping_add(v.data),
        ("sub", ..) => |v| v.old.wrapping_sub(v.data),
        ("rsub", ..) => |v| v.data.wrapping_sub(v.old),
        ("csub" | "sub_clamp", ..) => |v| v.old.saturating_sub(v.data),
        ("cond_sub", ..) => |v| v.old.checked_sub(v.data).unwrap_or(v.old),
        ("wrap", ..) => |v| v.old.checked_sub(v.data).unwrap_or(v.old + v.other),
        ("inc", ..) => |v| if v.old >= v.data { 0 } else { v.old + 1 },
        ("dec", ..) => |v| if v.old == 0 || v.old > v.data { v.data } else { v.old - 1 },
        ("and", ..) => |v| v.old & v.data,
        ("or", ..) => |v| v.old | v.data,
        ("xor", ..) => |v| v.old ^ v.data,
        ("mskor", ..) => |v| v.old & !v.data | v.other,
        ("condxchg32", ..) => |v| {
            let chosen = (v.data >> 31 & 0x1_0000_0001) * 0xffff_ffff;
            v.old & !chosen | v.data & chosen & 0x7fff_ffff_7fff_ffff
        },
        _ => return None,
    })
}

fn packed(name: &str) -> Option<fn(Values) -> u64> {
    fn both<F: Float>(v: Values) -> u64 {
        let half = |shift: u32| add::<F>(Values { old: v.old >> shift & 0xffff, data: v.data >> shift & 0xffff, ..v });
        half(0) | half(16) << 16
    }
    match name {
        "pk_add_f16" => Some(both::<F16>),
        "pk_add_bf16" => Some(both::<Bf16>),
        _ => None,
    }
}

fn float<F: Float>(code: u64, flush: bool) -> F {
    if flush { F::from_code(code).flushed() } else { F::from_code(code) }
}

fn add<F: Float>(v: Values) -> u64 {
    let (old, data) = (float::<F>(v.old, v.rules.flush), float::<F>(v.data, v.rules.flush));
    let sum = if F::FORMAT.bits() < 32 { exact::add(old, data, Rounding::NEAREST) } else { old + data };
    let (first, second) = if v.rules.keeps_old_nan { (old, data) } else { (data, old) };
    match [first, second].into_iter().find(|operand| operand.is_nan()) {
        Some(nan) => nan.quieted(),
        None if sum.is_nan() => F::invalid(),
        None => float::<F>(sum.code(), v.rules.flush),
    }
    .code()
}

/// Denormals are flushed for the comparison only.
fn select<F: Float>(v: Values, choose: fn(F, F, Nans) -> F) -> u64 {
    let (old, data) = (float::<F>(v.old, v.rules.flush), float::<F>(v.data, v.rules.flush));
    match choose(old, data, v.rules.nans).code() {
        chosen if chosen == old.code() => v.old,
        chosen if chosen == data.code() => v.data,
        quieted => quieted,
    }
}

/// Here too, denormals are flushed for the comparison only, although the manuals say otherwise.
fn swap_if_equal<F: Float>(v: Values) -> u64 {
    let equal = float::<F>(v.old, v.rules.flush) == float::<F>(v.other, v.rules.flush);
    if equal { v.data } else { v.old }
}

pub(super) fn lower(code: &mut Lowering, access: Access) -> Lowered {
    let (name, atomic) = (code.inst.op().name(), Atomic::of(code, access.space)?);
    let dwords = 1 + usize::from(atomic.wide);
    let mut addressing = Addressing::of(code, access.space, 0)?;
    let data = match &mut addressing {
        Addressing::Lds(lds) if name.contains("_src2_") => datum_from_lds(code, lds, dwords as u32)?,
        _ => code.row(Role::Data)?,
    };
    let second = code.inst.operand(Role::Data2).map(|_| code.row(Role::Data2)).transpose()?;
    let returned = code.inst.operand(Role::Dst).map(|_| code.row(Role::Dst)).transpose()?;
    code.polls |= returned.is_some() && access.space != Space::Lds;
    let other = second.unwrap_or(data.plus(dwords));
    let (mut parts, mut count) = ([(addressing, data, other); 2], 1);
    if access.addresses == 2 {
        let [first, second] = two_addresses(code, addressing, 4 * dwords as u32);
        (parts, count) = ([(first, data, data), (second, other, other)], 2);
    } else if name.contains("cmpst_") {
        // Before gfx11, LDS takes the value to compare with first.
        parts[0] = (addressing, other, data);
    }
    let site = Site::at(code.pc);
    code.push(Step::new(move |wave, context| {
        let mut port = Port { wave, context, site };
        // A debugger can have the instruction tried again, so no lane may be done if another faults.
        let may_retry = port.wave.debug.attached && access.space != Space::Lds;
        for lane in lanes_of(if may_retry { port.wave.exec() } else { 0 }) {
            let place = addressing.place(port.wave, lane, 0, 4 * dwords as u32);
            port.update(place, atomic.wide, |old| old).map_err(|kind| kind.in_lane(lane))?;
        }
        for lane in lanes_of(port.wave.exec()) {
            let mut olds = [0; 2];
            for (old, &(addressing, data, other)) in olds.iter_mut().zip(&parts[..count]) {
                let [data, other] = [data, other].map(|rows| lane_value(port.wave, rows, lane, atomic.wide));
                let place = addressing.place(port.wave, lane, 0, 4 * dwords as u32);
                let updated = port.update(place, atomic.wide, |old| atomic.apply(old, data, other));
                *old = updated.map_err(|kind| kind.in_lane(lane))?;
            }
            let Some(returned) = returned else { continue };
            for (part, old) in olds[..count].iter().enumerate() {
                for dword in 0..dwords {
                    port.wave.row_mut(returned.plus(part * dwords + dword))[lane] = (old >> (32 * dword)) as u32;
                }
            }
        }
        Ok(())
    }));
    Ok(())
}

#[inline(always)]
fn lane_value(wave: &Wave, rows: Row, lane: usize, wide: bool) -> u64 {
    u64::from(wave.row(rows)[lane]) | if wide { u64::from(wave.row(rows.plus(1))[lane]) << 32 } else { 0 }
}

/// The `src2` forms find their datum in LDS, at a distance in dwords that the offset or the address's top bits give.
fn datum_from_lds(code: &mut Lowering, target: &mut LdsAddressing, dwords: u32) -> Lowered<Row> {
    let (offset, address) = (code.inst.modifier(Modifier::Offset), target.lanes);
    let source = code.map(address, move |address| {
        let distance = if offset & 0x8000 != 0 { address as i32 >> 17 } else { offset << 17 >> 17 };
        (address & 0x1_ffff).wrapping_add_signed(4 * distance)
    });
    *target = LdsAddressing { lanes: code.map(address, |address| address & 0x1_ffff).into(), offset: 0 };
    let datum = code.temporaries(dwords);
    transfer(code, Addressing::Lds(LdsAddressing { lanes: source.into(), offset: 0 }), 4 * dwords, datum, Way::Load)?;
    Ok(datum)
}
