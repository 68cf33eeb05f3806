//! Turns the errors of the libraries into the package's exceptions.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use wavetap_object::text::with_causes;

pyo3::import_exception!(wavetap._errors, Error);
pyo3::import_exception!(wavetap._errors, ArgumentError);
pyo3::import_exception!(wavetap._errors, UnsupportedError);
pyo3::import_exception!(wavetap._errors, Note);

/// Messages give advice in the terms of the command line. These are the terms for the same things in Python.
const SPELLINGS: [(&str, &str); 7] = [
    ("a buffer (in:, out:, io: or null)", "an array or None"),
    ("an LDS pointer (lds:BYTES)", "wavetap.Lds(BYTES)"),
    (" --kernel", " kernel="),
    (" --target", " target="),
    (" --lds BYTES", " lds=BYTES"),
    (" --stack BYTES", " stack=BYTES"),
    (" --strict", " check=True"),
];

pub(crate) fn respell(message: &str) -> String {
    SPELLINGS.iter().fold(message.to_owned(), |text, (command, python)| text.replace(command, python))
}

/// An error with its causes.
pub(crate) fn describe(error: &dyn std::error::Error) -> String {
    respell(&with_causes(error))
}

pub(crate) fn exception(message: String, is_unsupported: bool) -> PyErr {
    if is_unsupported { UnsupportedError::new_err(message) } else { Error::new_err(message) }
}

pub(crate) fn of_launch(error: &wavetap_launch::Error) -> PyErr {
    use wavetap_launch::Error::{Arguments, Shape, Start};
    match error {
        Arguments { .. } | Shape(_) | Start(_) if !error.is_unsupported() => ArgumentError::new_err(describe(error)),
        _ => exception(describe(error), error.is_unsupported()),
    }
}

/// Shows a remark as a warning of the line that has called the package's function.
pub(crate) fn warn(py: Python<'_>, message: &str) -> PyResult<()> {
    let arguments = PyTuple::new(py, [Note::new_err(respell(message)).into_value(py)])?;
    py.import("wavetap._errors")?.call_method1("warn", arguments).map(drop)
}
