//! Carries out the orders of a client that has logged in.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bfsiena_client::{Client, Error, Event, Rejection};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc};

use super::changes::Change;
use super::commands::{Command, Inbox, Order};
use super::durable::Errand;
use super::jobs::Word;
use super::outbox::Outbox;
use super::query::{self, Query};
use super::relay::{self, Step, Steps};
use super::staging::Staging;
use crate::http::json_text::read_event;
use crate::http::options::{Options, duration};
use crate::http::publish::{Envelope, Intake, parsing};
use crate::http::{AppState, Code, Failure};

const MAX_SUBSCRIPTIONS: usize = 1000;
/// Publishes that come without a pause share one confirmation, up to this many.
const MAX_UNCONFIRMED: usize = 1024;
const QUEUED_STEPS: usize = 16;
/// What the open requests of a socket may weigh, and the least that one does.
const REQUESTS_BYTES: usize = 32 << 20;
const REQUEST_BYTES: usize = 32 << 10;
const DEFAULT_DEADLINE: Duration = Duration::from_secs(5);

pub struct Session {
    client: Client,
    outbox: Outbox,
    state: AppState,
    /// A relay ends when its sender is dropped, having taken the steps before that.
    relays: HashMap<u64, mpsc::Sender<(Option<u64>, Step)>>,
    /// The id of each publish, and how many events it had.
    unconfirmed: Vec<(Option<u64>, Value)>,
    requests: Arc<Semaphore>,
    /// Held by a `durable` order, since each may have a whole set in memory.
    errand_turn: Arc<Mutex<()>>,
    staging: Staging,
}

impl Session {
    pub(super) fn new(client: Client, outbox: Outbox, state: AppState) -> Self {
        let requests = Arc::new(Semaphore::new(REQUESTS_BYTES));
        Self {
            client,
            outbox,
            state,
            relays: HashMap::new(),
            unconfirmed: Vec::new(),
            requests,
            errand_turn: Arc::default(),
            staging: Staging::new(),
        }
    }

    /// Runs until the client leaves, or the broker has put it out.
    pub async fn run(mut self, mut inbox: Inbox) -> Result<(), Failure> {
        let client = self.client.clone();
        let ended = async {
            let mut changes = client.state_changes();
            while changes.next().await.is_some() {}
            // Any call now tells why.
            client.throttle().await.err().unwrap_or(Error::Closed)
        };
        tokio::select! {
            biased;
            error = ended => Err(error.into()),
            outcome = self.serve(&mut inbox) => outcome,
        }
    }

    async fn serve(&mut self, inbox: &mut Inbox) -> Result<(), Failure> {
        // Counts orders of any kind, so that no stream of them keeps a confirmation waiting.
        let mut in_a_row = 0;
        loop {
            let waiting = (in_a_row < MAX_UNCONFIRMED).then(|| inbox.next().now_or_never());
            let text = match waiting.flatten() {
                Some(text) => text,
                None => {
                    self.confirm().await;
                    in_a_row = 0;
                    inbox.next().await
                }
            };
            let Some(text) = text? else { return Ok(()) };
            in_a_row += 1;
            let Order { id, command, payload } = Order::parse(&text);
            let outcome = match command {
                Ok(command) => self.obey(id, command, payload.unwrap_or_default()).await,
                Err(failure) => {
                    // It may be the order that was to take them, and no other should.
                    self.staging.clear();
                    Err(failure)
                }
            };
            if let Err(failure) = outcome {
                self.outbox.answer(id, Err(failure)).await;
            }
        }
    }

    /// Unless this fails, the answer comes from whatever finishes the work.
    async fn obey(&mut self, id: Option<u64>, command: Command, json: &str) -> Result<(), Failure> {
        let (subscription, step) = match command {
            Command::Hello(_) => return Err(Failure::bad_request("`hello` comes only once")),
            Command::Publish { topic, ttl, ids } => {
                return self.publish(id, Envelope { topic, ttl }, ids, json).await;
            }
            Command::Durable(errand) => return self.errand(id, errand),
            Command::Request { topic, deadline } => return self.request(id, topic, deadline, json),
            Command::Subscribe(options) => return self.subscribe(id, options, json).await,
            Command::Stage {} => return self.stage(id, json).await,
            Command::Add { subscription, partial, stages } => {
                let texts = self.staging.complete(stages, json).await?;
                (subscription, Step::Change(Change::Add { texts, is_partial: partial }))
            }
            Command::Remove { subscription } => {
                let (ids, share) = self.staging.ids(json).await?;
                (subscription, Step::Change(Change::Remove(ids, share)))
            }
            Command::Replace { subscription, filter } => {
                let share = self.staging.share(filter.len())?;
                (subscription, Step::Change(Change::Replace(filter, share)))
            }
            Command::Query(query) => return self.query(id, query),
            Command::Unsubscribe { subscription } => (subscription, Step::Leave),
            Command::Credit { subscription, count } => (subscription, Step::Credit(count)),
            Command::Ack { subscription, numbers } => (subscription, Word::Ack(numbers).into()),
            Command::Reject { subscription, numbers, after, reason } => {
                let pause = duration("after", after.as_deref())?;
                let rejection = pause.into_iter().fold(Rejection::new(), Rejection::after);
                let rejection = reason.into_iter().fold(rejection, Rejection::because);
                (subscription, Word::Reject(numbers, rejection).into())
            }
            Command::Extend { subscription, numbers } => {
                (subscription, Word::Extend(numbers).into())
            }
            Command::Begin { subscription, numbers } => (subscription, Word::Begin(numbers).into()),
            Command::Pull { subscription } => (subscription, Word::Pull.into()),
            Command::Release { subscription } => (subscription, Word::Release.into()),
            Command::Reply { subscription, number } => {
                (subscription, Step::Reply(number, read_event(json)?))
            }
        };
        let relay = self.relays.get(&subscription).ok_or_else(|| relay::unknown(subscription))?;
        relay.send((id, step)).await.map_err(|_| relay::unknown(subscription))
    }

