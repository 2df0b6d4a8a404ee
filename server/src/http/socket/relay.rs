//! One subscription of a socket.

use std::collections::BTreeMap;
use std::time::Duration;

use bfsiena_client::{Client, Error, Event, Message, Notice, Received};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use super::answers::{Answers, Outcome};
use super::batch::Batch;
use super::changes::Change;
use super::jobs::{Jobs, Word, fresh_for};
use super::outbox::Outbox;
use super::set;
use super::staging::Texts;
use crate::doorway::{Door, Doorway};
use crate::http::inspect::ANSWER_WITHIN;
use crate::http::options::{Feed, Options, duration};
use crate::http::{Code, Failure};
use crate::json_form::write_notice;

/// What the requests that can still be replied to may weigh, and the least that one does.
const REQUESTS_BYTES: usize = 16 << 20;
const REQUEST_BYTES: usize = 4 << 10;
/// A position that stayed at the last match would in time lie before the journal's start, and a
/// resume from it would be a gap though nothing was missed.
const POSITION_EVERY: Duration = Duration::from_secs(5);
/// No more orders are taken while so many wait for the disk.
const MAX_SAVES: usize = 16_384;

/// What a client asks of a subscription. Events go by their numbers in it.
pub enum Step {
    Credit(u64),
    Job(Word),
    Reply(u64, Event),
    Change(Change),
    Leave,
}

impl From<Word> for Step {
    fn from(word: Word) -> Self {
        Self::Job(word)
    }
}

pub type Steps = mpsc::Receiver<(Option<u64>, Step)>;

pub fn unknown(subscription: u64) -> Failure {
    Failure::new(Code::NotFound, format!("there is no subscription {subscription}"))
}

/// Subscribes to the set or else to the options' filter, and relays until either side ends it.
pub async fn run(
    id: u64,
    options: Options,
    set: Option<Texts>,
    mut steps: Steps,
    client: Client,
    outbox: Outbox,
    doorway: Doorway,
) {
    let credit = options.credit.unwrap_or(u64::MAX);
    let is_durable = options.durable.is_some();
    let is_pulled = options.pull;
    let fresh = duration("ack_deadline", options.ack_deadline.as_deref()).map(fresh_for);
    let is_set = set.is_some();
    let has_positions = options.with_position;
    let (order, outcome) = match open(&client, options, set).await {
        Ok((feed, mut ready)) => {
            let position = feed.position();
            ready["position"] = json!(position);
            if is_pulled && let Ok(fresh) = fresh {
                ready["fresh_ms"] = json!(fresh.as_millis());
            }
            outbox.answer(Some(id), Ok(ready)).await;
            let mut relay = Relay {
                id,
                changes: Answers::default(),
                saves: Answers::default(),
                jobs: is_durable.then(|| Jobs::new(&feed.subscription, is_pulled)),
                feed,
                is_set,
                has_positions,
                position,
                credit,
                next: 0,
                requests: Requests::default(),
                client,
                doorway,
            };
            let order = relay.run(&mut steps, &outbox).await;
            // They were made before the member left, so their outcomes are still of use.
            while let Some((order, outcome)) = relay.saves.next().await {
                outbox.answer(order, outcome).await;
            }
            for order in relay.changes.abandon() {
                outbox.answer(order, Err(unknown(id))).await;
            }
            (order, Ok(json!({})))
        }
        Err(failure) => (Some(id), Err(failure)),
    };
    conclude(id, steps, (order, outcome), &outbox).await;
}

/// Answers the order that ended a subscription, and those that came too late for it.
pub async fn conclude(
    id: u64,
    mut steps: Steps,
    (order, outcome): (Option<u64>, Result<Value, Failure>),
    outbox: &Outbox,
) {
    // Before the last answer, so that whoever has that can use the id again.
    steps.close();
    outbox.answer(order, outcome).await;
    while let Some((order, _)) = steps.recv().await {
        outbox.answer(order, Err(unknown(id))).await;
    }
}

/// Also returns the fields of the answer.
async fn open(
    client: &Client,
    options: Options,
    set: Option<Texts>,
) -> Result<(Feed, Value), Failure> {
    if let Some(texts) = set {
        return set::subscribe(client, options, texts).await;
    }
    let feed = options.open(client, false).await?;
    let ready = json!({ "unanswered": feed.subscription.ready().unanswered });
    Ok((feed, ready))
}

struct Relay {
    id: u64,
    feed: Feed,
    /// They are made one at a time, so that each gets its own rejections.
    changes: Answers,
    /// The acknowledgements and rejections that wait for the disk, where many share one sync.
    saves: Answers,
    is_set: bool,
    /// Whether the client has asked for the position after each item.
    has_positions: bool,
    /// The last one that the client has been sent.
    position: Option<String>,
    /// How many more events the client takes.
    credit: u64,
    /// The number of the next event.
    next: u64,
    /// Of a durable subscription, whose broker sends no more while there are too many.
    jobs: Option<Jobs>,
    requests: Requests,
    client: Client,
    doorway: Doorway,
}

