//! Carries the calls of clients to the broker that they name, and replies to their requesters.

use std::collections::VecDeque;

use bfsiena_model::{EventRef, Filter};
use bfsiena_wire::{
    Answer, Blob, BrokerId, Call, Letter, MAX_FRAME_BYTES, PublisherId, ReplyAddress, Row,
    SNAPSHOT, Text, ToClient, status,
};
use serde::Serialize;
use tokio::sync::mpsc::{self, error::TrySendError};

use super::durables::read_request;
use super::{Core, Life, context};
use crate::access::{Pass, Rights};
use crate::methods::{CLIENTS, PROCESS, WANTED_BY};
use crate::node::edge::{PageError, PageReader, ReadPage, Sampler};
use crate::node::egress::ConnectionId;

/// The most that the calls which wait for a job may weigh, each with its bookkeeping.
const MAX_QUERY_BYTES: usize = 64 << 20;

/// The queue of calls for the process that embeds the broker, each with where its answer goes.
pub type Taker = mpsc::Sender<(ReplyAddress, Call)>;

#[derive(Default)]
pub struct Calls {
    taker: Option<Taker>,
    /// Those that are answered by a job, since their work depends on what the caller asks for.
    queries: VecDeque<(ReplyAddress, Call)>,
    query_bytes: usize,
}

#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("`{0}` is out of reach")]
    OutOfReach(Text),
    #[error("the answer is too large to send")]
    TooLarge,
    #[error("too many calls are waiting for the broker")]
    Busy,
    #[error("the broker does not know this call")]
    Unknown,
}

pub enum Query {
    Page(ReplyAddress, Box<PageReader>),
    Sample(ReplyAddress, Box<Sampler>),
}

pub enum Reply {
    Page(ReplyAddress, Result<Box<ReadPage>, PageError>),
    Other(ReplyAddress, Answer),
}

impl Calls {
    pub fn has_query(&self) -> bool {
        !self.queries.is_empty()
    }

    fn push_query(&mut self, from: ReplyAddress, call: Call) -> Result<(), CallError> {
        if self.query_bytes >= MAX_QUERY_BYTES {
            return Err(CallError::Busy);
        }
        self.query_bytes += weight(&call);
        self.queries.push_back((from, call));
        Ok(())
    }

    fn refer(&self, from: ReplyAddress, call: Call) -> Result<(), CallError> {
        match self.taker.as_ref().map(Taker::try_reserve) {
            Some(Ok(place)) => place.send((from, call)),
            Some(Err(TrySendError::Full(()))) => return Err(CallError::Busy),
            Some(Err(TrySendError::Closed(()))) | None => return Err(CallError::Unknown),
        }
        Ok(())
    }
}

impl Query {
    pub fn run(self) -> Reply {
        match self {
            Self::Page(from, reader) => Reply::Page(from, reader.run().map(Box::new)),
            Self::Sample(from, sampler) => Reply::Other(from, json(sampler.run())),
        }
    }
}

impl Core {
    /// Says who gets the calls whose method the broker does not know.
    pub fn refer_calls(&mut self, taker: Option<Taker>) {
        self.calls.taker = taker.filter(|_| !self.has_finished());
    }

    pub fn answer(&mut self, to: ReplyAddress, mut answer: Answer) {
        if matches!(&answer, Answer::Json(text) | Answer::Refused(text) if text.len() >= MAX_FRAME_BYTES / 2)
        {
            answer = refusal(CallError::TooLarge);
        }
        if to.home == self.net.me {
            self.hand_over(to.client, to.call, answer);
        } else {
            self.net.post_if_clear(to.home, Letter::Answer(to.client, to.call, answer));
        }
    }

    pub(super) fn call(&mut self, client: ConnectionId, call: Call) {
        let Some(caller) = self.home.clients.get(client) else { return };
        let from =
            ReplyAddress { home: self.net.me, client: caller.hello.publisher(), call: call.number };
        tracing::trace!(?client, method = %call.method, at = ?call.at, "a call");
        if let Some(right) =
            self.accounts.pass(client).and_then(|pass| lacking(pass.rights(), &call))
        {
            let reason = format!("this takes the right `{right}`, which the user lacks");
            return self.answer(from, Answer::Forbidden(reason.into()));
        } else if &*call.method == status::THROTTLE {
            let debt_ms = self.accounts.debt(client, self.net.now.uptime).as_millis();
            return self.answer(from, to_json(&debt_ms));
        }
        let Some(name) = call.at.clone().filter(|name| *name != self.net.name) else {
            return self.take_call(from, call);
        };
        let to = self.net.find(&name);
        if !to.is_some_and(|to| self.net.post_if_clear(to, Letter::Call(from.client, call))) {
            self.answer(from, refusal(CallError::OutOfReach(name)));
        }
    }

