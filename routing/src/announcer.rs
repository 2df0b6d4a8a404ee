//! Decides which of a home's filters it announces: those that no announced one covers.

use std::collections::VecDeque;

use bfsiena_wire::{Delta, Entry, Text};

use crate::table::PART_WEIGHT;
use crate::{FilterId, Index, Normal};

/// A home's own filters, and the changes to its table that have not been made a version yet.
#[derive(Default)]
pub struct Announcer {
    index: Index,
    /// By [`FilterId`].
    filters: Vec<Own>,
    /// Filters that have lost their last user. They stay until those that they hide are settled.
    leaving: VecDeque<FilterId>,
    text_bytes: usize,
    next_entry: u64,
    draft: Delta,
    draft_weight: usize,
}

#[derive(Default)]
struct Own {
    text: Text,
    users: u32,
    is_leaving: bool,
    standing: Standing,
}

#[derive(Default)]
enum Standing {
    #[default]
    Vacant,
    Announced {
        entry: u64,
        hides: Vec<FilterId>,
    },
    Hidden {
        by: FilterId,
        /// Its place in the `hides` of `by`.
        at: usize,
    },
}

impl Announcer {
    /// All the home's filters, announced or not.
    pub fn index(&self) -> &Index {
        &self.index
    }

    /// The length of all distinct filters together.
    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    /// The text of a filter in the index.
    pub fn text(&self, id: FilterId) -> &Text {
        &self.filters[id.index()].text
    }

    /// See [`Index::set_apart`].
    pub fn set_apart(&mut self, id: FilterId) -> bool {
        self.index.set_apart(id)
    }

    /// Adds a user of a filter.
    pub fn add(&mut self, text: &Text, normal: Normal) -> FilterId {
        let id = self.index.insert_normal(normal);
        if self.filters.len() <= id.index() {
            self.filters.resize_with(id.index() + 1, Own::default);
        }
        let own = &mut self.filters[id.index()];
        own.users += 1;
        if matches!(own.standing, Standing::Vacant) {
            own.text = text.clone();
            self.text_bytes += text.len();
            self.settle(id);
        } else {
            // The index holds one reference however many users there are.
            self.index.remove(id);
        }
        id
    }

    /// Removes a user of a filter. The filter itself goes in a later [`sweep`](Self::sweep).
    pub fn release(&mut self, id: FilterId) {
        let own = &mut self.filters[id.index()];
        own.users -= 1;
        if own.users == 0 && !std::mem::replace(&mut own.is_leaving, true) {
            self.leaving.push_back(id);
        }
    }

    /// Whether [`sweep`](Self::sweep) has anything to do.
    pub fn needs_sweep(&self) -> bool {
        !self.leaving.is_empty()
    }

    /// Does a slice of the work of removing unused filters, announcing first those that they hid.
    pub fn sweep(&mut self) {
        for _ in 0..256 {
            let Some(&id) = self.leaving.front().filter(|_| self.draft_weight < PART_WEIGHT) else {
                return;
            };
            let own = &mut self.filters[id.index()];
            if own.users > 0 {
                own.is_leaving = false;
            } else if let Standing::Announced { hides, .. } = &mut own.standing
                && let Some(hidden) = hides.pop()
            {
                self.settle(hidden);
                continue;
            } else {
                self.remove(id);
            }
            self.leaving.pop_front();
        }
    }

    /// Adds an entry to the table, and returns its id.
    pub fn declare(&mut self, entry: Entry) -> u64 {
        self.next_entry += 1;
        self.draft_weight += entry.weight();
        self.draft.added.push((self.next_entry, entry));
        self.next_entry
    }

    /// Removes an entry from the table.
    pub fn withdraw(&mut self, entry: u64) {
        self.draft.removed.push(entry);
    }

    /// Whether the changes so far should go out now. A few removals can wait for company: all
    /// that they cost meanwhile is some events sent in vain.
    pub fn is_urgent(&self) -> bool {
        !self.draft.added.is_empty() || self.draft.removed.len() >= 256
    }

