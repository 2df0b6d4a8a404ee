//! What the publishers and the subscribers do.

use bfsiena_wire::{Answer, Policy, Subscribe};
use fastrand::Rng;

use super::{Chaos, Feature, Weather};
use crate::app::{App, Kind, Role};
use crate::world::{ms, secs};

/// The attributes of an event that every access rule allows.
pub const ALLOWED: (u32, u32) = (50, 3);

impl Chaos {
    pub(super) fn publish(&mut self) {
        let mut rng = self.world.rng.fork();
        for &app in &self.publishers {
            let (count, padding) = match rng.u8(..40) {
                0 => (rng.u8(..40), rng.usize(..300)),
                1..10 => (rng.u8(1..3), 0),
                _ => continue,
            };
            self.world.with_app(app, |app, now| {
                (0..count).for_each(|_| app.publish(now, (rng.u32(..100), rng.u32(..10)), padding));
            });
        }
    }

    pub(super) fn change_subscriptions(&mut self) {
        let mut rng = self.world.rng.fork();
        let (app, weather, group) =
            (*rng.choice(&self.subscribers).unwrap(), self.weather, &self.group);
        let watermarks = self.features.contains(&Feature::Watermarks) && self.feature_rng.bool();
        let filters = |rng: &mut Rng, is_set| -> Vec<_> {
            (0..if is_set { rng.u8(..5) } else { 1 }).map(|_| filter(rng)).collect()
        };
        self.world.with_app(app, |app, now| {
            let open = app
                .subscriptions
                .iter()
                .enumerate()
                .filter(|(_, s)| !s.is_dropped && !s.is_leaving);
            let chosen = rng.choice(open.map(|(at, s)| (at, s.role)).collect::<Vec<_>>());
            let deadline = ms(rng.u64(200..5_000));
            match (rng.u8(..100), chosen, group) {
                (0..2, _, Some((settings, filter))) => {
                    app.subscribe(
                        settings.clone(),
                        std::slice::from_ref(filter),
                        deadline,
                        Role::Member,
                    );
                }
                (0..3, ..) | (3..30, None, _) => {
                    let settings = settings(&mut rng, weather == Weather::Harsh);
                    let settings = Subscribe { watermarks, ..settings };
                    let filters = filters(&mut rng, settings.labelled);
                    app.subscribe(settings, &filters, deadline, Role::Plain);
                }
                (3, Some((at, role)), _) if role != Role::Member || weather != Weather::Calm => {
                    app.unsubscribe(at)
                }
                (4..6, Some((at, Role::Member)), _) => app.leave(at),
                (4..6, Some((at, Role::Plain)), _) => {
                    app.change(at, &filters(&mut rng, app.subscriptions[at].settings.labelled));
                }
                (6..8, Some((at, _)), _) => {
                    app.subscriptions[at].paused_until = now + ms(rng.u64(..4_000))
                }
                _ => {}
            }
        });
    }

    /// Does now and then what each of the run's features adds.
    pub(super) fn use_features(&mut self) {
        let mut rng = self.feature_rng.fork();
        let publisher = *rng.choice(&self.publishers).unwrap();
        let subscriber = *rng.choice(&self.subscribers).unwrap();
        let attributes = (rng.u32(..100), rng.u32(..10));
        let host = rng.usize(..self.world.hosts.len());
        let Some(feature) = rng.choice(self.features.iter().copied()) else { return };
        let publish = |kind| move |app: &mut App, now| app.publish_as(kind, now, attributes, 0);
        let world = &mut self.world;
        match (feature, rng.u8(..100)) {
            (Feature::Snapshots, 0..2) => self.open_view(subscriber),
            (Feature::Snapshots, 2..12) => world.with_app(publisher, publish(Kind::Deletion)),
            (Feature::Snapshots, 12..22) => {
                world.with_app(publisher, publish(Kind::Expiring(ms(rng.u64(1..2_000)))));
            }
            (Feature::Watermarks, 0..25) => {
                world.with_app(publisher, |app, now| app.declare(Kind::Watermark, now));
            }
            (Feature::Watermarks, 25) => {
                world.with_app(publisher, |app, now| app.declare(Kind::Withdrawal, now));
            }
            (Feature::Requests, 0..20) => {
                world.with_app(publisher, |app, now| app.request(now, attributes));
            }
            (Feature::Samples, 0..2) => {
                let within = ms(rng.choice([300, 3_000, 600_000]).unwrap());
                world.with_app(subscriber, |app, now| app.sample(now, host, within));
            }
            (Feature::Samples, 2..20) => world.with_app(publisher, publish(Kind::Named)),
            (Feature::Rules, 0..2) if self.weather != Weather::Calm => self.change_rules(),
            _ => {}
        }
    }

