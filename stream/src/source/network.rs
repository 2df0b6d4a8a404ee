//! A subscription as a source.

use std::sync::atomic::Ordering::Relaxed;

use bfsiena_client::{Client, ConnectionState, Subscribe, Subscription};

use super::batch::{Feed, Mark};
use super::bookmark::Place;
use super::gathering::{BUNDLE_BYTES, Gathering};
use super::{Input, Reading, Request};
use crate::{BoxError, Pipeline, ReportKind, Row, Time};

impl Pipeline {
    /// Subscribes to all events, or to those [`matching`](Input::matching) a filter. With a
    /// [time](Input::time_from), it follows the watermarks that publishers declare.
    pub fn subscribe(&self, client: &Client) -> Input<Row> {
        let (client, unanswered) = (client.clone(), self.graph.lock().unanswered.clone());
        self.input("subscribe", true, async move |request: Request| {
            let subscription = subscribe(&client, &request).await?;
            let began = beginning(&subscription, &request);
            unanswered.lock().extend(subscription.ready().unanswered.iter().cloned());
            request.place.lock().position = subscription.position();
            let reading: Reading<Row> = Box::new(move |feed| {
                pollster::block_on(follow(&client, subscription, began, &request, feed))
            });
            Ok(reading)
        })
    }
}

async fn subscribe(client: &Client, request: &Request) -> Result<Subscription, BoxError> {
    let mut subscribe = match &request.filter {
        Some(filter) => client.subscribe(filter),
        None => client.subscribe("TRUE"),
    };
    // They come with the news of which journals are held up, which says where history ends.
    if request.is_timed || request.until.is_some() || request.deadlines.is_looked_up.load(Relaxed) {
        subscribe = subscribe.watermarks();
    }
    if request.is_onlooker {
        subscribe = subscribe.no_hold().buffer_bytes(BUNDLE_BYTES as u64);
    }
    subscribe = match &*request.place.lock() {
        Place { position: Some(position), .. } => subscribe.resume(position.clone()),
        Place { is_restored: true, .. } => subscribe,
        Place { is_kept, .. } => {
            let subscribe = request.since.into_iter().fold(subscribe, Subscribe::since);
            // Outages are followed by the position too.
            let needs_position = *is_kept || request.is_timed;
            if needs_position && request.group.is_none() {
                subscribe.with_position()
            } else {
                subscribe
            }
        }
    };
    if let Some((name, key)) = &request.group {
        subscribe = key.iter().fold(subscribe.group(name), |subscribe, key| subscribe.key(key));
    }
    Ok(subscribe.await?)
}

fn beginning(subscription: &Subscription, request: &Request) -> Mark {
    let is_restored = request.place.lock().is_restored;
    let again = request.since.filter(|_| !is_restored).map_or_else(Time::now, Time::from);
    let position = subscription.position().filter(|_| is_restored);
    Mark::Began { first: position.map_or(again, |position| position.since().into()), again }
}

async fn follow(
    client: &Client,
    mut subscription: Subscription,
    began: Mark,
    request: &Request,
    feed: &Feed<Row>,
) -> Result<(), BoxError> {
    let mut states = client.state_changes();
    let mut gathering = Gathering::new(request, feed, began);
    if request.group.is_some() && request.place.lock().is_restored {
        let message = "a group's member cannot go back to its checkpoint, so events may be missing";
        gathering.mark(Mark::Gap);
        gathering.report(ReportKind::Gap, message.into());
    }
    if let names @ [_, ..] = subscription.ready().unanswered.as_slice() {
        let message =
            format!("no answer from {}; events from there may be delayed", names.join(", "));
        gathering.report(ReportKind::Warning, message);
    }
    let mut until = request.until.map(Time::from);
    loop {
        while !gathering.is_full() {
            let Some(next) = subscription.try_next() else {
                gathering.note_lull();
                break;
            };
            gathering.take(next, &subscription)?;
        }
        gathering.send(&subscription);
        if until.take_if(|until| *until <= Time::now() && gathering.is_flowing()).is_some() {
            subscription.drain();
        }
        tokio::select! {
            biased;
            () = feed.engine.closing() => return Ok(()),
            Some(state) = states.next() => {
                let is_connected = matches!(state, ConnectionState::Connected { .. });
                gathering.mark(Mark::Connected(is_connected));
            }
            received = subscription.next() => match received {
                Some(first) => gathering.take(first, &subscription)?,
                None => return Ok(()),
            },
            // The position moves also while nothing matches, and must not fall out of the journals.
            () = feed.engine.checkpointed() => gathering.note_checkpoint(),
            () = feed.engine.passed(), if until.is_some() || gathering.is_held_up() => {}
        }
    }
}
