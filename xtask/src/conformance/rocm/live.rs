//! The tools and probes under unmodified HIP. Expected counts come from the launch sizes in `xtask/rocm/tools.hip`,
//! and from the emulator's own count of the original kernel.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use wavetap_testkit::{Compile, Run, example_binary, workspace_root};

use crate::conformance::Depth;
use crate::rocm::{TARGETS, hip_program, hipcc, hsa_program, module};

const SIGTERM: i32 = 15;
const SIGPIPE: i32 = 13;
const SIGABRT: i32 = 6;

pub fn check(depth: Depth) -> Result<String> {
    type Case = fn(&Bench) -> Result<()>;
    let on_each: &[(&str, Case)] = &[("probes", probes), ("profile", profile), ("trace", trace)];
    let on_one: &[(&str, Case)] = &[
        ("modules", modules),
        ("variables", variables),
        ("managed variables", managed_variables),
        ("heap", heap),
        ("dispatches", dispatches),
        ("endings", endings),
        ("faults", faults),
        ("gpus", gpus),
        ("without the emulator", without_the_emulator),
        ("restarts", restarts),
        ("ranks", ranks),
        ("rewriter", rewriter),
        ("own tool", own_tool),
        ("mistakes", mistakes),
        ("a failure is named once", a_failure_is_named_once),
    ];
    for (index, target) in TARGETS.into_iter().enumerate() {
        for (name, case) in on_each.iter().chain(on_one.iter().filter(|_| index == 0 || depth == Depth::Full)) {
            case(&Bench::new(depth, target)?).with_context(|| format!("{name} on {target}"))?;
        }
    }
    Ok(format!("probes with both links, the profile and the trace under HIP, on {}", TARGETS.join(", ")))
}

/// A directory that holds the program as `app` and the probes as `probes`.
struct Bench {
    depth: Depth,
    target: &'static str,
    directory: TempDir,
}

