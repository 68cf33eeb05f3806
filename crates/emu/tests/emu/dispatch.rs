//! The state in which waves start, and what they count.

use wavetap_emu::{FaultKind, Options, StartError, Tier};
use wavetap_testkit::TARGETS;

use crate::gpu::{Gpu, compile, threads};

fn strict() -> Options {
    let mut options = threads(1);
    options.strict = true;
    options
}

#[test]
fn every_work_item_of_a_ragged_grid_runs_once_with_its_own_ids() {
    let source = "KERNEL ids(u32 *out) {
      u32 x = __builtin_amdgcn_workgroup_id_x() * 7 + __builtin_amdgcn_workitem_id_x();
      u32 y = __builtin_amdgcn_workgroup_id_y() * 5 + __builtin_amdgcn_workitem_id_y();
      u32 z = __builtin_amdgcn_workgroup_id_z() * 3 + __builtin_amdgcn_workitem_id_z();
      out[(z * 11 + y) * 20 + x] += 1 + x + 100 * y + 10000 * z;
    }";
    let expected: Vec<u32> =
        (0..20 * 11 * 7).map(|at| 1 + at % 20 + 100 * (at / 20 % 11) + 10000 * (at / 220)).collect();
    for target in TARGETS {
        let gpu = Gpu::new(&compile(source, target), strict());
        let out = gpu.buffer(20 * 11 * 7);
        let mut dispatch = gpu.dispatch("ids", 1, 1, &[out]);
        (dispatch.grid, dispatch.block) = ([20, 11, 7], [7, 5, 3]);
        gpu.run(&dispatch).unwrap();
        assert_eq!(gpu.read(out, 20 * 11 * 7), expected, "{target:?}");
    }
}

#[test]
fn kernels_see_their_packet_queue_and_number() {
    let source = "KERNEL pointers(u64 *out) {
      extern u64 dispatch_id(void) __asm__(\"llvm.amdgcn.dispatch.id\");
      out[0] = (u64)__builtin_amdgcn_dispatch_ptr(), out[1] = (u64)__builtin_amdgcn_queue_ptr(), out[2] = dispatch_id();
    }";
    for target in [("gfx900", 64), ("gfx942", 64), ("gfx1201", 32)] {
        let gpu = Gpu::new(&compile(source, target).flags(["-mcode-object-version=4"]), strict());
        let out = gpu.buffer(6);
        let mut dispatch = gpu.dispatch("pointers", 1, 1, &[out]);
        (dispatch.packet, dispatch.queue, dispatch.id) = (0x1_0000_0040, 0x3_0000_0080, 0x5_0000_0006);
        gpu.run(&dispatch).unwrap();
        assert_eq!(gpu.read(out, 6), [0x40, 1, 0x80, 3, 6, 5], "{target:?}");
    }
}

#[test]
fn preloaded_arguments_arrive_in_registers() {
    let source = "KERNEL sum(u64 *out, u64 a, u64 b, u64 c) { *out = a + 10 * b + 100 * c; }";
    for target in [("gfx90a", 64), ("gfx942", 64), ("gfx950", 64)] {
        let gpu = Gpu::new(&compile(source, target).flags(["-mllvm", "-amdgpu-kernarg-preload-count=4"]), strict());
        let descriptor = gpu.object().kernel("sum").unwrap().descriptor;
        assert!(descriptor.is_set(wavetap_object::Field::KernargPreloadLength));
        let out = gpu.buffer(2);
        gpu.run(&gpu.dispatch("sum", 1, 1, &[out, 1, 2, 3])).unwrap();
        assert_eq!(gpu.read(out, 2), [321, 0], "{target:?}");
    }
}

