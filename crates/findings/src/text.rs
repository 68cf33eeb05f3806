//! The one text layout of a finding.
//!
//! ```text
//! wavetap: error: atomic of 4 bytes at 0x0 is outside every buffer [memory-fault]
//!   in kernel inc(int*)
//!   in workgroup (0,0,0), wave 0, lane 0
//!   at 0x1938: global_atomic_add v0, v1, s[0:1]
//!       amd_hip_atomic.h:217 in atomicAdd(int*, int)
//!       inlined at count.hip:8 in inc(int*)
//! ```
//!
//! The message comes first and the kernel has a line of its own, since the name of a template can fill a screen. The
//! first word tells the finding apart from the output of the program, which shares its standard error.

use std::fmt;

use wavetap_object::text::{counted, escape};

use crate::finding::{CodeLocation, Finding, Original, Related, StackFrame, WavePosition};

/// A longer backtrace shows this many calls at each of its ends.
const CALLS_AT_EACH_END: usize = 8;
/// A longer name of a function is abbreviated in backtraces.
const MAX_NAME_LENGTH: usize = 120;

impl Finding {
    /// What went wrong but not where: the message, and a line for each note. It is not escaped.
    pub fn explanation(&self) -> String {
        self.remarks().fold(self.message.clone(), |text, remark| format!("{text}\n  note: {remark}"))
    }

    /// The lines that follow the location: where the address is, and then the notes. They are not escaped.
    pub(crate) fn remarks(&self) -> impl Iterator<Item = String> {
        self.buffer.iter().map(|buffer| format!("the address is {buffer}")).chain(self.notes.iter().cloned())
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![format!("wavetap: {}: {} [{}]", self.severity, self.message, self.kind)];
        lines.extend(self.location.demangled.iter().map(|kernel| format!("  in kernel {kernel}")));
        // A deadlock or a timeout lists where all its waves are, and its own location is one of those.
        let is_listed = |related: &Related| (&related.location, related.wave) == (&self.location, self.wave);
        if self.location.address.is_none() || !self.related.iter().any(is_listed) {
            lines.extend(location_lines(&self.location, self.wave).map(|line| format!("  {line}")));
        }
        for related in &self.related {
            lines.push(format!("  {}:", related.message));
            lines.extend(location_lines(&related.location, related.wave).map(|line| format!("    {line}")));
        }
        lines.extend(self.remarks().map(|remark| format!("  note: {remark}")));
        f.write_str(&lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("\n"))
    }
}

impl fmt::Display for WavePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [x, y, z] = self.workgroup;
        write!(f, "workgroup ({x},{y},{z}), wave {}", self.index)?;
        self.lane.map_or(Ok(()), |lane| write!(f, ", lane {lane}"))
    }
}

impl fmt::Display for Original {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:#x}", if self.inserted { "inserted at the original" } else { "originally" }, self.address)
    }
}

fn location_lines(location: &CodeLocation, wave: Option<WavePosition>) -> impl Iterator<Item = String> {
    // Frames stand under their instruction. Those of the host have none.
    let indent = if location.address.is_some() { "    " } else { "" };
    let backtrace = backtrace(&location.frames).into_iter().map(move |line| format!("{indent}{line}"));
    wave.map(|wave| format!("in {wave}")).into_iter().chain(instruction_line(location)).chain(backtrace)
}

fn instruction_line(location: &CodeLocation) -> Option<String> {
    let mut line = format!("at {:#x}", location.address?);
    line.extend(location.original.map(|original| format!(", {original}")));
    line.extend(location.uri.is_none().then_some(", outside every code object"));
    line.extend(location.instruction.iter().map(|instruction| format!(": {instruction}")));
    Some(line)
}

