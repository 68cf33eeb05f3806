//! Receives the driver's reports. It prints each finding, and keeps the record that the supervisor reads at the end.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use wavetap_emu::{ABORT_TRAP, Device, Dispatch, Fault, FaultKind, Quirks, Stats};
use wavetap_findings::{Finding, Findings, Kind, Selection, Summary};
use wavetap_isa::{AddressBase, Direction};
use wavetap_kfd::{Config, Incident, Observer};
use wavetap_runtime::checking::{Allocations, Caller, Checked, CheckedDispatch, Checking};
use wavetap_runtime::explain::Explainer;
use wavetap_runtime::lock;
use wavetap_runtime::modules::{Modules, wants_perf_map};

use super::host_pages::host_has_touched;
use super::{exit, modules, print, say};
use crate::session::{Counts, Failure, Record, Session};

pub(super) struct Recorder {
    config: &'static Config,
    selection: &'static Selection,
    pub(super) checking: Checking,
    /// The [generation](wavetap_live::generation) of the code that the checks know.
    checked_generation: AtomicU64,
    /// The record for this process's own run, and then one for each run around that.
    records: Mutex<Vec<(File, Record)>>,
    /// Whether any of those runs has asked for `--stats`.
    counts_instructions: bool,
    /// The findings that have been printed, so that a repeat is not.
    printed: Mutex<Findings>,
    /// The warning for each kernel that has accessed LDS out of range.
    lds_overruns: KernelCache<Option<Finding>>,
    quirks: KernelCache<Quirks>,
    /// The modules from which the perf map has its names.
    named_modules: Mutex<Modules>,
}

/// Something about each kernel that takes too long to look up for each of its dispatches.
#[derive(Default)]
struct KernelCache<T>(Mutex<(u64, HashMap<u64, T>)>);

impl<T: Clone> KernelCache<T> {
    /// `kernel` is the address of a descriptor. Once code has been unloaded, that can belong to another kernel.
    fn get(&self, kernel: u64, look_up: impl FnOnce() -> T) -> T {
        let (generation, entries) = &mut *lock(&self.0);
        if std::mem::replace(generation, wavetap_live::generation()) != *generation {
            entries.clear();
        }
        entries.entry(kernel).or_insert_with(look_up).clone()
    }
}

impl Recorder {
    pub(super) fn new(
        config: &'static Config,
        selection: &'static Selection,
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
            config,
            selection,
            checking: Checking::for_program(
                config.options,
                selection.clone(),
                Allocations::with_host_access(host_has_touched),
            ),
            checked_generation: AtomicU64::new(0),
            counts_instructions: records.iter().any(|(_, record)| record.files.stats.is_some()),
            records: Mutex::new(records),
            printed: Mutex::default(),
            lds_overruns: KernelCache::default(),
            quirks: KernelCache::default(),
            named_modules: Mutex::default(),
        })
    }

    pub(super) fn update(&self, change: impl Fn(&mut Record)) {
        save_changed(&mut lock(&self.records), change);
    }

    fn print_once(&self, finding: &Finding) {
        if lock(&self.printed).add(finding.clone()) {
            print(finding);
        }
    }

    /// Prints a finding and adds it to the records. Returns how it makes the run fail, if it does.
    fn report(&self, finding: &Finding) -> Option<Failure> {
        self.print_once(finding);
        let failure = Failure::of(finding);
        // A warning can come with every dispatch, and changes nothing in a record that keeps no findings.
        if failure.is_some() || keep_findings(&lock(&self.records)) {
            self.update(|record| record.add(finding));
        }
        failure
    }

    /// Reports what the checks have found. The program goes on.
    pub(super) fn add(&self, Checked { findings, summary }: Checked) {
        findings.iter().for_each(|finding| self.print_once(finding));
        if !findings.is_empty() || summary != Summary::default() {
            self.update(|record| {
                findings.iter().for_each(|finding| record.add(finding));
                *record.summary.get_or_insert_default() += &summary;
            });
        }
    }

    fn explain<T>(&self, kernel: u64, work: impl FnOnce(Explainer) -> T) -> T {
        // Only the checks follow the program's buffers. The driver sees the large blocks that ROCr carves them from.
        let buffers = &self.checking.allocations().names();
        work(Explainer { modules: &modules::loaded(), buffers, has_runtime: true, kernel })
    }

    /// Reports a finding that a real GPU would not have stopped at. There is then no truthful error to give the
    /// runtime, so the process ends here.
    fn report_and_exit(&self, finding: &Finding) -> ! {
        exit(self.report(finding).unwrap_or(Failure::Finding))
    }

    fn fault(&self, kernel: u64, fault: &Fault) {
        let finding = self.explain(kernel, |explainer| explainer.fault(fault));
        if !fault.kind.is_raised_by_hardware() {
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
        let is_evident = is_evident_to_debugger(fault, self.config.options.strict);
        // Explaining takes locks that a thread which the debugger has stopped might hold, so do without if possible.
        if is_evident && !keep_findings(outer_runs(&mut lock(&self.records))) {
            let fail = |record: &mut Record| _ = record.failure.get_or_insert(Failure::Finding);
            return save_changed(outer_runs(&mut lock(&self.records)), fail);
        }
        let finding = self.explain(kernel, |explainer| explainer.fault(fault));
        if !is_evident {
            self.print_once(&finding);
        }
        save_changed(outer_runs(&mut lock(&self.records)), |record| record.add_caught(&finding));
    }
}

