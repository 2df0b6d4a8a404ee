//! Publishers that repeat each other's ids, at a broker that crashes and whose disk fails.
//!
//! Whatever happens, the journal never has an id twice, and it has every id that was confirmed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Poll, Waker};

use bfsiena_broker::Config;
use bfsiena_broker::store::{Fetch, Piece, Recovered, Start, Wanted};
use bfsiena_client::Event;

use crate::app::{Kind, Published};
use crate::disk::{Disk, Faults};
use crate::world::{World, ms, secs};

const PUBLISHERS: usize = 3;

fn start(seed: u64, config: Config) -> (World, Disk) {
    let (mut world, disk) = (World::new(seed), Disk::default());
    world.add_host(config, &[]);
    world.hosts[0].disk = Some(disk.clone());
    world.start(0);
    (0..PUBLISHERS).for_each(|_| _ = world.add_app(vec![0]));
    (world, disk)
}

fn publish(world: &mut World, app: usize, ids: impl IntoIterator<Item = u32>) {
    world.with_app(app, |app, now| {
        for id in ids {
            let event = Event::from_json("{}").unwrap().with_id(&id.to_string()).unwrap();
            if let Poll::Ready(Ok(_)) =
                app.session.poll_publish(event.view().record(), Waker::noop())
            {
                app.record(event, Kind::Plain, now);
            }
        }
    });
}

fn settle(world: &mut World) {
    let is_settled = |world: &mut World| {
        (0..PUBLISHERS).all(|app| world.with_app(app, |app, _| app.is_flushed()))
    };
    world.run_until(secs(60), is_settled).expect("some events are never answered");
}

fn confirmed(world: &World) -> BTreeSet<String> {
    let settled = world.apps.iter().flat_map(|app| &app.published[..app.settled()]);
    let id = |published: &Published| published.event.id().unwrap().to_owned();
    settled.filter(|published| !published.is_refused).map(id).collect()
}

/// The ids that a start would find in a copy of the disk.
fn journalled(disk: &Disk) -> Vec<String> {
    let found = Recovered::read(Arc::new(Disk::holding(disk.files()))).unwrap();
    let store = found.open("b0", 1, Config::default().retention(true)).unwrap().store;
    let (through, wanted) = (store.catalog(|disk| disk.head), Arc::new(Wanted::new(None, false)));
    let (mut position, mut ids) = (0, Vec::new());
    while position < through {
        let (start, wanted) = (Start::After(position), wanted.clone());
        let fetched =
            store.fetch(&Fetch { start, through, wanted, enough_bytes: 1 << 20 }).unwrap();
        for piece in fetched.pieces {
            let Piece::Events(events) = piece else { panic!("the journal has lost events") };
            ids.extend(events.select().events().map(|(_, event)| event.id().unwrap().to_owned()));
        }
        position = fetched.through;
    }
    ids
}

fn check(seed: u64, world: &World, disk: &Disk) {
    let ids = journalled(disk);
    let distinct = BTreeSet::from_iter(ids.iter().cloned());
    assert_eq!(ids.len(), distinct.len(), "seed {seed}: an id is journalled twice");
    let lost = confirmed(world).difference(&distinct).next().cloned();
    assert_eq!(lost, None, "seed {seed}: an id is confirmed and not journalled");
}

#[test]
fn each_confirmed_id_is_journalled_once_through_crashes_and_failing_disks() {
    let mut refusals = 0;
    for seed in 0..200 {
        let (mut world, disk) = start(seed, Config::default());
        for step in 0..150 {
            // Ids come from a range that moves on, so that most repeats closely follow the first.
            let ids: Vec<_> =
                (0..world.rng.u8(1..8)).map(|_| world.rng.u32(2 * step..2 * step + 8)).collect();
            let app = world.rng.usize(..PUBLISHERS);
            publish(&mut world, app, ids);
            let pause = [0, 1, 5, 200][world.rng.usize(..4)];
            world.run_for(ms(pause));
            match world.rng.u8(..40) {
                0 => disk.set(Faults { good_syncs: Some(world.rng.u32(..3)), ..Faults::default() }),
                1 => disk.set(Faults { free_bytes: Some(100), ..Faults::default() }),
                2..6 => disk.set(Faults::default()),
                6 => {
                    let closes_sockets = world.rng.bool();
                    world.crash(0, closes_sockets);
                    check(seed, &world, &disk);
                    world.start(0);
                }
                _ => {}
            }
        }
        disk.set(Faults::default());
        settle(&mut world);
        check(seed, &world, &disk);
        refusals +=
            world.apps.iter().flat_map(|app| &app.published).filter(|p| p.is_refused).count();
    }
    assert!(refusals > 1_000, "only {refusals} events were refused");
}

/// A journal of 64 KiB keeps few of these events, so their ids come back from the documents.
fn with_saved_ids(count: u32) -> (World, Disk) {
    let mut config = Config::default();
    config.journal_bytes = Some(64 << 10);
    let (mut world, disk) = start(0, config);
    for first in (0..count).step_by(500) {
        publish(&mut world, 0, first..first + 500);
        settle(&mut world);
        world.run_for(secs(1));
    }
    (world, disk)
}

fn pages(disk: &Disk) -> usize {
    disk.files().keys().filter(|name| name.starts_with("ids-")).count()
}

#[test]
fn ids_come_back_from_the_documents_and_those_go_when_their_time_is_over() {
    let (mut world, disk) = with_saved_ids(35_000);
    assert!(world.status(0).unwrap().journal.events < 10_000);
    world.crash(0, false);
    world.start(0);
    assert_eq!((world.status(0).unwrap().ids.remembered, pages(&disk)), (35_000, 2));
    world.run_for(secs(601));
    assert_eq!((world.status(0).unwrap().ids.remembered, pages(&disk)), (0, 0));
    world.crash(0, false);
    world.start(0);
    assert_eq!(world.status(0).unwrap().ids.remembered, 0);
}

#[test]
fn a_folder_whose_events_have_no_ids_keeps_nothing_for_them() {
    let (mut world, disk) = with_saved_ids(0);
    world.with_app(0, |app, now| (0..200).for_each(|_| app.publish(now, (0, 0), 1_000)));
    settle(&mut world);
    world.run_for(secs(1));
    assert_eq!(disk.files().keys().find(|name| name.starts_with("ids")), None);
}

#[test]
fn the_journal_stands_in_for_a_damaged_document() {
    let (mut world, disk) = with_saved_ids(2_000);
    world.crash(0, true);
    disk.put("ids.state", vec![0; 100]);
    world.start(0);
    assert_eq!(world.status(0).unwrap().ids.remembered, 2_000);
}

#[test]
fn a_saved_id_whose_event_an_older_journal_lacks_is_not_known() {
    let (mut world, disk) = with_saved_ids(500);
    let mut copy = disk.files();
    for first in [500, 1_000, 1_500] {
        publish(&mut world, 0, first..first + 500);
        settle(&mut world);
    }
    world.run_for(secs(1));
    world.crash(0, true);
    copy.insert("ids.state".into(), disk.files()["ids.state"].clone());
    world.hosts[0].disk = Some(Disk::holding(copy));
    world.start(0);
    assert_eq!(world.status(0).unwrap().ids.remembered, 500);
}
