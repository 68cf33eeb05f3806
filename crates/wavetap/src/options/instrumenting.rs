//! The options with which `instrument`, `launch` and `run` rewrite code.

use std::ffi::OsString;
use std::path::PathBuf;

use wavetap_rewrite::probe::Link;
use wavetap_tools::{Plan, Tool};

use super::probes::Probes;
use crate::files::Files;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Instrumenting")]
pub(crate) struct Instrumenting {
    /// Add a built-in tool: profile counts instructions and active lanes, and memtrace counts bytes, cache lines and
    /// LDS bank conflicts
    #[arg(long, value_name = "NAME")]
    pub tool: Vec<Tool>,
    #[command(flatten)]
    probes: Probes,
    /// How probes are linked: merge copies them into the code object, and external leaves them in a code object of
    /// their own, which is loaded first
    #[arg(long, value_name = "KIND", default_value_t, requires = "probe")]
    pub link: Link,
    /// Write the instruction and source line behind each number that `--arg site` passes, as JSON lines
    #[arg(long, value_name = "FILE", requires = "probe")]
    pub sites: Option<PathBuf>,
    /// First filter each code object through your own program or shell command, from standard input to standard output
    #[arg(long, value_name = "PROGRAM")]
    pub rewriter: Option<OsString>,
}

impl Instrumenting {
    /// Whether the options ask for any rewriting.
    pub fn is_wanted(&self) -> bool {
        !self.plan().is_empty()
    }

    pub fn plan(&self) -> Plan {
        let mut plan = Plan::default();
        (plan.rewriter, plan.tools) = (self.rewriter.clone(), self.tool.iter().copied().collect());
        (plan.probes, plan.link, plan.describes_sites) =
            (self.probes.requests.clone(), self.link, self.sites.is_some());
        plan
    }

    /// Adds the files of the probes and of the rewriter, which can be a file or a shell command.
    pub fn add_inputs(&self, files: &mut Files) {
        files.read(self.probes.requests.iter().filter_map(|request| request.file.as_deref()));
        if let Some(rewriter) = &self.rewriter {
            files.read([rewriter]).run(rewriter.to_string_lossy().split_whitespace());
        }
    }
}
