//! AMD's real stack, as `scripts/rocm-stack` installs it, and the programs of `xtask/rocm` built against it.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use wavetap_testkit::{Compile, Run, workspace_root};

/// The GPUs that the programs have code for.
pub const TARGETS: [&str; 3] = ["gfx90a", "gfx942", "gfx1100"];

fn install(arguments: &[&str]) -> PathBuf {
    Command::new(workspace_root().join("scripts/rocm-stack")).args(arguments).text().trim_end().into()
}

/// The directory in which ROCr and HIP 6.3 are installed. It holds `conda/lib`, `conda/include` and `bin/hipcc`.
pub fn stack() -> &'static Path {
    static STACK: LazyLock<PathBuf> = LazyLock::new(|| install(&[]));
    &STACK
}

/// The bitcode of ROCm's math and OpenCL functions.
pub fn device_libraries() -> PathBuf {
    stack().join("conda/lib/amdgcn/bitcode")
}

/// The conda environment with PoCL and OpenBLAS.
pub fn peers() -> &'static Path {
    static PEERS: LazyLock<PathBuf> = LazyLock::new(|| install(&["peers"]).join("peers"));
    &PEERS
}

/// Upstream GDB, with the AMD GPU target.
pub fn gdb() -> &'static Path {
    static GDB: LazyLock<PathBuf> = LazyLock::new(|| install(&["gdb"]).join("bin/amdgpu-gdb"));
    &GDB
}

/// GDB in batch mode under `wavetap run`, with these commands. The caller may add the program.
///
/// Without `chip`, the GPU is one that the program has code for. The time limit turns a hang into a failure.
pub fn gdb_command(mut wavetap: Command, chip: Option<&str>, commands: &[&str]) -> Command {
    wavetap.args(["run", "--timeout", "300"]).args(chip.into_iter().flat_map(|chip| ["--gpu", chip]));
    wavetap.arg("--").arg(gdb()).args(["-batch", "-nx"]);
    let settings = ["set breakpoint pending on", "set print thread-events off", "set width 0"];
    wavetap.args(settings.iter().chain(commands).flat_map(|command| ["-ex", command]));
    wavetap
}

/// Expects `parts` in `text`, in this order.
pub fn in_order(text: &str, parts: &[&str]) -> Result<()> {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).with_context(|| format!("{part:?} is missing from its place in\n{text}"))?.1;
    }
    Ok(())
}

pub fn source(name: &str) -> PathBuf {
    workspace_root().join("xtask/rocm").join(name)
}

/// What `ROCM_PATH` must be for the debugger to find amd-dbgapi.
pub fn dbgapi() -> &'static Path {
    static ROCM: LazyLock<PathBuf> = LazyLock::new(|| install(&["dbgapi"]).join("conda"));
    &ROCM
}

/// A release of ROCm that the HIP programs run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// 6.3, from [`stack`].
    Rocm6,
    /// 7.2, from [`PinnedTree::rocm7`].
    Rocm7,
}

impl Release {
    pub const ALL: [Self; 2] = [Self::Rocm6, Self::Rocm7];

    /// The GPUs that its programs have code for.
    pub fn targets(self) -> [&'static str; 3] {
        match self {
            Self::Rocm6 => TARGETS,
            Self::Rocm7 => ["gfx950", "gfx1151", "gfx1201"],
        }
    }

    /// The compilation of `xtask/rocm/NAME.hip`.
    pub fn hipcc(self, name: &str) -> Compile {
        let compiler = match self {
            Self::Rocm6 => stack().join("bin/hipcc"),
            Self::Rocm7 => PinnedTree::rocm7().prefix.join("bin/hipcc7"),
        };
        let with_header = |compile: Compile, name| {
            compile.with_file(name, std::fs::read(source(name)).expect("the header is in the checkout"))
        };
        let compile = Compile::file(source(&format!("{name}.hip")));
        let compile = ["check.h", "mapped.h"].into_iter().fold(compile, with_header);
        compile.compiler(&compiler.to_string_lossy()).flags(["-O2", "-g"])
    }

    /// The flag for all its [targets](Self::targets).
    pub fn offload_flag(self) -> String {
        format!("--offload-arch={}", self.targets().join(","))
    }

