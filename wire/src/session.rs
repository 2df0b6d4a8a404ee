//! Control messages between a client and its broker.

use std::fmt;

use bfsiena_model::MAX_FILTER_BYTES;
use serde::{Deserialize, Serialize};

use crate::{
    Acknowledge, Amendment, Answer, Blob, Call, Handover, Join, JournalId, Position, ReplyAddress,
    Sight, Span, SubscriptionId, Tally, Text, Watermarks, Work,
};

/// The largest buffer of a subscription.
pub const MAX_BUFFER_BYTES: u64 = 1 << 30;

/// From a client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToBroker {
    /// The client is alive.
    Heartbeat,
    /// Confirm what has been published, without the usual short delay.
    Flush,
    /// Declares a filter that the client's events satisfy. Answered once the network knows it.
    Advertise {
        /// Comes back in [`ToClient::Answer`].
        call: u64,
        /// The filter.
        filter: Text,
        /// The first of the publisher's numbers that it binds.
        from: u64,
    },
    /// Opens a subscription. It starts with the first [`Change`] that asks for a round.
    Subscribe(Subscribe),
    /// Changes a subscription's filters.
    Change(Change),
    /// The application has read this much of a subscription, counted from its start.
    Read {
        /// The subscription.
        subscription: SubscriptionId,
        /// The sum of [`Delivery::weight`](crate::Delivery::weight) over what was read.
        weight: u64,
    },
    /// Ends a subscription once it has been sent everything published before now.
    Drain(SubscriptionId),
    /// Ends a subscription at once.
    Unsubscribe(SubscriptionId),
    /// Makes a subscription a member of a group, in place of [`Subscribe`] and [`Change`].
    Join(Box<Join>),
    /// Asks something of a broker.
    Call(Call),
    /// Answers a request.
    Reply {
        /// The address in the request's envelope.
        to: ReplyAddress,
        /// The record of the reply.
        event: Blob,
    },
    /// In version 1: says what has become of the events of a durable subscription.
    Acknowledge(Box<Acknowledge>),
    /// Says what has become of the jobs of a durable subscription, and asks for more.
    Work(Box<Work>),
    /// Changes the filters of a durable set. Answered with [`Update::Amended`].
    Amend(Box<Amendment>),
}

/// The settings of a new or resumed subscription.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscribe {
    /// The client's number for it.
    pub subscription: SubscriptionId,
    /// Whether deliveries say which filters matched.
    pub labelled: bool,
    /// What happens when the buffer is full.
    pub policy: Policy,
    /// The attribute by which [`Policy::Latest`] keeps events, and a group divides them.
    pub key: Option<Text>,
    /// The weight that may be sent and not yet read.
    pub buffer_bytes: u64,
    /// The weight received on earlier connections.
    pub received: u64,
    /// The weight read so far.
    pub read: u64,
    /// Where to go on from, after a reconnection.
    pub resume: Option<Position>,
    /// Whether its events come as [`Datagram`](crate::Datagram)s.
    pub datagrams: bool,
    /// Whether it gets every watermark, [`Update::Watermarks`] and [`Update::Delayed`].
    pub watermarks: bool,
    /// Whether it gets [`Companion`](crate::Companion)s.
    pub snapshot: bool,
    /// Whether, under [`Policy::Wait`], it may hold publishers back.
    pub holds: bool,
    /// What its client may receive.
    pub sight: Sight,
}

impl Subscribe {
    /// The weight that may be in flight. Under [`Policy::Latest`] it is small, because what has
    /// been sent can no longer be replaced; the rest of the buffer is at the home.
    pub fn window_bytes(&self) -> u64 {
        self.buffer_bytes
            .clamp(1, if self.policy == Policy::Latest { 64 << 10 } else { MAX_BUFFER_BYTES })
    }
}

impl Default for Subscribe {
    fn default() -> Self {
        Self {
            subscription: SubscriptionId(0),
            labelled: false,
            policy: Policy::Wait,
            key: None,
            buffer_bytes: 8 << 20,
            received: 0,
            read: 0,
            resume: None,
            datagrams: false,
            watermarks: false,
            snapshot: false,
            holds: true,
            sight: Sight::default(),
        }
    }
}

/// What a home does for a subscriber whose buffer is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Policy {
    /// Keep its events in a backlog, and beyond that fall behind and read from the journals.
    Wait,
    /// Skip, with a gap.
    Drop,
    /// Keep the newest event of each key.
    Latest,
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Wait => "wait",
            Self::Drop => "drop",
            Self::Latest => "latest",
        })
    }
}

/// The most filters in one [`Change`]. Together they may be little longer than one may be.
pub const MAX_CHANGE_FILTERS: usize = 1024;

/// A slice of changes to a subscription's filters, applied as one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The subscription.
    pub subscription: SubscriptionId,
    /// Filters by the client's ids; `None` removes, and an id in use is replaced.
    pub filters: Vec<(u64, Option<Text>)>,
    /// Asks for [`Update::Ready`] once every broker has this change and those before it.
    pub round: Option<Round>,
}

