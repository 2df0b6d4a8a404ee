//! The reading side of one connection. It decodes, checks and parses under no lock.

use std::iter::{from_fn, once};
use std::task::{Poll, Waker};
use std::time::Duration;

use bfsiena_routing::table;
use bfsiena_wire::{
    Answer, Blob, BrokerId, ClientHello, Decoder, Frame, Greeting, LinkMessage, Now, ReplyAddress,
    ToBroker, ToClient, WireError, status,
};
use bytes::BytesMut;

use super::core::{AdmissionError, Control, Core, confine};
use super::edge::{Intake, IntakeError};
use super::egress::{ConnectionId, Role, Transmitter};
use super::overlay::PeerError;
use super::{Attendance, Lane, Node};
use crate::access::{Entrance, Gate, Outcome, Pass, PasswordCheck};

/// The longest that a connection goes unread for its rate, since its heartbeats wait too.
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// So many replies in a row are passed on under one hold of the lock.
const REPLIES_AT_ONCE: usize = 256;

/// The reading side of one connection.
pub struct Port {
    id: ConnectionId,
    transmitter: Transmitter,
    decoder: Decoder,
    /// What came after a row of replies, and is next.
    ahead: Option<Box<Result<Frame, WireError>>>,
    other: Other,
    errand: Option<Box<Errand>>,
    is_waiting: bool,
    has_left_jobs: bool,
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
    Client(Intake),
    Peer(BrokerId),
    /// What still comes is ignored: the connection is closed, or its password is being checked.
    Dismissed,
}

