//! Saves and loads a report as JSON. The file also holds the sums of the counts, so that scripts need not compute them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use wavetap_object::demangle;
use wavetap_object::text::write_json;

use super::views::InBuild;
use super::{Counts, Function, KernelBuild, Line, NotCovered, Report, Traffic};
use crate::{Error, Result, Tool};

const FORMAT: &str = "wavetap-report";
/// Keys may be added within a version. The version rises when a key is removed or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Saved<'a> {
    format: &'static str,
    version: u32,
    tools: &'a BTreeSet<Tool>,
    partial: bool,
    partial_because: &'a [String],
    not_covered: &'a [NotCovered],
    #[serde(flatten)]
    profile: Option<SavedProfile<'a>>,
    #[serde(flatten)]
    memtrace: Option<SavedMemtrace<'a>>,
    functions: Vec<SavedFunction<'a>>,
}

#[derive(Serialize)]
struct SavedProfile<'a> {
    #[serde(flatten)]
    counts: Counts,
    kernels: Vec<SavedKernel<'a>>,
    classes: BTreeMap<&'a str, Counts>,
    lines: Vec<AtLine<'a, Counts>>,
}

#[derive(Serialize)]
struct SavedKernel<'a> {
    name: &'a str,
    demangled: Cow<'a, str>,
    target: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    build: Option<u32>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    reports: &'a [String],
    #[serde(flatten)]
    counts: Counts,
    classes: BTreeMap<&'a str, Counts>,
}

#[derive(Serialize)]
struct SavedMemtrace<'a> {
    traffic: Traffic,
    traffic_by_line: Vec<AtLine<'a, Traffic>>,
}

#[derive(Serialize)]
struct AtLine<'a, T> {
    #[serde(flatten)]
    line: Line<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    build: Option<u32>,
    #[serde(flatten)]
    sum: T,
}

#[derive(Serialize)]
struct SavedFunction<'a> {
    demangled: Cow<'a, str>,
    #[serde(flatten)]
    counts: Option<Counts>,
    #[serde(flatten)]
    function: &'a Function,
}

/// The keys that are read before the rest: the format, its version, and the totals to check against.
#[derive(Deserialize)]
struct Header {
    format: Option<String>,
    version: Option<u32>,
    wave_instructions: Option<u64>,
    lane_instructions: Option<u64>,
}

impl Report {
    /// Writes the report as one line of JSON.
    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        fn at_lines<T>(sums: Vec<(InBuild<Option<Line<'_>>>, T)>) -> Vec<AtLine<'_, T>> {
            sums.into_iter().filter_map(|((line, build), sum)| Some(AtLine { line: line?, build, sum })).collect()
        }
        let has_profile = self.tools.contains(&Tool::Profile);
        let functions = self.functions.iter().map(|function| SavedFunction {
            demangled: demangle(&function.name),
            counts: has_profile.then(|| function.counts()),
            function,
        });
        let saved = Saved {
            format: FORMAT,
            version: VERSION,
            tools: &self.tools,
            partial: self.is_partial(),
            partial_because: &self.partial_because,
            not_covered: &self.not_covered,
            profile: has_profile.then(|| SavedProfile {
                counts: self.counts(),
                kernels: self.saved_kernels(),
                classes: self.rank(|_, instruction| instruction.class.as_str()).into_iter().collect(),
                lines: at_lines(self.lines()),
            }),
            memtrace: self.tools.contains(&Tool::Memtrace).then(|| SavedMemtrace {
                traffic: self.accesses().map(|(_, access)| access).collect(),
                traffic_by_line: at_lines(self.traffic()),
            }),
            functions: functions.collect(),
        };
        write_json(&mut out, &saved)?;
        out.write_all(b"\n")
    }

    fn saved_kernels(&self) -> Vec<SavedKernel<'_>> {
        let mut classes = BTreeMap::<KernelBuild<'_>, BTreeMap<&str, Counts>>::new();
        for ((kernel, class), counts) in self.rank(|function, it| (function.kernel_build(), it.class.as_str())) {
            classes.entry(kernel).or_default().insert(class, counts);
        }
        let reports: BTreeMap<_, _> = self.numbered_builds().map(|it| (it.kernel_build(), &it.reports[..])).collect();
        let saved = self.kernels().into_iter().map(|(kernel, counts)| SavedKernel {
            name: kernel.name,
            demangled: demangle(kernel.name),
            target: kernel.target,
            build: kernel.build,
            reports: reports.get(&kernel).copied().unwrap_or_default(),
            counts,
            classes: classes.remove(&kernel).unwrap_or_default(),
        });
        saved.collect()
    }

    /// Reads what [`Report::write_json`] wrote, and checks it against its own totals.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        let damaged = |problem: serde_json::Error| Error::DamagedReport(problem.to_string());
        let is_ours = bytes.windows(FORMAT.len()).take(256).any(|window| window == FORMAT.as_bytes());
        let header: Header =
            serde_json::from_slice(bytes).map_err(|error| if is_ours { damaged(error) } else { Error::NotAReport })?;
        match (header.format.as_deref(), header.version) {
            (Some(FORMAT), Some(VERSION)) => {}
            (Some(FORMAT), Some(found)) if found > VERSION => {
                return Err(Error::Newer { what: "the report", found, known: VERSION });
            }
            (Some(FORMAT), _) => return Err(Error::DamagedReport("it has no valid version".into())),
            _ => return Err(Error::NotAReport),
        }
        let report: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        let counts = report.counts();
        if [header.wave_instructions, header.lane_instructions].map(Option::unwrap_or_default)
            != [counts.wave_instructions, counts.lane_instructions]
        {
            return Err(Error::DamagedReport("its instructions do not add up to its totals".into()));
        }
        match report.functions.iter().find(|function| !function.is_consistent()) {
            Some(function) => Err(Error::DamagedReport(format!("the entry for {} contradicts itself", function.name))),
            None => Ok(report),
        }
    }
}

impl Function {
    fn is_consistent(&self) -> bool {
        let mut instructions = self.instructions().chain(self.accesses.iter().map(|access| &access.instruction));
        instructions.all(|instruction| instruction.source.is_none_or(|index| index < self.sources.len()))
            && self.accesses.is_sorted_by_key(|access| access.instruction.address)
    }
}
