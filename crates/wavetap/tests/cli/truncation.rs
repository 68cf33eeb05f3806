//! An input that is truncated while it is in use gives an error that names it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use wavetap_testkit::Compile;

use crate::support::{Expect, Scratch, small_object};

const MESSAGE: &str = "input: the file was truncated while it was in use";

/// A directory whose `input` has one kernel of 256 KiB: more than a pipe holds.
fn with_long_kernel() -> Scratch {
    let source = r#"__attribute__((amdgpu_kernel)) void k(void) { __asm__ volatile(".fill 65536, 4, 0xbf800000"); }"#;
    let scratch = Scratch::new();
    scratch.write("input", Compile::c(source).gpu("gfx90a").flags(["-O2", "-g"]).bytes());
    scratch
}

fn spawn(mut command: Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn truncate(scratch: &Scratch, length: u64) {
    File::options().write(true).open(scratch.path("input")).and_then(|file| file.set_len(length)).unwrap();
}

#[track_caller]
fn assert_names_the_input(child: Child) {
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && said.matches(MESSAGE).count() == 1, "{}: {said}", output.status);
}

/// An `addr2line` that has answered once, and so holds its input open while it waits for more.
fn waiting_addr2line(scratch: &Scratch) -> (Child, String) {
    let entry = scratch.wavetap("kernels input --kernel k --json").json()[0]["entry"].as_u64().unwrap();
    let (mut child, question) = (spawn(scratch.wavetap("addr2line input")), format!("{entry:#x}\n"));
    child.stdin.as_ref().unwrap().write_all(question.as_bytes()).unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    (child, question)
}

#[test]
fn reading_the_truncated_part_of_an_input_is_an_error() {
    let scratch = with_long_kernel();
    let (child, question) = waiting_addr2line(&scratch);
    truncate(&scratch, 0);
    child.stdin.as_ref().unwrap().write_all(question.as_bytes()).unwrap();
    assert_names_the_input(child);
}

#[test]
fn truncation_within_the_last_page_is_an_error_although_it_raises_no_signal() {
    let scratch = with_long_kernel();
    let (child, _) = waiting_addr2line(&scratch);
    truncate(&scratch, fs::metadata(scratch.path("input")).unwrap().len() - 1);
    assert_names_the_input(child);
}

#[test]
fn an_input_that_is_replaced_as_a_linker_does_stays_usable() {
    let scratch = with_long_kernel();
    let (child, question) = waiting_addr2line(&scratch);
    fs::rename(scratch.write("new", "short"), scratch.path("input")).unwrap();
    child.stdin.as_ref().unwrap().write_all(question.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains(": k at "), "{output:?}");
}

#[test]
fn truncation_while_a_command_waits_for_its_reader_is_reported_once() {
    // `disasm` reads on many threads. `extract` passes the mapped bytes straight to the kernel, and gets no signal.
    for command in ["disasm input input", "extract input -o -"] {
        let scratch = with_long_kernel();
        let mut child = spawn(scratch.wavetap(command));
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        truncate(&scratch, 0);
        assert_names_the_input(child);
    }
}

#[test]
fn a_truncated_input_leaves_the_old_output_unchanged() {
    for command in ["instrument input -o output", "launch input --grid 1 --block 1 out:output:4"] {
        let scratch = Scratch::new();
        scratch.write("input", small_object("gfx90a"));
        scratch.write("output", "old");
        scratch.wavetap(command).args(["--tool", "profile", "--rewriter", "cat; : >input"]).fails(1, MESSAGE);
        assert_eq!(fs::read(scratch.path("output")).unwrap(), b"old");
    }
}

#[test]
fn a_probe_is_copied_so_that_it_can_be_rebuilt_meanwhile() {
    let scratch = Scratch::new();
    scratch.write("input", small_object("gfx90a"));
    scratch.write("probe", Compile::c("void nothing(void) {}").gpu("gfx90a").flags(["-O2"]).bytes());
    let mut launch = scratch.wavetap("launch input --grid 1 --block 1 out:-:u32x1 --probe probe:nothing --at entry");
    assert_eq!(launch.args(["--rewriter", "cat; : >probe"]).ends_with(0).0, "1\n");
}

#[test]
fn a_bus_error_with_another_cause_still_ends_the_command() {
    let (mut child, _) = waiting_addr2line(&with_long_kernel());
    kill(Pid::from_raw(child.id() as i32), Signal::SIGBUS).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGBUS as i32));
}

#[test]
fn a_program_under_run_keeps_the_default_action_for_bus_errors() {
    let source = "#include <signal.h>
        int main(void) { struct sigaction old; sigaction(SIGBUS, 0, &old); return old.sa_handler != SIG_DFL; }";
    Scratch::new().wavetap("run --gpu gfx90a --").arg(Compile::c(source).path()).ends_with(0);
}
