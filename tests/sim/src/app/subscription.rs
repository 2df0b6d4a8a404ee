//! An application's subscriptions, each with all that it has yielded.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_client::session::{Membership, Reader, Session};
use bfsiena_client::{Filter, GapCause, Message, Notice, Received};
use bfsiena_wire::{Subscribe, SubscriptionId};

use super::App;
use super::publishing::identify;
use super::snapshot::Snapshot;
use super::work::Work;

/// The name of the one durable subscription of a run.
pub const DURABLE: &str = "jobs";

pub struct Subscription {
    pub id: SubscriptionId,
    pub settings: Subscribe,
    pub role: Role,
    /// Every set of filters that it has had, oldest first.
    pub versions: Vec<Version>,
    pub seen: Vec<Seen>,
    /// For each of those: from the earliest time whose access rules can have let it through, to
    /// when it was read.
    pub seen_in: Vec<Range<Duration>>,
    /// The runs of brokers that it has surely been in touch with while they had publishers,
    /// and since when.
    pub knows: BTreeMap<u64, Duration>,
    /// The wire on which it was last in touch with each of those.
    pub met_on: BTreeMap<u64, usize>,
    /// The journals that it has been told are delayed, and the brokers that it has been told are
    /// out of reach.
    pub delayed: BTreeSet<u64>,
    pub unreachable: BTreeSet<String>,
    /// From its opening to the last time that it was seen to be open and not leaving.
    pub life: Range<Duration>,
    /// When it last had nothing to read.
    pub caught_up_at: Duration,
    pub paused_until: Duration,
    /// It has asked to end before the run does.
    pub is_leaving: bool,
    pub is_dropped: bool,
    pub has_ended: bool,
    pub work: Work,
    pub snapshot: Snapshot,
    has_lost_a_round: bool,
    /// The start of the range in `seen_in` for whatever it reads next.
    judged_at: Duration,
    reader: Reader,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Plain,
    /// In the group of its run.
    Member,
    /// In the durable subscription of its run.
    Worker {
        max_failures: Option<u32>,
    },
    /// It takes the dead letters of that.
    DeadLetters,
    /// It begins with a snapshot.
    View,
}

pub struct Version {
    pub filters: Vec<(u64, Filter)>,
    round: u64,
    pub ready_at: Option<Duration>,
    /// Whether every broker had answered by then.
    pub was_answered: bool,
}

#[derive(Debug)]
pub enum Seen {
    Event {
        publisher: usize,
        number: usize,
        filters: Vec<u64>,
        is_redelivered: bool,
        has_entered: bool,
    },
    Watermark {
        publisher: usize,
        number: usize,
    },
    Notice(Notice),
}

impl App {
    pub fn subscribe(
        &mut self,
        settings: Subscribe,
        filters: &[String],
        deadline: Duration,
        role: Role,
    ) -> usize {
        let group = match role {
            Role::Member => Some(Membership::new("group", false)),
            Role::Worker { max_failures } => {
                Some(Membership::new(DURABLE, false).durable(max_failures, self.terms))
            }
            Role::Plain | Role::DeadLetters | Role::View => None,
        };
        let settings = Subscribe { snapshot: role == Role::View, ..settings };
        let (id, reader) = self.session.subscribe(settings.clone(), group, deadline);
        self.subscriptions.push(Subscription {
            id,
            settings,
            role,
            versions: Vec::new(),
            seen: Vec::new(),
            seen_in: Vec::new(),
            knows: BTreeMap::new(),
            met_on: BTreeMap::new(),
            delayed: BTreeSet::new(),
            unreachable: BTreeSet::new(),
            life: self.now..self.now,
            caught_up_at: Duration::ZERO,
            paused_until: Duration::ZERO,
            is_leaving: false,
            is_dropped: false,
            has_ended: false,
            work: Work::default(),
            snapshot: Snapshot::default(),
            has_lost_a_round: false,
            judged_at: self.now,
            reader,
        });
        self.change(self.subscriptions.len() - 1, filters);
        self.subscriptions.len() - 1
    }

    /// Subscribes to one filter with the default settings.
    pub fn subscribe_to(&mut self, filter: &str) -> usize {
        self.subscribe(Subscribe::default(), &[filter.into()], Duration::from_secs(5), Role::Plain)
    }

    /// Gives a subscription these filters, with their indexes as ids.
    pub fn change(&mut self, subscription: usize, filters: &[String]) {
        let this = &mut self.subscriptions[subscription];
        let before = this.versions.last().map_or(0, |version| version.filters.len());
        let ids = 0..before.max(filters.len());
        let changes = ids.map(|id| (id as u64, filters.get(id).map(|text| text.as_str().into())));
        let round = self.session.change(this.id, changes.collect()).unwrap();
        let filters = (0..).zip(filters.iter().map(|text| text.parse().unwrap())).collect();
        this.versions.push(Version { filters, round, ready_at: None, was_answered: false });
    }

    /// Drains a subscription before the run ends.
    pub fn leave(&mut self, subscription: usize) {
        self.subscriptions[subscription].is_leaving = true;
        self.session.drain(self.subscriptions[subscription].id);
    }

