//! `debug` as a command: its options, its scripts and its terminal. `cargo xtask conformance debug` has the sessions.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::{Child, Command};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{LocalFlags, tcgetattr};
use wavetap_testkit::{Compile, Run};

use crate::support::{Expect, Scratch, wavetap};

const SOURCE: &str = "\
struct pair { int first, second; };
__attribute__((amdgpu_kernel, visibility(\"protected\"))) void triple(int *out, int offset) {
  struct pair both = {__builtin_amdgcn_workitem_id_x(), offset};
  out[both.first] = 3 * both.first + both.second;
}
";

fn debug(options: &str) -> Command {
    let mut command = wavetap(&format!("debug {options}"));
    command.arg(Compile::named("triple.c", SOURCE).gpu("gfx942").flags(["-O0", "-g"]).path());
    command.args(["--grid", "1", "--block", "3", "out:-:i32x3", "i32:10"]);
    command
}

#[test]
fn a_script_stops_at_its_first_error_with_a_failing_status() {
    let folder = Scratch::new();
    let script = folder.write("script", "\u{feff}# A remark\r\n\tbreak 4\r\n\r\nrun\r\np both \r\np bath\r\np 7");
    let (out, said) = debug("--batch -ex continue").arg("-x").arg(script).ends_with(1);
    assert!(out.contains("$1 = {first = 0, second = 10}\nContinuing.\n10\n13\n16\n"), "{out}");
    assert!(said.contains("script:6: Error in sourced command file:\nNo symbol \"bath\""), "{said}");
}

#[test]
fn piped_commands_need_no_options_and_an_empty_line_repeats_nothing() {
    assert_eq!(debug("").feed("p 1\n\np 2\nquit\np 3\n").text(), "$1 = 1\n$2 = 2\n");
}

#[test]
fn lines_and_counts_can_be_in_hex() {
    let session = |commands: &str| debug("--batch").feed(format!("break 4\nrun\n{commands}")).text();
    let decimal = session("list 2,3\nx/16xb $pc");
    assert!(decimal.contains("3\t  struct pair both"), "{decimal}");
    assert_eq!(session("list 0x2,0x3\nx/0x10xb $pc"), decimal);
}

#[test]
fn dropped_lds_accesses_are_reported() {
    let source =
        "__attribute__((amdgpu_kernel)) void k(int at) { *(volatile __attribute__((address_space(3))) int *)at = 1; }";
    let mut command = wavetap("debug --batch --ex run --grid 1 --block 1");
    command.arg(Compile::c(source).gpu("gfx942").flags(["-O2", "-w"]).path()).arg("i32:64");
    command.fails(0, "1 access was beyond the workgroup's 0 bytes of LDS");
}

#[test]
fn a_breakpoint_that_matches_nothing_in_a_single_kernel_is_an_error() {
    debug("").feed("break tripel").fails(1, "Function \"tripel\" not defined in GPU code.  Did you mean \"triple\"?");
    debug("").feed("break triple.c:99").fails(1, "No GPU code at or after line 99");
}

#[test]
fn usage_errors_say_how_to_start_the_debugger() {
    wavetap("debug").fails(2, "say what to debug");
    wavetap("debug ./program").fails(2, "write `wavetap debug -- ./program`");
    wavetap("debug --pid 1 -- ./program").fails(2, "cannot be used with");
    debug("--gpu gfx90a").fails(2, "--target chooses");
}

#[test]
fn help_explains_each_command_that_it_lists() {
    let listed = debug("").feed("help").text();
    let names: Vec<_> = listed.lines().filter_map(|line| Some(line.strip_prefix("  ")?.get(..19)?.trim())).collect();
    assert!(names.contains(&"info lanes"), "{listed}");
    let explained = debug("").feed(names.iter().map(|name| format!("help {name}\n")).collect::<String>()).text();
    assert!(names.iter().all(|name| explained.contains(&format!("Usage: {name}"))), "{explained}");
}

/// The debugger on a terminal.
struct Screen {
    child: Child,
    terminal: File,
    unread: String,
}

impl Screen {
    fn open(home: &Scratch) -> Self {
        let pair = nix::pty::openpty(None, None).unwrap();
        let end = || pair.slave.try_clone().unwrap();
        let mut command = debug("");
        command.env("TERM", "xterm").env("XDG_STATE_HOME", home.root()).stdin(end()).stdout(end()).stderr(end());
        Self { child: command.spawn().unwrap(), terminal: pair.master.into(), unread: String::new() }
    }

    fn wait_for(&mut self, text: &str) {
        while !self.unread.contains(text) {
            let ready =
                poll(&mut [PollFd::new(std::os::fd::AsFd::as_fd(&self.terminal), PollFlags::POLLIN)], 60_000u16);
            let mut bytes = [0; 4096];
            let count = if ready == Ok(1) { self.terminal.read(&mut bytes).unwrap_or(0) } else { 0 };
            assert!(count > 0, "{text:?} never came after {:?}", self.unread);
            self.unread += &String::from_utf8_lossy(&bytes[..count]);
        }
        self.unread = self.unread.split_once(text).unwrap().1.into();
    }

    fn press(&mut self, keys: &str, answer: &str) {
        self.wait_for("(wavetap) ");
        self.terminal.write_all(keys.as_bytes()).unwrap();
        self.wait_for(answer);
    }
}

#[test]
fn the_prompt_completes_repeats_and_remembers() {
    let home = Scratch::new();
    let mut screen = Screen::open(&home);
    screen.press("tbr\t triple.\t4\r", "Temporary breakpoint 1 at");
    screen.press("run\r", "hit Temporary breakpoint 1");
    screen.press("p bo\t.s\t + off\t\r", "$1 = 20");
    screen.press("\r", "$2 = 20");
    screen.press("r\r", "Start it from the beginning? (y or n) ");
    screen.terminal.write_all(b"n\r").unwrap();
    screen.wait_for("Not confirmed.");
    screen.press("half a line\x03", "\n");
    screen.press("\x04", "\n");
    assert!(screen.child.wait().unwrap().success());
    assert!(fs::read_to_string(home.path("wavetap/history")).unwrap().ends_with("run\np both.second + offset\nr\n"));

    let mut screen = Screen::open(&home);
    screen.press("\x1b[A\r", "exited normally");
    screen.wait_for("(wavetap) ");
    Command::new("sh").args(["-c", &format!("kill {}", screen.child.id())]).bytes();
    assert_eq!(screen.child.wait().unwrap().code(), Some(143));
    assert!(tcgetattr(&screen.terminal).unwrap().local_flags.contains(LocalFlags::ECHO));
}
