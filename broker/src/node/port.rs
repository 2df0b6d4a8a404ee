//! The reading side of one connection. Parsing and matching come before the locks that they do not
//! need.

use std::time::Duration;

use bfsiena_model::MAX_FILTER_BYTES;
use bfsiena_routing::table;
use bfsiena_wire::{
    Answer, Batch, BrokerId, ClientHello, Decoder, Frame, Greeting, LinkMessage,
    MAX_CHANGE_FILTERS, Now, Publish, ToBroker, ToClient, Way, status,
};
use bytes::BytesMut;

use super::admission::confine;
use super::edge::Intake;
use super::matching::Verdict;
use super::net::{ConnectionId, Role};
use super::{Node, unlock};
use crate::access::{Entrance, Gate, Outcome, Pass, PasswordCheck};

/// The longest that a connection goes unread for its rate, since its heartbeats wait too.
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// The reading side of one connection.
pub struct Port {
    id: ConnectionId,
    decoder: Decoder,
    other: Other,
    errand: Option<Box<Errand>>,
}

/// What the driver must do before it reads on.
pub enum Errand {
    /// Run the check off the broker's threads, and report with [`Node::checked`].
    Check(ClientHello, PasswordCheck),
    /// The client asks for more than its rate.
    Pause(Duration),
}

enum Other {
    Stranger(Entrance),
    Client {
        intake: Intake,
        is_held: bool,
    },
    Peer(BrokerId),
    /// What still comes is ignored: the connection is closed, or its password is being checked.
    Dismissed,
}

impl Port {
    /// The connection.
    pub fn id(&self) -> ConnectionId {
        self.id
    }

    /// Whatever the last input has left to do.
    pub fn take_errand(&mut self) -> Option<Errand> {
        self.errand.take().map(|errand| *errand)
    }

    pub(super) fn new(id: ConnectionId, entrance: Entrance) -> Self {
        Self { id, decoder: Decoder::default(), other: Other::Stranger(entrance), errand: None }
    }
}

impl Node {
    /// Takes the whole frames off the front of `input`. A bad one closes this connection only.
    pub fn receive(&self, now: Now, port: &mut Port, input: &mut BytesMut) {
        let mut is_heard = false;
        while !matches!(port.other, Other::Dismissed) {
            let outcome = match port.decoder.next(input) {
                Ok(Some(frame)) => self.handle(now, port, frame),
                Ok(None) if is_heard => return,
                // Part of a large frame is a sign of life too.
                Ok(None) => {
                    self.guarded.lock().state.net.connections.hear(port.id);
                    return;
                }
                Err(error) => Err(error.to_string()),
            };
            is_heard = true;
            if let Err(reason) = outcome {
                port.other = Other::Dismissed;
                self.read(now, |state, _| state.net.connections.refuse(port.id, reason));
            }
        }
        input.clear();
    }

    /// Whether a client still waits for the outcome of its [`Errand::Check`].
    pub fn is_waiting(&self, port: &Port) -> bool {
        self.guarded.lock().state.net.connections.role(port.id) == Role::Stranger
    }

    /// Takes that outcome.
    pub fn checked(&self, now: Now, port: &mut Port, hello: ClientHello, pass: Option<Pass>) {
        let outcome = pass.map_or(Outcome::Denied(Gate::WRONG), Outcome::Admitted);
        if let Err(reason) = self.admit(now, port, hello, outcome) {
            self.read(now, |state, _| state.net.connections.refuse(port.id, reason));
        }
    }

    fn handle(&self, now: Now, port: &mut Port, frame: Frame) -> Result<(), String> {
        let id = port.id;
        match (&mut port.other, frame) {
            (Other::Client { intake, is_held }, Frame::Publish(publish)) => {
                self.publish(now, id, intake, is_held, publish)
            }
            (&mut Other::Peer(peer), Frame::Batch(batch)) => {
                self.transit(now, (peer, id), batch);
                Ok(())
            }
            (Other::Client { intake, .. }, Frame::ToBroker(message)) => {
                let debt = self.serve_client(now, id, intake, message)?;
                if !debt.is_zero() {
                    port.errand = Some(Box::new(Errand::Pause(debt.min(MAX_PAUSE))));
                }
                Ok(())
            }
            (&mut Other::Peer(peer), Frame::Link(message)) => {
                let normals = match &message {
                    LinkMessage::Table { part, .. } => table::prepare(part),
                    _ => Vec::new(),
                };
                self.write(now, |state, indexes| match state.net.connections.hear(id) {
                    Role::Closed => Ok(()),
                    _ => state.serve_peer(indexes, (peer, id), message, normals),
                })
            }
            (_, Frame::Greeting(greeting)) => self.greet(now, port, greeting),
            _ => Err("a frame is out of place on this connection".into()),
        }
    }

    fn greet(&self, now: Now, port: &mut Port, greeting: Greeting) -> Result<(), String> {
        let (id, other) = (port.id, std::mem::replace(&mut port.other, Other::Dismissed));
        match (other, greeting) {
            (_, Greeting::Close { reason }) => {
                let reason = format!("closed by the other side: {reason}");
                self.read(now, |state, _| state.net.connections.end(id, reason));
                Ok(())
            }
            (Other::Stranger(entrance), Greeting::Client(hello)) => {
                let gate = self.guarded.lock().state.net.gate.clone();
                let outcome = gate.admit(&hello, &entrance);
                self.admit(now, port, hello, outcome)
            }
            (Other::Stranger(entrance), greeting) => {
                port.other = match &greeting {
                    Greeting::Broker(hello) => Other::Peer(hello.id),
                    _ => Other::Stranger(entrance.clone()),
                };
                self.read(now, |state, _| state.greet_peer(id, &entrance, greeting))
            }
            _ => Err("a greeting is out of place".into()),
        }
    }

