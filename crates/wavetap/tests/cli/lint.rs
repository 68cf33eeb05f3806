//! `wavetap lint`, on the cases of `--strict` and on what only it can see.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;
use wavetap_testkit::hazards::{self, CHIPS, Pair, is_among, kernels};
use wavetap_testkit::{Compile, Run, llvm, sarif_violations};

use crate::support::{BINARY, Expect, Scratch, column, json_lines, read_sample, wavetap};

fn findings(object: &Compile, options: &str) -> Vec<Value> {
    let outcome = wavetap(&format!("lint --findings - {options}")).arg(object.path()).outcome();
    let found = json_lines(&String::from_utf8_lossy(&outcome.stdout));
    let status = if column(&found, "severity").contains(&"error") { 3 } else { 0 };
    assert_eq!(outcome.status.code(), Some(status), "{}", String::from_utf8_lossy(&outcome.stderr));
    found
}

/// The second of each pair must get a finding of this severity, and the first none at all.
#[track_caller]
fn assert_tells_apart(chip: &str, pairs: &[Pair], severity: &str) {
    let found = findings(&kernels(chip, pairs.as_flattened()), "");
    for (number, piece) in pairs.as_flattened().iter().enumerate() {
        let own = Vec::from_iter(found.iter().filter(|it| it["kernel"] == format!("k{number}")));
        let is_right = if number % 2 == 0 { own.is_empty() } else { own.iter().any(|it| it["severity"] == severity) };
        assert!(is_right, "`{piece}` on {chip}: {own:?}");
    }
}

fn cases_of_strict(chip: &str) -> Vec<Pair> {
    let mut pairs = [hazards::loads(chip), hazards::wait_states(chip)].concat();
    pairs.extend(is_among(chip, "900-1100").then(hazards::flat_load_from_lds));
    pairs.extend(is_among(chip, "1100-1201").then(hazards::permlane_after_cmpx));
    pairs.extend(hazards::alu_waits().into_iter().filter(|_| chip == "gfx1201"));
    // Only a run can tell which bytes of LDS a write reaches.
    pairs.extend(
        hazards::lds::uses(chip).into_iter().filter(|[it, _]| !it.contains("ds_write") && !it.contains("ds_add")),
    );
    pairs
}

#[test]
fn each_case_of_strict_is_found_also_on_a_path_that_no_launch_takes() {
    for chip in CHIPS {
        let pairs = cases_of_strict(chip);
        assert_tells_apart(chip, &pairs, "error");
        let untaken = |piece: &String| format!("s_cmp_eq_u32 0, 0; s_cbranch_scc1 9f; {piece}; 9:");
        assert_tells_apart(chip, &Vec::from_iter(pairs.iter().map(|pair| pair.each_ref().map(untaken))), "error");
    }
}

#[test]
fn loads_and_hazards_are_followed_through_branches_loops_and_calls() {
    let (load, wait, usage) = ("global_load_dword v4, v[2:3], off", "s_waitcnt vmcnt(0)", "v_mov_b32 v5, v4");
    let (write, read) = ("v_mov_b32 v4, 0", "v_mov_b32_dpp v5, v4 row_shl:1");
    let either = |shape: &str, enough: &str| [enough, ""].map(|padding| shape.replace('?', padding));
    let pairs = [
        either(&format!("{load}; s_cbranch_scc0 1f; {wait}; s_branch 2f; 1: ?; 2: {usage}"), wait),
        either(&format!("1: {usage}; {load}; ?; s_cbranch_scc0 1b"), wait),
        either(
            &format!("{load}; s_cbranch_scc0 1f; global_load_dword v6, v[2:3], off; 1: s_waitcnt vmcnt(1); ?; {usage}"),
            wait,
        ),
        either(&format!("{load}; ?; s_call_b64 s[8:9], 1f; s_endpgm; 1: {usage}; s_setpc_b64 s[8:9]"), wait),
        either(&format!("s_call_b64 s[8:9], 1f; ?; {usage}; s_endpgm; 1: {load}; s_setpc_b64 s[8:9]"), wait),
        either(&format!("{write}; ?; s_cbranch_scc0 1f; s_nop 7; 1: {read}"), "s_nop 0"),
        either(&format!("1: {read}; s_nop 7; {write}; ?; s_cbranch_scc0 1b"), "s_nop 0"),
    ];
    assert_tells_apart("gfx90a", &pairs, "error");
    let past_the_size = |(number, wait)| {
        format!("{load}; s_branch 1f; .type k{number}, @function; .size k{number}, . - k{number}; 1: {wait}; {usage}")
    };
    assert_tells_apart("gfx90a", &[[(0, wait), (1, "")].map(past_the_size)], "error");
}