    async fn publish(
        &mut self,
        id: Option<u64>,
        to: Envelope,
        ids: Option<Vec<String>>,
        json: &str,
    ) -> Result<(), Failure> {
        let (intake, json) = (Intake::new(&self.client, to)?, json.to_owned());
        let batch = parsing(json.len(), move || {
            let mut batch = intake.read(&json, Ok)?;
            ids.map_or(Ok(()), |ids| give_ids(&mut batch.events, &ids))?;
            Ok(batch)
        })
        .await?;
        for event in &batch.events {
            self.client.publish(event).await?;
        }
        self.unconfirmed.push((id, batch.receipt()));
        Ok(())
    }

    /// The broker does not say which events it failed to take, so a failure goes to all.
    async fn confirm(&mut self) {
        if self.unconfirmed.is_empty() {
            return;
        }
        let outcome = self.client.flush().await.map_err(Failure::from);
        for (id, receipt) in std::mem::take(&mut self.unconfirmed) {
            self.outbox.answer(id, outcome.clone().map(|()| receipt)).await;
        }
    }

    fn request(
        &self,
        id: Option<u64>,
        topic: Option<String>,
        deadline: Option<String>,
        json: &str,
    ) -> Result<(), Failure> {
        let id = id.ok_or_else(|| Failure::bad_request("a request needs an `id`"))?;
        let deadline = duration("deadline", deadline.as_deref())?.unwrap_or(DEFAULT_DEADLINE);
        let intake = Intake::new(&self.client, Envelope { topic, ttl: None })?;
        let event = intake.admit(read_event(json)?)?;
        let share = self.request_share(event.view().record().len())?;
        let (client, outbox) = (self.client.clone(), self.outbox.clone());
        tokio::spawn(async move {
            let _share = share;
            tokio::select! {
                reply = client.request(&event, deadline) => match reply {
                    Ok(it) => outbox.send(format!(r#"{{"op":"ok","id":{id},"event":{it}}}"#)).await,
                    Err(error) => outbox.answer(Some(id), Err(error.into())).await,
                },
                () = outbox.closed() => {}
            }
        });
        Ok(())
    }

    fn errand(&self, id: Option<u64>, errand: Errand) -> Result<(), Failure> {
        let share = self.request_share(errand.size_bytes())?;
        let (client, outbox) = (self.client.clone(), self.outbox.clone());
        let turn = self.errand_turn.clone();
        tokio::spawn(async move {
            let _held = (share, turn.lock().await);
            tokio::select! {
                outcome = errand.run(id, &client, &outbox) => outbox.answer(id, outcome).await,
                () = outbox.closed() => {}
            }
        });
        Ok(())
    }

    fn request_share(&self, size_bytes: usize) -> Result<OwnedSemaphorePermit, Failure> {
        (self.requests.clone().try_acquire_many_owned(size_bytes.max(REQUEST_BYTES) as u32))
            .map_err(|_| Failure::new(Code::OverLimit, "too many requests wait for a reply"))
    }

    async fn stage(&mut self, id: Option<u64>, json: &str) -> Result<(), Failure> {
        self.staging.stage(json).await?;
        self.outbox.answer(id, Ok(json!({}))).await;
        Ok(())
    }

    async fn subscribe(
        &mut self,
        id: Option<u64>,
        options: Options,
        json: &str,
    ) -> Result<(), Failure> {
        let set = match options.filter {
            Some(_) => None,
            None => Some(self.staging.complete(options.stages, json).await?),
        };
        let (id, steps) = self.open(id)?;
        let (client, outbox) = (self.client.clone(), self.outbox.clone());
        let doorway = self.state.doorway.clone();
        tokio::spawn(relay::run(id, options, set, steps, client, outbox, doorway));
        Ok(())
    }

    fn query(&mut self, id: Option<u64>, query: Query) -> Result<(), Failure> {
        let (id, steps) = self.open(id)?;
        let (client, outbox) = (self.client.clone(), self.outbox.clone());
        tokio::spawn(query::run(id, query, steps, client, outbox, self.state.previews.clone()));
        Ok(())
    }

    /// Takes the id of a subscription or a query.
    fn open(&mut self, id: Option<u64>) -> Result<(u64, Steps), Failure> {
        let id = id.ok_or_else(|| Failure::bad_request("a subscription needs an `id`"))?;
        self.relays.retain(|_, relay| !relay.is_closed());
        if self.relays.contains_key(&id) {
            return Err(Failure::new(Code::Conflict, format!("the subscription {id} is open")));
        } else if self.relays.len() == MAX_SUBSCRIPTIONS {
            let message = format!("the socket has its limit of {MAX_SUBSCRIPTIONS} subscriptions");
            return Err(Failure::new(Code::OverLimit, message));
        }
        let (sender, steps) = mpsc::channel(QUEUED_STEPS);
        self.relays.insert(id, sender);
        Ok((id, steps))
    }
}

fn give_ids(events: &mut [Event], ids: &[String]) -> Result<(), Failure> {
    if ids.len() != events.len() {
        let message = format!("there are {} `ids` for {} events", ids.len(), events.len());
        return Err(Failure::bad_request(message));
    }
    for (index, (event, id)) in events.iter_mut().zip(ids).enumerate() {
        *event = event.with_id(id).map_err(|error| Failure::from(error).of_event(index))?;
    }
    Ok(())
}
