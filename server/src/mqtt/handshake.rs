//! From a new stream to a connection that holds its session.

use std::time::Duration;

use bfsiena_client::{Client, Error};
use bfsiena_transport::Stream;
use bfsiena_wire::{Login, Secret, random_id};
use bytes::Buf;
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::v5::{Connect, ConnectAck, ConnectAckReason as Reason, Packet, RetainHandling};
use tokio::time::timeout;

use super::Gateway;
use super::connection::{Connection, Session, Socket};
use super::fault::Fault;
use super::inbound::Inbound;
use super::outbound::Outbound;
use super::packet::{Dialect, Frame, MAX_PACKET_BYTES};
use super::payload::Encoder;
use super::state::State;
use super::subscriptions::Subscriptions;
use super::will::Will;
use crate::doorway::Arrival;

const CONNECT_WITHIN: Duration = Duration::from_secs(5);
const MAX_CONNECT_BYTES: usize = 128 << 10;
const MAX_CLIENT_ID_BYTES: usize = 256;
const CONNECT: u8 = 0x10;

/// What CONNACK says, and why.
struct Refusal(Reason, String);

/// The error is for the log. The client has been told, if it speaks MQTT.
pub async fn admit(
    gateway: &Gateway,
    stream: Stream,
    arrival: Arrival,
) -> Result<Connection, String> {
    let mut socket = Socket::new(stream);
    let first = timeout(CONNECT_WITHIN, read_connect(&mut socket)).await;
    let (mut dialect, connect) =
        first.map_err(|_| format!("no CONNECT in {CONNECT_WITHIN:?}"))??;
    let outcome = match connect {
        Ok(connect) => {
            dialect.max_packet_bytes =
                connect.max_packet_size.map_or(usize::MAX, |n| n.get() as usize);
            dialect.wants_reasons = connect.request_problem_info;
            let opened = open(gateway, &connect, dialect, arrival).await;
            opened.map(|(session, ack)| (session, ack, connect.keep_alive))
        }
        Err(refusal) => Err(refusal),
    };
    match outcome {
        Ok((session, ack, keep_alive_s)) => {
            dialect.put(Packet::ConnectAck(Box::new(ack)), &mut socket.out);
            Ok(Connection::new(socket, dialect, session, keep_alive_s, gateway.stop.clone()))
        }
        Err(Refusal(reason_code, reason)) => {
            let ack = ConnectAck {
                reason_code,
                reason_string: dialect.reason(&reason),
                ..Default::default()
            };
            dialect.put(Packet::ConnectAck(Box::new(ack)), &mut socket.out);
            socket.close().await;
            Err(reason)
        }
    }
}

async fn read_connect(
    socket: &mut Socket,
) -> Result<(Dialect, Result<Box<Connect>, Refusal>), String> {
    loop {
        if socket.input.first().is_some_and(|&first| first != CONNECT) {
            return Err("the first packet is not a CONNECT".into());
        }
        if let Some(frame) =
            Frame::first(&socket.input, MAX_CONNECT_BYTES).map_err(|fault| fault.reason)?
        {
            let dialect = Dialect::new(frame.body.starts_with(b"\0\x04MQTT\x05"));
            let connect = match dialect.decode(frame) {
                Ok(Packet::Connect(connect)) => Ok(connect),
                Ok(_) => Err(DecodeError::MalformedPacket.into()),
                Err(error) => Err(error.into()),
            };
            let len = frame.bytes.len();
            socket.input.advance(len);
            return Ok((dialect, connect));
        }
        if socket.reader.read(&mut socket.input).await.map_err(|error| error.to_string())? == 0 {
            return Err("it closed the connection before CONNECT".into());
        }
    }
}

async fn open(
    gateway: &Gateway,
    connect: &Connect,
    dialect: Dialect,
    arrival: Arrival,
) -> Result<(Session, ConnectAck), Refusal> {
    let is_assigned = connect.client_id.is_empty();
    let client_id = match is_assigned {
        true => format!("{:016x}{:016x}", random_id(), random_id()),
        false => connect.client_id.to_string(),
    };
    let (client, will) = log_in(gateway, connect, &client_id, arrival).await?;
    let user = client.grant().user;
    let (tenure, found) = match is_assigned {
        true => (gateway.sessions.found(user.as_deref(), &client_id), Ok(None)),
        false => gateway.sessions.claim(user.as_deref(), &client_id, connect.clean_start).await?,
    };
    let may_be_stored = !matches!(found, Ok(None));
    let stored = match found {
        _ if connect.clean_start => None,
        Ok(stored) => stored,
        // To start anew would overwrite the session, and with it all that it has waiting.
        Err(unread) => return Err(Refusal(Reason::ServerUnavailable, unread.to_string())),
    };
    let expiry_s = connect.session_expiry_interval_secs;
    let (doorway, sender) = (gateway.doorway.clone(), tenure.sender());
    let mut subscriptions = Subscriptions::new(client.clone(), doorway, client_id.clone(), sender);
    let departure = stored.as_ref().and_then(|state| state.departure);
    let open = tenure.take_open(departure);
    let state = match stored {
        Some(state) => resume(&mut subscriptions, state, open).await?,
        None => None,
    };
    if tenure.is_lost() {
        if let Some(departure) = departure {
            // Nothing has been read, so they still stand where the later connection will begin.
            tenure.leave_open(subscriptions, departure, expiry_s);
        }
        return Err(Refusal(
            Reason::ServerBusy,
            "a later connection has the same client id".into(),
        ));
    }
    let ack = ConnectAck {
        session_present: state.is_some(),
        max_packet_size: Some(MAX_PACKET_BYTES as u32),
        assigned_client_id: is_assigned.then(|| client_id.into()),
        ..Default::default()
    };
    let State { is_connected, flights, next_id, unreleased, .. } = state.unwrap_or_default();
    let receive_max = connect.receive_max.map_or(usize::MAX, |max| max.get().into());
    let mut outbound = Outbound::new(dialect, receive_max, expiry_s > 0);
    outbound.restore(flights, next_id, is_connected);
    let encoder = Encoder::new(gateway.doorway.has_rules.clone());
    let inbound = Inbound::new(client.clone(), dialect, encoder, unreleased);
    let mut session = Session { client, tenure, expiry_s, inbound, outbound, subscriptions, will };
    if may_be_stored || expiry_s > 0 {
        session.save(true).await?;
        session.tenure.sync().await?;
    }
    Ok((session, ack))
}

