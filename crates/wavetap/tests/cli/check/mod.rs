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
