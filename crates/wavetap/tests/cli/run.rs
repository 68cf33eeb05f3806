//! What `wavetap run` does for any program, and the driver as Linux's own header sees it.
//!
//! Programs that need ROCm are run by `cargo xtask conformance rocm`.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use wavetap_testkit::{Compile, Run, workspace_root};

use crate::support::{BINARY, Expect, wavetap};

fn run(options: &[&str]) -> Command {
    let mut command = wavetap("run");
    command.args((!options.contains(&"--gpu")).then_some("--gpu=gfx90a")).args(options).arg("--");
    command
}

fn shell(options: &[&str], script: &str) -> Command {
    let mut command = run(options);
    command.args(["sh", "-c", script]);
    command
}

/// Starts a script, and returns once it has printed a line.
fn start(options: &[&str], script: &str) -> (Child, impl Read + use<>) {
    let mut child = shell(options, script).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    (child, output)
}

fn kill(child: &Child, signal: &str) {
    Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).bytes();
}

#[test]
fn arguments_streams_and_status_pass_through() {
    let script = r#"cat; printf '[%s]' "$@"; echo complaint >&2; exit 42"#;
    let output = shell(&[], script).args(["name", "--gpu", "a b", "", "--"]).feed("input").outcome();
    assert_eq!((&*output.stdout, &*output.stderr), (&b"input[--gpu][a b][][--]"[..], &b"complaint\n"[..]));
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn a_death_by_signal_is_repeated() {
    for (name, number) in [("SEGV", 11), ("TERM", 15), ("KILL", 9), ("PIPE", 13)] {
        assert_eq!(shell(&[], &format!("ulimit -c 0; kill -{name} $$")).outcome().status.signal(), Some(number));
    }
}

#[test]
fn signals_reach_the_program() {
    for signal in ["TERM", "USR1", "HUP", "40"] {
        let (mut child, _output) = start(&[], &format!("trap 'exit 7' {signal}; echo; while sleep 0.01; do :; done"));
        kill(&child, signal);
        assert_eq!(child.wait().unwrap().code(), Some(7), "{signal}");
    }
}

#[test]
fn a_nested_run_saves_its_results_and_cleans_up_at_the_outer_timeout() {
    let (temporary, results) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let inner = format!("'{BINARY}' run --gpu gfx90a --stats stats -- sleep 60");
    let mut outer = shell(&["--timeout", "3"], &inner);
    let status = outer.env("TMPDIR", temporary.path()).current_dir(results.path()).outcome().status;
    assert_eq!(status.code(), Some(124));
    assert!(results.path().join("stats").exists());
    assert_eq!(std::fs::read_dir(temporary.path()).unwrap().count(), 0);
}

#[test]
fn the_program_does_not_outlive_a_killed_run() {
    let directory = tempfile::tempdir().unwrap();
    let mut child = shell(&[], "echo; sleep 5 >&-; echo alive")
        .env("TMPDIR", directory.path())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(lines.count(), 0);
}

#[test]
fn a_timeout_ends_every_process() {
    // The pipe closes only when the orphan is gone too.
    let (mut child, mut output) =
        start(&["--timeout", "1"], "((sleep 30; echo orphan) &); echo; sleep 30; echo parent");
    let mut rest = String::new();
    output.read_to_string(&mut rest).unwrap();
    assert_eq!((child.wait().unwrap().code(), &*rest), (Some(124), ""));
}

#[test]
fn nothing_is_left_behind() {
    let directory = tempfile::tempdir().unwrap();
    let script = "ulimit -c 0; cat /sys/module/amdgpu/initstate; kill -ABRT $$";
    assert_eq!(shell(&[], script).env("TMPDIR", directory.path()).outcome().stdout, b"live\n");
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn wavetap_runs_under_itself() {
    let inner = "cat /sys/class/kfd/kfd/topology/nodes/1/properties";
    let text = run(&[]).args([BINARY, "run", "--gpu", "gfx1100", "sh", "-c", inner]).text();
    assert!(text.contains("gfx_target_version 110000\n"), "{text}");
}

#[test]
fn wrong_requests_are_explained() {
    run(&[]).arg("./no-such-program").fails(1, "cannot run ./no-such-program: No such file");
    run(&["--gpu", "gfx9000"]).arg("true").fails(1, "unknown target \"gfx9000\"");
    run(&["--gpu", "gfx11-generic"]).arg("true").fails(1, "its code runs on gfx1100, gfx1101");
    run(&["--gpu", "gfx803"]).arg("true").fails(4, "gfx803 is not emulated");
    run(&["--gpus", "0"]).arg("true").fails(2, "--gpus");
    run(&["--timeout=-1"]).arg("true").fails(2, "seconds above 0");
    run(&["--stats", "a%x"]).arg("true").fails(2, "a % must start");
    shell(&["--stats", "/no/such/folder/stats"], "exit 9").fails(1, "cannot write /no/such/folder/stats");
    shell(&["--stats", "%q{NO_RANK}"], "(: </dev/dri/renderD224); true").fails(1, "NO_RANK is not set");
}

#[test]
fn each_process_that_opens_the_gpu_gets_its_own_stats() {
    // To open `/dev/kfd` is not enough, since a debugger does that too.
    let directory = tempfile::tempdir().unwrap();
    let script = "for rank in 1 2; do RANK=$rank sh -c ': </dev/dri/renderD224; echo $RANK.$$'; done";
    let names = shell(&["--stats", "%q{RANK}.%p"], script).current_dir(directory.path()).text();
    assert_eq!((names.lines().count(), directory.path().read_dir().unwrap().count()), (2, 2));
    for name in names.lines() {
        assert!(std::fs::read_to_string(directory.path().join(name)).unwrap().contains("\"wave_instructions\":0"));
    }
}

#[test]
fn findings_are_emptied_even_if_no_process_opens_the_gpu() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("findings"), "from an earlier run").unwrap();
    shell(&["--findings", "findings", "--sarif", "sarif"], "true").current_dir(directory.path()).text();
    assert_eq!(std::fs::read(directory.path().join("findings")).unwrap(), b"");
    assert_eq!(wavetap_testkit::sarif_violations(&directory.path().join("sarif")), "");
}

