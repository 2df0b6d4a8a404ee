//! What happens to wires and processes.

use std::time::Duration;

use super::{Chaos, Weather};
use crate::world::ms;

impl Chaos {
    pub(super) fn disturb(&mut self) {
        let (world, is_harsh) = (&mut self.world, self.weather == Weather::Harsh);
        let (mut rng, now) = (world.rng.fork(), world.now);
        let (host, wire) =
            (rng.usize(..world.hosts.len()), rng.choice(world.wires.keys().copied()));
        let outage = ms(rng.choice([30, 300, 1_500, 3_000, 6_000, 14_000]).unwrap());
        // A publisher that fails over takes a gap with it if its old broker is long out of reach.
        let outage = if is_harsh { outage } else { outage.min(ms(1_500)) };
        let may_stop =
            world.hosts[host].node.is_some() && (is_harsh || !self.edges.contains(&host));
        // What waits for the end of an earlier fault is not woken before that.
        let prolong = |until: &mut Duration| *until = (now + outage).max(*until);
        match (rng.u16(..600), wire) {
            (0..3, Some(wire)) => world.cut(wire, &[0, 1]),
            (3..5, Some(wire)) => world.cut(wire, &[rng.usize(..2)]),
            (5, Some(wire)) => world.cut(wire, &[]),
            (6..8, Some(wire)) => prolong(&mut world.wires.get_mut(&wire).unwrap().stalled_until),
            (8, _) => world.split((0..world.hosts.len()).filter(|_| rng.bool()).collect(), outage),
            (9, _) => prolong(&mut world.hosts[host].frozen_until),
            (10, _) => prolong(
                &mut world.apps[rng.choice(&self.subscribers).copied().unwrap()].frozen_until,
            ),
            (kind @ 11..14, _) if may_stop => {
                if kind == 11 {
                    world.shut_down(host)
                } else {
                    world.crash(host, kind == 12)
                }
                self.restarts.insert(host, now + outage);
            }
            _ => {}
        }
    }
}
