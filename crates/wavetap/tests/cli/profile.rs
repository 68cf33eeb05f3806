//! `--tool profile`, against what the emulator sees when it runs the original code.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use serde_json::Value;
use wavetap_emu::Host;
use wavetap_launch::Launch;
use wavetap_runtime::Options;
use wavetap_runtime::job::{Job, Request};
use wavetap_runtime::modules::Code;
use wavetap_testkit::{Compile, KnownLaunch, RandomKernels, Run, llvm, workspace_root};

use crate::support::{Expect, Scratch, wavetap};

const COLLATZ: &str = "--grid 4 --block 64 out:/dev/null:1000 u32:250";

pub fn collatz() -> PathBuf {
    workspace_root().join("examples/collatz.hsaco")
}

/// `wavetap launch` of the example, in `scratch`.
pub fn launch_collatz(scratch: &Scratch, arguments: &str) -> Command {
    let mut command = scratch.wavetap("launch");
    command.arg(collatz()).args(arguments.split_whitespace());
    command
}

/// The report of a command that must succeed.
#[track_caller]
pub fn report_of(command: &mut Command) -> Value {
    command.args(["--report", "-"]).json().pop().expect("a report")
}

/// Profiles a known launch, and expects its result and the totals of the plain launch.
fn check_totals(launch: KnownLaunch) {
    let command = |options| {
        let mut command = wavetap(options);
        // How often a compare-and-swap loop turns depends on the other threads.
        command.arg(&launch.input).args(launch.arguments()).args(["--threads", "1"]);
        command
    };
    let stats = command("launch --stats -").json().remove(0);
    launch.assert_result();
    let report = report_of(&mut command("launch --strict --tool profile"));
    launch.assert_result();
    for key in ["wave_instructions", "lane_instructions"] {
        assert!(stats[key].is_u64() && report[key] == stats[key], "{}: {} and {stats}", launch.name, report[key]);
    }
}

#[test]
fn library_kernels_compute_the_same_results_and_are_counted_exactly() {
    ["gfx908", "gfx90a:xnack-", "gfx1030"].into_iter().flat_map(KnownLaunch::shipped).for_each(check_totals);
}

#[test]
fn the_benchmark_kernels_are_counted_exactly_on_every_generation() {
    let targets =
        ["gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1201"];
    targets.into_iter().flat_map(KnownLaunch::benchmarks).for_each(check_totals);
}

/// The waves and lanes at each address.
#[derive(Default)]
struct Trace(Mutex<BTreeMap<u64, [u64; 2]>>);

impl wavetap_launch::Client for Trace {}

impl Host for Trace {
    fn trace(&self, pc: u64, exec: u64) {
        let mut counts = self.0.lock().unwrap();
        let [waves, lanes] = counts.entry(pc).or_default();
        (*waves, *lanes) = (*waves + 1, *lanes + u64::from(exec.count_ones()));
    }
}

fn trace_of(object: &Path, kernel: &str, arguments: &[String]) -> BTreeMap<u64, [u64; 2]> {
    let (trace, mut options) = (Trace::default(), Options::default());
    options.tier = Some(wavetap_emu::Tier::Reference);
    let code = Code::new("kernels", std::sync::Arc::new(std::fs::read(object).unwrap())).unwrap();
    let arguments = arguments.iter().filter(|text| !text.starts_with("--")).map(|text| text.parse().unwrap());
    let [grid, block] = [RandomKernels::GROUPS, RandomKernels::ITEMS].map(|size| [size as u32, 1, 1]);
    let mut request = Request::new(kernel, grid, block, arguments.collect());
    request.stack = RandomKernels::STACK as u32;
    let launch = Launch::prepare(&Job::new(code, request), options, &()).unwrap();
    let base = launch.modules().iter().next().unwrap().base;
    assert!(launch.run(&trace, &mut std::io::sink()).unwrap().has_finished);
    trace.0.into_inner().unwrap().into_iter().map(|(pc, counts)| (pc - base, counts)).collect()
}

#[test]
fn every_instruction_and_block_has_the_counts_of_a_trace() {
    let (kernels, scratch) = (RandomKernels::new(0..4), Scratch::new());
    let (expected, result) = (kernels.expected(), scratch.path("result"));
    let builds = [("gfx908", 64, "-O2"), ("gfx90a", 64, "-O0"), ("gfx942", 64, "-O2"), ("gfx1030", 32, "-O2")];
    for (target, lanes, level) in builds.into_iter().chain([("gfx1100", 64, "-O2"), ("gfx1201", 32, "-O2")]) {
        let object = kernels.compile().gpu(target).wave_size(lanes).flags([level]).path();
        for (name, expected) in kernels.names().zip(&expected) {
            let arguments = RandomKernels::launch_arguments(&name, &result);
            // The other tool's code must not be counted.
            let mut launch = wavetap("launch --strict --tool profile --tool memtrace");
            let report = report_of(launch.arg(&object).args(&arguments));
            assert_eq!(
                RandomKernels::difference(expected, &std::fs::read(&result).unwrap()),
                None,
                "{name} on {target}"
            );

            let (trace, mut counted) = (trace_of(&object, &name, &arguments), BTreeMap::new());
            let number = |value: &Value| value.as_u64().unwrap();
            for block in report["functions"].as_array().unwrap().iter().flat_map(|it| it["blocks"].as_array().unwrap())
            {
                assert_eq!(block["waves"], trace.get(&number(&block["address"])).map_or(0, |counts| counts[0]));
                let ran = block["instructions"].as_array().unwrap().iter().filter(|it| it["waves"] != 0);
                counted.extend(ran.map(|it| (number(&it["address"]), [number(&it["waves"]), number(&it["lanes"])])));
            }
            assert!(counted == trace, "{name} on {target}");
        }
    }
}

