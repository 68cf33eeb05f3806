//! `wavetap kernels`

use std::path::PathBuf;

use serde_json::Value;
use wavetap_testkit::{Compile, Run, llvm, sample};

use crate::support::{BINARY, Expect, column, wavetap};

const KERNELS: &str = r#"
#define KERNEL extern "C" __attribute__((global)) void
KERNEL light(int *out, short add) { *out += add; }
KERNEL light_too(int *out) { *out = 2; }
KERNEL wide(int *out) { asm volatile("" ::: "v99"); }
KERNEL shares(int *out) { __attribute__((shared)) volatile int lds[8192]; lds[out[0]] = 1; out[1] = lds[out[2]]; }
KERNEL indexes(int *out) { volatile int local[100]; local[out[0]] = 1; out[1] = local[out[2]]; }
__attribute__((amdgpu_num_vgpr(8))) KERNEL spills(volatile int *out) {
    int kept[40];
    _Pragma("unroll") for (int i = 0; i < 40; i++) kept[i] = out[i];
    _Pragma("unroll") for (int i = 0; i < 40; i++) out[i] = kept[i];
}
template <class T> __attribute__((global)) void generic(T *out) { *out = 0; }
template __attribute__((global)) void generic(float *);
template __attribute__((global)) void generic(double *);
"#;

fn object(target: &str) -> PathBuf {
    Compile::hip(KERNELS).gpu(target).flags(["-O2"]).path()
}

fn rows(arguments: &str) -> Vec<Value> {
    wavetap("kernels --json").args(arguments.split_whitespace()).arg(object("gfx900")).json()
}

#[test]
fn the_counts_are_those_that_llvm_reads_in_the_metadata() {
    for target in ["gfx908", "gfx942", "gfx1100"] {
        let notes = llvm("llvm-readelf").arg("--notes").arg(object(target)).text();
        let rows = wavetap("kernels --json").arg(object(target)).json();
        for (ours, theirs) in [
            ("name", ".name"),
            ("vgprs", ".vgpr_count"),
            ("sgprs", ".sgpr_count"),
            ("vgpr_spills", ".vgpr_spill_count"),
            ("sgpr_spills", ".sgpr_spill_count"),
            ("lds", ".group_segment_fixed_size"),
            ("scratch", ".private_segment_fixed_size"),
            ("wave_size", ".wavefront_size"),
        ] {
            let prefix = format!("    {theirs}:");
            let expected: Vec<_> = notes.lines().filter_map(|line| line.strip_prefix(&prefix)).map(str::trim).collect();
            let actual: Vec<_> = rows.iter().map(|row| row[ours].to_string().replace('"', "")).collect();
            assert_eq!(actual, expected, "{ours} on {target}");
        }
    }
}

#[test]
fn an_exact_name_takes_precedence_over_a_substring_or_a_glob() {
    assert_eq!(column(&rows("--kernel light"), "name"), ["light"]);
    assert_eq!(column(&rows("--kernel ligh"), "name"), ["light", "light_too"]);
    assert_eq!(column(&rows("--kernel *_too"), "name"), ["light_too"]);
    assert_eq!(column(&rows("--kernel generic<d"), "demangled"), ["void generic<double>(double*)"]);
    assert_eq!(column(&rows("--kernel _Z7genericIfEvPT_"), "demangled"), ["void generic<float>(float*)"]);
    wavetap("kernels --kernel heavy").arg(object("gfx900")).fails(1, "no kernel matches \"heavy\"");
}

#[test]
fn sorting_puts_the_highest_count_first() {
    for (key, first) in
        [("vgprs", "wide"), ("lds", "shares"), ("scratch", "indexes"), ("spills", "spills"), ("occupancy", "wide")]
    {
        assert_eq!(rows(&format!("--sort {key}"))[0]["name"], first, "{key}");
    }
    assert!(column(&rows("--sort name"), "demangled").is_sorted());
}

#[test]
fn the_filter_keeps_kernels_that_spill_or_use_scratch() {
    assert_eq!(column(&rows("--spills"), "name"), ["indexes", "spills"]);
}