/// One function reaches all three address spaces through a flat pointer, with a different one in each lane.
const FLAT: &str = "
  __attribute__((noinline)) static u32 bump(u32 *place, u32 by) { return *place += by; }
  KERNEL flat(u32 *out, u64 length) {
    LDS u32 shared[64];
    u32 own[8];
    for (u32 k = 0; k < length; k++) own[k] = 1000 * k;
    shared[ITEM] = 7, out[ITEM] = 9;
    u32 *places[] = {&out[ITEM], (u32 *)&shared[ITEM], &own[ITEM % 8]};
    bump(places[ITEM % 3], ITEM);
    out[ITEM] += bump(&own[ITEM % 8], 1) + bump((u32 *)&shared[ITEM], 2);
  }";

#[test]
fn flat_pointers_lead_to_global_memory_lds_and_scratch() {
    let expected: Vec<u32> = (0..64).map(|item| 9 + item + 1000 * (item % 8) + 1 + 7 + 2).collect();
    for target in TARGETS {
        for (version, tier) in
            [("-mcode-object-version=4", Tier::fastest()), ("-mcode-object-version=6", Tier::Reference)]
        {
            let mut options = strict();
            options.tier = tier;
            let gpu = Gpu::new(&compile(FLAT, target).flags([version]), options);
            let out = gpu.buffer(64);
            gpu.run(&gpu.dispatch("flat", 1, 64, &[out, 8])).unwrap();
            assert_eq!(gpu.read(out, 64), expected, "{target:?} {version}");
        }
    }
}

#[test]
fn running_off_the_end_of_scratch_is_a_fault() {
    for target in TARGETS {
        let gpu = Gpu::new(&compile(FLAT, target), threads(1));
        let dispatch = gpu.dispatch("flat", 1, 64, &[gpu.buffer(64), 4096]);
        let fault = gpu.run(&dispatch).unwrap_err();
        let FaultKind::Scratch { offset, size, limit, .. } = fault.kind else { panic!("{target:?}: {fault}") };
        assert!(offset + i64::from(size) > limit.into() && offset < i64::from(limit) + 64, "{target:?}: {fault}");
    }
}

#[test]
fn instructions_are_counted_for_waves_and_for_lanes() {
    let source = r#"KERNEL counted(void) {
      __asm__ volatile("s_nop 0\n s_mov_b64 exec, 7\n s_nop 0\n s_nop 0\n s_mov_b64 exec, 0");
    }"#;
    let gpu = Gpu::new(&compile(source, ("gfx90a", 64)), threads(1));
    let mut execution = gpu.device.start(&gpu.dispatch("counted", 3, 100, &[])).unwrap();
    execution.run(&()).unwrap();
    // Each group has waves of 64 and 36 lanes, which run the five instructions and `s_endpgm`.
    let stats = execution.stats();
    assert_eq!((stats.waves, stats.wave_instructions, stats.lane_instructions), (6, 36, 3 * (2 * 100 + 2 * 3 * 3)));
}

#[test]
fn impossible_dispatches_do_not_start() {
    let gpu = Gpu::new(&compile("KERNEL empty(void) {}", ("gfx90a", 64)), threads(1));
    let refusal = |change: fn(&mut wavetap_emu::Dispatch)| {
        let mut dispatch = gpu.dispatch("empty", 1, 64, &[]);
        change(&mut dispatch);
        gpu.device.start(&dispatch).err()
    };
    assert!(matches!(refusal(|it| it.block = [64, 0, 1]), Some(StartError::Block(_))));
    assert!(matches!(refusal(|it| it.block = [1025, 1, 1]), Some(StartError::Block(_))));
    assert!(matches!(refusal(|it| it.lds_size = 65537), Some(StartError::Lds { .. })));
    assert!(matches!(refusal(|it| it.scratch_size = u32::MAX), Some(StartError::Scratch { .. })));
    assert!(matches!(refusal(|it| it.kernel_object = 0), Some(StartError::Descriptor(0))));
    assert!(matches!(refusal(|it| it.grid = [u32::MAX; 3]), Some(StartError::Grid)));
}
