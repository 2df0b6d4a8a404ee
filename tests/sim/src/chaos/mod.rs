//! One random run: a mesh, traffic and faults; then everything heals and the promises are checked.

mod contacts;
mod disks;
mod durable;
mod economy;
mod faults;
mod rules;
mod setup;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bfsiena_broker::node::Lane;
use bfsiena_client::status::Status;
use bfsiena_client::{Gap, GapCause, Notice};
use bfsiena_wire::{Subscribe, SubscriptionId};
use fastrand::Rng;

use crate::app::{Role, Seen, Subscription};
use crate::oracle;
use crate::tally::{Count, Tally};
use crate::tap::Tap;
use crate::world::{World, secs};

const STEP: Duration = Duration::from_millis(20);
/// Faults that follow each other may keep an edge away for longer than a publisher's later events
/// wait for it. That takes 5 s, less the time in which brokers notice.
const LONG_OUTAGE: Duration = Duration::from_millis(4_500);
/// For this long after the start, a link that comes up late can replace another.
const DIALLING: Duration = Duration::from_secs(1);

pub struct Chaos {
    world: World,
    weather: Weather,
    features: Vec<Feature>,
    /// For all that concerns those, so that a run without them does not change when they do.
    feature_rng: Rng,
    durable: Option<durable::Durable>,
    tally: Tally,
    /// The settings and filter of the group, if the run has one.
    group: Option<(Subscribe, String)>,
    /// The hosts that publishers use. Those without a disk crash only in a harsh run.
    edges: Vec<usize>,
    publishers: Vec<usize>,
    subscribers: Vec<usize>,
    restarts: BTreeMap<usize, Duration>,
    backups: BTreeMap<usize, disks::Backup>,
    /// The hosts whose files have been damaged.
    damaged: BTreeSet<usize>,
    /// Since when an app has had a sound path to a run of a broker with publishers.
    contacts: BTreeMap<(usize, u64), Duration>,
    /// Since when the home at the end of a wire has missed a run of a broker, and a subscription
    /// has not heard of that.
    untold: BTreeMap<(usize, SubscriptionId, u64), Duration>,
    /// When every broker last ran and reached all others.
    whole_at: Duration,
}

/// What a run may use beside plain subscriptions and a group. Each is in half of the runs.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Feature {
    Durable,
    Snapshots,
    Watermarks,
    Requests,
    Samples,
    Rules,
    Costly,
    SmallBacklogs,
}

/// What may happen in a run.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Weather {
    /// No faults. Not even a group may have a gap.
    Calm,
    /// Faults that can all be repaired, so only a group may have a gap.
    Rough,
    /// Also small journals, long outages, the death of edges, and subscribers that do not wait.
    Harsh,
}

/// `only` leaves out the features that it does not name.
pub fn run(seed: u64, only: Option<&[Feature]>, trace: bool) -> Tally {
    let mut chaos = Chaos::new(seed, only);
    if trace {
        println!("{:?} weather, with {:?}", chaos.weather, chaos.features);
        chaos.world.tap = Some(Tap::printing());
    }
    chaos.storm();
    chaos.recover();
    chaos.check_records();
    chaos.clear_up();
    chaos.tally
}

/// The phases of a run.
impl Chaos {
    fn storm(&mut self) {
        if self.weather == Weather::Calm || self.durable.is_some() {
            self.heal();
        }
        self.found_durable();
        let settled_at = self.world.now + DIALLING;
        self.world.peace_since = (self.weather == Weather::Calm).then_some(settled_at);
        for _ in 0..self.world.rng.u32(200..1200) {
            if self.weather != Weather::Calm {
                self.disturb();
                self.disturb_disks();
            }
            self.publish();
            self.change_subscriptions();
            self.change_workers();
            self.use_features();
            self.step();
        }
    }

    /// Heals everything, and lets each subscription come to its end.
    fn recover(&mut self) {
        if self.has(Feature::Rules) {
            self.admit_everyone();
        }
        self.heal_disks();
        self.heal();
        // A member whose broker has died is given events until it is given up, and the gap comes when
        // it has not returned for as long again.
        (0..350).for_each(|_| self.step());
        self.drain(|subscription| subscription.role == Role::Member);
        oracle::groups::check(&self.world, self.weather == Weather::Calm, &mut self.tally);
        self.finish_work();
        self.await_quiet();
        self.world.peace_since.get_or_insert(self.world.now);
        self.check_filtering();
        self.check_delays_are_over();
        self.probe_features();
        self.drain(|_| true);
    }

    fn check_records(&mut self) {
        let (world, tally) = (&self.world, &mut self.tally);
        tally.merge(oracle::streams::check(world));
        oracle::access::check(world, tally);
        oracle::watermarks::check(world, tally);
        oracle::requests::check(world, tally);
        oracle::samples::check(world, tally);
        if self.features.contains(&Feature::Snapshots) {
            oracle::snapshots::check(world, tally);
        }
        self.check_gaps();
        let has_evicted = |status: Status| status.journal.events < status.events_published;
        let has_evicted =
            self.edges.iter().filter_map(|&edge| self.world.status(edge)).any(has_evicted);
        self.tally
            .add(Count::KeptBeyondJournals, (has_evicted && self.weather == Weather::Calm).into());
    }

