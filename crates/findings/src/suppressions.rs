//! Suppression files, which name the findings that are not to be reported. `docs/reference/check.md` has the format.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use wavetap_object::text::{escape, needs_escape};
use wildmatch::WildMatch;

use crate::finding::{CodeLocation, Finding};
use crate::globs::{names_function, names_kernel};
use crate::kind::Kinds;

/// The version of the format. A file without a `version` line has version 1.
const VERSION: u32 = 1;

/// Any number of rules. A finding is hidden if one of them matches it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Suppressions(Vec<Rule>);

/// One line of a file. All of its conditions must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Rule {
    kinds: Kinds,
    kernel: Option<String>,
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    message: Option<String>,
}

/// A mistake in a suppression file.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct SuppressionError {
    /// The number of the line, from 1.
    pub line: usize,
    problem: String,
}

impl Suppressions {
    /// The rules for ROCm's own libraries.
    pub fn for_rocm() -> Self {
        Self::parse(include_bytes!("rocm.supp")).expect("a test reads this file")
    }

    /// Reads the contents of a file.
    pub fn parse(bytes: &[u8]) -> Result<Self, SuppressionError> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let lines = text.lines().flat_map(|line| line.split('\r')).zip(1..);
        let rules = lines.map(|(text, line)| Rule::parse(text).map_err(|problem| SuppressionError { line, problem }));
        rules.filter_map(Result::transpose).collect::<Result<_, _>>().map(Self)
    }

    /// Adds the rules of another file.
    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Writes a file that hides these findings. It names source files without their folders, which differ between
    /// machines, and no lines, which change with every edit.
    pub fn write_for<'a>(findings: impl Iterator<Item = &'a Finding>, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "version {VERSION}")?;
        let mut written = std::collections::HashSet::new();
        for Finding { kind, message, location, .. } in findings.filter(|it| Kinds::SELECTABLE.contains(it.kind)) {
            let file = location.file.as_ref().and_then(|path| path.rsplit('/').next());
            let function = location.frames.first().and_then(|frame| frame.function.as_deref());
            let function = function.filter(|_| location.kernel.is_none());
            // A rule with no condition would hide every finding of its kind.
            let text = Some(&**message).filter(|_| location.kernel.is_none() && function.or(file).is_none());
            let conditions =
                [("kernel", location.kernel.as_deref()), ("function", function), ("file", file), ("message", text)];
            let conditions = conditions.into_iter().filter_map(|(key, value)| {
                let glob = value?.replace(needs_escape, "?");
                Some(format!(" {key}:{}", shlex::try_quote(&glob).ok()?))
            });
            let rule = format!("{kind}{}", conditions.collect::<String>());
            if written.insert(rule.clone()) {
                writeln!(out, "\n# {}\n{rule}", escape(message))?;
            }
        }
        Ok(())
    }

    pub(crate) fn hide(&self, finding: &Finding) -> bool {
        self.0.iter().any(|rule| rule.matches(finding))
    }

    /// The kinds that are hidden wherever they occur in the kernel with this mangled name.
    pub(crate) fn kinds_for(&self, kernel: &str) -> Kinds {
        let applies = |rule: &&Rule| {
            [&rule.function, &rule.file, &rule.message] == [&None; 3]
                && rule.kernel.as_ref().is_none_or(|glob| names_kernel(glob, kernel))
        };
        self.0.iter().filter(applies).fold(Kinds::NONE, |all, rule| all.with(rule.kinds))
    }
}

impl Rule {
    /// `None` for a line that holds no rule.
    fn parse(line: &str) -> Result<Option<Self>, String> {
        let words = shlex::split(line).ok_or("a quotation mark is not closed")?;
        let kinds = match &words[..] {
            [] => return Ok(None),
            [word, number] if word == "version" && number.parse() == Ok(VERSION) => return Ok(None),
            [word, ..] if word == "version" => return Err(format!("this wavetap reads only `version {VERSION}`")),
            [kinds, ..] if kinds == "*" => Kinds::SELECTABLE,
            [kinds, ..] => kinds.parse()?,
        };
        let (mut rule, mut line) = (Self { kinds, ..Self::default() }, None);
        for word in &words[1..] {
            let (key, value) = word.split_once(':').unwrap_or_default();
            let condition = match key {
                "kernel" => &mut rule.kernel,
                "function" => &mut rule.function,
                "file" => &mut rule.file,
                "line" => &mut line,
                "message" => &mut rule.message,
                _ => {
                    return Err(format!(
                        "{word:?} is not kernel:, function:, file:, line: or message:; quote a value that has spaces"
                    ));
                }
            };
            if value.is_empty() {
                return Err(format!("{key}: has no value; write it with no space after the colon"));
            } else if value.contains(['\u{fffd}', '\u{a0}', '‘', '’', '“', '”']) {
                return Err(format!(
                    "{value:?} has a curly quotation mark, a no-break space or a byte that is not UTF-8"
                ));
            } else if condition.replace(value.to_owned()).is_some() {
                return Err(format!("{key}: is given twice; write a line for each"));
            }
        }
        rule.line = line.map(|it| it.parse().map_err(|_| format!("{it:?} is not the number of a line"))).transpose()?;
        if rule.line.is_some() && rule.file.is_none() {
            return Err("line: needs a file: too".into());
        } else if let Some((file, line)) = rule.file.as_ref().and_then(|it| it.rsplit_once(':'))
            && line.parse::<u32>().is_ok()
        {
            return Err(format!("a line is a condition of its own; write file:{file} line:{line}"));
        }
        Ok(Some(rule))
    }

