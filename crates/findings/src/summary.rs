//! What the checks of a run have covered.

use std::collections::{BTreeSet, HashMap};
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use wavetap_object::text::{counted, escape};

use crate::collection::Findings;
use crate::kind::Severity;

/// The summary lists this many places and this many gaps.
const MAX_LISTED: usize = 50;

/// What a [`Summary`] counts.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    /// `check` counts dispatches.
    Dispatch,
    /// `lint` counts kernels and device functions.
    Function,
}

/// How much was checked, and what was not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The dispatches or functions that the filters chose. The runtime's own are not counted.
    pub checked: u64,
    /// Those that they left out.
    pub left_out: u64,
    /// How often something was found and suppressed.
    pub suppressed: u64,
    /// Sentences about what could not be checked.
    pub gaps: BTreeSet<String>,
}

impl AddAssign<&Self> for Summary {
    fn add_assign(&mut self, other: &Self) {
        self.checked += other.checked;
        self.left_out += other.left_out;
        self.suppressed += other.suppressed;
        self.gaps.extend(other.gaps.iter().cloned());
    }
}

impl Summary {
    /// The text that ends a run with these findings. The names in it are escaped.
    pub fn text(&self, findings: &Findings, unit: Unit) -> String {
        let count = |severity| findings.iter().filter(|it| it.severity == severity).count();
        let units = |count| match unit {
            Unit::Dispatch => format!("{count} {}", if count == 1 { "dispatch" } else { "dispatches" }),
            Unit::Function => counted(count, "function"),
        };
        let (errors, warnings) =
            (counted(count(Severity::Error), "error"), counted(count(Severity::Warning), "warning"));
        let mut lines = vec![format!("wavetap: {errors} and {warnings} in {}", units(self.checked))];
        lines.extend(abridged(lines_for(findings)));
        if self.suppressed > 0 {
            lines.push(format!("  suppressed: {}", counted(self.suppressed, "occurrence")));
        }
        if self.left_out > 0 {
            lines.push(format!("  not covered: {} that --kernel or --exclude-kernel left out", units(self.left_out)));
        }
        lines.extend(abridged(self.gaps.iter().map(|gap| format!("  not covered: {gap}")).collect()));
        lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("\n")
    }
}

fn abridged(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LISTED {
        let more = lines.drain(MAX_LISTED..).count();
        lines.push(format!("  and {more} more"));
    }
    lines
}

/// A line for each place. The instances of a template are many kernels with the same source lines.
fn lines_for(findings: &Findings) -> Vec<String> {
    let (mut places, mut indices) = (Vec::<(String, Vec<u64>)>::new(), HashMap::new());
    for finding in findings.iter() {
        let location = &finding.location;
        let source = location.file.as_ref().zip(location.line).map(|(file, line)| format!(" at {file}:{line}"));
        let place = source.or_else(|| Some(format!(" in {}", location.demangled.as_ref()?))).unwrap_or_default();
        let line = format!("  {}: {}{place}", finding.severity, finding.kind);
        let index = *indices.entry(line.clone()).or_insert(places.len());
        places.resize(places.len().max(index + 1), (line, Vec::new()));
        places[index].1.push(finding.count);
    }
    let line = |(mut line, counts): (String, Vec<u64>)| {
        let count: u64 = counts.iter().sum();
        line.extend((count > 1).then(|| format!(", {count} times")));
        line.extend((counts.len() > 1).then(|| format!(" in {} findings", counts.len())));
        line
    };
    places.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::Finding;
    use crate::kind::Kind;

    #[test]
    fn findings_at_one_source_line_share_a_line() {
        let mut findings = Findings::default();
        for (kernel, line) in [("scan<int>", 9), ("sort", 2), ("scan<float>", 9)] {
            let mut finding = Finding::error(Kind::Race, "a race");
            let location = &mut finding.location;
            (location.kernel, location.file, location.line) = (Some(kernel.into()), Some("a.hip".into()), Some(line));
            findings.add(finding);
        }
        assert_eq!(
            lines_for(&findings),
            ["  error: race at a.hip:9, 2 times in 2 findings", "  error: race at a.hip:2"]
        );
    }
}
