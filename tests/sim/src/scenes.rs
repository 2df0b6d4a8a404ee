//! Runs that are staged, where chance would seldom get there.

use std::sync::Arc;

use bfsiena_broker::Config;
use bfsiena_broker::node::Lane;
use bfsiena_broker::store::{Fetch, Fetched, Piece, Recovered, Start, Wanted};
use bfsiena_client::Notice;
use bfsiena_client::status::LinkState;
use bfsiena_wire::Subscribe;

use crate::app::{Role, Seen};
use crate::disk::{Disk, Faults};
use crate::oracle;
use crate::wire::{Party, Quality};
use crate::world::{World, ms, secs};

const PUBLISHER: usize = 0;
const SUBSCRIBER: usize = 1;

/// Brokers 0, 1 and 2 in a row, with a publisher at the first and a subscriber to all at the last.
fn chain(world: World) -> World {
    chain_on(world, None)
}

/// The same, with this disk at the first.
fn chain_on(mut world: World, mut disk: Option<Disk>) -> World {
    for peers in [&[][..], &[(0, 1)], &[(1, 1)]] {
        let mut config = Config::default();
        config.backlog_bytes = Some(16 << 10);
        let host = world.add_host(config, peers);
        world.hosts[host].disk = disk.take();
        world.start(host);
    }
    world.run_until(secs(5), |world| world.is_whole()).unwrap();
    world.add_app(vec![0]);
    world.add_app(vec![2]);
    world.with_app(SUBSCRIBER, |app, _| app.subscribe_to("TRUE"));
    world.run_until(secs(5), |world| world.apps[SUBSCRIBER].subscriptions[0].is_ready()).unwrap();
    world
}

/// Publishes `count` events of about 1 KB, and lets 10 ms pass. Returns how many are on their way.
fn flow(world: &mut World, count: usize) -> usize {
    world.with_app(PUBLISHER, |app, now| (0..count).for_each(|_| app.publish(now, (0, 0), 950)));
    world.run_for(ms(10));
    world.with_app(SUBSCRIBER, |app, now| app.read(now, usize::MAX));
    world.apps[PUBLISHER].published.len() - world.apps[SUBSCRIBER].subscriptions[0].events()
}

/// Publishes 20 events, and waits until the first subscription has them and they are confirmed.
fn publish(world: &mut World) {
    (0..20).for_each(|_| _ = flow(world, 1));
    world.run_until(secs(4), |world| flow(world, 0) == 0).unwrap();
    world.run_until(secs(4), |world| world.with_app(PUBLISHER, |app, _| app.is_flushed())).unwrap();
}

/// Adds a subscription with room for two events and a small backlog, which reads nothing for 5 s.
fn subscribe_and_pause(world: &mut World) -> usize {
    let settings = Subscribe { buffer_bytes: 2 << 10, ..Subscribe::default() };
    let slow = world.with_app(SUBSCRIBER, |app, _| {
        app.subscribe(settings, &["TRUE".into()], secs(5), Role::Plain)
    });
    world
        .run_until(secs(5), |world| world.apps[SUBSCRIBER].subscriptions[slow].is_ready())
        .unwrap();
    world.apps[SUBSCRIBER].subscriptions[slow].paused_until = world.now + secs(5);
    slow
}

fn notices(world: &World) -> Vec<&Notice> {
    let seen = world.apps[SUBSCRIBER].subscriptions[0].seen.iter();
    seen.filter_map(|seen| if let Seen::Notice(notice) = seen { Some(notice) } else { None })
        .collect()
}

