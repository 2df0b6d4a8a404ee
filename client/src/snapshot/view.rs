//! Which event stands for each key inside the filter, and so what enters and what leaves.

use std::collections::{HashMap, VecDeque};

use bfsiena_model::{Event, Filter};
use bfsiena_wire::{Companion, Departure, GapCause, Identity, JournalId, Row, Rule};
use smallvec::SmallVec;

use super::share::Share;
use crate::{Gap, LeftReason, Message, Notice, Received};

/// A snapshot, kept up to date by its subscription's live events.
pub struct View {
    filter: Filter,
    /// Those of all edges.
    rules: Vec<Rule>,
    journals: HashMap<JournalId, Progress>,
    held: HashMap<u128, Held>,
    /// What comes before the live events: the rows, any gaps, and the end.
    pub opening: VecDeque<Received>,
    has_told_overflow: bool,
}

/// Where a live event comes from.
#[derive(Clone, Copy, Default)]
pub struct Provenance {
    /// Its number in the journal, and its publisher's number for it.
    pub(crate) position: u64,
    pub(crate) number: u64,
    pub(crate) is_companion: bool,
}

#[derive(Default)]
struct Progress {
    /// The rank of its edge's name, if it had one at the time of the snapshot.
    edge: Option<usize>,
    /// The cut, or the last live event beyond it.
    reached: u64,
}

#[derive(Clone, Copy)]
struct Held {
    identity: Identity,
    time_us: u64,
    journal: JournalId,
    edge: Option<usize>,
}

impl Held {
    /// A publisher's order counts first, then a journal's, then `$time`, then the edges' names.
    fn follows(&self, other: &Self) -> bool {
        if self.identity.publisher == other.identity.publisher {
            return self.identity.number > other.identity.number;
        }
        self.journal == other.journal
            || self.edge.is_some() && self.edge == other.edge
            || (self.time_us, self.edge) >= (other.time_us, other.edge)
    }
}

impl View {
    /// Joins the shares of the named brokers, of which some may not have answered. `None` means
    /// that no broker has a rule.
    pub fn assemble(
        filter: Filter,
        mut answers: Vec<(Option<Share>, String)>,
        unreachable: Vec<String>,
    ) -> Option<Self> {
        if answers.iter().all(|(share, _)| share.as_ref().is_some_and(|s| s.rules.is_empty())) {
            return None;
        }
        answers.extend(unreachable.into_iter().map(|broker| (None, broker)));
        answers.sort_by(|a, b| a.1.cmp(&b.1));
        let gaps = answers.iter().filter_map(|(share, broker)| {
            let cause = share.as_ref().map_or(Some(GapCause::Unanswered), |share| share.loss)?;
            Some(Gap { cause, broker: Some(broker.clone()), missed: None })
        });
        let gaps = gaps.collect();
        Some(Self::new(filter, answers.into_iter().filter_map(|(share, _)| share).collect(), gaps))
    }

    /// `shares` are in the order of their brokers' names.
    fn new(filter: Filter, shares: Vec<Share>, gaps: Vec<Gap>) -> Self {
        let (rules, journals, held, opening) = Default::default();
        let mut view = Self { filter, rules, journals, held, opening, has_told_overflow: false };
        for rule in shares.iter().flat_map(|share| &share.rules) {
            if view.rules.iter().all(|known| known.texts != rule.texts) {
                view.rules.push(rule.clone());
            }
        }
        let mut latest = HashMap::new();
        for (edge, Share { cut, rows, .. }) in shares.into_iter().enumerate() {
            let Some(&(journal, _)) = cut.last() else { continue };
            let progress = |(id, reached)| (id, Progress { edge: Some(edge), reached });
            view.journals.extend(cut.into_iter().map(progress));
            for row in rows {
                if let Some((key, _)) = Rule::key_of(&view.rules, row.view())
                    && view.hold(key, journal, row.identity(), row.origin.time_us).is_some()
                {
                    latest.insert(key, (journal, row));
                }
            }
        }
        let mut rows: Vec<_> = latest.into_values().collect();
        rows.sort_unstable_by_key(|(journal, row)| (row.origin.time_us, *journal, row.position));
        let end = Notice::SnapshotEnd { events: rows.len() as u64 };
        let rows = rows.iter().map(|(journal, row)| message(*journal, row).entering(true));
        view.opening.extend(rows.map(Received::Event));
        view.opening.extend(gaps.into_iter().map(Notice::Gap).chain([end]).map(Received::Notice));
        view
    }