/// Why a connection is closed for what it has sent.
#[derive(Debug, thiserror::Error)]
enum Breach {
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error(transparent)]
    Events(#[from] IntakeError),
    #[error(transparent)]
    Client(#[from] AdmissionError),
    #[error(transparent)]
    Peer(#[from] PeerError),
    #[error("a frame is out of place on this connection")]
    OutOfPlace,
    #[error("a change of filters is too large for one frame")]
    LargeChange,
    #[error("a request to join a group is too large")]
    LargeJoin,
    #[error("an acknowledgement names too many events")]
    LargeAcknowledgement,
    #[error("a call is too large")]
    LargeCall,
}

impl Port {
    /// The connection.
    pub fn id(&self) -> ConnectionId {
        self.id
    }

    /// Its writing side.
    pub fn transmitter(&self) -> &Transmitter {
        &self.transmitter
    }

    /// Whatever the last input has left to do.
    pub fn take_errand(&mut self) -> Option<Errand> {
        self.errand.take().map(|errand| *errand)
    }

    /// Whether a message waits for [its turn](Node::poll_turn). The rest of the input has then been
    /// left as it is, and must be given to [`Node::receive`] again.
    pub fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    /// Whether the last input has left batches to [match](Node::match_some). Few are left to the
    /// thread that has read them, and nobody else is woken for those.
    pub fn has_left_jobs(&self) -> bool {
        self.has_left_jobs
    }

    pub(super) fn new((id, transmitter): (ConnectionId, Transmitter), entrance: Entrance) -> Self {
        Self {
            id,
            transmitter,
            decoder: Decoder::default(),
            ahead: None,
            other: Other::Stranger(entrance),
            errand: None,
            is_waiting: false,
            has_left_jobs: false,
        }
    }

    fn next_frame(&mut self, input: &mut BytesMut) -> Result<Option<Frame>, WireError> {
        match self.ahead.take() {
            Some(frame) => frame.map(Some),
            None => self.decoder.next(input),
        }
    }

    /// The next frame, if that is a reply.
    fn next_reply(&mut self, input: &mut BytesMut) -> Option<(ReplyAddress, Blob)> {
        match self.next_frame(input).transpose()? {
            Ok(Frame::ToBroker(ToBroker::Reply { to, event })) => Some((to, event)),
            other => {
                self.ahead = Some(Box::new(other));
                None
            }
        }
    }
}

impl Node {
    /// Takes the whole frames off the front of `input`. A bad one closes this connection only.
    pub fn receive(&self, now: Now, port: &mut Port, input: &mut BytesMut) {
        let mut is_heard = port.is_waiting;
        port.has_left_jobs = false;
        if port.is_waiting {
            self.attend(now, port, |_| {});
        }
        while !port.is_waiting {
            if let Other::Dismissed = port.other {
                return input.clear();
            }
            let outcome = match port.next_frame(input) {
                Ok(Some(Frame::ToBroker(ToBroker::Reply { to, event }))) => {
                    let rest = from_fn(|| port.next_reply(input));
                    let replies = once((to, event)).chain(rest).take(REPLIES_AT_ONCE).collect();
                    self.reply(now, port, replies)
                }
                Ok(Some(frame)) => self.handle(now, port, frame),
                Ok(None) if is_heard => return,
                // Part of a large frame is a sign of life too.
                Ok(None) => return self.attend(now, port, |_| {}),
                Err(error) => Err(error.into()),
            };
            is_heard = true;
            if let Err(breach) = outcome {
                port.other = Other::Dismissed;
                self.input(now, |core| core.net.egress.refuse(port.id, breach));
            }
        }
    }

    /// Waits until a connection's last message has been served.
    pub fn poll_turn(&self, id: ConnectionId, waker: &Waker) -> Poll<()> {
        self.shared.lock().core.poll_turn(id, waker)
    }

    /// Whether a client still waits for the outcome of its [`Errand::Check`].
    pub fn awaits_check(&self, port: &Port) -> bool {
        self.shared.lock().core.net.egress.role(port.id) == Role::Stranger
    }

    /// Takes that outcome.
    pub fn checked(&self, now: Now, port: &mut Port, hello: ClientHello, pass: Option<Pass>) {
        let outcome = pass.map_or(Outcome::Denied(Gate::WRONG), Outcome::Admitted);
        if let Err(error) = self.admit(now, port, hello, outcome) {
            self.input(now, |core| core.net.egress.refuse(port.id, error));
        }
    }

    /// Hears a connection, and acts on its input unless it has been closed.
    fn attend(&self, now: Now, port: &mut Port, act: impl FnOnce(&mut Core)) {
        let id = port.id;
        let act = |core: &mut Core| {
            if core.net.egress.hear(id) != Role::Closed {
                act(core);
            }
        };
        self.input_then(now, Attendance::Attended, act, |core| {
            port.is_waiting = core.is_waiting(id);
            port.has_left_jobs = core.has_job(Lane::Match);
        });
    }

    fn handle(&self, now: Now, port: &mut Port, frame: Frame) -> Result<(), Breach> {
        let id = port.id;
        match (&mut port.other, frame) {
            (Other::Client(intake), Frame::Publish(publish)) => {
                let offers = intake.check(publish, now)?;
                self.attend(now, port, |core| offers.into_iter().for_each(|o| core.offer(id, o)));
            }
            (&mut Other::Peer(peer), Frame::Batch(batch)) => {
                self.attend(now, port, |core| core.arrive(peer, id, batch));
            }
            (Other::Client(intake), Frame::ToBroker(mut message)) => {
                if !self.vet(now, id, intake, &message)? {
                    return Ok(());
                }
                let parsed = confine(&mut message, intake.pass());
                self.submit(now, port, cost_of(&message), Control::Client(message, parsed));
            }
            (&mut Other::Peer(peer), Frame::Link(message)) => {
                let normals = match &message {
                    LinkMessage::Table { part, .. } => table::prepare(part),
                    _ => Vec::new(),
                };
                self.attend(now, port, |core| {
                    core.control(id, Control::Peer(peer, message, normals))
                });
            }
            (_, Frame::Greeting(greeting)) => self.greet(now, port, greeting)?,
            _ => return Err(Breach::OutOfPlace),
        }
        Ok(())
    }

    fn reply(
        &self,
        now: Now,
        port: &mut Port,
        replies: Vec<(ReplyAddress, Blob)>,
    ) -> Result<(), Breach> {
        let Other::Client(intake) = &mut port.other else { return Err(Breach::OutOfPlace) };
        let mut allowed = Vec::with_capacity(replies.len());
        for (to, event) in replies {
            match intake.check_reply(&event.0, now)? {
                true => allowed.push((to, event)),
                false => self.input(now, |core| core.net.tally.events_rejected += 1),
            }
        }
        let bytes = allowed.iter().map(|(_, event)| event.0.len()).sum();
        self.submit(now, port, Some((allowed.len() as u64, bytes)), Control::Replies(allowed));
        Ok(())
    }

    /// Gives the core a client's message, and counts its events and bytes against the client's rate.
    fn submit(&self, now: Now, port: &mut Port, cost: Option<(u64, usize)>, control: Control) {
        let id = port.id;
        let mut debt = Duration::ZERO;
        self.attend(now, port, |core| {
            debt = cost.map_or(debt, |cost| core.charge(id, cost));
            core.control(id, control);
        });
        if !debt.is_zero() {
            port.errand = Some(Box::new(Errand::Pause(debt.min(MAX_PAUSE))));
        }
    }

    fn greet(&self, now: Now, port: &mut Port, greeting: Greeting) -> Result<(), Breach> {
        let id = port.id;
        match (std::mem::replace(&mut port.other, Other::Dismissed), greeting) {
            (_, Greeting::Close { reason }) => {
                let reason = format!("closed by the other side: {reason}");
                self.input(now, |core| core.net.egress.end(id, reason));
                Ok(())
            }
            (Other::Stranger(entrance), Greeting::Client(hello)) => {
                let gate = self.shared.lock().core.net.gate.clone();
                let outcome = gate.admit(&hello, &entrance);
                Ok(self.admit(now, port, hello, outcome)?)
            }
            (Other::Stranger(entrance), greeting) => {
                port.other = match &greeting {
                    Greeting::Broker(hello) => Other::Peer(hello.id),
                    _ => Other::Stranger(entrance.clone()),
                };
                self.input(now, |core| match core.is_running() {
                    true => Ok(core.net.greet(id, &entrance, greeting)?),
                    false => Err(AdmissionError::ShuttingDown.into()),
                })
            }
            _ => Err(AdmissionError::OutOfPlace.into()),
        }
    }

    fn admit(
        &self,
        now: Now,
        port: &mut Port,
        hello: ClientHello,
        outcome: Outcome,
    ) -> Result<(), AdmissionError> {
        match outcome {
            Outcome::Denied(reason) => self.input(now, |core| core.deny(port.id, reason)),
            Outcome::Pending(check) => port.errand = Some(Box::new(Errand::Check(hello, check))),
            Outcome::Admitted(pass) => {
                let publisher = hello.publisher();
                let is_gateway = hello.mandate.is_some();
                let version = port.decoder.version();
                let limits =
                    self.input(now, |core| core.welcome(port.id, hello, pass.clone(), version))?;
                port.other = Other::Client(Intake::new(publisher, pass, is_gateway, limits));
            }
        }
        Ok(())
    }

    /// Checks a client's message. False means that it has been turned down, and the client may go on.
    fn vet(
        &self,
        now: Now,
        id: ConnectionId,
        intake: &mut Intake,
        message: &ToBroker,
    ) -> Result<bool, Breach> {
        match message {
            ToBroker::Change(change) if !change.is_within_limits() => {
                return Err(Breach::LargeChange);
            }
            ToBroker::Amend(amendment) if !amendment.change.is_within_limits() => {
                return Err(Breach::LargeChange);
            }
            ToBroker::Work(work) if !work.is_within_limits() => {
                return Err(Breach::LargeAcknowledgement);
            }
            &ToBroker::Advertise { call, ref filter, from } => {
                if let Err(reason) = intake.advertise(filter, from) {
                    let answer = Answer::Refused(reason.to_string().into());
                    self.input(now, |core| core.net.tell(id, &ToClient::Answer { call, answer }));
                    return Ok(false);
                }
            }
            // These may be passed on in a letter, which must fit a frame with room to spare.
            ToBroker::Join(join) if !join.is_within_limits() => return Err(Breach::LargeJoin),
            ToBroker::Acknowledge(message) if !message.is_within_limits() => {
                return Err(Breach::LargeAcknowledgement);
            }
            ToBroker::Call(call) if !call.is_within_limits() => return Err(Breach::LargeCall),
            _ => {}
        }
        Ok(true)
    }
}

/// What a message counts as against a rate, in events and bytes. Keeping a flow going is free.
fn cost_of(message: &ToBroker) -> Option<(u64, usize)> {
    match message {
        ToBroker::Call(call) if [status::PING, status::THROTTLE].contains(&&*call.method) => None,
        ToBroker::Call(call) => Some((1, call.argument.len())),
        ToBroker::Change(_)
        | ToBroker::Amend(_)
        | ToBroker::Join(_)
        | ToBroker::Advertise { .. } => Some((1, 0)),
        _ => None,
    }
}