#[test]
fn matching_that_outlasts_every_timeout_costs_no_link_and_no_connection() {
    for slow in 0..3 {
        let mut world = chain(World::new(0));
        publish(&mut world);
        let attached =
            |world: &World| world.apps.iter().map(|app| app.attached).collect::<Vec<_>>();
        let before = attached(&world);
        world.hosts[slow].job_time = Some(secs(60));
        flow(&mut world, 5);
        for _ in 0..5_000 {
            assert_eq!(flow(&mut world, 0), 5, "host {slow} has not taken its time");
            assert!(world.is_whole());
        }
        world.hosts[slow].job_time = None;
        world.run_until(secs(15), |world| flow(world, 0) == 0).unwrap();
        assert_eq!(attached(&world), before);
        assert_eq!(notices(&world), [] as [&Notice; 0]);
        oracle::streams::check(&world);
    }
}

#[test]
fn a_fetch_can_end_within_an_entry() {
    let disk = Disk::default();
    let mut world = chain_on(World::new(0), Some(disk.clone()));
    flow(&mut world, 5);
    world.run_until(secs(4), |world| flow(world, 0) == 0).unwrap();
    world.crash(0, true);
    let found = Recovered::read(Arc::new(disk)).unwrap();
    let store = found.open("b0", 1, Config::default().retention(true)).unwrap().store;
    let wanted = Arc::new(Wanted::new(None, false));
    let fetch = Fetch { start: Start::After(1), through: 3, wanted, enough_bytes: 1 << 20 };
    let Fetched { through, pieces, .. } = store.fetch(&fetch).unwrap();
    let numbers = pieces.iter().flat_map(|piece| match piece {
        Piece::Events(events) => events.select().events().map(|(run, _)| run.first),
        Piece::Lost { .. } => panic!("nothing is lost"),
    });
    assert_eq!((through, Vec::from_iter(numbers)), (3, vec![2, 3]));
}

#[test]
fn a_batch_that_is_sent_again_is_not_matched_again() {
    let mut world = chain(World::new(0));
    publish(&mut world);
    world.run_for(secs(1));
    world.hosts[0].job_time = Some(secs(2));
    let before = world.jobs.get(&Lane::Match).copied().unwrap_or(0);
    world.hosts[1..].iter_mut().for_each(|host| host.job_time = Some(ms(1)));
    flow(&mut world, 5);
    let (wire, _) = world.apps[PUBLISHER].attached.unwrap();
    world.cut(wire, &[0, 1]);
    world.run_until(secs(10), |world| flow(world, 0) == 0).unwrap();
    world
        .run_until(secs(10), |world| world.with_app(PUBLISHER, |app, _| app.is_flushed()))
        .unwrap();
    assert_ne!(world.apps[PUBLISHER].attached.unwrap().0, wire);
    assert_eq!(world.jobs[&Lane::Match] - before, 3, "one job at each broker");
    oracle::streams::check(&world);
}

#[test]
fn a_replay_catches_up_on_a_link_that_is_80_percent_busy() {
    let mut world = World::new(0);
    world.quality = |_, parties| {
        let is_slow = parties == [Party::Host(2), Party::Host(1)];
        Quality { delay: ms(10), bytes_per_second: if is_slow { 5_000_000 } else { 1 << 30 } }
    };
    let mut world = chain(world);
    (0..100).for_each(|_| _ = flow(&mut world, 40));
    world.crash(1, true);
    (0..200).for_each(|_| _ = flow(&mut world, 40));
    world.start(1);
    // Up to 3 s of 4 MB/s are missed, and a fifth of the link is left to make them up in.
    let steps = (0..2_000).position(|_| flow(&mut world, 40) < 400).expect("it catches up");
    assert!(steps > 700, "the link was not busy: {steps} steps");
    assert_eq!(world.apps[PUBLISHER].published.len(), 40 * (301 + steps), "the publisher was held");
    (0..100).position(|_| flow(&mut world, 0) == 0).unwrap();
    assert_eq!(world.apps[SUBSCRIBER].subscriptions[0].gaps(), 0);
    oracle::streams::check(&world);
}

