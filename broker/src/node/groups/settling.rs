//! What becomes of the jobs that members hold: they are done, rejected, given back, or lost with
//! their member or their deadline.

use std::collections::BTreeSet;
use std::time::Duration;

use bfsiena_wire::{Acknowledge, EventId, Rejection, Span, Stand, Update, Work};

use super::worker::Standing;
use super::{Group, Member};
use crate::node::egress::ConnectionId;
use crate::node::overlay::Net;
use crate::node::queue::{Hold, Queue, State, Tries};

/// How a job comes back from the member that held it.
#[derive(Clone, Copy)]
pub(super) enum Return<'a> {
    /// In good order.
    Unused,
    /// The member has fallen silent, and may have begun it.
    Unheard,
    /// The member was cut off. This job may have crashed it, or have waited behind one that did.
    Lost,
    Overdue,
    Rejected(&'a Rejection),
}

impl Group {
    /// Takes what a member says of its jobs. `None` means that the group is not durable, or has no
    /// such member.
    pub fn take_work(
        &mut self,
        net: &mut Net,
        connection: ConnectionId,
        work: &Work,
    ) -> Option<()> {
        let at = self.find(connection, work.subscription)?;
        self.queue.as_ref()?;
        self.members[at].worker.heard_at = net.now.uptime;
        events(&work.done).for_each(|id| self.finish(net, at, id));
        // What it has begun may have come back with its old connection, or with a restart.
        if self.members[at].worker.standing == Standing::Joined {
            let holding = work.stand.iter().flat_map(|stand| events(&stand.holding));
            let ids = work
                .failed
                .iter()
                .map(|rejection| rejection.event)
                .chain(holding)
                .chain(events(&work.begun));
            ids.for_each(|id| self.reclaim(net, at, id));
        }
        let claimed = events(&work.begun).chain(events(&work.extended));
        let lost: Vec<_> = claimed.filter(|&id| !self.renew(net, at, id)).collect();
        self.tell_revoked(net, at, lost);
        for rejection in &work.failed {
            let held = self.held_by(at, rejection.event);
            held.into_iter().for_each(|n| self.take_back(net, at, n, Return::Rejected(rejection)));
        }
        work.epoch.into_iter().for_each(|epoch| self.queue_mut().gaps.acknowledge(epoch));
        work.stand.iter().for_each(|stand| self.take_stand(net, at, stand));

        let worker = &mut self.members[at].worker;
        if worker.standing == Standing::Stood && work.wanted > 0 {
            worker.wanted = worker.wanted.saturating_add(work.wanted.into());
            if !std::mem::replace(&mut worker.is_active, true) {
                self.assign(net, false);
            }
        }
        Some(())
    }

    /// The same for a member that speaks version 1.
    pub fn take_acknowledgement(
        &mut self,
        net: &mut Net,
        connection: ConnectionId,
        Acknowledge { subscription, done, failed, epoch, .. }: &Acknowledge,
    ) -> Option<()> {
        let failed = events(failed).map(|event| Rejection { event, pause_ms: None, reason: None });
        let work = Work {
            done: done.clone(),
            failed: failed.collect(),
            epoch: *epoch,
            ..Work::new(*subscription)
        };
        self.take_work(net, connection, &work)
    }

    /// Ends the pauses and the deadlines that are over, and says whether that has changed anything.
    pub fn review_jobs(&mut self, net: &mut Net) -> bool {
        let Some(queue) = &mut self.queue else { return false };
        let paused = queue.ledger.paused();
        queue.ledger.resume(net.now.unix_us);
        let mut has_changed = queue.ledger.paused() < paused;
        has_changed |= queue.give_up_members(net.now.uptime);
        for at in 0..self.members.len() {
            has_changed |= self.expire(net, at);
        }
        has_changed
    }

    /// Takes back all that a member holds.
    pub(super) fn take_all_back(&mut self, net: &Net, at: usize, how: Return<'_>) {
        while let Some(&number) = self.members[at].worker.holds.first() {
            self.take_back(net, at, number, how);
        }
    }

