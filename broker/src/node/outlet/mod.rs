//! The way from a subscription to its client: the buffer, and what happens when it is full.

mod datagrams;
mod key;
mod latest;
mod underway;
mod unread;
mod watermarks;

use std::time::Duration;

use bfsiena_model::{AttributePath, FilterError};
use bfsiena_wire::{
    Delivery, Excerpt, Gap, GapCause, JournalId, MAX_BUFFER_BYTES, Policy, Selection, Subscribe,
    SubscriptionId, ToClient, Update,
};

use self::datagrams::Datagrams;
pub use self::key::Digest;
use self::latest::Latest;
use self::underway::Underway;
use self::unread::Unread;
pub use self::watermarks::ByPublisher;
use crate::node::egress::ConnectionId;
use crate::node::overlay::Net;

/// A subscriber that has read nothing for this long holds back nobody.
const STOPPED_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum OutletError {
    #[error("datagrams need a quic:// connection")]
    NoDatagrams,
    #[error("keeping the latest events needs a key")]
    NoKey,
    #[error("bad key: {0}")]
    BadKey(FilterError),
}

pub struct Outlet {
    pub window: Window,
    overflow: Overflow,
    /// The watermarks that found it full. They follow its gap, and precede any later event.
    deferred: ByPublisher<(JournalId, Excerpt)>,
    /// The journals that it has been told are delayed, once it has been told on this connection.
    delayed: Option<Vec<JournalId>>,
    /// The gaps that it has been told of.
    pub gaps: u64,
    pub may_hold: bool,
}

/// One client's end of a subscription, and how much it has yet to read.
pub struct Window {
    pub connection: ConnectionId,
    pub id: SubscriptionId,
    size: u64,
    sent: u64,
    read: u64,
    pub underway: Underway,
    /// When it last read, or last had nothing to read.
    active_at: Duration,
    datagrams: Option<Box<Datagrams>>,
    has_watermarks: bool,
    /// Only a member of a plain group keeps them. Others resume from their position.
    unread: Option<Box<Unread>>,
}

enum Overflow {
    Wait,
    Drop { missed: u64 },
    Latest(Box<Latest>),
}

impl Window {
    pub fn is(&self, connection: ConnectionId, id: SubscriptionId) -> bool {
        (self.connection, self.id) == (connection, id)
    }

    pub fn unread(&self) -> u64 {
        self.sent.saturating_sub(self.read)
    }

    pub fn room(&self, net: &Net) -> u64 {
        if net.egress.has_room(self.connection) {
            self.size.saturating_sub(self.unread())
        } else {
            0
        }
    }

    pub fn send(&mut self, net: &mut Net, cursor: (JournalId, u64), events: Selection<'_>) {
        if self.unread() == 0 {
            self.active_at = net.now.uptime;
        }
        let id = self.id;
        let connection = self.connection;
        let is_watermark = self.is_watermark(events);
        let write = |net: &mut Net| {
            Delivery::encode(id, cursor, events, &mut net.egress.outbox(connection))
        };
        let mut weight = Delivery::weight(events);
        match &mut self.datagrams {
            // A lost one would be counted as a missed event.
            Some(datagrams) if is_watermark => datagrams.fence(net, write),
            Some(datagrams) => weight = datagrams.send(net, cursor, events),
            None => write(net),
        }
        self.unread.iter_mut().for_each(|unread| unread.push(self.sent, cursor.0, events));
        let before = self.sent;
        self.sent = self.sent.saturating_add(weight);
        if !is_watermark {
            let time_us = events.source.origin.time_us;
            self.underway.push(before..self.sent, events.count(), time_us, self.size);
        }
    }

    pub fn keep_unread(&mut self) {
        self.unread = Some(Box::default());
    }

    /// Sends what the client has missed of the window that it had before, and says whether it could.
    pub fn follow(&mut self, net: &mut Net, old: &Self) -> bool {
        let missed = old.unread.as_ref().and_then(|unread| unread.after(self.sent));
        for (journal, events) in missed.into_iter().flatten() {
            self.send(net, (journal, 0), events.select());
        }
        self.sent == old.sent
    }

    /// To a subscription that has not asked for watermarks, one that matches is an event.
    fn is_watermark(&self, events: Selection<'_>) -> bool {
        self.has_watermarks && events.watermark().is_some()
    }

    pub fn tell(&mut self, net: &mut Net, update: Update) {
        let connection = self.connection;
        let message = ToClient::Subscription(self.id, update);
        match &mut self.datagrams {
            Some(datagrams) => datagrams.fence(net, |net| net.tell(connection, &message)),
            None => net.tell(connection, &message),
        }
    }

    pub fn has_datagrams(&self) -> bool {
        self.datagrams.is_some()
    }

    /// Tells the client of any datagrams that it has not been told of.
    pub fn mark(&mut self, net: &mut Net) {
        self.datagrams.iter_mut().for_each(|datagrams| datagrams.mark(net));
    }
}

