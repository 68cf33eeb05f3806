//! Adds up the journals of all processes of a program.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::{fs, io};

use wavetap_object::CodeObject;
use wavetap_output::{Inputs, run_directory};
use wavetap_tools::report::{Merger, NotCovered};
use wavetap_tools::{Counters, Matches, Report};

use super::ToolFailure;
use crate::protocol::{Event, Instrumentation, Journal, SharedDirectory};

/// An index in [`Instrumentation::outputs`], and that output's name as some processes have expanded it.
pub(super) type OutputKey = (usize, PathBuf);

/// What the processes of a program have left behind.
#[derive(Default)]
pub(super) struct Collected {
    /// Whether any process has started the ROCm runtime.
    pub has_processes: bool,
    /// A report for each file that [`Instrumentation::report`] came to name, or one in all if there is no name.
    pub reports: BTreeMap<Option<PathBuf>, Report>,
    /// The bytes of each copy of an output: by process, then by GPU, then in the order of loading.
    pub outputs: BTreeMap<OutputKey, Vec<Vec<u8>>>,
    /// The outputs whose variable was loaded by a process that has left no snapshot of it, and why.
    pub missing: BTreeMap<OutputKey, MissingBecause>,
    /// The files that the processes were started with, which no result may replace.
    pub inputs: Inputs,
    /// The streams that no process wrote, and whose old files could not be emptied.
    pub stale: Vec<wavetap_output::Error>,
    /// Whether a process could not leave its results in the temporary directory.
    pub is_incomplete: bool,
    /// The variables that were asked for and exist.
    pub variables: BTreeSet<String>,
    /// The `__managed__` ones among them that some process has loaded, but has never made available to a GPU.
    pub unlocated: BTreeSet<String>,
    /// How many code objects had a chosen kernel.
    pub chosen_objects: usize,
    /// What each point of each probe has matched.
    pub matches: Vec<Matches>,
    /// Each with a different message, in the order in which they were met.
    pub failures: Vec<ToolFailure>,
    /// The remarks that processes could not print themselves.
    pub notes: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub(super) enum MissingBecause {
    /// The process has ended before the first snapshot.
    ProcessEnded,
    /// The variable is `__managed__`, and HIP has never told the GPU where it is.
    NeverAllocated,
}

impl Collected {
    pub fn read(directory: &SharedDirectory, instrumentation: &Instrumentation) -> io::Result<Self> {
        let journals = directory.journals()?.into_iter().map(|journal| Ok((journal.events()?, journal)));
        let mut journals = journals.collect::<io::Result<Vec<_>>>()?;
        journals.sort_by_key(|(events, _)| match events.first() {
            Some(&Event::Started { pid, .. }) => pid,
            _ => 0,
        });
        let mut collected = Self { has_processes: !journals.is_empty(), ..Self::default() };
        collected.inputs.merge(&instrumentation.inputs);
        let mut sums = BTreeMap::new();
        for (events, journal) in journals {
            collected.add_process(instrumentation, &mut sums, &journal, events)?;
        }
        collected.reports = sums.into_iter().map(|(name, sum)| (name, sum.finish())).collect();
        collected.is_incomplete = run_directory::is_incomplete(&directory.0);
        Ok(collected)
    }