#[test]
fn a_slow_link_holds_the_publisher_back_and_loses_nothing() {
    let mut world = World::new(0);
    world.quality = |_, parties| {
        let is_slow = parties == [Party::Host(2), Party::Host(1)];
        Quality { delay: ms(10), bytes_per_second: if is_slow { 10_000_000 } else { 1 << 30 } }
    };
    let mut world = chain(world);
    (0..300).for_each(|_| _ = flow(&mut world, 500));
    assert_eq!(world.status(0).unwrap().journal.held_by, ["b2"]);
    (0..1_000).position(|_| flow(&mut world, 0) == 0).unwrap();
    assert!(world.apps[PUBLISHER].published.len() > 45_000 && notices(&world).is_empty());
}

#[test]
fn a_restarted_edge_with_a_wrong_clock_loses_nothing() {
    for error_us in [-3_600_000_000, 3_600_000_000] {
        let mut world = chain(World::new(0));
        world.crash(0, true);
        world.split([0].into(), secs(2));
        world.hosts[0].clock_error_us = error_us;
        world.run_for(ms(200));
        world.start(0);
        (0..100).for_each(|_| _ = flow(&mut world, 1));
        (0..500).position(|_| flow(&mut world, 0) == 0).expect("all arrives");
        assert!(notices(&world).is_empty(), "{:?}", notices(&world));
    }
}

#[test]
fn an_edge_out_of_reach_is_told_at_once_and_given_up_after_30_seconds() {
    let mut world = chain(World::new(0));
    (0..100).position(|_| flow(&mut world, 1) < 3).unwrap();
    world.split([0].into(), secs(40));
    world.cut(
        world.wires.iter().find(|(_, w)| w.stalled_until > world.now).map(|(&id, _)| id).unwrap(),
        &[0, 1],
    );
    let mut steps_to =
        |count| (1..6_000).find(|_| (flow(&mut world, 1), notices(&world).len()).1 == count);
    let steps = [1, 2, 3].map(|count| steps_to(count).unwrap());
    assert!(steps[0] <= 20 && (2_980..3_020).contains(&steps[1]), "{steps:?}");
    assert!(matches!(
        notices(&world)[..],
        [Notice::Unreachable { .. }, Notice::Gap(_), Notice::Reachable { .. }]
    ));
    (0..500).position(|_| flow(&mut world, 0) == 0).expect("the journal still has it all");
}

#[test]
fn a_returning_link_displaces_a_working_one_only_if_cheaper_and_stable() {
    for (cost, is_displaced) in [(2, false), (1, true)] {
        let mut world = World::new(0);
        for peers in [&[(2, cost)][..], &[(0, 2)], &[(1, 2)]] {
            let host = world.add_host(Config::default(), peers);
            world.start(host);
        }
        world.run_for(secs(15));
        let direct = |world: &World| world.status(0).unwrap().links[1].state;
        world.cut(world.wire_between(Party::Host(0), Party::Host(2)).unwrap(), &[0, 1]);
        world.run_for(secs(8));
        assert_eq!(direct(&world), LinkState::Standby);
        world.run_for(secs(4));
        assert_eq!(direct(&world) == LinkState::Active, is_displaced);
    }
}

#[test]
fn an_event_whose_refusal_is_lost_is_stored_when_it_comes_again() {
    let disk = Disk::default();
    let mut world = chain_on(World::new(0), Some(disk.clone()));
    world.run_until(secs(5), |world| world.apps[PUBLISHER].session.broker().is_some()).unwrap();
    disk.set(Faults { good_syncs: Some(0), ..Faults::default() });
    world.apps[PUBLISHER].frozen_until = world.now + secs(2);
    flow(&mut world, 1);
    for has_failed in [true, false] {
        let is_so =
            |world: &mut World| world.status(0).unwrap().journal.failure.is_some() == has_failed;
        world.run_until(secs(1), is_so).unwrap();
    }
    flow(&mut world, 1);
    world.run_for(ms(200));
    world.cut(world.apps[PUBLISHER].attached.unwrap().0, &[0, 1]);
    world.run_until(secs(5), |world| flow(world, 0) == 0).expect("both events come");
    oracle::streams::check(&world);
}