fn backtrace(frames: &[StackFrame]) -> Vec<String> {
    // A call is one frame that was not inlined, with the frames that were inlined into it.
    let calls: Vec<_> = frames.split_inclusive(|frame| !frame.inlined).collect();
    let Some((innermost, callers)) = calls.split_first() else { return Vec::new() };
    // The line above has shown the address, so a frame that has nothing else would only repeat it.
    let is_known = |frame: &StackFrame| frame.function.is_some() || frame.file.is_some();
    let mut lines = if innermost.iter().any(is_known) { call_lines(innermost, "") } else { Vec::new() };

    // Recursion repeats one call many times.
    let repeats: Vec<_> = callers.chunk_by(PartialEq::eq).collect();
    let left_out = CALLS_AT_EACH_END..repeats.len().saturating_sub(CALLS_AT_EACH_END);
    for (index, same) in repeats.iter().enumerate() {
        if !left_out.contains(&index) {
            let lead =
                if same.len() > 1 { format!("called {} times from ", same.len()) } else { "called from ".into() };
            let mut call = call_lines(same[0], &lead);
            call[0].extend(same[0][0].original.map(|original| format!(", {original}")));
            lines.extend(call);
        } else if index == left_out.start {
            let count: usize = repeats[left_out.clone()].iter().map(|same| same.len()).sum();
            lines.push(format!("({} left out)", counted(count, "call")));
        }
    }
    lines
}

/// A line for each frame of one call, of which the first starts with `lead`.
fn call_lines(frames: &[StackFrame], lead: &str) -> Vec<String> {
    let line = |(index, frame): (usize, &StackFrame)| {
        let source = frame.file.as_ref().zip(frame.line).map(|(file, line)| format!("{file}:{line}"));
        let position = source.unwrap_or_else(|| format!("{:#x}", frame.address));
        let function =
            frame.function.as_ref().map_or(String::new(), |function| format!(" in {}", abbreviate(function)));
        format!("{}{position}{function}", if index == 0 { lead } else { "inlined at " })
    };
    frames.iter().enumerate().map(line).collect()
}

/// Leaves out what stands between brackets in a long name. Those of a library of templates have thousands of characters.
fn abbreviate(name: &str) -> String {
    /// These have brackets that enclose no arguments.
    const KEPT_WHOLE: [&str; 8] =
        ["(anonymous namespace)", "()", "->", "operator<=>", "operator<<", "operator>>", "operator<", "operator>"];
    if name.len() <= MAX_NAME_LENGTH {
        return name.into();
    }
    let (mut short, mut depth, mut rest) = (String::new(), 0usize, name);
    while let Some(first) = rest.chars().next() {
        let after = KEPT_WHOLE.iter().find_map(|it| rest.strip_prefix(it)).unwrap_or(&rest[first.len_utf8()..]);
        let token = &rest[..rest.len() - after.len()];
        depth = depth.saturating_sub(matches!(token, ">" | ")").into());
        if depth == 0 {
            short.extend([token, if matches!(token, "<" | "(") { "..." } else { "" }]);
        }
        depth += usize::from(matches!(token, "<" | "("));
        rest = after;
    }
    if depth == 0 { short } else { name.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(function: &str, line: u32, inlined: bool) -> StackFrame {
        let (function, file) = (Some(function.into()), Some("a.c".into()));
        StackFrame { function, file, line: Some(line), inlined, ..StackFrame::default() }
    }

    #[test]
    fn a_recursive_call_is_shown_once_with_its_count() {
        let mut frames = vec![frame("leaf", 1, true), frame("walk", 5, false)];
        frames.extend(std::iter::repeat_n(frame("walk", 6, false), 1000));
        frames.push(frame("kernel", 9, false));
        let expected = [
            "a.c:1 in leaf",
            "inlined at a.c:5 in walk",
            "called 1000 times from a.c:6 in walk",
            "called from a.c:9 in kernel",
        ];
        assert_eq!(backtrace(&frames), expected);
    }

    #[test]
    fn a_long_name_loses_its_arguments() {
        let long = "tuple<int, pair<float, (mode)1>>, ".repeat(4);
        let name = format!("void (anonymous namespace)::scan<{long}2>::operator()<{long}int>({long}int) const");
        assert_eq!(abbreviate(&name), "void (anonymous namespace)::scan<...>::operator()<...>(...) const");
        assert_eq!(abbreviate(&format!("key<{long}2>::operator<(int)")), "key<...>::operator<(...)");
        assert_eq!(abbreviate(&format!("key::operator=<{long}2>()")), "key::operator=<...>()");
        assert_eq!(abbreviate("scan<int>(int*)"), "scan<int>(int*)");
    }

    #[test]
    fn a_long_backtrace_keeps_both_ends() {
        let lines = backtrace(&(1..=101).map(|line| frame("f", line, false)).collect::<Vec<_>>());
        assert_eq!(lines[8..11], ["called from a.c:9 in f", "(84 calls left out)", "called from a.c:94 in f"]);
        assert_eq!(lines.len(), 18);
    }
}
