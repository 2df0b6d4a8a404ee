//! Cuts a stream of bytes into frames.
//!
//! ```text
//! stream   = preamble  frame*
//! preamble = "bfsiena"  oldest:u8  newest:u8        the protocol versions that the sender speaks
//! frame    = len:u32  kind:u8  body                 len counts kind and body, little-endian
//! ```

use bytes::{Buf, Bytes, BytesMut};
use serde::Serialize;

use crate::fields::Fields;
use crate::{Batch, Delivery, Greeting, LinkMessage, Publish, ToBroker, ToClient, control};

/// The newest protocol version that this release speaks, and the only one that it speaks on links.
pub const VERSION: u8 = 2;

/// The clients' protocol only grows, so this stays.
const OLDEST_VERSION: u8 = 1;

/// The largest frame.
pub const MAX_FRAME_BYTES: usize = 32 << 20;

/// The largest first frame, so that a stranger cannot make a broker buffer much.
pub const MAX_GREETING_BYTES: usize = 16 << 10;

pub(crate) const LENGTH_BYTES: usize = 4;
pub(crate) const PREAMBLE: [u8; 9] =
    [b'b', b'f', b's', b'i', b'e', b'n', b'a', OLDEST_VERSION, VERSION];

/// Anything that a connection carries.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant is documented at its type")]
pub enum Frame {
    Greeting(Greeting),
    ToBroker(ToBroker),
    ToClient(ToClient),
    Link(LinkMessage),
    Publish(Publish),
    Batch(Batch),
    Delivery(Delivery),
}

/// A control message: a frame that [`Outbox::push`](crate::Outbox::push) can write.
pub trait Message: Serialize {
    /// The frame's kind byte.
    const KIND: u8;
}

/// Why a connection's bytes cannot be understood. The connection is of no further use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// The preamble is wrong.
    #[error("the other side does not speak the bfsiena protocol")]
    Foreign,
    /// A TLS record came in place of the preamble.
    #[error("the other side speaks TLS; one side has tls:// where the other has tcp://")]
    Encrypted,
    /// No version in common.
    #[error(
        "the other side speaks protocol versions {oldest} to {newest}, and this one \
             {OLDEST_VERSION} to {VERSION}"
    )]
    Version {
        /// The other side's oldest.
        oldest: u8,
        /// The other side's newest.
        newest: u8,
    },
    /// The other side is a broker whose newest version is another. Both sides log the message, so
    /// it reads the same from either.
    #[error(
        "one broker speaks protocol version {VERSION} and the other {newest}; linked brokers must \
         speak the same, so upgrade the older"
    )]
    PeerVersion {
        /// The other side's newest.
        newest: u8,
    },
    /// A frame's length passes the limit.
    #[error("a frame claims {claimed} bytes; the limit is {limit}")]
    Oversized {
        /// The length.
        claimed: usize,
        /// The limit.
        limit: usize,
    },
    /// A frame breaks the grammar.
    #[error("malformed frame: {0}")]
    Malformed(&'static str),
    /// A control message does not decode.
    #[error("malformed control message: {0}")]
    Control(String),
}

/// The receiving side of one connection.
#[derive(Default)]
pub struct Decoder {
    expecting: Expecting,
    /// The newest version that the other side speaks, once its preamble has come.
    newest: Option<u8>,
}

#[derive(Default, PartialEq)]
enum Expecting {
    #[default]
    Preamble,
    Greeting,
    Anything,
}

impl Decoder {
    /// A decoder for frames that follow a handshake made elsewhere.
    pub fn greeted() -> Self {
        Self { expecting: Expecting::Anything, newest: Some(VERSION) }
    }

    /// The version that the two sides have agreed on: the newest that both speak. It is known by
    /// the time of the first frame. Nothing that a later version added may be sent.
    pub fn version(&self) -> Option<u8> {
        self.newest.map(|newest| newest.min(VERSION))
    }

