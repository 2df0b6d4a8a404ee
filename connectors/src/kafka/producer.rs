//! Produces to one topic, and waits until all replicas in sync have the messages.

use std::time::{Duration, Instant};

use bfsiena_stream::Monitor;
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use super::Kafka;
use super::health::{self, Errors, Mailbox};
use crate::outage::{GLANCE, GRACE, Outage};

/// A poll lasts for all of its time, whatever comes.
const SHORT_POLL: Duration = Duration::from_millis(1);
/// No event is larger as JSON, so it is the topic's own limit that decides.
const MAX_MESSAGE_BYTES: usize = 8 * bfsiena_model::MAX_EVENT_BYTES;

pub struct Producer {
    client: BaseProducer<Callbacks>,
    topic: String,
    outage: Outage,
    unconfirmed: usize,
    /// When it first saw that the pipeline is stopping.
    stopping: Option<Instant>,
}

#[derive(Default)]
struct Callbacks {
    errors: Errors,
    deliveries: Mailbox<Result<(), KafkaError>>,
}

impl Producer {
    pub fn open(cluster: &Kafka, topic: &str, monitor: Monitor) -> Result<Self, String> {
        let client: BaseProducer<Callbacks> = (cluster.config()?)
            .set("enable.idempotence", "true")
            .set("message.timeout.ms", "0")
            .set("message.max.bytes", MAX_MESSAGE_BYTES.to_string())
            .set("partitioner", "murmur2_random")
            .create_with_context(Callbacks::default())
            .map_err(|error| cluster.unusable(error))?;
        let mut outage = Outage::new(monitor, cluster.name());
        let news = (&client.context().errors, &mut outage);
        health::greet(client.client(), topic, news, || client.poll(GLANCE))?;
        Ok(Self { client, topic: topic.into(), outage, unconfirmed: 0, stopping: None })
    }

    pub fn send(&mut self, mut record: BaseRecord<'_, [u8], [u8]>) -> Result<(), String> {
        while let Err((error, refused)) = self.client.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return Err(self.refusal(&error));
            }
            self.wait()?;
            record = refused;
        }
        self.unconfirmed += 1;
        Ok(())
    }

    /// Waits until all that has been sent is confirmed.
    pub fn flush(&mut self) -> Result<(), String> {
        while self.unconfirmed > 0 {
            self.wait()?;
        }
        self.outage.end();
        Ok(())
    }

    fn wait(&mut self) -> Result<(), String> {
        self.client.poll(if self.outage.is_on() { GLANCE } else { SHORT_POLL });
        let Callbacks { errors, deliveries } = &**self.client.context();
        for delivery in deliveries.take() {
            delivery.map_err(|error| self.refusal(&error))?;
            self.unconfirmed -= 1;
        }
        errors.review(&mut self.outage, false)?;
        let is_stopping = self.unconfirmed > 0 && self.outage.monitor.is_stopping();
        if is_stopping && self.stopping.get_or_insert_with(Instant::now).elapsed() >= GRACE {
            return Err(self.outage.abandoned(self.unconfirmed));
        }
        Ok(())
    }

    fn refusal(&self, error: &KafkaError) -> String {
        format!("{} does not take a message for `{}`: {error}", self.outage.system, self.topic)
    }
}

impl ClientContext for Callbacks {
    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.note(&error, reason);
    }
}

impl ProducerContext for Callbacks {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.deliveries.put(result.as_ref().map(drop).map_err(|(error, _)| error.clone()));
    }
}
