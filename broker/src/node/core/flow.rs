//! The way of an event through a broker.
//!
//! ```text
//! publisher ─> edge ─> log ─> matcher ─> links and subscriptions
//! link ─────────────────────> matcher ─> links and subscriptions
//! ```

use std::cell::RefCell;

use bfsiena_wire::{BatchHeader, BrokerId, Excerpt, Selection, Way};

use super::{Core, context};
use crate::node::edge::{Offer, Sources, Taken};
use crate::node::egress::ConnectionId;
use crate::node::matcher::{Cargo, Hits, Question, Track, Verdict};
use crate::node::overlay::Routing;

/// What goes through the matcher.
pub enum Passage {
    Published(Taken),
    Arrived(Arrival),
}

/// A batch from a link, or from a replay of this broker's own journal.
pub struct Arrival {
    header: BatchHeader,
    excerpt: Option<Excerpt>,
    question: Option<Question>,
    link: Option<Inlet>,
}

#[derive(Clone, Copy)]
struct Inlet {
    peer: BrokerId,
    connection: ConnectionId,
    /// What the batch counts for in the link's credit.
    frame_bytes: usize,
}

impl Core {
    /// Takes a publisher's events, or holds them back until there is room.
    pub fn offer(&mut self, client: ConnectionId, offer: Offer) {
        self.edge.publishers.note(client, &offer);
        let allowance = self.allowance(client, &offer);
        if self.edge.publishers.held_since(client).is_none()
            && allowance > offer.records.len() as u64
        {
            self.accept_offer(client, offer);
        } else {
            self.may_go_on |= allowance > 0;
            self.edge.publishers.hold(&mut self.net, client, offer);
        }
    }

    /// Takes a batch from a peer.
    pub fn arrive(&mut self, peer: BrokerId, connection: ConnectionId, batch: bfsiena_wire::Batch) {
        let inlet = Inlet { peer, connection, frame_bytes: batch.frame_bytes };
        self.enqueue(batch.header, batch.excerpt, Some(inlet));
    }

    /// Takes a batch that this broker has replayed for itself.
    pub(super) fn loop_back(&mut self, header: BatchHeader, excerpt: Option<Excerpt>) {
        self.enqueue(header, excerpt, None);
    }

    /// Moves events on as far as they can go without a job, and says whether any has come out.
    pub(super) fn advance(&mut self) -> bool {
        while let Some(taken) = self.edge.next_completed(&self.log) {
            self.matcher.push(Track::Journal, Passage::Published(taken));
        }
        match self.matcher.pop() {
            Some((Passage::Published(taken), verdict)) => self.publish(taken, &verdict),
            Some((Passage::Arrived(arrival), verdict)) => self.pass_on(arrival, &verdict),
            None => return false,
        }
        true
    }

    /// Sends every home a progress mark.
    pub(super) fn mark(&mut self) {
        if let Some(header) = self.edge.mark(&self.net, self.log.journal()) {
            self.send_mark(&header);
        }
    }

    pub(super) fn send_mark(&mut self, header: &BatchHeader) {
        self.net.forward(&self.matcher.indexes().router, self.net.me, header, None);
        self.home.receive(&mut self.net, header, None, &Hits::default());
    }

    /// Gives replays and held publishers a slice each, and says whether they got anywhere.
    pub(super) fn go_on(&mut self) -> bool {
        let effort = RefCell::default();
        let sources = Sources {
            effort: &effort,
            journal: self.log.journal(),
            indexes: self.matcher.indexes(),
            tables: &self.tables,
        };
        // Live batches wait for this broker's own replays, and must get a turn between two slices.
        let has_replayed = self.matcher.is_empty(Track::Replays)
            && self.edge.replays.advance(&mut self.net, sources);
        self.matcher.charge_router(effort.into_inner(), self.net.now.uptime);

        let next = self.edge.publishers.next_held(|client, offer| self.allowance(client, offer));
        let released = next.and_then(|at| self.edge.publishers.release(at, self.net.now.uptime));
        let has_released =
            released.map(|(client, offer)| self.accept_offer(client, offer)).is_some();
        if self.edge.needs_mark(self.log.journal()) {
            self.mark();
        }
        has_released || has_replayed
    }

    /// How many bytes a publisher may add now.
    fn allowance(&self, client: ConnectionId, offer: &Offer) -> u64 {
        let is_within_rate = self.accounts.debt(client, self.net.now.uptime).is_zero();
        if !(self.is_running() && is_within_rate && self.edge.has_room()) {
            return 0;
        }
        match self.edge.pacing.allowance(self.log.journal(), offer.source.origin.publisher) {
            bytes
                if bytes < u64::MAX
                    && self.home.clients.get(client).is_none_or(|c| c.hello.may_be_held) =>
            {
                bytes
            }
            _ => u64::MAX,
        }
    }