    /// Makes the changes so far a delta. There is none if nothing changed and nobody waits.
    pub fn cut(&mut self, acknowledge: bool) -> Option<Delta> {
        if !acknowledge && self.draft.added.is_empty() && self.draft.removed.is_empty() {
            return None;
        }
        let version = self.draft.version + 1;
        let draft = std::mem::replace(&mut self.draft, Delta { version, ..Delta::default() });
        self.draft_weight = 0;
        Some(Delta { version, acknowledge, ..draft })
    }

    /// Hides a filter under one that is here to stay, or else announces it.
    fn settle(&mut self, id: FilterId) {
        let cover = self.index.find_cover(id, |other| {
            let other = &self.filters[other.index()];
            other.users > 0 && matches!(other.standing, Standing::Announced { .. })
        });
        self.filters[id.index()].standing = if let Some(by) = cover
            && let Standing::Announced { hides, .. } = &mut self.filters[by.index()].standing
        {
            hides.push(id);
            Standing::Hidden { by, at: hides.len() - 1 }
        } else {
            let entry = self.declare(Entry::Filter(self.filters[id.index()].text.clone()));
            Standing::Announced { entry, hides: Vec::new() }
        };
    }

    fn remove(&mut self, id: FilterId) {
        let own = std::mem::take(&mut self.filters[id.index()]);
        self.text_bytes -= own.text.len();
        match own.standing {
            Standing::Announced { entry, .. } => self.withdraw(entry),
            Standing::Hidden { by, at } => {
                if let Standing::Announced { hides, .. } = &mut self.filters[by.index()].standing {
                    hides.swap_remove(at);
                    if let Some(&moved) = hides.get(at) {
                        self.filters[moved.index()].standing = Standing::Hidden { by, at };
                    }
                }
            }
            Standing::Vacant => {}
        }
        self.index.remove(id);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use bfsiena_model::Filter;

    use super::*;

    /// A home whose filters are all `x > bound`, and the bounds that the network has been told.
    #[derive(Default)]
    struct Home {
        announcer: Announcer,
        told: BTreeMap<u64, u32>,
    }

    impl Home {
        fn add(&mut self, bound: u32) -> FilterId {
            let text = Text::from(format!("x > {bound}"));
            self.announcer.add(&text, Normal::new(&Filter::parse(&text).unwrap()))
        }

        fn step(&mut self) -> Vec<u32> {
            self.announcer.sweep();
            let delta = self.announcer.cut(true).unwrap();
            for (id, entry) in delta.added {
                let Entry::Filter(text) = entry else { panic!("{entry:?}") };
                self.told.insert(id, text[4..].parse().unwrap());
            }
            delta.removed.iter().for_each(|id| assert!(self.told.remove(id).is_some()));
            self.told.values().copied().collect()
        }
    }

    #[test]
    fn a_cover_hides_later_filters_and_hands_over_when_it_leaves() {
        let mut home = Home::default();
        home.add(9);
        let cover = home.add(0);
        home.add(5);
        assert_eq!(home.step(), [9, 0]);
        home.announcer.release(cover);
        assert_eq!(home.step(), [9, 5]);
    }

    #[test]
    fn every_version_covers_every_filter_in_use() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut home, mut used) = (Home::default(), Vec::new());
            for _ in 0..40 {
                used.extend((0..rng.u32(..300)).map(|_| rng.u32(..900)).map(|b| (b, home.add(b))));
                for (_, id) in used.extract_if(.., |_| rng.u8(..3) == 0) {
                    home.announcer.release(id);
                }
                let widest = home.step().into_iter().min().unwrap_or(u32::MAX);
                assert!(used.iter().all(|&(bound, _)| widest <= bound), "seed {seed}");
            }
            used.into_iter().for_each(|(_, id)| home.announcer.release(id));
            while home.announcer.needs_sweep() {
                home.step();
            }
            assert!(home.told.is_empty() && home.announcer.index().is_empty(), "seed {seed}");
        }
    }
}
