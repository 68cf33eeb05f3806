//! The options with which `instrument`, `launch` and `run` rewrite code, and their use on one object after another.

mod groups;

use std::path::{Path, PathBuf};

use anyhow::Result;
use wavetap_object::CodeObject;
use wavetap_rewrite::probe::{Link, Probes};
use wavetap_rewrite::{Refusal, Rewriter};

use crate::output::{self, OutputFile};
use crate::status::{self, Status};
use groups::Groups;

/// How many refused kernels a message names.
const LISTED: usize = 20;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Instrumenting")]
pub(crate) struct Instrumenting {
    #[command(flatten)]
    pub groups: Groups,
    /// merge copies the probe into the code object; external calls it in its own, through a slot that the loader fills
    #[arg(long, value_name = "KIND", default_value_t, requires = "probe")]
    pub link: Link,
    /// Write what each site number stands for, as JSON lines
    #[arg(long, value_name = "FILE", requires = "probe")]
    pub sites: Option<PathBuf>,
}

impl Instrumenting {
    /// Whether the options ask for any rewriting.
    pub fn is_wanted(&self) -> bool {
        !self.groups.requests.is_empty()
    }

    /// The files that the options read.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.groups.requests.iter().filter_map(|request| request.file.as_deref())
    }

    pub fn start(&self) -> Result<Instrumenter> {
        let probes = Probes::open(self.groups.requests.clone(), self.link).map_err(classify)?;
        Ok(Instrumenter {
            matches: vec![(0, 0); probes.requests().iter().map(|request| request.points.len()).sum()],
            probes,
            sites: self.sites.as_deref().map(OutputFile::create).transpose()?,
            next_site: 0,
            refusals: Vec::new(),
        })
    }
}

/// Rewrites the objects of one input. Their sites are numbered through.
pub(crate) struct Instrumenter {
    pub probes: Probes,
    sites: Option<OutputFile>,
    next_site: u32,
    /// For each point of each probe, the instructions that get a call and those that lack something for it.
    matches: Vec<(usize, usize)>,
    refusals: Vec<Refusal>,
}

pub(crate) struct Instrumented {
    pub bytes: Vec<u8>,
    /// The object to load first.
    pub provider: Option<Vec<u8>>,
}

impl Instrumenter {
    /// Rewrites the chosen kernels of `object`. There is no result if none of them changes.
    pub fn rewrite(
        &mut self,
        object: &CodeObject,
        is_chosen: impl FnMut(&str) -> bool,
    ) -> Result<Option<Instrumented>> {
        let mut rewriter = Rewriter::new(object, is_chosen).map_err(classify)?;
        let plan = self.probes.plan(&mut rewriter, self.next_site).map_err(classify)?;
        let mut rewritten = rewriter.rewrite(|site| plan.insert(site)).map_err(classify)?;
        for (total, (_, _, called, lacking)) in self.matches.iter_mut().zip(plan.matches()) {
            *total = (total.0 + called, total.1 + lacking);
        }
        self.refusals.append(&mut rewritten.take_refusals());
        if rewritten.changed_kernels() == 0 {
            return Ok(None);
        }
        if let Some(file) = &mut self.sites {
            let lines = object.debug_info()?;
            plan.sites(&lines).try_for_each(|site| anyhow::Ok(output::json_line(file, &site?)?))?;
        }
        self.next_site += plan.site_count();
        rewritten.add_note(plan.note());
        let provider = rewritten.provider().map_err(classify)?;
        Ok(Some(Instrumented { bytes: rewritten.finish().map_err(classify)?, provider }))
    }

    /// Fails if a point has matched nothing, or unless `skips_refused`, if a kernel could not be rewritten.
    pub fn check(&self, skips_refused: bool) -> Result<()> {
        let points =
            self.probes.requests().iter().flat_map(|request| request.points.iter().map(move |it| (request, it)));
        for ((request, point), &(called, lacking)) in points.zip(&self.matches) {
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
        let mut lines: Vec<_> = self.refusals.iter().map(Refusal::to_string).collect();
        if skips_refused {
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
                Err(status.error(format!("cannot instrument {count} kernels:\n  {}", lines.join("\n  "))))
            }
        }
    }

    /// Gives the file of sites its name.
    pub fn commit(self) -> Result<()> {
        self.sites.map_or(Ok(()), |file| file.commit(&[]))
    }
}

pub(crate) fn classify(error: wavetap_rewrite::Error) -> anyhow::Error {
    if error.is_unsupported() { Status::Unsupported } else { Status::BadInput }.error(error)
}
