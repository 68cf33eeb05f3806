//! Host code gives what the steps give, on random runs of instructions.

use fastrand::Rng;
use wavetap_emu::Device;
use wavetap_isa::{Builder, Class, Inst, Isa, Modifier, Op, Operand, Reg, Regs, Role};

use crate::gpu::{Gpu, compile, threads};

/// Loads 32 VGPRs, 12 SGPRs, EXEC, VCC and SCC, runs what the test puts in place of the `s_nop`s, and saves them all.
const SOURCE: &str = r#"
  typedef u32 vectors __attribute__((vector_size(128)));
  typedef u32 scalars __attribute__((vector_size(64)));
  struct wave { vectors v[64]; scalars s; u32 padding[16]; };
  KERNEL run(struct wave *restrict out, const struct wave *restrict in) {
    vectors v = in[GROUP % 16].v[ITEM];
    scalars s = in[GROUP % 16].s;
    __asm__ volatile("s_mov_b64 s[32:33], exec\n s_mov_b64 vcc, s[30:31]\n s_mov_b64 exec, s[28:29]\n"
                     "s_bitcmp1_b32 s27, 0\n"
                     ".rept 200\n s_nop 7\n .endr\n"
                     "s_addc_u32 s27, s27, 0\n"
                     "s_mov_b64 s[28:29], exec\n s_mov_b64 s[30:31], vcc\n s_mov_b64 exec, s[32:33]"
                     : "+{v[0:31]}"(v), "+{s[16:31]}"(s) : : "s32", "s33", "vcc", "scc");
    out[GROUP % 16].v[ITEM] = v, out[GROUP % 16].s = s;
  }"#;
const WAVES: u32 = 16;
const DWORDS: u32 = 64 * 32 + 32;
const NOP_7: u32 = 0xbf80_0007;

/// Float results have registers of their own, so that other floats are made from them, and NaNs meet NaNs.
#[derive(Clone, Copy, PartialEq)]
enum Zone {
    Exact,
    Single,
    Double,
}

impl Zone {
    fn of(op: Op) -> Option<Self> {
        let name = op.name();
        let (verb, ty) = name.trim_start_matches("v_").trim_start_matches("pk_").rsplit_once('_')?;
        let arithmetic = ["add", "sub", "subrev", "mul", "fma", "fmac", "fmaak", "fmamk"].contains(&verb);
        match ty {
            _ if name.starts_with("s_") => {
                let special = ["rel", "reg", "pc_", "_f16", "_f32", "sendmsg"].iter().any(|part| name.contains(part));
                (!special).then_some(Self::Exact)
            }
            "f32" if arithmetic => Some(Self::Single),
            "f64" if arithmetic => Some(Self::Double),
            "f32" => verb.starts_with("cmp").then_some(Self::Exact),
            _ if !name.starts_with("v_") || name.contains("rel") || name.contains("lane") => None,
            _ => (ty.len() == 3 && ["32", "64", "24"].contains(&&ty[1..]) && ty != "f64").then_some(Self::Exact),
        }
    }