    /// `xtask/rocm/NAME.hip` as a program.
    pub fn program(self, name: &str) -> PathBuf {
        self.hipcc(name).flags([self.offload_flag()]).path()
    }

    /// Makes a command, which has no arguments yet, run where this release's programs can.
    pub fn enter(self, command: Command) -> Command {
        if self == Self::Rocm7 { PinnedTree::rocm7().command(command.get_program()) } else { command }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Self::Rocm7 { "ROCm 7.2" } else { "ROCm 6.3" })
    }
}

/// Standard error, [without ROCr's debug output](without_debug_output).
pub fn messages(output: &Output) -> String {
    without_debug_output(&output.stderr)
}

/// Leaves out what ROCr 7 says about its own workings when it is built with assertions, as Debian's is.
pub fn without_debug_output(printed: &[u8]) -> String {
    let start_of_debug_output =
        |line: &str| line.find("HSA exception: ").or(line.find("Warning: Resource leak detected"));
    let text = String::from_utf8_lossy(printed);
    text.split_inclusive('\n').map(|line| &line[..start_of_debug_output(line).unwrap_or(line.len())]).collect()
}

/// Checks that the command succeeds, prints exactly `expected`, and has no [`messages`].
pub fn expect_output(command: &mut Command, expected: &str) -> Result<()> {
    let output = command.outcome();
    let passed = output.status.success() && output.stdout == expected.as_bytes() && messages(&output).is_empty();
    ensure!(passed, "{command:?} should print {expected:?}: {output:#?}");
    Ok(())
}

/// Checks that standard error contains `parts`, in this order.
pub fn expect_messages(output: &Output, parts: &[&str]) -> Result<()> {
    in_order(&messages(output), parts).context(output.status)
}

/// [`Release::hipcc`] of ROCm 6, on which most checks run.
pub fn hipcc(name: &str) -> Compile {
    Release::Rocm6.hipcc(name)
}

/// The same for [`Release::program`].
pub fn hip_program(name: &str) -> PathBuf {
    Release::Rocm6.program(name)
}

pub fn hip_program_for(name: &str, targets: &str) -> PathBuf {
    hipcc(name).flags([format!("--offload-arch={targets}")]).path()
}

/// `xtask/rocm/NAME.c` as a program that needs no ROCm. It runs in [`PinnedTree::rocm7`], which has the driver's
/// headers.
pub fn driver_program(name: &str) -> PathBuf {
    let compiler = PinnedTree::rocm7().prefix.join("bin/clang7");
    Compile::file(source(&format!("{name}.c"))).compiler(&compiler.to_string_lossy()).flags(["-std=gnu23"]).path()
}

/// The number of the line of `faults.hip` that a comment marks with this kernel's name.
pub fn line_marked(kernel: &str) -> Result<usize> {
    let text = std::fs::read_to_string(source("faults.hip"))?;
    let index = text.lines().position(|line| line.ends_with(&format!("// {kernel}")));
    index.map(|index| index + 1).ok_or_else(|| anyhow::anyhow!("no line of faults.hip is marked with {kernel}"))
}

/// A code object whose kernel `scale` multiplies by `factor`.
pub fn module(target: &str, factor: u32) -> PathBuf {
    hipcc("module").gpu(target).flags([format!("-DFACTOR={factor}")]).path()
}

/// `xtask/rocm/hsa.c` as a program. It writes AQL packets by hand.
pub fn hsa_program() -> PathBuf {
    with_rocr("hsa.c")
}

/// Puts `loader.c` into `folder` as `loader`, with the two builds of `loaded.c` that it reads. `header` is `wavetap.h`.
pub fn install_loader(folder: &Path, target: &str, header: &str) -> Result<()> {
    for (name, factor) in [("module", "-DFACTOR=3"), ("other", "-DFACTOR=5")] {
        let code = Compile::file(source("loaded.c")).with_file("wavetap.h", header).gpu(target);
        std::fs::copy(code.flags(["-O2", "-g", factor]).path(), folder.join(name))?;
    }
    Ok(std::fs::copy(with_rocr("loader.c"), folder.join("loader")).map(drop)?)
}

