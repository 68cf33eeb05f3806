//! The options with which `instrument`, `launch` and `run` rewrite code, and their use on one object after another.

mod groups;
pub(crate) mod results;
pub(crate) mod trace;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use wavetap_object::CodeObject;
use wavetap_output::OutputFile;
use wavetap_rewrite::Refusal;
use wavetap_rewrite::probe::{Link, Request};
use wavetap_tools::{Matches, Plan, Tool};

use crate::files::Files;
use crate::status::{self, Status};
use crate::terminal::escape;
use groups::Groups;

/// How many refused kernels a message names.
const LISTED: usize = 20;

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

    pub fn start(&self) -> Result<Instrumenter> {
        Ok(Instrumenter {
            inner: wavetap_tools::Instrumenter::new(self.plan())?,
            sites: self.sites.as_deref().map(|path| OutputFile::create_seekable(path, None)).transpose()?,
            matches: Vec::new(),
            refusals: Vec::new(),
        })
    }
}

/// Rewrites the objects of one input, and keeps what must be said at the end.
pub(crate) struct Instrumenter {
    inner: wavetap_tools::Instrumenter,
    sites: Option<OutputFile>,
    matches: Vec<Matches>,
    refusals: Vec<Refusal>,
}

pub(crate) struct Instrumented {
    pub bytes: Vec<u8>,
    /// The object to load first.
    pub provider: Option<Vec<u8>>,
}

impl Instrumenter {
    /// Fails if `object` is of a kind that cannot be rewritten, or a probe is not built for it.
    pub fn check_object(&self, object: &CodeObject) -> wavetap_rewrite::Result<()> {
        if self.inner.is_done_with(object).unwrap_or(false) {
            return Ok(());
        }
        wavetap_rewrite::Rewriter::check(object).and_then(|()| self.inner.probes().check_target(object.target()))
    }

    /// Rewrites the chosen kernels of `object`. There is no result if nothing changes.
    pub fn rewrite(
        &mut self,
        object: &CodeObject,
        is_chosen: impl FnMut(&str) -> bool,
    ) -> Result<Option<Instrumented>> {
        let passed = self.inner.run_external_rewriter(object)?;
        let object = passed.as_deref().map_or_else(|| Ok(object.clone()), CodeObject::parse)?;
        let mut done = self.inner.rewrite(&object, is_chosen)?;
        Matches::add_up(&mut self.matches, &done.matches);
        self.refusals.append(&mut done.refusals);
        self.sites.as_mut().map_or(Ok(()), |file| file.write_all(&done.sites))?;
        Ok(done.bytes.or(passed).map(|bytes| Instrumented { bytes, provider: done.provider }))
    }

    /// Fails if a point has matched nothing, or unless `skips_refused`, if a kernel could not get its probes. One that
    /// only the tools miss is no error, since their report names it.
    pub fn check(&self, skips_refused: bool) -> Result<()> {
        let requests = self.inner.probes().requests();
        check_matches(requests, &self.matches)?;
        let mut lines: Vec<_> = self.refusals.iter().map(|it| escape(&it.to_string()).into_owned()).collect();
        if skips_refused || requests.is_empty() {
            lines.iter().for_each(|line| status::note(format_args!("left unchanged: {line}")));
            return Ok(());
        }
        let is_unsupported = self.refusals.iter().all(|refusal| refusal.reason.is_unsupported());
        let status = if is_unsupported { Status::Unsupported } else { Status::BadInput };
        match lines.len() {
            0 => Ok(()),
            1 => Err(status.error(format!("cannot instrument {}", lines[0]))),
            count => {
                lines.truncate(LISTED);
                lines.extend((count > LISTED).then(|| format!("and {} more", count - LISTED)));
                Err(status.multiline_error(format!("cannot instrument {count} kernels:\n  {}", lines.join("\n  "))))
            }
        }
    }

    /// The file of sites, for the caller to commit.
    pub fn into_sites(self) -> Option<OutputFile> {
        self.sites
    }
}

/// Fails if a point of a probe has matched nothing.
pub(crate) fn check_matches(requests: &[Request], matches: &[Matches]) -> Result<()> {
    let points = requests.iter().flat_map(|request| request.points.iter().map(move |point| (request, point)));
    for ((request, point), &Matches { called, lacking, .. }) in points.zip(matches) {
        let (place, lack) = (format!("--at {point}"), "an operand or address that the arguments or the result of");
        match (called, lacking) {
            (0, 0) => anyhow::bail!("{place} matches nothing in the chosen kernels{}", groups::hint(point)),
            (0, _) => anyhow::bail!("the instructions {place} lack {lack} {} need", request.function),
            (_, 0) => {}
            _ => status::note(format_args!(
                "{lacking} instructions {place} get no call: they lack {lack} {} need",
                request.function
            )),
        }
    }
    Ok(())
}

pub(crate) fn classify(error: wavetap_rewrite::Error) -> anyhow::Error {
    if error.is_unsupported() { Status::Unsupported } else { Status::BadInput }.error(error)
}
