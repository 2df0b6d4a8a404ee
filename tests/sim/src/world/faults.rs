//! What a run can do to hosts and wires: starts, stops, new rules, crashes, cuts and partitions.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_broker::Access;
use bfsiena_broker::access::Gate;
use bfsiena_broker::node::Node;
use bfsiena_broker::store::Recovered;

use super::{Action, Host, World};
use crate::disk::Faults;
use crate::wire::Party;

impl World {
    pub fn start(&mut self, host: usize) {
        self.serial += 1;
        let (now, seed) = (self.clock(host), self.rng.u64(..));
        tracing::info!(now = ?self.now, host, run = self.serial, "start");
        let this = &mut self.hosts[host];
        let name = format!("b{host}");
        let data = this.disk.clone().map(|disk| {
            this.runs.push(self.serial);
            let found = Recovered::read(Arc::new(disk)).unwrap();
            found.open(&name, self.disk_rng.u64(..), this.config.retention(true)).unwrap()
        });
        let node = this.node.insert(Node::new(&name, this.config.clone(), seed, now, data));
        node.reload(now, Gate::new(&this.config.access).unwrap());
        this.run = self.serial;
        this.frozen_until = Duration::ZERO;
        this.is_shut_down = false;
        self.run_hosts.insert(self.serial, host);
        self.plan(Duration::ZERO, Action::Tick { host, run: self.serial });
    }

    /// A killed process closes its sockets, and its writes stay. A host that loses power does
    /// neither. Either may be in the middle of a commit or a save.
    pub fn crash(&mut self, host: usize, closes_sockets: bool) {
        tracing::info!(now = ?self.now, host, closes_sockets, "crash");
        let now = self.clock(host);
        let Host { node, disk, workers, .. } = &mut self.hosts[host];
        let mut workers = std::mem::take(workers);
        if let (Some(node), Some(disk)) = (node.take(), disk) {
            let status = node.status(now);
            if status.journal.events == 0 && !node.is_stopped() {
                self.died_empty.insert(status.name);
            }
            let operations_left = Some(self.disk_rng.u32(..8));
            disk.set(Faults { operations_left, ..Faults::default() });
            workers.crash(&node, now);
            disk.set(Faults::default());
            if !closes_sockets {
                disk.lose_power(&mut self.disk_rng);
            }
        }
        for (wire, side) in std::mem::take(&mut self.hosts[host].ports).into_keys() {
            self.wires.entry(wire).and_modify(|wire| wire.is_dead |= !closes_sockets);
            self.close(wire, side);
        }
    }

    /// Gives a host new access rules, now and for its later runs.
    pub fn reload(&mut self, host: usize, access: Access) {
        let gate = Gate::new(&access).unwrap();
        self.hosts[host].config.access = access;
        self.hosts[host].node.as_ref().inspect(|node| node.reload(self.clock(host), gate));
        self.pump(Party::Host(host));
    }

    pub fn shut_down(&mut self, host: usize) {
        tracing::info!(now = ?self.now, host, "shut down");
        self.hosts[host].is_shut_down = true;
        self.hosts[host].node.as_ref().inspect(|node| node.shut_down(self.clock(host)));
        self.pump(Party::Host(host));
    }

    /// Loses what is in flight, and tells the given sides that the connection is gone.
    pub fn cut(&mut self, wire: usize, told: &[usize]) {
        let ends = self.wires.get(&wire).map(|wire| wire.ends.each_ref().map(|end| end.party));
        tracing::info!(now = ?self.now, ?ends, ?told, "cut");
        self.wires.entry(wire).and_modify(|wire| wire.is_dead = true);
        told.iter().for_each(|&side| self.close(wire, side));
    }

    /// Holds back everything between two sets of hosts, as TCP does while packets are dropped.
    pub fn split(&mut self, side: BTreeSet<usize>, duration: Duration) {
        tracing::info!(now = ?self.now, ?side, ?duration, "split");
        self.partition = (side, self.now + duration);
        for wire in self.wires.values_mut() {
            if let [Party::Host(a), Party::Host(b)] = wire.ends.each_ref().map(|end| end.party)
                && self.partition.0.contains(&a) != self.partition.0.contains(&b)
            {
                wire.stalled_until = wire.stalled_until.max(self.partition.1);
            }
        }
    }

    /// The newest sound wire between two parties.
    #[cfg(test)]
    pub fn wire_between(&self, a: Party, b: Party) -> Option<usize> {
        let joins = |wire: &crate::wire::Wire| {
            [a, b].iter().all(|&p| wire.ends.iter().any(|end| end.party == p))
        };
        self.wires
            .iter()
            .rfind(|(_, wire)| wire.is_sound(self.now) && joins(wire))
            .map(|(&id, _)| id)
    }
}
