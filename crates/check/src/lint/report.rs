//! Turns the problems that `lint` has found into findings.

use std::collections::HashMap;
use std::fmt::Write;

use wavetap_analysis::{Function, Instruction};
use wavetap_emu::{Rule, Violation};
use wavetap_findings::{CodeLocation, Finding, Kind, Locator, Original, Related, Severity};
use wavetap_object::{CodeObject, Entry};

use crate::kind_of_rule;

/// Unrolled assembly can break one rule in thousands of places. A kernel gets this many findings for each rule.
const MAX_ALIKE: u32 = 8;

#[derive(Clone)]
pub(super) struct Problem {
    pub kind: Kind,
    pub severity: Severity,
    message: String,
    pub section: usize,
    pub at: Option<Instruction>,
    /// The earlier instruction that plays a part, and which part.
    earlier: Option<(Instruction, Rule)>,
    pub note: Option<&'static str>,
}

impl Problem {
    pub fn of_metadata(message: String) -> Self {
        Self {
            kind: Kind::Metadata,
            severity: Severity::Error,
            message,
            section: 0,
            at: None,
            earlier: None,
            note: None,
        }
    }

    /// The same problem at the instruction of `function` with this index.
    pub fn at(self, function: &Function, index: usize) -> Self {
        Self { section: function.section(), at: Some(function.instructions()[index]), ..self }
    }

    /// Problems with the same key are one, however many paths or callers lead there. Without an instruction, there is
    /// none.
    pub fn key(&self) -> Option<(Kind, bool, usize, u64)> {
        Some((self.kind, self.severity == Severity::Error, self.section, self.at?.address))
    }

    pub fn with_note(self, note: &'static str) -> Self {
        Self { note: Some(note), ..self }
    }

    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }
}

impl From<Violation> for Problem {
    fn from(violation: Violation) -> Self {
        let earlier = violation.earlier().map(|(address, inst)| (Instruction::new(address, inst), violation.rule()));
        Self { kind: kind_of_rule(violation.rule()), earlier, ..Self::of_metadata(violation.to_string()) }
    }
}

pub(super) struct Reporter<'a> {
    entry: &'a Entry,
    object: &'a CodeObject<'a>,
    /// Most objects have no findings, so this is made only when it is needed.
    locator: Option<Locator<'a>>,
}

impl<'a> Reporter<'a> {
    pub fn new(entry: &'a Entry, object: &'a CodeObject<'a>) -> Self {
        Self { entry, object, locator: None }
    }

    pub fn finding(&mut self, kernel: Option<&str>, problem: Problem) -> Finding {
        let mut finding = Finding::error(problem.kind, problem.message);
        finding.severity = problem.severity;
        finding.location = self.locate(kernel, problem.at);
        if let Some((earlier, rule)) = problem.earlier {
            let location = self.locate(kernel, Some(earlier));
            finding.related = vec![Related { message: rule.role_of_earlier().into(), location, wave: None }];
        }
        finding.notes.extend(problem.note.map(str::to_owned));
        finding.notes.push(format!("this is the code for {} in {}", self.entry.target_name(), self.entry.uri()));
        finding
    }

    fn locate(&mut self, kernel: Option<&str>, instruction: Option<Instruction>) -> CodeLocation {
        let mut location = CodeLocation::default();
        location.uri = Some(self.entry.uri().to_string());
        kernel.inspect(|name| location.set_kernel(name));
        if let Some(Instruction { address, inst, .. }) = instruction {
            let locator = self.locator.get_or_insert_with(|| Locator::new(self.object));
            (location.address, location.instruction) = (Some(address), Some(inst.to_string()));
            location.original = Original::at(self.object, address);
            location.set_frames(locator.frames(address));
        }
        location
    }
}

/// Folds the findings beyond [`MAX_ALIKE`] into the last that stays, which counts them and lists their addresses.
/// Findings at different source lines are not alike.
pub(super) fn fold_repeats(findings: Vec<Finding>) -> Vec<Finding> {
    let (mut kept, mut groups) = (Vec::<Finding>::new(), HashMap::new());
    for finding in findings {
        let (at, rule) = (&finding.location, finding.message.replace(|it: char| it.is_ascii_digit(), ""));
        let key = (at.kernel.clone(), at.file.clone(), at.line, finding.severity == Severity::Error, rule);
        let (count, last) = groups.entry(key).or_insert((0, 0));
        let Some(address) = at.address.filter(|_| *count == MAX_ALIKE) else {
            (*count, *last) = (*count + 1, kept.len());
            kept.push(finding);
            continue;
        };
        let last = &mut kept[*last];
        last.count += 1;
        match last.notes.last_mut() {
            Some(addresses) if last.count > 2 => _ = write!(addresses, ", {address:#x}"),
            _ => last.notes.push(format!("the same rule is broken at {address:#x}")),
        }
    }
    kept.shrink_to_fit();
    kept
}
