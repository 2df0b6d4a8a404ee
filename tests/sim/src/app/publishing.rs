//! What an application publishes, and what it is told became of it.

use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_client::{Error, Event};
use bfsiena_wire::{ReplyAddress, Watermark};

use super::App;

/// An event or a watermark. Its place in its publisher's list is its `number`.
pub struct Published {
    pub event: Event,
    pub kind: Kind,
    /// The session's number for it. Watermarks that are declared again take numbers too.
    pub sequence: u64,
    pub at: Duration,
    /// When it was confirmed, refused or rejected.
    pub settled_at: Duration,
    /// The runs of the brokers that may have journalled it; the last one confirmed it.
    pub offered_to: Vec<u64>,
    /// Its publisher has connected anew while it was not confirmed.
    pub may_be_resent: bool,
    /// Its publisher was told that it is not stored.
    pub is_refused: bool,
    /// A backup that may lack it has been restored.
    pub may_be_erased: bool,
    /// How often the session has declared it again, if it is a watermark.
    pub repeats: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    /// It has an attribute that no other event has, by which a sample gives it away.
    Named,
    Deletion,
    Expiring(Duration),
    Request(ReplyAddress),
    Watermark,
    Withdrawal,
}

impl Published {
    pub fn is_watermark(&self) -> bool {
        matches!(self.kind, Kind::Watermark | Kind::Withdrawal)
    }
}

impl App {
    pub fn publish(&mut self, now: Duration, attributes: (u32, u32), padding: usize) {
        self.publish_as(Kind::Plain, now, attributes, padding);
    }

    /// Publishes an event with the attributes `x` and `y`, unless the window is full. `key` is
    /// `y` made unique to this publisher. The client's own check of its rights is left out, so that
    /// the broker's is tested.
    pub fn publish_as(&mut self, kind: Kind, now: Duration, (x, y): (u32, u32), padding: usize) {
        let (publisher, number, pad) = (self.index, self.published.len(), "-".repeat(padding));
        let name =
            if kind == Kind::Named { format!("only_{publisher}_{number}") } else { "pad".into() };
        let json = format!(
            r#"{{"publisher":{publisher},"number":{number},"x":{x},"y":{y},"key":"{publisher}/{y}","{name}":"{pad}"}}"#
        );
        let plain = Event::from_json(&json).unwrap();
        let event = match kind {
            Kind::Deletion => plain.to_deletion().unwrap(),
            Kind::Expiring(ttl) => plain.with_ttl(ttl).unwrap(),
            Kind::Request(address) => address.attach(plain.view()).unwrap(),
            _ => plain,
        };
        if self.session.poll_publish(event.view().record(), Waker::noop()).is_ready() {
            self.record(event, kind, now);
        }
    }

    /// Declares or withdraws a watermark. Its time is its number, and `via` says whose it is.
    pub fn declare(&mut self, kind: Kind, now: Duration) {
        let number = self.published.len();
        let time_us = (kind == Kind::Watermark).then_some(number as i64);
        let via = [self.index, number].map(|part| part.to_string().into()).into();
        let event = Watermark { time_us, via }.to_event().unwrap();
        if self.session.poll_declare(&event, Waker::noop()).is_ready() {
            self.record(event, kind, now);
        }
    }

    pub fn is_flushed(&mut self) -> bool {
        self.session.poll_confirmed(self.session.published(), Waker::noop()).is_ready()
    }

    /// How many of its events have been confirmed, refused or rejected.
    pub fn settled(&self) -> usize {
        self.published.partition_point(|published| published.sequence <= self.session.confirmed())
    }

    /// Records what the broker has said since `settled` events were settled, and the session had
    /// given out `numbered` numbers.
    pub(super) fn note_outcomes(&mut self, settled: usize, numbered: u64, now: Duration) {
        let (_, run) = self.attached.unwrap();
        let confirmed = self.session.confirmed();
        while let Poll::Ready(Err(error)) = self.session.poll_confirmed(0, Waker::noop()) {
            match error {
                Error::NotStored { count, .. } => {
                    // Nothing is confirmed on a connection after a refusal.
                    let refused = confirmed - count + 1..=confirmed;
                    for published in &mut self.published[settled..] {
                        published.is_refused |= refused.contains(&published.sequence);
                    }
                }
                Error::Rejected { count, .. } => self.rejections += count as usize,
                other => panic!("app {} has failed: {other}", self.index),
            }
        }
        for published in &mut self.published[settled..] {
            if published.offered_to.last() != Some(&run) {
                published.offered_to.push(run);
            }
            published.may_be_resent |= published.at < self.attached_at;
            if published.sequence <= confirmed {
                published.settled_at = now;
            }
        }
        if self.session.published() > numbered {
            self.published.iter_mut().rfind(|p| p.is_watermark()).unwrap().repeats += 1;
        }
    }

    pub fn record(&mut self, event: Event, kind: Kind, at: Duration) {
        self.published.push(Published {
            event,
            kind,
            sequence: self.session.published(),
            at,
            settled_at: Duration::MAX,
            offered_to: self.attached.map(|(_, run)| run).into_iter().collect(),
            may_be_resent: false,
            is_refused: false,
            may_be_erased: false,
            repeats: 0,
        });
    }
}

/// The publisher and the number that an event names.
pub fn identify(event: &Event) -> (usize, usize) {
    let read = |name| {
        let value = event.get(name).and_then(|value| value.as_u64());
        value.unwrap_or_else(|| panic!("not exact: nobody has published {event}")) as usize
    };
    (read("publisher"), read("number"))
}