    pub fn unsubscribe(&mut self, subscription: usize) {
        self.subscriptions[subscription].drop_from(&mut self.session);
    }

    pub(super) fn note_rounds(&mut self, now: Duration) {
        for subscription in self.subscriptions.iter_mut().filter(|s| !s.is_dropped) {
            for version in subscription.versions.iter_mut().filter(|v| v.ready_at.is_none()) {
                match self.session.poll_ready(subscription.id, version.round, Waker::noop()) {
                    Poll::Ready(Ok(ready)) => {
                        version.ready_at = Some(now);
                        version.was_answered = ready.unanswered.is_empty();
                    }
                    Poll::Ready(Err(_)) => subscription.has_lost_a_round = true,
                    Poll::Pending => {}
                }
            }
        }
    }
}

impl Subscription {
    pub fn is_open(&self) -> bool {
        !self.is_dropped && !self.has_ended
    }

    pub fn is_ready(&self) -> bool {
        self.versions.last().is_some_and(|version| version.ready_at.is_some())
    }

    pub fn is_worker(&self) -> bool {
        matches!(self.role, Role::Worker { .. })
    }

    pub fn gaps(&self) -> usize {
        self.seen.iter().filter(|seen| seen.gap().is_some()).count()
    }

    pub fn events(&self) -> usize {
        self.seen.iter().filter_map(Seen::event).count()
    }

    /// Reads up to `limit` items unless it is paused, and adds the requests among them to a list.
    /// What arrives from `now` on has been judged by the rules of `judged_at` or later.
    pub(super) fn read(
        &mut self,
        session: &mut Session,
        (now, judged_at): (Duration, Duration),
        limit: usize,
        requests: &mut Vec<Message>,
    ) {
        if !self.is_leaving {
            self.life.end = now;
        }
        if self.role == Role::View && self.snapshot.view.is_none() {
            return self.fetch_snapshot(session, now);
        } else if now < self.paused_until {
            return;
        }
        for _ in 0..limit {
            let Some(received) = self.next(session) else {
                self.caught_up_at = now;
                self.judged_at = self.judged_at.max(judged_at);
                return;
            };
            let seen = match received {
                Received::Event(message) => self.take_event(message, requests),
                Received::Notice(notice) => self.take_notice(notice),
                other => panic!("the simulator does not know {other:?}"),
            };
            self.seen.push(seen);
            self.seen_in.push(self.judged_at..now);
        }
    }

    fn fetch_snapshot(&mut self, session: &mut Session, now: Duration) {
        let (_, filter) = &self.versions[0].filters[0];
        if self.has_lost_a_round
            || self.is_ready() && self.snapshot.fetch(session, filter, now).is_err()
        {
            self.drop_from(session);
        }
    }

    fn drop_from(&mut self, session: &mut Session) {
        self.is_dropped = true;
        session.unsubscribe(self.id);
    }

    fn next(&mut self, session: &mut Session) -> Option<Received> {
        if let Some(item) = self.snapshot.view.as_mut().and_then(|view| view.opening.pop_front()) {
            return Some(item);
        }
        loop {
            if let Some(message) = self.reader.next_message() {
                let Some(view) = &mut self.snapshot.view else {
                    return Some(Received::Event(message));
                };
                match view.take(message, self.reader.provenance()) {
                    None => continue,
                    item => return item,
                }
            }
            let Poll::Ready(item) = session.poll_item(self.id, None) else { return None };
            self.has_ended = item.is_none();
            if let Some(notice) = self.reader.begin(item?) {
                return Some(Received::Notice(notice));
            }
        }
    }

    fn take_event(&mut self, message: Message, requests: &mut Vec<Message>) -> Seen {
        let (publisher, number) = identify(&message);
        let seen = Seen::Event {
            publisher,
            number,
            filters: message.filters().into(),
            is_redelivered: message.is_redelivered(),
            has_entered: message.has_entered(),
        };
        if self.is_worker() {
            self.work.held.push((publisher, number));
        }
        requests.extend(message.is_request().then_some(message));
        seen
    }

    fn take_notice(&mut self, notice: Notice) -> Seen {
        match &notice {
            Notice::Watermark(watermark) => {
                let [publisher, number] = [0, 1].map(|at| watermark.via[at].parse().unwrap());
                return Seen::Watermark { publisher, number };
            }
            Notice::Delayed { journal, is_delayed: true } => _ = self.delayed.insert(*journal),
            Notice::Delayed { journal, .. } => _ = self.delayed.remove(journal),
            Notice::Unreachable { broker, .. } => _ = self.unreachable.insert(broker.clone()),
            Notice::Reachable { broker, .. } => _ = self.unreachable.remove(broker),
            _ => {}
        }
        Seen::Notice(notice)
    }
}

impl Seen {
    /// The publisher and the number, if it is an event.
    pub fn event(&self) -> Option<(usize, usize)> {
        match *self {
            Self::Event { publisher, number, .. } => Some((publisher, number)),
            _ => None,
        }
    }

    pub fn gap(&self) -> Option<GapCause> {
        if let Self::Notice(Notice::Gap(gap)) = self { Some(gap.cause) } else { None }
    }
}
