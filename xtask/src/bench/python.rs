//! The Python package: what a call costs, and Triton's kernels beside Triton's own interpreter.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::Result;
use wavetap_testkit::{Profile, RealFile, Run, python, workspace_root};

use super::cost::Cost;
use super::table::{Figure, Table};
use super::wavetap;

const GPUS: [&str; 2] = ["gfx942", "gfx1100"];

/// The label of each row, and the function of `bench/triton_kernels.py` with its sizes.
const WORKLOADS: [(&str, &str); 9] = [
    ("Matmul, 128 × 128 × 64", "matmul 128 128 64"),
    ("Matmul, 512 × 512 × 512", "matmul 512 512 512"),
    ("Softmax, 1823 × 781", "softmax 1823 781"),
    ("Layer norm, 1151 × 8192", "layer_norm 1151 8192"),
    ("Attention, 2 heads of 128 × 64", "attention 2 128 64"),
    ("Attention, 2 heads of 1024 × 64", "attention 2 1024 64"),
    ("Large matmul, 2048 × 2048 × 2048", "matmul 2048 2048 2048 128"),
    ("Large softmax, 4096 × 32768", "softmax 4096 32768"),
    ("Large attention, 8 heads of 2048 × 128", "attention 8 2048 128"),
];

pub fn measure() -> Result<Vec<Table>> {
    Ok(vec![calls()?, triton()?])
}

fn script(name: &str) -> Command {
    let mut command = python(Profile::Release);
    command.arg("-B").arg(workspace_root().join("bench").join(name));
    command
}

fn figures(command: &mut Command) -> Result<BTreeMap<String, f64>> {
    Ok(serde_json::from_str(&command.text())?)
}

fn calls() -> Result<Table> {
    let mut table = Table::new(
        "A launch is the mean of 5,000 of a kernel that does nothing with its one array, of 1 GB that was never touched. \
         The growth of memory is that of the process's peak during those launches, which a copy would raise by 1,000 MB. \
         The last column has the command's time for the same job, with its output thrown away.",
        &["Call", "Time", "Growth of memory", "The command"],
    );
    let (sparse, random) = (RealFile::Rocsparse.path(), RealFile::Rocrand.path());
    let measured = figures(script("python_calls.py").arg(&sparse).arg(&random))?;
    for (label, key) in [
        ("`launch` on a NumPy array", "numpy"),
        ("`launch` on a tensor", "torch"),
        ("`launch` with `check=True`", "check"),
        ("`kernel[grid](...)` of Triton", "triton"),
    ] {
        let growth = Figure::Megabytes(measured[&format!("{key}_growth")]);
        table.add(label, [Figure::Seconds(measured[key]), growth, Figure::Blank]);
    }
    for (label, key, command) in [
        ("`kernels` on rocSPARSE", "kernels", wavetap("kernels --json").arg(&sparse)),
        ("`disassemble` on rocRAND for gfx90a", "disassemble", wavetap("disasm --target gfx90a:xnack-").arg(&random)),
    ] {
        table.add(
            label,
            [Figure::Seconds(measured[key]), Figure::Blank, Figure::Seconds(Cost::of(command, 3)?.seconds)],
        );
    }
    Ok(table)
}

fn triton() -> Result<Table> {
    let mut table = Table::new(
        "The kernels of `bench/triton_kernels.py` run under `TRITON_INTERPRET=1` and on the emulator, and PyTorch checks \
         each result. The first size is one of `test_dot` in Triton's `test_core.py`, and the next five are those that its \
         tutorials test with. A time is that of the fastest launch within two seconds. The first launch is left out, since \
         it compiles the kernel. The interpreter has one thread, and the emulator one for each core.",
        &["Kernel", "Interpreter", GPUS[0], "Speed-up", GPUS[1], "Speed-up"],
    );
    let seconds_on = |engine| figures(script("triton_speed.py").arg(engine).args(WORKLOADS.map(|(_, call)| call)));
    let (interpreted, emulated) = (seconds_on("interpreter")?, [seconds_on(GPUS[0])?, seconds_on(GPUS[1])?]);
    for (label, call) in WORKLOADS {
        let of_gpu = |seconds: &BTreeMap<String, f64>| {
            [Figure::Seconds(seconds[call]), Figure::Ratio(interpreted[call] / seconds[call])]
        };
        table.add(label, [Figure::Seconds(interpreted[call])].into_iter().chain(emulated.iter().flat_map(of_gpu)));
    }
    Ok(table)
}