#[test]
fn sarif_tells_a_run_that_was_cut_short_from_a_clean_one() {
    for (timeout, script, is_complete) in [("60", "exit 1", true), ("0.2", "sleep 60", false), ("60", "kill $$", false)]
    {
        let output = shell(&["--sarif", "-", "--timeout", timeout], script).outcome();
        let log: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(log["runs"][0]["invocations"][0]["executionSuccessful"], is_complete, "{script}");
    }
}

#[test]
fn launch_and_run_take_each_others_name_for_the_gpu() {
    wavetap("run --target gfx942 -- true").text();
    let example = workspace_root().join("examples/collatz.hsaco");
    wavetap("launch --gpu gfx1100 --grid 1 --block 1").arg(example).fails(1, "gfx1100");
}

#[test]
fn a_program_in_the_current_folder_needs_its_path() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("my-test"), "").unwrap();
    run(&[]).arg("my-test").current_dir(directory.path()).fails(1, "./my-test");
}

#[test]
fn the_driver_follows_linuxs_header() {
    let folder = workspace_root().join("crates/wavetap/tests/cli/driver");
    let program = Compile::file(folder.join("main.c")).flags([format!("-I{}", folder.display())]).path();
    for mode in ["userfaultfd", "polling"] {
        let output = run(&["--gpus", "2", "--timeout", "60"]).arg(&program).arg(mode).outcome();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &*output.stdout), (Some(4), &b"ok\n"[..]), "{said}");
        assert_eq!(said.matches("does not implement the ioctl AMDKFD_IOC_SMI_EVENTS").count(), 1, "{said}");
        assert!(said.contains("does not implement the SDMA packet with opcode 99.0"), "{said}");
    }
}

#[test]
fn a_process_without_rocm_has_no_list() {
    let ls = |pid: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("exec \"$0\" ls --pid {pid}"), BINARY]);
        command
    };
    ls("4294967295").fails(1, "there is no process 4294967295");
    ls("$$").fails(1, "has not loaded ROCm");
}
