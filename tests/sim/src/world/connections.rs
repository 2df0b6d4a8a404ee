//! Opens and closes connections, and moves bytes between the wires and the parties at their ends.

use std::collections::VecDeque;
use std::task::{Poll, Waker};
use std::time::Duration;

use bytes::BytesMut;

use super::{Action, Host, World};
use crate::wire::{Party, Wire};

impl World {
    pub(super) fn dial(&mut self, host: usize, dial: usize) {
        let (peer, now) = (self.hosts[host].peers[dial], self.clock(host));
        let (side, until) = &self.partition;
        let is_apart = self.now < *until && side.contains(&host) != side.contains(&peer);
        let wire = if is_apart || self.hosts[host].node.is_none() {
            None
        } else {
            self.connect(Party::Host(host), peer)
        };
        let Host { node: Some(node), ports, .. } = &mut self.hosts[host] else { return };
        match wire {
            Some(wire) => drop(ports.insert((wire, 0), node.dialed(now, dial))),
            None => node.dial_failed(now, dial, "no route"),
        }
    }

    pub(super) fn connect(&mut self, from: Party, host: usize) -> Option<usize> {
        let port = self.hosts[host].node.as_ref()?.accepted(
            self.clock(host),
            format!("{from:?}"),
            Default::default(),
        );
        let parties = [from, Party::Host(host)];
        let quality = (self.quality)(&mut self.rng, parties);
        self.serial += 1;
        let id = self.serial as usize;
        self.wires.insert(id, Wire::new(parties, quality, self.now));
        self.hosts[host].ports.insert((id, 1), port);
        Some(id)
    }

    pub(super) fn arrive(&mut self, id: usize, side: usize, party: Party) {
        while self.may_read(party, (id, side))
            && let Some(wire) = self.wires.get_mut(&id)
            && let Some(is_data) = wire.arrive(side, self.now)
        {
            let mut input = std::mem::take(&mut wire.ends[side].input);
            let goes_on = match party {
                _ if !is_data || !wire.ends[side].is_open => false,
                Party::App(app) => self.apps[app].receive(&mut input, self.now),
                Party::Host(host) => {
                    self.receive(host, (id, side), &mut input);
                    true
                }
            };
            self.wires.entry(id).and_modify(|wire| wire.ends[side].input = input);
            if !goes_on {
                self.close(id, side);
            }
        }
        // Its sender may have been waiting for room.
        if let Some(wire) = self.wires.get(&id) {
            self.transmit(id, 1 - side, wire.ends[1 - side].party);
        }
    }

    fn receive(&mut self, host: usize, end: (usize, usize), input: &mut BytesMut) {
        let now = self.clock(host);
        let Host { node, ports, workers, job_time, .. } = &mut self.hosts[host];
        let (node, port) = (node.as_ref().unwrap(), ports.get_mut(&end).unwrap());
        self.inputs_during_jobs += usize::from(workers.have_job());
        node.receive(now, port, input);
        self.waits += usize::from(port.is_waiting());
        // As if a worker were sometimes quicker than the thread that has read.
        if port.has_left_jobs() && job_time.is_none() && self.disk_rng.u8(..4) > 0 {
            node.match_some(|| now);
        }
    }

    /// A connection is not read while its message waits. After that, the input that is left goes first.
    fn may_read(&mut self, party: Party, end: (usize, usize)) -> bool {
        let Party::Host(host) = party else { return true };
        while let Host { node: Some(node), ports, .. } = &self.hosts[host]
            && let Some(port) = ports.get(&end).filter(|port| port.is_waiting())
        {
            if node.poll_turn(port.id(), Waker::noop()).is_pending() {
                return false;
            }
            let mut input =
                std::mem::take(&mut self.wires.get_mut(&end.0).unwrap().ends[end.1].input);
            self.receive(host, end, &mut input);
            self.wires.get_mut(&end.0).unwrap().ends[end.1].input = input;
        }
        true
    }

    /// One side drops its socket.
    pub(super) fn close(&mut self, id: usize, side: usize) {
        let Some(wire) = self.wires.get_mut(&id).filter(|wire| wire.ends[side].is_open) else {
            return;
        };
        wire.ends[side].is_open = false;
        let (party, due) = (wire.ends[side].party, wire.send(side, None, self.now));
        if !wire.ends[1 - side].is_open {
            self.wires.remove(&id);
        }
        self.plan(due - self.now, Action::Arrive { wire: id, side: 1 - side });
        match party {
            Party::App(app) => {
                self.apps[app].attached = None;
                self.apps[app].session.disconnected("closed".into());
            }
            Party::Host(host) => {
                if let Some(port) = self.hosts[host].ports.remove(&(id, side)) {
                    let node = self.hosts[host].node.as_ref().unwrap();
                    node.disconnected(self.clock(host), port.id(), "closed".into());
                    self.pump(party);
                }
            }
        }
    }

    /// Writes what a party has to write, and plans its put-off work for a little later.
    pub(super) fn pump(&mut self, party: Party) {
        let host = match party {
            Party::Host(host) => host,
            Party::App(app) => {
                return self.apps[app]
                    .attached
                    .map_or((), |(wire, _)| self.transmit(wire, 0, party));
            }
        };
        for (wire, side) in self.hosts[host].ports.keys().copied().collect::<Vec<_>>() {
            self.transmit(wire, side, party);
            if let Host { node: Some(node), ports, .. } = &self.hosts[host]
                && let Some(port) = ports.get(&(wire, side)).filter(|port| port.is_waiting())
                && node.poll_turn(port.id(), Waker::noop()).is_ready()
            {
                self.plan(Duration::ZERO, Action::Arrive { wire, side });
            }
        }
        self.wake_workers(host);
        let Host { node: Some(node), is_work_planned, .. } = &mut self.hosts[host] else { return };
        if !*is_work_planned && node.poll_work(Waker::noop()).is_ready() {
            *is_work_planned = true;
            let delay = Duration::from_micros(self.rng.u64(1..500));
            self.plan(delay, Action::Work { host });
        }
    }

    fn transmit(&mut self, id: usize, side: usize, party: Party) {
        if self
            .wires
            .get(&id)
            .is_none_or(|wire| !wire.ends[side].is_open || !wire.takes_writes(side))
        {
            return;
        }
        let mut chunks = VecDeque::new();
        let poll = match party {
            Party::App(app) => {
                self.apps[app].session.poll_transmit(Waker::noop(), &mut chunks).map(|()| true)
            }
            Party::Host(host) => {
                self.hosts[host].ports[&(id, side)].transmitter().poll(Waker::noop(), &mut chunks)
            }
        };
        while let Some(mut chunk) = chunks.pop_front() {
            // Frames arrive in pieces, and a break may fall between any two.
            if chunk.len() > 16 << 10 || chunk.len() > 1 && self.rng.u8(..8) == 0 {
                chunks.push_front(chunk.split_off(self.rng.usize(1..chunk.len().min(16 << 10))));
            }
            if let Some(tap) = &mut self.tap {
                tap.hear(
                    self.now,
                    (id, side),
                    [party, self.wires[&id].ends[1 - side].party],
                    &chunk,
                );
            }
            let due = self.wires.get_mut(&id).unwrap().send(side, Some(chunk), self.now);
            self.plan(due - self.now, Action::Arrive { wire: id, side: 1 - side });
        }
        if poll == Poll::Ready(false) {
            self.close(id, side);
        }
    }
}
