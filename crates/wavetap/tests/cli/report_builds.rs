//! What `report` keeps apart, what it says is missing, and the reports of earlier releases.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use wavetap_testkit::{Compile, Run, workspace_root};

use crate::profile::launch_collatz;
use crate::support::{Expect, Scratch};

const SOURCE: &str = "\
__attribute__((noinline)) static void helper(volatile int *out) { *out = CONSTANT; }
__attribute__((amdgpu_kernel)) void scale(volatile int *out, int calls) {
    for (int i = 0; i < STORES; i++) out[i] = i;
    if (calls) helper(out);
}
";

/// Builds `scale` and saves a report as `name`. Returns the emulator's own count of the wave instructions.
fn save(scratch: &Scratch, name: &str, [stores, constant]: [u32; 2], calls: u32, tools: &str) -> u64 {
    let defines = [format!("-DSTORES={stores}"), format!("-DCONSTANT={constant}")];
    let flags = ["-O2", "-g", "-fdebug-compilation-dir=."];
    scratch.write("k", Compile::c(SOURCE).gpu("gfx90a").flags(flags).flags(defines).bytes());
    scratch.write("source.c", SOURCE);
    let launch = format!("launch k --grid 1 --block 1 out:/dev/null:16 i32:{calls}");
    scratch.wavetap(&format!("{launch} {tools} --report {name}")).ends_with(0);
    scratch.wavetap(&format!("{launch} --stats -")).json()[0]["wave_instructions"].as_u64().unwrap()
}

const BOTH_TOOLS: &str = "--tool profile --tool memtrace";

fn sum(scratch: &Scratch, files: &str) -> Value {
    scratch.wavetap(&format!("report --json {files}")).json().remove(0)
}

/// The total under `key` in the rows of build 1, and in those of build 2.
fn totals(rows: &Value, key: &str) -> [u64; 2] {
    let rows = rows.as_array().unwrap();
    [1, 2].map(|build| rows.iter().filter(|row| row["build"] == build).map(|row| row[key].as_u64().unwrap()).sum())
}

#[test]
fn two_builds_stay_apart_in_the_json_and_say_where_they_came_from() {
    let scratch = Scratch::new();
    let [old, new] = [("old", 1), ("new", 4)].map(|(name, stores)| save(&scratch, name, [stores, 7], 1, BOTH_TOOLS));
    let both = sum(&scratch, "old new");
    for table in ["kernels", "functions"] {
        assert_eq!(totals(&both[table], "wave_instructions"), [old, new], "{table}");
    }
    for (table, key) in [("lines", "wave_instructions"), ("traffic_by_line", "bytes")] {
        let alone =
            |name| sum(&scratch, name)[table].as_array().unwrap().iter().map(|it| it[key].as_u64().unwrap()).sum();
        assert_eq!(totals(&both[table], key), ["old", "new"].map::<_, u64>(alone), "{table}");
    }
    assert_eq!(both["kernels"][0]["classes"], sum(&scratch, "new")["classes"]);

    // A saved sum remembers its builds when more is added to it.
    scratch.wavetap("report old new -o both").ends_with(0);
    fs::copy(scratch.path("new"), scratch.path("again")).unwrap();
    let kernels = sum(&scratch, "both again")["kernels"].take();
    assert_eq!(totals(&kernels, "wave_instructions"), [old, 2 * new]);
    assert_eq!([&kernels[0]["reports"], &kernels[1]["reports"]], [&json!(["again", "new"]), &json!(["old"])]);
}

