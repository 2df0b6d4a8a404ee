//! Members of a plain group that are cut off. One that is back soon is sent again what it has
//! missed, so that a restart or a reload of its broker costs the group nothing.

use std::time::Duration;

use bfsiena_wire::{Gap, GapCause};

use super::Group;
use crate::node::outlet::Outlet;
use crate::node::overlay::Net;
use crate::node::queue::Identity;

/// How long the other members wait before they are told that events are lost.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long a group whose last member was cut off keeps its place.
const GRACE: Duration = Duration::from_secs(10);

pub(super) const MEMBER_LOST: Gap = Gap { cause: GapCause::MemberLost, edge: None, missed: None };

pub(super) struct Absent {
    identity: Identity,
    outlet: Outlet,
    since: Duration,
}

impl Absent {
    fn has_unread(&self) -> bool {
        self.outlet.window.unread() > 0 || self.outlet.has_overflow()
    }
}

impl Group {
    /// Gives up on the members that have been away for too long, and says whether the group is over.
    pub fn review_absences(&mut self, net: &mut Net) -> bool {
        let away_for = |absent: &Absent| net.now.since(absent.since);
        if self.members.is_empty() {
            return self.absent.last().is_some_and(|last| away_for(last) >= GRACE);
        }
        let count = self.absent.partition_point(|absent| away_for(absent) >= PATIENCE);
        self.give_up(net, count);
        false
    }

    /// Whether a gap may yet come for a member that is away.
    pub fn has_absences(&self) -> bool {
        self.absent.iter().any(Absent::has_unread)
    }

    pub(super) fn note_absence(&mut self, net: &mut Net, identity: Identity, outlet: Outlet) {
        self.absent.push(Absent { identity, outlet, since: net.now.uptime });
        self.give_up(net, self.absent.len().saturating_sub(super::MAX_MEMBERS));
    }

    /// The outlet that a member had before it was cut off.
    pub(super) fn end_absence(&mut self, identity: Identity) -> Option<Outlet> {
        let at = self.absent.iter().position(|absent| absent.identity == identity)?;
        Some(self.absent.remove(at).outlet)
    }

    pub(super) fn give_up(&mut self, net: &mut Net, count: usize) {
        if self.absent.drain(..count).filter(Absent::has_unread).count() > 0 {
            self.tell_gap(net, &MEMBER_LOST);
        }
    }
}