    pub(super) fn take_letter(&mut self, from: BrokerId, letter: Letter) {
        match letter {
            Letter::Tunnel(tunnel, content) => {
                let member = self.claims.tunnels.take(context!(self), (from, tunnel), content);
                if let Some((id, message)) = member {
                    self.serve_client(id, message, Vec::new());
                }
            }
            Letter::Call(client, call) => {
                self.take_call(ReplyAddress { home: from, client, call: call.number }, call);
            }
            Letter::Rows(journal, Blob(rows)) => {
                let is_ending = self.life != Life::Running;
                self.edge.take_rows(
                    &mut self.net,
                    &mut self.log,
                    (from, journal),
                    &rows,
                    is_ending,
                );
            }
            Letter::Answer(client, call, answer) => self.hand_over(client, call, answer),
        }
    }

    pub(super) fn begin_query(&mut self) -> Option<Query> {
        let (from, call) = self.calls.queries.pop_front()?;
        self.calls.query_bytes -= weight(&call);
        let journal = self.log.journal();
        if &*call.method == status::SAMPLE {
            let sampler = Sampler::new(call, journal, self.net.now.unix_us);
            return Some(Query::Sample(from, Box::new(sampler)));
        }
        let reader =
            self.edge.open_page(&mut self.net, journal, &call.argument, &call.caller.sight);
        let reader = reader.map_err(|error| self.answer(from, refusal(error))).ok()?;
        Some(Query::Page(from, Box::new(reader)))
    }

    pub(super) fn end_query(&mut self, reply: Reply) {
        match reply {
            Reply::Page(to, read) => {
                let page = read.and_then(|read| self.edge.close_page(*read, self.net.now));
                self.answer(to, page.map(Box::new).map_or_else(refusal, Answer::Page));
            }
            Reply::Other(to, answer) => self.answer(to, answer),
        }
    }

    fn take_call(&mut self, from: ReplyAddress, call: Call) {
        let answer = if [SNAPSHOT, status::SAMPLE].contains(&&*call.method) {
            self.calls.push_query(from, call).err().map(refusal)
        } else if let Some(request) = read_request(&call) {
            self.take_durable_call(from, &call, request)
        } else {
            self.view().look_up(&call).or_else(|| self.calls.refer(from, call).err().map(refusal))
        };
        answer.into_iter().for_each(|answer| self.answer(from, answer));
    }

    fn hand_over(&mut self, client: PublisherId, call: u64, answer: Answer) {
        let id = self.home.clients.connection_of(client);
        let Some(id) = id.filter(|&id| self.net.egress.has_room(id)) else {
            return tracing::debug!(
                ?client,
                call,
                "dropping an answer that its caller cannot take"
            );
        };
        let rule = self.accounts.pass(id).and_then(Pass::receive_rule);
        if rule.is_some_and(|rule| !is_visible(&answer, rule)) {
            return tracing::debug!(
                ?client,
                call,
                "dropping an answer that its caller may not see"
            );
        }
        self.net.tell(id, &ToClient::Answer { call, answer });
    }
}

pub fn to_json(value: &impl Serialize) -> Answer {
    serde_json::to_string(value).map_or_else(refusal, |text| Answer::Json(text.into()))
}

pub fn json(outcome: Result<impl Serialize, impl ToString>) -> Answer {
    outcome.map_or_else(refusal, |value| to_json(&value))
}

fn refusal(reason: impl ToString) -> Answer {
    Answer::Refused(reason.to_string().into())
}

fn weight(call: &Call) -> usize {
    size_of::<(ReplyAddress, Call)>() + call.argument.len()
}

/// The right that a call takes, if the caller lacks it. Those that take none give each only its own.
fn lacking(rights: &Rights, call: &Call) -> Option<&'static str> {
    let method = &*call.method;
    let owner = read_request(call).and_then(|request| request.user);
    match method {
        _ if owner.is_some_and(|owner| owner != *call.caller.user) => {
            let needed = [("status", rights.status), ("deploy", rights.deploy)];
            needed.into_iter().find(|(_, is_held)| !is_held).map(|(right, _)| right)
        }
        status::STATUS | status::EXPLAIN | CLIENTS | WANTED_BY | PROCESS => {
            (!rights.status).then_some("status")
        }
        "pipeline.list" if rights.status => None,
        _ => (method.starts_with("pipeline.") && !rights.deploy).then_some("deploy"),
    }
}

/// Whether a user's present rule lets an answer's events through. A page may have been asked for
/// under an earlier rule, by a client that has since reconnected and asked again.
fn is_visible(answer: &Answer, rule: &Filter) -> bool {
    match answer {
        Answer::Event(reply) => rule.matches_ref(EventRef::new(&reply.0, None)),
        Answer::Page(page) => {
            let mut rows = &page.rows.0[..];
            std::iter::from_fn(|| Row::take(&mut rows)).all(|row| rule.matches_ref(row.view()))
        }
        _ => true,
    }
}
