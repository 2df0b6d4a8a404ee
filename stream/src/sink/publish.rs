//! A publisher as a sink.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bfsiena_client::Client;
use bfsiena_model::{EventError, EventRef, Marks, Writer};
use serde::Serialize;

use super::Drain;
use super::outbox::{Outbox, Outgoing};
use crate::checkpoint::{Kept, Role};
use crate::engine::{Bundle, Epoch, Meta, Via};
use crate::row::Rows;
use crate::trail::{Trails, VIA};
use crate::{BoxError, Chain, Row, Stream, Time};

/// How often a watermark is declared at most, unless results go with it.
const SOONEST: Duration = Duration::from_millis(50);
/// How often one is repeated, so that no pipeline downstream takes this one for idle.
const LATEST: Duration = Duration::from_secs(1);

/// Where and how a stream is [published](Stream::publish).
#[derive(Clone, Debug)]
pub struct Publish {
    client: Client,
    topic: Option<String>,
    set: Vec<(String, serde_json::Value)>,
}

impl Publish {
    /// Through this client. If the stream has event times, the client declares its watermarks, so
    /// it should serve no other such stream.
    pub fn to(client: &Client) -> Self {
        Self { client: client.clone(), topic: None, set: Vec::new() }
    }

    /// Sets `$topic` on every event. By default it is the pipeline's name, so that no result can be
    /// taken for an event of the publisher that it came from.
    pub fn topic(mut self, topic: &str) -> Self {
        self.topic = Some(topic.into());
        self
    }

    pub(crate) fn set(mut self, attributes: Vec<(String, serde_json::Value)>) -> Self {
        self.set = attributes;
        self
    }

    fn write(
        &self,
        writer: &mut Writer,
        event: EventRef<'_>,
        (via, marks): (&[String], Marks),
    ) -> Result<(), EventError> {
        if let Some(topic) = &self.topic {
            writer.name("topic");
            writer.string(topic)?;
        }
        writer.name(VIA);
        writer.begin_array()?;
        via.iter().try_for_each(|name| writer.string(name))?;
        writer.end()?;
        marks.write(writer);
        writer.end_envelope()?;
        for (name, value) in event.attributes().iter() {
            if self.set.iter().all(|(set, _)| set != name) {
                writer.name(name);
                writer.value(value)?;
            }
        }
        self.set.iter().try_for_each(|(name, value)| {
            writer.name(name);
            writer.json_value(value.to_string().as_bytes())
        })
    }
}

impl From<&Client> for Publish {
    fn from(client: &Client) -> Self {
        Self::to(client)
    }
}

impl<T: Serialize + Send + 'static, C: Chain<T>> Stream<T, C> {
    /// Publishes [`Row`]s, maps or structs through a [`Client`], or as a [`Publish`] says. The
    /// pipeline ends only when the broker has confirmed them.
    pub fn publish(self, to: impl Into<Publish>) {
        let (stream, mut to) = (self.enter("publish"), to.into());
        let site = &stream.site;
        let trails = site.graph.lock().trails.clone();
        to.topic = to.topic.or_else(|| Some(trails.own.clone()).filter(|name| !name.is_empty()));
        let publishing = Publishing {
            outbox: Outbox::new(to.client.clone()),
            trails: trails.clone(),
            lag_us: (site.is_timed && !site.is_late).then_some(site.lag_us),
            via: 0,
            declared: None,
        };
        let events = stream.parallel(move |Bundle { records, progress }, epoch| {
            let (mut rows, mut via) = (Rows::default(), (0, trails.names(0)));
            for (meta, value) in records {
                if meta.via != via.0 {
                    via = (meta.via, trails.names(meta.via));
                }
                rows.push(meta, epoch, |writer| {
                    Row::encode(&value, |event| to.write(writer, event, (&via.1, meta.marks())))?
                })?;
            }
            Ok(rows.finish(progress))
        });
        events.end_in(publishing);
    }
}

struct Publishing {
    outbox: Outbox,
    trails: Arc<Trails>,
    /// How far its watermarks stay behind the stream's, if it declares any. A result's
    /// `window_start` is then as safe a time for the next pipeline as its `window_end`.
    lag_us: Option<i64>,
    /// The pipelines that its events have come through.
    via: Via,
    declared: Option<(Time, Instant)>,
}

impl Drain<Row> for Publishing {
    fn take(&mut self, bundle: Bundle<Row>, epoch: &mut Epoch) -> Result<(), BoxError> {
        let Bundle { records, progress } = bundle;
        self.via |= records.iter().fold(0, |all, (Meta { via, .. }, _)| all | via);
        if self.declared.is_none() {
            self.declare(Time::START, true, epoch)?;
        }
        let has_results = !records.is_empty();
        self.outbox.send(records.into_iter().map(|(_, row)| Outgoing::Result(row)))?;
        // The end of one run is not the end of time.
        // At rest it falls silent, so that the pipelines downstream close their windows too.
        if !progress.has_ended() && (has_results || !progress.is_at_rest) {
            self.declare(progress.watermark, has_results, epoch)?;
        }
        epoch.held_bytes += self.outbox.held_bytes;
        Ok(())
    }

    fn confirm(&mut self) -> Result<(), BoxError> {
        self.outbox.flush()
    }

    fn kept(&mut self) -> Option<&mut dyn Kept> {
        Some(self)
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        self.settle(true)
    }
}

impl Kept for Publishing {
    fn role(&self) -> Role {
        Role::Delivery
    }

    fn restore(&mut self, saved: Option<&[u8]>) -> Result<(), BoxError> {
        self.outbox.restore(saved)
    }

    fn settle(&mut self, is_last: bool) -> Result<(), BoxError> {
        if self.declared.take_if(|_| is_last).is_some() {
            self.send_watermark(None)?;
        }
        self.outbox.flush()
    }

    fn save(&mut self) -> Result<Vec<u8>, BoxError> {
        self.outbox.save()
    }

    fn release(&mut self) -> Result<(), BoxError> {
        self.outbox.release()
    }
}

impl Publishing {
    fn declare(&mut self, time: Time, is_urgent: bool, epoch: &Epoch) -> Result<(), BoxError> {
        let Some(time) = self.lag_us.map(|lag_us| time.shifted(-lag_us)) else { return Ok(()) };
        let is_due = self.declared.is_none_or(|(last, at)| {
            let since = epoch.opened - at;
            since >= LATEST || time > last && (is_urgent || since >= SOONEST)
        });
        if is_due {
            self.declared = Some((time, epoch.opened));
            self.send_watermark(Some(time.as_micros()))?;
        }
        Ok(())
    }

    fn send_watermark(&mut self, time_us: Option<i64>) -> Result<(), BoxError> {
        self.outbox.send([Outgoing::Watermark { time_us, via: self.trails.names(self.via) }])
    }
}