    /// Takes a job from whoever holds it, without counting anything against it.
    pub(super) fn revoke(&mut self, net: &mut Net, number: u64) {
        let job = self.queue_mut().ledger.get(number);
        let id = job.id();
        if let Some(at) = job.hold().and_then(|hold| self.position(hold.member)) {
            self.take_back(net, at, number, Return::Unused);
            self.tell_revoked(net, at, vec![id]);
        }
    }

    pub(super) fn queue_mut(&mut self) -> &mut Queue {
        self.queue.as_mut().expect("only a durable group has jobs")
    }

    /// A job is done, whoever holds it.
    fn finish(&mut self, net: &mut Net, at: usize, id: EventId) {
        let Member { identity, worker, .. } = &mut self.members[at];
        let Some(queue) = &mut self.queue else { return };
        let Some((number, job)) = queue.ledger.find(id) else {
            let may_be_queued = queue.may_have_given_more();
            return queue.intake.acknowledge(id, may_be_queued);
        };
        match job.hold() {
            Some(hold) if hold.member == *identity => worker.let_go(number),
            _ => self.revoke(net, number),
        }
        self.queue_mut().ledger.remove(number);
        self.queue_mut().moved_at = net.now.uptime;
    }

    /// Lets a member that has come back hold a job again, if nobody else has got it.
    fn reclaim(&mut self, net: &Net, at: usize, id: EventId) {
        let Member { identity, worker, .. } = &mut self.members[at];
        let Some(Queue { ledger, .. }) = self.queue.as_deref_mut() else { return };
        let Some((number, job)) = ledger.find(id) else { return };
        if matches!(job.state, State::Waiting) && ledger.may_hold(job, *identity) {
            let since = net.now.uptime;
            let hold = Hold { member: *identity, since, due: since, is_begun: false };
            ledger.set(number, State::Held(hold), job.tries);
            worker.holds.insert(number);
        } else if matches!(job.state, State::Waiting) {
            ledger.set(
                number,
                State::Waiting,
                Tries { attempts: job.tries.attempts.max(1), ..job.tries },
            );
        }
    }

    /// Starts the deadline of a job that a member has begun, and says whether it holds that job.
    fn renew(&mut self, net: &Net, at: usize, id: EventId) -> bool {
        let Member { identity, worker, .. } = &mut self.members[at];
        let hold = self.queue.as_mut().and_then(|queue| queue.ledger.hold_mut(id));
        let Some(hold) = hold.filter(|hold| hold.member == *identity) else { return false };
        hold.is_begun = true;
        hold.due = net.now.uptime + worker.deadline;
        worker.due = worker.due.min(hold.due);
        true
    }

    fn take_stand(&mut self, net: &mut Net, at: usize, stand: &Stand) {
        let is_new = self.members[at].worker.standing == Standing::Joined;
        self.members[at].worker.set_terms(stand.deadline_ms, stand.retry_after_ms);
        let mut holding = BTreeSet::new();
        let mut lost = Vec::new();
        for id in events(&stand.holding) {
            let Some(number) = self.held_by(at, id) else {
                lost.push(id);
                continue;
            };
            holding.insert(number);
            if is_new || !self.hold_of(number).is_begun {
                self.renew(net, at, id);
            }
        }
        let others: Vec<u64> =
            self.members[at].worker.holds.difference(&holding).copied().collect();
        others.into_iter().for_each(|number| self.take_back(net, at, number, Return::Unused));
        self.tell_revoked(net, at, lost);

        let Member { identity, worker, outlet, .. } = &mut self.members[at];
        worker.standing = Standing::Stood;
        worker.wanted = 0;
        outlet.tell(net, Update::Stood(stand.number));
        self.queue.iter_mut().for_each(|queue| queue.note_return(*identity));
    }

