//! How much the shared indexes may spend on filters that they cannot tell apart, and whom to blame
//! when they spend more.
//!
//! Work is counted and not timed, so a busy machine blames nobody, and a simulation repeats.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bfsiena_model::EventRef;
use bfsiena_routing::{FilterId, Found, Search};
use foldhash::fast::FixedState;

use crate::Allowance;

/// The steps in a plain verification.
pub const VERIFICATION_STEPS: u64 = 8;

impl Allowance {
    /// The [fuel](Search::fuel) of one event.
    pub(super) fn fuel(&self) -> u64 {
        self.max_event_steps / VERIFICATION_STEPS
    }
}

/// What one job has taken of one index.
#[derive(Default)]
pub struct Effort {
    pub spent_steps: u64,
    allowed_steps: u64,
    /// The first events that took more than they were allowed.
    sample: Option<Sample>,
}

pub struct Sample {
    loads: HashMap<FilterId, Load, FixedState>,
    allowed_steps: u64,
}

/// The steps that a filter or an owner has taken.
#[derive(Clone, Copy, Default)]
struct Load {
    verifying: u64,
    matching: u64,
}

#[derive(Default)]
pub struct Budget {
    owed_steps: u64,
    /// The uptime at which that was owed.
    as_of: Duration,
}

impl Effort {
    /// Adds a search. Its matches cost a step each.
    #[inline]
    pub fn add(&mut self, allowance: &Allowance, events: &[EventRef<'_>], found: Found<'_>) {
        let matches = (0..events.len()).map(|at| found.matches(at));
        let spent_steps = found.effort() * VERIFICATION_STEPS
            + matches.clone().map(|filters| filters.len() as u64).sum::<u64>();
        let weight: u64 = events.iter().map(|event| Search::weight(event.record())).sum();
        let allowed_steps = weight * allowance.steps_per_event;
        if spent_steps > allowed_steps && self.sample.is_none() {
            let mut sample = Sample { loads: HashMap::default(), allowed_steps };
            let steps = VERIFICATION_STEPS * weight / events.len() as u64;
            for (filter, weight) in found.candidates() {
                sample.loads.entry(filter).or_default().verifying += weight * steps;
            }
            matches
                .flatten()
                .for_each(|&filter| sample.loads.entry(filter).or_default().matching += 1);
            self.sample = Some(sample);
        }
        self.spent_steps += spent_steps;
        self.allowed_steps += allowed_steps;
    }
}

impl Budget {
    /// Takes a job's effort, and returns its sample if that has used up the budget.
    pub fn charge(
        &mut self,
        allowance: &Allowance,
        effort: Effort,
        uptime: Duration,
    ) -> Option<Sample> {
        let passed = uptime.saturating_sub(std::mem::replace(&mut self.as_of, uptime));
        let earned_steps =
            (passed.as_micros() as u64).saturating_mul(allowance.steps_per_microsecond);
        self.owed_steps = (self.owed_steps.saturating_sub(earned_steps) + effort.spent_steps)
            .saturating_sub(effort.allowed_steps);
        let sample = effort.sample.filter(|_| self.owed_steps > allowance.burst_steps)?;
        self.owed_steps = allowance.burst_steps / 2;
        Some(sample)
    }
}

impl Sample {
    /// The filters that should leave the shared index. Their owners are those that each take more
    /// than all may, and then those that verify most, until the others' verifying is within bounds.
    /// Many owners that merely match are an audience, and no fault of anyone's.
    pub fn blame<Owner: Copy + Ord, I: Iterator<Item = Owner>>(
        self,
        owners_of: impl Fn(FilterId) -> I,
    ) -> Vec<FilterId> {
        // A filter that several have is verified once, so the first of them answers for that.
        let mut by_owner: BTreeMap<Owner, Load> = BTreeMap::new();
        for (&filter, load) in &self.loads {
            for (place, owner) in owners_of(filter).enumerate() {
                let total = by_owner.entry(owner).or_default();
                total.verifying += if place == 0 { load.verifying } else { 0 };
                total.matching += load.matching;
            }
        }
        let mut ranking: Vec<_> = by_owner.iter().map(|(&owner, &load)| (owner, load)).collect();
        ranking.sort_by_key(|(_, load)| load.verifying);
        let mut kept_steps = 0;
        for (owner, Load { verifying, matching }) in ranking {
            if verifying + matching <= self.allowed_steps
                && kept_steps + verifying <= self.allowed_steps
            {
                kept_steps += verifying;
                by_owner.remove(&owner);
            }
        }
        // One that was only found costs next to nothing, unless all who have it have very many.
        let has_many =
            |owner| by_owner.get(&owner).is_some_and(|all| all.matching > self.allowed_steps / 2);
        let is_to_blame = |&(filter, load): &(FilterId, Load)| {
            owners_of(filter).next().is_some_and(|first| by_owner.contains_key(&first))
                && (load.verifying > 0 || owners_of(filter).all(has_many))
        };
        let loads = self.loads.iter().map(|(&filter, &load)| (filter, load));
        loads.filter(is_to_blame).map(|(filter, _)| filter).collect()
    }
}

#[cfg(test)]
mod tests {
    use bfsiena_routing::{Filter, Index};

