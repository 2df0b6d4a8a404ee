//! A subscription that several threads or tasks may use at once.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use bfsiena_client::{self as rust, Filters, Position, Ready, Received, Rejection};
use parking_lot::Mutex;
use pyo3::prelude::*;
use tokio::sync::Notify;

use crate::decode::Decoder;
use crate::error::{exception, seconds};
use crate::filter::{Filter, numbered};
use crate::operation::Operation;
use crate::received::{Message, convert};
use crate::runtime::ProcessLocal;

/// The brokers that did not answer, and the filters that were not taken, with the reasons.
type Outcome = (Vec<String>, Vec<(u64, String)>);

#[pyclass(frozen, module = "bfsiena._native")]
pub struct Subscription(ProcessLocal<Arc<Shared>>);

struct Shared {
    /// `None` once closed.
    stream: Mutex<Option<rust::Subscription>>,
    closing: Notify,
    decoder: Mutex<Decoder>,
    /// Where it was when it was closed, which is when a program often stores that.
    last_position: OnceLock<Option<Position>>,
    /// Held during a change of filters. Of two at once, one could get the other's rejections.
    changing: tokio::sync::Mutex<()>,
}

#[pymethods]
impl Subscription {
    fn ready(&self) -> PyResult<Outcome> {
        self.with(|stream| outcome(stream.ready()))
    }

    fn position(&self) -> PyResult<Option<String>> {
        let shared = self.0.get()?;
        let position = match shared.stream.lock().as_ref() {
            Some(stream) => stream.position(),
            None => shared.last_position.get().cloned().flatten(),
        };
        Ok(position.as_ref().map(Position::to_text))
    }

    /// The next item, if one has arrived.
    fn take(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        let shared = self.0.get()?;
        let item = shared.stream.lock().as_mut().and_then(rust::Subscription::try_next);
        item.map(|item| shared.convert(py, item)).transpose()
    }

    /// The next item, or `None` at the end.
    fn next(&self) -> PyResult<Operation> {
        let (reading, shared) = (self.0.get()?.clone(), self.0.get()?.clone());
        Ok(Operation::then(async move { reading.next().await }, move |py, item| {
            item.map_or_else(|| Ok(py.None()), |item| shared.convert(py, item))
        }))
    }

    fn acknowledge(&self, message: &Message) -> PyResult<()> {
        self.with(|stream| stream.acknowledge(&message.source))
    }

    fn reject(&self, message: &Message, after: Option<f64>, reason: Option<&str>) -> PyResult<()> {
        let pause = after.map(|pause| seconds("after", pause)).transpose()?;
        let rejection = pause.into_iter().fold(Rejection::new(), Rejection::after);
        let rejection = reason.into_iter().fold(rejection, Rejection::because);
        self.with(|stream| stream.reject_with(&message.source, rejection))
    }

    fn extend(&self, message: &Message) -> PyResult<bool> {
        self.with(|stream| stream.extend(&message.source))
    }

    fn sync(&self) -> PyResult<Operation> {
        let saved = self.with(rust::Subscription::sync_apart)?;
        Ok(Operation::new(async move { saved.await.map_err(exception) }))
    }

    fn add(&self, filters: Vec<(u64, Py<Filter>)>) -> PyResult<Operation> {
        let added = numbered(filters);
        self.change(|filters| async move { filters.add(added).await })
    }

    fn remove(&self, ids: Vec<u64>) -> PyResult<Operation> {
        self.change(|filters| async move { filters.remove(ids).await })
    }

    fn replace(&self, filter: &Filter) -> PyResult<Operation> {
        let filter = filter.0.clone();
        self.change(|filters| async move { filters.replace(filter).await })
    }

    fn filters(&self) -> PyResult<Operation> {
        let filters = self.with(rust::Subscription::filters)?;
        Ok(Operation::new(async move { filters.list().await.map_err(exception) }))
    }

    fn drain(&self) -> PyResult<()> {
        self.with(rust::Subscription::drain)
    }

    fn close(&self) {
        if let Ok(shared) = self.0.get() {
            let mut stream = shared.stream.lock();
            if let Some(closed) = stream.take() {
                shared.last_position.get_or_init(|| closed.position());
            }
            drop(stream);
            shared.closing.notify_waiters();
        }
    }
}

impl Subscription {
    pub fn new(stream: rust::Subscription) -> Self {
        let stream = Mutex::new(Some(stream));
        let shared = Shared {
            stream,
            closing: Notify::new(),
            decoder: Mutex::default(),
            last_position: OnceLock::new(),
            changing: tokio::sync::Mutex::default(),
        };
        Self(ProcessLocal::new(Arc::new(shared)))
    }

    fn with<T>(&self, act: impl FnOnce(&rust::Subscription) -> T) -> PyResult<T> {
        let result = self.0.get()?.stream.lock().as_ref().map(act);
        result.ok_or_else(|| exception(rust::Error::Closed))
    }

    fn change<F>(&self, begin: impl FnOnce(Filters) -> F) -> PyResult<Operation>
    where
        F: Future<Output = Result<Ready, rust::Error>> + Send + 'static,
    {
        let change = begin(self.with(rust::Subscription::filters)?);
        let shared = self.0.get()?.clone();
        Ok(Operation::new(async move {
            let _turn = shared.changing.lock().await;
            Ok(outcome(&change.await.map_err(exception)?))
        }))
    }
}

impl Shared {
    async fn next(&self) -> Option<Received> {
        let closing = self.closing.notified();
        tokio::select! {
            biased;
            item = poll_fn(|cx| self.poll_next(cx)) => item,
            () = closing => None,
        }
    }

    fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Option<Received>> {
        self.stream.lock().as_mut().map_or(Poll::Ready(None), |stream| pin!(stream.next()).poll(cx))
    }

    /// Making objects can run the collector, and so let another thread in. To wait for that one's
    /// decoder with the GIL held would be a deadlock.
    fn convert(&self, py: Python<'_>, item: Received) -> PyResult<Py<PyAny>> {
        match self.decoder.try_lock() {
            Some(mut decoder) => convert(py, item, &mut decoder),
            None => convert(py, item, &mut Decoder::default()),
        }
    }
}

fn outcome(ready: &Ready) -> Outcome {
    let rejected = ready.rejected.iter().map(|(id, error)| (*id, error.to_string()));
    (ready.unanswered.clone(), rejected.collect())
}
