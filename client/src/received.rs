//! What a subscription yields.

use std::fmt;
use std::ops::Deref;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bfsiena_model::{Event, PublisherId};
use bfsiena_wire::{EventId, GROUP_SLOTS, GapCause, JournalId, ReplyAddress};
use smallvec::SmallVec;

/// One item of a subscription's stream.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Received {
    /// An event that matches.
    Event(Message),
    /// Something about the stream itself, at the place in it where it applies.
    Notice(Notice),
}

/// An [`Event`], to which it dereferences, and how it came to this subscription.
#[derive(Clone, Debug)]
pub struct Message {
    event: Event,
    filters: SmallVec<[u64; 2]>,
    journal: JournalId,
    /// Its publisher's number for it.
    number: u64,
    attempt: u32,
    has_entered: bool,
}

impl Message {
    /// The ids of the filters that it matches, ascending. Empty unless the subscription is a set.
    pub fn filters(&self) -> &[u64] {
        &self.filters
    }

    /// Whether the subscription may have had this event before. In a
    /// [durable](crate::Subscribe::durable) one, it was not acknowledged then. In others it takes a
    /// publisher that failed over or a broker long lost, and over 16,384 other publishers in between.
    pub fn is_redelivered(&self) -> bool {
        self.attempt > 1
    }

    /// In a durable subscription: the time that this job is tried, from 1. An attempt counts if a
    /// member may have begun it.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// In a [snapshot](crate::Subscribe::snapshot) subscription: whether its key is new inside the
    /// filter, as that of every event of the snapshot itself is.
    pub fn has_entered(&self) -> bool {
        self.has_entered
    }

    /// Whether its publisher waits for a [reply](crate::Client::reply).
    pub fn is_request(&self) -> bool {
        ReplyAddress::of(self.view()).is_some()
    }

    /// The journal that it came from, as [`Notice::Delayed`] names it.
    #[doc(hidden)]
    pub fn journal(&self) -> u64 {
        self.journal.0
    }

    /// The event alone.
    pub fn into_event(self) -> Event {
        self.event
    }

    #[inline]
    pub(crate) fn new(
        event: Event,
        filters: SmallVec<[u64; 2]>,
        (journal, number): (JournalId, u64),
        attempt: u32,
    ) -> Self {
        Self { event, filters, journal, number, attempt, has_entered: false }
    }

    pub(crate) fn id(&self) -> Option<EventId> {
        Some((self.publisher()?, self.number))
    }

    pub(crate) fn entering(self, has_entered: bool) -> Self {
        Self { has_entered, ..self }
    }
}

impl Deref for Message {
    type Target = Event;

    #[inline]
    fn deref(&self) -> &Event {
        &self.event
    }
}

/// The event's attributes, as JSON.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.event.fmt(f)
    }
}

/// News of a subscription. Its `Display` form is a sentence that starts with its kind.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Notice {
    /// Matching events may be missing here.
    Gap(Gap),
    /// A broker with publishers is out of reach. Its events will come late, or a gap will.
    #[non_exhaustive]
    Unreachable {
        /// Its name.
        broker: String,
    },
    /// That broker is back.
    #[non_exhaustive]
    Reachable {
        /// Its name.
        broker: String,
    },
    /// Publishers have advertised what they offer, and none of it can match the filter. Those
    /// that have not may still publish anything.
    Unoffered,
    /// In a group with a key: from here on this member gets the keys of these slots, of 256.
    #[non_exhaustive]
    Assigned {
        /// The slots, ascending.
        slots: Vec<u16>,
        /// Whether the group had given out events before the slots moved, so that those of one
        /// key may be divided between two members.
        is_handover: bool,
    },
    /// Another member has replaced the group's filter or key.
    #[non_exhaustive]
    Replaced {
        /// The group's filter from here on.
        filter: String,
    },
    /// A publisher has declared or withdrawn a watermark. It comes only to a subscription that
    /// [asks for them](crate::Subscribe::watermarks).
    Watermark(Watermark),
    /// With watermarks: whether a journal's events are held up, so that those of others may
    /// overtake them.
    #[doc(hidden)]
    Delayed { journal: u64, is_delayed: bool },
    /// The [snapshot](crate::Subscribe::snapshot) ends here, and what follows is live.
    #[non_exhaustive]
    SnapshotEnd {
        /// How many events it had.
        events: u64,
    },
    /// In a snapshot subscription: a key is no longer inside the filter.
    #[non_exhaustive]
    Left {
        /// The key's value, as JSON.
        key: String,
        /// Why.
        reason: LeftReason,
        /// The event that took it out, unless it expired or the old and the new pass 8 MiB together.
        update: Option<Event>,
    },
    /// The subscription cannot go on. This is its last item.
    #[non_exhaustive]
    Failed {
        /// Why.
        reason: String,
    },
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gap(gap) => gap.fmt(f),
            Self::Unreachable { broker } => {
                write!(f, "unreachable: events from {broker} are delayed")
            }
            Self::Reachable { broker } => write!(f, "reachable: {broker} is back"),
            Self::Unoffered => f.write_str("unoffered: no advertisement can match this filter"),
            Self::Assigned { slots, .. } => {
                write!(f, "assigned: {} of the group's {GROUP_SLOTS} slots", slots.len())
            }
            Self::Replaced { filter } => write!(f, "replaced: the group's filter is now {filter}"),
            Self::Watermark(watermark) => watermark.fmt(f),
            Self::Delayed { journal, is_delayed } => {
                let state = if *is_delayed { "are held up" } else { "flow again" };
                write!(f, "delayed: the events of journal {journal:016x} {state}")
            }
            Self::SnapshotEnd { events: 1 } => f.write_str("snapshot: 1 event, now live"),
            Self::SnapshotEnd { events } => write!(f, "snapshot: {events} events, now live"),
            Self::Left { key, reason, update } => {
                write!(f, "left: {key} ({reason})")?;
                update.iter().try_for_each(|update| write!(f, " {update}"))
            }
            Self::Failed { reason } => write!(f, "failed: {reason}"),
        }
    }
}

