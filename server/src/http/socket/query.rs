//! One query of a socket. To the client it is a subscription whose events are the rows.

use std::sync::Arc;
use std::time::Duration;

use bfsiena_client::Client;
use bfsiena_stream::units::parse_duration;
use bfsiena_stream::{Binding, Error, Pipeline, Plan, Report, Running, Supply};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::outbox::Outbox;
use super::relay::{self, Step, Steps};
use crate::http::options::BATCH_BYTES;
use crate::http::pipelines::publishing;
use crate::http::previews::{Previews, Seat, check_right};
use crate::http::{Code, Failure};

/// While this many wait for the client, so does the query, and its events stay in the journals.
const QUEUED_ITEMS: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    sql: String,
    since: Option<String>,
    until: Option<String>,
    correct_for: Option<String>,
    lateness: Option<String>,
    idle: Option<String>,
    time_zone: Option<String>,
    credit: Option<u64>,
}

enum Item {
    Row(String),
    Report(Report),
}

/// Starts the query, and relays until either side ends it.
pub async fn run(
    id: u64,
    query: Query,
    mut steps: Steps,
    client: Client,
    outbox: Outbox,
    previews: Previews,
) {
    let credit = query.credit.unwrap_or(u64::MAX);
    let (sender, items) = mpsc::channel(QUEUED_ITEMS);
    let (order, outcome) = match query.start(&client, &previews, sender).await {
        Ok(running) => {
            let ready = json!({ "unanswered": running.unanswered(), "position": null });
            outbox.answer(Some(id), Ok(ready)).await;
            let relay = Relay { id, items, credit, next: 0, outbox: &outbox };
            (relay.run(running, &mut steps, &client).await, Ok(json!({})))
        }
        Err(failure) => (Some(id), Err(failure)),
    };
    relay::conclude(id, steps, (order, outcome), &outbox).await;
}

impl Query {
    async fn start(
        self,
        client: &Client,
        previews: &Previews,
        items: mpsc::Sender<Item>,
    ) -> Result<Running, Failure> {
        let (seat, client) = (previews.seat_query(client)?, client.clone());
        let pipeline = previews.study(move || build(seat, &self.plan()?, &client, items)).await?;
        pipeline.start().await.map_err(|error| {
            let refusal = match &error {
                Error::Operator { cause, .. } => cause.downcast_ref::<bfsiena_client::Error>(),
                _ => None,
            };
            refusal.map_or_else(|| Failure::new(Code::Unavailable, &error), |it| it.clone().into())
        })
    }

    fn plan(self) -> Result<Plan, Failure> {
        let idle =
            |text: &str| if text == "never" { Ok(Duration::MAX) } else { parse_duration(text) };
        let binding = Binding {
            since: option("since", self.since, str::parse)?,
            until: option("until", self.until, str::parse)?,
            correct_for: option("correct_for", self.correct_for, parse_duration)?,
            lateness: option("lateness", self.lateness, parse_duration)?,
            idle: option("idle", self.idle, idle)?,
            time_zone: self.time_zone,
            ..publishing()
        };
        let plan = binding.bind(Plan::from_sql(&self.sql)?);
        plan.map_err(|reason| Failure::new(Code::BadPipeline, reason))
    }
}

fn option<T, E: std::fmt::Display>(
    name: &str,
    text: Option<String>,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, Failure> {
    let value = text.map(|text| parse(&text)).transpose();
    value.map_err(|error| Failure::bad_request(format!("{name}: {error}")))
}

fn build(
    seat: Seat,
    plan: &Plan,
    client: &Client,
    items: mpsc::Sender<Item>,
) -> Result<Pipeline, Failure> {
    let rows = items.clone();
    let on_rows = move |_: &str, row: &str| {
        rows.blocking_send(Item::Row(row.into())).or(Err("its reader has left".into()))
    };
    let on_report = move |report| drop(items.blocking_send(Item::Report(report)));
    let pipeline = seat.fill(plan, Supply::Network(client), Arc::new(on_rows), on_report);
    pipeline.map_err(|error| Failure::new(Code::BadPipeline, error))
}

struct Relay<'a> {
    id: u64,
    items: mpsc::Receiver<Item>,
    /// How many more rows the client takes.
    credit: u64,
    /// The number of the next row.
    next: u64,
    outbox: &'a Outbox,
}

impl Relay<'_> {
    /// Returns the id of the order that ended it, if one did.
    async fn run(mut self, running: Running, steps: &mut Steps, client: &Client) -> Option<u64> {
        let (mut changes, mut end) = (client.state_changes(), None);
        let end = loop {
            if let Some(end) = end.take_if(|_| self.items.is_empty()) {
                break end;
            }
            tokio::select! {
                biased;
                step = steps.recv() => match step? {
                    (order, Step::Leave) => return order,
                    (order, step) => {
                        let outcome = self.take(&step);
                        self.outbox.answer(order, outcome).await;
                    }
                },
                // A client reconnects when its user's rights change.
                Some(_) = changes.next() => if let Err(failure) = check_right(client) {
                    break Err(failure.message().to_owned());
                },
                Some(item) = self.items.recv(), if self.credit > 0 => self.forward(item).await,
                outcome = running.wait(), if end.is_none() => {
                    end = Some(outcome.map(drop).map_err(|error| error.to_string()));
                }
            }
        };
        drop(running);
        self.notify(match end {
            Ok(()) => json!({ "$notice": "finished" }),
            Err(reason) => json!({ "$notice": "failed", "reason": reason }),
        })
        .await;
        None
    }

    fn take(&mut self, step: &Step) -> Result<Value, Failure> {
        let Step::Credit(count) = step else {
            return Err(Failure::bad_request("a query takes only `credit` and `unsubscribe`"));
        };
        self.credit = self.credit.saturating_add(*count);
        Ok(json!({}))
    }

    /// Sends an item. A row takes along those that are waiting.
    async fn forward(&mut self, first: Item) {
        let (mut item, mut rows, mut bytes) = (Some(first), Vec::new(), 0);
        while let Some(Item::Row(row)) = item {
            (bytes, self.credit) = (bytes + row.len(), self.credit - 1);
            rows.push(row);
            let has_room = self.credit > 0 && bytes < BATCH_BYTES;
            item = has_room.then(|| self.items.try_recv().ok()).flatten();
        }
        if !rows.is_empty() {
            let (id, first, events) = (self.id, self.next, rows.join(","));
            self.next += rows.len() as u64;
            let head = format!(r#""op":"events","subscription":{id},"first":{first}"#);
            self.outbox.send(format!(r#"{{{head},"events":[{events}]}}"#)).await;
        }
        if let Some(Item::Report(report)) = item {
            let text = report.to_string();
            let message = text.split_once(": ").map_or(&*text, |(_kind, message)| message);
            self.notify(json!({ "$notice": "report", "kind": report.kind, "message": message }))
                .await;
        }
    }

    async fn notify(&self, notice: Value) {
        let message = json!({ "op": "notice", "subscription": self.id, "notice": notice });
        self.outbox.send(message.to_string()).await;
    }
}