    /// Takes back a member's jobs that are overdue, and says whether there were any. It then loses its
    /// keys until it asks again. One that has keys, or has been silent for a whole deadline, also
    /// loses all that it has not begun.
    fn expire(&mut self, net: &mut Net, at: usize) -> bool {
        let now = net.now.uptime;
        let worker = &self.members[at].worker;
        let is_silent = now >= worker.heard_at + worker.deadline;
        let keeps_keys_waiting = self.key.is_some()
            && worker.is_active
            && is_silent
            && worker.wanted == 0
            && self.queue.as_ref().is_some_and(|queue| queue.len() > 0);
        if now < worker.due && !keeps_keys_waiting {
            return false;
        }
        let holds: Vec<_> =
            worker.holds.iter().map(|&number| (number, self.hold_of(number))).collect();
        let is_overdue = |hold: &Hold| hold.due <= now && (hold.is_begun || is_silent);
        let has_any = keeps_keys_waiting || holds.iter().any(|(_, hold)| is_overdue(hold));
        // What it has not begun may lie behind an overdue job of the same key.
        let is_recalled = has_any && (is_silent || self.key.is_some());
        let mut revoked = Vec::new();
        let mut due = Duration::MAX;
        for (number, hold) in holds {
            if hold.is_begun && is_overdue(&hold) {
                revoked.push(self.queue_mut().ledger.get(number).id());
                self.take_back(net, at, number, Return::Overdue);
            } else if !hold.is_begun && is_recalled {
                self.take_back(net, at, number, Return::Unheard);
            } else {
                due = due.min(hold.due);
            }
        }
        self.members[at].worker.due = due;
        if !revoked.is_empty() {
            tracing::info!(group = %self.id, jobs = revoked.len(), "a member has missed its deadline");
            self.tell_revoked(net, at, revoked);
        }
        if is_recalled {
            let Member { worker, outlet, .. } = &mut self.members[at];
            worker.standing = Standing::Recalled;
            worker.wanted = 0;
            worker.is_active = false;
            outlet.tell(net, Update::Recalled);
            self.assign(net, false);
        }
        has_any
    }

    fn take_back(&mut self, net: &Net, at: usize, number: u64, how: Return<'_>) {
        let worker = &mut self.members[at].worker;
        let Some(queue) = &mut self.queue else { return };
        let job = queue.ledger.get(number);
        let is_unused = matches!(how, Return::Unused) && job.hold().is_some_and(|h| !h.is_begun);
        let has_failed = !matches!(how, Return::Unused | Return::Unheard);
        let attempts = job.tries.attempts.saturating_add((!is_unused).into());
        let failures = job.tries.failures.saturating_add(has_failed.into());
        let (reason, pause) = match how {
            Return::Rejected(Rejection { reason, pause_ms, .. }) => (
                Some(reason.clone().unwrap_or("rejected".into())),
                worker.pause(failures, *pause_ms),
            ),
            Return::Overdue => (Some("not acknowledged in time".into()), Duration::ZERO),
            Return::Lost if worker.is_exclusive => {
                (Some("its member was lost".into()), Duration::ZERO)
            }
            Return::Unused | Return::Unheard | Return::Lost => (None, Duration::ZERO),
        };
        let mut tries = Tries { attempts, failures, resume_us: 0 };
        let state = match reason.filter(|_| queue.max_failures.is_some_and(|max| failures >= max)) {
            Some(reason) => {
                tracing::debug!(id = ?job.id(), failures, "a job has failed too often");
                State::Dying(reason)
            }
            None if pause.is_zero() => State::Waiting,
            None => {
                tries.resume_us = net.now.unix_us + pause.as_micros() as u64;
                State::Paused
            }
        };
        worker.let_go(number);
        queue.ledger.set(number, state, tries);
    }

    fn tell_revoked(&mut self, net: &mut Net, at: usize, ids: Vec<EventId>) {
        let Member { worker, outlet, .. } = &mut self.members[at];
        if worker.standing != Standing::Unasking && !ids.is_empty() {
            outlet.tell(net, Update::Revoked(Span::covering(ids)));
        }
    }

    /// A job's number, if this member holds it.
    fn held_by(&self, at: usize, id: EventId) -> Option<u64> {
        let (number, job) = self.queue.as_ref()?.ledger.find(id)?;
        (job.hold()?.member == self.members[at].identity).then_some(number)
    }

    pub(super) fn hold_of(&self, number: u64) -> Hold {
        let hold = self.queue.as_ref().and_then(|queue| queue.ledger.get(number).hold());
        hold.expect("the ledger agrees with the members on what they hold")
    }
}

fn events(spans: &[Span]) -> impl Iterator<Item = EventId> {
    spans.iter().flat_map(|span| span.events())
}
