//! A client's messages, from PUBLISH to the acknowledgement that the broker's confirmation allows.

use std::collections::VecDeque;
use std::future::pending;

use bfsiena_client::{Client, Error};
use foldhash::HashSet;
use futures_util::future::BoxFuture;

use super::fault::{Code, Fault};
use super::packet::{Ack, Dialect, Frame, ID_NOT_FOUND, NOT_AUTHORIZED, Publish, QoS, SUCCESS};
use super::payload::Encoder;
use super::topic;

/// Half the client's own window, so that `publish` never waits for room. If it did, a connection
/// could not read the subscriptions for whose sake it is being held back, and one that ended then
/// would acknowledge a message that it had not published.
const MAX_UNCONFIRMED_BYTES: usize = 2 << 20;
/// Messages at QoS 0 are not worth hurrying the broker for until there is this much.
const FLUSH_FROM_BYTES: usize = MAX_UNCONFIRMED_BYTES / 4;
/// What the client's window charges for a batch, and each message may make one.
const BATCH_WEIGHT: usize = 256;
const ACK_WEIGHT: usize = 8;

pub struct Inbound {
    client: Client,
    dialect: Dialect,
    encoder: Encoder,
    properties: Vec<u8>,
    /// In the order of their messages, as MQTT demands.
    owed: VecDeque<(Ack, u16, u8)>,
    /// The packet ids at QoS 2 that have been published and not released.
    unreleased: HashSet<u16>,
    unconfirmed_bytes: usize,
    flush: Option<Flush>,
    /// The broker has failed to take a message, so no later confirmation covers all that is owed.
    has_failed: bool,
}

/// A wait for the broker, and how much it covers.
struct Flush {
    confirmed: BoxFuture<'static, Result<(), Error>>,
    acks: usize,
    bytes: usize,
}

impl Inbound {
    pub fn new(client: Client, dialect: Dialect, encoder: Encoder, unreleased: Vec<u16>) -> Self {
        Self {
            client,
            dialect,
            encoder,
            properties: Vec::new(),
            owed: VecDeque::new(),
            unreleased: unreleased.into_iter().collect(),
            unconfirmed_bytes: 0,
            flush: None,
            has_failed: false,
        }
    }

    pub fn has_room(&self) -> bool {
        self.unconfirmed_bytes < MAX_UNCONFIRMED_BYTES
    }

    /// Takes a PUBLISH. It is on its way and accounted for before the first wait.
    pub async fn publish(&mut self, frame: Frame<'_>, sender: Option<u64>) -> Result<(), Fault> {
        let (publish, id) = frame.publish(self.dialect.is_v5, &mut self.properties)?;
        let Publish { qos, topic, .. } = publish;
        let kind = if qos == QoS::ExactlyOnce { Ack::Received } else { Ack::Acknowledged };
        let is_repeat = qos == QoS::ExactlyOnce && !self.unreleased.insert(id);
        if qos != QoS::AtMostOnce {
            self.owed.push_back((kind, id, SUCCESS));
            self.unconfirmed_bytes += ACK_WEIGHT;
        }
        let outcome = if is_repeat {
            Ok(())
        } else if topic::is_servers(topic) {
            Err(Fault::new(Code::NotAuthorized, "only the server publishes under $sys/ and $SYS/"))
        } else {
            match self.encoder.encode(&publish, sender) {
                Ok(event) => {
                    self.unconfirmed_bytes += event.record().len() + BATCH_WEIGHT;
                    self.client.publish(&event).await.map_err(Fault::from)
                }
                Err(error) => Err(Error::from(error).into()),
            }
        };
        outcome.or_else(|fault| self.refuse(qos, fault))
    }

    /// Answers a PUBREL.
    pub fn release(&mut self, id: u16, out: &mut Vec<u8>) {
        let reason = if self.unreleased.remove(&id) { SUCCESS } else { ID_NOT_FOUND };
        self.dialect.put_ack(Ack::Completed, id, reason, out);
    }

    /// Waits until the broker has confirmed some messages, and counts their acknowledgements.
    /// Cancel-safe.
    pub async fn confirmed(&mut self) -> Result<usize, Fault> {
        if self.flush.is_none() && self.owed.is_empty() && self.unconfirmed_bytes < FLUSH_FROM_BYTES
        {
            return pending().await;
        }
        self.finish_flush().await
    }

    /// Writes the acknowledgements that [`confirmed`](Self::confirmed) has counted.
    pub fn acknowledge(&mut self, count: usize, out: &mut Vec<u8>) {
        for (kind, id, reason) in self.owed.drain(..count) {
            self.dialect.put_ack(kind, id, reason, out);
        }
    }

    /// Waits until every message so far is confirmed, and acknowledges them. Cancel-safe.
    pub async fn settle(&mut self, out: &mut Vec<u8>) -> Result<(), Fault> {
        while self.unconfirmed_bytes > 0 && !self.has_failed {
            let count = self.finish_flush().await?;
            self.acknowledge(count, out);
        }
        Ok(())
    }

    /// The packet ids whose messages must not be published again. One that is not confirmed may be
    /// lost, so it is not among them.
    pub fn unreleased(&self) -> Vec<u16> {
        let mut ids = self.unreleased.clone();
        for (_, id, _) in self.owed.iter().filter(|(kind, ..)| *kind == Ack::Received) {
            ids.remove(id);
        }
        ids.into_iter().collect()
    }

    async fn finish_flush(&mut self) -> Result<usize, Fault> {
        let flush = self.flush.get_or_insert_with(|| {
            let client = self.client.clone();
            let confirmed = Box::pin(async move { client.flush().await });
            Flush { confirmed, acks: self.owed.len(), bytes: self.unconfirmed_bytes }
        });
        let (outcome, acks, bytes) = ((&mut flush.confirmed).await, flush.acks, flush.bytes);
        self.flush = None;
        self.has_failed |= outcome.is_err();
        outcome?;
        self.unconfirmed_bytes -= bytes;
        Ok(acks)
    }

    /// Takes back the acknowledgement of the last message. The connection goes on if the client
    /// can be told why.
    #[cold]
    fn refuse(&mut self, qos: QoS, fault: Fault) -> Result<(), Fault> {
        // Any other error may be the one report of earlier messages that the disk did not take.
        self.has_failed |= fault.code == Code::UnspecifiedError;
        let Some((kind, id, _)) = self.owed.pop_back_if(|_| qos != QoS::AtMostOnce) else {
            return Err(fault);
        };
        if kind == Ack::Received {
            self.unreleased.remove(&id);
        }
        if !self.dialect.is_v5 || fault.code != Code::NotAuthorized {
            return Err(fault);
        }
        self.owed.push_back((kind, id, NOT_AUTHORIZED));
        Ok(())
    }
}
