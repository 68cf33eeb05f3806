//! What `wavetap ls`, `wavetap kernels` and `wavetap disasm` print.

use std::io::{self, Write};

use pyo3::prelude::*;
use serde::Serialize;
use wavetap_disasm::{Error, Style, write_listing};
use wavetap_object::{DemangleCache, EntrySummary, Found, KernelRow, LaunchShape};

use crate::background::Abandoned;
use crate::input::Input;

/// A JSON array with one row of `ls --json`, for each code object.
#[pyfunction]
pub(crate) fn objects(py: Python<'_>, input: &Input) -> PyResult<Vec<String>> {
    rows(py, input, |found| Ok([EntrySummary::of(&found.entry)]))
}

/// A JSON array with the rows of `kernels --json`, for each code object.
#[pyfunction]
pub(crate) fn kernels(py: Python<'_>, input: &Input, block: Option<u32>, lds: u32) -> PyResult<Vec<String>> {
    let names = DemangleCache::default();
    rows(py, input, move |found| {
        let row = |kernel| KernelRow::new(kernel, found.entry.version(), found.is_narrowed());
        let summaries = found.summaries(LaunchShape { block, dynamic_lds: lds }, &names)?;
        summaries.into_iter().map(row).collect::<Result<Vec<_>, _>>()
    })
}

fn rows<T: Serialize>(
    py: Python<'_>,
    input: &Input,
    rows_of: impl Fn(&Found) -> wavetap_object::Result<T> + Send + Sync + 'static,
) -> PyResult<Vec<String>> {
    input.search(py, move |search, _, abandoned| {
        let mut arrays = Vec::new();
        let array = |found| Ok(serde_json::to_string(&rows_of(&found)?).map_err(io::Error::from)?);
        search.map_each(array, |array| abandoned.check().map(|()| arrays.push(array)).map_err(Error::from))?;
        Ok(arrays)
    })
}

/// The listing of `wavetap disasm`, as text or as lines of JSON.
#[pyfunction]
#[pyo3(signature = (input, *, json, line_numbers, source, live))]
pub(crate) fn disassemble(
    py: Python<'_>,
    input: &Input,
    json: bool,
    line_numbers: bool,
    source: bool,
    live: bool,
) -> PyResult<Vec<u8>> {
    let style = Style { json, coloured: false, line_numbers, source, live };
    input.search(py, move |search, messages, abandoned| {
        let mut text = Text { bytes: Vec::new(), abandoned };
        write_listing(&search.including_functions(), style, &mut text, messages)?;
        Ok(text.bytes)
    })
}

/// Collects a listing for as long as somebody waits for it.
struct Text {
    bytes: Vec<u8>,
    abandoned: Abandoned,
}

impl Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.abandoned.check()?;
        self.bytes.try_reserve(bytes.len())?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
