//! What a subscription yields, as Python objects.

use std::time::SystemTime;

use bfsiena_client::{self as rust, Event, Gap, Notice, Received};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::decode::Decoder;
use crate::error::{Error, GapError};

/// An event, and how it came to this subscription.
#[pyclass(frozen, module = "bfsiena")]
pub struct Message {
    /// The attributes.
    #[pyo3(get)]
    event: Py<PyDict>,
    pub source: rust::Message,
}

#[pymethods]
impl Message {
    /// `$topic`, if the publisher set one.
    #[getter]
    fn topic(&self) -> Option<&str> {
        self.source.topic()
    }

    /// `$time`: when the first broker took the event.
    #[getter]
    fn time(&self) -> Option<SystemTime> {
        self.source.time()
    }

    /// `$publisher`: the identity of the client that published it.
    #[getter]
    fn publisher(&self) -> Option<String> {
        self.source.publisher().map(|id| id.to_string())
    }

    /// `$user`: whom the first broker knew the publisher to be.
    #[getter]
    fn user(&self) -> Option<&str> {
        self.source.user()
    }

    /// The id that it was published with.
    #[getter]
    fn id(&self) -> Option<&str> {
        Event::id(&self.source)
    }

    /// In a durable subscription: the time that this job is tried, from 1.
    #[getter]
    fn attempt(&self) -> u32 {
        self.source.attempt()
    }

    /// `$reason`: in a dead letter, why its last attempt failed.
    #[getter]
    fn reason(&self) -> Option<&str> {
        self.source.reason()
    }

    /// The ids of the filters that it matches, ascending. Empty unless the subscription is a set.
    #[getter]
    fn filters(&self) -> Vec<u64> {
        self.source.filters().to_vec()
    }

    /// Whether the subscription may have had this event before.
    #[getter]
    fn is_redelivered(&self) -> bool {
        self.source.is_redelivered()
    }

    /// Whether its publisher waits for a reply.
    #[getter]
    fn is_request(&self) -> bool {
        self.source.is_request()
    }

    /// Whether it removes its key from snapshots.
    #[getter]
    fn is_deletion(&self) -> bool {
        self.source.is_deletion()
    }

    /// Whether a pipeline computed it from input that may have had a gap.
    #[getter]
    fn is_partial(&self) -> bool {
        self.source.is_partial()
    }

    /// Whether it replaces a pipeline's earlier result for the same window and key.
    #[getter]
    fn is_correction(&self) -> bool {
        self.source.is_correction()
    }

    /// In a snapshot subscription: whether its key is new inside the filter.
    #[getter]
    fn has_entered(&self) -> bool {
        self.source.has_entered()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("<Message {}>", self.event.bind(py).repr()?))
    }
}

/// A message or a notice. A gap or a failure is raised.
pub fn convert(py: Python<'_>, item: Received, decoder: &mut Decoder) -> PyResult<Py<PyAny>> {
    match item {
        Received::Event(source) => {
            let event = decoder.dict(py, source.attributes())?.unbind();
            Message { event, source }.into_py_any(py)
        }
        Received::Notice(notice) => convert_notice(py, notice, decoder),
        other => Err(Error::new_err(format!("an item of an unknown kind: {other:?}"))),
    }
}

fn convert_notice(py: Python<'_>, notice: Notice, decoder: &mut Decoder) -> PyResult<Py<PyAny>> {
    let (text, fields) = (notice.to_string(), PyDict::new(py));
    let class = match notice {
        Notice::Gap(Gap { cause, broker, missed, .. }) => {
            let cause = serde_json::json!(cause).as_str().map(str::to_owned);
            return Err(GapError::new_err((text, cause, broker, missed)));
        }
        Notice::Failed { reason, .. } => return Err(Error::new_err(reason)),
        Notice::Unreachable { broker, .. } => {
            fields.set_item("broker", broker)?;
            "Unreachable"
        }
        Notice::Reachable { broker, .. } => {
            fields.set_item("broker", broker)?;
            "Reachable"
        }
        Notice::Unoffered => "Unoffered",
        Notice::Assigned { slots, is_handover, .. } => {
            fields.set_item("slots", PyTuple::new(py, slots)?)?;
            fields.set_item("is_handover", is_handover)?;
            "Assigned"
        }
        Notice::Replaced { filter, .. } => {
            fields.set_item("filter", filter)?;
            "Replaced"
        }
        Notice::SnapshotEnd { events, .. } => {
            fields.set_item("events", events)?;
            "SnapshotEnd"
        }
        Notice::Left { key, reason, update, .. } => {
            let update = update.map(|event| decoder.dict(py, event.attributes())).transpose()?;
            fields.set_item("key", py.import("json")?.call_method1("loads", (key,))?)?;
            fields.set_item("reason", reason.to_string())?;
            fields.set_item("update", update)?;
            "Left"
        }
        _ => "Notice",
    };
    Ok(py.import("bfsiena.notices")?.call_method(class, (text,), Some(&fields))?.unbind())
}
