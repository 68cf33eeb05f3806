//! Random arithmetic instructions, for every operation of a chip. They use v0 to v31, s16 to s27, VCC, SCC and EXEC.

use fastrand::Rng;
use wavetap_emu::Device;
use wavetap_isa::{Builder, Class, Inst, Isa, Modifier, Op, Operand, Reg, Regs, Role};

/// Float results have registers of their own, so that other floats are made from them, and NaNs meet NaNs.
#[derive(Clone, Copy, PartialEq)]
pub enum Zone {
    Any,
    Single,
    Double,
}

impl Zone {
    /// Nothing for an operation that could reach other registers, or that reads a clock.
    fn of(op: Op) -> Option<Self> {
        let name = op.name();
        if ["rel", "reg", "pc_", "sendmsg", "idx", "barrier", "acc"].iter().any(|part| name.contains(part)) {
            return None;
        }
        let (verb, ty) = name.trim_start_matches("v_").trim_start_matches("pk_").rsplit_once('_')?;
        let is_arithmetic = ["add", "sub", "subrev", "mul", "fma", "fmac", "fmaak", "fmamk"].contains(&verb);
        Some(match ty {
            "f32" if is_arithmetic => Self::Single,
            "f64" if is_arithmetic => Self::Double,
            _ => Self::Any,
        })
    }

    fn register(self, rng: &mut Rng, count: u8) -> Operand {
        let (first, length) = [(0, 32), (20, 6), (26, 6)][self as usize];
        Regs::new(Reg::Vgpr(first + rng.u8(..length / count) * count), count).into()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Missing,
    Vector(u8),
    Scalar(u8),
    Mask,
    Literal,
    Immediate,
}

const ROLES: [Role; 7] = [Role::Dst, Role::CarryOut, Role::Src0, Role::Src1, Role::Src2, Role::Constant, Role::Imm];

/// An operation with the kinds of operands that it takes.
#[derive(Clone, Copy)]
pub struct Template(Op, pub Zone, [Kind; 7]);

impl Template {
    /// Tries the kinds until the encoder accepts them.
    pub fn of(op: Op, isa: Isa, rng: &mut Rng) -> Option<Self> {
        use Kind::{Immediate, Literal, Mask, Missing, Scalar, Vector};
        let zone = Zone::of(op)?;
        let (any, scalar, none) = ([Vector(1), Vector(2), Missing, Mask], [Scalar(1), Scalar(2), Missing], &[Missing]);
        let choices: [&[Kind]; 7] = match op.name().starts_with("s_") {
            true => [&scalar, none, &scalar, &scalar, none, none, &[Immediate, Missing]],
            false => [&any, &any[2..], &any[..2], &any[..3], &any, &[Missing, Literal], none],
        };
        let mut all = (0..choices.iter().map(|kinds| kinds.len()).product()).map(|mut number: usize| {
            Self(op, zone, choices.map(|kinds| (kinds[number % kinds.len()], number /= kinds.len()).0))
        });
        let computes =
            |inst: Inst| matches!(inst.class(), Class::ScalarAlu | Class::VectorAlu) && Device::can_execute(&inst);
        all.find(|template| template.fill(isa, rng, false).finish().is_ok_and(computes))
    }

    pub fn is_comparison(&self) -> bool {
        self.0.name().contains("cmp")
    }

    pub fn is_scalar(&self) -> bool {
        self.0.name().starts_with("s_")
    }

    pub fn writes_exec(&self) -> bool {
        self.0.name().contains("cmpx") || self.0.name().contains("exec")
    }

    fn fill(self, isa: Isa, rng: &mut Rng, varied: bool) -> Builder {
        let Self(op, zone, kinds) = self;
        let mut builder = isa.build(op);
        let sgprs = |rng: &mut Rng, count: u8| Regs::new(Reg::Sgpr(16 + rng.u8(..12 / count) * count), count).into();
        for (role, kind) in ROLES.into_iter().zip(kinds) {
            let operand = match (kind, if varied && role != Role::Dst { rng.u8(..10) } else { 9 }) {
                (Kind::Missing, _) => continue,
                (Kind::Literal, _) | (Kind::Vector(_) | Kind::Scalar(_), 0) => Operand::Literal(edge(rng) | 1 << 10),
                (Kind::Immediate, _) => Operand::Imm(edge(rng) & 0xffff),
                (Kind::Vector(_) | Kind::Scalar(_) | Kind::Mask, 1) => Operand::Int(rng.i8(-1..=4)),
                (Kind::Vector(_) | Kind::Scalar(_), 2) => Operand::Int(rng.i8(-16..=64)),
                (Kind::Vector(count), 3) => sgprs(rng, count),
                (Kind::Vector(count), 4..7) => Zone::Any.register(rng, count),
                (Kind::Vector(count), _) => zone.register(rng, count),
                (Kind::Scalar(count), 3) => Regs::new(if rng.bool() { Reg::VccLo } else { Reg::ExecLo }, count).into(),
                (Kind::Scalar(count), _) => sgprs(rng, count),
                (Kind::Mask, _) if varied && rng.bool() => sgprs(rng, isa.vcc().count),
                (Kind::Mask, _) => isa.vcc().into(),
            };
            builder = builder.operand(role, operand);
        }
        use Modifier::{Abs0, Abs1, Clamp, Neg0, Neg1, Neg2, NegHi1, OpSel0, OpSel1, OpSelHi0};
        let modifiers = [Neg0, Neg1, Neg2, Abs0, Abs1, NegHi1, OpSel0, OpSel1, OpSelHi0, Clamp];
        for modifier in modifiers.into_iter().filter(|_| varied && !self.is_scalar() && rng.u8(..8) == 0) {
            builder = builder.modifier(modifier, (modifier != OpSelHi0).into());
        }
        builder
    }

    /// A random instruction of this operation, now and then with another as a VOPD.
    pub fn instruction(self, isa: Isa, rng: &mut Rng, partners: &[Self]) -> Inst {
        let dual = |rng: &mut Rng| {
            let partner = partners[rng.usize(..partners.len())].fill(isa, rng, false);
            self.fill(isa, rng, false).with(partner).finish().ok()
        };
        let tries = if isa.has(Op::SDelayAlu) && !self.is_scalar() && rng.bool() { 200 } else { 0 };
        (0..tries).find_map(|_| dual(rng)).unwrap_or_else(|| {
            let varied = (0..100).find_map(|_| self.fill(isa, rng, true).finish().ok());
            varied.unwrap_or_else(|| self.fill(isa, rng, false).finish().unwrap())
        })
    }
}

/// Values at which carries, signs, shifts and floats change their ways, and ordinary ones.
pub fn edge(rng: &mut Rng) -> u32 {
    const EDGES: [u32; 8] = [0, 1, u32::MAX, 1 << 31, i32::MAX as u32, 0x7f80_0000, 0x7ff0_0000, 0x0080_0000];
    [EDGES[rng.usize(..8)], rng.u32(..70), (rng.f32() - 0.5).to_bits(), rng.u32(..)][rng.usize(..4)]
}
