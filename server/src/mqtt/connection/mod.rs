//! One admitted client: a loop that takes every packet of a read, and gathers all that it can into
//! each write.

mod session;
mod socket;

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use bfsiena_client::{ConnectionState, Error};
use bytes::Buf;
use rmqtt_codec::v5::{Disconnect, Packet};
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::fault::{Code, Fault};
use super::notice::Report;
use super::outbound::{Outgoing, TooLarge};
use super::packet::{Ack, Dialect, Frame, MAX_PACKET_BYTES};
use super::sessions::{REFRESH, Tenure};
use super::topic::NOTICES;
use super::will::Will;
pub use session::Session;
pub use socket::Socket;

/// A write is closed at this size or this many items.
const WRITE_BYTES: usize = 64 << 10;
const WRITE_ITEMS: usize = 4096;
/// A client that leaves this much of its answers unread is not read either.
const MAX_ANSWER_BYTES: usize = 256 << 10;
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// How long a connection that ends waits for the broker, for its messages and then for its state.
const SETTLE_WITHIN: Duration = Duration::from_millis(750);

pub struct Connection {
    socket: Socket,
    dialect: Dialect,
    session: Session,
    stop: CancellationToken,
    /// The silence that ends it.
    patience: Option<Duration>,
    heard: Instant,
    saved: Instant,
    /// Whether messages have been sent or acknowledged since then.
    has_moved: bool,
    /// A write has failed. What the client sent before it went is still to be read.
    is_deaf: bool,
}

enum End {
    /// The client has sent DISCONNECT.
    Left,
    Lost(String),
    Fault(Fault),
}

impl Connection {
    pub fn new(
        socket: Socket,
        dialect: Dialect,
        session: Session,
        keep_alive_s: u16,
        stop: CancellationToken,
    ) -> Self {
        let patience =
            (keep_alive_s > 0).then(|| Duration::from_millis(1500 * u64::from(keep_alive_s)));
        let now = Instant::now();
        Self {
            socket,
            dialect,
            session,
            stop,
            patience,
            heard: now,
            saved: now,
            has_moved: false,
            is_deaf: false,
        }
    }

    /// Serves the client to its end, and returns its will if that must wait.
    pub async fn run(mut self, remote: &str) -> Option<(Will, Tenure)> {
        let (was_persistent, stop) = (self.session.is_persistent(), self.stop.clone());
        let (lost, client) = (self.session.tenure.lost(), self.session.client.clone());
        let closed = async {
            let mut changes = client.state_changes();
            while client.state() != ConnectionState::Closed && changes.next().await.is_some() {}
            Fault::ended(&client).unwrap_or_else(|| Error::Closed.into())
        };
        let end = tokio::select! {
            biased;
            Err(end) = self.converse() => end,
            _ = lost => Fault::new(Code::SessionTakenOver, "another connection has the session").into(),
            () = stop.cancelled() => Fault::new(Code::ServerShuttingDown, "the broker is stopping").into(),
            fault = closed => fault.into(),
        };
        let client_id = self.session.subscriptions.client_id();
        match &end {
            End::Left => tracing::debug!(remote, client_id, "MQTT client left"),
            End::Lost(reason) => tracing::debug!(remote, client_id, reason, "MQTT client lost"),
            End::Fault(Fault { reason, .. }) => {
                tracing::info!(remote, client_id, reason, "MQTT client disconnected");
            }
        }
        Box::pin(self.finish(end, was_persistent)).await
    }

    async fn converse(&mut self) -> Result<std::convert::Infallible, End> {
        let mut timer = pin!(sleep_until(self.next_check()));
        loop {
            self.take_packets().await?;
            if self.socket.writing.is_empty() {
                self.gather()?;
                self.socket.seal();
            }
            let (may_read, may_send) = (self.may_read(), self.may_send());
            let Socket { reader, writer, input, out, writing } = &mut self.socket;
            let Session { inbound, subscriptions, .. } = &mut self.session;
            let is_writing = !writing.is_empty();
            tokio::select! {
                written = writer.write(writing), if is_writing => if written.is_err() {
                    writing.clear();
                    self.is_deaf = true;
                },
                confirmed = inbound.confirmed() => inbound.acknowledge(confirmed?, out),
                read = reader.read(input), if may_read => match read {
                    Ok(0) => return Err(End::Lost("it closed the connection".into())),
                    Ok(_) => self.heard = Instant::now(),
                    Err(error) => return Err(End::Lost(error.to_string())),
                },
                next = subscriptions.next(), if may_send && !is_writing => self.send(next?),
                () = &mut timer => {
                    self.check().await?;
                    timer.as_mut().reset(self.next_check());
                }
            }
            consume_budget().await;
        }
    }

    fn may_read(&self) -> bool {
        self.session.inbound.has_room() && self.socket.out.len() < MAX_ANSWER_BYTES
    }

    fn may_send(&self) -> bool {
        self.session.outbound.has_room() && !self.is_deaf
    }

    async fn take_packets(&mut self) -> Result<(), End> {
        let mut taken = 0;
        while self.may_read() {
            let Socket { input, out, .. } = &mut self.socket;
            let Session { inbound, outbound, subscriptions, .. } = &mut self.session;
            let Some(frame) = Frame::first(&input[taken..], MAX_PACKET_BYTES)? else { break };
            taken += frame.bytes.len();
            if frame.is_publish() {
                inbound.publish(frame, subscriptions.sender()).await?;
            } else if let Some((kind, id, reason)) = frame.ack()? {
                if kind == Ack::Released {
                    inbound.release(id, out);
                } else {
                    outbound.acknowledged(kind, id, reason, out);
                    self.has_moved = true;
                }
            } else {
                let packet = self.dialect.decode(frame).map_err(Fault::from)?;
                Box::pin(self.answer(packet)).await?;
            }
        }
        self.socket.input.advance(taken);
        Ok(())
    }

