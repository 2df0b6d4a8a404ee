//! The jobs of one member of a durable subscription: how many it asks for, which it holds, and what
//! its home has yet to hear or to save.
//!
//! It asks for about as many as the application has taken in the last half second. So quick jobs
//! come in bulk, slow ones come one at a time, and a member that does not read holds none.

use std::collections::{HashMap, VecDeque};
use std::mem::take;
use std::time::Duration;

use bfsiena_wire::{
    EventId, MAX_UNACKNOWLEDGED, Outbox, Rejection, Span, Stand, SubscriptionId, Text, ToBroker,
    Work,
};
use foldhash::fast::FixedState;

/// The most jobs that it has ahead of the application, unless it has been told a number.
const MAX_AHEAD: usize = 8192;
/// It gives back what it has ahead once that has been far too much for so many ticks.
const GLUT_TICKS: u8 = 8;

/// How a member wants its jobs.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// The most that it holds, begun or not.
    pub prefetch: Option<u32>,
    /// How long it has for each.
    pub deadline: Duration,
    /// The pause after a job's first failure.
    pub retry_after: Duration,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            prefetch: None,
            deadline: Duration::from_mins(5),
            retry_after: Duration::from_secs(1),
        }
    }
}

#[derive(Default)]
pub struct Jobs {
    terms: Terms,
    stages: HashMap<EventId, Stage, FixedState>,
    /// How many of those are queued and held, and how many more the home owes.
    queued: usize,
    held: usize,
    asked: usize,
    /// The jobs that the application has taken, halved at each tick.
    recent: usize,
    glut_ticks: u8,
    /// The application is waiting for a job.
    is_hungry: bool,
    /// It wants all there are, since its client is closing.
    is_greedy: bool,
    /// The number of its last stand, and whether the home has taken that.
    stand: (u64, bool),
    unsent: Unsent,
    sent: VecDeque<(u64, Receipts)>,
    /// That of the last gap read.
    epoch: Option<u64>,
    serial: u64,
    /// Through which serial the home has answered, and whether with a failure.
    answered: (u64, Option<Text>),
}

/// The home may send a job again until it has saved its acknowledgement. Those copies are dropped.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Queued,
    Held,
    Done,
}

#[derive(Default)]
struct Unsent {
    receipts: Receipts,
    begun: Vec<EventId>,
    extended: Vec<EventId>,
    wanted: usize,
    has_stand: bool,
    /// A save is wanted even without receipts.
    is_due: bool,
}

/// What is said again on a new connection, unless it has been saved.
#[derive(Default)]
struct Receipts {
    done: Vec<EventId>,
    failed: Vec<Rejection>,
    /// Begun, and then taken away. A restart must still count that attempt.
    lost: Vec<EventId>,
}

/// Receiving, and handing over to the application.
impl Jobs {
    pub fn new(terms: Terms) -> Self {
        Self { terms, ..Self::default() }
    }

    /// Whether jobs that come now were sent before its last stand.
    pub fn is_standing(&self) -> bool {
        !self.stand.1
    }

    /// Says whether a job is to be queued.
    pub fn receive(&mut self, id: EventId) -> bool {
        self.asked = self.asked.saturating_sub(1);
        match self.stages.get(&id) {
            None => {
                self.stages.insert(id, Stage::Queued);
                self.queued += 1;
                self.is_hungry = false;
                return true;
            }
            Some(Stage::Held) => self.unsent.extended.push(id),
            Some(Stage::Queued | Stage::Done) => {}
        }
        self.ask();
        false
    }

    /// Says whether a job that was queued may still be begun.
    pub fn begin(&mut self, id: EventId) -> bool {
        let Some(stage) = self.stages.get_mut(&id).filter(|stage| **stage == Stage::Queued) else {
            return false;
        };
        *stage = Stage::Held;
        self.queued -= 1;
        self.held += 1;
        self.recent += 1;
        self.unsent.begun.push(id);
        self.ask();
        true
    }

    /// The application has found no job.
    pub fn starve(&mut self) {
        self.is_hungry = true;
        self.ask();
    }

    pub fn ask_for_all(&mut self) {
        self.is_greedy = true;
        self.ask();
    }