impl Relay {
    /// Returns the id of the order that ended it, if one did.
    async fn run(&mut self, steps: &mut Steps, outbox: &Outbox) -> Option<u64> {
        let mut ticks = interval_at(Instant::now() + POSITION_EVERY, POSITION_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let has_room = self.saves.count() < MAX_SAVES;
            tokio::select! {
                biased;
                Some(releases) = async { self.jobs.as_mut()?.recall().await } => {
                    let recall = json!({ "op": "recall", "subscription": self.id, "releases": releases });
                    outbox.send(recall.to_string()).await;
                }
                Some((order, outcome)) = self.saves.next() => outbox.answer(order, outcome).await,
                step = steps.recv(), if has_room => match step? {
                    (order, Step::Leave) => return order,
                    (order, step) => {
                        if let Some(outcome) = self.take(order, step) {
                            outbox.answer(order, outcome).await;
                        }
                    }
                },
                Some((order, outcome)) = self.changes.next() => outbox.answer(order, outcome).await,
                item = self.feed.subscription.next(), if self.credit > 0 => {
                    self.forward(item?, outbox).await;
                }
                _ = ticks.tick(), if self.has_positions => self.tell_position(outbox).await,
            }
        }
    }

    /// Returns the outcome, unless it comes later.
    fn take(&mut self, order: Option<u64>, step: Step) -> Option<Outcome> {
        match step {
            Step::Credit(count) => self.credit = self.credit.saturating_add(count),
            Step::Reply(number, event) => return Some(self.reply(number, &event)),
            Step::Job(word) => return self.hear(order, word),
            Step::Change(change) => {
                self.changes
                    .push(order, change.apply(self.feed.subscription.filters(), self.is_set));
                return None;
            }
            Step::Leave => {}
        }
        Some(Ok(json!({})))
    }

    fn reply(&mut self, number: u64, event: &Event) -> Outcome {
        let message = format!("the event {number} is no request that waits for a reply");
        let request = self.requests.take(number).ok_or(Failure::new(Code::NotFound, message))?;
        self.client.reply(&request, event)?;
        Ok(json!({}))
    }

    fn hear(&mut self, order: Option<u64>, word: Word) -> Option<Outcome> {
        let Some(jobs) = &mut self.jobs else {
            return Some(Err(Failure::bad_request("the subscription is not durable")));
        };
        let waits_for_disk = word.settles() && order.is_some();
        let outcome = jobs.hear(word, self.next, &self.feed.subscription);
        if !waits_for_disk || outcome.is_err() {
            return Some(outcome);
        }
        // The clock starts now, so that one timeout does not wait behind another.
        let saved = timeout(ANSWER_WITHIN, self.feed.subscription.sync_apart());
        self.saves.push(order, async {
            saved.await.unwrap_or(Err(Error::Timeout))?;
            outcome
        });
        None
    }

    /// Sends an item. An event takes along those that have arrived when its turn comes.
    async fn forward(&mut self, mut item: Received, outbox: &Outbox) {
        if let Received::Event(first) = item {
            let Some(slot) = outbox.slot().await else { return self.credit = 0 };
            let (json, after) = self.batch(first);
            slot.fill(json);
            let Some(after) = after else { return };
            item = after;
        }
        if let Received::Notice(notice) = item {
            if matches!(notice, Notice::Gap(_)) {
                self.doorway.counters().gap(Door::WebSocket);
            }
            let head = format!(r#"{{"op":"notice","subscription":{},"notice":"#, self.id);
            let mut json = head.into_bytes();
            write_notice(&notice, &mut json);
            if self.has_positions {
                self.position = self.feed.position();
                json.extend(format!(r#","position":{}"#, json!(self.position)).bytes());
            }
            json.push(b'}');
            outbox.send(json).await;
        }
    }

    /// Sends the position, if events that do not match have moved it.
    async fn tell_position(&mut self, outbox: &Outbox) {
        let position = self.feed.position();
        if position != self.position {
            let message =
                json!({ "op": "position", "subscription": self.id, "position": position });
            self.position = position;
            outbox.send(message.to_string()).await;
        }
    }

    /// An `events` message, and the item that cut it short.
    fn batch(&mut self, mut message: Message) -> (Vec<u8>, Option<Received>) {
        let mut batch = Batch::new(self.id, self.next);
        let after = loop {
            batch.push_event(&message, |json| self.feed.write_event(&message, json));
            if self.is_set {
                batch.push_filters(message.filters());
            }
            if self.has_positions {
                batch.push_position(self.feed.position());
            }
            if message.is_request() {
                batch.push_request(self.next);
                self.requests.keep(self.next, message.clone());
            }
            if let Some(jobs) = &mut self.jobs {
                batch.push_attempt(message.attempt());
                jobs.keep(self.next, message);
            }
            (self.next, self.credit) = (self.next + 1, self.credit - 1);
            let has_room = self.credit > 0 && batch.has_room();
            match has_room.then(|| self.feed.subscription.try_next()).flatten() {
                Some(Received::Event(another)) => message = another,
                other => break other,
            }
        };
        self.position = self.feed.position();
        (batch.finish(self.position.as_deref()), after)
    }
}

/// The latest requests that have had no reply.
#[derive(Default)]
struct Requests {
    by_number: BTreeMap<u64, Message>,
    bytes: usize,
}

impl Requests {
    fn keep(&mut self, number: u64, request: Message) {
        self.bytes += weight(&request);
        self.by_number.insert(number, request);
        while self.bytes > REQUESTS_BYTES
            && let Some((_, oldest)) = self.by_number.pop_first()
        {
            self.bytes -= weight(&oldest);
        }
    }

    fn take(&mut self, number: u64) -> Option<Message> {
        self.by_number.remove(&number).inspect(|request| self.bytes -= weight(request))
    }
}

fn weight(request: &Message) -> usize {
    request.view().record().len().max(REQUEST_BYTES)
}
