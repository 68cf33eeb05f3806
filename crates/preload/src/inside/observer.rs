//! What becomes of the driver's news: messages for the user, and a record for the supervisor.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::sync::{Mutex, PoisonError};

use wavetap_emu::{FaultKind, Stats};
use wavetap_kfd::{Incident, Observer};

use super::code::Code;
use super::{describe, exit, say};
use crate::session::{Counts, Record, Session, Verdict};

pub(super) struct Recorder {
    file: File,
    record: Mutex<Record>,
    counting: bool,
    /// The warnings that have been given. Their cause can come back many times.
    warned: Mutex<HashSet<String>>,
}

impl Recorder {
    pub(super) fn new(session: &Session, record: Record) -> io::Result<Self> {
        let (file, counting) = (session.add_record(&record)?, record.stats_file.is_some());
        Ok(Self { file, record: Mutex::new(record), counting, warned: Mutex::default() })
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Record)) {
        let mut record = self.record.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut record);
        if let Err(error) = record.save(&self.file) {
            say(format_args!("cannot keep this process's results: {error}"));
            exit(record.verdict.unwrap_or(Verdict::BadInput));
        }
    }

    fn warn(&self, warning: String) {
        if self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.clone()) {
            say(warning);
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
            }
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
