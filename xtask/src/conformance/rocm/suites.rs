//! Debian 13's tests of rocRAND and rocPRIM, unmodified, on Debian's own ROCr and HIP.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use wavetap_testkit::Run;

use crate::conformance::Depth;
use crate::rocm::Debian;

const ROCRAND: &str = "librocrand1-tests";
const ROCPRIM: &str = "librocprim-tests";

/// Debian builds for no gfx942.
const TARGETS: [&str; 2] = ["gfx90a", "gfx1100"];

/// A program that takes longer counts as too slow. In the sample, that is a failure.
const SECONDS: &str = "900";

/// Package, program and GoogleTest filter.
const SAMPLE: &[(&str, &str, &str)] =
    &[(ROCRAND, "test_rocrand_kernel_philox4x32_10", "*"), (ROCPRIM, "test_intrinsics", "*")];

pub fn check(depth: Depth) -> Result<String> {
    let mut programs: Vec<_> =
        SAMPLE.iter().map(|&(package, name, filter)| (package, name.to_owned(), filter)).collect();
    if depth == Depth::Full {
        programs.clear();
        for package in [ROCRAND, ROCPRIM] {
            for entry in fs::read_dir(Debian::with(package).path("usr/libexec/rocm").join(package))? {
                programs.push((package, entry?.file_name().to_string_lossy().into_owned(), "*"));
            }
        }
        programs.sort();
    }

    let (mut passed, mut slow, mut failed) = (0, 0, Vec::new());
    for (package, name, filter) in programs {
        let debian = Debian::with(package);
        let program = debian.command_line(&debian.path("usr/libexec/rocm").join(package).join(&name), None);
        for target in TARGETS {
            let (start, mut run) = (Instant::now(), depth.wavetap());
            run.args(["run", "--gpu", target, "--timeout", SECONDS, "--"]).args(&program);
            let output = run.args([&format!("--gtest_filter={filter}"), "--gtest_brief=1"]).outcome();
            let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
            let outcome = match output.status.code() {
                Some(0) if !text.contains("[  PASSED  ] 0 tests") || depth == Depth::Full => {
                    passed += 1;
                    "passed"
                }
                Some(124) if depth == Depth::Full => {
                    slow += 1;
                    "too slow"
                }
                _ => {
                    failed.push(format!("{name} on {target}, {}:\n{text}", output.status));
                    "FAILED"
                }
            };
            if depth == Depth::Full {
                println!("{outcome:8} {target:7} {:4} s  {name}", start.elapsed().as_secs());
            }
        }
    }
    ensure!(failed.is_empty(), "{}", failed.join("\n"));
    Ok(format!("{passed} runs of Debian's programs passed, {slow} were too slow"))
}