impl Bench {
    fn new(depth: Depth, target: &'static str) -> Result<Self> {
        let bench = Self { depth, target, directory: tempfile::tempdir()? };
        let probes = Compile::file(workspace_root().join("xtask/rocm/probes.c"));
        let probes = probes.with_file("wavetap.h", bench.wavetap("header").bytes()).gpu(target).flags(["-O2"]);
        fs::copy(probes.path(), bench.path("probes"))?;
        std::os::unix::fs::symlink(hip_program("tools"), bench.path("app"))?;
        Ok(bench)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn wavetap(&self, arguments: &str) -> Command {
        let mut command = self.depth.wavetap();
        command.args(arguments.split_whitespace()).current_dir(self.directory.path());
        command
    }

    /// The time limit turns a hang into a failure.
    fn run(&self, arguments: &str) -> Command {
        let limit = if arguments.contains("--timeout") { "" } else { "--timeout 300" };
        self.wavetap(&format!("run --gpu {} {limit} {arguments}", self.target))
    }

    fn json(&self, name: &str) -> Result<Vec<Value>> {
        fs::read_to_string(self.path(name))?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }

    fn sorted_records(&self, trace: &str) -> Result<Vec<u64>> {
        let bytes = fs::read(self.path(trace))?;
        let mut numbers: Vec<_> = bytes.as_chunks().0.iter().map(|&record| u64::from_le_bytes(record)).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Expects a report of so many launches of `work`, and of nothing else.
    fn holds_work(&self, report: &str, launches: u64) -> Result<Value> {
        let launch = format!("launch app -t {} -k work --grid 5 --block 100 out:x:2000 i32:450 --stats -", self.target);
        let stats: Value = serde_json::from_slice(&self.wavetap(&launch).bytes())?;
        let report = self.json(report)?.remove(0);
        for key in ["wave_instructions", "lane_instructions"] {
            let expected = launches * stats[key].as_u64().context(key)?;
            ensure!(report[key] == expected, "{key} is {}, not {expected}", report[key]);
        }
        Ok(report)
    }
}

fn prints(command: &mut Command, expected: &str) -> Result<()> {
    let text = command.text();
    ensure!(text == expected, "{command:?} printed {text:?}, not {expected:?}");
    Ok(())
}

fn probes(bench: &Bench) -> Result<()> {
    for link in ["external", "merge"] {
        let probe = format!("--strict --link {link} --probe probes:count --at entry --arg u32:1 --dump lanes:-");
        prints(&mut bench.run(&format!("{probe} --kernel work -- ./app")), "63\n1500\n")?;
    }
    Ok(())
}

fn profile(bench: &Bench) -> Result<()> {
    let text = bench.run("--strict --tool profile --tool memtrace --kernel work --report report -- ./app").text();
    let report = bench.holds_work("report", 3)?;
    ensure!(report["partial"] == false, "{}", report["partial_because"]);
    // `atomicAdd` is inlined from HIP's headers, and must count at the line that uses it.
    ensure!(text.lines().filter(|line| line.ends_with("// loop")).count() == 2, "{text}");
    Ok(())
}

fn trace(bench: &Bench) -> Result<()> {
    const BUFFER: usize = 32 << 10;
    let options =
        format!("--probe probes:number --at entry --arg u32:300 -k work --trace trace --trace-buffer {BUFFER}");
    bench.run(&format!("{options} -- ./app")).text();
    let numbers = bench.sorted_records("trace")?;
    let is_whole = numbers.iter().copied().eq(0..1500 * 300);
    ensure!(is_whole && 8 * numbers.len() > 100 * BUFFER, "the trace has {} records, or gaps", numbers.len());
    Ok(())
}

/// `host.hip` loads, runs and unloads four modules, and does more.
fn modules(bench: &Bench) -> Result<()> {
    for link in ["external", "merge"] {
        let probe = format!("--link {link} --probe probes:count --at entry --arg u32:1 --dump lanes:lanes");
        let mut run = bench.run(&format!("{probe} --tool profile --report report --kernel scale --"));
        run.arg(hip_program("host")).arg("all").args([3, 5].map(|factor| module(bench.target, factor))).text();
        ensure!(fs::read(bench.path("lanes"))? == (4 * 64u64).to_le_bytes(), "--link {link} has several counters");
        let report = bench.json("report")?.remove(0);
        let entered = |function: &Value| function["blocks"][0]["instructions"][0]["lanes"].clone();
        let lanes: Vec<_> = report["functions"].as_array().context("functions")?.iter().map(entered).collect();
        ensure!(lanes == [128, 128] && report["partial"] == false, "the two builds have {lanes:?} lanes");
    }
    Ok(())
}

fn variables(bench: &Bench) -> Result<()> {
    prints(&mut bench.run("--set offset:i32:1000 --dump offset:-:i32 -- ./app"), "1063\n1000\n")?;
    let flags = ["-fgpu-allow-device-init".into(), format!("--offload-arch={}", bench.target)];
    prints(bench.run("--set first:i32:7 --").arg(hipcc("constructed").flags(flags).path()), "49\n")?;
    let probe = "--probe probes:count --at entry --arg u32:2 --kernel other --set lanes:u64:5 --dump lanes:-";
    prints(&mut bench.run(&format!("{probe} --set tally:out:-:u32x3 -- ./app")), "63\n64\n64\n0\n261\n")
}

/// In `managed.hip`, each launch adds 4 to `counter`, which starts at 7, and doubles `table`.
fn managed_variables(bench: &Bench) -> Result<()> {
    std::os::unix::fs::symlink(hip_program("managed"), bench.path("managed"))?;
    fs::copy(hipcc("managed").gpu(bench.target).path(), bench.path("module"))?;
    fs::write(bench.path("table"), [5f32, 6.0, 7.0, 8.0].map(f32::to_le_bytes).concat())?;
    let both = "--set counter:i32:100 --dump counter:-:i32";
    for (options, how, expected) in [
        // The dump has what the host added after the last kernel.
        ("--dump counter:-:i32", "launch", "11\n1011\n"),
        (both, "launch", "104\n1104\n"),
        ("--set table:in:table --dump table:-:f32", "launch", "11\n10\n12\n14\n16\n"),
        // All GPUs share one variable, which is set once and saved once.
        (&format!("--gpus 3 {both}"), "launch", "112\n1112\n"),
        (&format!("--tool profile -k bump --report report {both}"), "launch", "104\n1104\n"),
    ] {
        let text = bench.run(&format!("{options} -- ./managed {how}")).text();
        let is_right = text == expected || options.contains("--tool") && text.starts_with(expected);
        ensure!(is_right, "`{options}` printed {text:?}, not {expected:?}");
    }
    // No kernel changes the program's own variable. Each load of the module has one of its own.
    let text = bench.run(&format!("{both} -- ./managed module")).text();
    let mut copies: Vec<_> = text.lines().collect();
    copies.sort_unstable();
    ensure!(copies == ["100", "104", "104"], "the module's copies are {copies:?}");

    let output = bench.run(&format!("{both} -- ./managed idle")).outcome();
    let said = String::from_utf8_lossy(&output.stderr);
    let is_named =
        ["set", "printed"].iter().all(|it| said.contains(&format!("counter was not {it}: it is __managed__")));
    ensure!(output.status.code() == Some(1) && output.stdout.is_empty() && is_named, "{output:?}");
    Ok(())
}

/// `kernels.hip` has device `malloc`.
fn heap(bench: &Bench) -> Result<()> {
    bench.run("--tool profile --tool memtrace --report report --").arg(hip_program("kernels")).text();
    let report = bench.json("report")?.remove(0);
    let [counted, left_out] = ["functions", "not_covered"].map(|key| report[key].to_string());
    ensure!(counted.contains("give_back") && !counted.contains("initHeap"), "the heap's set-up must run unchanged");
    ensure!(left_out.contains("initHeap"), "the heap's set-up must be named as not covered: {left_out}");
    let output = bench.run("--probe probes:count --at entry --arg u32:1 --").arg(hip_program("kernels")).outcome();
    ensure!(String::from_utf8_lossy(&output.stderr).contains("not covered: __amd_rocclr_initHeap"), "{output:?}");
    Ok(())
}

fn dispatches(bench: &Bench) -> Result<()> {
    let options = "--tool profile --kernel other --dispatches log --save-objects objects";
    let status = bench.run(&format!("{options} -- ./app abort")).outcome().status;
    ensure!(status.signal() == Some(SIGABRT), "{status}");
    let log = bench.json("log")?;
    ensure!(log.iter().enumerate().all(|(index, line)| line["index"] == index), "{log:?}");
    let own = log.iter().filter(|line| line["kernel"].as_str().is_none_or(|name| !name.starts_with("__amd_rocclr")));
    let shapes: Vec<_> = own.map(|line| json!([line["kernel"], line["grid"], line["block"], line["lds"]])).collect();
    let [work, other] =
        [json!(["_Z4workPii", [5, 1, 1], [100, 1, 1], 0]), json!(["_Z5otherPi", [2, 1, 1], [64, 1, 1], 256])];
    ensure!(shapes == [work.clone(), work.clone(), work, other], "{shapes:?}");

    let uri = |kernel: &str| {
        let line = log.iter().find(|line| line["kernel"].as_str().is_some_and(|name| name.starts_with(kernel)));
        line.and_then(|line| line["uri"].as_str()).with_context(|| format!("no URI for {kernel}"))
    };
    ensure!(bench.wavetap("readelf -s").arg(uri("_Z5other")?).text().contains(".counters"), "not the rewritten one");
    ensure!(!uri("__amd_rocclr")?.contains("rewritten"), "an object with no chosen kernel was rewritten");
    let names = fs::read_dir(bench.path("objects"))?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let names = names.collect::<Result<Vec<_>>>()?;
    ensure!(names.len() >= 3 && names.iter().filter(|name| name.contains("rewritten")).count() == 1, "{names:?}");
    Ok(())
}

fn endings(bench: &Bench) -> Result<()> {
    for (ending, options, signal) in [
        ("abort", "", Some(SIGABRT)),
        ("terminate", "", Some(SIGTERM)),
        ("pipe", "", Some(SIGPIPE)),
        ("hang", "--timeout 15", None),
        ("caught", "", None),
    ] {
        let output =
            bench.run(&format!("{options} --tool profile -k work --report report -- ./app {ending}")).outcome();
        ensure!(output.status.signal() == signal && !output.status.success(), "{ending}: {output:?}");
        let is_said = String::from_utf8_lossy(&output.stdout).contains("This report is partial");
        ensure!(bench.holds_work("report", 3).context(ending)?["partial"] == true && is_said, "{ending}: {output:?}");
    }
    for ending in ["quick", "orphan"] {
        bench.run(&format!("--tool profile -k work --report report -- ./app {ending}")).text();
        ensure!(bench.holds_work("report", 3).context(ending)?["partial"] == false, "{ending} is a normal end");
    }
    let output = bench.run("--dump offset:- -- ./app replace").outcome();
    ensure!(String::from_utf8_lossy(&output.stderr).contains("the results may be partial"), "{output:?}");
    Ok(())
}

/// The place of a fault is that of the plain run, after the place in the rewritten code.
fn faults(bench: &Bench) -> Result<()> {
    let place = |options: &str| {
        let output = bench.run(&format!("{options} --")).arg(hip_program("faults")).arg("stray").outcome();
        let said = String::from_utf8_lossy(&output.stderr).into_owned();
        let (_, from_address) = said.split_once("\n  at ").with_context(|| said.clone())?;
        anyhow::Ok(from_address.lines().take(2).collect::<Vec<_>>().join("\n"))
    };
    let (plain, profiled) = (place("")?, place("--tool profile --tool memtrace -k stray")?);
    let original = profiled.split_once(", originally ").map(|(_, original)| original);
    ensure!(plain.contains("faults.hip:") && original == Some(&plain), "{profiled:?} does not lead to {plain:?}");
    Ok(())
}

/// Three GPUs launch `work` 3, 1 and 2 times, and load it in the opposite order.
fn gpus(bench: &Bench) -> Result<()> {
    for link in ["external", "merge"] {
        let probe =
            format!("--link {link} --probe probes:count --at entry --arg u32:1 --set lanes:u64:7 --dump lanes:-");
        let options = format!("--gpus 3 -k work {probe} --set tally:out:-:u32x5 --tool profile --report report");
        let text = bench.run(&format!("{options} --dispatches log -- ./app")).text();
        ensure!(text.starts_with("63\n600\n600\n600\n600\n600\n1507\n507\n1007\nNot covered"), "--link {link}: {text}");
        bench.holds_work("report", 6)?;
        let log = bench.json("log")?;
        let gpus: Vec<_> = log.iter().filter(|line| line["kernel"] == "_Z4workPii").map(|line| &line["gpu"]).collect();
        ensure!(gpus == [2, 2, 1, 0, 0, 0], "{gpus:?}");
    }
    let mut expected: Vec<_> = [1500, 500, 1000].into_iter().flat_map(|lanes| 0..lanes).collect();
    expected.sort_unstable();
    for system in ["--gpus 3", "--gpus 3 --no-pcie-atomics"] {
        bench
            .run(&format!("{system} -k work --probe probes:number --at entry --arg u32:1 --trace trace -- ./app"))
            .text();
        ensure!(bench.sorted_records("trace")? == expected, "the trace with {system} is not whole");
    }
    Ok(())
}

/// An outer `run` stands in for the hardware. The inner one finds a GPU, and so sets nothing but `HSA_TOOLS_LIB` and
/// its own directory. As a copy of the executable, it is loaded by the runtime alone and shares nothing with the driver.
fn without_the_emulator(bench: &Bench) -> Result<()> {
    let own = PathBuf::from(bench.wavetap("").get_program());
    fs::copy(&own, bench.path("copy"))?;
    for inner in [own, bench.path("copy")] {
        let run = |options: &str| {
            let mut outer = bench.run("--");
            outer.arg(&inner).args(format!("run -k work {options}").split(' '));
            outer
        };
        let probe = "--link external --probe probes:number --at entry --arg u32:2 --dump lanes:- --trace trace";
        let output = run(&format!("--tool profile --report report {probe} -- ./app")).outcome();
        let is_real = String::from_utf8_lossy(&output.stderr).contains("running on the enclosing run's GPU");
        ensure!(
            is_real && output.status.success() && output.stdout.starts_with(b"63\n3000\nNot covered"),
            "{output:?}"
        );
        ensure!(bench.holds_work("report", 3)?["partial"] == false, "the report of {inner:?} is partial");
        ensure!(bench.sorted_records("trace")?.into_iter().eq(0..3000), "the trace of {inner:?} is not whole");

        run("--tool profile --report report -- ./app abort").outcome();
        ensure!(bench.holds_work("report", 3)?["partial"] == true, "{inner:?} has missed the abort");
    }
    Ok(())
}

/// `hsa.c` starts the runtime and runs a kernel three times: twice itself, and then in a forked child.
fn restarts(bench: &Bench) -> Result<()> {
    let run = |how: &str| {
        let probe = "--probe probes:number --at entry --arg u32:300 --trace trace --trace-buffer 32768";
        let mut run = bench.run(&format!("{probe} --tool profile --report report --"));
        run.arg(hsa_program()).arg(how).arg(module(bench.target, 3)).text();
        anyhow::Ok((bench.json("report")?.remove(0), bench.sorted_records("trace")?.len()))
    };
    let ((once, records), (thrice, all_records)) = (run("valid")?, run("thrice")?);
    let expected = once["wave_instructions"].as_u64().map(|count| 3 * count);
    ensure!(thrice["wave_instructions"].as_u64() == expected && thrice["partial"] == false, "{thrice}");
    ensure!(records > 0 && all_records == 3 * records, "{all_records} records, and {records} from one start");
    Ok(())
}

fn ranks(bench: &Bench) -> Result<()> {
    let run = bench.run("--tool profile -k work --report rank%q{OMPI_COMM_WORLD_RANK} -- ./app");
    let mut mpirun = Command::new("mpirun.openmpi");
    mpirun.args(["--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated", "-n", "2"]);
    mpirun.arg(run.get_program()).args(run.get_args()).current_dir(bench.directory.path()).text();
    bench.wavetap("report rank0 rank1 -o sum").text();
    [("rank0", 3), ("rank1", 4), ("sum", 7)].into_iter().try_for_each(|(name, n)| bench.holds_work(name, n).map(drop))
}

/// What is instrumented by another program, live or beforehand, is reported on with no further option.
fn rewriter(bench: &Bench) -> Result<()> {
    let script = "cat >in && \"$WAVETAP\" instrument in --kernel work --tool profile -o out && cat out";
    let mut run = bench.run("--kernel work --report live --rewriter");
    run.args([script, "--", "./app"]).env("WAVETAP", bench.wavetap("").get_program()).text();
    bench.holds_work("live", 3)?;

    bench.wavetap("instrument app --kernel work --tool profile -o counting").text();
    bench.run("--report ahead -- ./counting").text();
    bench.holds_work("ahead", 3).map(drop)
}

/// Only `other` stores: each of its 128 lanes once to LDS and once to global memory.
fn own_tool(bench: &Bench) -> Result<()> {
    let mut run = bench.run("--strict --kernel other --dump stores:-:u32 --rewriter");
    prints(run.arg(example_binary("count_stores")).args(["--", "./app"]), "63\n256\n")
}

fn mistakes(bench: &Bench) -> Result<()> {
    let elsewhere = Compile::c("void count(void) {}").gpu("gfx900").path();
    fs::copy(elsewhere, bench.path("elsewhere"))?;
    for (options, message) in [
        ("--tool profile --kernel saxpy", "no kernel that the program loaded matches saxpy"),
        ("--dump missing:-", "no device variable is named missing"),
        ("--set offset:u64:1", "offset has 4 bytes"),
        ("--probe probes:missing --at entry", "missing"),
        ("--probe elsewhere:count --at entry", "gfx900"),
        ("--probe probes:count --at mnemonic:v_nothing --arg u32:1", "matches nothing"),
        ("--probe probes:count --at entry --kernel work", "cannot instrument work("),
        ("--probe missing --at entry", "none of the chosen kernels"),
        ("--tool profile --report probes --probe probes:count --at entry", "would be lost"),
        ("--stats app", "would be lost"),
        ("--rewriter false", "the rewriter"),
        ("--trace trace", "wavetap.h"),
        ("--dispatches /no/such/log", "cannot write /no/such/log"),
    ] {
        let output = bench.run(&format!("{options} -- ./app")).outcome();
        let is_named = String::from_utf8_lossy(&output.stderr).contains(message);
        ensure!(output.status.code() == Some(1) && is_named, "{options} should say {message:?}: {output:?}");
    }
    let output = bench.run("--tool profile --report same --dispatches ./same -- ./app").outcome();
    ensure!(String::from_utf8_lossy(&output.stderr).contains("named for two outputs"), "{output:?}");
    let output = bench.run("--stats counts -- ./app").env("OMPI_COMM_WORLD_SIZE", "2").outcome();
    ensure!(String::from_utf8_lossy(&output.stderr).contains("put %q{OMPI_COMM_WORLD_RANK} in"), "{output:?}");
    Ok(())
}

/// Whether one process meets it or several, and even if their own standard error is discarded.
fn a_failure_is_named_once(bench: &Bench) -> Result<()> {
    for script in ["./app", "./app; ./app", "./app 2>/dev/null", "./app 2>/dev/null; ./app", "./app; exit 9"] {
        let output = bench.run("--set offset:u64:1 -- sh -c").arg(script).outcome();
        let said = String::from_utf8_lossy(&output.stderr);
        let is_once = said.lines().count() == 1 && said.ends_with("error: offset has 4 bytes, but its value has 8\n");
        let status = if script.contains("exit") { 9 } else { 1 };
        ensure!(is_once && output.status.code() == Some(status), "`{script}`: {output:?}");
    }
    Ok(())
}