#[test]
fn a_warning_hides_no_error_at_the_same_instruction() {
    let loads = "ds_write_b32 v1, v0; global_load_lds_dword v[2:3], off; global_load_dword v4, v[2:3], off";
    let found = findings(&kernels("gfx942", &[format!("{loads}; ds_write_b32 v1, v4")]), "");
    assert_eq!(BTreeSet::from_iter(column(&found, "severity")), ["error", "warning"].into());
}

#[test]
fn a_shared_function_is_reported_for_the_kernel_that_is_not_suppressed() {
    let callee = "s_endpgm; f: global_load_dword v4, v[2:3], off; v_mov_b32 v5, v4; s_setpc_b64 s[8:9]";
    let scratch = Scratch::new();
    scratch.write(
        "k",
        kernels("gfx942", &["s_call_b64 s[8:9], f".into(), format!("s_call_b64 s[8:9], f; {callee}")]).bytes(),
    );
    scratch.wavetap("lint k").fails(3, "1 error");
    for rule in ["wait kernel:k0", "wait kernel:k0 message:v4*"] {
        scratch.write("known", rule);
        scratch.wavetap("lint k --suppressions known").fails(3, "in kernel k1");
    }
}

#[test]
fn many_loads_under_conditions_take_little_memory() {
    let scratch = Scratch::new();
    let piece = ".rept 20000; s_cbranch_scc0 1f; global_load_dword v4, v[2:3], off; 1:; .endr; s_waitcnt vmcnt(0)";
    scratch.write("k", kernels("gfx942", &[piece.into()]).bytes());
    let script = format!("ulimit -d 1000000; RAYON_NUM_THREADS=1 {BINARY} lint k");
    Command::new("sh").args(["-c", &script]).current_dir(scratch.root()).fails(0, "0 errors");
}

#[test]
fn the_store_hazard_that_clang_22_does_not_avoid_is_a_warning() {
    let store = "buffer_store_dwordx4 v[16:19], off, s[4:7], s8";
    let pair = ["s_nop 1", ""].map(|padding| format!("{store}; {padding}; v_pk_mul_f32 v[16:17], v[4:5], v[4:5]"));
    assert_tells_apart("gfx950", std::slice::from_ref(&pair), "warning");
    let found = findings(&kernels("gfx950", &pair), "");
    assert!(found.len() == 1 && found[0]["notes"].to_string().contains("197267"), "{found:?}");
}

#[test]
fn a_compiled_kernel_fails_without_its_waits() {
    let source = "__attribute__((amdgpu_kernel)) void k(int *p, int n) {
        int x = p[__builtin_amdgcn_workitem_id_x()];
        if (n == 12345) p[1] = __builtin_amdgcn_update_dpp(0, x * x, 0xe4, 15, 15, 1);
    }";
    for (target, wait, kind) in [
        ("gfx90a", "s_waitcnt vmcnt", "wait"),
        ("gfx1100", "s_waitcnt lgkmcnt", "wait"),
        ("gfx1201", "s_wait_loadcnt", "wait"),
        ("gfx942", "s_nop", "hazard"),
    ] {
        let compile = Compile::c(source).gpu(target).flags(["-O1", "-g"]);
        assert!(findings(&compile, "").is_empty());
        let assembly = String::from_utf8(compile.flags(["-S"]).bytes()).unwrap();
        let without = Vec::from_iter(assembly.lines().filter(|line| !line.contains(wait))).join("\n");
        let found = findings(&Compile::assembly(without).gpu(target), "");
        assert!(found[0]["kind"] == kind && found[0]["severity"] == "error", "{target}: {found:?}");
        assert!(found[0]["file"].as_str().unwrap().ends_with("source.c") && found[0]["related"][0]["address"].is_u64());
    }
}

