//! Every tier gives what the reference gives, on seeded random programs.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Mutex;

use fastrand::Rng;
use wavetap_emu::{Host, Stats, Tier};
use wavetap_isa::{Generation, Isa, Op, Target, WaveSize};

use super::programs::{DISTURBANCE, EXEC, KERNEL, WAVE_DWORDS, Writer};
use super::templates::{Template, Zone, edge};
use crate::gpu::{Gpu, compile, on_tier};

const WAVES: usize = 48;
/// The bytes from one program to the next.
const SPACING: usize = 1 << 14;

/// Added to every seed, to try other programs than those of CI.
fn seed_offset() -> u64 {
    std::env::var("WAVETAP_SEED")
        .unwrap_or_default()
        .bytes()
        .fold(0, |sum, byte| (sum * 131 + u64::from(byte)) % (1 << 40))
}

/// The places in programs that have been compiled.
#[derive(Default)]
struct Compiled(Mutex<HashSet<u64>>);

impl Host for Compiled {
    fn compiled(&self, pc: u64, _: Range<usize>) {
        self.0.lock().unwrap().insert(pc);
    }
}

/// One GPU of each tier, with the same programs.
struct Tiers {
    programs: Vec<String>,
    gpus: Vec<(Tier, Gpu, Stats, Compiled)>,
    isa: Isa,
}

/// What a run leaves: the waves' registers and memory or else the fault, and the counts.
type Left = (Result<Vec<u32>, String>, [u64; 3]);

fn isa_of((target, lanes): (&str, u32)) -> Isa {
    Isa::new(target.parse::<Target>().unwrap().chip(), if lanes == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 })
        .unwrap()
}

impl Tiers {
    fn new(target: (&str, u32), programs: Vec<String>) -> Self {
        let placed = programs.iter().map(|program| format!(".balign {SPACING}\n{program}s_setpc_b64 s[34:35]\n"));
        let assembly = format!(".text\n.balign {SPACING}\nprograms:\n{}", placed.collect::<String>());
        let format = if isa_of(target).chip().generation() == Generation::Gfx9 { 0x2_7fac } else { 0x3101_6fac };
        let source =
            format!("#define LANES {}\n#define BUFFER_FORMAT {format}\n{KERNEL}\n__asm__({assembly:?});", target.1);
        let kernel = compile(&source, target);
        // Without a profile no address has a pattern, which takes other paths through the compiler.
        let options = Tier::available()
            .flat_map(|tier| [(tier, 6), (tier, 0)].into_iter().take(1 + usize::from(tier >= Tier::Avx2)));
        let gpus = options.map(|(tier, hot_after)| {
            (tier, Gpu::new(&kernel, on_tier(tier, hot_after)), Stats::default(), Compiled::default())
        });
        Self { programs, gpus: gpus.collect(), isa: isa_of(target) }
    }

    /// Runs each program on each tier, and says how many ended in a fault.
    fn compare(&mut self, rng: &mut Rng, mut dword: impl FnMut(&mut Rng, usize) -> u32) -> usize {
        let mut faults = 0;
        for number in 0..self.programs.len() {
            let mut waves: Vec<u32> = (0..WAVES * WAVE_DWORDS).map(|_| dword(rng, number)).collect();
            for (index, wave) in waves.chunks_mut(WAVE_DWORDS).enumerate() {
                if index % 2 == 0 {
                    wave[EXEC..][..2].fill(!0);
                }
                // The last waves break the patterns that the first have shown, and some then leave their memory.
                wave[DISTURBANCE] = if index < WAVES - 6 { 0 } else { 0x1c };
            }
            if number % 4 == 0 {
                waves[(WAVES - 1 - number / 4 % 2) * WAVE_DWORDS + DISTURBANCE] = 1 << rng.u32(26..32);
            }
            match self.agree(number, &waves) {
                Ok(has_faulted) => faults += usize::from(has_faulted),
                Err(difference) => panic!("{difference}\n{}", self.shrink(number, &waves)),
            }
        }
        self.check_counts();
        faults
    }

