//! From a dict to an event.

use std::cell::Cell;

use bfsiena_model::{Event, EventError, Number, Value, Writer};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::simplify::simplify;

/// How many steps of the way to a bad value an error shows.
const SHOWN_STEPS: usize = 8;

pub fn encode(event: &Bound<'_, PyAny>) -> PyResult<Event> {
    thread_local! {
        static WRITER: Cell<Option<Box<Writer>>> = const { Cell::new(None) };
    }
    let Ok(event) = event.cast::<PyDict>() else {
        return Err(PyTypeError::new_err(format!("an event is a dict, not {}", kind(event))));
    };
    let mut writer = WRITER.take().unwrap_or_default();
    write_entries(&mut writer, event)?;
    let event = writer.finish().map_err(Fault::from)?;
    WRITER.set(Some(writer));
    Ok(event)
}

/// The integer, if it fits 64 bits.
pub fn integer(value: &Bound<'_, PyAny>) -> Option<Number> {
    value
        .extract::<i64>()
        .map(Number::from)
        .or_else(|_| value.extract::<u64>().map(Number::from))
        .ok()
}

/// The name of the value's type.
pub fn kind(value: &Bound<'_, PyAny>) -> String {
    value.get_type().fully_qualified_name().map_or_else(|_| "?".into(), |name| name.to_string())
}

fn write_entries(writer: &mut Writer, dict: &Bound<'_, PyDict>) -> Result<(), Fault> {
    for (name, value) in dict {
        let Ok(name) = name.cast::<PyString>() else {
            return Err(Fault::of_type(format!("a key must be a str, not {}", kind(&name))));
        };
        let name = text(name)?;
        writer.check_size(name.len())?;
        writer.name(name);
        write(writer, &value).map_err(|fault| fault.under(format!("[{name:?}]")))?;
    }
    Ok(())
}

fn write_items<'py>(
    writer: &mut Writer,
    items: impl Iterator<Item = Bound<'py, PyAny>>,
) -> Result<(), Fault> {
    writer.begin_array()?;
    for (index, item) in items.enumerate() {
        write(writer, &item).map_err(|fault| fault.under(format!("[{index}]")))?;
    }
    Ok(writer.end()?)
}

/// The writer's limit on nesting also ends the recursion into a dict that contains itself.
fn write(writer: &mut Writer, value: &Bound<'_, PyAny>) -> Result<(), Fault> {
    if let Ok(string) = value.cast::<PyString>() {
        writer.string(text(string)?)?;
    } else if let Ok(truth) = value.cast::<PyBool>() {
        writer.bool(truth.is_true());
    } else if value.is_instance_of::<PyInt>() {
        let too_wide = || Fault::of_value("the integer does not fit 64 bits".into());
        writer.value(Value::Number(integer(value).ok_or_else(too_wide)?))?;
    } else if let Ok(float) = value.cast::<PyFloat>() {
        writer.float(float.value())?;
    } else if value.is_none() {
        writer.null();
    } else if let Ok(dict) = value.cast::<PyDict>() {
        writer.begin_object()?;
        write_entries(writer, dict)?;
        writer.end()?;
    } else if let Ok(list) = value.cast::<PyList>() {
        write_items(writer, list.iter())?;
    } else if let Ok(tuple) = value.cast::<PyTuple>() {
        write_items(writer, tuple.iter())?;
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        writer.bytes(bytes.as_bytes())?;
    } else if let Some(simple) =
        simplify(value).map_err(|error| Fault::of_value(error.value(value.py()).to_string()))?
    {
        write(writer, &simple)?;
    } else {
        let allowed = "None, bool, int, float, str, bytes, list, tuple, dict, datetime, date, Decimal and UUID";
        return Err(Fault::of_type(format!("an event holds {allowed}, not {}", kind(value))));
    }
    Ok(())
}

fn text<'a>(string: &'a Bound<'_, PyString>) -> Result<&'a str, Fault> {
    string.to_str().map_err(|_| Fault::of_value("the text has a lone surrogate".into()))
}

/// What is wrong, and the subscripts that lead there, innermost first.
struct Fault {
    raise: fn(String) -> PyErr,
    problem: String,
    way: Vec<String>,
}

impl Fault {
    fn of_type(problem: String) -> Self {
        Self { raise: PyTypeError::new_err, problem, way: Vec::new() }
    }

    fn of_value(problem: String) -> Self {
        Self { raise: PyValueError::new_err, problem, way: Vec::new() }
    }

    fn under(mut self, subscript: String) -> Self {
        self.way.push(subscript);
        self
    }
}

impl From<EventError> for Fault {
    fn from(error: EventError) -> Self {
        Self::of_value(error.to_string())
    }
}

impl From<Fault> for PyErr {
    fn from(Fault { raise, problem, way }: Fault) -> Self {
        let shown: String = way.iter().rev().take(SHOWN_STEPS).map(String::as_str).collect();
        let rest = if way.len() > SHOWN_STEPS { "..." } else { "" };
        raise(format!("event{shown}{rest}: {problem}"))
    }
}
