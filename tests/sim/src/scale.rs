//! What the overlay costs in a large network: a random mesh with three links a broker on average,
//! 1 ms a link, and at each broker one subscriber that wants a hundredth of all events.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use bfsiena_broker::Config;
use bfsiena_wire::{Frame, LinkMessage, Routed};

use crate::oracle;
use crate::tap::{Tap, Written};
use crate::world::{World, ms, secs};

const EVENTS: usize = 500;

#[derive(Debug)]
#[cfg_attr(not(test), expect(dead_code, reason = "the figures are printed by `Debug`"))]
pub struct Costs {
    /// The table bytes that each broker received to learn every other's filter.
    pub table_bytes_per_broker: usize,
    /// Table and acknowledgement frames, on all links, for one more subscription.
    pub frames_per_subscribe: usize,
    /// Events sent on links that led to a subscriber who wanted them, and on links that did not.
    pub needed_sends: u64,
    pub wasted_sends: u64,
    /// From the death of the best-connected broker until an event published then has reached
    /// every subscriber that wants it, and the frames on all links meanwhile.
    pub time_to_heal: Duration,
    pub frames_to_heal: usize,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    table_bytes: usize,
    round_frames: usize,
    link_frames: usize,
}

pub fn measure(brokers: usize) -> Costs {
    let (mut world, counts) = network(brokers);
    let is_ready = |world: &mut World| {
        world.apps.iter().all(|app| app.subscriptions.iter().all(|s| s.is_ready()))
    };
    (0..brokers).for_each(|app| {
        _ = world.with_app(app, |a, _| a.subscribe_to(&format!("x = {}", app % 100)))
    });
    world.run_until(secs(30), is_ready).expect("every subscription becomes ready");
    publish(&mut world, &[0]);
    let table_bytes_per_broker = counts.take().table_bytes / brokers;

    world.with_app(brokers / 2, |app, _| app.subscribe_to("y = 99"));
    world.run_until(secs(30), is_ready).expect("the subscription becomes ready");
    let frames_per_subscribe = counts.take().round_frames;

    let (before, values) =
        (events_sent(&world), (0..EVENTS).map(|_| world.rng.u32(..100)).collect::<Vec<_>>());
    publish(&mut world, &values);
    let needed_sends = links_needed(&world, &values);
    let wasted_sends = events_sent(&world) - before - needed_sends;

    let hub = (1..brokers).max_by_key(|&host| world.status(host).unwrap().links.len()).unwrap();
    (0..world.apps[hub].subscriptions.len()).for_each(|at| world.apps[hub].unsubscribe(at));
    counts.take();
    world.crash(hub, true);
    let time_to_heal = publish(&mut world, &(0..100).collect::<Vec<_>>());
    let frames_to_heal = counts.take().link_frames;
    oracle::streams::check(&world);
    Costs {
        table_bytes_per_broker,
        frames_per_subscribe,
        needed_sends,
        wasted_sends,
        time_to_heal,
        frames_to_heal,
    }
}

/// A ring with chords, which no single death divides. App `n` is at broker `n`.
fn network(brokers: usize) -> (World, Rc<RefCell<Counts>>) {
    let mut world = World::new(1);
    for host in 0..brokers {
        let chord =
            (host % 2 == 0).then(|| world.rng.usize(..brokers)).filter(|&peer| peer != host);
        let peers: Vec<_> =
            chord.into_iter().chain([(host + 1) % brokers]).map(|peer| (peer, 1)).collect();
        world.add_host(Config::default(), &peers);
    }
    (0..brokers).for_each(|host| world.start(host));
    let counts = Rc::<RefCell<Counts>>::default();
    let tapped = counts.clone();
    world.tap = Some(Tap::new(move |Written { frame, bytes, .. }| {
        let mut counts = tapped.borrow_mut();
        counts.link_frames += usize::from(matches!(frame, Frame::Link(_) | Frame::Batch(_)));
        match frame {
            Frame::Link(LinkMessage::Table { .. }) => {
                counts.table_bytes += bytes;
                counts.round_frames += 1;
            }
            Frame::Link(LinkMessage::Routed {
                message: Routed::Ack { .. } | Routed::RemindAck,
                ..
            }) => {
                counts.round_frames += 1;
            }
            _ => {}
        }
    }));
    world.run_for(secs(2));
    assert!(world.is_whole(), "the network forms");
    (0..brokers).for_each(|host| _ = world.add_app(vec![host]));
    world.run_for(ms(100));
    (world, counts)
}

/// Publishes at broker 0, and returns how long it took until everyone had what it wants.
fn publish(world: &mut World, values: &[u32]) -> Duration {
    let wanted = |app: usize| values.iter().filter(|&&x| x as usize == app % 100).count();
    let due: Vec<_> =
        world.apps.iter().map(|app| app.subscriptions[0].events() + wanted(app.index)).collect();
    world.with_app(0, |app, now| values.iter().for_each(|&x| app.publish(now, (x, 0), 0)));
    let has_all = |world: &mut World| {
        (0..due.len()).for_each(|app| world.with_app(app, |app, now| app.read(now, EVENTS)));
        let mut firsts = world.apps.iter().map(|app| &app.subscriptions[0]).zip(&due);
        firsts.all(|(subscription, &due)| subscription.is_dropped || subscription.events() == due)
    };
    world.run_until(secs(30), has_all).expect("every event arrives")
}

fn events_sent(world: &World) -> u64 {
    let links = (0..world.hosts.len()).flat_map(|host| world.status(host).unwrap().links);
    links.map(|link| link.events_out).sum()
}

fn links_needed(world: &World, values: &[u32]) -> u64 {
    let parents: std::collections::BTreeMap<_, _> =
        world.status(0).unwrap().tree.into_iter().map(|(parent, child)| (child, parent)).collect();
    let links_for = |&x: &u32| {
        let homes = (x as usize..world.hosts.len()).step_by(100).map(|host| format!("b{host}"));
        let ways =
            homes.flat_map(|home| std::iter::successors(Some(home), |at| parents.get(at).cloned()));
        ways.filter(|broker| broker != "b0").collect::<BTreeSet<_>>().len() as u64
    };
    values.iter().map(links_for).sum()
}

#[test]
fn a_small_network_wastes_little_and_heals_quickly() {
    let costs = measure(30);
    assert!(costs.wasted_sends * 100 <= costs.needed_sends, "{costs:?}");
    assert!(costs.time_to_heal < secs(1) && costs.frames_to_heal > 0, "{costs:?}");
    assert!((2 * 29..29 * 30).contains(&costs.frames_per_subscribe), "{costs:?}");
    assert!(costs.table_bytes_per_broker < 30 * 100, "{costs:?}");
}
