//! Promises 5 and 6: events go only where they are wanted, and nothing grows without bound.

use std::collections::{BTreeMap, BTreeSet};

use super::{Chaos, Feature};
use crate::oracle::{self, access};
use crate::world::{World, secs};

/// The events of one step come to no more than this.
const MAX_BURST_BYTES: u64 = 16 << 10;

impl Chaos {
    /// Waits until nothing is on its way, and the tree stays as it is.
    pub(super) fn await_quiet(&mut self) {
        let start = self.world.now;
        let (mut last, mut quiet_since) = (Default::default(), start);
        self.until("fall quiet", |chaos| {
            let now = chaos.world.now;
            let trees: Vec<_> = chaos.world.status(0).map(|status| status.tree).unwrap_or_default();
            if std::mem::replace(&mut last, (chaos.seen(), chaos.events_sent(), trees)) != last {
                quiet_since = now;
            }
            // Long enough for a new link to end its probation.
            now - quiet_since > secs(3) && now - start > secs(12)
        });
    }

    /// Once all is quiet, an event crosses just the links that lead to those who want it, once.
    pub(super) fn check_filtering(&mut self) {
        let gaps = self.gaps();
        for _ in 0..3 {
            let (before, publisher) = (self.events_sent(), self.publishers[0]);
            let attributes = (self.world.rng.u32(..100), self.world.rng.u32(..10));
            self.world.with_app(publisher, |app, now| app.publish(now, attributes, 0));
            self.flush();
            (0..100).for_each(|_| self.step());
            let mut sent = self.events_sent();
            sent.iter_mut().for_each(|(link, count)| *count -= before.get(link).unwrap_or(&0));
            sent.retain(|_, count| *count > 0);
            let needed = self.links_needed(publisher);
            // Filters that cost too much draw more than they match, and some of it twice.
            let has_enough = needed.keys().all(|link| sent.contains_key(link));
            // Their replays can also fill a slow link for so long that it passes for quiet.
            let is_excused = self.has(Feature::Costly) && (has_enough || self.world.is_congested());
            if sent != needed && !is_excused {
                // It is no steady state if the probes showed someone a lost journal to wait for.
                (0..500).for_each(|_| self.step());
                assert!(self.gaps() > gaps, "not filtered at the source: {sent:?}, not {needed:?}");
            }
        }
    }

    fn gaps(&self) -> usize {
        self.world.apps.iter().flat_map(|app| &app.subscriptions).map(|s| s.gaps()).sum()
    }

    fn events_sent(&self) -> BTreeMap<(String, String), u64> {
        let statuses = (0..self.world.hosts.len()).filter_map(|host| self.world.status(host));
        statuses
            .flat_map(|s| {
                s.links.into_iter().map(move |l| ((s.name.clone(), l.peer), l.events_out))
            })
            .collect()
    }

    /// The links on the ways from a publisher to the homes that want its last event.
    fn links_needed(&self, publisher: usize) -> BTreeMap<(String, String), u64> {
        let world = &self.world;
        let host_of = |app: usize| world.host_of(world.apps[app].attached.unwrap().1);
        let event = world.apps[publisher].published.last().unwrap();
        let wanting = world.apps.iter().filter(|app| {
            let mut open = app.subscriptions.iter().filter(|s| s.is_open());
            access::is_surely_allowed(&world.apps[publisher], event)
                && access::always_receives(app, event.at, &event.event)
                && open.any(|s| !oracle::matching(s.versions.last().unwrap(), event).is_empty())
        });
        let tree = world.status(host_of(publisher)).unwrap().tree;
        let mut needed = BTreeSet::new();
        for app in wanting {
            let mut at = format!("b{}", host_of(app.index));
            while let Some(link) = tree.iter().find(|(_, child)| *child == at) {
                at = link.0.clone();
                needed.insert(link.clone());
            }
        }
        needed.into_iter().map(|link| (link, 1)).collect()
    }

    pub(super) fn check_bounds(&self) {
        for app in &self.world.apps {
            // A publisher that was cut off sends all that it has as one batch.
            let backlog: usize =
                self.publishers.iter().map(|&p| self.world.apps[p].published.len()).sum();
            let batch = MAX_BURST_BYTES.max(backlog as u64 * 500).min(256 << 10);
            for subscription in &app.subscriptions {
                let unread = app.session.unread(subscription.id);
                assert!(
                    unread <= subscription.settings.buffer_bytes + batch,
                    "unbounded: {unread} bytes unread"
                );
            }
        }
    }

    /// With every subscription gone, so is every filter, also those of brokers that crashed.
    pub(super) fn check_tidy(&mut self) {
        let is_tidy = |world: &mut World| {
            (0..world.hosts.len()).filter_map(|host| world.status(host)).all(|status| {
                assert!(
                    status.journal.bytes <= status.journal.capacity_bytes.max(256 << 10),
                    "unbounded journal"
                );
                status.filters + status.remote_filters == 0
            })
        };
        for _ in 0..70 {
            if is_tidy(&mut self.world) {
                return;
            }
            self.world.run_for(secs(1));
        }
        panic!("unbounded: filters outlive their subscriptions");
    }
}
