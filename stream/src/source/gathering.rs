//! Makes batches of a subscription's events and notices.

use std::collections::BTreeSet;
use std::time::SystemTime;

use bfsiena_client::{Gap, GapCause, Message, Notice, PublisherId, Received};
use bfsiena_client::{Subscription, Watermark};

use super::Request;
use super::batch::{BUNDLE_VALUES, Batch, Feed, Mark};
use super::outages::Outages;
use crate::engine::Meta;
use crate::trail::Trail;
use crate::{BoxError, ReportKind, Row, Time};

/// A bundle is closed at this size, whatever its count.
pub const BUNDLE_BYTES: usize = 1 << 20;

pub struct Gathering<'a> {
    request: &'a Request,
    feed: &'a Feed<Row>,
    bundle: Filling,
    is_kept: bool,
    /// The journals whose events are held up, and waited for.
    delayed: BTreeSet<u64>,
    outages: Outages,
    has_caught_up: bool,
}

/// The bundle that is being filled.
#[derive(Default)]
struct Filling {
    batch: Batch<Row>,
    bytes: usize,
    sender: Option<(PublisherId, u64)>,
    taken_at: Option<SystemTime>,
    reports: Vec<(ReportKind, String)>,
    /// Whether it is to be sent even if it is empty.
    is_due: bool,
    /// Whether the subscription has caught up within it.
    ends_history: bool,
}

impl<'a> Gathering<'a> {
    pub fn new(request: &'a Request, feed: &'a Feed<Row>, began: Mark) -> Self {
        let place = request.place.lock();
        let (is_kept, outages) = (place.is_kept, place.outages.clone());
        let mut bundle = Filling::default();
        bundle.batch.mark(began);
        bundle.batch.mark(Mark::HeldUp(outages.is_held_up()));
        let (delayed, has_caught_up) = Default::default();
        Self { request, feed, bundle, is_kept, delayed, outages, has_caught_up }
    }

    pub fn is_full(&self) -> bool {
        let Filling { batch, reports, bytes, .. } = &self.bundle;
        batch.records.len().max(batch.marks.len()) + reports.len() >= BUNDLE_VALUES
            || *bytes >= BUNDLE_BYTES
    }

    pub fn is_held_up(&self) -> bool {
        self.outages.is_held_up()
    }

    /// Whether no journal is being replayed or waited for.
    pub fn is_flowing(&self) -> bool {
        self.has_caught_up && self.delayed.is_empty()
    }

    pub fn mark(&mut self, mark: Mark) {
        self.bundle.batch.mark(mark);
    }

    pub fn report(&mut self, kind: ReportKind, message: String) {
        self.bundle.reports.push((kind, message));
    }

    pub fn note_checkpoint(&mut self) {
        self.bundle.is_due = true;
    }

    /// Nothing is waiting to be read. The broker names the journals that it will replay before it
    /// says that the subscription is ready, so without any, history is over.
    pub fn note_lull(&mut self) {
        if self.delayed.is_empty() && !std::mem::replace(&mut self.has_caught_up, true) {
            self.mark(Mark::CaughtUp);
            self.bundle.ends_history = true;
        }
    }

    pub fn take(&mut self, received: Received, from: &Subscription) -> Result<(), BoxError> {
        match received {
            Received::Event(message) => self.event(message),
            Received::Notice(Notice::Watermark(watermark)) => self.watermark(&watermark),
            Received::Notice(Notice::Delayed { journal, is_delayed }) => {
                self.mark(Mark::Delayed { journal, is_delayed });
                if is_delayed {
                    self.delayed.insert(journal);
                } else {
                    self.delayed.remove(&journal);
                    self.note_lull();
                }
            }
            Received::Notice(Notice::Failed { reason, .. }) => {
                self.send(from);
                return Err(reason.into());
            }
            Received::Notice(notice) => self.notice(&notice, from),
            _ => {}
        }
        Ok(())
    }

