//! How a durable group gives its jobs to the members that ask for them.

use std::sync::Arc;

use bfsiena_wire::{Run, Selection, Source, Update};

use super::worker::Standing;
use super::{Group, Member};
use crate::node::backlog::Loaded;
use crate::node::overlay::Net;
use crate::node::queue::{Hold, Job, Lane, Queue, State};

/// From a long backlog a member gets so many jobs in a row, which are sent and settled as one run.
const MAX_JOBS_IN_TURN: usize = 128;

/// A member that wants jobs, and the delivery that is being put together for it.
struct Hand {
    member: usize,
    lane: Lane,
    room_bytes: u64,
    draft: Option<Draft>,
}

struct Draft {
    chunk: Arc<Loaded>,
    attempts: u32,
    runs: Vec<Run>,
}

impl Group {
    /// Gives out the jobs that are ready, to each member in turn, as far as they want any.
    pub fn dispatch(&mut self, net: &mut Net) {
        let is_keyed = self.key.is_some();
        let Self { queue: Some(queue), members, turn, .. } = self else { return };
        if queue.awaits_members() || queue.is_closing || members.is_empty() {
            return;
        }
        let in_turn = (1..=members.len()).map(|step| (*turn + step) % members.len());
        let hands = in_turn.filter(|&at| {
            let Member { identity, worker, is_leaving, .. } = &members[at];
            worker.wanted > 0 && !is_leaving && queue.saving.knows(*identity)
        });
        let hand = |member: usize| Hand {
            member,
            lane: if is_keyed { member as Lane } else { 0 },
            room_bytes: members[member].outlet.window.room(net),
            draft: None,
        };
        let mut hands: Vec<Hand> = hands.map(hand).collect();
        let mut wanting: Vec<usize> = (0..hands.len()).collect();
        while !wanting.is_empty() {
            let share = queue.chunks.events() as usize / members.len();
            wanting.retain(|&at| {
                (0..share.clamp(1, MAX_JOBS_IN_TURN)).all(|_| {
                    let Some(number) = next_job(queue, &hands[at], &members[hands[at].member])
                    else {
                        return false;
                    };
                    if queue.gaps.next_place().is_some_and(|place| place <= number) {
                        hands.iter_mut().for_each(|hand| hand.send(net, members));
                        tell_gaps(net, queue, members, number);
                    }
                    hands[at].give(net, queue, members, number);
                    *turn = hands[at].member;
                    self.has_delivered = true;
                    true
                })
            });
        }
        hands.iter_mut().for_each(|hand| hand.send(net, members));
        while let Some(place) = queue.gaps.next_place()
            && queue.has_admitted(place)
            && !queue.ledger.has_ready_before(place)
        {
            tell_gaps(net, queue, members, place);
        }
        queue.chunks.level.settle();
    }

    /// Whether a member has been sent all that it will get of the jobs before `end`.
    pub(super) fn has_dispatched(&self, member: usize, end: u64) -> bool {
        let lane = if self.key.is_some() { member as Lane } else { 0 };
        self.queue.as_ref().is_none_or(|queue| {
            !queue.awaits_members()
                && queue.has_admitted(end)
                && queue.gaps.next_place().is_none_or(|place| place > end)
                && !queue.ledger.owes(lane, end)
                // With a key it has no lane before it asks.
                && (self.key.is_none() || self.members[member].worker.is_active || queue.len() == 0)
        })
    }
}

/// A job on its last try is the only one that its member holds, so that a crash is blamed on the
/// right one.
fn next_job(queue: &mut Queue, hand: &Hand, Member { worker, .. }: &Member) -> Option<u64> {
    if worker.wanted == 0 || worker.is_exclusive || hand.room_bytes == 0 {
        return None;
    }
    while queue.ledger.next(hand.lane).is_none() && queue.admit() {}
    let number = queue.ledger.next(hand.lane)?;
    (worker.holds.is_empty() || !is_last_try(queue, queue.ledger.get(number))).then_some(number)
}

fn is_last_try(queue: &Queue, job: &Job) -> bool {
    job.tries.failures > 0 && queue.max_failures.is_some_and(|max| job.tries.failures >= max - 1)
}

/// Tells every member of the gaps that lie before a job.
fn tell_gaps(net: &mut Net, queue: &mut Queue, members: &mut [Member], number: u64) {
    while queue.gaps.next_place().is_some_and(|place| place <= number)
        && let Some((epoch, gap)) = queue.gaps.tell_next()
    {
        for Member { outlet, .. } in &mut *members {
            outlet.tell_gap(net, gap.clone());
            outlet.tell(net, Update::Epoch(epoch));
        }
    }
}

impl Hand {
    fn give(&mut self, net: &mut Net, queue: &mut Queue, members: &mut [Member], number: u64) {
        let job = queue.ledger.get(number);
        if self.draft.as_ref().is_some_and(|draft| !draft.fits(job)) {
            self.send(net, members);
        }
        let tries = job.tries;
        let draft =
            || Draft { chunk: job.chunk.clone(), attempts: tries.attempts, runs: Vec::new() };
        job.run.append_to(&mut self.draft.get_or_insert_with(draft).runs);
        self.room_bytes =
            self.room_bytes.saturating_sub((job.run.bytes.len() + job.run.label.len()) as u64);

        let Member { identity, worker, .. } = &mut members[self.member];
        let since = net.now.uptime;
        let due = since + worker.deadline;
        let is_begun = worker.standing == Standing::Unasking;
        worker.is_exclusive = is_last_try(queue, job);
        worker.wanted -= 1;
        worker.due = worker.due.min(due);
        worker.holds.insert(number);
        queue.ledger.set(
            number,
            State::Held(Hold { member: *identity, since, due, is_begun }),
            tries,
        );
    }

    fn send(&mut self, net: &mut Net, members: &mut [Member]) {
        let Some(Draft { chunk, attempts, runs }) = self.draft.take() else { return };
        let Member { outlet, worker, .. } = &mut members[self.member];
        if attempts > 0 && worker.standing != Standing::Unasking {
            outlet.tell(net, Update::Attempt(attempts.saturating_add(1)));
        }
        let source = &Source { resent: attempts > 0, ..chunk.events.source.clone() };
        let events = Selection { source, runs: &runs, ..chunk.events.select() };
        outlet.window.send(net, (chunk.journal, 0), events);
        self.room_bytes = outlet.window.room(net);
    }
}

impl Draft {
    fn fits(&self, job: &Job) -> bool {
        Arc::ptr_eq(&self.chunk, &job.chunk)
            && self.attempts == job.tries.attempts
            && self.runs.last().is_none_or(|last| last.last() < job.run.first)
    }
}
