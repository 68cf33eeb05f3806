//! Compiled code is shared, replaced when it no longer fits, and kept within a bound.

use std::sync::atomic::{AtomicU32, Ordering};

use wavetap_emu::{Dispatch, FaultKind, Host, Stats, Tier};

use crate::gpu::{Gpu, compile, on_tier, threads};

const TARGET: (&str, u32) = ("gfx942", 64);
const SOURCE: &str = "
  KERNEL gather(u32 *out, const u32 *indices) { out[GROUP * 64 + ITEM] = indices[indices[GROUP * 64 + ITEM]] + 1000; }
  KERNEL endless(volatile u32 *words) { for (;;) words[ITEM] += 1; }";

fn compiling_tiers() -> impl Iterator<Item = Tier> {
    Tier::available().filter(|&tier| tier >= Tier::Avx2)
}

/// Counts the blocks that are compiled.
#[derive(Default)]
struct Counter(AtomicU32);

impl Host for Counter {
    fn compiled(&self, _: u64, _: std::ops::Range<usize>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

fn run(gpu: &Gpu, dispatch: &Dispatch) -> (Stats, u32) {
    let (mut execution, counter) = (gpu.device.start(dispatch).unwrap(), Counter::default());
    execution.run(&counter).unwrap();
    (execution.stats(), counter.0.into_inner())
}

/// A dispatch of `gather`, and the address of its result.
fn gather(gpu: &Gpu, indices: &[u32]) -> (Dispatch, u64) {
    let [out, input] = [(); 2].map(|()| gpu.buffer(indices.len() as u32));
    gpu.memory.write(input, bytemuck::cast_slice(indices)).unwrap();
    (gpu.dispatch("gather", indices.len() as u32 / 64, 64, &[out, input]), out)
}

#[test]
fn threads_and_dispatches_share_host_code_until_the_guest_code_changes() {
    for tier in compiling_tiers() {
        let mut options = threads(2);
        options.tier = tier;
        let gpu = Gpu::new(&compile(SOURCE, TARGET), options);
        let (dispatch, out) = gather(&gpu, &Vec::from_iter(0..1 << 20));
        // The kernel is one block.
        assert_eq!(run(&gpu, &dispatch).1, 1);
        let (stats, compiled) = run(&gpu, &dispatch);
        assert_eq!((stats.instructions_in(tier), stats.fallbacks, compiled), (stats.wave_instructions, 0, 0));

        let entry = gpu.base + gpu.object().kernel("gather").unwrap().entry;
        let literal = gpu.read(entry, 32).iter().position(|&word| word == 1000).unwrap();
        gpu.memory.write(entry + 4 * literal as u64, &2000u32.to_le_bytes()).unwrap();
        assert_eq!(run(&gpu, &dispatch).1, 1);
        assert!(gpu.read(out, 1 << 20).into_iter().eq(2000..2000 + (1 << 20)));
    }
}

#[test]
fn a_block_whose_pattern_stops_holding_is_compiled_again() {
    for tier in compiling_tiers() {
        let (gpu, mut rng) = (Gpu::new(&compile(SOURCE, TARGET), on_tier(tier, 64)), fastrand::Rng::with_seed(1));
        let indices =
            Vec::from_iter((0..1 << 20).map(|index| if index < 1 << 16 { index } else { rng.u32(..1 << 20) }));
        let (dispatch, out) = gather(&gpu, &indices);
        let (stats, compiled) = run(&gpu, &dispatch);
        assert!(compiled == 2 && (1..stats.waves / 4).contains(&stats.fallbacks), "{compiled} times, {stats:?}");
        assert!(gpu.read(out, 1 << 20).into_iter().eq(indices.iter().map(|&index| indices[index as usize] + 1000)));
    }
}

#[test]
fn host_code_stops_using_a_buffer_that_is_unmapped_under_it() {
    struct Unmapper<'a>(&'a Gpu, u64);
    impl Host for Unmapper<'_> {
        fn should_pause(&self) -> bool {
            _ = self.0.memory.unmap(self.1);
            false
        }
    }
    for tier in compiling_tiers() {
        let gpu = Gpu::new(&compile(SOURCE, TARGET), on_tier(tier, 4));
        let words = gpu.buffer(64);
        let mut execution = gpu.device.start(&gpu.dispatch("endless", 1, 64, &[words])).unwrap();
        let fault = execution.run(&Unmapper(&gpu, words)).unwrap_err();
        assert!(matches!(fault.kind, FaultKind::Memory { address, .. } if address == words), "{fault:?}");
        assert!(execution.stats().instructions_in(tier) > 100, "{:?}", execution.stats());
    }
}

#[test]
fn the_cache_stays_within_its_limit() {
    const LIMIT: usize = 1 << 18;
    let source: String = (0..200).map(|n| format!("KERNEL k{n}(u32 *out) {{ out[ITEM] += ITEM * {n}; }}\n")).collect();
    let largest_size = |limit| {
        let mut options = on_tier(Tier::fastest(), 0);
        options.code_cache_limit = limit;
        let gpu = Gpu::new(&compile(&source, TARGET), options);
        let out = gpu.buffer(64);
        let sizes = (0..400).map(|n| {
            gpu.run(&gpu.dispatch(&format!("k{}", n % 200), 1, 64, &[out])).unwrap();
            gpu.device.code_cache_size()
        });
        let largest = sizes.max().unwrap();
        assert!(gpu.read(out, 64).into_iter().eq((0..64).map(|item| item * 199 * 200)));
        largest
    };
    assert!(largest_size(LIMIT) <= LIMIT && largest_size(1 << 30) > 2 * LIMIT);
}
