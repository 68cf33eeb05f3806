//! The programs of `xtask/rocm` and `rocminfo`, on three GPUs for each release of ROCm.
//! The programs check their own results.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use wavetap_emu::Device;
use wavetap_isa::Chip;
use wavetap_testkit::{Compile, Run};

use super::fixture::Fixture;
use super::sharing;
use crate::conformance::Depth;
use crate::rocm::{
    Debian, Release, TARGETS, driver_program, expect_messages, expect_output, hip_program, hip_program_for, hipcc,
    hsa_program, line_marked, module, stack,
};

const SIGABRT: i32 = 6;

const NOT_IN_CLANG: [&str; 2] = ["gfx940", "gfx941"];
const NEWER_THAN_THE_RUNTIME: [&str; 2] = ["gfx950", "gfx1153"];

pub fn check(depth: Depth) -> Result<String> {
    on_each_target(depth, Release::Rocm6, &[rocminfo, features, sharing::check, faults, packets, live_process])?;
    let gpu = Fixture { depth, release: Release::Rocm6, target: TARGETS[0] };
    let once = [other_chips, alu_waits, chip_selection, stats, xnack, timeout, sharing::check_once];
    once.iter().try_for_each(|case| case(&gpu))?;
    Ok(format!("rocminfo on two runtimes, and the HIP and HSA programs, on {}", TARGETS.join(", ")))
}

pub fn check_rocm7(depth: Depth) -> Result<String> {
    let (release, targets) = (Release::Rocm7, Release::Rocm7.targets());
    on_each_target(depth, release, &[features, sharing::check, faults, live_process])?;
    let gpu = Fixture { depth, release, target: targets[0] };
    [stats, xnack, timeout, sharing::check_once, system_files, pm4].iter().try_for_each(|case| case(&gpu))?;
    Ok(format!("the HIP programs on {}; the driver's files, and a PM4 queue", targets.join(", ")))
}

fn on_each_target(depth: Depth, release: Release, cases: &[fn(&Fixture) -> Result<()>]) -> Result<()> {
    thread::scope(|scope| {
        let on = |target| {
            let gpu = Fixture { depth, release, target };
            scope.spawn(move || cases.iter().try_for_each(|case| case(&gpu)).context(target))
        };
        let mut threads = release.targets().map(on).into_iter();
        threads.try_for_each(|thread| thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it)))
    })
}

fn rocminfo(gpu: &Fixture) -> Result<()> {
    let debian = Debian::with("rocminfo");
    for runtime in [None, Some(&*stack().join("conda/lib"))] {
        let text =
            gpu.run(&["--gpus", "2"]).args(debian.command_line(&debian.path("usr/bin/rocminfo"), runtime)).text();
        let isa = format!("amdgcn-amd-amdhsa--{}", gpu.target);
        ensure!(
            [&*isa, "wavetap virtual GPU"].iter().all(|it| text.matches(it).count() == 2),
            "rocminfo printed\n{text}"
        );
    }
    Ok(())
}

fn kernels_output(target: &str) -> String {
    let is_cooperative = ["gfx94", "gfx95", "gfx11", "gfx12"].iter().any(|family| target.starts_with(family));
    format!("{}lane 6 of block 1: hello 2.50\nok\n", if is_cooperative { "cooperative\n" } else { "" })
}

/// Runs `kernels.hip` on one chip of each remaining generation, or with `--full` on every emulated chip.
fn other_chips(gpu: &Fixture) -> Result<()> {
    let emulated = Chip::all().filter(|&chip| Device::emulates(chip) && !chip.is_generic()).map(Chip::name);
    let in_sample = |chip: &&str| ["gfx906", "gfx950", "gfx1030", "gfx1201"].contains(chip);
    for chip in emulated.filter(|chip| in_sample(chip) || gpu.depth == Depth::Full && !NOT_IN_CLANG.contains(chip)) {
        let mut run = gpu.run(&["--gpu", chip]);
        run.arg(hip_program_for("kernels", chip));
        if NEWER_THAN_THE_RUNTIME.contains(&chip) {
            let output = run.outcome();
            expect_messages(&output, &[&format!("ROCm runtime does not know {chip}")])?;
            ensure!(output.status.code() == Some(1), "{output:#?}");
        } else {
            expect_output(&mut run, &kernels_output(chip))?;
        }
    }
    Ok(())
}

