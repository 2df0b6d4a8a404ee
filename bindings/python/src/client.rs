//! The client. The Python classes around it have the documentation.

use std::path::PathBuf;
use std::task::{Context, Poll, Waker};
use std::time::SystemTime;

use bfsiena_client::{self as rust, ConnectionState, Event, OnSlow, Position, Subscribe, Tls};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::decode::Decoder;
use crate::durable::Durable;
use crate::encode::encode;
use crate::error::{exception, seconds};
use crate::filter::{Filter, numbered};
use crate::operation::Operation;
use crate::received::Message;
use crate::runtime::ProcessLocal;
use crate::subscription::Subscription;

#[pyclass(frozen, module = "bfsiena._native")]
pub struct Client(ProcessLocal<rust::Client>);

#[pymethods]
impl Client {
    #[staticmethod]
    #[pyo3(signature = (
        brokers, *, token=None, user=None, password=None, ca=None, cert=None, key_file=None,
        name=None, reconnect_for=None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn connect(
        brokers: &str,
        token: Option<&str>,
        user: Option<&str>,
        password: Option<&str>,
        ca: Option<PathBuf>,
        cert: Option<PathBuf>,
        key_file: Option<PathBuf>,
        name: Option<String>,
        reconnect_for: Option<f64>,
    ) -> PyResult<Operation> {
        let mut tls = Tls::default();
        (tls.ca, tls.cert, tls.key_file) = (ca, cert, key_file);
        let connect = rust::Client::connect(brokers).tls(tls);
        let connect = match (token, user, password) {
            (None, None, None) => connect,
            (Some(token), None, None) => connect.token(token),
            (None, Some(user), Some(password)) => connect.password(user, password),
            _ => return Err(PyValueError::new_err("give a token, or a user and a password")),
        };
        let limit = reconnect_for.map(|limit| seconds("reconnect_for", limit)).transpose()?;
        let connect = limit.into_iter().fold(connect, rust::Connect::reconnect_for);
        let connect = name.into_iter().fold(connect, rust::Connect::name);
        Ok(Operation::spawned(async move {
            Ok(Self(ProcessLocal::new(connect.await.map_err(exception)?)))
        }))
    }

