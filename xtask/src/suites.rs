//! `cargo xtask suites`: Debian 13's tests of rocRAND and rocPRIM, unmodified, on Debian's own ROCr and HIP.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use wavetap_testkit::Run;

use crate::conformance::Depth;
use crate::rocm::Debian;

const ROCRAND: &str = "librocrand1-tests";
const ROCPRIM: &str = "librocprim-tests";

/// gfx942 is missing because Debian's packages have no code for it.
const TARGETS: [&str; 2] = ["gfx90a", "gfx1100"];

/// The limit is on processor time, so that a busy machine gives the same verdicts.
const CPU_SECONDS: u64 = 1800;

/// The tests that run without `--full`: package, program and GoogleTest filter.
const SAMPLE: &[(&str, &str, &str)] = &[
    (ROCRAND, "test_rocrand_kernel_philox4x32_10", "*"),
    (ROCRAND, "test_rocrand_mtgp32_prng", "*"),
    (ROCRAND, "test_rocrand_philox_prng", "*"),
    (ROCPRIM, "test_intrinsics", "*"),
    (ROCPRIM, "test_device_scan", "*Tests/0.InclusiveScan"),
    (ROCPRIM, "test_block_radix_sort", "*Integral/1.*"),
    (ROCPRIM, "test_device_histogram", "*Even/1.*"),
];

/// Those that run under `wavetap check`. The scans look back at other workgroups, and the last needs the built-in
/// suppressions. The others use LDS and atomics.
const CHECKED_SAMPLE: &[(&str, &str, &str)] = &[
    (ROCRAND, "test_rocrand_mtgp32_prng", "*"),
    (ROCPRIM, "test_device_scan", "*Tests/0.InclusiveScan"),
    (ROCPRIM, "test_device_histogram", "*Even/1.*"),
    (ROCPRIM, "test_device_segmented_scan", "*/3.InclusiveScanUsingHeadFlags"),
];

/// Run Debian's tests of rocRAND and rocPRIM on the virtual GPU, with a release build
#[derive(clap::Args)]
pub struct Options {
    /// The virtual GPUs
    #[arg(long, value_delimiter = ',', default_values = TARGETS)]
    target: Vec<String>,
    /// A program is too slow once it, or its virtual GPU, has used this much processor time
    #[arg(long, value_name = "N", default_value_t = CPU_SECONDS)]
    cpu_seconds: u64,
    /// Run them under this built-in tool
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Run them under `wavetap check`, where any error is a failure
    #[arg(long, conflicts_with = "tool")]
    check: bool,
    /// Run only the tests that this filter of GoogleTest's chooses
    #[arg(long, value_name = "FILTER", default_value = "*", allow_hyphen_values = true)]
    filter: String,
    /// Programs or whole packages [default: librocrand1-tests librocprim-tests]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

impl Options {
    /// All tests of these programs or packages, on both GPUs.
    fn whole(names: &[&str]) -> Self {
        let (target, names) = (TARGETS.map(String::from).into(), names.iter().map(|&name| name.into()).collect());
        Self { target, cpu_seconds: CPU_SECONDS, tool: None, check: false, filter: "*".into(), names }
    }

    pub fn run(self) -> Result<()> {
        self.run_programs().map(|summary| println!("{summary}"))
    }

