//! Receives the driver's reports. It prints each finding, and keeps the record that the supervisor reads at the end.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Mutex;

use wavetap_emu::{Dispatch, Fault, FaultKind, Quirks, Stats};
use wavetap_findings::{BufferMap, Finding, Findings, Kind};
use wavetap_kfd::{ABORT_TRAP, Incident, Observer};
use wavetap_runtime::explain::Explainer;
use wavetap_runtime::lock;

use super::{exit, modules, print, say};
use crate::session::{Counts, Failure, Record, Session};

pub(super) struct Recorder {
    /// The record for this process's own run, and then one for each run around that.
    records: Mutex<Vec<(File, Record)>>,
    /// Whether any of those runs has asked for `--stats`.
    counts_instructions: bool,
    /// The findings that have been printed, so that a repeat is not.
    printed: Mutex<Findings>,
    /// The warning for each kernel that has accessed LDS out of range, by its descriptor and by
    /// [`wavetap_live::generation`]. Making one takes too long to do for each dispatch.
    lds_overruns: Mutex<HashMap<(u64, u64), Option<Finding>>>,
}

impl Recorder {
    pub(super) fn new(
        session: &Session,
        record: Record,
        outer: impl Iterator<Item = (Session, Record)>,
    ) -> io::Result<Self> {
        let mut records = vec![(session.add_record(&record)?, record)];
        for (session, record) in outer {
            match session.add_record(&record) {
                // That run has ended.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => records.push((file?, record)),
            }
        }
        Ok(Self {
            counts_instructions: records.iter().any(|(_, record)| record.files.stats.is_some()),
            records: Mutex::new(records),
            printed: Mutex::default(),
            lds_overruns: Mutex::default(),
        })
    }

    pub(super) fn update(&self, change: impl Fn(&mut Record)) {
        self.update_from(0, change);
    }

    /// Changes and saves the records from number `first` on.
    fn update_from(&self, first: usize, change: impl Fn(&mut Record)) {
        for (file, record) in &mut lock(&self.records)[first..] {
            change(record);
            if let Err(error) = record.save(file) {
                say(format_args!("cannot keep this process's results: {error}"));
                exit(record.failure.unwrap_or(Failure::BadInput));
            }
        }
    }

    fn print_once(&self, finding: &Finding) {
        if lock(&self.printed).add(finding.clone()) {
            print(finding);
        }
    }

    /// Prints a finding and adds it to the records. Returns how it makes the run fail, if it does.
    fn report(&self, finding: &Finding) -> Option<Failure> {
        self.print_once(finding);
        self.update(|record| record.add(finding));
        Failure::of(finding)
    }

    /// Reports a finding that a real GPU would not have stopped at. There is then no truthful error to give the
    /// runtime, so the process ends here.
    fn report_and_exit(&self, finding: &Finding) -> ! {
        exit(self.report(finding).unwrap_or(Failure::Finding))
    }

    fn fault(&self, kernel: u64, fault: &Fault) {
        let finding = explain(kernel, |explainer| explainer.fault(fault));
        if !is_raised_by_hardware(&fault.kind) {
            self.report_and_exit(&finding);
        }
        self.report(&finding);
    }

    /// A debugger shows a fault in its own way, and the user may end the program before the fault is delivered. A run
    /// around the debugger must fail all the same.
    fn caught_by_debugger(&self, kernel: u64, fault: &Fault) {
        // Breakpoints are traps too.
        if matches!(fault.kind, FaultKind::Trap(id) if id != ABORT_TRAP) {
            return;
        }
        let finding = explain(kernel, |explainer| explainer.fault(fault));
        if !is_evident_to_debugger(&fault.kind) {
            self.print_once(&finding);
        }
        self.update_from(1, |record| record.add_caught(&finding));
    }
}

/// Whether a real GPU would stop at this fault too, and tell the runtime.
fn is_raised_by_hardware(fault: &FaultKind) -> bool {
    use FaultKind::{Deadlock, HostMemory, Lds, Strict, Unsupported};
    !matches!(fault, Unsupported(_) | HostMemory | Strict(_) | Lds { .. } | Deadlock)
}

/// Whether a debugger can work out the cause from the wave's signal, code and registers. It is told nothing else.
fn is_evident_to_debugger(fault: &FaultKind) -> bool {
    use FaultKind::{Fetch, Memory, Scratch, Trap, Undecodable};
    matches!(fault, Memory { .. } | Scratch { .. } | Fetch | Undecodable { .. } | Trap(_))
}

fn explain<T>(kernel: u64, work: impl FnOnce(Explainer) -> T) -> T {
    // The driver sees the large blocks that ROCr allocates, and not the program's buffers in them.
    work(Explainer { modules: &modules::loaded(), buffers: &BufferMap::default(), has_runtime: true, kernel })
}

impl Observer for Recorder {
    fn incident(&self, incident: Incident) {
        match incident {
            Incident::Fault { kernel, fault } => self.fault(kernel, fault),
            Incident::Caught { kernel, fault } => self.caught_by_debugger(kernel, fault),
            Incident::Halted { kernel, execution } => {
                self.report(&explain(kernel, |explainer| explainer.timeout(execution)));
            }
            Incident::InvalidPacket(problem) => _ = self.report(&Finding::error(Kind::InvalidPacket, problem)),
            Incident::UnsupportedPacket(packet) => {
                let message = format!("the virtual GPU does not implement {packet}");
                self.report_and_exit(&Finding::error(Kind::Unsupported, message));
            }
            Incident::UnsupportedIoctl(ioctl) => {
                let message = format!("the virtual driver does not implement the ioctl {ioctl}, which fails");
                self.report(&Finding::warning(Kind::Unsupported, message));
            }
            Incident::Undebuggable(chip) => {
                let message = format!("the waves of a virtual {chip} cannot be debugged, only the host's threads");
                let mut finding = Finding::warning(Kind::Unsupported, message);
                finding.notes.push("use another --gpu, such as gfx942".into());
                self.report(&finding);
            }
        }
    }

    fn quirks_of(&self, kernel: u64) -> Quirks {
        modules::loaded().quirks_of(kernel)
    }

    fn executed(&self, dispatch: &Dispatch, stats: Stats) {
        if self.counts_instructions {
            self.update(|record| record.counts += Counts::of_dispatch(&stats));
        }
        if stats.lds_out_of_range > 0 {
            let kernel = dispatch.kernel_object;
            let warn = || explain(kernel, |explainer| explainer.lds_overrun(dispatch, &stats));
            let warning =
                lock(&self.lds_overruns).entry((kernel, wavetap_live::generation())).or_insert_with(warn).clone();
            warning.inspect(|warning| _ = self.report(warning));
        }
    }
}
