//! Publishes with confirms: results, and copies of consumed messages.

use lapin::message::Delivery;
use lapin::options::BasicPublishOptions;
use lapin::types::{AMQPValue, ShortString};
use lapin::{BasicProperties, Channel, Confirmation};

use super::queue::Queue;
use super::server::{Fault, Line, name};
use crate::message::MEDIA_TYPE;

/// The header in which a quorum queue says how often a message has come back to it.
pub const DELIVERY_COUNT: &str = "x-delivery-count";
/// The delivery mode of a message that a durable queue keeps on disk.
const PERSISTENT: u8 = 2;

#[derive(Clone)]
pub struct Outgoing {
    body: Vec<u8>,
    pub properties: BasicProperties,
}

impl Outgoing {
    pub fn result(body: Vec<u8>, id: &str) -> Self {
        let properties = BasicProperties::default()
            .with_content_type(MEDIA_TYPE.into())
            .with_delivery_mode(PERSISTENT)
            .with_message_id(id.into());
        Self { body, properties }
    }

    /// An expiration, another user's id or a `CC` header would get the copy lost, refused or spread.
    pub fn copy_of(Delivery { data, properties: original, .. }: &Delivery) -> Self {
        let mut headers = original.headers().clone().unwrap_or_default().inner().clone();
        headers.retain(|name, _| !matches!(name.as_str(), "CC" | "BCC" | DELIVERY_COUNT));
        let mut copy =
            BasicProperties::default().with_delivery_mode(PERSISTENT).with_headers(headers.into());
        type Set = fn(BasicProperties, ShortString) -> BasicProperties;
        let kept: [(_, Set); 7] = [
            (original.content_type(), BasicProperties::with_content_type),
            (original.content_encoding(), BasicProperties::with_content_encoding),
            (original.message_id(), BasicProperties::with_message_id),
            (original.correlation_id(), BasicProperties::with_correlation_id),
            (original.reply_to(), BasicProperties::with_reply_to),
            (original.kind(), BasicProperties::with_type),
            (original.app_id(), BasicProperties::with_app_id),
        ];
        for (value, set) in kept {
            copy = value.iter().cloned().fold(copy, set);
        }
        copy = original.priority().iter().copied().fold(copy, BasicProperties::with_priority);
        copy = original.timestamp().iter().copied().fold(copy, BasicProperties::with_timestamp);
        Self { body: data.clone(), properties: copy }
    }

    /// Says why it is a dead letter.
    pub fn because(self, reason: &str) -> Self {
        let mut headers = self.properties.headers().clone().unwrap_or_default();
        headers.insert("x-bfsiena-reason".into(), AMQPValue::LongString(reason.into()));
        Self { properties: self.properties.with_headers(headers), ..self }
    }
}

/// Returns the server's answer to each message. The channel must be in confirm mode.
pub async fn publish(
    channel: &Channel,
    exchange: &str,
    routing_key: &str,
    messages: &[Outgoing],
) -> Result<Vec<Confirmation>, Fault> {
    let exchange = name(exchange)?;
    let key = name(routing_key)?;
    let options = BasicPublishOptions { mandatory: true, ..Default::default() };
    let mut confirms = Vec::with_capacity(messages.len());
    for Outgoing { body, properties } in messages {
        let sent =
            channel.basic_publish(exchange.clone(), key.clone(), options, body, properties.clone());
        confirms.push(sent.await?);
    }
    let mut answers = Vec::with_capacity(confirms.len());
    for confirm in confirms {
        answers.push(confirm.await?);
    }
    Ok(answers)
}

impl Line {
    /// Says of each message whether the queue has taken it. It uses a channel of its own, so that
    /// a refusal does not close the caller's.
    pub async fn put(
        &self,
        queue: &str,
        may_declare: bool,
        messages: &[Outgoing],
    ) -> Result<Vec<bool>, Fault> {
        let channel = Queue::new(queue, may_declare).channel(self, drop).await?;
        channel.confirm_select(Default::default()).await?;
        let answers = publish(&channel, "", queue, messages).await?;
        if answers.iter().any(|answer| matches!(answer, Confirmation::Ack(Some(_)))) {
            return Err(Fault::new("the queue is gone"));
        }
        Ok(answers.iter().map(Confirmation::is_ack).collect())
    }

    /// Moves dead letters to their queue, which it makes if need be. If it fails, `letters` has
    /// those that are left.
    pub async fn set_aside(&self, queue: &str, letters: &mut Vec<Outgoing>) -> Result<(), Fault> {
        let refusal = |cause| Fault::new(format!("`{queue}` does not take a dead letter: {cause}"));
        let taken = self.put(queue, true, letters).await.map_err(|fault| refusal(fault.reason))?;
        let mut taken = taken.into_iter();
        letters.retain(|_| taken.next() != Some(true));
        if letters.is_empty() { Ok(()) } else { Err(refusal("it may be full".into())) }
    }
}
