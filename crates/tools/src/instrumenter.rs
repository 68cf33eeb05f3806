//! Applies tools and probes to one code object after another.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use wavetap_object::CodeObject;
use wavetap_object::text::write_json;
use wavetap_rewrite::probe::{Link, Probes, Request};
use wavetap_rewrite::{Refusal, Rewriter};

use crate::manifest::Manifest;
use crate::placement::Placement;
use crate::report::NotCovered;
use crate::{Error, Result, Tool};

/// The instrumentation to apply to each code object. It is plain data, so that it can be sent to another process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Plan {
    /// The user's own rewriter: an executable file, or else a shell command. It reads a code object on its standard
    /// input, and writes the new one to its standard output.
    pub rewriter: Option<OsString>,
    /// The built-in tools.
    pub tools: BTreeSet<Tool>,
    /// The probes to call.
    pub probes: Vec<Request>,
    /// How the code of the probes is linked to the kernels that call it.
    pub link: Link,
    /// Whether [`Instrumented::sites`] is wanted.
    pub describes_sites: bool,
}

impl Plan {
    /// Whether it leaves every object as it is.
    pub fn is_empty(&self) -> bool {
        self.rewriter.is_none() && self.tools.is_empty() && self.probes.is_empty()
    }
}

/// Carries out a [`Plan`]. Probe sites get consecutive numbers across all the objects that it rewrites.
pub struct Instrumenter {
    plan: Plan,
    probes: Probes,
    next_site: u32,
}

/// The result of rewriting one object.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Instrumented {
    /// The new object, unless nothing has changed.
    pub bytes: Option<Vec<u8>>,
    /// The object that defines the external probes. It must be loaded first.
    pub provider: Option<Vec<u8>>,
    /// The chosen kernels that could not be instrumented, each with the reason. They are left unchanged.
    pub refusals: Vec<Refusal>,
    /// What each point of each probe has matched.
    pub matches: Vec<Matches>,
    /// A line of JSON for each site.
    pub sites: Vec<u8>,
}

/// The instructions that one point of a probe has matched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Matches {
    /// The number of instructions that get a call.
    pub called: usize,
    /// The number that get none, because they lack an operand or an address that the call would pass.
    pub lacking: usize,
}

impl Matches {
    /// Adds the matches in one more object to `totals`.
    pub fn add_up(totals: &mut Vec<Self>, more: &[Self]) {
        totals.resize(totals.len().max(more.len()), Self::default());
        for (total, more) in totals.iter_mut().zip(more) {
            *total = Self { called: total.called + more.called, lacking: total.lacking + more.lacking };
        }
    }
}

impl Instrumenter {
    /// Reads the files of the probes.
    pub fn new(plan: Plan) -> Result<Self> {
        Ok(Self { probes: Probes::open(plan.probes.clone(), plan.link)?, plan, next_site: 0 })
    }

    /// The probes, with their files.
    pub fn probes(&self) -> &Probes {
        &self.probes
    }

    /// Fails if `object` is of a kind that cannot be rewritten, or a probe is not built for it.
    pub fn check_object(&self, object: &CodeObject<'_>) -> wavetap_rewrite::Result<()> {
        if self.is_done_with(object).unwrap_or(false) {
            return Ok(());
        }
        Rewriter::check(object).and_then(|()| self.probes.check_target(object.target()))
    }

    /// Both steps: [`Instrumenter::run_external_rewriter`], and then [`Instrumenter::rewrite`].
    pub fn apply(&mut self, object: &CodeObject<'_>, is_chosen: impl FnMut(&str) -> bool) -> Result<Instrumented> {
        let passed = self.run_external_rewriter(object)?;
        let object = passed.as_deref().map_or_else(|| Ok(object.clone()), CodeObject::parse)?;
        let done = self.rewrite(&object, is_chosen)?;
        Ok(Instrumented { bytes: done.bytes.or(passed), ..done })
    }

    /// The first step: runs the plan's [rewriter](Plan::rewriter) on `object`. `None` if the plan has none, or if it
    /// changes nothing.
    pub fn run_external_rewriter(&self, object: &CodeObject<'_>) -> Result<Option<Vec<u8>>> {
        let Some(program) = &self.plan.rewriter else { return Ok(None) };
        let failed = |problem: String| Error::Rewriter { program: program.clone(), problem };
        let mut command =
            Command::new(if Path::new(program).is_file() { Path::new(".").join(program) } else { "sh".into() });
        if command.get_program() == "sh" {
            command.arg("-c").arg(program);
        }
        let mut run = || {
            // Unlike a pipe, a file needs no thread to fill it, and cannot raise SIGPIPE.
            let mut input = wavetap_output::private_file()?;
            input.write_all(object.bytes()).and_then(|()| input.rewind())?;
            command.stdin(input).stderr(Stdio::inherit()).output()
        };
        let output = run().map_err(|error| failed(format!("cannot be run: {error}")))?;
        if !output.status.success() {
            return Err(failed(format!("failed ({})", output.status)));
        }
        match CodeObject::parse(&output.stdout).map(|new| new.chip()) {
            Ok(chip) if chip == object.chip() => Ok(Some(output.stdout).filter(|new| new != object.bytes())),
            Ok(chip) => Err(failed(format!("wrote code for {chip}, but was given code for {}", object.chip()))),
            Err(error) => Err(failed(format!("did not write a code object to its standard output: {error}"))),
        }
    }