    fn admit(
        &self,
        now: Now,
        port: &mut Port,
        hello: ClientHello,
        outcome: Outcome,
    ) -> Result<(), String> {
        match outcome {
            Outcome::Denied(reason) => self.read(now, |state, _| state.deny(port.id, reason)),
            Outcome::Pending(check) => port.errand = Some(Box::new(Errand::Check(hello, check))),
            Outcome::Admitted(pass) => {
                let (publisher, is_gateway) = (hello.publisher(), hello.mandate.is_some());
                let limits = self.read(now, |state, _| {
                    state.welcome(port.id, hello, pass.clone()).map(|()| state.accounts.limits)
                })?;
                let intake = Intake::new(publisher, pass, is_gateway, limits);
                port.other = Other::Client { intake, is_held: false };
            }
        }
        Ok(())
    }

    fn publish(
        &self,
        now: Now,
        id: ConnectionId,
        intake: &mut Intake,
        is_held: &mut bool,
        publish: Publish,
    ) -> Result<(), String> {
        for offer in intake.check(publish, now)? {
            let indexes = self.indexes.read();
            // What is held back must be matched when it is taken, so matching now may be in vain.
            let verdict = (!*is_held).then(|| indexes.at_edge(offer.events()));
            let mut guarded = self.lock(now);
            if guarded.state.net.connections.hear(id) == Role::Client {
                *is_held = !guarded.state.offer(&indexes, id, offer, verdict);
            }
            unlock(guarded, &indexes);
        }
        Ok(())
    }

    fn transit(&self, now: Now, (peer, id): (BrokerId, ConnectionId), batch: Batch) {
        let indexes = self.indexes.read();
        let verdict = match (&batch.excerpt, &batch.header.way) {
            (Some(excerpt), Way::Live(live)) => indexes.in_transit(excerpt.select(), live.stamps),
            (Some(excerpt), Way::Replay(way)) if way.home == self.me => {
                indexes.at_home(excerpt.select())
            }
            _ => Verdict::default(),
        };
        let mut guarded = self.lock(now);
        if guarded.state.net.connections.hear(id) != Role::Closed {
            guarded.state.transit(&indexes, peer, batch, verdict);
        }
        unlock(guarded, &indexes);
    }

    /// Returns how far the message has taken its client over its rate.
    fn serve_client(
        &self,
        now: Now,
        id: ConnectionId,
        intake: &mut Intake,
        mut message: ToBroker,
    ) -> Result<Duration, String> {
        match &message {
            ToBroker::Change(change) => {
                let texts = change.filters.iter().filter_map(|(_, text)| text.as_deref());
                let bytes: usize = texts.map(str::len).sum();
                if change.filters.len() > MAX_CHANGE_FILTERS || bytes > 2 * MAX_FILTER_BYTES {
                    return Err("a change of filters is too large for one frame".into());
                }
            }
            &ToBroker::Advertise { call, ref filter, from } => {
                if let Err(reason) = intake.advertise(filter, from) {
                    let refusal = ToClient::Answer { call, answer: Answer::Refused(reason.into()) };
                    self.read(now, |state, _| state.net.tell(id, &refusal));
                    return Ok(Duration::ZERO);
                }
            }
            // These may be passed on in a letter, which must fit a frame with room to spare.
            ToBroker::Join(join) if !join.is_within_limits() => {
                return Err("a request to join a group is too large".into());
            }
            ToBroker::Acknowledge(message) if !message.is_within_limits() => {
                return Err("an acknowledgement names too many events".into());
            }
            ToBroker::Call(call) if !call.is_within_limits() => {
                return Err("a call is too large".into());
            }
            ToBroker::Reply { event, .. } if !intake.check_reply(&event.0, now)? => {
                self.read(now, |state, _| state.net.tally.events_rejected += 1);
                return Ok(Duration::ZERO);
            }
            _ => {}
        }
        let (mut parsed, cost) = (confine(&mut message, intake.pass()), cost_of(&message));
        Ok(self.write(now, |state, indexes| {
            if state.net.connections.hear(id) == Role::Client
                && state.fit(id, &mut message, &mut parsed)
            {
                state.serve_client(indexes, id, message, parsed);
            }
            cost.map_or(Duration::ZERO, |cost| {
                state.accounts.charge(id, cost, now.uptime);
                state.accounts.debt(id, now.uptime)
            })
        }))
    }
}

/// What a message counts as against a rate, in events and bytes. Keeping a flow going is free.
fn cost_of(message: &ToBroker) -> Option<(u64, usize)> {
    match message {
        ToBroker::Call(call) if [status::PING, status::THROTTLE].contains(&&*call.method) => None,
        ToBroker::Call(call) => Some((1, call.argument.len())),
        ToBroker::Reply { event, .. } => Some((1, event.0.len())),
        ToBroker::Change(_) | ToBroker::Join(_) | ToBroker::Advertise { .. } => Some((1, 0)),
        _ => None,
    }
}