    /// What a live event means to the application, if anything.
    pub fn take(&mut self, message: Message, from: Provenance) -> Option<Received> {
        let journal = JournalId(message.journal());
        let reached = &mut self.journals.entry(journal).or_default().reached;
        if from.position <= *reached {
            return None;
        }
        *reached = from.position;
        let Some((key, _)) = Rule::key_of(&self.rules, message.view()) else {
            return (!from.is_companion).then_some(Received::Event(message));
        };
        if from.is_companion {
            return self.take_companion(key, journal, &message);
        }
        let origin = message.view().origin()?;
        let identity = Identity { publisher: origin.publisher, number: from.number };
        let has_entered = self.hold(key, journal, identity, origin.time_us)?;
        if !message.is_deletion() {
            return Some(Received::Event(message.entering(has_entered)));
        }
        let left = self.leave(key, &message, LeftReason::Deleted, Some(Event::clone(&message)));
        left.filter(|_| !has_entered)
    }

    /// A companion comes behind its cause. So an update that matches has already taken the old
    /// event's place, unless it is from another edge or fell into a gap.
    fn take_companion(&mut self, key: u128, journal: JournalId, old: &Event) -> Option<Received> {
        let companion = Companion::read(old.view())?;
        self.held.get(&key).filter(|held| held.identity == companion.old)?;
        if let Some((theirs, row)) = &companion.update {
            let is_inside = self.filter.matches_ref(row.view()) && !row.view().is_deletion();
            let is_coming = self.journals.get(theirs).is_none_or(|j| j.reached < row.position);
            // The former is a copy, from a publisher that has moved to that edge.
            if companion.old.covers(row.identity()) || is_inside && is_coming {
                return None;
            } else if is_inside && *theirs == journal {
                self.hold(key, journal, row.identity(), row.origin.time_us)?;
                return Some(Received::Event(message(journal, row)));
            }
        }
        let reason = match companion.reason {
            Departure::Updated => LeftReason::Updated,
            Departure::Deleted => LeftReason::Deleted,
            Departure::Expired => LeftReason::Expired,
            Departure::NotKept => {
                self.held.remove(&key);
                let gap = Gap { cause: GapCause::NotKept, broker: None, missed: None };
                let is_news = !std::mem::replace(&mut self.has_told_overflow, true);
                return is_news.then_some(Received::Notice(Notice::Gap(gap)));
            }
        };
        self.leave(key, old, reason, companion.update.map(|(_, row)| row.event()))
    }

    /// Lets an event stand for its key and says whether the key is new, unless a later one does.
    fn hold(
        &mut self,
        key: u128,
        journal: JournalId,
        identity: Identity,
        time_us: u64,
    ) -> Option<bool> {
        let edge = self.journals.get(&journal).and_then(|progress| progress.edge);
        let new = Held { identity, time_us, journal, edge };
        let is_latest = self.held.get(&key).is_none_or(|old| new.follows(old));
        is_latest.then(|| self.held.insert(key, new).is_none())
    }

    fn leave(
        &mut self,
        key: u128,
        keyed: &Event,
        reason: LeftReason,
        update: Option<Event>,
    ) -> Option<Received> {
        self.held.remove(&key);
        let key = Rule::key_of(&self.rules, keyed.view())?.1.to_string();
        Some(Received::Notice(Notice::Left { key, reason, update }))
    }
}

fn message(journal: JournalId, row: &Row) -> Message {
    Message::new(row.event(), SmallVec::new(), (journal, 0), 1)
}
