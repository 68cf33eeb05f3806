//! `wavetap launch`

mod arguments;
mod constructors;
mod faults;
mod findings;
mod numpy;
mod shipped;
mod strict;
mod unused_fields;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use wavetap_testkit::{Compile, Run};

use crate::support::{Expect, Scratch, wavetap};

fn launch() -> Command {
    wavetap("launch")
}

/// The kernels of `kernels.c`, and a directory to run them in.
struct Bench {
    object: PathBuf,
    directory: Scratch,
}

impl Bench {
    fn new(target: &str) -> Self {
        Self::of(Compile::named("kernels.c", include_str!("kernels.c")).gpu(target).flags(["-O2", "-g"]))
    }

    fn of(compile: Compile) -> Self {
        Self { object: compile.path(), directory: Scratch::new() }
    }

    /// `words` start with the kernel's name, and are separated by spaces. The default is one work-item.
    fn command(&self, words: &str) -> Command {
        let mut command = self.directory.wavetap("launch");
        command.arg(&self.object).arg("--kernel").args(words.split(' '));
        for option in ["--grid", "--block"].into_iter().filter(|option| !words.contains(option)) {
            command.args([option, "1"]);
        }
        command
    }

    /// What a launch prints, on one line.
    #[track_caller]
    fn prints(&self, words: &str) -> String {
        self.command(words).text().trim_end().replace('\n', ", ")
    }

    /// Checks the status of a launch that fails, and that its message has these parts.
    #[track_caller]
    fn fails(&self, words: &str, status: i32, parts: &[&str]) {
        let (before, (printed, message)) = (self.files(), self.command(words).ends_with(status));
        parts.iter().for_each(|part| assert!(message.contains(part), "{words}: no '{part}' in:\n{message}"));
        assert_eq!((self.files(), printed), (before, String::new()), "{words} left output");
    }

    fn files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            fs::read_dir(self.directory.root()).unwrap().map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        self.directory.write(name, bytes);
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.directory.path(name)).unwrap()
    }
}

/// `kernels.c:LINE` for the line that ends with the comment `// LABEL`.
fn line_of(label: &str) -> String {
    format!("kernels.c:{}", line_number_of(label))
}

fn line_number_of(label: &str) -> usize {
    include_str!("kernels.c").lines().position(|line| line.ends_with(&format!("// {label}"))).unwrap() + 1
}
