//! Matching that nobody else waits for: of the filters that have been set apart, and of those for
//! which an event's fuel does not suffice. It goes in short steps, of which only the first needs
//! the indexes, so even one event that takes minutes delays no change of filters.

use std::sync::Arc;

use bfsiena_model::{EventRef, Filter};
use bfsiena_routing::Search;
use bfsiena_routing::matches::in_pieces;
use bfsiena_wire::{Excerpt, Run, Text};
use smallvec::SmallVec;

use super::budget::VERIFICATION_STEPS;
use super::filters::User;
use super::search::{Hits, Indexes, SPACE, go_on_if};

/// Few events are searched at once, since each may take its whole fuel.
const MAX_BATCH_LEN: usize = 4;
/// Parsing and evaluating a filter takes about this many steps for each byte of its text.
const STEPS_PER_FILTER_BYTE: u64 = 16;

/// The exact matching of the first events of a batch.
pub struct Inquiry {
    events: Excerpt,
    max_steps: u64,
    /// Until the search has been made.
    indexes: Option<Arc<Indexes>>,
    /// The last event that it covers, unless that is the last of the batch.
    stopped_at: Option<u64>,
    matches: Vec<(Run, User)>,
    doubts: Vec<Doubt>,
}

/// An event that may match a filter. It holds all that it takes to find out.
struct Doubt {
    event: Run,
    filter: Text,
    users: SmallVec<[User; 1]>,
}

impl Inquiry {
    pub(super) fn new(indexes: Arc<Indexes>, events: Excerpt) -> Self {
        let max_steps = indexes.allowance.max_job_steps;
        let indexes = Some(indexes);
        Self {
            events,
            max_steps,
            indexes,
            stopped_at: None,
            matches: Vec::new(),
            doubts: Vec::new(),
        }
    }

    /// Whether its next step reads the indexes.
    pub fn holds_indexes(&self) -> bool {
        self.indexes.is_some()
    }

    /// Does one job's work. If that ends it, this returns the hits and where they stop.
    pub fn step(&mut self) -> Option<(Hits, Option<u64>)> {
        match self.indexes.take() {
            Some(indexes) => self.search(&indexes),
            None => self.settle_doubts(),
        }
        if !self.doubts.is_empty() {
            return None;
        }
        self.matches.sort_by_key(|(event, _)| event.first);
        let picks = SPACE.with_borrow_mut(|space| {
            self.matches.iter().for_each(|(event, user)| space.picker.add(event, *user));
            space.picker.finish()
        });
        Some((Hits { picks, ..Hits::default() }, self.stopped_at))
    }

    fn search(&mut self, Indexes { own, allowance, .. }: &Indexes) {
        let Self { events, matches, doubts, .. } = self;
        let search = Search { fuel: allowance.fuel(), ..Search::WHOLE };
        let mut effort = 0;
        // With so many filters, each event may leave nearly all of them in doubt.
        let batch_len = if own.index().len() as u64 > search.fuel { 1 } else { MAX_BATCH_LEN };
        self.stopped_at = SPACE.with_borrow_mut(|space| {
            in_pieces(events.select(), batch_len, |runs, events| {
                let found = own.index().search(events, search, &mut space.scratch);
                for (at, event) in runs.iter().enumerate() {
                    let users = found.matches(at).iter().flat_map(|id| own.users(id.index()));
                    matches.extend(users.map(|&user| (event.clone(), user)));
                }
                doubts.extend(found.doubts().iter().map(|&(at, id)| Doubt {
                    event: runs[at as usize].clone(),
                    filter: own.text(id).clone(),
                    users: own.users(id.index()).into(),
                }));
                effort += found.effort();
                let steps = effort * VERIFICATION_STEPS + matches.len() as u64;
                go_on_if(doubts.is_empty() && steps < allowance.max_job_steps)
            })
        });
    }

    fn settle_doubts(&mut self) {
        let mut steps = 0;
        while steps < self.max_steps
            && let Some(Doubt { event, filter, users }) = self.doubts.pop()
        {
            let record = &self.events.records[event.bytes.clone()];
            steps += filter.len() as u64 * STEPS_PER_FILTER_BYTE;
            steps += Search::weight(record) * VERIFICATION_STEPS;
            let filter = Filter::parse(&filter).expect("it was parsed before it was indexed");
            if filter.matches_ref(EventRef::new(record, Some(&self.events.source.origin))) {
                self.matches.extend(users.into_iter().map(|user| (event.clone(), user)));
            }
        }
    }
}
