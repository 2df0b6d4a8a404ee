//! Makes up the brokers and the applications of a run.

use std::time::Duration;

use bfsiena_broker::{Allowance, Config, SnapshotRule, Strategy};
use bfsiena_wire::Subscribe;
use clap::ValueEnum;
use fastrand::Rng;

use super::rules::PEER_TOKEN;
use super::traffic::filter;
use super::{Chaos, Feature, Weather};
use crate::disk::Disk;
use crate::wire::Quality;
use crate::world::{World, secs};

impl Chaos {
    pub(super) fn new(seed: u64, only: Option<&[Feature]>) -> Self {
        use Weather::{Calm, Harsh, Rough};
        let mut world = World::new(seed);
        let mut rng = world.rng.fork();
        let weather = rng.choice([Calm, Rough, Rough, Rough, Harsh, Harsh, Harsh, Harsh]).unwrap();
        let is_harsh = weather == Harsh;
        let mut feature_rng = Rng::with_seed(seed.rotate_left(32) ^ 0x5eed);
        let mut features = Feature::value_variants().to_vec();
        features.retain(|feature| feature_rng.bool() && only.is_none_or(|o| o.contains(feature)));
        let has = |feature| features.contains(&feature);
        let count = if rng.u8(..8) == 0 { rng.usize(2..=30) } else { rng.usize(2..=7) };
        let home = has(Feature::Durable).then(|| feature_rng.usize(..count));
        for host in 0..count {
            let mut peers: Vec<usize> = (host > 0).then(|| rng.usize(..host)).into_iter().collect();
            peers
                .extend((rng.u8(..3) > 0).then(|| rng.usize(..count)).filter(|&peer| peer != host));
            let peers: Vec<_> =
                peers.into_iter().map(|peer| (peer, 1 + u32::from(rng.u8(..5) == 0))).collect();
            let mut config = config(&mut rng, is_harsh);
            config
                .snapshots
                .extend(has(Feature::Snapshots).then(|| SnapshotRule::new("TRUE", "key")));
            if has(Feature::Costly) {
                config.allowance = meagre_allowance(&mut feature_rng);
            }
            if has(Feature::SmallBacklogs) {
                config.backlog_bytes = feature_rng.choice([16 << 10, 64 << 10]);
            } else if weather == Calm && !has(Feature::Costly) && !has(Feature::Samples) {
                // With nothing in their way, backlogs must keep all that journals drop.
                config.journal_bytes = Some(64 << 10);
            }
            config.access.peer_token = has(Feature::Rules).then(|| PEER_TOKEN.into());
            world.add_host(config, &peers);
            // The other seeds include those that failed before there were disks.
            let has_disk = matches!(seed % 8, 1..=4) && world.disk_rng.u8(..4) > 0;
            world.hosts[host].disk = (has_disk || Some(host) == home).then(Disk::default);
            world.start(host);
        }
        world.quality = |rng, _| Quality {
            delay: Duration::from_micros(rng.choice([50, 500, 5_000, 40_000]).unwrap()),
            bytes_per_second: rng.choice([200_000, 2_000_000, 1_000_000_000]).unwrap(),
        };
        let edges = rng.choose_multiple(0..count, count.min(3));
        let some = |rng: &mut Rng, hosts: &[usize]| {
            let count = rng.usize(1..=3);
            rng.choose_multiple(hosts.iter().copied(), count)
        };
        let everywhere: Vec<usize> = (0..count).collect();
        let mut add_app = |hosts| {
            let user = has(Feature::Rules).then(|| format!("user{}", world.apps.len()));
            world.add_app_as(user, hosts)
        };
        let publishers: Vec<_> =
            (0..rng.u8(1..=3)).map(|_| add_app(some(&mut rng, &edges))).collect();
        let mut subscribers: Vec<_> =
            (0..rng.u8(1..=5)).map(|_| add_app(some(&mut rng, &everywhere))).collect();
        subscribers.push(publishers[0]);
        let group = rng.bool().then(|| {
            let key = rng.bool().then(|| "y".into());
            let buffer_bytes = rng.choice([2 << 10, 8 << 20]).unwrap();
            let watermarks = has(Feature::Watermarks) && feature_rng.bool();
            (Subscribe { key, buffer_bytes, watermarks, ..Subscribe::default() }, filter(&mut rng))
        });
        let mut chaos = Self {
            world,
            weather,
            features,
            feature_rng,
            durable: None,
            tally: Default::default(),
            untold: Default::default(),
            group,
            edges,
            publishers,
            subscribers,
            restarts: Default::default(),
            backups: Default::default(),
            damaged: Default::default(),
            contacts: Default::default(),
            whole_at: Duration::ZERO,
        };
        home.into_iter().for_each(|home| chaos.add_workers(home));
        if chaos.has(Feature::Rules) {
            chaos.give_first_rules();
        }
        chaos
    }
}

/// With so little, ordinary filters are in doubt or cost too much, and batches are cut.
fn meagre_allowance(rng: &mut Rng) -> Allowance {
    Allowance {
        max_event_steps: rng.choice([0, 8, 1 << 18]).unwrap(),
        max_job_steps: rng.choice([1, 100]).unwrap(),
        steps_per_event: rng.choice([0, 1, 8]).unwrap(),
        steps_per_microsecond: 0,
        burst_steps: rng.choice([0, 100, 2_000]).unwrap(),
    }
}

fn config(rng: &mut Rng, is_harsh: bool) -> Config {
    let mut config = Config::default();
    config.routing =
        rng.choice([Strategy::Edge, Strategy::EdgePredicates, Strategy::Content]).unwrap();
    config.link_timeout = secs(2);
    config.link_window_bytes = rng.choice([4 << 10, 64 << 10, 4 << 20]).unwrap();
    config.link_queue_bytes = rng.choice([8 << 10, 64 << 10, 40 << 20]).unwrap();
    (config.give_up_after, config.forget_after) =
        if is_harsh { (secs(4), secs(6)) } else { (secs(60), secs(1)) };
    if is_harsh {
        config.journal_bytes = rng.choice([64 << 10, 256 << 10, 64 << 20]);
    }
    config
}
