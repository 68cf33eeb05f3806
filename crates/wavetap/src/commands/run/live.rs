//! The options of `run` that instrument the program, and what becomes of their results.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use wavetap_launch::{Assignment, Dump, Output};
use wavetap_object::demangle;
use wavetap_preload::{Buffer, Collected, Collector, Instrumentation, OutputName, Setting, Verdict};
use wavetap_tools::{Channel, Instrumenter};

use super::output_name;
use crate::commands::report::save;
use crate::instrumenting::results::{self, Results};
use crate::instrumenting::{Instrumenting, check_matches, trace};
use crate::output::{self, OutputFile};
use crate::status::{self, Status};

#[derive(clap::Args)]
#[command(next_help_heading = "Instrumenting")]
pub(super) struct Live {
    /// Rewrite only this kernel: an exact mangled or demangled name, or else a glob or a part of the demangled name
    #[arg(short, long, value_name = "NAME")]
    kernel: Option<String>,
    #[command(flatten)]
    instrumenting: Instrumenting,
    #[command(flatten)]
    results: Results,
    /// Set a device variable of the program or of a probe, when its code is loaded
    #[arg(long, value_name = "SYMBOL:ARG")]
    set: Vec<Assignment>,
    /// Save a device variable as it is at the end; FILE - prints it
    #[arg(long, value_name = "SYMBOL:FILE[:TYPE]")]
    dump: Vec<Dump>,
    /// Write a JSON line for each dispatch, as it is submitted
    #[arg(long, value_name = "FILE")]
    dispatches: Option<PathBuf>,
    /// Keep each code object that is loaded, rewritten ones too
    #[arg(long, value_name = "DIR")]
    save_objects: Option<PathBuf>,
}

/// Something that the program's processes bring back.
enum Wanted<'a> {
    Buffer(Output),
    Variable(&'a Dump),
}

/// The tools, while the program runs.
pub(super) struct Attached<'a> {
    options: &'a Live,
    collector: Collector,
    wanted: Vec<Wanted<'a>>,
    report: Option<OutputName>,
}

impl Live {
    /// Whether any option needs the tools inside the program.
    pub fn is_wanted(&self) -> bool {
        let files = [&self.results.report, &self.results.trace, &self.dispatches, &self.save_objects];
        self.instrumenting.is_wanted()
            || files.iter().any(|file| file.is_some())
            || self.set.len() + self.dump.len() > 0
    }

    /// Checks all that can be checked before the program starts, and sets its environment.
    pub fn attach(&self, program: &mut Command, library: &Path, stats: Option<&Path>) -> Result<Attached<'_>> {
        if self.kernel.is_some() && !self.instrumenting.is_wanted() {
            return Err(
                Status::Usage.error("--kernel chooses what to rewrite, so it needs --tool, --probe or --rewriter")
            );
        }
        let read = [Path::new(program.get_program())].into_iter().chain(self.instrumenting.inputs());
        let written = [&self.results.report, &self.results.trace, &self.instrumenting.sites, &self.dispatches];
        let written = written.into_iter().filter_map(Option::as_deref).chain(self.dump.iter().map(Dump::file));
        output::protect(read, written.chain(stats))?;

        let mut orders = Instrumentation::default();
        orders.plan = self.instrumenting.plan();
        Instrumenter::new(orders.plan.clone())?;
        // The program may change its directory before it loads any code.
        let rewriter = orders.plan.rewriter.as_mut().filter(|program| Path::new(program).is_file());
        rewriter.into_iter().try_for_each(|path| std::path::absolute(&path).map(|whole| *path = whole.into()))?;
        for file in orders.plan.probes.iter_mut().filter_map(|probe| probe.file.as_mut()).filter(|file| file.exists()) {
            *file = std::path::absolute(&file)?;
        }
        (orders.kernel, orders.trace_buffer) = (self.kernel.clone(), self.results.trace_buffer);
        orders.report = self.results.report.as_deref().map(output_name).transpose()?;
        orders.trace = self.results.trace.as_deref().map(stream_name).transpose()?;
        orders.sites = self.instrumenting.sites.as_deref().map(stream_name).transpose()?;
        orders.dispatches = self.dispatches.as_deref().map(stream_name).transpose()?;
        orders.save_objects = self.save_objects.as_deref().map(directory_name).transpose()?;
        let wanted = self.order_variables(&mut orders)?;