    fn register(self, rng: &mut Rng, count: u8) -> Operand {
        let (first, length) = [(0, 20), (20, 6), (26, 6)][self as usize];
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
struct Template(Op, Zone, [Kind; 7]);

impl Template {
    /// Tries the kinds until the encoder accepts them.
    fn of(op: Op, isa: Isa, rng: &mut Rng) -> Option<Self> {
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

    fn is_scalar(&self) -> bool {
        self.0.name().starts_with("s_")
    }

    fn writes_exec(&self) -> bool {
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
                (Kind::Vector(count), 4..7) => Zone::Exact.register(rng, count),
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
    fn instruction(self, isa: Isa, rng: &mut Rng, partners: &[Self]) -> Inst {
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
fn edge(rng: &mut Rng) -> u32 {
    const EDGES: [u32; 8] = [0, 1, u32::MAX, 1 << 31, i32::MAX as u32, 0x7f80_0000, 0x7ff0_0000, 0x0080_0000];
    [EDGES[rng.usize(..8)], rng.u32(..70), (rng.f32() - 0.5).to_bits(), rng.u32(..)][rng.usize(..4)]
}

/// What the last of `groups` workgroups leave, and the counts of instructions. A block gets host code once it has run 256 times.
fn run(gpu: &Gpu, program: &[Inst], waves: &[u32], groups: u32) -> (Vec<u32>, [u64; 2]) {
    let kernel = gpu.object().kernel("run").unwrap().clone();
    let original = gpu
        .object()
        .bytes_at(kernel.entry)
        .unwrap()
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_le_bytes)
        .position(|word| word == NOP_7);
    let mut words: Vec<u32> = program.iter().flat_map(Inst::words).copied().collect();
    words.resize(200, NOP_7);
    gpu.memory.write(gpu.base + kernel.entry + 4 * original.unwrap() as u64, bytemuck::cast_slice(&words)).unwrap();
    let [out, input] = [0, 1].map(|_| gpu.buffer(WAVES * DWORDS));
    gpu.memory.write(input, bytemuck::cast_slice(waves)).unwrap();
    let dispatch = gpu.dispatch("run", groups, kernel.descriptor.wave_size().lanes() as u16, &[out, input]);
    let mut execution = gpu.device.start(&dispatch).unwrap();
    execution.run(&()).unwrap();
    let stats = execution.stats();
    let result = gpu.read(out, WAVES * DWORDS);
    [out, input, dispatch.kernarg].into_iter().for_each(|buffer| _ = gpu.memory.unmap(buffer));
    (result, [stats.wave_instructions, stats.lane_instructions])
}

/// One GPU that makes host code, and one that goes lane by lane.
struct Tiers {
    hot: Gpu,
    plain: Gpu,
    isa: Isa,
}

impl Tiers {
    fn new(source: &str, target: (&str, u32)) -> Self {
        let mut plain = threads(1);
        plain.tier = wavetap_emu::Tier::Reference;
        let [hot, plain] = [threads(1), plain].map(|options| Gpu::new(&compile(source, target), options));
        let size = hot.object().kernel("run").unwrap().descriptor.wave_size();
        Self { isa: Isa::new(hot.object().chip(), size).unwrap(), hot, plain }
    }

    /// Runs the program on both. Every other wave has all its lanes active.
    fn compare(&self, program: &[Inst], dword: impl FnMut() -> u32) {
        let chip = self.hot.object().chip();
        let mut waves: Vec<u32> = std::iter::repeat_with(dword).take((WAVES * DWORDS) as usize).collect();
        waves.chunks_mut(DWORDS as usize).step_by(2).for_each(|wave| wave[64 * 32 + 12..][..2].fill(!0));
        let (expected, counts) = run(&self.plain, program, &waves, WAVES);
        let (found, found_counts) = run(&self.hot, program, &waves, 20 * WAVES);
        if let Some(at) = (0..found.len()).find(|&at| found[at] != expected[at]) {
            let (lane, register) = (at % DWORDS as usize / 32, at % 32);
            let program: String = program.iter().map(|inst| format!("\n{inst}")).collect();
            panic!("{chip:?}: lane {lane}, register {register}: {:#x}, not {:#x}{program}", found[at], expected[at]);
        }
        assert_eq!(found_counts, counts.map(|count| 20 * count), "{chip:?}");
    }
}

#[test]
fn hot_float_arithmetic_gives_the_same_nans_with_ieee_mode_on_and_off() {
    const SPECIAL: [u32; 8] = [0, 0, 0, 0x7f80_0000, 0x7ff0_0000, 0x7f80_0123, 0xfff0_0456, 0x7ff8_0789];
    for (seed, target, ieee) in [(1, ("gfx942", 64), 1), (2, ("gfx942", 64), 0), (3, ("gfx1100", 32), 0)] {
        let set_mode = format!(r#"volatile("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 9, 1), {ieee}\n" "#);
        let (tiers, rng) = (Tiers::new(&SOURCE.replace("volatile(", &set_mode), target), &mut Rng::with_seed(seed));
        let floats = tiers.isa.ops().filter(|&op| matches!(Zone::of(op), Some(Zone::Single | Zone::Double)));
        let templates: Vec<_> = floats.filter_map(|op| Template::of(op, tiers.isa, rng)).collect();
        for _ in 0..60 {
            // With results all over the registers, a long run has too many to check, and checks its sources.
            let mut hand: Vec<_> = (0..rng.usize(1..60)).map(|_| templates[rng.usize(..templates.len())]).collect();
            if rng.bool() {
                hand.iter_mut().for_each(|template| template.1 = Zone::Exact);
            }
            let program: Vec<_> = hand.iter().map(|it| it.instruction(tiers.isa, rng, &templates)).collect();
            // One special value sends eight lanes to the exact version, so a missing check shows only if they are rare.
            let rarity = [2, 8, 64][rng.usize(..3)];
            let mut dword = || if rng.u8(..rarity) == 0 { SPECIAL[rng.usize(..8)] } else { rng.f32().to_bits() };
            tiers.compare(&program, &mut dword);
        }
    }
}

#[test]
fn hot_blocks_give_the_same_results() {
    for (seed, target) in [(3, ("gfx942", 64)), (6, ("gfx1030", 64)), (7, ("gfx1100", 32)), (10, ("gfx1201", 64))] {
        let tiers = Tiers::new(SOURCE, target);
        let (isa, rng) = (tiers.isa, &mut Rng::with_seed(seed));
        let templates: Vec<_> = isa.ops().filter_map(|op| Template::of(op, isa, rng)).collect();
        let (masking, templates): (Vec<_>, Vec<_>) = templates.into_iter().partition(Template::writes_exec);
        let (scalars, vectors): (Vec<_>, Vec<_>) = templates.iter().copied().partition(Template::is_scalar);
        assert!(vectors.len() > 100 && scalars.len() > 80 && masking.len() > 40, "{target:?}");
        // Comparisons are half of all operations, and would crowd out the rest.
        let weight = |it: &Template| if it.0.name().contains("cmp") || it.is_scalar() { 8 } else { 24 };
        let mut deck: Vec<_> = templates.iter().flat_map(|it| vec![*it; weight(it)]).collect();
        rng.shuffle(&mut deck);
        deck.extend((0..10 * scalars.len()).map(|_| scalars[rng.usize(..scalars.len())]));
        while !deck.is_empty() {
            let mut hand = deck.split_off(deck.len().saturating_sub(rng.usize(2..60)));
            for _ in 0..rng.usize(..4) {
                hand.insert(rng.usize(hand.len() / 2..=hand.len()), masking[rng.usize(..masking.len())]);
            }
            let program: Vec<_> = hand.iter().map(|template| template.instruction(isa, rng, &vectors)).collect();
            tiers.compare(&program, || edge(rng));
        }
    }
}
