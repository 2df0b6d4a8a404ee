//! What happens to data folders. It draws on a generator of its own, so that a run without them
//! does not change when this does.

use std::collections::BTreeMap;
use std::sync::Arc;

use bfsiena_broker::store;

use super::{Chaos, Weather};
use crate::disk::{Damage, Disk, Faults};
use crate::world::ms;

pub struct Backup {
    files: BTreeMap<String, Vec<u8>>,
    runs: Vec<u64>,
    /// How many events each app had had confirmed.
    confirmed: Vec<usize>,
}

impl Chaos {
    pub(super) fn disturb_disks(&mut self) {
        let (mut rng, is_harsh) = (self.world.disk_rng.fork(), self.weather == Weather::Harsh);
        let home = self.durable.as_ref().map(|durable| durable.home);
        let host = rng.choice(Vec::from_iter(self.edges.iter().copied().chain(home))).unwrap();
        let Some(disk) = self.world.hosts[host].disk.clone() else { return };
        let Some(status) = self.world.status(host) else { return };
        // A journal that dies before its first event is not announced again, which is a gap.
        let is_announced = status.journal.events > 0 || !self.edges.contains(&host);
        match rng.u16(..400) {
            0 => self
                .spoil(host, Faults { free_bytes: Some(rng.usize(..20_000)), ..Faults::default() }),
            1..3 => {
                self.spoil(host, Faults { good_syncs: Some(rng.u32(..4)), ..Faults::default() })
            }
            3..10 => disk.set(Faults::default()),
            10..12 => {
                let confirmed = self.world.apps.iter().map(|app| app.settled()).collect();
                let (files, runs) = (disk.files(), self.world.hosts[host].runs.clone());
                self.backups.insert(host, Backup { files, runs, confirmed });
            }
            kind @ 12..15 if is_harsh || is_announced && self.restarts.is_empty() => {
                match kind {
                    12 => self.world.shut_down(host),
                    _ => self.world.crash(host, kind == 13),
                }
                let outage = ms(rng.choice([30, 300, 1_500]).unwrap());
                self.restarts.insert(host, self.world.now + outage);
            }
            _ => {}
        }
    }

    /// Checks a folder, and does to it what may be done while its broker is down.
    pub(super) fn tamper(&mut self, host: usize) {
        let mut rng = self.world.disk_rng.fork();
        let Some(disk) = self.world.hosts[host].disk.clone() else { return };
        disk.set(Faults::default());
        if !self.damaged.contains(&host) {
            // Subscribers seldom need the last events again, so their streams would not show this.
            let lost = store::check(Arc::new(disk.clone())).unwrap().lost_events;
            assert!(lost == 0, "not durable: b{host} has lost {lost} confirmed events");
        }
        match rng.u8(..8) {
            _ if self.weather != Weather::Harsh => {}
            0..3 => {
                let copy = Disk::holding(disk.files());
                let ending = rng
                    .choice([".events", ".events", ".index", ".state", "mark", ".spool"])
                    .unwrap();
                let damage = rng.choice(Damage::ALL).unwrap();
                let names = copy.damage(&mut rng, ending, damage);
                // The filters of a set may be lost, and so may acknowledgements. That is told as a gap.
                self.world.hosts[host].was_restored |= ending == ".spool";
                // A document holds its contents twice, so one flipped bit must cost nothing.
                self.world.has_lost_durable |= !matches!(damage, Damage::FlippedBit)
                    && names
                        .iter()
                        .any(|name| name.starts_with("durable-") || name == "homes.state");
                self.world.hosts[host].disk = Some(copy);
                self.damaged.insert(host);
            }
            3..5 => self.restore(host),
            5 => self.spoil(host, Faults { free_bytes: Some(100), ..Faults::default() }),
            _ => {}
        }
    }

    /// Mends the disks. A publisher that one has refused connects anew with its next event.
    pub(super) fn heal_disks(&mut self) {
        if self.world.hosts.iter().all(|host| host.disk.is_none()) {
            return;
        }
        self.until("store events again", |chaos| {
            let world = &chaos.world;
            world.hosts.iter().flat_map(|host| &host.disk).for_each(|d| d.set(Faults::default()));
            (0..world.hosts.len())
                .all(|host| world.status(host).is_some_and(|s| s.journal.failure.is_none()))
                && chaos.restarts.is_empty()
        });
        for &app in &self.publishers {
            self.world.with_app(app, |app, now| app.publish(now, (0, 0), 0));
        }
        self.flush();
    }

    fn spoil(&mut self, host: usize, faults: Faults) {
        let host = &mut self.world.hosts[host];
        host.has_had_bad_disk = true;
        host.disk.iter().for_each(|disk| disk.set(faults));
    }

    fn restore(&mut self, host: usize) {
        let Some(Backup { files, runs, confirmed }) = self.backups.remove(&host) else { return };
        let host = &mut self.world.hosts[host];
        for (app, confirmed) in self.world.apps.iter_mut().zip(confirmed) {
            for published in &mut app.published[confirmed..] {
                published.may_be_erased |=
                    published.offered_to.iter().any(|r| host.runs.contains(r));
            }
        }
        host.disk = Some(Disk::holding(files));
        host.runs = runs;
        host.was_restored = true;
    }
}