/// Puts `retention.c` into `folder` as `retention`, with a build of `loaded.c` that has so many bytes of padding.
pub fn install_retention(folder: &Path, target: &str, header: &str, padding: u64) -> Result<()> {
    let code = Compile::file(source("loaded.c")).with_file("wavetap.h", header).gpu(target);
    let code = code.flags(["-O2", "-g", "-DFACTOR=3", &format!("-DPADDING=\"{padding}\"")]);
    std::fs::copy(code.path(), folder.join("large"))?;
    Ok(std::fs::copy(with_rocr("retention.c"), folder.join("retention")).map(drop)?)
}

fn with_rocr(name: &str) -> PathBuf {
    let header = std::fs::read(source("rocr.h")).expect("the header is in the checkout");
    let compile = with_conda(Compile::file(source(name)).with_file("rocr.h", header), &stack().join("conda"));
    compile.flags(["-std=gnu23", "-lhsa-runtime64"]).path()
}

/// Lets a host program use the headers and libraries of a conda environment.
pub fn with_conda(compile: Compile, environment: &Path) -> Compile {
    let conda = environment.display();
    compile.flags([format!("-idirafter{conda}/include"), format!("-L{conda}/lib"), format!("-Wl,-rpath,{conda}/lib")])
}

/// A `wavetap debug` command, with `ROCM_PATH` set so that it finds the real amd-dbgapi.
pub fn debug_command(mut wavetap: Command) -> Command {
    wavetap.arg("debug").env("ROCM_PATH", dbgapi());
    wavetap
}

/// The packages of a lock file in `scripts/`, in a tree that has its own C library.
#[derive(Clone)]
pub struct PinnedTree {
    prefix: PathBuf,
    name: &'static str,
}

impl PinnedTree {
    /// ROCm 7 with rocBLAS.
    pub fn rocm7() -> Self {
        static TREE: LazyLock<PinnedTree> = LazyLock::new(|| PinnedTree::install("rocm7"));
        TREE.clone()
    }

    /// The same tree, with ROCm's other libraries and the Python frameworks.
    pub fn frameworks() -> Self {
        install(&["frameworks"]);
        Self::rocm7()
    }

    /// llama.cpp with its HIP back end.
    pub fn llama() -> Self {
        Self::install("llama")
    }

    fn install(name: &'static str) -> Self {
        Self { prefix: install(&[name]), name }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.prefix.join(self.name).join(path)
    }

    /// A command that runs `program` with the tree as its `/usr`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(self.prefix.join(format!("bin/in-{}", self.name)));
        command.arg(program);
        command
    }
}

/// The small language model for llama.cpp, with weights of type `f16` or `q4_0`.
pub fn model(weights: &str) -> PathBuf {
    install(&["llama"]).join(format!("models/{weights}.gguf"))
}

/// Builds a C++ file of the workspace against rocBLAS, into `folder`. The program runs only in [`PinnedTree::rocm7`].
pub fn rocblas_program(source: &str, folder: &Path) -> PathBuf {
    let source = workspace_root().join(source);
    let program = folder.join(source.file_stem().expect("a source file has a name"));
    let mut compile = PinnedTree::rocm7().command("clang++-22");
    compile.arg(source).arg("-o").arg(&program).args(["-O2", "-std=c++20", "-Wall", "-Werror"]);
    compile.args(["-D__HIP_PLATFORM_AMD__", "-lrocblas", "-lamdhip64"]).bytes();
    program
}

/// Debian 13's packages, with their own C library, ROCr 6.1 and HIP 5.7.
pub struct Debian(PathBuf);

impl Debian {
    pub fn with(package: &str) -> Self {
        Self::with_all(&[package])
    }

    /// Several packages in one tree, so that they can satisfy each other's dependencies.
    pub fn with_all(packages: &[&str]) -> Self {
        Self(install(&[&["debian"], packages].concat()).join("debian13"))
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.join(path)
    }

    /// The command line that runs `program`. Libraries in `first` take the place of Debian's.
    pub fn command_line(&self, program: &Path, first: Option<&Path>) -> [PathBuf; 4] {
        let libraries = self.path("usr/lib/x86_64-linux-gnu");
        let search =
            std::env::join_paths(first.into_iter().chain([&*libraries])).expect("the cache's path has no colon");
        [libraries.join("ld-linux-x86-64.so.2"), "--library-path".into(), search.into(), program.into()]
    }
}
