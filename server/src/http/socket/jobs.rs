//! The jobs that a socket has been sent for a durable subscription, by their numbers.
//!
//! Without `pull`, a job is begun when it is sent. With it, jobs are sent ahead as offers, and are
//! begun when the client says so. Until then they can be recalled, and no attempt counts.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bfsiena_client::{Message, Offers, Rejection, Subscription};
use serde_json::json;

use super::answers::Outcome;
use crate::http::Failure;

/// A member that has stopped working gives its offers back after 2 s. A client that has not heard
/// of that must have dropped them by then, though they may have lain in its socket first.
const MAX_FRESH: Duration = Duration::from_millis(750);

/// What a client says of its jobs.
pub enum Word {
    Begin(Vec<u64>),
    Extend(Vec<u64>),
    Ack(Vec<u64>),
    Reject(Vec<u64>, Rejection),
    Pull,
    Release,
}

impl Word {
    /// Whether its answer waits for the disk.
    pub fn settles(&self) -> bool {
        matches!(self, Self::Ack(_) | Self::Reject(..))
    }

    fn numbers(&self) -> &[u64] {
        match self {
            Self::Begin(numbers) | Self::Extend(numbers) => numbers,
            Self::Ack(numbers) | Self::Reject(numbers, _) => numbers,
            Self::Pull | Self::Release => &[],
        }
    }
}

#[derive(Default)]
pub struct Jobs {
    offers: Option<Offers>,
    begun: HashMap<u64, Message>,
    offered: BTreeMap<u64, Message>,
    /// The client may have begun these before it heard of their recall, and then settles them.
    recalled: BTreeMap<u64, Message>,
    /// The client has pulled, and has begun nothing since.
    is_waiting: bool,
    /// How many `release` orders it has taken.
    releases: u64,
}

impl Jobs {
    pub fn new(subscription: &Subscription, is_pulled: bool) -> Self {
        Self { offers: is_pulled.then(|| Offers::of(subscription)), ..Self::default() }
    }

    pub fn keep(&mut self, number: u64, job: Message) {
        match self.offers {
            Some(_) => self.offered.insert(number, job),
            None => self.begun.insert(number, job),
        };
    }

    /// Waits until the offers so far are void, and returns the count of releases. Cancel-safe.
    pub async fn recall(&mut self) -> Option<u64> {
        self.offers.as_ref()?.recalled().await;
        if !self.offered.is_empty() {
            self.recalled = std::mem::take(&mut self.offered);
        }
        Some(self.releases)
    }

    /// `sent` is the number of the next job.
    pub fn hear(&mut self, word: Word, sent: u64, subscription: &Subscription) -> Outcome {
        if let Some(number) = word.numbers().iter().find(|&&number| number >= sent) {
            return Err(Failure::bad_request(format!("there is no event {number} yet")));
        }
        // Whatever the client says of an offer, it has begun it.
        word.numbers().iter().for_each(|&number| self.begin(number));
        match word {
            Word::Begin(_) => _ = self.offers()?,
            Word::Pull => {
                self.offers()?;
                self.is_waiting = true;
            }
            Word::Release => {
                self.offers()?.release();
                self.releases += 1;
            }
            Word::Extend(mut numbers) => {
                numbers.retain(|n| !self.begun.get(n).is_some_and(|job| subscription.extend(job)));
                return Ok(json!({ "lost": numbers }));
            }
            Word::Ack(numbers) => self.settle(&numbers, |job| subscription.acknowledge(job)),
            Word::Reject(numbers, rejection) => {
                self.settle(&numbers, |job| subscription.reject_with(job, rejection.clone()));
            }
        }
        // Also after other words, since a late acknowledgement can void the job that was to come.
        self.offers.iter().filter(|_| self.is_waiting).for_each(Offers::pull);
        Ok(json!({}))
    }

    fn offers(&self) -> Result<&Offers, Failure> {
        self.offers.as_ref().ok_or_else(|| Failure::bad_request("subscribe with `pull` for this"))
    }

    fn begin(&mut self, number: u64) {
        let job = self.offered.remove(&number).or_else(|| self.recalled.remove(&number));
        if let Some((offers, job)) = self.offers.as_ref().zip(job) {
            offers.begin(&job);
            self.is_waiting = false;
            self.begun.insert(number, job);
        }
    }

    fn settle(&mut self, numbers: &[u64], tell: impl Fn(&Message)) {
        numbers.iter().filter_map(|number| self.begun.remove(number)).for_each(|job| tell(&job));
    }
}

/// For how long a client may keep an offer. A missed deadline also takes a member's offers away.
pub fn fresh_for(ack_deadline: Option<Duration>) -> Duration {
    ack_deadline.map_or(MAX_FRESH, |deadline| MAX_FRESH.min(deadline / 2))
}
