//! One link to a peer: its credits, its queue, and the ranges that it has yet to be told of.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bfsiena_wire::{
    BatchHeader, BrokerId, JournalId, LinkMessage, LinkRecord, Live, Outbox, Selection, TablePart,
    Text, Way,
};

use crate::Config;
use crate::node::egress::{ConnectionId, Egress};

/// The weight of table parts in flight. It keeps a large table from delaying events for long.
const TABLE_WINDOW: u64 = 256 << 10;
/// Queued batches are released in pieces of about this size.
const PIECE_BYTES: usize = 64 << 10;

pub struct Link {
    pub connection: ConnectionId,
    pub name: Text,
    pub record: LinkRecord,
    /// Which end dialled. Between two links of the same age, it decides.
    pub dialer: BrokerId,
    /// The uptime at which it came up.
    pub since: Duration,
    pub events: EventCounts,
    /// How the peer came in, if it was the one to dial.
    pub entrance: Option<crate::access::Entrance>,
    batches: Window,
    tables: Window,
    /// Batches that wait for credit. Control messages do not queue behind them.
    queue: VecDeque<Outbox>,
    queued_bytes: usize,
    queue_limit_bytes: usize,
    /// For each journal, the range that held nothing for this link since its last batch.
    untold: BTreeMap<JournalId, BatchHeader>,
}

#[derive(Clone, Copy, Default)]
pub struct EventCounts {
    pub received: u64,
    pub sent: u64,
}

/// Flow control in both directions, as totals since the link came up.
#[derive(Default)]
struct Window {
    size: u64,
    sent: u64,
    credited: u64,
    received: u64,
    returned: u64,
}

impl Window {
    fn is_open(&self) -> bool {
        self.sent.saturating_sub(self.credited) < self.size
    }

    /// Counts what came in, and says whether it is time to return credit.
    fn receive(&mut self, amount: u64) -> bool {
        self.received += amount;
        self.received - self.returned >= self.size / 4
    }
}

impl Link {
    pub fn new(
        connection: ConnectionId,
        name: Text,
        record: LinkRecord,
        (dialer, since): (BrokerId, Duration),
        (window_bytes, config): (u64, &Config),
    ) -> Self {
        Self {
            connection,
            name,
            record,
            dialer,
            since,
            events: EventCounts::default(),
            entrance: None,
            batches: Window {
                size: config.link_window_bytes.min(window_bytes),
                ..Window::default()
            },
            tables: Window { size: TABLE_WINDOW, ..Window::default() },
            queue: VecDeque::new(),
            queued_bytes: 0,
            queue_limit_bytes: config.link_queue_bytes,
            untold: BTreeMap::new(),
        }
    }

    /// Passes on a live batch, or the part of it that lies beyond this link. A range with nothing
    /// for the link is not sent by itself: it joins the next batch or mark, if that follows on.
    pub fn send_live(
        &mut self,
        out: &mut Egress,
        header: &BatchHeader,
        events: Option<Selection<'_>>,
    ) {
        let mut header = header.clone();
        if let Some(untold) = self.untold.remove(&header.journal) {
            if untold.through == header.after && except(&untold) == except(&header) {
                header.after = untold.after;
            } else {
                self.send(out, &untold, None);
            }
        }
        if events.is_some_and(|events| events.runs.is_empty()) {
            self.untold.insert(header.journal, header);
        } else {
            self.send(out, &header, events);
        }
    }

    /// Sends or queues a batch. If the queue is full it is dropped, and its range with it: the
    /// homes beyond see the hole and ask for a replay.
    pub fn send(&mut self, out: &mut Egress, header: &BatchHeader, events: Option<Selection<'_>>) {
        // Marks get extra room, since they are what reveals the hole.
        let slack = if events.is_none() { self.queue_limit_bytes / 16 } else { 0 };
        if self.queued_bytes >= self.queue_limit_bytes + slack {
            tracing::trace!(peer = %self.name, header.through, "dropping a batch at a full link");
            return;
        }
        self.events.sent += events.map_or(0, Selection::count_events);
        let encode = |outbox: &mut Outbox| {
            let before = outbox.len();
            header.encode(events, outbox);
            outbox.len() - before
        };
        if self.has_room() {
            self.batches.sent += encode(&mut out.outbox(self.connection)) as u64;
        } else if let Some(piece) = self.queue.back_mut().filter(|p| p.len() < PIECE_BYTES) {
            self.queued_bytes += encode(piece);
        } else {
            self.queued_bytes += encode(self.queue.push_back_mut(Outbox::default()));
        }
    }

    /// Whether a batch would leave at once.
    pub fn has_room(&self) -> bool {
        self.queue.is_empty() && self.batches.is_open()
    }

    /// Whether a replay should add to the queue: it takes turns with live batches.
    pub fn has_room_for_replay(&self) -> bool {
        self.queued_bytes < self.queue_limit_bytes / 32
    }

    pub fn has_room_for_tables(&self) -> bool {
        self.tables.is_open()
    }

    pub fn send_table(&mut self, out: &mut Egress, home: BrokerId, request: u64, part: TablePart) {
        self.tables.sent += part.weight();
        out.outbox(self.connection).push(&LinkMessage::Table { home, request, part });
    }

    /// Claims made in one tree say nothing in the next.
    pub fn forget_ranges(&mut self) {
        self.untold.clear();
    }

    pub fn take_credit(&mut self, out: &mut Egress, batch_bytes: u64, table_weight: u64) {
        self.batches.credited = batch_bytes;
        self.tables.credited = table_weight;
        while self.batches.is_open()
            && let Some(piece) = self.queue.pop_front()
        {
            self.queued_bytes -= piece.len();
            self.batches.sent += piece.len() as u64;
            out.outbox(self.connection).append(piece);
        }
        assert_eq!(self.queue.is_empty(), self.queued_bytes == 0);
    }

    pub fn count_batch(&mut self, out: &mut Egress, frame_bytes: usize, events: u64) {
        self.events.received += events;
        if self.batches.receive(frame_bytes as u64) {
            self.return_credit(out);
        }
    }

    pub fn count_table(&mut self, out: &mut Egress, part: &TablePart) {
        if self.tables.receive(part.weight()) {
            self.return_credit(out);
        }
    }

    /// Sends the credit message, which is also the heartbeat.
    pub fn return_credit(&mut self, out: &mut Egress) {
        let batch_bytes = self.batches.received;
        let table_weight = self.tables.received;
        self.batches.returned = batch_bytes;
        self.tables.returned = table_weight;
        out.outbox(self.connection).push(&LinkMessage::Credit { batch_bytes, table_weight });
    }
}

fn except(header: &BatchHeader) -> &[BrokerId] {
    match &header.way {
        Way::Live(Live { except, .. }) => except,
        Way::Replay(_) => &[],
    }
}
