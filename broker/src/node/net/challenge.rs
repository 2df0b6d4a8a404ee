//! Whether the other end of a connection is a broker of this network.
//!
//! With a peer token, the side that dials knocks and is challenged. Its hello answers that and sets
//! a challenge in turn, so a stranger that dials is given nothing to guess the token from.

use std::sync::Arc;

use bfsiena_wire::{BrokerHello, Greeting, Proof};

use super::{ConnectionId, Net};
use crate::access::{Entrance, Gate, Nonce, PeerKey};

impl Net {
    /// Someone has knocked.
    pub fn challenge(&mut self, connection: ConnectionId) -> Result<(), String> {
        if self.gate.peer_key.is_none() {
            return Err(format!("`{}` has no peer token, and the other broker has", self.name));
        }
        let nonce = self.new_challenge(connection)?;
        self.connections.outbox(connection).push(&Greeting::Challenge(nonce));
        Ok(())
    }

    pub fn answer_challenge(
        &mut self,
        connection: ConnectionId,
        answered: Nonce,
    ) -> Result<(), String> {
        let dial =
            self.dials.iter().find_map(|dial| Some((dial.born_on(connection)?, dial.peer.cost)));
        let (terms, own) = (dial.ok_or(OUT_OF_PLACE)?, self.new_challenge(connection)?);
        let key = self.gate.peer_key.as_ref().ok_or(OUT_OF_PLACE)?;
        self.say_hello(connection, terms, Some(key.prove((self.me, true), answered, own)));
        Ok(())
    }

    /// The links that an old peer token has let in do not outlive it.
    pub fn replace_gate(&mut self, gate: Arc<Gate>) {
        for link in self.links.values().filter(|_| !gate.has_same_peer_token(&self.gate)) {
            self.connections.close(link.connection, "the peer token has changed".into());
        }
        // Nor those that were let in by a name that is gone, or for want of any credentials.
        for link in self.links.values() {
            if let Some(Err(reason)) = link.entrance.as_ref().map(|e| gate.admit_peer(e)) {
                self.connections.close(link.connection, reason);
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
    ) -> Result<Option<Proof>, String> {
        // One that this side has dialled is the operator's choice, or has its host's certificate.
        if let Some(entrance) = entrance {
            self.gate.admit_peer(entrance)?;
        }
        let Some(key) = &self.gate.peer_key else { return Ok(None) };
        match (self.challenges.remove(&connection), &hello.proof) {
            (Some(own), Some(proof)) if key.accepts((hello.id, entrance.is_some()), own, proof) => {
                Ok(Some(key.prove((self.me, false), proof.challenge, own)))
            }
            (_, Some(_)) => Err("the peer tokens differ".into()),
            (_, None) => Err(format!("`{}` takes only peers that have its peer token", self.name)),
        }
    }

    fn new_challenge(&mut self, connection: ConnectionId) -> Result<Nonce, String> {
        let nonce = PeerKey::nonce()?;
        self.challenges.insert(connection, nonce).map_or(Ok(nonce), |_| Err(OUT_OF_PLACE.into()))
    }
}

const OUT_OF_PLACE: &str = "a greeting is out of place";
