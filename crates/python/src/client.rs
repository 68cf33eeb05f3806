//! What a running kernel needs of the interpreter, whose GIL it does not hold.

use std::sync::{Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Instant;

use pyo3::prelude::*;
use wavetap_emu::{Host, lock};
use wavetap_launch::{Client, Stream};
use wavetap_object::text::escape_keeping_layout;
use wavetap_runtime::job::HostArray;

use crate::argument::Argument;
use crate::background::SIGNAL_INTERVAL;

pub(crate) struct Interpreter {
    /// Python runs signal handlers only on its main thread, so this thread is the one to ask.
    caller: ThreadId,
    last_visit: Mutex<Instant>,
    /// What the kernel has printed since then.
    printed: Mutex<Vec<(Stream, String)>>,
    /// The exception that ends the launch, such as `KeyboardInterrupt`.
    exception: OnceLock<PyErr>,
    /// A function that returns the arguments for [`Client::reachable_arrays`].
    find_reachable: Option<Py<PyAny>>,
    /// Its result, which keeps the arrays alive.
    reachable: OnceLock<Vec<Argument>>,
}

impl Interpreter {
    /// Runs `work` without the GIL. An exception of a signal handler stops its kernel, and takes the place of its
    /// result.
    pub(crate) fn serve<T: Send>(
        py: Python<'_>,
        find_reachable: Option<Py<PyAny>>,
        work: impl FnOnce(&Self) -> T + Send,
    ) -> PyResult<T> {
        let (caller, last_visit) = (thread::current().id(), Mutex::new(Instant::now()));
        let (printed, exception, reachable) = Default::default();
        let this = Self { caller, last_visit, printed, exception, find_reachable, reachable };
        let result = py.detach(|| work(&this));
        let flushed = this.flush(py);
        this.exception.into_inner().map_or(flushed, Err).map(|()| result)
    }

    /// Writes to `sys.stdout` and `sys.stderr`, where notebooks and pytest look.
    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        let printed = std::mem::take(&mut *lock(&self.printed));
        for (stream, text) in printed {
            let file = py.import("sys")?.getattr(if stream == Stream::Error { "stderr" } else { "stdout" })?;
            if !file.is_none() {
                file.call_method1("write", (text,))?;
                file.call_method0("flush")?;
            }
        }
        Ok(())
    }

    fn with_gil<T: Default>(&self, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> T {
        Python::attach(|py| work(py).map_err(|error| self.exception.set(error)).unwrap_or_default())
    }
}

impl Host for Interpreter {
    fn should_pause(&self) -> bool {
        if thread::current().id() == self.caller && lock(&self.last_visit).elapsed() > SIGNAL_INTERVAL {
            self.with_gil(|py| self.flush(py).and_then(|()| py.check_signals()));
            *lock(&self.last_visit) = Instant::now();
        }
        self.exception.get().is_some()
    }
}

impl Client for Interpreter {
    fn print(&self, stream: Stream, text: &[u8]) {
        let (text, printed) = (String::from_utf8_lossy(text), &mut *lock(&self.printed));
        match printed.last_mut() {
            Some((last, all)) if *last == stream => all.push_str(&escape_keeping_layout(&text)),
            _ => printed.push((stream, escape_keeping_layout(&text).into_owned())),
        }
    }

    fn reachable_arrays(&self) -> Vec<HostArray> {
        let Some(find) = &self.find_reachable else { return Vec::new() };
        let arguments = self.reachable.get_or_init(|| self.with_gil(|py| find.call0(py)?.extract(py)));
        arguments.iter().flat_map(|argument| argument.inner.arrays()).map(|(_, array)| array.clone()).collect()
    }
}