    /// Says whether the program ends in a fault, or else how a tier differs from the reference.
    fn agree(&mut self, number: usize, waves: &[u32]) -> Result<bool, String> {
        let results: Vec<_> = (0..self.gpus.len()).map(|gpu| self.run(gpu, number, waves)).collect();
        for (gpu, found) in results.iter().enumerate() {
            if let Some(difference) = difference(found, &results[0]) {
                return Err(format!("GPU {gpu} ({}), program {number}: {difference}", self.gpus[gpu].0));
            }
        }
        Ok(results[0].0.is_err())
    }

    /// Turns instructions into `s_nop`s for as long as the tiers still differ, and lists the rest.
    fn shrink(&mut self, number: usize, waves: &[u32]) -> String {
        const NOP: u32 = 0xbf80_0000;
        let (gpu, size) = (&self.gpus[0].1, self.isa.wave_size());
        let start = gpu.object().symbols().unwrap().iter().find(|it| it.name == "programs").unwrap().value;
        let (mut pc, mut kept) = (gpu.base + start + (number * SPACING) as u64, Vec::new());
        while let Some(inst) = gpu.device.instruction_at(pc, size).filter(|inst| inst.op() != Op::SSetpcB64) {
            kept.push((pc, inst));
            pc += size_of_val(inst.words()) as u64;
        }
        let mut difference = String::new();
        for at in (0..kept.len()).rev() {
            let ((pc, inst), write) = (kept[at], |tiers: &Self, pc, words: &[u32]| {
                tiers.gpus.iter().for_each(|it| it.1.memory.write(pc, bytemuck::cast_slice(words)).unwrap());
            });
            // A loop needs its counter to end.
            if ["s52", "s53"].iter().any(|counter| inst.to_string().contains(counter)) {
                continue;
            }
            write(self, pc, &vec![NOP; inst.words().len()]);
            match self.agree(number, waves) {
                Ok(_) => write(self, pc, inst.words()),
                Err(found) => (difference, _) = (found, kept.remove(at)),
            }
        }
        kept.iter().fold(format!("Shrunk: {difference}"), |text, (pc, inst)| format!("{text}\n{pc:#x}: {inst}"))
    }

    fn run(&mut self, gpu: usize, number: usize, waves: &[u32]) -> Left {
        let (_, gpu, total, compiled) = &mut self.gpus[gpu];
        let buffer = gpu.buffer(waves.len() as u32);
        gpu.memory.write(buffer, bytemuck::cast_slice(waves)).unwrap();
        let dispatch = gpu.dispatch(
            "run",
            WAVES as u32,
            self.isa.wave_size().lanes() as u16,
            &[buffer, (number * SPACING) as u64],
        );
        let mut execution = gpu.device.start(&dispatch).unwrap();
        let result =
            execution.run(compiled).map(|_| gpu.read(buffer, waves.len() as u32)).map_err(|fault| format!("{fault:?}"));
        let stats = execution.stats();
        *total += stats;
        [buffer, dispatch.kernarg].into_iter().for_each(|buffer| _ = gpu.memory.unmap(buffer));
        (result, [stats.wave_instructions, stats.lane_instructions, stats.lds_out_of_range])
    }

    /// The comparison means something only if each tier did its own work.
    fn check_counts(&self) {
        for (tier, _, stats, compiled) in &self.gpus {
            let (own, compiled) = (stats.instructions_in(*tier), compiled.0.lock().unwrap());
            assert_eq!(stats.by_tier.iter().sum::<u64>(), stats.wave_instructions);
            if *tier < Tier::Avx2 {
                assert_eq!((own, compiled.len()), (stats.wave_instructions, 0), "{tier}");
                continue;
            }
            assert!(own > stats.wave_instructions / 3 * 2, "{tier}: {stats:?}");
            assert!((1..own / 20).contains(&stats.fallbacks), "{tier}: {stats:?}");
            let programs: HashSet<_> = compiled.iter().map(|pc| pc / SPACING as u64).collect();
            assert!(programs.len() >= self.programs.len(), "{tier}: only {} programs were compiled", programs.len());
        }
    }
}

