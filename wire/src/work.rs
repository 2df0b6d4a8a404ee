//! Between a durable subscription and a member that speaks version 2.
//!
//! Such a member is sent only as many jobs as it has asked for. It *begins* a job when it hands it
//! to the application, and may give back all that it has not begun by taking a [`Stand`].

use serde::{Deserialize, Serialize};

use crate::{Change, EventId, MAX_UNACKNOWLEDGED, Span, SubscriptionId, Text};

/// The first protocol version with these messages.
pub const WORK_VERSION: u8 = 2;
/// The longest reason for a rejection.
pub const MAX_REASON_BYTES: usize = 1024;

/// What a member has done with its jobs, and how many more it wants. The home takes the fields in
/// their order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// The member.
    pub subscription: SubscriptionId,
    /// Asks for [`Update::Saved`](crate::Update::Saved). It grows with each request.
    pub serial: Option<u64>,
    /// The jobs that are done, whoever holds them.
    pub done: Vec<Span>,
    /// Those that it has begun and still holds. Their deadline starts now.
    pub begun: Vec<Span>,
    /// Those that have failed.
    pub failed: Vec<Rejection>,
    /// Those whose deadline starts again.
    pub extended: Vec<Span>,
    /// The [`Update::Epoch`](crate::Update::Epoch) of the last gap that it has read.
    pub epoch: Option<u64>,
    /// It comes in the first message after each [`Update::Joined`](crate::Update::Joined) and
    /// [`Update::Recalled`](crate::Update::Recalled), and whenever the member gives jobs back.
    pub stand: Option<Stand>,
    /// How many jobs it wants beyond those that it has asked for before.
    pub wanted: u32,
}

/// A job that has failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// The job.
    pub event: EventId,
    /// How long it should wait, in place of the growing pause.
    pub pause_ms: Option<u64>,
    /// Why it has failed.
    pub reason: Option<Text>,
}

/// All that a member holds. It has begun no other job, withdraws what it has asked for, and drops
/// the jobs that come before [`Update::Stood`](crate::Update::Stood).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stand {
    /// Comes back in the answer. It grows with each stand.
    pub number: u64,
    /// The jobs that it has begun, and has neither done nor rejected.
    pub holding: Vec<Span>,
    /// How long it has for a job.
    pub deadline_ms: u64,
    /// The pause after a job's first failure.
    pub retry_after_ms: u64,
}

/// A slice of changes to the filters that a durable set keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Amendment {
    /// The changes. Their round ends only when they are on disk.
    pub change: Change,
    /// The most filters that the set may have. The member's broker sets this.
    pub limit: Option<u64>,
}

impl Work {
    /// A message that says nothing.
    pub fn new(subscription: SubscriptionId) -> Self {
        let (done, begun, failed, extended) = Default::default();
        Self {
            subscription,
            serial: None,
            done,
            begun,
            failed,
            extended,
            epoch: None,
            stand: None,
            wanted: 0,
        }
    }

    /// Whether each of its lists names no more jobs than a member can hold, and its reasons are short.
    pub fn is_within_limits(&self) -> bool {
        let count = |spans: &[Span]| spans.iter().map(|s| u64::from(s.count.max(1))).sum::<u64>();
        let holding = self.stand.as_ref().map_or(&[][..], |stand| &stand.holding);
        let lists = [&self.done, &self.begun, &self.extended, holding];
        lists.into_iter().all(|spans| count(spans) <= MAX_UNACKNOWLEDGED as u64)
            && self.failed.len() <= Self::MAX_REJECTIONS
            && self.failed.iter().flat_map(|f| &f.reason).all(|text| text.len() <= MAX_REASON_BYTES)
    }

    /// The most rejections in one message.
    pub const MAX_REJECTIONS: usize = 4096;

    /// About its size in bytes.
    pub fn weight(&self) -> usize {
        let holding = self.stand.as_ref().map_or(0, |stand| stand.holding.len());
        let reasons = self.failed.iter().map(|f| 32 + f.reason.as_ref().map_or(0, |r| r.len()));
        24 * (self.done.len() + self.begun.len() + self.extended.len() + holding)
            + reasons.sum::<usize>()
    }
}
