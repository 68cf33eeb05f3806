//! The side outside the program.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;
use wavetap_object::CodeObject;
use wavetap_output::{Inputs, SharedDescriptor, Stream, is_regular_file};
use wavetap_tools::report::{Merger, NotCovered};
use wavetap_tools::{Counters, Matches, Report};

use super::exchange::{Event, Exchange, Instrumentation, Journal, Orders, VARIABLE};
use crate::{Failure, directory};

/// Gathers what the tools find in all processes of a program.
pub struct Collector {
    exchange: Exchange,
    instrumentation: Instrumentation,
    _pipes: Vec<Stream>,
    _directory: TempDir,
}

/// What the processes of a program left behind.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Collected {
    /// A report for each file that [`Instrumentation::report`] came to name, or one in all if there is no name.
    pub reports: BTreeMap<Option<PathBuf>, Report>,
    /// For each of [`Instrumentation::outputs`] by its index and name, the bytes of each copy: by process, then by
    /// GPU, then in order of loading.
    pub outputs: BTreeMap<(usize, PathBuf), Vec<Vec<u8>>>,
    /// Outputs, in the same terms, whose variable was loaded by a process that ended before it was ever copied.
    pub missing: BTreeSet<(usize, PathBuf)>,
    /// The files that the processes were started with, which no result may replace.
    pub inputs: Inputs,
    /// The streams that no process wrote, and whose old files could not be emptied.
    pub stale: Vec<wavetap_output::Error>,
    /// Whether a process could not leave its results in the temporary directory.
    pub is_incomplete: bool,
    /// The variables that were asked for and exist.
    pub variables: BTreeSet<String>,
    /// How many code objects had a chosen kernel.
    pub chosen_objects: usize,
    /// What each point of each probe has matched.
    pub matches: Vec<Matches>,
    /// Why the run must not count as a success. The process has printed the details.
    pub verdict: Option<Failure>,
}

impl Collector {
    /// Sets the environment that makes the ROCm runtime in `program` load `library`, which must be this executable.
    pub fn attach(program: &mut Command, library: &Path, mut instrumentation: Instrumentation) -> io::Result<Self> {
        let directory = directory::create()?;
        let exchange = Exchange(directory.path().to_owned());
        let (mut descriptors, mut pipes) = (Vec::new(), Vec::new());
        for (name, path) in instrumentation.streams().filter_map(|name| Some((name, name.fixed()?))) {
            match SharedDescriptor::named(&path)? {
                Some(descriptor) => descriptors.push((name.clone(), descriptor)),
                None => pipes.extend(exchange.keep_pipe_open(&path)?),
            }
        }
        instrumentation.descriptors = descriptors;
        let orders = Orders { instrumentation, working_directory: env::current_dir().unwrap_or_default().into() };
        exchange.write_orders(&orders)?;
        exchange.address_to(library)?;
        // If an enclosing run has tools, the program stays with those, and these collect nothing.
        if !super::has_outer_tools() {
            let others = env::var_os("HSA_TOOLS_LIB").filter(|others| !others.is_empty());
            let libraries: Vec<_> = others.into_iter().chain([quoted(library.as_os_str())]).collect();
            program.env(VARIABLE, directory.path()).env("HSA_TOOLS_LIB", libraries.join(OsStr::new(" ")));
            // Without this, a runtime that was built for rocprofiler's newer interface loads no tool.
            program.env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
        }
        Ok(Self { exchange, instrumentation: orders.instrumentation, _pipes: pipes, _directory: directory })
    }

    /// Reads what the processes have left so far. `pid` is the ID of the first of them.
    pub fn collect(self, pid: u32) -> io::Result<Collected> {
        let journals = self.exchange.journals()?.into_iter().map(|journal| Ok((journal.events()?, journal)));
        let mut journals = journals.collect::<io::Result<Vec<_>>>()?;
        journals.sort_by_key(|(events, _)| match events.first() {
            Some(&Event::Started { pid, .. }) => pid,
            _ => 0,
        });
        let (mut collected, has_processes) = (Collected::default(), !journals.is_empty());
        collected.inputs.merge(&self.instrumentation.inputs);
        let mut sums = Sums::new();
        for (events, journal) in journals {
            collected.add(&self.instrumentation, &mut sums, &journal, events)?;
        }
        collected.reports = sums.into_iter().map(|(name, sum)| (name, sum.finish())).collect();
        collected.is_incomplete = directory::is_incomplete(&self.exchange.0);

        // A name that differs from process to process is left to those processes, if there were any.
        let unclaimed = self.instrumentation.streams().filter(|name| name.fixed().is_some() || !has_processes);
        for path in unclaimed.filter_map(|name| name.expand(pid).ok()).filter(|path| is_regular_file(path)) {
            collected.stale.extend(self.exchange.open_stream(&path, &collected.inputs).err());
        }
        Ok(collected)
    }
}

