//! The options of `run` that instrument the program, and what becomes of their results.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};
use wavetap_object::demangle;
use wavetap_output::{HeldSignals, Inputs, temporary_root};
use wavetap_preload::{Buffer, Collected, Collector, Failure, Instrumentation, OutputName, Setting};
use wavetap_runtime::job::{Assignment, BufferFiles, Dump, Output};
use wavetap_tools::{Channel, Instrumenter, check_matches};

use super::delivery::Delivery;
use super::{lost_results, output_name};
use crate::commands::report::{show, sources_of};
use crate::files::Files;
use crate::instrumenting::Instrumenting;
use crate::instrumenting::results::{self, Results};
use crate::output;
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
    Buffer(Box<Output>),
    Variable(&'a Dump),
}

/// The tools, while the program runs.
pub(super) struct Attached<'a> {
    options: &'a Live,
    collector: Collector,
    wanted: Vec<Wanted<'a>>,
    report: Option<OutputName>,
    /// This comes after the collector, so that its directory is gone before a signal can end the command.
    signals: HeldSignals,
}

/// The tools, once the program has ended.
pub(super) struct Finished<'a> {
    options: &'a Live,
    /// `None` if it could not be read.
    collected: Option<Collected>,
    wanted: Vec<Wanted<'a>>,
    pub signals: HeldSignals,
}

impl Live {
    /// Whether any option needs the tools inside the program.
    pub fn is_wanted(&self) -> bool {
        let files = [&self.results.report, &self.results.trace, &self.dispatches, &self.save_objects];
        self.instrumenting.is_wanted()
            || files.iter().any(|file| file.is_some())
            || self.set.len() + self.dump.len() > 0
    }

    /// Adds the files of the probes and of the rewriter.
    pub fn add_inputs(&self, files: &mut Files) {
        self.instrumenting.add_inputs(files);
    }

    /// The names of all output files but those of [`Live::buffers`].
    pub fn outputs(&self) -> impl Iterator<Item = &Path> {
        let named = [&self.results.report, &self.results.trace, &self.instrumenting.sites, &self.dispatches];
        named.into_iter().filter_map(Option::as_deref).chain(self.dump.iter().map(Dump::file))
    }

    /// The files of the buffers of `--set`.
    pub fn buffers(&self) -> impl Iterator<Item = BufferFiles<'_>> {
        self.set.iter().flat_map(Assignment::files)
    }

    /// Checks all that can be checked before the program starts, and sets its environment.
    pub fn attach(
        &self,
        program: &mut Command,
        library: &Path,
        inputs: Inputs,
        deadline: Option<SystemTime>,
    ) -> Result<Attached<'_>> {
        if self.kernel.is_some() && !self.instrumenting.is_wanted() {
            return Err(
                Status::Usage.error("--kernel chooses what to rewrite, so it needs --tool, --probe or --rewriter")
            );
        }
        let mut orders = Instrumentation::default();
        (orders.inputs, orders.deadline) = (inputs, deadline);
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
        orders.trace = self.results.trace.as_deref().map(output_name).transpose()?;
        orders.sites = self.instrumenting.sites.as_deref().map(output_name).transpose()?;
        orders.dispatches = self.dispatches.as_deref().map(output_name).transpose()?;
        orders.save_objects = self.save_objects.as_deref().map(directory_name).transpose()?;
        let wanted = self.order_variables(&mut orders)?;

        let report = orders.report.clone();
        // Until the program is there to take them, signals would leave the temporary directories behind.
        let signals = HeldSignals::start();
        let collector = Collector::attach(program, library, orders)
            .with_context(|| format!("cannot use a temporary directory in {}", temporary_root().display()))?;
        Ok(Attached { options: self, collector, wanted, report, signals })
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
                    |result: Output| want(result.path().unwrap_or("-".as_ref()), Wanted::Buffer(result.clone().into()));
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
        check_matches(probes, &collected.matches)?.iter().for_each(status::note);
        for name in self.set.iter().map(Assignment::symbol).chain(self.dump.iter().map(Dump::symbol)) {
            ensure!(
                collected.variables.contains(name),
                "no device variable is named {name} in the code that was loaded"
            );
        }
        if self.results.trace.is_some() && !collected.variables.contains(Channel::VARIABLE) {
            ensure!(
                probes.is_empty() || collected.chosen_objects > 0,
                "--trace has received nothing: no probe has run"
            );
            bail!(wavetap_tools::Error::NoChannel);
        }
        Ok(())
    }
}

