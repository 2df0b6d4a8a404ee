//! Links coming and going, and the flooding of what each broker says of itself.

use std::sync::Arc;
use std::time::Duration;

use bfsiena_routing::tree::Tree;
use bfsiena_wire::{
    BrokerHello, BrokerId, Greeting, LinkMessage, LinkRecord, Proof, Record, is_name,
};

use super::{FormerLink, Link, Net, PeerError};
use crate::access::Entrance;
use crate::node::egress::{ConnectionId, Ended, Role, Transmitter};

/// How long a cheap link must have been up before it displaces a dearer one.
const PROBATION: Duration = Duration::from_secs(10);

impl Net {
    /// Greets the peer at the other end of a connection that dial number `dial` has made.
    pub fn dialed(&mut self, dial: usize) -> (ConnectionId, Transmitter) {
        let (connection, transmitter) = self.egress.open(self.dials[dial].peer.address.to_string());
        let born = self.topology.next_birth(self.now);
        match self.gate.peer_key {
            Some(_) => self.egress.outbox(connection).push(&Greeting::Knock),
            None => self.say_hello(connection, (born, self.dials[dial].peer.cost), None),
        }
        self.dials[dial].connected(connection, born);
        (connection, transmitter)
    }

    /// Takes the next step of meeting a broker.
    pub fn greet(
        &mut self,
        connection: ConnectionId,
        entrance: &Entrance,
        greeting: Greeting,
    ) -> Result<(), PeerError> {
        match (self.egress.role(connection), greeting) {
            (Role::Stranger, Greeting::Knock) => self.challenge(connection),
            (Role::Stranger, Greeting::Challenge(nonce)) => {
                self.answer_challenge(connection, nonce)
            }
            (Role::Stranger, Greeting::Broker(hello)) => self.meet(connection, entrance, hello),
            _ => Err(PeerError::OutOfPlace),
        }
    }

    /// Makes a link of a connection on which a broker has said hello.
    fn meet(
        &mut self,
        connection: ConnectionId,
        entrance: &Entrance,
        hello: BrokerHello,
    ) -> Result<(), PeerError> {
        let is_accepted = self.dials.iter().all(|dial| dial.born_on(connection).is_none());
        let entrance = is_accepted.then_some(entrance);
        let proof = self.authenticate(connection, entrance, &hello)?;
        self.check_peer(&hello)?;
        let mut dials = self.dials.iter_mut();
        let (born, cost, dialer) = match dials.find_map(|d| Some((d.born_on(connection)?, d))) {
            Some((born, dial)) => {
                dial.answered = Some((hello.id, hello.name.clone()));
                dial.linked();
                (born, dial.peer.cost, self.me)
            }
            None => {
                let born = self.topology.next_birth(self.now);
                self.say_hello(connection, (born, 0), proof);
                (born, 0, hello.id)
            }
        };
        let born = born.max(hello.born);
        let cost = cost.max(hello.cost);

        // Both ends keep the newer link: the older may be dead without one of them knowing.
        if self
            .links
            .get(&hello.id)
            .is_some_and(|old| (old.record.born, old.dialer) > (born, dialer))
        {
            return Err(PeerError::Superseded);
        }
        let on_probation = cost < self.tree.highest_cost();
        let record = LinkRecord { peer: hello.id, cost, born, on_probation };
        let start = (dialer, self.now.uptime);
        let mut link = Link::new(
            connection,
            hello.name.clone(),
            record,
            start,
            (hello.window_bytes, &self.config),
        );
        link.entrance = entrance.cloned();
        if let Some(old) = self.links.remove(&hello.id) {
            self.egress.close(old.connection, "a newer link replaces this one");
            link.events = old.events;
        } else if let Some(former) = self.former_links.remove(&hello.name) {
            link.events = former.events;
        }
        tracing::info!(peer = %hello.name, "link up");
        self.egress.admit(connection, Role::Link(hello.id));
        self.publish_links(Some(record));
        self.links.insert(hello.id, link);

        // Revision 0 is only what the data folder remembers, which the others may rightly have forgotten.
        let heard = self.topology.iter().filter(|known| known.record.revision > 0);
        let everything = heard.map(|known| self.dated(&known.record)).collect();
        self.egress.outbox(connection).push(&LinkMessage::Records(everything));
        Ok(())
    }

    /// Removes the link or frees the dial that had this connection.
    pub fn part(&mut self, ended: &Ended, is_running: bool) {
        self.challenges.remove(&ended.id);
        if !is_running {
            return self.links.retain(|_, link| link.connection != ended.id);
        }
        for dial in self.dials.iter_mut().filter(|dial| dial.born_on(ended.id).is_some()) {
            dial.failed(&ended.reason, self.now.uptime, &mut self.rng);
        }
        if let Role::Link(peer) = ended.role
            && self.links.get(&peer).is_some_and(|link| link.connection == ended.id)
            && let Some(Link { name, events, .. }) = self.links.remove(&peer)
        {
            tracing::warn!(peer = %name, reason = ended.reason, "link down");
            let former =
                FormerLink { events, reason: ended.reason.clone(), since: self.now.uptime };
            // The broker's next run may have linked already.
            if self.links.values().all(|link| link.name != name) {
                self.former_links.insert(name, former);
            }
            self.publish_links(None);
        }
    }

