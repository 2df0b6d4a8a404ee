//! The batches that are being matched. Jobs end in any order, and their verdicts leave in the order
//! in which the batches came.

use std::collections::VecDeque;

use bfsiena_wire::Excerpt;

use super::search::{Outcome, Question, Verdict};

/// Where batches come from. Each track keeps its own order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Track {
    /// Replays of this broker's journal for its own subscriptions. They hold back the journal's live
    /// batches, so that the last replayed range meets the next live one, as it does on a link.
    Replays,
    Journal,
    Links,
}

impl Track {
    pub const ALL: [Self; 3] = [Self::Replays, Self::Journal, Self::Links];
}

/// What travels on a track.
pub trait Cargo {
    /// What has to be found out about it. Without a question it only keeps its place in the order.
    fn question(&self) -> Option<Question>;
    /// The events that the question is about.
    fn events(&self) -> Excerpt;
    /// The size of those.
    fn bytes(&self) -> usize;
    /// Takes off the part up to an event that is not its last.
    fn split_to(&mut self, number: u64) -> Self;
}

/// Names a job. It is void once its batch has been put back to wait.
#[derive(Clone, Copy, PartialEq)]
pub struct Ticket(u64);

pub struct Queue<T> {
    /// The batches whose matching has begun, and then those that wait for it.
    begun: VecDeque<(T, Stage)>,
    waiting: VecDeque<T>,
    waiting_bytes: usize,
    last_ticket: u64,
}

enum Stage {
    Running(Ticket),
    Done(Box<Verdict>),
    /// It has no question.
    Idle,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { begun: VecDeque::new(), waiting: VecDeque::new(), waiting_bytes: 0, last_ticket: 0 }
    }
}

impl<T: Cargo> Queue<T> {
    pub fn is_empty(&self) -> bool {
        self.begun.is_empty() && self.waiting.is_empty()
    }

    /// Whether any verdict has been begun and not taken.
    pub fn is_under_way(&self) -> bool {
        self.begun.iter().any(|(_, stage)| !matches!(stage, Stage::Idle))
    }

    pub fn has_job(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    pub fn push(&mut self, cargo: T) {
        self.waiting_bytes += cargo.bytes();
        self.waiting.push_back(cargo);
        self.pass_idle();
    }

    pub fn begin(&mut self) -> Option<(Ticket, Question, Excerpt)> {
        let cargo = self.take_waiting()?;
        let question = cargo.question().expect("the first that waits has a question");
        self.last_ticket += 1;
        let job = (Ticket(self.last_ticket), question, cargo.events());
        self.begun.push_back((cargo, Stage::Running(job.0)));
        self.pass_idle();
        Some(job)
    }

    /// Takes a job's verdict. If that stops short, the rest of its batch waits again. So do all
    /// later batches, or a change of filters would have to wait for the whole of a costly one.
    pub fn finish(&mut self, ticket: Ticket, Outcome { verdict, stopped_at, .. }: Outcome) {
        let is_it = |(_, stage): &(T, Stage)| matches!(stage, Stage::Running(t) if *t == ticket);
        let Some(at) = self.begun.iter().position(is_it) else { return };
        if let Some(number) = stopped_at {
            tracing::trace!(number, "a batch is cut, since it takes long to match");
            let first = self.begun[at].0.split_to(number);
            for (cargo, _) in self.begun.drain(at..).rev() {
                self.waiting_bytes += cargo.bytes();
                self.waiting.push_front(cargo);
            }
            self.begun.push_back((first, Stage::Idle));
        }
        self.begun[at].1 = Stage::Done(Box::new(verdict));
    }

    /// The first batch, once it has its verdict.
    pub fn pop(&mut self) -> Option<(T, Verdict)> {
        match self.begun.pop_front_if(|(_, stage)| !matches!(stage, Stage::Running(_)))? {
            (cargo, Stage::Done(verdict)) => Some((cargo, *verdict)),
            (cargo, _) => Some((cargo, Verdict::default())),
        }
    }

    fn pass_idle(&mut self) {
        while self.waiting.front().is_some_and(|cargo| cargo.question().is_none())
            && let Some(cargo) = self.take_waiting()
        {
            self.begun.push_back((cargo, Stage::Idle));
        }
    }

    fn take_waiting(&mut self) -> Option<T> {
        self.waiting.pop_front().inspect(|cargo| self.waiting_bytes -= cargo.bytes())
    }
}
