//! What a subscription yields.

use std::fmt;
use std::ops::Deref;

use bfsiena_model::Event;
use bfsiena_wire::{GROUP_SLOTS, GapCause, ReplyAddress};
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
    is_redelivered: bool,
}

impl Message {
    /// The ids of the filters that it matches, ascending. Empty unless the subscription is a set.
    pub fn filters(&self) -> &[u64] {
        &self.filters
    }

    /// Whether the subscription may have had this event before. It takes a second copy, from a
    /// publisher that failed over or a broker long lost, and over 16,384 other publishers in between.
    pub fn is_redelivered(&self) -> bool {
        self.is_redelivered
    }

    /// Whether its publisher waits for a [reply](crate::Client::reply).
    pub fn is_request(&self) -> bool {
        ReplyAddress::of(self.view()).is_some()
    }

    /// The event alone.
    pub fn into_event(self) -> Event {
        self.event
    }

    #[inline]
    pub(crate) fn new(event: Event, filters: SmallVec<[u64; 2]>, is_redelivered: bool) -> Self {
        Self { event, filters, is_redelivered }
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
    },
    /// Another member has replaced the group's filter or key.
    #[non_exhaustive]
    Replaced {
        /// The group's filter from here on.
        filter: String,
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
            Self::Assigned { slots } => {
                write!(f, "assigned: {} of the group's {GROUP_SLOTS} slots", slots.len())
            }
            Self::Replaced { filter } => write!(f, "replaced: the group's filter is now {filter}"),
            Self::Failed { reason } => write!(f, "failed: {reason}"),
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
            GapCause::DatagramLost => "a datagram was lost",
            _ => "they could not be delivered",
        })
    }
}