#[test]
fn two_builds_stay_apart_in_every_table_listing_and_in_pprof() {
    let scratch = Scratch::new();
    let [old, new] = [("old", 1), ("new", 4)].map(|(name, stores)| save(&scratch, name, [stores, 7], 1, BOTH_TOOLS));
    let summary = scratch.wavetap("report old new --top 0 --pprof profile").text();
    let tables: Vec<Vec<_>> = summary.split("\n\n").map(|it| it.lines().collect::<Vec<_>>()).collect();
    let tables: Vec<_> = tables.into_iter().filter(|lines| lines.len() > 1).collect();
    // The builds, five tables of the profile and two of the memory trace.
    assert_eq!(tables.len(), 8, "{summary}");
    for table in &tables {
        let column = table[0].find("build").unwrap_or_else(|| panic!("{summary}"));
        let total = |build: &str| {
            let rows = table[1..].iter().filter(|row| row[column..][..5].trim() == build);
            rows.map(|row| row.split_whitespace().next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
        };
        let totals = ["1", "2"].map(total);
        assert!(
            if table[0].starts_with("instructions") { totals == [old, new] } else { !totals.contains(&0) },
            "{summary}"
        );
    }
    assert!(tables[0][1].contains(" old ") && tables[0][2].contains(" new "), "{summary}");

    for (listing, title) in [("source", "source.c (build N)"), ("disasm", "scale (build N, gfx90a)")] {
        let text = scratch.wavetap("report old new --annotate").arg(listing).text();
        assert!(["1", "2"].iter().all(|build| text.contains(&title.replace('N', build))), "{text}");
    }
    let top = Command::new("go").args(["tool", "pprof", "-top"]).arg(scratch.path("profile")).text();
    for (build, count) in [(1, old), (2, new)] {
        let row = top.lines().find(|row| row.ends_with(&format!("scale [build {build}]")));
        assert_eq!(row.and_then(|row| row.split_whitespace().nth(3)), Some(&*count.to_string()), "{top}");
    }
}

#[test]
fn builds_stay_apart_even_if_the_code_that_differs_did_not_run() {
    let scratch = Scratch::new();
    for tools in ["--tool profile", "--tool memtrace"] {
        for (name, constant) in [("old", 7), ("new", 8)] {
            save(&scratch, name, [1, constant], 0, tools);
        }
        let functions = sum(&scratch, "old new")["functions"].take();
        assert_eq!([&functions[0]["build"], &functions[1]["build"]], [1, 2], "{tools}");
    }
}

#[test]
fn runs_of_one_build_are_added_up_even_if_they_call_different_functions() {
    let scratch = Scratch::new();
    let counts =
        [("without", 0), ("with", 1)].map(|(name, calls)| save(&scratch, name, [1, 7], calls, "--tool profile"));
    let kernels = sum(&scratch, "without with")["kernels"].take();
    assert_eq!(
        (kernels.as_array().unwrap().len(), &kernels[0]["wave_instructions"]),
        (1, &json!(counts[0] + counts[1]))
    );
    assert!(!scratch.wavetap("report without with").text().contains("build"));
}

#[test]
fn a_kernel_that_ran_uncovered_is_named_above_the_percentages_with_its_dispatches() {
    let source =
        "__attribute__((amdgpu_kernel)) void odd(int n) { if (n == 7) __asm__ volatile(\".long 0xffffffff\"); }
        __attribute__((amdgpu_kernel)) void plain(int n) {}
        __attribute__((amdgpu_kernel)) void other(int n) {}";
    let scratch = Scratch::new();
    scratch.write("k", Compile::c(source).gpu("gfx90a").flags(["-O2"]).bytes());
    scratch.wavetap("instrument k -o all --tool profile").ends_with(0);
    scratch.wavetap("instrument k -o one --tool profile --kernel plain").ends_with(0);
    let launch = |file: &str, kernel: &str| {
        scratch.wavetap(&format!("launch {file} --kernel {kernel} --grid 1 --block 1 i32:0 --report {kernel}")).text()
    };
    // `odd` is not covered here either, but has not run.
    assert!(launch("all", "plain").starts_with("Profile: "));
    assert!(launch("all", "odd").lines().next().is_some_and(|it| it.contains("odd: ") && it.ends_with("(1 dispatch)")));
    assert!(launch("one", "other").starts_with("Not covered: other: it was not instrumented (1 dispatch)\n"));

    let summary = scratch.wavetap("report plain odd other odd odd --top 1").text();
    let lines: Vec<_> = summary.lines().collect();
    assert!(lines[0].starts_with("Not covered: odd: ") && lines[0].ends_with("(3 dispatches)"), "{summary}");
    assert!(lines[1] == "Not covered: 1 more (1 dispatch)" && lines[3].starts_with("Profile: "), "{summary}");
}

/// Whether `new` has every key and value of `old`.
fn includes(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| includes(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| includes(new, old))
        }
        _ => new == old,
    }
}

/// wavetap 0.1.0 saved this from a launch of `examples/collatz.hsaco` with both tools, and one of a refused kernel.
const FIRST_RELEASE: &str = "crates/wavetap/tests/cli/report-0.1.0.json";

#[test]
fn a_report_of_the_first_release_opens_whole() {
    let scratch = Scratch::new();
    let bytes = fs::read(workspace_root().join(FIRST_RELEASE)).unwrap();
    let old: Value = serde_json::from_slice(&bytes).unwrap();
    scratch.write("old", bytes);
    let reopened = sum(&scratch, "old");
    assert!(includes(&reopened, &old), "{reopened}");
    assert!(scratch.wavetap("report old").text().starts_with("Not covered: odd: "));

    // It has no code hash, and is still recognised as the build that it is.
    launch_collatz(&scratch, "--grid 1 --block 8 out:/dev/null:32 u32:8 --tool profile --report new").ends_with(0);
    for files in ["old new", "new old"] {
        let kernels = sum(&scratch, files)["kernels"].take();
        assert_eq!(kernels[0]["wave_instructions"], 2 * old["wave_instructions"].as_u64().unwrap(), "{kernels}");
    }
}
