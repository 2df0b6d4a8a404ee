//! What is kept of a persistent session. Later versions must read it.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bfsiena_client::{Event, Position, PublisherId};
use bfsiena_model::Origin;
use serde::{Deserialize, Serialize};

use super::outbound::{Outgoing, Terms};
use super::packet::QoS;

/// A larger message would not fit in the state's own event.
const MAX_STORED_MESSAGE_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub enum Stored {
    V1(State),
}

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// Its connection was open, so a later state is to come or has been lost.
    pub is_connected: bool,
    pub subscriptions: Vec<Options>,
    /// After the last message sent. Those that are not acknowledged are kept whole: a replay would
    /// interleave the journals anew, and could not give them their packet ids.
    pub position: Option<Position>,
    pub flights: Vec<StoredFlight>,
    pub next_id: u16,
    /// The client's packet ids at QoS 2 that have been published and not released.
    pub unreleased: Vec<u16>,
    /// In a last state, the number under which its broker may have kept the subscriptions open.
    #[serde(default)]
    pub departure: Option<u64>,
}

/// One subscription.
#[derive(Clone, Serialize, Deserialize)]
pub struct Options {
    pub filter: String,
    #[serde(with = "level")]
    pub qos: QoS,
    pub no_local: bool,
    pub retain_as_published: bool,
    pub identifier: Option<u32>,
    /// It has yet to be sent retained messages.
    pub is_owed_retained: bool,
}

#[derive(Serialize, Deserialize)]
pub struct StoredFlight {
    pub id: u16,
    pub is_released: bool,
    pub message: Option<StoredMessage>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredMessage {
    /// In base64.
    record: String,
    time_us: Option<u64>,
    #[serde(with = "level")]
    qos: QoS,
    keeps_retain: bool,
    identifiers: Vec<u32>,
}

impl StoredMessage {
    pub fn new(Outgoing { event, terms }: &Outgoing) -> Option<Self> {
        let event = event.view();
        (event.record().len() <= MAX_STORED_MESSAGE_BYTES).then(|| Self {
            record: BASE64_STANDARD.encode(event.record()),
            time_us: event.origin().map(|origin| origin.time_us),
            qos: terms.qos,
            keeps_retain: terms.keeps_retain,
            identifiers: terms.identifiers.clone(),
        })
    }

    pub fn into_outgoing(self) -> Option<Outgoing> {
        let Self { record, time_us, qos, keeps_retain, identifiers } = self;
        // Of the origin, only the time matters to a message: its expiry counts from then.
        let origin = |time_us| Arc::new(Origin { publisher: PublisherId(0), time_us, user: None });
        let event =
            Event::from_record(BASE64_STANDARD.decode(record).ok()?.into(), time_us.map(origin));
        Some(Outgoing {
            event,
            terms: Terms { qos, keeps_retain, takes_unnamed: true, identifiers },
        })
    }
}

/// A QoS as its number, whatever the codec calls it.
mod level {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::QoS;

    pub fn serialize<S: Serializer>(qos: &QoS, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(qos.value())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<QoS, D::Error> {
        u8::deserialize(deserializer)?.try_into().map_err(D::Error::custom)
    }
}
