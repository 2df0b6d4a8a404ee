//! A subscription that several threads or tasks may use at once.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use bfsiena_client::{self as rust, Filters, Position, Ready, Received};
use parking_lot::Mutex;
use pyo3::prelude::*;
use tokio::sync::Notify;

use crate::decode::Decoder;
use crate::error::exception;
use crate::filter::{Filter, numbered};
use crate::operation::Operation;
use crate::position;
use crate::received::{Message, convert};
use crate::runtime::ProcessLocal;

/// The brokers that did not answer, and the filters that were not taken, with the reasons.
type Outcome = (Vec<String>, Vec<(u64, String)>);

#[pyclass(frozen, module = "bfsiena._native")]
pub struct Subscription(ProcessLocal<Arc<Shared>>);

struct Shared {
    /// `None` once closed. A `sync` holds a clone, and reading, which needs the only one, waits for it.
    stream: Mutex<Option<Arc<rust::Subscription>>>,
    /// Told of the close, and of the end of each `sync`.
    changed: Notify,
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
        let position = match shared.stream.lock().as_deref() {
            Some(stream) => stream.position(),
            None => shared.last_position.get().cloned().flatten(),
        };
        position.as_ref().map(position::to_text).transpose()
    }

    /// The next item, if one has arrived.
    fn take(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        let shared = self.0.get()?;
        let item =
            shared.stream.lock().as_mut().and_then(|stream| Arc::get_mut(stream)?.try_next());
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

    fn reject(&self, message: &Message) -> PyResult<()> {
        self.with(|stream| stream.reject(&message.source))
    }

    fn sync(&self) -> PyResult<Operation> {
        let shared = self.0.get()?.clone();
        Ok(Operation::new(async move { shared.sync().await.map_err(exception) }))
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
            shared.changed.notify_waiters();
        }
    }
}

impl Subscription {
    pub fn new(stream: rust::Subscription) -> Self {
        let stream = Mutex::new(Some(Arc::new(stream)));
        let shared = Shared {
            stream,
            changed: Notify::new(),
            decoder: Mutex::default(),
            last_position: OnceLock::new(),
            changing: tokio::sync::Mutex::default(),
        };
        Self(ProcessLocal::new(Arc::new(shared)))
    }

    fn with<T>(&self, act: impl FnOnce(&rust::Subscription) -> T) -> PyResult<T> {
        let result = self.0.get()?.stream.lock().as_deref().map(act);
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
        loop {
            let changed = self.changed.notified();
            tokio::select! {
                biased;
                item = poll_fn(|cx| self.poll_next(cx)) => return item,
                () = changed => {}
            }
        }
    }

    fn poll_next(&self, cx: &mut Context<'_>) -> Poll<Option<Received>> {
        match self.stream.lock().as_mut().map(Arc::get_mut) {
            Some(Some(stream)) => pin!(stream.next()).poll(cx),
            Some(None) => Poll::Pending,
            None => Poll::Ready(None),
        }
    }

    async fn sync(&self) -> Result<(), rust::Error> {
        // Declared first, so that readers are told after the clone has gone, also on a cancellation.
        let _tell = TellOnDrop(&self.changed);
        let stream = self.stream.lock().clone().ok_or(rust::Error::Closed)?;
        tokio::select! {
            biased;
            saved = stream.sync() => saved,
            () = self.closed() => Err(rust::Error::Closed),
        }
    }

    async fn closed(&self) {
        loop {
            let changed = self.changed.notified();
            if self.stream.lock().is_none() {
                return;
            }
            changed.await;
        }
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

struct TellOnDrop<'a>(&'a Notify);

impl Drop for TellOnDrop<'_> {
    fn drop(&mut self) {
        self.0.notify_waiters();
    }
}

fn outcome(ready: &Ready) -> Outcome {
    let rejected = ready.rejected.iter().map(|(id, error)| (*id, error.to_string()));
    (ready.unanswered.clone(), rejected.collect())
}