    fn run_programs(&self) -> Result<String> {
        let (all, mut verdicts) = (Program::all()?, Vec::new());
        if let Some(name) = self.names.iter().find(|name| !all.iter().any(|program| program.has_name(name))) {
            anyhow::bail!("there is no program or package {name}");
        }
        let mode = if self.check { Mode::Checked } else { self.tool.as_deref().map_or(Mode::Plain, Mode::Tool) };
        for program in all.iter().filter(|it| self.names.is_empty() || self.names.iter().any(|name| it.has_name(name)))
        {
            for target in &self.target {
                let outcome = program.run(Depth::Full, target, &self.filter, mode, self.cpu_seconds)?;
                println!("{target:7} {:40} {outcome}", program.name);
                if outcome.verdict == Verdict::Failed {
                    println!("{}", outcome.failure_output());
                }
                verdicts.push(outcome.verdict);
            }
        }
        let [passed, slow, failed] = [Verdict::Passed, Verdict::TooSlow, Verdict::Failed]
            .map(|verdict| verdicts.iter().filter(|&&it| it == verdict).count());
        let summary = format!("{passed} runs passed, {slow} were too slow and {failed} failed");
        ensure!(failed == 0, summary);
        Ok(summary)
    }
}

/// The conformance check.
pub fn check(depth: Depth) -> Result<String> {
    if depth == Depth::Full {
        return Options::whole(&[]).run_programs();
    }
    run_sample(depth, SAMPLE, Mode::Plain)
}

/// The conformance check that `wavetap check` finds a known race of rocRAND's, and no other error in these programs.
pub fn check_checked(depth: Depth) -> Result<String> {
    /// For an odd number of values, the kernel stores one too many, which wraps around to another workgroup's.
    const RACY_TEST: &str = "rocrand_mt19937_prng_tests.normal_float_test";

    if depth == Depth::Full {
        Options { check: true, filter: format!("-{RACY_TEST}"), ..Options::whole(&[ROCRAND]) }.run_programs()?;
    }
    let racy = Program { package: ROCRAND, name: "test_rocrand_mt19937_prng".into() };
    let outcome = racy.run(depth, TARGETS[0], RACY_TEST, Mode::Checked, CPU_SECONDS)?;
    let is_found = outcome.count("wavetap: 1 error") == 1 && outcome.text.contains("mt19937.hpp:749");
    ensure!(is_found && outcome.count("  error: race") == 1, "{RACY_TEST}: {}", outcome.failure_output());
    run_sample(depth, CHECKED_SAMPLE, Mode::Checked)
}

fn run_sample(depth: Depth, sample: &[(&'static str, &str, &str)], mode: Mode) -> Result<String> {
    let mut tests = 0;
    for &(package, name, filter) in sample {
        for target in TARGETS {
            let outcome = Program { package, name: name.into() }.run(depth, target, filter, mode, CPU_SECONDS)?;
            let passed = outcome.verdict == Verdict::Passed && outcome.count("[       OK ]") > 0;
            ensure!(passed, "{name} on {target}: {outcome}\n{}", outcome.failure_output());
            tests += outcome.count("[       OK ]");
        }
    }
    Ok(format!("{tests} tests of {} of Debian's programs, on {}", sample.len(), TARGETS.join(" and ")))
}

/// The conformance check that rocRAND's tests still pass under the profile.
pub fn check_profiled(depth: Depth) -> Result<String> {
    if depth == Depth::Full {
        return Options { tool: Some("profile".into()), ..Options::whole(&[ROCRAND]) }.run_programs();
    }
    let name = "test_rocrand_kernel_philox4x32_10";
    for target in TARGETS {
        let outcome = Program { package: ROCRAND, name: name.into() }.run(
            depth,
            target,
            "*",
            Mode::Tool("profile"),
            CPU_SECONDS,
        )?;
        let passed = outcome.verdict == Verdict::Passed && outcome.count("Profile: ") == 1;
        ensure!(passed, "{name} on {target}: {outcome}\n{}", outcome.failure_output());
    }
    Ok(format!("{name} on {}", TARGETS.join(" and ")))
}

/// What a program runs under.
#[derive(Clone, Copy)]
enum Mode<'a> {
    Plain,
    Tool(&'a str),
    Checked,
}

struct Program {
    package: &'static str,
    name: String,
}

impl Program {
    fn all() -> Result<Vec<Self>> {
        let mut programs = Vec::new();
        for package in [ROCRAND, ROCPRIM] {
            for entry in fs::read_dir(Debian::with(package).path("usr/libexec/rocm").join(package))? {
                programs.push(Self { package, name: entry?.file_name().to_string_lossy().into_owned() });
            }
        }
        programs.sort_by(|a, b| (b.package, &a.name).cmp(&(a.package, &b.name)));
        Ok(programs)
    }

    fn has_name(&self, name: &str) -> bool {
        name == self.name || name == self.package
    }

    fn run(&self, depth: Depth, target: &str, filter: &str, mode: Mode, cpu_seconds: u64) -> Result<Outcome> {
        let debian = Debian::with(self.package);
        let path = debian.path("usr/libexec/rocm").join(self.package).join(&self.name);
        // A program that hangs may use no processor time, so there is also a limit on wall-clock time.
        let timeout = (20 * cpu_seconds).to_string();
        let mut run = depth.wavetap();
        match mode {
            Mode::Plain => run.arg("run"),
            Mode::Tool(tool) => run.args(["run", "--tool", tool]),
            Mode::Checked => run.arg("check"),
        };
        run.args(["--gpu", target, "--timeout", &timeout, "--"]);
        // The limit must be a hard one, which kills: the virtual GPU runs in a separate process that blocks SIGXCPU.
        run.args(["prlimit", "--core=0", &format!("--cpu={cpu_seconds}")]).args(debian.command_line(&path, None));
        Outcome::of(run.arg(format!("--gtest_filter={filter}")), cpu_seconds)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Passed,
    TooSlow,
    Failed,
}

struct Outcome {
    verdict: Verdict,
    cpu_seconds: f64,
    /// Standard output, then standard error.
    text: String,
}

impl Outcome {
    fn of(command: &mut Command, cpu_limit: u64) -> Result<Self> {
        let before = childrens_cpu_seconds()?;
        let output = command.outcome();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        let cpu_seconds = childrens_cpu_seconds()? - before;
        // Running out of memory also gives SIGKILL, so check the time too. The margin allows for the coarser clock with
        // which Linux enforces the limit.
        let ran_out = cpu_seconds >= 0.9 * cpu_limit as f64;
        let verdict = match output.status.signal() {
            None if output.status.success() && !text.contains("Not covered: ") => Verdict::Passed,
            Some(libc::SIGKILL) if ran_out && !text.contains("[  FAILED  ]") && !text.contains("wavetap: error") => {
                Verdict::TooSlow
            }
            _ => Verdict::Failed,
        };
        Ok(Self { verdict, cpu_seconds, text })
    }

    fn count(&self, mark: &str) -> usize {
        self.text.lines().filter(|line| line.starts_with(mark)).count()
    }

    /// The last lines of the output, without GoogleTest's lines for the tests that passed.
    fn failure_output(&self) -> String {
        let is_routine = |line: &&str| line.is_empty() || line.starts_with('[') && !line.starts_with("[  FAILED  ]");
        let lines: Vec<_> = self.text.lines().filter(|line| !is_routine(line)).collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Passed => "passed",
            Verdict::TooSlow => "too slow",
            Verdict::Failed => "FAILED",
        };
        let announced =
            self.text.lines().find_map(|line| line.strip_prefix("[==========] Running ")?.split(' ').next());
        let (passed, all) = (self.count("[       OK ]"), announced.unwrap_or("0"));
        write!(f, "{verdict:8} {:7.1} s  {passed} of {all} tests passed", self.cpu_seconds)
    }
}

/// The user and system time of all child processes that have ended, including their descendants.
fn childrens_cpu_seconds() -> Result<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let status = fs::read_to_string("/proc/self/stat")?;
    let fields = status.rsplit_once(')').context("no name in /proc/self/stat")?.1.split_whitespace();
    Ok(fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}
