//! The code that a function of the package looks through.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use wavetap_emu::lock;
use wavetap_object::text::escape;
use wavetap_object::{Search, Uri};

use crate::background::{self, Abandoned};
use crate::error::{describe, exception, warn};

/// A path, a URI or bytes, with the filters of the command line.
#[pyclass(frozen, module = "wavetap._native")]
pub(crate) struct Input {
    source: Source,
    pub(crate) target: Option<String>,
    kernel: Option<String>,
    excluded_paths: Vec<String>,
}

enum Source {
    Named(Uri),
    Bytes(wavetap_object::Input),
}

#[pymethods]
impl Input {
    #[new]
    fn new(
        code: &Bound<'_, PyAny>,
        target: Option<String>,
        kernel: Option<String>,
        excluded_paths: Vec<String>,
    ) -> PyResult<Self> {
        let source = if let Ok(bytes) = code.cast::<PyBytes>().map(|it| it.as_bytes()) {
            // This is what ROCm calls a code object that was loaded from memory.
            let uri = Uri::memory(std::process::id(), bytes.as_ptr().addr() as u64, bytes.len() as u64);
            Source::Bytes(wavetap_object::Input::from_bytes(bytes.to_vec(), uri))
        } else {
            let uri = Uri::from_argument(code.extract::<PathBuf>()?.as_os_str());
            Source::Named(uri.map_err(|error| exception(describe(&error), false))?)
        };
        Ok(Self { source, target, kernel, excluded_paths })
    }
}

/// The file that a URI leads into, if it is well-formed and has one.
#[pyfunction]
pub(crate) fn file_of(uri: &str) -> Option<PathBuf> {
    Some(uri.parse::<Uri>().ok()?.path()?.to_owned())
}

impl Input {
    /// Runs `work` on a search of the input, in the background. If any part cannot be read, that is an error, so that a
    /// partial result does not pass for a whole one.
    pub(crate) fn search<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Search, &Messages, Abandoned) -> Result<T, wavetap_disasm::Error> + Send + 'static,
    ) -> PyResult<T> {
        let messages = Arc::new(Messages::default());
        let search = match &self.source {
            Source::Named(uri) => Search::new(vec![uri.clone()], messages.clone()),
            Source::Bytes(input) => Search::of_input(input.clone(), messages.clone()),
        };
        let search = search.target(self.target.as_deref()).kernel(self.kernel.as_deref());
        let (search, observer) = (search.excluding_paths(&self.excluded_paths), messages.clone());
        let result = background::run(py, move |abandoned| work(search, &observer, abandoned))?;

        let problems = std::mem::take(&mut *lock(&messages.problems));
        if !problems.is_empty() {
            let is_unsupported = problems.iter().all(|problem| problem.is_unsupported);
            let lines: Vec<_> = problems.into_iter().map(|problem| problem.message).collect();
            return Err(exception(lines.join("\n"), is_unsupported));
        }
        let notes = std::mem::take(&mut *lock(&messages.notes));
        notes.iter().try_for_each(|note| warn(py, &escape(note)))?;
        result.map_err(|error| exception(describe(&error), error.is_unsupported()))
    }
}

/// What the command would print on standard error while it searches.
#[derive(Default)]
pub(crate) struct Messages {
    problems: Mutex<Vec<Problem>>,
    notes: Mutex<Vec<String>>,
}

struct Problem {
    message: String,
    is_unsupported: bool,
}

impl wavetap_object::Observer for Messages {
    fn problem(&self, error: wavetap_object::Error) {
        lock(&self.problems).push(Problem { message: describe(&error), is_unsupported: error.is_unsupported() });
    }
}

impl wavetap_disasm::Observer for Messages {
    fn problem(&self, uri: &Uri, error: wavetap_disasm::Error) {
        let message = format!("{uri}: {}", describe(&error));
        lock(&self.problems).push(Problem { message, is_unsupported: error.is_unsupported() });
    }

    fn note(&self, message: String) {
        lock(&self.notes).push(message);
    }
}