/// ROCr's own kernels lack gfx12's `s_wait_alu`. `--strict` must ignore that, but report it in the program's kernels.
fn alu_waits(gpu: &Fixture) -> Result<()> {
    let gpu = Fixture { target: "gfx1201", ..*gpu };
    expect_output(gpu.run(&["--strict"]).arg(hip_program_for("kernels", gpu.target)), &kernels_output(gpu.target))?;
    let output = gpu.run(&["--strict"]).arg(hip_program_for("faults", gpu.target)).arg("unwaited").outcome();
    expect_messages(&output, &["s_wait_alu", "kernel unwaited(", &marked_line("unwaited")?])
}

fn features(gpu: &Fixture) -> Result<()> {
    expect_output(gpu.run(&[]).arg(gpu.program("streams")), "ok\n")?;
    expect_output(gpu.run(&[]).arg(gpu.program("memory")), "ok\n")?;
    for options in [&[][..], &["--strict", "--threads", "1"]] {
        expect_output(gpu.run(options).arg(gpu.program("kernels")), &kernels_output(gpu.target))?;
    }
    // HIP sizes its hostcall buffers by the GPU's reported wave capacity. This grid overruns them if more waves run.
    let numbers = gpu.run(&[]).arg(gpu.program("kernels")).arg("2500").text();
    let mut numbers = numbers.lines().map(str::parse).collect::<Result<Vec<u32>, _>>()?;
    numbers.sort();
    ensure!(numbers.into_iter().eq(0..2500), "each workgroup should print its number once");
    let modules = [3, 5].map(|factor| module(gpu.target, factor));
    expect_output(gpu.run(&[]).arg(gpu.program("host")).arg("all").args(modules), "ok\nok\n")?;
    expect_output(gpu.run(&["--gpus", "3"]).arg(gpu.program("host")).arg("peers"), "3 GPUs\nok\n")
}

/// `faults.hip:N` for the line that a comment marks with the kernel's name.
fn marked_line(kernel: &str) -> Result<String> {
    Ok(format!("faults.hip:{} ", line_marked(kernel)?))
}

fn faults(gpu: &Fixture) -> Result<()> {
    let program = gpu.program("faults");
    // After a fault, ROCm 6 ends the program. ROCm 7 returns an error, at which the test program exits.
    let is_rocm6 = gpu.release == Release::Rocm6;
    let memory_fault = if is_rocm6 { "Memory access fault by GPU node-1" } else { "== hipSuccess" };
    for (kernel, our_message, lane, runtime_message) in [
        ("stray", "store of 4 bytes", 5, memory_fault),
        ("asserts", "trap 2", 5, "HSA_STATUS_ERROR_EXCEPTION"),
        // The overflowing store is a register spill, which all lanes execute, so the first lane is reported.
        ("overflows", "scratch store", 0, "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION"),
        ("illegal", "illegal instruction", 5, "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION"),
    ] {
        let output = gpu.run(&[]).arg(&program).arg(kernel).outcome();
        let (name, line) = (format!("kernel {kernel}("), marked_line(kernel)?);
        expect_messages(
            &output,
            &[our_message, &name, &format!("workgroup (2,0,0), wave 0, lane {lane}"), &line, runtime_message],
        )?;
        let has_failed =
            if is_rocm6 { output.status.signal() == Some(SIGABRT) } else { output.status.code() == Some(99) };
        ensure!(has_failed, "the runtime should fail after {kernel}: {output:#?}");
    }

    let output = gpu.run(&[]).arg(gpu.program("host")).arg("stray").arg(module(gpu.target, 3)).outcome();
    expect_messages(&output, &["error: store", "kernel scale\n", "module.hip:6 ", memory_fault])?;

    for (case, message) in [("protected", "read-only"), ("unmapped", "outside every buffer")] {
        let output = gpu.run(&[]).arg(&program).arg(case).outcome();
        expect_messages(&output, &[message, "kernel stray(", "wave 0, lane 5", memory_fault])?;
    }

    expect_output(gpu.run(&[]).arg(&program).arg("hasty"), "ok\n")?;
    let output = gpu.run(&["--strict"]).args(["sh", "-c", "\"$0\" hasty; echo $?"]).arg(&program).outcome();
    expect_messages(&output, &["kernel hasty(", &marked_line("hasty")?, "ended with status 0, but"])?;
    ensure!(output.status.code() == Some(3) && output.stdout == b"3\n", "a child's finding should give 3: {output:#?}");
    Ok(())
}

