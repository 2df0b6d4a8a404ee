//! Who receives a subscription's events: one client, or the members of a group.

use bfsiena_wire::{Gap, JournalId, Policy, Selection, Update, Watermarks};

use crate::node::groups::{Group, Ledger};
use crate::node::outlet::Outlet;
use crate::node::overlay::Net;

pub enum Receivers {
    One(Outlet),
    Group(Box<Group>),
}

impl Receivers {
    pub fn group(&self) -> Option<&Group> {
        if let Self::Group(group) = self { Some(group) } else { None }
    }

    pub fn group_mut(&mut self) -> Option<&mut Group> {
        if let Self::Group(group) = self { Some(group) } else { None }
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        self.group()?.ledger.as_deref()
    }

    pub fn outlets(&self) -> impl Iterator<Item = &Outlet> {
        let one = if let Self::One(outlet) = self { Some(outlet) } else { None };
        one.into_iter().chain(self.group().into_iter().flat_map(Group::outlets))
    }

    pub fn outlets_mut(&mut self) -> impl Iterator<Item = &mut Outlet> {
        let (one, group) = match self {
            Self::One(outlet) => (Some(outlet), None),
            Self::Group(group) => (None, Some(group.outlets_mut())),
        };
        one.into_iter().chain(group.into_iter().flatten())
    }

    pub fn policy(&self) -> Policy {
        match self {
            Self::One(outlet) => outlet.policy(),
            Self::Group(group) => group.policy,
        }
    }

    /// Sends events, or deals with them as the policy says. False means that they were not taken,
    /// and the subscription must fall behind.
    #[inline]
    pub fn offer(
        &mut self,
        net: &mut Net,
        cursor: (JournalId, u64),
        events: Selection<'_>,
    ) -> bool {
        match self {
            Self::One(outlet)
                if outlet.policy() == Policy::Wait && outlet.window.room(net) == 0 =>
            {
                false
            }
            Self::One(outlet) => {
                outlet.push(net, cursor, events);
                true
            }
            Self::Group(group) => group.offer(net, cursor.0, events),
        }
    }

    /// Whether the subscription's cursors are ahead of what its clients have been told.
    pub fn has_backlog(&self) -> bool {
        self.outlets().any(Outlet::has_backlog)
    }

    /// Whether its position must be told in order with its events, not in a shared message.
    pub fn is_apart(&self) -> bool {
        self.outlets().any(|outlet| outlet.has_backlog() || outlet.window.has_datagrams())
    }

    /// The bytes to ask of a replay, if it is time for one.
    pub fn appetite(&self, net: &Net) -> Option<u64> {
        match self {
            Self::One(outlet) => outlet.appetite(net),
            Self::Group(group) => group.appetite(net),
        }
    }

    pub fn is_reading(&self, net: &Net) -> bool {
        match self {
            Self::One(outlet) => outlet.is_reading(net),
            Self::Group(group) => group.is_reading(net),
        }
    }

    /// Whether publishers should wait for it. In a group, every member must have the right.
    pub fn holds(&self, net: &Net) -> bool {
        self.outlets().all(|outlet| outlet.may_hold) && self.is_reading(net)
    }

    pub fn tell(&mut self, net: &mut Net, update: &Update) {
        self.outlets_mut().for_each(|outlet| outlet.tell(net, update.clone()));
    }

    /// Tells the watermarks in force where the subscription starts.
    pub fn tell_watermarks(&mut self, net: &mut Net, latest: Watermarks) {
        if let Self::Group(group) = self {
            latest
                .iter()
                .for_each(|(publisher, watermark)| group.note(*publisher, watermark.clone()));
        }
        self.tell(net, &Update::Watermarks(latest));
    }

    pub fn tell_gap(&mut self, net: &mut Net, gap: Gap) {
        match self {
            Self::One(outlet) => outlet.tell_gap(net, gap),
            Self::Group(group) => group.tell_gap(net, &gap),
        }
    }
}