fn difference(found: &Left, expected: &Left) -> Option<String> {
    if let (Ok(found), Ok(expected)) = (&found.0, &expected.0)
        && let Some(at) = (0..found.len()).find(|&at| found[at] != expected[at])
    {
        let place = match at % WAVE_DWORDS {
            dword @ ..2048 => format!("v{} of lane {}", dword % 32, dword / 32),
            dword @ ..5120 => {
                format!("byte {} of {}", dword % 1024 * 4, ["global memory", "LDS", "scratch"][dword / 1024 - 2])
            }
            dword => format!("s{}", dword - 5120 + 16),
        };
        return Some(format!("in wave {}, {place} is {:#x}, not {:#x}", at / WAVE_DWORDS, found[at], expected[at]));
    }
    let [found, expected] = [found, expected].map(|(result, counts)| (result.as_ref().err(), counts));
    (found != expected).then(|| format!("{found:?}, not {expected:?}"))
}

fn every_operation(target: (&str, u32), seed: u64) {
    let (isa, rng) = (isa_of(target), &mut Rng::with_seed(seed + seed_offset()));
    let templates: Vec<_> = isa.ops().filter_map(|op| Template::of(op, isa, rng)).collect();
    let (masking, all): (Vec<_>, Vec<_>) = templates.into_iter().partition(Template::writes_exec);
    assert!(all.len() > 400 && masking.len() > 40, "{} and {}", all.len(), masking.len());
    // Comparisons are a third of all operations, and would crowd out the rest.
    let mut deck: Vec<_> = all.iter().flat_map(|it| vec![*it; if it.is_comparison() { 4 } else { 12 }]).collect();
    rng.shuffle(&mut deck);
    let (mut writer, mut programs) = (Writer { isa, rng, deck, all: &all, masking: &masking, variety: 0 }, Vec::new());
    while !writer.deck.is_empty() {
        writer.variety = [5, 25, 60][programs.len() % 3];
        programs.push(writer.program());
    }
    let faults = Tiers::new(target, programs).compare(rng, |rng, _| edge(rng));
    assert!(faults > 10, "only {faults} programs had a fault");
}

#[test]
fn gfx942() {
    every_operation(("gfx942", 64), 1);
}

#[test]
fn gfx1030_wave64() {
    every_operation(("gfx1030", 64), 2);
}

#[test]
fn gfx1100_wave32() {
    every_operation(("gfx1100", 32), 3);
}

#[test]
fn gfx1201_wave64() {
    every_operation(("gfx1201", 64), 4);
}

#[test]
fn float_arithmetic_gives_the_same_nans_with_ieee_mode_on_and_off() {
    const SPECIAL: [u32; 8] = [0, 0, 0, 0x7f80_0000, 0x7ff0_0000, 0x7f80_0123, 0xfff0_0456, 0x7ff8_0789];
    for (seed, target, ieee) in [(5, ("gfx942", 64), 1), (6, ("gfx942", 64), 0), (7, ("gfx1100", 32), 0)] {
        let (isa, rng) = (isa_of(target), &mut Rng::with_seed(seed + seed_offset()));
        let all: Vec<_> =
            isa.ops().filter_map(|op| Template::of(op, isa, rng)).filter(|it| it.1 != Zone::Any).collect();
        let mut writer = Writer { isa, rng, deck: Vec::new(), all: &all, masking: &[], variety: 0 };
        let programs = (0..60)
            .map(|_| format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 9, 1), {ieee}\n{}", writer.program()))
            .collect();
        // One special value sends a whole vector to the interpreter, so a missing check shows only if they are rare.
        Tiers::new(target, programs).compare(rng, |rng, number| match rng.u8(..[2, 16, 250][number % 3]) {
            0 => SPECIAL[rng.usize(..8)],
            _ => rng.f32().to_bits(),
        });
    }
}
