//! Turns what the emulator reports into findings, in the terms of the program's kernels, source and buffers.
//!
//! This is the only place that decides which [`Kind`] a fault is and what advice goes with it.

mod defects;
mod host;
mod waves;

use wavetap_check::kind_of_rule;
use wavetap_emu::{Dispatch, Fault, FaultKind, Stats};
use wavetap_findings::{BufferMap, CodeLocation, Finding, Kind, Related, WavePosition};
use wavetap_isa::Chip;

pub(crate) use self::host::HostExplainer;
use crate::job::MISSING_HOST_SERVICES;
use crate::modules::{Modules, Symbolizer};

const UNMAPPED_CAUSES: &str =
    "this GPU may lack peer access, or a call of hipMemMap or hipMemSetAccess for these bytes";
const SCRATCH_CAUSES: &str = "the stack has overflowed, or an index into a local array is out of range";
const INDEX_CAUSE: &str = "an index into a local array is out of range";
const STACK_ADVICE: &str =
    "a dynamic stack grows with hipDeviceSetLimit(hipLimitStackSize, BYTES), or with --stack BYTES for one kernel";
const LDS_ADVICE: &str =
    "the launch may need more dynamic LDS: HIP's shared memory size, or --lds BYTES for one kernel";

/// What is known about a dispatch, with which its faults are explained.
#[derive(Clone, Copy)]
pub struct Explainer<'a> {
    /// The code that is loaded.
    pub modules: &'a Modules,
    /// The buffers that have names.
    pub buffers: &'a BufferMap,
    /// Whether AMD's runtime is there to serve `malloc` and buffered `printf`. For a [`Job`](crate::job::Job) it is
    /// not.
    pub has_runtime: bool,
    /// The address of the kernel's descriptor.
    pub kernel: u64,
}

impl Explainer<'_> {
    /// The finding for a fault of one wave. For a deadlock, [`Explainer::deadlock`] says more.
    pub fn fault(&self, fault: &Fault) -> Finding {
        let mut symbolizer = Symbolizer::new(self.modules);
        let mut finding = self.cause_with_related(&fault.kind, &mut symbolizer);
        finding.location = self.in_kernel(symbolizer.locate(fault.pc, fault.instruction, &fault.callers));
        finding.wave = Some(WavePosition { workgroup: fault.workgroup, index: fault.wave, lane: fault.lane });
        finding
    }

    fn cause_with_related(&self, fault: &FaultKind, symbolizer: &mut Symbolizer) -> Finding {
        let mut finding = self.cause(fault);
        if let FaultKind::Strict(violation) = fault
            && let Some((pc, instruction)) = violation.earlier()
        {
            let message = violation.rule().role_of_earlier();
            let location = self.in_kernel(symbolizer.locate(pc, Some(instruction), &[]));
            finding.related.push(Related { message: message.into(), location, wave: None });
        }
        finding
    }

    /// The part of [`Explainer::fault`] that says what went wrong but not where. A debugger shows the location itself.
    pub fn cause(&self, fault: &FaultKind) -> Finding {
        let mut finding = Finding::error(kind_of(fault), fault.to_string());
        match *fault {
            FaultKind::Memory { address, .. } if !self.has_runtime && MISSING_HOST_SERVICES.contains(&address) => {
                finding.kind = Kind::Unsupported;
                finding.message = "`malloc` and buffered `printf` need a runtime".into();
                finding.notes.push("`wavetap run` runs a whole program, with its runtime".into());
            }
            FaultKind::Memory { address, .. }
            | FaultKind::ReadOnly { address, .. }
            | FaultKind::Misaligned { address, .. } => {
                (finding.fault_address, finding.buffer) = (Some(address), self.buffers.locate(address));
                let is_within = finding.buffer.as_ref().is_some_and(|it| (0..it.size).contains(&(it.offset as u64)));
                if is_within && self.has_runtime && matches!(fault, FaultKind::Memory { .. }) {
                    finding.message =
                        finding.message.replace("is outside every buffer", "is in memory that is not mapped");
                    finding.notes.push(UNMAPPED_CAUSES.into());
                }
            }
            FaultKind::Scratch { .. } => {
                let has_dynamic_stack = self.modules.kernel_at(self.kernel).is_none_or(|it| it.uses_dynamic_stack());
                let notes: &[&str] = if has_dynamic_stack { &[SCRATCH_CAUSES, STACK_ADVICE] } else { &[INDEX_CAUSE] };
                finding.notes.extend(notes.iter().map(|&note| note.into()));
            }
            FaultKind::Lds { .. } => finding.notes.push(LDS_ADVICE.into()),
            _ => {}
        }
        finding
    }

    /// The warning for a dispatch that accessed LDS out of range, if it did. On hardware that is no fault.
    pub fn lds_overrun(&self, chip: Chip, dispatch: &Dispatch, stats: &Stats) -> Option<Finding> {
        let accesses = match stats.lds_out_of_range {
            0 => return None,
            1 => "1 access was".to_owned(),
            count => format!("{count} accesses were"),
        };
        let (asked, allocated) = (dispatch.lds_size, dispatch.lds_size.next_multiple_of(chip.lds_granule()));
        let message = format!("{accesses} beyond the workgroup's {allocated} bytes of LDS");
        let mut finding = Finding::warning(Kind::OutOfBounds, message);
        finding.location = self.in_kernel(CodeLocation::default());
        if asked < allocated {
            finding.notes.push(format!("the GPU has rounded up the {asked} bytes that the launch asked for"));
        }
        finding.notes.push("such loads give zero and such stores are dropped; --strict stops at the first".into());
        finding.notes.push(LDS_ADVICE.into());
        Some(finding)
    }

    fn in_kernel(&self, mut location: CodeLocation) -> CodeLocation {
        if let Some(kernel) = self.modules.kernel_at(self.kernel) {
            location.set_kernel(&kernel.name);
        }
        location
    }
}

fn kind_of(fault: &FaultKind) -> Kind {
    match fault {
        FaultKind::Memory { .. }
        | FaultKind::ReadOnly { .. }
        | FaultKind::Misaligned { .. }
        | FaultKind::Scratch { .. }
        | FaultKind::Fetch => Kind::MemoryFault,
        FaultKind::Lds { .. } => Kind::OutOfBounds,
        FaultKind::Undecodable { .. } | FaultKind::Illegal(_) => Kind::IllegalInstruction,
        FaultKind::Trap(_) => Kind::Trap,
        FaultKind::Strict(violation) => kind_of_rule(violation.rule()),
        FaultKind::Deadlock => Kind::Deadlock,
        FaultKind::Unsupported(_) | FaultKind::HostMemory => Kind::Unsupported,
    }
}
