//! A topic as a source.

use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, thread};

use bfsiena_stream::{BoxError, Monitor, Row, Source};
use rdkafka::config::RDKafkaLogLevel;

use super::Kafka;
use super::dead_letters::{DeadLetters, Destination};
use super::member::Member;
use super::position::Position;
use super::rebalance::Callbacks;
use crate::outage::{GRACE, NOT_OPEN, Outage};

/// From [`Kafka::source`]. Its group's offsets move only over what is safe, and are committed each
/// second and at the end. A row's `$time` is that of its record.
pub struct KafkaSource {
    cluster: Kafka,
    topic: String,
    group: String,
    session_timeout: Duration,
    dead_letters: Destination,
    position: Position,
    member: Option<Member>,
}

impl KafkaSource {
    pub(super) fn new(cluster: Kafka, topic: &str, group: &str) -> Self {
        Self {
            cluster,
            topic: topic.into(),
            group: group.into(),
            session_timeout: Duration::from_secs(10),
            dead_letters: Destination::Topic(format!("{topic}.dead")),
            position: Position::new(topic, group),
            member: None,
        }
    }

    /// Sets how long the group keeps the partitions of a member that has died: 10 s by default.
    #[must_use]
    pub fn session_timeout(mut self, timeout: Duration) -> Self {
        self.session_timeout = timeout;
        self
    }

    /// Sets where unreadable messages are copied: by default the topic's name with `.dead`.
    #[must_use]
    pub fn dead_letter_topic(mut self, topic: &str) -> Self {
        self.dead_letters = Destination::Topic(topic.into());
        self
    }

    /// Copies unreadable messages to this file, and not to a topic.
    #[must_use]
    pub fn dead_letter(mut self, file: impl Into<PathBuf>) -> Self {
        self.dead_letters = Destination::File(file.into());
        self
    }

    pub(super) fn check(&self) -> Result<(), String> {
        if self.group.is_empty() {
            return Err("`group`: expected a name".into());
        }
        self.cluster.check(&self.topic)?;
        match &self.dead_letters {
            Destination::Topic(topic) if *topic == self.topic => {
                Err("`dead_letter_topic`: expected another topic than the one that is read".into())
            }
            Destination::Topic(topic) => self.cluster.check(topic),
            Destination::File(_) => Ok(()),
        }
    }
}

impl Source for KafkaSource {
    type Item = Row;

    fn restore(&mut self, position: Option<&[u8]>) -> Result<(), BoxError> {
        if let Some(position) = position {
            self.position.resume(serde_json::from_slice(position)?);
        }
        Ok(())
    }

    fn open(&mut self, monitor: Monitor) -> Result<(), BoxError> {
        self.check()?;
        let dead_letters = DeadLetters::open(&self.cluster, &self.dead_letters)?;
        let session_ms = self.session_timeout.as_millis();
        let consumer = (self.cluster.config()?)
            .set("group.id", &self.group)
            // A rebalance then takes away only the partitions that move.
            .set("partition.assignment.strategy", "cooperative-sticky")
            .set("session.timeout.ms", session_ms.to_string())
            .set("heartbeat.interval.ms", (session_ms / 4).max(1).to_string())
            .set("max.poll.interval.ms", session_ms.max(300_000).to_string())
            .set("auto.offset.reset", "earliest")
            .set("enable.auto.offset.store", "false")
            .set("auto.commit.interval.ms", "1000")
            .set("enable.partition.eof", "true")
            .set_log_level(RDKafkaLogLevel::Warning)
            .create_with_context(Callbacks::default())
            .map_err(|error| self.cluster.unusable(error))?;
        let outage = Outage::new(monitor, self.cluster.name());
        self.member = Some(Member::join(consumer, &self.topic, outage, dead_letters)?);
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Vec<Row>>, BoxError> {
        self.member.as_mut().ok_or(NOT_OPEN)?.read(&mut self.position).map(Some)
    }

    fn position(&self) -> Result<Vec<u8>, BoxError> {
        Ok(serde_json::to_vec(&self.position)?)
    }

    fn has_times(&self) -> bool {
        true
    }

    fn redelivers(&self) -> bool {
        true
    }

    fn acknowledge(&mut self, count: u64) -> Result<(), BoxError> {
        self.member.as_mut().ok_or(NOT_OPEN)?.acknowledge(count)
    }
}

/// A stopping pipeline waits only briefly for its member to leave the group.
impl Drop for KafkaSource {
    fn drop(&mut self) {
        let Some(member) = self.member.take() else { return };
        let (left, has_left) = mpsc::channel::<()>();
        let _ = thread::Builder::new().name("kafka-leaving".into()).spawn(move || {
            member.leave();
            drop(left);
        });
        let _ = has_left.recv_timeout(GRACE);
    }
}

impl fmt::Debug for KafkaSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSource").field("topic", &self.topic).finish_non_exhaustive()
    }
}
