//! The ids that have been published here lately, by which repeats are dropped. `docs/ids.md` has
//! the rules.

mod documents;
mod flow;
mod table;

use std::collections::VecDeque;
use std::time::Duration;

use bfsiena_model::EventRef;
use bfsiena_wire::status::IdStatus;
use ring::digest::{Context, SHA256};

use self::documents::Saver;
use self::table::{Sighting, Table};
use super::Offer;
use crate::node::egress::ConnectionId;
use crate::node::log::{Log, Ticket};
use crate::node::overlay::Net;
use crate::store::{Entry, Opened};

/// How often the log says that ids are forgotten early, for as long as they are.
const WARNING_PERIOD: Duration = Duration::from_secs(60);

/// The ids among an offer's events, each with the publisher's number for its event.
pub type OfferedIds = VecDeque<(u64, Digest)>;

/// Stands for an id and its user, in a size that neither can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest([u8; 16]);

pub struct Ids {
    table: Table,
    saver: Saver,
    /// The last save. The next waits for it, which keeps the queue of documents short.
    ticket: Ticket,
    /// The save that says that the journal has ids, and the offer that waits for it.
    first_ticket: Ticket,
    first: Option<(ConnectionId, Offer)>,
    /// How many events have been confirmed and dropped.
    pub(super) repeats: u64,
    /// The table's count of evictions at the last warning, and the uptime then.
    warned: Option<(u64, Duration)>,
}

impl Digest {
    /// `None` if the event has no id. The hash is cryptographic, or one user could make up an id
    /// that suppresses another's event.
    #[inline]
    pub fn of(event: EventRef<'_>) -> Option<Self> {
        let id = event.id()?;
        let user = event.origin().and_then(|origin| origin.user.as_deref()).unwrap_or_default();
        let mut hash = Context::new(&SHA256);
        hash.update(&(user.len() as u64).to_le_bytes());
        hash.update(user.as_bytes());
        hash.update(id.as_bytes());
        hash.finish().as_ref().first_chunk().copied().map(Self)
    }
}

impl Ids {
    pub fn new(net: &Net, data: Option<&Opened>) -> Self {
        let mut table = Table::new(net.config.id_age, net.config.max_ids);
        let saver = data.map(|data| Saver::recover(&mut table, data, net.now.unix_us));
        // The run that took these ids has counted those that did not fit.
        table.evicted = 0;
        Self {
            table,
            saver: saver.unwrap_or_default(),
            ticket: 0,
            first_ticket: 0,
            first: None,
            repeats: 0,
            warned: None,
        }
    }

    /// Takes the ids of events that have just been numbered.
    #[inline]
    pub fn note(&mut self, entry: &Entry, ids: OfferedIds, now_us: u64) {
        for (number, digest) in ids {
            let position = number.wrapping_sub(entry.source.offset);
            self.table.insert(Sighting { digest, position, time_us: now_us }, now_us);
        }
    }

    /// Forgets the ids beyond a position, whose events the disk has refused.
    pub fn retract(&mut self, position: u64) {
        self.table.retract(position);
    }

    /// Whether an offer waits here, which no other may overtake.
    pub fn is_holding(&self) -> bool {
        self.first.is_some()
    }

    /// Does what comes with time: expiry, warnings and saving.
    fn tick(&mut self, net: &Net, log: &mut Log) {
        self.table.expire(net.now.unix_us);
        self.warn_of_evictions(net);
        if log.journal().is_stored() && log.documents.is_saved(self.ticket) {
            for (name, contents) in self.saver.changes(&self.table, net, log.journal()) {
                self.ticket = log.documents.save(name, contents);
            }
        }
    }

    pub fn status(&self) -> IdStatus {
        let mut status = IdStatus::default();
        status.remembered = self.table.len() as u64;
        status.capacity = self.table.capacity as u64;
        status.repeats = self.repeats;
        status.evicted = self.table.evicted;
        status
    }

    fn warn_of_evictions(&mut self, net: &Net) {
        let count = self.table.evicted - self.warned.map_or(0, |(evicted, _)| evicted);
        if count > 0 && self.warned.is_none_or(|(_, at)| net.now.since(at) >= WARNING_PERIOD) {
            tracing::warn!(
                count,
                "ids are forgotten early, so their repeats would be published; raise max-ids"
            );
            self.warned = Some((self.table.evicted, net.now.uptime));
        }
    }
}
