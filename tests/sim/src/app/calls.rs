//! An application's requests and other questions, and its replies to those of others.

use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_client::{Event, Filter, Message};
use bfsiena_model::survey::Expectations;
use bfsiena_wire::status::{self, SampleRequest};
use bfsiena_wire::{Answer, ReplyAddress};

use super::publishing::identify;
use super::{App, Kind};

/// An answer that takes longer is not waited for.
pub const REQUEST_DEADLINE: Duration = Duration::from_secs(6);

pub struct Asked {
    pub question: Question,
    pub at: Duration,
    pub answer: Option<(Answer, Duration)>,
    call: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Question {
    /// The request that has this number among the published events.
    Request(usize),
    Sample {
        host: usize,
        within: Duration,
    },
    Deletion,
}

pub struct Reply {
    /// The publisher and the number of the request.
    pub to: (usize, usize),
    pub event: Event,
    pub at: Duration,
}

impl App {
    /// Publishes a request, if the client has a broker.
    pub fn request(&mut self, now: Duration, attributes: (u32, u32)) {
        let Poll::Ready(Ok(address)) = self.session.poll_request(Waker::noop()) else { return };
        let number = self.published.len();
        self.publish_as(Kind::Request(address), now, attributes, 0);
        if self.published.len() > number {
            self.await_answer(Question::Request(number), address.call, now);
        }
    }

    /// Asks a broker for a name that no event has, so that it lists the names that they do have.
    pub fn sample(&mut self, now: Duration, host: usize, within: Duration) {
        let mut expectations = Expectations::default();
        expectations.add_condition(Filter::parse("absent = 1").unwrap().expr());
        let request = SampleRequest { expectations, within_us: within.as_micros() as u64 };
        let argument = serde_json::to_string(&request).unwrap();
        let call = self.session.call(Some(&format!("b{host}")), status::SAMPLE, &argument);
        self.await_answer(Question::Sample { host, within }, call, now);
    }

    pub fn delete_durable(&mut self, now: Duration, host: usize) {
        let argument = serde_json::to_string(super::DURABLE).unwrap();
        let call = self.session.call(Some(&format!("b{host}")), status::DELETE_DURABLE, &argument);
        self.await_answer(Question::Deletion, call, now);
    }

    /// Whether it still waits for any answer.
    pub fn is_asking(&self, now: Duration) -> bool {
        self.asked.iter().any(|asked| asked.answer.is_none() && now < asked.at + REQUEST_DEADLINE)
    }

    /// Replies with attributes that vary, so that the rules of either side may forbid it.
    pub(super) fn reply(&mut self, now: Duration, request: &Message) {
        let to @ (publisher, number) = identify(request);
        let (replier, reply) = (self.index, self.replies.len());
        let (x, y) = ((number * 37 + replier * 11) % 100, (number + replier) % 10);
        let json = format!(
            r#"{{"publisher":{publisher},"number":{number},"replier":{replier},"reply":{reply},"x":{x},"y":{y}}}"#
        );
        let event = Event::from_json(&json).unwrap();
        let address = ReplyAddress::of(request.view()).unwrap();
        if self.session.reply(address, event.view().record()).is_ok() {
            self.replies.push(Reply { to, event, at: now });
        }
    }

    pub(super) fn note_answers(&mut self, now: Duration) {
        let recent = self.asked.iter_mut().rev().take_while(|a| now < a.at + REQUEST_DEADLINE);
        for asked in recent.filter(|asked| asked.answer.is_none()) {
            if let Poll::Ready(outcome) = self.session.poll_answer(asked.call, Waker::noop()) {
                asked.answer = outcome.ok().map(|answer| (answer, now));
                self.session.forget_call(asked.call);
            }
        }
    }

    fn await_answer(&mut self, question: Question, call: u64, at: Duration) {
        self.asked.push(Asked { question, at, answer: None, call });
    }
}