    /// Takes the next frame off the front of `input`, if all of it is there. A claimed length
    /// allocates nothing.
    pub fn next(&mut self, input: &mut BytesMut) -> Result<Option<Frame>, WireError> {
        if self.expecting == Expecting::Preamble {
            let Some(newest) = take_preamble(input)? else { return Ok(None) };
            self.newest = Some(newest);
            self.expecting = Expecting::Greeting;
        }
        let Some(&length) = input.first_chunk() else { return Ok(None) };
        let claimed = u32::from_le_bytes(length) as usize;
        let greeting = self.expecting == Expecting::Greeting;
        let limit = if greeting { MAX_GREETING_BYTES } else { MAX_FRAME_BYTES };
        if claimed > limit {
            return Err(WireError::Oversized { claimed, limit });
        }
        if input.len() < LENGTH_BYTES + claimed {
            return Ok(None);
        }
        input.advance(LENGTH_BYTES);
        let bytes = input.split_to(claimed).freeze();
        if greeting {
            self.check_peer(&bytes)?;
        }
        let frame = decode(bytes)?;
        if !matches!(frame, Frame::Greeting(Greeting::Knock | Greeting::Challenge(_))) {
            self.expecting = Expecting::Anything;
        }
        Ok(Some(frame))
    }

    /// This comes before decoding, since another version's greeting may have other fields.
    fn check_peer(&self, frame: &[u8]) -> Result<(), WireError> {
        match (frame, self.newest) {
            ([kind::GREETING, variant, ..], Some(newest))
                if newest != VERSION && Greeting::BETWEEN_BROKERS.contains(variant) =>
            {
                Err(WireError::PeerVersion { newest })
            }
            _ => Ok(()),
        }
    }
}

/// Returns the newest version that the other side speaks, if all of the preamble is there.
fn take_preamble(input: &mut BytesMut) -> Result<Option<u8>, WireError> {
    let [magic @ .., _, _] = PREAMBLE;
    // How an alert and a handshake begin.
    if matches!(input[..], [0x15 | 0x16, 3, ..]) {
        return Err(WireError::Encrypted);
    }
    if input.iter().zip(magic).any(|(&got, expected)| got != expected) {
        return Err(WireError::Foreign);
    }
    let Some(&[.., oldest, newest]) = input.first_chunk::<{ PREAMBLE.len() }>() else {
        return Ok(None);
    };
    if oldest.max(OLDEST_VERSION) > newest.min(VERSION) {
        return Err(WireError::Version { oldest, newest });
    }
    input.advance(PREAMBLE.len());
    Ok(Some(newest))
}

fn decode(frame: Bytes) -> Result<Frame, WireError> {
    let mut fields = Fields::new(&frame);
    let decoded = match fields.u8()? {
        kind::GREETING => return control::decode(&frame[1..]).map(Frame::Greeting),
        kind::TO_BROKER => return control::decode(&frame[1..]).map(Frame::ToBroker),
        kind::TO_CLIENT => return control::decode(&frame[1..]).map(Frame::ToClient),
        kind::LINK => return control::decode(&frame[1..]).map(Frame::Link),
        kind::PUBLISH => Frame::Publish(Publish::decode(&mut fields)?),
        kind::BATCH => Frame::Batch(Batch::decode(&mut fields, LENGTH_BYTES + frame.len())?),
        kind::DELIVERY => Frame::Delivery(Delivery::decode(&mut fields)?),
        _ => return Err(WireError::Malformed("unknown kind of frame")),
    };
    fields.finish()?;
    Ok(decoded)
}

pub(crate) mod kind {
    pub const GREETING: u8 = 0;
    pub const TO_BROKER: u8 = 1;
    pub const TO_CLIENT: u8 = 2;
    pub const LINK: u8 = 3;
    pub const PUBLISH: u8 = 4;
    pub const BATCH: u8 = 5;
    pub const DELIVERY: u8 = 6;
}

impl Message for Greeting {
    const KIND: u8 = kind::GREETING;
}

impl Message for ToBroker {
    const KIND: u8 = kind::TO_BROKER;
}

impl Message for ToClient {
    const KIND: u8 = kind::TO_CLIENT;
}

impl Message for LinkMessage {
    const KIND: u8 = kind::LINK;
}