fn packets(gpu: &Fixture) -> Result<()> {
    let run = |case: &str| {
        let mut command = gpu.run(&[]);
        command.arg(hsa_program()).arg(case).arg(module(gpu.target, 3));
        command
    };
    expect_output(&mut run("valid"), "ok\n")?;
    // The numbers are HSA_STATUS_ERROR_INVALID_ALLOCATION and HSA_STATUS_ERROR_INVALID_PACKET_FORMAT.
    for (case, message, printed, status) in [
        ("lds", "1048576 bytes of LDS", "queue error 0x1003\nok\n", 3),
        ("agent", "an AQL packet has type 4", "queue error 0x1009\nok\n", 3),
        ("vendor", "does not implement the AQL vendor packet of format 77", "", 4),
    ] {
        let output = run(case).outcome();
        expect_messages(&output, &[message])?;
        ensure!(output.stdout == printed.as_bytes() && output.status.code() == Some(status), "{case}: {output:#?}");
    }
    Ok(())
}

fn live_process(gpu: &Fixture) -> Result<()> {
    let (program, module) = (gpu.program("host"), module(gpu.target, 3));
    let mut child =
        gpu.run(&[]).arg(&program).arg("hold").arg(&module).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
    let pid = lines.next().context("the program ended early")??;

    let listing = gpu.depth.wavetap().args(["ls", "--json", "--pid", &pid]).text();
    let rows = listing.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let memory = fs::File::open(format!("/proc/{pid}/mem"))?;
    let mut objects = Vec::new();
    for row in &rows {
        let uri = row["uri"].as_str().context("no URI")?;
        let bytes = gpu.depth.wavetap().args(["extract", uri, "-o", "-"]).bytes();
        // The first segment of a code object holds its ELF header.
        let mut loaded = [0; 64];
        std::os::unix::fs::FileExt::read_exact_at(
            &memory,
            &mut loaded,
            row["load_address"].as_u64().context("no address")?,
        )?;
        ensure!(bytes.starts_with(&loaded), "{uri} is not at its load address");
        objects.push((uri, bytes));
    }
    let (image, in_file) = (fs::read(&module)?, format!("file://{}#", program.display()));
    ensure!(
        objects.iter().any(|(uri, bytes)| uri.starts_with("memory://") && *bytes == image),
        "no module in\n{listing}"
    );
    ensure!(objects.iter().any(|(uri, _)| uri.starts_with(&in_file)), "no object of the program in\n{listing}");
    ensure!(child.wait()?.success(), "the program failed");
    Ok(())
}

