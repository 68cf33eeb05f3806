//! Reads and runs the session scripts in `xtask/rocm/sessions`, which hold commands with their expected output. The
//! expected values follow from the source of `stepped.hip`.
//!
//! - `program` and `kernel` give the arguments for the two back ends, and `compile` gives flags for the compiler.
//! - `> ` starts a command, and `>> ` a further line of it. The lines after those are its whole expected output.
//! - In the expected output, `…` matches any text, and any run of white space matches any other.
//! - `@name` is replaced by the number of the line of `stepped.hip` that has the comment `// @name`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use wavetap_testkit::workspace_root;

use crate::rocm::module;

const SEPARATOR: &str = "~~~~";

#[derive(Default)]
pub struct Script {
    pub program: Vec<String>,
    pub kernel: Vec<String>,
    pub compile: Vec<String>,
    steps: Vec<Step>,
}

struct Step {
    lines: Vec<String>,
    answer: String,
}

impl Script {
    pub fn read(path: &Path, chip: &str) -> Result<Self> {
        let mut text = fs::read_to_string(path)?.replace("@chip", chip);
        if text.contains("@modules") {
            text = text.replace("@modules", &[2, 5].map(|factor| module(chip, factor).display().to_string()).join(" "));
        }
        let source = fs::read_to_string(workspace_root().join("xtask/rocm/stepped.hip"))?;
        for (line, number) in source.lines().zip(1..) {
            if let Some((_, name)) = line.split_once("// @") {
                text = text.replace(&format!("@{name}"), &format!("{number}"));
            }
        }
        let mut script = Self::default();
        for line in text.lines().filter(|line| !line.starts_with("# ")) {
            let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
            let words = || rest.split(' ').map(String::from).collect();
            match (word, script.steps.last_mut()) {
                (">", _) => script.steps.push(Step { lines: vec![rest.into()], answer: String::new() }),
                (">>", Some(step)) => step.lines.push(rest.into()),
                (_, Some(step)) => step.answer += &format!("{line}\n"),
                ("program", None) => script.program = words(),
                ("kernel", None) => script.kernel = words(),
                ("compile", None) => script.compile = words(),
                _ => anyhow::bail!("{}: what is `{line}`?", path.display()),
            }
        }
        Ok(script)
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// The options that make `wavetap debug` run the commands.
    pub fn options(&self) -> Vec<String> {
        let separated =
            self.steps.iter().flat_map(|step| step.lines.iter().cloned().chain([format!("echo {SEPARATOR}")]));
        separated.flat_map(|line| ["-ex".into(), line]).chain(["--batch".into()]).collect()
    }

    pub fn run(&self, debugger: Command) -> Result<()> {
        let (status, printed) = super::transcript(debugger)?;
        let mut answers = printed.split(SEPARATOR);
        for Step { lines, answer } in &self.steps {
            let given = answers.next().context("the debugger has ended early")?;
            ensure!(matches(answer, given), "`{}` should print\n{answer}but printed\n{given}", lines[0]);
        }
        ensure!(matches!(status, Some(0 | 1)) && answers.eq([""]), "the debugger ended with {status:?}:\n{printed}");
        Ok(())
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    let [pattern, text] = [pattern, text].map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "));
    // Append a space, so that ` … ` can match nothing even at the end of the text.
    let text = text + " ";
    let mut parts = pattern.split('…').map(str::trim_start).collect::<Vec<_>>().into_iter();
    let Some(rest) = text.strip_prefix(parts.next().unwrap_or_default().trim_end()) else { return false };
    let Some(last) = parts.next_back() else { return rest.trim().is_empty() };
    let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.trim_end().ends_with(last))
}

#[test]
fn a_pattern_matches_all_of_a_text_or_fails() {
    assert!(matches("$1 = {a, …}\nb …", "$1 =  {a, c}\n\nb"));
    assert!(!matches("$1 = 1", "$1 = 15"));
    assert!(!matches("$1 = … b … a", "$1 = a b"));
    assert!(!matches("", "warning"));
}