    /// Sends the bundle, unless there is nothing to tell.
    pub fn send(&mut self, from: &Subscription) {
        let position = (self.is_kept || self.is_held_up()).then(|| from.position()).flatten();
        if let Some(position) = position.as_ref().filter(|_| self.is_held_up()) {
            if self.outages.review(position, &self.delayed, Time::now()) {
                self.mark(Mark::Gap);
            }
            if !self.is_held_up() {
                self.mark(Mark::HeldUp(false));
            }
        }
        let Filling { mut batch, reports, is_due, ends_history, .. } =
            std::mem::take(&mut self.bundle);
        if !is_due && batch.records.is_empty() && batch.marks.is_empty() && reports.is_empty() {
            return;
        }
        batch.is_filtered = true;
        batch.position = position.map(|position| (position, self.outages.clone()));
        self.feed.send(move |epoch| {
            for (kind, message) in reports {
                match kind {
                    ReportKind::Cycle => epoch.tally(kind, 1, || message),
                    _ => epoch.report(kind, message),
                }
            }
            Ok(batch)
        });
        if ends_history {
            self.feed.catch_up();
        }
    }

    fn event(&mut self, message: Message) {
        if !self.has_caught_up {
            self.note_lull();
        }
        let (via, marks) = match self.request.trails.of(message.view()) {
            Trail::Foreign(via) => (via, message.view().marks()),
            Trail::Own => return,
            Trail::Cycle(others) => {
                let through = others.join("`, `");
                let message = format!("an event of this pipeline came back through `{through}`");
                return self.report(ReportKind::Cycle, message);
            }
        };
        let Filling { batch, bytes, sender, taken_at, .. } = &mut self.bundle;
        let its_sender = message.publisher().map(|publisher| (publisher, message.journal()));
        if let Some((publisher, journal)) = its_sender.filter(|_| its_sender != *sender) {
            batch.mark(Mark::From { publisher, journal });
            *sender = its_sender;
        }
        if let Some(time) = message.time().filter(|&time| Some(time) != *taken_at) {
            batch.mark(Mark::TakenAt(time.into()));
            *taken_at = Some(time);
        }
        *bytes += message.view().record().len();
        batch.records.push((Meta::new(Time::START, via, marks), message.into_event().into()));
    }

    fn watermark(&mut self, Watermark { publisher, time_us, via, .. }: &Watermark) {
        // What has come to wait for this pipeline must no longer be waited for.
        let own = &self.request.trails.own;
        let time = time_us.filter(|_| !via.contains(own)).map(Time::from_micros);
        self.mark(Mark::Declared { publisher: *publisher, time, is_pipeline: !via.is_empty() });
    }

    fn notice(&mut self, notice: &Notice, from: &Subscription) {
        match notice {
            Notice::Unreachable { broker, .. } => self.outages.note_unreachable(broker),
            Notice::Reachable { broker, .. } => self.outages.note_reachable(broker, Time::now()),
            // Windows that closed before the gap are whole, so it starts an epoch.
            Notice::Gap(gap) => {
                self.send(from);
                let mark =
                    if self.may_be_filled(gap, from) { Mark::HeldUp(true) } else { Mark::Gap };
                self.mark(mark);
            }
            // After a handover, each of two copies has a part of some keys' open windows.
            Notice::Assigned { is_handover: true, .. } => {
                self.send(from);
                self.mark(Mark::Gap);
            }
            _ => {}
        }
        let text = notice.to_string();
        match (notice, text.strip_prefix("gap: ")) {
            (Notice::Gap(_), Some(gap)) => self.report(ReportKind::Gap, gap.into()),
            _ => self.report(ReportKind::Warning, text),
        }
    }

    /// Whether a gap is only that of a broker which has been out of reach for long.
    fn may_be_filled(&mut self, gap: &Gap, from: &Subscription) -> bool {
        let broker = gap.broker.as_ref().filter(|_| gap.cause == GapCause::BrokerLost);
        let lost = broker.zip(from.position());
        lost.is_some_and(|(broker, position)| self.outages.give_up(broker, &position, Time::now()))
    }
}
