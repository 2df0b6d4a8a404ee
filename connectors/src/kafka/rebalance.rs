//! A consumer's callbacks. They leave it to the member to give partitions up, so that it can first
//! commit what it has read of them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::health::{Errors, Mailbox};

#[derive(Default)]
pub struct Callbacks {
    pub errors: Errors,
    pub changes: Mailbox<Change>,
    /// What librdkafka said when a partition no longer had the group's next message.
    pub resets: Mailbox<String>,
    /// Nobody reads `changes` any more.
    pub is_leaving: AtomicBool,
}

pub enum Change {
    /// A rebalance has ended, and has added these partitions, if any.
    Assigned(TopicPartitionList),
    /// The group waits, and nothing is fetched, until these are [released](release).
    Revoked(TopicPartitionList),
}

/// Commits the stored offsets of these partitions, and lets the group have them.
pub fn release(consumer: &BaseConsumer<Callbacks>, partitions: &TopicPartitionList) {
    if let Err(error) = consumer.incremental_unassign(partitions) {
        consumer.context().errors.note(&error, &error.to_string());
    }
}

impl ClientContext for Callbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.note(&error, reason);
    }

    /// Only the log tells of a reset. Offsets cannot: compaction and transactions skip some too.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if let ("OFFSET", Some((_thread, reset))) = (facility, message.split_once("]: ")) {
            self.resets.put(reset.into());
        }
    }
}

impl ConsumerContext for Callbacks {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        kind: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        if kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            match consumer.incremental_assign(partitions) {
                Ok(()) => self.changes.put(Change::Assigned(partitions.clone())),
                Err(error) => self.errors.note(&error, &error.to_string()),
            }
        } else if self.is_leaving.load(Relaxed) {
            release(consumer, partitions);
        } else {
            self.changes.put(Change::Revoked(partitions.clone()));
        }
    }
}
