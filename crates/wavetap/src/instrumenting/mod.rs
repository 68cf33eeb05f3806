//! The options with which `instrument`, `launch` and `run` rewrite code.

mod groups;
pub(crate) mod results;

use std::ffi::OsString;
use std::path::PathBuf;

use wavetap_rewrite::probe::Link;
use wavetap_tools::{Plan, Tool};

use crate::files::Files;
use groups::Groups;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Instrumenting")]
pub(crate) struct Instrumenting {
    /// A built-in tool: profile counts instructions and lanes; memtrace bytes, cache lines and bank conflicts
    #[arg(long, value_name = "NAME")]
    pub tool: Vec<Tool>,
    #[command(flatten)]
    pub groups: Groups,
    /// merge copies the probe into the code object; external calls it in its own, through a slot that the loader fills
    #[arg(long, value_name = "KIND", default_value_t, requires = "probe")]
    pub link: Link,
    /// Write what each site number stands for, as JSON lines
    #[arg(long, value_name = "FILE", requires = "probe")]
    pub sites: Option<PathBuf>,
    /// First pass each code object through this program or shell command, from standard input to standard output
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
            (self.groups.requests.clone(), self.link, self.sites.is_some());
        plan
    }

    /// Adds the files of the probes and of the rewriter, which can be a file or a shell command.
    pub fn add_inputs(&self, files: &mut Files) {
        files.read(self.groups.requests.iter().filter_map(|request| request.file.as_deref()));
        if let Some(rewriter) = &self.rewriter {
            files.read([rewriter]).run(rewriter.to_string_lossy().split_whitespace());
        }
    }
}
