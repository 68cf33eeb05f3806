//! Saving and printing the results of a run, once the program has ended.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use wavetap_output::{HeldSignals, Inputs, is_regular_file};

use crate::status::{self, Status};

type Step = Box<dyn FnOnce() -> Result<()>>;

/// Delivers each result even if others fail. Files are written at once, and the rest last, since a pipe can stall.
pub(super) struct Delivery {
    /// The files that no result may replace: those on the command line, and those that the processes turned out to use.
    pub inputs: Inputs,
    /// What is to go to descriptors, pipes and devices.
    waiting: Vec<Step>,
    outcomes: Vec<Result<()>>,
    /// The status for a failure whose cause the user has already read.
    silent_failure: Option<Status>,
}

impl Delivery {
    pub fn new(inputs: Inputs) -> Self {
        Self { inputs, waiting: Vec::new(), outcomes: Vec::new(), silent_failure: None }
    }

    pub fn save(&mut self, path: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()> + 'static) {
        let (is_file, owned) = (is_regular_file(path), path.to_owned());
        let save = move || Ok(wavetap_output::save(&owned, contents)?);
        match self.inputs.check(path) {
            Err(error) => self.fail(error),
            Ok(()) if is_file => self.outcomes.push(save()),
            Ok(()) => self.print(save),
        }
    }

    pub fn print(&mut self, print: impl FnOnce() -> Result<()> + 'static) {
        self.waiting.push(Box::new(print));
    }

    pub fn fail(&mut self, error: impl Into<anyhow::Error>) {
        self.outcomes.push(Err(error.into()));
    }

    /// Makes the run fail for a cause that has been printed already.
    pub fn fail_silently(&mut self, status: Status) {
        self.silent_failure.get_or_insert(status);
    }

    /// With the files safe, lets Ctrl-C end the command again, and delivers the rest.
    pub fn finish(self, signals: Option<HeldSignals>) -> Result<()> {
        drop(signals);
        status::combine(self.outcomes.into_iter().chain(self.waiting.into_iter().map(|step| step())))?;
        self.silent_failure.map_or(Ok(()), |status| Err(status::exit_with(status as u8)))
    }
}
