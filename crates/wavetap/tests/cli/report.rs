//! `wavetap report`

use std::fs;
use std::process::Command;

use serde_json::Value;
use wavetap_testkit::{Run, workspace_root};

use crate::profile::launch_collatz;
use crate::support::{Expect, Scratch};

/// Saves a report of the example for `count` numbers, and returns it with the emulator's own totals.
fn save(scratch: &Scratch, name: &str, count: u32) -> (Value, Value) {
    let launch = format!("--grid 2 --block 64 out:/dev/null:512 u32:{count}");
    launch_collatz(scratch, &format!("{launch} --tool profile --tool memtrace --report {name}")).ends_with(0);
    let stats = launch_collatz(scratch, &format!("{launch} --stats -")).json().remove(0);
    (serde_json::from_slice(&fs::read(scratch.path(name)).unwrap()).unwrap(), stats)
}

#[test]
fn merged_reports_have_the_sum_of_their_counts() {
    let scratch = Scratch::new();
    // The launch for no number never reaches the store, so its report lacks that access.
    let parts = [("a", 0), ("b", 30), ("c", 128)].map(|(name, count)| save(&scratch, name, count));
    scratch.wavetap("report a b c -o sum").ends_with(0);
    let sum = scratch.wavetap("report sum --json").json().remove(0);
    for key in ["wave_instructions", "lane_instructions"] {
        assert_eq!(sum[key], parts.iter().map(|(_, stats)| stats[key].as_u64().unwrap()).sum::<u64>());
    }
    assert_eq!(sum["functions"].as_array().unwrap().len(), 1);
    let stores = sum["traffic_by_line"].as_array().unwrap().iter().find(|row| row["line"] == 20).unwrap();
    let stored =
        sum["functions"][0]["accesses"].as_array().unwrap().iter().find(|it| it["direction"] == "store").unwrap();
    assert!(
        stored["bytes"] == 4 * (30 + 128) && stores["bytes"].as_u64() >= stored["bytes"].as_u64(),
        "{stores} {stored}"
    );
    assert_eq!(scratch.wavetap("report b --json").json(), [parts[1].0.clone()]);
}

#[test]
fn a_merged_profile_and_memory_trace_equal_one_run_with_both_tools() {
    let scratch = Scratch::new();
    save(&scratch, "both", 100);
    for tool in ["profile", "memtrace"] {
        let launch = format!("--grid 2 --block 64 out:/dev/null:512 u32:100 --tool {tool} --report {tool}");
        launch_collatz(&scratch, &launch).ends_with(0);
    }
    let listing = |files: &str| scratch.wavetap(&format!("report {files} --annotate disasm")).ends_with(0).0;
    assert_eq!(listing("profile memtrace"), listing("both"));
    assert_eq!(listing("memtrace profile"), listing("both"));

    // With an access that the profiled code lacks, it is another build.
    let traced = fs::read_to_string(scratch.path("memtrace")).unwrap();
    scratch.write("other", traced.replace("global_store_dword", "global_store_short"));
    for files in ["profile other", "other profile"] {
        let sum = scratch.wavetap(&format!("report {files} --json")).json().remove(0);
        assert_eq!(sum["functions"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn source_and_disassembly_are_annotated() {
    let scratch = Scratch::new();
    save(&scratch, "a", 100);
    let (text, said) = scratch.wavetap("report a --annotate source").ends_with(0);
    assert!(said.contains("--source-dir") && !text.contains("steps[i]"), "{text}{said}");
    let (text, _) = scratch.wavetap("report a --annotate source --source-dir").arg(workspace_root()).ends_with(0);
    let row = |text: &str, end: &str| text.lines().find(|line| line.contains(end)).unwrap_or_default().to_owned();
    assert!(row(&text, "steps[i] = count;").contains('%') && !row(&text, "else").contains('%'), "{text}");

    let (text, _) = scratch.wavetap("report a --annotate disasm").ends_with(0);
    let store = row(&text, "global_store_dword");
    // Two waves, 100 of their 128 lanes, and four bytes from each.
    assert!(store.trim_start().starts_with("2 ") && store.contains("78.1%") && store.contains(" 400 "), "{text}");
}

#[test]
fn pprof_opens_the_export() {
    let scratch = Scratch::new();
    let (report, stats) = save(&scratch, "a", 100);
    scratch.wavetap("report a --pprof a.pb.gz").ends_with(0);
    let top = |options: &[&str]| {
        Command::new("go").args(["tool", "pprof", "-top"]).args(options).arg(scratch.path("a.pb.gz")).text()
    };
    let text = top(&["-lines"]);
    assert!(text.contains(&format!("of {} total", stats["wave_instructions"])), "{text}");
    let hottest = text.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap();
    let line = &report["lines"][0];
    assert!(hottest.trim_start().starts_with(&format!("{} ", line["wave_instructions"])), "{text}");
    assert!(hottest.ends_with(&format!("collatz.c:{}", line["line"])), "{text}");
    assert!(top(&["-sample_index=lane_instructions"]).contains(&format!("of {} total", stats["lane_instructions"])));
}

#[test]
fn a_damaged_or_newer_report_is_refused_with_the_cause() {
    let scratch = Scratch::new();
    save(&scratch, "a", 100);
    let text = fs::read_to_string(scratch.path("a")).unwrap();
    let changed = |old: &str, new: &str| {
        assert!(text.contains(old));
        text.replace(old, new)
    };
    for (contents, status, message) in [
        (text[..text.len() / 2].to_owned(), 1, "the report is damaged"),
        (changed("\"version\":1", "\"version\":2"), 4, "format version 2"),
        (changed("\"waves\":2,", "\"waves\":18446744073709551615,"), 1, "do not add up"),
        (changed("\"source\":0", "\"source\":999"), 1, "contradicts itself"),
        (changed("\"blocks\"", "\"bricks\""), 1, "missing field `blocks`"),
        ("{\"wave_instructions\":3}".into(), 1, "not a wavetap report"),
        (String::new(), 1, "not a wavetap report"),
    ] {
        scratch.write("b", contents);
        assert!(scratch.wavetap("report a b -o sum").fails(status, message).contains("b: "));
        assert!(!scratch.path("sum").exists());
    }
    scratch.wavetap("report a --kernel saxpy").fails(1, "no kernel in the report matches saxpy");
}
