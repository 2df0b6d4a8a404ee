//! The watermark of events that have times of their own, and how far a gap may reach. It judges
//! event by event, so no verdict depends on where a bundle ends.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use bfsiena_client::PublisherId;
use serde::{Deserialize, Serialize};

use super::batch::{Batch, Mark};
use super::deadlines::Deadlines;
use super::publishers::{Publishers, Sender};
use crate::engine::{Epoch, Progress, TICK};
use crate::{ReportKind, Time};

/// After a gap, at most this many publishers are waited for to show how far it reaches.
const MAX_WITNESSES: usize = 4096;

/// A source's settings.
#[derive(Clone, Copy)]
pub struct Rules {
    pub lateness: Duration,
    pub idle: Duration,
    pub skew: Duration,
    pub correct_for: Duration,
    pub is_live: bool,
    /// Whether it begins with a history that is in no order.
    pub has_history: bool,
}

#[derive(Serialize, Deserialize)]
pub struct EventTime {
    publishers: Publishers,
    skew: Duration,
    newest: Time,
    /// While a gap's reach is unknown: the publishers that have been heard since.
    witnesses: Option<BTreeSet<Option<PublisherId>>>,
    /// The windows that end by this time take no more corrections.
    #[serde(default = "Time::start")]
    settled_until: Time,
    /// While history is read: the watermark that will hold once it is over.
    #[serde(default)]
    after_history: Option<Time>,
    /// Whether a broker is out of reach, and no longer waited for.
    #[serde(default)]
    is_held_up: bool,
    #[serde(skip)]
    last_epoch: Option<Instant>,
}

/// One batch on its way past the clock.
pub struct Pass<'a> {
    clock: &'a mut EventTime,
    rules: Rules,
    progress: &'a mut Progress,
    deadlines: &'a Deadlines,
    corrects: bool,
    epoch: &'a mut Epoch,
    sender: Sender,
    /// No event moves the watermark as if it were later than this.
    ceiling: Time,
    /// The indexes of the records to set aside, each with the watermark when it came.
    aside: Vec<(usize, Time)>,
}

impl EventTime {
    pub fn new(rules: Rules) -> Self {
        Self {
            publishers: Publishers::new(rules.lateness, rules.idle),
            skew: rules.skew,
            newest: Time::START,
            witnesses: None,
            settled_until: Time::START,
            after_history: rules.has_history.then_some(Time::START),
            is_held_up: false,
            last_epoch: None,
        }
    }

    /// Takes the settings of the pipeline that goes on from it.
    pub fn adopt(&mut self, rules: Rules) {
        self.publishers.lateness = rules.lateness;
        self.publishers.idle = rules.idle;
        self.skew = rules.skew;
    }

    /// Ends the corrections of all windows that have closed, and returns the newest time so far.
    pub fn settle(&mut self, watermark: Time) -> Time {
        self.settled_until = watermark;
        self.newest
    }

    pub fn pass<'a>(
        &'a mut self,
        rules: Rules,
        progress: &'a mut Progress,
        deadlines: &'a Deadlines,
        epoch: &'a mut Epoch,
    ) -> Pass<'a> {
        let corrects = !rules.correct_for.is_zero() && deadlines.allow_corrections();
        let ceiling = if rules.is_live { epoch.now } else { Time::END };
        let (sender, aside) = Default::default();
        Pass { clock: self, rules, progress, deadlines, corrects, epoch, sender, ceiling, aside }
    }
}

