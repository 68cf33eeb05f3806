//! Compares expressions with the host's GDB, which gets the same commands on the same source compiled for the host.

use std::process::Command;

use wavetap_testkit::Run;

use super::{Fixture, GPUS, build, host};
use crate::value::Format;

const SOURCE: &str = include_str!("programs/values.c");
/// The work-item whose values the host's build computes.
const LANE: u32 = 3;

fn commands(is_cpp: bool) -> Vec<&'static str> {
    let (both, rest) = include_str!("programs/values.gdb").split_once("\nC\n").unwrap();
    let (c, cpp) = rest.split_once("\nC++\n").unwrap();
    both.lines().chain(if is_cpp { cpp } else { c }.lines()).filter(|line| !line.starts_with('#')).collect()
}

fn answers_of_gdb(name: &str, commands: &[&str]) -> Vec<String> {
    let mut gdb = Command::new("sh");
    gdb.args(["-c", "exec gdb \"$@\" 2>&1", "gdb", "-nx", "-batch", "-ex", "set print static-members off"]);
    gdb.args(["-ex", "break stop", "-ex", "run", "-ex", "up"]);
    for command in commands {
        gdb.args(["-ex", "echo @@@", "-ex", command]);
        gdb.args(["-ex", "up"].into_iter().filter(|_| *command == "continue"));
    }
    let text = gdb.args(["-ex", "echo @@@"]).arg(host(name, SOURCE).flags(["-lm"]).path()).text();
    let answer = |(command, text): (&&str, &str)| match *command {
        "continue" => String::new(),
        "frame" => text[text.find(" in ").unwrap() + 4..text.find(" at ").unwrap()].into(),
        _ => text.trim_end().into(),
    };
    commands.iter().zip(text.split("@@@").skip(1)).map(answer).collect()
}

fn answer(fixture: &mut Fixture, command: &str) -> crate::Result<String> {
    if command == "continue" {
        fixture.run_to("stop");
        return Ok(String::new());
    }
    let frames = fixture.frames();
    let (scope, (word, text)) = (fixture.scope(&frames[1], LANE), command.split_once(' ').unwrap_or((command, "")));
    Ok(match word {
        "info" => {
            let all = if text == "args" { scope.arguments()? } else { scope.locals()? };
            all.iter()
                .map(|(name, value)| format!("{name} = {}", scope.format_in_list(value)))
                .collect::<Vec<_>>()
                .join("\n")
        }
        "frame" => {
            let all: Vec<_> =
                scope.arguments()?.iter().map(|(name, it)| format!("{name}={}", scope.summary(it))).collect();
            format!("{} ({})", frames[1].function.as_ref().unwrap(), all.join(", "))
        }
        "ptype" => format!("type = {}", scope.definition_of(text)?),
        "whatis" => format!("type = {}", scope.type_of(text)?),
        _ => {
            let (value, format) = (scope.evaluate(text)?, word.chars().nth(2).and_then(Format::from_letter));
            let text = scope.format(&value, format.unwrap_or_default());
            format!("${} = {text}", fixture.history.record(value))
        }
    })
}

/// Replaces addresses, which differ between the host and the GPU. They are the hex numbers of 11 to 15 digits, and the
/// private addresses.
fn without_addresses(text: &str) -> String {
    let text = text.replace("private_lane#0x", "0x0000000000");
    let mut parts = text.split("0x");
    parts.next().unwrap().to_owned()
        + &parts
            .map(|part| {
                let rest = part.trim_start_matches(|it: char| it.is_ascii_hexdigit());
                if (11..16).contains(&(part.len() - rest.len())) {
                    format!("ADDRESS{rest}")
                } else {
                    format!("0x{part}")
                }
            })
            .collect::<String>()
}

fn compare(host_name: &str, gpu_name: &str, compiler: &str, gpus: &[(&str, u32)]) {
    let commands = commands(host_name.ends_with(".cpp"));
    let expected = answers_of_gdb(host_name, &commands);
    assert_eq!(expected.len(), commands.len());
    for &gpu in gpus {
        let code = build(gpu_name, SOURCE, gpu, "-O0").compiler(compiler).bytes();
        let (mut fixture, mut differences) = (Fixture::start(&code, "kernel", 8, &["out:-:i32x8"]), String::new());
        fixture.run_to("stop");
        for (command, expected) in commands.iter().zip(&expected) {
            let actual = answer(&mut fixture, command).unwrap_or_else(|error| error.to_string());
            let [expected, actual] = [expected, &actual].map(|text| without_addresses(text));
            let lines = expected.split('\n').chain(["(the end)"]).zip(actual.split('\n').chain(["(the end)"]));
            for (expected, actual) in lines.filter(|(expected, actual)| expected != actual) {
                differences += &format!("{command}\n  GDB: {expected}\n   we: {actual}\n");
            }
        }
        assert!(differences.is_empty(), "on {gpu:?}:\n{differences}");
    }
}

#[test]
fn c_expressions_print_as_in_gdb() {
    compare("values.c", "values.c", "clang-22", &GPUS);
    compare("values.c", "values.c", "clang-19", &GPUS[..1]);
}

#[test]
fn hip_expressions_print_as_cpp_does_in_gdb() {
    compare("values.cpp", "values.hip", "clang-22", &[GPUS[0], GPUS[2]]);
    compare("values.cpp", "values.hip", "clang-19", &GPUS[2..3]);
}
