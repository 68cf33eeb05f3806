//! Findings about a dispatch that did not finish although no wave faulted. They say where all its waves are.

use std::cmp::Reverse;
use std::collections::HashMap;

use wavetap_emu::{Execution, FaultKind, Location, Status, Wave};
use wavetap_findings::{Finding, Kind, Related, WavePosition};
use wavetap_object::demangle;
use wavetap_object::text::counted;

use super::Explainer;
use crate::modules::{Module, Symbolizer, device_variables};

/// The most instructions that a finding lists waves at.
const MAX_GROUPS: usize = 16;

/// The size of `s_barrier` and of `s_sethalt`.
const STOPPING_INSTRUCTION_SIZE: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Activity {
    Running,
    Spinning(Location),
    AtBarrier,
    Halted,
}

/// Waves that do the same thing at the same instruction.
struct Group<'a> {
    activity: Activity,
    pc: u64,
    first: &'a Wave,
    count: usize,
}

impl Explainer<'_> {
    /// The finding for [`FaultKind::Deadlock`], with what each wave waits for.
    pub fn deadlock(&self, execution: &Execution) -> Finding {
        self.with_waves(self.cause(&FaultKind::Deadlock), execution)
    }

    /// The finding for a dispatch that was paused at the time limit.
    pub fn timeout(&self, execution: &Execution) -> Finding {
        self.with_waves(Finding::error(Kind::Timeout, "timed out before the kernel had finished"), execution)
    }

    /// The finding for a dispatch that was paused for another reason, such as Ctrl-C.
    pub fn interruption(&self, execution: &Execution) -> Finding {
        self.with_waves(Finding::error(Kind::Interrupted, "interrupted before the kernel had finished"), execution)
    }

    fn with_waves(&self, mut finding: Finding, execution: &Execution) -> Finding {
        let mut groups = group_waves(execution.waves(), finding.kind == Kind::Deadlock);
        let unlisted: usize = groups.drain(MAX_GROUPS.min(groups.len())..).map(|group| group.count).sum();
        let mut symbolizer = Symbolizer::new(self.modules);
        for Group { activity, pc, first, count } in &groups {
            let instruction = symbolizer.instruction_at(*pc, first.size());
            let location = symbolizer.locate(*pc, instruction, &Vec::from_iter(first.callers()));
            let sample = if *count > 1 { ", the first of them" } else { "" };
            finding.related.push(Related {
                message: format!("{} {}{sample}", counted(count, "wave"), self.describe(*activity)),
                location: self.in_kernel(location),
                wave: Some(WavePosition { workgroup: first.workgroup(), index: first.index(), lane: None }),
            });
        }

        // Waves at a barrier usually wait for others, which are then the ones to look at.
        let culprit = groups.iter().position(|group| group.activity != Activity::AtBarrier).unwrap_or(0);
        match finding.related.get(culprit) {
            Some(related) => (finding.location, finding.wave) = (related.location.clone(), related.wave),
            None => finding.location = self.in_kernel(finding.location),
        }
        if unlisted > 0 {
            finding.notes.push(format!("{} elsewhere", counted(unlisted, "more wave")));
        }
        if let unstarted @ 1.. = execution.unstarted_workgroups() {
            finding.notes.push(format!("{} not started", counted(unstarted, "workgroup")));
        }
        finding
    }

    fn describe(&self, activity: Activity) -> String {
        match activity {
            Activity::Running => "running".into(),
            Activity::AtBarrier => "waiting at a barrier".into(),
            Activity::Halted => "halted".into(),
            Activity::Spinning(Location::Lds(offset)) => format!("spinning on LDS offset {offset}"),
            Activity::Spinning(Location::Global(address)) => {
                let name = self.in_variable(address).or_else(|| Some(self.buffers.locate(address)?.to_string()));
                format!("spinning on {}", name.unwrap_or_else(|| format!("{address:#x}")))
            }
        }
    }

    fn in_variable(&self, address: u64) -> Option<String> {
        let Module { base, code } = self.modules.containing(address)?;
        let variables = device_variables(code.object()).ok()?;
        let variable = variables.iter().find(|variable| variable.addresses.contains(&(address - base)))?;
        Some(format!("offset {} in variable {}", address - base - variable.addresses.start, demangle(&variable.name)))
    }
}

/// The largest groups come first, and equal ones stay in the order of the grid.
fn group_waves(waves: Vec<&Wave>, is_deadlock: bool) -> Vec<Group<'_>> {
    let (mut groups, mut indices) = (Vec::<Group>::new(), HashMap::new());
    for wave in waves {
        // A wave that has stopped already points to the instruction after the one that stopped it.
        let previous = wave.pc().wrapping_sub(STOPPING_INSTRUCTION_SIZE);
        let (activity, pc) = match (wave.status(), wave.last_read()) {
            (Status::AtBarrier, _) => (Activity::AtBarrier, previous),
            (Status::Halted, _) => (Activity::Halted, previous),
            (_, Some(location)) if is_deadlock => (Activity::Spinning(location), wave.pc()),
            _ => (Activity::Running, wave.pc()),
        };
        let index = *indices.entry((activity, pc)).or_insert_with(|| {
            groups.push(Group { activity, pc, first: wave, count: 0 });
            groups.len() - 1
        });
        groups[index].count += 1;
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}