impl Pass<'_> {
    /// Returns the indexes of the late records, each with the watermark when it came.
    pub fn run<T>(mut self, batch: &Batch<T>) -> Vec<(usize, Time)> {
        // A pause that the pipeline caused itself is not the source's silence.
        let opened = self.epoch.opened;
        let pause = self.clock.last_epoch.replace(opened).map(|last| opened - last);
        let silence = pause.filter(|_| !self.epoch.is_pause).unwrap_or_default();
        self.clock.publishers.listen(silence.min(3 * TICK));

        let times = |range| batch.records.get(range).into_iter().flat_map(<[_]>::iter);
        let mut from = 0;
        for &(at, mark) in &batch.marks {
            self.events(times(from..at).map(|(meta, _)| meta.time), Some(from));
            self.mark(mark);
            from = at;
        }
        self.events(times(from..batch.records.len()).map(|(meta, _)| meta.time), Some(from));
        self.conclude(batch.is_last);
        self.aside
    }

    fn conclude(&mut self, is_last: bool) {
        let is_idle = self.clock.publishers.is_idle() && self.clock.after_history.is_none();
        let by_wall_clock = is_idle.then(|| self.epoch.now - self.rules.lateness);
        if let Some(witnesses) = self.clock.witnesses.as_mut().filter(|all| all.is_empty())
            && let Some(reach) = is_last.then_some(Time::END).or(by_wall_clock)
        {
            witnesses.insert(None);
            self.doubt(reach);
        }
        self.advance();
        let Self { clock, progress, epoch, .. } = self;
        // Silence closes only what is waiting, so the events of later windows are still on time.
        if let Some(time) = by_wall_clock {
            progress.watermark = progress.watermark.max(time.min(epoch.was_pending_until));
        }
        // Once events bear the true time, a backlog for the windows before the start is only a part.
        if let [from, to] = &mut progress.unseen
            && self.corrects
            && *to > Time::START
            && clock.newest >= *to
        {
            *from = (*to - self.rules.lateness - self.rules.correct_for).min(*from);
        }
        progress.is_at_rest = is_idle && progress.watermark >= epoch.was_pending_until;
        progress.settled_until = if self.corrects { clock.settled_until } else { Time::END };
        progress.is_held_up = clock.is_held_up && self.corrects;
        if clock.is_held_up && !self.corrects {
            let reach = if is_last { Time::END } else { progress.watermark };
            progress.doubt_until = progress.doubt_until.max(reach);
        }
        let is_past = progress.watermark > progress.doubt_until;
        clock.witnesses.take_if(|witnesses| is_past && !witnesses.is_empty());
    }

    /// Judges consecutive events of one sender. `first` is the index of the first, if they are
    /// records.
    #[inline]
    fn events(&mut self, times: impl Iterator<Item = Time> + Clone, first: Option<usize>) {
        let is_history = self.clock.after_history.is_some();
        let horizon = if is_history { Time::END } else { self.epoch.now + self.clock.skew };
        let Some(earliest) = times.clone().find(|&time| time <= horizon) else {
            let records = times.zip(first.into_iter().flat_map(|first| first..));
            return records
                .for_each(|(time, at)| self.set_aside(at, time, self.progress.watermark));
        };
        self.witness(self.sender.map(|(publisher, _)| publisher), earliest);
        let lateness_us = crate::time::micros(self.rules.lateness);
        let others = self.clock.publishers.begin(self.sender);
        let cap =
            if is_history { Time::START } else { others.min(self.ceiling - self.rules.lateness) };
        let (mut reached, mut newest) = (Time::START, Time::START);
        let mut watermark = self.progress.watermark;
        for (offset, time) in times.enumerate() {
            if time > horizon || time < watermark && self.is_missed(time, reached) {
                first.inspect(|first| self.set_aside(first + offset, time, watermark));
            } else {
                newest = newest.max(time);
                reached = newest.shifted(-lateness_us).min(cap);
                watermark = watermark.max(reached);
            }
        }
        self.reach(reached);
        self.clock.newest = self.clock.newest.max(newest.min(self.epoch.now + self.clock.skew));
        self.clock.publishers.end(self.sender, newest.min(self.ceiling));
        self.advance();
    }

    #[cold]
    fn is_missed(&mut self, time: Time, reached: Time) -> bool {
        self.reach(reached);
        let settled_until = if self.corrects { self.clock.settled_until } else { Time::END };
        self.deadlines.is_missed(time, Progress { settled_until, ..*self.progress })
    }

    fn mark(&mut self, mark: Mark) {
        let publishers = &mut self.clock.publishers;
        match mark {
            Mark::From { publisher, journal } => return self.sender = Some((publisher, journal)),
            Mark::TakenAt(time) => return self.ceiling = time.min(self.epoch.now),
            Mark::Passed(time) => self.events(std::iter::once(time), None),
            Mark::Declared { time: Some(time), .. } if time > self.epoch.now + self.clock.skew => {
                let message = || format!("a watermark at {time} is in the future, and is ignored");
                self.epoch.tally(ReportKind::Warning, 1, message);
            }
            Mark::Declared { publisher, time, is_pipeline } => {
                if publishers.declare(publisher, time, is_pipeline) {
                    self.witness(Some(publisher), time.unwrap_or(Time::START));
                }
            }
            Mark::Gap => {
                self.doubt(self.clock.newest + self.rules.lateness);
                self.clock.witnesses = Some(BTreeSet::new());
            }
            Mark::Delayed { journal, is_delayed } => publishers.delay(journal, is_delayed),
            Mark::Connected(is_connected) => publishers.connect(is_connected),
            Mark::HeldUp(is_held_up) => self.clock.is_held_up = is_held_up,
            Mark::CaughtUp => {
                let watermark = self.clock.after_history.take();
                self.reach(watermark.unwrap_or(Time::START));
            }
            Mark::Began { .. } => {}
        }
        self.advance();
    }

    /// What a publisher lost in a gap is no later than its first time after it, plus the lateness.
    fn witness(&mut self, publisher: Option<PublisherId>, time: Time) {
        if let Some(witnesses) = &mut self.clock.witnesses
            && (witnesses.len() == MAX_WITNESSES || witnesses.insert(publisher))
        {
            self.doubt(time + self.rules.lateness);
        }
    }

    fn doubt(&mut self, until: Time) {
        self.progress.doubt_until = self.progress.doubt_until.max(until);
    }

    fn advance(&mut self) {
        let latest = if self.rules.is_live { self.epoch.now } else { Time::END };
        if let Some(watermark) = self.clock.publishers.watermark() {
            self.reach(watermark.min(latest));
        }
    }

    /// Moves the watermark as far as the publishers have come.
    fn reach(&mut self, watermark: Time) {
        if let Some(after_history) = &mut self.clock.after_history {
            *after_history = watermark.max(*after_history);
            return;
        }
        self.progress.watermark = self.progress.watermark.max(watermark);
        self.clock.settled_until = self.clock.settled_until.max(watermark - self.rules.correct_for);
    }

    #[cold]
    fn set_aside(&mut self, at: usize, time: Time, watermark: Time) {
        self.aside.push((at, watermark));
        if self.clock.is_held_up && time < watermark {
            // The windows that overlap its own must not be given again as whole.
            self.doubt(time);
        }
        let skew = self.clock.skew;
        self.epoch.tally(ReportKind::Late, 1, || match time < watermark {
            true => format!("an event at {time} came after the watermark {watermark}"),
            false => format!("an event at {time} is over {skew:?} in the future, and is set aside"),
        });
    }
}
