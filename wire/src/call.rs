//! Questions and their answers: a client's calls to brokers, and its requests to subscribers.

use std::cell::RefCell;

use bfsiena_model::{Event, EventError, EventRef, Value, Writer};
use serde::{Deserialize, Serialize};

use crate::{Blob, BrokerId, Caller, MAX_FRAME_BYTES, Page, PublisherId, Text, is_name};

/// The envelope field that makes an event a request.
const REPLY: &str = "reply";

/// A question for a broker; see [`crate::status`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Comes back with the answer.
    pub number: u64,
    /// The name of the broker to ask, if not the client's own.
    pub at: Option<Text>,
    /// What is asked.
    pub method: Text,
    /// JSON.
    pub argument: Text,
    /// Who asks.
    pub caller: Caller,
}

impl Call {
    /// Whether it is small enough to pass on.
    pub fn is_within_limits(&self) -> bool {
        self.at.iter().chain([&self.method]).all(|name| is_name(name))
            && self.argument.len() <= MAX_FRAME_BYTES / 2
    }
}

/// The end of a call, an advertisement or a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    /// From a broker.
    Json(Text),
    /// From a subscriber: the record of its reply.
    Event(Blob),
    /// The request matches no subscription.
    NoResponders,
    /// Why there is no answer.
    Refused(Text),
    /// From a broker: part of a snapshot.
    Page(Box<Page>),
    /// The caller lacks a right.
    Forbidden(Text),
}

/// Where the reply to a request goes. In the envelope it is 24 bytes: three little-endian `u64`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplyAddress {
    /// The requester's broker.
    pub home: BrokerId,
    /// The requester.
    pub client: PublisherId,
    /// Its number for the request.
    pub call: u64,
}

impl ReplyAddress {
    /// The address in an event's envelope, if it is a request.
    #[inline]
    pub fn of(event: EventRef<'_>) -> Option<Self> {
        let Value::Bytes(bytes) = event.envelope().get(REPLY)? else { return None };
        let (&[home, client, call], []) = bytes.as_chunks() else { return None };
        let [home, client, call] = [home, client, call].map(u64::from_le_bytes);
        Some(Self { home: BrokerId(home), client: PublisherId(client), call })
    }

    /// Makes an event a request with this address.
    pub fn attach(self, event: EventRef<'_>) -> Result<Event, EventError> {
        thread_local! {
            static WRITER: RefCell<Writer> = RefCell::default();
        }
        let address = [self.home.0, self.client.0, self.call].map(u64::to_le_bytes);
        WRITER.with_borrow_mut(|writer| {
            writer.clear();
            for (name, value) in event.envelope().iter().filter(|&(name, _)| name != REPLY) {
                writer.name(name);
                writer.value(value)?;
            }
            writer.name(REPLY);
            writer.bytes(address.as_flattened())?;
            writer.finish_as_envelope(event)
        })
    }
}
