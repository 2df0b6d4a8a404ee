//! A subscription's last hop by datagram. What must not be lost, or does not fit, takes the stream
//! between two marks, by which the client puts both ways into one order.

use bfsiena_wire::{
    Datagram, Delivery, JournalId, Run, Selection, SubscriptionId, Tally, ToClient, Update,
};

use crate::node::egress::ConnectionId;
use crate::node::overlay::Net;

pub struct Datagrams {
    connection: ConnectionId,
    id: SubscriptionId,
    tally: Tally,
    /// The tally in the last mark.
    marked: Tally,
}

impl Datagrams {
    pub fn new(connection: ConnectionId, id: SubscriptionId) -> Self {
        Self { connection, id, tally: Tally::default(), marked: Tally::default() }
    }

    /// Sends events in as many pieces as it takes, and returns the weight of those.
    pub fn send(
        &mut self,
        net: &mut Net,
        (journal, through): (JournalId, u64),
        events: Selection<'_>,
    ) -> u64 {
        let room = Datagram::room(events);
        let size = |single: &Run| Datagram::RUN_BYTES + single.label.len() + single.bytes.len();
        let mut singles = events.runs.iter().flat_map(|run| run.singles(events.records)).peekable();
        let mut runs = Vec::new();
        let mut weight = 0;
        while let Some(first) = singles.next() {
            let mut bytes = size(&first);
            let fits = size(&first) <= room;
            runs.clear();
            runs.push(first);
            // Events that are too large stay together too, and share one fence.
            while let Some(next) = singles
                .next_if(|next| if fits { bytes + size(next) <= room } else { size(next) > room })
            {
                bytes += size(&next);
                next.append_to(&mut runs);
            }
            // The cursor must not pass the events of later pieces, which may never come.
            let last = singles.peek().and(runs.last()).map_or(through, Run::last);
            let piece = events.with(&runs, events.labels);
            let cursor = (journal, last.min(through));
            weight += Delivery::weight(piece);
            let connection = self.connection;
            let id = self.id;
            if fits {
                let datagram = Datagram::encode(self.tally, id, cursor, piece);
                net.egress.send_datagram(connection, datagram);
                self.tally.count(piece);
            } else {
                self.fence(net, |net| {
                    Delivery::encode(id, cursor, piece, &mut net.egress.outbox(connection));
                });
            }
        }
        weight
    }

    /// Puts what `write` sends on the stream after every datagram so far, and before all others.
    pub fn fence(&mut self, net: &mut Net, write: impl FnOnce(&mut Net)) {
        self.mark(net);
        write(net);
        self.tally.fences += 1;
        self.mark(net);
    }

    /// Says on the stream how much has been sent. Nothing else shows that the last datagram is lost.
    pub fn mark(&mut self, net: &mut Net) {
        if std::mem::replace(&mut self.marked, self.tally) != self.tally {
            net.tell(self.connection, &ToClient::Subscription(self.id, Update::Mark(self.tally)));
        }
    }
}
