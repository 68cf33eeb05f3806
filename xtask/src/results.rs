//! `cargo xtask results`: runs every benchmark, and writes the figures into the results page.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use wavetap_testkit::{Profile, Run, llvm, python_interpreter, wavetap_binary, workspace_root};

use crate::bench::BENCHMARKS;
use crate::rocm;

const PAGE: &str = "docs/results.md";
/// The text between these two lines of the page is replaced. The rest is written by hand.
const START: &str = "<!-- `cargo xtask results` writes everything from here -->\n";
const END: &str = "<!-- to here. -->\n";

/// Run every benchmark, and write the figures into docs/results.md. Use an idle machine
#[derive(clap::Args)]
pub struct Options {}

impl Options {
    pub fn run(self) -> Result<()> {
        let path = workspace_root().join(PAGE);
        // A page without its markers should fail now, not after all the benchmarks.
        replace_figures(&fs::read_to_string(&path)?, "")?;
        let mut figures = machine()?;
        print!("{figures}");
        for benchmark in BENCHMARKS {
            let section = benchmark.measure()?;
            print!("\n{section}");
            write!(figures, "\n{section}")?;
        }
        Ok(fs::write(&path, replace_figures(&fs::read_to_string(&path)?, &figures)?)?)
    }
}

fn replace_figures(page: &str, figures: &str) -> Result<String> {
    let (before, rest) = page.split_once(START).with_context(|| format!("{PAGE} lacks the line {START:?}"))?;
    let (_, after) = rest.split_once(END).with_context(|| format!("{PAGE} lacks the line {END:?}"))?;
    Ok(format!("{before}{START}\n{figures}\n{END}{after}"))
}

/// The section that names the machine, and the version of each program that is measured.
fn machine() -> Result<String> {
    let first_line = |command: &mut Command| command.text().lines().next().unwrap_or_default().to_owned();
    let printed = |program: &str, arguments: &[&str]| {
        first_line(Command::new(program).args(arguments).current_dir(workspace_root()))
    };
    let (processor, family) = (field("/proc/cpuinfo", "model name")?, field("/proc/cpuinfo", "cpu family")?);
    let flags = field("/proc/cpuinfo", "flags")?;
    let notable = ["avx2", "fma", "avx512f", "hypervisor"];
    let flags: Vec<_> = flags.split(' ').filter(|flag| notable.contains(flag)).collect();
    let kilobytes: f64 = field("/proc/meminfo", "MemTotal")?.trim_end_matches(" kB").parse()?;
    let wavetap = first_line(Command::new(wavetap_binary(Profile::Release)).arg("--version"));
    let conda = rocm::stack().join("conda");
    let versions = "import torch, triton; print(triton.__version__, torch.__version__, sep=', ')";
    let rows = [
        ("Date", printed("date", &["--utc", "+%F"])),
        ("Processor", format!("{processor}, family {family}, with the flags {}", flags.join(", "))),
        ("Cores", std::thread::available_parallelism()?.to_string()),
        ("Memory", format!("{:.0} GiB", kilobytes / f64::from(1 << 20))),
        ("System", format!("{}, {}", field("/etc/os-release", "PRETTY_NAME")?, printed("uname", &["-sr"]))),
        ("wavetap", format!("{wavetap}, a release build of {}", printed("git", &["describe", "--always", "--dirty"]))),
        ("Rust", printed("rustc", &["--version"])),
        ("LLVM", first_line(llvm("clang").arg("--version"))),
        (
            "ROCm",
            format!(
                "ROCr {} and {}, from `scripts/rocm-stack`",
                conda_version(&conda, "rocr-runtime")?,
                pinned_version("rocm7", "libhsa-runtime64-1")?
            ),
        ),
        ("PoCL", conda_version(rocm::peers(), "pocl-cpu")?),
        (
            "Oclgrind",
            Command::new("oclgrind").arg("--version").text().split_whitespace().nth(1).unwrap_or_default().into(),
        ),
        ("OpenBLAS", conda_version(rocm::peers(), "openblas")?),
        ("rocBLAS", pinned_version("rocm7", "librocblas-dev")?),
        ("llama.cpp", pinned_version("llama", "llama.cpp-tools")?),
        ("GDB", first_line(Command::new(rocm::gdb()).arg("--version"))),
        ("Triton, PyTorch", first_line(Command::new(python_interpreter("tests")).args(["-c", versions]))),
    ];
    let rows: String = rows.iter().map(|(name, value)| format!("| {name} | {value} |\n")).collect();
    Ok(format!("## Machine and versions\n\n| Part | Used for this run |\n|---|---|\n{rows}"))
}

/// The value on the first line of `file` that has the form `name: value` or `name="value"`.
fn field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {file}"))?;
    let found = text.lines().filter_map(|line| line.split_once([':', '='])).find(|(key, _)| key.trim() == name);
    Ok(found.with_context(|| format!("{file} has no {name}"))?.1.trim().trim_matches('"').to_owned())
}

/// conda records each installed package in a file named `NAME-VERSION-BUILD.json`.
fn conda_version(environment: &Path, package: &str) -> Result<String> {
    let mut names = fs::read_dir(environment.join("conda-meta"))?.flatten().map(|entry| entry.file_name());
    let version = names.find_map(|file| {
        let (name, version) = file.to_str()?.rsplit_once('-')?.0.rsplit_once('-')?;
        (name == package).then(|| version.to_owned())
    });
    version.with_context(|| format!("{} has no {package}", environment.display()))
}

/// A lock file names each package as `NAME_VERSION_ARCHITECTURE.deb`.
fn pinned_version(part: &str, package: &str) -> Result<String> {
    let lock = fs::read_to_string(workspace_root().join(format!("scripts/{part}.lock")))?;
    let version = lock.split_once(&format!("/{package}_")).and_then(|(_, rest)| rest.split('_').next());
    Ok(version.with_context(|| format!("{part}.lock has no {package}"))?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_figures_replace_the_old_and_keep_what_is_written_by_hand() {
        let page = fs::read_to_string(workspace_root().join(PAGE)).unwrap();
        let twice = replace_figures(&replace_figures(&page, "first figures\n").unwrap(), "second figures\n").unwrap();
        assert!(twice.contains("second figures") && !twice.contains("first figures"));
        assert!(twice.starts_with("# Results") && twice.contains("## Suites that are run by hand"));
        assert!(replace_figures("# Results\n", "").is_err());
    }
}
