//! The options with which every command chooses its code.

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::Result;
use wavetap_object::{Error, Observer, Search, Uri};

use crate::status::{self, Status};
use crate::terminal;

/// The help for an INPUT argument.
pub(crate) const HELP: &str = "A file or package that holds AMD GPU code, a code object URI, or a directory";

#[derive(clap::Args, Clone, Debug, Default)]
pub(crate) struct Filter {
    /// Only code that runs on this GPU, such as gfx1100, gfx90a:xnack- or MI300X
    #[arg(short, long, value_name = "ID")]
    pub target: Option<String>,
    /// Only this kernel: an exact mangled or demangled name, or else a glob or a part of the demangled name
    #[arg(short, long, value_name = "NAME")]
    pub kernel: Option<String>,
    /// Leave out the files and folders that this glob matches, in a directory or a package
    #[arg(long, value_name = "GLOB")]
    pub exclude_path: Vec<String>,
}

impl Filter {
    /// A search through `inputs` that reports damage as it goes, and shows its progress.
    pub fn search<'a>(&self, inputs: impl IntoIterator<Item = &'a OsString>) -> Result<Search> {
        let inputs = inputs.into_iter().map(|input| Uri::from_argument(input)).collect::<Result<_, _>>()?;
        terminal::show_progress(0.0);
        let search = Search::new(inputs, Arc::new(Reporter)).excluding_paths(&self.exclude_path);
        Ok(search.target(self.target.as_deref()).kernel(self.kernel.as_deref()))
    }
}

/// Makes an input that is truncated while it is in use end the command with an error, where it would get `SIGBUS`.
pub(crate) fn watch_for_truncation() {
    let exit = || signal_hook::low_level::exit(Status::BadInput as i32);
    wavetap_object::watch_for_truncation(|error| status::report(&error.into()), exit);
}

struct Reporter;

impl Observer for Reporter {
    fn problem(&self, error: Error) {
        status::report(&error.into());
    }

    fn progress(&self, done: f64) {
        terminal::show_progress(done);
    }
}
