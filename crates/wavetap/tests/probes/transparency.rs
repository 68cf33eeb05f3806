//! Probes are transparent: each kind of kernel gives the same result with a probe that overwrites all that it may.

use std::fs;
use std::path::Path;

use wavetap_testkit::{KnownLaunch, RandomKernels, Run, assert_called_everywhere, clobbering_probe, llvm};

use crate::assembly::Handwritten;
use crate::support::{Expect, Scratch, wavetap};
use crate::{GPUS, Gpu, compile};

const CDNA: [Gpu; 3] = [("gfx908", 64), ("gfx90a", 64), ("gfx942", 64)];

/// Runs kernel `k` for 64 work-items with a call at every instruction, and compares with the plain run.
#[track_caller]
fn assert_unchanged(kernel: &Path, probe: &Path, function: &str, options: &str) {
    let (scratch, mut results) = (Scratch::new(), Vec::new());
    let (arguments, options) = options.split_once(';').unwrap_or(("", options));
    let launch = || {
        let mut command = scratch.wavetap("launch");
        command.arg(kernel).args("--kernel k --grid 1 --block 64 out:result:256".split(' '));
        command.args(arguments.split_whitespace());
        command
    };
    let options: Vec<_> = options.split_whitespace().collect();
    assert_called_everywhere(launch, (probe, function), &options, || {
        results.push(fs::read(scratch.path("result")).unwrap())
    });
    assert!(results[0].iter().any(|&byte| byte != 0), "{kernel:?} computes nothing");
    assert!(results[0] == results[1], "{kernel:?} gives another result with {function} {options:?}");
}

#[track_caller]
fn assert_unchanged_by_both(kernel: &Path, (target, lanes): Gpu, arguments: &str) {
    let probe = clobbering_probe(target, lanes).path();
    assert_unchanged(kernel, &probe, "clobber", &format!("{arguments};"));
    assert_unchanged(kernel, &probe, "clobber_with_stack", &format!("{arguments};--link external"));
}

#[test]
fn probes_work_in_kernels_that_have_no_scratch() {
    for (target, lanes) in GPUS.into_iter().filter(|gpu| gpu.0.starts_with("gfx9") || gpu.1 == 32) {
        let probe = clobbering_probe(target, lanes).path();
        let known = KnownLaunch::benchmarks(target).remove(1);
        for link in ["--link=merge", "--link=external"] {
            let launch = || {
                let mut command = wavetap("launch");
                command.arg(&known.input).args(known.arguments());
                command
            };
            assert_called_everywhere(launch, (&probe, "clobber"), &[link], || known.assert_result());
        }
    }
}

#[test]
fn random_kernels_with_calls_stacks_and_barriers_keep_their_results() {
    let (kernels, scratch) = (RandomKernels::new(1..2), Scratch::new());
    let (expected, result) = (kernels.expected(), scratch.path("result"));
    for (target, lanes) in [("gfx90a", 64), ("gfx1100", 32)] {
        let (object, probe) =
            (kernels.compile().gpu(target).flags(["-O2"]).path(), clobbering_probe(target, lanes).path());
        for (name, expected) in kernels.names().zip(&expected) {
            let launch = || {
                let mut command = wavetap("launch");
                command.arg(&object).args(RandomKernels::launch_arguments(&name, &result));
                command
            };
            let check = || assert_eq!(RandomKernels::difference(expected, &fs::read(&result).unwrap()), None, "{name}");
            assert_called_everywhere(launch, (&probe, "clobber"), &[], check);
        }
    }
}