    fn matches(&self, finding: &Finding) -> bool {
        let mut locations = [&finding.location].into_iter().chain(finding.related.iter().map(|it| &it.location));
        let kernel = finding.location.kernel.as_deref();
        self.kinds.contains(finding.kind)
            && self.kernel.as_ref().is_none_or(|glob| kernel.is_some_and(|name| names_kernel(glob, name)))
            && self.message.as_ref().is_none_or(|glob| WildMatch::new(glob).matches(&finding.message))
            && locations.any(|location| self.matches_location(location))
    }

    fn matches_location(&self, CodeLocation { frames, .. }: &CodeLocation) -> bool {
        let is_in_function =
            |glob: &String| frames.iter().flat_map(|it| &it.function).any(|it| names_function(glob, it));
        let is_in_file = |glob: &String| {
            let globs = [glob, &format!("*/{}", glob.trim_start_matches("./"))].map(|glob| WildMatch::new(glob));
            let frames = frames.iter().filter(|frame| self.line.is_none() || self.line == frame.line);
            frames.flat_map(|frame| &frame.file).any(|path| globs.iter().any(|glob| glob.matches(path)))
        };
        self.function.as_ref().is_none_or(is_in_function) && self.file.as_ref().is_none_or(is_in_file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Kind, StackFrame};

    fn race() -> Finding {
        let mut finding = Finding::error(Kind::Race, "LDS store races with a load");
        finding.location.set_kernel("_Z4gemmIfEvPT_");
        let (function, file) = (Some("step(int)".into()), Some("/my src/it's.hip".into()));
        finding.location.set_frames(vec![StackFrame { function, file, line: Some(12), ..StackFrame::default() }]);
        finding
    }

    #[test]
    fn a_rule_hides_a_finding_only_if_all_its_conditions_hold() {
        for (rule, hides) in [
            ("race", true),
            ("* kernel:gemm<float>", true),
            ("leak,race kernel:_Z4gemm* function:step  # a reason", true),
            ("race file:\"it's.hip\" line:12 message:'LDS *'", true),
            ("uninitialized", false),
            ("race kernel:gem", false),
            ("race file:s.hip", false),
            ("race file:*.hip line:13", false),
            ("race function:step message:load*", false),
        ] {
            assert_eq!(Suppressions::parse(rule.as_bytes()).unwrap().hide(&race()), hides, "{rule}");
        }
    }

    #[test]
    fn a_mistake_is_refused_with_its_line() {
        for (rule, problem) in [
            ("rase", "is no kind"),
            ("race kernal:k", "is not kernel:"),
            ("race kernel: k", "has no value"),
            ("race kernel:'k", "not closed"),
            ("race kernel:“k”", "curly"),
            ("race file:a file:b", "twice"),
            ("race file:a line:x", "number"),
            ("race line:3", "needs a file"),
            ("race file:a.hip:6", "file:a.hip line:6"),
            ("race, leak", "no space"),
            ("version 2", "reads only"),
        ] {
            let error = Suppressions::parse(format!("# A comment\n\n{rule}\n").as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with("line 3: ") && error.contains(problem), "{rule}: {error}");
        }
    }

    #[test]
    fn a_written_file_hides_its_findings_however_it_is_saved() {
        let mut bytes = Vec::new();
        Suppressions::write_for([race()].iter(), &mut bytes).unwrap();
        let windows = format!("\u{feff}{}", String::from_utf8_lossy(&bytes).replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let old_mac = windows.replace('\n', "").into_bytes();
        for bytes in [bytes, windows.into_bytes(), utf16, old_mac] {
            assert!(Suppressions::parse(&bytes).unwrap().hide(&race()));
        }
    }

    #[test]
    fn the_rule_for_a_finding_with_no_place_hides_no_other() {
        let (mut bytes, [known, new]) = (Vec::new(), ["4 bytes", "8 bytes"].map(|it| Finding::error(Kind::Leak, it)));
        Suppressions::write_for([&known].into_iter(), &mut bytes).unwrap();
        assert_eq!([known, new].map(|it| Suppressions::parse(&bytes).unwrap().hide(&it)), [true, false]);
    }

    #[test]
    fn the_rules_for_rocm_leave_other_kernels_alone() {
        assert_eq!(Suppressions::for_rocm().kinds_for("_Z4gemmIfEvPT_"), Kinds::NONE);
        assert!(Suppressions::for_rocm().kinds_for("Cijk_Ailk_Bljk_SB_MT64x64x16").contains(Kind::Hazard));
    }
}