impl<'a> Attached<'a> {
    /// Reads what the processes have left. `pid` is the ID of the first of them.
    pub fn collect(self, pid: u32, delivery: &mut Delivery) -> Finished<'a> {
        let Self { options, collector, wanted, report, signals } = self;
        let collect = || {
            let mut collected = collector.collect(pid).context("cannot read what the tools have collected")?;
            delivery.inputs.merge(&collected.inputs);
            delivery.inputs.add(collected.reports.values().flat_map(sources_of));
            if collected.reports.is_empty() && !options.instrumenting.tool.is_empty() {
                collected.reports.entry(report.map(|name| name.expand(pid)).transpose()?).or_default();
            }
            anyhow::Ok(collected)
        };
        let collected = collect().map_err(|error| delivery.fail(error)).ok();
        Finished { options, collected, wanted, signals }
    }
}

impl Finished<'_> {
    /// Saves and prints the results. `cut_short` says why the program did not do all its work, if it did not.
    pub fn deliver(&mut self, cut_short: Option<String>, delivery: &mut Delivery) {
        let (options, Some(mut collected)) = (self.options, self.collected.take()) else { return };
        if collected.is_incomplete {
            delivery.fail(lost_results());
        }
        collected.stale.drain(..).for_each(|error| delivery.fail(error));
        for ((index, path), copies) in &collected.outputs {
            deliver_output(&self.wanted[*index], path, copies, delivery).unwrap_or_else(|error| delivery.fail(error));
        }
        for output @ (index, path) in &collected.missing {
            let what = if let Wanted::Variable(dump) = self.wanted[*index] { dump.symbol() } else { "a buffer" };
            let whose = if collected.outputs.contains_key(output) { "one process's copy of " } else { "" };
            let fate = if path == "-" { "printed".into() } else { format!("saved to {}", path.display()) };
            let cause = match collected.verdict {
                Some(_) => "the tools failed",
                None => "its process was killed or called exec",
            };
            delivery.fail(anyhow!("{whose}{what} was not {fate}: {cause} before it was copied"));
        }

        let mut has_report = false;
        for (path, mut report) in std::mem::take(&mut collected.reports) {
            report.tools.extend(&options.instrumenting.tool);
            report.partial_because.extend(collected.is_incomplete.then(|| "some results were lost".into()));
            if report.tools.is_empty() {
                // `--report` with no tool is an error, and would list every kernel that ran.
                let gaps = report.not_covered.iter().filter(|_| options.results.report.is_none());
                gaps.for_each(|it| status::note(format_args!("not covered: {}: {}", demangle(&it.kernel), it.reason)));
                let has_results = !self.wanted.is_empty() || options.results.trace.is_some();
                let reasons = report.partial_because.iter().filter(|_| has_results);
                reasons.for_each(|reason| status::note(format_args!("the results may be partial: {reason}")));
            } else {
                report.partial_because.splice(..0, cut_short.clone());
                deliver_report(Rc::new(report), path.as_deref(), options.results.trace.clone(), delivery);
                has_report = true;
            }
        }

        let judged = match collected.verdict {
            // What was lost may be the very thing that the checks below would miss.
            _ if collected.is_incomplete => Ok(()),
            Some(Failure::Unsupported) => Err(Status::Unsupported.error("the tools have failed, as said above")),
            Some(_) => Err(anyhow!("the tools have failed, as said above")),
            None if options.results.report.is_some() && !has_report => Err(Status::Usage.error(results::NO_TOOL)),
            None => options.check_found(&collected),
        };
        judged.unwrap_or_else(|error| delivery.fail(error));
    }
}

/// Saves a report if it has a file, and prints its summary unless that file is standard output.
fn deliver_report(
    report: Rc<wavetap_tools::Report>,
    path: Option<&Path>,
    trace: Option<PathBuf>,
    delivery: &mut Delivery,
) {
    if let Some(path) = path {
        let report = report.clone();
        delivery.save(path, move |out| report.write_json(out));
    }
    if !path.is_some_and(wavetap_output::is_standard_output) {
        delivery.print(move || show(&report, trace.as_deref()));
    }
}

fn deliver_output(wanted: &Wanted, path: &Path, copies: &[Vec<u8>], delivery: &mut Delivery) -> Result<()> {
    let output = match wanted {
        Wanted::Buffer(output) => Output::clone(output),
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
    if output.path().is_some() {
        delivery.save(path, move |out| output.write_to(out));
    } else {
        delivery.print(move || output::print(|out| write!(out, "{output}")));
    }
    Ok(())
}

fn directory_name(path: &Path) -> Result<OutputName> {
    let name = super::parse_name(path)?;
    if let Some(path) = name.fixed() {
        std::fs::create_dir_all(&path).with_context(|| format!("cannot make the directory {}", path.display()))?;
    }
    Ok(name)
}
