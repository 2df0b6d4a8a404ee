//! The store alone on a made-up disk, against a list of what it was given.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_broker::store::{
    self, Entry, Fetch, OpenError, Piece, Recovered, Retention, Start, Store, Wanted,
};
use bfsiena_model::{Event, Filter, Origin, PublisherId};
use bfsiena_wire::{GapCause, Run, Source};
use fastrand::Rng;

use crate::disk::{Damage, Disk, Faults};

/// Segments of 4 KiB, and room for 16 of them.
const SMALL: Retention = Retention { bytes: 64 << 10, age: Duration::MAX };
const LARGE: Retention = Retention { bytes: 1 << 30, age: Duration::MAX };

/// A store, and the model of it.
struct Rig {
    rng: Rng,
    disk: Disk,
    retention: Retention,
    store: Arc<Store>,
    /// The record and time of each committed event; the first has the number 1.
    committed: Vec<(Vec<u8>, u64)>,
    /// The same for each commit that has failed since.
    in_doubt: Vec<Vec<(Vec<u8>, u64)>>,
    now_us: u64,
}

/// What a replay to the head gave.
#[derive(Default)]
struct Replay {
    numbers: Vec<u64>,
    records: Vec<Vec<u8>>,
    damaged: Vec<u64>,
    evicted: u64,
}

fn open(disk: &Disk, retention: Retention, seed: u64) -> Result<Arc<Store>, OpenError> {
    Ok(Recovered::read(Arc::new(disk.clone()))?.open("a", seed, retention)?.store)
}

fn check(disk: &Disk) -> store::Findings {
    store::check(Arc::new(disk.clone())).unwrap()
}

impl Rig {
    fn new(seed: u64, retention: Retention) -> Self {
        let (mut rng, disk) = (Rng::with_seed(seed), Disk::default());
        let store = open(&disk, retention, rng.u64(..)).unwrap();
        Self { rng, disk, retention, store, committed: vec![], in_doubt: vec![], now_us: 1 }
    }

    /// About 30 KiB in several segments, over a few runs.
    fn filled(seed: u64) -> Self {
        let mut rig = Self::new(seed, SMALL);
        for round in 1..=40 {
            assert!(rig.commit_some());
            if round % 15 == 0 {
                rig.restart();
            }
        }
        rig
    }

    /// Commits an entry for each list of events, and says whether that worked.
    fn commit(&mut self, batches: &[Vec<Event>]) -> bool {
        let (mut entries, mut events) = (Vec::new(), Vec::new());
        for batch in batches {
            self.now_us += self.rng.u64(..3);
            let (first, time_us) = ((self.committed.len() + events.len() + 1) as u64, self.now_us);
            let records: Vec<_> = batch.iter().map(|e| e.view().record().to_vec()).collect();
            let origin = Origin { publisher: PublisherId(1), time_us, user: None };
            let source = Source {
                origin,
                offset: 0,
                resent: false,
                is_companion: false,
                handovers: Vec::new(),
            };
            let (count, bytes) = (batch.len() as u32, records.concat());
            let run = Run { first, count, bytes: 0..bytes.len(), label: 0..0 };
            entries.push(Entry { source, run, records: bytes.into(), time_us });
            events.extend(records.into_iter().map(|record| (record, time_us)));
        }
        let is_stored = self.store.commit(&entries, self.now_us).is_ok();
        if is_stored {
            self.committed.extend(events);
            self.in_doubt.clear();
        } else {
            self.in_doubt.push(events);
        }
        is_stored
    }