    async fn answer(&mut self, packet: Packet) -> Result<(), End> {
        let answer = match packet {
            Packet::PingRequest => Ok(Packet::PingResponse),
            Packet::Subscribe(request) => {
                // What the client has just retained must be there for its own subscription.
                self.session.inbound.settle(&mut self.socket.out).await?;
                self.session.subscribe(request, self.dialect).await
            }
            Packet::Unsubscribe(request) => self.session.unsubscribe(request).await,
            Packet::Disconnect(disconnect) => return Err(self.leave(&disconnect)),
            _ => {
                return Err(Fault::new(
                    Code::ProtocolError,
                    "a packet that a client must not send",
                )
                .into());
            }
        };
        self.dialect.put(answer.map_err(Fault::from)?, &mut self.socket.out);
        // The wait for the network was no silence of the client's.
        self.heard = Instant::now();
        Ok(())
    }

    fn leave(&mut self, disconnect: &Disconnect) -> End {
        if let Some(expiry_s) = disconnect.session_expiry_interval_secs {
            if expiry_s > 0 && !self.session.is_persistent() {
                let reason = "DISCONNECT cannot give a session expiry where CONNECT had none";
                return Fault::new(Code::ProtocolError, reason).into();
            }
            self.session.expiry_s = expiry_s;
        }
        self.session.will.take_if(|_| disconnect.reason_code == Code::NormalDisconnection);
        End::Left
    }

    /// Adds to the next write the messages that are waiting.
    fn gather(&mut self) -> Result<(), Fault> {
        while self.session.outbound.has_repeat() {
            if self.session.outbound.repeat(&mut self.socket.out) == Err(TooLarge) {
                self.skipped();
            }
        }
        for _ in 0..WRITE_ITEMS {
            if self.socket.out.len() >= WRITE_BYTES || !self.may_send() {
                break;
            }
            let Poll::Ready(next) = self.session.subscriptions.poll_next(None) else { break };
            self.send(next?);
        }
        Ok(())
    }

    #[inline]
    fn send(&mut self, message: Option<Outgoing>) {
        self.has_moved = true;
        let Some(message) = message else { return };
        // A notice of a notice that is too large would be too large as well.
        let is_notice =
            message.event.publisher().is_none() && message.event.topic() == Some(NOTICES);
        if self.session.outbound.send(message, &mut self.socket.out).is_err() && !is_notice {
            self.skipped();
        }
    }

    fn skipped(&mut self) {
        self.session.subscriptions.report(&Report::skipped(1, "it is too large for this client"));
    }

    fn next_check(&self) -> Instant {
        let pause = if self.session.is_persistent() { SAVE_EVERY } else { REFRESH };
        let routine = Instant::now() + pause;
        self.patience.map_or(routine, |patience| routine.min(self.heard + patience))
    }

    /// Keeps the keep-alive, and the stored state up to date.
    async fn check(&mut self) -> Result<(), Fault> {
        let now = Instant::now();
        if !self.session.inbound.has_room() {
            // It is being held back, and its pings are among what is not read.
            self.heard = now;
        } else if let Some(patience) =
            self.patience.filter(|&patience| now >= self.heard + patience)
        {
            return Err(Fault::new(
                Code::KeepAliveTimeout,
                format_args!("silent for {patience:?}"),
            ));
        }
        if self.session.is_persistent() && (self.has_moved || now >= self.saved + REFRESH) {
            (self.has_moved, self.saved) = (false, now);
            self.session.save(true).await?;
        }
        Ok(())
    }

    async fn finish(self, end: End, was_persistent: bool) -> Option<(Will, Tenure)> {
        let Self { mut socket, dialect, mut session, stop, .. } = self;
        // What is not confirmed by then is not acknowledged, so the client still has it.
        let _ = timeout(SETTLE_WITHIN, session.inbound.settle(&mut socket.out)).await;
        if was_persistent {
            let saving = async {
                session.save(false).await?;
                session.tenure.sync().await
            };
            if let Err(error) = timeout(SETTLE_WITHIN, saving).await.unwrap_or(Err(Error::Timeout))
            {
                let client_id = session.subscriptions.client_id();
                tracing::warn!(client_id, %error, "the last state of an MQTT session is not confirmed");
            }
        }
        if let End::Fault(Fault { code, reason }) = end {
            let disconnect =
                Disconnect { reason_string: dialect.reason(&reason), ..Disconnect::new(code) };
            dialect.put(Packet::Disconnect(disconnect), &mut socket.out);
        }
        let Session { client, mut tenure, expiry_s, mut will, inbound, subscriptions, .. } =
            session;
        drop(inbound);
        if expiry_s > 0 && !stop.is_cancelled() {
            tenure.leave_open(subscriptions, tenure.departure(), expiry_s);
        } else {
            drop(subscriptions);
        }
        will.iter_mut().for_each(|will| will.delay_s = will.delay_s.min(expiry_s));
        let due = will.take_if(|will| will.delay_s == 0);
        // Before the handover, so that a successor's "online" follows this "offline".
        let leaving = async {
            if let Some(due) = due {
                due.publish(&client).await;
            }
            drop(client);
            tenure.hand_over();
        };
        tokio::join!(leaving, socket.close());
        will.map(|will| (will, tenure))
    }
}

impl From<Fault> for End {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