    /// `sums` will become [`Self::reports`].
    fn add_process(
        &mut self,
        instrumentation: &Instrumentation,
        sums: &mut BTreeMap<Option<PathBuf>, Merger>,
        journal: &Journal,
        events: Vec<Event>,
    ) -> io::Result<()> {
        let mut events = events.into_iter();
        let Some(Event::Started { pid, report: name, outputs }) = events.next() else { return Ok(()) };
        // The counts go straight into `sum`. `report` gathers what else there is to say about this process.
        let (sum, mut report) = (sums.entry(name.map(PathBuf::from)).or_default(), Report::default());
        let mut uncovered = UncoveredKernels::default();
        let (mut is_finished, mut snapshots) = (false, Vec::new());
        // The outputs that this process should have, each with whether it is a `__managed__` variable.
        let mut expected = BTreeMap::new();
        let (mut managed, mut located) = (BTreeSet::new(), BTreeSet::new());
        for event in events {
            match event {
                Event::Chosen { matches, coverage } => {
                    self.chosen_objects += 1;
                    Matches::add_up(&mut self.matches, &matches);
                    sum.add(uncovered.take_from(coverage));
                }
                Event::Coverage(coverage) => sum.add(uncovered.take_from(coverage)),
                Event::CountsDispatches => uncovered.are_counted = true,
                Event::NotCovered { kernel, number } => {
                    uncovered.ran.push(kernel.dispatched(journal.dispatches(number)?));
                }
                Event::Counters { snapshot, object } => {
                    sum.add(uncovered.take_from(read_counters(journal, snapshot, object).map_err(io::Error::other)?));
                }
                Event::Output { snapshot, gpu, output } => snapshots.push((gpu, snapshot, output)),
                Event::Uses(inputs) => self.inputs.merge(&inputs),
                Event::Found { symbol, is_managed } => {
                    expected.extend(instrumentation.dumps_of(&symbol).map(|output| (output, is_managed)));
                    expected.extend(instrumentation.buffers_of(&symbol).map(|output| (output, false)));
                    managed.extend(is_managed.then(|| symbol.clone()));
                    self.variables.insert(symbol);
                }
                Event::Located { symbol } => _ = located.insert(symbol),
                Event::Failed { message, is_unsupported, is_printed } => {
                    self.add_failure(ToolFailure { message, is_unsupported, is_printed });
                    report.partial_because.push(format!("the tools failed in process {pid}"));
                }
                Event::Unfinished { kernels } => report.partial_because.push(format!(
                    "process {pid} left {kernels} of its dispatches unfinished, whose last writes may be missing"
                )),
                Event::Note(note) => _ = self.notes.insert(note),
                Event::Finished => is_finished = true,
                Event::Started { .. } => {}
            }
        }
        // The journal has them in the order in which they were first taken.
        snapshots.sort_unstable();
        for (_, snapshot, output) in snapshots {
            let copies = self.outputs.entry((output, outputs[output].clone().into())).or_default();
            copies.push(fs::read(journal.snapshot(snapshot))?);
            expected.remove(&output);
        }
        for (output, is_managed) in expected {
            let cause =
                if is_managed && is_finished { MissingBecause::NeverAllocated } else { MissingBecause::ProcessEnded };
            self.missing.extend(outputs.get(output).map(|name| ((output, name.into()), cause)));
        }
        self.unlocated.extend(managed.difference(&located).cloned());
        report.partial_because.dedup();
        if !is_finished {
            report.partial_because.push(format!("process {pid} did not exit normally"));
        }
        report.not_covered = uncovered.finish();
        sum.add(report);
        Ok(())
    }

    fn add_failure(&mut self, failure: ToolFailure) {
        match self.failures.iter_mut().find(|known| known.message == failure.message) {
            Some(known) => known.is_printed |= failure.is_printed,
            None => self.failures.push(failure),
        }
    }
}

/// The kernels of one process that the tools do not cover.
#[derive(Default)]
struct UncoveredKernels {
    /// Those that could not be rewritten, whether or not they ran.
    refused: Vec<NotCovered>,
    /// Those that ran, for whatever reason they were not covered.
    ran: Vec<NotCovered>,
    /// Whether the process has counted dispatches, so that a kernel which is not in `ran` is known not to have run.
    are_counted: bool,
}

impl UncoveredKernels {
    fn take_from(&mut self, mut report: Report) -> Report {
        self.refused.append(&mut report.not_covered);
        report
    }

    /// Gives each kernel that ran the rewriter's reason, if there is one. Merging reports later adds up the two
    /// entries.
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

fn read_counters(
    journal: &Journal,
    snapshot: usize,
    object: usize,
) -> Result<Report, Box<dyn std::error::Error + Send + Sync>> {
    let (bytes, values) = (fs::read(journal.object(object))?, fs::read(journal.snapshot(snapshot))?);
    let object = CodeObject::parse(&bytes)?;
    Ok(Counters::find(&object)?.map(|counters| counters.report(&object, &values)).transpose()?.unwrap_or_default())
}
