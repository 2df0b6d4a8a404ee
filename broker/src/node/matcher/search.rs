//! The costly part of handling a batch. It only reads the indexes, and runs under no lock.

use std::cell::RefCell;
use std::ops::ControlFlow;

use bfsiena_model::EventRef;
use bfsiena_routing::matches::{Matches, in_pieces};
use bfsiena_routing::router::{HERE, Labelling, Router, Slot, Workspace};
use bfsiena_routing::{Scratch, Search};
use bfsiena_wire::{MAX_FRAME_BYTES, Run, Selection, Stamps};

use super::budget::Effort;
use super::filters::{Filters, Key, SoleUser};
use super::picks::{Picker, Picks};
use crate::Allowance;

/// The users of so many matches are looked up together, which lets their cache misses overlap.
const PICKED_AT_ONCE: usize = 256;

/// An event that someone asks about may take the fuel of so many that are published.
const AFFORDABLE_EVENTS: u64 = 16;

/// Everything that matching reads.
pub struct Indexes {
    /// The filters of other homes.
    pub router: Router,
    /// The filters of this one.
    pub own: Filters,
    /// Whether the tree has a second link, to which a batch could be passed on.
    pub is_transit: bool,
    pub(super) allowance: Allowance,
}

/// What has to be found out about a batch.
#[derive(Clone, Copy)]
pub enum Question {
    /// It is a publisher's: which homes and subscriptions want it, and with what stamps?
    AtEdge,
    /// It is live and has these stamps: which homes and subscriptions want it?
    InTransit(Stamps),
    /// It goes no further: which subscriptions want it?
    AtHome,
}

/// Where the events of a batch go from here.
#[derive(Default)]
pub struct Verdict {
    /// At the edge, its labels are the events' stamps.
    pub homes: Matches,
    /// Whether `homes` was found by matching in transit, and not from stamps.
    pub by_content: bool,
    pub hits: Hits,
    /// The number of events whose content was looked at.
    pub events_matched: u64,
}

/// What a batch has for this home's subscriptions.
#[derive(Default)]
pub struct Hits {
    pub picks: Picks,
    /// The subscriptions that may match more than their picks, since an event's fuel ran out.
    pub doubtful: Vec<Key>,
    /// The filters that have been set apart were not tried, so their subscriptions may as well.
    pub lacks_apart: bool,
}

/// A verdict, how far it goes, and what it took.
#[derive(Default)]
pub struct Outcome {
    pub verdict: Verdict,
    /// The last event that it covers, unless that is the last of the batch.
    pub stopped_at: Option<u64>,
    pub own_effort: Effort,
    pub router_effort: Effort,
}

impl Verdict {
    /// Whether any subscription may want the event of this number. One that is out of reach counts,
    /// since it gets the event when it returns.
    pub fn is_wanted(&self, number: u64) -> bool {
        !self.homes.targets_of(number).is_empty()
            || self.hits.lacks_apart
            || !self.hits.doubtful.is_empty()
            || self.hits.picks.contains(number)
    }
}

/// The working memory of one thread.
#[derive(Default)]
pub(super) struct Space {
    router: Workspace,
    pub scratch: Scratch,
    /// The matches of own filters that are in no pick yet.
    unpicked: Matches,
    sole_users: Vec<SoleUser>,
    pub picker: Picker,
}

thread_local! {
    pub(super) static SPACE: RefCell<Space> = RefCell::default();
}

impl Indexes {
    /// Answers a question for as many of the events as one job's steps suffice for.
    pub fn answer(&self, question: Question, events: Selection<'_>) -> Outcome {
        SPACE.with_borrow_mut(|space| match question {
            Question::AtEdge => {
                let mut outcome = self.search(events, Some(Labelling::Stamp), space);
                outcome.verdict.homes.limit_labels(MAX_FRAME_BYTES / 4);
                outcome
            }
            Question::InTransit(stamps) => self.pass_on(events, stamps, space),
            Question::AtHome => self.search(events, None, space),
        })
    }

    /// The events that one home's table may want. Once `effort` is that of a job, they all count.
    pub fn wanted_by(&self, home: Slot, events: Selection<'_>, effort: &mut Effort) -> Vec<Run> {
        if effort.spent_steps >= self.allowance.max_job_steps {
            return events.runs.to_vec();
        }
        let mut homes = Matches::default();
        let stopped_at = SPACE.with_borrow_mut(|Space { router: space, .. }| {
            in_pieces(events, self.router.batch_len(), |runs, events| {
                let found = self.router.find_homes(
                    (runs, events),
                    Labelling::Keep,
                    self.allowance.fuel(),
                    space,
                    &mut homes,
                );
                effort.add(&self.allowance, events, found);
                go_on_if(effort.spent_steps < self.allowance.max_job_steps)
            })
        });
        let wanted = homes.iter().filter(|(_, homes)| homes.contains(&home));
        let rest = events.runs.iter().filter_map(|run| run.after(stopped_at?, events.records));
        wanted.map(|(run, _)| run.clone()).chain(rest).collect()
    }

