//! Reads a snapshot by the steps that the client's own tasks take, with its `Share` and `View`.

use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_client::Filter;
use bfsiena_client::session::Session;
use bfsiena_client::snapshot::{Share, View};
use bfsiena_client::status::Status;
use bfsiena_wire::{Answer, PageRequest, SNAPSHOT, status};

/// A broker that has not given all its pages by then counts as silent.
const DEADLINE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Snapshot {
    pub view: Option<View>,
    /// When the last page came.
    pub live_since: Option<Duration>,
    /// The brokers that its own could reach, and so were asked.
    pub brokers: Vec<String>,
    /// Whether any of them answered. Otherwise the view has no rule, and knows of no keys.
    pub is_answered: bool,
    unreachable: Vec<String>,
    /// The call for those names.
    listing: Option<u64>,
    readings: Vec<Reading>,
    answers: Vec<(Option<Share>, String)>,
}

struct Reading {
    broker: String,
    share: Share,
    call: u64,
    until: Duration,
}

/// The client had no connection for the list of brokers, so subscribing has failed.
pub struct Offline;

impl Snapshot {
    /// Goes on as far as the answers allow. Its subscription must be ready.
    pub fn fetch(
        &mut self,
        session: &mut Session,
        filter: &Filter,
        now: Duration,
    ) -> Result<(), Offline> {
        let first = PageRequest::First(filter.text().into());
        if self.brokers.is_empty() {
            let call =
                *self.listing.get_or_insert_with(|| session.call(None, status::BROKERS, "null"));
            let Poll::Ready(answer) = session.poll_answer(call, Waker::noop()) else {
                return Ok(());
            };
            let Ok(Answer::Json(json)) = answer else { return Err(Offline) };
            let status: Status = serde_json::from_str(&json).unwrap();
            for broker in status.brokers.iter().cloned() {
                let call = ask(session, &broker, &first);
                let until = now + DEADLINE;
                self.readings.push(Reading { broker, share: Share::default(), call, until });
            }
            self.brokers = status.brokers;
            self.unreachable = status.unreachable;
        }
        for mut reading in std::mem::take(&mut self.readings) {
            let next = match session.poll_answer(reading.call, Waker::noop()) {
                Poll::Pending if now < reading.until => {
                    self.readings.push(reading);
                    continue;
                }
                Poll::Ready(Ok(answer)) => reading.share.take(answer).ok(),
                _ => None,
            };
            session.forget_call(reading.call);
            match next {
                Some(Some(request)) => {
                    reading.call = ask(session, &reading.broker, &request);
                    self.readings.push(reading);
                }
                Some(None) => self.answers.push((Some(reading.share), reading.broker)),
                None => self.answers.push((None, reading.broker)),
            }
        }
        if self.readings.is_empty() {
            let answers = std::mem::take(&mut self.answers);
            self.is_answered = answers.iter().any(|(share, _)| share.is_some());
            let view = View::assemble(filter.clone(), answers, self.unreachable.clone());
            self.view = Some(view.expect("every broker has a rule"));
            self.live_since = Some(now);
        }
        Ok(())
    }
}

fn ask(session: &mut Session, broker: &str, request: &PageRequest) -> u64 {
    session.call(Some(broker), SNAPSHOT, &serde_json::to_string(request).unwrap())
}
