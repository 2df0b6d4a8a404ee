//! Control messages that wait for their turn. A connection is not read while one of its own does,
//! so it has one here at most, and its messages keep their order.

use std::collections::{BTreeMap, VecDeque};
use std::task::{Poll, Waker};

use super::Control;
use crate::node::egress::ConnectionId;

#[derive(Default)]
pub struct Turns {
    parked: BTreeMap<ConnectionId, Parked>,
    /// The connections whose messages change the indexes, the next first. The others wait for their
    /// client's earlier events. [`ConnectionId::OWN`] stands for the broker's own upkeep.
    changes: VecDeque<ConnectionId>,
    wakers: Vec<Waker>,
}

struct Parked {
    control: Control,
    is_change: bool,
    reader: Option<Waker>,
}

impl Turns {
    pub fn is_waiting(&self, id: ConnectionId) -> bool {
        self.parked.contains_key(&id)
    }

    /// Whether a change of the indexes waits, so that no more jobs should begin.
    pub fn is_barred(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Waits until a connection's message has had its turn.
    pub fn poll(&mut self, id: ConnectionId, waker: &Waker) -> Poll<()> {
        let Some(parked) = self.parked.get_mut(&id) else { return Poll::Ready(()) };
        parked.reader = Some(waker.clone());
        Poll::Pending
    }

    pub fn await_change(&mut self, id: ConnectionId, control: Control) {
        self.park(id, control, true);
        self.changes.push_back(id);
    }

    pub fn await_events(&mut self, id: ConnectionId, control: Control) {
        self.park(id, control, false);
    }

    pub fn next_change(&mut self) -> Option<(ConnectionId, Control)> {
        std::iter::from_fn(|| self.changes.pop_front())
            .find(|id| self.parked.contains_key(id))
            .and_then(|id| Some((id, self.remove(id)?)))
    }

    /// The message that has waited for a client's events, if there is one.
    pub fn after_events(&mut self, id: ConnectionId) -> Option<Control> {
        self.parked.get(&id).filter(|parked| !parked.is_change)?;
        self.remove(id)
    }

    /// Lets a connection be read again, which then finds out whether its message waits anew.
    pub fn remove(&mut self, id: ConnectionId) -> Option<Control> {
        let Parked { control, reader, .. } = self.parked.remove(&id)?;
        self.wakers.extend(reader);
        Some(control)
    }

    pub fn clear(&mut self) {
        self.changes.clear();
        self.wakers.extend(std::mem::take(&mut self.parked).into_values().filter_map(|p| p.reader));
    }

    pub fn take_wakers(&mut self, wakers: &mut impl Extend<Waker>) {
        wakers.extend(self.wakers.drain(..));
    }

    fn park(&mut self, id: ConnectionId, control: Control, is_change: bool) {
        let earlier = self.parked.insert(id, Parked { control, is_change, reader: None });
        assert!(earlier.is_none(), "a connection is not read while its message waits");
    }
}