    /// Returns something to wait for only if there is no room for the event.
    fn publish(
        &self,
        event: &Bound<'_, PyAny>,
        topic: Option<&str>,
        ttl: Option<f64>,
        delete: bool,
        id: Option<&str>,
    ) -> PyResult<Option<Operation>> {
        let mut event = with_topic(event, topic)?;
        if let Some(ttl) = ttl {
            event = event.with_ttl(seconds("ttl", ttl)?).map_err(exception)?;
        }
        if delete {
            event = event.to_deletion().map_err(exception)?;
        }
        if let Some(id) = id {
            event = event.with_id(id).map_err(exception)?;
        }
        let client = self.0.get()?.clone();
        let mut publish = Box::pin(async move { client.publish(&event).await.map_err(exception) });
        // Twice, because an event that fills a batch is followed by a yield.
        for _ in 0..2 {
            if let Poll::Ready(done) =
                publish.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return done.map(|()| None);
            }
        }
        Ok(Some(Operation::new(publish)))
    }

    fn flush(&self) -> PyResult<Operation> {
        let client = self.0.get()?.clone();
        Ok(Operation::new(async move { client.flush().await.map_err(exception) }))
    }

    #[pyo3(signature = (
        filters, *, group=None, durable=None, key=None, max_failures=None, replace=false,
        since=None, snapshot=false, on_slow="wait", buffer_bytes=None, with_position=false,
        resume=None, prefetch=None, ack_deadline=None, retry_after=None,
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords")]
    fn subscribe(
        &self,
        filters: &Bound<'_, PyAny>,
        group: Option<&str>,
        durable: Option<&str>,
        key: Option<&str>,
        max_failures: Option<u32>,
        replace: bool,
        since: Option<SystemTime>,
        snapshot: bool,
        on_slow: &str,
        buffer_bytes: Option<u64>,
        with_position: bool,
        resume: Option<&str>,
        prefetch: Option<u32>,
        ack_deadline: Option<f64>,
        retry_after: Option<f64>,
    ) -> PyResult<Operation> {
        let client = self.0.get()?;
        let options = match filters.cast::<Filter>() {
            Ok(filter) => client.subscribe(filter.get().0.clone()),
            Err(_) => client.subscribe_set(numbered(filters.extract()?)),
        };
        let options = options.on_slow(policy(on_slow)?);
        let options = group.into_iter().fold(options, Subscribe::group);
        let options = durable.into_iter().fold(options, Subscribe::durable);
        let options = key.into_iter().fold(options, Subscribe::key);
        let options = max_failures.into_iter().fold(options, Subscribe::max_failures);
        let options = since.into_iter().fold(options, Subscribe::since);
        let options = buffer_bytes.into_iter().fold(options, Subscribe::buffer_bytes);
        let options = prefetch.into_iter().fold(options, Subscribe::prefetch);
        let deadline = ack_deadline.map(|time| seconds("ack_deadline", time)).transpose()?;
        let options = deadline.into_iter().fold(options, Subscribe::ack_deadline);
        let pause = retry_after.map(|time| seconds("retry_after", time)).transpose()?;
        let options = pause.into_iter().fold(options, Subscribe::retry_after);
        let resume = resume.map(position).transpose()?;
        let options = resume.into_iter().fold(options, Subscribe::resume);
        let options = if with_position { options.with_position() } else { options };
        let options = if replace { options.replace() } else { options };
        let options = if snapshot { options.snapshot() } else { options };
        Ok(Operation::spawned(
            async move { options.await.map(Subscription::new).map_err(exception) },
        ))
    }

    fn request(
        &self,
        event: &Bound<'_, PyAny>,
        topic: Option<&str>,
        timeout: f64,
    ) -> PyResult<Operation> {
        let (client, event) = (self.0.get()?.clone(), with_topic(event, topic)?);
        let deadline = seconds("timeout", timeout)?;
        Ok(Operation::then(async move { client.request(&event, deadline).await }, |py, reply| {
            let reply = reply.map_err(exception)?;
            Ok(Decoder::default().dict(py, reply.attributes())?.into_any().unbind())
        }))
    }

    fn reply(&self, request: &Message, event: &Bound<'_, PyAny>) -> PyResult<()> {
        self.0.get()?.reply(&request.source, &encode(event)?).map_err(exception)
    }

    fn durable(&self, name: &str, user: Option<&str>) -> PyResult<Durable> {
        let durable = user.into_iter().fold(self.0.get()?.durable(name), rust::Durable::of_user);
        Ok(Durable(ProcessLocal::new(durable)))
    }

    fn drain(&self) -> PyResult<Operation> {
        let client = self.0.get()?.clone();
        Ok(Operation::new(async move { client.drain().await.map_err(exception) }))
    }

    fn is_connected(&self) -> bool {
        self.0.get().is_ok_and(|client| matches!(client.state(), ConnectionState::Connected { .. }))
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }
}

fn with_topic(event: &Bound<'_, PyAny>, topic: Option<&str>) -> PyResult<Event> {
    let event = encode(event)?;
    match topic {
        Some(topic) => event.with_topic(topic).map_err(exception),
        None => Ok(event),
    }
}

/// It also reads the JSON in which a Rust program stores one, and forgives a file's last newline.
fn position(text: &str) -> PyResult<Position> {
    let position = Position::from_text(text.trim()).or_else(|| serde_json::from_str(text).ok());
    position.ok_or_else(|| PyValueError::new_err("resume is no position that a subscription gave"))
}

fn policy(name: &str) -> PyResult<OnSlow> {
    match name {
        "wait" => Ok(OnSlow::Wait),
        "drop" => Ok(OnSlow::Drop),
        "latest" => Ok(OnSlow::Latest),
        _ => Err(PyValueError::new_err(format!("on_slow is wait, drop or latest, not {name:?}"))),
    }
}
