//! Values of the standard library that events have no type for, as text and numbers.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDate, PyDateTime, PyFloat, PyInt};

/// The `str`, `int` or `float` that stands for `value` without loss, or `None` for another type.
pub fn simplify<'py>(value: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let class = |module: &str, name: &str| value.py().import(module)?.getattr(name);
    if value.is_instance_of::<PyDateTime>() && value.call_method0("utcoffset")?.is_none() {
        let problem = "a datetime must have a time zone; `astimezone()` gives it the local one";
        return Err(PyValueError::new_err(problem));
    }
    if value.is_instance_of::<PyDate>() {
        return value.call_method0("isoformat").map(Some);
    }
    if value.is_instance(&class("uuid", "UUID")?)? {
        return Ok(Some(value.str()?.into_any()));
    }
    let decimal = class("decimal", "Decimal")?;
    if value.is_instance(&decimal)? { number(value, &decimal).map(Some) } else { Ok(None) }
}

/// A decimal as a number that prints with the same value.
fn number<'py>(
    value: &Bound<'py, PyAny>,
    decimal: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let float = value.py().get_type::<PyFloat>().call1((value,))?;
    // Testing the size first keeps `int` from spelling out an enormous exponent.
    if (i64::MIN as f64..=u64::MAX as f64).contains(&float.extract()?) {
        let integer = value.py().get_type::<PyInt>().call1((value,))?;
        if value.eq(&integer)? {
            return Ok(integer);
        }
    }
    if value.eq(decimal.call1((float.repr()?,))?)? {
        return Ok(float);
    }
    Err(PyValueError::new_err("no float keeps this Decimal; use `float` to round it, or `str`"))
}
