//! Deliveries that travel beside the stream, and may be lost or overtaken.
//!
//! ```text
//! datagram = datagrams:varint  events:varint  weight:varint  fences:varint  frame      a delivery
//! ```

use std::collections::VecDeque;

use bfsiena_model::varint;
use bytes::{Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use crate::fields::Fields;
use crate::{Decoder, Delivery, Frame, JournalId, Outbox, Selection, SubscriptionId, WireError};

/// The largest datagram. It fits a QUIC packet on any path.
pub const MAX_DATAGRAM_BYTES: usize = 1100;

/// What one subscription has been sent on one connection. The difference between two tallies is
/// all that a client needs to know of the datagrams lost between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    /// The datagrams.
    pub datagrams: u64,
    /// The events in them.
    pub events: u64,
    /// Their [`Delivery::weight`].
    pub weight: u64,
    /// The deliveries and updates on the stream, which no later datagram may pass.
    pub fences: u64,
}

impl Tally {
    /// Counts a datagram with these events.
    pub fn count(&mut self, events: Selection<'_>) {
        self.datagrams = self.datagrams.saturating_add(1);
        self.events = self.events.saturating_add(events.count());
        self.weight = self.weight.saturating_add(Delivery::weight(events));
    }
}

/// A delivery, and its place in its subscription.
#[derive(Clone, Debug, PartialEq)]
pub struct Datagram {
    /// What was sent before it.
    pub before: Tally,
    /// Its events.
    pub delivery: Delivery,
}

impl Datagram {
    /// The most that a run's numbers take, besides its label and its records.
    pub const RUN_BYTES: usize = 16;

    /// The bytes that a datagram has for runs of these events, whatever its numbers.
    pub fn room(Selection { source, .. }: Selection<'_>) -> usize {
        let user = source.origin.user.as_deref().map_or(0, str::len);
        MAX_DATAGRAM_BYTES.saturating_sub(106 + user + 28 * source.handovers.len())
    }

    /// Encodes one. `events` is not empty.
    pub fn encode(
        Tally { datagrams, events: count, weight, fences }: Tally,
        subscription: SubscriptionId,
        cursor: (JournalId, u64),
        events: Selection<'_>,
    ) -> Bytes {
        let (mut out, mut chunks) = (Outbox::default(), VecDeque::new());
        out.tail().reserve(256 + events.record_bytes());
        [datagrams, count, weight, fences].into_iter().for_each(|n| varint::put(out.tail(), n));
        Delivery::encode(subscription, cursor, events, &mut out);
        // What fits a datagram is too small to be shared, and so lies in one chunk.
        out.drain_into(&mut chunks);
        chunks.pop_front().unwrap_or_default()
    }

    /// Decodes one.
    pub fn decode(bytes: &Bytes) -> Result<Self, WireError> {
        let mut fields = Fields::new(bytes);
        let before = Tally {
            datagrams: fields.varint()?,
            events: fields.varint()?,
            weight: fields.varint()?,
            fences: fields.varint()?,
        };
        let mut frame = BytesMut::from(fields.shared_rest()?);
        match Decoder::greeted().next(&mut frame)? {
            Some(Frame::Delivery(delivery)) if frame.is_empty() => Ok(Self { before, delivery }),
            _ => Err(WireError::Malformed("a datagram is not one delivery")),
        }
    }
}