        let report = orders.report.clone();
        let collector = Collector::attach(program, library, orders).context("cannot use a temporary directory")?;
        Ok(Attached { options: self, collector, wanted, report })
    }

    fn order_variables(&self, orders: &mut Instrumentation) -> Result<Vec<Wanted<'_>>> {
        let mut wanted = Vec::new();
        let mut want = |path: &Path, what| {
            orders.outputs.push(output_name(path)?);
            wanted.push(what);
            anyhow::Ok(wanted.len() - 1)
        };
        for assignment in &self.set {
            let (value, mut buffers) = (assignment.value()?, Vec::new());
            for pointee in value.buffers {
                let mut want =
                    |result: Output| want(result.path().unwrap_or("-".as_ref()), Wanted::Buffer(result.clone()));
                let output = pointee.result.map(&mut want).transpose()?;
                buffers.push(Buffer {
                    offset: pointee.offset,
                    size: pointee.size as usize,
                    data: pointee.data,
                    output,
                });
            }
            let symbol = assignment.symbol().to_owned();
            orders.settings.push(Setting { symbol, bytes: value.bytes, buffers, may_fill: value.may_fill });
        }
        for dump in &self.dump {
            orders.dumps.push((dump.symbol().to_owned(), want(dump.file(), Wanted::Variable(dump))?));
        }
        Ok(wanted)
    }

    /// Fails if a name or a point has matched nothing in the whole run.
    fn check_found(&self, collected: &Collected) -> Result<()> {
        match &self.kernel {
            _ if collected.chosen_objects > 0 || !self.instrumenting.is_wanted() => {}
            Some(name) => {
                bail!("no kernel that the program loaded matches {name}; --dispatches - lists those that run")
            }
            None => status::note("the program loaded no GPU code"),
        }
        let probes = &self.instrumenting.groups.requests;
        let has_no_caller = !probes.is_empty() && collected.chosen_objects > 0 && collected.matches.is_empty();
        ensure!(!has_no_caller, "none of the chosen kernels could be given the probes");
        check_matches(probes, &collected.matches)?;
        for name in self.set.iter().map(Assignment::symbol).chain(self.dump.iter().map(Dump::symbol)) {
            ensure!(
                collected.variables.contains(name),
                "no device variable is named {name} in the code that was loaded"
            );
        }
        ensure!(self.results.trace.is_none() || collected.variables.contains(Channel::VARIABLE), trace::NO_CHANNEL);
        Ok(())
    }
}

impl Attached<'_> {
    /// Saves and prints the results. `cut_short` says why the program did not do all its work, if it did not.
    pub fn finish(self, pid: u32, cut_short: Option<String>) -> Result<()> {
        let Self { options, collector, wanted, report: report_name } = self;
        let mut collected = collector.collect().context("cannot read what the tools have collected")?;
        // One result that cannot be saved must not cost the others.
        let mut outcomes = Vec::new();
        for ((index, path), copies) in &collected.outputs {
            outcomes.push(deliver_output(&wanted[*index], path, copies));
        }

        if collected.reports.is_empty() && !options.instrumenting.tool.is_empty() {
            collected.reports.entry(report_name.map(|name| name.expand(pid)).transpose()?).or_default();
        }
        let mut has_report = false;
        for (path, report) in &mut collected.reports {
            report.tools.extend(&options.instrumenting.tool);
            if report.tools.is_empty() {
                // With no tool at all, every kernel that ran would be listed. Only those that lack their probes matter.
                let gaps = report.not_covered.iter().filter(|gap| gap.dispatches.is_none());
                gaps.for_each(|it| status::note(format_args!("not covered: {}: {}", demangle(&it.kernel), it.reason)));
                let has_results = !wanted.is_empty() || options.results.trace.is_some();
                let reasons = report.partial_because.iter().filter(|_| has_results);
                reasons.for_each(|reason| status::note(format_args!("the results may be partial: {reason}")));
            } else {
                report.partial_because.splice(..0, cut_short.clone());
                outcomes.push(results::deliver(report, path.as_deref()));
                has_report = true;
            }
        }
        outcomes.into_iter().collect::<Result<()>>()?;

        match collected.verdict {
            Some(Verdict::Unsupported) => Err(Status::Unsupported.error("the tools have failed, as said above")),
            Some(_) => bail!("the tools have failed, as said above"),
            None if options.results.report.is_some() && !has_report => Err(Status::Usage.error(results::NO_TOOL)),
            None => options.check_found(&collected),
        }
    }
}

fn deliver_output(wanted: &Wanted, path: &Path, copies: &[Vec<u8>]) -> Result<()> {
    let output = match wanted {
        Wanted::Buffer(output) => output.clone(),
        Wanted::Variable(dump) => {
            if copies.len() > 1 {
                let (count, symbol) = (copies.len(), dump.symbol());
                status::note(format_args!(
                    "{symbol} was loaded {count} times; the copies follow each other, by GPU and then by loading"
                ));
            }
            dump.output(copies.first().cloned().unwrap_or_default())?
        }
    };
    let output = output.with_copies(path, copies);
    save(path, |out| if output.path().is_some() { output.write_to(out) } else { write!(out, "{output}") })
}

/// The name of a file that processes append to. It must not keep what an earlier run wrote, even if none of them comes.
fn stream_name(path: &Path) -> Result<OutputName> {
    let name = output_name(path)?;
    if let Some(path) =
        name.fixed().filter(|path| path != "-" && !path.starts_with("/dev") && (path.is_file() || !path.exists()))
    {
        OutputFile::create(&path)?.commit(&[])?;
    }
    Ok(name)
}

fn directory_name(path: &Path) -> Result<OutputName> {
    let name = super::parse_name(path)?;
    if let Some(path) = name.fixed() {
        std::fs::create_dir_all(&path).with_context(|| format!("cannot make the directory {}", path.display()))?;
    }
    Ok(name)
}
