//! Promises 7 and 8 under floods: a slow reader paces only the publishers that it reads, evenly,
//! and other traffic pushes nothing out of a backlog.

use std::time::Duration;

use bfsiena_broker::Config;
use bfsiena_wire::{Position, Subscribe};
use fastrand::Rng;

use crate::app::Role;
use crate::disk::Disk;
use crate::oracle;
use crate::tally::Tally;
use crate::world::{World, ms, secs};

const FLOODER: usize = 0;
const BYSTANDER: usize = 1;
const READER: usize = 2;
/// The reader's filter, and the attributes of events that do and do not match it.
const FILTER: &str = "x < 50";
const MATCHING: (u32, u32) = (0, 0);
const OTHER: (u32, u32) = (99, 0);
const STEP: Duration = Duration::from_millis(20);
const WORKER: Role = Role::Worker { max_failures: None };

/// Three brokers in a row with small journals and backlogs. Both publishers are at the first.
fn network(seed: u64, home: usize) -> World {
    let mut world = World::new(seed);
    for peers in [&[][..], &[(0, 1)], &[(1, 1)]] {
        let mut config = Config::default();
        config.journal_bytes = Some(256 << 10);
        config.backlog_bytes = Some(1 << 20);
        let host = world.add_host(config, peers);
        world.hosts[host].disk = (host == home).then(Disk::default);
        world.start(host);
    }
    world.run_until(secs(5), |world| world.is_whole()).unwrap();
    for host in [0, 0, home] {
        world.add_app(vec![host]);
    }
    world
}

fn subscribe(world: &mut World, settings: Subscribe, role: Role) -> usize {
    let at =
        world.with_app(READER, |app, _| app.subscribe(settings, &[FILTER.into()], secs(5), role));
    world.run_until(secs(10), |world| world.apps[READER].subscriptions[at].is_ready()).unwrap();
    at
}

/// Publishes events of about 1 KB.
fn publish(world: &mut World, app: usize, attributes: (u32, u32), count: usize) {
    world.with_app(app, |app, now| {
        (0..count).for_each(|_| app.publish(now, attributes, 950));
        app.is_flushed();
    });
}

/// Lets a step pass, in which each subscription reads so many events and acknowledges them.
fn read(world: &mut World, limit: usize) {
    world.run_for(STEP);
    world.with_app(READER, |app, now| app.read(now, limit));
    for at in 0..world.apps[READER].subscriptions.len() {
        while let Some(&(publisher, number)) =
            world.apps[READER].subscriptions[at].work.held.first()
        {
            let id = (world.apps[publisher].id, world.apps[publisher].published[number].sequence);
            world.with_app(READER, |app, _| app.settle(at, 0, id, true));
        }
    }
}

/// How many of the flooder's events the edge has taken.
fn flooded(world: &World) -> usize {
    world.status(0).unwrap().events_published as usize - world.apps[BYSTANDER].settled()
}

fn assert_bystander_never_waited(world: &World, seed: u64) {
    let published = &world.apps[BYSTANDER].published;
    let longest = published.iter().map(|event| event.settled_at - event.at).max().unwrap();
    assert!(longest < ms(500), "unfair: with seed {seed} a bystander waited {longest:?}");
}

#[test]
fn a_slow_reader_paces_those_that_it_reads_evenly_and_no_others() {
    for seed in 0..18 {
        let mut rng = Rng::with_seed(seed);
        let role = [Role::Plain, Role::Member, WORKER][seed as usize % 3];
        let pace = rng.usize(1..4);
        let mut world = network(seed, seed as usize / 3 % 3);
        let key = (role != Role::Plain && rng.bool()).then(|| "y".into());
        subscribe(
            &mut world,
            Subscribe { buffer_bytes: 32 << 10, key, ..Subscribe::default() },
            role,
        );

        let mut each_second = Vec::new();
        for _ in 0..12 {
            let before = flooded(&world);
            for _ in 0..50 {
                let waiting = world.apps[FLOODER].published.len() - world.apps[FLOODER].settled();
                publish(&mut world, FLOODER, MATCHING, 40.min(200_usize.saturating_sub(waiting)));
                publish(&mut world, BYSTANDER, OTHER, 8);
                read(&mut world, pace);
            }
            (0..5).for_each(|_| read(&mut world, pace));
            each_second.push(flooded(&world).saturating_sub(before));
        }
        let is_even = |&count: &usize| (55 * pace / 3..55 * pace * 2).contains(&count);
        assert!(
            each_second[3..].iter().all(is_even),
            "uneven: seed {seed}, {pace} a step: {each_second:?}"
        );

        let total = world.apps[FLOODER].published.len();
        let has_all = |world: &mut World| {
            read(world, 1_000);
            world.apps[READER].subscriptions[0].events() == total
        };
        world.run_until(secs(30), has_all).unwrap_or_else(|| panic!("stuck: seed {seed}"));
        assert_eq!(world.apps[READER].subscriptions[0].gaps(), 0, "needless gap: seed {seed}");
        assert_bystander_never_waited(&world, seed);
        oracle::streams::check(&world);
    }
}

#[test]
fn a_slow_reader_of_history_holds_back_nobody() {
    for home in 0..3 {
        let mut world = network(0, home);
        publish(&mut world, FLOODER, MATCHING, 200);
        world.run_for(secs(1));
        let history = Subscribe {
            resume: Some(Position::default()),
            buffer_bytes: 4 << 10,
            ..Subscribe::default()
        };
        subscribe(&mut world, history, Role::Plain);
        for _ in 0..100 {
            publish(&mut world, BYSTANDER, OTHER, 20);
            read(&mut world, 1);
        }
        world.run_for(secs(1));
        assert_bystander_never_waited(&world, 0);
        assert!(world.apps[READER].subscriptions[0].events() > 90);
    }
}

#[test]
fn other_traffic_pushes_nothing_out_of_a_backlog_however_its_home_fares() {
    for seed in 0..18 {
        let mut rng = Rng::with_seed(seed);
        let home = 1 + seed as usize % 2;
        let mut world = network(seed, home);
        let first = subscribe(&mut world, Subscribe::default(), WORKER);
        world.with_app(READER, |app, _| app.unsubscribe(first));
        for alarms in 1..=4 {
            publish(&mut world, FLOODER, MATCHING, 1);
            for _ in 0..10 {
                publish(&mut world, BYSTANDER, OTHER, 50);
                world.run_for(STEP);
            }
            // Its cursors are saved by then, so a restart has nothing to ask of the small journal.
            world.run_for(secs(3));
            match rng.u8(..3) {
                0 => world.shut_down(home),
                kind => world.crash(home, kind == 1),
            }
            world.run_until(secs(10), |world| world.hosts[home].node.is_none()).unwrap();
            world.start(home);
            world.run_until(secs(20), |world| world.is_whole()).unwrap();
            world.run_for(secs(1));
            assert_eq!(world.status(home).unwrap().backlog.events, alarms, "seed {seed}");
        }
        world.run_until(secs(20), |world| world.apps[READER].session.broker().is_some()).unwrap();
        let second = subscribe(&mut world, Subscribe::default(), WORKER);
        (0..100).for_each(|_| read(&mut world, 10));
        let member = &world.apps[READER].subscriptions[second];
        assert_eq!((member.events(), member.gaps()), (4, 0), "job lost: seed {seed}");
        oracle::durable::check(&world, home, false, &mut Tally::default());
    }
}