    /// Takes in flooded records and floods on those that are news. Returns the brokers that were
    /// within reach and have just announced a journal, or `None` if no record names a journal.
    pub fn learn(
        &mut self,
        from: BrokerId,
        records: &[(Arc<Record>, Option<u64>)],
    ) -> Option<Vec<BrokerId>> {
        let mut news = Vec::new();
        let mut opened = None;
        for (record, lost_ms) in records {
            let before = self.topology.get(record.id);
            let was_watched =
                before.is_some_and(|k| k.lost.is_none() && k.record.journal.is_none());
            if !self.topology.learn(record, lost_ms.map(Duration::from_millis), self.now) {
                continue;
            }
            news.push(self.dated(record));
            if record.journal.is_some() {
                opened.get_or_insert_with(Vec::new).extend(was_watched.then_some(record.id));
            }
        }
        if !news.is_empty() {
            self.flood(news, from);
        }
        opened
    }

    /// Changes this broker's own record, and floods it.
    pub fn revise(&mut self, change: impl FnOnce(&mut Record)) {
        let record = self.topology.revise(change);
        self.flood(vec![(record, None)], self.me);
    }

    /// Sends heartbeats, ends probations, and forgets links that have long been down.
    pub fn beat(&mut self) {
        let now = self.now;
        let mut has_changed = false;
        for link in self.links.values_mut() {
            link.return_credit(&mut self.egress);
            if now.since(link.since) >= PROBATION {
                has_changed |= std::mem::take(&mut link.record.on_probation);
            }
        }
        if has_changed {
            self.publish_links(None);
        }
        let limit = self.memory();
        self.former_links.retain(|_, former| now.since(former.since) < limit);
    }

    /// The dials that should be attempted now.
    pub fn start_dials(&mut self) -> Vec<usize> {
        let Self { dials, links, now, .. } = self;
        (0..dials.len())
            .filter(|&i| dials[i].start(now.uptime, |id| links.contains_key(&id)))
            .collect()
    }

    /// Whether each dial has failed, or has led to a broker that is in the tree.
    pub fn has_tried_peers(&self) -> bool {
        self.dials.iter().all(|dial| {
            dial.failure.is_some()
                || dial.answered.as_ref().is_some_and(|&(id, _)| self.tree.contains(id))
        })
    }

    pub(super) fn say_hello(
        &mut self,
        connection: ConnectionId,
        (born, cost): (u64, u32),
        proof: Option<Proof>,
    ) {
        let network = self.config.network.as_str().into();
        let hello = BrokerHello {
            id: self.me,
            name: self.name.clone(),
            network,
            cost,
            born,
            window_bytes: self.config.link_window_bytes,
            proof,
        };
        self.egress.outbox(connection).push(&Greeting::Broker(hello));
    }

    /// Floods the records of the brokers that a new tree brings within reach. A neighbour may have
    /// forgotten one a moment ago, and would else not hear of it until it changes.
    pub(super) fn reintroduce(&mut self, tree: &Tree) {
        let regained = tree.routes().iter().filter(|&&(id, _)| !self.tree.contains(id));
        let records: Vec<_> = regained
            .filter_map(|&(id, _)| Some(self.dated(&self.topology.get(id)?.record)))
            .collect();
        if !records.is_empty() {
            self.send_records(records, self.me);
        }
    }

    fn check_peer(&self, hello: &BrokerHello) -> Result<(), PeerError> {
        let peer = hello.name.clone();
        if !is_name(&peer) {
            Err(PeerError::BadName(peer))
        } else if hello.id == self.me {
            Err(PeerError::Itself)
        } else if *hello.network != *self.config.network {
            Err(PeerError::OtherNetwork {
                peer,
                theirs: hello.network.clone(),
                name: self.name.clone(),
                ours: self.config.network.clone(),
            })
        } else if self.topology.is_name_taken(&peer, Some(hello.id)) {
            Err(PeerError::NameTaken(peer))
        } else {
            Ok(())
        }
    }

    fn publish_links(&mut self, new: Option<LinkRecord>) {
        let links = self.links.values().map(|link| link.record).chain(new).collect();
        self.revise(|record| record.links = links);
    }

    fn flood(&mut self, records: Vec<(Arc<Record>, Option<u64>)>, from: BrokerId) {
        self.is_tree_outdated = true;
        self.send_records(records, from);
    }

    fn send_records(&mut self, records: Vec<(Arc<Record>, Option<u64>)>, from: BrokerId) {
        let message = LinkMessage::Records(records);
        for link in self.links.values().filter(|link| link.record.peer != from) {
            self.egress.outbox(link.connection).push(&message);
        }
    }

    fn dated(&self, record: &Arc<Record>) -> (Arc<Record>, Option<u64>) {
        let lost = self.topology.get(record.id).and_then(|known| known.lost);
        (record.clone(), lost.map(|lost| lost.duration(self.now).as_millis() as u64))
    }
}