    fn clear_up(&mut self) {
        self.end_durable();
        if let Some(durable) = &self.durable {
            let was_calm = self.weather == Weather::Calm;
            oracle::durable::check(&self.world, durable.home, was_calm, &mut self.tally);
        }
        self.check_tidy();
        if self.has(Feature::Requests) {
            self.probe_without_responders();
        }
        let published = self.world.apps.iter().flat_map(|app| &app.published);
        self.tally.add(Count::Refused, published.filter(|p| p.is_refused).count());
        self.tally.add(Count::InputsDuringJobs, self.world.inputs_during_jobs);
        self.tally.add(Count::WaitsForTurn, self.world.waits);
        self.tally.add(Count::CostlyJobs, self.world.jobs.get(&Lane::Costly).copied().unwrap_or(0));
    }

    /// A gap is told only where the weather can have lost something for good.
    fn check_gaps(&mut self) {
        for who in oracle::witnesses(&self.world) {
            let subscription = who.subscription;
            let is_exposed =
                subscription.role == Role::Member || self.world.longest_outage >= LONG_OUTAGE;
            for seen in &subscription.seen {
                let Seen::Notice(Notice::Gap(Gap { cause, broker, .. })) = seen else { continue };
                let (cause, died_empty) = (*cause, &self.world.died_empty);
                let may_lose = match self.weather {
                    // The replays of costly filters can fill a slow link for longer than a view waits.
                    Weather::Calm => cause == GapCause::Unanswered && self.has(Feature::Costly),
                    Weather::Rough => {
                        is_exposed
                            || cause == GapCause::Unanswered
                            || broker.as_ref().is_some_and(|name| died_empty.contains(name))
                    }
                    Weather::Harsh => true,
                };
                assert!(may_lose, "needless gap: {who} got {cause:?}, and nothing was lost");
                self.tally.add(Count::Gaps, 1);
                self.tally.add(Count::GapsForDamage, usize::from(cause == GapCause::Damaged));
            }
            self.tally.add(Count::Events, subscription.events());
        }
    }
}

/// Letting time pass.
impl Chaos {
    fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Lets time pass while subscribers read.
    fn step(&mut self) {
        self.world.run_for(STEP);
        let world = &mut self.world;
        let is_due =
            |&host: &usize, at: &mut Duration| *at <= world.now && world.hosts[host].node.is_none();
        for (host, _) in self.restarts.extract_if(.., is_due).collect::<Vec<_>>() {
            self.tamper(host);
            self.world.start(host);
        }
        let world = &mut self.world;
        for app in (0..world.apps.len())
            .filter(|&app| world.apps[app].frozen_until <= world.now)
            .collect::<Vec<_>>()
        {
            world.with_app(app, |app, now| app.read(now, 30));
        }
        self.work();
        if self.world.now.subsec_millis().is_multiple_of(100) {
            // At peace, every journal is within reach and stays so.
            if self.world.peace_since.is_none() {
                self.watch_contacts();
            }
            self.check_bounds();
        }
    }

    fn heal(&mut self) {
        for app in 0..self.world.apps.len() {
            self.world.apps[app]
                .subscriptions
                .iter_mut()
                .for_each(|s| s.paused_until = Duration::ZERO);
        }
        self.until("heal", |chaos| {
            let World { wires, hosts, apps, now, partition, .. } = &chaos.world;
            wires.values().all(|wire| wire.is_sound(*now))
                && hosts.iter().all(|host| host.frozen_until <= *now)
                && apps.iter().all(|app| app.frozen_until <= *now && app.session.broker().is_some())
                && partition.1 <= *now
                && chaos.restarts.is_empty()
                && chaos.world.is_whole()
        });
        self.flush();
    }

    fn flush(&mut self) {
        self.until("confirm", |chaos| {
            chaos.publishers.iter().all(|&app| chaos.world.with_app(app, |app, _| app.is_flushed()))
        });
    }

    fn drain(&mut self, which: fn(&Subscription) -> bool) {
        self.until("drain", |chaos| {
            (0..chaos.world.apps.len()).fold(true, |all, app| {
                chaos.world.with_app(app, |app, _| {
                    let open = app.subscriptions.iter().filter(|s| which(s) && s.is_open());
                    open.map(|s| app.session.drain(s.id)).count() == 0 && all
                })
            })
        });
    }

    /// How many events and notices all subscriptions have had.
    fn seen(&self) -> usize {
        self.world.apps.iter().flat_map(|app| &app.subscriptions).map(|s| s.seen.len()).sum()
    }

    /// A tiny buffer at the end of a slow path takes minutes to catch up, so there is more patience
    /// while anything arrives.
    fn until(&mut self, what: &str, mut done: impl FnMut(&mut Self) -> bool) {
        let start = self.world.now;
        let mut progress = (self.seen(), start);
        while !done(self) {
            let now = self.world.now;
            if self.seen() > progress.0 {
                progress = (self.seen(), now);
            }
            let is_stuck = now - progress.1 >= secs(120) || now - start >= secs(900);
            assert!(!is_stuck, "stuck: the network did not {what}");
            (0..5).for_each(|_| self.step());
        }
    }
}
