//! The first and last messages of a connection.

use serde::{Deserialize, Serialize};

use crate::{BrokerId, Grant, Login, Mandate, PublisherId, Text};

/// The side that dials greets first; the other answers with [`Greeting::Welcome`] to a client,
/// with its own [`Greeting::Broker`] to a broker, or with [`Greeting::Close`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Greeting {
    /// A client introduces itself.
    Client(ClientHello),
    /// A broker introduces itself to a peer.
    Broker(BrokerHello),
    /// A broker admits a client.
    Welcome {
        /// The broker.
        id: BrokerId,
        /// Its name.
        name: Text,
        /// What the client may do.
        grant: Grant,
    },
    /// The sender is closing the connection. It may come at any time.
    Close {
        /// Why, for people.
        reason: Text,
    },
    /// A broker closes the connection because it does not know the client. Trying again is no use.
    Denied {
        /// Why, for people.
        reason: Text,
    },
    /// A broker with a peer token asks for a [`Challenge`](Self::Challenge), before it says hello.
    Knock,
    /// What the [`Proof`] in that hello must answer.
    Challenge([u8; 16]),
}

impl Greeting {
    /// The indexes of the variants that only brokers exchange: `Broker`, `Knock` and `Challenge`.
    pub(crate) const BETWEEN_BROKERS: [u8; 3] = [1, 5, 6];
}

/// What a broker needs to know of a client. It is sent before a version is agreed, so it cannot grow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClientHello {
    /// Its name in logs and in status.
    pub name: Text,
    /// The same on every connection that the client makes, and known to no other client.
    pub secret: [u8; 16],
    /// Whether slow subscribers may hold its events back.
    pub may_be_held: bool,
    /// Its token or password.
    pub login: Option<Login>,
    /// For whom it acts, if it is in the broker's process.
    pub mandate: Option<Mandate>,
}

impl ClientHello {
    /// The client's public identity: SipHash-2-4 of no bytes, with the secret as its key. Whoever
    /// could assume it could have the client's events dropped as repeats.
    pub fn publisher(&self) -> PublisherId {
        PublisherId(siphasher::sip::SipHasher24::new_with_key(&self.secret).hash(&[]))
    }
}

/// What two brokers tell each other to form a link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BrokerHello {
    /// The sender.
    pub id: BrokerId,
    /// The sender's name.
    pub name: Text,
    /// Links form only within one network.
    pub network: Text,
    /// The link's cost as the sender has it configured; the higher of the two counts.
    pub cost: u32,
    /// Later than the birth of every link that the sender knows; the later of the two counts.
    pub born: u64,
    /// The bytes of batches that the sender would have in flight; the smaller of the two counts.
    pub window_bytes: u64,
    /// If the sender has a peer token.
    pub proof: Option<Proof>,
}

/// Shows that a broker knows the peer token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    /// What the other side's proof must answer, if that is still to come.
    pub challenge: [u8; 16],
    /// HMAC-SHA-256 of: whether the sender dialled, its id, the challenge answered and the one above.
    pub tag: [u8; 32],
}
