//! Whether the other end of a connection is a broker of this network.
//!
//! With a peer token, the side that dials knocks and is challenged. Its hello answers that and sets
//! a challenge in turn, so a stranger that dials is given nothing to guess the token from.

use std::sync::Arc;

use bfsiena_wire::{BrokerHello, Greeting, Proof};

use super::{Net, PeerError};
use crate::access::{Entrance, Gate, Nonce, PeerKey};
use crate::node::egress::ConnectionId;

impl Net {
    /// Someone has knocked.
    pub fn challenge(&mut self, connection: ConnectionId) -> Result<(), PeerError> {
        if self.gate.peer_key.is_none() {
            return Err(PeerError::TokenUnexpected(self.name.clone()));
        }
        let nonce = self.new_challenge(connection)?;
        self.egress.outbox(connection).push(&Greeting::Challenge(nonce));
        Ok(())
    }

    pub fn answer_challenge(
        &mut self,
        connection: ConnectionId,
        answered: Nonce,
    ) -> Result<(), PeerError> {
        let dial =
            self.dials.iter().find_map(|dial| Some((dial.born_on(connection)?, dial.peer.cost)));
        let terms = dial.ok_or(PeerError::OutOfPlace)?;
        let own = self.new_challenge(connection)?;
        let key = self.gate.peer_key.as_ref().ok_or(PeerError::OutOfPlace)?;
        self.say_hello(connection, terms, Some(key.prove((self.me, true), answered, own)));
        Ok(())
    }

    /// The links that an old peer token has let in do not outlive it.
    pub fn replace_gate(&mut self, gate: Arc<Gate>) {
        for link in self.links.values().filter(|_| !gate.has_same_peer_token(&self.gate)) {
            self.egress.close(link.connection, "the peer token has changed");
        }
        // Nor those that were let in by a name that is gone, or for want of any credentials.
        for link in self.links.values() {
            if let Some(Err(reason)) = link.entrance.as_ref().map(|e| gate.admit_peer(e)) {
                self.egress.close(link.connection, reason);
            }
        }
        self.gate = gate;
    }

    /// Returns the proof for this side's hello, should that be still to come.
    pub(super) fn authenticate(
        &mut self,
        connection: ConnectionId,
        entrance: Option<&Entrance>,
        hello: &BrokerHello,
    ) -> Result<Option<Proof>, PeerError> {
        // One that this side has dialled is the operator's choice, or has its host's certificate.
        if let Some(entrance) = entrance {
            self.gate.admit_peer(entrance).map_err(PeerError::Access)?;
        }
        let Some(key) = &self.gate.peer_key else { return Ok(None) };
        match (self.challenges.remove(&connection), &hello.proof) {
            (Some(own), Some(proof)) if key.accepts((hello.id, entrance.is_some()), own, proof) => {
                Ok(Some(key.prove((self.me, false), proof.challenge, own)))
            }
            (_, Some(_)) => Err(PeerError::TokensDiffer),
            (_, None) => Err(PeerError::TokenMissing(self.name.clone())),
        }
    }

    fn new_challenge(&mut self, connection: ConnectionId) -> Result<Nonce, PeerError> {
        let nonce = PeerKey::nonce().map_err(PeerError::Access)?;
        self.challenges.insert(connection, nonce).map_or(Ok(nonce), |_| Err(PeerError::OutOfPlace))
    }
}
