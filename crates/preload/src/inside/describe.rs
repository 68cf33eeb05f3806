//! Says where waves were, in the terms of the program's source.

use std::collections::BTreeMap;
use std::fmt::Write;

use wavetap_emu::{Execution, Fault, FaultKind, Status, Wave};
use wavetap_object::text::escape;

use super::code::Code;

/// A longer backtrace keeps this many calls at each end.
const CALLS_AT_AN_END: usize = 8;
const MAX_PLACES: usize = 8;

pub(super) fn fault(kernel: u64, fault: &Fault) -> String {
    let code = Code::loaded();
    let mut text = format!("GPU fault in {}: {}", escape(&code.kernel(kernel)), fault.kind);
    let _ = write!(text, "\n  {}", wave_name(fault.workgroup, fault.wave));
    if let Some(lane) = fault.lane {
        let _ = write!(text, ", lane {lane}");
    }
    if let Some(instruction) = fault.instruction {
        let _ = write!(text, ": {instruction}");
    }
    backtrace(&code, &mut text, fault.pc, &fault.callers);
    if let FaultKind::Strict(violation) = &fault.kind
        && let Some((address, instruction)) = violation.earlier()
    {
        let _ = write!(text, "\n  after {instruction}");
        backtrace(&code, &mut text, address, &[]);
    }
    if matches!(fault.kind, FaultKind::Scratch { .. }) && !fault.callers.is_empty() {
        text += "\n  if the stack has overflowed, hipDeviceSetLimit(hipLimitStackSize, BYTES) enlarges it, as far as HIP allows";
    }
    text
}

pub(super) fn halted(kernel: u64, execution: &Execution) -> String {
    let code = Code::loaded();
    let mut text = format!("time ran out in {}", escape(&code.kernel(kernel)));
    let mut places = BTreeMap::<u64, Vec<&Wave>>::new();
    execution.waves().into_iter().for_each(|wave| places.entry(wave.pc()).or_default().push(wave));
    for (&pc, waves) in places.iter().take(MAX_PLACES) {
        let _ = write!(text, "\n  {}", wave_name(waves[0].workgroup(), waves[0].index()));
        if waves.len() > 1 {
            let _ = write!(text, ", and {} more", waves.len() - 1);
        }
        text += if waves[0].status() == Status::AtBarrier { ": at a barrier" } else { "" };
        backtrace(&code, &mut text, pc, &waves[0].callers().collect::<Vec<_>>());
    }
    if places.len() > MAX_PLACES {
        let _ = write!(text, "\n  and waves at {} more places", places.len() - MAX_PLACES);
    }
    if let unstarted @ 1.. = execution.unstarted_workgroups() {
        let _ = write!(text, "\n  workgroups not started: {unstarted}");
    }
    text
}

fn wave_name([x, y, z]: [u32; 3], wave: u32) -> String {
    format!("workgroup ({x},{y},{z}), wave {wave}")
}

fn backtrace(code: &Code, text: &mut String, pc: u64, callers: &[u64]) {
    let addresses = [&[pc], callers].concat();
    // Recursion repeats one call.
    let runs: Vec<_> = addresses.chunk_by(u64::eq).collect();
    let left_out = CALLS_AT_AN_END..runs.len().saturating_sub(CALLS_AT_AN_END);
    for (index, run) in runs.iter().enumerate() {
        if !left_out.contains(&index) {
            text.extend(code.frames(run[0]).iter().map(|frame| format!("\n    at {}", escape(frame))));
            text.extend((run.len() > 1).then(|| format!(", {} times", run.len())));
        } else if index == left_out.start {
            let calls: usize = runs[left_out.clone()].iter().map(|run| run.len()).sum();
            let _ = write!(text, "\n    calls left out: {calls}");
        }
    }
}