/// Why a key has left a snapshot subscription's filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LeftReason {
    /// Its latest event does not match.
    Updated,
    /// It was [deleted](Event::to_deletion).
    Deleted,
    /// Its [time to live](Event::with_ttl) is over.
    Expired,
}

impl fmt::Display for LeftReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Updated => "updated",
            Self::Deleted => "deleted",
            Self::Expired => "expired",
        })
    }
}

/// A publisher's promise that its later events are not older than some time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Watermark {
    /// Whose promise it is.
    pub publisher: PublisherId,
    #[doc(hidden)]
    pub time_us: Option<i64>,
    #[doc(hidden)]
    pub via: Vec<String>,
}

impl Watermark {
    /// The time, or `None` if the publisher has withdrawn and should no longer be waited for.
    pub fn time(&self) -> Option<SystemTime> {
        let time_us = self.time_us?;
        let distance = Duration::from_micros(time_us.unsigned_abs());
        if time_us < 0 {
            UNIX_EPOCH.checked_sub(distance)
        } else {
            UNIX_EPOCH.checked_add(distance)
        }
    }

    pub(crate) fn new(publisher: PublisherId, said: &bfsiena_wire::Watermark) -> Self {
        let via = said.via.iter().map(ToString::to_string).collect();
        Self { publisher, time_us: said.time_us, via }
    }
}

impl fmt::Display for Watermark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "watermark: publisher {} ", self.publisher)?;
        match self.time_us {
            Some(time_us) => write!(f, "has reached {time_us} µs of Unix time"),
            None => f.write_str("has withdrawn"),
        }
    }
}

/// Events that a subscription will not get.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gap {
    /// Why.
    pub cause: GapCause,
    /// The broker at which they were published, if it is one and known.
    pub broker: Option<String>,
    /// How many matching events. If this is unknown, there may have been none.
    pub missed: Option<u64>,
}

impl Gap {
    pub(crate) fn new(bfsiena_wire::Gap { cause, edge, missed }: bfsiena_wire::Gap) -> Self {
        Self { cause, broker: edge.map(|name| name.to_string()), missed }
    }

    /// Makes this gap stand for a later one too.
    pub(crate) fn merge(&mut self, later: &Self) {
        self.broker.take_if(|broker| later.broker.as_ref() != Some(broker));
        self.missed = self.missed.zip(later.missed).map(|(a, b)| a.saturating_add(b));
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.missed {
            Some(1) => f.write_str("gap: 1 event")?,
            Some(count) => write!(f, "gap: {count} events")?,
            None => f.write_str("gap: events")?,
        }
        if let Some(broker) = &self.broker {
            write!(f, " from {broker}")?;
        }
        f.write_str(if self.missed.is_some() { " missed: " } else { " may be missing: " })?;
        f.write_str(match self.cause {
            GapCause::Evicted => "the journal no longer has them",
            GapCause::BrokerLost => "their broker was lost",
            GapCause::Slow => "the subscriber was too slow",
            GapCause::MemberLost => "a member left the group with events unread",
            GapCause::GroupInterrupted => "the group was interrupted",
            GapCause::Damaged => "their broker's disk has lost them",
            GapCause::NotKept => "their broker had no room to keep them for snapshots",
            GapCause::Unanswered => "their broker did not answer for the snapshot",
            GapCause::DatagramLost => "a datagram was lost",
            _ => "they could not be delivered",
        })
    }
}