#[test]
fn registers_are_preserved_when_all_are_live() {
    for (gpu, scc) in GPUS.into_iter().zip([true, false].into_iter().cycle()) {
        let vgprs = match gpu {
            ("gfx900" | "gfx908", _) => 64,
            _ => 128,
        };
        // Each of these is all that a workgroup of 1,024 work-items can have.
        let kernel = Handwritten { vgprs, ..Handwritten::new(gpu) };
        let kernel = match gpu.0 {
            "gfx1100" | "gfx1201" => Handwritten { vgprs: 192, ..kernel },
            _ => kernel,
        };
        let (object, probe) = (kernel.assemble(&kernel.all_registers_live(scc)), clobbering_probe(gpu.0, gpu.1).path());
        if gpu.0 == "gfx1010" {
            let mut command = Scratch::new().wavetap("instrument -o /dev/null --probe");
            command.current_dir("/").arg(format!("{}:clobber", probe.display())).args(["--at", "mnemonic:s_sleep"]);
            command.arg(&object).fails(4, "no register of any kind is free");
            continue;
        }
        assert_unchanged(&object, &probe, "clobber_with_stack", "");
        let scratch = Scratch::new();
        let mut command = scratch.wavetap("instrument -o out --probe");
        command.arg(format!("{}:clobber", probe.display())).args(["--at", "instruction"]).arg(&object).text();
        let [before, after] =
            [object, scratch.path("out")].map(|file| wavetap("kernels --json --block 1024").arg(file).json());
        assert_eq!(before[0]["vgprs"], after[0]["vgprs"], "{gpu:?}");
        assert_eq!(before[0]["waves_per_simd"], after[0]["waves_per_simd"], "{gpu:?}");
    }
}

#[test]
fn agprs_that_a_probe_overwrites_are_restored() {
    for gpu in CDNA {
        let kernel = Handwritten { vgprs: 64, agprs: 64, ..Handwritten::new(gpu) };
        let probe = clobbering_probe(gpu.0, gpu.1).flags(["-DAGPRS"]).path();
        assert_unchanged(&kernel.assemble(&kernel.all_registers_live(true)), &probe, "clobber", "");
    }
}

#[test]
fn agprs_make_room_for_the_vgprs_of_a_probe() {
    for gpu in [CDNA[1], CDNA[2]] {
        let kernel = Handwritten { vgprs: 4, agprs: 120, ..Handwritten::new(gpu) };
        let multiply = "s_mov_b64 exec, -1\ns_nop 4\nv_mfma_f32_16x16x4f32 a[0:3], v1, v2, a[4:7]\ns_nop 7\ns_nop 7";
        let body = kernel.all_registers_live(false).replace("s_mov_BITS EXEC, -1", multiply);
        assert_unchanged_by_both(&kernel.assemble(&body), gpu, "");
    }
}

#[test]
fn matrix_multiplications_in_flight_keep_their_results() {
    let source = "typedef float Tile __attribute__((ext_vector_type(16)));
        KERNEL void k(float *out, int rounds) {
            Tile sum = ID;
            for (int i = 0; i < rounds; i++) sum = __builtin_amdgcn_mfma_f32_32x32x2f32(ID % 7, i + sum[1] * 0.001f, sum, 0, 0, 0);
            out[ID] = sum[0] + sum[5] + sum[15];
        }";
    for gpu in CDNA {
        assert_unchanged_by_both(&compile(source, gpu, &[]), gpu, "i32:3");
    }
}

#[test]
fn preloaded_arguments_arrive_even_if_they_fill_the_user_sgprs() {
    let source = "KERNEL void k(unsigned *out, long a, long b, long c, long d, long e, long f) {
        out[ID] = ID + a + 3 * b + 5 * c + 7 * (d >> 32) + 11 * e + 13 * (f >> 32) + __builtin_amdgcn_workgroup_id_x(); }";
    for gpu in [CDNA[1], CDNA[2]] {
        let kernel = compile(source, gpu, &["-mllvm", "-amdgpu-kernarg-preload-count=16"]);
        let descriptor = llvm("llvm-objdump").args(["-D", "--disassemble-symbols=k.kd"]).arg(&kernel).text();
        assert!(descriptor.contains("kernarg_preload_length"), "{descriptor}");
        assert_unchanged_by_both(&kernel, gpu, "u64:1 u64:2 u64:3 u64:0x400000000 u64:5 u64:0x600000000");
    }
}

#[test]
fn pc_relative_data_and_functions_are_still_found() {
    let source = "static const unsigned table[] = {3, 1, 4, 1, 5, 9, 2, 6};
        unsigned variable = 7;
        __attribute__((noinline)) unsigned twice(unsigned x) { return 2 * x + variable; }
        __attribute__((noinline)) unsigned chain(unsigned x) { return x < 2 ? 1 : chain(x - 1) * 3 ^ chain(x - 2); }
        __attribute__((noinline)) unsigned tail(unsigned x) { return twice(x + 1); }
        unsigned (*volatile pointers[])(unsigned) = {twice, chain, tail};
        KERNEL void k(unsigned *out) {
            unsigned (*chosen)(unsigned) = pointers[ID % 3];
            out[ID] = chosen(table[ID % 8] % 4) + (chosen == twice) + tail(ID);
        }";
    for gpu in GPUS {
        assert_unchanged_by_both(&compile(source, gpu, &[]), gpu, "");
    }
    for gpu in [GPUS[2], GPUS[9]] {
        assert_unchanged_by_both(&compile(source, gpu, &["-O0"]), gpu, "--stack 4096");
    }
}