#[test]
fn a_subscriber_that_is_behind_is_told_what_a_restored_backup_lacks() {
    let disk = Disk::default();
    let mut world = chain_on(World::new(0), Some(disk.clone()));
    let slow = subscribe_and_pause(&mut world);
    publish(&mut world);
    let backup = Disk::holding(disk.files());
    publish(&mut world);
    world.crash(0, true);
    world.hosts[0].disk = Some(backup);
    world.start(0);
    (0..800).for_each(|_| _ = flow(&mut world, 0));
    let slow = &world.apps[SUBSCRIBER].subscriptions[slow];
    assert_eq!((slow.events(), slow.gaps()), (20, 1));
}

#[test]
fn a_journal_that_has_lost_its_manifest_is_not_overtaken_by_a_publisher_that_has_moved() {
    let disk = Disk::default();
    let mut world = chain_on(World::new(0), Some(disk.clone()));
    let slow = subscribe_and_pause(&mut world);
    publish(&mut world);
    world.run_until(secs(1), |world| world.apps[PUBLISHER].is_flushed()).unwrap();
    world.crash(0, true);
    disk.put("manifest.state", Vec::new());
    world.apps[PUBLISHER].hosts = vec![1];
    world.start(0);
    publish(&mut world);
    (0..1_000).for_each(|_| _ = flow(&mut world, 0));
    assert_eq!(world.apps[SUBSCRIBER].subscriptions[slow].events(), 40);
}

#[test]
fn an_earlier_run_that_seems_alive_behind_a_silent_link_does_not_replace_a_later_one() {
    for silence in (2_000..8_000).step_by(500).map(ms) {
        let mut world = chain_on(World::new(0), Some(Disk::default()));
        let move_subscriber = |world: &mut World, host| {
            world.apps[SUBSCRIBER].hosts = vec![host];
            world.cut(world.apps[SUBSCRIBER].attached.unwrap().0, &[0, 1]);
        };
        publish(&mut world);
        let link = world.wire_between(Party::Host(2), Party::Host(1)).unwrap();
        world.wires.get_mut(&link).unwrap().stalled_until = world.now + silence;
        world.crash(0, true);
        world.start(0);
        // The subscriber learns of the second run, and returns to a home that knows only the first.
        move_subscriber(&mut world, 1);
        publish(&mut world);
        (0..30).for_each(|_| _ = flow(&mut world, 0));
        move_subscriber(&mut world, 2);
        world.run_for(silence);
        publish(&mut world);
        assert_eq!(world.apps[SUBSCRIBER].subscriptions[0].gaps(), 0, "after {silence:?}");
        oracle::streams::check(&world);
    }
}

#[test]
fn a_broker_that_is_forgotten_just_as_it_comes_back_is_met_again() {
    for outage in (1_800..3_200).step_by(100).map(ms) {
        let mut world = World::new(0);
        world.quality = |_, parties| {
            let delay = if parties == [Party::Host(3), Party::Host(2)] { ms(300) } else { ms(1) };
            Quality { delay, bytes_per_second: 1 << 30 }
        };
        for peers in [&[][..], &[(0, 1)], &[(1, 1)], &[(2, 1)]] {
            let mut config = Config::default();
            (config.give_up_after, config.forget_after) = (secs(1), secs(1));
            let host = world.add_host(config, peers);
            world.start(host);
        }
        world.run_until(secs(5), |world| world.is_whole()).unwrap();
        world.crash(2, true);
        world.hosts[1].frozen_until = world.now + outage;
        world.run_for(ms(300));
        world.start(2);
        world.run_for(outage + secs(5));
        assert!(world.is_whole(), "after {outage:?}");
    }
}
