//! The way of an event through a broker, once it has been matched.

use bfsiena_wire::{
    Answer, Batch, BatchHeader, BrokerId, Excerpt, Selection, Stamps, ToClient, Way,
};

use super::edge::{Journal, Lead, Offer, Phase, Sources};
use super::home::Arrival;
use super::matching::{Indexes, Verdict};
use super::net::{ConnectionId, Routing};
use super::state::State;

impl State {
    /// Takes a publisher's events, or holds them back and returns false.
    pub fn offer(
        &mut self,
        indexes: &Indexes,
        client: ConnectionId,
        offer: Offer,
        verdict: Option<Verdict>,
    ) -> bool {
        let is_taken =
            self.edge.publishers.held_since(client).is_none() && self.has_room(client, &offer);
        if is_taken {
            self.publish(indexes, client, offer, verdict);
        } else {
            self.edge.publishers.hold(&mut self.net, client, offer);
            self.may_go_on |= self.edge.phase == Phase::Unused && self.is_running();
        }
        is_taken
    }

    /// Passes on a batch from a peer, and delivers what is for this home.
    pub fn transit(&mut self, indexes: &Indexes, peer: BrokerId, batch: Batch, verdict: Verdict) {
        let Batch { header, excerpt, frame_bytes } = batch;
        let (net, events) = (&mut self.net, excerpt.as_ref().map(Excerpt::select));
        let Some(link) = net.links.get_mut(&peer) else { return };
        link.count_batch(&mut net.connections, frame_bytes, events.map_or(0, Selection::count));
        self.events_matched += verdict.events_matched;
        match &header.way {
            // Its claim says nothing about the homes that lie beyond a link in this tree.
            Way::Live(live) if live.tree != net.tree.id() => return,
            Way::Live(_) => {
                let Verdict { ref homes, by_content, .. } = verdict;
                let routing = events.map(|events| Routing { events, homes, by_content });
                net.forward(&indexes.router, peer, &header, routing);
            }
            Way::Replay(replayed) if replayed.home != net.me => {
                return net.send_replayed(header, events);
            }
            Way::Replay(_) => {}
        }
        self.home.receive(net, Arrival { header: &header, events, indexes }, Some(verdict.hits));
    }

    /// Sends every home a progress mark.
    pub fn mark(&mut self, indexes: &Indexes) {
        if let Some(header) = self.edge.mark(&self.net) {
            self.send_mark(indexes, &header);
        }
    }

    pub fn send_mark(&mut self, indexes: &Indexes, header: &BatchHeader) {
        self.net.forward(&indexes.router, self.net.me, header, None);
        self.home.receive(&mut self.net, Arrival { header, events: None, indexes }, None);
    }

    /// Gives replays and held publishers a slice each, and says whether they got anywhere.
    pub fn go_on(&mut self, indexes: &Indexes) -> bool {
        let sources = Sources { journal: &self.edge.journal, indexes, tables: &self.tables };
        let has_replayed = self.edge.replays.advance(&mut self.net, sources);
        // This home's own replays must arrive before the live batches that follow them.
        self.settle(indexes);

        let publishers = &self.edge.publishers;
        let next = publishers.next_held(|client, offer| self.has_room(client, offer));
        let Some((client, offer)) =
            next.and_then(|at| self.edge.publishers.release(at, self.net.now.uptime))
        else {
            return has_replayed;
        };
        self.publish(indexes, client, offer, None);
        true
    }

    fn has_room(&self, client: ConnectionId, offer: &Offer) -> bool {
        let fits = |lead| Journal::weight(&offer.records) <= self.edge.room(lead);
        fits(Lead::Usual)
            || self.home.clients.get(client).is_some_and(|c| !c.hello.may_be_held)
                && fits(Lead::Unlimited)
            || fits(Lead::Long) && self.home.is_behind(client)
    }

    /// Numbers a publisher's events, and sends them to the links and subscribers that want them.
    fn publish(
        &mut self,
        indexes: &Indexes,
        client: ConnectionId,
        offer: Offer,
        verdict: Option<Verdict>,
    ) {
        let mut verdict = verdict.unwrap_or_else(|| indexes.at_edge(offer.events()));
        let (number, bytes, rejected) = (offer.last_number(), offer.records.len(), offer.rejected);
        let Self { net, edge, .. } = self;
        for &(number, call) in &offer.requests {
            // A request that is sent again may have been taken the first time.
            if !offer.source.resent && !verdict.is_wanted(&indexes.router, number) {
                net.tell(client, &ToClient::Answer { call, answer: Answer::NoResponders });
            }
        }
        let after = edge.journal.head();
        if edge.append(net, offer) {
            self.events_matched += verdict.events_matched;
            verdict.renumber(after);
            let Verdict { homes, hits, .. } = verdict;
            let events = edge.journal.newest().map(|entry| entry.events());
            let stamps =
                if homes.labels.is_empty() { Stamps::None } else { indexes.router.stamps() };
            let header = edge.header(net, after, stamps, false);
            let stamped = events.map(|events| events.with(events.runs, &homes.labels));
            let routing =
                stamped.map(|events| Routing { events, homes: &homes, by_content: false });
            net.forward(&indexes.router, net.me, &header, routing);
            self.home.receive(net, Arrival { header: &header, events, indexes }, Some(hits));
        }
        if let Some(number) = rejected {
            let reason = "it matches none of its publisher's advertisements".into();
            net.tell(client, &ToClient::Rejected { number, reason });
        }
        edge.publishers.taken(net, &edge.journal, client, number, bytes);
        if edge.needs_mark() {
            self.mark(indexes);
        }
    }
}