#[test]
fn the_loop_of_the_example_runs_once_for_each_step() {
    let steps = |n: u64| {
        let sequence = std::iter::successors(Some(n), |&x| Some(if x % 2 == 0 { x / 2 } else { 3 * x + 1 }));
        sequence.take_while(|&x| x != 1).count() as u64
    };
    let scratch = Scratch::new();
    let steps: Vec<_> = (1..=250).map(steps).collect();
    let turns: u64 = steps.chunks(64).map(|wave| wave.iter().max().unwrap()).sum();

    let report = report_of(&mut launch_collatz(&scratch, &format!("--tool profile {COLLATZ}")));
    let blocks = report["functions"][0]["blocks"].as_array().unwrap();
    let hottest = blocks.iter().max_by_key(|block| block["waves"].as_u64()).unwrap();
    assert_eq!(
        (&hottest["waves"], &hottest["instructions"][0]["lanes"]),
        (&turns.into(), &steps.iter().sum::<u64>().into())
    );

    let (text, _) =
        launch_collatz(&scratch, &format!("--tool profile {COLLATZ}")).current_dir(workspace_root()).ends_with(0);
    for part in ["wave instructions", "vector ALU", "collatz.c:15", "if (x % 2 == 0)", "block"] {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

#[test]
fn an_instrumented_file_gives_a_report_without_the_tool_option() {
    let scratch = Scratch::new();
    scratch.wavetap("instrument --tool profile -o counting.hsaco").arg(collatz()).ends_with(0);
    let direct = report_of(&mut launch_collatz(&scratch, &format!("--tool profile {COLLATZ}")));
    for options in ["", "--tool profile"] {
        assert_eq!(report_of(&mut scratch.wavetap(&format!("launch counting.hsaco {COLLATZ} {options}"))), direct);
    }
    scratch.wavetap(&format!("launch counting.hsaco {COLLATZ} --tool memtrace")).fails(1, "instrumented");
}

#[test]
fn llvm_reads_the_rewritten_code_as_disasm_does() {
    let scratch = Scratch::new();
    for target in ["gfx908", "gfx942", "gfx1100", "gfx1201"] {
        let object = Compile::file(workspace_root().join("bench/kernels.c")).gpu(target).flags(["-O3"]).path();
        scratch.wavetap("instrument --tool profile --tool memtrace -o out").arg(object).ends_with(0);
        let listing = llvm("llvm-objdump").args(["-d", "--disassemble-zeroes"]).arg(scratch.path("out")).text();
        let theirs: BTreeMap<_, _> = (listing.lines().filter_map(|line| line.split_once("// ")))
            .map(|(text, comment)| (u64::from_str_radix(&comment[..12], 16).unwrap(), text.trim()))
            .collect();
        let ours = scratch.wavetap("disasm --json out").json();
        assert!(ours.iter().any(|row| row["text"].as_str().unwrap().contains("atomic_add")), "{target}");
        for row in ours {
            assert_eq!(theirs.get(&row["address"].as_u64().unwrap()).copied(), row["text"].as_str(), "{target}");
        }
    }
}

#[test]
fn a_fault_leaves_a_partial_report() {
    let scratch = Scratch::new();
    let mut launch = launch_collatz(&scratch, "--tool profile --report report --grid 1 --block 64 out:result:8 u32:64");
    let (text, said) = launch.ends_with(3);
    assert!(text.starts_with("This report is partial") && said.contains("collatz.c:20"), "{text}{said}");
    let report = scratch.wavetap("report --json report").json().remove(0);
    assert!(report["partial"] == true && report["wave_instructions"].as_u64() > Some(0));
    assert!(!scratch.path("result").exists());
}

#[test]
fn a_kernel_that_cannot_be_rewritten_runs_unchanged() {
    let source = "__attribute__((amdgpu_kernel)) void odd(int *out, int n) {
        if (n == 7) __asm__ volatile(\".long 0xffffffff\");
        *out = n;
    }";
    let scratch = Scratch::new();
    scratch.write("odd", Compile::c(source).gpu("gfx90a").flags(["-O2"]).bytes());
    let launch = "launch odd --grid 1 --block 1 out:-:u32x1 u32:3 --tool profile --report report";
    let (text, _) = scratch.wavetap(launch).ends_with(0);
    assert!(text.starts_with("3\nNot covered: odd: "), "{text}");
    assert_eq!(scratch.wavetap("report --json report").json()[0]["not_covered"][0]["kernel"], "odd");
}

#[test]
fn a_bad_tool_or_report_option_gets_an_error_that_names_it() {
    let scratch = Scratch::new();
    launch_collatz(&scratch, &format!("--tool speed {COLLATZ}")).fails(2, "profile and memtrace");
    launch_collatz(&scratch, &format!("--report - {COLLATZ}")).fails(2, "--tool");
    launch_collatz(&scratch, &format!("--tool profile --report /no/such/report {COLLATZ}")).fails(1, "cannot write");
}