/// What will become [`Collected::reports`].
type Sums = BTreeMap<Option<PathBuf>, Merger>;

impl Collected {
    fn add(
        &mut self,
        orders: &Instrumentation,
        sums: &mut Sums,
        journal: &Journal,
        events: Vec<Event>,
    ) -> io::Result<()> {
        let mut events = events.into_iter();
        let Some(Event::Started { pid, report: name, outputs }) = events.next() else { return Ok(()) };
        // The counts go straight into `sum`. `report` gathers what else there is to say about this process.
        let (sum, mut report) = (sums.entry(name.map(PathBuf::from)).or_default(), Report::default());
        let mut gaps = Gaps::default();
        let (mut is_finished, mut copies, mut missing) = (false, Vec::new(), BTreeSet::new());
        for event in events {
            match event {
                Event::Chosen { matches, coverage } => {
                    self.chosen_objects += 1;
                    Matches::add_up(&mut self.matches, &matches);
                    sum.add(gaps.take_from(coverage));
                }
                Event::Coverage(coverage) => sum.add(gaps.take_from(coverage)),
                Event::CountsDispatches => gaps.are_counted = true,
                Event::NotCovered { kernel, number } => gaps.ran.push(kernel.dispatched(journal.dispatches(number)?)),
                Event::Counters { copy } => sum.add(gaps.take_from(counted(journal, copy).map_err(io::Error::other)?)),
                Event::Output { copy, gpu, output } => copies.push((gpu, copy, output)),
                Event::Uses(inputs) => self.inputs.merge(&inputs),
                Event::Found { symbol } => {
                    missing.extend(orders.outputs_of(&symbol));
                    self.variables.insert(symbol);
                }
                Event::Failed { is_unsupported } => {
                    self.verdict.get_or_insert(if is_unsupported { Failure::Unsupported } else { Failure::BadInput });
                    report.partial_because.push(format!("the tools failed in process {pid}"));
                    report.partial_because.dedup();
                }
                Event::Unfinished { kernels } => {
                    let reason = format!(
                        "process {pid} left {kernels} of its dispatches unfinished, whose last writes may be missing"
                    );
                    report.partial_because.push(reason);
                    report.partial_because.dedup();
                }
                Event::Finished => is_finished = true,
                Event::Started { .. } => {}
            }
        }
        // The journal has them in the order in which they were first brought out.
        copies.sort_unstable();
        for (_, copy, output) in copies {
            let all = self.outputs.entry((output, outputs[output].clone().into())).or_default();
            all.push(fs::read(journal.copy(copy))?);
            missing.remove(&output);
        }
        self.missing.extend(missing.into_iter().filter_map(|output| Some((output, outputs.get(output)?.into()))));
        if !is_finished {
            report.partial_because.push(format!("process {pid} did not exit normally"));
        }
        report.not_covered = gaps.finish();
        sum.add(report);
        Ok(())
    }
}

/// The kernels of one process that the tools do not cover.
#[derive(Default)]
struct Gaps {
    /// Those that could not be rewritten, whether or not they ran.
    refused: Vec<NotCovered>,
    /// Those that ran, for whatever reason they were not covered.
    ran: Vec<NotCovered>,
    /// Whether `ran` is known at all.
    are_counted: bool,
}

impl Gaps {
    fn take_from(&mut self, mut report: Report) -> Report {
        self.refused.append(&mut report.not_covered);
        report
    }

    fn finish(mut self) -> Vec<NotCovered> {
        let reasons: HashMap<_, _> = self.refused.iter().map(|refused| (&refused.kernel, &refused.reason)).collect();
        for kernel in &mut self.ran {
            if let Some(&reason) = reasons.get(&kernel.kernel) {
                kernel.reason.clone_from(reason);
            }
        }
        self.refused.iter_mut().for_each(|refused| refused.dispatches = self.are_counted.then_some(0));
        [self.refused, self.ran].concat()
    }
}

fn counted(journal: &Journal, copy: usize) -> Result<Report, Box<dyn std::error::Error + Send + Sync>> {
    let (bytes, values) = (fs::read(journal.object(copy))?, fs::read(journal.copy(copy))?);
    let object = CodeObject::parse(&bytes)?;
    Ok(Counters::find(&object)?.map(|counters| counters.report(&object, &values)).transpose()?.unwrap_or_default())
}

/// ROCr splits its list at spaces outside quotes, and takes a backslash as an escape.
fn quoted(path: &OsStr) -> OsString {
    let escaped =
        path.as_bytes().iter().flat_map(|&byte| b"\"\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]));
    OsString::from_vec([b'"'].into_iter().chain(escaped).chain([b'"']).collect())
}
