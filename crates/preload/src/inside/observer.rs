//! What becomes of the driver's news: messages for the user, and a record for the supervisor.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::sync::Mutex;

use wavetap_emu::{FaultKind, LdsOverrun, Stats};
use wavetap_kfd::{ABORT_TRAP, Incident, Observer};

use super::code::Code;
use super::{describe, exit, say};
use crate::images::{self, lock};
use crate::session::{Counts, Record, Session, Verdict};

pub(super) struct Recorder {
    /// The record for this process's own run, and then one for each run around that.
    records: Mutex<Vec<(File, Record)>>,
    counting: bool,
    /// The warnings that have been given. Their cause can come back many times.
    warned: Mutex<HashSet<String>>,
    /// The kernels whose LDS overrun has had its note, each by its descriptor and by [`images::generation`].
    overrunning: Mutex<HashSet<(u64, u64)>>,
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
        let counting = records.iter().any(|(_, record)| record.stats_file.is_some());
        Ok(Self { records: Mutex::new(records), counting, warned: Mutex::default(), overrunning: Mutex::default() })
    }

    pub(super) fn update(&self, change: impl Fn(&mut Record)) {
        self.update_from(0, change);
    }

    fn update_from(&self, first: usize, change: impl Fn(&mut Record)) {
        for (file, record) in &mut lock(&self.records)[first..] {
            change(record);
            if let Err(error) = record.save(file) {
                say(format_args!("cannot keep this process's results: {error}"));
                exit(record.verdict.unwrap_or(Verdict::BadInput));
            }
        }
    }

    /// A debugger shows a fault in its own way, and may end the program before that is delivered. A run around the
    /// debugger must still fail.
    fn tell_outer_runs(&self, fault: &FaultKind) {
        let verdict = match fault {
            // Breakpoints are traps too.
            &FaultKind::Trap(id) if id != ABORT_TRAP => return,
            FaultKind::Unsupported(_) | FaultKind::HostMemory => Verdict::Unsupported,
            _ => Verdict::Finding,
        };
        self.update_from(1, |record| _ = record.verdict.get_or_insert(verdict));
    }

    fn warn(&self, warning: String) {
        if lock(&self.warned).insert(warning.clone()) {
            say(warning);
        }
    }

    /// Looking up the kernel's name takes too long to do for each of its dispatches.
    fn note_overrun(&self, kernel: u64, overrun: LdsOverrun) {
        if lock(&self.overrunning).insert((kernel, images::generation())) {
            self.warn(overrun.note(wavetap_object::text::escape(&Code::loaded().kernel(kernel))));
        }
    }

    fn conclude(&self, verdict: Verdict) {
        self.update(|record| _ = record.verdict.get_or_insert(verdict));
    }

    /// Hardware would go on, so there is nothing true to tell the runtime.
    fn end(&self, verdict: Verdict) -> ! {
        self.conclude(verdict);
        exit(verdict)
    }
}

impl Observer for Recorder {
    fn incident(&self, incident: Incident) {
        match incident {
            Incident::Fault { kernel, fault } => {
                say(describe::fault(kernel, fault));
                match fault.kind {
                    FaultKind::Unsupported(_) | FaultKind::HostMemory => self.end(Verdict::Unsupported),
                    FaultKind::Strict(_) | FaultKind::Lds { .. } | FaultKind::Deadlock => self.end(Verdict::Finding),
                    _ => self.conclude(Verdict::Finding),
                }
            }
            // The debugger names the others by their signals. These would look like any illegal instruction.
            Incident::Caught { kernel, fault } => {
                if matches!(fault.kind, FaultKind::Unsupported(_) | FaultKind::Strict(_) | FaultKind::Lds { .. }) {
                    self.warn(describe::fault(kernel, fault));
                }
                self.tell_outer_runs(&fault.kind);
            }
            Incident::LdsOverrun { kernel, overrun } => self.note_overrun(kernel, overrun),
            Incident::Undebuggable(chip) => self.warn(format!(
                "the waves of a virtual {chip} cannot be debugged, only the host's threads; use another --gpu, such as gfx942"
            )),
            Incident::Halted { kernel, execution } => say(describe::halted(kernel, execution)),
            Incident::InvalidPacket(problem) => {
                say(problem);
                self.conclude(Verdict::Finding);
            }
            Incident::UnsupportedPacket(packet) => {
                say(format_args!("the virtual GPU does not implement {packet}"));
                self.end(Verdict::Unsupported);
            }
            Incident::UnsupportedIoctl(ioctl) => {
                self.warn(format!("the virtual driver does not implement the ioctl {ioctl}, which fails"));
            }
            _ => {}
        }
    }

    fn predates_alu_waits(&self, kernel: u64) -> bool {
        Code::loaded().predates_alu_waits(kernel)
    }

    fn executed(&self, Stats { waves, wave_instructions, lane_instructions, .. }: Stats) {
        if self.counting {
            self.update(|record| {
                record.counts += Counts { dispatches: 1, waves, wave_instructions, lane_instructions }
            });
        }
    }
}