    /// Up to three entries of up to three events.
    fn commit_some(&mut self) -> bool {
        let mut rng = self.rng.fork();
        let sizes: Vec<_> = (0..rng.u8(1..=3)).map(|_| rng.u8(1..=3)).collect();
        let mut event = || {
            let (id, pad) = (rng.u32(..), "-".repeat(rng.usize(..200)));
            Event::from_json(&format!(r#"{{"id":{id},"pad":"{pad}"}}"#)).unwrap()
        };
        let batch = |size| (0..size).map(|_| event()).collect();
        self.commit(&sizes.into_iter().map(batch).collect::<Vec<_>>())
    }

    /// Opens the folder again. It may have kept the start of a commit that failed.
    fn restart(&mut self) {
        self.disk.set(Faults::default());
        let before = self.store.id;
        self.store = open(&self.disk, self.retention, self.rng.u64(..)).unwrap();
        assert!(self.store.id != before);
        let head = self.store.catalog(|disk| disk.head) as usize;
        assert!(head >= self.committed.len(), "numbers would be used again");
        let kept = self.read(Start::After(self.committed.len() as u64), None).records;
        if head > self.committed.len() {
            let is_source = |events: &&Vec<(Vec<u8>, u64)>| {
                events.iter().map(|event| &event.0).take(kept.len()).eq(&kept)
            };
            let events = self.in_doubt.iter().find(is_source).expect("events are made up");
            self.committed.extend_from_slice(&events[..kept.len()]);
        }
        assert_eq!(head, self.committed.len(), "a needless gap");
    }

    fn read(&mut self, mut start: Start, filter: Option<&str>) -> Replay {
        let wanted = Arc::new(Wanted::new(filter.map(|f| Filter::parse(f).unwrap()), false));
        let (through, mut replay) = (self.store.catalog(|disk| disk.head), Replay::default());
        while start != Start::After(through) {
            let (wanted, enough_bytes) = (wanted.clone(), 1 << self.rng.u8(..22));
            let fetched =
                self.store.fetch(&Fetch { start, through, wanted, enough_bytes }).unwrap();
            fetched.pieces.into_iter().for_each(|piece| replay.take(piece));
            assert!(start != Start::After(fetched.through), "it is stuck at {start:?}");
            start = Start::After(fetched.through);
        }
        replay
    }

    /// Reads everything: each number is evicted, damaged, or the event that was committed.
    fn verify(&mut self) -> Replay {
        let replay = self.read(Start::After(0), None);
        for (&number, record) in replay.numbers.iter().zip(&replay.records) {
            assert!(*record == self.committed[number as usize - 1].0, "event {number} is another");
        }
        let kept = replay.evicted + 1..=self.committed.len() as u64;
        let damaged: BTreeSet<_> = replay.damaged.iter().collect();
        assert_eq!(replay.numbers, Vec::from_iter(kept.filter(|n| !damaged.contains(n))));
        replay
    }

    /// The numbers from the first of a segment to the last.
    fn span_of(&self, files: &[String], name: &str) -> std::ops::Range<u64> {
        let first = |name: &str| name[..20].parse::<u64>().unwrap();
        let later = files.iter().filter(|f| f.ends_with(".events") && first(f) > first(name));
        first(name)..later.map(|f| first(f)).min().unwrap_or(self.committed.len() as u64 + 1)
    }
}

impl Replay {
    fn take(&mut self, piece: Piece) {
        match piece {
            Piece::Events(excerpt) => {
                for (run, event) in excerpt.select().events() {
                    self.numbers.push(run.first);
                    self.records.push(event.record().to_vec());
                }
            }
            Piece::Lost { through, cause: GapCause::Evicted, .. } => self.evicted = through,
            Piece::Lost { after, through, .. } => self.damaged.extend(after + 1..=through),
        }
    }
}

#[test]
fn what_was_committed_survives_any_crash_and_any_failure() {
    for seed in 0..150 {
        let (mut rig, mut rng) = (Rig::new(seed, SMALL), Rng::with_seed(!seed));
        for round in 0..40 {
            rig.disk.set(Faults {
                operations_left: Some(rng.u32(..90)),
                good_syncs: rng.bool().then(|| rng.u32(..20)),
                free_bytes: (rng.u8(..5) == 0).then(|| rng.usize(..12_000)),
            });
            (0..rng.u8(..12)).for_each(|_| _ = rig.commit_some());
            if rng.bool() {
                rig.disk.lose_power(&mut rng);
            }
            rig.restart();
            let replay = rig.verify();
            assert_eq!(replay.damaged, [0; 0], "seed {seed}, round {round}");
            assert!(replay.evicted == 0 || replay.numbers.len() > 200, "seed {seed} keeps little");
            // Until then, what the start has found beyond the mark may not be on the device.
            if !rig.in_doubt.is_empty() {
                assert!(rig.commit(&[]));
            }
        }
        assert_eq!(check(&rig.disk).lost_events, 0, "seed {seed}");
    }
}

#[test]
fn damage_to_a_segment_costs_only_the_entries_that_it_touches() {
    for (seed, damage) in (0..400).zip(Damage::ALL.into_iter().cycle()) {
        let mut rig = Rig::filled(seed);
        let files = Vec::from_iter(rig.disk.files().into_keys());
        let names = rig.disk.damage(&mut rig.rng, ".events", damage);
        let findings = check(&rig.disk);
        rig.restart();
        let touched: Vec<_> = names.iter().flat_map(|name| rig.span_of(&files, name)).collect();
        assert!(rig.commit_some());
        let Replay { damaged, evicted, .. } = rig.verify();
        let case = format!("seed {seed}: {damage:?} in {names:?} cost {damaged:?}");
        assert!(!damaged.is_empty() && damaged.iter().all(|n| touched.contains(n)), "{case}");
        assert!(!matches!(damage, Damage::FlippedBit) || damaged.len() <= 3, "{case}");
        assert_eq!(evicted, 0, "{case}");
        assert_eq!(findings.lost_events, damaged.len() as u64, "{case}");
        assert!(!findings.damage.is_empty(), "{case}");
    }
}

#[test]
fn damage_to_any_other_file_costs_no_event() {
    for seed in 0..240 {
        let ending = [".index", "manifest.state", "mark"][seed as usize % 3];
        let (damage, mut rig) = (Damage::ALL[seed as usize % 4], Rig::filled(seed));
        let names = rig.disk.damage(&mut rig.rng, ending, damage);
        let case = format!("seed {seed}: {damage:?} in {names:?}");
        // A segment may have no index, or a short one, after a crash.
        let may_pass = ending == ".index" && matches!(damage, Damage::Missing | Damage::Truncated);
        assert!(names.is_empty() || may_pass || !check(&rig.disk).damage.is_empty(), "{case}");
        rig.restart();
        assert!(rig.commit_some());
        assert_eq!(rig.verify().numbers.len(), rig.committed.len(), "{case}");
        assert!(ending == ".index" || check(&rig.disk).damage.is_empty(), "{case} stays");
    }
}

#[test]
fn a_restored_backup_goes_on_under_a_new_id_from_where_it_ends() {
    let mut rig = Rig::filled(0);
    let (backup, id, end) = (rig.disk.files(), rig.store.id, rig.committed.len() as u64);
    assert!(rig.commit_some());
    let restored = open(&Disk::holding(backup), SMALL, 1).unwrap();
    assert!(restored.id != id);
    assert_eq!(restored.earlier.last().map(|era| (era.id, era.end)), Some((id, end)));
}

#[test]
fn a_replay_starts_at_the_first_event_of_a_time() {
    let mut rig = Rig::filled(0);
    for time_us in 0..=rig.now_us {
        let numbers = (1..).zip(&rig.committed).filter(|(_, event)| event.1 >= time_us);
        let expected: Vec<u64> = numbers.map(|(number, _)| number).collect();
        let replay = rig.read(Start::Time(time_us), None);
        assert_eq!((replay.numbers, replay.damaged, replay.evicted), (expected, vec![], 0));
    }
}

#[test]
fn summaries_skip_the_blocks_without_a_match_and_no_others() {
    let mut rig = Rig::new(0, LARGE);
    let event = |json: &str| Event::from_json(json).unwrap();
    let events = [
        event(r#"{"n":12,"on":true,"deep":{"er":{"id":"x"}},"list":[7]}"#),
        event(r#"{"n":12.0,"big":18446744073709551615,"zero":-0.0}"#),
        event(r#"{"n":-3,"half":0.5,"large":1e18,"deep":{"er":3}}"#),
        event(r#"{"n":"12"}"#).with_topic("a/b").unwrap(),
    ];
    // Two of these end a block.
    let filler = event(&format!(r#"{{"pad":"{}"}}"#, "-".repeat(600 << 10)));
    for event in &events {
        assert!(rig.commit(&[vec![event.clone()], vec![filler.clone()], vec![filler.clone()]]));
    }
    let cases = [
        ("n = 12", true),
        ("12.0 = n", true),
        ("n = '12'", true),
        ("n IN (-3, 12.0, 99)", true),
        ("on = TRUE", true),
        ("deep.er.id = 'x'", true),
        ("deep.er = 3 OR on = TRUE", true),
        ("n = 12 AND big > 0", true),
        ("big = 18446744073709551615", true),
        ("zero = 0", true),
        ("large = 1000000000000000000", true),
        ("$topic = 'a/b'", true),
        ("on", true),
        ("NOT (n <> 12 OR big IS NULL)", true),
        ("n = 3 * 4 AND deep.er.id LIKE '%x%'", true),
        ("n IS NULL OR n = -3", false),
        ("$topic LIKE '%/b' OR n ILIKE '%2'", false),
        ("half = 0.5", false),
        ("list[0] = 7", false),
        ("n = 99 OR half > 0", false),
        ("NOT n = 12", false),
    ];
    let matches = |filter: &str| {
        let filter = Filter::parse(filter).unwrap();
        let numbered = (1..).zip(events.iter().flat_map(|event| [event, &filler, &filler]));
        numbered.filter(|(_, event)| filter.matches(event)).map(|(n, _)| n).collect::<Vec<u64>>()
    };
    for (filter, _) in cases {
        assert!(!matches(filter).is_empty(), "{filter} shows nothing");
        assert_eq!(rig.read(Start::After(0), Some(filter)).numbers, matches(filter), "{filter}");
    }
    // With the segment blank, what is read shows as damaged.
    for (name, bytes) in rig.disk.files().iter().filter(|(name, _)| name.ends_with(".events")) {
        rig.disk.put(name, vec![0; bytes.len()]);
    }
    for (filter, skips) in cases {
        let read = rig.read(Start::After(0), Some(filter)).damaged;
        assert_eq!(read.len() < rig.committed.len(), skips, "{filter} read {read:?}");
    }
}

#[test]
fn retention_bounds_the_size_and_the_age() {
    let mut rig = Rig::new(0, Retention { age: Duration::from_secs(8), ..SMALL });
    let size = |rig: &Rig| {
        let files = rig.disk.files().into_iter().filter(|(name, _)| name.contains('-'));
        files.map(|(_, bytes)| bytes.len() as u64).sum::<u64>()
    };
    for _ in 0..300 {
        assert!(rig.commit_some() && size(&rig) <= SMALL.bytes);
    }
    assert!(size(&rig) > SMALL.bytes * 7 / 8 && rig.verify().evicted > 0);
    for (later_us, is_kept) in [(7_000_000, true), (1_100_000, false)] {
        rig.now_us += later_us;
        assert!(rig.commit(&[]));
        assert_eq!(!rig.verify().numbers.is_empty(), is_kept);
    }
    rig.restart();
    assert!(rig.commit_some() && rig.verify().damaged.is_empty());
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let Rig { disk, .. } = Rig::filled(0);
    disk.put("format", "bfsiena data 3\n".into());
    let before = disk.files();
    assert!(matches!(open(&disk, SMALL, 0), Err(OpenError::Newer(3))));
    assert!(matches!(store::check(Arc::new(disk.clone())), Err(OpenError::Newer(3))));
    assert!(disk.files() == before);
}