    /// Whether an event can be matched against every filter in the time of a few jobs.
    pub fn can_afford(&self, event: EventRef<'_>) -> bool {
        let fuel = self.allowance.fuel().saturating_mul(AFFORDABLE_EVENTS);
        SPACE.with_borrow_mut(|Space { router, scratch, .. }| {
            let own = self.own.index().search(&[event], Search { fuel, ..Search::WHOLE }, scratch);
            let run = Run { first: 1, count: 1, bytes: 0..event.record().len(), label: 0..0 };
            let homes = &mut Matches::default();
            let others =
                self.router.find_homes((&[run], &[event]), Labelling::Keep, fuel, router, homes);
            own.doubts().is_empty() && others.doubts().is_empty()
        })
    }

    fn pass_on(&self, events: Selection<'_>, stamps: Stamps, space: &mut Space) -> Outcome {
        let mut homes = Matches::default();
        if !self.router.read_stamps(events, stamps, &mut space.router, &mut homes) {
            let mut outcome =
                self.search(events, self.is_transit.then_some(Labelling::Keep), space);
            outcome.verdict.by_content = true;
            return outcome;
        }
        let here = homes.iter().filter(|(_, homes)| homes.contains(&HERE));
        let here = here.filter(|_| !self.own.index().is_empty());
        let wanted_here: Vec<Run> = here.map(|(run, _)| run.clone()).collect();
        let mut outcome = self.search(events.with(&wanted_here, events.labels), None, space);
        if let Some(number) = outcome.stopped_at {
            homes.truncate(number, events.records);
        }
        outcome.verdict.homes = homes;
        outcome
    }

    /// Matches the events against the home's own filters, and against the others' if `labelling`
    /// says what to do with their labels.
    fn search(
        &self,
        all: Selection<'_>,
        labelling: Option<Labelling>,
        space: &mut Space,
    ) -> Outcome {
        let mut outcome = Outcome::default();
        let Outcome { verdict, stopped_at, own_effort, router_effort } = &mut outcome;
        verdict.events_matched = all.count_events();
        let labelling = labelling.filter(|_| self.router.filter_count() > 0);
        let has_own = self.own.index().has_shared();
        verdict.hits.lacks_apart = self.own.index().has_apart() && !all.runs.is_empty();
        if all.runs.is_empty() || !has_own && labelling.is_none() {
            return outcome;
        }
        let mut picked_steps = 0;
        let batch_len = self.router.batch_len().min(self.own.index().batch_len());
        *stopped_at = in_pieces(all, batch_len, |runs, events| {
            if let Some(labelling) = labelling {
                let homes = &mut verdict.homes;
                let found = self.router.find_homes(
                    (runs, events),
                    labelling,
                    self.allowance.fuel(),
                    &mut space.router,
                    homes,
                );
                router_effort.add(&self.allowance, events, found);
            }
            if has_own {
                self.search_own((runs, events), &mut verdict.hits, own_effort, space);
                if space.unpicked.targets().len() >= PICKED_AT_ONCE {
                    picked_steps += self.pick(space);
                }
            }
            go_on_if(
                own_effort.spent_steps + router_effort.spent_steps + picked_steps
                    < self.allowance.max_job_steps,
            )
        });
        self.pick(space);
        verdict.hits.picks = space.picker.finish();
        verdict.hits.doubtful.sort_unstable();
        verdict.hits.doubtful.dedup();
        if let Some(number) = *stopped_at {
            let rest = all.runs.iter().filter_map(|run| run.after(number, all.records));
            let rest: u64 = rest.map(|run| u64::from(run.count)).sum();
            verdict.events_matched = verdict.events_matched.saturating_sub(rest);
        }
        outcome
    }

    #[inline]
    fn search_own(
        &self,
        (runs, events): (&[Run], &[EventRef<'_>]),
        hits: &mut Hits,
        effort: &mut Effort,
        space: &mut Space,
    ) {
        let search = Search { with_apart: false, fuel: self.allowance.fuel(), ..Search::WHOLE };
        let found = self.own.index().search(events, search, &mut space.scratch);
        effort.add(&self.allowance, events, found);
        for (at, run) in runs.iter().enumerate() {
            let filters = found.matches(at).iter().map(|filter| filter.index() as u32);
            space.unpicked.push(Run { label: 0..0, ..run.clone() }, filters);
        }
        let users = found.doubts().iter().flat_map(|(_, filter)| self.own.users(filter.index()));
        hits.doubtful.extend(users.map(|user| user.key()));
    }

    /// Gives the matches so far to their filters' users, and returns the steps of that.
    fn pick(&self, Space { unpicked, sole_users, picker, .. }: &mut Space) -> u64 {
        // This pass does nothing that depends on what it loads, so the loads overlap.
        let filters = unpicked.targets();
        sole_users.clear();
        sole_users.extend(filters.iter().map(|&filter| self.own.sole_user(filter as usize)));
        let mut steps = 0;
        for (run, places) in unpicked.runs() {
            for at in places.clone() {
                if let Some(user) = sole_users[at].get() {
                    picker.add(run, user);
                    steps += 1;
                    continue;
                }
                let users = self.own.users(filters[at] as usize);
                users.iter().for_each(|&user| picker.add(run, user));
                steps += users.len() as u64;
            }
        }
        unpicked.clear();
        steps
    }
}

pub(super) fn go_on_if(condition: bool) -> ControlFlow<()> {
    if condition { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}
