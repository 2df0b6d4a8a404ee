//! The spool alone on a made-up disk, against a map of what it was given.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_broker::store::spool::{Change, Key, Record};
use bfsiena_broker::store::{self, Recovered, Retention, Store};
use fastrand::Rng;

use crate::disk::{Damage, Disk, Faults};

/// It makes segments of 4 KiB.
const SMALL: Retention = Retention { bytes: 64 << 10, age: Duration::MAX };

type Model = BTreeMap<Key, Vec<u8>>;

struct Rig {
    rng: Rng,
    disk: Disk,
    store: Arc<Store>,
    /// What has been committed, and then what each commit that has failed since would have left.
    models: Vec<Model>,
    failed: Vec<Change>,
}

fn keys() -> Vec<Key> {
    (0..3).flat_map(|owner| (0..12).map(move |number| Key { owner, kind: 1, number })).collect()
}

fn open(disk: &Disk, rng: &mut Rng) -> Arc<Store> {
    let found = Recovered::read(Arc::new(disk.clone())).unwrap();
    found.open("a", rng.u64(..), SMALL).unwrap().store
}

fn damage(disk: &Disk) -> Vec<String> {
    store::check(Arc::new(disk.clone())).unwrap().damage
}

impl Rig {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let disk = Disk::default();
        let store = open(&disk, &mut rng);
        Self { rng, disk, store, models: vec![Model::new()], failed: Vec::new() }
    }

    fn commit(&mut self) {
        let mut model = self.models.last().unwrap().clone();
        for _ in 0..self.rng.u8(..6) {
            // One record stays for long, as one old job does.
            let key =
                self.rng.choice(keys()).filter(|key| key.owner > 0 || !model.contains_key(key));
            let Some(key) = key else { continue };
            self.failed.push(match self.rng.u8(..30) {
                0 if key.owner > 0 => {
                    model.retain(|other, _| other.owner != key.owner);
                    Change::Clear(key.owner)
                }
                1..10 => {
                    model.remove(&key);
                    Change::Remove(key)
                }
                _ => {
                    let bytes = vec![self.rng.u8(1..); self.rng.usize(2..200)];
                    model.insert(key, bytes.clone());
                    Change::Put(
                        key,
                        Record {
                            head: bytes[..2].to_vec().into(),
                            body: bytes[2..].to_vec().into(),
                        },
                    )
                }
            });
        }
        self.models.push(model);
        if self.store.spool(&self.failed).is_ok() {
            self.failed.clear();
            self.models.drain(..self.models.len() - 1);
        }
    }

    fn contents(&self) -> Model {
        let records = keys().into_iter().zip(self.store.unspool(&keys()).unwrap());
        records
            .filter_map(|(key, record)| Some((key, record.map(|r| [r.head, r.body].concat())?)))
            .collect()
    }

    fn restart(&mut self) {
        self.disk.set(Faults::default());
        self.failed.clear();
        self.store = open(&self.disk, &mut self.rng);
    }
}

#[test]
fn a_commit_is_all_or_nothing_through_failures_and_losses_of_power() {
    for seed in 0..150 {
        let mut rig = Rig::new(seed);
        for _ in 0..12 {
            (0..rig.rng.u8(..30)).for_each(|_| rig.commit());
            rig.disk.set(match rig.rng.u8(..3) {
                0 => Faults { operations_left: Some(rig.rng.u32(..12)), ..Faults::default() },
                1 => Faults { good_syncs: Some(rig.rng.u32(..3)), ..Faults::default() },
                _ => Faults { free_bytes: Some(rig.rng.usize(..2_000)), ..Faults::default() },
            });
            (0..rig.rng.u8(..6)).for_each(|_| rig.commit());
            rig.disk.set(Faults::default());
            match rig.rng.u8(..3) {
                0 => continue,
                1 => rig.disk.lose_power(&mut rig.rng),
                _ => {}
            }
            assert_eq!(damage(&rig.disk), [""; 0], "seed {seed}");
            rig.restart();
            // What a failed sync has left in the cache may go with the next loss of power.
            let found = rig.models.iter().rposition(|model| *model == rig.contents());
            rig.models.truncate(1 + found.unwrap_or_else(|| panic!("not durable: seed {seed}")));
        }
    }
}

#[test]
fn its_files_stay_in_proportion_to_its_live_records() {
    let mut rig = Rig::new(0);
    for _ in 0..2_000 {
        rig.commit();
        let bytes: usize = rig.disk.files().values().map(Vec::len).sum();
        assert!(bytes < 2 * keys().len() * 240 + (20 << 10), "{bytes} bytes");
    }
    assert_eq!(rig.contents(), rig.models[0]);
}

#[test]
fn damage_that_changes_anything_is_told_and_then_cleaned_away() {
    let mut told = 0;
    for seed in 0..200 {
        let mut rig = Rig::new(seed);
        (0..60).for_each(|_| rig.commit());
        rig.disk = Disk::holding(rig.disk.files());
        rig.disk.damage(&mut rig.rng, ".spool", Damage::ALL[seed as usize % Damage::ALL.len()]);
        let is_told = !damage(&rig.disk).is_empty();
        rig.restart();
        assert!(is_told || rig.contents() == rig.models[0], "silent loss: seed {seed}");
        told += usize::from(is_told);

        rig.models = vec![rig.contents()];
        (0..20).for_each(|_| rig.commit());
        assert_eq!(damage(&rig.disk), [""; 0], "seed {seed}");
        assert_eq!(rig.contents(), rig.models[0], "seed {seed}");
    }
    assert!(told > 150, "only {told} were told");
}
