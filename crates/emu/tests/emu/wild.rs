//! No guest code, however wrong, makes the emulator panic or reach beyond its buffers.

use fastrand::Rng;
use wavetap_emu::{Device, Host, Protection, Tier};
use wavetap_isa::{Flow, Isa};
use wavetap_testkit::TARGETS;

use crate::gpu::{Gpu, compile, on_tier};

/// Fills registers with pointers into the buffer and with small numbers, and leaves room for one instruction.
const SOURCE: &str = r#"
  KERNEL wild(u64 buffer, u64 noise) {
    LDS u32 shared[64];
    volatile u32 own[4] = {0};
    u64 mine = buffer + ITEM * 4, wrong = noise * (ITEM + 1);
    __asm__ volatile(".rept 6\n s_nop 7\n .endr\n s_endpgm" : : "{s[8:9]}"(buffer), "{s[10:11]}"(noise),
                     "{v[2:3]}"(mine), "{v[4:5]}"(wrong), "{v6}"(&shared[ITEM]), "{v7}"(own[ITEM % 4]) : "memory");
  }"#;

const GUARD: u8 = 0xa5;

struct Impatient;

impl Host for Impatient {
    fn should_pause(&self) -> bool {
        true
    }
}

/// Something in a flat or global encoding whose fields are often the pointers' registers, or `off`.
fn flat_access(rng: &mut Rng) -> [u32; 3] {
    let [a, b, c] =
        [(); 3].map(|()| u32::from_le_bytes([(); 4].map(|()| [0, 0, 2, 4, 8, 0x7c, 0x7d, 0x7f][rng.usize(..8)])));
    let encoding = [0xdc, 0xdd, 0xec, 0xee][rng.usize(..4)];
    [encoding << 24 | rng.u32(..) & 0xff_c000 | a & 0xff, b, c & 0xffff]
}

#[test]
fn random_instructions_end_in_a_result_or_a_fault() {
    const NOP_7: u32 = 0xbf80_0007;
    for (seed, target) in TARGETS.into_iter().enumerate() {
        // The first workgroup is interpreted and profiled, and the second runs as host code.
        let options = on_tier(Tier::available().rev().nth(seed % 2).unwrap(), 1);
        let (gpu, mut rng) = (Gpu::new(&compile(SOURCE, target), options), Rng::with_seed(seed as u64));
        let kernel = gpu.object().kernel("wild").unwrap().clone();
        let isa = Isa::new(gpu.object().chip(), kernel.descriptor.wave_size()).unwrap();
        let entry = gpu.base + kernel.entry;
        let code = gpu.read(entry, (gpu.memory.range_at(entry).unwrap().end - entry) as u32 / 4);
        let hole = entry + 4 * code.windows(6).position(|words| words == [NOP_7; 6]).unwrap() as u64;
        let mut host = vec![GUARD; 3 << 10];
        // SAFETY: `host` outlives the dispatches, and is not touched until they have ended.
        unsafe { gpu.memory.map(1 << 32, 1 << 10, host.as_mut_ptr().add(1 << 10), Protection::ReadWrite) }.unwrap();
        let dispatch = gpu.dispatch("wild", 2, 48, &[1 << 32]);
        let (mut finished, mut faulted) = (0, 0);
        while finished + faulted < 5000 {
            // Sparse bits make low registers, which hold the pointers, likelier.
            let sparse = |rng: &mut Rng| rng.u32(..) & if rng.bool() { !0 } else { 0x0f0f_0f0f };
            let words = [rng.u32(..) & 0xffff_0000 | 1 << 31 | sparse(&mut rng), sparse(&mut rng), sparse(&mut rng)];
            let words = match rng.u8(..4) {
                0 => words.map(|_| rng.u32(..)),
                1 => flat_access(&mut rng),
                _ => words,
            };
            let Ok(inst) = isa.decode(bytemuck::cast_slice(&words)) else { continue };
            if !Device::can_execute(&inst) || matches!(inst.flow(), Flow::Jump | Flow::Branch | Flow::Call) {
                continue;
            }
            gpu.memory.write(hole, bytemuck::cast_slice(&[NOP_7; 6])).unwrap();
            gpu.memory.write(hole, bytemuck::cast_slice(inst.words())).unwrap();
            gpu.memory.write(dispatch.kernarg + 8, &(rng.u64(..) >> rng.u32(..64)).to_le_bytes()).unwrap();
            match gpu.device.start(&dispatch).unwrap().run(&Impatient) {
                Ok(_) => finished += 1,
                Err(_) => faulted += 1,
            }
        }
        assert!(finished > 1000 && faulted > 25, "{target:?}: {finished} finished and {faulted} faulted");
        assert!(host[..1 << 10].iter().chain(&host[2 << 10..]).all(|&byte| byte == GUARD), "{target:?}");
        assert!(host.iter().any(|&byte| byte != GUARD), "{target:?}: no store reached the buffer");
    }
}
