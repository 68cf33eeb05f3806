//! Checks that `pip install`, of the wheel and from a git URL, gives a command and a package that work by themselves.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use wavetap_testkit::{Run, cache_dir, python_interpreter, workspace_root};

use super::Depth;
use super::rocm::install::copy_checkout;
use crate::rocm::hip_program;

pub fn check(depth: Depth) -> Result<String> {
    // The path has a space, which `run` must cope with when it preloads the executable.
    let work = tempfile::Builder::new().prefix("wavetap wheel ").tempdir()?;
    let sources = tempfile::tempdir()?;
    let checkout = sources.path().join("wavetap");
    copy_checkout(&checkout)?;
    let building = |mut command: Command| {
        command.env("CARGO_TARGET_DIR", cache_dir().join("wheel"));
        if depth == Depth::Sample {
            // What matters is how the files are linked and packed, and optimising them takes minutes.
            command.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
        }
        command
    };
    let wheel = building(Command::new(checkout.join("scripts/build-wheel"))).arg(work.path()).text();
    let (wheel, url) = (wheel.trim_end(), format!("git+file://{}", checkout.display()));
    ensure!(wheel.contains("-cp310-abi3-") && wheel.contains("manylinux_2_17_x86_64"), "the wheel is {wheel}");

    let install = |name: &str, base: &str, what: &str| {
        let environment = Environment::new(work.path().join(name), base);
        building(environment.program("python")).args(["-m", "pip", "install", "--quiet", what]).bytes();
        environment
    };
    let [from_wheel, from_git] = [("wheel", wheel), ("git", &url)].map(|(name, what)| install(name, "tests", what));
    let oldest = install("oldest", "oldest", wheel);
    sources.close()?;

    for environment in [&from_wheel, &from_git] {
        environment.check_command()?;
        environment.check_arrays()?;
        environment.check_triton()?;
    }
    oldest.check_arrays()?;
    check_oldest_glibc(&from_wheel)?;
    Ok("`run`, `debug`, arrays and Triton work after `pip install` of the wheel and from git; the wheel also does under \
        Python 3.10, and its command under glibc 2.17"
        .into())
}

/// A new virtual environment. It sees the packages of the one that it is made from, of which wavetap is none.
struct Environment(PathBuf);

impl Environment {
    fn new(folder: PathBuf, base: &str) -> Self {
        let arguments = ["-m", "venv", "--without-pip", "--system-site-packages"];
        Command::new(python_interpreter(base)).args(arguments).arg(&folder).bytes();
        Command::new("cp").arg("-r").arg(workspace_root().join("examples")).arg(&folder).bytes();
        Self(folder)
    }

    fn program(&self, name: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.0.join("bin").join(name));
        command.current_dir(&self.0).env_remove("PYTHONPATH").env("TRITON_CACHE_DIR", self.0.join("triton"));
        command
    }

    fn check_command(&self) -> Result<()> {
        let mut run = self.program("wavetap");
        run.args(["run", "--gpu", "gfx942", "--timeout", "300"]).arg(hip_program("host")).args(["count", "3"]);
        expect("`run`", &run.text(), "ok\n")?;
        let mut debug = self.program("wavetap");
        debug.args(["debug", "--batch", "-ex", "break collatz", "-ex", "run"]).args(COLLATZ.split(' '));
        expect("`debug`", &debug.text(), "Breakpoint 1")
    }

    fn check_arrays(&self) -> Result<()> {
        expect("the example", &self.program("python").arg("examples/python/collatz.py").text(), "27 takes 111 steps")
    }

    fn check_triton(&self) -> Result<()> {
        fs::copy(workspace_root().join("bench/triton_kernels.py"), self.0.join("triton_kernels.py"))?;
        let test = "import triton_kernels\ndef test_matmul():\n    \
            product = triton_kernels.matmul(70, 50, 40)\n    product.launch()\n    product.check()\n";
        fs::write(self.0.join("test_matmul.py"), test)?;
        let arguments = ["-m", "pytest", "--wavetap-gpu", "gfx942", "--wavetap-check", "test_matmul.py"];
        expect("pytest", &self.program("python").args(arguments).text(), "1 passed")
    }
}

const COLLATZ: &str = "examples/collatz.hsaco --grid 1 --block 8 out:-:u32x8 u32:8";

/// The toolchain that has built the wheel has a whole glibc 2.17, whose loader can start a program.
fn check_oldest_glibc(environment: &Environment) -> Result<()> {
    let dynamic = Command::new("readelf").arg("--dynamic").arg(environment.0.join("bin/wavetap")).text();
    ensure!(!dynamic.contains("PATH"), "the executable looks for libraries where it was built:\n{dynamic}");
    let toolchain = python_interpreter("manylinux").with_file_name("..");
    let libraries = toolchain.join("x86_64-conda-linux-gnu/sysroot/lib64");
    // The second folder has a libgcc_s that is as old.
    let path = std::env::join_paths([&libraries, &toolchain.join("lib")])?;
    let mut launch = environment.program(libraries.join("ld-linux-x86-64.so.2"));
    launch.args([OsStr::new("--library-path"), &path]).args(["bin/wavetap", "check"]).args(COLLATZ.split(' '));
    expect("`check` under glibc 2.17", &launch.text(), "0\n1\n7\n2\n5\n8\n16\n3\n")
}

fn expect(what: &str, printed: &str, part: &str) -> Result<()> {
    ensure!(printed.contains(part), "{what} did not print {part:?}, but:\n{printed}");
    Ok(())
}