impl Change {
    /// Whether it is small enough to apply without a pause, and to pass on.
    pub fn is_within_limits(&self) -> bool {
        let texts = self.filters.iter().filter_map(|(_, text)| text.as_deref());
        self.filters.len() <= MAX_CHANGE_FILTERS
            && texts.map(str::len).sum::<usize>() <= 2 * MAX_FILTER_BYTES
    }
}

/// A request to be told when the network has a change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// Comes back in [`Update::Ready`]. It grows with each request.
    pub number: u64,
    /// How long to wait for brokers that do not answer.
    pub deadline_ms: u32,
}

/// From a broker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ToClient {
    /// The broker is alive.
    Heartbeat,
    /// The journal has the publisher's events through `number`, but for those rejected.
    Confirm {
        /// The publisher's number.
        number: u64,
        /// What to name if the publisher moves to another journal.
        reached: Handover,
    },
    /// An event was not taken.
    Rejected {
        /// The publisher's number for it.
        number: u64,
        /// Why.
        reason: Text,
    },
    /// Answers a call, an advertisement or a request.
    Answer {
        /// The client's number for the call.
        call: u64,
        /// The answer.
        answer: Answer,
    },
    /// News of one subscription, in order with its deliveries.
    Subscription(SubscriptionId, Update),
    /// Moves the cursors of all the connection's subscriptions at once.
    Progress {
        /// Each applies to the subscriptions that have a number in that journal.
        cursors: Vec<(JournalId, u64)>,
        /// The subscriptions that are not this far, in ascending order.
        except: Vec<SubscriptionId>,
    },
    /// The events through `number` that are not confirmed will not be: the disk cannot take them.
    NotStored {
        /// The publisher's number.
        number: u64,
        /// Why.
        reason: Text,
    },
}

/// News of one subscription.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Update {
    /// A round has ended.
    Ready {
        /// The [`Round::number`].
        round: u64,
        /// The brokers that did not answer in time.
        unanswered: Vec<Text>,
    },
    /// One filter was not taken.
    Refused {
        /// The client's id for it.
        filter: u64,
        /// Why.
        reason: Text,
    },
    /// The subscription's whole position.
    Moved(Position),
    /// Matching events may be missing here.
    Gap(Gap),
    /// A broker with publishers is out of reach; its events are delayed.
    Unreachable(Text),
    /// That broker is back.
    Reachable(Text),
    /// Publishers have declared what they offer, and none of it can match.
    Unoffered,
    /// The member has been admitted to its group.
    Joined {
        /// If the member knew another value, it has missed a gap or the group has been made anew.
        epoch: u64,
        /// The name of the group's owner.
        home: Text,
    },
    /// The group's epoch after the gap just told.
    Epoch(u64),
    /// The slots whose keys the member gets from here on.
    Assigned {
        /// The slots, ascending.
        slots: Vec<u16>,
        /// Whether the group had given out events before the slots moved.
        is_handover: bool,
    },
    /// Another member has replaced the group's definition.
    Redefined {
        /// The new filter.
        filter: Text,
        /// The new key.
        key: Option<Text>,
    },
    /// The member has lost its group's owner, and should join again.
    Rejoin,
    /// Nothing more will come: it has drained, or failed for this reason.
    Closed(Option<Text>),
    /// What follows on the stream comes after this many datagrams.
    Mark(Tally),
    /// The latest watermarks as of the place at which the subscription starts.
    Watermarks(Watermarks),
    /// All the journals whose events are held up from here on.
    Delayed(Vec<JournalId>),
    /// The member's acknowledgements are on the home's disk, or have failed to get there.
    Saved {
        /// The [`Acknowledge::serial`] of the last of them.
        serial: u64,
        /// Why not. The home goes on trying.
        failure: Option<Text>,
    },
    /// The home has taken the [`Stand`](crate::Stand) of this number.
    Stood(u64),
    /// The jobs of the next delivery come for this time, which is not the first.
    Attempt(u32),
    /// The member no longer holds these jobs.
    Revoked(Vec<Span>),
    /// The member has lost all jobs that it had not begun, and gets none until it takes a stand.
    Recalled,
    /// One more [`Amendment`] has been applied.
    Amended,
    /// The group's owner is shutting down, and has given out everything up to here. A member that
    /// founds the group again from this position gives it the [epoch](Position::epoch) of that.
    HandedOver(Position),
}

/// Events that a subscription will not get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    /// Why.
    pub cause: GapCause,
    /// The broker at which they were published, if it is one and known.
    pub edge: Option<Text>,
    /// How many matching events, if known.
    pub missed: Option<u64>,
}

/// Why events are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GapCause {
    /// The journal had dropped them before the subscription got there.
    Evicted,
    /// Their broker died, or stayed out of reach for too long.
    BrokerLost,
    /// The subscription's buffer was full, and its policy is not to wait.
    Slow,
    /// A member of the group left with events that it had not read.
    MemberLost,
    /// The group's owner was lost, or this member was cut off while the group had a gap.
    GroupInterrupted,
    /// The subscription asked for datagrams, and one was lost or overtaken.
    DatagramLost,
    /// They are damaged on their broker's disk, or missing from it.
    Damaged,
    /// Their broker's table of snapshots had no room for them.
    NotKept,
    /// Their broker did not answer the request for a snapshot.
    Unanswered,
}
