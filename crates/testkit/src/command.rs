//! Runs external programs such as LLVM's tools, and compares their output with ours.

use std::io::{Seek, Write};
use std::process::{Command, Output};

/// A command for a tool of LLVM 22, such as `llvm("llvm-objdump")` or `llvm("clang")`.
pub fn llvm(tool: &str) -> Command {
    Command::new(format!("{tool}-22"))
}

/// Runs a [`Command`] to its end. A program that cannot start is a panic.
pub trait Run {
    /// Gives the program `input` as its standard input.
    fn feed(&mut self, input: impl AsRef<[u8]>) -> &mut Self;

    /// The program's status and output, whether or not it succeeded.
    fn outcome(&mut self) -> Output;

    /// The standard output of a program that must succeed.
    fn bytes(&mut self) -> Vec<u8>;

    /// Like [`Run::bytes`], as text.
    #[track_caller]
    fn text(&mut self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }
}

impl Run for Command {
    fn feed(&mut self, input: impl AsRef<[u8]>) -> &mut Self {
        // Unlike a pipe, a file needs no thread to keep it filled.
        let mut file = tempfile::tempfile().expect("a temporary file");
        file.write_all(input.as_ref()).and_then(|()| file.rewind()).expect("room for a temporary file");
        self.stdin(file)
    }

    #[track_caller]
    fn outcome(&mut self) -> Output {
        match self.output() {
            Ok(output) => output,
            Err(error) => panic!("cannot run {:?}: {error} (scripts/test installs the test tools)", self.get_program()),
        }
    }

    #[track_caller]
    fn bytes(&mut self) -> Vec<u8> {
        let Output { status, stdout, stderr } = self.outcome();
        assert!(status.success(), "{self:?} ended with {status}\n{}", String::from_utf8_lossy(&stderr));
        stdout
    }
}

/// Compares two long texts, and shows the first line that differs with those before it.
#[track_caller]
pub fn assert_same_lines(what: &str, expected: &str, actual: &str) {
    let [expected, actual] = [expected, actual].map(|text| text.split('\n').collect::<Vec<_>>());
    if let Some(at) = (0..expected.len().max(actual.len())).find(|&at| expected.get(at) != actual.get(at)) {
        let before = expected[at.saturating_sub(3)..at].join("\n          ");
        let [expected, actual] = [&expected, &actual].map(|lines| *lines.get(at).unwrap_or(&"(the end)"));
        panic!("{what} differs at line {}:\n          {before}\nexpected: {expected}\n  actual: {actual}", at + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "differs at line 3")]
    fn a_missing_last_line_is_a_difference() {
        assert_same_lines("text", "a\nb\nc", "a\nb");
    }

    #[test]
    #[should_panic(expected = "unknown directive")]
    fn a_program_that_fails_has_its_error_output_shown() {
        llvm("llvm-mc").feed(".nonsense").text();
    }
}
