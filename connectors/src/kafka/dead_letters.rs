//! Exact copies of unreadable records, in a topic or a file.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bfsiena_stream::{Monitor, ReportKind};
use rdkafka::Message;
use rdkafka::message::{Header, OwnedMessage};
use rdkafka::producer::BaseRecord;
use serde_json::json;

use super::Kafka;
use super::producer::Producer;
use crate::dead_letter;

/// Where the copies are to go.
pub enum Destination {
    Topic(String),
    File(PathBuf),
}

pub enum DeadLetters {
    /// The producer is made when it is first needed, since the topic may not exist before.
    Topic {
        cluster: Kafka,
        topic: String,
        producer: Option<Box<Producer>>,
    },
    File(dead_letter::DeadLetters),
}

pub struct Unreadable {
    pub record: OwnedMessage,
    pub reason: String,
}

impl DeadLetters {
    pub fn open(cluster: &Kafka, destination: &Destination) -> Result<Self, String> {
        Ok(match destination {
            Destination::Topic(topic) => {
                Self::Topic { cluster: cluster.clone(), topic: topic.clone(), producer: None }
            }
            Destination::File(path) => Self::File(dead_letter::DeadLetters::open(path)?),
        })
    }

    /// They are safe when this returns, and only then reported.
    pub fn keep(&mut self, letters: &[Unreadable], monitor: &Monitor) -> Result<(), String> {
        let Some(first) = letters.first() else { return Ok(()) };
        let place = match self {
            Self::File(file) => {
                file.keep(&Vec::from_iter(letters.iter().map(Unreadable::line)))?;
                file.path().display().to_string()
            }
            Self::Topic { cluster, topic, producer } => {
                let mut produce = || {
                    let producer = match producer {
                        Some(producer) => producer,
                        None => {
                            producer.insert(Producer::open(cluster, topic, monitor.clone())?.into())
                        }
                    };
                    letters.iter().try_for_each(|letter| producer.send(letter.copy(topic)))?;
                    producer.flush()
                };
                produce().map_err(|error| {
                    let cure =
                        "make that topic, or name a `dead_letter_topic` or a `dead_letter` file";
                    format!("{} is unreadable, and has no copy: {error}; {cure}", first.place())
                })?;
                format!("`{topic}`")
            }
        };
        for letter in letters {
            let message = format!("{}: {}; its copy is in {place}", letter.place(), letter.reason);
            monitor.report(ReportKind::Rejected, message);
        }
        Ok(())
    }
}

impl Unreadable {
    fn place(&self) -> String {
        let record = &self.record;
        format!(
            "`{}`, partition {}, offset {}",
            record.topic(),
            record.partition(),
            record.offset()
        )
    }

    /// The copy has a new time, or the retention of its topic might remove it at once.
    fn copy<'a>(&'a self, topic: &'a str) -> BaseRecord<'a, [u8], [u8]> {
        let headers = (self.record.headers().cloned().unwrap_or_default())
            .insert(Header { key: "x-bfsiena-reason", value: Some(&self.reason) })
            .insert(Header { key: "x-bfsiena-origin", value: Some(&self.place()) });
        let mut copy = BaseRecord::to(topic).headers(headers);
        copy.key = self.record.key();
        copy.payload = self.record.payload();
        copy
    }

    fn line(&self) -> String {
        let Self { record, reason } = self;
        let mut line = json!({
            "reason": reason,
            "topic": record.topic(),
            "partition": record.partition(),
            "offset": record.offset(),
        });
        let parts = [(record.key(), "key", "key_base64"), (record.payload(), "text", "base64")];
        for (bytes, as_text, as_base64) in parts {
            let Some(bytes) = bytes else { continue };
            match str::from_utf8(bytes) {
                Ok(text) => line[as_text] = text.into(),
                Err(_) => line[as_base64] = STANDARD.encode(bytes).into(),
            }
        }
        line.to_string()
    }
}