    fn accept_offer(&mut self, client: ConnectionId, offer: Offer) {
        let events = u64::from(offer.run.count) + u64::from(offer.rejected.is_some());
        self.accounts.charge(client, (events, offer.records.len()), self.net.now.uptime);
        self.edge.accept(&self.net, &mut self.log, client, offer);
    }

    fn enqueue(&mut self, header: BatchHeader, excerpt: Option<Excerpt>, link: Option<Inlet>) {
        let question = excerpt.as_ref().and_then(|_| match &header.way {
            Way::Live(live) => Some(Question::InTransit(live.stamps)),
            Way::Replay(replayed) => (replayed.home == self.net.me).then_some(Question::AtHome),
        });
        let track = if link.is_some() { Track::Links } else { Track::Replays };
        self.matcher.push(track, Passage::Arrived(Arrival { header, excerpt, question, link }));
    }

    /// Sends a publisher's events to the links and subscribers that want them.
    fn publish(&mut self, mut taken: Taken, verdict: &Verdict) {
        let client = taken.client;
        if client == ConnectionId::OWN && !taken.is_companion {
            self.claims.durables.end_burial(context!(self), taken.entry().is_some());
        }
        let Self { net, log, edge, .. } = self;
        let router = &self.matcher.indexes().router;
        if let Some(header) = edge.forward(net, log, router, &mut taken, verdict) {
            self.events_matched += verdict.events_matched;
            let events = log.journal().newest().map(|entry| entry.events());
            self.home.receive(net, &header, events, &verdict.hits);
        }
        edge.conclude(net, log, taken);
        self.may_go_on |= edge.publishers.held().len() > 0;
        if edge.needs_mark(log.journal()) {
            self.mark();
        }
        if !self.edge.publishers.is_matching(client)
            && let Some(control) = self.turns.after_events(client)
        {
            self.control(client, control);
        }
    }

    /// Passes a batch on, and delivers what is for this home.
    fn pass_on(
        &mut self,
        Arrival { header, excerpt, link: inlet, .. }: Arrival,
        verdict: &Verdict,
    ) {
        let net = &mut self.net;
        let events = excerpt.as_ref().map(Excerpt::select);
        let Some(Inlet { peer, connection, frame_bytes }) = inlet else {
            self.may_go_on |= !self.edge.replays.is_idle();
            return self.home.receive(net, &header, events, &verdict.hits);
        };
        let Some(link) = net.links.get_mut(&peer).filter(|l| l.connection == connection) else {
            return tracing::trace!(?peer, "dropping a batch whose link has gone");
        };
        link.count_batch(&mut net.egress, frame_bytes, events.map_or(0, Selection::count_events));
        self.events_matched += verdict.events_matched;
        match &header.way {
            // Its claim says nothing about the homes that lie beyond a link in this tree.
            Way::Live(live) if live.tree != net.tree.id() => {
                return tracing::trace!(?peer, "dropping a batch of another tree");
            }
            Way::Live(_) => {
                let &Verdict { ref homes, by_content, .. } = verdict;
                let routing = events.map(|events| Routing { events, homes, by_content });
                net.forward(&self.matcher.indexes().router, peer, &header, routing);
            }
            Way::Replay(replayed) if replayed.home != net.me => {
                return net.send_replayed(header, events);
            }
            Way::Replay(_) => {}
        }
        self.home.receive(net, &header, events, &verdict.hits);
    }
}

impl Cargo for Passage {
    fn question(&self) -> Option<Question> {
        match self {
            Self::Published(taken) => taken.entry().map(|_| Question::AtEdge),
            Self::Arrived(arrival) => arrival.question,
        }
    }

    fn events(&self) -> Excerpt {
        let events = match self {
            Self::Published(taken) => taken.entry().map(|entry| entry.events().share()),
            Self::Arrived(arrival) => arrival.excerpt.clone(),
        };
        events.expect("a question is about events")
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Published(taken) => taken.entry().map_or(0, |entry| entry.records.len()),
            Self::Arrived(arrival) => arrival.excerpt.as_ref().map_or(0, |e| e.records.len()),
        }
    }

    fn split_to(&mut self, number: u64) -> Self {
        match self {
            Self::Published(taken) => Self::Published(taken.split_to(number)),
            Self::Arrived(Arrival { header, excerpt, question, link }) => Self::Arrived(Arrival {
                header: header.split_to(number),
                excerpt: excerpt.as_mut().map(|excerpt| excerpt.split_to(number)),
                question: *question,
                link: link.map(|inlet| Inlet { frame_bytes: 0, ..inlet }),
            }),
        }
    }
}
