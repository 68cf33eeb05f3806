//! What `instrument` refuses. It names the cause and leaves no file.

use std::fs;
use std::path::Path;

use wavetap_testkit::{Compile, Run};

use crate::assembly::Handwritten;
use crate::support::{Expect, Scratch};
use crate::{GPUS, compile};

const KERNEL: &str = "KERNEL void k(unsigned *out) { out[ID] = ID; }";
const PROBE: &str =
    "unsigned total; void add(unsigned n, unsigned m) { __atomic_fetch_add(&total, n * m, __ATOMIC_RELAXED); }
    void nothing(void) {}";
const GFX90A: crate::Gpu = GPUS[2];

#[track_caller]
fn assert_refused(kernel: &Path, probe: &Path, options: &str, status: i32, message: &str) {
    let scratch = Scratch::new();
    let inputs =
        [("kernel", kernel), ("probe", probe)].map(|(name, file)| (scratch.write(name, fs::read(file).unwrap()), file));
    let output = if options.contains("-o ") { "" } else { "-o out" };
    scratch.wavetap(&format!("instrument kernel {output} {options}")).fails(status, message);
    assert_eq!(fs::read_dir(scratch.root()).unwrap().count(), 2, "{options} left a file");
    assert!(inputs.iter().all(|(copy, file)| fs::read(copy).unwrap() == fs::read(file).unwrap()));
}

#[test]
fn invalid_options_are_refused() {
    let (kernel, probe) = (compile(KERNEL, GFX90A, &[]), compile(PROBE, GFX90A, &[]));
    for (options, status, message) in [
        ("", 2, "nothing to insert"),
        ("--at entry --probe probe:nothing", 2, "--at must follow the --probe"),
        ("--probe probe:nothing", 2, "needs an --at"),
        ("--probe probe:nothing --at start", 2, "expected entry, exit"),
        ("--probe probe:nothing --at entry --arg u8:300", 2, "`300` is no `u8`"),
        ("--probe probe:nothing --at entry --link external", 2, "--provider"),
        ("--probe probe:nothing --at entry -o kernel", 1, "is an input"),
        ("--probe probe:nothing --at entry --sites probe", 1, "is an input"),
        ("--probe absent:nothing --at entry", 1, "absent"),
        ("--probe probe:missing --at entry", 1, "no device function is named missing; the file has add, nothing"),
        ("--probe k --at entry", 1, "k is a kernel"),
        ("--probe probe:nothing --at call --sites sites", 1, "--at call matches nothing"),
        ("--probe probe:nothing --at entry --at source.c:1", 1, "compiled with -g"),
        ("--probe probe:nothing --at 0x2", 1, "where an instruction starts"),
        ("--probe probe:nothing --at exit --arg address", 1, "lack an operand or address"),
        ("--probe probe:add --at entry --arg u32:1", 1, "reads 64 bits of arguments, but gets 32"),
        ("--probe probe:nothing --at entry --arg v200", 1, "the kernel has no v200"),
        ("--probe probe:nothing --at entry --result v0", 1, "returns no value"),
        ("--probe probe:add --at memory --arg dst --result dst", 1, "needs --after"),
        (&format!("--probe probe:add --at entry{}", " --arg u64:1".repeat(16)), 1, "take 32 registers"),
    ] {
        assert_refused(&kernel, &probe, options, status, message);
    }
}

#[test]
fn a_probe_whose_variables_have_constructors_is_refused() {
    let source =
        format!("{PROBE} __attribute__((constructor)) void start(void) {{ *(volatile unsigned *)&total = 1; }}");
    let (kernel, probe) = (compile(KERNEL, GFX90A, &[]), compile(&source, GFX90A, &[]));
    assert_refused(&kernel, &probe, "--probe probe:nothing --at entry", 1, "variables with constructors");
}

#[test]
fn launch_does_not_write_over_its_code() {
    let scratch = Scratch::new();
    let code = fs::read(compile(KERNEL, GFX90A, &[])).unwrap();
    scratch.write("kernel", &code);
    fs::copy(compile(PROBE, GFX90A, &[]), scratch.path("probe")).unwrap();
    for options in [
        "out:kernel:4",
        "out:-:4 --sites kernel",
        "out:-:4 --dump total:probe",
        "out:-:4 --tool profile --report kernel",
    ] {
        let launch = format!("launch kernel --grid 1 --block 1 {options} --probe probe:nothing --at entry");
        scratch.wavetap(&launch).fails(1, "is an input");
    }
    assert!(fs::read(scratch.path("kernel")).unwrap() == code);
}

