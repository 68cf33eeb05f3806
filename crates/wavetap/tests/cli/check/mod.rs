//! `wavetap check` on one kernel. `cargo xtask conformance check` covers whole programs, and many more bugs.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use wavetap_emu::Tier;
use wavetap_testkit::{Compile, Run, sarif_violations};

use crate::support::{Expect, Scratch, json_lines};

const SOURCE: &str = include_str!("kernels.c");
/// So many that the last one runs as host code.
const WORKGROUPS: u32 = 200;
const LAST: u32 = WORKGROUPS - 1;
const BUGS: [(&str, &str); 4] =
    [("overrun", "out-of-bounds"), ("unset", "uninitialized"), ("no_barrier", "race"), ("shared_word", "race")];

fn line_marked(mark: &str) -> Option<u64> {
    SOURCE.lines().zip(1..).find(|(text, _)| text.ends_with(&format!("// {mark}"))).map(|(_, line)| line)
}

struct Bench {
    object: PathBuf,
    directory: Scratch,
}

impl Bench {
    fn new(target: &str) -> Self {
        let object = Compile::named("kernels.c", SOURCE).gpu(target).flags(["-O2", "-g"]).path();
        Self { object, directory: Scratch::new() }
    }

    /// Checks a kernel whose workgroup `bad` has a bug.
    fn command(&self, kernel: &str, bad: u32, options: &str) -> Command {
        let words = format!("check --kernel {kernel} --grid {WORKGROUPS} --block 128 {options}");
        let mut command = self.directory.wavetap(&words);
        command.arg(&self.object).args([format!("out:out:{}", 512 * WORKGROUPS), format!("u32:{bad}")]);
        command
    }

    #[track_caller]
    fn findings(&self, kernel: &str, bad: u32, options: &str, status: i32) -> Vec<Value> {
        json_lines(&self.command(kernel, bad, options).arg("--findings=-").ends_with(status).0)
    }
}

#[test]
fn every_tier_finds_a_bug_in_the_last_workgroup_and_nothing_without_it() {
    for bench in ["gfx90a", "gfx942", "gfx1100", "gfx1201"].map(Bench::new) {
        for (tier, (kernel, kind)) in Tier::available().flat_map(|tier| BUGS.map(|bug| (tier, bug))) {
            let options = format!("--tier {tier}");
            assert_eq!(bench.findings(kernel, WORKGROUPS, &options, 0), Vec::<Value>::new());

            let findings = bench.findings(kernel, LAST, &options, 3);
            let [finding] = &findings[..] else { panic!("{kernel} in {tier}: {findings:#?}") };
            let related = finding["related"].as_array().unwrap();
            let lines: Vec<_> = related.iter().chain([finding]).map(|it| it["line"].as_u64()).collect();
            let expected = [line_marked(kernel), line_marked(&format!("{kernel}, other"))];
            assert_eq!((&finding["kind"], &finding["severity"]), (&json!(kind), &json!("error")));
            assert!(expected.iter().all(|line| line.is_none() || lines.contains(line)), "{finding:#}");
        }
    }
}

/// Each instruction packs half of the defined `%1` into the low half of its result, and half of the undefined `v60` into
/// the high one. The manuals of the instruction sets say so.
#[test]
fn packing_keeps_the_defined_half_apart_from_the_undefined_one() {
    let packers = [
        ("gfx90a", "v_bfi_b32 %0, %2, %1, v60", 0xffff),
        ("gfx90a", "v_perm_b32 %0, v60, %1, %2", 0x0504_0100),
        ("gfx90a", "v_alignbit_b32 %0, v60, %1, %2", 16),
        ("gfx90a", "v_alignbyte_b32 %0, v60, %1, %2", 2),
        ("gfx90a", "v_lshl_or_b32 %0, v60, %2, %1", 16),
        ("gfx90a", "v_lshl_add_u32 %0, v60, %2, %1", 16),
        ("gfx90a", "v_and_or_b32 %0, v60, %2, %1", 0xffff_0000u32),
        ("gfx90a", "v_mov_b32 %0, v60\\nv_mov_b32_sdwa %0, %1 dst_sel:WORD_0 dst_unused:UNUSED_PRESERVE\\ns_nop 1", 0),
        ("gfx950", "v_bitop3_b32 %0, %2, %1, v60 bitop3:0xca", 0xffff),
        ("gfx950", "v_bitop3_b32 %0, %1, v60, %2 bitop3:0xe4", 0xffff),
        ("gfx950", "v_bitop3_b32 %0, v60, %2, %1 bitop3:0xea", 0xffff_0000),
        ("gfx1100", "v_mov_b32 %0, v60\\nv_add_nc_u16 %0, %1, %2", 0),
    ];
    for (target, packer, constant) in packers {
        let source = format!(
            r#"{SOURCE} KERNEL pack(u32 *out, u32 shift) {{
                u32 packed;
                __asm__("{packer}" : "=&v"(packed) : "v"(LOCAL), "v"({constant}u) : "v60");
                out[2 * ITEM] = packed, out[2 * ITEM + 1] = (packed >> shift & 0xffff) * 3;
            }}"#
        );
        let (object, directory) = (Compile::named("pack.c", &source).gpu(target).flags(["-O2"]).path(), Scratch::new());
        for (shift, status) in [(0, 0), (16, 3)] {
            let mut check = directory.wavetap("check --kernel pack --grid 1 --block 32");
            let output = check.arg(&object).args(["out:out:256", &format!("u32:{shift}")]).outcome();
            assert_eq!(output.status.code(), Some(status), "{packer}: {}", String::from_utf8_lossy(&output.stderr));
        }
    }
}

