//! Loads a kernel and launches it.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use serde::Serialize;
use wavetap_emu::lock;
use wavetap_findings::{Finding, Kinds, Selection, Suppressions};
use wavetap_launch::{LoadedKernel, Outcome};
use wavetap_object::text::escape;
use wavetap_runtime::job::{Job, Request};
use wavetap_runtime::modules::Code;
use wavetap_runtime::{Options, stats_json};
use wavetap_tools::Tool;

use crate::argument::Argument;
use crate::client::Interpreter;
use crate::error::{ArgumentError, Error, describe, exception, of_launch, respell, warn};
use crate::input::Input;

/// `wavetap._loading.Settings`: all that is fixed once a kernel is loaded.
#[derive(FromPyObject)]
pub(crate) struct Settings {
    /// `None` for the checks that `wavetap check` makes by default.
    checks: Option<Vec<String>>,
    /// The name and the contents of each file.
    suppressions: Vec<(String, Vec<u8>)>,
    tools: Vec<String>,
    threads: Option<NonZeroUsize>,
    shuffle: Option<u64>,
    stack: u32,
}

/// A loaded kernel. It is spent once a launch has failed, or has left it in a state that cannot be undone.
#[pyclass(frozen, module = "wavetap._native")]
pub(crate) struct Kernel {
    loaded: Mutex<Option<LoadedKernel>>,
    stack: u32,
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(py: Python<'_>, input: &Input, settings: Settings, timeout: Option<f64>) -> PyResult<Self> {
        let (uri, bytes, name) = input.search(py, |search, _, _| {
            // The copy stays good if the file is rewritten while the kernel is loaded.
            let (entry, name) = search.one_kernel()?;
            entry.code_object()?;
            Ok((entry.uri().to_string(), entry.bytes().to_vec(), name))
        })?;
        let code = Code::new(uri, Arc::new(bytes)).map_err(|it| exception(describe(&it), it.is_unsupported()))?;
        let mut job = Job::new(code, Request::new(name, [1; 3], [1; 3], Vec::new()));
        job.gpu = input.target.as_deref().and_then(|text| text.parse().ok());
        job.request.stack = settings.stack;
        job.instrumentation.tools = settings.tools()?;

        let mut options = Options::default();
        (options.threads, options.shuffle, options.timeout) = (settings.threads, settings.shuffle, duration(timeout)?);
        (options.checks, job.selection) = settings.checking()?;
        let loaded = match Interpreter::serve(py, None, |client| LoadedKernel::load(&job, options, client))? {
            Err(wavetap_launch::Error::Constructor(finding)) => return Err(finding_error(py, &finding)?),
            loaded => loaded.map_err(|error| of_launch(&error))?,
        };
        loaded.notes().iter().try_for_each(|note| warn(py, &escape(note)))?;
        Ok(Self { loaded: Mutex::new(Some(loaded)), stack: settings.stack })
    }

    #[getter]
    fn is_spent(&self) -> bool {
        lock(&self.loaded).is_none()
    }

    /// The exception for an argument that could not be made. It shows what the kernel takes.
    fn refuse_argument(&self, problem: &str) -> PyResult<PyErr> {
        Ok(of_launch(&lock(&self.loaded).as_ref().ok_or_else(spent)?.refuse_argument(escape(problem).into())))
    }

    /// Runs the kernel, and returns a [`LaunchResult`] as JSON.
    fn launch(
        &self,
        py: Python<'_>,
        shape: ([u32; 3], [u32; 3], u32),
        arguments: Vec<Bound<'_, Argument>>,
        timeout: Option<f64>,
        find_reachable: Option<Py<PyAny>>,
    ) -> PyResult<String> {
        let (grid, block, lds) = shape;
        let mut request = Request::new("", grid, block, arguments.iter().map(|it| it.get().inner.clone()).collect());
        (request.lds, request.stack) = (lds, self.stack);
        let (timeout, kernel) = (duration(timeout)?, lock(&self.loaded).take().ok_or_else(spent)?);
        let launched = Interpreter::serve(py, find_reachable, |client| kernel.launch(&request, timeout, client))?;
        let (outcome, kernel) = launched.map_err(|error| of_launch(&error))?;
        *lock(&self.loaded) = kernel;
        to_json(&LaunchResult::of(&outcome))
    }
}

/// Fails as a launch with these options would.
#[pyfunction]
pub(crate) fn check_options(settings: Settings, timeout: Option<f64>) -> PyResult<()> {
    settings.tools().and(settings.checking()).and(duration(timeout)).map(drop)
}

impl Settings {
    fn tools(&self) -> PyResult<BTreeSet<Tool>> {
        self.tools.iter().map(|name| name.parse().map_err(refuse)).collect()
    }

    fn checking(&self) -> PyResult<(Kinds, Selection)> {
        let available = Kinds::CHECKED;
        let kinds = match self.checks.as_deref() {
            None => available.by_default(),
            Some([]) => return Ok(Default::default()),
            Some(names) => names.join(",").parse().map_err(refuse)?,
        };
        if let Some(kind) = kinds.without(available).iter().next() {
            return Err(refuse(format!("only `wavetap lint` looks for the kind {kind}")));
        }
        let mut selection = Selection::default();
        selection.suppressions = Suppressions::for_rocm();
        for (name, bytes) in &self.suppressions {
            selection.suppressions.add(Suppressions::parse(bytes).map_err(|error| refuse(format!("{name}: {error}")))?);
        }
        Ok((kinds, selection))
    }
}

/// The fields of `wavetap.Result`.
#[derive(Serialize)]
struct LaunchResult<'a> {
    stats: serde_json::Value,
    findings: Vec<FindingWithText>,
    /// The text of the report's file.
    report: Option<String>,
    unchecked: Vec<&'a String>,
}

#[derive(Serialize)]
struct FindingWithText {
    #[serde(flatten)]
    finding: Finding,
    text: String,
}

impl<'a> LaunchResult<'a> {
    fn of(outcome: &'a Outcome) -> Self {
        let report = outcome.report.as_ref().map(|report| {
            let mut text = Vec::new();
            report.write_json(&mut text).expect("a vector takes all bytes");
            String::from_utf8(text).expect("JSON is UTF-8")
        });
        let findings = outcome.findings.iter().map(FindingWithText::of).collect();
        Self { stats: stats_json(&outcome.stats), findings, report, unchecked: outcome.summary.gaps.iter().collect() }
    }
}

impl FindingWithText {
    fn of(finding: &Finding) -> Self {
        let mut finding = finding.clone();
        finding.notes.iter_mut().for_each(|note| *note = respell(note));
        Self { text: finding.to_string(), finding }
    }
}

fn finding_error(py: Python<'_>, finding: &Finding) -> PyResult<PyErr> {
    let class = py.import("wavetap._errors")?.getattr("FindingError")?;
    Ok(PyErr::from_value(class.call_method1("_of_constructor", (to_json(&FindingWithText::of(finding))?,))?))
}

fn to_json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|error| Error::new_err(error.to_string()))
}

fn duration(seconds: Option<f64>) -> PyResult<Option<Duration>> {
    let convert = |seconds: f64| match seconds > 0.0 {
        true => Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        false => Err(refuse(format!("timeout is {seconds}, but must be a positive number of seconds"))),
    };
    seconds.map(convert).transpose()
}

fn refuse(problem: impl ToString) -> PyErr {
    ArgumentError::new_err(escape(&problem.to_string()).into_owned())
}

fn spent() -> PyErr {
    Error::new_err("the kernel must be loaded again")
}