fn outer_runs(records: &mut [(File, Record)]) -> &mut [(File, Record)] {
    &mut records[1..]
}

fn keep_findings(records: &[(File, Record)]) -> bool {
    records.iter().any(|(_, record)| record.keeps_findings())
}

fn save_changed(records: &mut [(File, Record)], change: impl Fn(&mut Record)) {
    for (file, record) in records {
        change(record);
        if let Err(error) = record.save(file) {
            say(format_args!("cannot keep this process's results: {error}"));
            exit(record.failure.unwrap_or(Failure::BadInput));
        }
    }
}

/// Whether wavetap's debugger can work out the cause from the wave's signal, code and registers, which is all that it
/// is told. It does not follow buffer resources, and cannot see that memory is read-only.
fn is_evident_to_debugger(fault: &Fault, is_strict: bool) -> bool {
    let address = || fault.instruction?.address(0);
    match fault.kind {
        FaultKind::Memory { address: faulting, .. } => {
            address().is_some_and(|address| !matches!(address.base, AddressBase::Resource(_))) && !is_reserved(faulting)
        }
        // Strict mode holds a kernel to less scratch than the debugger can read.
        FaultKind::Scratch { .. } => !is_strict,
        FaultKind::Fetch | FaultKind::Undecodable { .. } | FaultKind::Trap(_) => true,
        _ => false,
    }
}

/// A debugger reads zeros at an address that the process has only reserved, and takes it for valid.
fn is_reserved(address: u64) -> bool {
    let mappings = wavetap_object::Process::new(std::process::id()).mappings().unwrap_or_default();
    mappings.iter().any(|mapping| mapping.range.contains(&address) && !mapping.readable)
}

impl Observer for Recorder {
    fn incident(&self, incident: Incident) {
        match incident {
            Incident::Fault { kernel, fault } => self.fault(kernel, fault),
            Incident::Caught { kernel, fault } => self.caught_by_debugger(kernel, fault),
            Incident::Halted { kernel, execution } => {
                self.report(&self.explain(kernel, |explainer| explainer.timeout(execution)));
            }
            Incident::ExporterDied(pid) => {
                let message = format!("process {pid} has died, so the GPU has lost the memory that came from it");
                self.report(&Finding::warning(Kind::MemoryFault, message));
            }
            Incident::Abandoned(pid) => {
                let message = format!("a queue is stopped, since it may be waiting for process {pid}, which has died");
                let mut finding = Finding::error(Kind::Deadlock, message);
                finding.notes.push("that process shared memory with this one, and did not end with status 0".into());
                self.report(&finding);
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

    fn compiled(&self, pc: u64, host_code: Range<usize>) {
        if wants_perf_map() {
            // A region has many blocks, and listing the modules for each would take over the profile.
            let modules = &mut *lock(&self.named_modules);
            if modules.containing(pc).is_none() {
                *modules = modules::loaded();
            }
            modules.add_to_perf_map(pc, host_code);
        }
    }

    fn quirks_of(&self, kernel: u64) -> Quirks {
        self.quirks.get(kernel, || modules::loaded().quirks_of(kernel))
    }

    fn starting(&self, device: &Device, dispatch: &Dispatch) -> CheckedDispatch {
        let generation = wavetap_live::generation();
        if self.checked_generation.swap(generation, Ordering::Relaxed) != generation {
            self.checking.forget_code();
        }
        self.checking.begin(device, dispatch, || Box::new(modules::loaded()))
    }

    fn transferring(&self, direction: Direction, addresses: Range<u64>) {
        if self.checking.is_on() {
            self.add(
                self.checking.transfer("the copy engine", direction, addresses.clone(), || Caller::Host(Vec::new())),
            );
            if direction == Direction::Store {
                self.checking.allocations().define(addresses);
            }
        }
    }

    fn executed(&self, dispatch: &Dispatch, stats: Stats, checked: CheckedDispatch) {
        self.add(self.checking.finish(checked, || Box::new(modules::loaded())));
        if self.counts_instructions {
            self.update(|record| record.counts += Counts::of_dispatch(&stats));
        }
        if stats.lds_out_of_range > 0 && !self.checking.is_on() {
            let kernel = dispatch.kernel_object;
            let warn =
                || self.explain(kernel, |explainer| explainer.lds_overrun(self.config.target.chip(), dispatch, &stats));
            if let Some(warning) = self.lds_overruns.get(kernel, || warn().filter(|it| self.selection.reports(it))) {
                self.report(&warning);
            }
        }
    }
}
