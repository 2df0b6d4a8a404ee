//! The events of one batch, sorted by the subscriptions that they match.

use std::ops::Range;

use bfsiena_model::varint;
use bfsiena_wire::Run;

use super::filters::{Key, User};

/// What each subscription gets of a batch, in three allocations however many they are.
#[derive(Default)]
pub struct Picks {
    /// Each with its part of `runs` and of `labels`.
    subscriptions: Vec<(Key, Range<usize>, Range<usize>)>,
    runs: Vec<Run>,
    labels: Vec<u8>,
}

/// What one subscription gets. The labels are the ids of its filters that each run matches.
#[derive(Clone, Copy)]
pub struct Pick<'a> {
    pub key: Key,
    pub runs: &'a [Run],
    pub labels: &'a [u8],
}

impl Picks {
    pub fn iter(&self) -> impl Iterator<Item = Pick<'_>> {
        self.subscriptions.iter().map(|(key, runs, labels)| Pick {
            key: *key,
            runs: &self.runs[runs.clone()],
            labels: &self.labels[labels.clone()],
        })
    }

    /// Whether any subscription gets the event of this number.
    pub fn contains(&self, number: u64) -> bool {
        self.iter().any(|Pick { runs, .. }| {
            let candidate = runs.get(runs.partition_point(|run| run.last() < number));
            candidate.is_some_and(|run| run.first <= number)
        })
    }
}

/// Makes [`Picks`]. It keeps its memory from one batch to the next.
#[derive(Default)]
pub struct Picker {
    /// By [`Key`]: one more than the subscription's place in `drafts`, or 0.
    places: Vec<u32>,
    drafts: Vec<Draft>,
    used: usize,
}

#[derive(Default)]
struct Draft {
    key: Key,
    runs: Vec<Run>,
    labels: Vec<u8>,
}

impl Picker {
    /// Runs come in order, each once for every use of a filter that it matches.
    #[inline]
    pub fn add(&mut self, run: &Run, user: User) {
        let Draft { runs, labels, .. } = self.draft(user.key());
        let is_new = runs.last().is_none_or(|last| last.last() < run.first);
        if !user.is_labelled {
            if is_new {
                Run { label: 0..0, ..run.clone() }.append_to(runs);
            }
            return;
        }
        let start = labels.len();
        varint::put(labels, user.label);
        match runs.last_mut().filter(|_| !is_new) {
            Some(last) => last.label.end = labels.len(),
            None => runs.push(Run { label: start..labels.len(), ..run.clone() }),
        }
    }

    pub fn finish(&mut self) -> Picks {
        let drafts = &mut self.drafts[..std::mem::take(&mut self.used)];
        let mut picks = Picks {
            subscriptions: Vec::with_capacity(drafts.len()),
            runs: Vec::with_capacity(drafts.iter().map(|draft| draft.runs.len()).sum()),
            labels: Vec::new(),
        };
        for Draft { key, runs, labels } in drafts {
            let own_runs = picks.runs.len()..picks.runs.len() + runs.len();
            let own_labels = picks.labels.len()..picks.labels.len() + labels.len();
            picks.subscriptions.push((*key, own_runs, own_labels));
            picks.runs.append(runs);
            picks.labels.append(labels);
            self.places[*key] = 0;
        }
        picks
    }

    #[inline]
    fn draft(&mut self, key: Key) -> &mut Draft {
        if self.places.len() <= key {
            self.places.resize(key + 1, 0);
        }
        if self.places[key] == 0 {
            if self.drafts.len() == self.used {
                self.drafts.push(Draft::default());
            }
            self.drafts[self.used].key = key;
            self.used += 1;
            self.places[key] = self.used as u32;
        }
        &mut self.drafts[self.places[key] as usize - 1]
    }
}
