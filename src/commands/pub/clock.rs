//! `--time` and `--lateness`: the watermark that follows from the events' own times.

use std::time::Duration;

use bfsiena_client::{Client, Error, Value};
use bfsiena_model::{AttributePath, EventRef, time};
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::input::Place;
use crate::stderr;

/// A later time is taken for a mistake, which would make every other event late.
const MAX_LEAD: SignedDuration = SignedDuration::from_mins(5);
/// How long a watermark may wait while events are paced.
const MAX_DELAY: Duration = Duration::from_millis(100);

/// Declares the greatest time so far, less the lateness. It does so seldom, but subscribers find
/// the same events late as if it did after each.
pub struct Clock {
    client: Client,
    attribute: AttributePath,
    times: time::Reading,
    lateness_us: i64,
    watermark_us: Option<i64>,
    /// The watermark last declared, and when that was.
    declared: Option<(i64, Instant)>,
    has_warned: bool,
}

impl Clock {
    pub fn new(
        client: Client,
        attribute: AttributePath,
        lateness: Duration,
        times: time::Reading,
    ) -> Self {
        let lateness_us = lateness.as_micros().try_into().unwrap_or(i64::MAX);
        Self {
            client,
            attribute,
            times,
            lateness_us,
            watermark_us: None,
            declared: None,
            has_warned: false,
        }
    }

    /// Reads the time of an event that is about to be published, and declares what must precede it.
    pub async fn prepare(
        &mut self,
        event: EventRef<'_>,
        place: Place<'_>,
    ) -> Result<Option<i64>, Error> {
        let time_us = self.read(event).inspect_err(|problem| self.warn(place, problem)).ok();
        if self.declared.is_none()
            && self.times.format.is_none()
            && let Some(Value::Number(count)) = self.attribute.get(event)
            && let Some(doubt) = time::doubt(count)
        {
            stderr::warning(format_args!("{place}: the time {doubt}"));
        }
        match time_us {
            // Until the first, subscribers take this for a publisher without watermarks, and guess.
            Some(time_us) if self.declared.is_none() => {
                self.advance(time_us);
                self.declare().await?;
            }
            Some(_) if time_us < self.watermark_us => self.declare().await?,
            _ => {}
        }
        Ok(time_us)
    }

    /// An event of this time has been published.
    pub fn advance(&mut self, time_us: i64) {
        self.watermark_us = self.watermark_us.max(Some(time_us.saturating_sub(self.lateness_us)));
    }

    /// Declares the watermark if it cannot wait until the next event is due.
    pub async fn pause_until(&mut self, due: Instant) -> Result<(), Error> {
        let may_wait = self.declared.is_some_and(|(_, at)| due < at + MAX_DELAY);
        if may_wait { Ok(()) } else { self.declare().await }
    }

    /// Declares the watermark, if it has moved.
    pub async fn declare(&mut self) -> Result<(), Error> {
        if self.watermark_us > self.declared.map(|(time_us, _)| time_us) {
            self.client.declare(self.watermark_us, &[]).await?;
            self.declared = self.watermark_us.map(|time_us| (time_us, Instant::now()));
        }
        Ok(())
    }

    pub async fn withdraw(mut self) -> Result<(), Error> {
        self.declare().await?;
        if self.declared.is_some() { self.client.withdraw_watermark().await } else { Ok(()) }
    }

    fn read(&self, event: EventRef<'_>) -> Result<i64, String> {
        let time = match self.attribute.get(event) {
            Some(Value::String(text)) => self.times.text(text),
            Some(Value::Number(count)) => self.times.number(count),
            _ => None,
        };
        let unreadable = || match &self.times.format {
            Some(format) => format!("is missing or not in the format '{format}'"),
            None => "is missing or unreadable (see --time-format)".into(),
        };
        match time.ok_or_else(unreadable)? {
            time if time.duration_since(Timestamp::now()) > MAX_LEAD => {
                Err("is over 5 minutes in the future".into())
            }
            time => Ok(time.as_microsecond()),
        }
    }

    fn warn(&mut self, place: Place<'_>, problem: &str) {
        if !std::mem::replace(&mut self.has_warned, true) {
            stderr::warning(format_args!(
                "{place}: the time {problem}; such events are published, but do not move the watermark"
            ));
        }
    }
}
