//! Filters, and Python values as their parameters.

use std::ffi::CString;
use std::time::SystemTime;

use bfsiena_client::{self as rust, Param};
use pyo3::exceptions::{PyTypeError, PyUserWarning, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyDateTime, PyFloat, PyFrozenSet, PyInt, PyList, PySet, PyString, PyTuple,
};

use crate::encode::{encode, integer, kind};
use crate::error::exception;
use crate::simplify::simplify;

/// A condition on events, in SQL.
///
/// `$1`, `$2` and so on stand for the parameters, which stay values whatever they contain: None,
/// bool, int, float, str, date, Decimal, UUID, a datetime with a time zone, or after `IN` a list,
/// tuple or set of those.
#[pyclass(frozen, eq, hash, module = "bfsiena")]
#[derive(PartialEq, Hash)]
pub struct Filter(pub rust::Filter);

#[pymethods]
impl Filter {
    #[new]
    #[pyo3(signature = (text, /, *params))]
    fn new(py: Python<'_>, text: &str, params: &Bound<'_, PyTuple>) -> PyResult<Self> {
        let params = params.iter().zip(1..).map(|(value, number)| param(&value, number));
        let params = params.collect::<PyResult<Vec<_>>>()?;
        let filter = rust::Filter::with_params(text, params).map_err(exception)?;
        for warning in filter.warnings() {
            let text = CString::new(warning.to_string().replace('\0', "\\0"))?;
            PyErr::warn(py, &py.get_type::<PyUserWarning>(), &text, 1)?;
        }
        Ok(Self(filter))
    }

    /// Whether the filter is true of the event.
    #[pyo3(signature = (event, /))]
    fn matches(&self, event: &Bound<'_, PyAny>) -> PyResult<bool> {
        Ok(self.0.matches(&encode(event)?))
    }

    fn __str__(&self) -> &str {
        self.0.text()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Filter({})", PyString::new(py, self.0.text()).repr()?))
    }
}

/// The filters of a set, by id.
pub fn numbered(filters: Vec<(u64, Py<Filter>)>) -> Vec<(u64, rust::Filter)> {
    filters.into_iter().map(|(id, filter)| (id, filter.get().0.clone())).collect()
}

fn param(value: &Bound<'_, PyAny>, number: usize) -> PyResult<Param> {
    let is_list = value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PySet>()
        || value.is_instance_of::<PyFrozenSet>();
    if !is_list {
        return scalar(value, number);
    }
    let items = value.try_iter()?.map(|item| scalar(&item?, number));
    Ok(items.collect::<PyResult<Vec<_>>>()?.into())
}

fn scalar(value: &Bound<'_, PyAny>, number: usize) -> PyResult<Param> {
    let unfit = |problem: &str| PyValueError::new_err(format!("${number} {problem}"));
    if value.is_none() {
        Ok(None::<bool>.into())
    } else if let Ok(truth) = value.cast::<PyBool>() {
        Ok(truth.is_true().into())
    } else if value.is_instance_of::<PyInt>() {
        Ok(integer(value).ok_or_else(|| unfit("does not fit 64 bits"))?.into())
    } else if let Ok(float) = value.cast::<PyFloat>() {
        Ok(float.value().into())
    } else if let Ok(text) = value.cast::<PyString>() {
        Ok(text.to_str()?.into())
    } else if value.is_instance_of::<PyDateTime>() {
        let time = value.extract::<SystemTime>();
        Ok(time.map_err(|_| unfit("must have a time zone, and not be before 1970"))?.into())
    } else if let Some(simple) =
        simplify(value).map_err(|error| unfit(&format!("is unfit: {}", error.value(value.py()))))?
    {
        scalar(&simple, number)
    } else {
        Err(PyTypeError::new_err(format!("${number} cannot be {}", kind(value))))
    }
}
