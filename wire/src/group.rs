//! Subscriptions that have a name: groups, and durable ones.

use std::fmt;

use bfsiena_model::MAX_FILTER_BYTES;
use serde::{Deserialize, Serialize};

use crate::{PublisherId, Round, Subscribe, SubscriptionId, Text, is_name};

/// The number of slots through which a group divides events by key.
pub const GROUP_SLOTS: u16 = 256;
/// The most events that one durable subscription has given out and not had acknowledged.
pub const MAX_UNACKNOWLEDGED: usize = 65_536;

/// As many as a home follows.
const MAX_HANDED_OVER_CURSORS: usize = 20_000;

/// What tells one group from all others in a network.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GroupId {
    /// Whose name it is. The member's broker sets this, whatever the member has said.
    pub scope: Text,
    /// The name that members join it by.
    pub name: Text,
    /// Whether its owner keeps it on disk, and its members acknowledge their events.
    pub is_durable: bool,
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_durable { "durable subscription" } else { "group" };
        write!(f, "the {kind} `{}`", self.name)
    }
}

/// A request to join a group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {
    /// The member's settings. Its policy, key and wish for watermarks must be the group's.
    pub settings: Subscribe,
    /// The group.
    pub group: GroupId,
    /// Its filter. It is empty if `settings` are labelled, which asks for a durable set.
    pub filter: Text,
    /// Whether a different filter or key replaces the group's, and is not refused.
    pub replace: bool,
    /// Asks for [`Update::Ready`](crate::Update::Ready). A set's member asks in an
    /// [`Amendment`](crate::Amendment) instead.
    pub round: Round,
    /// If durable: after how many failures an event is a dead letter, from now on.
    pub max_failures: Option<u32>,
    /// The broker at which this member has had it before. A durable one is joined nowhere else.
    pub home: Option<Text>,
}

impl Join {
    /// Whether its names, filter and key are of lengths that a group could have. The position of
    /// a durable one may only name the time from which it starts.
    pub fn is_within_limits(&self) -> bool {
        let Subscribe { key, resume, datagrams, .. } = &self.settings;
        let texts = key.iter().chain([&self.filter]);
        self.home.iter().chain([&self.group.name]).all(|name| is_name(name))
            && resume.as_ref().is_none_or(|start| {
                let most = if self.group.is_durable { 0 } else { MAX_HANDED_OVER_CURSORS };
                start.cursors.len() <= most && start.cursors.values().all(|c| c.edge.len() <= 255)
            })
            && !datagrams
            && texts.map(|t| t.len()).max() <= Some(MAX_FILTER_BYTES)
    }
}

/// An event, by its publisher and that one's number for it. Copies of an event have the same.
pub type EventId = (PublisherId, u64);

/// Consecutive events of one publisher.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// The first.
    pub first: EventId,
    /// How many.
    pub count: u32,
}

impl Span {
    /// The fewest spans that hold these events in this order.
    pub fn covering(events: impl IntoIterator<Item = EventId>) -> Vec<Self> {
        let mut spans: Vec<Self> = Vec::new();
        for event in events {
            match spans.last_mut() {
                Some(span) if span.at(span.count) == event => span.count += 1,
                _ => spans.push(Self { first: event, count: 1 }),
            }
        }
        spans
    }

    /// Its events.
    pub fn events(self) -> impl Iterator<Item = EventId> {
        (0..self.count).map(move |index| self.at(index))
    }

    fn at(self, index: u32) -> EventId {
        (self.first.0, self.first.1.wrapping_add(index.into()))
    }
}

/// What a member of a durable subscription has done with its events. Saying it twice does no harm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acknowledge {
    /// The member.
    pub subscription: SubscriptionId,
    /// Comes back in [`Update::Saved`](crate::Update::Saved). It grows with each message.
    pub serial: u64,
    /// The events that are dealt with.
    pub done: Vec<Span>,
    /// Those that should come again.
    pub failed: Vec<Span>,
    /// The [`Update::Epoch`](crate::Update::Epoch) of the last gap that it has read.
    pub epoch: Option<u64>,
}

impl Acknowledge {
    /// Whether it names no more events than a member can have been given.
    pub fn is_within_limits(&self) -> bool {
        let counts = self.done.iter().chain(&self.failed).map(|span| u64::from(span.count.max(1)));
        counts.sum::<u64>() <= MAX_UNACKNOWLEDGED as u64
    }
}