impl Outlet {
    pub fn new(
        net: &Net,
        connection: ConnectionId,
        request: &Subscribe,
    ) -> Result<Self, OutletError> {
        if request.datagrams && !net.egress.has_datagrams(connection) {
            return Err(OutletError::NoDatagrams);
        }
        let size = request.window_bytes();
        let overflow = match request.policy {
            Policy::Wait if !net.config.force_drop => Overflow::Wait,
            Policy::Wait | Policy::Drop => Overflow::Drop { missed: 0 },
            Policy::Latest => {
                let key = request.key.as_ref().ok_or(OutletError::NoKey)?;
                let latest = Latest::new(
                    AttributePath::parse(key).map_err(OutletError::BadKey)?,
                    request.buffer_bytes.min(MAX_BUFFER_BYTES),
                );
                Overflow::Latest(Box::new(latest))
            }
        };
        let id = request.subscription;
        let sent = request.received;
        let read = request.read;
        let datagrams = request.datagrams.then(|| Box::new(Datagrams::new(connection, id)));
        let active_at = net.now.uptime;
        let has_watermarks = request.watermarks;
        let window = Window {
            connection,
            id,
            size,
            sent,
            read,
            underway: Underway::default(),
            active_at,
            datagrams,
            has_watermarks,
            unread: None,
        };
        let deferred = ByPublisher::default();
        let may_hold = request.holds;
        Ok(Self { window, overflow, deferred, delayed: None, gaps: 0, may_hold })
    }

    pub fn policy(&self) -> Policy {
        match self.overflow {
            Overflow::Wait => Policy::Wait,
            Overflow::Drop { .. } => Policy::Drop,
            Overflow::Latest(_) => Policy::Latest,
        }
    }

    /// Sends events, or deals with them as the policy says. A subscription that waits is not
    /// given any while it has no room.
    pub fn push(&mut self, net: &mut Net, cursor: (JournalId, u64), events: Selection<'_>) {
        self.flush(net);
        let is_blocked = self.has_overflow() || self.window.room(net) == 0;
        let is_watermark = is_blocked && self.window.is_watermark(events);
        match &mut self.overflow {
            Overflow::Latest(latest) if is_blocked => {
                latest.keep(cursor.0, events, is_watermark, &mut self.deferred);
            }
            _ if is_watermark => {
                let kept = (cursor.0, events.copy(&events.runs[0]));
                self.deferred.insert(events.source.origin.publisher, kept);
            }
            Overflow::Drop { missed } if is_blocked => *missed += events.count(),
            _ => self.window.send(net, cursor, events),
        }
    }

    /// The bytes of events that are kept here for it.
    pub fn kept_bytes(&self) -> u64 {
        if let Overflow::Latest(latest) = &self.overflow { latest.bytes() } else { 0 }
    }

    /// Whether the subscription's cursors are ahead of what the client has been told.
    pub fn has_overflow(&self) -> bool {
        !self.deferred.is_empty()
            || match &self.overflow {
                Overflow::Wait => false,
                Overflow::Drop { missed } => *missed > 0,
                Overflow::Latest(latest) => !latest.is_empty(),
            }
    }

    pub fn is_reading(&self, net: &Net) -> bool {
        self.window.unread() == 0 || net.now.since(self.window.active_at) < STOPPED_AFTER
    }

    /// The client has read this far.
    pub fn credit(&mut self, net: &mut Net, read: u64) {
        if read > self.window.read {
            self.window.read = read;
            self.window.underway.forget(read);
            self.window.unread.iter_mut().for_each(|unread| unread.forget(read, self.window.sent));
            self.window.active_at = net.now.uptime;
        }
        self.flush(net);
    }

    /// Counts the client as reading although it is not.
    pub fn excuse(&mut self, net: &Net) {
        self.window.active_at = net.now.uptime;
    }

    pub fn tell(&mut self, net: &mut Net, update: Update) {
        self.window.tell(net, update);
    }

    /// Tells which journals are delayed, if that is news. One stays so while its events may still
    /// be kept here.
    pub fn tell_delays(&mut self, net: &mut Net, delayed: &[JournalId]) {
        let is_news = self.delayed.as_deref().is_none_or(|told| {
            told != delayed && (!self.has_overflow() || delayed.iter().any(|j| !told.contains(j)))
        });
        if is_news {
            self.delayed = Some(delayed.to_vec());
            self.tell(net, Update::Delayed(delayed.to_vec()));
        }
    }

    pub fn tell_gap(&mut self, net: &mut Net, gap: Gap) {
        tracing::debug!(client = ?self.window.connection, ?gap, "telling of a gap");
        self.gaps += 1;
        net.tally.gaps += 1;
        self.tell(net, Update::Gap(gap));
    }

    /// Sends as much of what it keeps as there is room for.
    pub fn flush(&mut self, net: &mut Net) {
        if !self.has_overflow() || self.window.room(net) == 0 {
            return;
        }
        let missed = match &mut self.overflow {
            Overflow::Wait => 0,
            Overflow::Drop { missed } => std::mem::take(missed),
            Overflow::Latest(latest) => latest.take_missed(),
        };
        if missed > 0 {
            self.tell_gap(net, Gap { cause: GapCause::Slow, edge: None, missed: Some(missed) });
        }
        for (_, (journal, watermark)) in std::mem::take(&mut self.deferred).iter() {
            self.window.send(net, (*journal, 0), watermark.select());
        }
        while let Overflow::Latest(latest) = &mut self.overflow
            && self.window.room(net) > 0
            && let Some(kept) = latest.pop()
        {
            // Older events of other journals may still be kept, so this moves no cursor.
            self.window.send(net, (kept.journal, 0), kept.event.select());
        }
    }
}
