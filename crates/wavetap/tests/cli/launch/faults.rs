//! Launches that do not finish.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Bench, line_of};

#[test]
fn a_store_one_byte_too_far_names_everything_about_it() {
    for (target, wave_and_lane) in [("gfx90a", "wave 0, lane 36"), ("gfx1100", "wave 1, lane 4")] {
        let parts = [
            "outside every buffer",
            "kernel fill",
            &line_of("fill"),
            "global_store_",
            "workgroup (2,0,0)",
            wave_and_lane,
        ];
        let parts = [&parts[..], &["offset 656 in argument 1 (out:a:659), which has 659 bytes"]].concat();
        Bench::new(target).fails("fill --grid 3 --block 64 --threads 1 out:a:659 --stats stats", 3, &parts);
    }
}

#[test]
fn a_failed_launch_leaves_an_old_result_alone() {
    let bench = Bench::new("gfx90a");
    bench.write("a", b"old");
    bench.fails("fill --block 2 out:a:4", 3, &["lane 1"]);
    assert_eq!(bench.read("a"), b"old");
}

#[test]
fn an_illegal_instruction_is_a_finding_and_an_image_is_unsupported() {
    let bench = Bench::new("gfx90a");
    bench.fails("illegal null", 3, &["illegal instruction 0xffffffff", &line_of("illegal"), "lane 0"]);
    bench.fails("image null", 4, &["not emulated", "image_load", &line_of("image")]);
}

#[test]
fn malloc_points_to_run() {
    Bench::new("gfx90a").fails("heap out:a:8", 4, &["malloc", &line_of("heap"), "wavetap run"]);
}

#[test]
fn a_chip_that_is_not_emulated_is_unsupported() {
    Bench::new("gfx803").fails("fill null", 4, &["gfx803 is not emulated"]);
}

#[test]
fn recursion_needs_enough_stack() {
    for target in ["gfx90a", "gfx1100"] {
        let bench = Bench::new(target);
        bench.fails("recurse out:-:u32x1 u32:100", 3, &["scratch store", "in depth", "called from", "--stack"]);
        assert_eq!(bench.prints("recurse out:-:u32x1 u32:100 --stack 16384 --strict"), "100");
    }
}

#[test]
fn a_deadlock_says_what_each_wave_waits_for() {
    let parts =
        ["deadlock", "2 waves spinning on offset 4 in argument 1", &line_of("spin"), "6 waves waiting at a barrier"];
    Bench::new("gfx90a").fails("spin --grid 2 --block 256 out:flags:8", 3, &parts);
}

#[test]
fn a_timeout_says_where_the_waves_were() {
    let parts = ["timed out", "kernel endless", &line_of("endless"), "workgroup (0,0,0), wave 0", "not started"];
    Bench::new("gfx90a").fails("endless --grid 100000 --timeout 0.2 out:count:4", 124, &parts);
}

#[test]
fn a_signal_says_where_the_waves_were_and_keeps_the_report() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let bench = Bench::new("gfx90a");
        let mut command = bench.command("endless out:count:4 --timeout 60 --tool profile --report report");
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        while !catches_sigterm(child.id()) {
            std::thread::sleep(Duration::from_millis(10));
        }
        std::thread::sleep(Duration::from_millis(100));
        kill(Pid::from_raw(child.id() as i32), signal).unwrap();
        let outcome = child.wait_with_output().unwrap();
        let message = String::from_utf8_lossy(&outcome.stderr);
        assert_eq!(outcome.status.code(), Some(128 + signal as i32), "{message}");
        assert!(message.contains("interrupted") && message.contains(&line_of("endless")), "{message}");
        assert_eq!(bench.files(), [bench.directory.path("report")]);
        assert!(String::from_utf8_lossy(&bench.read("report")).contains(r#""partial":true"#));
    }
}

fn catches_sigterm(pid: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    u64::from_str_radix(mask.trim(), 16).unwrap() & 1 << (Signal::SIGTERM as u32 - 1) != 0
}
