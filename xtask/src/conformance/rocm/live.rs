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
use crate::rocm::{Release, hsa_program, module};

const SIGTERM: i32 = 15;
const SIGPIPE: i32 = 13;
const SIGABRT: i32 = 6;

pub fn check(depth: Depth) -> Result<String> {
    type Case = fn(&Fixture) -> Result<()>;
    let on_every_target: &[(&str, Case)] = &[("probes", probes), ("profile", profile), ("trace", trace)];
    let on_first_target: &[(&str, Case)] = &[
        ("modules", modules),
        ("variables", variables),
        ("managed variables", managed_variables),
        ("heap", heap),
        ("dispatches", dispatches),
        ("faults", faults),
        ("gpus", gpus),
    ];
    // These do not depend on the runtime, or need programs that the tree of ROCm 7 lacks.
    let on_rocm6: &[(&str, Case)] = &[
        ("endings", endings),
        ("without the emulator", without_the_emulator),
        ("restarts", restarts),
        ("ranks", ranks),
        ("rewriter", rewriter),
        ("own tool", own_tool),
        ("mistakes", mistakes),
        ("a failure is named once", a_failure_is_named_once),
    ];
    for release in Release::ALL {
        for (index, target) in release.targets().into_iter().enumerate() {
            let more = on_first_target.iter().chain(on_rocm6.iter().filter(|_| release == Release::Rocm6));
            for (name, case) in on_every_target.iter().chain(more.filter(|_| index == 0 || depth == Depth::Full)) {
                case(&Fixture::new(depth, release, target)?).with_context(|| format!("{name} on {target}"))?;
            }
        }
    }
    Ok("probes with both links, the profile and the trace under HIP 6.3 and 7.2, on three GPUs each".into())
}

/// A temporary directory with the HIP program as `app` and the compiled probes as `probes`.
struct Fixture {
    depth: Depth,
    release: Release,
    target: &'static str,
    directory: TempDir,
}