#[test]
fn metadata_that_contradicts_the_descriptor_or_the_code_is_an_error() {
    let source = "__attribute__((amdgpu_kernel)) void k(int *p, int n) {
        static __attribute__((address_space(3), loader_uninitialized)) volatile int shared[16];
        int stack[8];
        shared[n] = ((volatile __attribute__((address_space(5))) int *)stack)[n] = p[n];
    }";
    let assembly = String::from_utf8(Compile::c(source).gpu("gfx942").flags(["-O2", "-S"]).bytes()).unwrap();
    let with = |changes: &[(&str, &str)]| {
        let changed =
            |line: &str| match changes.iter().find(|(key, _)| line.split_whitespace().any(|word| word == *key)) {
                Some((key, value)) => format!("{}{key} {value}", line.split_once(key).unwrap().0),
                None => line.to_owned(),
            };
        findings(&Compile::assembly(Vec::from_iter(assembly.lines().map(changed)).join("\n")).gpu("gfx942"), "")
    };
    assert!(with(&[]).is_empty());
    for (changes, message) in [
        (&[(".group_segment_fixed_size:", "32")][..], "says 32 bytes of LDS, but the descriptor says 64"),
        (&[(".private_segment_fixed_size:", "4")], "says 4 bytes of scratch"),
        (&[(".kernarg_segment_size:", "8")], "says 8 bytes of arguments"),
        (&[(".symbol:", "kk.kd")], "kk.kd, which the object does not export"),
        (&[(".wavefront_size:", "32")], "says 32 lanes"),
        (&[(".vgpr_count:", "200")], "says 200 VGPRs, but the descriptor says 8"),
        (&[(".vgpr_count:", "1")], "says 1 VGPR, but the code uses v"),
        (
            &[(".private_segment_fixed_size:", "0"), (".amdhsa_private_segment_fixed_size", "0")],
            "the code uses scratch",
        ),
    ] {
        let found = with(changes);
        assert!(column(&found, "message").iter().any(|it| it.contains(message)), "{changes:?}: {found:?}");
        assert_eq!(BTreeSet::from_iter(column(&found, "kind")), ["metadata"].into());
    }
    let beyond = findings(&kernels("gfx942", &["s_cbranch_scc0 1f; v_mov_b32 v96, 0; 1:".into()]), "");
    assert_eq!(column(&beyond, "kind"), ["unallocated-register"]);
}

#[test]
fn a_flat_access_reserves_no_sgprs_for_flat_scratch() {
    let pair = [("f", ""), ("g", "s_mov_b32 flat_scratch_lo, 0")].map(|(name, set_up)| {
        format!(
            "{set_up}; flat_store_dword v[2:3], v1; s_call_b64 s[8:9], {name}; s_endpgm
             .type {name}, @function; {name}: s_mov_b32 s29, 0; s_setpc_b64 s[8:9]; .size {name}, . - {name}"
        )
    });
    assert_tells_apart("gfx900", &[pair], "error");
}

#[test]
fn it_takes_the_filters_suppressions_and_outputs_of_check() {
    let pieces = ["global_load_dword v4, v[2:3], off; v_mov_b32 v5, v4", "v_rcp_f32 v4, v1; v_mov_b32 v5, v4"];
    let object = kernels("gfx942", &pieces.map(String::from));
    for (options, kinds) in [
        ("", &["wait", "hazard"][..]),
        ("--only hazard", &["hazard"]),
        ("--skip hazard", &["wait"]),
        ("--kernel k1", &["hazard"]),
        ("--exclude-kernel k1", &["wait"]),
    ] {
        assert_eq!(column(&findings(&object, options), "kind"), kinds, "{options}");
    }
    let scratch = Scratch::new();
    scratch.write("k", object.bytes());
    scratch.wavetap("lint k --write-suppressions known --sarif log").fails(3, "2 errors and 0 warnings in 2 functions");
    assert_eq!(sarif_violations(&scratch.path("log")), "");
    scratch.wavetap("lint k --suppressions known").fails(0, "not covered: the kind wait, in kernels for which");
    scratch.wavetap("lint k --only race").fails(2, "only `wavetap check`");
}

#[test]
fn a_mistake_that_repeats_is_counted_with_its_addresses() {
    let found = findings(&kernels("gfx942", &[".rept 100; v_rcp_f32 v4, v1; v_mov_b32 v5, v4; .endr".into()]), "");
    assert_eq!((found.len(), found.iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>()), (8, 100));
    assert_eq!(found[7]["notes"].as_array().unwrap().last().unwrap().to_string().matches("0x").count(), 92);
}

#[test]
fn code_that_cannot_be_checked_is_no_pass() {
    let scratch = Scratch::new();
    scratch.write("bitcode", read_sample("rdc-offload-binary.o"));
    scratch.wavetap("lint bitcode").fails(4, "not covered: bitcode");
    scratch.write("k", kernels("gfx942", &[String::new()]).bytes());
    llvm("llvm-objcopy").args(["--strip-sections", "k", "stripped"]).current_dir(scratch.root()).bytes();
    scratch.wavetap("lint stripped").fails(4, "has no section table");
    scratch.wavetap("lint k --exclude-kernel *").fails(4, "none of the input's instructions");
    for (piece, gap) in [
        ("s_setpc_b64 s[0:1]", "whose target is not known"),
        ("global_load_dword v4, v[2:3], off; s_swappc_b64 s[8:9], s[0:1]", "whose target is not known"),
        (".long 0xffffffff", "the rest of k0"),
    ] {
        wavetap("lint").arg(kernels("gfx942", &[piece.into()]).path()).fails(0, gap);
    }
    scratch.write("cut", &kernels("gfx942", &[String::new()]).bytes()[..300]);
    scratch.wavetap("lint cut").fails(1, "cut short");
}
