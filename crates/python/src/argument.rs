//! One argument of a kernel, made from a Python value by `wavetap._arguments`.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use wavetap_emu::Protection;
use wavetap_object::NumberType;
use wavetap_object::text::escape;
use wavetap_runtime::job::{self, ArgumentValue, HostArray, Placement};

use crate::memory::{addresses_of, is_writable};

/// An argument, with the objects whose memory it points to. `text` is how messages show it.
#[pyclass(frozen, from_py_object, module = "wavetap._native")]
#[derive(Clone)]
pub(crate) struct Argument {
    pub(crate) inner: job::Argument,
    owners: Vec<Arc<Py<PyAny>>>,
}

#[pymethods]
impl Argument {
    #[staticmethod]
    fn null() -> Self {
        Self::plain("None", ArgumentValue::Null)
    }

    #[staticmethod]
    fn scalar(text: &str, bytes: &[u8], number: Option<&str>) -> Self {
        let mut argument = Self::plain(text, ArgumentValue::Scalar(bytes.to_vec()));
        argument.inner.number = number.and_then(NumberType::named);
        argument
    }

    /// Bytes that fit a parameter of any kind.
    #[staticmethod]
    fn raw(text: &str, bytes: &[u8]) -> Self {
        Self::plain(text, ArgumentValue::Bytes(bytes.to_vec()))
    }

    #[staticmethod]
    fn lds(size: u32) -> Self {
        Self::plain(&format!("Lds({size})"), ArgumentValue::Lds(size))
    }

    #[staticmethod]
    fn structure(members: Vec<Self>) -> Self {
        let (members, owners): (Vec<_>, Vec<_>) = members.into_iter().map(|it| (it.inner, it.owners)).unzip();
        Self { owners: owners.concat(), ..Self::plain("a tuple", ArgumentValue::Struct(members)) }
    }

    /// The bytes of a contiguous view that nobody else has. `element` is the type of its numbers, such as `f32`.
    #[staticmethod]
    fn buffer(
        text: &str,
        name: &str,
        view: Bound<'_, PyMemoryView>,
        element: Option<&str>,
        is_apart: bool,
    ) -> PyResult<Self> {
        let is_read_only = view.getattr(intern!(view.py(), "readonly"))?.is_truthy()?;
        // SAFETY: the argument keeps the view, which keeps its object from moving or freeing the bytes. The package
        // passes no view of Python objects.
        let array = unsafe { HostArray::new(escape(name).into(), addresses_of(&view)?, protection(!is_read_only)) };
        Ok(Self::array(text, array, element, is_apart, view.into_any()))
    }

    /// Memory that `owner` keeps alive: the `addresses` of its start, of where the kernel points, and of its end.
    #[staticmethod]
    fn tensor(
        text: &str,
        name: &str,
        owner: Bound<'_, PyAny>,
        addresses: (u64, u64, u64),
        element: Option<&str>,
        is_apart: bool,
    ) -> Self {
        let (start, pointer, end) = addresses;
        // SAFETY: the package passes a part of a tensor's storage, and the argument keeps that storage alive.
        let mut array = unsafe { HostArray::new(escape(name).into(), start..end, protection(is_writable(start))) };
        array.pointer_offset = pointer.wrapping_sub(start);
        Self::array(text, array, element, is_apart, owner)
    }
}

impl Argument {
    fn plain(text: &str, value: ArgumentValue) -> Self {
        Self { inner: job::Argument::new(escape(text).into(), value), owners: Vec::new() }
    }

    fn array(text: &str, mut array: HostArray, element: Option<&str>, is_apart: bool, owner: Bound<'_, PyAny>) -> Self {
        array.element = element.and_then(NumberType::named);
        array.placement = if is_apart { Placement::Apart } else { Placement::AtHostAddress };
        Self { owners: vec![Arc::new(owner.unbind())], ..Self::plain(text, ArgumentValue::Array(array)) }
    }
}

fn protection(is_writable: bool) -> Protection {
    if is_writable { Protection::ReadWrite } else { Protection::ReadOnly }
}