impl Fixture {
    fn new(depth: Depth, release: Release, target: &'static str) -> Result<Self> {
        let fixture = Self { depth, release, target, directory: tempfile::tempdir()? };
        let probes = Compile::file(workspace_root().join("xtask/rocm/probes.c"));
        let probes = probes.with_file("wavetap.h", fixture.wavetap("header").bytes()).gpu(target).flags(["-O2"]);
        fs::copy(probes.path(), fixture.path("probes"))?;
        std::os::unix::fs::symlink(release.program("tools"), fixture.path("app"))?;
        Ok(fixture)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn wavetap(&self, arguments: &str) -> Command {
        let mut command = self.release.enter(self.depth.wavetap());
        command.args(arguments.split_whitespace()).current_dir(self.directory.path());
        command
    }

    /// A `wavetap run` command. Its time limit turns a hang into a failure.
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

    /// Checks that a report counts exactly `launches` launches of `work` and nothing else, and returns it.
    fn expect_work_launches(&self, report: &str, launches: u64) -> Result<Value> {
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

fn expect_output(command: &mut Command, expected: &str) -> Result<()> {
    let text = command.text();
    ensure!(text == expected, "{command:?} printed {text:?}, not {expected:?}");
    Ok(())
}

fn probes(fixture: &Fixture) -> Result<()> {
    for link in ["external", "merge"] {
        let probe = format!("--strict --link {link} --probe probes:count --at entry --arg u32:1 --dump lanes:-");
        expect_output(&mut fixture.run(&format!("{probe} --kernel work -- ./app")), "63\n1500\n")?;
    }
    Ok(())
}

fn profile(fixture: &Fixture) -> Result<()> {
    let text = fixture.run("--strict --tool profile --tool memtrace --kernel work --report report -- ./app").text();
    let report = fixture.expect_work_launches("report", 3)?;
    ensure!(report["partial"] == false, "{}", report["partial_because"]);
    // `atomicAdd` is inlined from HIP's headers, and must count at the line that uses it.
    ensure!(text.lines().filter(|line| line.ends_with("// loop")).count() == 2, "{text}");
    Ok(())
}

fn trace(fixture: &Fixture) -> Result<()> {
    const BUFFER: usize = 32 << 10;
    let options =
        format!("--probe probes:number --at entry --arg u32:300 -k work --trace trace --trace-buffer {BUFFER}");
    fixture.run(&format!("{options} -- ./app")).text();
    let numbers = fixture.sorted_records("trace")?;
    let is_whole = numbers.iter().copied().eq(0..1500 * 300);
    ensure!(is_whole && 8 * numbers.len() > 100 * BUFFER, "the trace has {} records, or gaps", numbers.len());
    Ok(())
}

/// Counts must add up across modules. `host.hip` loads, runs and unloads four of them, among other things.
fn modules(fixture: &Fixture) -> Result<()> {
    for link in ["external", "merge"] {
        let probe = format!("--link {link} --probe probes:count --at entry --arg u32:1 --dump lanes:lanes");
        let mut run = fixture.run(&format!("{probe} --tool profile --report report --kernel scale --"));
        run.arg(fixture.release.program("host"))
            .arg("all")
            .args([3, 5].map(|factor| module(fixture.target, factor)))
            .text();
        ensure!(fs::read(fixture.path("lanes"))? == (4 * 64u64).to_le_bytes(), "--link {link} has several counters");
        let report = fixture.json("report")?.remove(0);
        let entered = |function: &Value| function["blocks"][0]["instructions"][0]["lanes"].clone();
        let lanes: Vec<_> = report["functions"].as_array().context("functions")?.iter().map(entered).collect();
        ensure!(lanes == [128, 128] && report["partial"] == false, "the two builds have {lanes:?} lanes");
    }
    Ok(())
}

fn variables(fixture: &Fixture) -> Result<()> {
    expect_output(&mut fixture.run("--set offset:i32:1000 --dump offset:-:i32 -- ./app"), "1063\n1000\n")?;
    let flags = ["-fgpu-allow-device-init".into(), format!("--offload-arch={}", fixture.target)];
    expect_output(
        fixture.run("--set first:i32:7 --").arg(fixture.release.hipcc("constructed").flags(flags).path()),
        "49\n",
    )?;
    let probe = "--probe probes:count --at entry --arg u32:2 --kernel other --set lanes:u64:5 --dump lanes:-";
    expect_output(&mut fixture.run(&format!("{probe} --set tally:out:-:u32x3 -- ./app")), "63\n64\n64\n0\n261\n")
}

/// In `managed.hip`, each launch adds 4 to `counter`, which starts at 7, and doubles `table`.
fn managed_variables(fixture: &Fixture) -> Result<()> {
    std::os::unix::fs::symlink(fixture.release.program("managed"), fixture.path("managed"))?;
    fs::copy(fixture.release.hipcc("managed").gpu(fixture.target).path(), fixture.path("module"))?;
    fs::write(fixture.path("table"), [5f32, 6.0, 7.0, 8.0].map(f32::to_le_bytes).concat())?;
    let both = "--set counter:i32:100 --dump counter:-:i32";
    for (options, how, expected) in [
        // The dump includes the 1000 that the host adds after the last kernel.
        ("--dump counter:-:i32", "launch", "11\n1011\n"),
        (both, "launch", "104\n1104\n"),
        ("--set table:in:table --dump table:-:f32", "launch", "11\n10\n12\n14\n16\n"),
        // All GPUs share one variable, which is set once and saved once.
        (&format!("--gpus 3 {both}"), "launch", "112\n1112\n"),
        (&format!("--tool profile -k bump --report report {both}"), "launch", "104\n1104\n"),
    ] {
        let text = fixture.run(&format!("{options} -- ./managed {how}")).text();
        let is_right = text == expected || options.contains("--tool") && text.starts_with(expected);
        ensure!(is_right, "`{options}` printed {text:?}, not {expected:?}");
    }
    // The program's own variable stays at 100, since no kernel uses it. Each load of the module has its own copy.
    let text = fixture.run(&format!("{both} -- ./managed module")).text();
    let mut copies: Vec<_> = text.lines().collect();
    copies.sort_unstable();
    ensure!(copies == ["100", "104", "104"], "the module's copies are {copies:?}");

    let output = fixture.run(&format!("{both} -- ./managed idle")).outcome();
    let said = String::from_utf8_lossy(&output.stderr);
    let is_named =
        ["set", "printed"].iter().all(|it| said.contains(&format!("counter was not {it}: it is __managed__")));
    ensure!(output.status.code() == Some(1) && output.stdout.is_empty() && is_named, "{output:?}");
    Ok(())
}

/// `kernels.hip` calls `malloc` on the device, so HIP runs a kernel that sets up the heap. It must not be rewritten.
fn heap(fixture: &Fixture) -> Result<()> {
    fixture.run("--tool profile --tool memtrace --report report --").arg(fixture.release.program("kernels")).text();
    let report = fixture.json("report")?.remove(0);
    let [counted, left_out] = ["functions", "not_covered"].map(|key| report[key].to_string());
    ensure!(counted.contains("give_back") && !counted.contains("initHeap"), "the heap's set-up must run unchanged");
    ensure!(left_out.contains("initHeap"), "the heap's set-up must be named as not covered: {left_out}");
    let output =
        fixture.run("--probe probes:count --at entry --arg u32:1 --").arg(fixture.release.program("kernels")).outcome();
    let is_named = String::from_utf8_lossy(&output.stderr).contains("not covered: __amd_rocclr_initHeap");
    ensure!(is_named && output.status.success(), "{output:?}");
    Ok(())
}

fn dispatches(fixture: &Fixture) -> Result<()> {
    let options = "--tool profile --kernel other --dispatches log --save-objects objects";
    let status = fixture.run(&format!("{options} -- ./app abort")).outcome().status;
    ensure!(status.signal() == Some(SIGABRT), "{status}");
    let log = fixture.json("log")?;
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
    ensure!(fixture.wavetap("readelf -s").arg(uri("_Z5other")?).text().contains(".counters"), "not the rewritten one");
    ensure!(!uri("__amd_rocclr")?.contains("rewritten"), "an object with no chosen kernel was rewritten");
    let names =
        fs::read_dir(fixture.path("objects"))?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let names = names.collect::<Result<Vec<_>>>()?;
    ensure!(names.len() >= 3 && names.iter().filter(|name| name.contains("rewritten")).count() == 1, "{names:?}");
    Ok(())
}

fn endings(fixture: &Fixture) -> Result<()> {
    for (ending, options, signal) in [
        ("abort", "", Some(SIGABRT)),
        ("terminate", "", Some(SIGTERM)),
        ("pipe", "", Some(SIGPIPE)),
        ("hang", "--timeout 15", None),
        ("caught", "", None),
    ] {
        let output =
            fixture.run(&format!("{options} --tool profile -k work --report report -- ./app {ending}")).outcome();
        ensure!(output.status.signal() == signal && !output.status.success(), "{ending}: {output:?}");
        let is_said = String::from_utf8_lossy(&output.stdout).contains("This report is partial");
        ensure!(
            fixture.expect_work_launches("report", 3).context(ending)?["partial"] == true && is_said,
            "{ending}: {output:?}"
        );
    }
    for ending in ["quick", "orphan"] {
        fixture.run(&format!("--tool profile -k work --report report -- ./app {ending}")).text();
        ensure!(
            fixture.expect_work_launches("report", 3).context(ending)?["partial"] == false,
            "{ending} is a normal end"
        );
    }
    let output = fixture.run("--dump offset:- -- ./app replace").outcome();
    ensure!(String::from_utf8_lossy(&output.stderr).contains("the results may be partial"), "{output:?}");
    Ok(())
}

/// A fault in instrumented code is reported at its rewritten address, and then at the same location as without tools.
fn faults(fixture: &Fixture) -> Result<()> {
    let place = |options: &str| {
        let output =
            fixture.run(&format!("{options} --")).arg(fixture.release.program("faults")).arg("stray").outcome();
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
fn gpus(fixture: &Fixture) -> Result<()> {
    for link in ["external", "merge"] {
        let probe =
            format!("--link {link} --probe probes:count --at entry --arg u32:1 --set lanes:u64:7 --dump lanes:-");
        let options = format!("--gpus 3 -k work {probe} --set tally:out:-:u32x5 --tool profile --report report");
        let text = fixture.run(&format!("{options} --dispatches log -- ./app")).text();
        ensure!(text.starts_with("63\n600\n600\n600\n600\n600\n1507\n507\n1007\nNot covered"), "--link {link}: {text}");
        fixture.expect_work_launches("report", 6)?;
        let log = fixture.json("log")?;
        let gpus: Vec<_> = log.iter().filter(|line| line["kernel"] == "_Z4workPii").map(|line| &line["gpu"]).collect();
        ensure!(gpus == [2, 2, 1, 0, 0, 0], "{gpus:?}");
    }
    let mut expected: Vec<_> = [1500, 500, 1000].into_iter().flat_map(|lanes| 0..lanes).collect();
    expected.sort_unstable();
    for system in ["--gpus 3", "--gpus 3 --no-pcie-atomics"] {
        fixture
            .run(&format!("{system} -k work --probe probes:number --at entry --arg u32:1 --trace trace -- ./app"))
            .text();
        ensure!(fixture.sorted_records("trace")? == expected, "the trace with {system} is not whole");
    }
    Ok(())
}

/// Checks the path that a real GPU would take. An outer `run` provides the GPU, so the inner one sets only
/// `HSA_TOOLS_LIB` and its own directory. When the inner one is a copy of the executable, only the runtime loads it,
/// and it shares no state with the virtual driver.
fn without_the_emulator(fixture: &Fixture) -> Result<()> {
    let own = PathBuf::from(fixture.wavetap("").get_program());
    fs::copy(&own, fixture.path("copy"))?;
    for inner in [own, fixture.path("copy")] {
        let run = |options: &str| {
            let mut outer = fixture.run("--");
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
        ensure!(fixture.expect_work_launches("report", 3)?["partial"] == false, "the report of {inner:?} is partial");
        ensure!(fixture.sorted_records("trace")?.into_iter().eq(0..3000), "the trace of {inner:?} is not whole");

        run("--tool profile --report report -- ./app abort").outcome();
        ensure!(fixture.expect_work_launches("report", 3)?["partial"] == true, "{inner:?} has missed the abort");
    }
    Ok(())
}

/// `hsa.c` starts the runtime and runs a kernel three times: twice itself, and then in a forked child.
fn restarts(fixture: &Fixture) -> Result<()> {
    let run = |how: &str| {
        let probe = "--probe probes:number --at entry --arg u32:300 --trace trace --trace-buffer 32768";
        let mut run = fixture.run(&format!("{probe} --tool profile --report report --"));
        run.arg(hsa_program()).arg(how).arg(module(fixture.target, 3)).text();
        anyhow::Ok((fixture.json("report")?.remove(0), fixture.sorted_records("trace")?.len()))
    };
    let ((once, records), (thrice, all_records)) = (run("valid")?, run("thrice")?);
    let expected = once["wave_instructions"].as_u64().map(|count| 3 * count);
    ensure!(thrice["wave_instructions"].as_u64() == expected && thrice["partial"] == false, "{thrice}");
    ensure!(records > 0 && all_records == 3 * records, "{all_records} records, and {records} from one start");
    Ok(())
}

fn ranks(fixture: &Fixture) -> Result<()> {
    let run = fixture.run("--tool profile -k work --report rank%q{OMPI_COMM_WORLD_RANK} -- ./app");
    let mut mpirun = Command::new("mpirun.openmpi");
    mpirun.args(["--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated", "-n", "2"]);
    mpirun.arg(run.get_program()).args(run.get_args()).current_dir(fixture.directory.path()).text();
    fixture.wavetap("report rank0 rank1 -o sum").text();
    [("rank0", 3), ("rank1", 4), ("sum", 7)]
        .into_iter()
        .try_for_each(|(name, n)| fixture.expect_work_launches(name, n).map(drop))
}

/// Code that another program has instrumented, during the run or before it, gets a report without `--tool`.
fn rewriter(fixture: &Fixture) -> Result<()> {
    let script = "cat >in && \"$WAVETAP\" instrument in --kernel work --tool profile -o out && cat out";
    let mut run = fixture.run("--kernel work --report live --rewriter");
    run.args([script, "--", "./app"]).env("WAVETAP", fixture.wavetap("").get_program()).text();
    fixture.expect_work_launches("live", 3)?;

    fixture.wavetap("instrument app --kernel work --tool profile -o counting").text();
    fixture.run("--report ahead -- ./counting").text();
    fixture.expect_work_launches("ahead", 3).map(drop)
}

/// Only `other` stores: each of its 128 lanes once to LDS and once to global memory.
fn own_tool(fixture: &Fixture) -> Result<()> {
    let mut run = fixture.run("--strict --kernel other --dump stores:-:u32 --rewriter");
    expect_output(run.arg(example_binary("count_stores")).args(["--", "./app"]), "63\n256\n")
}

fn mistakes(fixture: &Fixture) -> Result<()> {
    let elsewhere = Compile::c("void count(void) {}").gpu("gfx900").path();
    fs::copy(elsewhere, fixture.path("elsewhere"))?;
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
        let output = fixture.run(&format!("{options} -- ./app")).outcome();
        let is_named = String::from_utf8_lossy(&output.stderr).contains(message);
        ensure!(output.status.code() == Some(1) && is_named, "{options} should say {message:?}: {output:?}");
    }
    let output = fixture.run("--tool profile --report same --dispatches ./same -- ./app").outcome();
    ensure!(String::from_utf8_lossy(&output.stderr).contains("named for two outputs"), "{output:?}");
    let output = fixture.run("--stats counts -- ./app").env("OMPI_COMM_WORLD_SIZE", "2").outcome();
    ensure!(String::from_utf8_lossy(&output.stderr).contains("put %q{OMPI_COMM_WORLD_RANK} in"), "{output:?}");
    Ok(())
}

/// An error is printed exactly once, however many processes run into it, and even if they discard standard error.
fn a_failure_is_named_once(fixture: &Fixture) -> Result<()> {
    for script in ["./app", "./app; ./app", "./app 2>/dev/null", "./app 2>/dev/null; ./app", "./app; exit 9"] {
        let output = fixture.run("--set offset:u64:1 -- sh -c").arg(script).outcome();
        let said = String::from_utf8_lossy(&output.stderr);
        let is_once = said.lines().count() == 1 && said.ends_with("error: offset has 4 bytes, but its value has 8\n");
        let status = if script.contains("exit") { 9 } else { 1 };
        ensure!(is_once && output.status.code() == Some(status), "`{script}`: {output:?}");
    }
    Ok(())
}
