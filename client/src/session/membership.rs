//! A subscription's place in a group, which may be a durable one.

use bfsiena_wire::{GapCause, GroupId, Join, Round, Subscribe, Text};

use super::inbox::Inbox;
use super::jobs::Terms;
use crate::{Gap, Notice};

/// What a member knows of its group.
pub struct Membership {
    id: GroupId,
    replace: bool,
    max_failures: Option<u32>,
    /// If it is durable.
    pub(super) terms: Option<Terms>,
    pub(super) epoch: Option<u64>,
    /// Where it has last had its group.
    home: Option<Text>,
    standing: Standing,
    /// The reader has been told that this home is out of reach.
    is_told: bool,
}

#[derive(PartialEq)]
enum Standing {
    Asking,
    In,
    Out,
}

impl Membership {
    /// With `replace`, a filter or key that differs from the group's becomes the group's.
    pub fn new(name: &str, replace: bool) -> Self {
        let (id, standing) =
            (GroupId { name: name.into(), ..GroupId::default() }, Standing::Asking);
        Self {
            id,
            replace,
            max_failures: None,
            terms: None,
            epoch: None,
            home: None,
            standing,
            is_told: false,
        }
    }

    /// Makes it one of the durable subscription of that name.
    pub fn durable(mut self, max_failures: Option<u32>, terms: Terms) -> Self {
        self.id.is_durable = true;
        self.max_failures = max_failures;
        self.terms = Some(terms);
        self
    }

    pub(super) fn name(&self) -> &Text {
        &self.id.name
    }

    pub(super) fn is_in(&self) -> bool {
        self.standing == Standing::In
    }

    pub(super) fn must_rejoin(&self) -> bool {
        self.standing == Standing::Out
    }

    /// Has it join again at the next tick.
    pub(super) fn leave(&mut self) {
        self.standing = Standing::Out;
    }

    pub(super) fn ask(&mut self) {
        self.standing = Standing::Asking;
    }

    pub(super) fn join(&self, settings: Subscribe, filter: Text, round: Round) -> Join {
        let &Self { ref id, replace, max_failures, ref home, .. } = self;
        Join {
            settings,
            group: id.clone(),
            filter,
            replace,
            round,
            max_failures,
            home: home.clone(),
        }
    }

    pub(super) fn joined(&mut self, epoch: u64, home: Text, inbox: &mut Inbox) {
        (self.standing, self.replace) = (Standing::In, false);
        if let Some(jobs) = &mut inbox.jobs {
            jobs.repeat();
            if std::mem::take(&mut self.is_told) {
                inbox.notify(Notice::Reachable { broker: home.to_string() });
            }
        } else if self.epoch.replace(epoch).is_some_and(|known| known != epoch) {
            let gap = Gap { cause: GapCause::GroupInterrupted, broker: None, missed: None };
            inbox.notify(Notice::Gap(gap));
            inbox.forget_publishers();
        }
        self.home = Some(home);
    }

    /// It has lost its group's owner.
    pub(super) fn lost(&mut self, inbox: &mut Inbox) {
        self.standing = Standing::Out;
        if let Some(home) = self.home.as_ref().filter(|_| self.id.is_durable && !self.is_told) {
            self.is_told = true;
            inbox.notify(Notice::Unreachable { broker: home.to_string() });
        }
    }
}
