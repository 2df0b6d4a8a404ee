//! One connection's consumer, and the acknowledgements that it owes. Delivery tags mean nothing
//! beyond their channel, so they end with it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt, TryStreamExt};
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Consumer};
use tokio::time::timeout;

use super::publishing::{DELIVERY_COUNT, Outgoing};
use super::repeats::Digest;
use super::server::{Fault, Line, PRECONDITION_FAILED, name};
use crate::message::Intake;
use crate::outage::GLANCE;

/// The argument of a consumer, and the header of a message.
const STREAM_OFFSET: &str = "x-stream-offset";
/// How long a read waits while the server may be waiting for an acknowledgement.
const SHORT_WAIT: Duration = Duration::from_millis(2);

pub struct Session {
    pub line: Line,
    channel: Channel,
    consumer: Consumer,
    queue: String,
    is_stream: bool,
    owed: VecDeque<Debt>,
    /// How many of the first debts are those of earlier consumers on this channel.
    inherited: usize,
    /// When the consumer began, or last had a message.
    pub heard: Instant,
}

/// The messages of one read.
pub struct Debt {
    /// The number of rows that must be safe before they are acknowledged.
    pub rows: u64,
    pub last_tag: u64,
    pub messages: usize,
    pub digests: Vec<Digest>,
}

impl Session {
    /// A stream queue is read from `offset`, or else from its first message.
    pub async fn start(
        line: Line,
        queue: &str,
        prefetch: u16,
        offset: Option<i64>,
    ) -> Result<Self, Fault> {
        let start = async |arguments| {
            let channel = line.connection.create_channel().await?;
            channel.basic_qos(prefetch, Default::default()).await?;
            Ok::<_, Fault>((consume(&channel, queue, arguments).await?, channel))
        };
        let mut arguments = FieldTable::default();
        let offset = offset.map_or(AMQPValue::LongString("first".into()), AMQPValue::LongLongInt);
        arguments.insert(STREAM_OFFSET.into(), offset);
        // AMQP has no way to ask for a queue's type, but only a stream accepts an offset.
        let ((consumer, channel), is_stream) = match start(arguments).await {
            Err(Fault { code: Some(PRECONDITION_FAILED), reason, .. })
                if reason.contains(STREAM_OFFSET) =>
            {
                (start(FieldTable::default()).await?, false)
            }
            outcome => (outcome?, true),
        };
        Ok(Self {
            line,
            channel,
            consumer,
            queue: queue.into(),
            is_stream,
            owed: VecDeque::new(),
            inherited: 0,
            heard: Instant::now(),
        })
    }

    /// What has arrived.
    pub async fn receive(&mut self) -> Result<Vec<Delivery>, Fault> {
        let wait = if self.owed.is_empty() { GLANCE } else { SHORT_WAIT };
        let mut next = timeout(wait, self.consumer.next()).await.ok();
        let mut intake = Intake::default();
        let mut deliveries = Vec::new();
        while let Some(delivery) = next {
            let delivery =
                delivery.ok_or_else(|| Fault::new("it has cancelled the consumer"))??;
            intake.add(&delivery.data);
            deliveries.push(delivery);
            next = if intake.is_full() { None } else { self.consumer.next().now_or_never() };
        }
        if !deliveries.is_empty() {
            self.heard = Instant::now();
        }
        Ok(deliveries)
    }

    /// Ends the consumer, and returns what it had been given and not passed on.
    pub async fn cancel(&mut self) -> Result<Vec<Delivery>, Fault> {
        self.channel.basic_cancel(self.consumer.tag(), Default::default()).await?;
        Ok((&mut self.consumer).try_collect().await?)
    }

    /// The offset of a message, if it is from a stream queue.
    pub fn offset(&self, delivery: &Delivery) -> Option<i64> {
        number(delivery, STREAM_OFFSET).filter(|_| self.is_stream)
    }

    /// A quorum queue deletes a message that has come back too often, through whoever's fault. So
    /// those that have come back `returns` times are replaced by copies, whose count starts anew.
    /// Those that could not be replaced stay in `deliveries`.
    pub async fn refresh(
        &self,
        deliveries: &mut Vec<Delivery>,
        returns: u16,
    ) -> Result<Refreshed, Fault> {
        let is_worn = |delivery: &Delivery| {
            delivery.redelivered && number(delivery, DELIVERY_COUNT) >= Some(returns.into())
        };
        let worn = Vec::from_iter(deliveries.iter().filter(|delivery| is_worn(delivery)));
        if worn.is_empty() {
            return Ok(Refreshed::NoneWorn);
        }
        let copies = Vec::from_iter(worn.iter().copied().map(Outgoing::copy_of));
        let taken = match self.line.put(&self.queue, false, &copies).await {
            Ok(taken) => taken,
            Err(fault) => return Ok(Refreshed::Refused(fault.reason)),
        };
        for (delivery, _) in worn.iter().zip(&taken).filter(|(_, is_taken)| **is_taken) {
            self.channel.basic_ack(delivery.delivery_tag, BasicAckOptions::default()).await?;
        }
        let mut answers = taken.iter();
        deliveries.retain(|delivery| !is_worn(delivery) || answers.next() != Some(&true));
        let is_refused = taken.contains(&false);
        Ok(if is_refused { Refreshed::Refused("the queue is full".into()) } else { Refreshed::All })
    }

    pub fn owe(&mut self, debt: Debt) {
        self.owed.push_back(debt);
    }

    /// Acknowledges the messages behind the first `rows` rows.
    pub async fn acknowledge(&mut self, rows: u64) -> Result<(), Fault> {
        let safe = self.owed.partition_point(|debt| debt.rows <= rows);
        if let Some(last) = safe.checked_sub(1) {
            let all_so_far = BasicAckOptions { multiple: true };
            self.channel.basic_ack(self.owed[last].last_tag, all_so_far).await?;
            self.owed.drain(..safe);
            self.inherited = self.inherited.saturating_sub(safe);
        }
        Ok(())
    }

    /// How much of the consumer's prefetch is taken by messages that have been read.
    pub fn credit_used(&self) -> usize {
        self.owed.iter().skip(self.inherited).map(|debt| debt.messages).sum()
    }

    /// Replaces a consumer that has used all its credit. What the old one owes stays with the
    /// channel. Unlike a larger prefetch, this adds nothing to what may wait in memory.
    pub async fn renew_credit(&mut self) -> Result<(), Fault> {
        // The new one comes first, since a queue may be deleted when it has no consumer.
        let next = consume(&self.channel, &self.queue, FieldTable::default()).await?;
        if !self.cancel().await?.is_empty() {
            return Err(Fault::new("it has given more messages than it had credit for"));
        }
        self.consumer = next;
        self.inherited = self.owed.len();
        Ok(())
    }

    /// Closes it, and returns what the server will give again of what has been read.
    pub fn close(self) -> impl Iterator<Item = Digest> {
        self.owed.into_iter().flat_map(|debt| debt.digests)
    }
}

/// What [`Session::refresh`] has done.
pub enum Refreshed {
    NoneWorn,
    All,
    /// Why some could not be replaced.
    Refused(String),
}

async fn consume(channel: &Channel, queue: &str, arguments: FieldTable) -> Result<Consumer, Fault> {
    Ok(channel.basic_consume(name(queue)?, "".into(), Default::default(), arguments).await?)
}

fn number(delivery: &Delivery, header: &str) -> Option<i64> {
    delivery.properties.headers().as_ref()?.inner().get(header)?.as_long_long_int()
}