#[test]
fn a_race_is_found_in_every_order_of_waves() {
    let bench = Bench::new("gfx942");
    for (seed, kernel) in (0..8).flat_map(|seed| [(seed, "no_barrier"), (seed, "shared_word")]) {
        assert_eq!(bench.findings(kernel, LAST, &format!("--shuffle {seed}"), 3).len(), 1);
        assert_eq!(bench.findings(kernel, WORKGROUPS, &format!("--shuffle {seed}"), 0).len(), 0);
    }
}

#[test]
fn a_seed_gives_one_order_of_all_waves_and_another_seed_another() {
    let bench = Bench::new("gfx90a");
    let order = |options: &str| -> Vec<u32> {
        let mut launch = bench.directory.wavetap(&format!("launch --kernel order --grid 20 --block 128 {options}"));
        let printed = launch.arg(&bench.object).arg("out:-:u32x41").text();
        printed.split_whitespace().skip(1).map(|number| number.parse().unwrap()).collect()
    };
    let mut shuffled = order("--shuffle 1");
    assert_eq!(shuffled, order("--shuffle 1"));
    assert_ne!(shuffled, order("--shuffle 2"));
    let is_second_wave_first = |group: u32| shuffled.iter().find(|&wave| wave / 2 == group) == Some(&(2 * group + 1));
    assert!((0..20).any(is_second_wave_first) && !shuffled.is_sorted_by_key(|wave| wave / 2));
    shuffled.sort();
    assert_eq!(shuffled, Vec::from_iter(0..40));
}

#[test]
fn only_and_skip_choose_the_kinds() {
    let bench = Bench::new("gfx90a");
    for (options, count) in
        [("--only race", 1), ("--only uninitialized,wait", 0), ("--skip race", 0), ("--skip wait", 1)]
    {
        assert_eq!(bench.findings("no_barrier", 0, options, 3 * count).len(), count as usize, "{options}");
    }
    bench.command("no_barrier", 0, "--only rase").fails(2, "is no kind of check");
    bench.directory.wavetap("check ./program argument").fails(2, "put `--` before it");
}

#[test]
fn the_summary_names_what_was_found_and_what_was_left_out() {
    let bench = Bench::new("gfx90a");
    let line = line_marked("unset").unwrap();
    let said = bench.command("unset", 0, "--sarif log").fails(3, "wavetap: 1 error and 0 warnings in 1 dispatch\n");
    assert!(said.trim_end().ends_with(&format!("kernels.c:{line}")), "{said}");
    assert_eq!(sarif_violations(&bench.directory.path("log")), "");
    bench.command("unset", 0, "--exclude-kernel un*").fails(0, "not covered: 1 dispatch");
}

#[test]
fn written_suppressions_hide_their_finding_and_no_other() {
    let bench = Bench::new("gfx90a");
    bench.command("no_barrier", 0, "--write-suppressions known").ends_with(3);
    bench.command("no_barrier", 0, "--suppressions known").fails(0, "suppressed: ");
    bench.command("shared_word", LAST, "--suppressions known").ends_with(3);
    bench.command("no_barrier", 0, "--suppressions known --write-suppressions known").fails(1, "would be lost");

    bench.directory.write("mistyped", "# A reason\nrace kernal:no_barrier\n");
    bench.command("no_barrier", 0, "--suppressions mistyped").fails(1, "mistyped: line 2: ");
}
