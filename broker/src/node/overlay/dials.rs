//! The peers that this broker dials, and when to try each again.

use std::time::Duration;

use bfsiena_transport::Backoff;
use bfsiena_wire::{BrokerId, Text};

use crate::Peer;
use crate::node::egress::ConnectionId;

const FIRST_RETRY: Duration = Duration::from_millis(50);

/// One configured peer.
pub struct Dial {
    pub peer: Peer,
    /// Who last answered there.
    pub answered: Option<(BrokerId, Text)>,
    /// Why the last attempt or link ended.
    pub failure: Option<String>,
    state: State,
    backoff: Backoff,
}

#[derive(PartialEq)]
enum State {
    Waiting { until: Duration },
    Connecting,
    Connected { connection: ConnectionId, born: u64 },
}

impl Dial {
    pub fn new(peer: Peer) -> Self {
        let state = State::Waiting { until: Duration::ZERO };
        Self { peer, answered: None, failure: None, state, backoff: Backoff::new(FIRST_RETRY) }
    }

    /// Starts an attempt if one is due. None is while the peer's own dial has made the link.
    pub fn start(&mut self, uptime: Duration, is_linked: impl Fn(BrokerId) -> bool) -> bool {
        let is_due = matches!(self.state, State::Waiting { until } if until <= uptime)
            && !self.answered.as_ref().is_some_and(|&(id, _)| is_linked(id));
        if is_due {
            self.state = State::Connecting;
        }
        is_due
    }

    /// `born` is the birth time that this side has proposed for the link.
    pub fn connected(&mut self, connection: ConnectionId, born: u64) {
        self.state = State::Connected { connection, born };
    }

    /// The proposed birth time, if this dial made the connection.
    pub fn born_on(&self, id: ConnectionId) -> Option<u64> {
        match self.state {
            State::Connected { connection, born } if connection == id => Some(born),
            _ => None,
        }
    }

    pub fn linked(&mut self) {
        self.backoff.reset();
        self.failure = None;
    }

    pub fn failed(&mut self, reason: &str, uptime: Duration, rng: &mut fastrand::Rng) {
        if self.failure.as_deref() != Some(reason) {
            tracing::info!(peer = %self.peer.address, reason, "no link; will keep dialling");
            self.failure = Some(reason.to_owned());
        }
        self.state = State::Waiting { until: uptime + self.backoff.pause(rng.f64()) };
    }
}
