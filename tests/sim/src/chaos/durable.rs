//! The life of a run's durable subscription, and what its members do.

use bfsiena_client::session::Terms;
use bfsiena_wire::Subscribe;

use super::rules::AUDITOR;
use super::traffic::filter;
use super::{Chaos, Feature, Weather};
use crate::app::{DURABLE, Role};
use crate::world::{ms, secs};

pub struct Durable {
    pub home: usize,
    settings: Subscribe,
    /// Several make it a set.
    filters: Vec<String>,
    max_failures: Option<u32>,
    /// The apps that join it. The first connects only to the home.
    workers: Vec<usize>,
    /// The app that takes its dead letters.
    auditor: usize,
    /// Its members no longer dawdle or reject.
    is_finishing: bool,
}

impl Chaos {
    pub(super) fn add_workers(&mut self, home: usize) {
        let mut rng = self.feature_rng.fork();
        let has_rules = self.has(Feature::Rules);
        let user = |name: &str| has_rules.then(|| name.to_owned());
        let mut workers = vec![self.world.add_app_as(user("worker"), vec![home])];
        for _ in 0..rng.u8(1..=2) {
            let count = rng.usize(1..=3);
            let hosts = rng.choose_multiple(0..self.world.hosts.len(), count);
            workers.push(self.world.add_app_as(user("worker"), hosts));
        }
        let key = rng.bool().then(|| "y".into());
        let buffer_bytes = rng.choice([2 << 10, 8 << 20]).unwrap();
        let labelled = rng.u8(..3) == 0;
        for &app in &workers {
            let is_hasty = self.weather != Weather::Calm && rng.u8(..4) == 0;
            self.world.apps[app].terms = Terms {
                prefetch: rng.bool().then(|| rng.u32(1..20)),
                deadline: if is_hasty { ms(200) } else { Terms::default().deadline },
                ..Terms::default()
            };
        }
        self.durable = Some(Durable {
            home,
            settings: Subscribe { key, buffer_bytes, labelled, ..Subscribe::default() },
            filters: (0..if labelled { 3 } else { 1 }).map(|_| filter(&mut rng)).collect(),
            max_failures: rng.bool().then(|| rng.u32(1..4)),
            workers,
            auditor: self.world.add_app_as(user(AUDITOR), vec![home]),
            is_finishing: false,
        });
    }

    /// Makes it before any fault, and lets all brokers learn its name. Otherwise each side of a
    /// partition could make its own.
    pub(super) fn found_durable(&mut self) {
        let Some(&Durable { auditor, .. }) = self.durable.as_ref() else { return };
        let dead = [format!("$topic = '$dead/{DURABLE}'")];
        self.world.with_app(auditor, |app, _| {
            app.subscribe(Subscribe::default(), &dead, secs(5), Role::DeadLetters)
        });
        self.join_at_home();
        (0..100).for_each(|_| self.step());
    }

    /// Members come, pause, drain and go.
    pub(super) fn change_workers(&mut self) {
        let Some(durable) = &self.durable else { return };
        let mut rng = self.feature_rng.fork();
        let app = *rng.choice(&durable.workers).unwrap();
        let subscriptions = &self.world.apps[app].subscriptions;
        match (rng.u8(..100), subscriptions.iter().rposition(|s| !s.is_dropped)) {
            (0..4, None) => _ = self.join(app),
            (0, Some(at)) => self.world.with_app(app, |app, _| app.unsubscribe(at)),
            (1, Some(at)) => self.world.with_app(app, |app, _| app.leave(at)),
            (2, Some(at)) => {
                let until = self.world.now + ms(rng.u64(..2_000));
                self.world.apps[app].subscriptions[at].paused_until = until;
            }
            _ => {}
        }
    }

    /// Members settle some of what they hold, in any order, and sync.
    pub(super) fn work(&mut self) {
        let Some(durable) = &self.durable else { return };
        let (world, rng) = (&mut self.world, &mut self.feature_rng);
        for &app in &durable.workers {
            let member = world.apps[app].subscriptions.iter().rposition(|s| !s.is_dropped);
            let Some(at) = member.filter(|_| world.apps[app].frozen_until <= world.now) else {
                continue;
            };
            for _ in 0..if durable.is_finishing { 100 } else { rng.u8(..4) } {
                let held = &world.apps[app].subscriptions[at].work.held;
                let Some(place) = rng.choice(0..held.len()) else { break };
                let (publisher, number) = held[place];
                let publisher = &world.apps[publisher];
                let id = (publisher.id, publisher.published[number].sequence);
                let is_poison = durable.max_failures.is_some() && number.is_multiple_of(23);
                let is_done = durable.is_finishing || !is_poison && rng.u8(..20) > 0;
                world.apps[app].settle(at, place, id, is_done);
            }
            world.with_app(app, |app, now| {
                app.sync(at, now);
                if app.subscriptions[at].has_ended && app.subscriptions[at].work.is_saved() {
                    app.unsubscribe(at);
                }
            });
        }
    }

    /// Replaces all members by one at the home, which acknowledges whatever is left.
    pub(super) fn finish_work(&mut self) {
        let Some(durable) = &mut self.durable else { return };
        durable.is_finishing = true;
        for &app in &durable.workers {
            let count = self.world.apps[app].subscriptions.len();
            self.world.with_app(app, |app, _| (0..count).for_each(|at| app.unsubscribe(at)));
        }
        (0..25).for_each(|_| self.step());
        // One that was lost may have been made anew anywhere, and more than once.
        if self.world.has_lost_durable {
            self.delete_durable();
        } else {
            self.join_at_home();
            // A drain would not wait for the jobs that pause.
            (0..15).for_each(|_| self.step());
        }
    }

    /// Once all has been acknowledged, the home loses power, and a new member takes what it has
    /// then. At last the subscription is deleted.
    pub(super) fn end_durable(&mut self) {
        let Some(Durable { home, workers, .. }) =
            self.durable.as_ref().filter(|_| !self.world.has_lost_durable)
        else {
            return;
        };
        let (home, worker) = (*home, workers[0]);
        self.until("save", |chaos| {
            chaos.world.apps[worker].subscriptions.iter().all(|s| s.is_dropped)
        });
        if self.weather != Weather::Calm {
            self.world.crash(home, false);
            self.world.start(home);
            self.heal();
            self.join_at_home();
            self.drain(|subscription| subscription.is_worker());
        }
        self.delete_durable();
    }

    fn delete_durable(&mut self) {
        let worker = self.durable.as_ref().unwrap().workers[0];
        for host in 0..self.world.hosts.len() {
            self.world.with_app(worker, |app, now| app.delete_durable(now, host));
        }
        self.await_answers();
    }

    fn join_at_home(&mut self) {
        let app = self.durable.as_ref().unwrap().workers[0];
        let at = self.join(app);
        self.until("take a member", |chaos| {
            let member = &chaos.world.apps[app].subscriptions[at];
            assert!(!member.has_ended, "failed: the home has refused a member: {:?}", member.seen);
            member.is_ready()
        });
    }

    fn join(&mut self, app: usize) -> usize {
        let Durable { settings, filters, max_failures, .. } = self.durable.as_ref().unwrap();
        let role = Role::Worker { max_failures: *max_failures };
        self.world.with_app(app, |app, _| app.subscribe(settings.clone(), filters, secs(5), role))
    }
}
