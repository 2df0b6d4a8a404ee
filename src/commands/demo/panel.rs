//! The demo's summary: redrawn in place on a terminal, and otherwise printed now and then.

use std::convert::Infallible;
use std::time::Duration;

use bfsiena_client::status::Status;
use bfsiena_client::{Client, Error, Event};
use indicatif::{HumanCount, ProgressBar};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::stderr;

const REDRAW_EVERY: Duration = Duration::from_millis(250);
const PRINT_EVERY: Duration = Duration::from_secs(5);

pub struct Panel<'a> {
    /// One for each broker of the chain.
    clients: &'a [Client; 3],
    subscribers: Vec<watch::Receiver<Seen>>,
    display: ProgressBar,
}

/// What one subscriber has received.
pub struct Seen {
    broker: String,
    filter: &'static str,
    count: u64,
    last: Option<Event>,
}

impl<'a> Panel<'a> {
    pub fn new(clients: &'a [Client; 3], subscribers: Vec<watch::Receiver<Seen>>) -> Self {
        Self { clients, subscribers, display: stderr::live_text() }
    }

    pub async fn keep_fresh(&self) -> Result<Infallible, Error> {
        loop {
            if self.display.is_hidden() {
                sleep(PRINT_EVERY).await;
                stderr::line(self.text().await?);
            } else {
                self.display.set_message(self.text().await?);
                sleep(REDRAW_EVERY).await;
            }
        }
    }

    /// Leaves the last counts on the screen.
    pub async fn finish(self) -> Result<(), Error> {
        self.display.finish_and_clear();
        stderr::line(self.text().await?);
        Ok(())
    }

    async fn text(&self) -> Result<String, Error> {
        let [a, b, c] = self.clients;
        let (a, b, c) = (a.status().await?, b.status().await?, c.status().await?);
        let mut text = format!(
            "  [a] <── {} ── [b] <── {} ── [c] <── {} published\n\n",
            received(&a, &b),
            received(&b, &c),
            HumanCount(c.events_published)
        );
        text += &row("at", "subscriber's filter", "events", "the last one");
        text.extend(self.subscribers.iter().map(|seen| seen.borrow().row()));
        Ok(text)
    }
}

impl Seen {
    pub fn nothing(broker: &str, filter: &'static str) -> Self {
        Self { broker: broker.into(), filter, count: 0, last: None }
    }

    pub fn add(&mut self, event: Event) {
        (self.count, self.last) = (self.count + 1, Some(event));
    }

    fn row(&self) -> String {
        let last = self.last.as_ref().and_then(|event| {
            Some(format!("{}, {} °C", event.get("city")?.as_str()?, event.get("temp")?))
        });
        let count = HumanCount(self.count).to_string();
        row(&self.broker, self.filter, &count, &last.unwrap_or_default())
    }
}

fn row(broker: &str, filter: &str, count: &str, last: &str) -> String {
    format!("  {broker:4}{filter:24}{count:>9}  {last}\n")
}

fn received(by: &Status, from: &Status) -> HumanCount {
    HumanCount(by.links.iter().find(|link| link.peer == from.name).map_or(0, |link| link.events_in))
}