    /// Uses each feature once more in a network at peace, where it has no excuse for failing.
    pub(super) fn probe_features(&mut self) {
        let (publisher, subscriber) = (self.publishers[0], self.subscribers[0]);
        if self.has(Feature::Snapshots) {
            self.open_view(subscriber);
        }
        if self.has(Feature::Watermarks) || self.has(Feature::Requests) {
            let settings = Subscribe { watermarks: true, ..Subscribe::default() };
            let at = self.world.with_app(subscriber, |app, _| {
                app.subscribe(settings, &["TRUE".into()], secs(5), Role::Plain)
            });
            self.until("get ready", |chaos| {
                chaos.world.apps[subscriber].subscriptions[at].is_ready()
            });
        }
        if self.has(Feature::Requests) {
            self.world.with_app(publisher, |app, now| app.request(now, ALLOWED));
        }
        if self.has(Feature::Samples) {
            let host = self.world.host_of(self.world.apps[publisher].attached.unwrap().1);
            self.world.with_app(subscriber, |app, now| app.sample(now, host, secs(600)));
        }
        self.await_answers();
    }

    /// With every subscription gone, a request fails at once.
    pub(super) fn probe_without_responders(&mut self) {
        let publisher = self.publishers[0];
        self.world.with_app(publisher, |app, now| app.request(now, ALLOWED));
        self.await_answers();
        let answer = &self.world.apps[publisher].asked.last().unwrap().answer;
        assert!(
            matches!(answer, Some((Answer::NoResponders, _))),
            "wrong reply: a request that matches nobody got {answer:?}"
        );
    }

    pub(super) fn await_answers(&mut self) {
        self.until("answer", |chaos| {
            chaos.world.apps.iter().all(|app| !app.is_asking(chaos.world.now))
        });
    }

    fn open_view(&mut self, app: usize) {
        let mut rng = self.feature_rng.fork();
        let mut settings = settings(&mut rng, self.weather == Weather::Harsh);
        settings.labelled = false;
        if settings.key.take().is_some() {
            settings.policy = Policy::Wait;
        }
        let deadline = ms(rng.u64(200..5_000));
        self.world.with_app(app, |app, _| {
            app.subscribe(settings, &[filter(&mut rng)], deadline, Role::View)
        });
    }
}

pub fn filter(rng: &mut Rng) -> String {
    let (x, y) = (rng.u32(..100), rng.u32(..10));
    match rng.u8(..7) {
        0 => "TRUE".into(),
        1 => format!("x > {x}"),
        2 => format!("y = {y}"),
        3 => format!("x < {x} AND y IN ({y}, 3, 4)"),
        4 => format!("x BETWEEN {x} AND {}", x + 20),
        5 if x % 2 == 0 => format!("x % 7 = {}", y % 7),
        5 => format!("y < {y} AND x > y * {}", x % 20),
        _ => format!("x = {x}"),
    }
}

fn settings(rng: &mut Rng, is_harsh: bool) -> Subscribe {
    let policy = match rng.u8(..6) {
        0 if is_harsh => Policy::Drop,
        1 if is_harsh => Policy::Latest,
        _ => Policy::Wait,
    };
    let buffer_bytes = rng.choice([2 << 10, 32 << 10, 8 << 20]).unwrap();
    let key = (policy == Policy::Latest).then(|| "key".into());
    Subscribe { labelled: rng.u8(..3) == 0, policy, key, buffer_bytes, ..Subscribe::default() }
}
