//! Checks `wavetap dap` on both back ends: under a real editor, and request by request.

mod client;
mod emacs;
mod requests;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use self::client::Client;
use super::Depth;
use crate::rocm;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Backend {
    Emulator,
    Dbgapi,
}

/// The program `xtask/rocm/edited.hip`, and the GPU and back end with which it is debugged.
struct Fixture {
    wavetap: PathBuf,
    program: PathBuf,
    gpu: &'static str,
    backend: Backend,
}

impl Fixture {
    fn source(&self) -> PathBuf {
        self.program.with_file_name("edited.hip")
    }

    /// The number of the line that ends in a comment with this name.
    fn line(&self, name: &str) -> u32 {
        let source = fs::read_to_string(self.source()).expect("the source lies beside the program");
        1 + source.lines().position(|line| line.ends_with(&format!("// {name}"))).expect("the line is named") as u32
    }

    fn environment(&self) -> Option<(&str, &Path)> {
        (self.backend == Backend::Dbgapi).then(|| ("ROCM_PATH", rocm::dbgapi()))
    }

    fn client(&self) -> Client {
        let mut command = Command::new(&self.wavetap);
        command.arg("dap").envs(self.environment());
        Client::new(command)
    }
}

type Script = fn(&Fixture);

const FOR_BOTH: [Script; 6] =
    [emacs::check, requests::variables, requests::stepping, requests::console, requests::crash, requests::pause];
const FOR_PROGRAMS: [Script; 2] = [requests::requests_while_running, requests::attach];

/// The sample uses only one chip for each back end, because nothing in the adapter depends on the chip.
pub fn check(depth: Depth) -> Result<String> {
    let program = rocm::hipcc("edited").flags(["-O0", "--offload-arch=gfx90a,gfx1100"]).path();
    let sample = [("gfx1100", Backend::Emulator), ("gfx90a", Backend::Dbgapi)];
    let rest = [("gfx90a", Backend::Emulator), ("gfx1100", Backend::Dbgapi)];
    let (mut scripts, mut in_emacs) = (0, 0);
    for (gpu, backend) in sample.into_iter().chain(rest.into_iter().filter(|_| depth == Depth::Full)) {
        let fixture = Fixture { wavetap: depth.wavetap().get_program().into(), program: program.clone(), gpu, backend };
        let more = FOR_PROGRAMS.iter().filter(|_| backend == Backend::Dbgapi);
        for script in FOR_BOTH.iter().chain(more) {
            script(&fixture);
            scripts += 1;
        }
        in_emacs += 1;
    }
    Ok(format!("{scripts} scripts, {in_emacs} of them in Emacs"))
}
