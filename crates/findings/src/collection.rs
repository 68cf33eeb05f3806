//! The findings of one run.

use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use wavetap_object::text::write_json;

use crate::finding::{CodeLocation, Finding, StackFrame};
use crate::kind::{Kind, Kinds};
use crate::sarif;

/// Findings in the order in which they first happened, with repeats counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings(Vec<Finding>);

impl Findings {
    /// Adds a finding, or adds its count to the one that it repeats. Returns whether it was new.
    pub fn add(&mut self, finding: Finding) -> bool {
        if let Some(known) = self.0.iter_mut().find(|known| is_repeat(known, &finding)) {
            known.count += finding.count;
            return false;
        }
        self.0.push(finding);
        true
    }

    /// Adds findings that are known to repeat no other, which takes no search.
    pub fn add_distinct(&mut self, findings: Vec<Finding>) {
        self.0.extend(findings);
    }

    /// Forgets the finding that `finding` would be a repeat of.
    pub fn remove(&mut self, finding: &Finding) {
        self.0.retain(|known| !is_repeat(known, finding));
    }

    /// The findings, the earliest first.
    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter()
    }

    /// Writes one JSON object a line, which is nothing if there are no findings.
    pub fn write_json_lines(&self, out: &mut dyn Write) -> io::Result<()> {
        self.iter().try_for_each(|finding| write_json(&mut *out, finding).and_then(|()| writeln!(out)))
    }

    /// Writes a SARIF 2.1.0 log. Source files under `root` get paths relative to it, which is how code review tools
    /// match them with the files of a repository. `is_complete` is false if the run was cut short by something that is
    /// no finding, so that a log with no results does not pass for a clean one.
    pub fn write_sarif(&self, out: &mut dyn Write, root: &Path, is_complete: bool) -> io::Result<()> {
        write_json(&mut *out, &sarif::log(&self.0, root, is_complete)).and_then(|()| writeln!(out))
    }
}

/// Messages name addresses and counts that differ from one time to the next, so they only decide where no place is
/// known. For the same reason URIs do not count: one that names memory holds a process ID.
fn is_repeat(first: &Finding, second: &Finding) -> bool {
    let (one, other) = (&first.location, &second.location);
    if (first.kind, first.severity, &one.kernel) != (second.kind, second.severity, &other.kernel) {
        return false;
    }
    // An unrolled loop repeats one mistake in many instructions, so the checks go by source lines where there are any.
    let goes_by_line = Kinds::CHECKED.without(Kinds::STRICT).contains(first.kind);
    let is_same = |one: &CodeLocation, other: &CodeLocation| {
        let instruction = |it: &CodeLocation| {
            (it.address, it.instruction.clone(), it.frames.iter().map(|it| it.address).collect::<Vec<_>>())
        };
        (&one.file, one.line) == (&other.file, other.line)
            && if goes_by_line {
                one.line.is_some() || instruction(one) == instruction(other)
            } else {
                (one.address, &one.instruction) == (other.address, &other.instruction)
            }
    };
    match (first.kind, first.related.first(), second.related.first()) {
        (Kind::Race | Kind::Barrier, Some(ones), Some(others)) => {
            let pairs = [
                [(one, other), (&ones.location, &others.location)],
                [(one, &others.location), (&ones.location, other)],
            ];
            // Without lines, it is enough that two races have one instruction in common.
            let needed = if one.line.is_some() { 2 } else { 1 };
            pairs.iter().any(|pair| pair.iter().filter(|(one, other)| is_same(one, other)).count() >= needed)
        }
        _ if one.kernel.is_none() && one.frames.is_empty() => first.message == second.message,
        // Programs wrap the calls of the runtime, so only the whole backtrace tells two of the host's apart. Under an
        // interpreter even that is the same, but the message starts with the function's name.
        _ if goes_by_line && one.kernel.is_none() => {
            let place = |frame: &StackFrame| frame.line.map(u64::from).ok_or(frame.address);
            one.frames.iter().map(place).eq(other.frames.iter().map(place))
                && one.file == other.file
                && first.message.split(' ').next() == second.message.split(' ').next()
        }
        (_, Some(ones), Some(others)) if goes_by_line => {
            is_same(one, other) && is_same(&ones.location, &others.location)
        }
        _ => {
            is_same(one, other)
                && (!goes_by_line
                    || first.buffer.as_ref().map(|it| &it.name) == second.buffer.as_ref().map(|it| &it.name))
        }
    }
}

impl Extend<Finding> for Findings {
    fn extend<I: IntoIterator<Item = Finding>>(&mut self, findings: I) {
        for finding in findings {
            self.add(finding);
        }
    }
}

impl FromIterator<Finding> for Findings {
    fn from_iter<I: IntoIterator<Item = Finding>>(findings: I) -> Self {
        let mut all = Self::default();
        all.extend(findings);
        all
    }
}

impl IntoIterator for Findings {
    type Item = Finding;
    type IntoIter = std::vec::IntoIter<Finding>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_of_the_host_through_one_wrapper_are_told_apart() {
        let through_wrapper = |(function, line): (&str, u32)| {
            let frame = |line| StackFrame { file: Some("a.cpp".into()), line: Some(line), ..StackFrame::default() };
            let mut finding = Finding::error(Kind::OutOfBounds, format!("{function} writes too much"));
            finding.location.set_frames(vec![frame(1), frame(line)]);
            finding
        };
        let calls = [("hipMemset", 7), ("hipMemset", 8), ("hipMemset", 7), ("hipMemcpy", 7)];
        let findings = Findings::from_iter(calls.map(through_wrapper));
        assert_eq!(Vec::from_iter(findings.iter().map(|it| it.count)), [2, 1, 1]);
    }
}