#[test]
fn branches_that_grow_out_of_range_still_reach_their_targets() {
    let work = ".rept 1500\nv_mad_u32_u24 v1, v1, 3, v0\n.endr";
    let body = format!(
        "v_mov_b32 v1, 1\ns_mov_b32 s4, 2
        again: s_cmp_eq_u32 s4, 1\ns_cbranch_scc1 over\n{work}
        over: v_xor_b32 v1, 9, v1\ns_sub_u32 s4, s4, 1\ns_cmp_lg_u32 s4, 0\ns_cbranch_scc1 again
        s_getpc_b64 s[6:7]
        here: s_add_u32 s6, s6, far - here\ns_addc_u32 s7, s7, 0\ns_setpc_b64 s[6:7]\n.long 0xffffffff
        far: FINISH"
    );
    for gpu in [GPUS[2], GPUS[7]] {
        let probe = clobbering_probe(gpu.0, gpu.1).path();
        assert_unchanged(&Handwritten::new(gpu).assemble(&body), &probe, "clobber_with_stack", "");
    }
}

#[test]
fn calls_to_labels_that_are_picked_at_run_time_lead_to_their_copies() {
    let take = |label: &str| format!("s_getpc_b64 s[6:7]\n1: s_add_u32 s6, s6, {label} - 1b\ns_addc_u32 s7, s7, 0\n");
    // The subroutines return through other registers than those of compiled code, and one leaves a result in an SGPR.
    let body = [
        "v_mov_b32 v1, v0\ns_mov_b32 s4, 3\ns_mov_b32 s5, 0\nagain:",
        &take("double"),
        "s_bitcmp1_b32 s4, 0\ns_cbranch_scc1 picked",
        &take("increment"),
        "picked: s_swappc_b64 s[8:9], s[6:7]\ns_swappc_b64 s[8:9], s[6:7]",
        "s_sub_u32 s4, s4, 1\ns_cmp_lg_u32 s4, 0\ns_cbranch_scc1 again\nv_xor_b32 v1, s5, v1\nFINISH",
        "double: v_lshlrev_b32 v1, 1, v1\ns_setpc_b64 s[8:9]",
        "increment: v_or_b32 v1, 1, v1\ns_add_u32 s5, s5, 0x1000\ns_setpc_b64 s[8:9]",
    ];
    for gpu in [GPUS[2], GPUS[7]] {
        assert_unchanged_by_both(&Handwritten::new(gpu).assemble(&body.join("\n")), gpu, "");
    }
}

#[test]
fn register_indexing_and_modes_survive_a_probe() {
    let source = "typedef unsigned Row __attribute__((ext_vector_type(32)));
        KERNEL void k(unsigned *out, int at) {
            Row row;
            for (int i = 0; i < 32; i++) row[i] = ID * i;
            row[at] += 1000;
            __builtin_amdgcn_s_setreg(1 | 3 << 11, 3);
            float third = ID + 16777216.f;
            __asm__ volatile(\"v_mul_f32 %0, 0x3eaaaaab, %0\" : \"+v\"(third));
            out[ID] = row[at + 1] + row[at] + __builtin_bit_cast(unsigned, third);
        }";
    for gpu in [GPUS[0], GPUS[2], GPUS[5], GPUS[9]] {
        assert_unchanged_by_both(&compile(source, gpu, &[]), gpu, "i32:5");
    }
}

#[test]
fn probes_run_under_vskip_and_restore_it() {
    let body = "v_mov_b32 v1, 5\ns_setvskip 1, 0\ns_nop 1\nv_mov_b32 v1, 6\ns_setvskip 0, 0\ns_nop 1\nFINISH";
    assert_unchanged_by_both(&Handwritten::new(CDNA[2]).assemble(body), CDNA[2], "");
}
