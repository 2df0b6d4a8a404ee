//! A topic as a sink.

use std::fmt;

use bfsiena_model::{AttributePath, Event, Value};
use bfsiena_stream::{BoxError, Monitor, Sink};
use rdkafka::producer::BaseRecord;
use serde::Serialize;

use super::Kafka;
use super::producer::Producer;
use crate::message;
use crate::outage::NOT_OPEN;

/// From [`Kafka::sink`]. It produces JSON, and waits until all replicas in sync have it.
pub struct KafkaSink {
    cluster: Kafka,
    topic: String,
    key: Option<String>,
    open: Option<Open>,
}

struct Open {
    producer: Producer,
    key: Option<AttributePath>,
}

impl KafkaSink {
    pub(super) fn new(cluster: Kafka, topic: &str) -> Self {
        Self { cluster, topic: topic.into(), key: None, open: None }
    }

    /// Takes each message's key from the attribute at this path: text as it is, null as no
    /// key, and anything else as JSON. A key has the partition that Kafka's Java client gives it.
    #[must_use]
    pub fn key(self, path: &str) -> Self {
        Self { key: Some(path.into()), ..self }
    }

    /// Returns the parsed key.
    pub(super) fn check(&self) -> Result<Option<AttributePath>, String> {
        self.cluster.check(&self.topic)?;
        self.key
            .as_deref()
            .map(AttributePath::parse)
            .transpose()
            .map_err(|error| format!("`key`: {error}"))
    }
}

impl<T: Serialize + 'static> Sink<T> for KafkaSink {
    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        let key = self.check()?;
        let producer = Producer::open(&self.cluster, &self.topic, monitor)?;
        self.open = Some(Open { producer, key });
        Ok(())
    }

    fn write(&mut self, values: Vec<T>) -> Result<(), BoxError> {
        let Open { producer, key } = self.open.as_mut().ok_or(NOT_OPEN)?;
        for value in &values {
            let event = message::event(value)?;
            let key = key.as_ref().and_then(|key| key_of(key, &event));
            let body = message::body(&event);
            let mut record = BaseRecord::to(&self.topic).payload(&body[..]);
            record.key = key.as_deref();
            producer.send(record)?;
        }
        Ok(producer.flush()?)
    }
}

impl fmt::Debug for KafkaSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSink").field("topic", &self.topic).finish_non_exhaustive()
    }
}

fn key_of(key: &AttributePath, event: &Event) -> Option<Vec<u8>> {
    match key.get(event.view())? {
        Value::Null => None,
        Value::String(text) => Some(text.into()),
        value => {
            let mut json = Vec::new();
            value.write_json(&mut json);
            Some(json)
        }
    }
}
