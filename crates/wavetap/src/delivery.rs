//! Saving and printing the results of `launch` and `run`, once the kernel or the program has ended.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use wavetap_output::{HeldSignals, Inputs, is_regular_file};

use crate::status::{self, Status};

type Step<'a> = Box<dyn FnOnce() -> Result<()> + 'a>;

/// Delivers each result even if others fail. Files are written at once, and the rest last, since a pipe can stall.
pub(crate) struct Delivery<'a> {
    /// The files that no result may replace: those on the command line, and those that the processes turned out to use.
    pub inputs: Inputs,
    /// What is to go to descriptors, pipes and devices.
    waiting: Vec<Step<'a>>,
    outcomes: Vec<Result<()>>,
}

impl<'a> Delivery<'a> {
    pub fn new(inputs: Inputs) -> Self {
        Self { inputs, waiting: Vec::new(), outcomes: Vec::new() }
    }

    pub fn save(&mut self, path: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()> + 'a) {
        let (is_file, owned) = (is_regular_file(path), path.to_owned());
        let save = move || Ok(wavetap_output::save(&owned, contents)?);
        match self.inputs.check(path) {
            Err(error) => self.fail(error),
            Ok(()) if is_file => self.outcomes.push(save()),
            Ok(()) => self.print(save),
        }
    }

    pub fn print(&mut self, print: impl FnOnce() -> Result<()> + 'a) {
        self.waiting.push(Box::new(print));
    }

    /// Counts in the outcome of something that the caller has saved itself.
    pub fn record(&mut self, outcome: Result<(), impl Into<anyhow::Error>>) {
        self.outcomes.push(outcome.map_err(Into::into));
    }

    pub fn fail(&mut self, error: impl Into<anyhow::Error>) {
        self.outcomes.push(Err(error.into()));
    }

    /// Makes the run fail for a cause that has been printed already.
    pub fn fail_silently(&mut self, status: Status) {
        self.fail(status::exit_with(status as u8));
    }

    /// With the files safe, lets Ctrl-C end the command again, and delivers the rest.
    pub fn finish(self, signals: Option<HeldSignals>) -> Result<()> {
        drop(signals);
        status::combine(self.outcomes.into_iter().chain(self.waiting.into_iter().map(|step| step())))
    }

    /// Like [`Delivery::finish`], after the kernel or the program has failed. Trouble with the results must not hide
    /// that failure, so it only gets a note.
    pub fn finish_after_failure(self, signals: Option<HeldSignals>) {
        self.finish(signals).unwrap_or_else(|error| status::note_error(&error));
    }
}
