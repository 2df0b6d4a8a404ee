//! Who is in touch with whom, and whether subscriptions are told when that ends and begins again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bfsiena_client::status::Status;

use super::Chaos;
use crate::app::{Role, Subscription};
use crate::oracle::{Witness, witnesses};
use crate::tally::Count;
use crate::wire::{Party, Wire};
use crate::world::ms;

/// A subscriber that has had a sound path to a broker for this long must know of its journal.
const CONTACT: Duration = Duration::from_secs(2);
/// A home that has known of an outage for this long must have told its subscribers.
const NOTICE: Duration = Duration::from_secs(1);
/// The longest that a subscription in a healed network may stay behind a journal.
const LAST_DELAY: Duration = Duration::from_secs(120);

impl Chaos {
    pub(super) fn watch_contacts(&mut self) {
        let world = &self.world;
        let statuses: Vec<_> = (0..world.hosts.len()).map(|host| world.status(host)).collect();
        let is_awake = |party| match party {
            Party::Host(host) => {
                world.hosts[host].frozen_until <= world.now && !self.restarts.contains_key(&host)
            }
            Party::App(app) => world.apps[app].frozen_until <= world.now,
        };
        let (sound, unsound): (Vec<_>, Vec<_>) = world.wires.values().partition(|wire| {
            wire.is_sound(world.now) && wire.ends.iter().all(|end| is_awake(end.party))
        });
        let running = statuses.iter().flatten();
        let is_whole = running.clone().all(|s| s.brokers.len() == running.clone().count());
        if is_whole && self.restarts.is_empty() {
            self.whole_at = world.now;
        }

        let settled = sound.iter().filter(|wire| wire.made_at + ms(200) < world.now);
        let attached = settled.filter_map(|wire| match wire.ends.each_ref().map(|end| end.party) {
            [Party::App(app), Party::Host(home)] => Some((app, home)),
            _ => None,
        });
        let attached: BTreeMap<usize, usize> = attached.collect();
        // A broker may take a broken wire for its way there, so only a network at peace counts.
        let is_link = |wire: &&Wire| matches!(wire.ends[0].party, Party::Host(_));
        if is_whole && !unsound.iter().any(is_link) {
            self.note_contacts(&attached, &statuses);
        } else {
            self.contacts.clear();
        }
        self.check_outages_are_told(&attached, &statuses);
        if self.whole_at == self.world.now {
            self.world.first_whole_at = self.world.first_whole_at.min(self.whole_at);
        }
        self.world.longest_outage = self.world.longest_outage.max(self.world.now - self.whole_at);
    }

    /// In a network that has healed, nothing stays held up, and no edge stays missed. That may take
    /// a while: a probe can show a home a lost journal, and a tiny buffer catches up slowly.
    pub(super) fn check_delays_are_over(&mut self) {
        let deadline = self.world.now + LAST_DELAY;
        while let Some(complaint) = self.lasting_notice() {
            assert!(self.world.now < deadline, "lasting notice: {complaint}");
            self.step();
        }
    }

    fn lasting_notice(&self) -> Option<String> {
        let statuses = (0..self.world.hosts.len()).filter_map(|host| self.world.status(host));
        let edges: BTreeSet<_> =
            statuses.filter(|s| s.events_published > 0).map(|s| s.name).collect();
        witnesses(&self.world).filter(|who| who.subscription.is_open()).find_map(|who| {
            let delayed = &who.subscription.delayed;
            let missed: Vec<_> = who.subscription.unreachable.intersection(&edges).collect();
            if !delayed.is_empty() {
                Some(format!("{who} still waits for {delayed:x?}"))
            } else if !missed.is_empty() && is_up_to_date(who.subscription, self.world.now) {
                Some(format!("{who} still misses {missed:?}"))
            } else {
                None
            }
        })
    }

    /// `attached` has the home of each app whose wire is sound.
    fn note_contacts(&mut self, attached: &BTreeMap<usize, usize>, statuses: &[Option<Status>]) {
        let world = &mut self.world;
        let hosts = world.hosts.iter().zip(statuses);
        let edges = hosts.filter_map(|(host, status)| Some((host.run, status.as_ref()?)));
        let runs: Vec<u64> =
            edges.filter(|(_, s)| s.events_published > 0).map(|(run, _)| run).collect();
        self.contacts.retain(|(app, run), _| attached.contains_key(app) && runs.contains(run));
        for app in world.apps.iter_mut().filter(|app| attached.contains_key(&app.index)) {
            let (wire, _) = app.attached.unwrap();
            for &run in &runs {
                let since = *self.contacts.entry((app.index, run)).or_insert(world.now);
                for subscription in &mut app.subscriptions {
                    let ready_at = subscription.versions[0].ready_at;
                    if ready_at.is_none_or(|at| at.max(since) + CONTACT > world.now) {
                        continue;
                    }
                    subscription.knows.entry(run).or_insert(world.now);
                    subscription.met_on.insert(run, wire);
                }
            }
        }
    }

    /// A subscription is told of an edge that its home has lost. With watermarks it is also told
    /// that a journal is delayed, until a gap stands for that.
    fn check_outages_are_told(
        &mut self,
        attached: &BTreeMap<usize, usize>,
        statuses: &[Option<Status>],
    ) {
        let world = &self.world;
        let before = std::mem::take(&mut self.untold);
        for (&app, &home) in attached {
            let app = &world.apps[app];
            let (wire, _) = app.attached.unwrap();
            for name in statuses[home].iter().flat_map(|status| &status.unreachable) {
                let edge = &world.hosts[name[1..].parse::<usize>().unwrap()];
                let is_concerned = |subscription: &&Subscription| {
                    // The notice waits in its place behind any backlog.
                    statuses[home].as_ref().is_some_and(|status| status.backlog.memory_bytes == 0)
                        && !edge.is_shut_down
                        && subscription.met_on.get(&edge.run) == Some(&wire)
                        && is_up_to_date(subscription, world.now)
                };
                for subscription in app.subscriptions.iter().filter(is_concerned) {
                    let is_told = subscription.unreachable.contains(name)
                        && (!subscription.settings.watermarks || !subscription.delayed.is_empty());
                    self.tally.add(Count::OutagesTold, is_told.into());
                    if is_told || subscription.gaps() > 0 {
                        continue;
                    }
                    let key = (wire, subscription.id, edge.run);
                    let since = before.get(&key).copied().unwrap_or(world.now);
                    self.untold.insert(key, since);
                    let who = Witness { app, subscription };
                    assert!(
                        world.now < since + NOTICE,
                        "silent delay: {who} is not told that {name} is cut off since {since:?}"
                    );
                }
            }
        }
    }
}

/// Whether it has read all that its home has told it. A member hears from the group's owner.
fn is_up_to_date(subscription: &Subscription, now: Duration) -> bool {
    matches!(subscription.role, Role::Plain | Role::View)
        && subscription.is_open()
        && subscription.caught_up_at == now
}
