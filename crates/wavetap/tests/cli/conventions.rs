//! What all subcommands share: help, exit statuses and standard output.

use std::fs::{self, File};
use std::io;
use std::process::Command;

use wavetap_testkit::{Run, sample};

use crate::support::{Expect, Scratch, wavetap};

#[test]
fn each_command_has_an_example() {
    let help = wavetap("--help").text();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.contains(&"ls"), "{help}");
    for command in commands.into_iter().filter(|command| !matches!(*command, "" | "help")) {
        let help = wavetap(command).arg("--help").text();
        let examples = help.split_once("Example").unwrap_or_default().1;
        assert!(examples.contains(&format!("wavetap {command}")), "{help}");
    }
}

#[test]
fn wrong_usage_exits_with_status_2() {
    wavetap("ls").fails(2, "<INPUT>");
    wavetap("lss x").fails(2, "'ls'");
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let (_, writer) = io::pipe().unwrap();
    assert_eq!(wavetap("ls").arg(sample("two-bundles.so")).stdout(writer).ends_with(0).1, "");
}

#[test]
fn a_full_disk_is_an_error() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    wavetap("ls").arg(sample("two-bundles.so")).stdout(full).fails(1, "No space left");
}

#[test]
fn a_relative_path_gives_uris_that_open_from_anywhere() {
    let scratch = Scratch::new();
    scratch.write("app", fs::read(sample("two-bundles.so")).unwrap());
    let listed = &scratch.wavetap("ls --json app").json()[0];
    assert_eq!(wavetap("ls --json").arg(listed["uri"].as_str().unwrap()).json()[0]["uri"], listed["uri"]);
}

#[test]
fn bash_completes_commands_and_targets() {
    let complete = |words: &str| {
        let script = format!(
            "source /dev/stdin; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _wavetap wavetap \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        Command::new("bash").args(["-c", &script]).feed(wavetap("completions bash").bytes()).text()
    };
    assert_eq!(complete("wavetap ker"), "kernels\n");
    assert_eq!(complete("wavetap ls --needs gfx120"), "gfx1200 gfx1201\n");
}