/// Does all that can refuse a client, before it can disturb the holder of its session.
async fn log_in(
    gateway: &Gateway,
    connect: &Connect,
    client_id: &str,
    arrival: Arrival,
) -> Result<(Client, Option<Will>), Refusal> {
    if connect.auth_method.is_some() {
        let reason = "enhanced authentication is not supported".into();
        return Err(Refusal(Reason::BadAuthenticationMethod, reason));
    } else if client_id.len() > MAX_CLIENT_ID_BYTES || client_id.contains(char::is_control) {
        let reason =
            format!("a client id has up to {MAX_CLIENT_ID_BYTES} bytes, and no control character");
        return Err(Refusal(Reason::ClientIdentifierNotValid, reason));
    }
    let password = connect.password.as_deref().map(str::from_utf8).transpose();
    let password = password
        .map_err(|_| Refusal(Reason::BadUserNameOrPassword, "the password is not UTF-8".into()))?;
    let login = password.map(Secret::from).map(|secret| match connect.username.as_deref() {
        None | Some("" | "token") => Login::Token(secret),
        Some(user) => Login::Password(user.into(), secret),
    });
    let connecting = gateway.doorway.connect(login.clone(), arrival.clone());
    let client =
        connecting.name(format!("mqtt {client_id:.48}")).await.map_err(|error| match error {
            Error::Denied { .. } if login.is_some() => {
                Refusal(Reason::BadUserNameOrPassword, error.to_string())
            }
            error => error.into(),
        })?;
    let encoder = Encoder::new(gateway.doorway.has_rules.clone());
    let will =
        connect.last_will.as_ref().map(|will| Will::new(will, encoder, &client, (login, arrival)));
    Ok((client, will.transpose()?))
}

/// Goes on with the subscriptions that were left `open`, or else subscribes as before. If the broker
/// no longer takes a filter, the session starts anew: that is the only way to tell the client that
/// it must subscribe again.
async fn resume(
    subscriptions: &mut Subscriptions,
    mut state: State,
    open: Option<Subscriptions>,
) -> Result<Option<State>, Error> {
    let refusal = if let Some(open) = open {
        subscriptions.continue_with(open).await?
    } else {
        let requests =
            state.subscriptions.drain(..).map(|options| (options, RetainHandling::NoAtSubscribe));
        let outcomes = subscriptions.add(requests.collect(), state.position.take()).await?;
        outcomes.into_iter().find_map(Result::err)
    };
    let Some((_, reason)) = refusal else {
        return Ok(Some(state));
    };
    tracing::warn!(
        client_id = subscriptions.client_id(),
        reason,
        "an MQTT session cannot continue"
    );
    subscriptions.clear();
    Ok(None)
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Denied { .. } | Error::Forbidden { .. } => Reason::NotAuthorized,
            Error::Connect { reason, .. } if reason.contains("limit") => Reason::QuotaExceeded,
            _ => Reason::ServerUnavailable,
        };
        Self(code, error.to_string())
    }
}

/// CONNACK and DISCONNECT number their reasons alike.
impl From<Fault> for Refusal {
    fn from(Fault { code, reason }: Fault) -> Self {
        Self(Reason::try_from(u8::from(code)).unwrap_or(Reason::UnspecifiedError), reason)
    }
}

impl From<DecodeError> for Refusal {
    fn from(error: DecodeError) -> Self {
        let code = match error {
            DecodeError::UnsupportedProtocolLevel => Reason::UnsupportedProtocolVersion,
            DecodeError::InvalidClientId => Reason::ClientIdentifierNotValid,
            _ => Reason::MalformedPacket,
        };
        Self(code, format!("the CONNECT cannot be taken: {error}"))
    }
}