    /// Whether [`Instrumenter::rewrite`] has nothing to add to `object`.
    pub fn is_done_with(&self, object: &CodeObject<'_>) -> Result<bool> {
        let tools = &self.plan.tools;
        let has_tools =
            || Ok(tools.is_empty() || Manifest::find(object)?.is_some_and(|it| it.tools.is_superset(tools)));
        if self.plan.probes.is_empty() { has_tools() } else { Ok(false) }
    }

    /// The reason why no kernel of `object` can be rewritten, if it lies in the object rather than in the plan: the
    /// object is of an unsupported kind, or does not define a probe that should come from the program itself.
    pub fn obstacle(&self, object: &CodeObject<'_>) -> Result<Option<wavetap_rewrite::Error>> {
        if self.is_done_with(object)? {
            return Ok(None);
        }
        let mut own_probes = self.plan.probes.iter().filter(|probe| probe.file.is_none());
        let find = |probe: &Request| Rewriter::new(object, |_| false)?.add_own_probe(&probe.function).map(drop);
        Ok(Rewriter::check(object).and_then(|()| own_probes.try_for_each(find)).err())
    }

    /// The code objects of probes that would be merged into `object`.
    pub fn merged_objects(&self, object: &CodeObject<'_>) -> Result<Vec<Vec<u8>>> {
        let requests = (0..self.plan.probes.len()).filter(|_| self.plan.link == Link::Merge);
        let entries = requests.filter_map(|request| self.probes.entry(request, object.target()).transpose());
        entries.map(|entry| Ok(entry?.code_object()?.bytes().to_vec())).collect()
    }

    /// The second step: puts the tools and the probes into the kernels whose mangled names `is_chosen` accepts.
    pub fn rewrite(&mut self, object: &CodeObject<'_>, is_chosen: impl FnMut(&str) -> bool) -> Result<Instrumented> {
        self.rewrite_sharing(object, is_chosen, &[])
    }

    /// Like [`Instrumenter::rewrite`], for when the [`Instrumenter::merged_objects`] are already loaded. `loaded` has
    /// the load bias and the bytes of each. The probes in the result use the variables of those objects, not copies of
    /// their own.
    pub fn rewrite_sharing(
        &mut self,
        object: &CodeObject<'_>,
        is_chosen: impl FnMut(&str) -> bool,
        loaded: &[(u64, Vec<u8>)],
    ) -> Result<Instrumented> {
        if self.is_done_with(object)? {
            return Ok(Instrumented::default());
        }
        let mut rewriter = Rewriter::new(object, is_chosen)?;
        for (bias, probe) in loaded {
            rewriter.share_variables(&CodeObject::parse(probe)?, *bias);
        }
        let has_probes = !self.plan.probes.is_empty();
        let calls = has_probes.then(|| self.probes.plan(&mut rewriter, self.next_site)).transpose()?;
        let has_tools = !self.plan.tools.is_empty();
        let placement = has_tools.then(|| Placement::new(object, &mut rewriter, &self.plan.tools)).transpose()?;
        let mut rewritten = rewriter.rewrite(|site| {
            placement.as_ref().map_or(Ok(()), |placement| placement.insert(site))?;
            calls.as_ref().map_or(Ok(()), |calls| calls.insert(site))
        })?;

        let mut done = Instrumented { refusals: rewritten.take_refusals(), ..Instrumented::default() };
        if let Some(calls) = &calls {
            done.matches = calls.matches().map(|(_, _, called, lacking)| Matches { called, lacking }).collect();
        }
        if rewritten.changed_kernels() == 0 && !has_tools {
            return Ok(done);
        }
        if let Some(calls) = calls {
            let lines = self.plan.describes_sites.then(|| object.debug_info()).transpose()?;
            for site in lines.iter().flat_map(|lines| calls.sites(lines)) {
                write_json(&mut done.sites, &site?).expect("a site holds only numbers and text");
                done.sites.push(b'\n');
            }
            self.next_site += calls.site_count();
            rewritten.add_note(calls.note());
        }
        if let Some(Placement { mut manifest, .. }) = placement {
            manifest.not_covered = done.refusals.iter().map(|it| NotCovered::new(&it.kernel, &it.reason)).collect();
            manifest.attach(&mut rewritten);
        }
        done.provider = rewritten.provider()?;
        done.bytes = Some(rewritten.finish()?);
        Ok(done)
    }
}