#[test]
fn arguments_are_checked_against_the_mangled_name() {
    let probe =
        Compile::hip("__attribute__((device, used)) void see(int, double) {}").gpu("gfx90a").flags(["-O2"]).path();
    let kernel = compile(KERNEL, GFX90A, &[]);
    assert_refused(
        &kernel,
        &probe,
        "--probe probe:see --at entry --arg u32:1",
        1,
        "see(int, double): it takes 2, but gets 1",
    );
    assert_refused(&kernel, &probe, "--probe probe:see --at entry --arg site --arg f32:1", 1, "parameter 2 has 64");
}

#[test]
fn probes_built_for_another_target_or_wave_size_are_refused() {
    let options = "--probe probe:add --at entry --arg u32:1 --arg site";
    for (kernel, probe, message) in [
        (GFX90A, GPUS[1], "is built for gfx908, but the kernels for gfx90a"),
        (("gfx90a:xnack+", 64), ("gfx90a:xnack-", 64), "is built for gfx90a:xnack-"),
        (GPUS[7], GPUS[8], "waves of 64 lanes, but the kernel for 32"),
        (GPUS[8], GPUS[7], "waves of 32 lanes, but the kernel for 64"),
    ] {
        assert_refused(&compile(KERNEL, kernel, &[]), &compile(PROBE, probe, &[]), options, 1, message);
    }
    assert_refused(&compile(KERNEL, GFX90A, &[]), &compile(PROBE, GFX90A, &["-c"]), options, 1, "without -c");
    let old = ("gfx803", 64);
    assert_refused(
        &compile(KERNEL, old, &[]),
        &compile(PROBE, old, &[]),
        options,
        4,
        "gfx803 code cannot be rewritten",
    );
}

#[test]
fn probes_that_need_more_than_the_kernel_has_are_refused() {
    let with_lds = |bytes: u32, name: &str| {
        format!(
            "__attribute__((address_space(3), loader_uninitialized)) volatile char shared[{bytes}];
            __attribute__((noinline)) void need(void) {{ shared[ID] = 1; }} KERNEL void {name}(void) {{ need(); }}"
        )
    };
    let printing = "void need(void) { **(int *__attribute__((address_space(4))) *)((char __attribute__((address_space(4))) *)__builtin_amdgcn_implicitarg_ptr() + 80) = 1; }";
    for (kernel, probe, message) in [
        (
            KERNEL,
            "void need(void) { __asm__ volatile(\"v_mov_b32 v99, 0\\nv_accvgpr_write_b32 a31, 0\" ::: \"v99\", \"a31\"); }",
            "which makes 132, but its largest workgroup of 1024 work-items allows 128",
        ),
        (
            &with_lds(40000, "k"),
            &with_lds(30000, "other"),
            "needs 30000 bytes of LDS and the kernel 40000, but a workgroup can have 65536",
        ),
        (&with_lds(64, "k"), &with_lds(128, "other"), "where the kernel has 64 bytes of its own"),
        (KERNEL, printing, "needs a printf buffer"),
    ] {
        assert_refused(
            &compile(kernel, GFX90A, &[]),
            &compile(probe, GFX90A, &[]),
            "--probe probe:need --at entry",
            1,
            message,
        );
    }
    let unplaced = with_lds(128, "other").replace("{ need(); }", "{}");
    for gpu in [GFX90A, GPUS[7]] {
        let (kernel, probe) = (compile(KERNEL, gpu, &[]), compile(&unplaced, gpu, &[]));
        assert_refused(&kernel, &probe, "--probe probe:need --at entry", 1, "no kernel in its file calls it");
    }
    let mut launch = crate::support::wavetap("launch --strict --grid 1 --block 64");
    let probe = format!("--probe={}:need", compile(&with_lds(128, "other"), GFX90A, &[]).display());
    launch.arg(compile(KERNEL, GFX90A, &[])).args(["out:-:u32x64", &probe, "--at=entry"]).text();
}

#[test]
fn code_that_cannot_be_copied_safely_is_refused() {
    let probe = compile(PROBE, GFX90A, &[]);
    for (body, message) in [
        (
            "s_load_dwordx2 s[2:3], s[0:1], 0\ns_waitcnt 0\ns_setpc_b64 s[2:3]",
            "k: the target of `s_setpc_b64 s[2:3]` at 0x",
        ),
        ("s_nop 0\n.long 0xffffffff\ns_endpgm", "control reaches 0x"),
        ("s_cbranch_scc0 1\ns_mov_b32 s2, 0xbf810000\ns_endpgm", "where no instruction starts"),
    ] {
        assert_refused(
            &Handwritten::new(GFX90A).assemble(body),
            &probe,
            "--probe probe:nothing --at entry",
            4,
            message,
        );
    }
}