/// A gfx900 compute unit has 4 SIMDs of 10 waves and 256 VGPRs, 64 KiB of LDS and 16 barriers.
#[test]
fn occupancy_names_its_limit_and_depends_on_block_and_lds() {
    for (arguments, waves, limiter) in [
        ("--kernel light --block 256", 10, "none"),
        ("--kernel wide", 2, "vgprs"),
        ("--kernel shares --block 16,16", 2, "lds"),
        ("--kernel light --block 256 --lds 16384", 4, "lds"),
        ("--kernel light --block 128", 8, "block"),
        ("--kernel shares --lds 40000", 0, "lds"),
    ] {
        let row = &rows(arguments)[0];
        assert_eq!((&row["waves_per_simd"], &row["limiter"]), (&waves.into(), &limiter.into()), "{arguments}");
    }
    wavetap("kernels --block 0 app").fails(2, "from 1 to 1024");
}

#[test]
fn one_kernel_shows_its_arguments_and_descriptor() {
    let text = wavetap("kernels --kernel light").arg(object("gfx942")).text();
    let lines: Vec<String> = text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    for expected in ["0 8 global_buffer global", "8 2 by_value", "enable_sgpr_kernarg_segment_ptr 1 s[0:1]"] {
        assert!(lines.iter().any(|line| line == expected), "{expected} is missing from:\n{text}");
    }
    assert!(!wavetap("kernels").arg(object("gfx942")).text().contains("Descriptor"));
}

#[test]
fn yaml_metadata_gives_the_same_arguments_as_messagepack() {
    let [old, new] = ["code-object-v2.hsaco", "code-object-v3.hsaco"]
        .map(|name| wavetap("kernels --json --kernel *").arg(sample(name)).json().remove(0));
    assert!(!new["arguments"].as_array().unwrap().is_empty());
    for key in ["name", "arguments", "lds", "scratch", "vgprs"] {
        assert_eq!(old[key], new[key], "{key}");
    }
}

#[test]
fn each_kernel_has_the_wave_size_of_its_descriptor() {
    assert!(wavetap("kernels --json").arg(sample("rdna-wave64.co")).json().iter().all(|row| row["wave_size"] == 64));
}

#[test]
fn reserved_descriptor_bits_are_decoded_with_a_note() {
    // ROCm 6.4 fills in the SGPR count, bits 6 to 9 of the word at byte 48, which gfx10 made reserved.
    let source = "
        .protected k
        .globl k, k.kd
        .p2align 8
        k: s_endpgm
        .rodata
        .type k.kd, @object
        k.kd: .long 512, 0, 0, 0
        .quad k - k.kd
        .fill 6, 4, 0
        .long 0x83, 0, 0, 0";
    let object = Compile::assembly(source).gpu("gfx1100").path();
    let row = &wavetap("kernels --json --kernel k").arg(object).json()[0];
    assert_eq!((&row["lds"], &row["vgprs"]), (&512.into(), &16.into()));
    assert_eq!(row["notes"][0], "reserved bits are set: 0x80 at byte 48");
}

#[test]
fn the_table_names_files_only_if_there_are_several() {
    assert!(!wavetap("kernels").arg(sample("two-bundles.so")).text().contains("FILE"));
    let table = wavetap("kernels").args([sample("rdna-wave64.co"), sample("mesa3d.o")]).text();
    assert_eq!(["FILE", " rdna-wave64.co ", " mesa3d.o "].map(|word| table.matches(word).count()), [1, 3, 1]);
}

#[test]
fn the_table_fits_a_terminal_and_is_whole_in_a_pipe() {
    let path = sample("generic-targets.o");
    for columns in [50, 80, 100] {
        let command = format!("stty cols {columns} rows 24; {BINARY} kernels {} 2>/dev/null", path.display());
        let screen = std::process::Command::new("script").args(["-qec", &command, "/dev/null"]).text();
        let widths: Vec<_> = screen.lines().map(|line| line.chars().count()).collect();
        assert!(widths.len() == 16 && widths.iter().all(|&width| width <= columns), "{screen}");
    }
    assert!(wavetap("kernels").arg(path).text().contains("saxpy<float, 2>(float, float const*, float*)\n"));
}