    pub fn is_queued(&self, id: EventId) -> bool {
        self.stages.get(&id) == Some(&Stage::Queued)
    }

    pub fn has_queued(&self) -> bool {
        self.queued > 0
    }

    /// Lets a tick pass, and says whether what it has ahead should go to other members.
    pub fn tick(&mut self) -> bool {
        self.recent /= 2;
        let is_glut = self.terms.prefetch.is_none() && self.queued > 8 * self.recent;
        self.glut_ticks = if is_glut { self.glut_ticks.saturating_add(1) } else { 0 };
        self.glut_ticks >= GLUT_TICKS
    }

    /// Gives back all that it has not begun, and what it has asked for.
    pub fn stand(&mut self) {
        self.stages.retain(|_, stage| *stage != Stage::Queued);
        // Or a member whose jobs often fail would be sent the same ones over and over.
        self.recent /= 2;
        self.queued = 0;
        self.asked = 0;
        self.glut_ticks = 0;
        self.unsent.wanted = 0;
        self.unsent.has_stand = true;
        self.stand = (self.stand.0 + 1, false);
        self.ask();
    }

    pub fn stood(&mut self, number: u64) {
        self.stand.1 |= number == self.stand.0;
    }

    pub fn revoke(&mut self, id: EventId) {
        if self.stages.get(&id).is_some_and(|stage| *stage != Stage::Done) {
            let was_held = self.forget(id) == Some(Stage::Held);
            self.unsent.receipts.lost.extend(was_held.then_some(id));
            self.ask();
        }
    }

    /// Asks for more once half of what it wants ahead is used up.
    fn ask(&mut self) {
        let ahead = match self.terms.prefetch {
            _ if self.recent == 0 && !self.is_hungry && !self.is_greedy => 0,
            Some(most) => (most as usize).saturating_sub(self.held),
            None if self.is_greedy => MAX_UNACKNOWLEDGED,
            None => self.recent.saturating_sub(1).clamp(self.is_hungry.into(), MAX_AHEAD),
        };
        let coming = self.queued + self.asked;
        if coming <= ahead / 2 {
            self.unsent.wanted += ahead - coming;
            self.asked += ahead - coming;
        }
    }

    fn forget(&mut self, id: EventId) -> Option<Stage> {
        let stage = self.stages.remove(&id);
        self.queued -= usize::from(stage == Some(Stage::Queued));
        self.held -= usize::from(stage == Some(Stage::Held));
        stage
    }
}

/// Settling, and telling the home.
impl Jobs {
    /// A job that is done counts as such, even if it has been taken away meanwhile.
    pub fn acknowledge(&mut self, id: EventId) {
        match self.stages.insert(id, Stage::Done) {
            Some(Stage::Done) => return,
            Some(Stage::Held) => self.held -= 1,
            Some(Stage::Queued) => self.queued -= 1,
            None => {}
        }
        self.unsent.begun.pop_if(|last| *last == id);
        self.unsent.receipts.done.push(id);
        self.ask();
    }

    /// Says whether it held the job.
    pub fn reject(&mut self, rejection: Rejection) -> bool {
        let is_held = self.stages.get(&rejection.event) == Some(&Stage::Held);
        if is_held {
            self.forget(rejection.event);
            self.unsent.receipts.failed.push(rejection);
            self.ask();
        }
        is_held
    }

    /// Says whether it holds the job.
    pub fn extend(&mut self, id: EventId) -> bool {
        let is_held = self.stages.get(&id) == Some(&Stage::Held);
        if is_held && self.unsent.extended.last() != Some(&id) {
            self.unsent.extended.push(id);
        }
        is_held
    }

    pub fn read_gaps(&mut self, epoch: u64) {
        self.epoch = Some(epoch);
        self.unsent.is_due = true;
    }

    /// That a job is begun can wait for the next tick, by when a quick one is done.
    pub fn has_output(&self, is_tick: bool) -> bool {
        let Unsent { begun, extended, wanted, has_stand, .. } = &self.unsent;
        self.needs_save()
            || *wanted > 0
            || *has_stand
            || !extended.is_empty()
            || is_tick && !begun.is_empty()
    }

    /// The serial whose answer covers everything up to now. What has failed is tried again.
    pub fn goal(&mut self) -> u64 {
        self.unsent.is_due |= self.answered.1.is_some();
        self.serial + u64::from(self.needs_save())
    }