fn chip_selection(gpu: &Fixture) -> Result<()> {
    let count = [hip_program("host").into_os_string(), "count".into(), "1".into()];
    let output = gpu.run(&["--gpu", "gfx1030"]).args(&count).outcome();
    expect_messages(&output, &["has no code for gfx1030; it has gfx1100, gfx90a, gfx942"])?;
    ensure!(output.status.code() == Some(1), "{output:#?}");

    let output = gpu.run(&["--gpu", "gfx90a"]).env("HSA_OVERRIDE_GFX_VERSION", "10.3.0").args(&count).outcome();
    expect_messages(&output, &["HSA_OVERRIDE_GFX_VERSION=10.3.0", "unset it"])?;
    ensure!(output.status.code() == Some(1), "{output:#?}");

    // The program initialises HIP first, and only then loads the library that lacks code for the GPU.
    let source = "#include <dlfcn.h>
      int main(int count, char **paths) {
        return ((int (*)(int))dlsym(dlopen(paths[1], RTLD_NOW), \"hipInit\"))(0) || !dlopen(paths[2], RTLD_NOW); }";
    let library = hipcc("constructor").flags(["-shared", "-fPIC", "--offload-arch=gfx942"]).path();
    let late = [Compile::c(source).path(), stack().join("conda/lib/libamdhip64.so"), library];
    expect_messages(&gpu.run(&["--gpu", "gfx1030"]).args(late).outcome(), &["has no code for gfx1030; it has gfx942"])?;

    // Behind a shell script, the program cannot be inspected before it starts, so the chip must be chosen later.
    let only_rdna = hip_program_for("speed", "gfx1102");
    let output = gpu.depth.wavetap().args(["run", "sh", "-c", "exec \"$0\" start"]).arg(only_rdna).outcome();
    expect_messages(&output, &["running on a virtual gfx1102, which the program has code for"])?;
    ensure!(output.status.success(), "{output:#?}");
    Ok(())
}

fn stats(gpu: &Fixture) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let name = directory.path().join("rank%q{RANK}.json");
    let ranks =
        "RANK=a \"$0\" count 10 & RANK=b \"$0\" count 20 & RANK=c \"$0\" count 10; RANK=c \"$0\" count 20; wait";
    gpu.run(&["--stats", &name.to_string_lossy()]).args(["sh", "-c", ranks]).arg(gpu.program("host")).bytes();
    let read = |rank: &str, key: &str| {
        let counts: Value = serde_json::from_slice(&fs::read(directory.path().join(format!("rank{rank}.json")))?)?;
        counts[key].as_u64().with_context(|| format!("no {key}"))
    };
    for key in ["dispatches", "waves", "wave_instructions", "lane_instructions"] {
        ensure!(read("c", key)? == read("a", key)? + read("b", key)?, "{key} of two processes should add up");
    }
    // Rank b makes ten more launches than rank a, each of two full waves of 64 lanes.
    let more = |key| anyhow::Ok(read("b", key)? - read("a", key)?);
    ensure!((more("dispatches")?, more("waves")?) == (10, 20), "ten launches should be counted as ten");
    ensure!(more("lane_instructions")? == 64 * more("wave_instructions")?, "full waves should count 64 lanes");
    Ok(())
}

fn xnack(gpu: &Fixture) -> Result<()> {
    expect_output(gpu.run(&["--gpu", &format!("{}:xnack+", gpu.target)]).arg(gpu.program("memory")), "pageable\nok\n")
}

fn timeout(gpu: &Fixture) -> Result<()> {
    // A busy machine can take longer than the first limit to reach the kernel.
    let mut last = Ok(());
    for seconds in ["2", "20"] {
        let output = gpu.run(&["--timeout", seconds]).arg(gpu.program("faults")).arg("spins").outcome();
        ensure!(output.status.code() == Some(124), "{output:#?}");
        last = expect_messages(
            &output,
            &["timed out", "kernel spins(", "workgroup (2,0,0), wave 0", &marked_line("spins")?],
        );
        if last.is_ok() {
            break;
        }
    }
    last
}

fn system_files(gpu: &Fixture) -> Result<()> {
    let output = gpu.run(&[]).arg(driver_program("files")).outcome();
    expect_messages(&output, &["does not implement the file /sys/devices/pci", "/resource0\n"])?;
    let lines = output.stderr.iter().filter(|&&byte| byte == b'\n').count();
    ensure!(output.status.success() && output.stdout == b"ok\n" && lines == 1, "{output:#?}");

    // Listing devices must not choose a chip, which `run` would announce.
    let output = gpu.depth.wavetap().args(["run", "ls", "/sys/bus/pci/devices", "/sys/class/drm"]).outcome();
    ensure!(output.stderr.is_empty() && String::from_utf8_lossy(&output.stdout).contains("renderD224"), "{output:#?}");
    Ok(())
}

fn pm4(gpu: &Fixture) -> Result<()> {
    let gpu = Fixture { target: "gfx942", ..*gpu };
    expect_output(gpu.run(&[]).arg(driver_program("pm4")), "ok\n")?;
    let output = gpu.wavetap("check", &[]).arg(driver_program("pm4")).outcome();
    expect_messages(&output, &["0 errors and 0 warnings in 100 dispatches", "drives the GPU without ROCr"])?;
    let output = gpu.run(&[]).arg(driver_program("pm4")).arg("draw").outcome();
    expect_messages(&output, &["does not implement the PM4 packet with opcode 0x2d"])?;
    ensure!(output.status.code() == Some(4), "{output:#?}");
    Ok(())
}