    use super::*;

    /// Each owner has so many filters that one event verifies, and so many that it matches. An
    /// event may take 256 steps, or 32 verifications. Returns the owners that are blamed.
    fn blamed(owners: &[(usize, usize)]) -> Vec<usize> {
        let mut index = Index::new();
        let mut owner_of = Vec::new();
        let mut sample = Sample { loads: HashMap::default(), allowed_steps: 256 };
        for (owner, &(verified, matched)) in owners.iter().enumerate() {
            for count in 0..verified + matched {
                let id = index.insert(&Filter::parse(&format!("x = {}", owner_of.len())).unwrap());
                owner_of.push(owner);
                let load = sample.loads.entry(id).or_default();
                if count < verified {
                    load.verifying = VERIFICATION_STEPS
                } else {
                    load.matching = 1
                }
            }
        }
        let filters = sample.blame(|id| std::iter::once(owner_of[id.index()]));
        let mut blamed: Vec<_> = filters.iter().map(|id| owner_of[id.index()]).collect();
        blamed.sort_unstable();
        blamed.dedup();
        blamed
    }

    #[test]
    fn spares_an_indexed_filter_that_others_have_too() {
        let mut index = Index::new();
        let [costly, shared] =
            ["a < b", "x = 1"].map(|text| index.insert(&Filter::parse(text).unwrap()));
        let mut sample = Sample { loads: HashMap::default(), allowed_steps: 256 };
        sample.loads.insert(costly, Load { verifying: 1_000, matching: 1_000 });
        sample.loads.insert(shared, Load { verifying: 0, matching: 1 });
        assert_eq!(sample.blame(|id| 0..if id == shared { 2 } else { 1 }), [costly]);
    }

    #[test]
    fn blames_a_broad_set_that_two_have() {
        let mut index = Index::new();
        let mut sample = Sample { loads: HashMap::default(), allowed_steps: 256 };
        for bound in 0..1000 {
            let id = index.insert(&Filter::parse(&format!("x < {bound}")).unwrap());
            sample.loads.insert(id, Load { verifying: 0, matching: 1 });
        }
        assert_eq!(sample.blame(|_| 0..2).len(), 1000);
    }

    #[test]
    fn blames_those_that_cost_most_and_no_audience() {
        assert_eq!(blamed(&[(1, 0), (1000, 0), (0, 5)]), [1]);
        assert_eq!(blamed(&[(20, 0), (10, 0), (15, 0)]), [0]);
        assert_eq!(blamed(&[(0, 1000), (2, 1)]), [0]);
        assert_eq!(blamed(&[(1, 0); 40]), [32, 33, 34, 35, 36, 37, 38, 39]);
        assert_eq!(blamed(&[(0, 1); 1000]), [0_usize; 0]);
    }
}
