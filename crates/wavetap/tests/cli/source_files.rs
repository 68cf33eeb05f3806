//! Which files' lines are printed, when debug information can name any path.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use nix::sys::stat::Mode;
use wavetap_testkit::{Compile, Run};

use crate::support::{Expect, Scratch};

const SOURCE: &str = "__attribute__((amdgpu_kernel)) void k(int *out) { *out = 1; } // ORIGINAL\n";
const LAUNCH: &str = "k --grid 1 --block 1 out:/dev/null:4";

/// A directory with a code object `k` whose source is at `name`. DWARF 5 has a checksum, and version 4 has none.
fn with_source_at(name: &str, dwarf_version: u32) -> Scratch {
    let flags = ["-O2".into(), format!("-gdwarf-{dwarf_version}"), "-fdebug-compilation-dir=.".into()];
    let compile = Compile::c(SOURCE).gpu("gfx90a").flags(flags).flags([format!("-fdebug-prefix-map=source.c={name}")]);
    let scratch = Scratch::new();
    scratch.write("k", compile.bytes());
    scratch
}

/// What each command prints that shows source without being asked to.
fn unasked(scratch: &Scratch) -> [String; 4] {
    [
        scratch.wavetap(&format!("launch {LAUNCH} --tool profile --tool memtrace --report report")).text(),
        scratch.wavetap("report report").text(),
        scratch.wavetap("report report --annotate disasm").text(),
        scratch.wavetap(&format!("debug {LAUNCH}")).feed("break k\nrun\nframe\n").text(),
    ]
}

/// What each command prints that is asked for source, with its notes. It needs the report of [`unasked`].
fn asked(scratch: &Scratch) -> [String; 3] {
    let debug = &mut scratch.wavetap(&format!("debug {LAUNCH}"));
    [
        &mut scratch.wavetap("disasm -S k"),
        &mut scratch.wavetap("report report --annotate source"),
        debug.feed("list k\n"),
    ]
    .map(Run::outcome)
    .map(|output| String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_all(texts: &[String], holds: impl Fn(&str) -> bool) {
    texts.iter().for_each(|text| assert!(holds(text), "{text}"));
}

#[test]
fn a_file_that_matches_its_checksum_is_shown_whatever_its_name() {
    let scratch = with_source_at("generated", 5);
    scratch.write("generated", SOURCE);
    assert_all(&unasked(&scratch), |text| text.contains("ORIGINAL"));
    assert_all(&asked(&scratch), |text| text.contains("ORIGINAL") && !text.contains("has changed"));
}

#[test]
fn a_file_that_contradicts_its_checksum_is_shown_only_on_request() {
    let scratch = with_source_at("kernel.c", 5);
    scratch.write("kernel.c", "SECRET\n");
    assert_all(&unasked(&scratch), |text| text.contains("kernel.c") && !text.contains("SECRET"));
    assert!(!fs::read_to_string(scratch.path("report")).unwrap().contains("SECRET"));
    assert_all(&asked(&scratch), |text| text.contains("SECRET") && text.contains("has changed since it was compiled"));
}

#[test]
fn without_a_checksum_only_a_file_with_a_source_extension_is_shown() {
    for (name, is_shown) in [("kernel.hip", true), ("Kernel.CU", true), ("id_rsa", false), ("token.txt", false)] {
        let scratch = with_source_at(name, 4);
        scratch.write(name, "CONTENTS\n");
        assert_all(&unasked(&scratch), |text| text.contains(name) && text.contains("CONTENTS") == is_shown);
        assert_all(&asked(&scratch), |text| text.contains("CONTENTS"));
    }
}

#[test]
fn a_link_counts_as_the_file_that_it_leads_to() {
    for (target, is_shown) in [("real.hip", true), ("id_rsa", false)] {
        let scratch = with_source_at("kernel.hip", 4);
        symlink(scratch.write(target, "CONTENTS\n"), scratch.path("kernel.hip")).unwrap();
        assert_all(&unasked(&scratch), |text| text.contains("CONTENTS") == is_shown);
    }
}

#[test]
fn pipes_devices_and_huge_files_are_never_read() {
    for (kind, refusal) in [("pipe", "not a regular file"), ("device", "not a regular file"), ("huge", "the limit")] {
        let scratch = with_source_at("kernel.c", 5);
        let path = scratch.path("kernel.c");
        match kind {
            "pipe" => nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap(),
            "device" => symlink("/dev/zero", &path).unwrap(),
            _ => File::create(&path).and_then(|file| file.set_len(1 << 40)).unwrap(),
        }
        assert_all(&unasked(&scratch), |text| text.contains("kernel.c"));
        assert_all(&asked(&scratch), |text| text.contains(refusal));
    }
}

#[test]
fn of_several_source_directories_the_one_with_the_compiled_file_is_used() {
    let scratch = with_source_at("kernel.c", 5);
    scratch.write("new/kernel.c", "EDITED\n");
    scratch.write("old/kernel.c", SOURCE);
    unasked(&scratch);
    let (text, _) = scratch.wavetap("report report --source-dir new --source-dir old").ends_with(0);
    assert!(text.contains("ORIGINAL"), "{text}");
}