    pub fn outcome(&self, goal: u64) -> Option<Result<(), Text>> {
        let (serial, failure) = &self.answered;
        (*serial >= goal).then(|| failure.clone().map_or(Ok(()), Err))
    }

    pub fn is_settled(&self) -> bool {
        !self.needs_save() && self.answered.0 == self.serial
    }

    /// The member has joined anew, and whatever it has said may have been lost.
    pub fn repeat(&mut self) {
        self.unsent.is_due |= !self.sent.is_empty();
        for (_, Receipts { done, failed, lost }) in self.sent.drain(..) {
            let receipts = &mut self.unsent.receipts;
            receipts.done.extend(done);
            // It may have had the job again since.
            receipts
                .failed
                .extend(failed.into_iter().filter(|old| !self.stages.contains_key(&old.event)));
            receipts.lost.extend(lost);
        }
        self.stand();
    }

    pub fn transmit(&mut self, subscription: SubscriptionId, out: &mut Outbox) {
        let needs_save = self.needs_save();
        let Unsent { receipts, mut begun, extended, wanted, has_stand, .. } =
            take(&mut self.unsent);
        begun.retain(|id| self.stages.get(id) == Some(&Stage::Held));
        if has_stand {
            begun.extend(&receipts.lost);
        }
        let spans = |ids: &[EventId]| Span::covering(ids.iter().copied());
        // All but the last part of each list go ahead.
        let mut push = |work| out.push(&ToBroker::Work(Box::new(work)));
        let new = || Work::new(subscription);
        let done = last_part(&receipts.done, MAX_UNACKNOWLEDGED, |ids| {
            push(Work { done: spans(ids), ..new() })
        });
        let begun =
            last_part(&begun, MAX_UNACKNOWLEDGED, |ids| push(Work { begun: spans(ids), ..new() }));
        let extended = last_part(&extended, MAX_UNACKNOWLEDGED, |ids| {
            push(Work { extended: spans(ids), ..new() })
        });
        let failed = last_part(&receipts.failed, Work::MAX_REJECTIONS, |part| {
            push(Work { failed: part.to_vec(), ..new() })
        });
        self.serial += u64::from(needs_save);
        push(Work {
            subscription,
            serial: needs_save.then_some(self.serial),
            done: spans(done),
            begun: spans(begun),
            failed: failed.to_vec(),
            extended: spans(extended),
            epoch: self.epoch,
            stand: has_stand.then(|| self.describe_stand()),
            wanted: wanted.try_into().unwrap_or(u32::MAX),
        });
        self.sent.extend(needs_save.then_some((self.serial, receipts)));
    }

    pub fn saved(&mut self, serial: u64, failure: Option<Text>) {
        if serial <= self.answered.0 {
            return;
        }
        while let Some((_, receipts)) =
            self.sent.pop_front_if(|sent| failure.is_none() && sent.0 <= serial)
        {
            receipts.done.iter().for_each(|id| _ = self.stages.remove(id));
        }
        self.answered = (serial, failure);
    }

    fn needs_save(&self) -> bool {
        let Receipts { done, failed, lost } = &self.unsent.receipts;
        self.unsent.is_due || !done.is_empty() || !failed.is_empty() || !lost.is_empty()
    }

    fn describe_stand(&self) -> Stand {
        let held = self.stages.iter().filter(|(_, stage)| **stage == Stage::Held);
        let mut holding: Vec<EventId> = held.map(|(&id, _)| id).take(MAX_UNACKNOWLEDGED).collect();
        holding.sort_unstable();
        let ms = |duration: Duration| duration.as_millis().try_into().unwrap_or(u64::MAX);
        Stand {
            number: self.stand.0,
            holding: Span::covering(holding),
            deadline_ms: ms(self.terms.deadline),
            retry_after_ms: ms(self.terms.retry_after),
        }
    }
}

/// Gives `send` the whole parts of a list, and returns the rest.
fn last_part<T>(list: &[T], size: usize, send: impl FnMut(&[T])) -> &[T] {
    let parts = list.chunks_exact(size);
    let rest = parts.remainder();
    parts.for_each(send);
    rest
}
