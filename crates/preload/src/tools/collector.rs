//! The side outside the program.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;
use wavetap_object::CodeObject;
use wavetap_tools::report::{Merger, NotCovered};
use wavetap_tools::{Counters, Matches, Report};

use super::exchange::{Event, Exchange, Instrumentation, Journal, Orders, VARIABLE};
use crate::Verdict;

/// Gathers what the tools find in all processes of a program.
pub struct Collector {
    exchange: Exchange,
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
    /// The variables that were asked for and exist.
    pub variables: BTreeSet<String>,
    /// How many code objects had a chosen kernel.
    pub chosen_objects: usize,
    /// What each point of each probe has matched.
    pub matches: Vec<Matches>,
    /// Why the run must not count as a success. The process has printed the details.
    pub verdict: Option<Verdict>,
}

impl Collector {
    /// Sets the environment that makes the ROCm runtime in `program` load `library`, which must be this executable.
    pub fn attach(program: &mut Command, library: &Path, instrumentation: Instrumentation) -> io::Result<Self> {
        let directory =
            tempfile::Builder::new().prefix("wavetap-").tempdir_in(std::path::absolute(env::temp_dir())?)?;
        let exchange = Exchange(directory.path().to_owned());
        let working_directory = env::current_dir().unwrap_or_default().into();
        exchange.write_orders(&Orders { instrumentation, working_directory })?;
        exchange.address_to(library)?;
        if super::has_outer_tools() {
            // The program stays with the enclosing run's tools, and these collect nothing.
            return Ok(Self { exchange, _directory: directory });
        }

        let others = env::var_os("HSA_TOOLS_LIB").filter(|others| !others.is_empty());
        let libraries: Vec<_> = others.into_iter().chain([quoted(library.as_os_str())]).collect();
        program.env(VARIABLE, directory.path()).env("HSA_TOOLS_LIB", libraries.join(OsStr::new(" ")));
        // Without this, a runtime that was built for rocprofiler's newer interface loads no tool.
        program.env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
        Ok(Self { exchange, _directory: directory })
    }

    /// Reads what the processes have left so far.
    pub fn collect(self) -> io::Result<Collected> {
        let journals = self.exchange.journals()?.into_iter().map(|journal| Ok((journal.events()?, journal)));
        let mut journals = journals.collect::<io::Result<Vec<_>>>()?;
        journals.sort_by_key(|(events, _)| match events.first() {
            Some(&Event::Started { pid, .. }) => pid,
            _ => 0,
        });
        let (mut collected, mut sums) = (Collected::default(), Sums::new());
        journals.into_iter().try_for_each(|(events, journal)| collected.add(&mut sums, &journal, events))?;
        collected.reports = sums.into_iter().map(|(name, sum)| (name, sum.finish())).collect();
        Ok(collected)
    }
}

/// What will become [`Collected::reports`].
type Sums = BTreeMap<Option<PathBuf>, Merger>;

impl Collected {
    fn add(&mut self, sums: &mut Sums, journal: &Journal, events: Vec<Event>) -> io::Result<()> {
        let mut events = events.into_iter();
        let Some(Event::Started { pid, report: name, outputs }) = events.next() else { return Ok(()) };
        // The counts go straight into `sum`. `report` gathers what else there is to say about this process.
        let (sum, mut report) = (sums.entry(name.map(PathBuf::from)).or_default(), Report::default());
        let mut gaps = Gaps::default();
        let (mut is_finished, mut copies) = (false, Vec::new());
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
                Event::Found { symbol } => _ = self.variables.insert(symbol),
                Event::Failed { is_unsupported } => {
                    self.verdict.get_or_insert(if is_unsupported { Verdict::Unsupported } else { Verdict::BadInput });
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
        }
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
