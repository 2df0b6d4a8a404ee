//! Checkpoints on the simulator's disk, which loses what was not synced.

#[path = "../../../tests/sim/src/disk.rs"]
#[allow(dead_code, reason = "the simulator has more faults than these tests need")]
mod disk;

use std::path::Path;

use bfsiena_disk::Disk as _;
use fastrand::Rng;

use self::disk::{Disk, Faults};
use super::{Legacy, Storage};

const CHECKPOINTS: u8 = 3;

#[test]
fn a_loss_of_power_at_any_point_leaves_the_last_checkpoint_or_the_one_under_way() {
    for operations in 0.. {
        let faults = Faults { operations_left: Some(operations), ..Faults::default() };
        if survives(faults) == CHECKPOINTS {
            return assert!(operations > 6 * u32::from(CHECKPOINTS));
        }
    }
}

#[test]
fn a_failed_sync_or_a_full_disk_is_an_error_and_spoils_no_checkpoint() {
    for count in 0..2 * u32::from(CHECKPOINTS) {
        assert!(survives(Faults { good_syncs: Some(count), ..Faults::default() }) < CHECKPOINTS);
        let free_bytes = Some(100 * count as usize);
        assert!(survives(Faults { free_bytes, ..Faults::default() }) < CHECKPOINTS);
    }
}

#[test]
fn the_checkpoint_that_a_restart_goes_on_from_survives_a_loss_of_power() {
    for operations in 0..24 {
        for seed in 0..20 {
            let disk = Disk::default();
            write_under(&disk, Faults { operations_left: Some(operations), ..Faults::default() });
            let found = open(&disk).read().unwrap();
            disk.lose_power(&mut Rng::with_seed(seed));
            assert_eq!(open(&disk).read().unwrap(), found, "{operations} operations, seed {seed}");
        }
    }
}

#[test]
fn a_checkpoint_that_is_gone_is_not_taken_for_a_fresh_start() {
    for seed in 0..20 {
        let disk = Disk::default();
        open(&disk).write(&numbered(1)).unwrap();
        disk.lose_power(&mut Rng::with_seed(seed));
        disk.remove("checkpoint").unwrap();
        let error = open(&disk).read().unwrap_err().to_string();
        assert!(error.contains("its file is missing"), "{error}");
    }
}

/// Cuts the power after the faults, in many ways. Returns how many checkpoints were confirmed.
fn survives(faults: Faults) -> u8 {
    let mut confirmed = 0;
    for seed in 0..20 {
        let disk = Disk::default();
        confirmed = write_under(&disk, faults);
        disk.lose_power(&mut Rng::with_seed(seed));
        let mut storage = open(&disk);
        let found = storage.read().unwrap();
        let last = (confirmed > 0).then(|| numbered(confirmed));
        assert!(found == last || found == Some(numbered(confirmed + 1)), "seed {seed}: {found:?}");

        // It is shorter than any unfinished file that may have been left.
        storage.write(&numbered(0)).unwrap();
        assert_eq!(open(&disk).read().unwrap(), Some(numbered(0)));
    }
    confirmed
}

/// Writes checkpoints until one fails, and returns how many did not.
fn write_under(disk: &Disk, faults: Faults) -> u8 {
    let mut storage = open(disk);
    disk.set(faults);
    let written = (1..=CHECKPOINTS).take_while(|&number| storage.write(&numbered(number)).is_ok());
    let confirmed = written.last().unwrap_or(0);
    disk.set(Faults::default());
    confirmed
}

fn open(disk: &Disk) -> Storage {
    Storage::new(Box::new(disk.clone()), Path::new("simulated")).unwrap()
}

fn numbered(number: u8) -> Legacy {
    let parts = vec![vec![number; 100 * usize::from(number)].into()];
    Legacy { shape: String::new(), trails: Vec::new(), parts, owners: Vec::new() }
}
